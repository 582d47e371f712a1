/* Listens for newcomers, and watches the meeting address or the meeting file. */
#include "net/admission/meeting.h"

#include "net/bootstrap/rendezvous/welcome.h"
#include "net/bootstrap/tuning.h"
#include "net/fault/membership.h"
#include "net/socket/interfaces.h"

/* The pause after another program has answered, or the meeting file has failed. */
#define STRANGER_PAUSE (2 * SECOND)

static void warn_once(struct meeting *meeting, const struct error *reason)
{
	if (!meeting->has_warned)
		log_write(&meeting->net->settings.log, TUTTI_LOG_WARNING,
			  "rank %d cannot accept newcomers for now: %s", meeting->net->rank,
			  reason->text);
	meeting->has_warned = true;
}

static bool is_listening(const struct meeting *meeting)
{
	return meeting->listener.any.sa_family != AF_UNSPEC;
}

/* While MASTER_PORT is busy, any other port serves as the target of a redirection. */
static void listen_for_newcomers(struct meeting *meeting)
{
	const struct settings *settings = &meeting->net->settings;
	union address address;
	struct error reason;

	if (meeting->has_meeting_port)
		return;
	if (!host_is_loopback(settings->master_addr, &address))
		address = address_wildcard(0);
	address_set_port(&address, settings->master_port);

	int fd = settings->kvs ? -EADDRINUSE : socket_listen_shared(&address);
	meeting->has_meeting_port = fd >= 0;
	if (fd < 0 && is_listening(meeting))
		return;
	if (fd < 0)
		fd = socket_listen_within(&address, settings->ports);
	if (fd >= 0)
		meeting->listener = address;

	int code = store_server_listen(meeting->server, fd);
	if (code) {
		socket_listen_error(settings->ports, code, &address, &reason);
		warn_once(meeting, &reason);
	}
}

/* The meeting address. */

static void dial_again(struct timer *timer)
{
	struct meeting *meeting = OWNER(timer, struct meeting, pause);

	listen_for_newcomers(meeting);
	connector_retry(&meeting->connector, ECONNRESET);
}

static void hang_up(struct meeting *meeting, int64_t pause)
{
	struct loop *loop = meeting->net->loop;

	store_client_close(&meeting->probe);
	meeting->has_redirected = false;
	timer_start(loop, &meeting->pause, loop_now(loop) + pause, dial_again);
}

static void redirect(struct meeting *meeting)
{
	struct store_client *probe = &meeting->probe;
	union address own, remote;

	if (!is_listening(meeting) || socket_ends(probe->watch.fd, &own, &remote)) {
		hang_up(meeting, MEETING_CHECK_PAUSE);
		return;
	}
	address_set_port(&own, address_port(&meeting->listener));
	store_post(probe,
		   (struct store_request){STORE_SET, RUNNING_KEY, .value = {&own, sizeof(own)}});
	store_post(probe, (struct store_request){.verb = STORE_GET, .key = RUNNING_KEY});
	meeting->has_redirected = true;
}

/* A connection to a member stays open, and the address is dialled again when it closes. */
static void on_probe_changed(struct store_client *probe)
{
	struct meeting *meeting = OWNER(probe, struct meeting, probe);
	const struct auth_key *secret = &meeting->net->client.secret;
	struct store_bytes reply;

	if (probe->fault)
		hang_up(meeting, probe->fault == STORE_BROKEN ? 0 : STRANGER_PAUSE);
	else if (meeting->has_redirected && store_take_value(probe, &reply))
		hang_up(meeting, 0);
	else if (probe->admitted && !meeting->has_redirected &&
		 memcmp(probe->secret.block, secret->block, sizeof(secret->block)) != 0)
		redirect(meeting);
}

static void on_connected(struct connector *connector, int fd)
{
	struct meeting *meeting = OWNER(connector, struct meeting, connector);
	int64_t timeout_ms = meeting->net->settings.host_timeout_ms;

	socket_keep_alive(fd, timeout_ms / 8, timeout_ms / 8);
	store_client_open(&meeting->probe, connector->loop, fd, meeting->server->credentials,
			  on_probe_changed);
}

static void watch_address(struct meeting *meeting)
{
	const struct settings *settings = &meeting->net->settings;
	union address address;

	if (meeting->has_meeting_port && host_is_literal(settings->master_addr, 0, &address) &&
	    (address_is_loopback(&address) || interfaces_have(&address)))
		return;
	connector_start(&meeting->connector, meeting->net->loop, &settings->log,
			settings->master_addr, settings->master_port, on_connected);
	meeting->connector.pause_max = MEETING_CHECK_PAUSE;
}

/* The meeting file. */

static void publish(struct timer *timer);

static void publish_after(struct meeting *meeting, int64_t pause)
{
	struct loop *loop = meeting->net->loop;

	kvs_close(meeting->kvs);
	meeting->kvs = NULL;
	timer_start(loop, &meeting->pause, loop_now(loop) + pause, publish);
}

static void on_id(void *owner, const struct unique_id *id, const struct error *error)
{
	struct meeting *meeting = owner;

	if (error)
		warn_once(meeting, error);
	if (error || !kvs_is_own(meeting->kvs, id))
		publish_after(meeting, error ? STRANGER_PAUSE : 0);
}

static void publish(struct timer *timer)
{
	struct meeting *meeting = OWNER(timer, struct meeting, pause);
	struct net *net = meeting->net;

	listen_for_newcomers(meeting);
	if (is_listening(meeting))
		meeting->kvs = kvs_open(net->loop, &net->settings,
					&(struct root_listener){.listener = meeting->listener},
					on_id, meeting);
	if (meeting->kvs)
		meeting->server->credentials->id_key = meeting->kvs->id.key;
	else
		publish_after(meeting, STRANGER_PAUSE);
}

static bool is_lowest_alive(const struct context *context)
{
	for (int rank = 0; rank < context->rank; rank++)
		if (!membership_has_lost(context, rank))
			return false;
	return true;
}

void meeting_review(struct meeting *meeting)
{
	bool has_file = meeting->net->settings.kvs;

	if (!has_file)
		listen_for_newcomers(meeting);
	if (meeting->leads || !is_lowest_alive(net_newest_overlay(meeting->net)))
		return;
	meeting->leads = true;
	if (has_file)
		publish(&meeting->pause);
	else
		watch_address(meeting);
}

void meeting_close(struct meeting *meeting)
{
	connector_stop(&meeting->connector);
	store_client_close(&meeting->probe);
	kvs_close(meeting->kvs);
	timer_stop(meeting->net->loop, &meeting->pause);
}
