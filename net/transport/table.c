/* The transports, in order of preference. A new transport needs a folder and a row here. */
#include "net/transport/table.h"

extern const struct transport self_transport, mpi_transport, socket_transport, ofi_transport;

const struct transport *const transports[] = {
	&self_transport,
	&mpi_transport,
	&socket_transport, /* shared memory within a host, and TCP between hosts */
	&ofi_transport,    /* takes over the links of TCP */
	NULL,
};
