/* Every form of every operation, and random calls of them. */
#include "tests/coll/kernels_reference.h"
#include "tests/coll/model/model.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define BLOCK_FORMS(kind) \
	{kind, PLAIN}, {kind, UNEVEN}, {kind, LIST}, \
	{ \
		kind, MIXED \
	}

/* clang-format off */
const struct variant variants[] = {
	{TUTTI_KIND_ALLREDUCE, PLAIN}, {TUTTI_KIND_ALLREDUCE, COALESCED}, {TUTTI_KIND_ALLREDUCE, MULTI},
	{TUTTI_KIND_REDUCE, PLAIN}, {TUTTI_KIND_REDUCE, MULTI},
	{TUTTI_KIND_BROADCAST, PLAIN}, {TUTTI_KIND_BROADCAST, MULTI},
	BLOCK_FORMS(TUTTI_KIND_ALLGATHER), {TUTTI_KIND_ALLGATHER, COALESCED},
	{TUTTI_KIND_ALLGATHER, MULTI}, {TUTTI_KIND_ALLGATHER, DYNAMIC},
	BLOCK_FORMS(TUTTI_KIND_GATHER),
	BLOCK_FORMS(TUTTI_KIND_SCATTER),
	BLOCK_FORMS(TUTTI_KIND_REDUCE_SCATTER), {TUTTI_KIND_REDUCE_SCATTER, COALESCED},
	BLOCK_FORMS(TUTTI_KIND_ALLTOALL), {TUTTI_KIND_ALLTOALL, BATCH},
	{TUTTI_KIND_SCAN, PLAIN}, {TUTTI_KIND_EXSCAN, PLAIN},
	{TUTTI_KIND_BARRIER, PLAIN},
};
/* clang-format on */

const size_t variant_count = LENGTH(variants);

uint64_t mix(uint64_t a, uint64_t b)
{
	uint64_t x = a + (b + 1) * UINT64_C(0x9e3779b97f4a7c15);

	x = (x ^ x >> 32) * UINT64_C(0xd6e8feb86659fd93);
	x = (x ^ x >> 32) * UINT64_C(0xd6e8feb86659fd93);
	return x ^ x >> 32;
}

size_t draw(uint64_t *state, size_t bound)
{
	*state = mix(*state, 0);
	return *state % bound;
}

bool kind_scans(tutti_kind kind)
{
	return kind == TUTTI_KIND_SCAN || kind == TUTTI_KIND_EXSCAN;
}

bool kind_reduces(tutti_kind kind)
{
	return kind == TUTTI_KIND_ALLREDUCE || kind == TUTTI_KIND_REDUCE ||
	       kind == TUTTI_KIND_REDUCE_SCATTER || kind_scans(kind);
}

bool kind_has_root(tutti_kind kind)
{
	return kind == TUTTI_KIND_REDUCE || kind == TUTTI_KIND_BROADCAST ||
	       kind == TUTTI_KIND_GATHER || kind == TUTTI_KIND_SCATTER;
}

void call_set_reduction(struct call *call, tutti_type type, tutti_op op, enum user_op user)
{
	call->user = user;
	call->op = op;
	call->type = user_op_takes_records(user) ? TUTTI_RECORD : type;
	call->precise = call->precise && user == BUILT_IN;
}

static void draw_reduction(uint64_t *state, struct call *call)
{
	enum user_op user = draw(state, 4) ? BUILT_IN : ARGMAX + draw(state, LAST_NONZERO);
	tutti_op op;

	do
		op = draw(state, TUTTI_BXOR + 1);
	while (!reference_reduces(call->type, op));
	call->precise = draw(state, 3) == 0;
	call_set_reduction(call, call->type, op, user);
}

struct call call_random(uint64_t *state, struct variant variant, int size)
{
	static const size_t most[] = {1, 3, 20, 300};
	struct call call = {.kind = variant.kind, .form = variant.form, .parts = 1};

	call.seed = draw(state, SIZE_MAX);
	call.count = 1 + draw(state, most[draw(state, LENGTH(most))]);
	if (call.form == COALESCED)
		call.parts = draw(state, 7);
	if (call.form == MULTI || call.form == BATCH)
		call.parts = 1 + draw(state, 3);
	if (call.form == MULTI)
		call.root_index = draw(state, call.parts);
	call.root = (int)draw(state, (size_t)size);
	call.type = draw(state, TUTTI_BOOL + 1);
	call.spread = draw(state, 2) ? SCATTERED : draw(state, SPREADS);
	call.memory = draw(state, 2) ? ORDINARY : draw(state, MEMORIES);
	call.in_place = draw(state, 2);
	call.spare = draw(state, 2);
	if (kind_reduces(call.kind))
		draw_reduction(state, &call);
	return call;
}

tutti_kind call_kind(const struct call *call)
{
	if (call->form == BATCH)
		return TUTTI_KIND_BATCH;
	return call->form == DYNAMIC ? TUTTI_KIND_ALLGATHER_DYNAMIC : call->kind;
}

static bool forces(const struct call *call, const char *algorithm)
{
	return call->algorithm && strcmp(call->algorithm, algorithm) == 0;
}

bool call_is_refused(const struct call *call)
{
	if (kind_reduces(call->kind) && !kind_scans(call->kind) && !user_op_commutes(call->user))
		return forces(call, "ring") || forces(call, "chain") || forces(call, "hierarchy");
	return call->kind == TUTTI_KIND_ALLTOALL && call->form != PLAIN && forces(call, "bruck");
}

const char *call_text(const struct call *call, int size)
{
	static const char *const forms[] = {"plain",     "uneven", "list",    "mixed",
					    "coalesced", "multi",  "dynamic", "batch"};
	static const char *const spreads[] = {"scattered", "rising", "only one", "equal"};
	static const char *const memories[] = {"ordinary", "partly shared", "shared"};
	static _Thread_local char text[400];

	snprintf(text, sizeof(text),
		 "%s %s on %d ranks by %s: %zu parts of %zu %s (%s), %s, root %d/%zu, "
		 "%s memory%s%s%s, seed %" PRIu64,
		 forms[call->form], tutti_kind_name(call->kind), size,
		 call->algorithm ? call->algorithm : "default", call->parts, call->count,
		 tutti_type_name(call->type), spreads[call->spread],
		 call->user ? user_op_name(call->user) : tutti_op_name(call->op), call->root,
		 call->root_index, memories[call->memory], call->in_place ? ", in place" : "",
		 call->precise ? ", precise" : "", call->spare ? ", spare buffers" : "",
		 call->seed);
	return text;
}
