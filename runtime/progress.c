/* Drives the loop for each of its owners: a caller, the embedder and the progress thread. See
 * progress.h for the states and their transitions. */
#include "runtime/progress.h"

#include "runtime/future/callbacks.h"
#include "runtime/future/future.h"
#include "runtime/loop/copy_batch.h"

#include <sched.h>
#include <sys/param.h>

#define SPIN_BEFORE_YIELD (10 * MICROSECOND) /* longer than a small exchange over TCP */
#define YIELD_DOUBLINGS 4                    /* the longest time between yields is 160 us */
#define LONG_SPINS 3 /* fruitless long spins, after which waits sleep early again */
#define EVENT_POLL_PERIOD (20 * MICROSECOND) /* between system calls for events, while idle */
#define IDLE_POLL_PERIOD (200 * MICROSECOND) /* polls take frames away from a post's fast path */
#define TEST_PASSES 4                        /* polls in one tutti_test */
#define TIGHT_TEST_GAP (2 * MICROSECOND)     /* tests this close together count as a spin */
#define BATCHING_WAITS 16 /* lone waits, after which copies stay under the lock again */
#define CONTENDED_POLLS 64
#define CONTENDED_YIELDS 16 /* how long a spin lets others take the lock */

#define DISPATCH_SLICE (100 * MICROSECOND) /* the time for which one dispatch may do work */
#define DISPATCH_SPIN (50 * MICROSECOND)   /* after a post; long enough for a peer to wake up */
#define DISPATCH_MISSES 4                  /* after this many fruitless spins in a row, */
#define DISPATCH_RETRY 16                  /* only one dispatch in this many spins */

#define STANDBY_ROUNDS 4 /* periods without an API call, after which the thread sleeps */

struct spin {
	int64_t idle_limit; /* the spin ends when nothing has happened for this long */
	int64_t deadline;
	int64_t idle_since; /* 0 until the clock has been read since the last work */
	int64_t yielded_at;
	unsigned idle_polls;
	bool polls_events, yields;
	const tutti_future *awaited; /* NULL for the progress thread, which has no batch */
	struct copy_batch *batch;    /* storage for the caller's batch */
	bool batch_is_open;
};

/* Handles ready descriptors and timers, unless the last poll was within `period`. It does nothing
 * while a thread is asleep on the loop, since it could consume the event meant to wake it. */
static bool poll_events(tutti_runtime *runtime, int64_t now, int64_t period)
{
	if (runtime->state == PROGRESS_ASLEEP || now - runtime->events_polled_at < period)
		return false;
	runtime->events_polled_at = now;
	return loop_poll_events(&runtime->loop);
}

static bool poll_events_now(tutti_runtime *runtime)
{
	return poll_events(runtime, loop_now(&runtime->loop), 0);
}

static int64_t yield(tutti_runtime *runtime, int64_t now)
{
	return oversubscription_yield(&runtime->oversubscription, &runtime->loop, now,
				      &runtime->lock);
}

/* A yield hides the arrival of a frame for a microsecond or two. So while yields find no other
 * thread to run, they become rarer. */
static int64_t yield_period(const tutti_runtime *runtime)
{
	return SPIN_BEFORE_YIELD << MIN(runtime->oversubscription.lone_yields, YIELD_DOUBLINGS);
}

NOINLINE static void yield_to_contenders(tutti_runtime *runtime)
{
	runtime_unlock(runtime);
	for (int i = 0; i < CONTENDED_POLLS && runtime->lock.contenders; i++)
		relax();
	for (int i = 0; i < CONTENDED_YIELDS && runtime->lock.contenders; i++)
		sched_yield();
	runtime_lock(runtime);
}

/* Called before a spin ends, or does anything that may take long. */
static inline void close_batch(tutti_runtime *runtime, struct spin *spin)
{
	if (UNLIKELY(spin->batch_is_open))
		copy_batch_close(&runtime->loop, spin->batch);
	spin->batch_is_open = false;
}

/* The slow part of spin_once, which reads the clock. */
NOINLINE static bool spin_check_clock(tutti_runtime *runtime, struct spin *spin, bool busy)
{
	int64_t now = loop_now(&runtime->loop);

	if (!spin->idle_since)
		spin->idle_since = now;
	if (runtime->embedded)
		runtime_request_dispatch(runtime);

	int64_t idle = busy ? 0 : now - spin->idle_since;
	if (spin->polls_events)
		busy |= poll_events(runtime, now,
				    idle > SPIN_BEFORE_YIELD ? EVENT_POLL_PERIOD : STANDBY_PERIOD);
	if (busy)
		spin->idle_since = 0;
	else if (idle >= spin->idle_limit || runtime->phase == RUNTIME_BOOTSTRAPPING)
		return false;
	else if (now < runtime->oversubscription.no_yield_until)
		return idle < SPIN_BEFORE_YIELD && now < spin->deadline;
	else if (spin->yields && (runtime->oversubscription.present ||
				  MIN(idle, now - spin->yielded_at) > yield_period(runtime))) {
		close_batch(runtime, spin);
		spin->idle_since += yield(runtime, spin->yielded_at = now);
	}
	return now < spin->deadline;
}

/* Polls, and makes this thread's large copies with the lock released. Without a progress thread,
 * the owner may have fallen asleep meanwhile. */
NOINLINE static bool poll_with_batch(tutti_runtime *runtime, struct spin *spin)
{
	struct loop *loop = &runtime->loop;
	const tutti_future *awaited = spin->awaited;

	if (!spin->batch_is_open)
		copy_batch_open(loop, spin->batch,
				future_pending(awaited) && awaited->class->group_id
					? awaited->class->group_id(awaited)
					: NO_GROUP);
	spin->batch_is_open = true;
	loop->batch = spin->batch;

	bool busy = loop_poll(loop);
	loop->batch = NULL;
	busy |= copy_batch_run(loop, spin->batch, &runtime->lock);
	if (busy && runtime->state == PROGRESS_ASLEEP && !runtime->threaded)
		loop_wake(loop);
	return busy;
}

/* Polls once. Returns false when it is time to stop spinning. */
static inline bool spin_once(tutti_runtime *runtime, struct spin *spin)
{
	bool busy = UNLIKELY(runtime->batching_waits || spin->batch_is_open) && spin->awaited
			    ? poll_with_batch(runtime, spin)
			    : loop_poll(&runtime->loop);

	/* Relaxed: this is only a hint, and the lock orders everything else. */
	if (atomic_load_explicit(&runtime->lock.contenders, memory_order_relaxed))
		yield_to_contenders(runtime);
	if (busy) {
		spin->idle_since = spin->idle_polls = 0;
		if (++runtime->polls % BUSY_POLLS_PER_CLOCK)
			return true;
	} else if (!runtime->oversubscription.present &&
		   ++spin->idle_polls % IDLE_POLLS_PER_CLOCK) {
		relax();
		return true;
	}
	return spin_check_clock(runtime, spin, busy);
}

NOINLINE static void sleep_on_loop(tutti_runtime *runtime, int64_t deadline)
{
	struct loop *loop = &runtime->loop;
	int64_t left = deadline - loop_now(loop);

	if (left > 0 && loop_arm(loop)) {
		runtime->state = PROGRESS_ASLEEP;
		runtime_unlock(runtime);
		loop_block(loop, deadline == NEVER ? -1 : left);
		runtime_lock(runtime);
		runtime->state = PROGRESS_AWAKE;
	}
	loop_disarm(loop);
	poll_events_now(runtime);
}

/* Callers. */

static inline bool wait_runs_callbacks(const tutti_runtime *runtime)
{
	return runtime->callback_policy != CALLBACKS_CONFINED &&
	       !runtime_attached_elsewhere(runtime);
}

static inline bool has_callbacks_for_wait(const tutti_runtime *runtime)
{
	return runtime_has_callbacks(runtime) && wait_runs_callbacks(runtime);
}

static inline bool wait_is_over(const tutti_runtime *runtime, const tutti_future *future)
{
	return !future_pending(future) && (!future->callbacks || !wait_runs_callbacks(runtime));
}

/* Owns the loop until the wait is over. If there is a progress thread, only that thread may sleep
 * on the loop, so this also returns when the spin ends. Returns the time since which a spin had
 * been idle when it first gave up, or 0 if none did. */
static int64_t drive_as_caller(tutti_runtime *runtime, tutti_future *future, int64_t deadline,
			       int64_t idle_limit)
{
	int64_t idle_since = 0;
	struct copy_batch batch;
	struct spin spin = {.idle_limit = idle_limit,
			    .deadline = deadline,
			    .polls_events = !runtime->threaded,
			    .yields = true,
			    .awaited = future,
			    .batch = &batch};

	runtime->batching_waits -= runtime->batching_waits && !runtime->assistants;
	runtime->owner = OWNED_BY_CALLER;
	runtime->next_owner = runtime->embedded ? OWNED_BY_EMBEDDER : OWNED_BY_NOBODY;
	if (!runtime->threaded)
		loop_disarm(&runtime->loop);
	for (;;) {
		if (has_callbacks_for_wait(runtime)) {
			close_batch(runtime, &spin);
			callbacks_run(runtime);
		}
		if (wait_is_over(runtime, future))
			break;
		if (spin_once(runtime, &spin) || wait_is_over(runtime, future))
			continue;
		close_batch(runtime, &spin);
		idle_since = idle_since ? idle_since : spin.idle_since;
		if (runtime->threaded || loop_now(&runtime->loop) >= deadline)
			break;
		if (!has_callbacks_for_wait(runtime))
			sleep_on_loop(runtime, deadline);
		spin.idle_limit = SPIN_UNATTENDED;
		spin.idle_since = 0;
	}
	close_batch(runtime, &spin);
	runtime->owner = runtime->next_owner;
	if (runtime->sleepers && runtime->threaded)
		runtime_hand_over(runtime, OWNED_BY_THREAD);
	else if (runtime->sleepers)
		condition_wake(&runtime->changed);
	return idle_since;
}

/* Spins beside the caller that owns the loop, so that both cores move data. Returns true if that
 * caller has left, and this one should take over. */
NOINLINE static bool assist(tutti_runtime *runtime, tutti_future *future, int64_t deadline,
			    int64_t idle_limit)
{
	struct copy_batch batch;
	struct spin spin = {.idle_limit = idle_limit,
			    .deadline = deadline,
			    .yields = true,
			    .awaited = future,
			    .batch = &batch};
	bool spins = true;

	runtime->assistants++;
	runtime->batching_waits = BATCHING_WAITS;
	/* A busy owner never yields, so it would not notice that a core has become free. */
	while (progress_yield(runtime) && runtime->oversubscription.present < OVERSUBSCRIBED_YIELDS)
		continue;
	while (spins && runtime->owner == OWNED_BY_CALLER && future_pending(future) &&
	       !runtime->oversubscription.present && !has_callbacks_for_wait(runtime))
		spins = spin_once(runtime, &spin);
	close_batch(runtime, &spin);
	runtime->assistants--;
	return spins && runtime->owner != OWNED_BY_CALLER;
}

NOINLINE static void sleep_while_others_drive(tutti_runtime *runtime, int64_t deadline)
{
	if (runtime->threaded)
		runtime_hand_over(runtime, OWNED_BY_THREAD);
	runtime_alert(runtime);
	runtime->sleepers++;
	condition_wait(&runtime->changed, &runtime->lock, deadline);
	runtime->sleepers--;
}

/* A wait that has slept shows whether a longer spin would have saved its wake-up. */
static void learn_from_sleep(tutti_runtime *runtime, const tutti_future *future, int64_t idle_since)
{
	int64_t idle = loop_now(&runtime->loop) - idle_since;

	if (idle >= (future_pending(future) ? SPIN_WAITING : SPIN_LEARNED))
		runtime->long_spins -= runtime->long_spins > 0;
	else if (!future_pending(future))
		runtime->long_spins = LONG_SPINS;
}

void progress_wait(tutti_runtime *runtime, tutti_future *future, int64_t deadline)
{
	bool spins_long = runtime->long_spins && !runtime->oversubscription.present;
	int64_t idle_limit = spins_long ? SPIN_LEARNED : SPIN_WAITING, idle_since = 0;

	future->waiters++;
	for (bool first = runtime->owner != OWNED_BY_CALLER ||
			  assist(runtime, future, deadline, idle_limit);
	     ; first = false) {
		if (first)
			idle_since = drive_as_caller(runtime, future, deadline, idle_limit);
		else if (runtime->owner != OWNED_BY_CALLER && !runtime->threaded)
			drive_as_caller(runtime, future, deadline, SPIN_UNATTENDED);
		else if (has_callbacks_for_wait(runtime))
			callbacks_run(runtime);
		if (wait_is_over(runtime, future) || loop_now(&runtime->loop) >= deadline)
			break;
		if (!has_callbacks_for_wait(runtime) &&
		    (runtime->threaded || runtime->owner == OWNED_BY_CALLER))
			sleep_while_others_drive(runtime, deadline);
	}
	future->waiters--;
	if (UNLIKELY(idle_since))
		learn_from_sleep(runtime, future, idle_since);
}

NOINLINE void progress_test(tutti_runtime *runtime, const tutti_future *future)
{
	int64_t now = loop_now(&runtime->loop);
	bool busy = !runtime->threaded && poll_events(runtime, now, EVENT_POLL_PERIOD);

	for (int i = 0; i < TEST_PASSES && future_pending(future) && loop_poll(&runtime->loop); i++)
		busy = true;
	/* A caller that tests in a tight loop is spinning, so it yields as often as a wait does. */
	if (!busy && now - runtime->tested_at < TIGHT_TEST_GAP &&
	    (runtime->oversubscription.present || ++runtime->polls % IDLE_POLLS_PER_CLOCK == 0))
		yield(runtime, now);
	else if (runtime->lock.contenders)
		yield_to_contenders(runtime);
	if (runtime->phase != RUNTIME_CLOSED) /* another thread may have finalized meanwhile */
		runtime->tested_at = loop_now(&runtime->loop);
}

NOINLINE void progress_poll_idle(tutti_runtime *runtime)
{
	int64_t now = loop_now(&runtime->loop);

	if (now - runtime->idle_polled_at < IDLE_POLL_PERIOD)
		return;
	runtime->idle_polled_at = now;
	if (!runtime->threaded)
		poll_events(runtime, now, STANDBY_PERIOD);
	loop_poll(&runtime->loop);
}

bool progress_yield(tutti_runtime *runtime)
{
	int64_t now = runtime->oversubscription.present ? loop_now(&runtime->loop) : 0;

	if (!now || now < runtime->oversubscription.no_yield_until)
		return false;
	yield(runtime, now);
	return true;
}

/* The embedder. */

/* Polls until the loop is idle or the time slice is over. Returns true if work may be left. */
static bool poll_for_slice(tutti_runtime *runtime, int64_t deadline)
{
	struct loop *loop = &runtime->loop;
	int64_t start = loop_now(loop);

	if (runtime->state == PROGRESS_ASLEEP)
		return false;
	loop_disarm(loop);

	bool had_events = poll_events(runtime, start, 0);
	deadline = MIN(deadline, start + DISPATCH_SLICE);
	while (loop_poll(loop))
		if (loop_now(loop) > deadline)
			return true;
	/* One poll handles a limited number of events, so only an empty one shows the end. */
	return had_events && (loop_now(loop) > deadline || poll_events(runtime, start, 0));
}

/* Spins briefly. Returns true once a callback is due or nothing is pending. */
static bool spin_for_result(tutti_runtime *runtime, int64_t deadline)
{
	struct loop *loop = &runtime->loop;

	deadline = MIN(deadline, loop_now(loop) + DISPATCH_SPIN);
	while (list_empty(&runtime->due) && !list_empty(&runtime->pending)) {
		if (loop_now(loop) > deadline || runtime->lock.contenders)
			return false;
		if (!loop_poll(loop))
			relax();
	}
	return true;
}

void progress_dispatch(tutti_runtime *runtime, int64_t deadline)
{
	struct embedding *embedding = &runtime->embedding;
	bool work_left = !runtime->threaded && poll_for_slice(runtime, deadline);

	if (embedding->posted && runtime->embedded && !work_left) {
		unsigned misses = embedding->misses;
		bool spins = misses < DISPATCH_MISSES || misses % DISPATCH_RETRY == 0;

		if (list_empty(&runtime->due) && !list_empty(&runtime->pending))
			embedding->misses =
				spins && spin_for_result(runtime, deadline) ? 0 : misses + 1;

		/* If one operation has just ended, others may follow, so the next dispatch spins
		 * too. */
		bool pending = !list_empty(&runtime->pending);
		embedding->posted = pending && runtime_has_callbacks(runtime);

		bool needs_thread = runtime->sleepers || (pending && !embedding->posted);
		runtime_hand_over(runtime, runtime->threaded && needs_thread ? OWNED_BY_THREAD
									     : OWNED_BY_EMBEDDER);
	}
	embedding->progressed = work_left;
}

/* The progress thread. */

/* Yields once in each DISPATCH_SLICE. The embedder may be waiting for this core, and its timers
 * would otherwise be late by a whole scheduler time slice. Returns the start of the present slice.
 */
NOINLINE static int64_t share_core(tutti_runtime *runtime, int64_t start)
{
	int64_t now = loop_now(&runtime->loop);

	if (!start)
		return now;
	if (now - start < DISPATCH_SLICE || now < runtime->oversubscription.no_yield_until)
		return start;
	return now + yield(runtime, now);
}

/* Drives until the loop is idle or a caller takes over. Returns true if it did any work. */
static bool drive_as_thread(tutti_runtime *runtime)
{
	struct spin spin = {.deadline = NEVER, .polls_events = true};
	uint64_t calls = runtime->calls;
	unsigned polls = runtime->polls;
	int64_t slice_start = 0;

	do {
		if (runtime->embedded)
			slice_start = share_core(runtime, slice_start);
		if (runtime_has_callbacks_for_thread(runtime))
			callbacks_run(runtime);
		if (runtime->embedded &&
		    (runtime->embedding.progressed || !list_empty(&runtime->due)))
			runtime_alert(runtime);

		bool owns = runtime->owner == OWNED_BY_THREAD;
		if (runtime->owner == OWNED_BY_CALLER || (!owns && runtime->calls != calls))
			break;

		bool expects_more =
			(owns || runtime->polls != polls) && !list_empty(&runtime->pending);
		spin.idle_limit = expects_more ? SPIN_UNATTENDED : 0;
		spin.yields = owns && runtime->oversubscription.present;
	} while (runtime->phase != RUNTIME_STOPPING && spin_once(runtime, &spin));
	return runtime->polls != polls;
}

/* After a period without calls, the next one is short, so that the thread soon sleeps. */
static int64_t next_standby_period(tutti_runtime *runtime, bool called)
{
	if (!runtime->elastic)
		return MAX(called ? runtime->standby_period : 0, STANDBY_PERIOD);
	if (runtime->loop.has_new_watch)
		runtime->short_periods = HANDSHAKE_PERIODS;
	runtime->loop.has_new_watch = false;
	if (!runtime->short_periods)
		return STANDBY_PERIOD;
	runtime->short_periods--;
	return HANDSHAKE_PERIOD;
}

static void stand_by(tutti_runtime *runtime, bool called)
{
	int64_t period = next_standby_period(runtime, called);

	runtime->state = PROGRESS_STANDBY;
	condition_wait(&runtime->standby, &runtime->lock, loop_now(&runtime->loop) + period);
	runtime->state = PROGRESS_AWAKE;
	poll_events_now(runtime);
}

void progress_run_thread(tutti_runtime *runtime)
{
	uint64_t calls = 0;
	unsigned quiet_rounds = 0; /* consecutive rounds without an API call */
	bool slept = false;

	while (runtime->phase != RUNTIME_STOPPING) {
		bool called = runtime->calls != calls;
		bool left_behind =
			runtime->owner != OWNED_BY_CALLER && !list_empty(&runtime->pending);

		calls = runtime->calls;
		quiet_rounds = called ? 0 : quiet_rounds + (quiet_rounds < STANDBY_ROUNDS);

		/* If a post has just woken this thread, its caller is probably about to wait. */
		bool drives = runtime->next_owner == OWNED_BY_THREAD || !(slept && called);
		bool worked = drives && drive_as_thread(runtime);
		bool work_left = !list_empty(&runtime->pending) && (worked || quiet_rounds > 0);
		bool callers_gone =
			runtime->calls == calls && (work_left || quiet_rounds == STANDBY_ROUNDS);
		bool sleeps = runtime->owner == OWNED_BY_THREAD ||
			      (runtime->owner != OWNED_BY_CALLER && callers_gone);

		if (runtime->embedded)
			runtime_alert(runtime);
		if (runtime->phase == RUNTIME_STOPPING)
			break;
		if (left_behind || (called && !slept))
			runtime->standby_period =
				left_behind ? 0
					    : MIN(MAX(2 * runtime->standby_period, STANDBY_PERIOD),
						  LONGEST_STANDBY_PERIOD);
		slept = sleeps && !runtime_has_callbacks_for_thread(runtime);
		if (slept)
			sleep_on_loop(runtime, NEVER);
		else if (!sleeps)
			stand_by(runtime, called);
	}
}
