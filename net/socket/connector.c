/* Resolves, connects and backs off. */
#include "net/socket/connector.h"

#include "runtime/base/span.h"
#include "runtime/base/units.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

/* A pause is a share of the time waited so far, which bounds what it adds to the start of a job. */
#define PAUSE_SHARE 16
#define PAUSE_MIN (200 * MICROSECOND)
#define PAUSE_MAX (500 * MILLISECOND)

#define ATTEMPT_LIMIT (2500 * MILLISECOND) /* on one address: time for one lost SYN */
#define LOOKUP_PAUSE_MIN (100 * MILLISECOND)
#define ADDRESSES_FRESH (2 * SECOND) /* a name may move, as when a pod restarts */
/* A look-up of nodes may ask Slurm's controller, which all ranks of a cluster share. */
#define DIRECTORY_PAUSE_MIN SECOND
#define DIRECTORY_PAUSE_SHARE 4
#define WARN_UNRESOLVED (3 * SECOND)

static void try_next(struct timer *timer);

bool host_is_literal(const char *host, int port, union address *address)
{
	static const char *const loopback_names[][2] = {
		{"localhost", "127.0.0.1"},  {"localhost.", "127.0.0.1"},
		{"localhost4", "127.0.0.1"}, {"localhost.localdomain", "127.0.0.1"},
		{"localhost6", "::1"},       {"ip6-localhost", "::1"},
		{"ip6-loopback", "::1"},
	};

	for (size_t i = 0; i < LENGTH(loopback_names); i++)
		if (strcasecmp(host, loopback_names[i][0]) == 0)
			return address_parse(address, loopback_names[i][1], port);
	return address_parse(address, host, port);
}

bool host_is_loopback(const char *host, union address *address)
{
	return host_is_literal(host, 0, address) && address_is_loopback(address);
}

static void try_after(struct connector *connector, int64_t pause)
{
	timer_start(connector->loop, &connector->timer, loop_now(connector->loop) + pause,
		    try_next);
}

static void back_off(struct connector *connector, int64_t at_least)
{
	int64_t pause = (loop_now(connector->loop) - connector->started_at) / PAUSE_SHARE;

	try_after(connector, MAX(at_least, MIN(pause, connector->pause_max)));
}

void connector_retry(struct connector *connector, int code)
{
	watch_close(connector->loop, &connector->attempt);
	/* "No route" in one address family is less telling than the other family's error. */
	if (!connector->code || (code != ENETUNREACH && code != EADDRNOTAVAIL)) {
		connector->failed = connector->addresses.at[connector->next];
		connector->code = code;
	}
	connector->next = (connector->next + 1) % connector->addresses.count;
	if (connector->next)
		try_after(connector, 0);
	else
		back_off(connector, PAUSE_MIN);
}

static void on_attempt_ended(struct watch *watch, unsigned events)
{
	struct connector *connector = OWNER(watch, struct connector, attempt);
	union address local, remote;
	int code = socket_error(watch->fd);

	(void)events;
	if (code) {
		connector_retry(connector, code);
	} else if (socket_ends(watch->fd, &local, &remote) == 0) { /* else a spurious report */
		timer_stop(connector->loop, &connector->timer);
		watch_stop(connector->loop, watch);
		connector->connected(connector, watch->fd);
	}
}

static void on_attempt_overdue(struct timer *timer)
{
	connector_retry(OWNER(timer, struct connector, timer), ETIMEDOUT);
}

static void attempt(struct connector *connector)
{
	struct loop *loop = connector->loop;

	if (!connector->connected) {
		if (connector->looked_up)
			connector->looked_up(connector);
		return;
	}

	int code = socket_watch(loop, &connector->attempt,
				socket_connect(&connector->addresses.at[connector->next]), POLLOUT,
				on_attempt_ended);
	if (code)
		connector_retry(connector, code);
	else
		timer_start(loop, &connector->timer, loop_now(loop) + ATTEMPT_LIMIT,
			    on_attempt_overdue);
}

/* When a look-up fails, the addresses from an earlier one are still the best there are. */
static void on_resolved(struct resolver *resolver)
{
	struct connector *connector = OWNER(resolver, struct connector, resolver);
	int64_t now = loop_now(connector->loop);
	int64_t directory_pause =
		MAX(DIRECTORY_PAUSE_MIN, (now - connector->started_at) / DIRECTORY_PAUSE_SHARE);

	if (resolver->answer.found.count)
		connector->addresses = resolver->answer.found;
	if (!connector->addresses.count) {
		connector->unresolved = resolver->answer.reason;
		back_off(connector, connector->directory ? directory_pause : LOOKUP_PAUSE_MIN);
		return;
	}
	timer_stop(connector->loop, &connector->warning);
	connector->fresh_until = now + (connector->directory ? directory_pause : ADDRESSES_FRESH);
	attempt(connector);
}

/* Each look-up after the first takes the next few nodes of the list, and starts over at its end. */
static void add_other_nodes(struct connector *connector, struct resolver_query *query)
{
	for (; query->count < NAMES_MAX; connector->next_node++) {
		char *name = query->names[query->count];

		if (!connector->directory->node_at(connector->nodes, connector->next_node, name)) {
			connector->next_node = 0;
			break;
		}
		query->count += strcmp(name, connector->host) != 0;
	}
	connector->searches |= query->count > 1;
}

static void look_up(struct connector *connector)
{
	struct resolver_query query = {
		.count = 1, .directory = connector->directory, .port = connector->port};

	(void)snprintf(query.names[0], sizeof(query.names[0]), "%s", connector->host);
	if (connector->directory && connector->resolver.loop)
		add_other_nodes(connector, &query);
	resolver_start(&connector->resolver, connector->loop, &query, on_resolved);
}

static void try_next(struct timer *timer)
{
	struct connector *connector = OWNER(timer, struct connector, timer);

	if (connector->next == 0 && loop_now(connector->loop) >= connector->fresh_until)
		look_up(connector);
	else
		attempt(connector);
}

static void warn_unresolved(struct timer *timer)
{
	const struct connector *connector = OWNER(timer, struct connector, warning);
	struct error reason = {0};

	connector_explain(connector, &reason);
	log_write(connector->log, TUTTI_LOG_WARNING, "%s; still trying", reason.text);
}

void connector_start_at(struct connector *connector, struct loop *loop,
			const struct address_list *addresses,
			void (*connected)(struct connector *, int fd))
{
	*connector = (struct connector){
		.loop = loop,
		.connected = connected,
		.addresses = *addresses,
		.started_at = loop_now(loop),
		.fresh_until = NEVER,
		.pause_max = PAUSE_MAX,
	};
	try_after(connector, 0);
}

void connector_start(struct connector *connector, struct loop *loop, const struct log *log,
		     const char *host, int port, void (*connected)(struct connector *, int fd))
{
	connector_start_at(connector, loop, &(struct address_list){0}, connected);
	connector->log = log;
	connector->host = host;
	connector->port = port;
	connector->addresses.count = host_is_literal(host, port, &connector->addresses.at[0]);
	if (connector->addresses.count)
		return;
	connector->fresh_until = 0;
	connector->unresolved = NO_ANSWER;
	timer_start(loop, &connector->warning, connector->started_at + WARN_UNRESOLVED,
		    warn_unresolved);
}

void connector_look_up(struct connector *connector, struct loop *loop, const struct log *log,
		       const char *host, void (*looked_up)(struct connector *))
{
	if (host[0])
		connector_start(connector, loop, log, host, 0, NULL);
	connector->looked_up = looked_up;
}

bool connector_is_resolving(const struct connector *connector)
{
	return connector->loop && !connector->addresses.count;
}

void connector_explain(const struct connector *connector, struct error *error)
{
	const union address *address =
		connector->code ? &connector->failed : &connector->addresses.at[0];
	char meaning[128];

	if (!connector->addresses.count) {
		error_append(error, "the name '%s' does not resolve (%s)", connector->host,
			     connector->unresolved);
		return;
	}
	error_append(error, "cannot connect to ");
	if (connector->fresh_until != NEVER)
		error_append(error, "'%s' at ", connector->host);
	error_append(error, "%s (%s)", address_text(address).text,
		     strerror_r(connector->code ? connector->code : ETIMEDOUT, meaning,
				sizeof(meaning)));
}

void connector_stop(struct connector *connector)
{
	if (!connector->loop)
		return;
	resolver_stop(&connector->resolver);
	watch_close(connector->loop, &connector->attempt);
	timer_stop(connector->loop, &connector->timer);
	timer_stop(connector->loop, &connector->warning);
}
