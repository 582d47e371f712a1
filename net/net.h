/* The state that all of net/ shares: this rank's settings, its peers and its contexts.
 *
 * Nothing in net/ resumes or ends an operation. It records what happened and schedules a task, so
 * no list changes while other code iterates over it. */
#ifndef NET_NET_H
#define NET_NET_H

#include "net/bootstrap/rendezvous/rendezvous.h"
#include "net/heap/heap.h"
#include "net/wire/error_info.h"
#include "runtime/base/memory.h"
#include "runtime/base/table.h"

enum net_state {
	NET_BOOTSTRAPPING,
	NET_LINKING,
	NET_RUNNING,
	NET_LEAVING,
	NET_LEFT
};

/* A task that is scheduled whenever a process is lost, leaves or waits to join, and whenever a
 * context is revoked or grown. */
struct subscriber {
	struct list link; /* in net->subscribers */
	struct task task;
};

struct net {
	struct loop *loop;
	struct pool *pool;
	const struct net_handlers *handlers;       /* see peer.h */
	const struct transport *const *transports; /* see transport.h; it ends with NULL */
	const struct negotiator *negotiator;       /* see context.h */
	struct settings settings;
	int rank, size;      /* in this process's world, which for a newcomer is its first group */
	uint64_t job;        /* a number that all ranks of this job share, and no other job */
	uint64_t started_at; /* when the job's first rank 0 began, by the wall clock */
	bool joined_late;
	enum net_state state;
	/* Called once after net_join and once after net_leave; `error` is NULL on success. */
	void (*done)(struct net *, const struct error *error);
	struct timer timer; /* for the deadlines of joining and leaving */
	struct task review; /* checks whether joining or leaving has finished */
	int64_t deadline, delivery_deadline;

	struct rendezvous_client client;
	struct rendezvous *rendezvous;
	struct admission *admission; /* while this rank accepts newcomers */
	/* The peer table, by world rank: see peer/peer_table.h. */
	struct endpoint *endpoints;
	struct peer **peers;       /* each is created on first use */
	struct tenancy *tenancies; /* NULL unless the job is elastic */
	int table_size;            /* of those three, if the job is elastic */
	struct task sweep;
	uint64_t swept_bytes_sent, swept_bytes_received; /* the counts of peers that are freed */
	struct list known;                               /* the peers that have been created */
	struct list unflushed; /* peers with queued frames for the `flush` task */
	struct list ended;     /* links for the `flush` task to close */
	struct task flush;
	struct link *deferred;  /* links that wait for net_push */
	uint64_t contents;      /* the last number used for `content` in struct post */
	size_t bandwidth_delay; /* the largest bandwidth-delay product of a link, in bytes */
	size_t allowance;       /* the credit that each peer starts with */

	struct heap heap;
	struct listener *listener;
	union address rails[RAILS_MAX]; /* the listening address of each rail, then AF_UNSPEC */
	unsigned rails_warned;          /* a bit for each rail whose failure has been logged */
	struct shm *shm;
	struct tcp *tcp;
	void *selected; /* the state of another transport, if TUTTI_TRANSPORT selects one */

	struct table contexts, mailboxes;
	struct list open_contexts;
	struct list tombstones; /* closed contexts, oldest first */
	size_t tombstone_count;
	uint64_t receives_posted; /* counts tagged receives, to order them */
	bool discards_messages;   /* no receive will follow, so failed ones drop their messages */
	struct context *world;
	struct list overlays; /* see fault/membership.h; oldest first */
	struct list subscribers;
	size_t early_errors; /* errors stored for future calls, plus contexts not opened yet */

	uint64_t reconnections, losses; /* since init */

	struct list pings; /* that other ranks have asked for: see fault/ping.h */
	size_t ping_count;
	struct timer departures; /* see fault/departures.h */

	/* Once its cause is set, this rank has dropped out, and every operation fails with it. */
	struct error_info dropped_out;
	char eviction[REASON_SIZE]; /* why the others have evicted this rank, or "" */
	struct task dropping_out;
};

static inline void net_notify_subscribers(struct net *net)
{
	LIST_EACH(at, &net->subscribers)
		task_schedule(net->loop, &OWNER(at, struct subscriber, link)->task);
}

/* Takes this rank out of the job when it cannot follow the protocol, for example without memory for
 * a message that it must accept. All its operations fail, and the other ranks see it as lost. */
static inline void net_drop_out(struct net *net, enum cause cause, int rank, int code)
{
	if (net->dropped_out.cause)
		return;
	net->dropped_out.cause = cause;
	net->dropped_out.rank = rank;
	net->dropped_out.code = code;
	task_schedule(net->loop, &net->dropping_out);
}

/* Drops out of the job because of an errno on this rank. */
static inline void net_fail(struct net *net, int code)
{
	net_drop_out(net, CAUSE_SYSTEM, net->rank, code);
}

/* Schedules a check of whether joining or leaving has finished. */
static inline void net_review(struct net *net)
{
	if (net->state == NET_LINKING || net->state == NET_LEAVING)
		task_schedule(net->loop, &net->review);
}

static inline uint64_t net_job(const struct net *net)
{
	return net->job;
}

static inline bool net_same_host(const struct net *net, int a, int b)
{
	return a == b ||
	       (net->endpoints[a].host && net->endpoints[a].host == net->endpoints[b].host);
}

/* Like net_same_host, but also for ranks that share no memory and so talk TCP within the host. */
static inline bool net_same_machine(const struct net *net, int a, int b)
{
	return net_same_host(net, a, b) ||
	       address_is_same_host(&net->endpoints[a].tcp, &net->endpoints[b].tcp);
}

/* How many ranks there are for each CPU that this rank may use, rounded up. Ranks of its host whose
 * CPUs start with the same one are taken to have the same CPUs. */
static inline unsigned net_ranks_per_cpu(const struct net *net)
{
	const struct cpu_place *own = &net->endpoints[net->rank].cpus;
	unsigned ranks = 0;

	for (int rank = 0; rank < net->size; rank++)
		ranks += net_same_host(net, net->rank, rank) &&
			 net->endpoints[rank].cpus.first == own->first;
	return own->count ? (ranks + own->count - 1) / own->count : 1;
}

#endif
