/* The table of transports. */
#ifndef NET_TRANSPORT_TABLE_H
#define NET_TRANSPORT_TABLE_H

#include "net/peer/transport.h"

extern const struct transport *const transports[];

#endif
