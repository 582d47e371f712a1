/* Joins a job by bootstrapping and opening the first links, and leaves it by sending goodbyes. */
#include "net/join.h"

#include "net/admission/admission.h"
#include "net/bootstrap/launchers/launcher.h"
#include "net/bootstrap/rendezvous/welcome.h"
#include "net/dispatch.h"
#include "net/fault/loss.h"
#include "net/fault/membership.h"
#include "net/fault/ping.h"
#include "net/p2p/context.h"
#include "net/transport/connect/connectivity.h"
#include "net/transport/table.h"
#include "net/tuning.h"
#include "net/wire/credit.h"
#include "runtime/config/settings.h"
#include "runtime/loop/copy_batch.h"

#include <errno.h>
#include <unistd.h>

static void conclude(struct net *net, enum net_state state, const struct error *error)
{
	timer_stop(net->loop, &net->timer);
	net->state = state;
	if (state == NET_LEFT)
		transports_stop_listening(net);
	net->done(net, error);
}

static void start_running(struct net *net)
{
	struct error error;

	if (admission_start(net)) {
		conclude(net, NET_RUNNING, NULL);
		return;
	}
	error_system(&error, ENOMEM, "init failed");
	conclude(net, NET_LEFT, &error);
}

static void on_timer(struct timer *timer)
{
	net_review(OWNER(timer, struct net, timer));
}

static void review_linking(struct net *net)
{
	struct neighbours walk = {0};
	struct error error;

	for (int rank; (rank = context_neighbour(net->world, &walk)) >= 0;) {
		const struct peer *peer = net->peers[rank];
		const struct endpoint *endpoint = &net->endpoints[rank];

		if (peer && peer->linked &&
		    !(peer->link && (peer->link->opening || peer->link->switching)))
			continue;
		if (net->dropped_out.cause == CAUSE_SYSTEM || !peer || peer->dial_error)
			error_system(&error,
				     peer && peer->dial_error ? peer->dial_error
							      : net->dropped_out.code,
				     "init cannot open a link");
		else if (peer->state == PEER_ENDED)
			error_set(&error, TUTTI_PEER_LOST, "init failed: there is no way");
		else if (loop_now(net->loop) >= net->deadline)
			error_set(&error, TUTTI_TIMEOUT, "init timed out while it opened a link");
		else
			return;
		error_append(&error, " to rank %d (%s, pid %d)", rank, endpoint->hostname,
			     endpoint->pid);
		if (error.status == TUTTI_PEER_LOST)
			error_append(&error, ", which has exited or cannot be reached");
		if (!net_same_host(net, net->rank, rank))
			error_append(&error, " at %s", address_text(&endpoint->tcp).text);
		conclude(net, NET_LEFT, &error);
		return;
	}
	start_running(net);
}

/* Sends the goodbye, and tells whether finalize must still wait for this peer. Undelivered data of
 * successful operations gets the full timeout. Other frames get only GOODBYE_TIME, which starts
 * over during an outage, because a peer that misses the goodbye would count this rank as lost. */
static bool still_leaving(struct net *net, struct peer *peer, int64_t now)
{
	if (peer->state != PEER_OPEN)
		return peer->state == PEER_DIALLING && (peer->controls > 0 || peer->answer_due) &&
		       now < net->deadline;
	if (!peer->told_goodbye) {
		struct frame goodbye = peer_goodbye(peer);

		peer->told_goodbye = true;
		peer_notify(peer, &goodbye, NULL);
		peer_flush(peer);
	}
	if (peer->state != PEER_OPEN)
		return false;

	struct link *link = peer->link;
	bool unsent =
		!list_empty(&peer->queue) || (link->class->flushed && !link->class->flushed(link));

	if (unsent && link->class->stalled && link->class->stalled(link))
		net->deadline = MIN(now + GOODBYE_TIME, net->delivery_deadline);
	return peer_has_undelivered(peer) ? now < net->delivery_deadline
					  : unsent && now < net->deadline;
}

/* What is delivered now stays so, even if its link breaks before finalize returns. */
static void leave(struct net *net)
{
	LIST_EACH(at, &net->known) {
		struct peer *peer = OWNER(at, struct peer, known);

		if (!peer_has_undelivered(peer))
			peer->due = (struct link_position){0};
	}
	conclude(net, NET_LEFT, NULL);
}

static void review_leaving(struct net *net)
{
	int64_t now = loop_now(net->loop);
	bool waiting = false;

	LIST_EACH(at, &net->known) {
		struct peer *peer = OWNER(at, struct peer, known);

		waiting |= peer->rank != net->rank && still_leaving(net, peer, now);
	}
	if (waiting) /* poll, since no event reports that the kernel has delivered everything */
		timer_start(net->loop, &net->timer,
			    now + (now < net->deadline ? MILLISECOND : 50 * MILLISECOND), on_timer);
	else
		leave(net);
}

static void review(struct task *task)
{
	struct net *net = OWNER(task, struct net, review);

	if (net->state == NET_LINKING)
		review_linking(net);
	else if (net->state == NET_LEAVING)
		review_leaving(net);
}

static tutti_status make_endpoint(struct rendezvous_client *client, const union address *local,
				  struct endpoint *endpoint, struct error *error)
{
	struct net *net = OWNER(client, struct net, client);
	char hostname[HOST_NAME_SIZE] = "";

	*endpoint = (struct endpoint){
		.made_at = (uint64_t)wall_clock(), .pid = getpid(), .cpus = cpu_place_find("")};
	gethostname(hostname, sizeof(hostname) - 1);
	memcpy(endpoint->hostname, hostname, sizeof(endpoint->hostname) - 1);

	int code = auth_random(&endpoint->nonce, sizeof(endpoint->nonce));
	if (code)
		return error_system(error, code, "init failed");
	TRANSPORTS_EACH(row, transports, listen) {
		if (local && (*row)->listen(net, local, endpoint, error) != TUTTI_OK)
			return error->status;
	}
	return TUTTI_OK;
}

static void dial_neighbours_below(struct net *net, int limit)
{
	struct neighbours walk = {0};

	for (int rank; (rank = context_neighbour(net->world, &walk)) >= 0;)
		if (peer_of(net, rank) && rank < limit)
			peer_dial(net->peers[rank]);
}

/* A neighbour that should have dialled this rank may have died since the bootstrap. Dialling it is
 * the only way to find that out. */
static void dial_late_neighbours(struct timer *timer)
{
	struct net *net = OWNER(timer, struct net, timer);

	dial_neighbours_below(net, net->size);
	timer_start(net->loop, timer, net->deadline, on_timer);
}

/* A newcomer takes over what all processes of the job must share. */
static void adopt_job(struct net *net, const struct welcome *welcome)
{
	net->joined_late = true;
	net->size = welcome->size;
	net->settings.size = welcome->first_size;
	memcpy(net->settings.master_addr, welcome->master_addr, sizeof(welcome->master_addr));
}

/* `welcome` is NULL unless this process is a newcomer. */
static tutti_status start_linking(struct net *net, const struct welcome *welcome,
				  struct error *error)
{
	if (welcome)
		adopt_job(net, welcome);
	net->job = welcome ? welcome->job : hash_mix(0, net->endpoints[0].nonce);
	net->started_at = welcome ? welcome->started_at : net->endpoints[0].made_at;
	net->allowance =
		UNEXPECTED_BYTES /
		(size_t)MAX(net->settings.size,
			    settings_are_elastic(&net->settings) ? ELASTIC_CREDIT_SHARES : 1);
	if (peer_table_open(net, welcome ? welcome->members : NULL))
		net->world = context_open(net, welcome ? welcome->context : 0, NULL, net->size,
					  net->rank, NULL);
	if (!net->world)
		return error_system(error, ENOMEM, "init cannot prepare for links");
	for (int rank = 0; rank < net->size; rank++)
		if (!transport_to(net, rank))
			return error_set(error, TUTTI_UNSUPPORTED,
					 "rank %d (%s) and rank %d (%s) share no memory, and one "
					 "of them has TUTTI_TRANSPORT=shm; set it to auto",
					 net->rank, net->endpoints[net->rank].hostname, rank,
					 net->endpoints[rank].hostname);
	TRANSPORTS_EACH(row, transports, start) {
		if ((*row)->start(net, error) != TUTTI_OK)
			return error->status;
	}
	if (welcome) { /* it waits for no link, since a member's death is no reason to fail */
		start_running(net);
		membership_opened(net->world);
		return TUTTI_OK;
	}

	net->state = NET_LINKING;
	timer_start(net->loop, &net->timer, MIN(loop_now(net->loop) + PROBE_AFTER, net->deadline),
		    dial_late_neighbours);
	/* Only the higher rank dials, so dials do not cross. */
	dial_neighbours_below(net, net->rank);
	net_review(net);
	return TUTTI_OK;
}

static void on_bootstrapped(struct rendezvous_client *client, struct endpoint *endpoints,
			    const struct error *failure)
{
	struct net *net = OWNER(client, struct net, client);
	struct error error;

	rendezvous_free(net->rendezvous);
	net->rendezvous = NULL;
	if (failure) {
		memory_free(client->welcome);
		conclude(net, NET_LEFT, failure);
		return;
	}
	net->endpoints = endpoints;
	net->rank = net->settings.rank = client->rank;
	if (net->settings.connectivity)
		connectivity_probe(net->settings.connectivity, net);
	if (start_linking(net, client->welcome, &error) != TUTTI_OK)
		conclude(net, NET_LEFT, &error);
	memory_free(client->welcome);
}

static tutti_status start_bootstrap(struct net *net, struct error *error)
{
	bool is_alone = net->size == 1 && !settings_are_elastic(&net->settings);

	if (net->size > 1 && net->settings.sole_transport)
		return net->settings.sole_transport->bootstrap(net, error);
	if (!is_alone)
		net->rendezvous =
			rendezvous_start(net->loop, &net->settings, net->deadline, &net->client);
	else
		net->endpoints = memory_alloc(sizeof(*net->endpoints));
	if (!net->rendezvous && !net->endpoints)
		return error_system(error, ENOMEM, "init failed");
	if (is_alone && (make_endpoint(&net->client, NULL, net->endpoints, error) ||
			 start_linking(net, NULL, error)))
		return error->status;
	return TUTTI_OK;
}

tutti_status net_configure(struct settings *settings, const tutti_config *config,
			   struct error *error)
{
	if (settings_read(settings, config, error) != TUTTI_OK)
		return error->status;
	TRANSPORTS_EACH(row, transports, claim) {
		if ((*row)->claim(settings, error) != TUTTI_OK)
			return error->status;
	}
	if (settings->sole_transport && settings_are_elastic(settings))
		return error_set(error, TUTTI_INVALID,
				 "TUTTI_ELASTIC is on, but no process can join a job that runs "
				 "over %s; unset "
				 "TUTTI_TRANSPORT or TUTTI_ELASTIC",
				 settings->sole_transport->title);
	return settings->sole_transport ? TUTTI_OK : bootstrap_configure(settings, error);
}

/* libcrypto's first HMAC takes over a millisecond. Here all ranks pay that at the same time, while
 * in the handshake rank 0 would pay it after its first client. */
tutti_status net_prepare(struct settings *settings, struct error *error)
{
	if (settings->sole_transport)
		return settings->sole_transport->prepare(settings, error);
	if (settings->size != 1 &&
	    !auth_sign(&(struct auth_key){0}, "", 0, (uint8_t[AUTH_PROOF_SIZE]){0}))
		return error_set(
			error, TUTTI_SYSTEM,
			"libcrypto cannot compute HMAC-SHA256; check OpenSSL's configuration");
	return TUTTI_OK;
}

void net_join(struct net *net, struct loop *loop, struct pool *pool,
	      const struct settings *settings, const struct negotiator *negotiator,
	      void (*done)(struct net *, const struct error *))
{
	*net = (struct net){.loop = loop,
			    .pool = pool,
			    .handlers = &net_handlers,
			    .transports = transports,
			    .negotiator = negotiator,
			    .settings = *settings,
			    .rank = settings->rank,
			    .size = settings->size,
			    .done = done,
			    .heap = {.fd = -1},
			    .deadline = loop_deadline(loop, settings->timeout_ms),
			    .client = {.make_endpoint = make_endpoint,
				       .done = on_bootstrapped,
				       .presence = -1}};
	task_init(&net->review, review);
	task_init(&net->flush, peers_flush);
	task_init(&net->dropping_out, loss_drop_out_now);
	task_init(&net->sweep, membership_sweep);
	list_init(&net->overlays);
	list_init(&net->subscribers);
	list_init(&net->known);
	list_init(&net->unflushed);
	list_init(&net->ended);
	list_init(&net->pings);
	list_init(&net->open_contexts);
	list_init(&net->tombstones);
	table_init(&net->contexts);
	table_init(&net->mailboxes);

	struct error error;
	if (start_bootstrap(net, &error) != TUTTI_OK)
		conclude(net, NET_LEFT, &error);
}

void net_leave(struct net *net, int64_t timeout_ms)
{
	copy_batches_finish(net->loop); /* so that no goodbye overtakes a read position */
	admission_stop(net);
	net->state = NET_LEAVING;
	net->deadline = loop_now(net->loop) + GOODBYE_TIME;
	net->delivery_deadline = MAX(net->deadline, loop_deadline(net->loop, timeout_ms));
	LIST_EACH(at,
		  &net->known) { /* a lost peer is owed nothing, even if its link is still open */
		struct peer *peer = OWNER(at, struct peer, known);

		if (peer->lost)
			peer->due = (struct link_position){0};
	}
	net_review(net);
}

void net_free(struct net *net)
{
	rendezvous_free(net->rendezvous);
	admission_stop(net);
	contexts_free(net);
	pings_free(net);
	peers_free(net);
	TRANSPORTS_EACH(row, transports, free)
		(*row)->free(net);
	heap_close(&net->heap);
	if (net->client.presence >= 0)
		close(net->client.presence);
	net->client.presence = -1;
	timer_stop(net->loop, &net->timer);
	task_cancel(&net->review);
	task_cancel(&net->flush);
	task_cancel(&net->dropping_out);
	task_cancel(&net->sweep);
	timer_stop(net->loop, &net->departures);
	peer_table_free(net);
	list_init(&net->known);
}
