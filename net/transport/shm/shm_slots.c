/* Finds room for payloads in this rank's slots, and tracks which slots each peer has yet to read.
 * Payloads are packed into a slot until one does not fit. */
#include "net/transport/shm/shm.h"

#define REUSES_PER_TRIAL 64 /* reusing the first slots skips those of shm_fill.h's trials */
#define PAGE_ALIGNED_BYTES (16 * KIB) /* larger payloads keep the alignment of `slots` in shm.h */

void shm_reclaim(struct shm_link *self, uint64_t position)
{
	self->acknowledged = MAX(self->acknowledged, position);
	for (; self->slot_count && self->slots[self->first_slot].until <= position;
	     self->slot_count--) {
		self->shm->readers[self->slots[self->first_slot].slot]--;
		self->first_slot = (self->first_slot + 1) % SHM_SLOTS_PER_PEER;
	}
}

/* Large messages take the slots in turn, so that the reader's own cache has dropped a line before
 * it is written again. On Zen 4 that doubles their speed. Small ones keep to the first few slots,
 * whose pages are then in the TLB, and so do ranks that share CPUs and their caches. */
static bool find_unread_slot(struct shm *shm, bool small)
{
	bool in_turn = !small && !shm->shares_cpus;
	unsigned turn = in_turn ? shm->turn++ % shm->turn_slots : shm->reuses++ % REUSES_PER_TRIAL;
	unsigned first = in_turn ? turn : MIN(turn, TRIAL_SLOTS);

	if (in_turn && !shm->populated)
		populate_slots(shm->own, MADV_POPULATE_WRITE);
	shm->populated |= in_turn;
	for (unsigned i = first; i < first + SHM_SLOTS; i++) {
		if (!shm->readers[i % SHM_SLOTS]) {
			shm->slot = i % SHM_SLOTS;
			return true;
		}
	}
	return false;
}

/* Starts to fill another slot. Returns false if every slot has bytes that a peer has yet to read.
 */
static bool change_slot(struct shm *shm, bool small)
{
	if (find_unread_slot(shm, small))
		return true;
	LIST_EACH(at, &shm->links) {
		struct shm_link *link = OWNER(at, struct shm_link, in_shm);

		shm_reclaim(link, their_position(link));
	}
	return find_unread_slot(shm, small);
}

/* The newest entry in the link's queue of slots, if that is for the slot which is being filled. */
static struct unread *unread_in_slot(struct shm_link *self)
{
	unsigned last = (self->first_slot + self->slot_count - 1) % SHM_SLOTS_PER_PEER;

	return self->slot_count && self->slots[last].slot == self->shm->slot ? &self->slots[last]
									     : NULL;
}

/* Loading the peer's position misses the cache, so this waits until the queue is half full. */
static void reclaim_lazily(struct shm_link *self)
{
	if (self->slot_count >= SHM_SLOTS_PER_PEER / 2)
		shm_reclaim(self, their_position(self));
}

bool shm_can_hold(struct shm_link *self)
{
	if (unread_in_slot(self))
		return true;
	reclaim_lazily(self);
	return self->slot_count < SHM_SLOTS_PER_PEER;
}

bool shm_allocate(struct shm_link *self, size_t bytes, bool small)
{
	struct shm *shm = self->shm;
	size_t unit = bytes >= PAGE_ALIGNED_BYTES ? PAGE : APART;
	size_t start = (shm->end + unit - 1) & -unit;
	bool fits = start + bytes <= SHM_SLOT_BYTES;

	if (!fits || shm->was_small)
		reclaim_lazily(self);

	/* While the peer keeps up, a series of small messages uses only the starts of a few slots.
	 * A large one does not follow them there. */
	bool restarts = shm->was_small && (!small || self->slot_count < SHM_SLOTS_PER_PEER / 2);
	if ((!fits || restarts) && self->slot_count < SHM_SLOTS_PER_PEER && change_slot(shm, small))
		start = 0;
	else if (!fits || !shm_can_hold(self))
		return false;
	shm->start = start;
	shm->end = start + bytes;
	shm->was_small = small;
	return true;
}

void shm_hold(struct shm_link *self)
{
	if (!unread_in_slot(self)) {
		self->slots[(self->first_slot + self->slot_count++) % SHM_SLOTS_PER_PEER].slot =
			self->shm->slot;
		self->shm->readers[self->shm->slot]++;
	}
	unread_in_slot(self)->until = self->written;
}
