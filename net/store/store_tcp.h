/* The public store on a TCP server, for a tcp:// or env:// URL. */
#ifndef NET_STORE_STORE_TCP_H
#define NET_STORE_STORE_TCP_H

#include "net/store/store_backend.h"

extern const struct store_class store_tcp;

#endif
