/* The calls on a group's membership that any one rank makes: revoke, evict, and the queries. */
#include "net/fault/membership.h"

#include "coll/group/world.h"
#include "net/fault/departures.h"
#include "net/fault/eviction.h"
#include "net/fault/loss.h"
#include "net/fault/revocation.h"
#include "runtime/base/sized.h"
#include "runtime/base/text.h"

/* Takes the runtime's lock, unless the group or the rank is bad. */
static tutti_status enter(const char *function, const tutti_group *group, int rank)
{
	if (!group)
		return error_set(error_last(), TUTTI_INVALID, "%s: group is NULL", function);
	if (!tutti_size(group))
		return error_set(error_last(), TUTTI_INVALID, "%s: %s", function,
				 future_constant(FAILURE_NOT_JOINED)->error);
	if (rank < 0 || rank >= group->size)
		return error_set(error_last(), TUTTI_INVALID,
				 "%s: rank is %d, and the group has ranks 0 to %d", function, rank,
				 group->size - 1);
	runtime_lock(group->runtime);
	return TUTTI_OK;
}

/* Sends the news now, since nobody may drive this rank for a while. */
static tutti_status leave(tutti_group *group)
{
	group->runtime->embedding.posted = true;
	peers_flush(&group->world->net.flush);
	loop_run_tasks(&group->runtime->loop);
	runtime_leave(group->runtime);
	return TUTTI_OK;
}

tutti_status tutti_group_revoke(tutti_group *group, const char *reason)
{
	if (enter(__func__, group, 0) != TUTTI_OK)
		return TUTTI_INVALID;
	runtime_start_deferred(group->runtime);
	revoke_context(group->context, false, reason);
	return leave(group);
}

tutti_status tutti_group_evict(tutti_group *group, int rank, const char *reason)
{
	if (enter(__func__, group, rank) != TUTTI_OK)
		return TUTTI_INVALID;
	runtime_start_deferred(group->runtime);
	evict_member(group->context, rank, reason);
	return leave(group);
}

/* Returns why the member is lost, or "". */
static const char *find_state(const struct net *net, int world_rank, tutti_member_state *state)
{
	const struct peer *peer = net->peers[world_rank];

	if (world_rank == net->rank && net->dropped_out.cause) {
		*state = net->eviction[0] ? TUTTI_MEMBER_EVICTED : TUTTI_MEMBER_LOST;
		return net->eviction[0] ? net->eviction : "it has dropped out of the job";
	}
	if (peer && peer->lost) {
		*state = peer->loss == LOSS_EVICTED ? TUTTI_MEMBER_EVICTED : TUTTI_MEMBER_LOST;
		return loss_reason(peer, peer->loss);
	}
	if (peer && peer->cause == CAUSE_GONE) {
		*state = TUTTI_MEMBER_LOST;
		return "it has died or finalized, and refuses a link";
	}
	*state = (peer && peer->cause == CAUSE_FINALIZED) || departures_have(net, world_rank)
			 ? TUTTI_MEMBER_FINALIZED
			 : TUTTI_MEMBER_ALIVE;
	return "";
}

tutti_status tutti_group_member(const tutti_group *group, int rank, tutti_member_info *member)
{
	if (enter(__func__, group, rank) != TUTTI_OK)
		return TUTTI_INVALID;

	const struct net *net = &group->world->net;
	int world_rank = context_member(group->context, rank);
	tutti_member_info ours = {.pid = net->endpoints[world_rank].pid};
	struct error reason;

	error_set(&reason, TUTTI_OK, "%s", find_state(net, world_rank, &ours.state));
	text_copy(ours.reason, sizeof(ours.reason), reason.text, sizeof(reason.text));
	text_copy(ours.host, sizeof(ours.host), net->endpoints[world_rank].hostname,
		  sizeof(ours.host));
	runtime_unlock(group->runtime);
	return sized_write(member, &ours, sizeof(ours), "member", error_last());
}

bool tutti_joined_late(const tutti_group *group)
{
	return tutti_size(group) > 0 && group->world->net.joined_late;
}

/* The future of tutti_group_changed. */
struct change {
	tutti_future future;
	tutti_group *group;
	struct subscriber subscriber;
};

static void end_change(struct change *change, tutti_status status, const char *message)
{
	list_remove(&change->subscriber.link);
	task_cancel(&change->subscriber.task);
	group_drop(change->group);
	future_finish(&change->future, status, message);
}

static void abort_change(tutti_future *future)
{
	end_change((struct change *)future, TUTTI_ABORTED, "group_changed was aborted");
}

static void check_change(struct task *task)
{
	struct change *change = OWNER(task, struct change, subscriber.task);

	if (membership_has_changed(change->group->context))
		end_change(change, TUTTI_OK, NULL);
}

static tutti_future *watch_for_change(tutti_group *group)
{
	static const struct future_class class = {.abort = abort_change};

	if (group->world->state != WORLD_OPEN)
		return world_refusal(group->world);

	struct change *change = (struct change *)future_new(group->runtime, &class, sizeof(*change),
							    "group_changed");
	if (!change)
		return future_constant(FAILURE_NO_MEMORY);
	change->future.observed = true; /* it is no mistake to finalize before any change */
	change->group = group;
	group->references++;
	task_init(&change->subscriber.task, check_change);
	list_append(&group->world->net.subscribers, &change->subscriber.link);
	check_change(&change->subscriber.task);
	return &change->future;
}

tutti_future *tutti_group_changed(tutti_group *group)
{
	if (!group)
		return future_constant(FAILURE_NULL_GROUP);
	runtime_lock(group->runtime);

	tutti_future *future = watch_for_change(group);
	runtime_leave(group->runtime);
	return future;
}
