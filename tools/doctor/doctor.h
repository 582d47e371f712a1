/* The parts of `tutti doctor`. For running jobs: finding their ranks on this host, each of which
 * listens at a desk, which is a Unix socket; asking them; and putting their answers together. For a
 * host, and the paths between hosts: the checkup. */
#ifndef TOOLS_DOCTOR_DOCTOR_H
#define TOOLS_DOCTOR_DOCTOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <tutti/tutti.h>

#define DESK_VERSION "1" /* of the questions and answers; see diag/status_server.h */

enum {
	DESKS_MAX = 4096,
	JOB_RANKS_MAX = 65536,
	ANSWER_MAX = 128 * 1024 /* bytes */
};

/* What came of asking. */
enum outcome {
	OUTCOME_SILENT,
	OUTCOME_ANSWERED,
	OUTCOME_STOPPED,
	OUTCOME_GONE,
};

struct desk {
	char name[108]; /* of the socket */
	uint64_t job;
	int size, rank;
	pid_t pid;
	enum outcome outcome;
	char *answer, *dump; /* lines of text, or NULL; the desk owns them */
};

struct desks {
	struct desk *all; /* by job, and then by rank */
	size_t count;
};

/* find.c */

/* This user's ranks on this host: all of them if `pid` is 0, and else those of the jobs that have a
 * rank in that process or below it. False after a complaint. */
bool desks_find(struct desks *desks, pid_t pid);
void desks_free(struct desks *desks);

/* The letter that ps shows, or 0 if there is no such process. `parent` may be NULL. */
char process_state(pid_t pid, pid_t *parent);

/* Reads a decimal number up to `max`, and steps over it and the separator after it. */
bool take_number(const char **text, char separator, uint64_t max, uint64_t *number);

/* ask.c */

/* Asks all at once, for their standing or else for their dump. False after a complaint. */
bool desks_ask(const struct desks *desks, bool for_dump, int timeout_ms);

/* job.c */

/* How the other ranks see one. The numbers are those of the answers. */
enum presence {
	PRESENCE_ANSWERING,
	PRESENCE_SILENT,
	PRESENCE_LOST,
	PRESENCE_FINALIZED,
	PRESENCE_UNKNOWN,
};

struct standing {
	const struct desk *desk; /* NULL if it has none on this host */
	enum presence presence;
	uint64_t called; /* collectives of the world */
	uint64_t pid;
	char host[48];

	/* What it says itself. */
	uint64_t other_version; /* of its desk, which then says no more; else 0 */
	bool answered, blocked;
	uint64_t pending, ended;
	const char *last; /* up to a newline */
	bool has_work;    /* that has waited throughout the enquiry */

	bool waits, awaited, in_cycle;
};

struct wait {
	int rank, awaited;
	bool firm; /* for a call, and not for data that is under way */
};

struct job_view {
	const struct desk *desks;
	size_t desk_count;
	int size;
	struct standing *ranks;
	struct wait *waits;
	size_t wait_count;
};

/* From the desks of one job. False if memory has run out. It is freed either way. */
bool job_view_read(struct job_view *job, const struct desk *desks, size_t count);
void job_view_free(struct job_view *job);

/* The rest of the next line that starts with `word`, or NULL. It moves `*lines` on. */
const char *next_line(const char **lines, const char *word);

/* report.c */

void job_view_print(const struct job_view *job);

/* host.c */

/* A finding, in a form that can be sent. */
struct note {
	int rank;                                /* whose it is, once that is known */
	int peer;                                /* that it cannot connect to, or -1 */
	char topic[16], fact[1200], advice[256]; /* no advice unless it is a problem */
};

struct checkup {
	char host[65];
	struct note *notes; /* the caller frees them */
	size_t count;
	tutti_status status;
	tutti_group *world; /* if this is one of several ranks, and they have met */
};

void checkup_start(struct checkup *checkup, bool joins);
void checkup_add_devices(struct checkup *checkup);
void checkup_add(struct checkup *checkup, const char *topic, const char *advice, const char *format,
		 ...) __attribute__((format(printf, 4, 5)));
bool checkup_has(const struct checkup *checkup, const char *topic);
void checkup_print(const struct checkup *checkup, bool only_problems);
void note_print(const struct note *note);

/* Exits if it is NULL. */
void *need_memory(void *memory);

/* timing.c */

struct path {
	int from, to;    /* ranks */
	int networks;    /* that the sender lists */
	int connections; /* that the link has; 0 unless it is TCP */
	double mbits, round_trip_us;
};

/* Both ranks call it, and each gets the direction in which it sends. False after a failure, which
 * is the thread's last error. */
bool path_time(tutti_group *world, int peer, struct path *path);

/* paths.c */

struct member {
	char machine[64]; /* the same for ranks with one kernel and one network namespace */
	char name[128];
	int leader; /* the first rank of its host */
};

/* The doctors of one job, and all that they have told each other. */
struct council {
	tutti_group *world;
	int rank, size;
	struct member *members;
	int *leaders, hosts;
	struct note *notes; /* every rank's blocked paths, and every leader's other problems */
	size_t note_count;
	struct path *paths;
	size_t path_count;
};

/* The first note on a blocked path from one leader's host to the other's, or NULL. */
const struct note *find_block(const struct council *c, int from, int to);

/* Every rank of checkup->world calls it. False if this one should exit with a failure. */
bool paths_report(struct checkup *checkup, int slow_mbits);

/* paths_report.c */

void council_print(const struct council *c, const struct checkup *checkup, int slow_mbits);

#endif
