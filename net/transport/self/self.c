/* Delivers each frame as it is sent. */
#include "net/transport/self/self.h"

#include "net/fault/loss.h"
#include "net/transport/tuning.h"

#include <errno.h>

/* Only tagged messages and their notices come this way, and those are plain memory. */
static ssize_t self_send(struct link *link, struct frame *frame, struct span payload)
{
	payload = span_run(payload);
	frame->length = (uint32_t)MIN(payload.size, LOCAL_FRAME_BYTES);
	peer_receive(link->peer, frame, payload.data, NULL);
	return frame->length;
}

static bool self_flushed(struct link *link)
{
	(void)link;
	return true;
}

static void self_close(struct link *link)
{
	memory_free(link);
}

void self_open(struct peer *peer)
{
	static const struct link_class class = {
		.name = "self", .send = self_send, .flushed = self_flushed, .close = self_close};
	struct link *link = memory_zalloc(1, sizeof(*link));

	if (!link) {
		loss_drop_out(peer->net, CAUSE_SYSTEM, peer->rank, ENOMEM);
		return;
	}
	link->class = &class;
	peer_open(peer, link);
}
