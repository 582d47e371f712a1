/* Keeps the processes that wait to join through this rank, from their request until their link. */
#include "net/bootstrap/admission/admission.h"

#include "net/bootstrap/admission/meeting.h"
#include "net/bootstrap/admission/welcome.h"
#include "net/bootstrap/rendezvous/exchange.h"
#include "net/fault/loss.h"
#include "net/fault/membership.h"

#define APPLICANTS_MAX 256 /* with STORE_SPARE_SESSIONS more; any beyond those connect again */

struct applicant {
	struct list link;
	struct store_session *session; /* NULL once the process has hung up */
	struct join_request request;
	const struct voter *voter; /* that has put it into a vote, or NULL */
	bool was_welcomed;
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

	return rank >= 0 && rank != net->rank && net->tenancies[rank].state == TENANT_ADMITTED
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
			is_any_waiting = true;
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

/* Sets the error if the process is in the wrong place. A process that has a rank and another
 * MASTER_ADDR may be one of a second job with the same port, unless this job lacks a member. */
static tutti_status check_request(const struct net *net, const struct join_request *request,
				  struct error *error)
{
	const struct context *group = net_newest_overlay(net);
	bool has_other_hosts = false;
	int alive = 0;

	for (int rank = 0; rank < group->size; rank++) {
		alive += !membership_has_lost(group, rank);
		has_other_hosts |= !membership_has_lost(group, rank) &&
				   !net_same_machine(net, net->rank, context_member(group, rank));
	}
	if (has_other_hosts && address_is_loopback(&request->self.endpoint.tcp))
		return error_set(
			error, TUTTI_INVALID,
			"this process listens only on loopback, but the running job has members on "
			"other hosts; set MASTER_ADDR to a name or address that those can reach");
	if (request->has_rank && alive >= net->settings.size &&
	    request->meeting != hash_text(0, net->settings.master_addr))
		return error_set(
			error, TUTTI_INVALID,
			"this port belongs to a running job that has all its ranks, and whose "
			"MASTER_ADDR is '%s'; unset RANK and WORLD_SIZE to join it, or give this "
			"job its own MASTER_PORT",
			net->settings.master_addr);
	return TUTTI_OK;
}

static bool reply(struct store_session *session, const struct error *error)
{
	struct store_bytes bytes = outcome_encode(error);
	void *room = store_session_push(session, bytes.size);

	return room && memcpy(room, bytes.data, bytes.size);
}

static bool on_join(struct store_session *session, struct store_bytes bytes)
{
	struct admission *admission = OWNER(session->server, struct admission, server);
	struct net *net = admission->net;
	struct error answer = {TUTTI_PENDING, ""};
	struct join_request request;

	if (session->owner)
		return reply(session, &answer);
	if (bytes.size != sizeof(request))
		return false;
	memcpy(&request, bytes.data, sizeof(request));
	if (!member_is_sound(&request.self) || request.self.identity < WORLD_SIZE_MAX ||
	    net_rank_of(net, (uint64_t)request.self.identity) >= 0)
		return false;
	if (check_request(net, &request, &answer) != TUTTI_OK)
		return reply(session, &answer);

	struct applicant *applicant = session->owner = memory_alloc(sizeof(*applicant));
	if (!applicant)
		return false;
	*applicant = (struct applicant){.session = session, .request = request};
	list_append(&admission->applicants, &applicant->link);
	socket_keep_alive(session->watch.fd, net->settings.host_timeout_ms / 8,
			  net->settings.host_timeout_ms);
	log_write(&net->settings.log, TUTTI_LOG_INFO,
		  "rank %d has a request to join from %s, pid %d", net->rank,
		  request.self.endpoint.hostname, request.self.endpoint.pid);
	review_soon(admission);
	return reply(session, &answer);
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
		welcome->members[i].endpoint = net->endpoints[context_member(made, i)];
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

	if (!settings_are_elastic(settings))
		return true;

	struct admission *admission = net->admission = memory_zalloc(1, sizeof(*admission));
	if (!admission)
		return false;
	admission->net = net;
	admission->meeting = (struct meeting){.net = net, .server = &admission->server};
	credentials_init(&admission->credentials, settings,
			 settings->kvs ? settings->kvs->secrecy : ID_NONE);
	admission->credentials.size =
		0; /* so that no other job takes a probe for one of its ranks */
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
