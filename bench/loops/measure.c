/* Measures an allreduce between two ranks from inside libuv, and prints the figures as JSON. Run it
 * through `./dev bench loops`.
 *
 *	measure latency WAY   times from a post to its callback, and the CPU used by a wait
 *	measure timer WAY     how late a 1 ms timer is beside large allreduces, and without them */
#include "bench/loops/library.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define MILLISECOND 1000000L /* times are in nanoseconds */
#define SECOND (1000 * MILLISECOND)
#define PAUSE (10 * MILLISECOND) /* after which every thread is asleep */

enum {
	CHAINED = 500, /* sums, after as many to warm up */
	SPACED = 100,
	LARGE_COUNT = (256 << 20) / sizeof(float),
	TICKS = 2000,  /* at least */
	REST_MS = 150, /* so that under chrt, the kernel need not throttle it */
	SAMPLES_MAX = 1 << 16,
};

static uv_loop_t loop;
static int rank;
static int64_t samples[SAMPLES_MAX];
static size_t sample_count;

void give_up(const char *why)
{
	fprintf(stderr, "measure: %s\n", why);
	exit(EXIT_FAILURE);
}

static int64_t clock_reading(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * SECOND + time.tv_nsec;
}

static int64_t now(void)
{
	return clock_reading(CLOCK_MONOTONIC);
}

/* A time shortly ahead, the same on both ranks, which share a clock. */
static int64_t common_start(void)
{
	int64_t start = now() + PAUSE;

	library_max(&start, 1);
	return start;
}

static void record(int64_t sample)
{
	if (sample_count < SAMPLES_MAX)
		samples[sample_count++] = sample;
}

static void report(const char *name, double value)
{
	static bool begun;

	if (rank == 0)
		printf("%s\"%s\": %.3f", begun ? ", " : "{", name, value);
	begun = true;
}

static int compare(const void *a, const void *b)
{
	return (*(const int64_t *)a > *(const int64_t *)b) -
	       (*(const int64_t *)a < *(const int64_t *)b);
}

static int64_t percentile(size_t percent)
{
	qsort(samples, sample_count, sizeof(*samples), compare);
	return samples[sample_count * percent / 100];
}

/* An alarm in the loop. libuv's own timers round to a millisecond, which would hide the figures. */

static struct {
	uv_poll_t poll;
	int fd;
	void (*ring)(void);
} alarm_clock;

static void on_alarm(uv_poll_t *poll, int status, int events)
{
	(void)status, (void)events;
	uv_poll_stop(poll);
	alarm_clock.ring();
}

static void set_alarm(int64_t at, void (*ring)(void))
{
	struct itimerspec when = {.it_value = {at / SECOND, at % SECOND}};

	alarm_clock.ring = ring;
	timerfd_settime(alarm_clock.fd, TFD_TIMER_ABSTIME, &when, NULL);
	uv_poll_start(&alarm_clock.poll, UV_READABLE, on_alarm);
}

/* Small sums. */

static struct series {
	size_t count;
	int64_t next, period; /* with no period, each is posted by the last one's callback */
	int64_t posted_at;
	float value;
} series;

static void post_small(void);

static void on_small(void)
{
	record(now() - series.posted_at);
	if (series.value != (float)(2 * sample_count - 1))
		give_up("a sum is wrong");
	if (sample_count < series.count && series.period)
		set_alarm(series.next += series.period, post_small);
	else if (sample_count < series.count)
		post_small();
}

static void post_small(void)
{
	series.value = (float)(sample_count + (size_t)rank);
	series.posted_at = now();
	library_sum(&series.value, 1, on_small);
}

static void run_series(size_t count, int64_t start, int64_t period)
{
	sample_count = 0;
	series = (struct series){.count = count, .next = start, .period = period};
	set_alarm(start, post_small);
	uv_run(&loop, UV_RUN_DEFAULT);
}

/* Each sum counts with its slower rank's time. */
static double median_us(size_t count, int64_t period)
{
	run_series(count, common_start(), period);
	library_max(samples, sample_count);
	return (double)percentile(50) / 1e3;
}

static void measure_latency(void)
{
	median_us(CHAINED, 0);
	report("chained", median_us(CHAINED, 0));
	report("spaced", median_us(SPACED, PAUSE));

	int64_t start = common_start(), cpu = clock_reading(CLOCK_PROCESS_CPUTIME_ID);
	run_series(1, start + rank * SECOND, 0);
	cpu = clock_reading(CLOCK_PROCESS_CPUTIME_ID) - cpu;
	report("cpu", 100.0 * (double)cpu / (double)samples[0]);
}

/* A timer beside large sums. */

static int64_t tick_due;
static bool summing;

/* Ticks that a delay has swallowed count too, each with its own lateness. */
static void on_tick(void)
{
	for (int64_t time = now(); tick_due <= time; tick_due += MILLISECOND)
		record(time - tick_due);
	if (summing)
		set_alarm(tick_due, on_tick);
}

static void on_large(void)
{
	summing = false;
}

static void start_ticking(void)
{
	summing = true;
	set_alarm(tick_due = now() + MILLISECOND, on_tick);
}

static void report_lateness(const char *name)
{
	int64_t late = percentile(99);

	library_max(&late, 1);
	report(name, (double)late / 1e3);
	sample_count = 0;
}

static void measure_timer(void)
{
	float *values = malloc(LARGE_COUNT * sizeof(*values));
	int64_t sums = 0, spent = 0;

	if (!values)
		give_up("out of memory");
	for (start_ticking(); sample_count < TICKS;)
		uv_run(&loop, UV_RUN_ONCE);
	uv_poll_stop(&alarm_clock.poll);
	report_lateness("idle");

	for (int64_t more = 1; more; sums++) {
		for (size_t i = 0; i < LARGE_COUNT; i++)
			values[i] = (float)(i % 1000 + (size_t)rank);
		uv_sleep(REST_MS);
		common_start();
		spent -= now();
		start_ticking();
		library_sum(values, LARGE_COUNT, on_large);
		uv_run(&loop, UV_RUN_DEFAULT);
		spent += now();
		for (size_t i = 0; i < LARGE_COUNT; i++)
			if (values[i] != (float)(i % 1000 * 2 + 1))
				give_up("a sum is wrong");
		more = sample_count < TICKS;
		library_max(&more, 1);
	}
	report_lateness("beside");
	report("allreduce", (double)spent / (double)sums / 1e6);
	free(values);
}

int main(int argc, char **argv)
{
	if (argc != 3)
		give_up("give `latency` or `timer`, and a way");
	alarm_clock.fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK);
	if (uv_loop_init(&loop) || uv_poll_init(&loop, &alarm_clock.poll, alarm_clock.fd))
		give_up("cannot make the loop");
	rank = library_open(&loop, argv[2]);
	if (strcmp(argv[1], "timer") == 0)
		measure_timer();
	else
		measure_latency();
	if (rank == 0)
		puts("}");
	library_close();
	return 0;
}
