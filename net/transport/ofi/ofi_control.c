/* What an ofi link sends over TCP: its hello, the probes that find a silent fabric, and copies of
 * frames that the fabric may not have delivered. */
#include "net/transport/ofi/ofi.h"

#include <rdma/fi_cm.h>
#include <stdio.h>

#define TICK (250 * MILLISECOND)
#define STRIKES_MAX 12 /* so a fabric may be silent for 3 s while both ranks are running */
#define SWITCH_TICKS 8 /* init waits this long for the fabric, and then goes on over TCP */

_Static_assert(CONTROL_PAYLOAD_MAX % FRAME_CUT == 0, "a copied frame is cut where frames may be");

void ofi_say(struct ofi_link *self, enum ofi_step step)
{
	self->steps_due |= 1U << step;
	ofi_mark_busy(self);
}

static bool post_control(struct ofi_link *self, enum ofi_step step, uint64_t key,
			 struct span payload)
{
	struct frame frame = {.type = FRAME_TRANSPORT, .step = step, .key = key};

	return self->class.base->post(self->link, &frame, &(struct post){.payload = payload}) !=
	       LINK_FULL;
}

static bool post_hello(struct ofi_link *self)
{
	const struct fabric *fabric = &self->ofi->fabric;
	const struct ring *ring = self->in;
	bool is_virtual = fabric->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;
	struct ofi_hello hello = {.token = self->entry.key[0],
				  .ring_address = is_virtual ? (uintptr_t)ring->base : 0,
				  .ring_key = fi_mr_key(ring->region),
				  .ring_bytes = ring->bytes,
				  .address_format = fabric->info->addr_format};
	size_t bytes = sizeof(hello.address) - 1;
	int result = fi_getname(&fabric->endpoint->fid, hello.address, &bytes);

	if (result) {
		ofi_fail(self, libfabric.strerror(-result));
		return true;
	}
	(void)snprintf(hello.provider, sizeof(hello.provider), "%s",
		       fabric->info->fabric_attr->prov_name);
	return post_control(self, OFI_HELLO, 0, span_of(&hello, sizeof(hello)));
}

static bool post_step(struct ofi_link *self)
{
	enum ofi_step step = __builtin_ctz(self->steps_due);

	if (!(step == OFI_HELLO ? post_hello(self) : post_control(self, step, 0, span_of(NULL, 0))))
		return false;
	self->steps_due &= ~(1U << step);
	if (step == OFI_START && self->state == OFI_GREETING) {
		self->state = OFI_UP;
		self->progressed = true;
		ofi_peer(self)->transport = self->class.name;
		peer_log(ofi_peer(self), "uses the fabric for",
			 self->ofi->fabric.info->fabric_attr->prov_name);
	}
	return true;
}

static void copy_from(struct ofi_link *self, uint64_t number)
{
	self->copied = number;
	self->copy_begun = false;
	self->copy_offset = 0;
}

/* Sends the next piece of a copy. A frame that is acknowledged midway is left unfinished. */
static bool post_copy(struct ofi_link *self)
{
	if (self->copied < self->acknowledged) {
		copy_from(self, self->acknowledged);
		return true;
	}

	struct record *record = ofi_record(self, self->copied);
	const struct frame *frame = &record->header.frame;
	size_t size = MIN(frame->length - self->copy_offset, CONTROL_PAYLOAD_MAX);
	if (!(self->copy_begun
		      ? post_control(self, OFI_BYTES, 0,
				     span_of(record->payload + self->copy_offset, size))
		      : post_control(self, OFI_COPY, self->copied, span_of(frame, sizeof(*frame)))))
		return false;
	self->copy_offset += self->copy_begun ? size : 0;
	self->copy_begun = true;
	if (self->copy_offset == frame->length) {
		copy_from(self, self->copied + 1);
		self->class.base->position(self->link, &record->copy_end);
	}
	return true;
}

bool ofi_send_control(struct ofi_link *self)
{
	bool any = false;

	while (ofi_has_control(self) && (self->steps_due ? post_step : post_copy)(self))
		any = true;
	return any;
}

void ofi_copy_to_tcp(struct ofi_link *self)
{
	self->copy_until = self->posted;
	ofi_mark_busy(self);
}

void ofi_fail(struct ofi_link *self, const char *why)
{
	if (self->failure || !ofi_peer(self))
		return;
	self->failure = why;
	self->state = OFI_DOWN;
	ofi_peer(self)->transport = self->class.base->name;
	ofi_copy_borrowed(self, true);
	ofi_copy_to_tcp(self);
	ofi_say(self, OFI_STOP);
}

void ofi_warn(struct ofi *ofi, const struct peer *peer, const char *why)
{
	const struct net *net = ofi->net;
	bool is_news = !ofi->warned && net->state <= NET_RUNNING;

	ofi->warned = true;
	log_write(&net->settings.log, is_news ? TUTTI_LOG_WARNING : TUTTI_LOG_INFO,
		  "rank %d uses TCP in place of the fabric for rank %d (%s): %s", net->rank,
		  peer->rank, net->endpoints[peer->rank].hostname, why);
}

void ofi_end_switching(struct ofi_link *self)
{
	self->link->switching = false;
	net_review(self->ofi->net);
}

/* A peer that is stopped, or is outside Tutti, answers no probe, so it does not count against the
 * fabric. If its host is silent, the probe makes TCP notice. */
static void on_tick(struct timer *watchdog)
{
	struct ofi_link *self = OWNER(watchdog, struct ofi_link, watchdog);
	bool waits = self->state == OFI_GREETING || self->acknowledged < self->posted;

	if (!ofi_peer(self))
		return;
	if (self->link->switching && ++self->ticks == SWITCH_TICKS)
		ofi_end_switching(self);
	if (!waits || self->progressed || self->state == OFI_DOWN) {
		self->strikes = 0;
	} else if (self->probing) {
		ofi_copy_borrowed(self, false); /* so that sends end, as they would over TCP */
	} else if (self->strikes++ < STRIKES_MAX) {
		self->probing = true;
		ofi_say(self, OFI_PROBE);
	} else {
		ofi_fail(self, "the fabric has carried nothing for 3 s");
	}
	self->progressed = false;
	if (self->link->switching || !list_empty(&self->borrowed) ||
	    (waits && !self->probing && self->state != OFI_DOWN))
		ofi_start_watchdog(self);
}

void ofi_start_watchdog(struct ofi_link *self)
{
	struct loop *loop = self->ofi->net->loop;

	timer_start(loop, &self->watchdog, loop_now(loop) + TICK, on_tick);
}
