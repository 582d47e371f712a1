/* Formats operations as Chrome trace events, and writes them to the trace file. A rank is a process
 * of the trace, and a row is one of its threads. Only one thread at a time may write. */
#ifndef DIAG_TRACE_EVENTS_H
#define DIAG_TRACE_EVENTS_H

#include "coll/group/journal.h"
#include "diag/trace_file.h"

enum {
	TRACE_ROWS = 16384
};

/* The part of an event that is the same each time that a program repeats a call. */
struct trace_template {
	size_t length;
	size_t split; /* where the sequence number goes */
	char text[TRACE_PAGE / 2];
};

/* The part that differs. Times are nanoseconds on the trace's timeline. */
struct trace_record {
	int64_t start, duration; /* `duration` is -1 while the operation is pending */
	uint64_t sequence;
	uint32_t template, row;
};

struct trace_writer {
	struct trace_file file;
	unsigned rank;
	uint64_t dropped; /* operations that could not be written */
	unsigned named_rows;
	struct {
		off_t offset; /* 0 if there is none */
		size_t bytes;
	} pending[TRACE_ROWS]; /* each row's event without an end */
};

void trace_template_make(struct trace_template *template, const struct journal_entry *entry);

/* The record of an operation's end replaces the pending event on its row, if there is one. */
void trace_write_slice(struct trace_writer *writer, const struct trace_template *template,
		       const struct trace_record *record);
void trace_write_failure(struct trace_writer *writer, unsigned row, int64_t time,
			 tutti_status status, const char *message);
/* `what` is "process_name" or "thread_name". */
void trace_write_name(struct trace_writer *writer, const char *what, unsigned row,
		      const char *name);

#endif
