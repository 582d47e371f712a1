/* Runs one seed: starts the ranks, injects the faults, and watches for a hang. */
#include "tests/standalone/sim/scenario.h"

#include "tests/standalone/sim/network.h"

#define WATCH_PERIOD (250 * MILLISECOND)

struct ledger ledger;
struct tally_of_runs totals;

static void kill_rank(int rank)
{
	if (!sim.processes[rank].ended)
		ledger.ranks[rank].killed = true;
	process_kill(&sim.processes[rank]);
}

static void cut_network(unsigned hosts)
{
	for (int rank = 0; rank < scenario.size; rank++)
		sim.processes[rank].cut_off = hosts >> scenario.hosts[rank] & 1;
	ledger.cut = true;
	network_cut();
}

static void strike(struct timer *timer)
{
	static const char *const what[] = {
		[FAULT_KILL] = "is killed",
		[FAULT_STOP] = "is stopped",
		[FAULT_SILENT_HOST] = "vanishes with its host",
		[FAULT_PARTITION] = "sees the network split",
	};
	const struct fault *fault = OWNER(timer, struct fault, timer);
	struct process *victim = &sim.processes[fault->rank];

	trace("rank %d %s", fault->rank, what[fault->kind]);
	totals.faults[fault->kind]++;
	ledger_disturb(sim.now);
	if (fault->kind == FAULT_KILL) {
		kill_rank(fault->rank);
	} else if (fault->kind == FAULT_STOP) {
		victim->stalled_until = MAX(victim->stalled_until, sim.now + fault->duration);
		ledger_disturb(victim->stalled_until);
	} else if (fault->kind == FAULT_PARTITION) {
		cut_network(scenario.cut_off);
	} else {
		cut_network(1U << victim->host);
		for (int rank = 0; rank < scenario.size; rank++)
			if (scenario.hosts[rank] == victim->host)
				kill_rank(rank);
	}
}

bool scenario_reach(int step)
{
	bool quits = false;

	for (struct fault *at = scenario.faults; at < scenario.faults + scenario.fault_count;
	     at++) {
		if (at->rank != sim.current->rank || at->step != step)
			continue;
		if (at->kind == FAULT_QUIT)
			quits = true;
		else
			sim_after(&at->timer, at->delay, strike);
	}
	totals.faults[FAULT_QUIT] += quits;
	return !quits;
}

/* A little over a second, which is what a loss or a mismatch may take to be known, and time for the
 * data on a slow network. A rank may have to wait out one silent host after another. */
static int64_t hang_timeout(void)
{
	bool meeting = false;

	for (int rank = 0; rank < scenario.size; rank++)
		meeting |= !ledger.ranks[rank].main && !sim.processes[rank].ended;
	return 1200 * MILLISECOND + 1000 * scenario.conditions.latency +
	       (meeting ? 2 * INIT_TIMEOUT_MS * MILLISECOND : 0) +
	       (ledger.cut ? scenario.size * HOST_TIMEOUT_MS * MILLISECOND : 0);
}

static void keep_watch(struct timer *timer)
{
	struct error who = {.text = ""};

	sim_after(timer, WATCH_PERIOD, keep_watch);
	if (sim.now - ledger.calm_since < hang_timeout())
		return;
	for (int rank = 0; rank < scenario.size; rank++) {
		const struct rank *own = &ledger.ranks[rank];
		const struct job *job = OWNER(own->pending.next, struct job, link);

		if (sim.processes[rank].ended)
			continue;
		error_append(&who, " rank %d in ", rank);
		if (list_empty(&own->pending))
			error_append(&who, "%s;", own->leaving_since ? "finalize" : "init");
		else
			error_append(&who, "step %d (%s);", job->step,
				     tutti_kind_name(job->arguments.kind));
	}
	report_violation("no hang", "nothing is left to wait for, and there are%s", who.text);
}

static void free_jobs(struct list *jobs)
{
	LIST_EACH(at, jobs) {
		struct job *job = OWNER(at, struct job, link);

		buffers_free(job);
		sim_free(job);
	}
}

bool scenario_run(uint64_t seed)
{
	struct timer watch = {0};

	plan_draw(seed);
	sim_begin(seed, scenario.size, scenario.conditions);
	sim.observe = observe;
	ledger = (struct ledger){.calm_since = sim.now};
	for (int rank = 0; rank < scenario.size; rank++) {
		sim.processes[rank].host = scenario.hosts[rank];
		list_init(&ledger.ranks[rank].pending);
		list_init(&ledger.ranks[rank].finished);
	}
	trace("%d ranks on %d hosts%s, sockets of %zu bytes, delays up to %ld us", scenario.size,
	      scenario.host_count,
	      scenario.transport == TUTTI_TRANSPORT_TCP ? " with TCP only" : "",
	      scenario.conditions.socket_bytes, (long)(scenario.conditions.latency / MICROSECOND));
	sim_after(&watch, WATCH_PERIOD, keep_watch);
	sim_run(program);
	sim_end();
	for (int rank = 0; rank < scenario.size; rank++) {
		free_jobs(&ledger.ranks[rank].pending);
		free_jobs(&ledger.ranks[rank].finished);
	}
	return !sim.failed;
}
