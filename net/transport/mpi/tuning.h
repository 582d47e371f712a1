/* Tuning constants that several files of net/transport/mpi/ use, or that tests read or override. */
#ifndef NET_TRANSPORT_MPI_TUNING_H
#define NET_TRANSPORT_MPI_TUNING_H

#include "runtime/base/units.h"

#define MPI_LINK_BYTES (1 * MIB) /* in flight to one peer: one chunk per pipeline slot */

#endif
