/* The simulated NCCL's kernels, and the shared memory through which they talk. */
#ifndef TESTS_GPU_SIM_NCCL_KERNEL_H
#define TESTS_GPU_SIM_NCCL_KERNEL_H

#include "tests/gpu/sim/sim.h"

#include <nccl.h>
#include <stdatomic.h>

enum {
	RANKS_MAX = 8,
	PIPE_BYTES = 256 * 1024
};

struct shared {
	atomic_int joined, launched;
	atomic_bool aborted; /* on some rank */
	char places[RANKS_MAX][64];
	ncclUniqueId child; /* of a shrink; the first rank that is left makes it */
	atomic_bool has_child;
	struct pipe {
		atomic_size_t written, read;
		char bytes[PIPE_BYTES];
	} pipes[RANKS_MAX][RANKS_MAX];
};

enum call_kind {
	ALL_REDUCE,
	REDUCE,
	REDUCE_SCATTER,
	BROADCAST,
	ALL_GATHER,
	SEND,
	RECV
};

struct nccl_call {
	enum call_kind kind;
	const char *in;
	char *out;
	size_t count;
	ncclDataType_t type;
	ncclRedOp_t op;
	int root; /* or the peer */
};

struct kernel {
	ncclComm_t comm;
	CUstream stream;
	size_t count;
	struct nccl_call *calls;
	bool captured;
	struct kernel *next; /* of those that are */
};

struct ncclComm {
	struct shared *shared;
	int rank, size;
	CUcontext context;
	bool blocking, joining;
	pid_t thread; /* that has made it */
	_Atomic ncclResult_t failure;
	atomic_bool aborted;
	atomic_int callers, kernels;
	struct kernel delayed; /* that a later poll puts on its stream */
	int polls_left;
	struct kernel *captured;
	struct {
		ncclComm_t *out; /* NULL unless one is under way */
		int rank, size;
	} shrink;
	bool has_launched;
	atomic_bool connecting;
};

int nccl_version(void);
size_t type_size(ncclDataType_t type);

/* Takes a struct kernel, and frees its calls unless it is captured. */
void run_kernel(void *arg);

#endif
