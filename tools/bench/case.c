/* Sets up one operation at one size: the sizes of this rank's buffers, the buffers themselves, and
 * the source of each range of the output. All of that follows from the operation's traits. */
#include "tools/bench/bench.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	BATCH_BYTES = 1024, /* up to this size, one call is too short to time alone */
	BATCH_CALLS = 64,
	COMPUTING_CALLS = 16, /* with --compute, like the layers of a model */
	RANK_SHIFT = 389,     /* the offset in the pattern between consecutive ranks */
	PART_SHIFT = 31,      /* the offset between consecutive buffers */
};

static bool has(const struct bench_case *c, unsigned traits)
{
	return bench_operations[c->id].traits & traits;
}

static size_t parts_of(const struct bench_plan *plan, enum bench_id id)
{
	return bench_operations[id].traits & BENCH_COALESCED ? plan->parts : 1;
}

/* Returns the size in bytes of a case whose count is 1. */
static size_t unit_of(const struct bench_plan *plan, enum bench_id id, int ranks)
{
	bool blocks = bench_operations[id].traits & (BENCH_SCATTERS | BENCH_GATHERS);

	return bench_type_bytes[plan->type] * parts_of(plan, id) * (size_t)(blocks ? ranks : 1);
}

size_t bench_case_bytes(const struct bench_plan *plan, enum bench_id id, int ranks, size_t bytes)
{
	size_t unit = unit_of(plan, id, ranks);

	if (id == BENCH_BARRIER || bytes == 0)
		return 0;
	return bytes < unit ? unit : bytes - bytes % unit;
}

/* Returns the length of block `index` on `rank`. Uneven blocks grow with the index, around the same
 * mean. In an alltoall each rank starts at a different length, so that it receives as much as it
 * sends. */
static size_t block_count(const struct bench_case *c, int rank, int index)
{
	int ranks = c->library->size;

	if (!has(c, BENCH_UNEVEN))
		return c->count;

	int step = c->id == BENCH_ALLTOALLV ? (rank + index) % ranks : index;
	int mirror = ranks - 1 - step;
	size_t lean = c->count * (size_t)abs(step - mirror) / (size_t)ranks;
	return step < mirror ? c->count - lean : c->count + lean;
}

static size_t block_offset(const struct bench_case *c, int rank, int index)
{
	size_t offset = 0;

	if (!has(c, BENCH_UNEVEN))
		return (size_t)index * c->count;
	for (int before = 0; before < index; before++)
		offset += block_count(c, rank, before);
	return offset;
}

/* Returns where a rank's input starts in the pattern. The operands of a reduction need no offset,
 * since they differ by rank already. */
static size_t input_phase(const struct bench_case *c, int rank)
{
	return has(c, BENCH_REDUCES) ? 0 : (size_t)rank * RANK_SHIFT;
}

static bool has_output(const struct bench_case *c)
{
	int rank = c->library->rank, root = c->plan->root;

	if (c->id == BENCH_PING_PONG || c->id == BENCH_STREAM)
		return (rank == root && c->id == BENCH_PING_PONG) ||
		       rank == (root + 1) % c->library->size;
	return rank == root || !has(c, BENCH_TO_ROOT);
}

/* Each neighbour sends the block that faces this rank. */
static void lay_out_halo(struct bench_case *c)
{
	int rank = c->library->rank, ranks = c->library->size;

	c->in_count = c->out_count = 2 * c->count;
	c->span_count = 2;
	c->spans[0] = (struct bench_span){c->count,
					  input_phase(c, (rank + ranks - 1) % ranks) + c->count};
	c->spans[1] = (struct bench_span){c->count, input_phase(c, (rank + 1) % ranks)};
}

static void lay_out(struct bench_case *c)
{
	int rank = c->library->rank, ranks = c->library->size, root = c->plan->root;

	for (int index = 0; index < ranks; index++)
		c->counts[index] = block_count(c, rank, index);
	c->own_offset = block_offset(c, rank, rank);
	if (rank == root || !has(c, BENCH_FROM_ROOT))
		c->in_count = has(c, BENCH_SCATTERS) ? c->count * (size_t)ranks : c->counts[rank];
	if (has_output(c))
		c->span_count = has(c, BENCH_GATHERS) ? (size_t)ranks : 1;

	for (size_t i = 0; i < c->span_count; i++) {
		struct bench_span *span = &c->spans[i];
		int source = has(c, BENCH_GATHERS) ? (int)i : root;

		span->count = c->counts[has(c, BENCH_GATHERS) ? source : rank];
		span->phase = input_phase(c, source);
		if (has(c, BENCH_SCATTERS))
			span->phase += block_offset(c, source, rank);
		c->out_count += span->count;
	}
}

/* Allocates a buffer and touches every page, so that no iteration pays for page faults. */
static void *obtain(const struct bench_case *c, size_t count)
{
	const struct bench_library *library = c->library;
	size_t bytes = count * c->pattern.width;

	if (bytes == 0)
		return NULL;

	void *memory =
		c->plan->library_memory ? library->alloc(library->self, bytes) : malloc(bytes);
	return memory ? memset(memory, 0xff, bytes) : NULL;
}

static void release(const struct bench_case *c, const void *memory)
{
	if (memory && c->plan->library_memory)
		c->library->free(c->library->self, (void *)memory);
	else
		free((void *)memory);
}

/* In place, the larger buffer owns the memory, and the other is this rank's block of it. */
static bool input_owns(const struct bench_case *c)
{
	return !c->in_place || c->in_count > c->out_count;
}

static bool output_owns(const struct bench_case *c)
{
	return !c->in_place || c->in_count <= c->out_count;
}

static bool obtain_part(const struct bench_case *c, tutti_part *part)
{
	bool same = has(c, BENCH_SCATTERS) == has(c, BENCH_GATHERS);
	size_t skip = same ? 0 : c->own_offset * c->pattern.width;
	char *in = input_owns(c) ? obtain(c, c->in_count) : NULL;
	char *out = output_owns(c) ? obtain(c, c->out_count) : NULL;

	if (!input_owns(c) && c->in_count && out)
		in = out + skip;
	if (!output_owns(c) && c->out_count && in)
		out = in + skip;
	*part = (tutti_part){.in = in, .out = out, .count = c->count};
	return (in || !c->in_count) && (out || !c->out_count);
}

static bool obtain_buffers(struct bench_case *c)
{
	size_t n = c->calls * c->parts;
	size_t count = (input_owns(c) ? c->in_count : 0) + (output_owns(c) ? c->out_count : 0);
	double needed = (double)n * (double)(count * c->pattern.width + sizeof(tutti_part));
	double installed = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);

	/* malloc would succeed, and the kernel would later kill some process. */
	if (needed > installed)
		return bench_fail(
			"%s of %zu bytes needs %.1f GiB on rank %d; the host has %.1f GiB",
			bench_operations[c->id].name, c->bytes, needed / 0x1p30, c->library->rank,
			installed / 0x1p30);

	c->buffer_bytes = (size_t)needed;
	c->parts_of_calls = calloc(n, sizeof(tutti_part));
	bool ok = c->parts_of_calls != NULL;
	for (size_t i = 0; ok && i < n; i++)
		ok = obtain_part(c, &c->parts_of_calls[i]);
	return ok || bench_fail("rank %d has no memory for %s of %zu bytes", c->library->rank,
				bench_operations[c->id].name, c->bytes);
}

static bool set_up(struct bench_case *c)
{
	const struct bench_plan *plan = c->plan;
	const struct bench_library *library = c->library;
	bool batched = plan->measure == BENCH_TIME && c->bytes <= BATCH_BYTES && plan->late_us == 0;
	size_t least = plan->compute_us > 0 && plan->in_flight == 1 ? COMPUTING_CALLS
		       : batched && plan->compute_us == 0           ? BATCH_CALLS
								    : 1;
	size_t windows = (least + plan->in_flight - 1) / plan->in_flight;

	c->count = c->bytes / unit_of(plan, c->id, library->size);
	c->calls = windows * plan->in_flight;
	c->parts = parts_of(plan, c->id);
	c->in_place = c->id == BENCH_BROADCAST ||
		      (plan->in_place && bench_operations[c->id].kind != TUTTI_KIND_SEND);
	c->counts = calloc((size_t)library->size, sizeof(*c->counts));
	c->spans = calloc((size_t)library->size + 1, sizeof(*c->spans));
	if (!c->counts || !c->spans)
		return bench_fail("out of memory");

	(has(c, BENCH_NEIGHBOURS) ? lay_out_halo : lay_out)(c);
	if (has(c, BENCH_REDUCES))
		bench_pattern_reduced(&c->pattern, plan->type, plan->op, library->rank,
				      library->size);
	else
		bench_pattern_plain(&c->pattern, plan->type);
	return (!library->prepare || library->prepare(library->self, c)) && obtain_buffers(c);
}

struct bench_case *bench_case_open(const struct bench_plan *plan,
				   const struct bench_library *library, enum bench_id id,
				   size_t bytes)
{
	struct bench_case *c = calloc(1, sizeof(*c));

	if (!c) {
		bench_fail("out of memory");
		return NULL;
	}
	c->plan = plan;
	c->library = library;
	c->id = id;
	c->bytes = bench_case_bytes(plan, id, library->size, bytes);
	if (set_up(c))
		return c;
	bench_case_close(c);
	return NULL;
}

void bench_case_close(struct bench_case *c)
{
	for (size_t i = 0; c->parts_of_calls && i < c->calls * c->parts; i++) {
		if (input_owns(c))
			release(c, c->parts_of_calls[i].in);
		if (output_owns(c))
			release(c, c->parts_of_calls[i].out);
	}
	free(c->parts_of_calls);
	free(c->spans);
	free(c->counts);
	free(c);
}

/* The pattern shifts with every fill, so an output that was not written is detected. */
void bench_case_fill(struct bench_case *c)
{
	size_t phase = ++c->turn + input_phase(c, c->library->rank);

	for (size_t i = 0; i < c->calls * c->parts; i++)
		bench_pattern_write(&c->pattern, (void *)c->parts_of_calls[i].in, c->in_count,
				    phase + i * PART_SHIFT);
}

size_t bench_case_check(const struct bench_case *c)
{
	size_t wrong = 0;

	for (size_t i = 0; c->out_count && i < c->calls * c->parts; i++) {
		const char *at = c->parts_of_calls[i].out;

		for (const struct bench_span *s = c->spans; s < c->spans + c->span_count; s++) {
			wrong += bench_pattern_wrong(&c->pattern, at, s->count,
						     c->turn + s->phase + i * PART_SHIFT);
			at += s->count * c->pattern.width;
		}
	}
	return wrong;
}
