/* The parts of `tutti doctor`. For running jobs, it finds the status server (a Unix socket) of each
 * rank on this host, queries the servers and combines their answers. It also checks this host, and
 * the network paths between hosts. */
#ifndef TOOLS_DOCTOR_DOCTOR_H
#define TOOLS_DOCTOR_DOCTOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <tutti/tutti.h>

#define STATUS_SERVER_VERSION "1" /* of the protocol in diag/status_server.h */

enum {
	SERVERS_MAX = 4096,
	JOB_RANKS_MAX = 65536,
	ANSWER_MAX = 128 * 1024 /* bytes */
};

/* The result of querying a status server. */
enum outcome {
	OUTCOME_SILENT,
	OUTCOME_ANSWERED,
	OUTCOME_STOPPED,
	OUTCOME_GONE,
};

struct server {
	char name[108]; /* of the socket */
	uint64_t job;
	int size, rank;     /* in the process's first group */
	pid_t pid, own_pid; /* as the doctor and as the process itself see it */
	bool wanted;        /* the user has asked about this process, and not only about its job */
	enum outcome outcome;
	char *answer, *dump; /* allocated lines of text, or NULL */
};

struct server_list {
	struct server *all; /* sorted by job, and then by first rank */
	size_t count;
};

/* find.c */

/* Finds the status servers of this user's ranks on this host. If `pid` is not 0, it keeps only the
 * jobs that have a rank in that process or in a descendant. Returns false after printing an
 * error. */
bool servers_find(struct server_list *servers, pid_t pid);
void servers_free(struct server_list *servers);

/* Reads a decimal number up to `max`, and moves *text past it and its separator. The end of a line
 * may replace the separator. */
bool take_number(const char **text, char separator, uint64_t max, uint64_t *number);

/* ask.c */

/* Asks all servers in parallel for their status, or for their dump. Returns false after printing an
 * error. */
bool servers_ask(const struct server_list *servers, bool for_dump, int timeout_ms);

/* job.c */

/* How the other ranks see a rank. The answers carry these values as numbers. */
enum presence {
	PRESENCE_ANSWERING,
	PRESENCE_SILENT,
	PRESENCE_LOST,
	PRESENCE_FINALIZED,
	PRESENCE_UNKNOWN,
};

enum rank_state {
	/* By its own answer. */
	STATE_BLOCKED,
	STATE_PENDING,
	STATE_RUNNING,
	STATE_IN_LOOP,
	STATE_PROMISE,
	STATE_OUTSIDE,
	STATE_OUT,
	/* On this host, without an answer. */
	STATE_OTHER_RELEASE,
	STATE_STOPPED,
	STATE_GONE,
	STATE_SILENT,
	/* As the other ranks see it. */
	STATE_REMOTE,
	STATE_REMOTE_SILENT,
	STATE_LOST,
	STATE_FINALIZED,
	STATE_UNKNOWN,
};

enum verdict {
	VERDICT_OK,
	VERDICT_IDLE,
	VERDICT_WAITING,
	VERDICT_UNHEALTHY, /* as are all from here on */
	VERDICT_STALLED = VERDICT_UNHEALTHY,
	VERDICT_DEADLOCK,
	VERDICT_STOPPED,
	VERDICT_OUT,
};

struct rank_status {
	const struct server *server; /* NULL if the rank is not on this host */
	enum presence presence;
	uint64_t called; /* how many collectives it has called on the world */
	uint64_t pid;
	char host[48];

	/* These fields come from the rank's own answer. */
	uint64_t other_version; /* its protocol version if that differs, and otherwise 0 */
	bool answered, blocked;
	bool out;     /* it has dropped out of the job */
	bool in_loop; /* its event loop has dispatched during the query */
	uint64_t pending, ended;
	const char *last; /* describes its last operation, up to a newline */
	bool has_work;    /* an operation was pending throughout the query */

	bool waits, awaited, in_cycle;

	/* job_view_judge sets these. */
	enum rank_state state;
	bool holds_up;
};

struct wait {
	int rank, awaited;
	bool firm;     /* `awaited` has not made the call; if false, data is under way */
	bool receives; /* `rank` has nothing to send in the operation */
	uint64_t ms;   /* the operation's age */
};

struct job_view {
	const struct server *servers;
	size_t server_count;
	/* The members of the job's current group come first, by rank. Any further entries are
	 * processes on this host that are not in that group. */
	int members, size;
	struct rank_status *ranks;
	struct wait *waits;
	size_t wait_count;
	bool deadlocked;
	enum verdict verdict;
};

/* Combines the answers of one job's servers. Returns false if memory has run out. Call
 * job_view_free in either case. */
bool job_view_read(struct job_view *job, const struct server *servers, size_t count);
void job_view_free(struct job_view *job);

/* Returns the rest of the next line that starts with `word`, or NULL. It moves *lines past that
 * line. */
const char *next_line(const char **lines, const char *word);

/* verdict.c */

struct state_words {
	const char *key;  /* for JSON */
	const char *text; /* for a state, the rest of a sentence that starts with "rank 3" */
};

extern const struct state_words states[], verdicts[];

/* Fills in the verdict, and the states of the ranks. */
void job_view_judge(struct job_view *job, int max_wait_s);

/* report.c */

void job_view_print(const struct job_view *job);

/* host.c */

/* A tutti_finding without pointers, so that it can be sent to another rank. */
struct note {
	int rank;                                /* the rank that found it, or -1 */
	int peer;                                /* the rank that it cannot connect to, or -1 */
	char topic[16], fact[1200], advice[256]; /* only a problem has advice */
};

struct checkup {
	char host[65];
	struct note *notes; /* the caller frees them */
	size_t count;
	tutti_status status;
	tutti_group *world; /* NULL unless this process has joined other ranks */
};

void checkup_start(struct checkup *checkup, bool joins);
void checkup_add_devices(struct checkup *checkup);
void checkup_add(struct checkup *checkup, const char *topic, const char *advice, const char *format,
		 ...) __attribute__((format(printf, 4, 5)));
bool checkup_has(const struct checkup *checkup, const char *topic);
void checkup_print(const struct checkup *checkup, bool only_problems);
void note_print(const struct note *note);

/* Returns `memory`, or exits with an error if it is NULL. */
void *need_memory(void *memory);

/* timing.c */

struct path {
	int from, to;    /* ranks */
	int networks;    /* how many networks the sender lists */
	int connections; /* how many the link has; 0 unless it is TCP */
	double mbits, round_trip_us;
	double encryption_share; /* of the time, at the end that spends more on it */
};

/* Measures a path. Both ranks call it, and each gets the direction in which it sends. On failure it
 * returns false, and sets the thread's last error. */
bool path_time(tutti_group *world, int peer, struct path *path);

/* paths.c */

struct member {
	char machine[64]; /* the same for ranks with one kernel and one network namespace */
	char name[128];
	int leader; /* the first rank of its host */
};

/* The results that the ranks of a `tutti doctor` job have exchanged. */
struct path_test {
	tutti_group *world;
	int rank, size;
	struct member *members;
	int *leaders, hosts;
	struct note *notes; /* every rank's blocked paths, and every leader's other problems */
	size_t note_count;
	struct path *paths;
	size_t path_count;
};

/* Returns the first note about a blocked path between these two leaders' hosts, or NULL. */
const struct note *find_block(const struct path_test *c, int from, int to);

/* Tests and reports the paths. Every rank of checkup->world calls it. Returns false if this rank
 * should exit with a failure. */
bool paths_report(struct checkup *checkup, int slow_mbits, bool json);

/* paths_report.c */

/* Sorts the paths, slowest first, and returns the rate in Mbit/s below which one is slow. */
double slow_below(const struct path_test *c, int slow_mbits);

void path_test_print(const struct path_test *c, const struct checkup *checkup, int slow_mbits);

/* json.c */

/* These two enclose the report. */
void json_begin(void);
void json_end(bool healthy);

/* These two enclose an object or an array. `name` is NULL within an array. */
void json_open(const char *name, char bracket);
void json_close(char bracket);

/* `c` adds the other ranks' problems, and may be NULL. */
void json_findings(const struct checkup *checkup, const struct path_test *c);
void json_paths(const struct path_test *c, int slow_mbits);
void json_job(const struct job_view *job);

#endif
