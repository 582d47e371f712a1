/* The public store in a file, for a file:// URL. */
#ifndef NET_STORE_STORE_FILE_H
#define NET_STORE_STORE_FILE_H

#include "net/store/store_backend.h"

/* Elects rank 0 among the processes of one job by a lock in the file. The winner gets a descriptor,
 * and holds the lock until it closes that. The others get -1. */
tutti_status store_file_elect_root(const struct settings *settings, int *fd, struct error *error);

#endif
