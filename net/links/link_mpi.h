/* Links over MPI. The ranks meet through MPI too, so a rank that uses these has no socket. */
#ifndef NET_LINK_MPI_H
#define NET_LINK_MPI_H

#include "net/peer.h"

/* Takes the place of the rendezvous, with net->client, whose `done` may be called at once. */
void mpi_meet(struct net *net);

/* There is nothing to dial: MPI reaches every rank. */
void mpi_open(struct peer *peer);

/* After the last link has closed. NULL is ignored. */
void mpi_free(struct mpi *mpi);

#endif
