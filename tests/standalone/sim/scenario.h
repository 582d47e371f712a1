/* A scenario is the calls and the faults that a seed generates. The plan is drawn first, and every
 * rank follows it. The ledger records what each rank really did, and the promises are checked
 * against that. All ranks here are world ranks. */
#ifndef TESTS_SIM_SCENARIO_H
#define TESTS_SIM_SCENARIO_H

#include "net/tuning.h"
#include "tests/standalone/sim/sim.h"

#include <tutti/tutti.h>

enum {
	RANKS_MAX = 12,
	STEPS_MAX = 40,
	FAULTS_MAX = 7,
	MESSAGES_MAX = 10,
	HOST_TIMEOUT_MS = 4000,
	INIT_TIMEOUT_MS = 20000,
	CALL_TIMEOUT_MS = 600000, /* never reached: that would be a hang */
	INIT_STEP = -1,
};

/* The scenario. */

/* A collective, an agree or a shrink; or, as TUTTI_KIND_SEND, a series of messages with one tag. */
struct step {
	tutti_kind kind;
	bool aside;      /* on the side group, and not on the main one */
	bool ends_round; /* a rank then waits for all that it has pending */
	size_t count;
	unsigned root; /* modulo the group's size */
	const char *algorithm;
	bool in_place;
	int odd_rank; /* which calls something else, or -1 */

	int from, to, messages;
	bool from_any;
};

enum fault_kind {
	FAULT_KILL,
	FAULT_STOP,
	FAULT_QUIT,        /* it finalizes early, with work pending */
	FAULT_SILENT_HOST, /* its whole host vanishes */
	FAULT_PARTITION,
	FAULT_DEAF_HOST, /* its host stops receiving, and still sends */
	FAULT_PAIR_CUT,  /* its host and one other cannot reach each other */
	/* No rank may be lost through these. */
	FAULT_STALL, /* packets vanish for less than the host timeout, in one direction or both */
	FAULT_FIREWALL,  /* they are answered with resets for such a time */
	FAULT_RAIL_LOSS, /* one of several networks fails, on its host or on all */
	FAULT_PAUSE,     /* all ranks and the network stand still, also for longer */
	FAULT_KINDS
};

/* It strikes `delay` after `rank` has come to `step`, which may be INIT_STEP or the one past the
 * last. */
struct fault {
	enum fault_kind kind;
	int rank, step;
	int64_t delay, duration;
	struct timer timer;
};

extern struct scenario {
	int size;
	struct conditions conditions;
	tutti_transport transport;
	int hosts[RANKS_MAX], host_count;
	const char *interfaces[RANKS_MAX];
	unsigned cut_off; /* a bit for each host */
	bool needs_quorum, encrypts;
	unsigned reset_every, flip_every, accidents; /* see outages.h */

	int side[RANKS_MAX], side_size;
	struct step steps[STEPS_MAX];
	int step_count;
	struct fault faults[FAULTS_MAX];
	int fault_count;

	/* One call in this many, or none if 0. */
	unsigned abort_every, timeout_every, bad_every, nap_every, shared_every;
	unsigned embedded_every; /* of the ranks */
} scenario;

void plan_draw(uint64_t seed);

/* The ledger. */

/* A group, as one rank has it. */
struct team {
	tutti_group *group;
	int size, rank;
	int members[RANKS_MAX];
	unsigned set; /* a bit for each member */
	bool released;
	bool mismatched; /* a collective has failed here for that reason */
};

/* What the ranks of a collective have to agree on. */
struct arguments {
	tutti_kind kind;
	tutti_type type;
	tutti_op op;
	int root;
	size_t count;
	const char *algorithm;
};

struct buffer {
	uint32_t *words;
	size_t count;
};

/* One call on one rank. */
struct job {
	struct list link; /* among its rank's pending jobs, and later among the finished */
	int rank, step;
	struct team *team;
	struct arguments arguments;
	tutti_future *future;
	tutti_status status;

	bool bad, aborted, follows_mismatch;
	int64_t posted_at, returned_at, abort_at, deadline;

	struct buffer in, out;
	struct buffer owned[2]; /* what those two are part of */
	bool shared;            /* from tutti_alloc */

	int serial;  /* of a send or a recv, in its step */
	int message; /* the serial of the send that a recv got */
	bool replaced, abandoned;

	bool vote, flag;
	tutti_group *made;
	unsigned survivors;
};

struct rank {
	struct team teams[STEPS_MAX + 2], *main, *side;
	struct list pending, finished;
	bool killed;
	bool parted;           /* it is on the side of a cut pair that has to go */
	int loop_fd;           /* if it is embedded in an event loop; else 0 */
	int64_t leaving_since; /* when it called finalize, or 0 */
	int64_t left_at;
};

struct record {
	struct job *jobs[RANKS_MAX];
	struct job *sends[MESSAGES_MAX], *recvs[MESSAGES_MAX]; /* those recvs got those sends */
	int recvs_posted;
};

extern struct ledger {
	struct rank ranks[RANKS_MAX];
	struct record records[STEPS_MAX];
	bool cut;
	bool troubled; /* links may have broken, so a rank may have missed a proof or a goodbye */
	int64_t calm_since; /* nothing has been posted, has finished or has befallen a rank since */
} ledger;

/* Over all seeds so far, to show that the scenarios reach what they are meant to. */
extern struct tally_of_runs {
	size_t outcomes[TUTTI_SYSTEM + 1], faults[FAULT_KINDS], shrinks_after_loss;
} totals;

static inline struct rank *own_rank(void)
{
	return &ledger.ranks[sim.current->rank];
}

static inline void ledger_disturb(int64_t until)
{
	ledger.calm_since = MAX(ledger.calm_since, until);
}

/* Whether a send of the step has succeeded, and no recv has got its message yet. */
static inline bool is_message_owed(const struct record *record)
{
	for (int serial = 0; serial < MESSAGES_MAX; serial++)
		if (record->sends[serial] && record->sends[serial]->status == TUTTI_OK &&
		    !record->recvs[serial])
			return true;
	return false;
}

/* Whether `rank` has died, as far as `witness` can ever know. */
static inline bool is_lost_to(int rank, int witness)
{
	return ledger.ranks[rank].killed || ledger.ranks[rank].parted ||
	       ledger.ranks[witness].parted ||
	       (ledger.cut && sim.processes[rank].cut_off != sim.processes[witness].cut_off);
}

static inline bool has_lost_any(int witness)
{
	for (int rank = 0; rank < scenario.size; rank++)
		if (is_lost_to(rank, witness))
			return true;
	return false;
}

/* A rank that has to leave before a peer takes its goodbye looks lost. */
static inline bool left_unheard(int rank)
{
	const struct rank *other = &ledger.ranks[rank];

	return other->leaving_since &&
	       (other->left_at ? other->left_at : sim.now) - other->leaving_since >= GOODBYE_TIME;
}

/* scenario.c: runs one seed. False if it breaks an invariant. */
bool scenario_run(uint64_t seed);
/* The current rank has come to a step. False if it is to quit there. */
bool scenario_reach(int step);
bool may_miss_an_end(void);

/* program.c */
void program(struct process *process);

/* calls.c: each makes a call, enters it in the ledger and returns its job. */
struct job *call_collective(struct team *team, int step);
struct job *call_send(struct team *team, int index, int serial);
struct job *call_recv(struct team *team, int index);
struct job *call_agreement(struct team *team, int step);

/* buffers.c */

struct flow {
	bool in_each, out_each; /* a block for each rank */
	bool from_root, to_root;
	bool reduces;
};

extern const struct flow flows[TUTTI_KIND_GROUP_SHRINK + 1];

void buffers_prepare(struct job *job);
void buffers_check_result(struct job *job);
/* Takes them back from a job that is done, and overwrites them. */
void buffers_reuse(struct job *job);
/* Checks that nobody has written them since. */
void buffers_check_untouched(const struct job *job);
void buffers_free(struct job *job);

/* promises.c: checks a job at the moment that it is done. */
void promises_check(struct job *job);
/* The first rank that a message names, or -1. */
int rank_named_in(const char *message);

/* observer.c: looks at a rank as another of its threads could. */
void observe(struct process *self);

#endif
