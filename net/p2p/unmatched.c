/* A small message waits in a mailbox. A large one waits at its sender, and only the last offer that
 * each peer has made in vain is known here. */
#include "net/p2p/unmatched.h"

#include "net/p2p/arrival.h"

/* Without a limit, the timeouts of n receives with different tags would take n * n steps. */
#define SEARCHED_MAILBOXES 1024

struct search {
	int from;
	const uint64_t *tag;
	struct unmatched other_tag, other_rank;
};

static void consider(struct search *search, const struct peer *peer, uint64_t tag)
{
	bool same_rank = search->from < 0 || search->from == peer->rank;
	bool same_tag = search->tag && *search->tag == tag;

	if (same_rank != same_tag)
		*(same_rank ? &search->other_tag : &search->other_rank) =
			(struct unmatched){peer->rank, tag};
}

struct unmatched unmatched_find(const struct context *context, int from, const uint64_t *tag)
{
	struct search search = {from, tag, {.rank = -1}, {.rank = -1}};
	const struct list *head = &context->mailboxes, *link = head->prev;

	LIST_EACH(at, &context->net->known) {
		const struct peer *peer = OWNER(at, struct peer, known);

		if (peer->unmatched.known && peer->state != PEER_ENDED &&
		    peer->unmatched.context == context_id(context))
			consider(&search, peer, peer->unmatched.tag);
	}
	for (int i = 0; i < SEARCHED_MAILBOXES && link != head; i++, link = link->prev) {
		const struct mailbox *mailbox = OWNER(link, struct mailbox, in_context);

		/* A message that was given back had a receive, which may be the one that asks. */
		if (mailbox->peer && !list_empty(&mailbox->arrivals) &&
		    !OWNER(mailbox->arrivals.prev, struct arrival, link)->given_back)
			consider(&search, mailbox->peer, mailbox->entry.key[1]);
	}
	return search.other_tag.rank >= 0 ? search.other_tag : search.other_rank;
}
