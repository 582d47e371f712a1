/* A tensor-parallel text server. Every rank computes a share of each token, and rank 0 of the
 * current group also serves HTTP. A rank stays rank 0 for as long as it lives, since a recovery
 * keeps the survivors in their order, so its requests carry on in the next group. */
#include "server.h"

#include "example.h"
#include "loop.h"
#include "scheduler.h"
#include "shard.h"

#include <unistd.h>

/* The others wait one timeout for a step and one in the recovery, and then evict a rank. */
enum {
	WATCHDOG_TIMEOUTS = 3
};

static const char *folder = "distilgpt2", *address = "127.0.0.1";
static long port = 8080, timeout_ms = 5000;

static const struct flag flags[] = {
	{"--model", "the folder that fetch.sh has filled", .text = &folder},
	{"--address", "to listen on", .text = &address},
	{"--port", "to listen on", &port, 1, 65535, NULL},
	{"--timeout", "milliseconds to wait for a rank", &timeout_ms, 3 * TICK_MS, 3600000, NULL},
	{0},
};

static const struct route routes[] = {
	{"POST", "/generate", handle_generate},
	{"GET", "/health", handle_health},
	{"GET", "/metrics", handle_metrics},
	{0},
};

struct server server;

static bool is_finished(void)
{
	return loop_is_stopping() && server.open_requests == 0;
}

static bool must_leave_group(tutti_future *changed)
{
	return is_finished() || tutti_test(changed) != TUTTI_PENDING;
}

static bool has_work(void *changed)
{
	return !scheduler_is_empty() || must_leave_group(changed);
}

/* An idle rank 0 sends an empty step at every tick, so a stopped rank is noticed without load. */
static tutti_status run_step(tutti_group *group, struct shard *shard, tutti_future *changed)
{
	struct choice choices[ROWS_MAX];
	struct step step = {0};

	if (tutti_rank(group) == 0) {
		loop_idle(has_work, changed);
		scheduler_plan(&step);
	}

	tutti_status status =
		loop_await(tutti_broadcast(group, &step, sizeof(step), TUTTI_U8, 0, NULL));
	if (status == TUTTI_OK)
		status = shard_run(shard, &step, choices);
	if (status == TUTTI_OK)
		scheduler_advance(choices);
	return status;
}

/* Returns when this process has finished, when a call fails, or when the group has changed. */
static tutti_status work(tutti_group *group)
{
	tutti_future *changed = tutti_group_changed(group);
	struct shard *shard = shard_new(&server.model, group);
	tutti_status status = TUTTI_OK;

	say("process %d is rank %d of %d", (int)getpid(), tutti_rank(group), tutti_size(group));
	if (tutti_rank(group) == 0)
		http_open(address, (int)port, routes);
	scheduler_rewind();
	server.groups++;
	while (status == TUTTI_OK && !must_leave_group(changed))
		status = run_step(group, shard, changed);
	if (status != TUTTI_OK)
		say("process %d: %s", (int)getpid(), tutti_last_error());
	shard_free(shard);
	tutti_abort(changed);
	tutti_release(changed);
	return status;
}

/* This is all of the recovery code. The only state that a new process needs is the model's
 * checksum, because a process with another model would make every token wrong. */
static void serve(tutti_group *world)
{
	for (tutti_group *group = world, *next;; group = next) {
		uint32_t checksum = server.model.checksum;

		server.group = group;
		tutti_status status =
			loop_await(tutti_broadcast(group, &checksum, 1, TUTTI_U32, 0, NULL));
		if (status == TUTTI_OK) {
			if (checksum != server.model.checksum)
				die("the model in %s is not the one that the job serves", folder);
			status = work(group);
		}
		if (is_finished())
			break;

		bool bug = status == TUTTI_MISMATCH || status == TUTTI_INVALID;
		if (bug || loop_await(tutti_group_recover(group, &next, NULL)) != TUTTI_OK)
			die("%s", tutti_last_error());
		tutti_group_release(group);
	}
}

int main(int argc, char **argv)
{
	tutti_group *world;

	parse_flags(argc, argv, flags);
	model_open(&server.model, folder);
	server.tokenizer = tokenizer_new(folder, server.model.vocabulary, server.model.end_token);
	check(tutti_init(TUTTI_CONFIG(.elastic = TUTTI_ELASTIC_ON), &world));
	check(tutti_group_set_timeout(world, timeout_ms));
	loop_open(world, WATCHDOG_TIMEOUTS * timeout_ms);

	serve(world);

	http_close();
	loop_close(world);
	check(tutti_finalize(world));
	tokenizer_free(server.tokenizer);
	model_close(&server.model);
	return 0;
}
