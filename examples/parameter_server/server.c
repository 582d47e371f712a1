/* The server, in a libuv loop. It never waits for any one worker: it takes messages from whichever
 * sends them, and all that a stalled worker can tie up is its own buffers. */
#include "protocol.h"

#include <signal.h>
#include <stdlib.h>
#include <tutti/libuv.h>

enum {
	REPORT_MS = 500,
	GOODBYE_MS = 1000,
	STALE_UPDATES = 16, /* for each worker: a gradient that has missed more is dropped */
};

static const float first_rate = 0.1F;

struct worker {
	tutti_future *sending; /* `snapshot`, or NULL */
	struct parcel snapshot;
};

static struct {
	tutti_group *world;
	struct parcel weights;
	struct worker *workers; /* by rank */
	int workers_left;
	long updates, dropped;
	float loss; /* a moving average */
	bool finishing;
} server;

/* The callback gets the future, so the caller need not keep it. */
static void when_done(tutti_future *future, void (*callback)(tutti_future *, void *), void *arg)
{
	check(tutti_on_done(future, callback, arg));
	tutti_release(future);
}

static void stop_sending(struct worker *worker)
{
	tutti_abort(worker->sending);
	tutti_release(worker->sending);
	worker->sending = NULL;
}

/* Finalize aborts the receives. With no work left, the loop then ends by itself. */
static void finish(void)
{
	if (server.finishing)
		return;
	server.finishing = true;
	for (int rank = 1; rank < tutti_size(server.world); rank++) {
		tutti_release(tutti_send(server.world, NULL, 0, TUTTI_U8, rank, TAG_STOP,
					 TUTTI_OPTIONS(.timeout_ms = GOODBYE_MS)));
		stop_sending(&server.workers[rank]);
	}
	tutti_release(tutti_finalize_start(server.world));
}

/* Whether a receive has brought a message. One fails if its worker dies in the middle. */
static bool received(tutti_future *receive)
{
	tutti_status status = tutti_test(receive);

	if (status != TUTTI_PEER_LOST && status != TUTTI_ABORTED)
		check(status);
	return status == TUTTI_OK && !server.finishing;
}

static void apply(const struct parcel *gradient)
{
	struct parcel *weights = &server.weights;
	float rate = first_rate * (1 - (float)weights->version / (float)server.updates);

	if (weights->version - gradient->version > STALE_UPDATES * tutti_size(server.world)) {
		server.dropped++;
		return;
	}
	for (int i = 0; i < WEIGHTS; i++)
		weights->values[i] -= rate / BATCH * gradient->values[i];
	server.loss += (gradient->loss - server.loss) / (weights->version ? 50 : 1);
	if (++weights->version == server.updates)
		finish();
}

/* Like on_pull, it is called with NULL to post the first receive. */
static void on_push(tutti_future *receive, void *gradient)
{
	if (receive && received(receive))
		apply(gradient);
	if (!server.finishing)
		when_done(tutti_recv(server.world, gradient, sizeof(struct parcel), TUTTI_U8,
				     TUTTI_ANY_SOURCE, TAG_PUSH, NULL),
			  on_push, gradient);
}

/* A copy, since the weights go on changing while a slow worker reads them. */
static void send_weights(int rank)
{
	struct worker *worker = &server.workers[rank];

	stop_sending(worker); /* it has had the last copy, or it would not ask */
	worker->snapshot = server.weights;
	worker->sending =
		tutti_send(server.world, &worker->snapshot, sizeof(struct parcel), TUTTI_U8, rank,
			   TAG_WEIGHTS, TUTTI_OPTIONS(.timeout_ms = TUTTI_FOREVER));
}

static void on_pull(tutti_future *receive, void *unused)
{
	if (receive && received(receive))
		send_weights(tutti_future_source(receive));
	if (!server.finishing)
		when_done(tutti_recv(server.world, NULL, 0, TUTTI_U8, TUTTI_ANY_SOURCE, TAG_PULL,
				     NULL),
			  on_pull, unused);
}

static void on_worker_gone(tutti_future *receive, void *unused)
{
	(void)unused;
	if (server.finishing)
		return;
	say("going on with one worker less: %s", tutti_future_error(receive));
	if (--server.workers_left == 0)
		die("no worker is left");
}

static void on_report(uv_timer_t *timer)
{
	(void)timer;
	say("update %lld: loss %.3f, %d workers, %ld stale gradients dropped",
	    (long long)server.weights.version, server.loss, server.workers_left, server.dropped);
}

static void on_signal(uv_signal_t *handle, int number)
{
	(void)handle, (void)number;
	finish();
}

static void check_uv(int code)
{
	if (code < 0)
		die("libuv: %s", uv_strerror(code));
}

static void run_loop(struct parcel *gradients)
{
	uv_loop_t loop;
	uv_timer_t report;
	uv_signal_t terminate;

	check_uv(uv_loop_init(&loop));
	check(tutti_libuv_attach(tutti_group_runtime(server.world), &loop));

	/* Neither of these keeps the loop alive. Tutti's pending work does. */
	check_uv(uv_timer_init(&loop, &report));
	check_uv(uv_timer_start(&report, on_report, REPORT_MS, REPORT_MS));
	check_uv(uv_signal_init(&loop, &terminate));
	check_uv(uv_signal_start(&terminate, on_signal, SIGTERM));
	uv_unref((uv_handle_t *)&report);
	uv_unref((uv_handle_t *)&terminate);

	/* A worker that stalls in mid-message holds a receive, so there are as many as workers. */
	on_pull(NULL, NULL);
	for (int rank = 1; rank <= server.workers_left; rank++) {
		on_push(NULL, &gradients[rank - 1]);
		when_done(tutti_recv(server.world, NULL, 0, TUTTI_U8, rank, TAG_NEVER, NULL),
			  on_worker_gone, NULL);
	}
	uv_run(&loop, UV_RUN_DEFAULT);

	check(tutti_finalize(server.world));
	uv_close((uv_handle_t *)&report, NULL);
	uv_close((uv_handle_t *)&terminate, NULL);
	uv_run(&loop, UV_RUN_DEFAULT);
	check_uv(uv_loop_close(&loop));
}

void serve(tutti_group *world, const struct images *test, long updates)
{
	static struct pass pass;
	size_t ranks = (size_t)tutti_size(world);
	struct parcel *gradients = allocate(ranks - 1, sizeof(*gradients));

	server.world = world;
	server.updates = updates;
	server.workers = allocate(ranks, sizeof(*server.workers));
	server.workers_left = (int)ranks - 1;
	network_init(server.weights.values, 1);
	run_loop(gradients);

	int correct = network_score(server.weights.values, &pass, test, 0, test->count);
	say("test accuracy %.2f%% after %lld updates", 100.0 * correct / test->count,
	    (long long)server.weights.version);
	free(server.workers);
	free(gradients);
}
