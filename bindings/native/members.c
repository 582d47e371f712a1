/* The calls on a group that return at once: those about its members, and its metrics. */
#include "bindings/native/native.h"

#include <stdlib.h>

static PyObject *none_or_refusal(tutti_status status)
{
	if (status == TUTTI_OK)
		Py_RETURN_NONE;
	return PyErr_Format(invalid_error, "%s", tutti_last_error());
}

PyObject *group_revoke(struct group *self, PyObject *args)
{
	const char *reason;

	if (!PyArg_ParseTuple(args, "y", &reason))
		return NULL;
	if (!world_open(self->world))
		return refuse_closed(self->world);
	return none_or_refusal(tutti_group_revoke(self->handle, reason[0] ? reason : NULL));
}

PyObject *group_evict(struct group *self, PyObject *args)
{
	const char *reason;
	int rank;

	if (!PyArg_ParseTuple(args, "iy", &rank, &reason))
		return NULL;
	if (!world_open(self->world))
		return refuse_closed(self->world);
	return none_or_refusal(tutti_group_evict(self->handle, rank, reason[0] ? reason : NULL));
}

PyObject *group_member_info(struct group *self, PyObject *args)
{
	tutti_member_info member = {.size = sizeof(member)};
	int rank;

	if (!PyArg_ParseTuple(args, "i", &rank))
		return NULL;
	if (!world_open(self->world))
		return refuse_closed(self->world);
	if (tutti_group_member(self->handle, rank, &member) != TUTTI_OK)
		return none_or_refusal(TUTTI_INVALID);
	return Py_BuildValue("iiyy", member.state, member.pid, member.host, member.reason);
}

/* The text may grow between two calls, so this asks until it fits. */
PyObject *group_metrics_text(struct group *self, PyObject *Py_UNUSED(none))
{
	size_t capacity = 0, length;
	char *text = NULL;

	if (!world_open(self->world))
		return refuse_closed(self->world);
	while ((length = tutti_metrics_text(self->handle, text, capacity)) >= capacity) {
		free(text);
		capacity = 2 * length + 1;
		if (!(text = malloc(capacity)))
			return PyErr_NoMemory();
	}

	PyObject *decoded = PyUnicode_DecodeUTF8(text, (Py_ssize_t)length, "replace");
	free(text);
	return decoded;
}
