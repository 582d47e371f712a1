/* The benchmark's command line, and the plan that it makes. */
#include "tools/bench/bench.h"
#include "tools/commands.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define BYTES_MAX ((int64_t)1 << 40)
#define UNSET SIZE_MAX

enum {
	SMALLEST_BYTES = 8,
	LARGEST_BYTES = 128 << 20,
	OVERLAP_BYTES = 16 << 20,
	DEFAULT_MS = 100,
	DEFAULT_LATE_MS = 1000,
	LONGEST_MS = 300 * 1000, /* a late rank must stay within the default timeout */
	ITEM_MAX = 128,          /* bytes in one item of a list */
};

/* The parsed options, before the checks that the option table cannot express. */
struct typed {
	struct bench_plan plan;
	const char *collectives, *sizes, *time, *late, *compute;
	size_t min, max;
	int factor, in_flight, parts, iterations;
};

#define AT(field) offsetof(struct typed, field)

static const struct option_spec options[] = {
	{"ranks", 'n', OPTION_INT, AT(plan.ranks), "N",
	 "Start N ranks on this host; with 0, the default, this process is a rank",
	 .max = RANKS_MAX},
	{"collective", 'c', OPTION_TEXT, AT(collectives), "LIST",
	 .help = "What to measure, separated by commas (default allreduce); see below"},
	{"min", 'b', OPTION_SIZE, AT(min), "SIZE", "The first size (default 8)", 1, BYTES_MAX,
	 NULL},
	{"max", 'e', OPTION_SIZE, AT(max), "SIZE", "The last size (default 128M)", 1, BYTES_MAX,
	 NULL},
	{"factor", 'f', OPTION_INT, AT(factor), "N", "From each size to the next (default 2)", 2,
	 1 << 20, NULL},
	{"sizes", 's', OPTION_TEXT, AT(sizes), "LIST",
	 .help = "Up to 256 sizes in place of a range, such as 0,12,1000,64K"},
	{"type", 'd', OPTION_CHOICE, AT(plan.type), "TYPE", "The element type (default f32)",
	 .choices = bench_type_names},
	{"reduction", 'o', OPTION_CHOICE, AT(plan.op), "OP", "The reduction (default sum)",
	 .choices = bench_reductions},
	{"root", 'r', OPTION_INT, AT(plan.root), "RANK",
	 "The root, and the rank that starts a ping-pong with the next (default 0)",
	 .max = INT32_MAX},
	{"algorithm", 'a', OPTION_TEXT, AT(plan.algorithm), "NAME",
	 .help = "Force an algorithm; an unknown name lists them"},
	{"alloc", 0, OPTION_FLAG, AT(plan.library_memory),
	 .help = "Take buffers from tutti_alloc, not from malloc"},
	{"in-place", 0, OPTION_FLAG, AT(plan.in_place),
	 .help = "Let input and output share memory"},
	{"in-flight", 0, OPTION_INT, AT(in_flight), "N",
	 "Post N calls before awaiting any (default 1)", 1, BENCH_IN_FLIGHT_MAX, NULL},
	{"parts", 0, OPTION_INT, AT(parts), "N",
	 "Split a coalesced call's size over N buffers (default 16)", 1, 1000000, NULL},
	{"time", 't', OPTION_TEXT, AT(time), "TIME",
	 .help = "How long to measure each size, such as 2s (default 100ms); for idle, how late "
		 "the last rank is (default 1s)"},
	{"late", 0, OPTION_TEXT, AT(late), "TIME",
	 .help = "Keep the last rank busy for this long before it calls, such as 700us"},
	{"compute", 0, OPTION_TEXT, AT(compute), "TIME",
	 .help = "Let each rank compute before each call, for 0.5 to 1.5 times this long"},
	{"iterations", 'i', OPTION_INT, AT(iterations), "N",
	 "Measure N iterations of each size, however long they take", 1, BENCH_ITERATIONS_MAX,
	 NULL},
	{"measure", 'm', OPTION_CHOICE, AT(plan.measure), "WHAT", "See below (default time)",
	 .choices = bench_measures},
	{"json", 'j', OPTION_TEXT, AT(plan.json), "FILE",
	 .help = "Also write the results as JSON; '-' prints them in place of the table"},
	{"near", 0, OPTION_INT, AT(plan.near_ns), "NS",
	 "With 2 ranks, split the JSON's times by whether a cache line went to the other core and "
	 "back within NS nanoseconds",
	 1, 1000000, NULL},
	{"turns", 0, OPTION_TEXT, AT(plan.turns), "SOCKET",
	 .help = "Measure in turns with other programs, as bench/compare.py hands them out"},
	{0},
};

const struct command_spec bench_command = {
	.name = "tutti bench",
	.about = "Times collectives and checks their results. It is one rank under any launcher,\n"
		 "a world of one alone, and starts its own ranks with -n.\n",
	.notes =
		"Collectives: all, or any of\n"
		"  allreduce reduce broadcast allgather gather scatter reduce_scatter alltoall\n"
		"  barrier ping_pong allgatherv gatherv scatterv reduce_scatterv alltoallv\n"
		"  allreduce_coalesced allgather_coalesced reduce_scatter_coalesced\n"
		"  stream (from the root to the next rank)  halo (with both neighbours in a ring)\n"
		"  cg (a halo and two dot products, as in a conjugate-gradient step)\n\n"
		"Measurements:\n"
		"  time     One call, on the slowest rank: the median over iterations. algbw is\n"
		"           size over time, and busbw scales it as nccl-tests does. With\n"
		"           --late or --compute, it is the time beyond what those take.\n"
		"  overlap  The wait that remains after posting and sleeping for twice that\n"
		"           time, also as a share of it (default size 16M).\n"
		"  idle     The share of a core used while a peer is late (default size 8).\n"
		"  memory   The most memory that a rank's process has had, beyond its buffers.\n"
		"  start    Nothing: the ranks meet, count themselves and end. Time it from "
		"outside.\n\n"
		"A size is that of the larger buffer, rounded to whole elements in every block.\n"
		"The exit status is 1 after a wrong result or a failure, and 2 for bad options.\n\n"
		"Examples:\n"
		"  tutti bench -n 2\n"
		"  tutti bench -n 4 -c allgather,alltoall -d bf16 -s 1000,1M --json results.json\n",
	.options = options,
};

/* Parses the next item of a list as if it were the option's whole value. It moves *list past the
 * item, or sets it to NULL after the last. Hyphens may replace underscores. */
static bool read_item(struct option_spec option, const char **list, void *field)
{
	struct command_spec command = bench_command;
	size_t length = strcspn(*list, ",");
	char name[ITEM_MAX], item[ITEM_MAX];

	if (length >= sizeof(item))
		return !options_refuse(&command, "--%s has an item of over %d bytes", option.name,
				       ITEM_MAX - 1);
	snprintf(name, sizeof(name), "--%s", option.name);
	snprintf(item, sizeof(item), "%.*s", (int)length, *list);
	for (char *at = item; option.choices && (at = strchr(at, '-'));)
		*at = '_';
	*list = (*list)[length] ? *list + length + 1 : NULL;
	command.options = (const struct option_spec[]){option, {0}};
	return options_parse(&command, 3, (char *[]){"", name, item, NULL}, field).proceed;
}

/* Each function below returns 0, or EXIT_USAGE after printing an error. */

static int choose_operations(struct typed *typed)
{
	const char *names[BENCH_OPERATIONS + 2] = {[BENCH_OPERATIONS] = "all"};
	struct option_spec item = {.name = "collective", .kind = OPTION_CHOICE, .choices = names};
	struct bench_plan *plan = &typed->plan;
	bool may_block = typed->in_flight == 1 && plan->measure == BENCH_TIME;

	for (int id = 0; id < BENCH_OPERATIONS; id++)
		names[id] = bench_operations[id].name;
	for (const char *list = typed->collectives; list;) {
		int chosen = 0;

		if (!read_item(item, &list, &chosen))
			return EXIT_USAGE;
		if (chosen < BENCH_OPERATIONS && bench_operations[chosen].traits & BENCH_BLOCKING &&
		    !may_block)
			return options_refuse(
				&bench_command,
				"a %s has one call in flight, and only a time to measure",
				chosen == BENCH_CG ? "cg step" : "ping-pong");
		for (int id = 0; id < BENCH_OPERATIONS; id++)
			plan->wanted[id] |=
				chosen == id ||
				(chosen == BENCH_OPERATIONS &&
				 (may_block || !(bench_operations[id].traits & BENCH_BLOCKING)));
	}
	return 0;
}

static int list_sizes(struct bench_plan *plan, const char *list)
{
	struct option_spec item = {.name = "sizes", .kind = OPTION_SIZE, .max = BYTES_MAX};

	while (list) {
		if (plan->size_count == BENCH_SIZES_MAX)
			return options_refuse(&bench_command, "--sizes takes at most %d sizes",
					      BENCH_SIZES_MAX);
		if (!read_item(item, &list, &plan->sizes[plan->size_count++]))
			return EXIT_USAGE;
	}
	return 0;
}

static int choose_sizes(struct typed *typed)
{
	static const size_t ranges[BENCH_MEASURES][2] = {
		[BENCH_TIME] = {SMALLEST_BYTES, LARGEST_BYTES},
		[BENCH_OVERLAP] = {OVERLAP_BYTES, OVERLAP_BYTES},
		[BENCH_IDLE] = {SMALLEST_BYTES, SMALLEST_BYTES},
		[BENCH_MEMORY] = {SMALLEST_BYTES, LARGEST_BYTES},
		[BENCH_START] = {SMALLEST_BYTES, SMALLEST_BYTES},
	};
	struct bench_plan *plan = &typed->plan;
	const size_t *range = ranges[plan->measure];
	size_t min = typed->min, max = typed->max;

	if (typed->sizes && (min != UNSET || max != UNSET))
		return options_refuse(&bench_command, "give either --sizes or --min and --max");
	if (typed->sizes)
		return list_sizes(plan, typed->sizes);

	if (min == UNSET)
		min = max < range[0] ? max : range[0];
	if (max == UNSET)
		max = min > range[1] ? min : range[1];
	if (min > max)
		return options_refuse(&bench_command, "--min (%zu) is above --max (%zu)", min, max);
	for (size_t bytes = min; bytes <= max; bytes *= (size_t)typed->factor)
		plan->sizes[plan->size_count++] = bytes;
	return 0;
}

/* Leaves `*us` alone if `text` is NULL. A number without a unit is in seconds. */
static int read_time(const char *option, const char *text, const char *least, double least_us,
		     double *us)
{
	char *rest, unit[4] = "s", more;

	if (!text)
		return 0;

	double number = strtod(text, &rest);
	bool one_word = sscanf(rest, " %3s %c", unit, &more) < 2;
	*us = number * (strcasecmp(unit, "us") == 0   ? 1
			: strcasecmp(unit, "ms") == 0 ? 1e3
			: strcasecmp(unit, "s") == 0  ? 1e6
						      : 0);
	if (!one_word || !(*us >= least_us && *us <= LONGEST_MS * 1e3))
		return options_refuse(&bench_command, "--%s must be from %s to %ds, not '%.80s'",
				      option, least, LONGEST_MS / 1000, text);
	return 0;
}

static int choose_time(struct typed *typed)
{
	struct bench_plan *plan = &typed->plan;
	double us = 1e3 * (plan->measure == BENCH_IDLE ? DEFAULT_LATE_MS : DEFAULT_MS);

	if (read_time("time", typed->time, "1ms", 1e3, &us) ||
	    read_time("late", typed->late, "1us", 1, &plan->late_us) ||
	    read_time("compute", typed->compute, "1us", 1, &plan->compute_us))
		return EXIT_USAGE;
	plan->time_ms = (int64_t)(us / 1e3);
	if ((typed->late != NULL) + (typed->compute != NULL) > (plan->measure == BENCH_TIME))
		return options_refuse(
			&bench_command,
			"give either --late or --compute, and only with --measure time");
	return 0;
}

static int check_combination(const struct bench_plan *plan)
{
	if (plan->op >= TUTTI_BAND && plan->type <= TUTTI_F64)
		return options_refuse(&bench_command, "%s needs an integer --type, not %s",
				      bench_reductions[plan->op], bench_type_names[plan->type]);
	if (plan->ranks && plan->root >= plan->ranks)
		return options_refuse(&bench_command, "--root is %d, but the ranks are 0 to %d",
				      plan->root, plan->ranks - 1);
	return 0;
}

struct parsed_options bench_plan_parse(struct bench_plan *plan, int argc, char **argv)
{
	struct typed typed = {
		.plan = {.type = TUTTI_F32, .op = TUTTI_SUM},
		.collectives = "allreduce",
		.min = UNSET,
		.max = UNSET,
		.factor = 2,
		.in_flight = 1,
		.parts = 16,
	};
	struct parsed_options parsed = options_parse(&bench_command, argc, argv, &typed);

	if (!parsed.proceed)
		return parsed;
	if (choose_operations(&typed) || choose_sizes(&typed) || choose_time(&typed) ||
	    check_combination(&typed.plan))
		return (struct parsed_options){.exit_status = EXIT_USAGE};
	*plan = typed.plan;
	plan->in_flight = (size_t)typed.in_flight;
	plan->parts = (size_t)typed.parts;
	plan->iterations = (size_t)typed.iterations;
	return parsed;
}
