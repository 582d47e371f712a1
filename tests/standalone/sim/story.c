/* Runs one seed: starts the ranks, brings the mishaps on them, and watches for a hang. */
#include "tests/standalone/sim/story.h"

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
		[MISHAP_KILL] = "is killed",
		[MISHAP_STOP] = "is stopped",
		[MISHAP_SILENT_HOST] = "vanishes with its host",
		[MISHAP_PARTITION] = "sees the network split",
	};
	const struct mishap *mishap = OWNER(timer, struct mishap, timer);
	struct process *victim = &sim.processes[mishap->rank];

	trace("rank %d %s", mishap->rank, what[mishap->kind]);
	totals.mishaps[mishap->kind]++;
	ledger_disturb(sim.now);
	if (mishap->kind == MISHAP_KILL) {
		kill_rank(mishap->rank);
	} else if (mishap->kind == MISHAP_STOP) {
		victim->stalled_until = MAX(victim->stalled_until, sim.now + mishap->duration);
		ledger_disturb(victim->stalled_until);
	} else if (mishap->kind == MISHAP_PARTITION) {
		cut_network(scenario.cut_off);
	} else {
		cut_network(1U << victim->host);
		for (int rank = 0; rank < scenario.size; rank++)
			if (scenario.hosts[rank] == victim->host)
				kill_rank(rank);
	}
}

bool story_reach(int step)
{
	bool quits = false;

	for (struct mishap *at = scenario.mishaps; at < scenario.mishaps + scenario.mishap_count;
	     at++) {
		if (at->rank != sim.current->rank || at->step != step)
			continue;
		if (at->kind == MISHAP_QUIT)
			quits = true;
		else
			sim_after(&at->timer, at->delay, strike);
	}
	totals.mishaps[MISHAP_QUIT] += quits;
	return !quits;
}

/* A little over a second, which is what a loss or a mismatch may take to be known, and time for the
 * data on a slow network. A rank may have to wait out one silent host after another. */
static int64_t patience(void)
{
	bool meeting = false;

	for (int rank = 0; rank < scenario.size; rank++)
		meeting |= !ledger.ranks[rank].main && !sim.processes[rank].ended;
	return 1200 * MILLISECOND + 1000 * scenario.weather.latency +
	       (meeting ? 2 * INIT_TIMEOUT_MS * MILLISECOND : 0) +
	       (ledger.cut ? scenario.size * HOST_TIMEOUT_MS * MILLISECOND : 0);
}

static void keep_watch(struct timer *timer)
{
	struct error who = {.text = ""};

	sim_after(timer, WATCH_PERIOD, keep_watch);
	if (sim.now - ledger.calm_since < patience())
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

bool story_run(uint64_t seed)
{
	struct timer watch = {0};

	plan_draw(seed);
	sim_begin(seed, scenario.size, scenario.weather);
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
	      scenario.weather.socket_bytes, (long)(scenario.weather.latency / MICROSECOND));
	sim_after(&watch, WATCH_PERIOD, keep_watch);
	sim_run(program);
	sim_end();
	for (int rank = 0; rank < scenario.size; rank++) {
		free_jobs(&ledger.ranks[rank].pending);
		free_jobs(&ledger.ranks[rank].finished);
	}
	return !sim.failed;
}
