/* The table that picks algorithms. It uses only values that are the same on all ranks. */
#include "coll/algorithms/choice.h"

#include "coll/algorithms/algorithms.h"
#include "coll/op/thresholds.h"

#include <strings.h>

/* The first rule that fits the call, and whose algorithm can run it, is taken. */
struct rule {
	const struct algorithm *algorithm;
	int ranks;    /* the largest group */
	size_t bytes; /* the largest block, or the largest buffer if it has no blocks */
	unsigned conditions;
};

enum {
	ANY = 0,
	ONE_HOST = 1, /* all ranks share memory */
	HOSTS = 2,    /* there are several hosts, and some have several ranks */
	APART = 4,    /* each rank has a host to itself */
	CUBE = 8,     /* the number of ranks is a power of two */
	IN_ALL = 16,  /* `bytes` limits the blocks of all ranks together */
	EACH = 32,    /* `bytes` limits the buffer's size divided by the number of ranks */
	/* The order of the operands cannot change the result. An algorithm that does not sum in the
	 * order of coll/order.h needs this. */
	EXACT = 64,
	SHARED = 128, /* the ranks are on one host, and share its CPUs */
	/* More than four ranks share at most two CPUs. It then costs nothing that the root of a
	 * tree does half of all the work. */
	TWO_CPUS = 256,
};

static choose_phase_fn choose_phase;

#define HIERARCHY(kind, ...) \
	static const struct algorithm kind##_hierarchy = {"hierarchy", hierarchy_##kind, \
							  choose_phase, __VA_ARGS__}

HIERARCHY(barrier, .shape = CHUNK_PLAIN);
HIERARCHY(broadcast, .shape = CHUNK_PLAIN);
HIERARCHY(reduce, .shape = CHUNK_PLAIN, .reorders = true);
HIERARCHY(allreduce, .shape = CHUNK_SPLIT, .reorders = true);
HIERARCHY(allgather, .shape = CHUNK_PACKED);
HIERARCHY(reduce_scatter, .shape = CHUNK_PACKED, .reorders = true);

#define RULES(...) ((const struct rule[]){__VA_ARGS__, {0}})

/* clang-format off */
static const struct rule *const rules[] = {
	[TUTTI_KIND_BARRIER] = RULES(
		{&barrier_hierarchy,        ANY,          ANY,                         HOSTS},
		{&barrier_direct,           DIRECT_RANKS, ANY,                         ONE_HOST},
		{&barrier_topology,         ANY,          ANY,                         ONE_HOST},
		{&barrier_dissemination,    ANY,          ANY,                         0}),
	[TUTTI_KIND_ALLREDUCE] = RULES(
		{&allreduce_doubling,       2,            PAIR_EXCHANGE_HOST_BYTES,    0},
		{&allreduce_ring,           2,            ANY,                         ONE_HOST},
		{&allreduce_doubling,       2,            PAIR_EXCHANGE_NETWORK_BYTES, 0},
		{&allreduce_ring,           2,            ANY,                         0},
		{&allreduce_hierarchy,      ANY,          ANY,                         HOSTS},
		{&allreduce_direct,         DIRECT_RANKS, DIRECT_BYTES,                ONE_HOST},
		{&allreduce_topology,       ANY,          ANY,                         TWO_CPUS},
		{&allreduce_topology,       ANY,          TOPOLOGY_SHARED_BYTES,       SHARED},
		{&allreduce_topology,       ANY,          TOPOLOGY_BYTES,              ONE_HOST},
		{&allreduce_doubling,       ANY,          DOUBLING_BYTES,              0},
		{&allreduce_split,          DIRECT_RANKS, SPLIT_BYTES,                 ONE_HOST},
		{&allreduce_ring,           DIRECT_RANKS, ANY,                         ONE_HOST | EXACT},
		{&allreduce_doubling,       ANY,          DOUBLING_NETWORK_BYTES,      APART},
		{&allreduce_halving,        ANY,          HALVING_PIECE_BYTES,         EACH},
		{&allreduce_halving,        ANY,          HALVING_CUBE_BYTES,          CUBE},
		{&allreduce_ring,           RING_RANKS,   ANY,                         EXACT},
		{&allreduce_halving,        ANY,          ANY,                         CUBE},
		{&allreduce_split,          SPLIT_RANKS,  ANY,                         0},
		{&allreduce_halving,        ANY,          HALVING_CUBE_BYTES,          0},
		{&allreduce_ring,           RING_BULK_RANKS, ANY,                      EXACT},
		{&allreduce_halving,        ANY,          ANY,                         0}),
	[TUTTI_KIND_REDUCE] = RULES(
		{&reduce_hierarchy,         ANY,          ANY,                         HOSTS},
		{&reduce_tree,              ANY,          TREE_BYTES,                  0},
		{&reduce_chain,             2,            ANY,                         0},
		{&reduce_chain,             DIRECT_RANKS, ANY,                         EXACT},
		{&reduce_chain,             ANY,          ANY,                         EXACT | APART},
		{&reduce_split,             SPLIT_RANKS,  ANY,                         APART},
		{&reduce_tree,              ANY,          ANY,                         0}),
	[TUTTI_KIND_BROADCAST] = RULES(
		{&broadcast_hierarchy,      ANY,          ANY,                         HOSTS},
		{&broadcast_direct,         DIRECT_RANKS, ANY,                         ONE_HOST},
		{&broadcast_topology,       ANY,          ANY,                         ONE_HOST},
		{&broadcast_tree,           ANY,          TREE_BYTES,                  0},
		{&broadcast_chain,          ANY,          ANY,                         0}),
	[TUTTI_KIND_ALLGATHER] = RULES(
		{&allgather_hierarchy,      ANY,          ANY,                         HOSTS},
		{&allgather_direct,         3,            ANY,                         0},
		{&allgather_direct,         DIRECT_RANKS, DIRECT_BYTES,                ONE_HOST},
		{&allgather_bruck,          ANY,          PACKED_BYTES,                IN_ALL},
		{&allgather_direct,         DIRECT_RANKS, ANY,                         ONE_HOST},
		{&allgather_ring,           ANY,          ANY,                         0}),
	[TUTTI_KIND_GATHER] = RULES(
		{&gather_direct,            3,            ANY,                         0},
		{&gather_direct,            DIRECT_RANKS, DIRECT_BYTES,                ONE_HOST},
		{&gather_tree,              ANY,          PACKED_BYTES,                IN_ALL},
		{&gather_direct,            ANY,          ANY,                         0}),
	[TUTTI_KIND_SCATTER] = RULES(
		{&scatter_direct,           3,            ANY,                         0},
		{&scatter_direct,           DIRECT_RANKS, DIRECT_BYTES,                ONE_HOST},
		{&scatter_tree,             ANY,          PACKED_BYTES,                IN_ALL},
		{&scatter_direct,           ANY,          ANY,                         0}),
	[TUTTI_KIND_REDUCE_SCATTER] = RULES(
		{&reduce_scatter_ring,      2,            ANY,                         0},
		{&reduce_scatter_hierarchy, ANY,          ANY,                         HOSTS},
		{&reduce_scatter_direct,    DIRECT_RANKS, DIRECT_BYTES,                ONE_HOST},
		{&reduce_scatter_doubling,  ANY,          PACKED_BYTES,                IN_ALL},
		{&reduce_scatter_ring,      ANY,          ANY,                         EXACT},
		{&reduce_scatter_direct,    SPLIT_RANKS,  ANY,                         0},
		{&reduce_scatter_halving,   ANY,          ANY,                         0}),
	[TUTTI_KIND_ALLTOALL] = RULES(
		{&alltoall_direct,          4,            ANY,                         0},
		{&alltoall_direct,          DIRECT_RANKS, DIRECT_BYTES,                ONE_HOST},
		{&alltoall_bruck,           ANY,          BRUCK_BYTES,                 0},
		{&alltoall_direct,          ANY,          ANY,                         0}),
	[TUTTI_KIND_SCAN] = RULES(
		{&scan_chain,               3,            ANY,                         0},
		{&scan_doubling,            ANY,          TREE_BYTES,                  0},
		{&scan_chain,               ANY,          ANY,                         EXACT},
		{&scan_doubling,            ANY,          ANY,                         0}),
	[TUTTI_KIND_EXSCAN] = RULES(
		{&scan_chain,               3,            ANY,                         0},
		{&scan_doubling,            ANY,          TREE_BYTES,                  0},
		{&scan_chain,               ANY,          ANY,                         EXACT},
		{&scan_doubling,            ANY,          ANY,                         0}),
};

/* On a long path these come first, and their `bytes` count bandwidth-delay products. A step costs as much as sending half of one, and a message to every rank costs less. They all keep the order of coll/order.h, so no
 * measurement changes a sum. Scans have none, since their algorithms differ in order. */
static const struct rule *const long_path_rules[KINDS] = {
	[TUTTI_KIND_BARRIER] = RULES(
		{&barrier_direct,           SPLIT_RANKS,  ANY,                         APART}),
	[TUTTI_KIND_ALLREDUCE] = RULES(
		{&allreduce_doubling,       2,            ANY,                         APART},
		{&allreduce_direct,         SPLIT_RANKS,  1,                           APART | IN_ALL},
		{&allreduce_split,          SPLIT_RANKS,  ANY,                         APART}),
	[TUTTI_KIND_REDUCE] = RULES(
		{&reduce_tree,              2,            ANY,                         APART},
		{&reduce_split,             SPLIT_RANKS,  ANY,                         APART}),
	[TUTTI_KIND_BROADCAST] = RULES(
		{&broadcast_direct,         SPLIT_RANKS,  1,                           APART | IN_ALL},
		{&broadcast_tree,           ANY,          1,                           APART}),
	[TUTTI_KIND_ALLGATHER] = RULES(
		{&allgather_direct,         SPLIT_RANKS,  ANY,                         APART}),
	[TUTTI_KIND_GATHER] = RULES(
		{&gather_direct,            SPLIT_RANKS,  ANY,                         0}),
	[TUTTI_KIND_SCATTER] = RULES(
		{&scatter_direct,           SPLIT_RANKS,  ANY,                         0}),
	[TUTTI_KIND_REDUCE_SCATTER] = RULES(
		{&reduce_scatter_direct,    SPLIT_RANKS,  ANY,                         APART}),
	[TUTTI_KIND_ALLTOALL] = RULES(
		{&alltoall_direct,          SPLIT_RANKS,  ANY,                         0}),
};
/* clang-format on */

/* `layout` has the conditions that hold for this call. The rule counts in units of `unit` bytes. */
static bool fits(const struct rule *rule, size_t unit, int ranks, size_t bytes, unsigned layout)
{
	layout |= ranks & (ranks - 1) ? 0 : CUBE;
	bytes *= rule->conditions & IN_ALL ? (size_t)ranks : 1;

	size_t limit = rule->bytes * unit * (rule->conditions & EACH ? (size_t)ranks : 1);
	return (rule->ranks == ANY || ranks <= rule->ranks) && (limit == ANY || bytes <= limit) &&
	       !(rule->conditions & ~(layout | IN_ALL | EACH));
}

static bool can_serve(const struct algorithm *algorithm, const struct plan *plan)
{
	return !(algorithm->reorders && plan->user && !plan->user->reduction.commutative) &&
	       !(algorithm->needs_even && plan->pairwise);
}

static const struct algorithm *first_fit(const struct plan *plan, tutti_kind kind, size_t bytes,
					 int ranks, unsigned layout)
{
	bool rounds = plan->user || (plan->type <= TUTTI_F64 && plan->reduction != TUTTI_MIN &&
				     plan->reduction != TUTTI_MAX);

	if (plan->codec && layout & APART)
		return kind == TUTTI_KIND_ALLREDUCE ? &allreduce_compressed
						    : &reduce_scatter_compressed;
	layout |= rounds ? 0 : EXACT;
	if (plan->long_path_bits && !(layout & ONE_HOST))
		for (const struct rule *rule = long_path_rules[kind]; rule && rule->algorithm;
		     rule++)
			if (fits(rule, (size_t)1 << plan->long_path_bits, ranks, bytes, layout))
				return rule->algorithm;
	for (const struct rule *rule = rules[kind];; rule++) /* each kind's last rule always fits */
		if (fits(rule, 1, ranks, bytes, layout) && can_serve(rule->algorithm, plan))
			return rule->algorithm;
}

const struct algorithm *choose_algorithm(const struct plan *plan, const tutti_group *group,
					 tutti_kind kind, size_t bytes)
{
	unsigned layout = group->one_host                     ? ONE_HOST
			  : group->hosts->count < group->size ? HOSTS
							      : APART;

	if (group->topology->oversubscribed)
		layout |= SHARED | (group->topology->cpus <= 2 && group->size > 4 ? TWO_CPUS : 0);
	return first_fit(plan, kind, bytes, group->size, layout);
}

static const struct algorithm *choose_phase(const struct op *op, tutti_kind kind, int ranks,
					    bool one_host)
{
	return first_fit(&op->plan, kind, MAX(op->in.widest, op->out.widest), ranks,
			 one_host ? ONE_HOST : APART);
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
		op->plan.forced = true;
		op->plan.algorithm = algorithm;
		op->plan.chunks = 0;
		return can_serve(algorithm, &op->plan) ||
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
