/* The module itself: its functions and its types. */
#include "bindings/native/native.h"

#include <pthread.h>

PyTypeObject *group_type, *future_type;
PyObject *invalid_error;
unsigned forks;

static void count_fork(void)
{
	forks++;
}

PyObject *refuse_closed(const struct group *world)
{
	PyErr_SetString(invalid_error, world_inherited(world)
					       ? "a forked child cannot use its parent's world"
					       : "the world has been finalized");
	return NULL;
}

static PyMethodDef functions[] = {
	{"init", world_init, METH_VARARGS, NULL},
	{"finalize_at_exit", world_finalize_at_exit, METH_O, NULL},
	{"address", memory_address, METH_O, NULL},
	{"dlpack", memory_dlpack, METH_O, NULL},
	{"copy_strided", memory_copy_strided, METH_VARARGS, NULL},
	{0},
};

static bool add_members(PyObject *module)
{
	return (group_type = (PyTypeObject *)PyType_FromSpec(&group_spec)) &&
	       (future_type = (PyTypeObject *)PyType_FromSpec(&future_spec)) &&
	       PyModule_AddType(module, group_type) == 0 &&
	       PyModule_AddType(module, future_type) == 0 &&
	       PyModule_AddIntConstant(module, "ANY_SOURCE", TUTTI_ANY_SOURCE) == 0 &&
	       PyModule_AddIntConstant(module, "NULL_PEER", TUTTI_NULL_PEER) == 0 &&
	       PyModule_AddIntConstant(module, "NO_COLOR", TUTTI_NO_COLOR) == 0 &&
	       PyModule_AddIntConstant(module, "NO_RANK", TUTTI_NO_RANK) == 0 &&
	       PyModule_AddStringConstant(module, "VERSION", tutti_version()) == 0;
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
	static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tutti._native",
					 .m_size = -1, .m_methods = functions};
	PyObject *errors = PyImport_ImportModule("tutti._errors");

	invalid_error = errors ? PyObject_GetAttrString(errors, "InvalidError") : NULL;
	Py_XDECREF(errors);

	PyObject *module = invalid_error ? PyModule_Create(&definition) : NULL;
	if (module && !add_members(module))
		Py_CLEAR(module);
	pthread_atfork(NULL, NULL, count_fork);
	return module;
}
