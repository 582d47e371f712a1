/* Links over MPI. The bootstrap uses MPI too, so a rank with this transport opens no socket. */
#ifndef NET_TRANSPORT_MPI_MPI_LINK_H
#define NET_TRANSPORT_MPI_MPI_LINK_H

#include "net/peer/peer.h"

/* What ranks exchange in the bootstrap over MPI. The layout is the same in every version. */
struct mpi_endpoint {
	uint32_t version;
	int32_t pid;
	uint64_t nonce, made_at;
	char hostname[48];
};

#endif
