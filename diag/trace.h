/* The trace: each operation as a slice on its rank's timeline, from its call to its end. */
#ifndef DIAG_TRACE_H
#define DIAG_TRACE_H

#include "diag/journal.h"
#include "net/net.h"

/* An operation that is being watched. The caller sets the first field, and zeroes the rest. */
struct slice {
	int64_t called_at;
	off_t place; /* of its event in the file; 0 if it has none */
	size_t bytes;
	unsigned row;
};

/* For a net that has joined. NULL on failure. */
struct trace *trace_open(const struct net *net, struct error *error);
/* NULL is ignored. */
void trace_close(struct trace *trace);

void trace_call(struct trace *trace, struct slice *slice, const struct entry *entry);
/* `message` is NULL on success. */
void trace_end(struct trace *trace, const struct slice *slice, const struct entry *entry,
	       const char *message, int64_t now);

#endif
