/* Judges a job: the state of each rank, the ranks that hold the others up, and the job's health. */
#include "tools/doctor/doctor.h"

const struct state_words states[] = {
	[STATE_BLOCKED] = {"blocked", "is blocked in a wait"},
	[STATE_PENDING] = {"pending", "has work pending, and no thread blocked in a wait"},
	[STATE_RUNNING] = {"running", "is running operations"},
	[STATE_IN_LOOP] = {"event_loop", "is in its event loop, which responds"},
	[STATE_PROMISE] = {"promise",
			   "has no operation pending, and waits for a promise or a timer"},
	[STATE_OUTSIDE] = {"outside", "has no operation pending: it computes, or waits for "
				      "something outside Tutti"},
	[STATE_OUT] = {"out", "is out of the job, and should exit"},
	[STATE_OTHER_RELEASE] = {"other_release", "runs another release of Tutti"},
	[STATE_STOPPED] = {"stopped", "is stopped, by a signal or a debugger"},
	[STATE_GONE] = {"gone", "has just finalized or exited"},
	[STATE_SILENT] = {"silent",
			  "does not answer: with TUTTI_PROGRESS=caller, it is outside Tutti"},
	[STATE_REMOTE] = {"remote", "is on another host, and answers"},
	[STATE_REMOTE_SILENT] = {"remote_silent", "is not on this host, and does not answer"},
	[STATE_LOST] = {"lost", "is lost"},
	[STATE_FINALIZED] = {"finalized", "has finalized"},
	[STATE_UNKNOWN] = {"unknown", "is not on this host"},
};

const struct state_words verdicts[] = {
	[VERDICT_OK] = {"ok", "The job is healthy."},
	[VERDICT_IDLE] = {"idle",
			  "The job counts as healthy: it waits for work, as a server does."},
	[VERDICT_WAITING] = {"waiting",
			     "The job counts as healthy, since no wait is over the limit."},
	[VERDICT_STALLED] = {"stalled",
			     "The job is unhealthy: a wait is over the limit of --max-wait."},
	[VERDICT_DEADLOCK] = {"deadlock", "The job is unhealthy: its ranks wait for each other."},
	[VERDICT_STOPPED] = {"stopped", "The job is unhealthy: a rank on this host is stopped."},
	[VERDICT_OUT] =
		{"out",
		 "The job is unhealthy: a process on this host is out of it, and still runs."},
};

static enum rank_state own_state(const struct rank_status *rank)
{
	if (rank->out)
		return STATE_OUT;
	if (rank->in_loop && !rank->ended)
		return STATE_IN_LOOP;
	if (rank->has_work)
		return rank->blocked ? STATE_BLOCKED : STATE_PENDING;
	if (rank->ended || rank->pending)
		return STATE_RUNNING;
	return rank->blocked ? STATE_PROMISE : STATE_OUTSIDE;
}

static enum rank_state state_of(const struct rank_status *rank)
{
	static const enum rank_state seen[] = {
		[PRESENCE_ANSWERING] = STATE_REMOTE, [PRESENCE_SILENT] = STATE_REMOTE_SILENT,
		[PRESENCE_LOST] = STATE_LOST,        [PRESENCE_FINALIZED] = STATE_FINALIZED,
		[PRESENCE_UNKNOWN] = STATE_UNKNOWN,
	};

	if (rank->answered)
		return own_state(rank);
	if (rank->other_version)
		return STATE_OTHER_RELEASE;
	if (rank->server && rank->server->outcome == OUTCOME_STOPPED)
		return STATE_STOPPED;
	if (!rank->server || rank->presence == PRESENCE_LOST ||
	    rank->presence == PRESENCE_FINALIZED)
		return seen[rank->presence];
	return rank->server->outcome == OUTCOME_GONE ? STATE_GONE : STATE_SILENT;
}

/* A rank whose event loop responds, or whose operations still end, may yet make a missing call. */
static bool is_stuck(const struct rank_status *rank)
{
	return rank->state == STATE_BLOCKED && !rank->ended;
}

/* A rank holds up the job if others wait for it and it waits for nobody. So does a rank in a cycle
 * that is not stuck while others are. */
static void find_culprits(struct job_view *job)
{
	struct rank_status *end = job->ranks + job->size;
	bool some_stuck = false, all_stuck = true;

	for (const struct rank_status *rank = job->ranks; rank < end; rank++) {
		some_stuck |= rank->in_cycle && is_stuck(rank);
		all_stuck &= !rank->in_cycle || is_stuck(rank);
	}
	job->deadlocked = some_stuck && all_stuck;
	for (struct rank_status *rank = job->ranks; rank < end; rank++)
		rank->holds_up = (rank->awaited && !rank->waits) ||
				 (rank->in_cycle && !is_stuck(rank) && some_stuck);
}

/* The ranks of a server wait for as long as no request comes. They do that in operations that only
 * receive, or else for a rank that is in its event loop. */
static enum verdict judge_waits(const struct job_view *job, int max_wait_s)
{
	bool only_receive = true, overdue = false, for_loop = false, for_other = false,
	     silent = false;

	for (const struct wait *at = job->waits; at < job->waits + job->wait_count; at++) {
		only_receive &= at->receives;
		overdue |= !at->receives && at->ms >= (uint64_t)max_wait_s * 1000;
	}
	for (const struct rank_status *rank = job->ranks; rank < job->ranks + job->size; rank++) {
		for_loop |= rank->holds_up && rank->in_loop;
		for_other |= rank->holds_up && !rank->in_loop;
		silent |= rank->holds_up && rank->state == STATE_REMOTE_SILENT;
	}
	if ((only_receive && !silent) || (for_loop && !for_other))
		return VERDICT_IDLE;
	return overdue ? VERDICT_STALLED : VERDICT_WAITING;
}

void job_view_judge(struct job_view *job, int max_wait_s)
{
	bool stopped = false, out = false;

	for (struct rank_status *rank = job->ranks; rank < job->ranks + job->size; rank++) {
		bool is_member = rank < job->ranks + job->members && !rank->out &&
				 rank->presence != PRESENCE_LOST;

		rank->state = state_of(rank);
		/* A process that the job has left behind must not fail a survivor's health check.
		 */
		if (is_member || (rank->server && rank->server->wanted)) {
			stopped |= rank->state == STATE_STOPPED;
			out |= rank->out;
		}
	}
	find_culprits(job);
	if (stopped)
		job->verdict = VERDICT_STOPPED;
	else if (out)
		job->verdict = VERDICT_OUT;
	else if (job->deadlocked)
		job->verdict = VERDICT_DEADLOCK;
	else
		job->verdict = job->wait_count ? judge_waits(job, max_wait_s) : VERDICT_OK;
}
