/* PROTOCOL_VERSION stands for all that ranks say to each other, from the store's requests to the
 * steps of an algorithm. It is compared where they first meet, and processes that differ share no
 * world. tests/net/wire.c holds the layouts of each version.
 *
 * So that any two releases can tell that they differ, three things never change: the magic and the
 * version at the start of a store's hello, the text of a notice, and a struct mpi_endpoint. */
#ifndef NET_WIRE_VERSION_H
#define NET_WIRE_VERSION_H

#include "net/wire/frame.h"
#include "runtime/base/error.h"

/* Fills in the error for a party that has announced the version `theirs`. The format names it. */
COLD tutti_status version_refuse(struct error *error, uint64_t theirs, const char *format, ...)
	PRINTF(3, 4);

#endif
