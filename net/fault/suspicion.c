/* Times a suspicion, asks for witnesses, and gives the verdict. Time counts in ticks of this rank's
 * own, so a pause of the process or of its whole host brings no loss closer. */
#include "net/fault/suspicion.h"

#include "net/fault/loss.h"
#include "net/p2p/context.h"

#define TICKS 32        /* in a host timeout */
#define WITNESSES_MAX 8 /* on other hosts, and as many on this one */

/* A verdict rests only on attempts, this rank's or a witness's, that have begun after this time. */
static int64_t fresh_from(const struct net *net)
{
	return host_timeout(net) / 8 * 7;
}

static bool is_in_touch(const struct peer *peer)
{
	return peer->state == PEER_OPEN && !peer->interrupted && !peer->lost &&
	       peer->rank != peer->net->rank;
}

/* Whether the witness's view of the suspect can differ from this rank's for a reason other than
 * chance. Ranks of one host share their way to every other host. */
static bool is_independent(const struct peer *witness, const struct peer *suspect)
{
	const struct net *net = witness->net;

	return !net_same_machine(net, net->rank, witness->rank) ||
	       net_same_machine(net, net->rank, suspect->rank);
}

static bool has_independent_witness(const struct peer *suspect)
{
	LIST_EACH(at, &suspect->net->known) {
		const struct peer *peer = OWNER(at, struct peer, known);

		if (is_in_touch(peer) && is_independent(peer, suspect))
			return true;
	}
	return false;
}

static void tell_witnesses(const struct peer *suspect, const struct frame *frame)
{
	unsigned told[2] = {0};

	LIST_EACH(at, &suspect->net->known) {
		struct peer *peer = OWNER(at, struct peer, known);

		if (peer != suspect && is_in_touch(peer) &&
		    told[is_independent(peer, suspect)]++ < WITNESSES_MAX)
			peer_try_notify(peer, frame, NULL);
	}
}

/* Whether the peers that pass the test are on at least two hosts other than this one. */
static bool spans_hosts(const struct net *net, bool (*test)(const struct peer *))
{
	int first = -1;

	LIST_EACH(at, &net->known) {
		const struct peer *peer = OWNER(at, struct peer, known);

		if (!test(peer) || net_same_machine(net, net->rank, peer->rank))
			continue;
		if (first >= 0 && !net_same_machine(net, first, peer->rank))
			return true;
		first = peer->rank;
	}
	return false;
}

static bool is_reached_by_others_only(const struct peer *peer)
{
	return peer->suspicion.timer.from && peer->suspicion.reached && !peer->lost;
}

/* Orders ranks by the lowest rank of their host, so that of two hosts the same one always goes. The
 * ranks of an elastic job have different worlds, but the same newest overlay. */
static bool precedes(const struct net *net, int a, int b)
{
	const struct context *order = net->tenancies ? net_newest_overlay(net) : net->world;

	for (int rank = 0; rank < order->size; rank++) {
		bool with_a = net_same_machine(net, context_member(order, rank), a),
		     with_b = net_same_machine(net, context_member(order, rank), b);

		if (with_a != with_b)
			return with_a;
	}
	return net_precedes(net, a, b);
}

/* The witnesses flood this rank's loss, and then expel it. */
static void resign(struct peer *suspect)
{
	struct net *net = suspect->net;

	log_write(&net->settings.log, TUTTI_LOG_WARNING,
		  "rank %d leaves the job, because it cannot reach rank %d (%s), which others can",
		  net->rank, suspect->rank, net->endpoints[suspect->rank].hostname);
	tell_witnesses(suspect, &(struct frame){.type = FRAME_LOST,
						.key = (uint64_t)net_identity(net, net->rank),
						.step = LOSS_PARTED});
	suspect->suspicion.reached = false;
}

/* Both ranks of a pair come to the same verdict. A rank that is cut off from most hosts goes first,
 * and the others wait a little longer, in case that settles it. */
static void settle_pair(struct peer *suspect)
{
	const struct net *net = suspect->net;
	bool is_overdue = suspect->suspicion.lasted >= host_timeout(net) / 8 * 11;

	if (spans_hosts(net, is_reached_by_others_only) && !spans_hosts(net, is_in_touch))
		resign(suspect);
	else if (is_overdue && precedes(net, net->rank, suspect->rank))
		loss_on_broken(suspect, LOSS_PARTED);
	else if (is_overdue)
		resign(suspect);
}

/* A witness that is stopped or busy is waited for, but only for one more timeout. */
static void judge(struct peer *suspect)
{
	const struct suspicion *suspicion = &suspect->suspicion;

	if (suspicion->reached) {
		settle_pair(suspect);
	} else if (suspicion->confirmed || !has_independent_witness(suspect) ||
		   suspicion->lasted >= 2 * host_timeout(suspect->net)) {
		suspect->lost_alone = !suspicion->confirmed;
		loss_on_broken(suspect, suspicion->why);
	}
}

static void tick(struct timer *timer)
{
	struct peer *suspect = OWNER(timer, struct peer, suspicion.timer);
	struct suspicion *suspicion = &suspect->suspicion;
	struct net *net = suspect->net;
	int64_t now = loop_now(net->loop), timeout = host_timeout(net);

	if (suspect->lost)
		return;
	suspicion->lasted += MIN(now - suspicion->ticked_at, timeout / 8);
	suspicion->ticked_at = now;
	timer_start(net->loop, timer, now + timeout / TICKS, tick);
	if (suspicion->lasted >= timeout && suspicion->tried_at >= fresh_from(net))
		judge(suspect);
	if (suspect->state != PEER_ENDED && suspicion->lasted >= suspicion->asks_at) {
		suspicion->asks_at += timeout / 4;
		suspicion->reached = suspicion->confirmed = false;
		tell_witnesses(suspect,
			       &(struct frame){.type = FRAME_PING_REQUEST,
					       .key = (uint64_t)net_identity(net, suspect->rank)});
	}
}

/* The kernel's clock runs on during a pause, so it may account for only half of the timeout. */
void suspicion_raise(struct peer *peer, enum loss why, int64_t silent)
{
	struct suspicion *suspicion = &peer->suspicion;
	struct loop *loop = peer->net->loop;
	int64_t timeout = host_timeout(peer->net);

	if (!suspicion->timer.from) {
		*suspicion = (struct suspicion){.lasted = MIN(silent, timeout / 2),
						.ticked_at = loop_now(loop),
						.asks_at = fresh_from(peer->net)};
		timer_start(loop, &suspicion->timer, suspicion->ticked_at + timeout / TICKS, tick);
	}
	suspicion->why = why;
	suspicion->tried_at = suspicion->lasted - silent;
}

bool suspicion_on_reply(struct peer *witness, const struct frame *frame, const void *payload)
{
	const struct net *net = witness->net;

	(void)payload;
	if (!net_is_identity(net, frame->key))
		return false;

	int rank = net_rank_of(net, frame->key);
	struct peer *suspect = rank < 0 ? NULL : net->peers[rank];
	if (suspect && suspect->suspicion.asks_at > fresh_from(net) && !witness->lost) {
		suspect->suspicion.reached |= frame->total != 0;
		suspect->suspicion.confirmed |= !frame->total && is_independent(witness, suspect);
	}
	return true;
}
