/* PROTOCOL_VERSION covers everything that ranks exchange, from store requests to the steps of an
 * algorithm. Ranks compare it during bootstrap, and init fails if it differs. tests/net/wire.c
 * checks each version's layouts.
 *
 * So that any two releases can detect that they differ, three things never change: the magic and
 * version that start a store's hello, the text form of a unique id, and struct mpi_endpoint. */
#ifndef NET_WIRE_VERSION_H
#define NET_WIRE_VERSION_H

#include "net/wire/frame.h"
#include "runtime/base/error.h"

/* Sets the error for a process that runs protocol version `theirs`. `format` names that process. */
COLD tutti_status version_refuse(struct error *error, uint64_t theirs, const char *format, ...)
	PRINTF(3, 4);

#endif
