/* A future, with the buffers of its operation. This is the base class of the package's Future. */
#include "bindings/native/native.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <structmember.h>

#define CULPRITS_MAX 8 /* as tutti_future_culprits promises */

struct future *future_new(PyObject *class, struct group *world, PyObject *dispatcher)
{
	struct future *future = (struct future *)PyType_GenericAlloc((PyTypeObject *)class, 0);

	if (future) {
		future->world = (struct group *)Py_NewRef(&world->base);
		future->dispatcher = Py_NewRef(dispatcher);
	}
	return future;
}

static void release_buffers(struct future *self)
{
	self->ended = true;
	Py_CLEAR(self->buffers);
	for (Py_buffer *view = self->views; view < self->views + 2; view++)
		if (view->obj)
			PyBuffer_Release(view);
}

static bool is_pending(struct future *self)
{
	return self->handle && !self->ended && tutti_test(self->handle) == TUTTI_PENDING;
}

/* Dropping a pending future does not end its operation, so the dispatcher keeps it. */
static void future_finalize(struct future *self)
{
	PyObject *type, *error, *traceback;

	if (self->watches || !world_open(self->world) || !is_pending(self))
		return;
	PyErr_Fetch(&type, &error, &traceback);

	PyObject *none = PyObject_CallMethod(self->dispatcher, "keep", "O", self);
	if (!none)
		PyErr_WriteUnraisable(self->dispatcher);
	Py_XDECREF(none);
	PyErr_Restore(type, error, traceback);
}

/* A pending future gets here only if it watches, or if an exception has stopped the dispatcher from
 * keeping it. Its buffers go now, and so the operation has to end. */
static void future_free(struct future *self)
{
	PyTypeObject *class = Py_TYPE(&self->base);

	if (self->world->abandoned)
		return; /* the operation goes on, and may write to its buffers and to `self` */
	if (!world_inherited(self->world)) {
		if (is_pending(self)) {
			tutti_abort(self->handle);
			tutti_wait(self->handle, TUTTI_FOREVER);
		}
		tutti_release(self->handle);
	}
	if (self->made && world_open(self->world))
		tutti_group_release(self->made);
	release_buffers(self);
	Py_DECREF(self->dispatcher);
	Py_DECREF(self->world);
	((freefunc)PyType_GetSlot(class, Py_tp_free))(self);
	Py_DECREF(class);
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
		release_buffers(self);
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

static PyObject *future_culprits(struct future *self, PyObject *Py_UNUSED(none))
{
	int ranks[CULPRITS_MAX];
	size_t count = tutti_future_culprits(self->handle, ranks, CULPRITS_MAX);
	PyObject *list = PyList_New(0);

	for (size_t i = 0; list && i < Py_MIN(count, CULPRITS_MAX); i++) {
		PyObject *rank = PyLong_FromLong(ranks[i]);

		if (!rank || PyList_Append(list, rank) != 0)
			Py_CLEAR(list);
		Py_XDECREF(rank);
	}
	return list;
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

static bool ends_with(const char *data, size_t size, const char *suffix, size_t length)
{
	return size >= length && memcmp(data + size - length, suffix, length) == 0;
}

/* Views of the bytes that a successful dynamic operation has got from each rank, which last as long
 * as the future. A receive has only one block. If a block does not end with the suffix, the result
 * is a tuple of its rank and its view instead. */
static PyObject *future_blocks(struct future *self, PyObject *const *args,
			       Py_ssize_t Py_UNUSED(count))
{
	const tutti_gathered *gathered = tutti_future_gathered(self->handle);
	const char *suffix = PyBytes_AsString(args[0]);
	char *data = (char *)(gathered ? gathered->data : tutti_future_message(self->handle));
	Py_ssize_t ranks = PyLong_AsSsize_t(args[1]);
	PyObject *blocks = PyList_New(ranks);

	for (Py_ssize_t rank = 0; blocks && rank < ranks; rank++) {
		size_t size = gathered ? gathered->counts[rank] : tutti_future_count(self->handle);
		PyObject *view = PyMemoryView_FromMemory(size ? data : "", size, PyBUF_READ);

		if (!view || !ends_with(data, size, suffix, (size_t)PyBytes_Size(args[0]))) {
			Py_DECREF(blocks);
			return Py_BuildValue("nN", rank, view);
		}
		PyList_SetItem(blocks, rank, view);
		data += size;
	}
	return blocks;
}

static PyMethodDef methods[] = {
	{"_wait", (PyCFunction)future_wait, METH_O, NULL},
	{"_abort", (PyCFunction)future_abort, METH_NOARGS, NULL},
	{"_notify", (PyCFunction)future_notify, METH_O, NULL},
	{"_error", (PyCFunction)future_error, METH_NOARGS, NULL},
	{"_culprits", (PyCFunction)future_culprits, METH_NOARGS, NULL},
	{"_received", (PyCFunction)future_received, METH_NOARGS, NULL},
	{"_agreed", (PyCFunction)future_agreed, METH_NOARGS, NULL},
	{"_take_group", (PyCFunction)future_take_group, METH_NOARGS, NULL},
	{"_blocks", (PyCFunction)(void (*)(void))future_blocks, METH_FASTCALL, NULL},
	{0},
};

static PyMemberDef members[] = {
	{"_dispatcher", T_OBJECT, offsetof(struct future, dispatcher), READONLY, NULL},
	{0},
};

PyType_Spec future_spec = {
	.name = "tutti._native.Future",
	.basicsize = sizeof(struct future),
	.flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
	.slots = (PyType_Slot[]){{Py_tp_dealloc, future_free},
				 {Py_tp_finalize, future_finalize},
				 {Py_tp_methods, methods},
				 {Py_tp_members, members},
				 {0}},
};
