/* The event loop, the signals that stop the server, and the watchdog.
 *
 * A stopped process that the others have evicted still holds its memory and perhaps the HTTP port,
 * and its supervisor has no reason to replace it. The watchdog ends it: a kernel timer that sends
 * SIGKILL, which works on a stopped process too, unless each tick of the loop postpones it. */
#include "loop.h"

#include "example.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <time.h>
#include <tutti/libuv.h>

static uv_signal_t signals[2];
static uv_timer_t ticker;
static timer_t watchdog;
static struct itimerspec watchdog_delay;
static bool stopping, ticked;

void check_uv(int result)
{
	if (result < 0)
		die("libuv failed: %s", uv_strerror(result));
}

static void on_signal(uv_signal_t *signal, int number)
{
	(void)signal, (void)number;
	stopping = true;
}

static void on_tick(uv_timer_t *timer)
{
	timer_settime(watchdog, 0, &watchdog_delay, NULL);
	ticked = true;
	uv_stop(timer->loop); /* or else UV_RUN_ONCE could go on to sleep until the next tick */
}

void loop_open(tutti_group *world, long watchdog_ms)
{
	struct sigevent fatal = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
	uv_loop_t *loop = uv_default_loop();

	if (!loop || timer_create(CLOCK_MONOTONIC, &fatal, &watchdog))
		die("cannot create the event loop and its watchdog: %s", strerror(errno));
	watchdog_delay.it_value =
		(struct timespec){watchdog_ms / 1000, watchdog_ms % 1000 * 1000000};
	check(tutti_libuv_attach(tutti_group_runtime(world), loop));
	check_uv(uv_timer_init(loop, &ticker));
	check_uv(uv_timer_start(&ticker, on_tick, 0, TICK_MS));
	for (int i = 0; i < 2; i++) {
		check_uv(uv_signal_init(loop, &signals[i]));
		check_uv(uv_signal_start(&signals[i], on_signal, i ? SIGINT : SIGTERM));
	}
	signal(SIGPIPE, SIG_IGN);
}

static void close_handle(uv_handle_t *handle, void *arg)
{
	(void)arg;
	if (!uv_is_closing(handle))
		uv_close(handle, NULL);
}

void loop_close(tutti_group *world)
{
	timer_delete(watchdog);
	check(tutti_runtime_detach(tutti_group_runtime(world)));
	uv_walk(uv_default_loop(), close_handle, NULL);
	uv_run(uv_default_loop(), UV_RUN_DEFAULT);
	check_uv(uv_loop_close(uv_default_loop()));
}

static void on_done(tutti_future *future, void *done)
{
	(void)future;
	*(bool *)done = true;
}

tutti_status loop_await(tutti_future *future)
{
	bool done = false;

	check(tutti_on_done(future, on_done, &done));
	while (!done)
		uv_run(uv_default_loop(), UV_RUN_ONCE);
	return tutti_await(future);
}

void loop_idle(bool (*is_ready)(void *arg), void *arg)
{
	for (ticked = false; !ticked && !is_ready(arg);)
		uv_run(uv_default_loop(), UV_RUN_ONCE);
}

bool loop_is_stopping(void)
{
	return stopping;
}
