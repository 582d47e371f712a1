/* Starts and stops the diagnostics of a world, and reads its counters and metrics. */
#include "diag/observe.h"

#include "coll/group/metrics.h"
#include "diag/dump.h"
#include "diag/status_server.h"
#include "diag/trace.h"
#include "diag/trace_file.h"
#include "runtime/base/sized.h"

#include <inttypes.h>

tutti_status observe_check(const struct settings *settings, struct error *error)
{
	int code = settings->trace[0] ? trace_directory_make(settings->trace) : 0;

	if (!code)
		return TUTTI_OK;
	error_system(error, code, "TUTTI_TRACE is '%.600s', and no trace can be written there",
		     settings->trace);
	return error->status = TUTTI_INVALID;
}

static void log_init(const struct world *world)
{
	const struct net *net = &world->net;
	const struct endpoint *endpoint = &net->endpoints[net->rank];
	const struct transport *sole = net->settings.sole_transport;
	bool tcp = endpoint->tcp.any.sa_family != AF_UNSPEC;

	log_write(&net->settings.log, TUTTI_LOG_INFO,
		  "rank %d of %d (%s, pid %d) has joined job %016" PRIx64
		  ": Tutti %s, loop %s, progress %s, transports:%s%s%s%s%s",
		  net->rank, net->size, endpoint->hostname, endpoint->pid, net_job(net),
		  tutti_version(),
		  net->loop->poller.class->kind == TUTTI_LOOP_URING ? "io_uring" : "epoll",
		  world->runtime->threaded ? "thread" : "caller", endpoint->host ? " shm" : "",
		  tcp ? " tcp at " : "", tcp ? address_text(&endpoint->tcp).text : "",
		  endpoint->host || tcp ? "" : " ",
		  endpoint->host || tcp ? ""
		  : sole                ? sole->name
					: "none");
}

/* `took` is negative when the operation has just been called. */
COLD static void log_step(const struct net *net, const struct journal_entry *entry, int64_t took)
{
	struct error text;

	error_set(&text, TUTTI_OK, "rank %d %s ", net->rank, took < 0 ? "calls" : "has finished");
	entry_describe(entry, &text);
	if (took >= 0)
		error_append(&text, " in %" PRId64 " us", took / MICROSECOND);
	log_write(&net->settings.log, TUTTI_LOG_DEBUG, "%s", text.text);
}

static void on_called(struct world *world, struct slice *slice, const struct journal_entry *entry)
{
	if (log_wants(&world->net.settings.log, TUTTI_LOG_DEBUG))
		log_step(&world->net, entry, -1);
	if (world->journal.trace)
		trace_call(world->journal.trace, slice, entry);
}

static void on_ended(struct world *world, const struct slice *slice,
		     const struct journal_entry *entry, const char *error)
{
	int64_t now = loop_now(world->net.loop);

	if (!error && log_wants(&world->net.settings.log, TUTTI_LOG_DEBUG))
		log_step(&world->net, entry, now - slice->called_at);
	if (world->journal.trace)
		trace_end(world->journal.trace, slice, entry, error, now);
}

tutti_status observe_start(struct world *world, struct error *error)
{
	struct net *net = &world->net;
	struct journal *journal = &world->journal;
	static const struct watcher watcher = {on_called, on_ended};

	log_init(world);
	if (net->settings.trace[0] && !(journal->trace = trace_open(net, error)))
		return error->status;
	if (journal->trace || log_wants(&net->settings.log, TUTTI_LOG_DEBUG))
		journal->watcher = &watcher;

	/* The job can run without a status server, so a failure is only logged. */
	int code = status_server_open(world);
	if (code) {
		struct error reason;

		error_system(&reason, code, "rank %d cannot listen for tutti doctor", net->rank);
		log_write(&net->settings.log, TUTTI_LOG_INFO, "%s", reason.text);
	}
	return TUTTI_OK;
}

void observe_stop(struct world *world)
{
	status_server_close(world);
	trace_close(world->journal.trace);
	world->journal.trace = NULL;
	journal_free(&world->journal);
	metrics_free(&world->metrics);
}

tutti_counters world_counters(const struct world *world)
{
	tutti_counters ours = {.ended = world->journal.ended,
			       .failed = world->journal.failed,
			       .pending = count_pending(world),
			       .bytes_sent = world->net.swept_bytes_sent,
			       .bytes_received = world->net.swept_bytes_received,
			       .elapsed_ns = world->journal.elapsed_ns,
			       .reconnections = world->net.reconnections,
			       .losses = world->net.losses};

	LIST_EACH(at, &world->net.known) {
		const struct peer *peer = OWNER(at, struct peer, known);

		ours.bytes_sent += peer->bytes_sent;
		ours.bytes_received += peer->bytes_received;
	}
	return ours;
}

tutti_status tutti_counters_read(const tutti_group *group, tutti_counters *counters)
{
	if (!group)
		return error_set(error_last(), TUTTI_INVALID, "%s: group is NULL", __func__);
	runtime_lock(group->runtime);

	tutti_counters ours = world_counters(group->world);
	runtime_unlock(group->runtime);
	return sized_write(counters, &ours, sizeof(ours), "counters", error_last());
}

tutti_status tutti_link_counters_read(const tutti_group *group, int peer,
				      tutti_link_counters *counters)
{
	if (!group)
		return error_set(error_last(), TUTTI_INVALID, "%s: group is NULL", __func__);
	if (peer < 0 || peer >= group->size)
		return error_set(error_last(), TUTTI_INVALID,
				 "%s: peer is %d, and the group has ranks 0 to %d", __func__, peer,
				 group->size - 1);
	runtime_lock(group->runtime);

	int member = context_member(group->context, peer);
	const struct peer *other = group->world->net.peers[member];
	const union address *address = &group->world->net.endpoints[member].tcp;
	tutti_link_counters ours = {.transport = ""};
	if (other && other->link && other->link->class->count)
		other->link->class->count(other->link, &ours);
	if (address->any.sa_family != AF_UNSPEC)
		memcpy(ours.address, address_text(address).text, sizeof(struct address_text));
	if (other) {
		ours.lost = other->lost;
		ours.wait_ns = other->wait_ns;
	}
	if (other && other->linked) {
		ours.transport = other->transport;
		ours.bytes_sent = other->bytes_sent;
		ours.bytes_received = other->bytes_received;
	}
	runtime_unlock(group->runtime);
	return sized_write(counters, &ours, sizeof(ours), "counters", error_last());
}

tutti_status tutti_metrics_read(const tutti_group *group, tutti_kind kind, tutti_metrics *metrics)
{
	tutti_metrics ours = {0};

	if (!group)
		return error_set(error_last(), TUTTI_INVALID, "%s: group is NULL", __func__);
	if ((unsigned)kind >= KINDS)
		return error_set(error_last(), TUTTI_INVALID,
				 "%s: kind is %d; it must be a tutti_kind", __func__, (int)kind);
	runtime_lock(group->runtime);
	metrics_add(&ours, (tutti_group *)group, kind);
	runtime_unlock(group->runtime);
	return sized_write(metrics, &ours, sizeof(ours), "metrics", error_last());
}
