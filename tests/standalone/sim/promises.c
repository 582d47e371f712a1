/* The promises, as checks on a job that has just ended. A success must be one that the other ranks'
 * calls allow, and a failure must have the reason that its message gives. */
#include "net/tuning.h"
#include "tests/standalone/sim/scenario.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TIMEOUT_SLACK (10 * MILLISECOND)

static const char *text_of(const struct job *job)
{
	return tutti_future_error(job->future);
}

static void require(bool holds, const char *invariant, const struct job *job, const char *otherwise)
{
	if (!holds)
		violation(invariant, "step %d (%s) ends with %s, %s. %s", job->step,
			  tutti_kind_name(job->arguments.kind), tutti_status_name(job->status),
			  otherwise, text_of(job));
}

/* The call that `rank` has made at a step on the same group, or NULL. */
static const struct job *call_of(const struct job *job, int step, int rank)
{
	const struct job *other = ledger.records[step].jobs[rank];
	bool same =
		other && other->team->set == job->team->set &&
		other->team - ledger.ranks[rank].teams == job->team - ledger.ranks[job->rank].teams;

	return same ? other : NULL;
}

static bool same_arguments(const struct arguments *a, const struct arguments *b)
{
	return a->kind == b->kind && a->type == b->type && a->op == b->op && a->root == b->root &&
	       a->count == b->count && a->algorithm == b->algorithm;
}

static bool is_collective(const struct job *job)
{
	return job->arguments.kind <= TUTTI_KIND_ALLTOALL;
}

/* A rank whose init fails leaves the job before the ledger hears of it. */
static bool may_fail_init(int rank)
{
	return !ledger.ranks[rank].main && has_lost_any(rank);
}

static bool is_gone_for(int rank, const struct job *job)
{
	return is_lost_to(rank, job->rank) || may_fail_init(rank) ||
	       ledger.ranks[rank].leaving_since;
}

/* Successes. */

static void check_prior_work(const struct job *barrier, int rank)
{
	for (int step = 0; step < barrier->step; step++) {
		const struct job *prior = call_of(barrier, step, rank);

		require(!prior || !is_collective(prior) || prior->status != TUTTI_PENDING,
			"a barrier covers prior work", barrier,
			"but an earlier collective is pending");
	}
}

static void check_collective(struct job *job)
{
	const struct flow *flow = &flows[job->arguments.kind];
	const struct team *team = job->team;

	require(!job->follows_mismatch, "a mismatch breaks the group", job, "after a mismatch");
	for (int i = 0; i < team->size; i++) {
		const struct job *other = call_of(job, job->step, team->members[i]);

		if ((flow->from_root && i != job->arguments.root) ||
		    (flow->to_root && team->rank != job->arguments.root))
			continue;
		require(other && !other->bad && same_arguments(&job->arguments, &other->arguments),
			"never wrong data with OK", job, "but a rank has not made the same call");
		if (job->arguments.kind == TUTTI_KIND_BARRIER)
			check_prior_work(job, team->members[i]);
	}
	buffers_check_result(job);
}

static void check_recv(struct job *job)
{
	struct job **recvs = ledger.records[job->step].recvs;

	buffers_check_result(job);
	for (int message = 0; message < MESSAGES_MAX; message++)
		require(!recvs[message] || (message != job->message &&
					    (message < job->message) ==
						    (recvs[message]->serial < job->serial)),
			"messages are first in, first out", job, "but out of order");
	recvs[job->message] = job;
}

/* Without a quorum, each side of a partition has an answer of its own. */
static bool must_agree(const struct job *job, const struct job *other)
{
	bool apart = ledger.cut &&
		     (sim.processes[job->rank].cut_off != sim.processes[other->rank].cut_off ||
		      ledger.ranks[job->rank].parted != ledger.ranks[other->rank].parted);

	return other->status == TUTTI_OK && (!apart || scenario.needs_quorum);
}

static void check_agree(const struct job *job)
{
	bool dissent = false;

	for (int i = 0; i < job->team->size; i++) {
		int rank = job->team->members[i];
		const struct job *other = call_of(job, job->step, rank);

		dissent |= other && !other->vote;
		require(!other || !must_agree(job, other) || other->flag == job->flag,
			"survivors get one answer", job, "but another rank has another flag");
		require(is_gone_for(rank, job) || (other && (other->vote || !job->flag)),
			"survivors get one answer", job, "but a live rank's vote is not in it");
	}
	require(job->flag ? job->vote : dissent, "survivors get one answer", job,
		"but the flag is not what the votes were");
}

static void check_shrink(struct job *job)
{
	const struct team *team = job->team;

	for (int i = 0, last = -1; i < tutti_size(job->made); i++) {
		int place = tutti_group_translate(job->made, i, team->group);

		require(place > last, "survivors get one answer", job,
			"but not in their old order");
		job->survivors |= 1U << team->members[last = place];
	}
	for (int i = 0; i < team->size; i++) {
		int rank = team->members[i];
		const struct job *other = call_of(job, job->step, rank);
		bool kept = job->survivors >> rank & 1;

		require(!other || !must_agree(job, other) || other->survivors == job->survivors,
			"survivors get one answer", job, "but another rank has another group");
		require(kept || is_gone_for(rank, job), "no live rank is called lost", job,
			"but leaves a live rank out");
		require(!kept || other, "a lost rank is named", job,
			"with a rank that never called it");
	}
	totals.shrinks_after_loss += job->survivors != team->set;
}

/* Failures. */

int rank_named_in(const char *message)
{
	const char *pid = strstr(message, ", pid ");

	return pid ? (int)strtol(pid + strlen(", pid "), NULL, 10) - FIRST_PID : -1;
}

static int named_rank(const struct job *job)
{
	return rank_named_in(text_of(job));
}

static bool was_ended(const struct job *job)
{
	return job && (job->aborted || job->bad || job->deadline <= sim.now ||
		       (job->status != TUTTI_OK && job->status != TUTTI_PENDING));
}

/* Whether `rank` has ended its side of this job, or of one of the step's messages. */
static bool ended_on(const struct job *job, int rank)
{
	const struct list *lists[] = {&ledger.ranks[rank].pending, &ledger.ranks[rank].finished};

	for (size_t i = 0; i < LENGTH(lists); i++) {
		LIST_EACH(at, lists[i]) {
			const struct job *other = OWNER(at, struct job, link);

			if (other != job && other->step == job->step && was_ended(other))
				return true;
		}
	}
	return false;
}

static bool differed_by(const struct job *job)
{
	for (int step = 0; step <= job->step; step++) {
		const struct job *first = NULL;

		for (int rank = 0; rank < scenario.size; rank++) {
			const struct job *other = call_of(job, step, rank);

			if (first && other && !same_arguments(&first->arguments, &other->arguments))
				return true;
			first = first ? first : other;
		}
	}
	return false;
}

/* A rank that finished another call HISTORY collectives ago, or on a group that it has released,
 * can say only that it is over. */
static bool may_have_forgotten(const struct job *job, int rank)
{
	const struct job *theirs = call_of(job, job->step, rank);
	int later = 0;

	for (int step = job->step + 1; step < scenario.step_count; step++)
		later += call_of(job, step, rank) != NULL;
	return theirs && theirs->status == TUTTI_OK && differed_by(job) &&
	       (later >= HISTORY || theirs->team->released);
}

static void check_aborted(const struct job *job)
{
	int named = named_rank(job);

	require(job->aborted ||
			(named >= 0 && (ended_on(job, named) || may_have_forgotten(job, named))),
		"the next operation works", job, "but the rank that it names has not ended it");
}

static void check_timeout(const struct job *job)
{
	bool own = strstr(text_of(job), "timed out after");

	require(own ? job->deadline <= sim.now
		    : named_rank(job) >= 0 && ended_on(job, named_rank(job)),
		"the next operation works", job, "before any deadline");
}

/* Whether a rank that has finalized had done all that this job needs of it. */
static bool had_done_its_part(const struct job *job, int rank)
{
	const struct record *record = &ledger.records[job->step];
	const struct job *theirs = call_of(job, job->step, rank);

	if (job->arguments.kind == TUTTI_KIND_SEND)
		return record->recvs[job->serial];
	if (job->arguments.kind == TUTTI_KIND_RECV)
		return is_message_owed(record);
	for (int other = 0; other < scenario.size; other++)
		if (other != job->rank && (is_lost_to(other, job->rank) || ended_on(job, other)))
			return false;
	return theirs && theirs->status == TUTTI_OK && !differed_by(job);
}

/* A link that init has not finished proves nothing. */
static bool gone_before_init(const struct job *job)
{
	for (int rank = 0; rank < scenario.size; rank++)
		if (!ledger.ranks[rank].main && is_gone_for(rank, job))
			return true;
	return false;
}

static void check_lost(const struct job *job)
{
	const struct team *team = job->team;
	int named = named_rank(job), gone = 0;

	if (ledger.ranks[job->rank].parted) /* it is expelled */
		return;
	for (int i = 0; i < team->size; i++)
		gone += is_gone_for(team->members[i], job);
	if (job->arguments.kind >= TUTTI_KIND_AGREE) {
		require(scenario.needs_quorum && 2 * gone >= team->size, "survivors get one answer",
			job, "but a majority is there, or none is needed");
		require(ledger.cut || ledger.troubled || scenario.size > 3 || gone_before_init(job),
			"the dead do not count", job,
			"but every rank had a link to every other, and none was cut off");
		return;
	}
	require(named >= 0 && team->set >> named & 1, "a lost rank is named", job,
		"and names no member");
	if (named < 0 || is_lost_to(named, job->rank) || may_fail_init(named) ||
	    left_unheard(named))
		return;
	if (ledger.ranks[named].left_at && may_miss_an_end() && strstr(text_of(job), "are refused"))
		return;
	require(ledger.ranks[named].leaving_since && strstr(text_of(job), "has finalized"),
		"no live rank is called lost", job, "but that rank has not died");
	require(!had_done_its_part(job, named), "finalize drains", job,
		"but that rank had done its part");
}

static void check_promptness(const struct job *job)
{
	int64_t calling = job->returned_at - job->posted_at;

	require(job->deadline == NEVER ||
			sim.now <= MAX(job->deadline + calling, sim.current->stalled_until) +
					   TIMEOUT_SLACK,
		"a timeout takes effect at once", job, "long after its deadline");
}

void promises_check(struct job *job)
{
	tutti_kind kind = job->arguments.kind;

	require(job->bad == (job->status == TUTTI_INVALID), "one error path", job,
		"which does not fit its arguments");
	check_promptness(job);
	if (job->status == TUTTI_OK && is_collective(job))
		check_collective(job);
	else if (job->status == TUTTI_OK && kind == TUTTI_KIND_RECV)
		check_recv(job);
	else if (job->status == TUTTI_OK && kind == TUTTI_KIND_AGREE)
		check_agree(job);
	else if (job->status == TUTTI_OK && kind == TUTTI_KIND_GROUP_SHRINK)
		check_shrink(job);
	else if (job->status == TUTTI_ABORTED)
		check_aborted(job);
	else if (job->status == TUTTI_TIMEOUT)
		check_timeout(job);
	else if (job->status == TUTTI_PEER_LOST)
		check_lost(job);
	else if (job->status == TUTTI_MISMATCH)
		require(differed_by(job), "the next operation works", job, "but no calls differ");
	else
		require(job->status == TUTTI_OK || job->bad, "the next operation works", job,
			"for no reason");
	job->team->mismatched |= job->status == TUTTI_MISMATCH;
}
