/* Lays one call's buffers out in an arena, predicts every byte of it, and compares. That one
 * comparison covers the results, the inputs, unused buffers and the guard bytes. */
#include "tests/coll/model/model.h"

#include <stdlib.h>
#include <string.h>

enum {
	GUARD_BYTES = 64,
	GUARD = 0xa5
};

static const struct shape {
	bool many_in, many_out; /* a block for each rank */
	bool in_at_root, out_at_root;
} shapes[] = {
	[TUTTI_KIND_REDUCE] = {.out_at_root = true},
	[TUTTI_KIND_ALLGATHER] = {.many_out = true},
	[TUTTI_KIND_GATHER] = {.many_out = true, .out_at_root = true},
	[TUTTI_KIND_SCATTER] = {.many_in = true, .in_at_root = true},
	[TUTTI_KIND_REDUCE_SCATTER] = {.many_in = true},
	[TUTTI_KIND_ALLTOALL] = {.many_in = true, .many_out = true},
	[TUTTI_KIND_EXSCAN] = {0},
};

static bool is_in_place(const struct call *call)
{
	if (call->kind == TUTTI_KIND_BROADCAST)
		return true;
	if (call->form == MULTI && call->kind != TUTTI_KIND_ALLGATHER)
		return true;
	return call->in_place && call->form != DYNAMIC && call->form != BATCH;
}

static size_t spread_length(const struct call *call, size_t index, size_t of, uint64_t salt)
{
	uint64_t random = mix(mix(call->seed, salt), index);

	switch (call->spread) {
	case SCATTERED:
		return random % 3 ? (random >> 8) % (call->count + 1) : 0;
	case RISING:
		return call->count * (index + 1) / of;
	case ONLY_ONE:
		return index == call->seed % of ? call->count : 0;
	default:
		return call->count;
	}
}

/* The elements of one part that go from one rank to another. */
static size_t length_of(const struct trial *trial, size_t part, size_t from, size_t to)
{
	const struct call *call = &trial->call;
	const struct shape *shape = &shapes[call->kind];
	size_t size = (size_t)trial->size;

	if (call->form == PLAIN || call->form == MULTI)
		return call->count;
	if (call->form == COALESCED)
		return spread_length(call, part, call->parts, 0);
	if (call->kind != TUTTI_KIND_ALLTOALL)
		return spread_length(call, shape->many_in ? to : from, size, 0);
	return spread_length(call, (from + (is_in_place(call) ? to : 2 * to)) % size, size,
			     from * to + part);
}

static struct place *place_of(const struct side *side, size_t part, size_t block)
{
	return &side->places[part * side->blocks + block];
}

/* A new buffer starts after a guard, at an address that is aligned for its type and no further. */
static void open_buffer(struct trial *trial)
{
	size_t alignment = trial->call.type == TUTTI_RECORD ? 1 : element_size(&trial->call);
	size_t shift = mix(trial->call.seed + trial->rank, trial->bytes) % 4;

	trial->bytes = (trial->bytes / GUARD_BYTES + 2) * GUARD_BYTES + shift * alignment;
}

static void lay_out(struct trial *trial, struct side *side)
{
	const struct call *call = &trial->call;
	bool apart = call->form == LIST || call->form == BATCH ||
		     (call->form == MIXED && trial->rank % 2);
	size_t rank = (size_t)trial->rank;

	side->places = calloc(call->parts * side->blocks + 1, sizeof(struct place));
	CHECK(side->places);
	for (size_t part = 0; part < call->parts; part++)
		for (size_t block = 0; block < side->blocks; block++) {
			size_t peer = side->blocks > 1 ? block : rank;
			size_t count = side == &trial->in ? length_of(trial, part, rank, peer)
							  : length_of(trial, part, peer, rank);

			if (block == 0 || apart)
				open_buffer(trial);
			*place_of(side, part, block) = (struct place){trial->bytes, count};
			trial->bytes += count * element_size(call);
		}
}

/* Moves the smaller side into the larger. */
static void put_in_place(struct trial *trial)
{
	bool in_is_larger = trial->in.blocks > trial->out.blocks;
	struct side *small = in_is_larger ? &trial->out : &trial->in;
	struct side *large = in_is_larger ? &trial->in : &trial->out;
	size_t parts = trial->call.parts;

	for (size_t part = 0; part < parts && large->present; part++)
		for (size_t block = 0; block < small->blocks; block++) {
			size_t own = trial->call.form == MULTI ? trial->rank * parts + part
							       : (size_t)trial->rank;

			*place_of(small, part, block) = *place_of(
				large, part, small->blocks == large->blocks ? block : own);
		}
}

/* How many ranks, from 0 on, have a part in this rank's sum. */
static int ranks_summed(const struct trial *trial)
{
	tutti_kind kind = trial->call.kind;

	return kind_scans(kind) ? trial->rank + (kind == TUTTI_KIND_SCAN) : trial->size;
}

static void make_sides(struct trial *trial)
{
	const struct call *call = &trial->call;
	const struct shape *shape = &shapes[call->kind];
	size_t many = trial->size * (call->form == MULTI ? call->parts : 1);
	bool root = trial->rank == call->root;

	trial->in.blocks = shape->many_in ? many : 1;
	trial->out.blocks = shape->many_out ? many : 1;
	trial->in.used = root || !shape->in_at_root;
	trial->out.used = (root || !shape->out_at_root) && call->kind != TUTTI_KIND_BARRIER &&
			  ranks_summed(trial) > 0;
	trial->in.present = trial->in.used || call->spare;
	trial->out.present = trial->out.used || call->spare || call->form == MULTI;
	lay_out(trial, &trial->in);
	lay_out(trial, &trial->out);
	if (is_in_place(call))
		put_in_place(trial);
	open_buffer(trial);
}

static void fill_inputs(struct trial *trial)
{
	for (size_t part = 0; part < trial->call.parts; part++)
		for (size_t block = 0; block < trial->in.blocks; block++) {
			const struct place *place = place_of(&trial->in, part, block);

			values_fill(&trial->call, trial->size,
				    (struct source){trial->rank, part, block},
				    trial->arena + place->offset, place->count);
		}
}

/* The definition of each operation: the input from which a block of output comes. */
static struct source source_of(const struct trial *trial, size_t part, size_t block)
{
	const struct call *call = &trial->call;
	struct source source = {(int)block, part, shapes[call->kind].many_in ? trial->rank : 0};

	if (call->kind == TUTTI_KIND_BROADCAST)
		return (struct source){call->root, call->root_index, 0};
	if (call->kind == TUTTI_KIND_SCATTER)
		source.rank = call->root;
	if (call->kind == TUTTI_KIND_ALLGATHER && call->form == MULTI)
		return (struct source){(int)(block / call->parts), block % call->parts, 0};
	return source;
}

static bool is_written(const struct trial *trial, size_t part)
{
	return trial->out.used &&
	       (trial->call.kind != TUTTI_KIND_REDUCE || part == trial->call.root_index);
}

static void predict_outputs(struct trial *trial)
{
	const struct call *call = &trial->call;

	for (size_t part = 0; part < call->parts; part++)
		for (size_t block = 0; block < trial->out.blocks && is_written(trial, part);
		     block++) {
			const struct place *place = place_of(&trial->out, part, block);
			struct source source = source_of(trial, part, block);
			char *out = trial->expected + place->offset;

			if (kind_reduces(call->kind))
				values_reduce(call, trial->size, ranks_summed(trial), source, out,
					      place->count);
			else
				values_fill(call, trial->size, source, out, place->count);
		}
}

static bool is_shared(const struct trial *trial)
{
	return trial->call.memory == SHARED_BY_ALL ||
	       (trial->call.memory == SHARED_BY_SOME && trial->rank % 2);
}

struct trial *trial_start(tutti_group *group, const struct call *call, const struct user_ops *user,
			  tutti_future *after)
{
	struct trial *trial = malloc(sizeof(*trial));

	CHECK(trial);
	*trial = (struct trial){.call = *call,
				.group = group,
				.rank = tutti_rank(group),
				.size = tutti_size(group)};
	make_sides(trial);
	trial->arena = is_shared(trial) ? tutti_alloc(group, trial->bytes) : malloc(trial->bytes);
	trial->expected = malloc(trial->bytes);
	CHECK(trial->arena && trial->expected);
	memset(trial->arena, GUARD, trial->bytes);
	fill_inputs(trial);
	memcpy(trial->expected, trial->arena, trial->bytes);
	trial->posted = call->elsewhere ? call->elsewhere->alloc(trial->bytes) : trial->arena;
	if (call->elsewhere)
		call->elsewhere->copy(trial->posted, trial->arena, trial->bytes);
	trial->future = trial_post(trial, call->user ? user->ops[call->user] : call->op,
				   TUTTI_OPTIONS(.algorithm = call->algorithm,
						 .precise = call->precise, .after = after));
	return trial;
}

/* Takes a side's bytes as they are, where the contract leaves them open. */
static void accept(struct trial *trial, const struct side *side)
{
	for (size_t i = 0; i < trial->call.parts * side->blocks; i++)
		memcpy(trial->expected + side->places[i].offset,
		       trial->arena + side->places[i].offset,
		       side->places[i].count * element_size(&trial->call));
}

static void take_gathered(struct trial *trial)
{
	const tutti_gathered *gathered = tutti_future_gathered(trial->future);
	size_t total = 0;

	CHECK(gathered);
	for (int rank = 0; rank < trial->size; rank++) {
		CHECK_EQ(gathered->counts[rank], trial->out.places[rank].count);
		total += gathered->counts[rank];
	}
	CHECK_EQ(gathered->total, total);
	if (total > 0)
		memcpy(trial->arena + trial->out.places[0].offset, gathered->data,
		       total * element_size(&trial->call));
}

static void blame(const struct trial *trial, const struct side *side, size_t at)
{
	size_t width = element_size(&trial->call);

	for (size_t i = 0; i < trial->call.parts * side->blocks; i++) {
		size_t into = at - side->places[i].offset;

		CHECK_THAT(into >= side->places[i].count * width,
			   "%s: in %s part %zu, block %zu, element %zu has a byte %#x and not %#x",
			   call_text(&trial->call, trial->size),
			   side == &trial->in ? "input" : "output", i / side->blocks,
			   i % side->blocks, into / width, (uint8_t)trial->arena[at],
			   (uint8_t)trial->expected[at]);
	}
}

static void compare(const struct trial *trial)
{
	size_t at = 0;

	if (memcmp(trial->arena, trial->expected, trial->bytes) == 0)
		return;
	while (trial->arena[at] == trial->expected[at])
		at++;
	blame(trial, &trial->out, at);
	blame(trial, &trial->in, at);
	FAIL("%s: guard byte %zu was written", call_text(&trial->call, trial->size), at);
}

static uint64_t digest_outputs(const struct trial *trial)
{
	uint64_t digest = 0;

	for (size_t i = 0; i < trial->call.parts * trial->out.blocks; i++) {
		const struct place *place = &trial->out.places[i];

		for (size_t at = 0; at < place->count * element_size(&trial->call); at++)
			digest = digest * 1000003 + (uint8_t)trial->arena[place->offset + at];
	}
	return digest;
}

static void expect_success(struct trial *trial)
{
	const struct call *call = &trial->call;

	if (call->form == DYNAMIC)
		take_gathered(trial);
	if (call->kind == TUTTI_KIND_REDUCE_SCATTER && is_in_place(call))
		accept(trial, &trial->in);
	if (call->inexact)
		accept(trial, &trial->out);
	else
		predict_outputs(trial);
}

uint64_t trial_finish(struct trial *trial)
{
	const struct call *call = &trial->call;
	tutti_status status = tutti_wait(trial->future, TUTTI_FOREVER);

	if (call->elsewhere) {
		call->elsewhere->copy(trial->arena, trial->posted, trial->bytes);
		call->elsewhere->free(trial->posted);
	}

	uint64_t digest = call->inexact ? digest_outputs(trial) : 0;
	CHECK_THAT(status == (call_is_refused(call) ? TUTTI_INVALID : TUTTI_OK),
		   "%s: gave '%s': %s", call_text(call, trial->size), tutti_status_name(status),
		   tutti_future_error(trial->future));
	CHECK_EQ(tutti_future_kind(trial->future), call_kind(call));
	if (status == TUTTI_OK)
		expect_success(trial);
	else
		CHECK_CONTAINS(tutti_future_error(trial->future), call->algorithm);
	compare(trial);

	tutti_release(trial->future);
	if (is_shared(trial))
		tutti_free(trial->group, trial->arena);
	else
		free(trial->arena);
	free(trial->expected);
	free(trial->in.places);
	free(trial->out.places);
	free(trial);
	return digest;
}
