/* Master and workers: one rank of a group issues commands, and all the others carry them out. The
 * commands do not interfere with your own messages and collectives on the group. */
#ifndef TUTTI_WORKERS_H
#define TUTTI_WORKERS_H

#include <tutti/base.h>

#define TUTTI_COMMAND_MAX ((size_t)1 << 30) /* the most bytes in a command or its result */

/* Identifies a buffer on a worker. It is a plain number, so you can pass it in a function's input.
 * The value 0 means no buffer. */
typedef uint64_t tutti_handle;

/* The workers' side. If tutti_call_return or tutti_call_fail returns a failure, your function
 * should return that status. The message goes to the master, and not to tutti_last_error. */

typedef struct tutti_call tutti_call; /* one call of a function; use it only within that call */

/* A function that the master can call by name. */
typedef struct tutti_function {
	const char *name; /* 1 to TUTTI_NAME_MAX bytes */
	/* Runs on the thread that called tutti_serve, and may block and call Tutti. `in` is aligned
	 * for any type, and is valid until the function returns. The returned status becomes the
	 * status of the master's future. */
	tutti_status (*run)(tutti_call *call, const void *in, size_t bytes, void *arg);
	void *arg;
} tutti_function;

/* Carries out the commands of the rank `master` until the master shuts down, and then frees the
 * buffers that the master created on this rank. `functions` must have distinct names, and must stay
 * valid until the call returns. The status is TUTTI_PEER_LOST if the master dies or finalizes
 * first, and TUTTI_ABORTED if the master's shutdown is aborted or times out. */
TUTTI_API tutti_status tutti_serve(tutti_group *group, int master, const tutti_function *functions,
				   size_t n);

/* Sets the function's result to a copy of `result`. It returns TUTTI_INVALID if the result is
 * larger than the `capacity` that the master passed. */
TUTTI_API tutti_status tutti_call_return(tutti_call *call, const void *result, size_t bytes);

/* Sets the error message that the master gets, and returns `status`. `message` may be NULL. It
 * returns TUTTI_INVALID if `status` is not a failure. */
TUTTI_API tutti_status tutti_call_fail(tutti_call *call, tutti_status status, const char *message);

/* Returns the memory of one of this worker's buffers, which is valid until the master frees it. It
 * returns NULL if there is no such buffer or `call` is NULL. If `bytes` is not NULL, it receives
 * the buffer's size, or 0. */
TUTTI_API void *tutti_call_buffer(tutti_call *call, tutti_handle buffer, size_t *bytes);

/* The master's side. A worker is identified by its rank in the group. Each worker runs its commands
 * one at a time, in the order of the calls. If the worker reports an error or is lost, the
 * command's future fails. Inputs are copied during the call. After an abort or a timeout you may
 * reuse the outputs at once, but the worker still runs the command.
 *
 * Commands complete in callbacks, which tutti_test does not run. So if no progress thread runs
 * callbacks, use a wait or a dispatch. Commands have no timeout by default, and do not accept
 * `options.after` or `options.timing`. A freed handle, or a range outside a buffer, fails with
 * TUTTI_INVALID when the worker reaches the command. */

typedef struct tutti_master tutti_master; /* the master's handle for issuing commands */

/* Makes this rank the master of all other ranks in the group, without waiting for them. The caller
 * owns `*master` until tutti_master_shutdown or tutti_finalize, and it is NULL after a failure. */
TUTTI_API tutti_status tutti_master_open(tutti_group *group, tutti_master **master);

/* Makes each worker return from tutti_serve after its earlier commands. `master` must not be used
 * afterwards, even if this fails. If the shutdown is aborted or times out, the remaining commands
 * are aborted. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_master_shutdown(tutti_master *master,
							      const tutti_options *options);

/* Allocates a zeroed buffer on a worker. `*buffer` is set before the call returns, so later
 * commands can use it without waiting. It is 0 after a bad argument. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_master_create(tutti_master *master, int worker,
							    size_t bytes, tutti_handle *buffer,
							    const tutti_options *options);

/* Frees a buffer. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_master_free(tutti_master *master, tutti_handle buffer,
							  const tutti_options *options);

/* Copies `bytes` to a buffer, starting `offset` bytes into it. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_master_write(tutti_master *master,
							   tutti_handle buffer, size_t offset,
							   const void *in, size_t bytes,
							   const tutti_options *options);

/* Copies `bytes` from a buffer, starting `offset` bytes into it. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_master_read(tutti_master *master, tutti_handle buffer,
							  size_t offset, void *out, size_t bytes,
							  const tutti_options *options);

/* Calls a worker's function with `bytes` of input, and completes with the function's status. `out`
 * has room for a result of `capacity` bytes. If `out_bytes` is not NULL, it receives the result's
 * size when the future succeeds. The status is TUTTI_INVALID if the worker has no such function. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_master_call(tutti_master *master, int worker,
							  const char *function, const void *in,
							  size_t bytes, void *out, size_t capacity,
							  size_t *out_bytes,
							  const tutti_options *options);

/* One worker's buffers in a collective. For every kind of collective, it is in place if
 * `in == out`. On a worker other than the root, a buffer that the collective does not use may be
 * 0. */
typedef struct tutti_member {
	tutti_handle in;
	tutti_handle out;
} tutti_member;

/* Runs the plain form of an allreduce, reduce, broadcast, allgather, gather, scatter,
 * reduce_scatter or alltoall among `n` distinct workers, in which `members[i]` has rank i. `op` is
 * a built-in reduction, and `root` is an index into `members`. Each is ignored by the collectives
 * that do not need it. */
TUTTI_API TUTTI_NODISCARD tutti_future *
tutti_master_collective(tutti_master *master, tutti_kind kind, const tutti_member *members,
			size_t n, size_t count, tutti_type type, tutti_op op, int root,
			const tutti_options *options);

#endif
