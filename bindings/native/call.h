/* A call of one operation, and the two methods of a group that make one. */
#ifndef TUTTI_BINDINGS_CALL_H
#define TUTTI_BINDINGS_CALL_H

#include "bindings/native/native.h"

/* The calls that tutti_kind does not tell apart. tutti/_calls.py has the same numbers. */
enum {
	KIND_RECV_DYNAMIC = 64,
	KIND_CHANGED = 65,
};

/* The arguments of every operation. Each kind reads its own. */
struct call {
	int kind, type, op;
	int rank; /* the root, the peer or the color */
	unsigned long long in, out;
	Py_ssize_t count;
	unsigned long long tag;     /* or a split's key, or a vote */
	size_t *counts, *in_counts; /* NULL for the even form; `counts` lists a new group's ranks */
	bool has_options;           /* the library is quicker without any */
	tutti_options options;
};

tutti_future *call_start(tutti_group *group, const struct call *call, struct future *future);

PyObject *group_post(struct group *self, PyObject *args);
PyObject *group_post_plain(struct group *self, PyObject *const *args, Py_ssize_t count);

#endif
