/* The MPI plug-in, which is built once for each MPI library and is never unloaded.
 *
 * MPI cannot cancel a send, and an unreceived message may block MPI_Finalize or turn up in a later
 * communicator. So a handle outlives its world: the ranks sum up how many messages each was sent,
 * and the handle is freed once all are received. This draining advances whenever a handle opens or
 * closes, and finishes inside MPI_Finalize at the latest.
 *
 * One lock covers every call into MPI, for all worlds of the process. */
#include "net/transport/mpi/mpi_plugin.h"

#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	FINALIZE_PAUSE_US = 1000,
	STRAGGLER_US = 50000,
	BOOTSTRAP_PAUSES = 1000, /* how long MPI_Finalize waits for an abandoned bootstrap */
};

struct mpi_handle {
	struct list link;
	enum {
		DUPLICATING,
		GATHERING,
		OPEN,
		COUNTING,
		DRAINING
	} state;
	MPI_Comm comm;
	MPI_Request step; /* the collective of the current state */
	int rank, size;
	bool closed; /* its world has closed it */
	bool abrupt; /* its world could not send goodbyes to the other ranks */
	atomic_bool broken;
	char failure[MPI_MAX_ERROR_STRING + 64];

	int probed; /* `envelope` describes a message that has not been received yet */
	MPI_Status envelope;
	uint64_t *sent; /* how many messages were sent to each rank */
	uint64_t received, expected;
	struct list buffers; /* unfinished when the world closed */

	size_t entry_size;
	char entries[];
};

static struct {
	pthread_mutex_t lock;
	struct list handles;
	bool watching; /* on_finalize is registered */
	pid_t owner;   /* the process in which this plug-in has initialized MPI, or 0 */
} mpi = {PTHREAD_MUTEX_INITIALIZER, {&mpi.handles, &mpi.handles}, false, 0};

_Static_assert(sizeof(MPI_Request) <= sizeof(uint64_t), "a buffer holds a request");

static MPI_Request *request_of(struct mpi_buffer *buffer)
{
	return (MPI_Request *)(void *)&buffer->request;
}

static void break_handle(struct mpi_handle *handle, const char *why)
{
	if (!handle->broken)
		(void)snprintf(handle->failure, sizeof(handle->failure), "%s", why);
	handle->broken = true;
}

static bool succeeded(struct mpi_handle *handle, const char *name, int code)
{
	char meaning[MPI_MAX_ERROR_STRING] = "", why[sizeof(handle->failure)];
	int length;

	if (code == MPI_SUCCESS)
		return true;
	MPI_Error_string(code, meaning, &length);
	(void)snprintf(why, sizeof(why), "%.32s has failed: %s", name, meaning);
	break_handle(handle, why);
	return false;
}

/* Calls an MPI function unless the handle is broken. True if the call succeeded. */
#define TRY(handle, function, ...) \
	(!(handle)->broken && succeeded(handle, #function, function(__VA_ARGS__)))

/* These functions need the lock. */

static bool has_ended(struct mpi_handle *handle, MPI_Request *request)
{
	int done = 0;

	return TRY(handle, MPI_Test, request, &done, MPI_STATUS_IGNORE) && done;
}

static void send_empty(struct mpi_handle *handle, int rank)
{
	MPI_Request request;

	handle->sent[rank]++;
	if (TRY(handle, MPI_Isend, NULL, 0, MPI_BYTE, rank, 0, handle->comm, &request))
		(void)TRY(handle, MPI_Request_free, &request);
}

/* Matched probes (MPI_Improbe) lose large messages on the ofi MTL of Open MPI 4.1. A plain probe is
 * as safe here, since the communicator is private and the lock admits one receiver. */
static bool has_message(struct mpi_handle *handle, size_t *size)
{
	int count = 0;
	bool found = (handle->probed || TRY(handle, MPI_Iprobe, MPI_ANY_SOURCE, 0, handle->comm,
					    &handle->probed, &handle->envelope)) &&
		     handle->probed &&
		     TRY(handle, MPI_Get_count, &handle->envelope, MPI_BYTE, &count);

	*size = (size_t)count;
	return found;
}

static void take_message(struct mpi_handle *handle, struct mpi_buffer *buffer)
{
	handle->probed = 0;
	handle->received++;
	(void)TRY(handle, MPI_Irecv, buffer->bytes, (int)buffer->size, MPI_BYTE,
		  handle->envelope.MPI_SOURCE, 0, handle->comm, request_of(buffer));
}

static bool has_gathered(struct mpi_handle *handle)
{
	if (handle->state == DUPLICATING && has_ended(handle, &handle->step) &&
	    TRY(handle, MPI_Comm_set_errhandler, handle->comm, MPI_ERRORS_RETURN) &&
	    TRY(handle, MPI_Iallgather, MPI_IN_PLACE, 0, MPI_BYTE, handle->entries,
		(int)handle->entry_size, MPI_BYTE, handle->comm, &handle->step))
		handle->state = GATHERING;
	if (handle->state == GATHERING && has_ended(handle, &handle->step))
		handle->state = OPEN;
	return handle->state >= OPEN;
}

static void start_counting(struct mpi_handle *handle)
{
	for (int rank = 0; handle->abrupt && rank < handle->size; rank++)
		if (rank != handle->rank)
			send_empty(handle, rank);
	handle->state = COUNTING;
	(void)TRY(handle, MPI_Ireduce_scatter_block, handle->sent, &handle->expected, 1,
		  MPI_UINT64_T, MPI_SUM, handle->comm, &handle->step);
}

static void discard_messages(struct mpi_handle *handle)
{
	for (size_t size; has_message(handle, &size);) {
		struct mpi_buffer *buffer = malloc(sizeof(*buffer) + size);

		if (!buffer)
			break;
		buffer->size = size;
		list_append(&handle->buffers, &buffer->link);
		take_message(handle, buffer);
	}
	LIST_EACH(at, &handle->buffers) {
		struct mpi_buffer *buffer = OWNER(at, struct mpi_buffer, link);

		if (has_ended(handle, request_of(buffer))) {
			list_remove(at);
			free(buffer);
		}
	}
}

/* Advances the draining without blocking. Returns true once no message is left for this rank. */
static bool drain(struct mpi_handle *handle)
{
	if (!has_gathered(handle))
		return false;
	if (handle->state == OPEN)
		start_counting(handle);
	if (handle->state == COUNTING && has_ended(handle, &handle->step))
		handle->state = DRAINING;
	discard_messages(handle);
	return handle->state == DRAINING && handle->received == handle->expected &&
	       list_empty(&handle->buffers);
}

static void free_handle(struct mpi_handle *handle)
{
	list_remove(&handle->link);
	free(handle->sent);
	free(handle);
}

/* A broken handle is never freed, since MPI may still use its memory. */
static void drain_closed_handles(void)
{
	LIST_EACH(at, &mpi.handles) {
		struct mpi_handle *handle = OWNER(at, struct mpi_handle, link);

		if (handle->closed && drain(handle) && TRY(handle, MPI_Comm_free, &handle->comm))
			free_handle(handle);
	}
}

/* Finalizing MPI. */

static bool drain_every_handle(int pauses)
{
	bool all = true;

	LIST_EACH(at, &mpi.handles) {
		struct mpi_handle *handle = OWNER(at, struct mpi_handle, link);

		handle->abrupt |= !handle->closed;
		all &= drain(handle) || handle->broken ||
		       (handle->state < OPEN && pauses > BOOTSTRAP_PAUSES);
	}
	return all;
}

/* MPICH 4.0 over UCX's TCP hangs if one rank enters MPI_Finalize while another still polls, since
 * the first stops responding. All ranks finish draining at about the same time, so a pause
 * helps. */
static void let_others_stop_polling(void)
{
#if defined(MPICH_NUMVERSION) && MPICH_NUMVERSION < 50000000
	usleep(STRAGGLER_US);
#endif
}

/* Drains all handles, waiting for all ranks as MPI_Finalize would. No thread calls MPI
 * afterwards. */
static void end_every_handle(void)
{
	pthread_mutex_lock(&mpi.lock);
	for (int pauses = 0; !drain_every_handle(pauses); pauses += pauses <= BOOTSTRAP_PAUSES)
		usleep(FINALIZE_PAUSE_US);
	drain_closed_handles();
	let_others_stop_polling();
	LIST_EACH(at, &mpi.handles)
		break_handle(OWNER(at, struct mpi_handle, link),
			     "MPI_Finalize has come before tutti_finalize");
	mpi.watching = false;
	pthread_mutex_unlock(&mpi.lock);
}

/* The delete callback of an attribute of MPI_COMM_SELF, which MPI_Finalize calls first. */
static int on_finalize(MPI_Comm self, int key, void *value, void *arg)
{
	(void)self, (void)key, (void)value, (void)arg;
	if (mpi.watching)
		end_every_handle();
	return MPI_SUCCESS;
}

/* MPI can start only once, so it is finalized at exit and not by tutti_finalize. A failing process
 * skips that: it could deadlock with the other ranks, which the launcher now ends instead. */
static void finalize_at_exit(int status, void *arg)
{
	int finalized = 1;

	(void)arg;
	if (status != 0 || getpid() != mpi.owner || MPI_Finalized(&finalized) || finalized)
		return;
	/* Drain first: MPICH stops locking before on_finalize, and aborts if a thread is in MPI. */
	end_every_handle();
	MPI_Finalize();
}

static const char *initialize(void)
{
	int done, level, key;

	if (MPI_Finalized(&done) || done)
		return "MPI_Finalize has been called, and MPI cannot start again";
	if (MPI_Initialized(&done) || !done) {
		if (MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level))
			return "MPI_Init_thread has failed";
		mpi.owner = getpid();
		on_exit(finalize_at_exit, NULL);
	}
	if (!mpi.watching &&
	    (MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &key, NULL) ||
	     MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL) || MPI_Comm_free_keyval(&key)))
		return "MPI_COMM_SELF takes no attribute";
	mpi.watching = true;
	return NULL;
}

static MPI_Comm comm_at(const void *comm)
{
	return comm ? *(const MPI_Comm *)comm : MPI_COMM_WORLD;
}

static const char *query_comm(MPI_Comm comm, struct mpi_comm_info *info)
{
	int level, is_main, is_inter;

	if (comm == MPI_COMM_NULL)
		return "config->mpi_comm is MPI_COMM_NULL";
	if (MPI_Query_thread(&level) || MPI_Is_thread_main(&is_main))
		return "MPI does not tell its thread level";
	/* The lock serializes our calls, and a program that did not start MPI makes no calls. */
	info->any_thread = level >= (mpi.owner ? MPI_THREAD_SERIALIZED : MPI_THREAD_MULTIPLE);
	info->this_thread = is_main || level >= MPI_THREAD_SERIALIZED;
	if (info->this_thread &&
	    (MPI_Comm_test_inter(comm, &is_inter) || is_inter || MPI_Comm_rank(comm, &info->rank) ||
	     MPI_Comm_size(comm, &info->size)))
		return "config->mpi_comm is no intracommunicator";
	return NULL;
}

/* The plug-in's functions, which take the lock. */

static void describe(char *text, size_t size)
{
	char version[MPI_MAX_LIBRARY_VERSION_STRING] = "";
	int length;

	MPI_Get_library_version(version, &length);
	version[strcspn(version, ",\n")] = '\0';
	for (char *tab; (tab = strchr(version, '\t'));)
		*tab = ' ';
	(void)snprintf(text, size, "%s", version);
}

static const char *start(const void *comm, struct mpi_comm_info *info)
{
	pthread_mutex_lock(&mpi.lock);

	const char *problem = initialize();
	if (!problem)
		problem = query_comm(comm_at(comm), info);
	pthread_mutex_unlock(&mpi.lock);
	return problem;
}

static struct mpi_handle *new_handle(MPI_Comm comm, const void *own, size_t entry_size)
{
	int rank = 0, size = 1;

	MPI_Comm_rank(comm, &rank);
	MPI_Comm_size(comm, &size);

	struct mpi_handle *handle = calloc(1, sizeof(*handle) + (size_t)size * entry_size);
	if (!handle || !(handle->sent = calloc((size_t)size, sizeof(*handle->sent)))) {
		free(handle);
		return NULL;
	}
	handle->rank = rank;
	handle->size = size;
	handle->entry_size = entry_size;
	memcpy(handle->entries + (size_t)rank * entry_size, own, entry_size);
	list_init(&handle->buffers);
	list_append(&mpi.handles, &handle->link);
	(void)TRY(handle, MPI_Comm_idup, comm, &handle->comm, &handle->step);
	return handle;
}

static struct mpi_handle *open_handle(const void *comm, const void *own, size_t size)
{
	pthread_mutex_lock(&mpi.lock);
	drain_closed_handles();

	struct mpi_handle *handle = new_handle(comm_at(comm), own, size);
	pthread_mutex_unlock(&mpi.lock);
	return handle;
}

static const void *gathered(struct mpi_handle *handle)
{
	pthread_mutex_lock(&mpi.lock);
	drain_closed_handles();

	bool done = has_gathered(handle);
	pthread_mutex_unlock(&mpi.lock);
	return done ? handle->entries : NULL;
}

static const char *failure(struct mpi_handle *handle)
{
	return handle->broken ? handle->failure : NULL;
}

static void close_handle(struct mpi_handle *handle, struct list *buffers)
{
	pthread_mutex_lock(&mpi.lock);
	while (!list_empty(buffers))
		list_append(&handle->buffers, list_pop(buffers));
	handle->closed = true;
	handle->abrupt |= handle->state < OPEN;
	drain_closed_handles();
	pthread_mutex_unlock(&mpi.lock);
}

static void send_buffer(struct mpi_handle *handle, int rank, struct mpi_buffer *buffer,
			bool confirmed)
{
	int size = (int)buffer->size;

	pthread_mutex_lock(&mpi.lock);
	handle->sent[rank]++;
	if (confirmed)
		(void)TRY(handle, MPI_Issend, buffer->bytes, size, MPI_BYTE, rank, 0, handle->comm,
			  request_of(buffer));
	else
		(void)TRY(handle, MPI_Isend, buffer->bytes, size, MPI_BYTE, rank, 0, handle->comm,
			  request_of(buffer));
	pthread_mutex_unlock(&mpi.lock);
}

static void hang_up(struct mpi_handle *handle, int rank)
{
	pthread_mutex_lock(&mpi.lock);
	send_empty(handle, rank);
	pthread_mutex_unlock(&mpi.lock);
}

static bool probe(struct mpi_handle *handle, int *rank, size_t *size)
{
	pthread_mutex_lock(&mpi.lock);

	bool found = has_message(handle, size);
	*rank = handle->envelope.MPI_SOURCE;
	pthread_mutex_unlock(&mpi.lock);
	return found;
}

static void receive(struct mpi_handle *handle, struct mpi_buffer *buffer)
{
	pthread_mutex_lock(&mpi.lock);
	take_message(handle, buffer);
	pthread_mutex_unlock(&mpi.lock);
}

static bool is_done(struct mpi_handle *handle, struct mpi_buffer *buffer)
{
	pthread_mutex_lock(&mpi.lock);

	bool done = has_ended(handle, request_of(buffer));
	pthread_mutex_unlock(&mpi.lock);
	return done;
}

__attribute__((visibility("default"))) const struct mpi_plugin tutti_mpi_plugin = {
	.version = MPI_PLUGIN_VERSION,
	.describe = describe,
	.start = start,
	.open = open_handle,
	.gathered = gathered,
	.failure = failure,
	.close = close_handle,
	.send = send_buffer,
	.hang_up = hang_up,
	.probe = probe,
	.receive = receive,
	.is_done = is_done,
};
