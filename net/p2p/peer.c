/* A peer's life, its queue, and where the frames that come from it go. */
#include "net/p2p/peer.h"

#include "net/fault/agreement.h"
#include "net/fault/loss.h"
#include "net/fault/propagation.h"
#include "net/fault/stragglers.h"
#include "net/p2p/ask.h"
#include "net/p2p/delivery.h"
#include "net/p2p/match.h"
#include "net/p2p/receive.h"
#include "net/p2p/send.h"
#include "net/transport/connect/dial.h"
#include "net/transport/mpi/mpi_link.h"
#include "net/transport/self/self.h"
#include "net/tuning.h"

#include <errno.h>

#define REPAY_BYTES (1 * MIB) /* owed credit that is worth a frame of its own */
#define GOSSIP_QUEUED 4096    /* frames of news for a peer that does not read */

struct notice {
	struct outgoing outgoing;
	struct frame frame;
	char payload[];
};

NOINLINE struct peer *peer_new(struct net *net, int rank)
{
	struct peer *peer = memory_alloc(sizeof(*peer));

	if (!peer) {
		loss_drop_out(net, CAUSE_SYSTEM, net->rank, ENOMEM);
		return NULL;
	}
	*peer = (struct peer){.net = net, .rank = rank, .credit = net->allowance};
	list_init(&peer->queue);
	list_init(&peer->lent);
	list_init(&peer->paused);
	list_init(&peer->unflushed);
	list_append(&net->known, &peer->known);
	net->peers[rank] = peer;
	return peer;
}

void peer_log(const struct peer *peer, const char *event, const char *more)
{
	const struct net *net = peer->net;
	const struct endpoint *endpoint = &net->endpoints[peer->rank];

	log_write(&net->settings.log, TUTTI_LOG_INFO, "rank %d %s rank %d (%s, pid %d)%s%s",
		  net->rank, event, peer->rank, endpoint->hostname, endpoint->pid,
		  *more ? ": " : "", more);
}

static void flush_soon(struct peer *peer)
{
	if (list_empty(&peer->unflushed))
		list_append(&peer->net->unflushed, &peer->unflushed);
	task_schedule(peer->net->loop, &peer->net->flush);
}

NOINLINE void peer_dial(struct peer *peer)
{
	if (peer->state != PEER_IDLE || peer->net->dropped_out.cause)
		return;
	peer->state = PEER_DIALLING;
	flush_soon(peer);
}

void peer_open(struct peer *peer, struct link *link)
{
	dial_stop(peer);
	link->peer = peer;
	peer->link = link;
	peer->state = PEER_OPEN;
	peer->linked = true;
	peer->transport = link->class->name;
	peer_log(peer, "has a link to", peer->transport);
	peer->dial_error = 0;
	if (peer->disowned)
		peer_disown(peer);
	flush_soon(peer);
	net_review(peer->net);
}

static void free_notice(struct peer *peer, struct notice *notice)
{
	if (notice->frame.type == FRAME_CREDIT)
		peer->credit_queued = false;
	peer->notices--;
	list_remove(&notice->outgoing.link);
	pool_return(peer->net->pool, notice, sizeof(*notice) + notice->frame.length);
}

/* Only notices are left in the queue. */
static void disconnect(struct peer *peer)
{
	dial_stop(peer);
	LIST_EACH(at, &peer->queue)
		free_notice(peer, OWNER(at, struct notice, outgoing.link));
	if (peer->link) { /* it may be in the middle of delivering, so a task closes it */
		peer->link->peer = NULL;
		list_append(&peer->net->ended, &peer->link->ended);
		peer->link = NULL;
		task_schedule(peer->net->loop, &peer->net->flush);
	}
	peer->state = PEER_ENDED;
}

struct error_info peer_error_info(const struct peer *peer)
{
	if (peer->net->dropped_out.cause)
		return peer->net->dropped_out;
	return (struct error_info){.cause = peer->cause, .rank = peer->rank, .code = peer->loss};
}

void peer_disown(struct peer *peer)
{
	peer->disowned = true;
	if (peer->link && peer->link->class->disown)
		peer->link->class->disown(peer->link);
}

NOINLINE void peer_end(struct peer *peer, enum cause cause)
{
	if (peer->state == PEER_ENDED)
		return;
	if (!peer->lost)
		peer->cause = cause;
	if (!peer->net->dropped_out.cause &&
	    !peer->dead) /* it may live, and will see the link close */
		peer_disown(peer);
	peer->undelivered = peer->net->state == NET_LEAVING && !peer->dead &&
			    cause != CAUSE_FINALIZED && delivery_is_due(peer);

	struct error_info error_info = peer_error_info(peer);
	contexts_fail_transfers(peer, &error_info);
	match_forget_partial(peer);
	disconnect(peer);
	agreements_review(peer->net);
	net_review(peer->net);
}

NOINLINE void peer_enqueue(struct peer *peer, struct outgoing *outgoing)
{
	list_append(&peer->queue, &outgoing->link);
	peer_dial(peer);
	if (peer->state == PEER_OPEN)
		flush_soon(peer);
}

NOINLINE void peer_notify(struct peer *peer, const struct frame *frame, const void *payload)
{
	if (!peer || peer->state == PEER_ENDED)
		return;

	struct notice *notice = pool_take(peer->net->pool, sizeof(*notice) + frame->length);
	if (!notice) {
		loss_drop_out(peer->net, CAUSE_SYSTEM, peer->net->rank, ENOMEM);
		return;
	}
	notice->outgoing.notice = true;
	notice->frame = *frame;
	if (payload)
		memcpy(notice->payload, payload, frame->length);
	peer->notices++;
	peer_enqueue(peer, &notice->outgoing);
}

void peer_gossip(struct peer *peer, const struct frame *frame, const void *payload)
{
	if (peer && peer->notices < GOSSIP_QUEUED)
		peer_notify(peer, frame, payload);
}

void peer_repay(struct peer *peer, size_t cost)
{
	peer->owed += cost;
	if (peer->owed < MIN(peer->net->allowance / 4, REPAY_BYTES) || peer->credit_queued)
		return; /* it rides on the next frame */
	peer->credit_queued = true;
	peer_notify(peer, &(struct frame){.type = FRAME_CREDIT}, NULL);
}

static ssize_t emit_notice(struct peer *peer, struct notice *notice)
{
	ssize_t sent = peer_emit(peer, &notice->frame,
				 span_of(notice->payload, notice->frame.length), NULL);

	if (sent != LINK_FULL)
		free_notice(peer, notice);
	return sent;
}

static ssize_t take_turn(struct peer *peer, struct outgoing *next)
{
	struct transfer *transfer = (struct transfer *)next;

	if (next->notice)
		return emit_notice(peer, (struct notice *)next);
	return transfer->state < RECEIVE_POSTED ? send_turn(transfer) : ask_turn(transfer);
}

NOINLINE bool peer_flush(struct peer *peer)
{
	size_t budget = FLUSH_BYTES;

	while (peer->state == PEER_OPEN && !list_empty(&peer->queue)) {
		ssize_t sent = take_turn(peer, OWNER(peer->queue.next, struct outgoing, link));

		if (sent == LINK_FULL)
			break;
		budget -= MIN(budget, (size_t)sent + FLUSH_FRAME_COST);
		if (!budget) {
			flush_soon(peer);
			break;
		}
	}
	return budget < FLUSH_BYTES;
}

static void close_ended(struct net *net)
{
	while (!list_empty(&net->ended)) {
		struct link *link = OWNER(list_pop(&net->ended), struct link, ended);

		link->class->close(link);
	}
}

void peers_flush(struct task *task)
{
	struct net *net = OWNER(task, struct net, flush);
	struct list turn;

	list_take(&turn, &net->unflushed);
	while (!list_empty(&turn)) {
		struct peer *peer = OWNER(list_pop(&turn), struct peer, unflushed);

		if (peer->state == PEER_DIALLING && peer->rank == net->rank)
			self_open(peer);
		else if (peer->state == PEER_DIALLING && net->mpi)
			mpi_open(peer);
		else if (peer->state == PEER_DIALLING && !peer->dial)
			dial_start(peer);
		peer_flush(peer);
	}
	close_ended(net);
}

static bool on_credit(struct peer *peer, const struct frame *frame, const void *payload)
{
	(void)peer, (void)payload;
	return frame->length == 0;
}

static bool on_goodbye(struct peer *peer, const struct frame *frame, const void *payload)
{
	(void)payload;
	peer_log(peer, "hears goodbye from", "");
	peer->dead |= frame->total != 0;
	peer_end(peer, CAUSE_FINALIZED);
	return true;
}

/* Each returns false if the frame is malformed. */
static bool (*const handlers[FRAME_TYPES])(struct peer *, const struct frame *, const void *) = {
	[FRAME_OFFER] = receive_on_offer,
	[FRAME_READY] = send_on_ready,
	[FRAME_ASK] = send_on_ask,
	[FRAME_RECALL] = match_on_recall,
	[FRAME_REFUSE] = send_on_refuse,
	[FRAME_CREDIT] = on_credit,
	[FRAME_PROBE] = news_on_probe,
	[FRAME_ERROR_INFO] = news_on_error_info,
	[FRAME_LOST] = loss_on_lost,
	[FRAME_GOODBYE] = on_goodbye,
	[FRAME_STRAGGLERS] = stragglers_on_answers,
	[FRAME_AGREE] = agreement_on_step,
	[FRAME_DEAD] = loss_on_dead,
};

void peer_receive(struct peer *peer, const struct frame *frame, const void *payload,
		  const _Atomic uint16_t *withdrawn)
{
	bool sound = peer_believes(peer, frame);

	if (sound)
		peer_hear(peer, frame);
	if (sound && frame_is_data(frame))
		sound = receive_on_data(peer, frame, payload, withdrawn);
	else if (sound)
		sound = frame->type < FRAME_TYPES && !withdrawn &&
			frame->length <= NOTICE_PAYLOAD_MAX &&
			handlers[frame->type](peer, frame, payload);
	if (!sound)
		peer_broken(peer, LOSS_GARBAGE);
}

void peers_free(struct net *net)
{
	LIST_EACH(at, &net->known) {
		struct peer *peer = OWNER(at, struct peer, known);
		struct frame goodbye = peer_goodbye(peer);

		/* A link may keep room for a goodbye when the queue before it is stuck. */
		if (peer->state == PEER_OPEN && peer->rank != net->rank &&
		    (!peer->told_goodbye || !list_empty(&peer->queue)))
			peer_emit(peer, &goodbye, span_of(NULL, 0), NULL);
		disconnect(peer);
		timer_stop(net->loop, &peer->grace);
		memory_free(peer);
	}
	close_ended(net);
	memory_free(net->peers);
}
