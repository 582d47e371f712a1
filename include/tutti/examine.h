/* What Tutti finds on a host and between hosts, and what to do about it: the facts that
 * `tutti doctor` prints, for a program that wants them in its own log. */
#ifndef TUTTI_EXAMINE_H
#define TUTTI_EXAMINE_H

#include <tutti/world.h>

/* One fact. Each text is one line for people. Later releases may reword them, and add topics. */
typedef struct tutti_finding {
	/* "settings", "launcher", "loop", "shared memory", "kernels", "descriptors", "interface",
	 * "address", "MPI", "path" or "init" */
	const char *topic;
	const char *fact;
	const char *advice; /* what to do about a problem, or NULL if this is none */
	int peer;           /* of a "path": the rank that cannot be reached; else TUTTI_NO_RANK */
} tutti_finding;

/* Gets each finding, which lasts for the call. */
typedef void tutti_finding_callback(const tutti_finding *finding, void *arg);

/* Reports, on the calling thread, what tutti_init would find with this config. It may block on DNS
 * for 2.5 s, and loads the MPI plug-ins. TUTTI_INVALID for a bad setting, and inside a callback.
 *
 * `world` may be NULL. If it is not, and the process is one of several ranks, all of which make
 * this call, it then joins as tutti_init does, without a trace, and returns that status. On the way
 * each rank tries a connection to every other host, and reports those that fail, also if init then
 * does. `*world` is the caller's until tutti_finalize, or NULL unless it has joined. */
TUTTI_API tutti_status tutti_examine(const tutti_config *config, tutti_finding_callback *report,
				     void *arg, tutti_group **world);

#endif
