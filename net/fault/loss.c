/* Declares ranks lost, tells the other ranks, and fails the operations that are affected. */
#include "net/fault/loss.h"

#include "net/fault/agreement.h"
#include "net/fault/departures.h"
#include "net/p2p/context.h"
#include "runtime/base/units.h"

#define LOSS_GRACE (50 * MILLISECOND) /* time to read a lost peer's last frames */

const char *loss_words(enum loss why)
{
	static const char *const losses[LOSSES] = {
		[LOSS_CLOSED] = "it exited without finalizing, or was killed",
		[LOSS_SILENT] = "its host does not answer",
		[LOSS_GARBAGE] = "it sent a malformed frame",
		[LOSS_REFUSED] = "connections to it are refused, and it may still be running",
		[LOSS_PARTED] = "it and another rank could not reach each other",
	};

	return losses[why];
}

static struct frame lost_frame(const struct peer *lost, const struct peer *to)
{
	return (struct frame){.type = FRAME_LOST,
			      .key = (uint64_t)lost->rank,
			      .step = lost->loss,
			      .total = (lost->dead && !to->disowned ? LOST_DEAD : 0) |
				       (lost->lost_alone && !lost->dead ? LOST_ALONE : 0)};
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
	net->losses++;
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

void loss_on_broken(struct peer *peer, enum loss why)
{
	/* A peer closes its link when it hears a goodbye, and a goodbye may fail to arrive. A rank
	 * whose init fails closes its links too, perhaps before their first frame. None of that is
	 * a loss. */
	if (!peer->lost && ((why == LOSS_CLOSED && (!peer->heard || peer->told_goodbye)) ||
			    (why != LOSS_GARBAGE && departures_have(peer->net, peer->rank)))) {
		peer_end(peer, CAUSE_GONE);
		return;
	}
	declare(peer, why);
	cut_off(peer);
}

void loss_on_expelled(struct peer *by, bool alone)
{
	if (alone)
		loss_on_broken(by, LOSS_PARTED);
	else
		net_drop_out(by->net, CAUSE_EXPELLED, by->rank, 0);
}

/* A host that has given up on a rank without a witness may itself be the one that was cut off. Its
 * word stands only on that host, and for a rank that is suspected here too. If the rank is in touch
 * with this one, the sender goes instead. Returns whether to count the rank as lost. */
static bool weigh_lone_verdict(struct peer *sender, struct peer *lost)
{
	const struct net *net = sender->net;

	if (lost->lost || lost->suspicion.timer.from ||
	    net_same_machine(net, net->rank, sender->rank))
		return true;
	if (lost->state == PEER_OPEN)
		loss_on_broken(sender, LOSS_PARTED);
	return false;
}

bool loss_on_lost(struct peer *peer, const struct frame *frame, const void *payload)
{
	struct net *net = peer->net;
	bool alone = frame->total & LOST_ALONE;

	(void)payload;
	if (frame->key >= (uint64_t)net->size || frame->step >= LOSSES)
		return false;
	if (peer->lost)
		return true;

	struct peer *lost = peer_of(net, (int)frame->key);
	if (frame->key == (uint64_t)net->rank) {
		loss_on_expelled(peer, alone);
	} else if (lost && (!alone || weigh_lone_verdict(peer, lost))) {
		lost->dead |= frame->total & LOST_DEAD;
		if (!lost->lost)
			lost->lost_alone = alone && net_same_machine(net, net->rank, peer->rank);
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
