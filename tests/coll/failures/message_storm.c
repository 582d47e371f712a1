/* Two senders and a receiver abort messages, or let them time out, at random moments. Whatever is
 * received is whole, and in its sender's order. */
#include "tests/coll/model/model.h"
#include "tests/harness.h"
#include "tests/payload.h"

#include <stdlib.h>

TestSuite(message_storm, .timeout = 600);

enum {
	LONGEST = 400000,
	SLOTS = 4,
	SENDERS_DONE = 0, /* a gate */
};

struct slot {
	tutti_future *future;
	uint32_t *data;
};

static size_t count_of(size_t number)
{
	static const size_t most[] = {10, 16000, LONGEST};

	return 2 + mix(number, 0) % (most[number % LENGTH(most)] - 2);
}

/* Slots take turns, so a lower number was posted earlier. The first element is the number. */
static void post(tutti_group *world, struct slot *slot, size_t number, uint64_t *state)
{
	const tutti_options *options = TUTTI_OPTIONS(.timeout_ms = draw(state, 8) == 0);

	if (this_rank() == 0) {
		slot->future = tutti_recv(world, slot->data, LONGEST, TUTTI_U32, TUTTI_ANY_SOURCE,
					  0, options);
		return;
	}
	slot->data[0] = (uint32_t)number;
	payload_fill(slot->data + 1, count_of(number) - 1, this_rank(), number);
	slot->future = tutti_send(world, slot->data, count_of(number), TUTTI_U32, 0, 0, options);
}

static void check_received(const struct slot *slot, uint32_t last[3])
{
	int source = tutti_future_source(slot->future);
	uint32_t number = slot->data[0];

	CHECK(number > last[source]);
	CHECK_EQ(tutti_future_count(slot->future), count_of(number));
	CHECK_PAYLOAD(slot->data + 1, count_of(number) - 1, source, number);
	last[source] = number;
}

static void finish(struct slot *slot, uint32_t last[3], uint64_t *state)
{
	tutti_status status;

	for (size_t turns = draw(state, 20); turns > 0; turns--)
		tutti_test(slot->future);
	if (draw(state, 4) == 0)
		tutti_abort(slot->future);
	while ((status = tutti_wait(slot->future, 1)) == TUTTI_PENDING)
		if (gate_count(SENDERS_DONE) == 2)
			tutti_abort(slot->future);
	CHECK_THAT(status == TUTTI_OK || status == TUTTI_ABORTED || status == TUTTI_TIMEOUT, "%s",
		   tutti_future_error(slot->future));
	if (status == TUTTI_OK && this_rank() == 0)
		check_received(slot, last);
	payload_fill(slot->data, LONGEST, POISON, 0);
	tutti_release(slot->future);
	slot->future = NULL;
}

static void storm(tutti_group *world)
{
	uint32_t *memory[] = {payload_new((size_t)SLOTS * LONGEST, POISON, 0),
			      tutti_alloc(world, sizeof(uint32_t) * SLOTS * LONGEST)};
	uint64_t state = mix(job_mode(), (uint64_t)this_rank());
	size_t number = 1, most = full_run() ? 2000 : 60;
	struct slot slots[SLOTS];
	uint32_t last[3] = {0};

	CHECK(memory[1]);
	for (size_t i = 0; i < SLOTS; i++)
		slots[i] = (struct slot){NULL, memory[i % 2] + i * LONGEST};
	for (; this_rank() ? number <= most : gate_count(SENDERS_DONE) < 2; number++) {
		struct slot *slot = &slots[number % SLOTS];

		if (slot->future)
			finish(slot, last, &state);
		post(world, slot, number, &state);
	}
	for (size_t i = number; i < number + SLOTS; i++)
		if (slots[i % SLOTS].future)
			finish(&slots[i % SLOTS], last, &state);
	if (this_rank())
		gate_open(SENDERS_DONE);
	CHECK(this_rank() || (last[1] && last[2]));
	CHECK_WORKS(world);
	free(memory[0]);
}

Test(message_storm, what_arrives_is_whole_and_in_order)
{
	RUN(3, storm, .modes = EVERY_MODE, .seconds = 300);
}
