/* The memory that an ofi link shares with the provider: its rings, and the buffers that it has
 * borrowed. The provider may go on using them after an abort, or after the link's end. */
#include "net/transport/ofi/ofi.h"

#include <sys/mman.h>

int ofi_ring_open(struct ofi *ofi, struct ring *ring, size_t bytes, uint64_t access)
{
	char *base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (base == MAP_FAILED)
		return ENOMEM;
	ring->base = base;
	ring->bytes = bytes;
	return fabric_register(&ofi->fabric, base, bytes, access, &ring->region);
}

void ofi_ring_close(struct ring *ring)
{
	fabric_deregister(&ring->region);
	if (ring->base)
		munmap(ring->base, ring->bytes);
	ring->base = NULL;
}

/* Closing a region does not stop a write that a software provider has begun to take in, and nothing
 * tells when that has ended. So the addresses stay reserved until the endpoint closes. */
void ofi_ring_retire(struct ofi *ofi, struct ring *ring)
{
	fabric_deregister(&ring->region);
	madvise(ring->base, ring->bytes, MADV_DONTNEED);
	list_append(&ofi->retired, &ring->retired);
}

void ofi_release_allocation(struct record *record)
{
	fabric_deregister(&record->region);
	if (record->allocation)
		heap_release(&record->owner->ofi->net->heap, record->allocation);
	record->allocation = NULL;
}

/* The allocation is held, so that tutti_free after an abort cannot unmap it under the provider. */
bool ofi_borrow(struct ofi_link *self, struct record *record, struct span payload)
{
	struct ofi *ofi = self->ofi;

	if (!(record->allocation = heap_hold(&ofi->net->heap, payload)) ||
	    fabric_register(&ofi->fabric, payload.data, payload.size, FI_WRITE, &record->region)) {
		ofi_release_allocation(record);
		return false;
	}
	record->payload = payload.data;
	record->ticket = self->ticket + 1;
	list_append(&self->borrowed, &record->in_borrowed);
	return true;
}

void ofi_give_back(struct ofi_link *self, struct record *record)
{
	list_remove(&record->in_borrowed);
	record->payload = record->bytes;
	if (!record->writing)
		ofi_release_allocation(record);
	ofi_mark_busy(self);
}

void ofi_copy_borrowed(struct ofi_link *self, bool all)
{
	LIST_EACH(at, &self->borrowed) {
		struct record *record = OWNER(at, struct record, in_borrowed);

		if (!all && record->allocation)
			break;
		memcpy(record->bytes, record->payload, record->header.frame.length);
		ofi_give_back(self, record);
	}
}

uint64_t ofi_free_ticket(const struct ofi_link *self)
{
	return list_empty(&self->borrowed)
		       ? self->ticket
		       : OWNER(self->borrowed.next, struct record, in_borrowed)->ticket - 1;
}

void ofi_link_free(struct ofi_link *self)
{
	struct fabric *fabric = &self->ofi->fabric;

	LIST_EACH(at, &self->records)
		ofi_release_allocation(OWNER(at, struct record, link));
	if (self->greeted && !self->operations)
		fi_av_remove(fabric->addresses, &self->address, 1, 0);
	ofi_ring_close(&self->out);
	list_remove(&self->busy);
	memory_free(self);
}
