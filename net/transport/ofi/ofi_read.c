/* Receives an ofi link's frames. A frame may come over the fabric, over TCP, or both ways, and is
 * delivered once, in the order of the numbers. */
#include "net/transport/ofi/ofi.h"

#include <rdma/fi_errno.h>

struct early {
	struct list link;
	size_t bytes;    /* of this struct and the payload that follows it */
	uint64_t unused; /* aligns the payload as malloc would */
	struct ofi_header header;
};

static struct early *early_at(const struct list *link)
{
	return OWNER(link, struct early, link);
}

static void free_early(struct ofi_link *self, struct early *early)
{
	list_remove(&early->link);
	pool_return(self->ofi->net->pool, early, early->bytes);
}

static bool takes_frames(const struct ofi_link *self)
{
	return self->started && !self->copy.length && ofi_peer(self);
}

static void count_frame(struct ofi_link *self, bool asks)
{
	self->received++;
	self->ack_due |= asks;
	if (asks || !list_empty(&self->early))
		ofi_mark_busy(self);
}

static void deliver(struct ofi_link *self, const struct ofi_header *header)
{
	const char *payload = (const char *)(header + 1);

	if (header->ack.flags & OFI_WRITTEN)
		payload = self->in->base + header->offset;
	if (header->stamp &&
	    memcmp(payload + header->frame.length, &header->stamp, sizeof(header->stamp)) != 0) {
		ofi_fail(self, "an RDMA write was lost");
		return;
	}
	count_frame(self, header->ack.flags & OFI_ASKS);
	peer_receive(ofi_peer(self), &header->frame, payload, NULL);
	if (self->ack_due) /* there may be no further poll before the caller leaves Tutti */
		task_schedule(self->ofi->net->loop, &self->ack_task);
}

static void keep_early(struct ofi_link *self, const struct ofi_header *header, size_t bytes)
{
	struct list *before = self->early.prev;

	while (before != &self->early && early_at(before)->header.number > header->number)
		before = before->prev;
	if (before != &self->early && early_at(before)->header.number == header->number)
		return;

	size_t size = offsetof(struct early, header) + bytes;
	struct early *early = pool_take(self->ofi->net->pool, size);
	if (!early) {
		ofi_fail(self, libfabric.strerror(FI_ENOMEM));
		return;
	}
	early->bytes = size;
	memcpy((char *)early + offsetof(struct early, header), header, bytes);
	list_append(before->next, &early->link);
}

bool ofi_has_early(const struct ofi_link *self)
{
	return !list_empty(&self->early) && takes_frames(self) &&
	       early_at(self->early.next)->header.number <= self->received;
}

void ofi_deliver_early(struct ofi_link *self)
{
	struct early *early = early_at(list_pop(&self->early));

	if (early->header.number == self->received)
		deliver(self, &early->header);
	free_early(self, early);
}

void ofi_drop_early(struct ofi_link *self)
{
	LIST_EACH(at, &self->early)
		free_early(self, early_at(at));
}

static bool is_sound(const struct ofi_link *self, const struct ofi_header *header, size_t bytes)
{
	if (header->ack.received > self->posted)
		return false;
	if (bytes == sizeof(header->ack))
		return true;
	if (bytes < sizeof(*header) || header->frame.type == FRAME_TRANSPORT ||
	    header->number >= self->received + OFI_WINDOW_FRAMES)
		return false;
	if (!(header->ack.flags & OFI_WRITTEN))
		return bytes == sizeof(*header) + header->frame.length && !header->stamp;
	return bytes == sizeof(*header) && header->offset <= self->in->bytes &&
	       header->frame.length + sizeof(header->stamp) <= self->in->bytes - header->offset;
}

/* The first message is answered, so that the peer learns that both directions work. */
COLD static void note_greeting(struct ofi_link *self, const struct ofi_ack *ack)
{
	self->ack_due |= !self->heard;
	self->heard = true;
	if (ack->flags & OFI_HEARD && self->state == OFI_GREETING)
		ofi_say(self, OFI_START);
	ofi_mark_busy(self);
}

void ofi_on_message(struct fabric *fabric, const char *message, size_t bytes)
{
	const struct ofi_header *header = (const void *)message;
	struct ofi *ofi = OWNER(fabric, struct ofi, fabric);
	struct table_entry *entry =
		bytes < sizeof(header->ack) ? NULL : table_find(&ofi->links, header->ack.token, 0);
	struct ofi_link *self = entry ? OWNER(entry, struct ofi_link, entry) : NULL;

	if (!self || !ofi_peer(self) || self->failure)
		return;
	if (!is_sound(self, header, bytes)) {
		ofi_fail(self, "a message was malformed");
		return;
	}
	if (UNLIKELY(self->state == OFI_GREETING))
		note_greeting(self, &header->ack);
	ofi_acknowledge(self, header->ack.received);
	if (bytes == sizeof(header->ack) || header->number < self->received)
		return;
	if (header->number == self->received && takes_frames(self))
		deliver(self, header);
	else
		keep_early(self, header, bytes);
}

/* What comes over TCP. */

/* Returns why the peer cannot be reached over the fabric, or NULL. */
static const char *connect_to(struct ofi_link *self, const struct ofi_hello *hello)
{
	struct fabric *fabric = &self->ofi->fabric;
	const struct fi_info *info = fabric->info;

	if (strncmp(hello->provider, info->fabric_attr->prov_name, sizeof(hello->provider) - 1) !=
		    0 ||
	    hello->address_format != info->addr_format)
		return "the two have different providers or kinds of address";
	if (ofi_ring_open(self->ofi, &self->out, MIN(hello->ring_bytes, self->in->bytes),
			  FI_SEND | FI_WRITE))
		return "memory cannot be registered (see ulimit -l)";
	if (fi_av_insert(fabric->addresses, hello->address, 1, &self->address, 0, NULL) != 1)
		return "the provider refuses the peer's address";
	self->peer_token = hello->token;
	self->peer_ring = hello->ring_address;
	self->peer_key = hello->ring_key;
	self->greeted = self->ack_due = true;
	return NULL;
}

static bool on_hello(struct ofi_link *self, const struct frame *frame, const void *payload)
{
	struct ofi_hello hello;

	if (frame->length != sizeof(hello) || self->out.base)
		return false;
	memcpy(&hello, payload, sizeof(hello));
	if (hello.ring_bytes < OFI_RING_LEAST_BYTES || hello.ring_bytes % OFI_RING_LEAST_BYTES ||
	    hello.address[sizeof(hello.address) - 1])
		return false;

	const char *problem = connect_to(self, &hello);
	if (problem)
		ofi_fail(self, problem);
	return true;
}

/* Passes on a copied frame in pieces, as they come. */
static void deliver_piece(struct ofi_link *self, const void *bytes, uint32_t size)
{
	struct frame piece = self->copy;

	piece.length = size;
	self->copy.length -= size;
	self->copy.type = FRAME_DATA;
	self->copy.credit = 0;
	if (!self->copy.length)
		count_frame(self, true);
	peer_receive(ofi_peer(self), &piece, bytes, NULL);
}

/* If the fabric was quicker, `copy` stays empty, and the frame's OFI_BYTES are dropped. */
static bool on_copy(struct ofi_link *self, const struct frame *frame, const void *payload)
{
	if (frame->length != sizeof(self->copy) || frame->key > self->received || self->copy.length)
		return false;
	if (frame->key < self->received)
		return true;
	memcpy(&self->copy, payload, sizeof(self->copy));
	if (self->copy.type == FRAME_TRANSPORT)
		return false;
	if (!self->copy.length)
		deliver_piece(self, payload, 0);
	return true;
}

static bool on_bytes(struct ofi_link *self, const struct frame *frame, const void *payload)
{
	if (!self->copy.length)
		return true;
	if (frame->length != MIN(self->copy.length, CONTROL_PAYLOAD_MAX) ||
	    (frame->length < self->copy.length && !frame_is_data(&self->copy)))
		return false;
	deliver_piece(self, payload, frame->length);
	return true;
}

bool ofi_on_control(struct link *link, const struct frame *frame, const void *payload)
{
	struct ofi_link *self = ofi_link_of(link);

	ofi_mark_busy(self);
	switch (frame->step) {
	case OFI_HELLO:
		return on_hello(self, frame, payload);
	case OFI_START:
		self->started = true;
		return true;
	case OFI_PROBE:
		self->ack_due = true;
		ofi_say(self, OFI_REPLY);
		return true;
	case OFI_REPLY:
		self->probing = false;
		ofi_start_watchdog(self);
		return true;
	case OFI_STOP:
		/* Only now is it clear that the failure was not the death of the peer. */
		if (self->failure)
			ofi_warn(self->ofi, link->peer, self->failure);
		ofi_fail(self, "the peer has given it up");
		return true;
	case OFI_COPY:
		return on_copy(self, frame, payload);
	case OFI_BYTES:
		return on_bytes(self, frame, payload);
	default:
		return false;
	}
}
