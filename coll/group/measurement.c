/* Takes the maximum of the ranks' measurements, in the steps of a dissemination barrier. */
#include "coll/group/measurement.h"

#include "net/fault/propagation.h"
#include "net/p2p/call.h"
#include "net/p2p/receive.h"
#include "net/p2p/send.h"
#include "runtime/base/coroutine.h"

#define CONTEXT_IDENTITY 0x6d656173757265 /* any number that no group is derived with */

struct measurement {
	int line, distance;
	bool pending;
	struct call call;
	struct waiter waiter;
	struct timer timer;
	int64_t probe_interval;
	struct link_path most, incoming;
	void (*done)(void *arg);
	void *arg;
};

static const char *hostname_of(const struct context *context, int rank)
{
	return context->net->endpoints[context_member(context, rank)].hostname;
}

/* It compares names, since ranks may know one host by different addresses. */
bool measurement_applies(const struct context *context)
{
	for (int rank = 1; rank < context->size; rank++)
		if (strcmp(hostname_of(context, 0), hostname_of(context, rank)) != 0)
			return true;
	return false;
}

/* A rank's links share its interfaces, so their products add up. */
static struct link_path own_path(const struct context *context)
{
	struct link_path own = {0};

	for (int rank = 0; rank < context->size; rank++) {
		const struct peer *peer = context->net->peers[context_member(context, rank)];

		if (!peer || !peer->link || !peer->link->class->path)
			continue;

		struct link_path path = peer->link->class->path(peer->link);
		own.round_trip = MAX(own.round_trip, path.round_trip);
		own.bandwidth_delay += path.bandwidth_delay;
	}
	return own;
}

static struct message message_for(struct measurement *self, int distance, struct link_path *data)
{
	const struct context *context = self->call.context;

	return (struct message){.call = &self->call,
				.waiter = &self->waiter,
				.data = span_of(data, sizeof(*data)),
				.key = self->call.sequence,
				.step = (uint32_t)self->distance,
				.rank = (context->rank + context->size + distance) % context->size,
				.signature = self->call.signature};
}

static co_result exchange(struct measurement *self)
{
	struct message message;

	CO_BEGIN(self);
	for (self->distance = 1; self->distance < self->call.context->size; self->distance *= 2) {
		message = message_for(self, self->distance, &self->most);
		transfer_send(&message);
		message = message_for(self, -self->distance, &self->incoming);
		transfer_receive(&message);
		CO_AWAIT(self, !self->waiter.pending && !call_failed(&self->call));
		self->most.round_trip = MAX(self->most.round_trip, self->incoming.round_trip);
		self->most.bandwidth_delay =
			MAX(self->most.bandwidth_delay, self->incoming.bandwidth_delay);
	}
	CO_END(self);
}

static void stop(struct measurement *self)
{
	self->pending = false;
	timer_stop(self->call.context->net->loop, &self->timer);
	call_close(&self->call);
	task_cancel(&self->waiter.task);
}

static void on_progress(struct task *task)
{
	struct measurement *self = OWNER(task, struct measurement, waiter.task);

	if (call_failed(&self->call) || exchange(self) == CO_WAITING)
		return;
	stop(self);
	self->done(self->arg);
}

/* A rank that fails for a reason of its own cannot know what the others have agreed on. It drops
 * out, so that they can go on without it. */
static void on_failed(struct task *task)
{
	struct measurement *self = OWNER(task, struct measurement, call.failed);
	const struct error_info *error_info = &self->call.error_info;
	struct net *net = self->call.context->net;

	if (error_info->cause == CAUSE_SYSTEM && error_info->rank == net->rank)
		net_fail(net, error_info->code);
	stop(self);
	self->done(self->arg);
}

/* Finds a member that has released the group, as an operation's probes do. */
static void probe(struct timer *timer)
{
	struct measurement *self = OWNER(timer, struct measurement, timer);
	struct loop *loop = self->call.context->net->loop;

	probe_peers(&self->call);
	self->probe_interval = MAX(2 * self->probe_interval, PROBE_AFTER);
	timer_start(loop, timer, loop_now(loop) + self->probe_interval, probe);
}

struct measurement *measurement_start(struct context *context, void (*done)(void *arg), void *arg)
{
	struct measurement *self = memory_zalloc(1, sizeof(*self));
	struct context *own =
		self ? context_open(context->net, context_child(context, CONTEXT_IDENTITY),
				    context->members, context->size, context->rank, context)
		     : NULL;

	if (!own) {
		memory_free(self);
		return NULL;
	}
	self->pending = true;
	self->most = own_path(context);
	self->done = done;
	self->arg = arg;
	task_init(&self->call.failed, on_failed);
	task_init(&self->waiter.task, on_progress);
	call_open_collective(&self->call, own, CAUSE_NONE);
	call_register(&self->call);
	context_release(own); /* the call has a use of its own */
	probe(&self->timer);
	task_schedule(context->net->loop, &self->waiter.task);
	return self;
}

bool measurement_is_pending(const struct measurement *measurement)
{
	return measurement->pending;
}

const struct error_info *measurement_error(const struct measurement *measurement)
{
	return call_failed(&measurement->call) ? &measurement->call.error_info : NULL;
}

struct link_path measurement_result(const struct measurement *measurement)
{
	return measurement->most;
}

void measurement_free(struct measurement *measurement, struct context *context)
{
	if (!measurement && measurement_applies(context))
		context_decline(context->net, context_child(context, CONTEXT_IDENTITY));
	if (measurement && measurement->pending) {
		call_fail_here(&measurement->call, CAUSE_ABORTED, 0);
		stop(measurement);
	}
	memory_free(measurement);
}
