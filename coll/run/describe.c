/* Puts operations, ranks and errors into words. */
#include "coll/run/describe.h"

#include "coll/group/measurement.h"
#include "coll/op/chunk.h"
#include "coll/op/thresholds.h"
#include "coll/run/planner.h"
#include "net/fault/loss.h"
#include "net/p2p/unmatched.h"

#include <errno.h>
#include <inttypes.h>

void describe_future(const tutti_future *future, struct error *text)
{
	const char *kind = future->kind ? tutti_kind_name(future->kind) : future->name;

	error_append(text, "%s", kind);
	if (future->sequence)
		error_append(text, " #%" PRIu64, future->sequence);
	if (future->name != kind)
		error_append(text, " '%s'", future->name);
}

void describe_rank(const tutti_group *group, int world_rank, struct error *text)
{
	const struct endpoint *endpoint = &group->world->net.endpoints[world_rank];
	int rank = context_rank_of(group->context, world_rank);
	bool is_newcomer = group->world->net.joined_late || world_rank >= group->world->net.size;

	/* A newcomer has no rank in the world that all processes would know it by. */
	if (rank == world_rank || (rank >= 0 && is_newcomer))
		error_append(text, "rank %d (", rank);
	else if (is_newcomer)
		error_append(text, "a process of another group (");
	else if (rank >= 0)
		error_append(text, "rank %d (world rank %d, ", rank, world_rank);
	else
		error_append(text, "world rank %d (", world_rank);
	error_append(text, "%s, pid %d)", endpoint->hostname, endpoint->pid);
}

void describe_op(const struct op *op, struct error *text)
{
	const tutti_message *message = op->message;

	text->text[0] = '\0';
	describe_future(&op->future, text);
	if (message && message->peer == TUTTI_ANY_SOURCE)
		error_append(text, " from any rank");
	else if (message && message->peer == TUTTI_NULL_PEER)
		error_append(text, " (null peer)");
	else if (message)
		error_append(text, " %s rank %d", message->kind == TUTTI_KIND_SEND ? "to" : "from",
			     message->peer);
	if (message)
		error_append(text, " with tag %" PRIu64, message->tag);
	error_append(text, " on group '%s'", op->group->name);
	if (op->group->description[0])
		error_append(text, " (%s)", op->group->description);
}

void describe_details(const struct call *call, struct details *details)
{
	const struct op *op = OWNER(call, struct op, call);

	plan_details(&op->plan, &op->plan.extras, details);
}

static void describe_side(const struct op *op, const struct side *side, struct error *text)
{
	const struct signature *signature = &side->signature;
	tutti_kind kind = signature->kind;
	const struct shape *shape = dense_shape(kind);

	describe_rank(op->group, side->rank, text);
	error_append(text, " called %s",
		     kind == TUTTI_KIND_ALLGATHER_DYNAMIC && signature->pairwise
			     ? "alltoall_dynamic"
			     : tutti_kind_name(kind));
	if (shape)
		error_append(text, " with count %" PRIu64 "%s,", signature->count,
			     signature->pairwise ? " for this pair" : "");
	if (shape || kind == TUTTI_KIND_ALLGATHER_DYNAMIC || kind == TUTTI_KIND_ALLREDUCE_SPARSE)
		error_append(text, "%s type %s", shape ? "" : " with",
			     tutti_type_name(signature->type == SIGNED_OTHER ? TUTTI_RECORD
									     : signature->type));
	if (kind == TUTTI_KIND_BATCH)
		error_append(text,
			     " with messages for this pair whose tags, counts and types have the "
			     "digest %" PRIx64,
			     signature->count);
	if (shape && shape->reduces && signature->op != SIGNED_OTHER)
		error_append(text, ", op %s", tutti_op_name(signature->op));
	if (shape && shape->rooted)
		error_append(text, ", root %u", signature->root);
	if (signature->precise)
		error_append(text, ", precise");
	if (signature->digest && !side->details[0])
		error_append(text, ", further arguments with digest %08x", signature->digest);
	error_append(text, "%s", side->details);
}

static tutti_status describe_mismatch(const struct op *op, struct error *text)
{
	const struct error_info *error_info = &op->call.error_info;

	if (error_info->key == op->call.sequence)
		error_append(text, " does not match: ");
	else
		error_append(text, " cannot run, since collective #%" PRIu64 " did not match: ",
			     error_info->key);
	describe_side(op, &error_info->sides[0], text);
	error_append(text, ", but ");
	describe_side(op, &error_info->sides[1], text);
	return TUTTI_MISMATCH;
}

static tutti_status describe_misfit(const struct op *op, struct error *text)
{
	const struct error_info *error_info = &op->call.error_info;
	const struct side *sender = &error_info->sides[0], *receiver = &error_info->sides[1];
	bool ours = error_info->rank == op->group->world->net.rank;

	error_append(text, " failed: ");
	describe_rank(op->group, sender->rank, text);
	error_append(text,
		     " sent %" PRIu64 " elements of type %s with tag %" PRIu64 ", but the recv on ",
		     sender->signature.count, tutti_type_name(sender->signature.type),
		     error_info->key);
	describe_rank(op->group, receiver->rank, text);
	if (error_info->cause == CAUSE_WRONG_TYPE) {
		error_append(text, " has type %s", tutti_type_name(receiver->signature.type));
		return TUTTI_MISMATCH;
	}
	error_append(text, " has a count of %" PRIu64 ", which is too small",
		     receiver->signature.count);
	return ours ? TUTTI_INVALID : TUTTI_ABORTED;
}

static void describe_late(const struct op *op, struct error *text)
{
	static const char *const how[LATENESSES] = {
		[LATE_NOT_CALLED] = "has not called it",
		[LATE_UNKNOWN] = "has not called it, or does not answer",
		[LATE_SILENT] = "has called it, and does not answer",
		[LATE_SLOW] = "has not done its part",
	};
	const struct error_info *error_info = &op->call.error_info;

	for (uint32_t i = 0; i < MIN(error_info->late_count, LATE_NAMED); i++) {
		error_append(text, i ? "; " : ": ");
		describe_rank(op->group, error_info->late[i].rank, text);
		error_append(text, " %s", how[error_info->late[i].how]);
	}
	if (error_info->late_count > LATE_NAMED)
		error_append(text, "; and %u more ranks are late",
			     error_info->late_count - LATE_NAMED);
}

static void describe_unmatched(const struct op *op, struct error *text)
{
	const struct context *context = op->group->context;
	const tutti_message *message = op->message;
	int from = message && message->peer >= 0 ? context_member(context, message->peer) : -1;
	struct unmatched found = unmatched_find(context, from, message ? &message->tag : NULL);

	if (found.rank >= 0)
		error_append(text,
			     "; a message from rank %d with tag %" PRIu64
			     " is waiting for a receive",
			     context_rank_of(context, found.rank), found.tag);
}

const char *describe_gate(const struct op *op)
{
	const struct measurement *measurement = op->group->measurement;

	if (op->after.future)
		return "options.after";
	return op->call.sequence >= MEASURED_SEQUENCE && measurement &&
			       measurement_is_pending(measurement)
		       ? "the group's measurement of its network"
		       : "earlier collectives";
}

static tutti_status describe_timeout(const struct op *op, struct error *text)
{
	const struct error_info *error_info = &op->call.error_info;
	int64_t now = loop_now(&op->future.runtime->loop);
	bool ours = error_info->rank == op->group->world->net.rank;
	/* Ranks with the same timeout reach it at about the same time, and should all report it. */
	bool nearly_ours =
		op->posted_at && op->deadline != NEVER && now - op->posted_at > op->deadline - now;

	if (ours) {
		error_append(text, " timed out after %" PRId64 " ms", op->timeout_ms);
	} else {
		error_append(text, nearly_ours ? " timed out on "
					       : " was aborted, because it timed out on ");
		describe_rank(op->group, error_info->rank, text);
	}
	describe_late(op, text);
	if (ours && op->gates)
		error_append(text, "; it was still waiting for %s", describe_gate(op));
	else if (ours && !error_info->late_count && op->message)
		error_append(text, ": no message came");
	if (ours && !op->gates &&
	    (op->future.kind == TUTTI_KIND_RECV || op->future.kind == TUTTI_KIND_BATCH))
		describe_unmatched(op, text);
	return ours || nearly_ours ? TUTTI_TIMEOUT : TUTTI_ABORTED;
}

static tutti_status describe_absence(const struct op *op, struct error *text)
{
	const struct error_info *error_info = &op->call.error_info;
	const struct net *net = &op->group->world->net;

	error_append(text, " failed: ");
	if (error_info->cause == CAUSE_EXPELLED && net->eviction[0]) {
		error_append(text, "this rank is out of the job: %s", net->eviction);
		return TUTTI_PEER_LOST;
	}
	describe_rank(op->group, error_info->rank, text);
	if (error_info->cause == CAUSE_LOST)
		error_append(text, " is lost: %s",
			     loss_reason(net->peers[error_info->rank], error_info->code));
	else if (error_info->cause == CAUSE_FINALIZED)
		error_append(text, " has finalized");
	else if (error_info->cause == CAUSE_GONE)
		error_append(text, " has finalized or is lost: it refuses a link");
	else
		error_append(text, " says that the job counts this rank as lost");
	return TUTTI_PEER_LOST;
}

static tutti_status describe_ending(const struct op *op, struct error *text)
{
	const struct error_info *error_info = &op->call.error_info;
	const struct net *net = &op->group->world->net;
	struct error system;

	if (error_info->cause == CAUSE_SYSTEM)
		error_system(&system, error_info->code, "%s", "");
	if (error_info->rank == net->rank && error_info->cause == CAUSE_SYSTEM) {
		error_append(text, " failed%s%s", system.text,
			     net->dropped_out.cause ? "; this rank has dropped out of the job"
						    : "");
		return system.status;
	}
	error_append(text, " was aborted by ");
	describe_rank(op->group, error_info->rank, text);
	if (error_info->rank == net->rank)
		error_append(text, ", which is this rank%s",
			     op->group->world->state == WORLD_LEAVING ? ", as it finalized" : "");
	else if (error_info->cause == CAUSE_BAD_ARGUMENT)
		error_append(text, ", which passed a bad argument");
	else if (error_info->cause == CAUSE_SYSTEM)
		error_append(text, ", where it failed%s", system.text);
	return TUTTI_ABORTED;
}

static tutti_status describe_revocation(const struct op *op, struct error *text)
{
	const struct context *context = op->group->context;
	const struct revocation *revoked = context->revoked;

	error_append(text, " was aborted, because ");
	describe_rank(op->group, op->call.error_info.rank, text);
	error_append(text, " has revoked the group%s%s%s",
		     revoked->recovers ? " to recover it" : "", revoked->reason[0] ? ": " : "",
		     revoked->reason);
	if (revoked->recovers && context->lost) {
		error_append(text, "; ");
		describe_rank(op->group, context->lost->rank, text);
		error_append(text, " is lost: %s", loss_reason(context->lost, context->lost->loss));
	}
	return TUTTI_ABORTED;
}

static void blame(const struct op *op, int world_rank, struct culprits *culprits)
{
	int rank = context_rank_of(op->group->context, world_rank);

	if (rank >= 0 && (!culprits->count || culprits->ranks[0] != rank))
		culprits->ranks[culprits->count++] = rank;
}

void describe_culprits(const struct op *op, struct culprits *culprits)
{
	const struct error_info *error_info = &op->call.error_info;
	const struct context *context = op->group->context;
	enum cause cause = error_info->cause;

	_Static_assert(LATE_NAMED == LENGTH(culprits->ranks), "every late rank is a culprit");
	culprits->count = 0;
	if (cause == CAUSE_MISMATCH || cause == CAUSE_TOO_LARGE || cause == CAUSE_WRONG_TYPE) {
		blame(op, error_info->sides[0].rank, culprits);
		blame(op, error_info->sides[1].rank, culprits);
	} else if (cause == CAUSE_TIMED_OUT) {
		for (uint32_t i = 0; i < MIN(error_info->late_count, LATE_NAMED); i++)
			blame(op, error_info->late[i].rank, culprits);
	} else if (cause == CAUSE_REVOKED && context->revoked->recovers && context->lost) {
		blame(op, context->lost->rank, culprits);
	} else {
		blame(op, cause == CAUSE_EXPELLED ? context->net->rank : error_info->rank,
		      culprits);
	}
}

void describe_failure(const struct op *op, struct error *error)
{
	static tutti_status (*const describers[CAUSES])(const struct op *, struct error *) = {
		[CAUSE_ABORTED] = describe_ending,      [CAUSE_TIMED_OUT] = describe_timeout,
		[CAUSE_BAD_ARGUMENT] = describe_ending, [CAUSE_SYSTEM] = describe_ending,
		[CAUSE_FORGOTTEN] = describe_ending,    [CAUSE_LOST] = describe_absence,
		[CAUSE_FINALIZED] = describe_absence,   [CAUSE_GONE] = describe_absence,
		[CAUSE_EXPELLED] = describe_absence,    [CAUSE_MISMATCH] = describe_mismatch,
		[CAUSE_TOO_LARGE] = describe_misfit,    [CAUSE_WRONG_TYPE] = describe_misfit,
		[CAUSE_REVOKED] = describe_revocation,
	};

	describe_op(op, error);
	error->status = describers[op->call.error_info.cause](op, error);
}
