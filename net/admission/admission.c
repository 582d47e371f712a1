/* Keeps the processes that wait to join through this rank, from their request until their link. */
#include "net/admission/admission.h"

#include "net/admission/meeting.h"
#include "net/bootstrap/rendezvous/exchange.h"
#include "net/bootstrap/rendezvous/welcome.h"
#include "net/fault/loss.h"
#include "net/fault/membership.h"
#include "net/fault/suspicion.h"

#define APPLICANTS_MAX 256 /* with STORE_SPARE_SESSIONS more; any beyond those connect again */

struct applicant {
	struct list link;
	struct store_session *session; /* NULL once the process has hung up */
	struct join_request request;
	const struct voter *voter; /* that has put it into a vote, or NULL */
	bool was_welcomed;
	int64_t asked_at;
};

struct admission {
	struct net *net;
	struct credentials credentials;
	struct store_server server;
	struct meeting meeting;
	struct subscriber subscriber;
	struct list applicants;
};

static void dismiss(struct applicant *applicant)
{
	if (applicant->session)
		store_session_close(applicant->session);
	list_remove(&applicant->link);
	memory_free(applicant);
}

/* Returns NULL unless a group has admitted a process with this identity, and its entry remains. */
static struct peer *admitted_peer(struct net *net, int32_t identity)
{
	int rank = identity < 0 ? -1 : net_rank_of(net, (uint64_t)identity);

	return rank >= 0 && rank != net->rank && net->tenancies[rank].state >= TENANT_ADMITTED
		       ? peer_of(net, rank)
		       : NULL;
}

/* An identity that its process has given up has never taken part, and never will. */
static void bury_former(struct net *net, const struct applicant *applicant)
{
	struct peer *former = admitted_peer(net, applicant->request.former);

	if (former && !former->linked)
		loss_of_newcomer(former, true);
}

/* Until a newcomer has a link, only its connection to this rank shows that it has died. */
static void follow_welcomed(struct net *net, struct applicant *applicant)
{
	struct peer *peer = admitted_peer(net, applicant->request.self.identity);
	bool is_unlinked = peer && !peer->heard && !peer->lost && peer->state != PEER_ENDED;

	if (is_unlinked && !applicant->session && !peer->linked)
		loss_of_newcomer(peer, false);
	if (!is_unlinked || !applicant->session)
		dismiss(applicant);
}

/* A process that has a rank, but not this job's MASTER_ADDR, may belong to a second job with the
 * same port. So it is admitted only in place of a member that is lost. */
static bool has_place_for(const struct net *net, const struct join_request *request)
{
	const struct context *group = net_newest_overlay(net);
	int alive = 0;

	if (!request->has_rank || request->meeting == hash_text(0, net->settings.master_addr))
		return true;
	for (int rank = 0; rank < group->size; rank++)
		alive += !membership_has_lost(group, rank);
	return alive < net->settings.size;
}

static void review(struct task *task)
{
	struct admission *admission = OWNER(task, struct admission, subscriber.task);
	struct net *net = admission->net;
	bool is_any_waiting = false;

	if (net->dropped_out.cause) {
		admission_stop(net);
		return;
	}
	LIST_EACH(at, &admission->applicants) {
		struct applicant *applicant = OWNER(at, struct applicant, link);

		bury_former(net, applicant);
		if (applicant->was_welcomed)
			follow_welcomed(net, applicant);
		else if (applicant->session)
			is_any_waiting |= has_place_for(net, &applicant->request);
		else if (!applicant->voter)
			dismiss(applicant);
	}
	LIST_EACH(at, &net->overlays) {
		if (is_any_waiting)
			membership_announce_waiting(OWNER(at, struct context, in_overlays));
	}
	meeting_review(&admission->meeting);
}

static void review_soon(struct admission *admission)
{
	task_schedule(admission->net->loop, &admission->subscriber.task);
}

/* Requests. */

/* Fills in the addresses of live members on other hosts. Returns false if there are none. */
static bool find_other_hosts(const struct net *net, struct receipt *receipt)
{
	const struct context *group = net_newest_overlay(net);
	size_t count = 0;

	for (int rank = 0; rank < group->size && count < LENGTH(receipt->others); rank++) {
		int member = context_member(group, rank);
		const union address *address = &net->endpoints[member].tcp;

		if (membership_has_lost(group, rank) || net_same_machine(net, net->rank, member) ||
		    (count && address_is_same_host(address, &receipt->others[0])))
			continue;
		receipt->others[count] = *address;
		address_set_port(&receipt->others[count++], net->settings.master_port);
	}
	return count > 0;
}

static bool is_reachable(const struct net *net, const struct join_request *request)
{
	return !address_is_loopback(&request->self.endpoint.tcp) ||
	       !find_other_hosts(net, &(struct receipt){0});
}

static bool reply(struct store_session *session, struct store_bytes bytes)
{
	void *room = store_session_push(session, bytes.size);

	return room && memcpy(room, bytes.data, bytes.size);
}

/* A process for which there is no place is refused only once a silent member would have been found
 * lost, since it may be that member's replacement. */
static bool answer(struct net *net, struct store_session *session,
		   const struct join_request *request, int64_t waited)
{
	struct receipt receipt = {.status = TUTTI_PENDING};
	struct error refusal = {TUTTI_OK, ""};

	if (!is_reachable(net, request))
		error_set(
			&refusal, TUTTI_INVALID,
			"this process listens only on loopback, but the running job has members on "
			"other hosts; set MASTER_ADDR to a name or address that those can reach");
	else if (waited > host_timeout(net) / 2 * 3 && !has_place_for(net, request))
		error_set(&refusal, TUTTI_INVALID,
			  "this port belongs to a running job that has all its ranks, and whose "
			  "MASTER_ADDR is '%s'; unset RANK and WORLD_SIZE to join it, or give this "
			  "job its own MASTER_PORT",
			  net->settings.master_addr);
	if (!net->settings.kvs) /* a meeting file names another member by itself */
		find_other_hosts(net, &receipt);
	return reply(session, refusal.status ? outcome_encode(&refusal)
					     : (struct store_bytes){&receipt, sizeof(receipt)});
}

static bool on_join(struct store_session *session, struct store_bytes bytes)
{
	struct admission *admission = OWNER(session->server, struct admission, server);
	struct applicant *applicant = session->owner;
	struct net *net = admission->net;
	struct join_request request;

	if (applicant) /* the request is repeated, and a welcome is answer enough */
		return applicant->was_welcomed || answer(net, session, &applicant->request,
							 loop_now(net->loop) - applicant->asked_at);
	if (bytes.size != sizeof(request))
		return false;
	memcpy(&request, bytes.data, sizeof(request));
	if (!member_is_sound(&request.self) || request.self.identity < WORLD_SIZE_MAX ||
	    net_rank_of(net, (uint64_t)request.self.identity) >= 0)
		return false;
	if (!is_reachable(net, &request))
		return answer(net, session, &request, 0);
	if (!(applicant = session->owner = memory_alloc(sizeof(*applicant))))
		return false;
	*applicant = (struct applicant){
		.session = session, .request = request, .asked_at = loop_now(net->loop)};
	list_append(&admission->applicants, &applicant->link);
	socket_keep_alive(session->watch.fd, net->settings.host_timeout_ms / 8,
			  net->settings.host_timeout_ms);
	log_write(&net->settings.log, TUTTI_LOG_INFO,
		  "rank %d has a request to join from %s, pid %d", net->rank,
		  request.self.endpoint.hostname, request.self.endpoint.pid);
	review_soon(admission);
	return answer(net, session, &request, 0);
}

static void on_left(struct store_session *session)
{
	((struct applicant *)session->owner)->session = NULL;
	review_soon(OWNER(session->server, struct admission, server));
}

/* Agreements. */

void admission_offer(const struct context *context, const struct voter *voter, struct tally *vote)
{
	if (!context->net->admission)
		return;
	LIST_EACH(at, &context->net->admission->applicants) {
		struct applicant *applicant = OWNER(at, struct applicant, link);

		if (!applicant->session || applicant->was_welcomed ||
		    (applicant->voter && applicant->voter != voter) ||
		    !has_place_for(context->net, &applicant->request) ||
		    vote->newcomer_count == tally_room(context))
			continue;
		applicant->voter = voter;
		applicant->request.self.sponsor = context->rank;
		tally_newcomers(context, vote)[vote->newcomer_count++] = applicant->request.self;
	}
}

/* Returns false if memory has run out. */
static bool send_welcome(struct store_session *session, const struct context *made, int rank)
{
	const struct net *net = made->net;
	struct welcome *welcome = store_session_push(
		session, sizeof(*welcome) + (size_t)made->size * sizeof(struct member));

	if (!welcome)
		return false;
	*welcome = (struct welcome){.status = TUTTI_OK,
				    .rank = rank,
				    .size = made->size,
				    .first_size = net->settings.size,
				    .context = context_id(made),
				    .job = net->job,
				    .started_at = net->started_at};
	memcpy(welcome->master_addr, net->settings.master_addr, sizeof(welcome->master_addr));
	for (int i = 0; i < made->size; i++) {
		struct endpoint *endpoint = &welcome->members[i].endpoint;

		*endpoint = net->endpoints[context_member(made, i)];
		/* The newcomer may know this host by another address than this rank does. */
		if (address_is_wildcard(&net->rails[0]) && !net->settings.address[0] &&
		    address_is_same_host(&endpoint->tcp, &net->endpoints[net->rank].tcp))
			endpoint_set_host(endpoint, net->rails[0]);
		welcome->members[i].identity = net_identity(net, context_member(made, i));
	}
	return true;
}

void admission_settle(struct net *net, const struct voter *voter, const struct context *made)
{
	if (!net->admission)
		return;
	review_soon(net->admission);
	LIST_EACH(at, &net->admission->applicants) {
		struct applicant *applicant = OWNER(at, struct applicant, link);
		struct peer *peer = admitted_peer(net, applicant->request.self.identity);
		int rank = made && peer ? context_rank_of(made, peer->rank) : -1;

		if (applicant->voter == voter)
			applicant->voter = NULL;
		if (rank < 0 || applicant->was_welcomed)
			continue;
		applicant->was_welcomed = true;
		if (applicant->session && !peer->lost &&
		    send_welcome(applicant->session, made, rank)) {
			peer_dial(peer);
		} else {
			loss_of_newcomer(peer, true);
			dismiss(applicant);
		}
	}
}

bool admission_start(struct net *net)
{
	static const struct error running = {
		TUTTI_INVALID,
		"an elastic job is already running at this address; set TUTTI_ELASTIC=on "
		"to join it, or give this job its own MASTER_PORT"};
	const struct settings *settings = &net->settings;

	if (!settings_are_elastic(settings) || net->admission)
		return true;

	struct admission *admission = net->admission = memory_zalloc(1, sizeof(*admission));
	if (!admission)
		return false;
	admission->net = net;
	admission->meeting = (struct meeting){.net = net, .server = &admission->server};
	credentials_init(&admission->credentials, settings,
			 settings->kvs ? settings->kvs->secrecy : ID_NONE);
	/* Without a size, no other job takes this rank's probe for one of its own ranks. */
	admission->credentials.size = 0;
	store_server_init(&admission->server, net->loop, &admission->credentials, APPLICANTS_MAX,
			  NULL);
	memcpy(admission->server.secret, net->client.secret.block, SECRET_SIZE);
	admission->server.join = on_join;
	admission->server.left = on_left;
	store_server_set_if_missing(&admission->server, OUTCOME_KEY, outcome_encode(&running));
	list_init(&admission->applicants);
	task_init(&admission->subscriber.task, review);
	list_append(&net->subscribers, &admission->subscriber.link);
	meeting_review(&admission->meeting);
	return !admission->server.failure;
}

void admission_stop(struct net *net)
{
	struct admission *admission = net->admission;

	if (!admission)
		return;
	LIST_EACH(at, &admission->applicants)
		dismiss(OWNER(at, struct applicant, link));
	meeting_close(&admission->meeting);
	store_server_close(&admission->server);
	list_remove(&admission->subscriber.link);
	task_cancel(&admission->subscriber.task);
	memory_free(admission);
	net->admission = NULL;
}
