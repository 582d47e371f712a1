/* Starts an operation whose arguments the Python package has checked. */
#include "bindings/native/call.h"

#include <stdlib.h>

/* A list of `length` numbers as an array, or None as NULL. */
static bool read_list(PyObject *list, Py_ssize_t length, size_t **array)
{
	if (list == Py_None)
		return true;
	if (!(*array = calloc((size_t)length + 1, sizeof(**array))))
		return PyErr_NoMemory();
	for (Py_ssize_t i = 0; i < length; i++) {
		PyObject *item = PyList_GetItem(list, i);

		if (!item ||
		    (((*array)[i] = PyLong_AsSize_t(item)) == SIZE_MAX && PyErr_Occurred()))
			return false;
	}
	return true;
}

static tutti_future *start_create(tutti_group *group, const struct call *call, tutti_group **made)
{
	int *ranks = calloc((size_t)call->count + 1, sizeof(*ranks));

	for (Py_ssize_t i = 0; ranks && i < call->count; i++)
		ranks[i] = call->counts[i] < INT_MAX ? (int)call->counts[i] : INT_MAX;

	tutti_future *future =
		tutti_group_create(group, ranks, (size_t)call->count, made, &call->options);
	free(ranks);
	return future;
}

tutti_future *call_start(tutti_group *group, const struct call *call, struct future *future)
{
	void *in = (void *)(uintptr_t)call->in, *out = (void *)(uintptr_t)call->out;
	const tutti_options *options = call->has_options ? &call->options : NULL;
	const size_t *counts = call->counts;
	size_t n = (size_t)call->count;
	tutti_type type = call->type;
	tutti_op op = call->op;
	int rank = call->rank;

	switch (call->kind) {
	case TUTTI_KIND_BARRIER:
		return tutti_barrier(group, options);
	case TUTTI_KIND_ALLREDUCE:
		return tutti_allreduce(group, in, out, n, type, op, options);
	case TUTTI_KIND_REDUCE:
		return tutti_reduce(group, in, out, n, type, op, rank, options);
	case TUTTI_KIND_SCAN:
		return tutti_scan(group, in, out, n, type, op, options);
	case TUTTI_KIND_EXSCAN:
		return tutti_exscan(group, in, out, n, type, op, options);
	case TUTTI_KIND_BROADCAST:
		return tutti_broadcast(group, out, n, type, rank, options);
	case TUTTI_KIND_ALLGATHER:
		return counts ? tutti_allgatherv(group, in, out, counts, type, options)
			      : tutti_allgather(group, in, out, n, type, options);
	case TUTTI_KIND_GATHER:
		return counts ? tutti_gatherv(group, in, out, counts, type, rank, options)
			      : tutti_gather(group, in, out, n, type, rank, options);
	case TUTTI_KIND_SCATTER:
		return counts ? tutti_scatterv(group, in, out, counts, type, rank, options)
			      : tutti_scatter(group, in, out, n, type, rank, options);
	case TUTTI_KIND_REDUCE_SCATTER:
		return counts ? tutti_reduce_scatterv(group, in, out, counts, type, op, options)
			      : tutti_reduce_scatter(group, in, out, n, type, op, options);
	case TUTTI_KIND_ALLTOALL:
		return counts ? tutti_alltoallv(group, in, call->in_counts, out, counts, type,
						options)
			      : tutti_alltoall(group, in, out, n, type, options);
	case TUTTI_KIND_ALLGATHER_DYNAMIC:
		return counts ? tutti_alltoall_dynamic(group, in, counts, type, options)
			      : tutti_allgather_dynamic(group, in, n, type, options);
	case KIND_RECV_DYNAMIC:
		return tutti_recv_dynamic(group, type, rank, call->tag, options);
	case TUTTI_KIND_SEND:
		return tutti_send(group, in, n, type, rank, call->tag, options);
	case TUTTI_KIND_RECV:
		return tutti_recv(group, out, n, type, rank, call->tag, options);
	case TUTTI_KIND_GROUP_CREATE:
		return start_create(group, call, &future->made);
	case TUTTI_KIND_GROUP_SPLIT:
		return tutti_group_split(group, rank, (int32_t)call->tag, &future->made, options);
	case TUTTI_KIND_GROUP_SHRINK:
		return tutti_group_shrink(group, &future->made, options);
	case TUTTI_KIND_GROUP_GROW:
		return tutti_group_grow(group, &future->made, options);
	case TUTTI_KIND_GROUP_RECOVER:
		return tutti_group_recover(group, &future->made, options);
	case KIND_CHANGED:
		future->watches = true;
		return tutti_group_changed(group);
	case TUTTI_KIND_AGREE:
		future->agreed = call->tag;
		return tutti_agree(group, &future->agreed, options);
	default:
		return tutti_quiesce(group, NULL, 0);
	}
}

PyObject *group_post(struct group *self, PyObject *args)
{
	struct call call = {.has_options = true, .options.size = sizeof(call.options)};
	tutti_options *options = &call.options;
	PyObject *class, *dispatcher, *buffers, *counts, *in_counts;
	struct future *future = NULL;
	long long timeout_ms;

	if (!PyArg_ParseTuple(args, "OOiOKKniiiKOO(Lzzpi)", &class, &dispatcher, &call.kind,
			      &buffers, &call.in, &call.out, &call.count, &call.type, &call.op,
			      &call.rank, &call.tag, &counts, &in_counts, &timeout_ms,
			      &options->name, &options->algorithm, &options->precise,
			      &options->compression))
		return NULL;
	options->timeout_ms = timeout_ms;
	if (!world_open(self->world))
		return refuse_closed(self->world);

	Py_ssize_t length =
		call.kind == TUTTI_KIND_GROUP_CREATE ? call.count : tutti_size(self->handle);
	if (read_list(counts, length, &call.counts) &&
	    read_list(in_counts, length, &call.in_counts))
		future = future_new(class, self->world, dispatcher);
	if (future) {
		future->buffers = Py_NewRef(buffers);
		future->handle = call_start(self->handle, &call, future);
	}
	free(call.counts);
	free(call.in_counts);
	return (PyObject *)future;
}
