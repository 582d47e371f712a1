/* Runs one seed: starts the ranks, injects the faults, and watches for a hang. */
#include "tests/standalone/sim/scenario.h"

#include "net/socket/acceptor.h"
#include "tests/standalone/sim/network.h"
#include "tests/standalone/sim/outages.h"

#define WATCH_PERIOD (250 * MILLISECOND)

struct ledger ledger;
struct tally_of_runs totals;

static void kill_rank(int rank)
{
	if (!sim.processes[rank].ended)
		ledger.ranks[rank].killed = true;
	process_kill(&sim.processes[rank]);
}

static void cut_network(unsigned hosts, bool one_way)
{
	for (int rank = 0; rank < scenario.size; rank++)
		sim.processes[rank].cut_off = hosts >> scenario.hosts[rank] & 1;
	ledger.cut = true;
	outage_start((struct outage){~hosts, hosts, ~0U, one_way, .duration = NEVER},
		     network_changed);
}

/* The two hosts are neighbours, so they have a link and will notice. Hosts are numbered like their
 * lowest ranks, so the higher one's ranks have to go. */
static void cut_pair(int host)
{
	int other = host + 1 < scenario.host_count ? host + 1 : 0;

	for (int rank = 0; rank < scenario.size; rank++)
		ledger.ranks[rank].parted = scenario.hosts[rank] == MAX(host, other);
	ledger.cut = true;
	outage_start((struct outage){1U << host, 1U << other, ~0U, one_in(&sim.chance, 2),
				     .duration = NEVER},
		     network_changed);
}

static void stop_rank(struct process *process, int64_t duration)
{
	process->stalled_until = MAX(process->stalled_until, sim.now + duration);
	ledger_disturb(process->stalled_until);
}

static void disturb_links(const struct fault *fault, int host)
{
	struct outage outage = {~0U,
				one_in(&sim.chance, 2) ? 1U << host : ~0U,
				~0U,
				one_in(&sim.chance, 2),
				fault->kind == FAULT_FIREWALL,
				.duration = fault->duration};

	if (fault->kind == FAULT_RAIL_LOSS)
		outage.networks = 1U << draw(&sim.chance, 2);
	for (int rank = 0; fault->kind == FAULT_PAUSE && rank < scenario.size; rank++)
		stop_rank(&sim.processes[rank], fault->duration);
	if (fault->kind != FAULT_RAIL_LOSS)
		ledger_disturb(sim.now + fault->duration);
	ledger.troubled = true;
	outage_start(outage, network_changed);
}

static bool is_any_in_init(void)
{
	for (int rank = 0; rank < scenario.size; rank++)
		if (!ledger.ranks[rank].main && !sim.processes[rank].ended)
			return true;
	return false;
}

static void strike(struct timer *timer)
{
	static const char *const what[] = {
		[FAULT_KILL] = "is killed",
		[FAULT_STOP] = "is stopped",
		[FAULT_SILENT_HOST] = "vanishes with its host",
		[FAULT_PARTITION] = "sees the network split",
		[FAULT_DEAF_HOST] = "stops receiving, with its host",
		[FAULT_PAIR_CUT] = "is cut off from one other host",
		[FAULT_STALL] = "sees the network stall",
		[FAULT_FIREWALL] = "sees a firewall reject packets",
		[FAULT_RAIL_LOSS] = "loses a network",
		[FAULT_PAUSE] = "is paused with all others",
	};
	const struct fault *fault = OWNER(timer, struct fault, timer);
	struct process *victim = &sim.processes[fault->rank];

	if (fault->kind >= FAULT_PAIR_CUT && is_any_in_init()) { /* which does not outlast these */
		sim_after(timer, MAX(scenario.conditions.latency, MILLISECOND / 10), strike);
		return;
	}
	trace("rank %d %s", fault->rank, what[fault->kind]);
	totals.faults[fault->kind]++;
	ledger_disturb(sim.now);
	if (fault->kind == FAULT_KILL) {
		kill_rank(fault->rank);
	} else if (fault->kind == FAULT_STOP) {
		stop_rank(victim, fault->duration);
	} else if (fault->kind == FAULT_PARTITION) {
		cut_network(scenario.cut_off, false);
	} else if (fault->kind == FAULT_PAIR_CUT) {
		cut_pair(victim->host);
	} else if (fault->kind > FAULT_PAIR_CUT) {
		disturb_links(fault, victim->host);
	} else {
		cut_network(1U << victim->host, fault->kind == FAULT_DEAF_HOST);
		for (int rank = 0; rank < scenario.size && fault->kind == FAULT_SILENT_HOST; rank++)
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

/* Whether a rank may have ended without word of that reaching all others. They then dial it until
 * the host timeout. It takes broken links, enough departures to cut the overlay, a death that comes
 * after a rank's goodbye, or one in init, which can leave a liveness connection's last byte unread.
 */
bool may_miss_an_end(void)
{
	int ended = 0;
	bool is_any_leaving = false, is_any_killed = false;

	for (int rank = 0; rank < scenario.size; rank++) {
		ended += sim.processes[rank].ended;
		is_any_leaving |= ledger.ranks[rank].leaving_since != 0;
		is_any_killed |= ledger.ranks[rank].killed;
		if (ledger.ranks[rank].killed && !ledger.ranks[rank].main)
			return true;
	}
	return (ended && ledger.troubled) || (is_any_leaving && is_any_killed) ||
	       (scenario.size > 5 && 2 << ended > scenario.size);
}

/* A little over a second, which is what a loss or a mismatch may take to be known, and time for the
 * data on a slow network. A rank may have to wait out one silent host after another, or mend one
 * link after another. */
static int64_t hang_timeout(void)
{
	int64_t for_each_rank = ledger.cut || may_miss_an_end() ? 2 * HOST_TIMEOUT_MS * MILLISECOND
				: ledger.troubled               ? SECOND
								: 0;

	return 1200 * MILLISECOND + 1000 * scenario.conditions.latency +
	       (is_any_in_init() ? 2 * INIT_TIMEOUT_MS * MILLISECOND : 0) +
	       (scenario.flip_every ? scenario.accidents * HANDSHAKE_TIME : 0) +
	       scenario.size * for_each_rank;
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
	ledger = (struct ledger){.calm_since = sim.now, .troubled = scenario.accidents};
	accidents.reset_every = scenario.reset_every;
	accidents.flip_every = scenario.flip_every;
	accidents.left = scenario.accidents;
	for (int rank = 0; rank < scenario.size; rank++) {
		sim.processes[rank].host = scenario.hosts[rank];
		list_init(&ledger.ranks[rank].pending);
		list_init(&ledger.ranks[rank].finished);
	}
	trace("%d ranks on %d hosts%s%s, sockets of %zu bytes, delays up to %ld us", scenario.size,
	      scenario.host_count,
	      scenario.transport == TUTTI_TRANSPORT_TCP ? " with TCP only" : "",
	      scenario.encrypts ? ", encrypted" : "", scenario.conditions.socket_bytes,
	      (long)(scenario.conditions.latency / MICROSECOND));
	sim_after(&watch, WATCH_PERIOD, keep_watch);
	sim_run(program);
	sim_end();
	for (int rank = 0; rank < scenario.size; rank++) {
		free_jobs(&ledger.ranks[rank].pending);
		free_jobs(&ledger.ranks[rank].finished);
	}
	return !sim.failed;
}
