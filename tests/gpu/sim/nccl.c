/* The simulated libnccl.so.2: communicators and groups. A non-blocking one gets on only while it is
 * polled, so a kernel is not on its stream before a poll has said so. sim_fail takes the names of
 * these calls too, and "ncclKernel" for an asynchronous error. */
#include "tests/gpu/sim/nccl_kernel.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static _Thread_local struct {
	int depth;
	struct kernel kernel;
} group;
static _Thread_local ncclComm_t latest; /* that this thread has made */

/* A caller who drives the loop is the main thread, in the tests. */
static void check_thread(const char *call)
{
	char name[16];

	pthread_getname_np(pthread_self(), name, sizeof(name));
	if (gettid() == getpid() || strcmp(name, "tutti") == 0)
		sim_violation("%s runs on a thread that drives the loop", call);
}

/* NCCL 2.21 to 2.25 keep a non-blocking call in the storage of its thread, until the next call on
 * that communicator. So each needs a thread to itself. */
static void check_own_thread(ncclComm_t comm, const char *call)
{
	if (!comm->blocking && (comm->thread != gettid() || comm != latest))
		sim_violation("%s runs on a thread that is not its communicator's alone", call);
}

int nccl_version(void)
{
	const char *text = getenv("TUTTI_SIM_NCCL_VERSION");

	return text ? (int)strtol(text, NULL, 10) : NCCL_VERSION_CODE;
}

ncclResult_t ncclGetVersion(int *version)
{
	*version = nccl_version();
	return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result)
{
	return result == ncclInvalidUsage ? "invalid usage" : "an error of the simulated NCCL";
}

const char *ncclGetLastError(ncclComm_t comm)
{
	(void)comm;
	return "";
}

/* The file stays open for as long as the process lives. */
ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId)
{
	BEGIN(NEEDS_NOTHING);

	int fd = memfd_create("simulated-nccl", MFD_CLOEXEC);
	if (fd < 0 || ftruncate(fd, sizeof(struct shared)))
		return ncclSystemError;
	memset(uniqueId, 0, sizeof(*uniqueId));
	snprintf(uniqueId->internal, sizeof(uniqueId->internal), "/proc/%d/fd/%d", getpid(), fd);
	return ncclSuccess;
}

static ncclResult_t poll_init(ncclComm_t comm)
{
	const struct shared *shared = comm->shared;

	if (shared->joined < comm->size)
		return ncclInProgress;
	comm->joining = false;
	for (int rank = 0; rank < comm->size; rank++)
		if (rank != comm->rank &&
		    strcmp(shared->places[rank], shared->places[comm->rank]) == 0)
			comm->failure = ncclInvalidUsage;
	return comm->failure;
}

static ncclComm_t join(const ncclUniqueId *id, int rank, int size, bool blocking)
{
	const char *host = getenv("NCCL_HOSTID");
	int fd = open(id->internal, O_RDWR | O_CLOEXEC);
	struct shared *shared =
		mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	close(fd);
	if (shared == MAP_FAILED)
		return NULL;
	latest = sim_alloc(sizeof(*latest));
	*latest = (struct ncclComm){
		shared, rank, size, sim_context(), blocking, .joining = true, .thread = gettid()};
	snprintf(shared->places[rank], sizeof(shared->places[rank]), "%d %s", sim_context()->device,
		 host ? host : "");
	shared->joined++;
	return latest;
}

/* As in NCCL, the parent tells the progress, and a later poll fills in the new handle. */
ncclResult_t ncclCommShrink(ncclComm_t comm, int *excludeRanksList, int excludeRanksCount,
			    ncclComm_t *newcomm, ncclConfig_t *config, int shrinkFlags)
{
	BEGIN(NEEDS_NOTHING);
	if (config || comm->blocking || shrinkFlags != NCCL_SHRINK_ABORT || excludeRanksCount < 1)
		return ncclInvalidArgument;
	*newcomm = NULL;
	comm->shrink.out = newcomm;
	comm->shrink.size = comm->size - excludeRanksCount;
	comm->shrink.rank = comm->rank;
	for (int i = 0; i < excludeRanksCount; i++) {
		if (excludeRanksList[i] == comm->rank)
			sim_violation("a rank excludes itself from a shrink");
		comm->shrink.rank -= excludeRanksList[i] < comm->rank;
	}
	if (comm->shrink.rank == 0 && ncclGetUniqueId(&comm->shared->child) == ncclSuccess)
		comm->shared->has_child = true;
	return ncclInProgress;
}

static ncclResult_t poll_shrink(ncclComm_t comm)
{
	if (!comm->shared->has_child)
		return ncclInProgress;

	ncclComm_t child = join(&comm->shared->child, comm->shrink.rank, comm->shrink.size, false);
	*comm->shrink.out = child;
	comm->shrink.out = NULL;
	return child ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank,
				    ncclConfig_t *config)
{
	const ncclConfig_t defaults = NCCL_CONFIG_INITIALIZER;

	*comm = NULL;
	BEGIN(NEEDS_NOTHING);
	if (!sim_context() || nranks > RANKS_MAX || rank < 0 || rank >= nranks ||
	    config->magic != defaults.magic || config->version < NCCL_VERSION(2, 14, 0) ||
	    config->size < offsetof(ncclConfig_t, cgaClusterSize))
		return ncclInvalidArgument;
	if (!config->blocking)
		check_thread(__func__);
	if (!config->blocking && nccl_version() / 100 == 226)
		sim_violation("a non-blocking communicator of NCCL 2.26 hangs");

	if (!(*comm = join(&commId, rank, nranks, config->blocking)))
		return ncclSystemError;
	while (config->blocking && poll_init(*comm) == ncclInProgress)
		usleep(1000);
	return config->blocking ? (*comm)->failure : ncclInProgress;
}

static void enter(ncclComm_t comm)
{
	if (comm->callers++)
		sim_violation("two threads call NCCL on one communicator at once");
}

static ncclResult_t leave(ncclComm_t comm, ncclResult_t result)
{
	comm->callers--;
	return result;
}

/* With NCCL_LAUNCH_ORDER_IMPLICIT, a kernel waits for the one that was launched before it on its
 * device, by any communicator. */
static CUresult enqueue_in_order(const struct kernel *kernel)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static CUevent previous[SIM_DEVICES_MAX];
	CUevent *event = &previous[sim_context()->device];
	bool ordered = getenv("NCCL_LAUNCH_ORDER_IMPLICIT") && !kernel->captured;

	pthread_mutex_lock(&lock);
	if (ordered &&
	    (*event ? cuStreamWaitEvent(kernel->stream, *event, 0) : cuEventCreate(event, 0)))
		sim_violation("NCCL cannot order its launches");

	CUresult result = sim_enqueue(kernel->stream, run_kernel, kernel, sizeof(*kernel));
	if (ordered && result == CUDA_SUCCESS)
		result = cuEventRecord(*event, kernel->stream);
	pthread_mutex_unlock(&lock);
	return result;
}

/* A graph's calls stay for its replays. */
static void keep_for_graph(ncclComm_t comm)
{
	struct kernel *kept = sim_alloc(sizeof(*kept));

	*kept = comm->delayed;
	kept->next = comm->captured;
	comm->captured = kept;
	comm->kernels--;
}

static ncclResult_t launch(ncclComm_t comm)
{
	CUcontext popped;

	comm->kernels++;
	if (cuCtxPushCurrent(comm->context) != CUDA_SUCCESS) {
		comm->failure = ncclUnhandledCudaError;
	} else {
		if ((comm->delayed.captured = sim_is_capturing(comm->delayed.stream)))
			keep_for_graph(comm);
		if (enqueue_in_order(&comm->delayed))
			sim_violation("NCCL is given a stream of another device");
		comm->delayed.calls = NULL;
		cuCtxPopCurrent(&popped);
	}
	comm->kernels -= comm->delayed.calls != NULL;
	return comm->failure;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError)
{
	enter(comm);
	if (comm->joining)
		*asyncError = poll_init(comm);
	else if (comm->shrink.out)
		*asyncError = poll_shrink(comm);
	else if (comm->delayed.calls && !comm->failure)
		*asyncError = comm->polls_left-- ? ncclInProgress : launch(comm);
	else
		*asyncError = comm->failure;
	return leave(comm, ncclSuccess);
}

static bool has_crashed(void)
{
	pthread_mutex_lock(&sim_lock);

	bool crashed = sim_crashed;
	pthread_mutex_unlock(&sim_lock);
	return crashed;
}

/* A launch that is under way may still get to its stream. It waits until the graphs that use the
 * communicator are destroyed. */
ncclResult_t ncclCommAbort(ncclComm_t comm)
{
	if (nccl_version() < 22600)
		check_own_thread(comm, __func__);
	comm->aborted = comm->shared->aborted = true;
	while (comm->connecting || (comm->captured && sim_graphs))
		usleep(200);
	enter(comm);
	sim_begin(__func__, NEEDS_NOTHING);
	if (comm->delayed.calls && !comm->failure)
		launch(comm);
	while (comm->kernels && !has_crashed())
		usleep(200);
	if (comm->kernels)
		return ncclUnhandledCudaError;
	munmap(comm->shared, sizeof(*comm->shared));
	for (struct kernel *kept; (kept = comm->captured); free(kept)) {
		comm->captured = kept->next;
		free(kept->calls);
	}
	free(comm->delayed.calls);
	free(comm);
	return ncclSuccess;
}

ncclResult_t ncclGroupStart(void)
{
	BEGIN(NEEDS_NOTHING);
	group.depth++;
	return ncclSuccess;
}

/* A blocking communicator's first launch waits for that of every rank, or for another thread's
 * abort. */
static bool connect_all(ncclComm_t comm)
{
	comm->connecting = true;
	if (!comm->has_launched)
		comm->shared->launched++;
	comm->has_launched = true;
	while (comm->shared->launched < comm->size && !comm->aborted)
		usleep(200);

	bool connected = !comm->aborted;
	comm->connecting = false;
	return connected;
}

static ncclResult_t flush(void)
{
	struct kernel kernel = group.kernel;
	ncclComm_t comm = kernel.comm;

	group.kernel = (struct kernel){0};
	if (!comm)
		return ncclSuccess;
	if (comm->blocking && !connect_all(comm)) {
		free(kernel.calls);
		return ncclInternalError;
	}
	enter(comm);
	comm->delayed = kernel;
	comm->polls_left = (int)sim_random(8);
	return leave(comm, comm->blocking ? launch(comm) : ncclInProgress);
}

ncclResult_t ncclGroupEnd(void)
{
	ncclResult_t refusal = (ncclResult_t)sim_begin(__func__, NEEDS_NOTHING);

	if (!group.depth)
		return ncclInvalidUsage;
	if (refusal && group.kernel.comm)
		group.kernel.comm->failure = refusal;

	ncclResult_t result = --group.depth ? ncclSuccess : flush();
	return refusal ? refusal : result;
}

static bool is_on_device(ncclComm_t comm, const void *memory, size_t bytes)
{
	return !bytes || sim_is_on(comm->context->device, memory, bytes);
}

static ncclResult_t add(const char *name, struct nccl_call call, ncclComm_t comm, CUstream stream)
{
	size_t each = call.count * type_size(call.type), all = each * (size_t)comm->size;
	bool is_root = call.root == comm->rank;
	bool reads = call.kind != RECV && (call.kind != BROADCAST || is_root);
	bool writes = call.kind != SEND && (call.kind != REDUCE || is_root);
	ncclResult_t refusal = (ncclResult_t)sim_begin(name, NEEDS_NOTHING);
	struct kernel *kernel = &group.kernel;

	check_own_thread(comm, name);
	if (refusal || comm->failure)
		return refusal ? refusal : comm->failure;
	if (comm->joining || comm->delayed.calls || sim_context() != comm->context ||
	    (kernel->comm && (kernel->comm != comm || kernel->stream != stream)))
		sim_violation("%s is called on a busy communicator, or in the wrong context", name);
	if (!type_size(call.type) || call.op > ncclAvg || call.root < 0 ||
	    call.root >= comm->size ||
	    (reads && !is_on_device(comm, call.in, call.kind == REDUCE_SCATTER ? all : each)) ||
	    (writes && !is_on_device(comm, call.out, call.kind == ALL_GATHER ? all : each)))
		sim_violation("%s has a bad argument", name);
	if (each) {
		struct nccl_call *calls =
			realloc(kernel->calls, (kernel->count + 1) * sizeof(call));

		if (!calls)
			return ncclSystemError;
		calls[kernel->count] = call;
		*kernel = (struct kernel){comm, stream, kernel->count + 1, .calls = calls};
	}
	return group.depth ? ncclSuccess : flush();
}

#define ADD(kind, in, out, count, op, root) \
	add(__func__, (struct nccl_call){kind, in, out, count, datatype, op, root}, comm, stream)

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
			   ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
			   CUstream stream)
{
	return ADD(ALL_REDUCE, sendbuff, recvbuff, count, op, 0);
}

ncclResult_t ncclReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
			ncclRedOp_t op, int root, ncclComm_t comm, CUstream stream)
{
	return ADD(REDUCE, sendbuff, recvbuff, count, op, root);
}

ncclResult_t ncclReduceScatter(const void *sendbuff, void *recvbuff, size_t recvcount,
			       ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
			       CUstream stream)
{
	return ADD(REDUCE_SCATTER, sendbuff, recvbuff, recvcount, op, 0);
}

ncclResult_t ncclBroadcast(const void *sendbuff, void *recvbuff, size_t count,
			   ncclDataType_t datatype, int root, ncclComm_t comm, CUstream stream)
{
	return ADD(BROADCAST, sendbuff, recvbuff, count, ncclSum, root);
}

ncclResult_t ncclAllGather(const void *sendbuff, void *recvbuff, size_t sendcount,
			   ncclDataType_t datatype, ncclComm_t comm, CUstream stream)
{
	return ADD(ALL_GATHER, sendbuff, recvbuff, sendcount, ncclSum, 0);
}

ncclResult_t ncclSend(const void *sendbuff, size_t count, ncclDataType_t datatype, int peer,
		      ncclComm_t comm, CUstream stream)
{
	return ADD(SEND, sendbuff, NULL, count, ncclSum, peer);
}

ncclResult_t ncclRecv(void *recvbuff, size_t count, ncclDataType_t datatype, int peer,
		      ncclComm_t comm, CUstream stream)
{
	return ADD(RECV, NULL, recvbuff, count, ncclSum, peer);
}
