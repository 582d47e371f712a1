/* Measures and reports each operation of a plan at each size. */
#include "tools/bench/bench.h"
#include "tools/encryption.h"

/* Below this, the untimed barriers between the calls would count for much of the encryption. */
#define ENCRYPTION_LEAST_BYTES (64 << 10)

struct sweep {
	const struct bench_plan *plan;
	const struct bench_library *library;
	struct bench_report report;
	struct bench_fairness fairness;
	size_t wrong;
	double encryption_share; /* of a call's time: the most of all cases and ranks */
};

static int64_t encryption_ns(const struct bench_library *library)
{
	return library->encryption_ns ? library->encryption_ns(library->self) : 0;
}

static void note_encryption(struct sweep *sweep, const struct bench_case *c,
			    const struct bench_result *result, int64_t spent_ns)
{
	double share = (double)spent_ns / 1e3 / (double)(c->turn * c->calls) / result->time_us;

	if (c->bytes >= ENCRYPTION_LEAST_BYTES && sweep->plan->measure == BENCH_TIME &&
	    bench_compute_us(c) == 0 && share > sweep->encryption_share)
		sweep->encryption_share = share;
}

static bool report_encryption(struct sweep *sweep)
{
	const struct bench_library *library = sweep->library;
	double *share = &sweep->encryption_share;

	if (library->encryption_ns && !library->combine(library->self, share, 1, TUTTI_MAX))
		return false;
	if (sweep->report.table && *share >= ENCRYPTION_LIMITS_FROM)
		fprintf(sweep->report.table,
			"\nEncryption limits the speed, and takes up to %.0f%% of the time. %s\n",
			100 * (*share < 1 ? *share : 1), ENCRYPTION_ADVICE);
	return true;
}

static bool run_case(struct sweep *sweep, enum bench_id id, size_t bytes)
{
	if (!bench_await_turn(&sweep->fairness, BENCH_BEFORE_CASE))
		return false;

	struct bench_case *c = bench_case_open(sweep->plan, sweep->library, id, bytes);
	struct bench_result result;

	if (!c)
		return false;

	int64_t before_ns = encryption_ns(sweep->library);
	bool ok = bench_measure(c, &sweep->fairness, &result);
	if (ok) {
		note_encryption(sweep, c, &result, encryption_ns(sweep->library) - before_ns);
		bench_report_row(&sweep->report, c, &result);
		sweep->wrong += result.wrong;
	}
	bench_case_close(c);
	return ok;
}

static bool run_operation(struct sweep *sweep, enum bench_id id)
{
	const struct bench_plan *plan = sweep->plan;
	size_t last = SIZE_MAX;

	for (size_t i = 0; i < plan->size_count; i++) {
		size_t bytes = bench_case_bytes(plan, id, sweep->library->size, plan->sizes[i]);

		/* Neighbouring sizes can round to the same one. */
		if (bytes != last && !run_case(sweep, id, bytes))
			return false;
		last = bytes;
	}
	return true;
}

static bool count_ranks(const struct bench_library *library)
{
	double count = 1;

	return library->combine(library->self, &count, 1, TUTTI_SUM) &&
	       (count == library->size || bench_fail("%d ranks count %g", library->size, count));
}

static bool run_plan(struct sweep *sweep)
{
	const struct bench_plan *plan = sweep->plan;
	bool ok = bench_fairness_open(&sweep->fairness, plan, sweep->library);

	for (enum bench_id id = 0; ok && id < BENCH_OPERATIONS; id++)
		ok = !plan->wanted[id] || run_operation(sweep, id);
	ok = ok && report_encryption(sweep);
	/* Wait for one more turn, since finalizing would disturb other measurements. */
	ok = ok && bench_await_turn(&sweep->fairness, BENCH_BEFORE_CASE);
	bench_fairness_close(&sweep->fairness);
	return ok;
}

static bool fits_world(const struct bench_plan *plan, int ranks)
{
	if (plan->root >= ranks)
		return bench_fail("--root is %d, but the ranks are 0 to %d", plan->root, ranks - 1);
	if (plan->measure == BENCH_IDLE && ranks == 1)
		return bench_fail("--measure idle needs a peer to wait for; try -n 2");
	return true;
}

enum bench_outcome bench_sweep(const struct bench_plan *plan, const struct bench_library *library)
{
	struct sweep sweep = {.plan = plan, .library = library};

	if (!fits_world(plan, library->size) || !bench_report_open(&sweep.report, plan, library))
		return BENCH_FAILED;

	bool ok = plan->measure == BENCH_START ? count_ranks(library) : run_plan(&sweep);
	if (!bench_report_close(&sweep.report) || !ok)
		return BENCH_FAILED;
	if (sweep.wrong && library->rank == 0)
		bench_fail("%zu elements were wrong", sweep.wrong);
	return sweep.wrong ? BENCH_WRONG : BENCH_RIGHT;
}
