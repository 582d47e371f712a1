/* Declares ranks lost, tells the other ranks, and fails the operations that are affected. */
#include "net/fault/loss.h"

#include "net/fault/agreement.h"
#include "net/p2p/context.h"
#include "net/socket/interfaces.h"
#include "runtime/base/units.h"

#include <errno.h>

#define LOSS_GRACE (50 * MILLISECOND) /* time to read a lost peer's last frames */

const char *loss_words(enum loss why)
{
	static const char *const losses[LOSSES] = {
		[LOSS_CLOSED] = "it exited without finalizing, or was killed",
		[LOSS_SILENT] = "its host does not answer",
		[LOSS_GARBAGE] = "it sent a malformed frame",
		[LOSS_RESET] = "its connection was reset, and it may still be running",
	};

	return losses[why];
}

static struct frame lost_frame(const struct peer *lost, const struct peer *to)
{
	return (struct frame){.type = FRAME_LOST,
			      .key = (uint64_t)lost->rank,
			      .step = lost->loss,
			      .total = lost->dead && !to->disowned};
}

/* Closes the link, and first tells a lost peer that it is expelled. If it is alive, it would
 * otherwise report every link that closes on it as another loss. */
static void cut_off(struct peer *peer)
{
	if (peer->state == PEER_OPEN && peer->lost)
		peer_post_header(peer, lost_frame(peer, peer));
	peer_end(peer, CAUSE_LOST);
}

static void end_grace(struct timer *timer)
{
	struct peer *peer = OWNER(timer, struct peer, grace);
	struct error_info error_info = peer_error_info(peer);

	cut_off(peer);
	LIST_EACH(open, &peer->net->open_contexts) {
		struct context *context = OWNER(open, struct context, link);

		if (context_rank_of(context, peer->rank) < 0)
			continue;
		LIST_EACH(at, &context->calls) {
			struct call *call = OWNER(at, struct call, link);

			if (call->sequence)
				call_fail(call, &error_info);
		}
	}
}

void loss_start_grace(struct peer *lost)
{
	struct loop *loop = lost->net->loop;

	timer_start(loop, &lost->grace, loop_now(loop) + LOSS_GRACE, end_grace);
}

/* Sends the loss to the overlay neighbours, which is enough to reach everyone, and to all other
 * linked peers. This rank may now exit, and they should know the first failure when that
 * happens. */
static void announce(struct peer *lost)
{
	struct net *net = lost->net;
	struct neighbours walk = {0};

	lost->announced_dead = lost->dead;
	if (net->state > NET_RUNNING)
		return;
	for (int rank; (rank = context_neighbour(net->world, &walk)) >= 0;) {
		struct peer *neighbour = peer_of(net, rank);

		if (neighbour)
			peer_dial(neighbour);
	}
	LIST_EACH(at, &net->known) {
		struct peer *peer = OWNER(at, struct peer, known);
		struct frame frame = lost_frame(lost, peer);

		if (peer->state != PEER_IDLE && peer->rank != net->rank)
			peer_notify(peer, &frame, NULL);
	}
}

/* Marks the peer as lost. New collectives now fail, unless data for them has arrived. During
 * LOSS_GRACE the peer's last frames are still read, so collectives that need no more can finish. */
static void declare(struct peer *peer, enum loss why)
{
	struct net *net = peer->net;

	if (peer->lost && peer->dead && !peer->announced_dead && !net->dropped_out.cause) {
		announce(peer);
		agreements_review(net);
	}
	if (peer->lost || peer->cause == CAUSE_FINALIZED || net->dropped_out.cause)
		return;
	peer->lost = true;
	peer->cause = CAUSE_LOST;
	peer->loss = (uint8_t)why;
	peer_log(peer, "has lost", loss_words(why));
	loss_start_grace(peer);
	LIST_EACH(at, &net->open_contexts) {
		struct context *context = OWNER(at, struct context, link);

		if (!context->lost && context_rank_of(context, peer->rank) >= 0)
			context->lost = peer;
	}
	announce(peer);
}

/* A host that has lost one of its several networks finds all its peers silent, and could still
 * report them as lost over the other networks. This rank drops out of the job instead. */
static void drop_out_if_half_cut_off(struct net *net)
{
	const struct interfaces *interfaces = &net->settings.interfaces;
	unsigned connected = net->connected ? interfaces_connected(interfaces) : 0;
	unsigned cut = net->connected & ~connected;

	if (!connected || !cut || net->dropped_out.cause)
		return;
	log_write(&net->settings.log, TUTTI_LOG_WARNING,
		  "rank %d drops out of the job, since %s has lost its carrier", net->rank,
		  interfaces->names[__builtin_ctz(cut)]);
	net_fail(net, ENETDOWN);
}

void loss_on_broken(struct peer *peer, enum loss why)
{
	/* A rank that finalizes while it dials closes the link before its first frame, which is no
	 * loss. That cannot happen on overlay links, which are open before init returns. */
	if (why == LOSS_CLOSED && !peer->heard && !peer->lost) {
		peer_end(peer, CAUSE_GONE);
		return;
	}
	if (why == LOSS_SILENT)
		drop_out_if_half_cut_off(peer->net);
	declare(peer, why);
	cut_off(peer);
}

bool loss_on_lost(struct peer *peer, const struct frame *frame, const void *payload)
{
	struct net *net = peer->net;

	(void)payload;
	if (frame->key >= (uint64_t)net->size || frame->step >= LOSSES)
		return false;
	if (peer->lost)
		return true;

	struct peer *lost = peer_of(net, (int)frame->key);
	if (frame->key == (uint64_t)net->rank) {
		net_drop_out(net, CAUSE_EXPELLED, peer->rank, 0);
	} else if (lost) {
		lost->dead |= frame->total != 0;
		declare(lost, frame->step);
		if (lost->state == PEER_IDLE)
			peer_end(lost, CAUSE_LOST);
	}
	return true;
}

bool loss_on_dead(struct peer *peer, const struct frame *frame, const void *payload)
{
	struct net *net = peer->net;

	(void)payload;
	if (frame->key >= (uint64_t)net->size)
		return false;

	struct peer *dead = peer->lost ? NULL : peer_of(net, (int)frame->key);
	if (dead && dead->rank != net->rank) {
		dead->dead = true;
		agreements_review(net);
	}
	return true;
}

void loss_drop_out_now(struct task *task)
{
	struct net *net = OWNER(task, struct net, dropping_out);
	struct error reason;

	if (net->dropped_out.cause == CAUSE_SYSTEM)
		error_system(&reason, net->dropped_out.code, "%s", "");
	else
		error_set(&reason, TUTTI_PEER_LOST, ": the others count it as lost");
	log_write(&net->settings.log, TUTTI_LOG_INFO, "rank %d drops out of the job%s", net->rank,
		  reason.text);
	transports_stop_listening(net);
	LIST_EACH(open, &net->open_contexts) {
		LIST_EACH(at, &OWNER(open, struct context, link)->calls)
			call_fail(OWNER(at, struct call, link), &net->dropped_out);
	}
	LIST_EACH(at, &net->known)
		peer_end(OWNER(at, struct peer, known), net->dropped_out.cause);
	agreements_review(net);
	net_review(net);
}
