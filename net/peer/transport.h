/* A transport opens links. Each is one row of the table in net/transport/table.c, and the rest of
 * the library knows it only through this struct. All members but `reaches` may be NULL, and `dial`
 * is needed if it reaches any rank. */
#ifndef NET_PEER_TRANSPORT_H
#define NET_PEER_TRANSPORT_H

#include "net/net.h"

/* Takes a finding for `tutti doctor`. One with an error status ends with "; " and its advice. */
typedef void transport_report(const char *topic, const struct error *finding, void *arg);

struct transport {
	/* Checks the settings. To supply the rank, the size and all links itself, in place of the
	 * launcher and the rendezvous, it sets `sole_transport` there. */
	tutti_status (*claim)(struct settings *, struct error *);
	void (*examine)(const struct settings *, transport_report *, void *arg);

	/* The sole transport needs these four members, and they are unused in any other. */
	const char *name, *title; /* as spelt in TUTTI_TRANSPORT, and in a sentence */
	/* Completes the settings before a world is made. It may block. */
	tutti_status (*prepare)(struct settings *, struct error *);
	/* Starts to exchange the ranks' endpoints, and later reports them to `net->client`. */
	tutti_status (*bootstrap)(struct net *, struct error *);

	/* Starts to listen at the local address, and fills in its part of this rank's endpoint. */
	tutti_status (*listen)(struct net *, const union address *local, struct endpoint *,
			       struct error *);
	/* Called once all endpoints are known, and before any link is opened. */
	tutti_status (*start)(struct net *, struct error *);

	/* The first transport in the table that reaches a rank carries all frames to that rank. */
	bool (*reaches)(const struct net *, int rank);
	/* `dial` opens a link and reports it with peer_open, or resumes one that is interrupted. If
	 * that takes time, it keeps its state in `peer->dial`, which `stop_dial` frees. */
	void (*dial)(struct peer *);
	void (*stop_dial)(struct peer *);
	/* May give another transport's new link a class of its own. */
	void (*take_over)(struct peer *);

	/* Sends the frames that POST_BATCH has allowed it to delay. */
	void (*flush)(struct net *);
	void (*stop_listening)(struct net *);
	/* Called after the last link has closed, even if the transport was never started. */
	void (*free)(struct net *);
};

/* Loops over the transports of a table that have the member `function`. */
#define TRANSPORTS_EACH(row, table, function) \
	for (const struct transport *const *row = (table); *(row); (row)++) \
		if ((*(row))->function)

static inline const struct transport *transport_to(const struct net *net, int rank)
{
	const struct transport *const *row = net->transports;

	while (*row && !(*row)->reaches(net, rank))
		row++;
	return *row;
}

static inline void transports_flush(struct net *net)
{
	TRANSPORTS_EACH(row, net->transports, flush)
		(*row)->flush(net);
}

static inline void transports_stop_listening(struct net *net)
{
	TRANSPORTS_EACH(row, net->transports, stop_listening)
		(*row)->stop_listening(net);
}

#endif
