/* The programs that start ranks, known by the variables that they set. */
#ifndef NET_LAUNCHER_H
#define NET_LAUNCHER_H

#include "net/settings.h"

/* Fills in what the user has left open: the rank, the size, and the way to rank 0. */
tutti_status launcher_complete(struct settings *settings, struct error *error);

#endif
