/* Writes operations as Chrome trace events. An operation is written when it is called, as a slice
 * without an end, and written over when it ends, so the file shows what a dead rank was doing.
 *
 * A rank is a process of the trace. Slices of one thread have to nest, and operations overlap as
 * they please, so each takes the first free row, and a row is a thread. */
#include "diag/trace.h"

#include "coll/group/world.h"
#include "diag/trace_file.h"
#include "runtime/base/text.h"
#include "runtime/base/units.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <time.h>

enum {
	ROWS = 16384,
	ENDING_BYTES = 56 /* what an event may grow by: a duration, a status, a source */
};

struct trace {
	const struct net *net;
	struct trace_file file;
	int64_t origin;   /* the trace's time 0, on the loop's clock */
	bool stopped;     /* the file takes no more events */
	uint64_t dropped; /* operations */
	unsigned rows;    /* that have been named */
	uint64_t taken[ROWS / 64];
};

static void stop(struct trace *trace, int code)
{
	struct error reason;

	error_system(&reason, code, "rank %d stops tracing", trace->net->rank);
	if (!trace->stopped)
		log_write(&trace->net->settings.log, TUTTI_LOG_WARNING, "%s", reason.text);
	trace->stopped = true;
}

/* Writes the event, with room for it to grow. Returns its place, or 0. */
static off_t put(struct trace *trace, const struct text *event, size_t bytes)
{
	off_t place = 0;

	if (trace->stopped || bytes >= event->size)
		return 0;

	int code = trace_file_place(&trace->file, bytes, &place);
	if (!code)
		code = trace_file_write(&trace->file, place, event->data, event->length);
	if (code && code != EWOULDBLOCK)
		stop(trace, code);
	return code ? 0 : place;
}

static void add_head(const struct trace *trace, struct text *event, char phase, unsigned row,
		     const char *name)
{
	unsigned rank = (unsigned)trace->net->rank;

	text_add(event, ",{\"ph\":\"%c\",\"pid\":%u,\"tid\":%u,\"name\":", phase, rank,
		 (rank + 1) * ROWS + row);
	text_add_json(event, name);
}

/* In microseconds, and by integers, since a locale may have a decimal comma. */
static void add_time(struct text *event, const char *key, int64_t ns)
{
	text_add(event, ",\"%s\":%" PRId64 ".%03d", key, ns / MICROSECOND, (int)(ns % MICROSECOND));
}

static void put_name(struct trace *trace, const char *what, unsigned row, const char *name)
{
	char buffer[TRACE_PAGE];
	struct text event = {buffer, sizeof(buffer), 0};

	add_head(trace, &event, 'M', row, what);
	text_add(&event, ",\"args\":{\"name\":");
	text_add_json(&event, name);
	text_add(&event, "}}\n");
	put(trace, &event, event.length);
}

/* `now` is 0 while it is pending. */
static void add_slice(const struct trace *trace, struct text *event, const struct slice *slice,
		      const struct entry *entry, int64_t now)
{
	const char *kind = tutti_kind_name(entry->kind);
	struct error call = {.text = ""};

	add_head(trace, event, now ? 'X' : 'B', slice->row, entry->name[0] ? entry->name : kind);
	add_time(event, "ts", slice->called_at - trace->origin);
	if (now)
		add_time(event, "dur", now - slice->called_at);
	text_add(event, ",\"cat\":\"%s\",\"args\":{\"status\":\"%s\",\"group\":", kind,
		 tutti_status_name(entry->status));
	text_add_json(event, entry->group->name);
	if (entry->sequence)
		text_add(event, ",\"sequence\":%" PRIu64, entry->sequence);
	entry_describe(entry, &call);
	text_add(event, ",\"call\":");
	text_add_json(event, call.text);
	text_add(event, "}}");
}

static bool take_row(struct trace *trace, unsigned *row)
{
	unsigned word = 0;
	char name[32];

	while (word < LENGTH(trace->taken) && trace->taken[word] == UINT64_MAX)
		word++;
	if (word == LENGTH(trace->taken))
		return false;
	*row = word * 64 + (unsigned)__builtin_ctzll(~trace->taken[word]);
	trace->taken[word] |= UINT64_C(1) << *row % 64;
	if (*row == trace->rows) {
		(void)snprintf(name, sizeof(name), "row %u", ++trace->rows);
		put_name(trace, "thread_name", *row, name);
	}
	return true;
}

static void free_row(struct trace *trace, unsigned row)
{
	trace->taken[row / 64] &= ~(UINT64_C(1) << row % 64);
}

void trace_call(struct trace *trace, struct slice *slice, const struct entry *entry)
{
	char buffer[TRACE_PAGE];
	struct text event = {buffer, sizeof(buffer), 0};

	if (!trace->stopped && take_row(trace, &slice->row)) {
		add_slice(trace, &event, slice, entry, 0);
		slice->bytes = event.length + ENDING_BYTES;
		text_add(&event, "%*s\n", ENDING_BYTES - 1, "");
		slice->place = put(trace, &event, slice->bytes);
		if (!slice->place)
			free_row(trace, slice->row);
	}
	trace->dropped += !slice->place;
}

static void put_failure(struct trace *trace, unsigned row, tutti_status status, const char *message,
			int64_t now)
{
	char buffer[TRACE_PAGE];
	struct text event = {buffer, sizeof(buffer), 0};

	add_head(trace, &event, 'i', row, tutti_status_name(status));
	add_time(&event, "ts", now - trace->origin);
	text_add(&event, ",\"s\":\"t\",\"cat\":\"failure\",\"args\":{\"error\":");
	text_add_json(&event, message);
	text_add(&event, "}}\n");
	put(trace, &event, event.length);
}

void trace_end(struct trace *trace, const struct slice *slice, const struct entry *entry,
	       const char *message, int64_t now)
{
	char buffer[TRACE_PAGE];
	struct text event = {buffer, sizeof(buffer), 0};

	if (!slice->place)
		return;
	free_row(trace, slice->row);
	add_slice(trace, &event, slice, entry, now);
	if (event.length < slice->bytes) {
		text_add(&event, "%*s\n", (int)(slice->bytes - event.length - 1), "");

		int code = trace_file_write(&trace->file, slice->place, buffer, slice->bytes);
		if (code)
			stop(trace, code);
	}
	if (message)
		put_failure(trace, slice->row, entry->status, message, now);
}

/* Time 0 is when rank 0 made its endpoint, by the wall clock, which is all that hosts share. Of a
 * few readings, the one that was least interrupted relates it to the loop's clock. */
static int64_t find_origin(const struct net *net)
{
	int64_t origin = 0, least = INT64_MAX, after = 0;

	for (int i = 0; i < 4; i++) {
		int64_t before = loop_now(net->loop), wall = wall_clock();

		after = loop_now(net->loop);
		if (after - before < least) {
			least = after - before;
			origin = before + least / 2 -
				 (int64_t)((uint64_t)wall - net->endpoints[0].made_at);
		}
	}
	if (origin > after) /* viewers drop events from before time 0 */
		log_write(&net->settings.log, TUTTI_LOG_WARNING,
			  "rank %d has a clock at least %" PRId64
			  " ms behind rank 0's, so the trace shows its operations too early",
			  net->rank, (origin - after) / MILLISECOND);
	return MIN(origin, after);
}

static void name_file(const struct net *net, char path[PATH_MAX])
{
	time_t started = (time_t)(net->endpoints[0].made_at / SECOND);
	struct tm parts = {0};
	char date[32] = "";

	gmtime_r(&started, &parts);
	(void)strftime(date, sizeof(date), "%Y%m%d-%H%M%S", &parts);
	(void)snprintf(path, PATH_MAX, "%s/tutti-%s-%016" PRIx64 ".json", net->settings.trace, date,
		       net_job(net));
}

struct trace *trace_open(const struct net *net, struct error *error)
{
	const struct endpoint *endpoint = &net->endpoints[net->rank];
	struct trace *trace = memory_zalloc(1, sizeof(*trace));
	char path[PATH_MAX], name[128];

	name_file(net, path);

	int code = trace ? trace_file_open(&trace->file, path) : ENOMEM;
	if (code && code != EFBIG) {
		error_system(error, code, "TUTTI_TRACE is set, and '%.600s' cannot be written",
			     path);
		memory_free(trace);
		return NULL;
	}
	trace->net = net;
	if (code) { /* under `ulimit -f` the job goes on, as it does when the file fills up later */
		trace->file.fd = -1;
		stop(trace, code);
		return trace;
	}
	trace->origin = find_origin(net);
	(void)snprintf(name, sizeof(name), "rank %d (%s, pid %d)", net->rank, endpoint->hostname,
		       endpoint->pid);
	put_name(trace, "process_name", 0, name);
	log_write(&net->settings.log, TUTTI_LOG_INFO, "rank %d traces into %s", net->rank, path);
	return trace;
}

void trace_close(struct trace *trace)
{
	if (!trace)
		return;
	if (trace->dropped)
		log_write(&trace->net->settings.log, TUTTI_LOG_WARNING,
			  "rank %d has left %" PRIu64 " operations out of the trace",
			  trace->net->rank, trace->dropped);
	if (trace->file.fd >= 0)
		trace_file_close(&trace->file);
	memory_free(trace);
}
