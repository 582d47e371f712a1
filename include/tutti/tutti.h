/* This header includes the whole API, except the adapters for libuv, libevent and GLib. The
 * following rules apply to every function, and are not repeated at each declaration.
 *
 * Terms. An operation is a collective, a message or a batch of messages. `count` is a number of
 * elements, `bytes` a number of bytes, `n` the length of an array, and `capacity` the size of an
 * output in bytes. `ms` is in milliseconds. Tutti passes `arg` to your callback unchanged.
 *
 * Failure. A function that can fail returns a status or a future, unless its comment names another
 * value for failure. After a failed status, tutti_last_error has the message. A bad argument gives
 * TUTTI_INVALID. Any function that needs memory or a file descriptor can fail with TUTTI_NO_MEMORY
 * or TUTTI_SYSTEM. Tutti never exits, raises SIGPIPE or installs a signal handler.
 *
 * Futures. A function that returns a future never blocks and never returns NULL. After a bad
 * argument, it returns a future that has already failed. The caller owns one reference to the
 * future, and releases it with tutti_release or tutti_await. A small operation may spin or yield
 * briefly, and can then finish before its call returns.
 *
 * Operations. Any operation can also fail with TUTTI_TIMEOUT, TUTTI_ABORTED, TUTTI_MISMATCH or
 * TUTTI_PEER_LOST, and one on device memory with TUTTI_UNSUPPORTED. Its buffers and outputs belong
 * to the library until its future is done. After that the library does not touch them, whatever the
 * status. After a failure the output is undefined, and so is the input of an in-place operation.
 *
 * Ownership. Tutti copies the strings, structs and arrays that describe a call before the call
 * returns. A string that a function returns belongs to the library. Do not use a handle after you
 * have released it. Once tutti_finalize has been called, only the callbacks that it runs may use
 * the world's groups and runtime.
 *
 * NULL. `options` and `config` may be NULL, and so may a buffer or array with no elements. Any
 * other NULL is a bad argument, unless the function's comment allows it. A function that returns
 * nothing ignores a NULL handle, and the comment of each query says what it returns for one.
 *
 * Threads. Any thread may call any function at any time, unless its comment says otherwise. No
 * function may be called from a signal handler, and a forked child must not use its parent's world.
 *
 * Stability. A release changes or removes a function, constant or field only with an upgrade step
 * in the changelog. A struct that begins with `size` may gain fields at its end, where zero means
 * the default, so compiled programs keep working. Other structs do not grow. An enum may gain
 * values. */
#ifndef TUTTI_TUTTI_H
#define TUTTI_TUTTI_H

#include <tutti/adapter.h>     /* running inside another event loop */
#include <tutti/base.h>        /* statuses, types, reductions, options */
#include <tutti/collectives.h> /* allreduce, broadcast and the rest */
#include <tutti/device.h>      /* CUDA devices, streams, events and NCCL */
#include <tutti/examine.h>     /* the checks of `tutti doctor` */
#include <tutti/future.h>      /* wait, test, abort, callbacks, composition */
#include <tutti/group.h>       /* ranks, subgroups, shared memory, pending work */
#include <tutti/messages.h>    /* send and recv */
#include <tutti/observe.h>     /* the log, the dump of operations, counters */
#include <tutti/recovery.h>    /* revoke, evict, recover and grow */
#include <tutti/store.h>       /* a key-value store that processes share */
#include <tutti/workers.h>     /* a master that commands workers */
#include <tutti/world.h>       /* init, finalize, settings */

#endif
