/* Opens, polls and closes ofi links, and decides which way each frame goes. */
#include "net/transport/ofi/ofi_link.h"

#include "net/transport/ofi/ofi.h"
#include "net/transport/tcp/tcp_link.h"

#define RING_BYTES (2 * MIB) /* fills 400 Gbit/s at a round trip of 30 us */
#define LARGE_RINGS 32       /* further links get the least, since rings are pinned */
#define PAUSE_SHORTEST (50 * MICROSECOND)
#define PAUSE_LONGEST (25 * MILLISECOND)

/* The fabric's frames are counted in the last entry of a position, which TCP does not use. */
#define POSITION_ENTRY (LENGTH((struct link_position){0}.at) - 1)
_Static_assert(POSITION_ENTRY > RAILS_MAX, "a position has room");

static ssize_t post_over_tcp(struct ofi_link *self, struct frame *frame, const struct post *post)
{
	struct post copied = *post;

	copied.flags &= ~(unsigned)POST_KEEP; /* the tickets are this link's own */
	ofi_send_control(self);
	if (self->state == OFI_UP)
		return ofi_write(self, frame, &copied);
	return ofi_has_control(self) ? LINK_FULL
				     : self->class.base->post(self->link, frame, &copied);
}

/* The end of the TCP connection proves this rank's death, so it must not overtake what the rank has
 * said about failures. Those frames therefore go over TCP too, behind all earlier ones. A rank that
 * is leaving uses only TCP, whose kernel delivers what the process leaves behind. */
static ssize_t ofi_post(struct link *link, struct frame *frame, struct post *post)
{
	struct ofi_link *self = ofi_link_of(link);

	if (UNLIKELY(frame->type == FRAME_GOODBYE || self->ofi->net->state >= NET_LEAVING)) {
		self->state = OFI_DOWN;
		ofi_copy_borrowed(self, true);
		ofi_copy_to_tcp(self);
	}

	ssize_t sent = self->state == OFI_UP ? ofi_write(self, frame, post)
					     : post_over_tcp(self, frame, post);
	if (UNLIKELY(sent == LINK_FULL)) {
		self->refused = true;
		ofi_mark_busy(self);
	} else if (post->flags &
		   POST_KEEP) { /* even if copied: its send waits for the last ticket */
		post->ticket = ++self->ticket;
		ofi_mark_busy(self);
	} else if (UNLIKELY(frame->type > FRAME_PROBE)) {
		ofi_copy_to_tcp(self);
		ofi_send_control(self);
	}
	return sent;
}

static bool return_payloads(struct ofi_link *self)
{
	uint64_t ticket = ofi_free_ticket(self);

	if (ticket == self->reported)
		return false;
	self->reported = ticket;
	peer_completed(ofi_peer(self), ticket);
	return true;
}

static void ofi_cancel(struct link *link, const struct frame *frame)
{
	(void)frame;
	ofi_copy_borrowed(ofi_link_of(link), true);
}

static void ofi_settle(struct link *link)
{
	ofi_cancel(link, NULL);
	return_payloads(ofi_link_of(link));
}

static void ofi_position(struct link *link, struct link_position *position)
{
	link->class->base->position(link, position);
	position->at[POSITION_ENTRY] = ofi_link_of(link)->posted;
}

static bool ofi_delivered(struct link *link, const struct link_position *position)
{
	const struct ofi_link *self = ofi_link_of(link);
	const struct link_class *tcp = link->class->base;
	uint64_t frames = position->at[POSITION_ENTRY];

	return tcp->delivered(link, position) &&
	       (frames <= self->acknowledged ||
		(frames <= self->copied &&
		 tcp->delivered(link, &ofi_record(self, frames - 1)->copy_end)));
}

static bool ofi_flushed(struct link *link)
{
	const struct ofi_link *self = ofi_link_of(link);

	return MAX(self->acknowledged, self->copied) == self->posted &&
	       link->class->base->flushed(link);
}

static void ofi_count(const struct link *link, tutti_link_counters *counters)
{
	const struct ofi_link *self = ofi_link_of(link);

	link->class->base->count(link, counters);
	if (self->state != OFI_UP)
		return;
	counters->encrypted = false;
	LIST_EACH(at, &self->records)
		counters->unacknowledged_bytes +=
			OWNER(at, struct record, link)->header.frame.length;
}

static void ofi_close(struct link *link)
{
	struct ofi_link *self = ofi_link_of(link);
	struct ofi *ofi = self->ofi;

	link->class = self->class.base;
	link->class->close(link);
	self->link = NULL;
	timer_stop(ofi->net->loop, &self->watchdog);
	task_cancel(&self->ack_task);
	table_remove(&ofi->links, &self->entry);
	ofi_drop_early(self);
	ofi_ring_retire(ofi, self->in);
	list_remove(&self->busy);
	list_append(&ofi->closed, &self->busy);
	if (!self->operations)
		ofi_link_free(self);
}

/* The loop's source. */

static bool is_blocked(const struct ofi_link *self)
{
	return self->blocked && self->state != OFI_DOWN;
}

static bool serve(struct ofi_link *self)
{
	bool busy = ofi_has_early(self);

	if (busy)
		ofi_deliver_early(self);
	if (!ofi_peer(self)) {
		list_remove(&self->busy);
		return busy;
	}
	if (UNLIKELY(ofi_has_control(self)))
		busy |= ofi_send_control(self);
	if (self->refused) {
		self->refused = false;
		busy |= peer_flush(ofi_peer(self));
	}
	busy |= ofi_transmit(self);
	busy |= return_payloads(self);
	self->stirred = false;
	if (UNLIKELY(self->link->switching) && !ofi_has_control(self) &&
	    (self->state == OFI_DOWN || (self->state == OFI_UP && !self->ack_due)))
		ofi_end_switching(self);
	if (!self->refused && !is_blocked(self) && !ofi_has_control(self) && !ofi_has_early(self))
		list_remove(&self->busy);
	return busy;
}

static bool ofi_poll(struct source *source)
{
	struct ofi *ofi = (struct ofi *)source;
	bool busy = false;

	LIST_EACH(at, &ofi->busy)
		busy |= serve(OWNER(at, struct ofi_link, busy));
	busy |= fabric_poll(&ofi->fabric, &ofi->net->loop->tasks);
	if (busy)
		ofi->pause = PAUSE_SHORTEST;
	return busy;
}

/* Whether `serve` can do something now, although no descriptor says so. */
static bool has_work(const struct ofi_link *self)
{
	bool needs_tcp = ofi_has_control(self) || (self->refused && self->state != OFI_UP);

	return ofi_peer(self) && (self->stirred || ofi_has_early(self) ||
				  (needs_tcp && tcp_has_room(tcp_link_of(self->link))));
}

static void on_poll_timer(struct timer *timer)
{
	struct ofi *ofi = OWNER(timer, struct ofi, poll_timer);

	ofi->pause = MIN(2 * ofi->pause, PAUSE_LONGEST);
	ofi_poll(&ofi->source);
}

static bool ofi_arm(struct source *source, bool armed)
{
	struct ofi *ofi = (struct ofi *)source;
	struct loop *loop = ofi->net->loop;
	bool polls = ofi->fabric.wait_fd < 0;

	if (!armed)
		return true;
	LIST_EACH(at, &ofi->busy) {
		const struct ofi_link *self = OWNER(at, struct ofi_link, busy);

		if (has_work(self))
			return false;
		polls |= is_blocked(self);
	}
	if (polls && (!ofi->poll_timer.from || ofi->pause == PAUSE_SHORTEST))
		timer_start(loop, &ofi->poll_timer, loop_now(loop) + ofi->pause, on_poll_timer);
	return fabric_may_sleep(&ofi->fabric);
}

static void on_ready(struct watch *watch, unsigned events)
{
	struct ofi *ofi = OWNER(watch, struct ofi, watch);

	(void)events;
	if (!ofi_poll(&ofi->source))
		fabric_may_sleep(&ofi->fabric);
}

/* A rank that listens on all of its addresses takes the one that leads to its first peer. */
static tutti_status open_fabric(struct ofi *ofi, const struct peer *peer, struct error *error)
{
	struct net *net = ofi->net;
	union address own = net->rails[0];
	int code = address_is_wildcard(&own) ? address_route(&net->endpoints[peer->rank].tcp, &own)
					     : 0;

	if (!code && fabric_open(&ofi->fabric, &own, error) != TUTTI_OK)
		return error->status;
	if (!code && ofi->fabric.wait_fd >= 0)
		code = watch_start(net->loop, &ofi->watch, ofi->fabric.wait_fd, POLLIN, on_ready);
	return code ? error_system(error, code, "the fabric cannot be opened") : TUTTI_OK;
}

static struct ofi *ofi_new(const struct peer *peer)
{
	struct ofi *ofi = memory_zalloc(1, sizeof(*ofi));
	struct error error;

	if (!ofi)
		return NULL;
	ofi->source = (struct source){.poll = ofi_poll, .arm = ofi_arm};
	ofi->net = peer->net;
	ofi->fabric.arrived = ofi_on_message;
	ofi->pause = PAUSE_SHORTEST;
	table_init(&ofi->links);
	list_init(&ofi->source.link);
	list_init(&ofi->busy);
	list_init(&ofi->closed);
	list_init(&ofi->retired);
	if (open_fabric(ofi, peer, &error) == TUTTI_OK)
		list_append(&ofi->net->loop->sources, &ofi->source.link);
	else
		ofi_warn(ofi, peer, error.text);
	return ofi;
}

static struct link_class class_over(const struct link_class *tcp)
{
	struct link_class class = *tcp;

	class.name = "ofi";
	class.base = tcp;
	class.borrow_bytes = OFI_BORROW_BYTES;
	class.post = ofi_post;
	class.control = ofi_on_control;
	class.close = ofi_close;
	class.cancel = ofi_cancel;
	class.settle = ofi_settle;
	class.position = ofi_position;
	class.delivered = ofi_delivered;
	class.flushed = ofi_flushed;
	class.count = ofi_count;
	return class;
}

static int open_link(struct ofi *ofi, struct link *link)
{
	struct ofi_link *self = memory_zalloc(1, sizeof(*self));
	struct ring *in = memory_zalloc(1, sizeof(*in));
	size_t bytes = ofi->links.count < LARGE_RINGS ? RING_BYTES : OFI_RING_LEAST_BYTES;
	uint64_t token;
	int code = self && in ? auth_random(&token, sizeof(token)) : ENOMEM;

	if (code || (code = ofi_ring_open(ofi, in, bytes, FI_REMOTE_WRITE))) {
		if (in)
			ofi_ring_close(in);
		memory_free(in);
		memory_free(self);
		return code;
	}
	*self = (struct ofi_link){
		.class = class_over(link->class), .link = link, .ofi = ofi, .in = in};
	list_init(&self->busy);
	list_init(&self->records);
	list_init(&self->writes);
	list_init(&self->sends);
	list_init(&self->borrowed);
	list_init(&self->early);
	task_init(&self->ack_task, ofi_send_ack);
	table_add(&ofi->links, &self->entry, token, 0);
	link->class = &self->class;
	link->switching = true;
	ofi_say(self, OFI_HELLO);
	ofi_start_watchdog(self);
	return 0;
}

void ofi_take_over(struct peer *peer)
{
	struct net *net = peer->net;
	struct error error;

	if (!tcp_link_of(peer->link))
		return;
	if (!net->selected && !(net->selected = ofi_new(peer))) {
		net_fail(net, ENOMEM);
		return;
	}

	struct ofi *ofi = net->selected;
	int code = list_empty(&ofi->source.link) ? 0 : open_link(ofi, peer->link);
	if (code) {
		error_set(&error, TUTTI_SYSTEM, "memory cannot be registered (see ulimit -l): %s",
			  libfabric.strerror(code));
		ofi_warn(ofi, peer, error.text);
	}
}

void ofi_free(struct net *net)
{
	struct ofi *ofi = net->selected;

	if (!ofi)
		return;
	list_remove(&ofi->source.link);
	timer_stop(net->loop, &ofi->poll_timer);
	watch_stop(net->loop, &ofi->watch);
	fabric_stop(&ofi->fabric);
	LIST_EACH(at, &ofi->closed)
		ofi_link_free(OWNER(at, struct ofi_link, busy));
	fabric_close(&ofi->fabric);
	LIST_EACH(at, &ofi->retired) {
		struct ring *ring = OWNER(at, struct ring, retired);

		ofi_ring_close(ring);
		memory_free(ring);
	}
	table_free(&ofi->links);
	memory_free(ofi);
}
