/* Collective operations. Every rank of the group makes the same calls in the same order; any number
 * may be in flight, and they may finish in any order. Results have the same bits on every rank and
 * in every run.
 *
 * A buffer holds at most 2^47 bytes, and is aligned for its type. Buffers overlap only in the ways
 * named "in place", and an input that is not in place is never written. A call with a bad argument
 * still takes its place in the call order, and the other ranks see it as aborted. Calls that differ
 * between ranks are TUTTI_MISMATCH, and so is every later collective of that group. */
#ifndef TUTTI_COLLECTIVES_H
#define TUTTI_COLLECTIVES_H

#include <tutti/base.h>

/* Done when every rank has called it, and every collective posted on the group before it is done,
 * successfully or not, on every rank. */
TUTTI_API tutti_future *tutti_barrier(tutti_group *group, const tutti_options *options);

/* Whole buffers. Each has `count` elements. In place: `in == out`. */

/* Gives every rank the reduction of all ranks' `in`, element by element. */
TUTTI_API tutti_future *tutti_allreduce(tutti_group *group, const void *in, void *out, size_t count,
					tutti_type type, tutti_op op, const tutti_options *options);

/* Gives that reduction only to `root`. Off the root, `out` is untouched and may be NULL. */
TUTTI_API tutti_future *tutti_reduce(tutti_group *group, const void *in, void *out, size_t count,
				     tutti_type type, tutti_op op, int root,
				     const tutti_options *options);

/* Copies the root's buffer to every other rank's. */
TUTTI_API tutti_future *tutti_broadcast(tutti_group *group, void *buffer, size_t count,
					tutti_type type, int root, const tutti_options *options);

/* Gives rank r the reduction of ranks 0 to r. TUTTI_AVG divides by their number. */
TUTTI_API tutti_future *tutti_scan(tutti_group *group, const void *in, void *out, size_t count,
				   tutti_type type, tutti_op op, const tutti_options *options);

/* Like tutti_scan, of ranks 0 to r - 1. On rank 0, `out` is untouched and may be NULL. */
TUTTI_API tutti_future *tutti_exscan(tutti_group *group, const void *in, void *out, size_t count,
				     tutti_type type, tutti_op op, const tutti_options *options);

/* Blocks. A block has `count` elements, and the larger buffer has one for each rank, packed in rank
 * order. In place: the smaller buffer is this rank's block of the larger. */

/* Copies rank r's `in` to block r of every rank's `out`. */
TUTTI_API tutti_future *tutti_allgather(tutti_group *group, const void *in, void *out, size_t count,
					tutti_type type, const tutti_options *options);

/* Copies rank r's `in` to block r of the root's `out`. Off the root, `out` is untouched and may be
 * NULL. */
TUTTI_API tutti_future *tutti_gather(tutti_group *group, const void *in, void *out, size_t count,
				     tutti_type type, int root, const tutti_options *options);

/* Copies block r of the root's `in` to rank r's `out`. Off the root, `in` may be NULL. */
TUTTI_API tutti_future *tutti_scatter(tutti_group *group, const void *in, void *out, size_t count,
				      tutti_type type, int root, const tutti_options *options);

/* Gives rank r the reduction of block r of all ranks' `in`. In place, the other blocks of `in`
 * become undefined. */
TUTTI_API tutti_future *tutti_reduce_scatter(tutti_group *group, const void *in, void *out,
					     size_t count, tutti_type type, tutti_op op,
					     const tutti_options *options);

/* Copies block s of rank r's `in` to block r of rank s's `out`. In place: `in == out`. */
TUTTI_API tutti_future *tutti_alltoall(tutti_group *group, const void *in, void *out, size_t count,
				       tutti_type type, const tutti_options *options);

/* Uneven forms. An array of counts has one entry for each rank, and blocks are packed without gaps.
 * Rank r's block has `counts[r]` elements, and every rank passes the same counts. */

/* tutti_allgather with uneven blocks. */
TUTTI_API tutti_future *tutti_allgatherv(tutti_group *group, const void *in, void *out,
					 const size_t *counts, tutti_type type,
					 const tutti_options *options);

/* tutti_gather with uneven blocks. `counts` is needed off the root too. */
TUTTI_API tutti_future *tutti_gatherv(tutti_group *group, const void *in, void *out,
				      const size_t *counts, tutti_type type, int root,
				      const tutti_options *options);

/* tutti_scatter with uneven blocks. `counts` is needed off the root too. */
TUTTI_API tutti_future *tutti_scatterv(tutti_group *group, const void *in, void *out,
				       const size_t *counts, tutti_type type, int root,
				       const tutti_options *options);

/* tutti_reduce_scatter with uneven blocks. */
TUTTI_API tutti_future *tutti_reduce_scatterv(tutti_group *group, const void *in, void *out,
					      const size_t *counts, tutti_type type, tutti_op op,
					      const tutti_options *options);

/* tutti_alltoall in which each rank has counts of its own: it sends `in_counts[r]` elements to rank
 * r, and gets `out_counts[r]` from it. TUTTI_MISMATCH if the two ranks of a pair disagree. In
 * place: `in == out`, with equal counts. */
TUTTI_API tutti_future *tutti_alltoallv(tutti_group *group, const void *in, const size_t *in_counts,
					void *out, const size_t *out_counts, tutti_type type,
					const tutti_options *options);

/* List forms. They are the uneven forms with each block in a buffer of its own, and match those on
 * another rank. A list has one entry for each rank. `count` is the length of this rank's block, and
 * must agree with the list. Off the root, a list is read only for its counts, and may be NULL when
 * they are all equal. */

/* One block of a list. */
typedef struct tutti_buffer {
	void *data;
	size_t count;
} tutti_buffer;

/* Copies rank r's `in` to every rank's `out[r]`. */
TUTTI_API tutti_future *tutti_allgather_list(tutti_group *group, const void *in, size_t count,
					     const tutti_buffer *out, tutti_type type,
					     const tutti_options *options);

/* Copies rank r's `in` to the root's `out[r]`. */
TUTTI_API tutti_future *tutti_gather_list(tutti_group *group, const void *in, size_t count,
					  const tutti_buffer *out, tutti_type type, int root,
					  const tutti_options *options);

/* Copies the root's `in[r]` to rank r's `out`. */
TUTTI_API tutti_future *tutti_scatter_list(tutti_group *group, const tutti_buffer *in, void *out,
					   size_t count, tutti_type type, int root,
					   const tutti_options *options);

/* Gives rank r the reduction of all ranks' `in[r]`. */
TUTTI_API tutti_future *tutti_reduce_scatter_list(tutti_group *group, const tutti_buffer *in,
						  void *out, size_t count, tutti_type type,
						  tutti_op op, const tutti_options *options);

/* Copies rank r's `in[s]` to rank s's `out[r]`. */
TUTTI_API tutti_future *tutti_alltoall_list(tutti_group *group, const tutti_buffer *in,
					    const tutti_buffer *out, tutti_type type,
					    const tutti_options *options);

/* Coalesced forms. They are up to 2^24 calls of the plain form, as one operation and one pass over
 * the wire. Every rank has parts of the same counts, and no part overlaps another's output. */

/* The buffers and the count of one plain call. */
typedef struct tutti_part {
	const void *in;
	void *out;
	size_t count;
} tutti_part;

/* tutti_allreduce of each part. */
TUTTI_API tutti_future *tutti_allreduce_coalesced(tutti_group *group, const tutti_part *parts,
						  size_t n, tutti_type type, tutti_op op,
						  const tutti_options *options);

/* tutti_allgather of each part. */
TUTTI_API tutti_future *tutti_allgather_coalesced(tutti_group *group, const tutti_part *parts,
						  size_t n, tutti_type type,
						  const tutti_options *options);

/* tutti_reduce_scatter of each part. */
TUTTI_API tutti_future *tutti_reduce_scatter_coalesced(tutti_group *group, const tutti_part *parts,
						       size_t n, tutti_type type, tutti_op op,
						       const tutti_options *options);

/* Several local buffers. Each rank has `n` buffers of `count` elements, as with one for each
 * device, with the same `n` on every rank, from 1 to 1,024. They are combined in the order of rank
 * and then index, and TUTTI_AVG divides by `n` times the size. */

/* Combines all buffers of all ranks, and fills them all. */
TUTTI_API tutti_future *tutti_allreduce_multi(tutti_group *group, void *const *buffers, size_t n,
					      size_t count, tutti_type type, tutti_op op,
					      const tutti_options *options);

/* Combines them all into the root's `buffers[root_index]`, and writes no other. */
TUTTI_API tutti_future *tutti_reduce_multi(tutti_group *group, void *const *buffers, size_t n,
					   size_t count, tutti_type type, tutti_op op, int root,
					   size_t root_index, const tutti_options *options);

/* Fills them all from the root's `buffers[root_index]`. */
TUTTI_API tutti_future *tutti_broadcast_multi(tutti_group *group, void *const *buffers, size_t n,
					      size_t count, tutti_type type, int root,
					      size_t root_index, const tutti_options *options);

/* Fills each `out[i]`, of `size * n * count` elements, with every rank's `in[0]` to `in[n - 1]`. In
 * place: `in[i]` is its own block of `out[i]`. */
TUTTI_API tutti_future *tutti_allgather_multi(tutti_group *group, void *const *in, void *const *out,
					      size_t n, size_t count, tutti_type type,
					      const tutti_options *options);

/* Results that the future owns. They are in host memory, and live until its last reference is given
 * up, so use tutti_wait, not tutti_await. */

/* A tutti_allgather in which each rank knows only its own count. */
TUTTI_API tutti_future *tutti_allgather_dynamic(tutti_group *group, const void *in, size_t count,
						tutti_type type, const tutti_options *options);

/* The result of a tutti_allgather_dynamic. */
typedef struct tutti_gathered {
	const void *data;     /* the blocks, packed in rank order */
	const size_t *counts; /* one for each rank */
	size_t total;         /* their sum */
} tutti_gathered;

/* The result of a tutti_allgather_dynamic that has succeeded. Otherwise NULL. */
TUTTI_API const tutti_gathered *tutti_future_gathered(const tutti_future *future);

#define TUTTI_DIMS_MAX 8 /* sparse dimensions of a tensor, and as many dense ones */

/* A tensor in coordinate (COO) form, laid out as PyTorch's is. */
typedef struct tutti_sparse {
	size_t sparse_dims;     /* 1 or more */
	size_t dense_dims;      /* 0 or more */
	const size_t *shape;    /* the sparse dimensions, then the dense ones */
	size_t entries;         /* may be 0, and may differ between ranks */
	const int64_t *indices; /* indices[d * entries + e]: entry e's place in dimension d */
	const void *values;     /* one dense block for each entry, row-major */
} tutti_sparse;

/* Sums sparse tensors. Indices may repeat and come in any order; the result's are sorted and
 * unique. `indices` and `values` are the operation's buffers. TUTTI_INVALID for an index outside
 * the shape, and TUTTI_MISMATCH if the ranks' shapes differ. */
TUTTI_API tutti_future *tutti_allreduce_sparse(tutti_group *group, const tutti_sparse *in,
					       tutti_type type, const tutti_options *options);

/* The result of a tutti_allreduce_sparse that has succeeded. Otherwise NULL. */
TUTTI_API const tutti_sparse *tutti_future_sparse(const tutti_future *future);

/* Reductions of your own. */

/* How two ranks' elements are combined. */
typedef struct tutti_reduction {
	size_t size;      /* sizeof(tutti_reduction); TUTTI_REDUCTION sets it */
	const char *name; /* what identifies it between ranks: 1 to TUTTI_NAME_MAX bytes */
	/* Sets left[i] to left[i] combined with right[i]. It must be associative. It runs inside
	 * the library, on any thread that drives it, and must neither block nor call Tutti. */
	void (*combine)(void *left, const void *right, size_t count, tutti_type type, void *arg);
	void *arg;
	uint32_t record_size; /* bytes in a TUTTI_RECORD, up to 1 MiB; 0 for the built-in types */
	int commutative;      /* if zero, `left` always comes from lower ranks than `right` */
} tutti_reduction;

/* A pointer to a temporary, as an argument: `TUTTI_REDUCTION(.name = "top", .combine = top)`. */
#define TUTTI_REDUCTION(...) TUTTI_SIZED(tutti_reduction, __VA_ARGS__)

/* Sets `*op` to a reduction that every group of this world takes until tutti_finalize. It is local:
 * each rank registers the same name, in any order. TUTTI_INVALID for a name that is taken, and past
 * 256 reductions. */
TUTTI_API tutti_status tutti_op_register(tutti_group *group, const tutti_reduction *reduction,
					 tutti_op *op);

/* Algorithms. */

/* The static names that `options.algorithm` takes for a kind, by index from 0; NULL past the last.
 * One that cannot serve a call, such as a ring for a reduction that is not commutative, makes the
 * call invalid. */
TUTTI_API const char *tutti_algorithm_name(tutti_kind kind, size_t index);

#endif
