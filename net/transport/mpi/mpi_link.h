/* Links over MPI. The ranks meet through MPI too, so a rank that uses these has no socket. */
#ifndef NET_TRANSPORT_MPI_MPI_LINK_H
#define NET_TRANSPORT_MPI_MPI_LINK_H

#include "net/peer/peer.h"

/* What an endpoint has to say when there is nothing to dial. It is the same in every version. */
struct mpi_endpoint {
	uint32_t version;
	int32_t pid;
	uint64_t nonce, made_at;
	char hostname[48];
};

#endif
