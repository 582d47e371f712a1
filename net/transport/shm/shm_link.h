/* Links over shared memory, between ranks of one host. */
#ifndef NET_TRANSPORT_SHM_SHM_LINK_H
#define NET_TRANSPORT_SHM_SHM_LINK_H

#include "net/net.h"
#include "net/peer/link.h"

/* Maps this rank's segment in the heap's file, if any, once the endpoints are known. Returns 0 or
 * an errno. */
int shm_prepare(struct net *net);

/* The number of the ring in this rank's segment that carries its frames to `rank`. It is UINT32_MAX
 * if there is none, which the peer then refuses. */
uint32_t shm_ring_for(struct net *net, int rank);

/* Takes over a connected Unix socket and the file of `rank`, or returns an errno and does not.
 * `ring` is what shm_ring_for has returned on that rank. */
int shm_link(struct net *net, int rank, int socket, int file, uint32_t ring, struct link **link);

/* Call this after the last link has closed. NULL is ignored. */
void shm_free(struct shm *shm);

#endif
