/* Runs the front's searches. Each always waits for exactly one future, its step. */
#include "front.h"

#include "example.h"

#include <math.h>
#include <tutti/libevent.h>

/* libevent gives other events the middle one. */
enum {
	PRIORITIES = 3,
	SCAN_PRIORITY = 2
};

static void advance(struct search *search);

static void finish(struct search *search, tutti_status status, const char *message)
{
	LIST_REMOVE(search, link);
	event_free(search->scan);
	search->done(search, status, message);
}

static void on_shrunk(tutti_future *shrinking, void *arg)
{
	struct front *front = arg;
	struct search *search;

	if (front->closing)
		return;
	check(tutti_await(shrinking));
	front->shrinking = NULL;
	tutti_group_release(front->shard->group);
	front->shard->group = front->survivors;
	front->generation++;
	say("going on with %d of %d shards", tutti_size(front->survivors),
	    tutti_size(front->shard->world));

	/* Those that wait for the new group can have it now. */
	LIST_FOREACH(search, &front->searches, link)
		if (!search->scanned)
			tutti_abort(search->step);
}

/* Many searches fail for one loss, and each group is to be shrunk once. */
static void note_loss(struct front *front, const struct search *search)
{
	if (front->shrinking || search->generation != front->generation)
		return;
	say("%s", tutti_future_error(search->step));
	front->shrinking = tutti_group_shrink(front->shard->group, &front->survivors, NULL);
	check(tutti_on_done(front->shrinking, on_shrunk, front));
}

static void on_scan(evutil_socket_t fd, short what, void *arg)
{
	struct search *search = arg;

	(void)fd, (void)what;
	nearest_scan(&search->front->shard->images, &search->query, &search->answer);
	tutti_complete(search->scanned, TUTTI_OK, NULL);
}

static void on_collectives(tutti_future *step, void *arg)
{
	struct search *search = arg;
	tutti_status status = tutti_test(step);

	event_del(search->scan);
	tutti_abort(search->scanned);
	tutti_release(search->scanned);
	search->scanned = NULL;
	if (status == TUTTI_PEER_LOST && !search->cancelled) {
		note_loss(search->front, search);
		advance(search);
	} else {
		finish(search, status, tutti_future_error(step));
	}
	tutti_release(step);
}

static void launch(struct search *search, int64_t ms)
{
	const struct shard *shard = search->front->shard;
	tutti_future *both[2];

	search->generation = search->front->generation;
	search->scanned = tutti_promise(shard->group);
	both[0] = tutti_broadcast(shard->group, &search->query, sizeof(search->query), TUTTI_U8,
				  FRONT, TUTTI_OPTIONS(.timeout_ms = ms));
	both[1] = tutti_reduce(shard->group, &search->answer, &search->answer, 1, TUTTI_RECORD,
			       shard->top_k, FRONT,
			       TUTTI_OPTIONS(.timeout_ms = ms, .after = search->scanned));
	search->step = tutti_all(shard->group, both, 2);
	tutti_release(both[0]);
	tutti_release(both[1]);
	check(tutti_on_done(search->step, on_collectives, search));
	event_active(search->scan, 0, 0);
}

static void on_waited(tutti_future *step, void *search)
{
	tutti_release(step);
	advance(search);
}

static void advance(struct search *search)
{
	int64_t ms = (int64_t)ceil((search->deadline - seconds_now()) * 1000);

	if (search->cancelled) {
		finish(search, TUTTI_ABORTED, "the search was cancelled");
	} else if (ms <= 0) {
		finish(search, TUTTI_TIMEOUT, "the deadline passed before the search could start");
	} else if (search->front->shrinking) {
		search->step = tutti_timer(search->front->shard->world, ms);
		check(tutti_on_done(search->step, on_waited, search));
	} else {
		launch(search, ms);
	}
}

void search_start(struct front *front, struct search *search)
{
	search->front = front;
	search->scan = event_new(front->base, -1, 0, on_scan, search);
	if (!search->scan)
		die("out of memory");
	event_priority_set(search->scan, SCAN_PRIORITY);
	LIST_INSERT_HEAD(&front->searches, search, link);
	advance(search);
}

void search_cancel(struct search *search)
{
	search->cancelled = true;
	tutti_abort(search->step);
}

void front_open(struct front *front, struct shard *shard)
{
	struct event_config *config = event_config_new();

	/* The loop looks at its sockets after every scan, however many are waiting. */
	if (!config || event_config_set_max_dispatch_interval(config, NULL, 1, SCAN_PRIORITY))
		die("out of memory");
	*front = (struct front){.shard = shard, .base = event_base_new_with_config(config)};
	event_config_free(config);
	if (!front->base || event_base_priority_init(front->base, PRIORITIES))
		die("cannot create the event loop");
	check(tutti_libevent_attach(tutti_group_runtime(shard->world), front->base));
}

void front_close(struct front *front)
{
	struct search *search;

	front->closing = true;
	tutti_abort(front->shrinking);
	tutti_release(front->shrinking);
	LIST_FOREACH(search, &front->searches, link)
		search_cancel(search);
	while (!LIST_EMPTY(&front->searches))
		event_base_loop(front->base, EVLOOP_ONCE);
}
