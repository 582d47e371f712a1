/* Many threads on one world, for ThreadSanitizer. Results are plain memory, which a thread reads
 * and frees as soon as it has seen the future done, so a missing ordering shows as a race. */
#include "runtime/base/list.h"
#include "tests/job.h"
#include "tests/payload.h"

#include <liburing.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
	HANDS = 4, /* threads of one rank */
	ROUNDS = 24,
	BULK = 20011,
	LIVES = 6,
};

const char *__tsan_default_options(void);

const char *__tsan_default_options(void)
{
	return "halt_on_error=1";
}

/* The sanitizer sees neither liburing's mappings nor mremap. Without this lock, such memory would
 * seem to race with whatever was at the same address before. */
static pthread_mutex_t addresses = PTHREAD_MUTEX_INITIALIZER;

__typeof__(io_uring_queue_init) __real_io_uring_queue_init, __wrap_io_uring_queue_init;
__typeof__(io_uring_queue_exit) __real_io_uring_queue_exit, __wrap_io_uring_queue_exit;
__typeof__(mremap) __real_mremap, __wrap_mremap;

int __wrap_io_uring_queue_init(unsigned entries, struct io_uring *ring, unsigned flags)
{
	pthread_mutex_lock(&addresses);

	int result = __real_io_uring_queue_init(entries, ring, flags);
	pthread_mutex_unlock(&addresses);
	return result;
}

void __wrap_io_uring_queue_exit(struct io_uring *ring)
{
	pthread_mutex_lock(&addresses);
	__real_io_uring_queue_exit(ring);
	pthread_mutex_unlock(&addresses);
}

void *__wrap_mremap(void *at, size_t size, size_t new_size, int flags, ...)
{
	pthread_mutex_lock(&addresses);

	void *moved = __real_mremap(at, size, new_size, flags);
	pthread_mutex_unlock(&addresses);
	return moved;
}

struct crew {
	tutti_group *world;
	int calls; /* only callbacks write it, and they run one at a time */
	atomic_int registered, working;
	tutti_future *_Atomic target; /* for the next thread that comes by to abort */
	tutti_future *shared[HANDS];
	struct hand {
		struct crew *crew;
		int index;
		tutti_group *group;
		pthread_t thread;
	} hands[HANDS];
};

/* Each hand gets a group of its own, and so a call order of its own. */
static void start(struct crew *crew, void *(*work)(void *))
{
	crew->working = HANDS;
	for (int i = 0; i < HANDS; i++) {
		struct hand *hand = &crew->hands[i];

		*hand = (struct hand){.crew = crew, .index = i};
		CHECK_AWAIT(tutti_group_split(crew->world, 0, 0, &hand->group, NULL));
		CHECK_EQ(pthread_create(&hand->thread, NULL, work, hand), 0);
	}
}

static void join(struct crew *crew)
{
	for (int i = 0; i < HANDS; i++)
		pthread_join(crew->hands[i].thread, NULL);
}

static void count_call(tutti_future *future, void *crew)
{
	CHECK(tutti_test(future) != TUTTI_PENDING);
	((struct crew *)crew)->calls++;
}

static tutti_future *watched(struct crew *crew, tutti_future *future)
{
	CHECK_OK(tutti_on_done(future, count_call, crew));
	crew->registered++;
	return future;
}

static tutti_future *pause_briefly(tutti_future *first, void *group)
{
	(void)first;
	return tutti_timer(group, 0);
}

/* Each round learns of the end in another way. */
static void see_end(struct hand *hand, tutti_future *future, int round)
{
	switch ((round + hand->index) % 6) {
	case 0:
		while (tutti_test(future) == TUTTI_PENDING)
			sched_yield();
		break;
	case 1:
		while (tutti_wait(future, round % 2) == TUTTI_PENDING)
			sched_yield();
		break;
	case 2:
		tutti_wait(watched(hand->crew, future), TUTTI_FOREVER);
		break;
	case 3:
		tutti_await(tutti_then(future, pause_briefly, hand->group));
		break;
	case 4:
		tutti_await(tutti_all(hand->group, &future, 1));
		break;
	default:
		tutti_await(tutti_retain(future));
	}
	CHECK(tutti_test(future) != TUTTI_PENDING);
}

static void sum_shared_memory(struct hand *hand, int round)
{
	uint32_t *data = tutti_alloc(hand->group, BULK * sizeof(*data));

	CHECK(data);
	payload_fill(data, BULK, tutti_rank(hand->group), 0);

	tutti_future *sum =
		tutti_allreduce(hand->group, data, data, BULK, TUTTI_U32, TUTTI_SUM, NULL);
	see_end(hand, sum, round);
	CHECK_AWAIT(sum);
	CHECK_PAYLOAD(data, BULK, SUM_OF_ALL, 0);
	tutti_free(hand->group, data);
}

static void pass_on(struct hand *hand, int round)
{
	tutti_group *world = hand->crew->world;
	int rank = tutti_rank(world), size = tutti_size(world);
	uint32_t sent = (uint32_t)round, got = 0;
	tutti_future *recv = tutti_recv(world, &got, 1, TUTTI_U32, TUTTI_ANY_SOURCE,
					(uint64_t)hand->index, NULL);

	CHECK_AWAIT(tutti_send(world, &sent, 1, TUTTI_U32, (rank + 1) % size, (uint64_t)hand->index,
			       NULL));
	see_end(hand, recv, round);
	CHECK_EQ(got, sent);
	CHECK_EQ(tutti_future_source(recv), (rank + size - 1) % size);
	CHECK_AWAIT(recv);
}

static void regroup(struct hand *hand)
{
	tutti_group *next;
	bool flag = true;

	CHECK_AWAIT(tutti_agree(hand->group, &flag, NULL));
	CHECK(flag);
	CHECK_AWAIT(tutti_group_shrink(hand->group, &next, NULL));
	tutti_group_release(hand->group);
	hand->group = next;
}

static void look_around(struct hand *hand)
{
	tutti_counters counters = {.size = sizeof(counters)};
	char dump[256];

	CHECK(tutti_dump(hand->group, dump, sizeof(dump)) > 0);
	CHECK_OK(tutti_counters_read(hand->group, &counters));
	CHECK(counters.ended > 0);
	CHECK_OK(tutti_group_set_description(hand->crew->world, "busy"));
}

static void *communicate(void *arg)
{
	struct hand *hand = arg;

	for (int round = 0; round < ROUNDS; round++) {
		struct sum sum = sum_start(hand->group, round % 5 ? SMALL : BULK, 0, NULL);

		pass_on(hand, round + 1);
		see_end(hand, sum.future, round);
		CHECK_PAYLOAD(sum.data, sum.count, SUM_OF_ALL, 0);
		CHECK_SUM(sum);
		if (round % 7 == 0) {
			sum_shared_memory(hand, round);
			regroup(hand);
			look_around(hand);
		}
	}
	if (--hand->crew->working == 0 && hand->crew->shared[0])
		CHECK_OK(tutti_complete(hand->crew->shared[0], TUTTI_OK, NULL));
	return NULL;
}

static void *abort_each_other(void *arg)
{
	struct hand *hand = arg;

	for (int round = 0; round < ROUNDS; round++) {
		struct sum sum = sum_start(hand->group, round % 2 ? SMALL : BULK, (size_t)round,
					   TUTTI_OPTIONS(.timeout_ms = round % 5 ? 0 : 1));
		tutti_future *target =
			atomic_exchange(&hand->crew->target, tutti_retain(sum.future));

		if (round % 3)
			tutti_abort(target);
		tutti_release(target);
		see_end(hand, sum.future, round);
		if (tutti_await(sum.future) == TUTTI_OK)
			CHECK_PAYLOAD(sum.data, sum.count, SUM_OF_ALL, sum.salt);
		free(sum.data);
	}
	CHECK_WORKS(hand->group);
	return NULL;
}

/* Blocks of this size are copied outside the lock, by whichever thread waits for their group. */
static void *move_large_blocks(void *arg)
{
	struct hand *hand = arg;
	int rank = tutti_rank(hand->group), size = tutti_size(hand->group);
	uint32_t *in = malloc(BULK * sizeof(*in)), *out = malloc(size * sizeof(*out) * BULK);

	CHECK(in && out);
	for (size_t round = 0; round < ROUNDS / 2; round++) {
		size_t salt = round * HANDS + (size_t)hand->index;

		payload_fill(in, BULK, rank, salt);
		CHECK_AWAIT(tutti_allgather(hand->group, in, out, BULK, TUTTI_U32, NULL));
		for (int from = 0; from < size; from++)
			CHECK_PAYLOAD(out + (size_t)from * BULK, BULK, from, salt);

		tutti_future *recv =
			tutti_recv(hand->group, out, BULK, TUTTI_U32, (rank + 1) % size, 0, NULL);
		CHECK_AWAIT(tutti_send(hand->group, in, BULK, TUTTI_U32, (rank + size - 1) % size,
				       0, NULL));
		CHECK_AWAIT(recv);
		CHECK_PAYLOAD(out, BULK, (rank + 1) % size, salt);
		CHECK_AWAIT(tutti_allreduce(hand->group, in, in, BULK, TUTTI_U32, TUTTI_SUM, NULL));
		CHECK_PAYLOAD(in, BULK, SUM_OF_ALL, salt);
	}
	free(in);
	free(out);
	return NULL;
}

static void finish(struct crew *crew)
{
	join(crew);
	tutti_release(crew->target);
	CHECK_OK(tutti_finalize(crew->world));
	CHECK_EQ(crew->calls, crew->registered);
}

static void communicating(void)
{
	struct crew crew = {.world = join_world()};

	start(&crew, communicate);
	finish(&crew);
}

static void copying(void)
{
	struct crew crew = {.world = join_world()};

	start(&crew, move_large_blocks);
	finish(&crew);
}

static void aborting(void)
{
	struct crew crew = {.world = join_world()};

	start(&crew, abort_each_other);
	finish(&crew);
}

/* An adapter whose state is a plain flag, which only the loop's thread may touch. */
static void *start_adapter(void *alive, tutti_runtime *runtime, int fd)
{
	(void)runtime, (void)fd;
	return alive;
}

static void keep_alive(void *alive, bool busy)
{
	*(bool *)alive = busy;
}

static void stop_adapter(void *alive)
{
	keep_alive(alive, false);
}

static void host(bool confined, bool attached)
{
	static const tutti_adapter adapter = {sizeof(adapter), start_adapter, keep_alive,
					      stop_adapter};
	bool alive = true;
	struct crew crew = {.world = join_world()};
	tutti_runtime *runtime = tutti_group_runtime(crew.world);
	struct pollfd readable = {.fd = tutti_runtime_fd(runtime), .events = POLLIN};

	tutti_runtime_confine_callbacks(runtime, confined);
	if (attached)
		CHECK_OK(tutti_runtime_attach(runtime, &adapter, &alive));
	crew.shared[0] = tutti_promise(crew.world);
	start(&crew, communicate);
	while (attached ? alive : tutti_test(crew.shared[0]) == TUTTI_PENDING)
		if (poll(&readable, 1, -1) > 0)
			tutti_runtime_dispatch(runtime);
	CHECK_AWAIT(tutti_retain(crew.shared[0]));
	finish(&crew);
	tutti_release(crew.shared[0]);
}

static void embedded(void)
{
	host(false, false);
}

static void confined(void)
{
	host(true, false);
}

static void attached(void)
{
	host(false, true);
}

/* Futures are all that a thread may still touch once finalize has begun. */
static void *outlive_the_world(void *arg)
{
	struct hand *hand = arg;
	struct crew *crew = hand->crew;
	tutti_future *shared[HANDS];

	for (int i = 0; i < HANDS; i++)
		shared[i] = tutti_retain(crew->shared[(i + hand->index) % HANDS]);
	crew->working--;
	for (int i = 0; i < HANDS; i++) {
		crew->registered += tutti_on_done(shared[i], count_call, crew) == TUTTI_OK;
		while (hand->index == 0 && tutti_test(shared[i]) == TUTTI_PENDING)
			sched_yield();
		while (hand->index == 1 && tutti_wait(shared[i], 0) == TUTTI_PENDING)
			sched_yield();
		if (hand->index == 2 && i > 0)
			tutti_abort(shared[i]);
		CHECK_FAILS(shared[i], TUTTI_ABORTED, "");
	}
	return NULL;
}

static void finalize_under_their_feet(void)
{
	struct crew crew = {.world = join_world()};

	crew.shared[0] = tutti_recv(crew.world, NULL, 0, TUTTI_U8, TUTTI_ANY_SOURCE, 0, NULL);
	crew.shared[1] = tutti_promise(crew.world);
	crew.shared[2] = tutti_timer(crew.world, TUTTI_FOREVER);
	crew.shared[3] = tutti_then(crew.shared[1], pause_briefly, crew.world);
	start(&crew, outlive_the_world);

	struct sum drained = sum_start(crew.world, BULK, 0, NULL);
	while (crew.working)
		tutti_wait(drained.future, 1);
	tutti_release(drained.future);
	for (int i = 0; i < HANDS; i++)
		tutti_release(crew.shared[i]);
	CHECK_OK(tutti_finalize(crew.world));
	CHECK_PAYLOAD(drained.data, BULK, SUM_OF_ALL, 0);
	free(drained.data);
	join(&crew);
	CHECK_EQ(crew.calls, crew.registered);
}

static void finalizing(void)
{
	for (int life = 0; life < LIVES; life++)
		finalize_under_their_feet();
}

int main(void)
{
	static const struct {
		const char *name;
		void (*rank)(void);
		int ranks;
	} plays[] = {
		{"communicating", communicating, 3},
		{"aborting", aborting, 3},
		{"embedded", embedded, 2},
		{"confined", confined, 2},
		{"attached", attached, 2},
		{"finalizing", finalizing, 2},
		{"copying", copying, 3},
	};
	int failures = 0;

	for (size_t i = 0; i < LENGTH(plays); i++) {
		const char *problem = try_job(&(struct job){.ranks = plays[i].ranks,
							    .raw = plays[i].rank,
							    .modes = EVERY_MODE,
							    .threads = true});

		printf("%s: %s\n", plays[i].name, problem ? problem : "ok");
		failures += problem != NULL;
	}
	return failures > 0;
}
