/* Tells a process that its rank is taken by a running job on this host. That job no longer listens
 * at the meeting address, so the process would otherwise wait for its whole timeout.
 *
 * The lock is an abstract Unix socket, which needs no file system and ends with its process. */
#ifndef NET_BOOTSTRAP_RENDEZVOUS_RANK_LOCK_H
#define NET_BOOTSTRAP_RENDEZVOUS_RANK_LOCK_H

#include "runtime/config/settings.h"

#include <sys/types.h>

/* Returns the descriptor that holds the lock, or -1. A rank does without one that it cannot get. */
int rank_lock_take(const struct settings *settings, int rank);

/* The other process of this user that holds the lock of settings->rank, or 0. */
pid_t rank_lock_holder(const struct settings *settings);

#endif
