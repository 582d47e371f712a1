/* Diagnostics: the log, the dump of recent operations, counters and metrics. The first three cover
 * this rank's whole world, so their functions accept any group of that world. No function here
 * waits for a peer. */
#ifndef TUTTI_OBSERVE_H
#define TUTTI_OBSERVE_H

#include <tutti/base.h>

/* The log. */

/* How much is logged. Each level includes those before it. */
typedef enum tutti_log_level {
	TUTTI_LOG_DEFAULT = 0,
	TUTTI_LOG_OFF = 1,
	TUTTI_LOG_WARNING = 2, /* problems that no status reports */
	TUTTI_LOG_INFO = 3,    /* init, finalize, connections, losses, failed operations */
	TUTTI_LOG_DEBUG = 4,   /* the start and the end of every operation */
} tutti_log_level;

/* Receives the log instead of standard error. `message` is one line without a newline, and is valid
 * until the callback returns. The callback runs between the start of tutti_init and the end of
 * tutti_finalize, on whichever thread is doing the world's work.
 *
 * Unlike a future's callback, it runs WHILE TUTTI HOLDS THE WORLD'S LOCK. Calls for one world
 * therefore never overlap, and the world makes no progress during a call. The only Tutti functions
 * that it may call are tutti_rank, tutti_size, tutti_version and the `tutti_*_name` functions. It
 * must not wait for a lock that another thread may hold while calling Tutti. */
typedef void tutti_log_callback(tutti_log_level level, const char *message, void *arg);

/* The dump. */

#define TUTTI_DUMP_MAX 131072 /* a buffer of this many bytes holds any dump */

/* Writes a readable list of the pending operations, with the ranks that each waits for, and of the
 * last 64 operations that have ended. Like snprintf, it writes at most `capacity` bytes including
 * the terminator, and returns the full length. `text` may be NULL. It returns 0 if `group` is
 * NULL. */
TUTTI_API size_t tutti_dump(const tutti_group *group, char *text, size_t capacity);

/* Counters. All counters are totals since init. The caller sets `size`, as in
 * `tutti_counters counters = {.size = sizeof(counters)};`. A field that the loaded library does not
 * know is set to zero. */

/* The counters of this rank's world. */
typedef struct tutti_counters {
	size_t size;
	uint64_t ended;   /* operations that are done, successfully or not */
	uint64_t failed;  /* operations that are done and did not succeed */
	uint64_t pending; /* operations that are not done */
	/* The sum of the times from the return of each call to the end of its operation. It is an
	 * estimate, because after a group's first 1,024 operations of a kind only a sample of those
	 * under 16 KiB is timed. */
	int64_t elapsed_ns;
	uint64_t bytes_sent, bytes_received; /* to and from all peers */
	uint64_t reconnections; /* how often a link has resumed after a broken connection */
	uint64_t losses;        /* peers that this rank has counted as lost */
} tutti_counters;

/* Fills in `counters` for the world. */
TUTTI_API tutti_status tutti_counters_read(const tutti_group *group, tutti_counters *counters);

#define TUTTI_ADDRESS_MAX 384 /* the size of an address, or a list of them, as text */

/* The counters of the link to one peer. Byte counts leave out frame headers, so the bytes that one
 * end has sent equal those that the other will receive. */
typedef struct tutti_link_counters {
	size_t size;
	const char *transport; /* "shm", "tcp", "ofi", "mpi", "self", or "" at first; static */
	uint64_t bytes_sent, bytes_received;
	int connections; /* TCP connections in use: one for each network in TUTTI_IFNAME */
	/* The peer's TCP address, such as "10.0.0.7:41234" or "[fd00::7]:41234", or "". */
	char address[TUTTI_ADDRESS_MAX];
	/* The next four are about a TCP link, and are 0 once the peer has finalized or is lost. */
	uint64_t reconnections;        /* how often it has resumed after a broken connection */
	uint64_t unacknowledged_bytes; /* that it keeps now, in case they have to be sent again */
	int64_t encryption_ns;         /* the time spent on encrypting and decrypting */
	bool encrypted;                /* it uses TLS */
	bool lost;                     /* the peer is lost */
	/* How long this rank's collectives have waited for the peer. The time up to the end of each
	 * of a collective's messages counts against that message's peer. */
	int64_t wait_ns;
} tutti_link_counters;

/* Fills in `counters` for the link to `peer`, which is a rank of `group`. All groups share the same
 * link to a process. */
TUTTI_API tutti_status tutti_link_counters_read(const tutti_group *group, int peer,
						tutti_link_counters *counters);

/* Metrics. */

#define TUTTI_LATENCY_BUCKETS 26 /* the buckets of a latency histogram */

/* The totals of one kind of operation on one group, since the group was made. The caller sets
 * `size`. The times are estimates, like that of tutti_counters. */
typedef struct tutti_metrics {
	size_t size;
	uint64_t ended;  /* operations that are done, successfully or not */
	uint64_t failed; /* operations that are done and did not succeed */
	/* For each operation that has succeeded, the larger of this rank's input and output. */
	uint64_t bytes;
	int64_t elapsed_ns; /* the sum of the times from the return of each call to its end */
	/* Bucket i counts the operations that took at most 2^i microseconds and are in no earlier
	 * bucket. The last one has no limit, so the buckets add up to `ended`. */
	uint64_t latency[TUTTI_LATENCY_BUCKETS];
} tutti_metrics;

/* Fills in `metrics` for the operations of `kind` on `group`. */
TUTTI_API tutti_status tutti_metrics_read(const tutti_group *group, tutti_kind kind,
					  tutti_metrics *metrics);

/* The Content-Type with which to serve tutti_metrics_text. */
#define TUTTI_METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Writes the metrics of all groups of the world, and of the peers in `group`, in Prometheus's text
 * format. Like snprintf, it writes at most `capacity` bytes including the terminator, and returns
 * the full length, which may grow between two calls. `text` may be NULL. It returns 0 if `group` is
 * NULL, and before init has succeeded or once finalize has begun. */
TUTTI_API size_t tutti_metrics_text(const tutti_group *group, char *text, size_t capacity);

#endif
