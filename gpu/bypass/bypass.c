/* Both ends wait on the host for their streams before the broadcast is called. So it never waits
 * for a user's kernel, and holds up no other message of its pair. */
#include "gpu/bypass/bypass.h"

#include "gpu/bypass/pair.h"
#include "net/p2p/bypass.h"
#include "net/wire/credit.h"

#define SKIPS_MAX 65536 /* a pair's calls that the receiver may have missed */

static void resume(const struct bypass *bypass)
{
	task_schedule(op_loop(bypass->work->op), &bypass->pace->waiter.task);
}

static void on_streams(struct task *task)
{
	resume(OWNER(task, struct bypass, streams.task));
}

/* A smaller message is sent eagerly, before its receive is known. A launch that no call of the
 * program places cannot keep NCCL's launch order. */
void bypass_init(struct bypass *bypass, struct device_op *work, struct pace *pace,
		 const struct message *message)
{
	const tutti_group *group = work->op->group;

	*bypass = (struct bypass){work, pace, message->data,
				  .sends = message->signature.kind == TUTTI_KIND_SEND};
	task_init(&bypass->streams.task, on_streams);
	if (message->data.size > EAGER_TAGGED_BYTES && !message->data.layout &&
	    message->rank != group->rank && group->backend != TUTTI_BACKEND_STAGING &&
	    !keeps_launch_order())
		pace->bypass = BYPASS_POSSIBLE;
}

/* Whether the message is still waiting for its payload. */
static bool is_open(const struct bypass *bypass)
{
	const struct device_op *work = bypass->work;

	return !work->ended && !call_failed(&work->op->call) && bypass->pace->waiter.pending;
}

static void on_broadcast(struct task *task)
{
	struct bypass *bypass = OWNER(task, struct bypass, broadcast.task);
	const tutti_future *future = bypass->broadcast.future;
	struct device_op *work = bypass->work;
	bool succeeded = future->status == TUTTI_OK;

	if (succeeded)
		work->op->backend = op_of(future)->backend;
	future_unlisten(&bypass->broadcast);
	if (!bypass->sends && is_open(bypass) && bypass->pace->bypass == BYPASS_STARTED)
		bypass_announce(bypass->pace, succeeded ? BYPASS_DONE : BYPASS_NONE);
	if (!work->ended)
		resume(bypass);
	device_op_drop_helper(work);
}

/* Brings the receiver's pair to the sender's call. Those in between were for messages that this end
 * has given up. */
static bool catch_up(struct context *pair, uint64_t number)
{
	if (number <= pair->sequence || number - pair->sequence > SKIPS_MAX)
		return false;
	while (pair->sequence + 1 < number)
		call_skip(pair);
	return true;
}

static bool start_broadcast(struct bypass *bypass)
{
	struct device_op *work = bypass->work;
	struct pace *pace = bypass->pace;
	tutti_group *group = work->op->group;
	int peer = context_rank_of(group->context, pace->transfer->peer->rank);
	tutti_group *pair = bypass->sends ? pair_find(group, group->rank, peer)
					  : pair_find(group, peer, group->rank);
	struct error error;

	bypass->has_broadcast = true;
	if (!pair || (!bypass->sends && !catch_up(pair->context, pace->bypass_number)))
		return false;

	struct device *device = device_find(device_op_locate(work, bypass->buffer.data), &error);
	tutti_future *future = pair_broadcast(
		pair, device, span_of(bypass->buffer.data, pace->transfer->message.data.size));
	if (!future)
		return false;
	pace->bypass_number = pair->context->sequence;
	work->helpers++;
	future_listen(group->runtime, future, &bypass->broadcast, on_broadcast, false);
	future_drop(future);
	return true;
}

static void advance_sender(struct bypass *bypass)
{
	struct pace *pace = bypass->pace;

	if (pace->bypass != BYPASS_READY)
		return;
	if (!start_broadcast(bypass))
		pace->bypass = BYPASS_NONE;
	else if (is_open(bypass))
		bypass_announce(pace, BYPASS_STARTED);
}

static void advance_receiver(struct bypass *bypass)
{
	struct pace *pace = bypass->pace;

	if (pace->bypass == BYPASS_MATCHED)
		bypass_announce(pace, BYPASS_READY);
	else if (pace->bypass == BYPASS_STARTED && !bypass->has_broadcast &&
		 !start_broadcast(bypass))
		bypass_announce(pace, BYPASS_NONE);
}

void bypass_advance(struct bypass *bypass)
{
	if (bypass->pace->bypass == BYPASS_NONE && bypass_is_busy(bypass))
		future_abort(bypass->broadcast.future);
	if (bypass->pace->bypass < BYPASS_MATCHED || !is_open(bypass))
		return;
	if (!bypass->awaits_streams)
		device_op_await_ready(bypass->work, bypass->work->ready_count, &bypass->streams);
	bypass->awaits_streams = true;
	if (!bypass->streams.pending && is_open(bypass))
		(bypass->sends ? advance_sender : advance_receiver)(bypass);
}

/* A send may hear of its success before its broadcast has ended. */
void bypass_stop(struct bypass *bypass)
{
	task_cancel(&bypass->streams.task);
	if (bypass_is_busy(bypass) && bypass->pace->bypass != BYPASS_DONE)
		future_abort(bypass->broadcast.future);
}
