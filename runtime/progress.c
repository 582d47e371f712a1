/* Whoever waits, drives. Handing work to another thread costs more than a small operation does, so
 * a waiting caller spins on the loop itself, yields, and only then sleeps. The progress thread
 * keeps out of its way: while callers come by, it dozes and looks in now and then, and once they
 * stay away it drives what they left and sleeps on the loop.
 *
 * When there is a progress thread, it alone talks to the poller. Callers only poll the sources. */
#include "runtime/progress.h"

#include "runtime/base/span.h"
#include "runtime/embed.h"
#include "runtime/future/callbacks.h"
#include "runtime/future/future.h"
#include "runtime/tuning.h"

#include <sched.h>
#include <signal.h>

#define DISPATCH_BURST (100 * MICROSECOND)   /* a timer may wait for two, each a pass longer */
#define TEST_PASSES 4                        /* in one tutti_test */
#define DISPATCH_SPIN (50 * MICROSECOND)     /* after a post; enough for a peer to wake up */
#define SPIN_BEFORE_YIELD (10 * MICROSECOND) /* longer than a small exchange over TCP */
#define GLANCE_PERIOD (200 * MICROSECOND)    /* what a glance reads is lost to the shortcut */
#define HARVEST_PERIOD (20 * MICROSECOND)    /* between system calls for events, while idle */
#define TIGHT_TEST_GAP (2 * MICROSECOND)     /* tests that are this close together are a spin */
#define GIVE_WAY_YIELDS 16                   /* the longest that a spinner waits for a contender */

/* The progress thread, while callers come by. A look costs them under 1%. */
#define LOOK_PERIOD MILLISECOND
#define CROWDED_LOOK_PERIOD (4 * MILLISECOND) /* 8 ranks on 2 cores lost 6 to 10% to looks */
#define LINGER_LOOKS 4 /* without a caller, before it sleeps and has to be woken by a post */

struct spin {
	int64_t patience;   /* how long to go on while nothing happens */
	int64_t until;      /* when to stop regardless */
	int64_t idle_since; /* 0 until the clock is first read in an idle spell */
	unsigned idle_polls;
	bool harvests, yields;
};

static bool harvest(tutti_runtime *runtime, int64_t now)
{
	if (runtime->asleep)
		return false; /* it would take the event that is to wake the sleeper */
	runtime->events_polled_at = now;
	return loop_poll_events(&runtime->loop);
}

static int64_t yield(tutti_runtime *runtime, int64_t now)
{
	return oversubscription_yield(&runtime->oversubscription, &runtime->loop, now,
				      &runtime->lock);
}

NOINLINE static void give_way(tutti_runtime *runtime)
{
	runtime_unlock(runtime);
	for (int i = 0; i < GIVE_WAY_YIELDS && runtime->lock.contenders; i++)
		sched_yield();
	runtime_lock(runtime);
}

/* The part of a spin that reads the clock. */
NOINLINE static bool spin_slowly(tutti_runtime *runtime, struct spin *spin, bool busy)
{
	int64_t now = loop_now(&runtime->loop);

	if (!spin->idle_since)
		spin->idle_since = now;
	if (runtime->embedded)
		host_ring(runtime);

	int64_t idle = busy ? 0 : now - spin->idle_since;
	int64_t period = idle > SPIN_BEFORE_YIELD ? HARVEST_PERIOD : LOOK_PERIOD;
	if (spin->harvests && now - runtime->events_polled_at > period)
		busy |= harvest(runtime, now);
	if (busy)
		spin->idle_since = 0;
	else if (idle >= spin->patience || runtime->bootstrapping)
		return false;
	else if (now < runtime->oversubscription.hogged_until)
		return idle < SPIN_BEFORE_YIELD && now < spin->until;
	else if (spin->yields && (runtime->oversubscription.present || idle > SPIN_BEFORE_YIELD))
		spin->idle_since += yield(runtime, now);
	return now < spin->until;
}

/* One pass. False when it is time to stop spinning. */
static inline bool spin_once(tutti_runtime *runtime, struct spin *spin)
{
	bool busy = loop_poll(&runtime->loop);

	/* Relaxed: only a hint, and the lock orders everything else. */
	if (atomic_load_explicit(&runtime->lock.contenders, memory_order_relaxed))
		give_way(runtime);
	if (busy) {
		spin->idle_since = spin->idle_polls = 0;
		if (++runtime->polls % BUSY_POLLS_PER_CLOCK)
			return true;
	} else if (!runtime->oversubscription.present &&
		   ++spin->idle_polls % IDLE_POLLS_PER_CLOCK) {
		relax();
		return true;
	}
	return spin_slowly(runtime, spin, busy);
}

NOINLINE static void sleep_on_loop(tutti_runtime *runtime, int64_t deadline)
{
	struct loop *loop = &runtime->loop;
	int64_t left = deadline - loop_now(loop);

	if (left > 0 && loop_arm(loop)) {
		runtime->asleep = true;
		runtime_unlock(runtime);
		loop_block(loop, deadline == NEVER ? -1 : left);
		runtime_lock(runtime);
		runtime->asleep = false;
	}
	loop_disarm(loop);
	harvest(runtime, loop_now(loop));
}

static inline bool may_call_back(const tutti_runtime *runtime)
{
	return callbacks_wait(runtime) && !callbacks_confined(runtime);
}

static inline bool settled(const tutti_runtime *runtime, const tutti_future *future)
{
	return !future_pending(future) && (!future->callbacks || callbacks_confined(runtime));
}

/* Drives as the one caller who does. With a progress thread, it gives up where it would sleep. */
static void drive(tutti_runtime *runtime, tutti_future *future, int64_t deadline, int64_t patience)
{
	struct spin spin = {.patience = patience,
			    .until = deadline,
			    .harvests = !runtime->threaded,
			    .yields = true};

	runtime->driving = true;
	runtime->urgent = false;
	if (!runtime->threaded)
		loop_disarm(&runtime->loop);
	for (;;) {
		if (may_call_back(runtime))
			callbacks_run(runtime);
		if (settled(runtime, future))
			break;
		if (spin_once(runtime, &spin) || settled(runtime, future))
			continue;
		if (runtime->threaded || loop_now(&runtime->loop) >= deadline)
			break;
		if (!may_call_back(runtime))
			sleep_on_loop(runtime, deadline);
		spin.patience = SPIN_UNATTENDED;
		spin.idle_since = 0;
	}
	runtime->driving = false;
	if (runtime->sleepers && runtime->threaded)
		runtime->urgent = true;
	else if (runtime->sleepers)
		condition_wake(&runtime->changed);
}

NOINLINE static void sleep_on_others(tutti_runtime *runtime, int64_t deadline)
{
	runtime->urgent = runtime->threaded;
	runtime_alert(runtime);
	runtime->sleepers++;
	condition_wait(&runtime->changed, &runtime->lock, deadline);
	runtime->sleepers--;
}

void progress_wait(tutti_runtime *runtime, tutti_future *future, int64_t deadline)
{
	future->waiters++;
	for (bool first = true;; first = false) {
		if (!runtime->driving && (first || !runtime->threaded))
			drive(runtime, future, deadline, first ? SPIN_WAITING : SPIN_UNATTENDED);
		else if (may_call_back(runtime))
			callbacks_run(runtime);
		if (settled(runtime, future) || loop_now(&runtime->loop) >= deadline)
			break;
		if (!may_call_back(runtime))
			sleep_on_others(runtime, deadline);
	}
	future->waiters--;
}

NOINLINE void progress_test(tutti_runtime *runtime, const tutti_future *future)
{
	int64_t now = loop_now(&runtime->loop);
	bool busy = !runtime->threaded && now - runtime->events_polled_at > HARVEST_PERIOD &&
		    harvest(runtime, now);

	for (int pass = 0; pass < TEST_PASSES && future_pending(future); pass++) {
		if (!loop_poll(&runtime->loop))
			break;
		busy = true;
	}
	/* A caller who does nothing but test is spinning, and yields as a waiter would. */
	if (!busy && now - runtime->tested_at < TIGHT_TEST_GAP &&
	    (runtime->oversubscription.present || ++runtime->polls % IDLE_POLLS_PER_CLOCK == 0))
		yield(runtime, now);
	else if (runtime->lock.contenders)
		give_way(runtime);
	if (!runtime->closed)
		runtime->tested_at = loop_now(&runtime->loop);
}

NOINLINE void progress_glance(tutti_runtime *runtime)
{
	int64_t now = loop_now(&runtime->loop);

	if (now - runtime->glanced_at < GLANCE_PERIOD)
		return;
	runtime->glanced_at = now;
	if (!runtime->threaded && now - runtime->events_polled_at > LOOK_PERIOD)
		harvest(runtime, now);
	loop_poll(&runtime->loop);
}

bool progress_burst(tutti_runtime *runtime)
{
	struct loop *loop = &runtime->loop;
	int64_t start = loop_now(loop);

	if (runtime->asleep)
		return false;
	loop_disarm(loop);

	bool harvested = harvest(runtime, start);
	while (loop_poll(loop))
		if (loop_now(loop) - start > DISPATCH_BURST)
			return true;
	/* One harvest is bounded, so only an empty one shows that nothing is left. */
	return harvested && harvest(runtime, start);
}

bool progress_linger(tutti_runtime *runtime)
{
	struct loop *loop = &runtime->loop;
	int64_t until = loop_now(loop) + DISPATCH_SPIN;

	while (list_empty(&runtime->due) && !list_empty(&runtime->pending)) {
		if (loop_now(loop) > until || runtime->lock.contenders)
			return false;
		if (!loop_poll(loop))
			relax();
	}
	return true;
}

/* The application's loop may be waiting for this very core, and the scheduler would let its timers
 * wait for a whole time slice. Returns when the present turn began. */
NOINLINE static int64_t take_turns(tutti_runtime *runtime, int64_t began)
{
	int64_t now = loop_now(&runtime->loop);

	if (began && (now - began < DISPATCH_BURST || now < runtime->oversubscription.hogged_until))
		return began;
	return began ? now + yield(runtime, now) : now;
}

/* Drives until nothing happens or a caller turns up. True if it did anything. */
static bool drive_unattended(tutti_runtime *runtime)
{
	struct spin spin = {.until = NEVER, .harvests = true};
	uint64_t visits = runtime->visits;
	unsigned polls = runtime->polls;
	int64_t turn = 0;

	do {
		if (runtime->embedded)
			turn = take_turns(runtime, turn);
		if (may_call_back(runtime) && !runtime->callers_call_back)
			callbacks_run(runtime);
		if (runtime->embedded && (runtime->news || !list_empty(&runtime->due)))
			runtime_alert(runtime);
		if (runtime->driving || (runtime->visits != visits && !runtime->urgent))
			break;

		bool expecting = runtime->polls != polls || runtime->urgent;
		spin.patience = expecting && !list_empty(&runtime->pending) ? SPIN_UNATTENDED : 0;
		spin.yields = runtime->urgent && runtime->oversubscription.present;
	} while (!runtime->stopping && spin_once(runtime, &spin));
	return runtime->polls != polls;
}

static void doze(tutti_runtime *runtime)
{
	int64_t period = runtime->driving && runtime->oversubscription.present ? CROWDED_LOOK_PERIOD
									       : LOOK_PERIOD;

	runtime->dozing = true;
	condition_wait(&runtime->nudge, &runtime->lock, loop_now(&runtime->loop) + period);
	runtime->dozing = false;
	harvest(runtime, loop_now(&runtime->loop));
}

static void attend(tutti_runtime *runtime)
{
	uint64_t seen = 0;
	unsigned quiet_looks = 0; /* in a row, without a visit */
	bool slept = false;

	while (!runtime->stopping) {
		bool visited = runtime->visits != seen;

		seen = runtime->visits;
		quiet_looks = visited ? 0 : quiet_looks + (quiet_looks < LINGER_LOOKS);

		/* A caller who has just woken us is most likely about to wait. */
		bool worked = (runtime->urgent || !(slept && visited)) && drive_unattended(runtime);
		bool left_work = !list_empty(&runtime->pending) && (worked || quiet_looks > 0);
		bool deserted =
			runtime->visits == seen && (left_work || quiet_looks == LINGER_LOOKS);

		slept = !runtime->driving && (runtime->urgent || deserted);
		if (runtime->embedded)
			runtime_alert(runtime);
		if (runtime->stopping ||
		    (slept && may_call_back(runtime) && !runtime->callers_call_back))
			slept = false;
		else if (slept)
			sleep_on_loop(runtime, NEVER);
		else
			doze(runtime);
	}
}

struct launch {
	tutti_runtime *runtime;
	tutti_loop kind;
	struct error *error;
	tutti_status status;
};

static void *progress_main(void *arg)
{
	struct launch *launch = arg;
	tutti_runtime *runtime = launch->runtime;

	pthread_setname_np(pthread_self(), "tutti");
	runtime_lock(runtime);
	launch->status = loop_open(&runtime->loop, launch->kind, true, launch->error);
	condition_wake(&runtime->changed);
	if (launch->status == TUTTI_OK) {
		attend(runtime);
		loop_close(&runtime->loop);
	}
	runtime_unlock(runtime);
	return NULL;
}

tutti_status progress_start(tutti_runtime *runtime, tutti_loop kind, struct error *error)
{
	struct launch launch = {runtime, kind, error, TUTTI_PENDING};
	sigset_t all, before;

	sigfillset(&all); /* the application's signals are not for this thread */
	pthread_sigmask(SIG_SETMASK, &all, &before);
	int code = pthread_create(&runtime->thread, NULL, progress_main, &launch);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (code)
		return error_system(error, code, "cannot start the progress thread");

	runtime_lock(runtime);
	while (launch.status == TUTTI_PENDING)
		condition_wait(&runtime->changed, &runtime->lock, NEVER);
	runtime_unlock(runtime);
	if (launch.status != TUTTI_OK)
		pthread_join(runtime->thread, NULL);
	return launch.status;
}

void progress_stop(tutti_runtime *runtime)
{
	runtime->stopping = true;
	loop_wake(&runtime->loop);
	condition_wake(&runtime->nudge);
	runtime_unlock(runtime);
	pthread_join(runtime->thread, NULL);
	runtime_lock(runtime);
}
