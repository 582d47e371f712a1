/* Imitates programs. The same code runs on every library. */
#include "tools/bench/bench.h"

#include <sys/param.h>

#define PREEMPTED_US 2.0 /* a longer gap between two clock readings was not spent computing */

static bool post_message(const struct bench_case *c, tutti_kind kind, const void *buffer,
			 size_t block, int peer, uint64_t tag)
{
	tutti_message message = {kind,     (char *)buffer + block * c->count * c->pattern.width,
				 c->count, c->plan->type,
				 peer,     tag};

	return c->library->message(c->library->self, &message);
}

/* The root sends to the next rank. */
static bool post_stream(const struct bench_case *c, const tutti_part *part)
{
	int rank = c->library->rank, root = c->plan->root, next = (root + 1) % c->library->size;

	return (rank != next || post_message(c, TUTTI_KIND_RECV, part->out, 0, root, 0)) &&
	       (rank != root || post_message(c, TUTTI_KIND_SEND, part->in, 0, next, 0));
}

/* Block 0 of each buffer is for the left neighbour. A tag is the number of the sender's block. */
static bool post_halo(const struct bench_case *c, const tutti_part *part)
{
	int rank = c->library->rank, size = c->library->size;
	int left = (rank + size - 1) % size, right = (rank + 1) % size;

	return post_message(c, TUTTI_KIND_RECV, part->out, 0, left, 1) &&
	       post_message(c, TUTTI_KIND_RECV, part->out, 1, right, 0) &&
	       post_message(c, TUTTI_KIND_SEND, part->in, 0, left, 0) &&
	       post_message(c, TUTTI_KIND_SEND, part->in, 1, right, 1);
}

/* The second sum needs the result of the first, as in a conjugate-gradient step. */
static bool sum_dot_products(const struct bench_library *library)
{
	double product = 1, size = library->size;

	for (int i = 0; i < 2; i++)
		if (!library->combine(library->self, &product, 1, TUTTI_SUM))
			return false;
	return product == size * size ||
	       bench_fail("a dot product is %g, not %g", product, size * size);
}

bool bench_post(const struct bench_case *c, size_t call)
{
	const tutti_part *parts = &c->parts_of_calls[call * c->parts];

	if (!(bench_operations[c->id].traits & BENCH_APPLICATION))
		return c->library->post(c->library->self, c, parts);
	return c->id == BENCH_STREAM ? post_stream(c, parts) : post_halo(c, parts);
}

bool bench_run(const struct bench_case *c, size_t call)
{
	const struct bench_library *library = c->library;

	if (!(bench_operations[c->id].traits & BENCH_APPLICATION))
		return library->run(library->self, c, &c->parts_of_calls[call * c->parts]);
	return bench_post(c, call) && library->wait(library->self) &&
	       (c->id != BENCH_CG || sum_dot_products(library));
}

/* From a half to one and a half times --compute. Every rank can work out every other's. */
static double share_us(const struct bench_case *c, int rank, size_t call)
{
	uint64_t mixed = (c->turn * 1000003 + call * 1009 + (uint64_t)rank) * 0x9e3779b97f4a7c15;

	mixed = (mixed ^ mixed >> 32) * 0xbf58476d1ce4e5b9;
	return c->plan->compute_us * (0.5 + (double)(mixed >> 40) / 0x1p24);
}

/* Lateness is time on the clock. Computation is work, so a library's own thread that takes the core
 * makes it last longer. */
void bench_compute(const struct bench_case *c, size_t call)
{
	bool late = c->plan->late_us > 0;
	double left = !late ? share_us(c, c->library->rank, call)
		      : call == 0 && c->library->rank == c->library->size - 1 ? c->plan->late_us
									      : 0;

	for (double before = left > 0 ? bench_clock_us(CLOCK_MONOTONIC) : 0; left > 0;) {
		double now = bench_clock_us(CLOCK_MONOTONIC);

		left -= late || now - before < PREEMPTED_US ? now - before : 0;
		before = now;
	}
}

/* The slowest rank of each window of calls sets the pace. */
double bench_compute_us(const struct bench_case *c)
{
	double total = c->plan->late_us;

	for (size_t first = 0; c->plan->compute_us > 0 && first < c->calls;
	     first += c->plan->in_flight) {
		double slowest = 0;

		for (int rank = 0; rank < c->library->size; rank++) {
			double sum = 0;

			for (size_t call = first; call < first + c->plan->in_flight; call++)
				sum += share_us(c, rank, call);
			slowest = MAX(slowest, sum);
		}
		total += slowest;
	}
	return total;
}
