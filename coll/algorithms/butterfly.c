/* Recursive doubling and Rabenseifner's allreduce. In both, a rank exchanges data with the ranks at
 * distances 1, 2, 4 and so on, so every partial sum covers a contiguous range of ranks. */
#include "coll/algorithms/algorithms.h"

/* Both algorithms need a power of two of ranks. So the first 2 * extra ranks form pairs, in which
 * the odd rank acts for both. `place` is a rank's index among the `size` ranks that remain. */
struct cube {
	int size, extra, place;
	bool paired;
};

static struct cube cube_of(const struct chunk *chunk)
{
	int size = power_of_two_below(chunk->size), extra = chunk->size - size;
	bool paired = chunk->rank < 2 * extra;

	return (struct cube){size, extra, paired ? chunk->rank / 2 : chunk->rank - extra, paired};
}

static int partner_of(const struct cube *cube, int bit)
{
	int place = cube->place ^ bit;

	return place < cube->extra ? 2 * place + 1 : place + cube->extra;
}

/* The even rank of a pair hands its input to the odd one, and gets the result from it. */
static co_result delegate(struct co *co, struct chunk *chunk, struct span in, struct span out,
			  uint32_t steps_between)
{
	CO_BEGIN(co);
	chunk_send(chunk, chunk->rank + 1, in);
	chunk->step += steps_between;
	CO_FLUSH(co, chunk);
	chunk_recv(chunk, chunk->rank + 1, out);
	CO_FLUSH(co, chunk);
	CO_END(co);
}

co_result doubling_allreduce(struct co *co, struct chunk *chunk, struct span in, struct span out)
{
	struct cube cube = cube_of(chunk);

	if (cube.paired && chunk->rank % 2 == 0)
		return delegate(co, chunk, in, out, 0);
	CO_BEGIN(co);
	co->sum = cube.paired ? out : in;
	co->apart = !cube.paired && !chunk->op->in_place && in.data != out.data;
	if (cube.paired) {
		chunk_recv_reduce(chunk, chunk->rank - 1, out, in);
		CO_FLUSH(co, chunk);
	}
	for (co->step = 1; co->step < cube.size; co->step *= 2) {
		int partner = partner_of(&cube, co->step);
		struct span next = out;

		/* The new sum must not overwrite the old one while that is still being sent. */
		chunk_send(chunk, partner, co->sum);
		co->apart = !co->apart && !chunk_idle(chunk);
		if (co->apart && !chunk_scratch(chunk, &next, out.size))
			return CO_WAITING;
		chunk_recv_reduce(chunk, partner, next, co->sum);
		co->sum = next;
		CO_FLUSH(co, chunk);
	}
	span_copy(out, co->sum);
	chunk_finish(chunk, out);
	if (cube.paired) {
		chunk_send(chunk, chunk->rank - 1, out);
		CO_FLUSH(co, chunk);
	}
	CO_END(co);
}

/* Returns the part of `all` that `place` is responsible for after its exchanges up to distance
 * `bit`. Each exchange halves the part. */
static struct span share(const struct chunk *chunk, struct span all, int place, int bit)
{
	for (int met = 1; met <= bit; met *= 2) {
		size_t half = all.size / chunk_element(chunk) / 2 * chunk_element(chunk);

		all = place & met ? span_after(all, half) : span_slice(all, 0, half);
	}
	return all;
}

/* Rabenseifner's algorithm: a reduce-scatter by recursive halving, and then an allgather by
 * recursive doubling. It moves as much data as the ring, in twice as many steps as recursive
 * doubling. */
co_result halving_allreduce(struct co *co, struct chunk *chunk, struct span in, struct span out)
{
	struct cube cube = cube_of(chunk);
	int own = cube.place;

	if (cube.paired && chunk->rank % 2 == 0)
		return delegate(co, chunk, in, out, 1);
	CO_BEGIN(co);
	co->sum = cube.paired ? out : in;
	if (cube.paired)
		chunk_recv_reduce(chunk, chunk->rank - 1, out, in);
	CO_FLUSH(co, chunk);
	for (co->step = 1; co->step < cube.size; co->step *= 2) {
		int bit = co->step, partner = partner_of(&cube, bit);

		chunk_send(chunk, partner, share(chunk, co->sum, own ^ bit, bit));
		chunk_recv_reduce(chunk, partner, share(chunk, out, own, bit),
				  share(chunk, co->sum, own, bit));
		co->sum = out;
		CO_FLUSH(co, chunk);
	}
	span_copy(out, co->sum);
	chunk_finish(chunk, share(chunk, out, own, cube.size / 2));
	CO_STEP(co, chunk);
	for (co->step = cube.size / 2; co->step > 0; co->step /= 2) {
		int bit = co->step, partner = partner_of(&cube, bit);

		chunk_send(chunk, partner, share(chunk, out, own, bit));
		chunk_recv(chunk, partner, share(chunk, out, own ^ bit, bit));
		CO_FLUSH(co, chunk);
	}
	if (cube.paired)
		chunk_send(chunk, chunk->rank - 1, out);
	CO_FLUSH(co, chunk);
	CO_END(co);
}
