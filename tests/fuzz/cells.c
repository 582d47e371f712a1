/* Fuzzes what a peer writes in its shared segment: cells, and its place in the subject's ring. */
#include "net/transport/shm/shm.h"
#include "net/transport/shm/tuning.h"
#include "tests/fuzz/puppets.h"

#include <unistd.h>

static struct shm_link *link_of(const struct fixture *fixture, int rank)
{
	return (struct shm_link *)fixture->net->peers[rank]->link;
}

/* `at` is in the subject's mapping of the puppet's file. */
static void poke(const struct fixture *fixture, int rank, const void *at, const void *bytes,
		 size_t size)
{
	off_t offset = (const char *)at - (const char *)link_of(fixture, rank)->theirs;

	CHECK_EQ(pwrite(fixture->puppets[rank].file, bytes, size, offset), size);
}

static uint16_t place_for(const struct move *move)
{
	if (move->manner == MANNER_USUAL)
		return move->size + move->number <= sizeof(struct frame) + SHM_CELL_BYTES ? IN_CELL
											  : 0;
	return move->manner == MANNER_LENT ? IN_HEAP : move->manner;
}

static void speak(struct fixture *fixture, int rank, const struct input *input)
{
	const struct shm_link *link = link_of(fixture, rank);
	const struct move *move = &input->move;
	uint64_t position = move->number;

	if (!link)
		return;
	if (move->action == MOVE_STALL) {
		poke(fixture, rank, &link->in->read, &position, sizeof(position));
		return;
	}

	const struct cell *cell = cell_at(link->in, link->read);
	struct cell head = {(uint32_t)link->read + 1, place_for(move), move->cancelled, {0}};
	poke(fixture, rank, cell, &head, sizeof(head));
	poke(fixture, rank, &cell->frame, input->bytes, move->size);
}

static void take_output(struct fixture *fixture, int rank)
{
	const struct shm_link *link = link_of(fixture, rank);

	if (link && link->in->read != link->written)
		poke(fixture, rank, &link->in->read, &link->written, sizeof(link->written));
}

void play(struct input *input)
{
	fixture_play(input, TUTTI_TRANSPORT_SHM, speak, take_output);
}
