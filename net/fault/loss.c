/* Declares ranks lost, tells the other ranks, and fails the operations that are affected. */
#include "net/fault/loss.h"

#include "net/fault/agreement.h"
#include "net/fault/departures.h"
#include "runtime/base/text.h"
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
		[LOSS_EVICTED] = "it was evicted",
	};

	return losses[why];
}

const char *loss_reason(const struct peer *peer, enum loss why)
{
	return peer && peer->eviction && why == LOSS_EVICTED ? peer->eviction : loss_words(why);
}

/* The payload is lost->eviction. */
static struct frame lost_frame(const struct peer *lost, const struct peer *to)
{
	return (struct frame){.type = FRAME_LOST,
			      .length = lost->eviction ? (uint32_t)strlen(lost->eviction) : 0,
			      .key = (uint64_t)net_identity(lost->net, lost->rank),
			      .step = lost->loss,
			      .total = (lost->dead && !to->disowned ? LOST_DEAD : 0) |
				       (lost->lost_alone && !lost->dead ? LOST_ALONE : 0)};
}

/* Closes the link, and first tells a lost peer that it is expelled. If it is alive, it would
 * otherwise report every link that closes on it as another loss. */
static void cut_off(struct peer *peer)
{
	struct frame frame = lost_frame(peer, peer);

	if (peer->state == PEER_OPEN && peer->lost)
		peer_post(peer, &frame,
			  &(struct post){.payload = span_of(peer->eviction, frame.length)});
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

static void dial_neighbours(const struct context *overlay)
{
	struct neighbours walk = {0};

	for (int rank; (rank = context_neighbour(overlay, &walk)) >= 0;) {
		struct peer *neighbour = peer_of(overlay->net, rank);

		if (neighbour) {
			neighbour->is_neighbour = true;
			peer_dial(neighbour);
		}
	}
}

/* Sends the loss to the overlay neighbours, which is enough to reach everyone, and to all other
 * linked peers. This rank may now exit, and they should know the first failure when that
 * happens. */
static void announce(struct peer *lost)
{
	struct net *net = lost->net;

	lost->announced_dead = lost->dead;
	if (net->state > NET_RUNNING)
		return;
	LIST_EACH(at, &net->overlays)
		dial_neighbours(OWNER(at, struct context, in_overlays));
	LIST_EACH(at, &net->known) {
		struct peer *peer = OWNER(at, struct peer, known);
		struct frame frame = lost_frame(lost, peer);

		if (peer->state != PEER_IDLE && peer->rank != net->rank)
			peer_notify(peer, &frame, lost->eviction);
	}
}

void loss_announce_all(struct context *overlay)
{
	dial_neighbours(overlay);
	for (int rank = 0; rank < overlay->size; rank++) {
		struct peer *peer = overlay->net->peers[context_member(overlay, rank)];

		if (peer && peer->lost)
			announce(peer);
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
	peer_log(peer, "has lost", loss_reason(peer, why));
	loss_start_grace(peer);
	LIST_EACH(at, &net->open_contexts) {
		struct context *context = OWNER(at, struct context, link);

		if (!context->lost && context_rank_of(context, peer->rank) >= 0)
			context->lost = peer;
	}
	announce(peer);
	net_notify_subscribers(net);
}

/* An evicted rank gets no grace, since nothing that it still sends can be relied on. */
static void evict(struct peer *peer, const char *reason, size_t length)
{
	if (!peer->lost && !peer->eviction && (peer->eviction = memory_alloc(REASON_SIZE)))
		text_copy(peer->eviction, REASON_SIZE, reason, length);
	declare(peer, LOSS_EVICTED);
	cut_off(peer);
}

void loss_evict(struct net *net, int rank, const char *reason)
{
	struct peer *peer = peer_of(net, rank);

	if (!peer || net->dropped_out.cause)
		return;
	if (rank == net->rank)
		loss_on_expelled(peer, false, reason, REASON_SIZE);
	else
		evict(peer, reason, REASON_SIZE);
}

void loss_of_newcomer(struct peer *newcomer, bool is_proven)
{
	newcomer->dead |= is_proven;
	declare(newcomer, LOSS_CLOSED);
	cut_off(newcomer);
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

void loss_on_expelled(struct peer *by, bool alone, const char *eviction, size_t length)
{
	struct net *net = by->net;

	if (alone) {
		loss_on_broken(by, LOSS_PARTED);
	} else if (!net->dropped_out.cause) {
		text_copy(net->eviction, sizeof(net->eviction), eviction, length);
		net_drop_out(net, CAUSE_EXPELLED, by->rank, 0);
	}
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

	if (!net_is_identity(net, frame->key) || frame->step >= LOSSES)
		return false;

	int rank = net_rank_of(net, frame->key);
	if (peer->lost || rank < 0)
		return true;

	struct peer *lost = peer_of(net, rank);
	if (rank == net->rank) {
		loss_on_expelled(peer, alone, payload, frame->length);
	} else if (lost && frame->step == LOSS_EVICTED) {
		lost->dead |= frame->total & LOST_DEAD;
		evict(lost, payload, frame->length);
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
	if (!net_is_identity(net, frame->key))
		return false;

	int rank = net_rank_of(net, frame->key);
	struct peer *dead = peer->lost || rank < 0 ? NULL : peer_of(net, rank);
	if (dead && dead->rank != net->rank) {
		dead->dead = true;
		agreements_review(net);
	}
	return true;
}

/* A peer might otherwise see its link close before it hears of the eviction, and report a death. */
static void tell_of_eviction(struct peer *to)
{
	struct net *net = to->net;
	struct frame frame = {.type = FRAME_LOST,
			      .length = (uint32_t)strlen(net->eviction),
			      .step = LOSS_EVICTED,
			      .total = to->disowned ? 0 : LOST_DEAD,
			      .key = (uint64_t)net_identity(net, net->rank)};

	if (frame.length && to->rank != net->rank && to->state == PEER_OPEN)
		peer_post(to, &frame,
			  &(struct post){.payload = span_of(net->eviction, frame.length)});
}

void loss_drop_out_now(struct task *task)
{
	struct net *net = OWNER(task, struct net, dropping_out);
	struct error reason;

	if (net->dropped_out.cause == CAUSE_SYSTEM)
		error_system(&reason, net->dropped_out.code, "%s", "");
	else
		error_set(&reason, TUTTI_PEER_LOST, ": %s",
			  net->eviction[0] ? net->eviction : "the others count it as lost");
	log_write(&net->settings.log, TUTTI_LOG_INFO, "rank %d drops out of the job%s", net->rank,
		  reason.text);
	transports_stop_listening(net);
	LIST_EACH(open, &net->open_contexts) {
		LIST_EACH(at, &OWNER(open, struct context, link)->calls)
			call_fail(OWNER(at, struct call, link), &net->dropped_out);
	}
	LIST_EACH(at, &net->known) {
		tell_of_eviction(OWNER(at, struct peer, known));
		peer_end(OWNER(at, struct peer, known), net->dropped_out.cause);
	}
	agreements_review(net);
	net_notify_subscribers(net);
	net_review(net);
}
