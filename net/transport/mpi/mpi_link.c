/* The MPI transport. Each frame is one MPI message between private buffers, because MPI cannot be
 * made to release a buffer early. MPI has no descriptor to sleep on either, so a timer wakes the
 * loop to poll it, at intervals that grow while nothing happens. The bootstrap uses MPI too, so a
 * rank with this transport opens no socket. */
#include "net/peer/peer.h"
#include "net/peer/transport.h"
#include "net/transport/mpi/mpi_load.h"
#include "net/transport/mpi/tuning.h"
#include "net/wire/version.h"

#include <errno.h>

#define MPI_FRAME_BYTES (256 * KIB) /* one chunk of a collective */
#define MPI_MESSAGE_COST KIB        /* added to each message's size in `in_flight` */
#define MPI_LINKED_RANKS 256        /* up to this size, all links open at init */
#define MPI_POLLS_PER_WAKEUP 3
#define MPI_PAUSE_SHARE 8 /* a sleep lasts the idle time divided by this */
#define MPI_PAUSE_SHORTEST (50 * MICROSECOND)
#define MPI_PAUSE_LONGEST (25 * MILLISECOND) /* a wake-up costs about 0.1 ms */

extern const struct transport mpi_transport;

enum {
	HEADER = sizeof(struct frame)
};

/* All of a rank's MPI links, which the loop polls as one source. */
struct mpi {
	struct source source;
	struct net *net;
	const struct mpi_plugin *plugin;
	struct mpi_handle *handle;
	struct list busy;    /* links with messages in flight */
	struct list orphans; /* unfinished buffers of links that have closed */
	struct timer poll_timer;
	int64_t active_at;
	bool active; /* there has been activity since `active_at` */
};

struct mpi_link {
	struct link link;
	struct mpi *mpi;
	int rank;
	struct list busy;
	struct list outgoing, incoming; /* buffers, oldest first */
	uint64_t sent, done;            /* how many buffers have entered and left `outgoing` */
	size_t in_flight;               /* the sum of cost_of over `outgoing` */
	size_t unconfirmed;             /* the cost sent since the last confirmed message */
	bool said_goodbye;              /* a goodbye or an empty message has been exchanged */
};

static size_t cost_of(const struct mpi_buffer *buffer)
{
	return buffer->size + MPI_MESSAGE_COST;
}

static struct mpi_buffer *buffer_new(struct mpi *mpi, size_t size)
{
	struct mpi_buffer *buffer = pool_take(mpi->net->pool, sizeof(*buffer) + size);

	if (buffer)
		buffer->size = size;
	else
		net_fail(mpi->net, ENOMEM);
	return buffer;
}

static void buffer_free(struct mpi *mpi, struct mpi_buffer *buffer)
{
	pool_return(mpi->net->pool, buffer, sizeof(*buffer) + buffer->size);
}

/* Removes and returns the first buffer of a list, if MPI has finished with it. */
static struct mpi_buffer *take_done(struct mpi *mpi, struct list *buffers)
{
	if (list_empty(buffers) ||
	    !mpi->plugin->is_done(mpi->handle, OWNER(buffers->next, struct mpi_buffer, link)))
		return NULL;
	return OWNER(list_pop(buffers), struct mpi_buffer, link);
}

static void mark_busy(struct mpi_link *self)
{
	if (list_empty(&self->busy))
		list_append(&self->mpi->busy, &self->busy);
	self->mpi->active = true;
}

/* MPI completes small sends at once, and may queue any number of them. An occasional confirmed
 * (synchronous) send bounds that queue. Confirming the goodbye proves that all frames have
 * arrived. */
static ssize_t mpi_post(struct link *link, struct frame *frame, struct post *post)
{
	struct span payload = post->payload;
	struct mpi_link *self = (struct mpi_link *)link;
	struct mpi *mpi = self->mpi;
	bool last = frame->type == FRAME_GOODBYE;

	if (self->in_flight >= MPI_LINK_BYTES && !last)
		return LINK_FULL;
	payload.size = MIN(payload.size, MPI_FRAME_BYTES);

	struct mpi_buffer *buffer = buffer_new(mpi, HEADER + payload.size);
	if (!buffer)
		return LINK_FULL;
	frame->length = (uint32_t)payload.size;
	memcpy(buffer->bytes, frame, HEADER);
	span_copy(span_of(buffer->bytes + HEADER, payload.size), payload);

	self->said_goodbye |= last;
	self->sent++;
	self->in_flight += cost_of(buffer);
	self->unconfirmed += cost_of(buffer);
	if (last || self->unconfirmed >= MPI_LINK_BYTES / 2)
		self->unconfirmed = 0;
	mpi->plugin->send(mpi->handle, self->rank, buffer, self->unconfirmed == 0);
	list_append(&self->outgoing, &buffer->link);
	mark_busy(self);
	return (ssize_t)payload.size;
}

static bool mpi_flushed(struct link *link)
{
	return list_empty(&((struct mpi_link *)link)->outgoing);
}

static void mpi_position(struct link *link, struct link_position *position)
{
	position->at[0] = ((struct mpi_link *)link)->sent;
}

/* MPI delivers a send that it has completed, in MPI_Finalize at the latest. */
static bool mpi_delivered(struct link *link, const struct link_position *position)
{
	return position->at[0] <= ((struct mpi_link *)link)->done;
}

static void abandon(struct mpi *mpi, struct list *buffers)
{
	while (!list_empty(buffers))
		list_append(&mpi->orphans, list_pop(buffers));
}

static void mpi_close(struct link *link)
{
	struct mpi_link *self = (struct mpi_link *)link;
	struct mpi *mpi = self->mpi;

	if (!self->said_goodbye)
		mpi->plugin->hang_up(mpi->handle, self->rank);
	abandon(mpi, &self->outgoing);
	abandon(mpi, &self->incoming);
	list_remove(&self->busy);
	memory_free(self);
}

/* Opens the link at once, since MPI already connects all ranks. */
static void mpi_open(struct peer *peer)
{
	static const struct link_class class = {.name = "mpi",
						.post = mpi_post,
						.flushed = mpi_flushed,
						.close = mpi_close,
						.position = mpi_position,
						.delivered = mpi_delivered};
	struct mpi_link *self = memory_zalloc(1, sizeof(*self));

	if (!self) {
		net_fail(peer->net, ENOMEM);
		return;
	}
	self->link.class = &class;
	self->mpi = peer->net->selected;
	self->rank = peer->rank;
	list_init(&self->busy);
	list_init(&self->outgoing);
	list_init(&self->incoming);
	peer_open(peer, &self->link);
	peer->heard = true; /* so that the end of the link counts as a loss */
}

static void deliver(struct mpi_link *self, const struct mpi_buffer *buffer)
{
	struct peer *peer = self->link.peer;
	struct frame frame = {0};

	memcpy(&frame, buffer->bytes, MIN(buffer->size, HEADER));
	self->said_goodbye |= buffer->size == 0 || frame.type == FRAME_GOODBYE;
	peer->dead |= buffer->size == 0; /* MPI has no partitions, so the peer is really gone */
	if (buffer->size != (size_t)HEADER + frame.length)
		peer_broken(peer, buffer->size ? LOSS_GARBAGE : LOSS_CLOSED);
	else
		peer_receive(peer, &frame, buffer->bytes + HEADER, NULL);
}

/* Delivers at most one frame, since that may schedule a task that posts the next frame's
 * receive. */
static bool serve(struct mpi_link *self)
{
	struct mpi *mpi = self->mpi;
	size_t in_flight = self->in_flight;
	struct mpi_buffer *buffer;

	while ((buffer = take_done(mpi, &self->outgoing))) {
		self->done++;
		self->in_flight -= cost_of(buffer);
		buffer_free(mpi, buffer);
	}

	bool busy = self->in_flight < in_flight;
	if (self->link.peer && in_flight >= MPI_LINK_BYTES)
		peer_flush(self->link.peer);
	if (self->link.peer && (buffer = take_done(mpi, &self->incoming))) {
		deliver(self, buffer);
		buffer_free(mpi, buffer);
		busy = true;
	}
	if (list_empty(&self->outgoing) && list_empty(&self->incoming))
		list_remove(&self->busy);
	return busy;
}

/* Starts to receive the next message from any rank. Returns false if there is none. */
static bool receive_next(struct mpi *mpi)
{
	size_t size;
	int rank;

	if (!mpi->plugin->probe(mpi->handle, &rank, &size))
		return false;

	struct peer *peer = peer_of(mpi->net, rank);
	struct mpi_buffer *buffer = peer ? buffer_new(mpi, size) : NULL;
	if (!buffer)
		return false;
	if (peer->state < PEER_OPEN && !mpi->net->dropped_out.cause)
		mpi_open(peer);

	struct mpi_link *self = (struct mpi_link *)peer->link;
	mpi->plugin->receive(mpi->handle, buffer);
	list_append(self ? &self->incoming : &mpi->orphans, &buffer->link);
	if (self)
		mark_busy(self);
	return true;
}

static bool poll_links(struct mpi *mpi)
{
	struct net *net = mpi->net;
	bool busy = receive_next(mpi);

	LIST_EACH(at, &mpi->busy)
		busy |= serve(OWNER(at, struct mpi_link, busy));
	for (struct mpi_buffer *buffer; (buffer = take_done(mpi, &mpi->orphans));)
		buffer_free(mpi, buffer);

	const char *failure = mpi->plugin->failure(mpi->handle);
	if (failure && !net->dropped_out.cause) {
		log_write(&net->settings.log, TUTTI_LOG_WARNING, "rank %d drops out of the job: %s",
			  net->rank, failure);
		net_fail(net, ECOMM);
	}
	return busy;
}

/* Converts the gathered entries to endpoints. Returns NULL on failure. */
static struct endpoint *read_endpoints(const struct net *net, const struct mpi_endpoint *entries,
				       struct error *error)
{
	struct endpoint *endpoints = memory_zalloc((size_t)net->size, sizeof(*endpoints));

	if (!endpoints)
		error_system(error, ENOMEM, "init failed");
	for (int rank = 0; endpoints && rank < net->size; rank++) {
		const struct mpi_endpoint *entry = &entries[rank];

		if (entry->version != PROTOCOL_VERSION) {
			version_refuse(error, entry->version, "rank %d (%.47s)", rank,
				       entry->hostname);
			memory_free(endpoints);
			return NULL;
		}
		endpoints[rank].pid = entry->pid;
		endpoints[rank].nonce = entry->nonce;
		endpoints[rank].made_at = entry->made_at;
		memcpy(endpoints[rank].hostname, entry->hostname, sizeof(entry->hostname) - 1);
	}
	return endpoints;
}

/* A rank learns that a peer has finalized only through a link, so a small world opens all links. A
 * large world opens those of the overlay, whose peers exist by now. */
static void open_links(struct net *net)
{
	for (int rank = 0; rank < net->size; rank++)
		if (rank != net->rank &&
		    (net->size <= MPI_LINKED_RANKS ? peer_of(net, rank) : net->peers[rank]))
			peer_dial(net->peers[rank]);
}

static bool poll_bootstrap(struct mpi *mpi)
{
	struct net *net = mpi->net;
	const struct mpi_endpoint *entries = mpi->plugin->gathered(mpi->handle);
	const char *failure = mpi->plugin->failure(mpi->handle);
	struct endpoint *endpoints = NULL;
	struct error error;

	if (failure)
		error_set(&error, TUTTI_SYSTEM, "init failed: %s", failure);
	else if (entries)
		endpoints = read_endpoints(net, entries, &error);
	else if (loop_now(net->loop) >= net->deadline)
		error_set(
			&error, TUTTI_TIMEOUT,
			"init timed out after %lld ms: not all ranks of the MPI communicator have "
			"called tutti_init",
			(long long)net->settings.timeout_ms);
	else
		return false;
	net->client.rank = net->rank;
	net->client.done(&net->client, endpoints, endpoints ? NULL : &error);
	if (net->state == NET_LINKING)
		open_links(net);
	return true;
}

static bool mpi_poll(struct source *source)
{
	struct mpi *mpi = (struct mpi *)source;
	struct net *net = mpi->net;
	bool busy = net->state == NET_BOOTSTRAPPING ? poll_bootstrap(mpi)
						    : net->world && poll_links(mpi);

	mpi->active |= busy;
	return busy;
}

/* Polls several times, since MPI may need a few calls to report a message that has arrived. */
static void on_poll_timer(struct timer *timer)
{
	for (int i = 0; i < MPI_POLLS_PER_WAKEUP; i++)
		if (mpi_poll(&OWNER(timer, struct mpi, poll_timer)->source))
			break;
}

static bool mpi_arm(struct source *source, bool armed)
{
	struct mpi *mpi = (struct mpi *)source;
	struct loop *loop = mpi->net->loop;

	if (!armed || (mpi->poll_timer.from && !mpi->active))
		return true;

	int64_t now = loop_now(loop);
	if (mpi->active)
		mpi->active_at = now;
	mpi->active = false;

	int64_t pause = (now - mpi->active_at) / MPI_PAUSE_SHARE;
	timer_start(loop, &mpi->poll_timer,
		    now + MIN(MAX(pause, MPI_PAUSE_SHORTEST), MPI_PAUSE_LONGEST), on_poll_timer);
	return true;
}

static tutti_status bootstrap(struct net *net, struct error *error)
{
	const struct mpi_plugin *plugin = net->settings.transport_data;
	struct endpoint endpoint;

	if (net->client.make_endpoint(&net->client, NULL, &endpoint, error) != TUTTI_OK)
		return error->status;

	struct mpi_endpoint entry = {PROTOCOL_VERSION, endpoint.pid, endpoint.nonce,
				     endpoint.made_at, ""};
	struct mpi *mpi = memory_zalloc(1, sizeof(*mpi));
	memcpy(entry.hostname, endpoint.hostname, sizeof(entry.hostname));
	if (!mpi || !(mpi->handle = plugin->open(net->settings.mpi_comm, &entry, sizeof(entry)))) {
		memory_free(mpi);
		return error_system(error, ENOMEM, "init failed");
	}
	mpi->source = (struct source){.poll = mpi_poll, .arm = mpi_arm};
	mpi->net = net;
	mpi->plugin = plugin;
	mpi->active = true;
	list_init(&mpi->busy);
	list_init(&mpi->orphans);
	list_append(&net->loop->sources, &mpi->source.link);
	net->selected = mpi;
	return TUTTI_OK;
}

/* A world of one needs no MPI, unless the program has passed a communicator. */
static tutti_status claim(struct settings *settings, struct error *error)
{
	bool selected = settings->transport == TUTTI_TRANSPORT_MPI;

	if (selected && (settings->size != 1 || settings->mpi_comm))
		settings->sole_transport = &mpi_transport;
	else if (selected)
		settings->transport = TUTTI_TRANSPORT_AUTO;
	else if (settings->mpi_comm)
		return error_set(
			error, TUTTI_INVALID,
			"config->mpi_comm is set, but the transport is not mpi; for Tutti's "
			"own links between those ranks, use config->broadcast");
	return TUTTI_OK;
}

static bool reaches(const struct net *net, int rank)
{
	(void)rank;
	return net->settings.sole_transport == &mpi_transport;
}

static void mpi_free(struct net *net)
{
	struct mpi *mpi = reaches(net, 0) ? net->selected : NULL;

	if (!mpi)
		return;
	list_remove(&mpi->source.link);
	timer_stop(mpi->net->loop, &mpi->poll_timer);
	mpi->plugin->close(mpi->handle, &mpi->orphans);
	memory_free(mpi);
}

const struct transport mpi_transport = {.name = "mpi",
					.title = "MPI",
					.claim = claim,
					.prepare = mpi_start,
					.examine = mpi_examine,
					.bootstrap = bootstrap,
					.reaches = reaches,
					.dial = mpi_open,
					.free = mpi_free};
