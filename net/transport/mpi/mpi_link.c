/* The MPI transport. Each frame is one MPI message between private buffers, because MPI cannot be
 * made to release a buffer early. MPI has no descriptor to sleep on either, so a timer wakes the
 * loop to poll it, at intervals that grow while nothing happens. */
#include "net/transport/mpi/mpi_link.h"

#include "net/transport/mpi/mpi_load.h"
#include "net/transport/mpi/mpi_plugin.h"
#include "net/transport/mpi/tuning.h"
#include "net/wire/version.h"

#include <errno.h>

#define MPI_FRAME_BYTES (256 * KIB) /* one chunk of a collective */
#define MPI_PARCEL_COST KIB         /* added to each message's size in `in_flight` */
#define MPI_LINKED_RANKS 256        /* up to this size, all links open at init */
#define MPI_POLLS_PER_LOOK 3
#define MPI_PAUSE_SHARE 8 /* a sleep lasts the idle time divided by this */
#define MPI_PAUSE_SHORTEST (50 * MICROSECOND)
#define MPI_PAUSE_LONGEST (25 * MILLISECOND) /* a wake-up costs about 0.1 ms */

enum {
	HEADER = sizeof(struct frame)
};

/* All of a rank's MPI links, which the loop polls as one source. */
struct mpi {
	struct source source;
	struct net *net;
	const struct mpi_plugin *plugin;
	struct port *port;
	struct list busy;    /* links with messages in flight */
	struct list orphans; /* unfinished buffers of links that have closed */
	struct timer look;
	int64_t stirred_at;
	bool stirred; /* there has been activity since `active_at` */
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
	bool parted;                    /* a goodbye or an empty message has been exchanged */
};

static size_t cost_of(const struct parcel *parcel)
{
	return parcel->size + MPI_PARCEL_COST;
}

static struct parcel *parcel_new(struct mpi *mpi, size_t size)
{
	struct parcel *parcel = pool_take(mpi->net->pool, sizeof(*parcel) + size);

	if (parcel)
		parcel->size = size;
	else
		net_fail(mpi->net, ENOMEM);
	return parcel;
}

static void parcel_free(struct mpi *mpi, struct parcel *parcel)
{
	pool_return(mpi->net->pool, parcel, sizeof(*parcel) + parcel->size);
}

/* Removes and returns the first buffer of a list, if MPI has finished with it. */
static struct parcel *take_done(struct mpi *mpi, struct list *parcels)
{
	if (list_empty(parcels) ||
	    !mpi->plugin->is_done(mpi->port, OWNER(parcels->next, struct parcel, link)))
		return NULL;
	return OWNER(list_pop(parcels), struct parcel, link);
}

static void mark_busy(struct mpi_link *self)
{
	if (list_empty(&self->busy))
		list_append(&self->mpi->busy, &self->busy);
	self->mpi->stirred = true;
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

	struct parcel *parcel = parcel_new(mpi, HEADER + payload.size);
	if (!parcel)
		return LINK_FULL;
	frame->length = (uint32_t)payload.size;
	memcpy(parcel->bytes, frame, HEADER);
	span_copy(span_of(parcel->bytes + HEADER, payload.size), payload);

	self->parted |= last;
	self->sent++;
	self->in_flight += cost_of(parcel);
	self->unconfirmed += cost_of(parcel);
	if (last || self->unconfirmed >= MPI_LINK_BYTES / 2)
		self->unconfirmed = 0;
	mpi->plugin->send(mpi->port, self->rank, parcel, self->unconfirmed == 0);
	list_append(&self->outgoing, &parcel->link);
	mark_busy(self);
	return (ssize_t)payload.size;
}

static bool mpi_flushed(struct link *link)
{
	const struct mpi_link *self = (struct mpi_link *)link;

	return list_empty(&self->outgoing);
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

static void abandon(struct mpi *mpi, struct list *parcels)
{
	while (!list_empty(parcels))
		list_append(&mpi->orphans, list_pop(parcels));
}

static void mpi_close(struct link *link)
{
	struct mpi_link *self = (struct mpi_link *)link;
	struct mpi *mpi = self->mpi;

	if (!self->parted)
		mpi->plugin->hang_up(mpi->port, self->rank);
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

static void deliver(struct mpi_link *self, const struct parcel *parcel)
{
	struct peer *peer = self->link.peer;
	struct frame frame = {0};

	memcpy(&frame, parcel->bytes, MIN(parcel->size, HEADER));
	self->parted |= parcel->size == 0 || frame.type == FRAME_GOODBYE;
	peer->dead |= parcel->size == 0; /* MPI has no partitions, so the peer is really gone */
	if (parcel->size != (size_t)HEADER + frame.length)
		peer_broken(peer, parcel->size ? LOSS_GARBAGE : LOSS_CLOSED);
	else
		peer_receive(peer, &frame, parcel->bytes + HEADER, NULL);
}

/* Delivers at most one frame, since that may schedule a task that posts the next frame's
 * receive. */
static bool serve(struct mpi_link *self)
{
	struct mpi *mpi = self->mpi;
	size_t in_flight = self->in_flight;
	struct parcel *parcel;

	while ((parcel = take_done(mpi, &self->outgoing))) {
		self->done++;
		self->in_flight -= cost_of(parcel);
		parcel_free(mpi, parcel);
	}

	bool busy = self->in_flight < in_flight;
	if (self->link.peer && in_flight >= MPI_LINK_BYTES)
		peer_flush(self->link.peer);
	if (self->link.peer && (parcel = take_done(mpi, &self->incoming))) {
		deliver(self, parcel);
		parcel_free(mpi, parcel);
		busy = true;
	}
	if (list_empty(&self->outgoing) && list_empty(&self->incoming))
		list_remove(&self->busy);
	return busy;
}

/* Starts to receive the next message from any rank. Returns false if there is none. */
static bool admit(struct mpi *mpi)
{
	size_t size;
	int rank;

	if (!mpi->plugin->probe(mpi->port, &rank, &size))
		return false;

	struct peer *peer = peer_of(mpi->net, rank);
	struct parcel *parcel = peer ? parcel_new(mpi, size) : NULL;
	if (!parcel)
		return false;
	if (peer->state < PEER_OPEN && !mpi->net->dropped_out.cause)
		mpi_open(peer);

	struct mpi_link *self = (struct mpi_link *)peer->link;
	mpi->plugin->receive(mpi->port, parcel);
	list_append(self ? &self->incoming : &mpi->orphans, &parcel->link);
	if (self)
		mark_busy(self);
	return true;
}

static bool poll_links(struct mpi *mpi)
{
	struct net *net = mpi->net;
	bool busy = admit(mpi);

	LIST_EACH(at, &mpi->busy)
		busy |= serve(OWNER(at, struct mpi_link, busy));
	for (struct parcel *parcel; (parcel = take_done(mpi, &mpi->orphans));)
		parcel_free(mpi, parcel);

	const char *trouble = mpi->plugin->trouble(mpi->port);
	if (trouble && !net->dropped_out.cause) {
		log_write(&net->settings.log, TUTTI_LOG_WARNING, "rank %d drops out of the job: %s",
			  net->rank, trouble);
		net_fail(net, ECOMM);
	}
	return busy;
}

/* Converts the gathered entries to endpoints. Returns NULL on failure. */
static struct endpoint *read_roster(const struct net *net, const struct mpi_endpoint *roster,
				    struct error *error)
{
	struct endpoint *endpoints = memory_zalloc((size_t)net->size, sizeof(*endpoints));

	if (!endpoints)
		error_system(error, ENOMEM, "init failed");
	for (int rank = 0; endpoints && rank < net->size; rank++) {
		const struct mpi_endpoint *entry = &roster[rank];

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

static bool poll_meeting(struct mpi *mpi)
{
	struct net *net = mpi->net;
	const struct mpi_endpoint *roster = mpi->plugin->roster(mpi->port);
	const char *trouble = mpi->plugin->trouble(mpi->port);
	struct endpoint *endpoints = NULL;
	struct error error;

	if (trouble)
		error_set(&error, TUTTI_SYSTEM, "init failed: %s", trouble);
	else if (roster)
		endpoints = read_roster(net, roster, &error);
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
	bool busy = net->state == NET_MEETING ? poll_meeting(mpi) : net->world && poll_links(mpi);

	mpi->stirred |= busy;
	return busy;
}

/* Polls several times, since MPI may need a few calls to report a message that has arrived. */
static void look(struct timer *timer)
{
	for (int i = 0; i < MPI_POLLS_PER_LOOK; i++)
		if (mpi_poll(&OWNER(timer, struct mpi, look)->source))
			break;
}

static bool mpi_arm(struct source *source, bool armed)
{
	struct mpi *mpi = (struct mpi *)source;
	struct loop *loop = mpi->net->loop;

	if (!armed || (mpi->look.from && !mpi->stirred))
		return true;

	int64_t now = loop_now(loop);
	if (mpi->stirred)
		mpi->stirred_at = now;
	mpi->stirred = false;

	int64_t pause = (now - mpi->stirred_at) / MPI_PAUSE_SHARE;
	timer_start(loop, &mpi->look, now + MIN(MAX(pause, MPI_PAUSE_SHORTEST), MPI_PAUSE_LONGEST),
		    look);
	return true;
}

static tutti_status open_port(struct net *net, struct error *error)
{
	struct endpoint endpoint;

	if (net->client.make_endpoint(&net->client, NULL, &endpoint, error) != TUTTI_OK)
		return error->status;

	struct mpi_endpoint entry = {PROTOCOL_VERSION, endpoint.pid, endpoint.nonce,
				     endpoint.made_at, ""};
	struct mpi *mpi = memory_zalloc(1, sizeof(*mpi));
	memcpy(entry.hostname, endpoint.hostname, sizeof(entry.hostname));
	if (!mpi ||
	    !(mpi->port = net->settings.mpi->open(net->settings.mpi_comm, &entry, sizeof(entry)))) {
		memory_free(mpi);
		return error_system(error, ENOMEM, "init failed");
	}
	mpi->source = (struct source){.poll = mpi_poll, .arm = mpi_arm};
	mpi->net = net;
	mpi->plugin = net->settings.mpi;
	mpi->stirred = true;
	list_init(&mpi->busy);
	list_init(&mpi->orphans);
	list_append(&net->loop->sources, &mpi->source.link);
	net->selected = mpi;
	return TUTTI_OK;
}

static bool bootstrap(struct net *net)
{
	struct error error;

	if (net->settings.mpi && open_port(net, &error) != TUTTI_OK)
		net->client.done(&net->client, NULL, &error);
	return net->settings.mpi;
}

static bool reaches(const struct net *net, int rank)
{
	(void)rank;
	return net->settings.mpi;
}

static void mpi_free(struct net *net)
{
	struct mpi *mpi = net->settings.mpi ? net->selected : NULL;

	if (!mpi)
		return;
	list_remove(&mpi->source.link);
	timer_stop(mpi->net->loop, &mpi->look);
	mpi->plugin->close(mpi->port, &mpi->orphans);
	memory_free(mpi);
}

const struct transport mpi_transport = {.configure = mpi_start,
					.bootstrap = bootstrap,
					.reaches = reaches,
					.dial = mpi_open,
					.free = mpi_free};
