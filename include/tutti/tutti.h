/* The whole API, but for the adapters to libuv, libevent and GLib. These rules hold for all of it,
 * and a declaration says only what it adds to them.
 *
 * Words. An operation is a collective, a message or a batch of messages. `count` is a number of
 * elements, `bytes` one of bytes, `n` one of entries in an array, and `capacity` is room in bytes.
 * `ms` is in milliseconds. A callback's `arg` is passed on and never read.
 *
 * Failure. A call that can fail returns a status or a future, unless it names the value that stands
 * for failure. A failed status leaves a sentence in tutti_last_error. A bad argument is
 * TUTTI_INVALID, and any call that needs memory or a descriptor can fail with TUTTI_NO_MEMORY or
 * TUTTI_SYSTEM. Tutti never exits, raises SIGPIPE or installs a signal handler.
 *
 * Futures. A call that returns a future never blocks and never returns NULL: a bad argument gives a
 * future that has already failed. The caller owns one reference to it, and gives that up with
 * tutti_release or tutti_await. A small operation may spin or yield for a moment, and so end inside
 * its call.
 *
 * Operations. Besides the above, any operation can end with TUTTI_TIMEOUT, TUTTI_ABORTED,
 * TUTTI_MISMATCH or TUTTI_PEER_LOST, and one on device memory with TUTTI_UNSUPPORTED. Its buffers
 * and outputs belong to the library until its future is done. From then on nobody touches them,
 * whatever the outcome. After a failure the output is undefined, and so is an input that was in
 * place.
 *
 * Ownership. Strings, structs and arrays that describe a call are copied during it. Text that a
 * call returns belongs to the library. A handle must not be used once it is given up. Once
 * tutti_finalize has begun, only the callbacks that it runs may use its groups and its runtime.
 *
 * NULL. `options` and `config` may be NULL, and so may a buffer or an array that has no elements.
 * Any other NULL is a bad argument, unless the declaration allows it. A call that returns nothing
 * ignores a NULL handle, and a query names its answer for one.
 *
 * Threads. Any thread may call any function at any time, unless the declaration says otherwise.
 * None may be called from a signal handler, or on its parent's world by a forked child.
 *
 * Stability. Within a major version, no function, constant or field changes or goes away. A struct
 * that begins with `size` may gain fields at its end, whose zero means the default, so a compiled
 * program keeps working. All other structs are frozen. An enum may gain values. */
#ifndef TUTTI_TUTTI_H
#define TUTTI_TUTTI_H

#include <tutti/adapter.h>     /* running inside another event loop */
#include <tutti/base.h>        /* statuses, types, reductions, options */
#include <tutti/collectives.h> /* allreduce, broadcast and the rest */
#include <tutti/device.h>      /* CUDA devices, streams, events and NCCL */
#include <tutti/examine.h>     /* what the doctor finds on a host */
#include <tutti/future.h>      /* wait, test, abort, callbacks, composition */
#include <tutti/group.h>       /* ranks, subgroups, shared memory, pending work */
#include <tutti/messages.h>    /* send and recv */
#include <tutti/observe.h>     /* the log, the record of operations, counters */
#include <tutti/store.h>       /* a key-value store that processes share */
#include <tutti/workers.h>     /* a master that commands workers */
#include <tutti/world.h>       /* init, finalize, settings */

#endif
