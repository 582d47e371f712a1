/* Writes the metrics in Prometheus's text format, in which the lines of one metric come together.
 * No number goes through %f, which would follow the program's locale. */
#include "diag/observe.h"

#include "coll/group/metrics.h"
#include "runtime/base/text.h"

#include <inttypes.h>

#define LABELS_BYTES 1024 /* a name or a host name may triple in size when it is escaped */

struct metric {
	const char *name, *help; /* a counter's name ends in "_total" */
	size_t offset;           /* of a 64-bit field */
	bool seconds;            /* the field is in nanoseconds */
};

static const struct metric of_world[] = {
	{"tutti_pending_operations", "Operations that are not done.",
	 .offset = offsetof(tutti_counters, pending)},
	{"tutti_sent_bytes_total", "Bytes sent to all peers.",
	 .offset = offsetof(tutti_counters, bytes_sent)},
	{"tutti_received_bytes_total", "Bytes received from all peers.",
	 .offset = offsetof(tutti_counters, bytes_received)},
	{"tutti_reconnections_total", "Broken connections that were mended.",
	 .offset = offsetof(tutti_counters, reconnections)},
	{"tutti_losses_total", "Peers that were lost.", .offset = offsetof(tutti_counters, losses)},
};

static const struct metric of_kind[] = {
	{"tutti_operations_total", "Operations that are done, successfully or not.",
	 .offset = offsetof(tutti_metrics, ended)},
	{"tutti_operation_failures_total", "Operations that did not succeed.",
	 .offset = offsetof(tutti_metrics, failed)},
	{"tutti_operation_bytes_total", "The size of the operations that succeeded.",
	 .offset = offsetof(tutti_metrics, bytes)},
};

static const struct metric of_peer[] = {
	{"tutti_peer_sent_bytes_total", "Bytes sent to the peer.",
	 .offset = offsetof(struct peer, bytes_sent)},
	{"tutti_peer_received_bytes_total", "Bytes received from the peer.",
	 .offset = offsetof(struct peer, bytes_received)},
	{"tutti_peer_wait_seconds_total", "Time that collectives waited for the peer.",
	 .offset = offsetof(struct peer, wait_ns), .seconds = true},
	{"tutti_peer_reconnections_total", "Broken connections to the peer that were mended.",
	 .offset = offsetof(struct peer, reconnections)},
};

struct labels {
	char text[LABELS_BYTES];
};

/* The format knows only three of JSON's escapes, so control characters are replaced first. */
static void add_label(struct text *text, const char *name, const char *value)
{
	struct error printable;

	error_set(&printable, TUTTI_OK, "%s", value);
	text_add(text, "%s=", name);
	text_add_json(text, printable.text);
}

static void add_header(struct text *text, const char *name, const char *help, const char *type)
{
	if (!type)
		type = strstr(name, "_total") ? "counter" : "gauge";
	text_add(text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void add_sample(struct text *text, const char *name, const char *labels, uint64_t value,
		       bool seconds)
{
	text_add(text, labels[0] ? "%s{%s} " : "%s%s ", name, labels);
	if (seconds)
		text_add(text, "%" PRIu64 ".%09" PRIu64 "\n", value / SECOND, value % SECOND);
	else
		text_add(text, "%" PRIu64 "\n", value);
}

static void add_field(struct text *text, const struct metric *metric, const char *labels,
		      const void *fields)
{
	uint64_t value;

	memcpy(&value, (const char *)fields + metric->offset, sizeof(value));
	add_sample(text, metric->name, labels, value, metric->seconds);
}

static void add_histogram(struct text *text, const char *labels, const tutti_metrics *metrics)
{
	uint64_t within = 0;

	for (int bucket = 0; bucket < TUTTI_LATENCY_BUCKETS; bucket++) {
		int microseconds = 1 << bucket;

		within += metrics->latency[bucket];
		text_add(text, "tutti_operation_seconds_bucket{%s,le=\"", labels);
		if (bucket < TUTTI_LATENCY_BUCKETS - 1)
			text_add(text, "%d.%06d", microseconds / 1000000, microseconds % 1000000);
		else
			text_add(text, "+Inf");
		text_add(text, "\"} %" PRIu64 "\n", within);
	}
	add_sample(text, "tutti_operation_seconds_sum", labels, (uint64_t)metrics->elapsed_ns,
		   true);
	add_sample(text, "tutti_operation_seconds_count", labels, within, false);
}

/* Adds `metric`, or the histogram if that is NULL, for each kind that has been used. */
static void add_series(struct text *text, const struct metric *metric, const struct series *series)
{
	for (int kind = 0; kind < KINDS; kind++) {
		struct labels labels;
		struct text both = {labels.text, sizeof(labels.text), 0};

		if (!series->all[kind].ended)
			continue;
		add_label(&both, "group", series->label);
		text_add(&both, ",kind=\"%s\"", shapes[kind].name);
		if (metric)
			add_field(text, metric, labels.text, &series->all[kind]);
		else
			add_histogram(text, labels.text, &series->all[kind]);
	}
}

static void add_all_series(struct text *text, const struct metric *metric,
			   const struct metrics *metrics)
{
	for (const struct series *series = metrics->first; series; series = series->next)
		add_series(text, metric, series);
	add_series(text, metric, &metrics->other);
}

/* Adds `metric`, or whether the peer is lost if that is NULL, for each peer that has been used. */
static void add_peers(struct text *text, const struct metric *metric, const tutti_group *group)
{
	const struct net *net = &group->world->net;

	for (int rank = 0; rank < group->size; rank++) {
		int member = context_member(group->context, rank);
		const struct peer *peer = net->peers[member];
		struct labels labels;
		struct text all = {labels.text, sizeof(labels.text), 0};

		if (!peer || rank == group->rank)
			continue;
		text_add(&all, "peer=\"%d\",pid=\"%d\",", rank, net->endpoints[member].pid);
		add_label(&all, "host", net->endpoints[member].hostname);
		if (metric)
			add_field(text, metric, labels.text, peer);
		else
			add_sample(text, "tutti_peer_lost", labels.text, peer->lost, false);
	}
}

static void add_metrics(struct text *text, const tutti_group *group)
{
	struct world *world = group->world;
	tutti_counters counters = world_counters(world);

	add_header(text, "tutti_size", "Ranks in the group.", NULL);
	add_sample(text, "tutti_size", "", (uint64_t)group->size, false);
	add_header(text, "tutti_rank", "The rank of this process in the group.", NULL);
	add_sample(text, "tutti_rank", "", (uint64_t)group->rank, false);
	for (const struct metric *at = of_world; at < of_world + LENGTH(of_world); at++) {
		add_header(text, at->name, at->help, NULL);
		add_field(text, at, "", &counters);
	}
	metrics_collect(world);
	for (const struct metric *at = of_kind; at < of_kind + LENGTH(of_kind); at++) {
		add_header(text, at->name, at->help, NULL);
		add_all_series(text, at, &world->metrics);
	}
	add_header(text, "tutti_operation_seconds",
		   "Time from the return of a call to the end of its operation.", "histogram");
	add_all_series(text, NULL, &world->metrics);
	for (const struct metric *at = of_peer; at < of_peer + LENGTH(of_peer); at++) {
		add_header(text, at->name, at->help, NULL);
		add_peers(text, at, group);
	}
	add_header(text, "tutti_peer_lost", "1 if the peer is lost.", NULL);
	add_peers(text, NULL, group);
}

size_t tutti_metrics_text(const tutti_group *group, char *text, size_t capacity)
{
	struct text all = {text, text ? capacity : 0, 0};

	text_add(&all, "%s", "");
	if (!group) {
		error_set(error_last(), TUTTI_INVALID, "%s: group is NULL", __func__);
		return 0;
	}
	runtime_lock(group->runtime);
	if (group->world->state == WORLD_OPEN)
		add_metrics(&all, group);
	runtime_unlock(group->runtime);
	return all.length;
}
