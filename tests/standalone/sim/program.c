/* What each rank runs: an ordinary program on the public API that follows the scenario. It looks at
 * the ledger only to know when a message will never come. */
#include "runtime/runtime.h"
#include "tests/standalone/sim/scenario.h"

#include <limits.h>
#include <poll.h>
#include <string.h>

#define NAP_LONGEST (1500 * MILLISECOND)

static void abort_job(struct job *job)
{
	trace("aborts step %d (%d)", job->step, job->serial);
	job->abort_at = NEVER;
	job->aborted = true;
	tutti_abort(job->future);
	observe(sim.current);
	if (job->status == TUTTI_PENDING)
		violation("an abort takes effect at once", "step %d is still pending", job->step);
}

/* A message that was sent successfully is owed, unless its sender is lost. The side of a cut pair
 * that has to go may stay after all, if the other side finalizes first. */
static bool waits_in_vain(const struct job *recv)
{
	const struct step *step = &scenario.steps[recv->step];
	const struct record *record = &ledger.records[recv->step];
	bool may_stay = (ledger.ranks[step->from].parted || ledger.ranks[recv->rank].parted) &&
			!sim.processes[step->from].ended;

	if (is_lost_to(step->from, recv->rank) && !may_stay)
		return step->from_any;
	for (int serial = 0; serial < step->messages; serial++)
		if (!record->sends[serial] || record->sends[serial]->status == TUTTI_PENDING)
			return sim.processes[step->from].ended && step->from_any;
	return !is_message_owed(record);
}

/* Aborts one job whose time has come. False if there is none. */
static bool abort_one(void)
{
	LIST_EACH(at, &own_rank()->pending) {
		struct job *job = OWNER(at, struct job, link);

		job->abandoned = job->arguments.kind == TUTTI_KIND_RECV && waits_in_vain(job);
		if (job->abandoned || job->abort_at <= sim.now) {
			abort_job(job);
			return true;
		}
	}
	return false;
}

/* A recv that has failed has consumed nothing, so another takes its place. */
static bool replace_one(void)
{
	LIST_EACH(at, &own_rank()->finished) {
		struct job *job = OWNER(at, struct job, link);

		if (job->arguments.kind == TUTTI_KIND_RECV && job->status != TUTTI_OK &&
		    !job->replaced && !job->abandoned && job->status != TUTTI_PEER_LOST) {
			job->replaced = true;
			call_recv(job->team, job->step);
			return true;
		}
	}
	return false;
}

/* As an event loop would: it dispatches only when the descriptor says so. */
static void serve_loop(int64_t until)
{
	struct pollfd loop = {.fd = own_rank()->loop_fd, .events = POLLIN};
	int64_t left = MAX(until - sim.now, 0);

	if (ppoll(&loop, 1,
		  until == NEVER ? NULL : &(struct timespec){left / SECOND, left % SECOND},
		  NULL) == 1)
		tutti_runtime_dispatch(tutti_group_runtime(own_rank()->teams[0].group));
}

/* Waits or polls for a while, and no longer than until the next abort. */
static void drive(int64_t until)
{
	const struct list *pending = &own_rank()->pending;
	tutti_future *first = OWNER(pending->next, struct job, link)->future;

	LIST_EACH(at, pending)
		until = MIN(until, OWNER(at, struct job, link)->abort_at);
	if (own_rank()->loop_fd) {
		serve_loop(until);
	} else if (until - sim.now >= MILLISECOND) {
		tutti_wait(first, until == NEVER ? TUTTI_FOREVER : (until - sim.now) / MILLISECOND);
	} else {
		tutti_test(first);
		process_pause(1 + (int64_t)draw(&sim.chance, (uint64_t)MAX(until - sim.now, 0)));
	}
	observe(sim.current);
}

static bool has_messages_pending(void)
{
	LIST_EACH(at, &own_rank()->pending)
		if (scenario.steps[OWNER(at, struct job, link)->step].kind == TUTTI_KIND_SEND)
			return true;
	return false;
}

/* Only messages are waited for in slices, since those would hide a wake-up that got lost. */
static void work(int64_t until, bool only_messages)
{
	for (int64_t slice = 2 * MILLISECOND; sim.now < until;
	     slice = MIN(2 * slice, 200 * MILLISECOND)) {
		while (abort_one() || replace_one())
			;
		if (list_empty(&own_rank()->pending) || (only_messages && !has_messages_pending()))
			return;
		drive(has_messages_pending() ? MIN(until, sim.now + slice) : until);
	}
}

/* Between two calls a rank goes straight on, drives its work, or does something else. */
static void dawdle(void)
{
	if (one_in(&sim.chance, scenario.nap_every)) {
		int64_t nap = draw_scale(&sim.chance, NAP_LONGEST);

		trace("naps for %ld us", (long)(nap / MICROSECOND));
		sim.current->stalled_until = sim.now + nap;
		ledger_disturb(sim.now + nap);
		process_pause(nap);
	}
	if (one_in(&sim.chance, 3))
		work(sim.now + draw_scale(&sim.chance, 20 * MILLISECOND), false);
}

static struct team *adopt(struct team *team, tutti_group *group)
{
	const tutti_group *world = own_rank()->teams[0].group;

	*team = (struct team){.group = group, .size = tutti_size(group), .rank = tutti_rank(group)};
	for (int i = 0; i < team->size; i++) {
		team->members[i] = tutti_group_translate(group, i, world ? world : group);
		team->set |= 1U << team->members[i];
	}
	return team;
}

static void post_messages(struct team *team, int index)
{
	const struct step *step = &scenario.steps[index];
	int rank = sim.current->rank;

	if (!(team->set >> step->from & team->set >> step->to & 1))
		return;
	for (int serial = 0; serial < step->messages; serial++) {
		if (rank == step->from)
			call_send(team, index, serial);
		if (rank == step->to)
			call_recv(team, index);
		if ((rank == step->from || rank == step->to) && one_in(&sim.chance, 4))
			dawdle();
	}
}

static void end_round(void)
{
	work(NEVER, false);
	LIST_EACH(at, &own_rank()->finished) {
		struct job *job = OWNER(at, struct job, link);

		buffers_check_untouched(job);
		if (job->shared)
			buffers_free(job);
	}
}

/* False if this rank has no group to go on with. */
static bool shrink(int index)
{
	struct rank *self = own_rank();
	const struct job *job = call_agreement(self->main, index);

	end_round();
	if (job->status != TUTTI_OK)
		return false;
	self->main->released = one_in(&sim.chance, 2);
	if (self->main->released)
		tutti_group_release(self->main->group);
	self->main = adopt(&self->teams[2 + index], job->made);
	return true;
}

static bool take_step(int index)
{
	const struct step *step = &scenario.steps[index];
	struct team *team = step->aside ? own_rank()->side : own_rank()->main;

	if (step->kind == TUTTI_KIND_GROUP_SHRINK)
		return shrink(index);
	if (team && step->kind == TUTTI_KIND_SEND)
		post_messages(team, index);
	else if (team && step->kind == TUTTI_KIND_AGREE)
		call_agreement(team, index);
	else if (team)
		call_collective(team, index);
	if (step->ends_round)
		end_round();
	return true;
}

static void join_side_group(struct rank *self)
{
	for (int i = 0; i < scenario.side_size; i++) {
		tutti_group *side;

		if (scenario.side[i] != sim.current->rank)
			continue;
		if (tutti_await(tutti_group_join(self->main->group, scenario.side,
						 (size_t)scenario.side_size, &side, NULL)) !=
		    TUTTI_OK)
			violation("the next operation works", "%s", tutti_last_error());
		self->side = adopt(&self->teams[1], side);
	}
}

static void trace_log(tutti_log_level level, const char *message, void *arg)
{
	(void)level, (void)arg;
	trace("%s", message);
}

/* Init may fail only if a rank has been lost, and the others then take this one for lost too. It
 * may time out only in the meeting, where a rank that never came cannot be told from a late one. */
static bool init(struct rank *self)
{
	int rank = sim.current->rank;
	tutti_group *world;

	if (tutti_init(TUTTI_CONFIG(.rank = rank, .world_size = scenario.size,
				    .master_addr = "10.0.0.1", .master_port = 29500,
				    .token = "the simulated hosts have no key file",
				    .transport = scenario.transport,
				    .ifname = scenario.interfaces[rank], .loop = TUTTI_LOOP_EPOLL,
				    .progress = TUTTI_PROGRESS_CALLER,
				    .encrypt = scenario.encrypts ? TUTTI_ENCRYPT_ON
								 : TUTTI_ENCRYPT_OFF,
				    .log = TUTTI_LOG_INFO, .log_callback = trace_log,
				    .timeout_ms = INIT_TIMEOUT_MS,
				    .host_timeout_ms = HOST_TIMEOUT_MS),
		       &world) == TUTTI_OK) {
		self->main = adopt(&self->teams[0], world);
		tutti_group_set_timeout(world, CALL_TIMEOUT_MS);
		if ((sim.seed + (uint64_t)rank) % 3 == 0) /* as if it had several threads */
			tutti_group_runtime(world)->batching_waits = UINT_MAX;
		if (one_in(&sim.chance, scenario.embedded_every))
			self->loop_fd = tutti_runtime_fd(tutti_group_runtime(world));
		if (!scenario.needs_quorum)
			tutti_group_require_majority(world, false);
		return true;
	}
	trace("%s", tutti_last_error());
	if (!has_lost_any(rank) || strstr(tutti_last_error(), "timed out while it opened a link"))
		violation("init works", "%s", tutti_last_error());
	self->killed = true;
	ledger_disturb(sim.now);
	return false;
}

/* A peer that leaves cannot know whether its last acknowledgement arrives. */
static bool may_lack_last_ack(void)
{
	int named = rank_named_in(tutti_last_error());

	return ledger.troubled && named >= 0 && ledger.ranks[named].leaving_since;
}

/* With collectives pending, as it may be. A message to oneself would wait for its deadline. */
static void finalize(struct rank *self)
{
	work(NEVER, true);
	trace("finalizes");
	self->leaving_since = sim.now;
	ledger_disturb(sim.now);
	if (tutti_finalize(self->teams[0].group) != TUTTI_OK && !has_lost_any(sim.current->rank) &&
	    !may_lack_last_ack())
		violation("finalize drains", "%s", tutti_last_error());
	trace("has finalized");
	self->left_at = sim.now;
	ledger_disturb(sim.now);
	if (!list_empty(&self->pending))
		violation("finalize drains", "step %d is still pending",
			  OWNER(self->pending.next, struct job, link)->step);
	LIST_EACH(at, &self->finished) {
		struct job *job = OWNER(at, struct job, link);

		if (!job->shared)
			buffers_check_untouched(job);
		tutti_release(job->future);
	}
}

void program(struct process *process)
{
	struct rank *self = &ledger.ranks[process->rank];

	scenario_reach(INIT_STEP);
	if (!init(self))
		return;
	join_side_group(self);
	for (int step = 0; scenario_reach(step) && step < scenario.step_count && take_step(step);
	     step++)
		dawdle();
	finalize(self);
}
