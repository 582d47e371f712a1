/* Bad arguments give a future that has already failed, name the argument, write no buffer and leave
 * the group in order. */
#include "runtime/base/list.h"
#include "tests/harness.h"

#include <ctype.h>
#include <string.h>

TestSuite(bad_input, .timeout = 300);

#define I32 TUTTI_I32
#define SUM TUTTI_SUM
#define HUGE ((size_t)1 << 46) /* elements: more than a buffer holds, and no overflow */
#define WRAPS (SIZE_MAX / 4 + 2)
#define COUNTS(...) ((const size_t[]){__VA_ARGS__})
#define LIST(...) ((const tutti_buffer[]){__VA_ARGS__})
#define PARTS(...) ((const tutti_part[]){__VA_ARGS__})
#define BUFFERS(...) ((void *const[]){__VA_ARGS__})
#define RANKS(...) ((const int[]){__VA_ARGS__})
#define REFUSED(future, argument) refused(future, argument, __LINE__)

enum {
	SIZE = 3, /* ranks */
	FILL = 0x5a
};

static int32_t memory[256];
static int32_t *const a = memory, *const b = memory + 64, *const c = memory + 128;

/* As a whole word, so that "in" is not found in "invalid". */
static bool names(const char *text, const char *word)
{
	for (const char *at = strstr(text, word); at; at = strstr(at + 1, word)) {
		char before = at == text ? ' ' : at[-1], after = at[strlen(word)];

		if (!isalnum(before) && before != '_' && !isalnum(after) && after != '_')
			return true;
	}
	return false;
}

static void refused(tutti_future *future, const char *argument, int line)
{
	const char *text = tutti_future_error(future);
	const char *reason = strstr(text, ": "); /* what comes before it names the operation */

	CHECK_THAT(names(reason ? reason : text, argument), "line %d: \"%s\" does not name %s",
		   line, text, argument);
	CHECK_THAT(tutti_await(future) == TUTTI_INVALID, "line %d is not invalid", line);
	for (size_t i = 0; i < sizeof(memory); i++)
		CHECK_THAT(((uint8_t *)memory)[i] == FILL, "line %d wrote a buffer", line);
}

static void (*attempts)(tutti_group *g, int rank);

static void attempt_then_sum(tutti_group *world)
{
	int32_t one = 1;

	memset(memory, FILL, sizeof(memory));
	attempts(world, tutti_rank(world));
	CHECK_AWAIT(tutti_allreduce(world, &one, &one, 1, I32, SUM, NULL));
	CHECK_EQ(one, SIZE);
}

/* Every rank makes each mistake. */
#define MISTAKES(name) \
	static void name(tutti_group *g, int rank); \
	Test(bad_input, name) \
	{ \
		attempts = name; \
		RUN(SIZE, attempt_then_sum, .modes = BOTH_TRANSPORTS); \
	} \
	static void name(tutti_group *g, __attribute__((unused)) int rank)

MISTAKES(a_wrong_root_or_peer)
{
	static const int wrong[] = {-2, SIZE, INT32_MAX, INT32_MIN};
	const tutti_buffer *list = LIST({b, 1}, {b + 1, 1}, {b + 2, 1});

	for (size_t i = 0; i < LENGTH(wrong); i++) {
		int x = wrong[i];

		REFUSED(tutti_reduce(g, a, b, 1, I32, SUM, x, NULL), "root");
		REFUSED(tutti_broadcast(g, a, 1, I32, x, NULL), "root");
		REFUSED(tutti_gather(g, a, b, 1, I32, x, NULL), "root");
		REFUSED(tutti_scatter(g, a, b, 1, I32, x, NULL), "root");
		REFUSED(tutti_gatherv(g, a, b, COUNTS(1, 1, 1), I32, x, NULL), "root");
		REFUSED(tutti_scatterv(g, a, b, COUNTS(1, 1, 1), I32, x, NULL), "root");
		REFUSED(tutti_gather_list(g, a, 1, list, I32, x, NULL), "root");
		REFUSED(tutti_scatter_list(g, list, a, 1, I32, x, NULL), "root");
		REFUSED(tutti_reduce_multi(g, BUFFERS(a), 1, 1, I32, SUM, x, 0, NULL), "root");
		REFUSED(tutti_broadcast_multi(g, BUFFERS(a), 1, 1, I32, x, 0, NULL), "root");
		REFUSED(tutti_send(g, a, 1, I32, x, 0, NULL), "peer");
		REFUSED(tutti_recv(g, a, 1, I32, x, 0, NULL), "peer");
		REFUSED(tutti_batch(g, &(tutti_message){TUTTI_KIND_RECV, a, 1, I32, x, 0}, 1, NULL),
			"peer");
	}
	REFUSED(tutti_broadcast(g, a, 0, I32, -1, NULL), "root");
	REFUSED(tutti_send(g, a, 1, I32, TUTTI_ANY_SOURCE, 0, NULL), "peer");
	REFUSED(tutti_reduce_multi(g, BUFFERS(a, b), 2, 1, I32, SUM, 0, 2, NULL), "root_index");
	REFUSED(tutti_broadcast_multi(g, BUFFERS(a, b), 2, 1, I32, 0, 2, NULL), "root_index");
}

MISTAKES(a_bad_list_of_ranks)
{
	tutti_future *(*const makers[])(tutti_group *, const int *, size_t, tutti_group **,
					const tutti_options *) = {tutti_group_create,
								  tutti_group_join};
	tutti_group *out;

	for (size_t i = 0; i < LENGTH(makers); i++) {
		out = g;
		REFUSED(makers[i](g, RANKS(rank, (rank + 1) % SIZE, rank), 3, &out, NULL), "ranks");
		CHECK(!out);
		REFUSED(makers[i](g, RANKS(rank, SIZE), 2, &out, NULL), "ranks");
		REFUSED(makers[i](g, RANKS(rank, -1), 2, &out, NULL), "ranks");
		REFUSED(makers[i](g, NULL, 2, &out, NULL), "ranks");
		REFUSED(makers[i](g, RANKS(0, 1, 2), SIZE_MAX, &out, NULL), "n");
		REFUSED(makers[i](g, RANKS(0, 1, 2), 3, NULL, NULL), "out");
	}
	REFUSED(tutti_group_join(g, RANKS((rank + 1) % SIZE), 1, &out, NULL), "ranks");
	REFUSED(tutti_group_split(g, -2, 0, &out, NULL), "color");
	REFUSED(tutti_group_split(g, 0, 0, NULL, NULL), "out");
}

MISTAKES(null_with_a_count)
{
	const size_t *ones = COUNTS(1, 1, 1);

	REFUSED(tutti_allreduce(g, NULL, b, 1, I32, SUM, NULL), "in");
	REFUSED(tutti_allreduce(g, a, NULL, 1, I32, SUM, NULL), "out");
	REFUSED(tutti_reduce(g, NULL, b, 1, I32, SUM, 0, NULL), "in");
	REFUSED(tutti_reduce(g, a, NULL, 1, I32, SUM, rank, NULL), "out");
	REFUSED(tutti_broadcast(g, NULL, 1, I32, 0, NULL), "buffer");
	REFUSED(tutti_allgather(g, NULL, b, 1, I32, NULL), "in");
	REFUSED(tutti_allgather(g, a, NULL, 1, I32, NULL), "out");
	REFUSED(tutti_gather(g, NULL, b, 1, I32, 0, NULL), "in");
	REFUSED(tutti_gather(g, a, NULL, 1, I32, rank, NULL), "out");
	REFUSED(tutti_scatter(g, NULL, b, 1, I32, rank, NULL), "in");
	REFUSED(tutti_scatter(g, a, NULL, 1, I32, 0, NULL), "out");
	REFUSED(tutti_reduce_scatter(g, NULL, b, 1, I32, SUM, NULL), "in");
	REFUSED(tutti_reduce_scatter(g, a, NULL, 1, I32, SUM, NULL), "out");
	REFUSED(tutti_alltoall(g, NULL, b, 1, I32, NULL), "in");
	REFUSED(tutti_alltoall(g, a, NULL, 1, I32, NULL), "out");
	REFUSED(tutti_allgatherv(g, a, NULL, COUNTS(0, 0, 1), I32, NULL), "out");
	REFUSED(tutti_reduce_scatterv(g, NULL, b, COUNTS(0, 0, 1), I32, SUM, NULL), "in");
	REFUSED(tutti_alltoallv(g, a, ones, NULL, ones, I32, NULL), "out");
	REFUSED(tutti_allgather_list(g, a, 1, LIST({b, 1}, {NULL, 1}, {c, 1}), I32, NULL),
		"out[1]");
	REFUSED(tutti_scatter_list(g, LIST({b, 1}, {c, 1}, {NULL, 1}), a, 1, I32, rank, NULL),
		"in[2]");
	REFUSED(tutti_allreduce_coalesced(g, PARTS({a, a, 1}, {NULL, b, 1}), 2, I32, SUM, NULL),
		"parts[1].in");
	REFUSED(tutti_allgather_coalesced(g, PARTS({a, NULL, 1}), 1, I32, NULL), "parts[0].out");
	REFUSED(tutti_allreduce_multi(g, BUFFERS(a, NULL), 2, 1, I32, SUM, NULL), "buffers[1]");
	REFUSED(tutti_allgather_multi(g, BUFFERS(a), BUFFERS(NULL), 1, 1, I32, NULL), "out[0]");
	REFUSED(tutti_allgather_dynamic(g, NULL, 1, I32, NULL), "in");
	REFUSED(tutti_send(g, NULL, 1, I32, 0, 0, NULL), "buffer");
	REFUSED(tutti_recv(g, NULL, 1, I32, 0, 0, NULL), "buffer");
	REFUSED(tutti_batch(g, &(tutti_message){TUTTI_KIND_SEND, NULL, 1, I32, 0, 0}, 1, NULL),
		"buffer");
}

MISTAKES(a_null_array)
{
	const tutti_buffer *list = LIST({b, 1}, {b + 1, 1}, {b + 2, 1});

	REFUSED(tutti_allgatherv(g, a, b, NULL, I32, NULL), "counts");
	REFUSED(tutti_gatherv(g, a, b, NULL, I32, 0, NULL), "counts");
	REFUSED(tutti_scatterv(g, a, b, NULL, I32, 0, NULL), "counts");
	REFUSED(tutti_reduce_scatterv(g, a, b, NULL, I32, SUM, NULL), "counts");
	REFUSED(tutti_alltoallv(g, a, NULL, b, COUNTS(1, 1, 1), I32, NULL), "in_counts");
	REFUSED(tutti_alltoallv(g, a, COUNTS(1, 1, 1), b, NULL, I32, NULL), "out_counts");
	REFUSED(tutti_allgather_list(g, a, 1, NULL, I32, NULL), "out");
	REFUSED(tutti_gather_list(g, a, 1, NULL, I32, rank, NULL), "out");
	REFUSED(tutti_scatter_list(g, NULL, a, 1, I32, rank, NULL), "in");
	REFUSED(tutti_reduce_scatter_list(g, NULL, a, 1, I32, SUM, NULL), "in");
	REFUSED(tutti_alltoall_list(g, NULL, list, I32, NULL), "in");
	REFUSED(tutti_alltoall_list(g, list, NULL, I32, NULL), "out");
	REFUSED(tutti_allreduce_coalesced(g, NULL, 1, I32, SUM, NULL), "parts");
	REFUSED(tutti_allgather_coalesced(g, NULL, 1, I32, NULL), "parts");
	REFUSED(tutti_reduce_scatter_coalesced(g, NULL, 1, I32, SUM, NULL), "parts");
	REFUSED(tutti_allreduce_multi(g, NULL, 1, 1, I32, SUM, NULL), "buffers");
	REFUSED(tutti_allgather_multi(g, NULL, BUFFERS(b), 1, 1, I32, NULL), "in");
	REFUSED(tutti_allgather_multi(g, BUFFERS(a), NULL, 1, 1, I32, NULL), "out");
	REFUSED(tutti_batch(g, NULL, 1, NULL), "messages");
	REFUSED(tutti_allreduce(NULL, a, b, 1, I32, SUM, NULL), "group");
	REFUSED(tutti_barrier(NULL, NULL), "group");
	REFUSED(tutti_recv(NULL, a, 1, I32, 0, 0, NULL), "group");
}

MISTAKES(sizes_that_overflow)
{
	static const size_t wrong[] = {HUGE, WRAPS, SIZE_MAX};

	for (size_t i = 0; i < LENGTH(wrong); i++) {
		size_t x = wrong[i];

		REFUSED(tutti_allreduce(g, a, a, x, I32, SUM, NULL), "count");
		REFUSED(tutti_broadcast(g, a, x, I32, 0, NULL), "count");
		REFUSED(tutti_alltoall(g, a, a, x, I32, NULL), "count");
		REFUSED(tutti_gatherv(g, a, b, COUNTS(1, x, 1), I32, 0, NULL), "counts");
		REFUSED(tutti_alltoallv(g, a, COUNTS(x, x, x), a, COUNTS(x, x, x), I32, NULL),
			"in_counts");
		REFUSED(tutti_alltoall_list(g, LIST({a, x}, {a, x}, {a, x}),
					    LIST({a, x}, {a, x}, {a, x}), I32, NULL),
			"in[0]");
		REFUSED(tutti_allreduce_coalesced(g, PARTS({a, a, x}), 1, I32, SUM, NULL),
			"parts[0]");
		REFUSED(tutti_allreduce_coalesced(g, PARTS({a, a, 1}), x, I32, SUM, NULL), "n");
		REFUSED(tutti_allreduce_multi(g, BUFFERS(a), 1, x, I32, SUM, NULL), "count");
		REFUSED(tutti_allreduce_multi(g, BUFFERS(a), x, 1, I32, SUM, NULL), "n");
		REFUSED(tutti_allgather_dynamic(g, a, x, I32, NULL), "count");
		REFUSED(tutti_send(g, a, x, I32, 0, 0, NULL), "count");
		REFUSED(tutti_recv(g, a, x, I32, 0, 0, NULL), "count");
		REFUSED(tutti_batch(g, &(tutti_message){TUTTI_KIND_SEND, a, 1, I32, 0, 0}, x, NULL),
			"n");
	}
	/* Each block is within the limit, and together they are not. */
	REFUSED(tutti_alltoall(g, a, a, HUGE / 4, I32, NULL), "count");
	REFUSED(tutti_allgatherv(g, a, b, COUNTS(HUGE / 4, HUGE / 4, HUGE / 4), I32, NULL),
		"counts");
	REFUSED(tutti_allgatherv(g, a, b, COUNTS(SIZE_MAX, 1, 1), TUTTI_U8, NULL), "counts");
	REFUSED(tutti_allreduce_multi(g, BUFFERS(a), 0, 1, I32, SUM, NULL), "n");
	REFUSED(tutti_allreduce_multi(g, BUFFERS(a), 1025, 1, I32, SUM, NULL), "n");
}

MISTAKES(counts_that_disagree)
{
	const tutti_buffer *ones = LIST({b, 1}, {b + 4, 1}, {b + 8, 1});
	const tutti_buffer *twos = LIST({c, 2}, {c + 4, 2}, {c + 8, 2});

	REFUSED(tutti_allgather_list(g, a, 2, ones, I32, NULL), "count");
	REFUSED(tutti_gather_list(g, a, 2, ones, I32, 0, NULL), "count");
	REFUSED(tutti_scatter_list(g, ones, a, 2, I32, 0, NULL), "count");
	REFUSED(tutti_reduce_scatter_list(g, twos, a, 1, I32, SUM, NULL), "count");
	REFUSED(tutti_alltoall_list(g, ones, twos, I32, NULL), "out");
	REFUSED(tutti_alltoallv(g, a, COUNTS(1, 1, 1), b, COUNTS(2, 2, 2), I32, NULL),
		"out_counts");
}

MISTAKES(buffers_that_partly_overlap)
{
	const size_t *twos = COUNTS(2, 2, 2);
	size_t other = (size_t)(rank + 1) % SIZE;

	REFUSED(tutti_allreduce(g, a, a + 1, 2, I32, SUM, NULL), "out");
	REFUSED(tutti_allreduce(g, a + 1, a, 2, I32, SUM, NULL), "in");
	REFUSED(tutti_reduce(g, a, a + 1, 2, I32, SUM, rank, NULL), "out");
	REFUSED(tutti_allgather(g, a + 2 * other, a, 2, I32, NULL), "out");
	REFUSED(tutti_allgather(g, a + 5, a, 2, I32, NULL), "out");
	REFUSED(tutti_gather(g, a + 2 * other, a, 2, I32, rank, NULL), "out");
	REFUSED(tutti_scatter(g, a, a + 2 * other, 2, I32, rank, NULL), "out");
	REFUSED(tutti_reduce_scatter(g, a, a + 2 * other, 2, I32, SUM, NULL), "out");
	REFUSED(tutti_alltoall(g, a, a + 2, 2, I32, NULL), "out");
	REFUSED(tutti_allgatherv(g, a + 1, a, twos, I32, NULL), "out");
	REFUSED(tutti_reduce_scatterv(g, a, a + 1, twos, I32, SUM, NULL), "out");
	REFUSED(tutti_alltoallv(g, a, twos, a + 5, twos, I32, NULL), "out");
	REFUSED(tutti_alltoallv(g, a, twos, a, COUNTS(2 + (rank != 0), 2 + (rank != 1), 2), I32,
				NULL),
		"out");
	REFUSED(tutti_allgather_list(g, a, 2, LIST({b, 2}, {c, 2}, {b + 1, 2}), I32, NULL), "out");
	REFUSED(tutti_allgather_list(g, a, 2, LIST({b, 2}, {c, 2}, {b, 2}), I32, NULL), "out");
	REFUSED(tutti_reduce_scatter_list(g, LIST({b, 2}, {c, 2}, {a, 2}), c + 1, 2, I32, SUM,
					  NULL),
		"out");
	REFUSED(tutti_allreduce_coalesced(g, PARTS({a, a, 2}, {c, c, 2}, {a + 1, a + 1, 2}), 3, I32,
					  SUM, NULL),
		"parts");
	REFUSED(tutti_allreduce_coalesced(g, PARTS({a, b, 2}, {b, c, 2}), 2, I32, SUM, NULL),
		"parts");
	REFUSED(tutti_allreduce_multi(g, BUFFERS(a, b, a + 1), 3, 2, I32, SUM, NULL), "buffers");
	REFUSED(tutti_allreduce_multi(g, BUFFERS(a, a), 2, 2, I32, SUM, NULL), "buffers");
	REFUSED(tutti_allgather_multi(g, BUFFERS(a, a + 2), BUFFERS(b, b + 11), 2, 2, I32, NULL),
		"out");
	REFUSED(tutti_batch(g,
			    (tutti_message[]){{TUTTI_KIND_SEND, a, 2, I32, rank, 0},
					      {TUTTI_KIND_RECV, a + 1, 2, I32, rank, 0}},
			    2, NULL),
		"messages");
}

MISTAKES(a_wrong_type_reduction_or_option)
{
	static const char long_name[] =
		"a name that is one byte longer than the 63 that a name may have.";

	REFUSED(tutti_allreduce(g, a, b, 1, 15, SUM, NULL), "type");
	REFUSED(tutti_allreduce(g, a, b, 0, -1, SUM, NULL), "type");
	REFUSED(tutti_allreduce(g, a, b, 1, TUTTI_RECORD, SUM, NULL), "type");
	REFUSED(tutti_allgather(g, a, b, 1, TUTTI_RECORD, NULL), "type");
	REFUSED(tutti_send(g, a, 1, 15, 0, 0, NULL), "type");
	REFUSED(tutti_allreduce(g, a, b, 1, I32, 10, NULL), "op");
	REFUSED(tutti_allreduce(g, a, b, 1, I32, TUTTI_FIRST_USER_OP, NULL), "op");
	REFUSED(tutti_reduce_scatter(g, a, b, 1, TUTTI_F32, TUTTI_BXOR, NULL), "op");
	REFUSED(tutti_allreduce(g, (char *)a + 2, b, 1, I32, SUM, NULL), "in");
	REFUSED(tutti_batch(g, &(tutti_message){TUTTI_KIND_GATHER, a, 1, I32, 0, 0}, 1, NULL),
		"kind");
	REFUSED(tutti_barrier(g, &(tutti_options){0}), "options");
	REFUSED(tutti_barrier(g, TUTTI_OPTIONS(.timeout_ms = -2)), "timeout_ms");
	REFUSED(tutti_barrier(g, TUTTI_OPTIONS(.name = long_name)), "name");
	REFUSED(tutti_allreduce(g, a, b, 1, I32, SUM, TUTTI_OPTIONS(.algorithm = "magic")),
		"algorithm");
}

static tutti_future *sum_sparse(tutti_group *g, tutti_sparse in)
{
	return tutti_allreduce_sparse(g, &in, I32, NULL);
}

MISTAKES(a_malformed_sparse_tensor)
{
	const size_t *shape = COUNTS(2, 2, 2, 2, 2, 2, 2, 2, 2, 2);
	const int64_t zeros[10] = {0};

	REFUSED(tutti_allreduce_sparse(g, NULL, I32, NULL), "in");
	REFUSED(sum_sparse(g, (tutti_sparse){0, 1, shape, 1, zeros, a}), "sparse_dims");
	REFUSED(sum_sparse(g, (tutti_sparse){9, 0, shape, 1, zeros, a}), "sparse_dims");
	REFUSED(sum_sparse(g, (tutti_sparse){1, 9, shape, 1, zeros, a}), "dense_dims");
	REFUSED(sum_sparse(g, (tutti_sparse){1, 0, NULL, 1, zeros, a}), "shape");
	REFUSED(sum_sparse(g, (tutti_sparse){1, 2, COUNTS(2, HUGE, HUGE), 1, zeros, a}), "shape");
	REFUSED(sum_sparse(g, (tutti_sparse){1, 0, shape, 1, NULL, a}), "indices");
	REFUSED(sum_sparse(g, (tutti_sparse){1, 0, shape, 1, zeros, NULL}), "values");
	REFUSED(sum_sparse(g, (tutti_sparse){1, 0, shape, WRAPS, zeros, a}), "entries");
}

static void keep_left(void *left, const void *right, size_t count, tutti_type type, void *arg)
{
	(void)left, (void)right, (void)count, (void)type, (void)arg;
}

static void registration_refused(tutti_group *g, const tutti_reduction *reduction, const char *part)
{
	tutti_op op;

	CHECK_STATUS(tutti_op_register(g, reduction, &op), TUTTI_INVALID);
	CHECK_CONTAINS(tutti_last_error(), part);
}

MISTAKES(a_misused_reduction)
{
	tutti_op records, plain;

	CHECK_OK(
		tutti_op_register(g, TUTTI_REDUCTION("records", keep_left, NULL, 12, 1), &records));
	CHECK_OK(tutti_op_register(g, TUTTI_REDUCTION("plain", keep_left, NULL, 0, 1), &plain));
	REFUSED(tutti_allreduce(g, a, b, 1, I32, records, NULL), "type");
	REFUSED(tutti_allreduce(g, a, b, 1, TUTTI_RECORD, plain, NULL), "type");
	registration_refused(g, NULL, "reduction");
	registration_refused(g, TUTTI_REDUCTION(.combine = keep_left), "name");
	registration_refused(g, TUTTI_REDUCTION(.name = "new"), "combine");
	registration_refused(g, TUTTI_REDUCTION(.name = "plain", .combine = keep_left), "plain");
	registration_refused(g, TUTTI_REDUCTION("new", keep_left, NULL, (1 << 20) + 1, 0),
			     "record_size");
	for (int i = 2; i < 256; i++) {
		const char name[] = {(char)('A' + i / 16), (char)('a' + i % 16), 0};

		CHECK_OK(
			tutti_op_register(g, TUTTI_REDUCTION(name, keep_left, NULL, 0, 1), &plain));
	}
	CHECK_EQ(plain, TUTTI_LAST_USER_OP);
	registration_refused(g, TUTTI_REDUCTION(.name = "new", .combine = keep_left), "256");
}

MISTAKES(a_message_larger_than_the_receive)
{
	static int32_t sent[100000];
	int left = (rank + SIZE - 1) % SIZE;

	for (size_t count = 10; count <= LENGTH(sent); count *= 100) {
		int next = -1;

		tutti_future *send = tutti_send(g, sent, count, I32, (rank + 1) % SIZE, 7, NULL);
		tutti_future *small = tutti_recv(g, a, 9, I32, left, 7, NULL);
		tutti_wait(small, TUTTI_FOREVER);
		REFUSED(small, "count");
		tutti_await(send); /* it may have finished, or else it fails too */

		send = tutti_send(g, &rank, 1, I32, (rank + 1) % SIZE, 7, NULL);
		CHECK_AWAIT(tutti_recv(g, &next, 1, I32, left, 7, NULL));
		CHECK_AWAIT(send);
		CHECK_EQ(next, left);
	}
}

MISTAKES(a_bad_entry_stops_the_whole_batch)
{
	const int32_t first = 1, second = 2;
	const tutti_message messages[] = {{TUTTI_KIND_SEND, (void *)&first, 1, I32, rank, 0},
					  {TUTTI_KIND_SEND, (void *)&first, 1, I32, SIZE, 0}};
	int32_t got = 0;

	REFUSED(tutti_batch(g, messages, 2, NULL), "messages[1]");

	tutti_future *recv = tutti_recv(g, &got, 1, I32, rank, 0, NULL);
	CHECK_AWAIT(tutti_send(g, &second, 1, I32, rank, 0, NULL));
	CHECK_AWAIT(recv);
	CHECK_EQ(got, second);
}

MISTAKES(one_rank_alone_aborts_the_others)
{
	int32_t values[SIZE] = {0};

	if (rank == 1) {
		REFUSED(tutti_alltoall(g, a, NULL, 1, I32, NULL), "out");
		REFUSED(tutti_allgatherv(g, a, b, NULL, I32, NULL), "counts");
		return;
	}
	CHECK_FAILS(tutti_alltoall(g, values, values, 1, I32, NULL), TUTTI_ABORTED, "rank 1");
	CHECK_FAILS(tutti_allgatherv(g, values + rank, values, COUNTS(1, 1, 1), I32, NULL),
		    TUTTI_ABORTED, "rank 1");
}

/* No rank alone can see that rank 0 sends more than rank 1 expects. */
static void uneven_across_ranks(tutti_group *world)
{
	int32_t in[8] = {0}, out[4] = {7, 7, 7, 7};
	int rank = tutti_rank(world);
	tutti_status status = tutti_await(tutti_alltoallv(world, in, COUNTS(1, rank ? 1 : 5, 1),
							  out, COUNTS(1, 1, 1), I32, NULL));

	CHECK(status == TUTTI_MISMATCH || (status == TUTTI_OK && rank != 1));
	CHECK_EQ(out[3], 7);
	meet_driving(world);
}

Test(bad_input, uneven_counts_that_differ_between_ranks_are_a_mismatch)
{
	RUN(SIZE, uneven_across_ranks, .modes = BOTH_TRANSPORTS);
}
