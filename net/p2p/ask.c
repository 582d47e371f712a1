/* A collective's receive asks by standing in its peer's queue, which it leaves when it ends. A
 * tagged one may have any number of peers to ask, and sends them notices. */
#include "net/p2p/ask.h"

#include "net/p2p/tuning.h"

/* With more questions unanswered than there are tags in use, the next is for every tag. Whatever
 * waits is then offered again, so there is no more to ask until an offer comes. */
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
		peer_enqueue(peer, &receive->outgoing);
	}
}
