/* The checks of `tutti doctor` on a host and between hosts, for a program that wants their results
 * in its own log. */
#ifndef TUTTI_EXAMINE_H
#define TUTTI_EXAMINE_H

#include <tutti/world.h>

/* The result of one check. Each string is one line for people to read. Later releases may reword
 * the strings and add topics. */
typedef struct tutti_finding {
	/* "settings", "launcher", "loop", "shared memory", "kernels", "descriptors", "interface",
	 * "address", "MPI", "path" or "init" */
	const char *topic;
	const char *fact;
	const char *advice; /* what to do about the problem, or NULL if there is no problem */
	int peer;           /* for "path", the unreachable rank; otherwise TUTTI_NO_RANK */
} tutti_finding;

/* Receives one finding, which is valid until the callback returns. */
typedef void tutti_finding_callback(const tutti_finding *finding, void *arg);

/* Checks what tutti_init would find with this configuration, and calls `report` for each finding,
 * on the calling thread. It loads the MPI plug-ins, and may block on DNS for 2.5 s. It returns
 * TUTTI_INVALID for a bad setting, and inside a callback.
 *
 * If `world` is not NULL and the job has several ranks, all of them must make this call. It then
 * also joins the job like tutti_init, but without a trace and with TUTTI_ELASTIC off, and returns
 * init's status. Each rank tries to connect to every other host, and reports the connections that
 * fail, even if init then fails. If the rank has joined, the caller owns `*world` until
 * tutti_finalize. Otherwise `*world` is NULL. */
TUTTI_API tutti_status tutti_examine(const tutti_config *config, tutti_finding_callback *report,
				     void *arg, tutti_group **world);

#endif
