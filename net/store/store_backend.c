/* The back-off that the kinds of public store share. */
#include "net/store/store_backend.h"

#include "runtime/loop/loop.h"

#include <time.h>

#define PAUSE_SHARE 8 /* of the time waited so far */
#define PAUSE_MIN (100 * MICROSECOND)
#define PAUSE_MAX (100 * MILLISECOND)

bool store_pause(const struct store_call *call)
{
	int64_t now = loop_now(NULL), pause = PAUSE_MIN + (now - call->started_at) / PAUSE_SHARE;

	if (now >= call->deadline)
		return false;
	nanosleep(&(struct timespec){.tv_nsec = pause < PAUSE_MAX ? pause : PAUSE_MAX}, NULL);
	return true;
}
