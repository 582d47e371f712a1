/* Links over shared memory, between ranks of one host. */
#ifndef NET_TRANSPORT_SHM_SHM_LINK_H
#define NET_TRANSPORT_SHM_SHM_LINK_H

#include "net/net.h"
#include "net/peer/link.h"

/* These return 0 or an errno. */

/* Lays out this rank's segment in its heap's file, if it has one, once the endpoints are known. */
int shm_prepare(struct net *net);

/* Takes over a connected Unix socket and the file of `rank`, which stay the caller's if it fails.
 */
int shm_link(struct net *net, int rank, int socket, int file, struct link **link);

/* After the last link has closed. NULL is ignored. */
void shm_free(struct shm *shm);

#endif
