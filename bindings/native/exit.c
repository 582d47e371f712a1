/* Finalizing a world after the interpreter has gone, when the exit status is known at last. */
#include "bindings/native/native.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static pid_t exiting_process;

/* A process that has failed must not wait for its peers, and they see it as lost. */
static void finalize_on_success(int status, void *world)
{
	if (status == 0 && getpid() == exiting_process && tutti_finalize(world) != TUTTI_OK)
		(void)fprintf(stderr, "tutti: %s\n", tutti_last_error());
}

/* The caller keeps the buffers of the world's pending operations for good. */
PyObject *world_finalize_at_exit(PyObject *Py_UNUSED(module), PyObject *address)
{
	tutti_group *world = PyLong_AsVoidPtr(address);

	if (PyErr_Occurred())
		return NULL;
	exiting_process = getpid();
	if (world && on_exit(finalize_on_success, world) != 0)
		return PyErr_NoMemory();
	Py_RETURN_NONE;
}
