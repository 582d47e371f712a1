/* A collective's receive waits in its peer's queue to send a READY, and leaves the queue when it
 * ends. A tagged receive may have many peers to ask, so it queues an ASK control frame for each. */
#include "net/p2p/ask.h"

#include "net/p2p/tuning.h"

/* When unanswered ASKs outnumber the mailboxes by SPARE_ASKS, the next one covers every tag. The
 * peer then repeats all its offers, so no further ASK is needed until an offer arrives. */
static void ask_tagged(struct peer *peer, const struct message *message)
{
	if (!peer->holding || peer->asked_all)
		return;

	struct frame frame = message_frame(message, FRAME_ASK);

	peer->asked_all = ++peer->asks > SPARE_ASKS + peer->net->mailboxes.count;
	frame.total = peer->asked_all;
	frame.signature.count = peer->offers_seen;
	peer_notify(peer, &frame, NULL);
}

static ssize_t post_ready(struct peer *peer, struct outgoing *outgoing)
{
	struct transfer *receive = (struct transfer *)outgoing;
	ssize_t sent = peer_post_header(peer, message_frame(&receive->message, FRAME_READY));

	if (sent != LINK_FULL)
		list_remove(&outgoing->link);
	return sent;
}

void ask_for(struct transfer *receive)
{
	const struct message *message = &receive->message;
	struct peer *peer = receive->peer;

	if (!peer) {
		LIST_EACH(at, &message_net(message)->known)
			ask_tagged(OWNER(at, struct peer, known), message);
	} else if (message_tagged(message)) {
		ask_tagged(peer, message);
	} else if (peer->holding || !eager_sized(peer->net, message->data.size, false)) {
		receive->outgoing.post_next = post_ready;
		receive->outgoing.patience = 0;
		peer_enqueue(peer, &receive->outgoing);
	}
}
