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
	MEETING_PAUSES = 1000, /* how long MPI_Finalize waits for an abandoned bootstrap */
};

struct port {
	struct list link;
	enum {
		DUPLICATING,
		GATHERING,
		OPEN,
		COUNTING,
		DRAINING
	} stage;
	MPI_Comm comm;
	MPI_Request step; /* the collective of the current stage */
	int rank, size;
	bool closed; /* its world has closed it */
	bool abrupt; /* its world could not send goodbyes to the other ranks */
	atomic_bool broken;
	char trouble[MPI_MAX_ERROR_STRING + 64];

	MPI_Message message; /* probed, and not yet received */
	MPI_Status envelope;
	uint64_t *sent; /* how many messages were sent to each rank */
	uint64_t received, expected;
	struct list parcels; /* unfinished when the world closed */

	size_t entry_size;
	char roster[];
};

static struct {
	pthread_mutex_t lock;
	struct list ports;
	bool watching; /* on_finalize is registered */
	pid_t owner;   /* the process in which this plug-in has initialized MPI, or 0 */
} mpi = {PTHREAD_MUTEX_INITIALIZER, {&mpi.ports, &mpi.ports}, false, 0};

_Static_assert(sizeof(MPI_Request) <= sizeof(uint64_t), "a parcel holds a request");

static MPI_Request *request_of(struct parcel *parcel)
{
	return (MPI_Request *)(void *)&parcel->request;
}

static void break_port(struct port *port, const char *why)
{
	if (!port->broken)
		(void)snprintf(port->trouble, sizeof(port->trouble), "%s", why);
	port->broken = true;
}

static bool succeeded(struct port *port, const char *name, int code)
{
	char meaning[MPI_MAX_ERROR_STRING] = "", why[sizeof(port->trouble)];
	int length;

	if (code == MPI_SUCCESS)
		return true;
	MPI_Error_string(code, meaning, &length);
	(void)snprintf(why, sizeof(why), "%.32s has failed: %s", name, meaning);
	break_port(port, why);
	return false;
}

/* Calls an MPI function unless the handle is broken. True if the call succeeded. */
#define TRY(port, function, ...) \
	(!(port)->broken && succeeded(port, #function, function(__VA_ARGS__)))

/* These functions need the lock. */

static bool has_ended(struct port *port, MPI_Request *request)
{
	int done = 0;

	return TRY(port, MPI_Test, request, &done, MPI_STATUS_IGNORE) && done;
}

static void send_empty(struct port *port, int rank)
{
	MPI_Request request;

	port->sent[rank]++;
	if (TRY(port, MPI_Isend, NULL, 0, MPI_BYTE, rank, 0, port->comm, &request))
		(void)TRY(port, MPI_Request_free, &request);
}

static bool has_message(struct port *port, size_t *size)
{
	int found = port->message != MPI_MESSAGE_NULL, count = 0;

	if (!found && !TRY(port, MPI_Improbe, MPI_ANY_SOURCE, 0, port->comm, &found, &port->message,
			   &port->envelope))
		found = 0;
	if (!found)
		port->message = MPI_MESSAGE_NULL;
	found = found && TRY(port, MPI_Get_count, &port->envelope, MPI_BYTE, &count);
	*size = (size_t)count;
	return found;
}

static void take_message(struct port *port, struct parcel *parcel)
{
	port->received++;
	(void)TRY(port, MPI_Imrecv, parcel->bytes, (int)parcel->size, MPI_BYTE, &port->message,
		  request_of(parcel));
}

static bool has_met(struct port *port)
{
	if (port->stage == DUPLICATING && has_ended(port, &port->step) &&
	    TRY(port, MPI_Comm_set_errhandler, port->comm, MPI_ERRORS_RETURN) &&
	    TRY(port, MPI_Iallgather, MPI_IN_PLACE, 0, MPI_BYTE, port->roster,
		(int)port->entry_size, MPI_BYTE, port->comm, &port->step))
		port->stage = GATHERING;
	if (port->stage == GATHERING && has_ended(port, &port->step))
		port->stage = OPEN;
	return port->stage >= OPEN;
}

static void start_counting(struct port *port)
{
	for (int rank = 0; port->abrupt && rank < port->size; rank++)
		if (rank != port->rank)
			send_empty(port, rank);
	port->stage = COUNTING;
	(void)TRY(port, MPI_Ireduce_scatter_block, port->sent, &port->expected, 1, MPI_UINT64_T,
		  MPI_SUM, port->comm, &port->step);
}

static void discard_messages(struct port *port)
{
	for (size_t size; has_message(port, &size);) {
		struct parcel *parcel = malloc(sizeof(*parcel) + size);

		if (!parcel)
			break;
		parcel->size = size;
		list_append(&port->parcels, &parcel->link);
		take_message(port, parcel);
	}
	LIST_EACH(at, &port->parcels) {
		struct parcel *parcel = OWNER(at, struct parcel, link);

		if (has_ended(port, request_of(parcel))) {
			list_remove(at);
			free(parcel);
		}
	}
}

/* Advances the draining without blocking. Returns true once no message is left for this rank. */
static bool drain(struct port *port)
{
	if (!has_met(port))
		return false;
	if (port->stage == OPEN)
		start_counting(port);
	if (port->stage == COUNTING && has_ended(port, &port->step))
		port->stage = DRAINING;
	discard_messages(port);
	return port->stage == DRAINING && port->received == port->expected &&
	       list_empty(&port->parcels);
}

static void free_port(struct port *port)
{
	list_remove(&port->link);
	free(port->sent);
	free(port);
}

/* A broken handle is never freed, since MPI may still use its memory. */
static void drain_closed_ports(void)
{
	LIST_EACH(at, &mpi.ports) {
		struct port *port = OWNER(at, struct port, link);

		if (port->closed && drain(port) && TRY(port, MPI_Comm_free, &port->comm))
			free_port(port);
	}
}

/* Finalizing MPI. */

static bool drain_every_port(int pauses)
{
	bool all = true;

	LIST_EACH(at, &mpi.ports) {
		struct port *port = OWNER(at, struct port, link);

		port->abrupt |= !port->closed;
		all &= drain(port) || port->broken ||
		       (port->stage < OPEN && pauses > MEETING_PAUSES);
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
static void end_every_port(void)
{
	pthread_mutex_lock(&mpi.lock);
	for (int pauses = 0; !drain_every_port(pauses); pauses += pauses <= MEETING_PAUSES)
		usleep(FINALIZE_PAUSE_US);
	drain_closed_ports();
	let_others_stop_polling();
	LIST_EACH(at, &mpi.ports)
		break_port(OWNER(at, struct port, link),
			   "MPI_Finalize has come before tutti_finalize");
	mpi.watching = false;
	pthread_mutex_unlock(&mpi.lock);
}

/* The delete callback of an attribute of MPI_COMM_SELF, which MPI_Finalize calls first. */
static int on_finalize(MPI_Comm self, int key, void *value, void *arg)
{
	(void)self, (void)key, (void)value, (void)arg;
	if (mpi.watching)
		end_every_port();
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
	end_every_port();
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

static const char *find_seat(MPI_Comm comm, struct mpi_seat *seat)
{
	int level, is_main, is_inter;

	if (comm == MPI_COMM_NULL)
		return "config->mpi_comm is MPI_COMM_NULL";
	if (MPI_Query_thread(&level) || MPI_Is_thread_main(&is_main))
		return "MPI does not tell its thread level";
	/* The lock serializes our calls, and a program that did not start MPI makes no calls. */
	seat->any_thread = level >= (mpi.owner ? MPI_THREAD_SERIALIZED : MPI_THREAD_MULTIPLE);
	seat->this_thread = is_main || level >= MPI_THREAD_SERIALIZED;
	if (seat->this_thread &&
	    (MPI_Comm_test_inter(comm, &is_inter) || is_inter || MPI_Comm_rank(comm, &seat->rank) ||
	     MPI_Comm_size(comm, &seat->size)))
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

static const char *start(const void *comm, struct mpi_seat *seat)
{
	pthread_mutex_lock(&mpi.lock);

	const char *problem = initialize();
	if (!problem)
		problem = find_seat(comm_at(comm), seat);
	pthread_mutex_unlock(&mpi.lock);
	return problem;
}

static struct port *new_port(MPI_Comm comm, const void *own, size_t entry_size)
{
	int rank = 0, size = 1;

	MPI_Comm_rank(comm, &rank);
	MPI_Comm_size(comm, &size);

	struct port *port = calloc(1, sizeof(*port) + (size_t)size * entry_size);
	if (!port || !(port->sent = calloc((size_t)size, sizeof(*port->sent)))) {
		free(port);
		return NULL;
	}
	port->rank = rank;
	port->size = size;
	port->message = MPI_MESSAGE_NULL;
	port->entry_size = entry_size;
	memcpy(port->roster + (size_t)rank * entry_size, own, entry_size);
	list_init(&port->parcels);
	list_append(&mpi.ports, &port->link);
	(void)TRY(port, MPI_Comm_idup, comm, &port->comm, &port->step);
	return port;
}

static struct port *open_port(const void *comm, const void *own, size_t size)
{
	pthread_mutex_lock(&mpi.lock);
	drain_closed_ports();

	struct port *port = new_port(comm_at(comm), own, size);
	pthread_mutex_unlock(&mpi.lock);
	return port;
}

static const void *roster(struct port *port)
{
	pthread_mutex_lock(&mpi.lock);
	drain_closed_ports();

	bool met = has_met(port);
	pthread_mutex_unlock(&mpi.lock);
	return met ? port->roster : NULL;
}

static const char *trouble(struct port *port)
{
	return port->broken ? port->trouble : NULL;
}

static void close_port(struct port *port, struct list *parcels)
{
	pthread_mutex_lock(&mpi.lock);
	while (!list_empty(parcels))
		list_append(&port->parcels, list_pop(parcels));
	port->closed = true;
	port->abrupt |= port->stage < OPEN;
	drain_closed_ports();
	pthread_mutex_unlock(&mpi.lock);
}

static void send_parcel(struct port *port, int rank, struct parcel *parcel, bool confirmed)
{
	int size = (int)parcel->size;

	pthread_mutex_lock(&mpi.lock);
	port->sent[rank]++;
	if (confirmed)
		(void)TRY(port, MPI_Issend, parcel->bytes, size, MPI_BYTE, rank, 0, port->comm,
			  request_of(parcel));
	else
		(void)TRY(port, MPI_Isend, parcel->bytes, size, MPI_BYTE, rank, 0, port->comm,
			  request_of(parcel));
	pthread_mutex_unlock(&mpi.lock);
}

static void hang_up(struct port *port, int rank)
{
	pthread_mutex_lock(&mpi.lock);
	send_empty(port, rank);
	pthread_mutex_unlock(&mpi.lock);
}

static bool probe(struct port *port, int *rank, size_t *size)
{
	pthread_mutex_lock(&mpi.lock);

	bool found = has_message(port, size);
	*rank = port->envelope.MPI_SOURCE;
	pthread_mutex_unlock(&mpi.lock);
	return found;
}

static void receive(struct port *port, struct parcel *parcel)
{
	pthread_mutex_lock(&mpi.lock);
	take_message(port, parcel);
	pthread_mutex_unlock(&mpi.lock);
}

static bool is_done(struct port *port, struct parcel *parcel)
{
	pthread_mutex_lock(&mpi.lock);

	bool done = has_ended(port, request_of(parcel));
	pthread_mutex_unlock(&mpi.lock);
	return done;
}

__attribute__((visibility("default"))) const struct mpi_plugin tutti_mpi_plugin = {
	.version = MPI_PLUGIN_VERSION,
	.describe = describe,
	.start = start,
	.open = open_port,
	.roster = roster,
	.trouble = trouble,
	.close = close_port,
	.send = send_parcel,
	.hang_up = hang_up,
	.probe = probe,
	.receive = receive,
	.is_done = is_done,
};
