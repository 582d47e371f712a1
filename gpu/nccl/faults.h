/* The known faults of NCCL's releases, which Tutti works around. */
#ifndef GPU_NCCL_FAULTS_H
#define GPU_NCCL_FAULTS_H

#include <stdbool.h>

enum nccl_fault {
	FAULT_NONBLOCKING_HANGS, /* a non-blocking communicator hangs now and then */
	FAULT_SHORT_AVERAGE      /* on one rank, ncclAvg leaves out the end of the buffer */
};

/* Whether the NCCL that is loaded has the fault. */
bool nccl_has_fault(enum nccl_fault fault);

#endif
