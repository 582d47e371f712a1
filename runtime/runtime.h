/* A runtime is one event loop, the futures that live on it, and one lock that guards both. Unless
 * its comment says otherwise, every internal function of the library is called with that lock held.
 *
 * This module holds the state, and wakes the loop's owner. progress.h explains who that is. */
#ifndef RUNTIME_RUNTIME_H
#define RUNTIME_RUNTIME_H

#include "runtime/base/lock.h"
#include "runtime/base/memory.h"
#include "runtime/loop/loop.h"
#include "runtime/oversubscription.h"
#include "runtime/tuning.h"

#include <pthread.h>
#include <tutti/adapter.h>

/* A runtime passes through these in order, and may skip some. */
enum runtime_phase {
	RUNTIME_BOOTSTRAPPING, /* init waits only for descriptors, so spinning is useless */
	RUNTIME_RUNNING,
	RUNTIME_CLOSING,  /* finalize aborts what is left, and no new work may start */
	RUNTIME_STOPPING, /* the progress thread has been told to exit */
	RUNTIME_CLOSED    /* the loop is gone; releasing the last future frees the runtime */
};

/* Who is responsible for driving the loop. progress.h has the diagram of these two enums. */
enum loop_owner {
	OWNED_BY_NOBODY,
	OWNED_BY_CALLER,  /* an application thread inside a wait */
	OWNED_BY_THREAD,  /* the progress thread */
	OWNED_BY_EMBEDDER /* the application's event loop, which calls tutti_runtime_dispatch */
};

/* The state of the progress thread, or without that thread, of the caller that owns the loop. */
enum progress_state {
	PROGRESS_AWAKE,   /* polling or spinning */
	PROGRESS_STANDBY, /* in a short timed wait on `standby`; only the progress thread */
	PROGRESS_ASLEEP   /* in loop_block, until an event or a loop_wake */
};

/* Where the application's callbacks may run. Dispatch and finalize may always run them. */
enum callback_policy {
	CALLBACKS_ANYWHERE,   /* also in waits, and on the progress thread unless embedded */
	CALLBACKS_IN_CALLERS, /* also in waits */
	CALLBACKS_CONFINED    /* nowhere else */
};

/* The link to the application's event loop, which is called the embedder. See embed.c. */
struct embedding {
	int eventfd;     /* written to ask for a dispatch, or -1 */
	int fd;          /* the descriptor that tutti_runtime_fd returns, or -1 */
	bool signalled;  /* `eventfd` has been written and not yet read */
	bool posted;     /* work has started that no dispatch has spun for yet */
	bool progressed; /* a future has finished since the last dispatch, or that left work over */
	bool busy;       /* the value of tutti_runtime_busy that the embedder last saw */
	unsigned misses; /* consecutive dispatches in which posted work did not finish */
	uint64_t dispatches;
	tutti_adapter adapter;
	void *state;      /* returned by adapter.start; NULL if no adapter is attached */
	pthread_t thread; /* the thread that attached the adapter */
};

/* Work that has been posted but not started, because a wait can often finish it much more cheaply
 * than starting it would be. While there is any, `source` is the loop's first source, and polling
 * it starts all of the work. So the delay is bounded. */
struct deferred {
	struct source source;
	struct list work; /* in the order of posting */
	unsigned count;
	/* Finishes as much of the work as it can without waiting long, until `awaited` is done. */
	void (*finish)(tutti_runtime *, const tutti_future *awaited, bool spins);
};

struct tutti_runtime {
	struct lock lock;
	struct loop loop;
	struct pool pool;
	enum runtime_phase phase;
	bool threaded; /* there is a progress thread */
	bool embedded; /* the application's event loop watches tutti_runtime_fd */
	bool elastic;  /* a process may connect at any time, and should be answered quickly */

	/* Each future is in one of these lists until its last reference is dropped. */
	struct list pending, finished;
	struct list aborting; /* pending compositions, while an abort passes down to their inputs */

	struct deferred deferred;

	struct list due;    /* callbacks that are ready to run */
	tutti_future *step; /* the tutti_then whose `next` function is running, or NULL */
	bool calling;       /* a thread is running callbacks, so no other thread may */
	enum callback_policy callback_policy;

	enum loop_owner owner;
	enum loop_owner next_owner; /* differs from `owner` only while that is a caller */
	enum progress_state state;
	unsigned assistants;      /* callers that poll and copy while another caller is the owner */
	unsigned sleepers;        /* callers that wait on `changed` while someone else drives */
	struct condition changed; /* wakes the sleepers */
	struct condition standby; /* wakes the progress thread from PROGRESS_STANDBY */
	pthread_t thread;

	/* Statistics that decide when to spin, poll and sleep. */
	uint64_t calls;          /* API calls that may have started or driven work */
	unsigned polls;          /* counts polls, to space out the expensive ones */
	unsigned posts;          /* operations started since the last wait */
	unsigned previous_posts; /* operations started between the last two waits */
	unsigned long_spins;     /* how many more long waits may spin for SPIN_LEARNED in vain */
	unsigned batching_waits; /* above 0 if several threads have recently waited at once */
	unsigned short_periods;  /* how many more standby periods last only HANDSHAKE_PERIOD */
	int64_t standby_period;  /* of the progress thread; 0 to start again from the shortest */
	int64_t events_polled_at, tested_at, idle_polled_at;
	struct oversubscription oversubscription;

	struct embedding embedding;
};

/* Allocates a runtime that has no loop yet, or returns NULL. Called without the lock. */
tutti_runtime *runtime_new(void);

/* Releases the lock of a closed runtime, and frees the runtime if no future is left. */
void runtime_abandon(tutti_runtime *runtime);

/* Wakes whoever has to drive the loop next, because there may be new work. */
void runtime_alert(tutti_runtime *runtime);

/* Asks the embedder for a dispatch, if there is a reason for one. */
void runtime_request_dispatch(tutti_runtime *runtime);

/* Tells an attached adapter when runtime_is_busy has changed. Called on the embedder's thread. */
void runtime_report_busy(tutti_runtime *runtime);

static inline void runtime_lock(tutti_runtime *runtime)
{
	lock_take(&runtime->lock);
}

static inline void runtime_unlock(tutti_runtime *runtime)
{
	lock_give(&runtime->lock);
}

/* Ends an API call that may have started or changed work, and releases the lock. */
static inline void runtime_leave(tutti_runtime *runtime)
{
	runtime->calls++;
	if (runtime->owner != OWNED_BY_NOBODY || runtime->state == PROGRESS_ASLEEP ||
	    !list_empty(&runtime->due))
		runtime_alert(runtime);
	runtime_unlock(runtime);
}

/* Called before anything that walks the pending operations, or must come after them. */
static inline void runtime_start_deferred(tutti_runtime *runtime)
{
	if (runtime->deferred.count)
		runtime->deferred.source.poll(&runtime->deferred.source);
}

/* Gives the loop to a new owner. If a caller is driving, this takes effect when it stops. */
static inline void runtime_hand_over(tutti_runtime *runtime, enum loop_owner owner)
{
	runtime->next_owner = owner;
	if (runtime->owner != OWNED_BY_CALLER)
		runtime->owner = owner;
}

/* Notes that a callback depends on pending work, for which no caller may ever wait. */
static inline void runtime_expect(tutti_runtime *runtime)
{
	runtime->embedding.posted = true;
	if (runtime->threaded && !runtime->embedded)
		runtime_hand_over(runtime, OWNED_BY_THREAD);
}

/* Notes a post that is large enough to overlap with computation, and so must not wait long for the
 * progress thread. */
static inline void runtime_expect_overlap(tutti_runtime *runtime)
{
	if (runtime->standby_period > STANDBY_PERIOD)
		condition_wake(&runtime->standby);
	runtime->standby_period = 0;
}

static inline bool runtime_has_waiters(const tutti_runtime *runtime)
{
	return runtime->owner == OWNED_BY_CALLER || runtime->assistants || runtime->sleepers;
}

static inline bool runtime_is_busy(const tutti_runtime *runtime)
{
	return !list_empty(&runtime->pending) || !list_empty(&runtime->due) || runtime->calling;
}

/* Whether callbacks are ready, and no thread is running them yet. */
static inline bool runtime_has_callbacks(const tutti_runtime *runtime)
{
	return !list_empty(&runtime->due) && !runtime->calling;
}

static inline bool runtime_has_callbacks_for_thread(const tutti_runtime *runtime)
{
	return runtime_has_callbacks(runtime) && runtime->callback_policy == CALLBACKS_ANYWHERE &&
	       !runtime->embedded;
}

/* Whether another thread has attached an adapter. Only that thread may then run callbacks. */
static inline bool runtime_attached_elsewhere(const tutti_runtime *runtime)
{
	return runtime->embedding.state &&
	       !pthread_equal(runtime->embedding.thread, pthread_self());
}

/* Whether the application has been waiting for each operation before it posts the next one. */
static inline bool runtime_awaits_each(const tutti_runtime *runtime)
{
	return runtime->posts == 0 && runtime->previous_posts == 1;
}

/* How many polls a post may spin for, if it should spin only when a wait is likely to follow. That
 * wait would spin anyway, and an operation is much cheaper when it ends inside the post. */
static inline unsigned runtime_spin_if_awaited(const tutti_runtime *runtime)
{
	bool spins = runtime_awaits_each(runtime) && !runtime->oversubscription.present;

	return spins ? POST_SPIN_POLLS : 0;
}

/* How many polls a post may spin for when no earlier operation is pending. Oversubscription is
 * measured by yields, which only waits make, so after many posts without a wait it is ignored. */
static inline unsigned runtime_spin_in_post(const tutti_runtime *runtime)
{
	if (runtime->posts > FLOOD_POSTS)
		return FLOOD_SPIN_POLLS;
	return runtime->oversubscription.present ? 0 : POST_SPIN_POLLS;
}

#endif
