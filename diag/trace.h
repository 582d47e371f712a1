/* The trace: each operation as a slice on its rank's timeline, from its call to its end. */
#ifndef DIAG_TRACE_H
#define DIAG_TRACE_H

#include "diag/journal.h"
#include "net/net.h"

/* A traced operation. The caller sets `called_at`, and zeroes the rest. */
struct slice {
	int64_t called_at;
	unsigned row; /* counted from 1 */
};

/* For a net that has joined. NULL on failure. */
struct trace *trace_open(const struct net *net, struct error *error);
/* NULL is ignored. */
void trace_close(struct trace *trace);

/* Records the start of an operation. One that ends inside its call needs only trace_end. */
void trace_call(struct trace *trace, struct slice *slice, const struct entry *entry);
/* `message` is NULL on success. */
void trace_end(struct trace *trace, const struct slice *slice, const struct entry *entry,
	       const char *message, int64_t now);

#endif
