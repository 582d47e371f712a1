/* The trace: each operation as a slice on its rank's timeline, from its call to its end. */
#ifndef DIAG_TRACE_H
#define DIAG_TRACE_H

#include "coll/group/journal.h"
#include "net/net.h"

/* For a net that has joined. NULL on failure. */
struct trace *trace_open(const struct net *net, struct error *error);
/* NULL is ignored. */
void trace_close(struct trace *trace);

/* Records the start of an operation. One that ends inside its call needs only trace_end. */
void trace_call(struct trace *trace, struct slice *slice, const struct journal_entry *entry);
/* `message` is NULL on success. */
void trace_end(struct trace *trace, const struct slice *started, const struct journal_entry *entry,
	       const char *message, int64_t now);

#endif
