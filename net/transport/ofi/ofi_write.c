/* Sends frames over the fabric. A large payload in the memory of tutti_alloc is borrowed, and
 * written from where it is.
 *
 * A write cannot be cancelled, so a borrowed payload's header waits until the write has completed.
 * If the buffer had to be given back before then, the receiver may have got changed bytes, but does
 * not know of them yet. The payload is then written again, from a copy. */
#include "net/transport/ofi/ofi.h"

#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#define RECORD_ALIGNMENT 64
#define FRAMES_PER_RING 4 /* at least, so that the ring refills before it has drained */

/* Finalize sends over TCP what is unacknowledged. This much fits into the socket of a peer that has
 * received it and then stopped, or left Tutti. */
#define UNASKED_BYTES (32 * KIB)

static struct record *first_in(const struct list *list, size_t member)
{
	return list_empty(list) ? NULL : (struct record *)(void *)((char *)list->next - member);
}

#define FIRST(list, member) first_in(list, offsetof(struct record, member))

static size_t offset_of(const struct ofi_link *self, const void *address)
{
	return (size_t)((const char *)address - self->out.base);
}

static struct ofi_ack make_ack(const struct ofi_link *self, uint64_t flags)
{
	return (struct ofi_ack){self->peer_token, self->received,
				flags | (self->heard ? OFI_HEARD : 0)};
}

/* Whether the provider has taken an operation, given the result of its call. */
static bool was_taken(struct ofi_link *self, ssize_t result)
{
	if (!result)
		return true;
	self->blocked = result == -FI_EAGAIN;
	if (self->blocked)
		ofi_mark_busy(self);
	else
		ofi_fail(self, libfabric.strerror((int)-result));
	return false;
}

static void free_records(struct ofi_link *self)
{
	for (struct record *record; (record = ofi_oldest(self));) {
		if (record->header.number >= self->acknowledged || record->writing ||
		    record->sending)
			return;
		list_remove(&record->link);
		self->stirred |= self->refused;
	}
}

/* May free the link. */
static void end_operation(struct ofi_link *self, int code)
{
	self->operations--;
	if (!self->link && !self->operations) {
		ofi_link_free(self);
	} else if (self->link) {
		free_records(self);
		if (code)
			ofi_fail(self, libfabric.strerror(code));
	}
}

static void on_sent(struct fabric *fabric, struct fabric_op *op, size_t bytes, int code)
{
	struct record *record = OWNER(op, struct record, send);

	(void)fabric, (void)bytes;
	record->sending = false;
	end_operation(record->owner, code);
}

static void on_written(struct fabric *fabric, struct fabric_op *op, size_t bytes, int code)
{
	struct record *record = OWNER(op, struct record, write);
	struct ofi_link *self = record->owner;
	bool was_given_back = record->allocation && list_empty(&record->in_borrowed);

	(void)fabric, (void)bytes;
	record->writing = false;
	ofi_release_allocation(record);
	if (was_given_back && !list_empty(&record->in_sends))
		list_append(&self->writes, &record->in_writes);
	if (!list_empty(&self->sends))
		ofi_mark_busy(self);
	end_operation(self, code);
}

static bool post_write(struct ofi_link *self, struct record *record)
{
	struct fabric *fabric = &self->ofi->fabric;
	struct ofi_header *header = &record->header;
	size_t stamp_bytes = fabric->ordered ? sizeof(header->stamp) : 0;
	struct iovec parts[] = {{(void *)record->payload, header->frame.length},
				{&header->stamp, stamp_bytes}};
	void *descriptors[] = {
		fabric_descriptor(record->allocation ? record->region : self->out.region),
		fabric_descriptor(self->out.region)};
	struct fi_rma_iov target = {self->peer_ring + header->offset,
				    header->frame.length + stamp_bytes, self->peer_key};
	struct fi_msg_rma write = {.msg_iov = parts,
				   .desc = descriptors,
				   .iov_count = stamp_bytes ? 2 : 1,
				   .addr = self->address,
				   .rma_iov = &target,
				   .rma_iov_count = 1,
				   .context = &record->write};

	if (stamp_bytes) /* the stamp of a second write differs from that of the first */
		header->stamp =
			hash_mix(self->peer_token, header->number * 2 + !record->allocation) | 1;
	record->write.done = on_written;
	if (!was_taken(self, fi_writemsg(fabric->endpoint, &write,
					 FI_COMPLETION | (stamp_bytes ? 0 : FI_DELIVERY_COMPLETE))))
		return false;
	record->writing = true;
	self->operations++;
	list_remove(&record->in_writes);
	return true;
}

static bool post_send(struct ofi_link *self, struct record *record)
{
	struct ofi_header *header = &record->header;
	size_t bytes = header->ack.flags & OFI_WRITTEN ? 0 : header->frame.length;

	header->ack = make_ack(self, header->ack.flags);
	record->send.done = on_sent;
	if (!was_taken(self,
		       fi_send(self->ofi->fabric.endpoint, header, sizeof(*header) + bytes,
			       fabric_descriptor(self->out.region), self->address, &record->send)))
		return false;
	record->sending = true;
	self->operations++;
	self->ack_due = false;
	list_remove(&record->in_sends);
	return true;
}

static bool post_ack(struct ofi_link *self)
{
	struct ofi_ack ack = make_ack(self, 0);

	self->ack_due = !was_taken(
		self, fi_inject(self->ofi->fabric.endpoint, &ack, sizeof(ack), self->address));
	return !self->ack_due;
}

static bool may_send(const struct ofi_link *self, const struct record *record)
{
	return list_empty(&record->in_writes) &&
	       (!record->writing || (self->ofi->fabric.ordered && !record->allocation));
}

static bool post_next(struct ofi_link *self)
{
	struct record *send = FIRST(&self->sends, in_sends),
		      *write = FIRST(&self->writes, in_writes);

	if (send && may_send(self, send))
		return post_send(self, send);
	return write ? post_write(self, write) : self->ack_due && post_ack(self);
}

bool ofi_transmit(struct ofi_link *self)
{
	bool any = false;

	self->blocked = false;
	while (self->greeted && self->state != OFI_DOWN && post_next(self))
		any = true;
	return any;
}

/* The frame that was delivered may have led to an answer, which carries the acknowledgement. */
void ofi_send_ack(struct task *task)
{
	struct ofi_link *self = OWNER(task, struct ofi_link, ack_task);
	struct net *net = self->ofi->net;

	if (!self->ack_due || !ofi_peer(self) || self->state == OFI_DOWN)
		return;
	if (list_empty(&net->flush.link))
		ofi_transmit(self);
	else
		task_schedule(net->loop, task);
}

/* Returns room in the ring behind the newest record, or NULL. */
static struct record *find_room(const struct ofi_link *self, size_t size)
{
	const struct record *oldest = ofi_oldest(self);
	size_t at = 0;

	if (oldest) {
		const struct record *newest = OWNER(self->records.prev, struct record, link);
		size_t start = offset_of(self, oldest);

		at = offset_of(self, newest) + newest->size;
		if (at > start && at + size > self->out.bytes)
			at = 0;
		if ((at <= start && at + size > start) ||
		    self->posted - oldest->header.number >= OFI_WINDOW_FRAMES)
			return NULL;
	}
	return (struct record *)(void *)(self->out.base + at);
}

static bool should_ask(struct ofi_link *self, const struct record *record)
{
	self->unasked_bytes += record->size;
	if (self->unasked_bytes < UNASKED_BYTES)
		return false;
	self->unasked_bytes = 0;
	return true;
}

ssize_t ofi_write(struct ofi_link *self, struct frame *frame, struct post *post)
{
	struct span payload = post->payload;

	payload.size = MIN(payload.size, MIN(OFI_FRAME_BYTES, self->out.bytes / FRAMES_PER_RING));

	bool written = sizeof(struct ofi_header) + payload.size > OFI_MESSAGE_BYTES;
	size_t size =
		sizeof(struct record) + payload.size + sizeof(uint64_t) + RECORD_ALIGNMENT - 1;
	struct record *record = find_room(self, size -= size % RECORD_ALIGNMENT);
	if (!record)
		return LINK_FULL;
	frame->length = (uint32_t)payload.size;
	*record = (struct record){.owner = self,
				  .size = (uint32_t)size,
				  .payload = record->bytes,
				  .header = {.number = self->posted++,
					     .offset = offset_of(self, record),
					     .frame = *frame}};
	list_append(&self->records, &record->link);
	list_append(&self->sends, &record->in_sends);
	list_init(&record->in_writes);
	list_init(&record->in_borrowed);
	if (written)
		list_append(&self->writes, &record->in_writes);
	if (payload.size < OFI_BORROW_BYTES || !(post->flags & POST_KEEP) ||
	    !ofi_borrow(self, record, payload))
		span_copy(span_of(record->bytes, payload.size), payload);
	record->header.ack.flags =
		(written ? OFI_WRITTEN : 0) | (should_ask(self, record) ? OFI_ASKS : 0);
	ofi_transmit(self);
	if (UNLIKELY(!self->watchdog.from))
		ofi_start_watchdog(self);
	return (ssize_t)payload.size;
}

/* A frame that came over TCP first may be acknowledged before the fabric has taken it. */
void ofi_acknowledge(struct ofi_link *self, uint64_t received)
{
	if (received <= self->acknowledged)
		return;
	self->acknowledged = received;
	self->progressed = true;
	LIST_EACH(at, &self->records) {
		struct record *record = OWNER(at, struct record, link);

		if (record->header.number >= received)
			break;
		list_remove(&record->in_writes);
		list_remove(&record->in_sends);
		if (!list_empty(&record->in_borrowed))
			ofi_give_back(self, record);
	}
	free_records(self);
	if (!list_empty(&self->sends))
		ofi_mark_busy(self);
}
