/* Every process runs the recovery loop of the manual, and a supervisor starts a new one for each
 * that ends. Faults come in episodes, and each episode must end with the job at its full size.
 *
 * In a gentle run an episode harms less than half of the job, so the job must survive. In a harsh
 * one it may die, and a new one then starts. In both, no group ever has two successors. */
#include "tests/standalone/sim/elastic.h"

#include "coll/group/world.h"
#include "tests/standalone/sim/network.h"
#include "tests/standalone/sim/outages.h"

#include <stdio.h>

#define WATCH_PERIOD (100 * MILLISECOND)
#define HEALING_TIME (120 * SECOND)

enum {
	ROLES_MAX = 7,
	PROCESSES = 96,
	GROUPS_MAX = 512,
	EPISODES_MAX = 3,
	FAULTS_MAX = 4, /* in one episode */
	OUTAGES_MAX = 3,
	STEP_MS = 400,
	OPERATION_MS = 1500,
	INIT_MS = 20000,
	HOST_TIMEOUT_MS = 2000,
};

/* What the processes pass on to a newcomer. */
struct state {
	int64_t valid, finished, steps;
};

/* A place in the job, which one process after another fills. */
struct role {
	int rank, host; /* an extra process has a rank beyond the world */
	struct process *process;
	bool has_state, is_harmed;
	int64_t whole_at; /* when it last began a step that succeeded at the full size */
	struct timer restart;
};

struct group_record {
	uint64_t job, id;
	uint64_t members, successor; /* hashes of the pids; 0 while unknown */
};

static struct run {
	uint64_t chance;
	bool is_gentle, is_over;
	bool only_kills; /* no timeout is then needed, so none ends in time to hide a stall */
	int size, role_count, host_count, episodes_left, outages_left;
	tutti_transport transport;
	tutti_encrypt encrypt;
	struct role roles[ROLES_MAX], *role_of[PROCESSES];
	int next_process;

	int faults_left, harm_left;
	int64_t calm_at;   /* when the episode's last fault ends */
	int64_t healed_at; /* when the last partition ends */
	struct timer watch, fault;

	uint64_t job; /* the last one to take a step */
	struct group_record groups[GROUPS_MAX];
	int group_count;
} run;

static struct {
	size_t kills, stops, partitions, recoveries, admissions, evictions, new_jobs;
} totals;

/* The invariants. */

static uint64_t members_of(const tutti_group *group)
{
	uint64_t hash = 0;

	for (int rank = 0; rank < tutti_size(group); rank++) {
		tutti_member_info member = {.size = sizeof(member)};

		tutti_group_member(group, rank, &member);
		hash = hash_mix(hash, (uint64_t)member.pid);
	}
	return hash | 1;
}

static struct group_record *record_of(const tutti_group *group)
{
	struct group_record *record = run.groups;
	uint64_t job = group->world->net.job, id = context_id(group->context);

	while (record < run.groups + run.group_count && (record->job != job || record->id != id))
		record++;
	if (record == run.groups + GROUPS_MAX)
		violation("recovery comes to rest", "there have been %d groups", GROUPS_MAX);
	if (record == run.groups + run.group_count) {
		*record = (struct group_record){job, id, members_of(group), 0};
		run.group_count++;
	}
	if (record->members != members_of(group))
		violation("at most one side goes on", "two groups have one id");
	return record;
}

static void note_recovery(const tutti_group *old, const tutti_group *new)
{
	struct group_record *record = record_of(old);
	uint64_t successor = hash_mix(record_of(new)->id, members_of(new)) | 1;

	trace("recovers, as rank %d of %d", tutti_rank(new), tutti_size(new));
	if (record->successor && record->successor != successor)
		violation("at most one side goes on", "a group has two successors");
	totals.recoveries += !record->successor;
	record->successor = successor;
}

static void note_step(const tutti_group *group, int64_t began_at)
{
	uint64_t job = group->world->net.job;

	if (run.job && run.job != job && run.is_gentle)
		violation("the job survives", "a second job has started");
	totals.new_jobs += run.job && run.job != job;
	run.job = job;
	if (tutti_size(group) == run.role_count)
		run.role_of[sim.current->rank]->whole_at = began_at;
}

/* The program. */

static int64_t patience(int64_t ms)
{
	return run.only_kills ? 2 * HEALING_TIME / MILLISECOND : ms;
}

/* A step has several operations, and a message, so that a failure finds the ranks in different
 * ones.
 */
static tutti_status step(tutti_group *group, struct state *state)
{
	int rank = tutti_rank(group), size = tutti_size(group);
	int64_t began_at = sim.now, sums[] = {state->steps, rank == 0 && run.is_over}, left = -1;
	int64_t own = rank;
	tutti_status status =
		tutti_await(tutti_allreduce(group, sums, sums, 2, TUTTI_I64, TUTTI_SUM, NULL));

	if (status != TUTTI_OK)
		return status;
	if (sums[0] != state->steps * size)
		violation("never wrong data with OK", "the ranks are at different steps");

	tutti_future *both[] = {tutti_send(group, &own, 1, TUTTI_I64, (rank + 1) % size, 0, NULL),
				tutti_recv(group, &left, 1, TUTTI_I64, (rank + size - 1) % size, 0,
					   TUTTI_OPTIONS(.timeout_ms = patience(OPERATION_MS)))};
	status = tutti_await(both[0]);
	if (status != TUTTI_OK)
		tutti_abort(both[1]);
	if (tutti_await(both[1]) != TUTTI_OK || status != TUTTI_OK)
		return TUTTI_ABORTED;
	if (left != (rank + size - 1) % size)
		violation("never wrong data with OK", "a message has come from rank %d", (int)left);
	state->steps++;
	state->finished = sums[1];
	note_step(group, began_at);
	return TUTTI_OK;
}

static tutti_status work(tutti_group *group, struct state *state)
{
	tutti_future *changed = tutti_group_changed(group);
	tutti_status status = TUTTI_OK;

	while (!state->finished && (status = step(group, state)) == TUTTI_OK && !state->finished &&
	       tutti_wait(changed, STEP_MS) == TUTTI_PENDING)
		continue;
	tutti_release(changed);
	return status;
}

static void recovery_loop(tutti_group *world, struct role *role)
{
	struct state state = {.valid = !tutti_joined_late(world)};

	for (tutti_group *group = world, *next;; group = next) {
		struct state copy = state;
		tutti_status status =
			tutti_await(tutti_broadcast(group, &copy, sizeof(copy), TUTTI_U8, 0, NULL));

		if (status == TUTTI_OK && !copy.valid) {
			trace("every process that had the state is gone");
			return;
		}
		if (status == TUTTI_OK) {
			state = copy;
			role->has_state = true;
			status = work(group, &state);
		}
		if (status == TUTTI_OK && state.finished &&
		    tutti_await(tutti_barrier(group, NULL)) == TUTTI_OK)
			return;
		if (status == TUTTI_MISMATCH || status == TUTTI_INVALID)
			violation("a correct program works", "%s", tutti_last_error());
		trace("begins to recover: %s",
		      status ? tutti_last_error() : "the group has changed");
		if (tutti_await(tutti_group_recover(group, &next, NULL)) != TUTTI_OK) {
			trace("gives up: %s", tutti_last_error());
			totals.evictions += strstr(tutti_last_error(), "evicted") != NULL;
			return;
		}
		note_recovery(group, next);
		tutti_group_release(group);
	}
}

static void restart_later(struct role *role);

static void program(struct process *self)
{
	tutti_group *world;

	while (!run.role_of[self->rank] && !run.is_over)
		process_block(NEVER);

	struct role *role = run.role_of[self->rank];
	if (!role)
		return;
	trace("starts, with RANK=%d on host %d", role->rank, role->host);
	if (tutti_init(TUTTI_CONFIG(.rank = role->rank, .world_size = run.size,
				    .master_addr = "10.0.0.1", .master_port = 29500,
				    .token = "the simulated hosts have no key file",
				    .transport = run.transport, .loop = TUTTI_LOOP_EPOLL,
				    .progress = TUTTI_PROGRESS_CALLER,
				    .timeout_ms = patience(INIT_MS),
				    .host_timeout_ms = HOST_TIMEOUT_MS, .encrypt = run.encrypt,
				    .log = sim.tracing ? TUTTI_LOG_INFO : TUTTI_LOG_OFF,
				    .elastic = TUTTI_ELASTIC_ON),
		       &world) == TUTTI_OK) {
		totals.admissions += tutti_joined_late(world);
		record_of(world);
		tutti_group_set_timeout(world, patience(OPERATION_MS));
		recovery_loop(world, role);
		tutti_finalize(world);
	} else {
		trace("cannot join: %s", tutti_last_error());
	}
	restart_later(role);
}

/* The supervisor, and the faults. */

static void strike(struct timer *timer);

static void start(struct timer *timer)
{
	struct role *role = OWNER(timer, struct role, restart);

	if (run.is_over)
		return;
	if (run.next_process == PROCESSES) {
		report_violation("recovery comes to rest", "%d processes have been started",
				 PROCESSES);
		return;
	}
	role->process = &sim.processes[run.next_process];
	role->process->host = role->host;
	run.role_of[run.next_process++] = role;
	process_wake(role->process);
	if (run.faults_left && one_in(&run.chance, 2)) /* in the midst of its admission */
		sim_after(&run.fault,
			  draw_scale(&run.chance, 30 * sim.conditions.latency + MILLISECOND),
			  strike);
}

/* A process that fails by itself is restarted with a back-off. */
static void restart_later(struct role *role)
{
	role->process = NULL;
	role->has_state = false;
	role->whole_at = 0;
	sim_after(&role->restart, draw_scale(&run.chance, SECOND) + (sim.current ? SECOND : 0),
		  start);
}

/* Tells whether the role may be harmed, and counts that. */
static bool take_harm(struct role *role)
{
	if (!role->is_harmed && run.is_gentle && run.harm_left <= 0)
		return false;
	run.harm_left -= !role->is_harmed;
	return role->is_harmed = true;
}

/* A partition that heals while the two sides are declaring each other lost may end both. So a
 * gentle one heals before that or after it, and does not follow on another. */
static void cut_off(unsigned hosts, int64_t duration)
{
	int victims = 0;

	for (const struct role *at = run.roles; at < run.roles + run.role_count; at++)
		victims += hosts >> at->host & 1 && !at->is_harmed;
	if (!run.outages_left ||
	    (run.is_gentle && (victims > run.harm_left || sim.now < run.healed_at + SECOND)))
		return;
	if (run.is_gentle && duration > HOST_TIMEOUT_MS * MILLISECOND / 4 * 3)
		duration += HOST_TIMEOUT_MS * MILLISECOND * 3;
	run.healed_at = sim.now + duration;
	for (struct role *at = run.roles; at < run.roles + run.role_count; at++)
		if (hosts >> at->host & 1)
			take_harm(at);
	trace("hosts %#x are cut off for %d ms", hosts, (int)(duration / MILLISECOND));
	run.outages_left--;
	totals.partitions++;
	run.calm_at = MAX(run.calm_at, sim.now + duration);
	outage_start((struct outage){~hosts, hosts, ~0U, .duration = duration}, network_changed);
}

static void strike(struct timer *timer)
{
	struct role *role = &run.roles[draw(&run.chance, (uint64_t)run.role_count)];
	struct role *newest = run.role_of[run.next_process - 1];
	int64_t duration = (one_in(&run.chance, 2) ? draw_scale(&run.chance, 8 * SECOND)
						   : (int64_t)draw(&run.chance, 8 * SECOND) + 1);
	uint64_t kind = run.only_kills ? 2 : draw(&run.chance, 4);

	if (!newest->has_state && one_in(&run.chance, 2))
		role = newest;
	if (--run.faults_left)
		sim_after(timer, draw_scale(&run.chance, 4 * SECOND), strike);
	run.calm_at = MAX(run.calm_at, sim.now);
	if (kind == 0 && run.host_count > 1) {
		cut_off(1 + (unsigned)draw(&run.chance, (1U << run.host_count) - 2), duration);
	} else if (!role->process || !take_harm(role)) {
		return;
	} else if (kind == 1) {
		trace("rank %d is stopped for %d ms", role->process->rank,
		      (int)(duration / MILLISECOND));
		totals.stops++;
		role->process->stalled_until =
			MAX(role->process->stalled_until, sim.now + duration);
		run.calm_at = MAX(run.calm_at, role->process->stalled_until);
	} else {
		trace("rank %d is killed", role->process->rank);
		totals.kills++;
		process_kill(role->process);
		restart_later(role);
	}
}

static bool is_whole(void)
{
	for (const struct role *at = run.roles; at < run.roles + run.role_count; at++)
		if (at->whole_at <= run.calm_at)
			return false;
	return !run.faults_left;
}

static void begin_episode(void)
{
	for (struct role *at = run.roles; at < run.roles + run.role_count; at++)
		at->is_harmed = false;
	run.faults_left = 1 + (int)draw(&run.chance, FAULTS_MAX);
	run.harm_left = (run.role_count - 1) / 2;
	sim_after(&run.fault, (int64_t)draw(&run.chance, STEP_MS * MILLISECOND), strike);
}

static void watch(struct timer *timer)
{
	if (sim.now > run.calm_at + HEALING_TIME) {
		report_violation(run.is_over ? "no hang" : "the job regains its full size",
				 "it is late");
		return;
	}
	sim_after(timer, WATCH_PERIOD, watch);
	if (run.is_over || !is_whole())
		return;
	if (run.episodes_left--) {
		begin_episode();
		return;
	}
	run.is_over = true;
	for (int i = run.next_process; i < PROCESSES; i++)
		process_wake(&sim.processes[i]);
}

static void plan(uint64_t seed)
{
	uint64_t chance = hash_mix(seed, 7);

	run = (struct run){.is_gentle = !one_in(&chance, 3), .outages_left = OUTAGES_MAX};
	run.only_kills = run.is_gentle && one_in(&chance, 3);
	run.role_count = 2 + (int)draw(&chance, ROLES_MAX - 2) + run.is_gentle;
	/* A job that lives on only in extra processes may not find a restarted rank 0 in time. */
	run.size = run.role_count - (run.is_gentle && one_in(&chance, 2));
	run.host_count = 1 + (int)draw(&chance, (uint64_t)run.role_count);
	run.episodes_left = 1 + (int)draw(&chance, EPISODES_MAX);
	run.transport = one_in(&chance, 4) ? TUTTI_TRANSPORT_TCP : TUTTI_TRANSPORT_AUTO;
	run.encrypt = one_in(&chance, 64) ? TUTTI_ENCRYPT_ON : TUTTI_ENCRYPT_OFF;
	for (int i = 0; i < run.role_count; i++)
		run.roles[i] = (struct role){
			.rank = i, .host = i ? (int)draw(&chance, (uint64_t)run.host_count) : 0};
	run.chance = chance;
}

bool elastic_run(uint64_t seed)
{
	plan(seed);
	sim_begin(seed, PROCESSES,
		  (struct conditions){.tick = 5 * MICROSECOND +
					      draw_scale(&run.chance, 50 * MICROSECOND),
				      .latency = draw_scale(&run.chance, 5 * MILLISECOND),
				      .socket_bytes = 8 * KIB,
				      .short_every = one_in(&run.chance, 2) ? 8 : 0});
	run.calm_at = sim.now;
	for (struct role *role = run.roles; role < run.roles + run.role_count; role++)
		sim_after(&role->restart, draw_scale(&run.chance, 300 * MILLISECOND), start);
	sim_after(&run.watch, WATCH_PERIOD, watch);
	sim_run(program);
	sim_end();
	return !sim.failed;
}

void elastic_print_totals(void)
{
	printf("Faults: %zu kills, %zu stops, %zu partitions. Outcomes: %zu recoveries, %zu "
	       "admissions, "
	       "%zu processes told of their eviction, %zu jobs that died and were started again.\n",
	       totals.kills, totals.stops, totals.partitions, totals.recoveries, totals.admissions,
	       totals.evictions, totals.new_jobs);
}
