/* The benchmark's output: a table for people and JSON for programs, both written row by row. */
#include "tools/bench/bench.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>

bool bench_fail(const char *format, ...)
{
	char text[1536];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	for (char *at = text; *at; at++)
		if ((unsigned char)*at < ' ' || *at == 0x7f)
			*at = '?';
	/* One write, so that the lines of several ranks do not mix. */
	fprintf(stderr, "tutti bench: %s\n", text);
	return false;
}

/* Prints to `file` unless it is NULL. bench_report_close detects any write error. */
__attribute__((format(printf, 2, 3))) static void put(FILE *file, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	if (file)
		vfprintf(file, format, args);
	va_end(args);
}

static double ratio(double part, double whole)
{
	return whole > 0 ? part / whole : 0;
}

/* The result is in GB/s. */
static double algorithm_bandwidth(const struct bench_case *c, const struct bench_result *result)
{
	return ratio((double)c->bytes / 1e3, result->time_us);
}

static double bus_bandwidth(const struct bench_case *c, const struct bench_result *result)
{
	return algorithm_bandwidth(c, result) * bench_bus_factor(c->id, c->library->size);
}

static void table_heading(FILE *table, const struct bench_case *c)
{
	static const char *const columns[BENCH_MEASURES] = {
		[BENCH_TIME] = " algbw (GB/s)  busbw (GB/s)",
		[BENCH_OVERLAP] = "    post (us)     wait (us)      wait (%)",
		[BENCH_IDLE] = "      CPU (%)",
		[BENCH_MEMORY] = "  extra (MiB)",
	};
	const struct bench_plan *plan = c->plan;
	unsigned traits = bench_operations[c->id].traits;
	int ranks = c->library->size;

	put(table, "# %s %s, %d rank%s", c->library->name, bench_operations[c->id].name, ranks,
	    ranks == 1 ? "" : "s");
	if (c->id != BENCH_BARRIER)
		put(table, ", %s", bench_type_names[plan->type]);
	if (traits & BENCH_REDUCES)
		put(table, " %s", bench_reductions[plan->op]);
	if (traits & (BENCH_FROM_ROOT | BENCH_TO_ROOT))
		put(table, ", root %d", plan->root);
	if (traits & BENCH_COALESCED)
		put(table, ", %zu parts", c->parts);
	if (plan->in_flight > 1)
		put(table, ", %zu in flight", plan->in_flight);
	if (plan->late_us > 0)
		put(table, ", beyond a rank that is %g us late", plan->late_us);
	if (plan->compute_us > 0)
		put(table, ", beyond %g us of computation", plan->compute_us);
	if (plan->algorithm)
		put(table, ", algorithm %s", plan->algorithm);
	put(table, "%s%s\n", c->in_place ? ", in place" : "",
	    plan->library_memory ? ", the library's memory" : "");
	put(table, "#%12s %13s %13s %s %9s\n", "size (B)", "count", "time (us)",
	    columns[plan->measure], "wrong");
}

static void table_row(FILE *table, const struct bench_case *c, const struct bench_result *result)
{
	put(table, "%13zu %13zu %13.2f", c->bytes, c->count, result->time_us);
	if (c->plan->measure == BENCH_TIME)
		put(table, " %13.3f %13.3f", algorithm_bandwidth(c, result),
		    bus_bandwidth(c, result));
	else if (c->plan->measure == BENCH_OVERLAP)
		put(table, " %13.2f %13.2f %13.2f", result->post_us, result->wait_us,
		    100 * ratio(result->wait_us, result->time_us));
	else if (c->plan->measure == BENCH_MEMORY)
		put(table, " %13.2f", result->extra_bytes / 0x1p20);
	else
		put(table, " %13.3f", 100 * result->cpu_share);
	put(table, " %9zu\n", result->wrong);
}

/* Every string here comes from a fixed table, so none needs escaping. */
static void json_heading(FILE *json, const struct bench_plan *plan,
			 const struct bench_library *library)
{
	put(json, "{\"library\": \"%s\", \"ranks\": %d, \"measure\": \"%s\",\n", library->name,
	    library->size, bench_measures[plan->measure]);
	put(json,
	    " \"type\": \"%s\", \"reduction\": \"%s\", \"root\": %d, \"algorithm\": \"%s\",\n",
	    bench_type_names[plan->type], bench_reductions[plan->op], plan->root,
	    plan->algorithm ? plan->algorithm : "auto");
	put(json, " \"memory\": \"%s\", \"in_flight\": %zu,\n \"results\": [",
	    plan->library_memory ? "library" : "malloc", plan->in_flight);
}

static void json_share(FILE *json, const char *name, const struct bench_share *share)
{
	if (share->iterations)
		put(json,
		    ", \"%s\": {\"iterations\": %zu, \"time_us\": %.4f, \"low_us\": %.4f, "
		    "\"high_us\": %.4f}",
		    name, share->iterations, share->time_us, share->low_us, share->high_us);
}

static void json_row(FILE *json, const struct bench_case *c, const struct bench_result *result)
{
	put(json, "\n  {\"collective\": \"%s\", \"bytes\": %zu, \"count\": %zu, \"parts\": %zu",
	    bench_operations[c->id].name, c->bytes, c->count, c->parts);
	put(json, ", \"in_place\": %s, \"iterations\": %zu, \"wrong\": %zu",
	    c->in_place ? "true" : "false", result->iterations, result->wrong);
	put(json, ", \"time_us\": %.4f, \"low_us\": %.4f, \"high_us\": %.4f", result->time_us,
	    result->low_us, result->high_us);
	json_share(json, "near", &result->near);
	json_share(json, "far", &result->far);
	if (c->plan->measure == BENCH_TIME)
		put(json, ", \"algbw_gbps\": %.6g, \"busbw_gbps\": %.6g}",
		    algorithm_bandwidth(c, result), bus_bandwidth(c, result));
	else if (c->plan->measure == BENCH_OVERLAP)
		put(json, ", \"post_us\": %.4f, \"wait_us\": %.4f, \"wait_share\": %.6g}",
		    result->post_us, result->wait_us, ratio(result->wait_us, result->time_us));
	else if (c->plan->measure == BENCH_MEMORY)
		put(json, ", \"extra_mib\": %.3f}", result->extra_bytes / 0x1p20);
	else
		put(json, ", \"cpu_share\": %.6g}", result->cpu_share);
}

bool bench_report_open(struct bench_report *report, const struct bench_plan *plan,
		       const struct bench_library *library)
{
	*report = (struct bench_report){.last = BENCH_OPERATIONS};
	if (library->rank != 0)
		return true;

	if (plan->json && strcmp(plan->json, "-") == 0) {
		report->json = stdout;
	} else {
		report->table = stdout;
		report->json = plan->json ? fopen(plan->json, "we") : NULL;
	}
	if (plan->json && !report->json)
		return bench_fail("cannot write '%s': %s", plan->json, strerror(errno));
	json_heading(report->json, plan, library);
	return true;
}

void bench_report_row(struct bench_report *report, const struct bench_case *c,
		      const struct bench_result *result)
{
	if (c->id != report->last) {
		put(report->table, "%s", report->rows ? "\n" : "");
		table_heading(report->table, c);
	}
	table_row(report->table, c, result);
	put(report->json, "%s", report->rows ? "," : "");
	json_row(report->json, c, result);
	report->last = c->id;
	report->rows++;
	if (report->table)
		fflush(report->table);
}

static bool finish(FILE *file)
{
	if (!file)
		return true;

	bool clean = !ferror(file);
	return (file == stdout ? fflush(file) : fclose(file)) == 0 && clean;
}

bool bench_report_close(struct bench_report *report)
{
	put(report->json, "\n ]}\n");

	bool table_written = finish(report->table), json_written = finish(report->json);
	return (table_written && json_written) ||
	       bench_fail("cannot write the results: %s", strerror(errno));
}
