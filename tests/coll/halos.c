/* Strided messages and the null peer. */
#include "runtime/base/list.h"
#include "tests/harness.h"

#include <stdlib.h>
#include <string.h>

TestSuite(halos, .timeout = 300);

#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

#define I32 TUTTI_I32
#define UNTOUCHED 0xee
#define LAYOUT(...) (&(const tutti_layout){__VA_ARGS__})

/* Those of one row have the same number of elements. */
static const tutti_layout layouts[][4] = {
	{{1, {12}, {1}}, {1, {12}, {5}}, {2, {3, 4}, {1, 3}}, {4, {2, 1, 3, 2}, {40, 0, 4, 1}}},
	{{1, {6000}, {2}},
	 {2, {2000, 3}, {7, 1}},
	 {2, {3, 2000}, {2001, 1}},
	 {2, {1500, 4}, {5, 1}}},
	{{1, {90000}, {1}},
	 {2, {300, 300}, {610, 2}},
	 {2, {2, 45000}, {45003, 1}},
	 {3, {30, 30, 100}, {1, 30, 901}}},
};

static size_t count_of(const tutti_layout *layout)
{
	size_t count = 1;

	for (size_t d = 0; d < layout->dims; d++)
		count *= layout->shape[d];
	return count;
}

static size_t place_of(const tutti_layout *layout, size_t index)
{
	size_t place = 0;

	for (size_t d = layout->dims; d-- > 0; index /= layout->shape[d])
		place += index % layout->shape[d] * layout->strides[d];
	return place;
}

static size_t bytes_of(const tutti_layout *layout, tutti_type type)
{
	return (place_of(layout, count_of(layout) - 1) + 1) * tutti_type_size(type);
}

/* A buffer in which only the layout's first `filled` elements have been written. */
static char *grid_new(const tutti_layout *layout, tutti_type type, size_t filled, int rank)
{
	size_t size = tutti_type_size(type);
	char *grid = memset(malloc(bytes_of(layout, type)), UNTOUCHED, bytes_of(layout, type));

	for (size_t i = 0; i < filled; i++) {
		uint64_t value = (i * 3 + (size_t)rank) * 0x9e3779b97f4a7c15;

		memcpy(grid + place_of(layout, i) * size, &value, size);
	}
	return grid;
}

static void check_grid(char *got, const tutti_layout *layout, tutti_type type, size_t filled,
		       int rank)
{
	char *wanted = grid_new(layout, type, filled, rank);

	CHECK(!memcmp(got, wanted, bytes_of(layout, type)));
	free(wanted);
	free(got);
}

static void shift(tutti_group *world, const tutti_layout *from, const tutti_layout *to,
		  tutti_type type, bool sends_first)
{
	int right = (this_rank() + 1) % job_size();
	int left = (this_rank() + job_size() - 1) % job_size();
	char *in = grid_new(from, type, count_of(from), this_rank());
	char *out = grid_new(to, type, 0, 0);
	tutti_future *send = NULL, *recv = NULL;

	for (int step = 0; step < 2; step++) {
		if (step == sends_first)
			recv = tutti_recv_strided(world, out, to, type, left, 0, NULL);
		else
			send = tutti_send_strided(world, in, from, type, right, 0, NULL);
		CHECK_AWAIT(tutti_barrier(world, NULL));
	}
	CHECK_AWAIT(send);
	CHECK_OK(tutti_wait(recv, TUTTI_FOREVER));
	CHECK_EQ(tutti_future_count(recv), count_of(from));
	tutti_release(recv);
	check_grid(out, to, type, count_of(from), left);
	check_grid(in, from, type, count_of(from), this_rank());
}

static void shift_between_layouts(tutti_group *world)
{
	static const tutti_type types[] = {I32, TUTTI_F64, TUTTI_U8};

	for (size_t row = 0; row < LENGTH(layouts); row++)
		for (size_t i = 0; i < 8; i++)
			shift(world, &layouts[row][i % 4], &layouts[row][(i + 1 + i / 4) % 4],
			      types[i % 3], i / 4);
	shift(world, LAYOUT(1, {7}, {3}), &layouts[1][1], I32, false);
}

Test(halos, a_message_fills_the_layout_of_its_receive_and_nothing_else)
{
	RUN(2, shift_between_layouts, .modes = BOTH_TRANSPORTS);
	RUN(1, shift_between_layouts);
}

static void mix_with_plain_calls(tutti_group *world)
{
	int32_t grid[3][2] = {{1, 2}, {3, 4}, {5, 6}}, row[3];
	const tutti_layout *column = LAYOUT(1, {3}, {2});
	tutti_future *recv = tutti_recv_strided(world, grid, column, I32, 0, 1, NULL);

	CHECK_EQ(tutti_pending(world, &grid[2][0], sizeof(int32_t)), 1);
	CHECK_EQ(tutti_pending(world, &grid[1][1], sizeof(int32_t)), 0);
	CHECK_AWAIT(tutti_send_strided(world, &grid[0][1], column, I32, 0, 0, NULL));
	CHECK_AWAIT(tutti_recv(world, row, 3, I32, 0, 0, NULL));
	CHECK_AWAIT(tutti_send(world, row, 3, I32, 0, 1, NULL));
	CHECK_AWAIT(recv);
	CHECK(!memcmp(grid, (int32_t[]){2, 2, 4, 4, 6, 6}, sizeof(grid)));

	CHECK_AWAIT(tutti_send_strided(world, NULL, LAYOUT(2, {9, 0}), I32, 0, 0, NULL));
	CHECK_AWAIT(tutti_recv(world, NULL, 0, I32, 0, 0, NULL));
	CHECK_AWAIT(tutti_send(world, grid, 4, I32, 0, 0, NULL));
	CHECK_FAILS(tutti_recv_strided(world, grid, column, I32, 0, 0, NULL), TUTTI_INVALID,
		    "has a count of 3, which is too small");
}

Test(halos, strided_and_plain_calls_match)
{
	RUN(1, mix_with_plain_calls);
}

/* Receives that never start touch no memory, so the last one can be far larger than the host's. */
static void ask_about_each_element(tutti_group *world)
{
	static int32_t grid[200];
	const tutti_layout shapes[] = {{1, {5}, {3}},
				       {2, {3, 4}, {20, 2}},
				       {3, {2, 3, 2}, {1, 50, 7}},
				       {1, {(size_t)1 << 36}, {2}}};

	for (const tutti_layout *layout = shapes; layout < shapes + LENGTH(shapes); layout++) {
		bool used[LENGTH(grid)] = {0};

		for (size_t i = 0; i < count_of(layout) && i < LENGTH(grid) / 2 - 1; i++)
			used[1 + place_of(layout, i)] = true;
		for (size_t at = 0; at < LENGTH(grid) - 2; at++) {
			tutti_future *recv =
				tutti_recv_strided(world, grid + 1, layout, I32, 0, 0, NULL);

			CHECK_EQ(tutti_pending(world, (char *)(grid + at) + 3, 1), used[at]);
			CHECK_EQ(tutti_pending(world, grid + at, 5), used[at] || used[at + 1]);
			tutti_abort(recv);
			tutti_release(recv);
			CHECK_STATUS(tutti_await(tutti_quiesce(world, grid + at, 4)),
				     used[at] ? TUTTI_ABORTED : TUTTI_OK);
			(void)tutti_await(tutti_quiesce(world, NULL, 0));
		}
	}
}

Test(halos, only_the_elements_count_as_pending_however_many_there_are)
{
	RUN(1, ask_about_each_element);
}

/* The sender serves nobody after its first frames, so the receive ends with part of the message. */
static void abort_half_way(tutti_group *world)
{
	const tutti_layout *layout = LAYOUT(2, {400000, 3}, {4, 1});
	size_t count = count_of(layout);
	char *grid = grid_new(layout, TUTTI_F64, this_rank() ? 0 : count, 0);

	if (this_rank() == 0) {
		tutti_future *send = tutti_send_strided(world, grid, layout, TUTTI_F64, 1, 0, NULL);

		while (!gate_count(0))
			(void)tutti_test(send);
		gate_open(1);
		gate_wait(2, 1);
		CHECK_AWAIT(send);
	} else {
		tutti_future *recv = tutti_recv_strided(world, grid, layout, TUTTI_F64, 0, 0, NULL);

		while (grid[0] == (char)UNTOUCHED)
			(void)tutti_test(recv);
		gate_open(0);
		gate_wait(1, 1);
		tutti_abort(recv);
		CHECK_FAILS(recv, TUTTI_ABORTED, "");
		memset(grid, UNTOUCHED, bytes_of(layout, TUTTI_F64));
		gate_open(2);
		CHECK_AWAIT(tutti_recv_strided(world, grid, layout, TUTTI_F64, 0, 0, NULL));
	}
	check_grid(grid, layout, TUTTI_F64, count, 0);
}

Test(halos, an_aborted_receive_leaves_the_whole_message_to_the_next)
{
	RUN(2, abort_half_way, .modes = MODE_SHM | MODE_CALLER);
}

static void pass_bad_layouts(tutti_group *world)
{
	static const struct {
		tutti_layout layout;
		const char *message;
	} bad[] = {
		{{0}, "layout->dims is 0; it must be from 1 to 8"},
		{{TUTTI_DIMS_MAX + 1}, "layout->dims is 9"},
		{{1, {2}, {0}}, "layout->strides[0] is 0"},
		{{2, {2, 3}, {2, 1}}, "layout->strides[0] is 2"},
		{{2, {2, 2}, {1, 1}}, "overlap"},
		{{1, {2}, {(size_t)-1}}, "2^47"},
		{{2, {1ULL << 32, 1ULL << 32}, {1ULL << 32, 1}}, "2^47"},
		{{1, {2}, {1ULL << 45}}, "2^47"},
	};
	int32_t x[8];

	for (size_t i = 0; i < LENGTH(bad); i++)
		CHECK_FAILS(tutti_recv_strided(world, x, &bad[i].layout, I32, 0, 0, NULL),
			    TUTTI_INVALID, bad[i].message);
	CHECK_FAILS(tutti_send_strided(world, NULL, LAYOUT(1, {2}, {2}), I32, 0, 0, NULL),
		    TUTTI_INVALID, "buffer is NULL");
	CHECK_FAILS(tutti_send_strided(world, x, LAYOUT(1, {2}, {2}), I32, 1, 0, NULL),
		    TUTTI_INVALID, "peer is 1");
}

Test(halos, a_bad_layout_is_refused)
{
	RUN(1, pass_bad_layouts);
}

static void talk_to_nobody(tutti_group *world)
{
	int32_t x = 1, y = 2;
	tutti_future *recv = tutti_recv(world, &x, 1, I32, TUTTI_NULL_PEER, 0, NULL);
	const tutti_message batch[] = {{TUTTI_KIND_RECV, &y, 1, I32, TUTTI_NULL_PEER, 0},
				       {TUTTI_KIND_SEND, &x, 1, I32, 0, 0},
				       {TUTTI_KIND_SEND, NULL, 1, I32, TUTTI_NULL_PEER, 0},
				       {TUTTI_KIND_RECV, &y, 1, I32, 0, 0},
				       {TUTTI_KIND_RECV, &y, 1, I32, 7, 0}};

	CHECK_OK(tutti_test(recv));
	CHECK_EQ(tutti_future_source(recv), TUTTI_NULL_PEER);
	CHECK_EQ(tutti_future_count(recv), 0);
	tutti_release(recv);
	CHECK_AWAIT(tutti_send(world, NULL, 5, I32, TUTTI_NULL_PEER, 0, NULL));
	CHECK_AWAIT(tutti_recv_strided(world, NULL, layouts[0] + 1, I32, TUTTI_NULL_PEER, 0, NULL));
	CHECK_AWAIT(tutti_batch(world, batch, 4, NULL));
	CHECK(x == 1 && y == 1);
	CHECK_FAILS(tutti_batch(world, batch, 5, NULL), TUTTI_INVALID, "messages[4].peer is 7");
	CHECK_FAILS(tutti_send(world, &x, 1, I32, -1, 0, NULL), TUTTI_INVALID, "peer is -1");
	CHECK_FAILS(tutti_broadcast(world, &x, 1, I32, TUTTI_NULL_PEER, NULL), TUTTI_INVALID,
		    "root");

	tutti_future *never = tutti_promise(world);
	CHECK_FAILS(tutti_send(world, &x, 1, I32, TUTTI_NULL_PEER, 3,
			       TUTTI_OPTIONS(.timeout_ms = 1, .after = never)),
		    TUTTI_TIMEOUT, "send (null peer) with tag 3");
	tutti_abort(never);
	tutti_release(never);
}

Test(halos, a_message_with_the_null_peer_succeeds_and_does_nothing)
{
	RUN(1, talk_to_nobody);
}
