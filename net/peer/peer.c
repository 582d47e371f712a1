/* Creates and ends peers, sends their queued frames, and returns their credit. */
#include "net/peer/peer.h"

#include "net/tuning.h"

#include <errno.h>

#define CREDIT_FRAME_BYTES (1 * MIB) /* this much owed credit gets a FRAME_CREDIT */
#define CONTROL_QUEUED_MAX 4096      /* peer_try_notify drops frames beyond this many */

struct control_frame {
	struct outgoing outgoing;
	struct frame frame;
	char payload[];
};

NOINLINE struct peer *peer_new(struct net *net, int rank)
{
	struct peer *peer = memory_alloc(sizeof(*peer));

	if (!peer) {
		net_fail(net, ENOMEM);
		return NULL;
	}
	*peer = (struct peer){.net = net, .rank = rank, .credit = net->allowance};
	list_init(&peer->queue);
	list_init(&peer->kept);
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

static void stop_dial(struct peer *peer)
{
	if (peer->dial)
		transport_to(peer->net, peer->rank)->stop_dial(peer);
}

void peer_open(struct peer *peer, struct link *link)
{
	stop_dial(peer);
	link->peer = peer;
	peer->link = link;
	peer->state = PEER_OPEN;
	peer->linked = true;
	peer->transport = link->class->name;
	peer_log(peer, "has a link to", peer->transport);
	TRANSPORTS_EACH(row, peer->net->transports, take_over)
		(*row)->take_over(peer);
	peer->dial_error = 0;
	if (peer->disowned)
		peer_disown(peer);
	flush_soon(peer);
	net_review(peer->net);
}

void peer_interrupt(struct peer *peer)
{
	stop_dial(peer);
	peer->interrupted = true;
	flush_soon(peer);
}

void peer_resume(struct peer *peer)
{
	stop_dial(peer);
	peer->interrupted = false;
	peer->reconnections++;
	peer->net->reconnections++;
	peer_log(peer, "has reconnected to", "");
	net_review(peer->net);
}

static void free_control(struct peer *peer, struct control_frame *control)
{
	if (control->frame.type == FRAME_CREDIT)
		peer->credit_queued = false;
	peer->controls--;
	list_remove(&control->outgoing.link);
	pool_return(peer->net->pool, control, sizeof(*control) + control->frame.length);
}

/* The caller has ended all transfers, so the queue holds only control frames. */
static void disconnect(struct peer *peer)
{
	stop_dial(peer);
	timer_stop(peer->net->loop, &peer->suspicion.timer);
	peer->interrupted = false;
	LIST_EACH(at, &peer->queue)
		free_control(peer, OWNER(at, struct control_frame, outgoing.link));
	if (peer->link) { /* the link may be delivering a frame now, so a task closes it */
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

bool peer_has_undelivered(struct peer *peer)
{
	struct link *link = peer->link;

	return link && link->class->delivered && !link->class->delivered(link, &peer->due);
}

NOINLINE void peer_end(struct peer *peer, enum cause cause)
{
	if (peer->state == PEER_ENDED)
		return;
	if (peer->link &&
	    peer->link->class->settle) /* the peer may have all that those sends carry */
		peer->link->class->settle(peer->link);
	if (!peer->lost)
		peer->cause = cause;
	if (!peer->net->dropped_out.cause &&
	    !peer->dead) /* the peer may be alive, and will see the link close */
		peer_disown(peer);
	peer->undelivered = peer->net->state == NET_LEAVING && !peer->dead &&
			    cause != CAUSE_FINALIZED && peer_has_undelivered(peer);

	struct error_info error_info = peer_error_info(peer);
	peer->net->handlers->fail_transfers(peer, &error_info);
	peer->net->handlers->ended(peer);
	disconnect(peer);
	net_review(peer->net);
	if (peer_is_spent(peer))
		task_schedule(peer->net->loop, &peer->net->sweep);
}

NOINLINE void peer_enqueue(struct peer *peer, struct outgoing *outgoing)
{
	struct list *next = &peer->queue;

	while (!outgoing->patience && next->prev != &peer->queue &&
	       OWNER(next->prev, struct outgoing, link)->patience) {
		next = next->prev;
		OWNER(next, struct outgoing, link)->patience--;
	}
	list_append(next, &outgoing->link);
	peer_dial(peer);
	if (peer->state == PEER_OPEN)
		flush_soon(peer);
}

static ssize_t post_control(struct peer *peer, struct outgoing *outgoing)
{
	struct control_frame *control = (struct control_frame *)outgoing;
	struct post post = {.payload = span_of(control->payload, control->frame.length)};
	ssize_t sent = peer_post(peer, &control->frame, &post);

	if (sent != LINK_FULL)
		free_control(peer, control);
	return sent;
}

NOINLINE void peer_notify(struct peer *peer, const struct frame *frame, const void *payload)
{
	if (!peer || peer->state == PEER_ENDED)
		return;

	struct control_frame *control =
		pool_take(peer->net->pool, sizeof(*control) + frame->length);
	if (!control) {
		net_fail(peer->net, ENOMEM);
		return;
	}
	control->outgoing = (struct outgoing){.post_next = post_control};
	control->frame = *frame;
	if (payload)
		memcpy(control->payload, payload, frame->length);
	peer->controls++;
	peer_enqueue(peer, &control->outgoing);
}

void peer_try_notify(struct peer *peer, const struct frame *frame, const void *payload)
{
	if (peer && peer->controls < CONTROL_QUEUED_MAX)
		peer_notify(peer, frame, payload);
}

void peer_return_credit(struct peer *peer, size_t cost)
{
	peer->owed += cost;
	if (peer->owed < MIN(peer->net->allowance / 4, CREDIT_FRAME_BYTES) || peer->credit_queued)
		return; /* the next frame will carry the credit */
	peer->credit_queued = true;
	peer_notify(peer, &(struct frame){.type = FRAME_CREDIT}, NULL);
}

NOINLINE bool peer_flush(struct peer *peer)
{
	size_t budget = FLUSH_BYTES;

	while (peer->state == PEER_OPEN && !list_empty(&peer->queue)) {
		struct outgoing *next = OWNER(peer->queue.next, struct outgoing, link);
		ssize_t sent = next->post_next(peer, next);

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

/* Init has made sure of a transport to every rank of the world, but not to later newcomers. */
static void start_dial(struct peer *peer)
{
	const struct transport *transport = transport_to(peer->net, peer->rank);

	if (transport)
		transport->dial(peer);
	else
		peer_end(peer, CAUSE_GONE);
}

void peers_flush(struct task *task)
{
	struct net *net = OWNER(task, struct net, flush);
	struct list turn;

	list_take(&turn, &net->unflushed);
	while (!list_empty(&turn)) {
		struct peer *peer = OWNER(list_pop(&turn), struct peer, unflushed);

		if ((peer->state == PEER_DIALLING || peer->interrupted) && !peer->dial)
			start_dial(peer);
		peer_flush(peer);
	}
	close_ended(net);
}

void peer_receive(struct peer *peer, const struct frame *frame, const void *payload,
		  const _Atomic uint16_t *cancelled)
{
	const struct net_handlers *handlers = peer->net->handlers;
	bool sound = peer_credit_is_valid(peer, frame);

	if (sound && frame->type != FRAME_TRANSPORT)
		peer_apply_header(peer, frame);
	if (sound && frame_is_data(frame))
		sound = handlers->data(peer, frame, payload, cancelled);
	else if (sound && frame->type == FRAME_TRANSPORT)
		sound = !peer->link->class->control ||
			peer->link->class->control(peer->link, frame, payload);
	else if (sound)
		sound = frame->type < FRAME_TYPES && !cancelled &&
			frame->length <= CONTROL_PAYLOAD_MAX &&
			handlers->control[frame->type](peer, frame, payload);
	if (!sound)
		peer_broken(peer, LOSS_GARBAGE);
}

void peer_free(struct peer *peer)
{
	peer->net->swept_bytes_sent += peer->bytes_sent;
	peer->net->swept_bytes_received += peer->bytes_received;
	timer_stop(peer->net->loop, &peer->grace);
	list_remove(&peer->known);
	list_remove(&peer->unflushed);
	memory_free(peer->eviction);
	memory_free(peer);
}

void peers_free(struct net *net)
{
	LIST_EACH(at, &net->known) {
		struct peer *peer = OWNER(at, struct peer, known);

		/* Bypass a stuck queue, since a link may reserve room for a goodbye. */
		if (peer->state == PEER_OPEN && peer->rank != net->rank &&
		    (!peer->told_goodbye || !list_empty(&peer->queue)))
			peer_post_header(peer, peer_goodbye(peer));
		disconnect(peer);
		peer_free(peer);
	}
	close_ended(net);
}
