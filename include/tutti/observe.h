/* Seeing what happened: the log, the record of operations, and counters. Each belongs to one rank's
 * world, and the functions here take any group of that world. They wait for no peer. */
#ifndef TUTTI_OBSERVE_H
#define TUTTI_OBSERVE_H

#include <tutti/base.h>

/* The log. */

/* How much is logged. Each level includes those before it. */
typedef enum tutti_log_level {
	TUTTI_LOG_DEFAULT = 0,
	TUTTI_LOG_OFF = 1,
	TUTTI_LOG_WARNING = 2, /* trouble that no status reports */
	TUTTI_LOG_INFO = 3,    /* init, finalize, links, lost ranks and failed operations */
	TUTTI_LOG_DEBUG = 4,   /* the call and the end of every operation */
} tutti_log_level;

/* Takes the place of standard error. `message` is one line, without a newline, and lasts for the
 * call. It is called from tutti_init until tutti_finalize returns, on whichever thread is doing the
 * world's work, and UNDER THE WORLD'S LOCK, unlike a future's callback. So one world's calls never
 * overlap, and the world stands still meanwhile. Of Tutti it may call only tutti_rank, tutti_size,
 * tutti_version and the `tutti_*_name` functions. Nor may it wait for a lock that a thread may hold
 * while it calls Tutti. */
typedef void tutti_log_callback(tutti_log_level level, const char *message, void *arg);

/* The record. */

#define TUTTI_DUMP_MAX 131072 /* bytes that always hold a dump */

/* Writes lines of text for people: the pending operations, with the ranks that each waits for, and
 * the last 64 that have ended. Like snprintf, it writes at most `capacity` bytes, terminated, and
 * returns the whole length. `text` may be NULL. 0 for a NULL group. */
TUTTI_API size_t tutti_dump(const tutti_group *group, char *text, size_t capacity);

/* Counters. They are totals since init. The caller sets `size`, as in
 * `tutti_counters counters = {.size = sizeof(counters)};`, and a field that this release does not
 * have is set to zero. */

/* What a world has done. */
typedef struct tutti_counters {
	size_t size;
	uint64_t ended;   /* operations that are done, however they ended */
	uint64_t failed;  /* those of them that did not succeed */
	uint64_t pending; /* operations that are not done */
	/* The time from the return of each call to the end of its operation, added up. After the
	 * first 1,024 it is an estimate for those under 16 KiB, of which only a sample is timed. */
	int64_t elapsed_ns;
	uint64_t bytes_sent, bytes_received; /* over all links */
} tutti_counters;

/* Fills in `counters` for the world. */
TUTTI_API tutti_status tutti_counters_read(const tutti_group *group, tutti_counters *counters);

#define TUTTI_ADDRESS_MAX 384 /* bytes that hold an address as text, or a rank's list of them */

/* What a link has carried. Bytes are payload, without frame headers, so one end has sent what the
 * other will receive. */
typedef struct tutti_link_counters {
	size_t size;
	const char *transport; /* static: "shm", "tcp", "mpi", "self", or "" before it is opened */
	uint64_t bytes_sent, bytes_received;
	int connections; /* over TCP that it uses now: one for each network of TUTTI_IFNAME */
	/* Where that rank takes TCP links, as "10.0.0.7:41234" or "[fd00::7]:41234", or "". */
	char address[TUTTI_ADDRESS_MAX];
} tutti_link_counters;

/* Fills in `counters` for the link to `peer`, a rank of `group`. All groups share that link. */
TUTTI_API tutti_status tutti_link_counters_read(const tutti_group *group, int peer,
						tutti_link_counters *counters);

#endif
