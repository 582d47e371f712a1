/* Gossips a bitmap of the departed ranks over the overlay. A delay collects the goodbyes at the end
 * of a job, by which time most ranks are leaving too and send nothing. */
#include "net/fault/departures.h"

#include "net/p2p/context.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#define GOSSIP_DELAY (10 * MILLISECOND)

static size_t bitmap_size(const struct net *net)
{
	return ((size_t)net->size + 7) / 8;
}

static bool has_several_hosts(const struct net *net)
{
	for (int rank = 0; rank < net->size; rank++)
		if (!net_same_host(net, net->rank, rank))
			return !net->settings.sole_transport;
	return false;
}

static void gossip(struct timer *timer)
{
	struct net *net = OWNER(timer, struct net, departures);
	struct frame frame = {.type = FRAME_DEPARTED, .length = (uint32_t)bitmap_size(net)};

	if (has_several_hosts(net))
		context_spread(net->world, &frame, net->departed);
}

/* Without memory for the bitmap, a dial to a departed rank only takes longer to fail. */
static void add(struct net *net, size_t index, uint8_t bits)
{
	if (!net->departed)
		net->departed = memory_zalloc(1, bitmap_size(net));
	if (!net->departed || !(bits & ~net->departed[index]))
		return;
	net->departed[index] |= bits;
	if (!net->departures.from)
		timer_start(net->loop, &net->departures, loop_now(net->loop) + GOSSIP_DELAY,
			    gossip);
}

void departures_note(const struct peer *peer)
{
	if ((peer->cause == CAUSE_FINALIZED || peer->cause == CAUSE_GONE) &&
	    peer->net->state <= NET_RUNNING)
		add(peer->net, (size_t)peer->rank / 8, (uint8_t)(1 << peer->rank % 8));
}

bool departures_on_gossip(struct peer *peer, const struct frame *frame, const void *payload)
{
	const uint8_t *bitmap = payload;

	if (frame->length != bitmap_size(peer->net))
		return false;
	for (size_t i = 0; i < frame->length; i++)
		add(peer->net, i, bitmap[i]);
	return true;
}

bool departures_have(const struct net *net, int rank)
{
	return net->departed && net->departed[rank / 8] >> rank % 8 & 1;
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

void departures_free(struct net *net)
{
	timer_stop(net->loop, &net->departures);
	memory_free(net->departed);
	net->departed = NULL;
}
