/* A future, with the buffers of its operation. */
#include "bindings/native/native.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct future *future_new(struct group *world, PyObject *buffers)
{
	struct future *future = (struct future *)PyType_GenericAlloc(future_type, 0);

	if (future) {
		future->world = (struct group *)Py_NewRef(&world->base);
		future->buffers = Py_XNewRef(buffers);
	}
	return future;
}

/* The package keeps a pending future. If an exception got in the way of that, the buffers go now,
 * and so the operation has to end. */
static void future_free(struct future *self)
{
	if (self->world->abandoned)
		return; /* the operation goes on, and may write to its buffers and to `self` */
	if (!world_inherited(self->world)) {
		if (self->handle && tutti_test(self->handle) == TUTTI_PENDING) {
			tutti_abort(self->handle);
			tutti_wait(self->handle, TUTTI_FOREVER);
		}
		tutti_release(self->handle);
	}
	if (world_open(self->world))
		tutti_group_release(self->made);
	Py_XDECREF(self->buffers);
	Py_DECREF(self->world);
	PyObject_Free(self);
	Py_DECREF(future_type);
}

static PyObject *future_wait(struct future *self, PyObject *arg)
{
	long long ms = PyLong_AsLongLong(arg);

	if (ms == -1 && PyErr_Occurred())
		return NULL;
	if (world_inherited(self->world))
		return refuse_closed(self->world);

	tutti_status status = tutti_test(self->handle);
	if (status == TUTTI_PENDING && ms != 0) {
		PyThreadState *thread = PyEval_SaveThread();

		status = tutti_wait(self->handle, ms);
		PyEval_RestoreThread(thread);
	}
	if (status != TUTTI_PENDING)
		Py_CLEAR(self->buffers);
	return PyLong_FromLong(status);
}

static PyObject *future_abort(struct future *self, PyObject *Py_UNUSED(none))
{
	if (!world_inherited(self->world))
		tutti_abort(self->handle);
	Py_RETURN_NONE;
}

static void on_done(tutti_future *Py_UNUSED(future), void *arg)
{
	struct notice *notice = arg;

	notice->next = notice->world->notices;
	while (!atomic_compare_exchange_weak(&notice->world->notices, &notice->next, notice))
		continue;
}

static PyObject *future_notify(struct future *self, PyObject *object)
{
	if (!world_open(self->world))
		Py_RETURN_FALSE;

	struct notice *notice = malloc(sizeof(*notice));
	if (!notice)
		return PyErr_NoMemory();
	*notice = (struct notice){.world = self->world, .object = object};
	if (tutti_on_done(self->handle, on_done, notice) != TUTTI_OK) {
		free(notice);
		Py_RETURN_FALSE;
	}
	Py_INCREF(object);
	Py_RETURN_TRUE;
}

static PyObject *future_error(struct future *self, PyObject *Py_UNUSED(none))
{
	const char *text = tutti_future_error(self->handle);

	return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

static PyObject *future_received(struct future *self, PyObject *Py_UNUSED(none))
{
	return Py_BuildValue("in", tutti_future_source(self->handle),
			     (Py_ssize_t)tutti_future_count(self->handle));
}

static PyObject *future_agreed(struct future *self, PyObject *Py_UNUSED(none))
{
	return PyBool_FromLong(self->agreed);
}

static PyObject *future_take_group(struct future *self, PyObject *Py_UNUSED(none))
{
	if (!self->made)
		Py_RETURN_NONE;

	struct group *group = group_new(self->world);
	if (group) {
		group->handle = self->made;
		self->made = NULL;
	}
	return (PyObject *)group;
}

static PyMethodDef methods[] = {
	{"wait", (PyCFunction)future_wait, METH_O, NULL},
	{"abort", (PyCFunction)future_abort, METH_NOARGS, NULL},
	{"notify", (PyCFunction)future_notify, METH_O, NULL},
	{"error", (PyCFunction)future_error, METH_NOARGS, NULL},
	{"received", (PyCFunction)future_received, METH_NOARGS, NULL},
	{"agreed", (PyCFunction)future_agreed, METH_NOARGS, NULL},
	{"take_group", (PyCFunction)future_take_group, METH_NOARGS, NULL},
	{0},
};

PyType_Spec future_spec = {
	.name = "tutti._native.Future",
	.basicsize = sizeof(struct future),
	.flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
	.slots = (PyType_Slot[]){{Py_tp_dealloc, future_free}, {Py_tp_methods, methods}, {0}},
};
