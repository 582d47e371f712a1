/* Gossips a bitmap of the departed ranks over each overlay. A delay collects the goodbyes at the
 * end of a job, by which time most ranks are leaving too and send nothing. */
#include "net/fault/departures.h"

#include "net/p2p/context.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#define GOSSIP_DELAY (10 * MILLISECOND)

static size_t bitmap_size(const struct context *overlay)
{
	return ((size_t)overlay->size + 7) / 8;
}

static bool has_several_hosts(const struct context *overlay)
{
	const struct net *net = overlay->net;

	for (int rank = 0; rank < overlay->size; rank++)
		if (!net_same_host(net, net->rank, context_member(overlay, rank)))
			return !net->settings.sole_transport;
	return false;
}

static void gossip(struct timer *timer)
{
	LIST_EACH(at, &OWNER(timer, struct net, departures)->overlays) {
		struct context *overlay = OWNER(at, struct context, in_overlays);
		struct frame frame = {.type = FRAME_DEPARTED,
				      .length = (uint32_t)bitmap_size(overlay),
				      .context = context_id(overlay)};

		if (overlay->departed && has_several_hosts(overlay))
			context_spread(overlay, &frame, overlay->departed);
	}
}

/* Without memory for the bitmap, a dial to a departed rank only takes longer to fail. */
static void add(struct context *overlay, size_t index, uint8_t bits)
{
	struct net *net = overlay->net;

	if (!overlay->departed)
		overlay->departed = memory_zalloc(1, bitmap_size(overlay));
	if (!overlay->departed || !(bits & ~overlay->departed[index]))
		return;
	overlay->departed[index] |= bits;
	net_notify_subscribers(net);
	if (!net->departures.from)
		timer_start(net->loop, &net->departures, loop_now(net->loop) + GOSSIP_DELAY,
			    gossip);
}

void departures_note(const struct peer *peer)
{
	if ((peer->cause != CAUSE_FINALIZED && peer->cause != CAUSE_GONE) ||
	    peer->net->state > NET_RUNNING)
		return;
	LIST_EACH(at, &peer->net->overlays) {
		struct context *overlay = OWNER(at, struct context, in_overlays);
		int rank = context_rank_of(overlay, peer->rank);

		if (rank >= 0)
			add(overlay, (size_t)rank / 8, (uint8_t)(1 << rank % 8));
	}
}

bool departures_on_gossip(struct peer *peer, const struct frame *frame, const void *payload)
{
	struct context *overlay = context_find(peer->net, frame->context);
	const uint8_t *bitmap = payload;

	if (!overlay || list_empty(&overlay->in_overlays))
		return true;
	if (frame->length != bitmap_size(overlay))
		return false;
	for (size_t i = 0; i < frame->length; i++)
		add(overlay, i, bitmap[i]);
	return true;
}

bool departures_have(const struct net *net, int world_rank)
{
	LIST_EACH(at, &net->overlays) {
		const struct context *overlay = OWNER(at, struct context, in_overlays);
		int rank = overlay->departed ? context_rank_of(overlay, world_rank) : -1;

		if (rank >= 0 && overlay->departed[rank / 8] >> rank % 8 & 1)
			return true;
	}
	return false;
}

bool departures_has_exited(const struct net *net, int rank)
{
	const struct endpoint *own = &net->endpoints[net->rank], *other = &net->endpoints[rank];

	if (!own->pid_namespace || other->pid_namespace != own->pid_namespace)
		return false;

	int fd = (int)syscall(SYS_pidfd_open, other->pid, 0);
	if (fd < 0)
		return errno == ESRCH;

	bool exited = poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) == 1;
	close(fd);
	return exited;
}
