/* Recursive doubling and Rabenseifner's allreduce. In both, a rank exchanges data with the ranks at
 * distances 1, 2, 4 and so on, so every partial sum covers a contiguous range of ranks. */
#include "coll/algorithms/algorithms.h"

/* Both algorithms need a power of two of ranks. So the first 2 * extra ranks form pairs, in which
 * the odd rank acts for both. `place` is a rank's index among the `size` ranks that remain. */
struct cube {
	int size, extra, place;
	bool paired;
};

static struct cube cube_of(const struct lane *lane)
{
	int size = power_of_two_below(lane->size), extra = lane->size - size;
	bool paired = lane->rank < 2 * extra;

	return (struct cube){size, extra, paired ? lane->rank / 2 : lane->rank - extra, paired};
}

static int partner_of(const struct cube *cube, int bit)
{
	int place = cube->place ^ bit;

	return place < cube->extra ? 2 * place + 1 : place + cube->extra;
}

/* The even rank of a pair hands its input to the odd one, and gets the result from it. */
static co_result sit_out(struct co *co, struct lane *lane, struct span in, struct span out,
			 uint32_t steps_between)
{
	CO_BEGIN(co);
	lane_send(lane, lane->rank + 1, in);
	lane->step += steps_between;
	CO_FLUSH(co, lane);
	lane_recv(lane, lane->rank + 1, out);
	CO_FLUSH(co, lane);
	CO_END(co);
}

co_result doubling_allreduce(struct co *co, struct lane *lane, struct span in, struct span out)
{
	struct cube cube = cube_of(lane);

	if (cube.paired && lane->rank % 2 == 0)
		return sit_out(co, lane, in, out, 0);
	CO_BEGIN(co);
	co->sum = cube.paired ? out : in;
	co->apart = !cube.paired && !lane->op->in_place && in.data != out.data;
	if (cube.paired) {
		lane_recv_reduce(lane, lane->rank - 1, out, in);
		CO_FLUSH(co, lane);
	}
	for (co->step = 1; co->step < cube.size; co->step *= 2) {
		int partner = partner_of(&cube, co->step);
		struct span next = out;

		/* The new sum must not overwrite the old one while that is still being sent. */
		lane_send(lane, partner, co->sum);
		co->apart = !co->apart && !lane_idle(lane);
		if (co->apart && !lane_scratch(lane, &next, out.size))
			return CO_WAITING;
		lane_recv_reduce(lane, partner, next, co->sum);
		co->sum = next;
		CO_FLUSH(co, lane);
	}
	span_copy(out, co->sum);
	lane_finish(lane, out);
	if (cube.paired) {
		lane_send(lane, lane->rank - 1, out);
		CO_FLUSH(co, lane);
	}
	CO_END(co);
}

/* Returns the part of `all` that `place` is responsible for after its exchanges up to distance
 * `bit`. Each exchange halves the part. */
static struct span share(const struct lane *lane, struct span all, int place, int bit)
{
	for (int met = 1; met <= bit; met *= 2) {
		size_t half = all.size / lane_element(lane) / 2 * lane_element(lane);

		all = place & met ? span_after(all, half) : span_slice(all, 0, half);
	}
	return all;
}

/* Rabenseifner's algorithm: a reduce-scatter by recursive halving, and then an allgather by
 * recursive doubling. It moves as much data as the ring, in twice as many steps as recursive
 * doubling. */
co_result halving_allreduce(struct co *co, struct lane *lane)
{
	struct span in = window(&lane->in), out = window(&lane->out);
	struct cube cube = cube_of(lane);
	int own = cube.place;

	if (cube.paired && lane->rank % 2 == 0)
		return sit_out(co, lane, in, out, 1);
	CO_BEGIN(co);
	co->sum = cube.paired ? out : in;
	if (cube.paired)
		lane_recv_reduce(lane, lane->rank - 1, out, in);
	CO_FLUSH(co, lane);
	for (co->step = 1; co->step < cube.size; co->step *= 2) {
		int bit = co->step, partner = partner_of(&cube, bit);

		lane_send(lane, partner, share(lane, co->sum, own ^ bit, bit));
		lane_recv_reduce(lane, partner, share(lane, out, own, bit),
				 share(lane, co->sum, own, bit));
		co->sum = out;
		CO_FLUSH(co, lane);
	}
	span_copy(out, co->sum);
	lane_finish(lane, share(lane, out, own, cube.size / 2));
	CO_STEP(co, lane);
	for (co->step = cube.size / 2; co->step > 0; co->step /= 2) {
		int bit = co->step, partner = partner_of(&cube, bit);

		lane_send(lane, partner, share(lane, out, own, bit));
		lane_recv(lane, partner, share(lane, out, own ^ bit, bit));
		CO_FLUSH(co, lane);
	}
	if (cube.paired)
		lane_send(lane, lane->rank - 1, out);
	CO_FLUSH(co, lane);
	CO_END(co);
}
