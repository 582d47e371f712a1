/* A group, and for a world, init, dispatch and finalize. */
#include "bindings/native/call.h"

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

/* An invalid collective keeps its place in the call order, and the other ranks see it aborted.
 * Agree, shrink, grow and recover have an order of their own. */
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
	return Py_BuildValue("iiyN", tutti_rank(self->handle), tutti_size(self->handle),
			     tutti_group_name(self->handle),
			     PyBool_FromLong(tutti_joined_late(self->handle)));
}

/* Worlds. */

PyObject *world_init(PyObject *Py_UNUSED(module), PyObject *args)
{
	tutti_config config = {.size = sizeof(config)};
	int transport, loop, progress, elastic, backend;
	PyObject *class, *dispatcher;
	long long timeout_ms;

	if (!PyArg_ParseTuple(args, "OOiizizzzzLiiiii", &class, &dispatcher, &config.rank,
			      &config.world_size, &config.master_addr, &config.master_port,
			      &config.url, &config.job, &config.token, &config.ifname, &timeout_ms,
			      &transport, &loop, &progress, &elastic, &backend))
		return NULL;
	config.timeout_ms = timeout_ms;
	config.transport = transport;
	config.loop = loop;
	config.progress = progress;
	config.elastic = elastic;
	config.backend = backend;

	struct group *world = group_new(NULL);
	struct future *future = world ? future_new(class, world, dispatcher) : NULL;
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

static PyObject *world_finalize_start(struct group *self, PyObject *args)
{
	PyObject *class, *dispatcher;
	int confined;

	if (!PyArg_ParseTuple(args, "OOp", &class, &dispatcher, &confined))
		return NULL;
	if (!world_open(self))
		Py_RETURN_NONE;

	struct future *future = future_new(class, self, dispatcher);
	if (!future)
		return NULL;
	/* It waits for the callbacks, so a caller who will not dispatch has to set them free. */
	if (!confined)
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
	{"post_plain", (PyCFunction)(void (*)(void))group_post_plain, METH_FASTCALL, NULL},
	{"forfeit", (PyCFunction)group_forfeit, METH_O, NULL},
	{"describe", (PyCFunction)group_describe, METH_NOARGS, NULL},
	{"revoke", (PyCFunction)group_revoke, METH_VARARGS, NULL},
	{"evict", (PyCFunction)group_evict, METH_VARARGS, NULL},
	{"member", (PyCFunction)group_member_info, METH_VARARGS, NULL},
	{"metrics_text", (PyCFunction)group_metrics_text, METH_NOARGS, NULL},
	{"descriptor", (PyCFunction)world_descriptor, METH_NOARGS, NULL},
	{"dispatch", (PyCFunction)world_dispatch, METH_NOARGS, NULL},
	{"finalize_start", (PyCFunction)world_finalize_start, METH_VARARGS, NULL},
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
