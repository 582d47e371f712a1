/* One rank's end of a job: its peers, their links and the messages between them.
 *
 * Nothing in this layer calls up into an operation. It records what happened and schedules a task,
 * so no list changes under the feet of the code that walks it. */
#ifndef NET_NET_H
#define NET_NET_H

#include "net/bootstrap/rendezvous.h"
#include "net/transport/shm/heap.h"
#include "net/wire/error_info.h"
#include "runtime/base/memory.h"
#include "runtime/base/table.h"

enum net_state {
	NET_MEETING,
	NET_LINKING,
	NET_RUNNING,
	NET_LEAVING,
	NET_LEFT
};

struct net {
	struct loop *loop;
	struct pool *pool;
	struct settings settings;
	int rank, size;
	enum net_state state;
	/* Called once after net_join and once after net_leave; `error` is NULL on success. */
	void (*done)(struct net *, const struct error *error);
	struct timer timer; /* of joining or leaving */
	struct task review; /* looks at how far either has come */
	int64_t deadline, patient_deadline;

	struct rendezvous_client client;
	struct rendezvous *rendezvous;
	struct endpoint *endpoints; /* by rank */
	struct peer **peers;        /* by rank; made on first use */
	struct list known;          /* those that have been made */
	struct list unflushed;      /* those with frames for `flush` */
	struct list ended;          /* links for `flush` to close */
	struct task flush;
	bool posting; /* a collective is being called, and its frames may wait for the next poll */
	bool corking;
	struct link *corked;
	/* While a message's first frame is sent, a number that is the same for the same bytes; else
	 * 0. */
	uint64_t content, contents;
	size_t allowance; /* the credit that each peer starts with */

	struct heap heap;
	struct listener *listener;
	union address rails[RAILS_MAX]; /* where the listener takes each; then AF_UNSPEC */
	unsigned connected;             /* what interfaces_connected said at init */
	unsigned rails_warned;          /* a bit for each that a peer could not be reached on */
	struct shm *shm;
	struct tcp *tcp;
	struct mpi *mpi;

	struct table contexts, mailboxes;
	struct list open_contexts;
	struct list tombstones; /* of closed contexts, oldest first */
	size_t tombstone_count;
	uint64_t receives_posted; /* numbers tagged receives */
	bool discards_messages;   /* no more receives will be posted, so none gives its message back
				   */
	struct context *world;
	size_t early_errors; /* about calls and contexts that this rank has not made yet */

	/* Once it has a cause, this rank has dropped out of the job, and everything fails so. */
	struct error_info dropped_out;
	struct task dropping_out;
};

/* Meets the other ranks and opens the links of the world's overlay. `done` may be called at once.
 */
void net_join(struct net *net, struct loop *loop, struct pool *pool,
	      const struct settings *settings, void (*done)(struct net *, const struct error *));

/* Says goodbye. No call is open. The data of operations that have succeeded gets `timeout_ms` to
 * reach its peers. */
void net_leave(struct net *net, int64_t timeout_ms);

/* Frees everything, after net_join, whatever has happened since. The settings stay. */
void net_free(struct net *net);

/* Ends `posting`. Unless it `holds` them, the frames that have been held back go now. */
void net_posted(struct net *net, bool holds);

/* Has the state of joining or leaving looked at again. */
static inline void net_review(struct net *net)
{
	if (net->state == NET_LINKING || net->state == NET_LEAVING)
		task_schedule(net->loop, &net->review);
}

/* A number that all ranks of this job share, and no other job. */
static inline uint64_t net_job(const struct net *net)
{
	return hash_mix(0, net->endpoints[0].nonce);
}

static inline bool net_same_host(const struct net *net, int a, int b)
{
	return a == b ||
	       (net->endpoints[a].host && net->endpoints[a].host == net->endpoints[b].host);
}

#endif
