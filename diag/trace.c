/* Records operations for the trace. The start and the end of an operation each put a small record
 * in a ring, and drain() later turns the records into events in the file.
 *
 * As a rule the calling thread drains at once, so that a rank which is killed loses nothing. That
 * takes microseconds, so in a burst of operations the tracer's own thread drains instead.
 *
 * The slices of one row must not overlap, so each operation takes the first free row. */
#include "diag/trace.h"

#include "diag/trace_events.h"
#include "net/peer/peer_table.h"
#include "runtime/base/thread.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <semaphore.h>
#include <stdio.h>
#include <time.h>

/* A token bucket limits the caller's own writes to one for each period, after a first burst. */
#define WRITE_PERIOD (50 * MICROSECOND)
#define WRITE_BURST 512
#define DRAIN_DELAY MILLISECOND /* how long the thread lets records gather */

#define NO_ROW UINT_MAX /* in slice.row: all rows were taken */

enum {
	RING_RECORDS = 32768,
	TEMPLATES = 512 /* slots in a hash table, which is emptied when it is half full */
};

struct trace {
	/* These are used under the runtime's lock. */
	const struct net *net;
	int64_t origin;       /* the trace's time 0, on the loop's clock */
	int64_t bucket_time;  /* the token bucket is empty at this time */
	int64_t last_end;     /* of any operation */
	uint64_t without_row; /* operations that were left out because all rows were taken */
	bool warned;
	size_t template_count;
	uint64_t taken[TRACE_ROWS / 64];
	bool used[TEMPLATES];
	struct journal_entry keys[TEMPLATES];

	/* The release of `head` publishes records and templates to the acquire in drain(). */
	_Atomic uint64_t head;
	struct trace_record ring[RING_RECORDS];
	struct trace_template templates[TEMPLATES];
	_Atomic uint64_t tail;
	atomic_bool drain_requested, closing;
	sem_t wakeup;
	pthread_t thread;

	pthread_mutex_t lock; /* over `writer`, and over stores to `tail` */
	struct trace_writer writer;
};

/* A start that is directly followed by its end needs no event of its own. */
static void drain(struct trace *trace)
{
	uint64_t head = atomic_load_explicit(&trace->head, memory_order_acquire);

	for (uint64_t at = trace->tail; at < head; at++) {
		const struct trace_record *record = &trace->ring[at % RING_RECORDS];

		if (record->duration >= 0 || at + 1 == head ||
		    trace->ring[(at + 1) % RING_RECORDS].row != record->row)
			trace_write_slice(&trace->writer, &trace->templates[record->template],
					  record);
	}
	trace_file_flush(&trace->writer.file);
	trace->tail = head;
}

/* The delay comes after `drain_requested` is cleared. So a record whose producer still saw the flag
 * set is visible by the time of the drain, and the producer needs no fence. */
static void *thread_main(void *arg)
{
	struct trace *trace = arg;

	pthread_setname_np(pthread_self(), "tutti-trace");
	while (sem_wait(&trace->wakeup) < 0 || !trace->closing) {
		trace->drain_requested = false;
		nanosleep(&(struct timespec){.tv_nsec = DRAIN_DELAY}, NULL);
		pthread_mutex_lock(&trace->lock);
		drain(trace);
		pthread_mutex_unlock(&trace->lock);
	}
	return NULL;
}

/* The warning is given here because the tracer's thread must not call the user's log function. */
COLD static void drain_now(struct trace *trace)
{
	struct error reason;

	pthread_mutex_lock(&trace->lock);
	drain(trace);

	int code = trace->writer.file.error;
	pthread_mutex_unlock(&trace->lock);
	if (!code || trace->warned)
		return;
	trace->warned = true;
	error_system(&reason, code, "rank %d stops tracing", trace->net->rank);
	log_write(&trace->net->settings.log, TUTTI_LOG_WARNING, "%s", reason.text);
}

COLD static uint32_t add_template(struct trace *trace, uint32_t first_slot, uint32_t slot,
				  const struct journal_entry *entry)
{
	if (++trace->template_count > TEMPLATES / 2) {
		drain_now(trace);
		memset(trace->used, 0, sizeof(trace->used));
		trace->template_count = 1;
		slot = first_slot;
	}

	struct journal_entry *key = &trace->keys[slot];
	*key = *entry;
	memcpy(key->group_name, entry->group, sizeof(key->group_name));
	key->group = NULL;
	key->sequence = 0;
	trace_template_make(&trace->templates[slot], key);
	trace->used[slot] = true;
	return slot;
}

static uint32_t find_template(struct trace *trace, const struct journal_entry *entry)
{
	bool message = entry->kind == TUTTI_KIND_SEND || entry->kind == TUTTI_KIND_RECV;
	uint64_t hash = entry->signature.count + (uintptr_t)entry->group + entry->status +
			(message ? entry->tag * 257 + (uint64_t)entry->peer * 17 : 0);

	for (const char *at = entry->name; *at; at++)
		hash = hash * 33 + (unsigned char)*at;

	uint32_t first_slot = hash_mix(hash, entry->kind) % TEMPLATES, slot = first_slot;
	for (; trace->used[slot]; slot = (slot + 1) % TEMPLATES) {
		const struct journal_entry *key = &trace->keys[slot];

		if (key->kind == entry->kind && key->status == entry->status &&
		    key->described == entry->described &&
		    memcmp(&key->signature, &entry->signature, sizeof(key->signature)) == 0 &&
		    (!message || (key->peer == entry->peer && key->tag == entry->tag)) &&
		    (entry->name[0] ? strcmp(key->name, entry->name) == 0 : !key->name[0]) &&
		    strcmp(key->group_name, entry->group) == 0)
			return slot;
	}
	return add_template(trace, first_slot, slot, entry);
}

static void record(struct trace *trace, const struct slice *slice,
		   const struct journal_entry *entry, int64_t duration)
{
	uint32_t template = find_template(trace, entry);
	uint64_t head = trace->head, waiting = head - trace->tail;
	int64_t now = slice->called_at + MAX(duration, 0);

	trace->ring[head % RING_RECORDS] =
		(struct trace_record){slice->called_at - trace->origin, duration, entry->sequence,
				      template, slice->row - 1};
	atomic_store_explicit(&trace->head, head + 1, memory_order_release);
	if (!waiting && trace->bucket_time < now) {
		trace->bucket_time =
			MAX(trace->bucket_time, now - WRITE_BURST * WRITE_PERIOD) + WRITE_PERIOD;
		drain_now(trace);
	} else if (waiting + 1 == RING_RECORDS) {
		drain_now(trace);
	} else if (!trace->drain_requested) {
		trace->drain_requested = true;
		sem_post(&trace->wakeup);
	}
}

static bool take_row(struct trace *trace, struct slice *slice)
{
	for (unsigned word = 0; word < LENGTH(trace->taken); word++) {
		if (trace->taken[word] == UINT64_MAX)
			continue;

		unsigned bit = (unsigned)__builtin_ctzll(~trace->taken[word]);
		trace->taken[word] |= UINT64_C(1) << bit;
		slice->row = word * 64 + bit + 1;
		return true;
	}
	return false;
}

void trace_call(struct trace *trace, struct slice *slice, const struct journal_entry *entry)
{
	if (take_row(trace, slice))
		record(trace, slice, entry, -1);
	else
		slice->row = NO_ROW;
}

void trace_end(struct trace *trace, const struct slice *started, const struct journal_entry *entry,
	       const char *message, int64_t now)
{
	struct slice slice = *started;

	if (!slice.row) /* the row that it takes now may have been in use until `last_end` */
		slice.called_at = MIN(MAX(slice.called_at, trace->last_end), now);
	if (slice.row == NO_ROW || (!slice.row && !take_row(trace, &slice))) {
		trace->without_row++;
		return;
	}

	unsigned row = slice.row - 1;
	trace->taken[row / 64] &= ~(UINT64_C(1) << row % 64);
	trace->last_end = now;
	record(trace, &slice, entry, now - slice.called_at);
	if (!message)
		return;
	pthread_mutex_lock(&trace->lock);
	trace_write_failure(&trace->writer, row, now - trace->origin, entry->status, message);
	pthread_mutex_unlock(&trace->lock);
	drain_now(trace);
}

/* Time 0 is when rank 0 created its endpoint, by the wall clock, which is the only clock that hosts
 * share. This converts it to the loop's clock, using the quickest of a few paired readings. */
static int64_t find_origin(const struct net *net)
{
	int64_t origin = 0, least = INT64_MAX, after = 0;

	for (int i = 0; i < 4; i++) {
		int64_t before = loop_now(net->loop), wall = wall_clock();

		after = loop_now(net->loop);
		if (after - before < least) {
			least = after - before;
			origin = before + least / 2 - (int64_t)((uint64_t)wall - net->started_at);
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
	time_t started = (time_t)(net->started_at / SECOND);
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
	int code = ENOMEM;

	name_file(net, path);
	if (trace) {
		sem_init(&trace->wakeup, 0, 0);
		pthread_mutex_init(&trace->lock, NULL);
		code = trace_file_open(&trace->writer.file, path);
		/* Under `ulimit -f` the job goes on, as it does when the file fills up later. */
		if (!code || code == EFBIG)
			code = thread_create(&trace->thread, thread_main, trace);
		if (code)
			trace_file_close(&trace->writer.file);
	}
	if (code) {
		error_system(error, code, "TUTTI_TRACE is set, and '%.600s' cannot be written",
			     path);
		memory_free(trace);
		return NULL;
	}
	trace->net = net;
	trace->writer.rank = (unsigned)net_identity(net, net->rank);
	trace->origin = find_origin(net);
	(void)snprintf(name, sizeof(name), "rank %d (%s, pid %d)", net->rank, endpoint->hostname,
		       endpoint->pid);
	trace_write_name(&trace->writer, "process_name", 0, name);
	drain_now(trace);
	log_write(&net->settings.log, TUTTI_LOG_INFO, "rank %d traces into %s", net->rank, path);
	return trace;
}

void trace_close(struct trace *trace)
{
	if (!trace)
		return;
	trace->closing = true;
	sem_post(&trace->wakeup);
	pthread_join(trace->thread, NULL);
	drain_now(trace);

	uint64_t dropped = trace->writer.dropped + trace->without_row;
	if (dropped)
		log_write(&trace->net->settings.log, TUTTI_LOG_WARNING,
			  "rank %d has left %" PRIu64 " operations out of the trace",
			  trace->net->rank, dropped);
	trace_file_close(&trace->writer.file);
	memory_free(trace);
}
