/* The one table that picks algorithms, from values that all ranks share. */
#include "coll/choice.h"

#include "coll/algorithms.h"
#include "runtime/tuning.h"

#include <strings.h>

/* The first rule that fits is taken. A zero field sets no limit. */
struct rule {
	const struct algorithm *algorithm;
	size_t bytes; /* at most this many in a block, or in a buffer that is not cut */
	size_t total; /* at most this many in a block times the ranks */
	int ranks;    /* at most this many */
	bool one_host;
};

#define RULES(...) ((const struct rule[]){__VA_ARGS__, {0}})

static const struct rule *const rules[] = {
	[TUTTI_KIND_BARRIER] = RULES({&barrier_dissemination, .ranks = 0}),
	[TUTTI_KIND_ALLREDUCE] = RULES(
		{&allreduce_doubling, .ranks = 2, .bytes = PAIR_EXCHANGE_HOST_BYTES},
		{&allreduce_ring, .ranks = 2, .one_host = true},
		{&allreduce_doubling, .ranks = 2, .bytes = PAIR_EXCHANGE_NETWORK_BYTES},
		{&allreduce_direct, .ranks = DIRECT_RANKS, .bytes = DIRECT_BYTES, .one_host = true},
		{&allreduce_doubling, .bytes = DOUBLING_BYTES},
		{&allreduce_split, .ranks = DIRECT_RANKS, .bytes = SPLIT_BYTES, .one_host = true},
		{&allreduce_ring, .ranks = 0}, {&allreduce_split, .ranks = DIRECT_RANKS},
		{&allreduce_doubling, .ranks = 0}),
	[TUTTI_KIND_REDUCE] = RULES({&reduce_tree, .bytes = TREE_BYTES},
				    {&reduce_chain, .ranks = 0}, {&reduce_tree, .ranks = 0}),
	[TUTTI_KIND_BROADCAST] =
		RULES({&broadcast_tree, .bytes = TREE_BYTES}, {&broadcast_chain, .ranks = 0}),
	[TUTTI_KIND_ALLGATHER] =
		RULES({&allgather_direct, .ranks = 3}, {&allgather_bruck, .total = PACKED_BYTES},
		      {&allgather_ring, .ranks = 0}),
	[TUTTI_KIND_GATHER] =
		RULES({&gather_direct, .ranks = 3}, {&gather_tree, .total = PACKED_BYTES},
		      {&gather_direct, .ranks = 0}),
	[TUTTI_KIND_SCATTER] =
		RULES({&scatter_direct, .ranks = 3}, {&scatter_tree, .total = PACKED_BYTES},
		      {&scatter_direct, .ranks = 0}),
	[TUTTI_KIND_REDUCE_SCATTER] =
		RULES({&reduce_scatter_ring, .ranks = 2},
		      {&reduce_scatter_doubling, .total = PACKED_BYTES},
		      {&reduce_scatter_ring, .ranks = 0}, {&reduce_scatter_direct, .ranks = 0}),
	[TUTTI_KIND_ALLTOALL] =
		RULES({&alltoall_direct, .ranks = 4}, {&alltoall_bruck, .bytes = BRUCK_BYTES},
		      {&alltoall_direct, .ranks = 0}),
};

static bool can_serve(const struct algorithm *algorithm, const struct op *op)
{
	return !(algorithm->reorders && op->user && !op->user->reduction.commutative) &&
	       !(algorithm->needs_even && op->pairwise);
}

const struct algorithm *choose_algorithm(const struct op *op, tutti_kind kind)
{
	size_t bytes = MAX(op->in.widest, op->out.widest);
	const tutti_group *group = op->group;

	if (op->forced)
		return op->forced;
	for (const struct rule *rule = rules[kind];; rule++) /* each kind's last rule always fits */
		if ((!rule->ranks || group->size <= rule->ranks) &&
		    (!rule->bytes || bytes <= rule->bytes) &&
		    (!rule->total || bytes * (size_t)group->size <= rule->total) &&
		    (!rule->one_host || group->one_host) && can_serve(rule->algorithm, op))
			return rule->algorithm;
}

static const struct algorithm *nth_algorithm(tutti_kind kind, size_t index)
{
	const struct rule *first = (size_t)kind < LENGTH(rules) ? rules[kind] : NULL;

	for (const struct rule *rule = first; rule && rule->algorithm; rule++) {
		const struct rule *earliest = first;

		while (earliest->algorithm != rule->algorithm)
			earliest++;
		if (earliest == rule && index-- == 0)
			return rule->algorithm;
	}
	return NULL;
}

const char *tutti_algorithm_name(tutti_kind kind, size_t index)
{
	const struct algorithm *algorithm = nth_algorithm(kind, index);

	return algorithm ? algorithm->name : NULL;
}

static bool is_named(const struct algorithm *algorithm, const char *text)
{
	size_t length = strlen(algorithm->name);

	text += strspn(text, " \t");
	return strncasecmp(text, algorithm->name, length) == 0 &&
	       !text[length + strspn(text + length, " \t")];
}

NOINLINE bool force_algorithm(struct op *op, const char *name)
{
	tutti_kind kind = op->future.kind;
	const struct algorithm *algorithm;

	for (size_t i = 0; (algorithm = nth_algorithm(kind, i)); i++) {
		if (!is_named(algorithm, name))
			continue;
		op->forced = algorithm;
		return can_serve(algorithm, op) ||
		       op_invalid("options.algorithm is '%s', which needs %s", algorithm->name,
				  algorithm->reorders ? "a commutative reduction" : "even counts");
	}
	op_invalid("options.algorithm is '%.64s'; %s has", name, tutti_kind_name(kind));
	for (size_t i = 0; (algorithm = nth_algorithm(kind, i)); i++)
		error_append(error_last(), "%s '%s'", i ? "," : "", algorithm->name);
	if (!nth_algorithm(kind, 0))
		error_append(error_last(), " no choice of algorithm");
	return false;
}
