/* Places the buffers of each form at every position in a short array. A call is either refused, or
 * gives what it gives with separate buffers and writes nothing but its outputs. */
#include "runtime/base/list.h"
#include "tests/harness.h"

#include <string.h>

TestSuite(overlap, .timeout = 300);

#define I32 TUTTI_I32
#define SUM TUTTI_SUM
#define PARTS(b, count) \
	((const tutti_part[]){{(b)[0].data, (b)[2].data, count}, {(b)[1].data, (b)[3].data, count}})

enum {
	BUFFERS = 4, /* two inputs and then two outputs, of which a form may leave some empty */
	FIRST_OUTPUT = 2,
	PLACES = 7,
	LONGEST = 4,
	ELEMENTS = PLACES + LONGEST
};

static tutti_future *allreduce(tutti_group *g, const tutti_buffer *b)
{
	return tutti_allreduce(g, b[0].data, b[2].data, 2, I32, SUM, NULL);
}

static tutti_future *scan(tutti_group *g, const tutti_buffer *b)
{
	return tutti_scan(g, b[0].data, b[2].data, 2, I32, SUM, NULL);
}

static tutti_future *allgather(tutti_group *g, const tutti_buffer *b)
{
	return tutti_allgather(g, b[0].data, b[2].data, 2, I32, NULL);
}

static tutti_future *reduce_scatter(tutti_group *g, const tutti_buffer *b)
{
	return tutti_reduce_scatter(g, b[0].data, b[2].data, 2, I32, SUM, NULL);
}

static tutti_future *alltoall(tutti_group *g, const tutti_buffer *b)
{
	return tutti_alltoall(g, b[0].data, b[2].data, 2, I32, NULL);
}

/* Each rank keeps one element. Rank 0 sends three and gets two. */
static tutti_future *alltoallv(tutti_group *g, const tutti_buffer *b)
{
	static const size_t sent[2][2] = {{1, 3}, {2, 1}}, got[2][2] = {{1, 2}, {3, 1}};

	return tutti_alltoallv(g, b[0].data, sent[this_rank()], b[2].data, got[this_rank()], I32,
			       NULL);
}

static tutti_future *allgather_list(tutti_group *g, const tutti_buffer *b)
{
	return tutti_allgather_list(g, b[0].data, 2, b + 2, I32, NULL);
}

static tutti_future *reduce_scatter_list(tutti_group *g, const tutti_buffer *b)
{
	return tutti_reduce_scatter_list(g, b, b[2].data, 2, I32, SUM, NULL);
}

static tutti_future *alltoall_list(tutti_group *g, const tutti_buffer *b)
{
	return tutti_alltoall_list(g, b, b + 2, I32, NULL);
}

static tutti_future *allreduce_coalesced(tutti_group *g, const tutti_buffer *b)
{
	return tutti_allreduce_coalesced(g, PARTS(b, 2), 2, I32, SUM, NULL);
}

static tutti_future *allgather_coalesced(tutti_group *g, const tutti_buffer *b)
{
	return tutti_allgather_coalesced(g, PARTS(b, 1), 2, I32, NULL);
}

static tutti_future *reduce_scatter_coalesced(tutti_group *g, const tutti_buffer *b)
{
	return tutti_reduce_scatter_coalesced(g, PARTS(b, 1), 2, I32, SUM, NULL);
}

static tutti_future *allgather_multi(tutti_group *g, const tutti_buffer *b)
{
	return tutti_allgather_multi(g, (void *[]){b[0].data, b[1].data},
				     (void *[]){b[2].data, b[3].data}, 2, 1, I32, NULL);
}

#define FORM(post, ...) \
	{ \
#post, post, \
		{ \
			__VA_ARGS__ \
		} \
	}

static const struct form {
	const char *name;
	tutti_future *(*post)(tutti_group *, const tutti_buffer *);
	size_t counts[BUFFERS];
} forms[] = {
	FORM(allreduce, 2, 0, 2, 0),
	FORM(scan, 2, 0, 2, 0),
	FORM(allgather, 2, 0, 4, 0),
	FORM(reduce_scatter, 4, 0, 2, 0),
	FORM(alltoall, 4, 0, 4, 0),
	FORM(alltoallv, 4, 0, 4, 0),
	FORM(allgather_list, 2, 0, 2, 2),
	FORM(reduce_scatter_list, 2, 2, 2, 0),
	FORM(alltoall_list, 2, 2, 2, 2),
	FORM(allreduce_coalesced, 2, 2, 2, 2),
	FORM(allgather_coalesced, 1, 1, 2, 2),
	FORM(reduce_scatter_coalesced, 2, 2, 1, 1),
	FORM(allgather_multi, 1, 1, 4, 4),
};

static bool share_memory(tutti_buffer a, tutti_buffer b)
{
	const int32_t *first = a.data, *second = b.data;

	return a.count && b.count && first < second + b.count && second < first + a.count;
}

/* Returns whether it has succeeded. */
static bool try_places(tutti_group *world, const struct form *form, const size_t *places)
{
	int32_t memory[ELEMENTS], expected[ELEMENTS], separate[BUFFERS][LONGEST];
	tutti_buffer placed[BUFFERS], apart[BUFFERS];
	bool touching = false;

	for (int i = 0; i < ELEMENTS; i++)
		memory[i] = expected[i] = 1000 * this_rank() + i * i + 1;
	for (size_t i = 0; i < BUFFERS; i++) {
		placed[i] = (tutti_buffer){memory + places[i], form->counts[i]};
		apart[i] = (tutti_buffer){separate[i], form->counts[i]};
		memcpy(separate[i], placed[i].data, sizeof(separate[i]));
		for (size_t other = 0; other < i && i >= FIRST_OUTPUT; other++)
			touching |= share_memory(placed[i], placed[other]);
	}
	CHECK_AWAIT(form->post(world, apart));
	for (size_t i = FIRST_OUTPUT; i < BUFFERS; i++)
		memcpy(expected + places[i], separate[i], form->counts[i] * sizeof(int32_t));

	tutti_status status = tutti_await(form->post(world, placed));
	bool right = status == TUTTI_OK && memcmp(memory, expected, sizeof(memory)) == 0;
	bool refused = status == TUTTI_INVALID || status == TUTTI_ABORTED;
	CHECK_THAT(share_memory(placed[2], placed[3]) ? status == TUTTI_INVALID
						      : right || (touching && refused),
		   "%s at %zu, %zu, %zu and %zu: %s", form->name, places[0], places[1], places[2],
		   places[3], tutti_status_name(status));
	return status == TUTTI_OK;
}

static bool next_places(const struct form *form, size_t *places)
{
	for (size_t i = 0; i < BUFFERS; i++) {
		if (form->counts[i] && ++places[i] < PLACES)
			return true;
		places[i] = 0;
	}
	return false;
}

static void try_every_form(tutti_group *world)
{
	for (const struct form *form = forms; form < forms + LENGTH(forms); form++) {
		size_t places[BUFFERS] = {0}, successes = 0;

		do
			successes += try_places(world, form, places);
		while (next_places(form, places));
		CHECK_THAT(successes, "%s never succeeded", form->name);
	}
}

Test(overlap, a_call_is_refused_or_right_wherever_its_buffers_lie)
{
	RUN(2, try_every_form, .modes = MODE_SHM);
}
