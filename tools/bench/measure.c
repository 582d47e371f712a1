/* Defines what an iteration is, which part of it is timed, and how many there are. This code times
 * every library. docs/performance.md describes the method. */
#include "tools/bench/bench.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

enum {
	/* The warm-up has at least this many iterations, and takes a tenth of the measurement's
	 * time. */
	WARM_UP_ITERATIONS = 2,
	FEWEST_ITERATIONS = 5,
	TURNS = 6,       /* a measurement's time is divided into this many turns */
	TURN_WARM_UP = 6 /* a turn starts with an untimed warm-up of 1/6 of its length */
};

/* The figures of one iteration. All ranks keep the maximum of each, so they all stop after the same
 * iteration. */
enum figure {
	WORK_US,    /* the timed part */
	POST_US,    /* the posts before a sleep */
	CPU_US,     /* spent while a rank was late */
	ELAPSED_US, /* since the series began, untimed work included */
	BEFORE_NS,  /* a cache line's round trip, before the timed part */
	AFTER_NS,
	FIGURES
};

struct series {
	struct bench_case *c;
	struct bench_fairness *fairness;
	bool (*timed)(const struct series *series, double *figures);
	double pause_us; /* how long `timed` sleeps, if it does */
	double (*samples)[FIGURES];
	size_t length, capacity;
	size_t wrong; /* on this rank */
};

static double now_us(void)
{
	return bench_clock_us(CLOCK_MONOTONIC);
}

static void sleep_us(double us)
{
	int64_t ns = (int64_t)(us * 1e3);
	struct timespec left = {.tv_sec = ns / 1000000000, .tv_nsec = ns % 1000000000};

	while (nanosleep(&left, &left) != 0 && errno == EINTR)
		continue;
}

static bool computes(const struct bench_case *c)
{
	return c->plan->late_us > 0 || c->plan->compute_us > 0;
}

static bool post_window(const struct bench_case *c, size_t first)
{
	for (size_t call = first; call < first + c->plan->in_flight; call++) {
		if (computes(c))
			bench_compute(c, call);
		if (!bench_post(c, call))
			return false;
	}
	return true;
}

/* These functions are the timed part of an iteration. */

static bool one_at_a_time(const struct series *series, double *figures)
{
	const struct bench_case *c = series->c;
	double start = now_us();

	for (size_t call = 0; call < c->calls; call++) {
		if (computes(c))
			bench_compute(c, call);
		if (!bench_run(c, call))
			return false;
	}
	figures[WORK_US] = now_us() - start;
	return true;
}

static bool in_windows(const struct series *series, double *figures)
{
	const struct bench_case *c = series->c;
	double start = now_us();

	for (size_t call = 0; call < c->calls; call += c->plan->in_flight)
		if (!post_window(c, call) || !c->library->wait(c->library->self))
			return false;
	figures[WORK_US] = now_us() - start;
	return true;
}

static bool around_a_sleep(const struct series *series, double *figures)
{
	const struct bench_case *c = series->c;
	double start = now_us();

	if (!post_window(c, 0))
		return false;
	figures[POST_US] = now_us() - start;
	sleep_us(series->pause_us);

	start = now_us();
	bool ok = c->library->wait(c->library->self);
	figures[WORK_US] = now_us() - start;
	return ok;
}

static bool with_a_late_rank(const struct series *series, double *figures)
{
	const struct bench_library *library = series->c->library;
	bool late = library->rank == library->size - 1;
	double start = bench_clock_us(CLOCK_PROCESS_CPUTIME_ID);

	if (late)
		sleep_us(series->pause_us);

	bool ok = (series->c->plan->in_flight > 1 ? in_windows : one_at_a_time)(series, figures);
	figures[CPU_US] = late ? 0 : bench_clock_us(CLOCK_PROCESS_CPUTIME_ID) - start;
	return ok;
}

/* Iterations. */

/* A rank may fall asleep in the first barrier while another still fills its input. In the second
 * barrier all are awake, so no rank's time includes the wake-up of a peer. */
static bool line_up(const struct bench_library *library)
{
	for (int i = 0; i < 2; i++)
		if (!library->barrier(library->self))
			return false;
	return true;
}

/* The probe spins without driving the library, so a barrier first completes any work for which the
 * other rank needs this one. */
static bool probe(const struct series *series, double *round_trip_ns)
{
	const struct bench_library *library = series->c->library;

	*round_trip_ns = 0;
	if (!series->fairness->probe)
		return true;
	if (!library->barrier(library->self))
		return false;
	*round_trip_ns = bench_round_trip_ns(series->fairness, library->rank);
	return true;
}

static bool iterate(struct series *series, double began, double *figures)
{
	const struct bench_library *library = series->c->library;

	figures[POST_US] = figures[CPU_US] = 0;
	bench_case_fill(series->c);
	if (!probe(series, &figures[BEFORE_NS]) || !line_up(library) ||
	    !series->timed(series, figures) || !probe(series, &figures[AFTER_NS]))
		return false;

	figures[WORK_US] -= bench_compute_us(series->c);

	/* This exchange also delays the check, which would otherwise take a core or memory
	 * bandwidth from a rank that is still being timed. */
	figures[ELAPSED_US] = now_us() - began;
	if (!library->combine(library->self, figures, FIGURES, TUTTI_MAX))
		return false;
	series->wrong += bench_case_check(series->c);
	return true;
}

static bool make_room(struct series *series)
{
	if (series->length < series->capacity)
		return true;

	size_t capacity = 2 * series->capacity + 64;
	void *samples = realloc(series->samples, capacity * sizeof(*series->samples));
	if (!samples)
		return bench_fail("out of memory");
	series->samples = samples;
	series->capacity = capacity;
	return true;
}

/* Lets the other programs run, and then warms up again, unless an iteration is as long as a turn.
 */
static bool pass_turn(struct series *series, double warm_up_us)
{
	double figures[FIGURES] = {0};

	if (!bench_await_turn(series->fairness, BENCH_WITHIN_CASE))
		return false;
	for (double began = now_us(); figures[ELAPSED_US] < warm_up_us;)
		if (!iterate(series, began, figures))
			return false;
	return true;
}

/* Replaces the samples with at least `fewest` new ones, and goes on until `budget_us` is spent. */
static bool sample(struct series *series, size_t fewest, double budget_us)
{
	double turn_us = (double)series->c->plan->time_ms * 1e3 / TURNS;
	double began = now_us(), elapsed = 0, turn_began = 0, last_us = 0;

	series->length = 0;
	while (series->length < fewest ||
	       (elapsed < budget_us && series->length < BENCH_ITERATIONS_MAX)) {
		if (series->fairness->turns >= 0 && elapsed - turn_began >= turn_us) {
			if (!pass_turn(series, last_us < turn_us ? turn_us / TURN_WARM_UP : 0))
				return false;
			began = now_us() - elapsed;
			turn_began = elapsed;
		}
		if (!make_room(series) || !iterate(series, began, series->samples[series->length]))
			return false;
		last_us = series->samples[series->length][ELAPSED_US] - elapsed;
		elapsed = series->samples[series->length++][ELAPSED_US];
	}
	return true;
}

static bool warm_up_and_sample(struct series *series)
{
	const struct bench_plan *plan = series->c->plan;
	double budget_us = plan->iterations ? 0 : (double)plan->time_ms * 1e3;

	return sample(series, WARM_UP_ITERATIONS + plan->iterations / 10, budget_us / 10) &&
	       sample(series, plan->iterations ? plan->iterations : FEWEST_ITERATIONS, budget_us);
}

static int by_figure(const void *left, const void *right, void *figure)
{
	double a = ((const double *)left)[*(enum figure *)figure];
	double b = ((const double *)right)[*(enum figure *)figure];

	return (a > b) - (a < b);
}

/* The quartiles of a figure, the median in the middle. */
struct quartiles {
	double low, median, high;
};

static struct quartiles summarise(const struct series *series, enum figure figure, double scale)
{
	double(*samples)[FIGURES] = series->samples;
	size_t last = series->length - 1;

	qsort_r(samples, series->length, sizeof(*samples), by_figure, &figure);
	return (struct quartiles){
		.low = samples[last / 4][figure] * scale,
		.median =
			(samples[last / 2][figure] + samples[last - last / 2][figure]) / 2 * scale,
		.high = samples[last - last / 4][figure] * scale,
	};
}

static double per_call(const struct bench_case *c)
{
	/* A ping-pong's time is that of one way. */
	return (c->id == BENCH_PING_PONG ? 0.5 : 1) / (double)c->calls;
}

static struct bench_share share_of(const struct series *series, bool near)
{
	double limit = series->c->plan->near_ns, other[FIGURES];
	struct series part = *series;

	part.length = 0;
	for (size_t i = 0; limit > 0 && i < series->length; i++) {
		double *one = series->samples[i];

		if ((one[BEFORE_NS] <= limit) != near || (one[AFTER_NS] <= limit) != near)
			continue;
		memcpy(other, part.samples[part.length], sizeof(other));
		memmove(part.samples[part.length++], one, sizeof(other));
		memcpy(one, other, sizeof(other));
	}
	if (!part.length)
		return (struct bench_share){0};

	struct quartiles work = summarise(&part, WORK_US, per_call(series->c));
	return (struct bench_share){part.length, work.median, work.low, work.high};
}

static void note_time(const struct series *series, struct bench_result *result)
{
	struct quartiles work = summarise(series, WORK_US, per_call(series->c));

	result->iterations = series->length;
	result->low_us = work.low;
	result->time_us = work.median;
	result->high_us = work.high;
	result->near = share_of(series, true);
	result->far = share_of(series, false);
}

/* The measurements. */

static bool measure_time(struct series *series, struct bench_result *result)
{
	const struct bench_plan *plan = series->c->plan;
	bool posted = plan->in_flight > 1 || plan->measure == BENCH_OVERLAP;

	series->timed = posted ? in_windows : one_at_a_time;
	if (!warm_up_and_sample(series))
		return false;
	note_time(series, result);
	return true;
}

static bool measure_overlap(struct series *series, struct bench_result *result)
{
	if (!measure_time(series, result))
		return false;
	series->timed = around_a_sleep;
	series->pause_us = 2 * result->time_us / per_call(series->c);
	if (!warm_up_and_sample(series))
		return false;
	result->iterations = series->length;
	result->post_us = summarise(series, POST_US, per_call(series->c)).median;
	result->wait_us = summarise(series, WORK_US, per_call(series->c)).median;
	return true;
}

static bool measure_idle(struct series *series, struct bench_result *result)
{
	const struct bench_plan *plan = series->c->plan;

	series->timed = with_a_late_rank;
	if (!sample(series, WARM_UP_ITERATIONS, 0))
		return false;
	series->pause_us = (double)plan->time_ms * 1e3;
	if (!sample(series, plan->iterations ? plan->iterations : 1, 0))
		return false;
	note_time(series, result);
	result->cpu_share = summarise(series, CPU_US, 1 / series->pause_us).median;
	return true;
}

/* Returns the peak resident memory since the last call, in bytes, or -1. It includes shared
 * pages. */
static double take_peak(void)
{
	FILE *file = fopen("/proc/self/status", "re");
	double peak = -1;

	for (char line[256]; file && fgets(line, sizeof(line), file);)
		if (strncmp(line, "VmHWM:", 6) == 0)
			peak = strtod(line + 6, NULL) * 1024;
	if (file)
		fclose(file);
	file = fopen("/proc/self/clear_refs", "we");
	return file && (fputs("5", file) >= 0) + (fclose(file) == 0) == 2 ? peak : -1;
}

static bool measure_memory(struct series *series, struct bench_result *result)
{
	const struct bench_case *c = series->c;

	malloc_trim(0); /* returns the memory of earlier cases to the kernel */
	if (take_peak() < 0)
		return bench_fail("/proc does not tell this process's peak of memory");
	if (!measure_time(series, result))
		return false;
	result->extra_bytes = take_peak() - (double)c->buffer_bytes;
	return c->library->combine(c->library->self, &result->extra_bytes, 1, TUTTI_MAX);
}

bool bench_measure(struct bench_case *c, struct bench_fairness *fairness,
		   struct bench_result *result)
{
	static bool (*const measures[BENCH_MEASURES])(struct series *, struct bench_result *) = {
		[BENCH_TIME] = measure_time,
		[BENCH_OVERLAP] = measure_overlap,
		[BENCH_IDLE] = measure_idle,
		[BENCH_MEMORY] = measure_memory,
	};
	struct series series = {.c = c, .fairness = fairness};

	*result = (struct bench_result){0};

	bool ok = measures[c->plan->measure](&series, result);
	double wrong = (double)series.wrong;
	ok = ok && c->library->combine(c->library->self, &wrong, 1, TUTTI_SUM);
	/* The sum comes from the library under test, and must not hide what this rank saw. */
	result->wrong =
		wrong > (double)series.wrong && wrong < 0x1p63 ? (size_t)wrong : series.wrong;
	free(series.samples);
	return ok;
}
