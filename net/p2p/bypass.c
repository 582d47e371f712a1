/* The frames of a bypass. One that comes after its end has given up is ignored. */
#include "net/p2p/bypass.h"

#include "net/p2p/match.h"
#include "net/p2p/send.h"

void bypass_announce(struct pace *pace, enum bypass_state state)
{
	struct transfer *transfer = pace->transfer;
	struct frame frame = message_frame(&transfer->message, FRAME_BYPASS);

	pace->bypass = state;
	if (state == BYPASS_NONE) {
		transfer_grant(transfer);
		return;
	}
	frame.total = state;
	frame.signature.count = pace->bypass_number;
	peer_notify(transfer->peer, &frame, NULL);
	if (state == BYPASS_DONE)
		match_complete(transfer);
}

bool bypass_on_frame(struct peer *peer, const struct frame *frame, const void *payload)
{
	(void)payload;
	if (!frame->tagged || frame->context & 1 || frame->total < BYPASS_READY ||
	    frame->total > BYPASS_DONE)
		return false;

	struct transfer *transfer =
		frame->total == BYPASS_STARTED ? match_find(peer, frame) : send_find(peer, frame);
	if (!transfer || !transfer->pace || transfer->pace->bypass + 1 != frame->total)
		return true;
	transfer->pace->bypass = frame->total;
	transfer->pace->bypass_number = frame->signature.count;
	pace_report(transfer);
	if (frame->total == BYPASS_DONE)
		send_complete(transfer);
	return true;
}
