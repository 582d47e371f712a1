/* Sparse allreduce: every rank gathers all entries, sorts them, and sums those with equal indices.
 * The sort is stable, so every rank sums in rank order. Local work yields to the loop after each
 * SLICE_BYTES. */
#include "coll/api/collectives.h"
#include "coll/api/dynamic.h"
#include "coll/api/tuning.h"
#include "coll/backend.h"
#include "coll/kernels/kernels.h"
#include "coll/sort.h"

#include <errno.h>

struct result {
	tutti_sparse sparse;
	size_t shape[2 * TUTTI_DIMS_MAX];
	_Alignas(16) int64_t indices[];
};

/* The state of one sparse allreduce. An entry is sent as its indices followed by its values, padded
 * to a multiple of 8 bytes. */
struct state {
	struct gathering gathering;
	int line;
	const struct plan *plan;
	tutti_sparse in;
	const void *indices; /* in.indices, or the copy that a backend has put in host memory */
	/* The number of sparse dimensions, the number of dense dimensions, and then the shape. */
	size_t dims[2 + 2 * TUTTI_DIMS_MAX];
	size_t index_bytes, value_bytes, entry_bytes;
	bool precise, unchecked;
	char *packed;
	const char *entries; /* the gathered entries of all ranks */
	struct sorter sorter;
	size_t at, first_dim, end_dim, unique;
	struct result *result;
	float *wide; /* for options.precise: a sum in F32, followed by its next term */
};

static bool check_indices(const tutti_sparse *in)
{
	for (size_t dim = 0; dim < in->sparse_dims; dim++)
		for (size_t entry = 0; entry < in->entries; entry++) {
			int64_t index = in->indices[dim * in->entries + entry];

			if (index < 0 || (uint64_t)index >= in->shape[dim])
				return op_invalid(
					"in->indices has the index %lld for entry %zu in "
					"dimension %zu, which is out of range for its size of %zu",
					(long long)index, entry, dim, in->shape[dim]);
		}
	return true;
}

static void pack(struct state *s, size_t entry)
{
	char *to = s->packed + entry * s->entry_bytes;

	memset(to + s->entry_bytes - 8, 0, 8);
	for (size_t dim = 0; dim < s->in.sparse_dims; dim++)
		((int64_t *)(void *)to)[dim] = s->in.indices[dim * s->in.entries + entry];
	if (s->value_bytes)
		memcpy(to + s->index_bytes, (const char *)s->in.values + entry * s->value_bytes,
		       s->value_bytes);
}

/* Returns the entry at this position in the current order. */
static const int64_t *entry_at(const struct state *s, size_t place)
{
	return (const int64_t *)(const void *)(s->entries +
					       s->sorter.pairs[place].value * s->entry_bytes);
}

/* Each sorting pass takes as many dimensions as fit in a 64-bit key, the least significant first.
 * This returns the first dimension of the pass that ends at `end_dim`. */
static size_t first_dim_of_key(const struct state *s)
{
	size_t dim = s->end_dim, keys = 1;

	while (dim > 0 && !__builtin_mul_overflow(keys, s->in.shape[dim - 1], &keys))
		dim--;
	return dim;
}

static void set_key(struct state *s, size_t place)
{
	struct pair *pair = &s->sorter.pairs[place];

	if (s->end_dim == s->in.sparse_dims)
		pair->value = place;
	pair->key = 0;
	for (size_t dim = s->first_dim; dim < s->end_dim; dim++)
		pair->key = pair->key * s->in.shape[dim] + (uint64_t)entry_at(s, place)[dim];
}

static bool repeats(const struct state *s, size_t place)
{
	return place > 0 && place < s->sorter.count &&
	       memcmp(entry_at(s, place - 1), entry_at(s, place), s->index_bytes) == 0;
}

static void count_unique(struct state *s, size_t place)
{
	s->unique += !repeats(s, place);
}

static void add_precisely(struct state *s, size_t place, char *sum, const void *values)
{
	size_t count = s->value_bytes / s->plan->element;

	kernel_widen(s->plan->type, s->wide + (repeats(s, place) ? count : 0), values, count);
	if (repeats(s, place))
		kernel_find(TUTTI_F32, TUTTI_SUM)(s->wide, s->wide, s->wide + count,
						  count * sizeof(float));
	if (!repeats(s, place + 1))
		kernel_narrow(s->plan->type, sum, s->wide, count);
}

static void add(struct state *s, size_t place)
{
	const tutti_sparse *out = &s->result->sparse;
	const int64_t *entry = entry_at(s, place);
	const void *values = entry + s->in.sparse_dims;
	bool is_new = !repeats(s, place);
	size_t slot = (s->unique += is_new) - 1;
	char *sum = (char *)out->values + slot * s->value_bytes;

	for (size_t dim = 0; is_new && dim < out->sparse_dims; dim++)
		s->result->indices[dim * out->entries + slot] = entry[dim];
	if (s->precise)
		add_precisely(s, place, sum, values);
	else if (is_new)
		memcpy(sum, values, s->value_bytes);
	else
		s->plan->kernel(sum, sum, values, s->value_bytes);
}

/* Runs one slice of a loop over `count` entries. Returns true when the loop is finished. */
static bool for_each(struct op *op, size_t count, void (*step)(struct state *, size_t))
{
	struct state *s = op->state;

	for (size_t end = MIN(count, s->at + SLICE_BYTES / s->entry_bytes + 1); s->at < end;
	     s->at++)
		step(s, s->at);
	if (s->at < count)
		op_yield(op);
	else
		s->at = 0;
	return s->at == 0;
}

static bool sort_slice(struct op *op, struct sorter *sorter)
{
	bool sorted = sorter_step(sorter, SLICE_BYTES / sizeof(struct pair));

	if (!sorted)
		op_yield(op);
	return sorted;
}

static bool begin_sort(struct op *op, struct state *s)
{
	const tutti_gathered *gathered = op->result;
	struct pair *pairs = op_alloc(op, gathered->total, 2 * sizeof(*pairs));

	s->entries = gathered->data;
	s->sorter = (struct sorter){.pairs = pairs, .count = gathered->total};
	s->sorter.spare = pairs ? pairs + gathered->total : NULL;
	return pairs;
}

static bool begin_result(struct op *op, struct state *s)
{
	size_t indices = s->unique * s->index_bytes;

	indices += -indices % 16;
	s->wide = s->precise ? op_alloc(op, s->value_bytes, 4) : NULL;
	s->result = memory_alloc(sizeof(*s->result) + indices + s->unique * s->value_bytes);
	if (!s->result) {
		call_fail_here(&op->call, CAUSE_SYSTEM, ENOMEM);
		return false;
	}
	s->result->sparse = s->in;
	s->result->sparse.shape = memcpy(s->result->shape, s->dims + 2, sizeof(s->result->shape));
	s->result->sparse.entries = s->unique;
	s->result->sparse.indices = s->result->indices;
	s->result->sparse.values = (char *)s->result->indices + indices;
	s->unique = 0;
	return !call_failed(&op->call);
}

static co_result script(struct op *op)
{
	struct state *s = op->state;

	CO_BEGIN(s);
	s->in.indices = s->indices;
	if (s->unchecked && !check_indices(&s->in)) {
		op_fail(op, TUTTI_INVALID, CAUSE_BAD_ARGUMENT, ": %s", tutti_last_error());
		return CO_WAITING;
	}
	/* The signature already has the flag, and the allgathers below must not convert data. */
	op->plan.precise = false;
	if (!(s->packed = op_alloc(op, s->in.entries, s->entry_bytes)))
		return CO_WAITING;
	CO_AWAIT(s, for_each(op, s->in.entries, pack));
	s->gathering =
		(struct gathering){.in = s->packed, .count = s->in.entries, .item = s->entry_bytes};
	CO_CALL(s, gather_dynamic(op));
	if (!begin_sort(op, s))
		return CO_WAITING;
	for (s->end_dim = s->in.sparse_dims; s->end_dim > 0; s->end_dim = s->first_dim) {
		s->first_dim = first_dim_of_key(s);
		s->sorter.width = 0;
		CO_AWAIT(s, for_each(op, s->sorter.count, set_key));
		CO_AWAIT(s, sort_slice(op, &s->sorter));
	}
	CO_AWAIT(s, for_each(op, s->sorter.count, count_unique));
	if (!begin_result(op, s))
		return CO_WAITING;
	CO_AWAIT(s, for_each(op, s->sorter.count, add));
	CO_END(s);
}

/* Frees the gathered entries, and makes the sums the future's result. */
static void on_end(struct op *op, tutti_status status)
{
	(void)status;
	memory_free(op->result);
	op->result = ((struct state *)op->state)->result;
}

static bool describe_shape(struct op *op, struct state *s, const tutti_sparse *in)
{
	size_t dense = 1;

	if (in->sparse_dims < 1 || in->sparse_dims > TUTTI_DIMS_MAX)
		return op_invalid("in->sparse_dims is %zu; it must be from 1 to %d",
				  in->sparse_dims, TUTTI_DIMS_MAX);
	if (in->dense_dims > TUTTI_DIMS_MAX)
		return op_invalid("in->dense_dims is %zu; it must be from 0 to %d", in->dense_dims,
				  TUTTI_DIMS_MAX);
	if (!in->shape)
		return op_invalid("in->shape is NULL");

	size_t dims = in->sparse_dims + in->dense_dims;
	for (size_t dim = in->sparse_dims; dim < dims; dim++)
		if (__builtin_mul_overflow(dense, in->shape[dim], &dense))
			return op_invalid("the dense dimensions of in->shape overflow");
	s->dims[0] = in->sparse_dims;
	s->dims[1] = in->dense_dims;
	s->in = *in;
	s->in.shape = memcpy(s->dims + 2, in->shape, dims * sizeof(size_t));
	op->plan.extras =
		(struct extras){"sparse dimensions, dense dimensions and shape", s->dims, dims + 2};
	if (!check_count(op, ARGUMENT("the dense part of in->shape"), dense, 1, &s->value_bytes))
		return false;
	s->index_bytes = in->sparse_dims * sizeof(int64_t);
	s->entry_bytes = s->index_bytes + (s->value_bytes + 7) / 8 * 8;
	return in->entries <= BUFFER_BYTES_MAX / s->entry_bytes ||
	       op_invalid("in->entries is %zu, which overflows the limit of 2^47 bytes",
			  in->entries);
}

static bool describe(struct op *op, const struct request *request)
{
	const struct collective *call = (const struct collective *)request;
	const tutti_sparse *in = call->in;
	struct state *s = op->state = op_alloc(op, 1, sizeof(*s));

	if (!s || !check_reduction(&op->plan, op->group, call->type, TUTTI_SUM))
		return false;
	if (!in)
		return op_invalid("in is NULL");
	/* The script checks the indices if they cannot be read now: with options.after they may not
	 * be written yet, and they may be in device memory. */
	*s = (struct state){.plan = &op->plan,
			    .precise = op->plan.precise,
			    .indices = in->indices,
			    .unchecked = op->gates > 0 || op->devices};
	op->script = script;
	op->on_end = on_end;
	if (!describe_shape(op, s, in) || !ranges_begin(op, 2) ||
	    !check_buffer(op, ARGUMENT("in->values"), in->values, in->entries * s->value_bytes))
		return false;
	if (in->entries && (!in->indices || (uintptr_t)in->indices % sizeof(int64_t)))
		return refuse_buffer(ARGUMENT("in->indices"), in->indices, 1);
	ranges_add_input(op, "in->indices", &s->indices, in->entries * s->index_bytes);
	ranges_add_input(op, "in->values", &s->in.values, in->entries * s->value_bytes);
	return s->unchecked || check_indices(&s->in);
}

tutti_future *tutti_allreduce_sparse(tutti_group *group, const tutti_sparse *in, tutti_type type,
				     const tutti_options *options)
{
	struct collective call = {
		{.kind = TUTTI_KIND_ALLREDUCE_SPARSE, .describe = describe, .options = options},
		.in = in,
		.type = type};

	return op_submit(group, &call.request);
}

const tutti_sparse *tutti_future_sparse(const tutti_future *future)
{
	return result_of(future, TUTTI_KIND_ALLREDUCE_SPARSE);
}
