/* Collective operations. Every rank of the group must make the same calls in the same order. Any
 * number of collectives may be in flight, and they may finish in any order. Results are
 * bit-identical on every rank and in every run.
 *
 * A buffer holds at most 2^47 bytes, and must be aligned for its type. Buffers may overlap only in
 * the ways that are described as "in place", and otherwise an input is never written. A call with a
 * bad argument still takes its place in the call order, and the other ranks see it as aborted. If
 * the ranks' calls differ, the collective fails with TUTTI_MISMATCH, and so does every later
 * collective of the group. */
#ifndef TUTTI_COLLECTIVES_H
#define TUTTI_COLLECTIVES_H

#include <tutti/base.h>

/* Completes when every rank has called it, and all earlier collectives of the group are done on
 * every rank, successfully or not. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_barrier(tutti_group *group,
						      const tutti_options *options);

/* Whole buffers. Each buffer has `count` elements. The operation is in place if `in == out`. */

/* Gives every rank the reduction of all ranks' `in`, element by element. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_allreduce(tutti_group *group, const void *in,
							void *out, size_t count, tutti_type type,
							tutti_op op, const tutti_options *options);

/* Like tutti_allreduce, but only `root` gets the result. On the other ranks, `out` is not used and
 * may be NULL. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_reduce(tutti_group *group, const void *in, void *out,
						     size_t count, tutti_type type, tutti_op op,
						     int root, const tutti_options *options);

/* Copies the root's buffer to every other rank's. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_broadcast(tutti_group *group, void *buffer,
							size_t count, tutti_type type, int root,
							const tutti_options *options);

/* Gives rank r the reduction of ranks 0 to r. TUTTI_AVG divides by r + 1. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_scan(tutti_group *group, const void *in, void *out,
						   size_t count, tutti_type type, tutti_op op,
						   const tutti_options *options);

/* Gives rank r the reduction of ranks 0 to r - 1. On rank 0, `out` is not used and may be NULL. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_exscan(tutti_group *group, const void *in, void *out,
						     size_t count, tutti_type type, tutti_op op,
						     const tutti_options *options);

/* Blocks. A block has `count` elements. The larger buffer holds one block for each rank, in rank
 * order and without gaps. The operation is in place if the smaller buffer is this rank's block of
 * the larger one. */

/* Copies rank r's `in` to block r of every rank's `out`. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_allgather(tutti_group *group, const void *in,
							void *out, size_t count, tutti_type type,
							const tutti_options *options);

/* Copies rank r's `in` to block r of the root's `out`. On the other ranks, `out` is not used and
 * may be NULL. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_gather(tutti_group *group, const void *in, void *out,
						     size_t count, tutti_type type, int root,
						     const tutti_options *options);

/* Copies block r of the root's `in` to rank r's `out`. Only the root needs `in`, and the other
 * ranks may pass NULL. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_scatter(tutti_group *group, const void *in, void *out,
						      size_t count, tutti_type type, int root,
						      const tutti_options *options);

/* Gives rank r the reduction of block r of all ranks' `in`. If the operation is in place, the other
 * blocks of `in` become undefined. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_reduce_scatter(tutti_group *group, const void *in,
							     void *out, size_t count,
							     tutti_type type, tutti_op op,
							     const tutti_options *options);

/* Copies block s of rank r's `in` to block r of rank s's `out`. The operation is in place if
 * `in == out`. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_alltoall(tutti_group *group, const void *in,
						       void *out, size_t count, tutti_type type,
						       const tutti_options *options);

/* Uneven forms. `counts` has one entry for each rank, and every rank passes the same counts. Rank
 * r's block has `counts[r]` elements, and the blocks follow each other without gaps. */

/* Like tutti_allgather, with blocks of different sizes. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_allgatherv(tutti_group *group, const void *in,
							 void *out, const size_t *counts,
							 tutti_type type,
							 const tutti_options *options);

/* Like tutti_gather, with blocks of different sizes. Every rank must pass `counts`. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_gatherv(tutti_group *group, const void *in, void *out,
						      const size_t *counts, tutti_type type,
						      int root, const tutti_options *options);

/* Like tutti_scatter, with blocks of different sizes. Every rank must pass `counts`. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_scatterv(tutti_group *group, const void *in,
						       void *out, const size_t *counts,
						       tutti_type type, int root,
						       const tutti_options *options);

/* Like tutti_reduce_scatter, with blocks of different sizes. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_reduce_scatterv(tutti_group *group, const void *in,
							      void *out, const size_t *counts,
							      tutti_type type, tutti_op op,
							      const tutti_options *options);

/* Like tutti_alltoall, but each rank has its own counts. It sends `in_counts[r]` elements to rank
 * r, and receives `out_counts[r]` elements from it. If two ranks disagree on a count, the operation
 * fails with TUTTI_MISMATCH. It is in place if `in == out`, and the two arrays of counts must then
 * be equal. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_alltoallv(tutti_group *group, const void *in,
							const size_t *in_counts, void *out,
							const size_t *out_counts, tutti_type type,
							const tutti_options *options);

/* List forms. These are like the uneven forms, but each block is a separate buffer. One rank may
 * call the list form while another calls the uneven form. A list has one entry for each rank.
 * `count` is the length of this rank's block, and must agree with the list. Ranks other than the
 * root use the list only for its counts, and may pass NULL if all counts are equal. */

/* One block of a list. */
typedef struct tutti_buffer {
	void *data;
	size_t count;
} tutti_buffer;

/* Copies rank r's `in` to every rank's `out[r]`. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_allgather_list(tutti_group *group, const void *in,
							     size_t count, const tutti_buffer *out,
							     tutti_type type,
							     const tutti_options *options);

/* Copies rank r's `in` to the root's `out[r]`. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_gather_list(tutti_group *group, const void *in,
							  size_t count, const tutti_buffer *out,
							  tutti_type type, int root,
							  const tutti_options *options);

/* Copies the root's `in[r]` to rank r's `out`. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_scatter_list(tutti_group *group,
							   const tutti_buffer *in, void *out,
							   size_t count, tutti_type type, int root,
							   const tutti_options *options);

/* Gives rank r the reduction of all ranks' `in[r]`. */
TUTTI_API TUTTI_NODISCARD tutti_future *
tutti_reduce_scatter_list(tutti_group *group, const tutti_buffer *in, void *out, size_t count,
			  tutti_type type, tutti_op op, const tutti_options *options);

/* Copies rank r's `in[s]` to rank s's `out[r]`. */
TUTTI_API TUTTI_NODISCARD tutti_future *
tutti_alltoall_list(tutti_group *group, const tutti_buffer *in, const tutti_buffer *out,
		    tutti_type type, const tutti_options *options);

/* Coalesced forms. These run up to 2^24 calls of the plain form as one operation. The counts of the
 * parts must be the same on every rank, and no part may overlap another part's output. */

/* The buffers and the count of one plain call. */
typedef struct tutti_part {
	const void *in;
	void *out;
	size_t count;
} tutti_part;

/* Runs tutti_allreduce on each part. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_allreduce_coalesced(tutti_group *group,
								  const tutti_part *parts, size_t n,
								  tutti_type type, tutti_op op,
								  const tutti_options *options);

/* Runs tutti_allgather on each part. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_allgather_coalesced(tutti_group *group,
								  const tutti_part *parts, size_t n,
								  tutti_type type,
								  const tutti_options *options);

/* Runs tutti_reduce_scatter on each part. */
TUTTI_API TUTTI_NODISCARD tutti_future *
tutti_reduce_scatter_coalesced(tutti_group *group, const tutti_part *parts, size_t n,
			       tutti_type type, tutti_op op, const tutti_options *options);

/* Several local buffers. Each rank passes `n` buffers of `count` elements, such as one for each
 * device. `n` is from 1 to 1,024, and is the same on every rank. The buffers are ordered by rank
 * and then by index, and TUTTI_AVG divides by `n` times the group's size. */

/* Reduces all buffers of all ranks, and writes the result to every buffer. */
TUTTI_API TUTTI_NODISCARD tutti_future *
tutti_allreduce_multi(tutti_group *group, void *const *buffers, size_t n, size_t count,
		      tutti_type type, tutti_op op, const tutti_options *options);

/* Reduces all buffers of all ranks into the root's `buffers[root_index]`. No other buffer is
 * written. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_reduce_multi(tutti_group *group, void *const *buffers,
							   size_t n, size_t count, tutti_type type,
							   tutti_op op, int root, size_t root_index,
							   const tutti_options *options);

/* Copies the root's `buffers[root_index]` to every other buffer of every rank. */
TUTTI_API TUTTI_NODISCARD tutti_future *
tutti_broadcast_multi(tutti_group *group, void *const *buffers, size_t n, size_t count,
		      tutti_type type, int root, size_t root_index, const tutti_options *options);

/* Fills each `out[i]`, which has `size * n * count` elements, with every rank's `in[0]` to
 * `in[n - 1]`. The operation is in place if `in[i]` is its own block of `out[i]`. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_allgather_multi(tutti_group *group, void *const *in,
							      void *const *out, size_t n,
							      size_t count, tutti_type type,
							      const tutti_options *options);

/* Results that the future owns. These results are in host memory, and are freed with the future's
 * last reference. So wait with tutti_wait and not with tutti_await, which would release it. */

/* Like tutti_allgather, but the counts may differ, and each rank knows only its own. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_allgather_dynamic(tutti_group *group, const void *in,
								size_t count, tutti_type type,
								const tutti_options *options);

/* Like tutti_alltoallv, but a rank knows only how much it sends: `in_counts[r]` elements to rank r.
 * With empty blocks, it is also a gather or a scatter of blocks of unknown size. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_alltoall_dynamic(tutti_group *group, const void *in,
							       const size_t *in_counts,
							       tutti_type type,
							       const tutti_options *options);

/* The result of a tutti_allgather_dynamic or a tutti_alltoall_dynamic. */
typedef struct tutti_gathered {
	const void *data;     /* the blocks, packed in rank order */
	const size_t *counts; /* one for each rank */
	size_t total;         /* the sum of the counts */
} tutti_gathered;

/* Returns the result of a successful tutti_allgather_dynamic or tutti_alltoall_dynamic, and NULL
 * for any other future. */
TUTTI_API const tutti_gathered *tutti_future_gathered(const tutti_future *future);

/* A sparse tensor in coordinate (COO) format, with the same layout as in PyTorch. */
typedef struct tutti_sparse {
	size_t sparse_dims;     /* 1 to TUTTI_DIMS_MAX */
	size_t dense_dims;      /* 0 to TUTTI_DIMS_MAX */
	const size_t *shape;    /* the sparse dimensions, then the dense ones */
	size_t entries;         /* may be 0, and may differ between ranks */
	const int64_t *indices; /* indices[d * entries + e]: entry e's place in dimension d */
	const void *values;     /* one dense block for each entry, row-major */
} tutti_sparse;

/* Sums the ranks' sparse tensors. The input's indices may repeat and come in any order, and the
 * result's indices are sorted and unique. `indices` and `values` are buffers of the operation, so
 * they must stay unchanged until it is done. It fails with TUTTI_INVALID for an index outside the
 * shape, and with TUTTI_MISMATCH if the ranks' shapes differ. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_allreduce_sparse(tutti_group *group,
							       const tutti_sparse *in,
							       tutti_type type,
							       const tutti_options *options);

/* Returns the result of a successful tutti_allreduce_sparse, and NULL for any other future. */
TUTTI_API const tutti_sparse *tutti_future_sparse(const tutti_future *future);

/* Custom reductions. */

/* The definition of a custom reduction. */
typedef struct tutti_reduction {
	size_t size;      /* sizeof(tutti_reduction); TUTTI_REDUCTION sets it */
	const char *name; /* the same on every rank; 1 to TUTTI_NAME_MAX bytes */
	/* Sets left[i] to the combination of left[i] and right[i], which must be associative. It
	 * may run on any thread that advances operations, and must not block or call Tutti. */
	void (*combine)(void *left, const void *right, size_t count, tutti_type type, void *arg);
	void *arg;
	uint32_t record_size; /* bytes in a TUTTI_RECORD, up to 1 MiB; 0 for the built-in types */
	int commutative;      /* if zero, `left` always comes from lower ranks than `right` */
} tutti_reduction;

/* Builds a reduction for use as an argument, as in
 * `TUTTI_REDUCTION(.name = "top", .combine = top)`. */
#define TUTTI_REDUCTION(...) TUTTI_SIZED(tutti_reduction, __VA_ARGS__)

/* Registers a reduction and sets `*op` to it. Every group of this world accepts it until
 * tutti_finalize. The call does not communicate, so every rank must register the same name, in any
 * order. It returns TUTTI_INVALID if the name is taken or 256 reductions are already registered. */
TUTTI_API tutti_status tutti_op_register(tutti_group *group, const tutti_reduction *reduction,
					 tutti_op *op);

/* Algorithms. */

/* Returns one of the names that `options.algorithm` accepts for `kind`, as a static string. `index`
 * counts from 0, and the result is NULL past the last name. An operation fails with TUTTI_INVALID
 * if its algorithm does not support it, as a ring does not support a reduction that is not
 * commutative. */
TUTTI_API const char *tutti_algorithm_name(tutti_kind kind, size_t index);

#endif
