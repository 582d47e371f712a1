/* The clock and the back-off that the kinds of public store share. */
#include "net/store/store_backend.h"

#include "runtime/base/units.h"

#include <time.h>

#define PAUSE_SHARE 8 /* of the time waited so far */
#define PAUSE_MIN (100 * MICROSECOND)
#define PAUSE_MAX (100 * MILLISECOND)

int64_t store_clock(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

bool store_pause(const struct store_call *call)
{
	int64_t now = store_clock(), pause = PAUSE_MIN + (now - call->started_at) / PAUSE_SHARE;

	if (now >= call->deadline)
		return false;
	nanosleep(&(struct timespec){.tv_nsec = pause < PAUSE_MAX ? pause : PAUSE_MAX}, NULL);
	return true;
}
