/* Tutti: asynchronous collective operations for a group of processes.
 *
 * This header brings in the whole API, but for the adapters to libuv, libevent and GLib. The
 * headers below are its reference manual. Every function is thread-safe, and none of them exits,
 * raises SIGPIPE or installs a signal handler. */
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
