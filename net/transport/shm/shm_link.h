/* Links over shared memory, between ranks of one host. */
#ifndef NET_TRANSPORT_SHM_SHM_LINK_H
#define NET_TRANSPORT_SHM_SHM_LINK_H

#include "net/net.h"
#include "net/peer/link.h"

/* Maps this rank's segment in the heap's file, if any, once the endpoints are known. Returns 0 or
 * an errno. */
int shm_prepare(struct net *net);

/* Takes over a connected Unix socket and the file of `rank`, or returns an errno and does not. */
int shm_link(struct net *net, int rank, int socket, int file, struct link **link);

/* Call this after the last link has closed. NULL is ignored. */
void shm_free(struct shm *shm);

#endif
