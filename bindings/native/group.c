/* A group: its operations, and for a world, init, dispatch and finalize. */
#include "bindings/native/native.h"

#include <stdatomic.h>
#include <stdlib.h>

struct group *group_new(struct group *world)
{
	struct group *group = (struct group *)PyType_GenericAlloc(group_type, 0);

	if (group) {
		group->world = world ? (struct group *)Py_NewRef(&world->base) : group;
		group->forks = forks;
	}
	return group;
}

/* The package finalizes every world before it lets go of it. */
static void group_free(struct group *self)
{
	if (self->world != self) {
		if (world_open(self->world))
			tutti_group_release(self->handle);
		Py_DECREF(self->world);
	}
	PyObject_Free(self);
	Py_DECREF(group_type);
}

/* Operations. */

/* The arguments of every operation. Each kind reads its own. */
struct call {
	int kind, type, op;
	int rank; /* the root, the peer or the color */
	unsigned long long in, out;
	Py_ssize_t count;
	unsigned long long tag;     /* or a split's key, or a vote */
	size_t *counts, *in_counts; /* NULL for the even form; `counts` lists a new group's ranks */
	tutti_options options;
};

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

static tutti_future *start(tutti_group *group, const struct call *call, struct future *future)
{
	void *in = (void *)(uintptr_t)call->in, *out = (void *)(uintptr_t)call->out;
	const tutti_options *options = &call->options;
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
	case TUTTI_KIND_AGREE:
		future->agreed = call->tag;
		return tutti_agree(group, &future->agreed, options);
	default:
		return tutti_quiesce(group, NULL, 0);
	}
}

static PyObject *group_post(struct group *self, PyObject *args)
{
	struct call call = {.options.size = sizeof(call.options)};
	tutti_options *options = &call.options;
	PyObject *buffers, *counts, *in_counts;
	struct future *future = NULL;
	long long timeout_ms;

	if (!PyArg_ParseTuple(args, "iOKKniiiKOO(Lzzp)", &call.kind, &buffers, &call.in, &call.out,
			      &call.count, &call.type, &call.op, &call.rank, &call.tag, &counts,
			      &in_counts, &timeout_ms, &options->name, &options->algorithm,
			      &options->precise))
		return NULL;
	options->timeout_ms = timeout_ms;
	if (!world_open(self->world))
		return refuse_closed(self->world);

	Py_ssize_t length =
		call.kind == TUTTI_KIND_GROUP_CREATE ? call.count : tutti_size(self->handle);
	if (read_list(counts, length, &call.counts) &&
	    read_list(in_counts, length, &call.in_counts))
		future = future_new(self->world, buffers);
	if (future)
		future->handle = start(self->handle, &call, future);
	free(call.counts);
	free(call.in_counts);
	return (PyObject *)future;
}

/* An invalid collective keeps its place in the call order, and the other ranks see it aborted.
 * Agree and shrink have an order of their own. */
static PyObject *group_forfeit(struct group *self, PyObject *is_vote)
{
	if (world_open(self->world))
		tutti_release(is_vote == Py_True
				      ? tutti_agree(self->handle, NULL, NULL)
				      : tutti_broadcast(self->handle, NULL, 1, TUTTI_U8, 0, NULL));
	Py_RETURN_NONE;
}

static PyObject *group_describe(struct group *self, PyObject *Py_UNUSED(none))
{
	if (!world_open(self->world))
		return refuse_closed(self->world);
	return Py_BuildValue("iiy", tutti_rank(self->handle), tutti_size(self->handle),
			     tutti_group_name(self->handle));
}

/* Worlds. */

PyObject *world_init(PyObject *Py_UNUSED(module), PyObject *args)
{
	tutti_config config = {.size = sizeof(config)};
	int transport, loop, progress;
	long long timeout_ms;

	if (!PyArg_ParseTuple(args, "iizizzzzLiii", &config.rank, &config.world_size,
			      &config.master_addr, &config.master_port, &config.url, &config.job,
			      &config.token, &config.ifname, &timeout_ms, &transport, &loop,
			      &progress))
		return NULL;
	config.timeout_ms = timeout_ms;
	config.transport = transport;
	config.loop = loop;
	config.progress = progress;

	struct group *world = group_new(NULL);
	struct future *future = world ? future_new(world, NULL) : NULL;
	if (!future) {
		Py_XDECREF((PyObject *)world);
		return NULL;
	}

	PyThreadState *thread = PyEval_SaveThread();
	future->handle = tutti_init_start(&config, &world->handle);
	/* Or another thread's wait could run a callback, and leave the event loop asleep. */
	tutti_runtime_confine_callbacks(tutti_group_runtime(world->handle), true);
	PyEval_RestoreThread(thread);
	return Py_BuildValue("NN", world, future);
}

static PyObject *world_descriptor(struct group *self, PyObject *Py_UNUSED(none))
{
	if (!world_open(self))
		return refuse_closed(self);

	int fd = tutti_runtime_fd(tutti_group_runtime(self->handle));
	return fd < 0 ? PyErr_Format(PyExc_OSError, "%s", tutti_last_error()) : PyLong_FromLong(fd);
}

/* The objects whose futures are done, the newest first. */
static PyObject *world_dispatch(struct group *self, PyObject *Py_UNUSED(none))
{
	PyObject *objects = PyList_New(0);

	if (!objects)
		return NULL;
	if (world_open(self))
		tutti_runtime_dispatch(tutti_group_runtime(self->handle));
	for (struct notice *at = atomic_exchange(&self->notices, NULL), *next; at; at = next) {
		if (objects && PyList_Append(objects, at->object) != 0)
			Py_CLEAR(objects);
		next = at->next;
		Py_DECREF(at->object);
		free(at);
	}
	return objects;
}

static PyObject *world_finalize_start(struct group *self, PyObject *confined)
{
	if (!world_open(self))
		Py_RETURN_NONE;

	struct future *future = future_new(self, NULL);
	if (!future)
		return NULL;
	/* It waits for the callbacks, so a caller who will not dispatch has to set them free. */
	if (confined == Py_False)
		tutti_runtime_confine_callbacks(tutti_group_runtime(self->handle), false);
	future->handle = tutti_finalize_start(self->handle);
	return (PyObject *)future;
}

static PyObject *world_finalize(struct group *self, PyObject *Py_UNUSED(none))
{
	if (world_open(self)) {
		tutti_group *handle = self->handle;

		self->handle = NULL;

		PyThreadState *thread = PyEval_SaveThread();
		tutti_finalize(handle);
		PyEval_RestoreThread(thread);
	}
	Py_RETURN_NONE;
}

/* Closes the world to Python without ending its work, and returns the address of its handle. */
static PyObject *world_abandon(struct group *self, PyObject *Py_UNUSED(none))
{
	tutti_group *handle = world_open(self) ? self->handle : NULL;

	self->handle = NULL;
	self->abandoned = true;
	Py_INCREF(&self->base); /* callbacks still add to its notices */
	return PyLong_FromVoidPtr(handle);
}

static PyMethodDef methods[] = {
	{"post", (PyCFunction)group_post, METH_VARARGS, NULL},
	{"forfeit", (PyCFunction)group_forfeit, METH_O, NULL},
	{"describe", (PyCFunction)group_describe, METH_NOARGS, NULL},
	{"descriptor", (PyCFunction)world_descriptor, METH_NOARGS, NULL},
	{"dispatch", (PyCFunction)world_dispatch, METH_NOARGS, NULL},
	{"finalize_start", (PyCFunction)world_finalize_start, METH_O, NULL},
	{"finalize", (PyCFunction)world_finalize, METH_NOARGS, NULL},
	{"abandon", (PyCFunction)world_abandon, METH_NOARGS, NULL},
	{0},
};

PyType_Spec group_spec = {
	.name = "tutti._native.Group",
	.basicsize = sizeof(struct group),
	.flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
	.slots = (PyType_Slot[]){{Py_tp_dealloc, group_free}, {Py_tp_methods, methods}, {0}},
};
