/* Routes frames and peer events to the protocols of p2p/ and fault/. */
#include "net/dispatch.h"

#include "net/fault/agreement.h"
#include "net/fault/departures.h"
#include "net/fault/loss.h"
#include "net/fault/membership.h"
#include "net/fault/ping.h"
#include "net/fault/propagation.h"
#include "net/fault/revocation.h"
#include "net/fault/stragglers.h"
#include "net/fault/suspicion.h"
#include "net/p2p/bypass.h"
#include "net/p2p/call.h"
#include "net/p2p/match.h"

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

static void on_ended(struct peer *peer)
{
	contexts_forget_peer(peer);
	departures_note(peer);
	membership_note_end(peer);
	agreements_review(peer->net);
}

static void on_context_closed(struct context *context)
{
	stragglers_free(context);
	agreements_close(context);
}

static void on_context_freed(struct context *context)
{
	stragglers_free(context);
	agreements_free(context);
}

const struct net_handlers net_handlers = {
	.data = receive_on_data,
	.control =
		{
			[FRAME_OFFER] = receive_on_offer,
			[FRAME_READY] = send_on_ready,
			[FRAME_ASK] = send_on_ask,
			[FRAME_RECALL] = match_on_recall,
			[FRAME_REFUSE] = send_on_refuse,
			[FRAME_BYPASS] = bypass_on_frame,
			[FRAME_CREDIT] = on_credit,
			[FRAME_PROBE] = propagation_on_probe,
			[FRAME_ERROR_INFO] = propagation_on_error_info,
			[FRAME_LOST] = loss_on_lost,
			[FRAME_GOODBYE] = on_goodbye,
			[FRAME_STRAGGLERS] = stragglers_on_answers,
			[FRAME_AGREE] = agreement_on_step,
			[FRAME_DEAD] = loss_on_dead,
			[FRAME_DEPARTED] = departures_on_gossip,
			[FRAME_PING_REQUEST] = ping_on_request,
			[FRAME_PING_REPLY] = suspicion_on_reply,
			[FRAME_REVOKE] = revocation_on_frame,
			[FRAME_WAITING] = membership_on_waiting,
		},
	.destination = receive_destination,
	.completed = send_on_completed,
	.broken = loss_on_broken,
	.fail_transfers = calls_fail_transfers,
	.ended = on_ended,
	.start_grace = loss_start_grace,
	.context_closed = on_context_closed,
	.context_freed = on_context_freed,
};
