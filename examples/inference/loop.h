/* The process's one thread runs libuv's default loop whenever it waits for Tutti. So HTTP is served
 * during every collective and every recovery, and nothing needs a lock. */
#ifndef LOOP_H
#define LOOP_H

#include <tutti/tutti.h>

enum {
	TICK_MS = 100
};

/* From now on, the kernel kills this process if the loop does not run for `watchdog_ms`. */
void loop_open(tutti_group *world, long watchdog_ms);
void loop_close(tutti_group *world);

/* Like tutti_await, but runs the loop at least once, and until the future is done. */
tutti_status loop_await(tutti_future *future);

/* Runs the loop until `is_ready` returns true, or until the next tick. */
void loop_idle(bool (*is_ready)(void *arg), void *arg);

/* Whether SIGINT or SIGTERM has arrived. */
bool loop_is_stopping(void);

/* Dies with libuv's message if `result` is an error. */
void check_uv(int result);

#endif
