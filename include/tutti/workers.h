/* Master and workers: one rank of a group gives commands, and all the others serve them. The group
 * stays free for the user's own messages and collectives. */
#ifndef TUTTI_WORKERS_H
#define TUTTI_WORKERS_H

#include <tutti/base.h>

#define TUTTI_COMMAND_MAX ((size_t)1 << 30) /* bytes that a command carries, each way */

/* A buffer on a worker. It is a plain number, which may travel in a function's input; 0 is none. */
typedef uint64_t tutti_handle;

/* The workers' side. A failure of tutti_call_return or tutti_call_fail is for the function to
 * return: its message goes to the master, and not to tutti_last_error. */

typedef struct tutti_call tutti_call; /* one run of a function, on its thread, until it returns */

/* What the master can call by name. */
typedef struct tutti_function {
	const char *name; /* 1 to TUTTI_NAME_MAX bytes */
	/* Runs on the thread that serves, and may block and call Tutti. `in` is aligned for any
	 * type, and lasts for the call. The status becomes that of the master's future. */
	tutti_status (*run)(tutti_call *call, const void *in, size_t bytes, void *arg);
	void *arg;
} tutti_function;

/* Serves the rank `master`, and blocks until that shuts the workers down. It then frees the buffers
 * that it made. `functions` have different names, and are read until it returns. TUTTI_PEER_LOST if
 * the master dies or finalizes first, and TUTTI_ABORTED if it gives up on the workers. */
TUTTI_API tutti_status tutti_serve(tutti_group *group, int master, const tutti_function *functions,
				   size_t n);

/* Copies the function's result. TUTTI_INVALID if it exceeds the master's capacity. */
TUTTI_API tutti_status tutti_call_return(tutti_call *call, const void *result, size_t bytes);

/* Gives a failure its message, which may be NULL, and returns `status`. TUTTI_INVALID if that is no
 * failure. */
TUTTI_API tutti_status tutti_call_fail(tutti_call *call, tutti_status status, const char *message);

/* The memory of one of this worker's buffers, which lives until the master frees it. NULL if there
 * is none, and for a NULL call. `bytes`, if not NULL, gets its size, or 0. */
TUTTI_API void *tutti_call_buffer(tutti_call *call, tutti_handle buffer, size_t *bytes);

/* The master's side. Workers are named by their rank in the group. Commands to one worker run one
 * at a time, in the order of the calls, and a worker's error or loss fails the future. Inputs are
 * copied during the call. An abort or a timeout frees the outputs at once, but the command still
 * runs.
 *
 * Commands finish in callbacks, as tutti_then does: where no progress thread runs those, wait or
 * dispatch, since tutti_test does not. They have no timeout by default, and `options.after` and
 * `options.timing` are invalid. A handle that is freed, or a range outside a buffer, is
 * TUTTI_INVALID once the worker has seen it. */

typedef struct tutti_master tutti_master; /* the right to command a group's other ranks */

/* Makes this rank the master of all the others, without waiting for them. `*master` is the caller's
 * until tutti_master_shutdown or tutti_finalize, and NULL after a failure. */
TUTTI_API tutti_status tutti_master_open(tutti_group *group, tutti_master **master);

/* Gives up `master`, whatever the outcome, and ends each tutti_serve after the earlier commands. If
 * it is aborted or times out, the commands that are left are aborted. */
TUTTI_API tutti_future *tutti_master_shutdown(tutti_master *master, const tutti_options *options);

/* Makes a zeroed buffer on a worker. `*buffer` is set during the call, so that further commands
 * need not wait, and is 0 after a bad argument. */
TUTTI_API tutti_future *tutti_master_create(tutti_master *master, int worker, size_t bytes,
					    tutti_handle *buffer, const tutti_options *options);

/* Frees a buffer. */
TUTTI_API tutti_future *tutti_master_free(tutti_master *master, tutti_handle buffer,
					  const tutti_options *options);

/* Copies `bytes` to a buffer, starting `offset` bytes into it. */
TUTTI_API tutti_future *tutti_master_write(tutti_master *master, tutti_handle buffer, size_t offset,
					   const void *in, size_t bytes,
					   const tutti_options *options);

/* Copies `bytes` from a buffer, starting `offset` bytes into it. */
TUTTI_API tutti_future *tutti_master_read(tutti_master *master, tutti_handle buffer, size_t offset,
					  void *out, size_t bytes, const tutti_options *options);

/* Runs a worker's function on `bytes` of input, and ends with its status. `out` has room for
 * `capacity` bytes of result, and `out_bytes`, if not NULL, gets their number when the future
 * succeeds. TUTTI_INVALID if the worker has no such function. */
TUTTI_API tutti_future *tutti_master_call(tutti_master *master, int worker, const char *function,
					  const void *in, size_t bytes, void *out, size_t capacity,
					  size_t *out_bytes, const tutti_options *options);

/* One worker's share of a collective. In place: `in == out`, whatever the kind. Off the root, a
 * buffer that the kind does not use may be 0. */
typedef struct tutti_member {
	tutti_handle in;
	tutti_handle out;
} tutti_member;

/* Runs the plain form of an allreduce, reduce, broadcast, allgather, gather, scatter,
 * reduce_scatter or alltoall among `n` different workers, in which `members[i]` has rank i. `op` is
 * a built-in reduction and `root` an index into `members`; a kind that has none ignores them. */
TUTTI_API tutti_future *tutti_master_collective(tutti_master *master, tutti_kind kind,
						const tutti_member *members, size_t n, size_t count,
						tutti_type type, tutti_op op, int root,
						const tutti_options *options);

#endif
