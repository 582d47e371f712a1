/* The link from a rank to itself, so that messages to oneself follow the same protocol as all
 * others. It delivers each frame as it is posted. */
#include "net/peer/peer.h"
#include "net/transport/tuning.h"

#include <errno.h>

#define PACK_BYTES 4096 /* shorter runs of a strided buffer are packed, to need fewer frames */

/* Only tagged messages and their control frames use this link. */
static ssize_t self_post(struct link *link, struct frame *frame, struct post *post)
{
	struct span payload = span_run(post->payload);
	size_t packable = MIN(post->payload.size, PACK_BYTES);
	char packed[PACK_BYTES];

	if (payload.size < packable) {
		payload = span_of(packed, packable);
		span_copy(payload, span_slice(post->payload, 0, packable));
	}
	frame->length = (uint32_t)MIN(payload.size, LOCAL_FRAME_BYTES);
	peer_receive(link->peer, frame, payload.data, NULL);
	return frame->length;
}

static void self_close(struct link *link)
{
	memory_free(link);
}

static void self_open(struct peer *peer)
{
	static const struct link_class class = {
		.name = "self", .post = self_post, .close = self_close};
	struct link *link = memory_zalloc(1, sizeof(*link));

	if (!link) {
		net_fail(peer->net, ENOMEM);
		return;
	}
	link->class = &class;
	peer_open(peer, link);
}

static bool reaches(const struct net *net, int rank)
{
	return rank == net->rank;
}

const struct transport self_transport = {.reaches = reaches, .dial = self_open};
