/* The fast path for the common call: contiguous buffers of one built-in type, in even blocks, and
 * no option but a timeout. It starts such a call straight from the method's arguments, since the
 * checks in Python take several times as long as a small operation.
 *
 * It refuses nothing. Whatever it does not recognize as valid is left to the Python package. */
#include "bindings/native/call.h"

#include <math.h>
#include <string.h>

#define LONGEST_SECONDS 1e9 /* as in tutti/_options.py */

enum parameter {
	NONE,
	DATA,
	OUT,
	PEER,
	TAG,
	ROOT,
	OP,
	TIMEOUT,
	PARAMETERS
};

static const char *const keywords[PARAMETERS] = {
	[DATA] = "data", [OUT] = "out", [PEER] = "peer",       [TAG] = "tag",
	[ROOT] = "root", [OP] = "op",   [TIMEOUT] = "timeout",
};

struct method {
	enum parameter positional[2], keyword_only[2];
	bool in_place;            /* without `out`, the result goes to `data` */
	bool data_cut, out_cut;   /* the buffer has a block for each rank */
	enum parameter root_only; /* the buffer that the other ranks do not use */
};

static const struct method methods[] = {
	[TUTTI_KIND_BARRIER] = {.positional = {NONE}},
	[TUTTI_KIND_ALLREDUCE] = {{DATA, OUT}, {OP}, .in_place = true},
	[TUTTI_KIND_REDUCE] = {{DATA, OUT}, {OP, ROOT}, .in_place = true, .root_only = OUT},
	[TUTTI_KIND_SCAN] = {{DATA, OUT}, {OP}, .in_place = true},
	[TUTTI_KIND_EXSCAN] = {{DATA, OUT}, {OP}, .in_place = true},
	[TUTTI_KIND_BROADCAST] = {{DATA}, {ROOT}, .in_place = true},
	[TUTTI_KIND_ALLGATHER] = {{DATA, OUT}, .out_cut = true},
	[TUTTI_KIND_GATHER] = {{DATA, OUT}, {ROOT}, .out_cut = true, .root_only = OUT},
	[TUTTI_KIND_SCATTER] = {{DATA, OUT}, {ROOT}, .data_cut = true, .root_only = DATA},
	[TUTTI_KIND_REDUCE_SCATTER] = {{DATA, OUT}, {OP}, .data_cut = true},
	[TUTTI_KIND_ALLTOALL] = {{DATA, OUT}, .data_cut = true, .out_cut = true},
	[TUTTI_KIND_SEND] = {{DATA, PEER}, .keyword_only = {TAG}},
	[TUTTI_KIND_RECV] = {{OUT, PEER}, .keyword_only = {TAG}},
};

static bool takes(const struct method *method, enum parameter parameter)
{
	return parameter == TIMEOUT || parameter == method->positional[0] ||
	       parameter == method->positional[1] || parameter == method->keyword_only[0] ||
	       parameter == method->keyword_only[1];
}

static enum parameter find_keyword(const struct method *method, PyObject *keyword)
{
	for (enum parameter at = PARAMETERS - 1; at > NONE; at--)
		if (takes(method, at) &&
		    PyUnicode_CompareWithASCIIString(keyword, keywords[at]) == 0)
			return at;
	return NONE;
}

/* Sorts the arguments into `given`, as borrowed references. */
static bool bind(const struct method *method, PyObject *args, PyObject *kwargs, PyObject **given)
{
	Py_ssize_t count = PyTuple_Size(args), place = 0;
	PyObject *keyword, *value;

	if (count > 2)
		return false;
	for (Py_ssize_t i = 0; i < count; i++)
		given[method->positional[i]] = PyTuple_GetItem(args, i);
	while (PyDict_Next(kwargs, &place, &keyword, &value)) {
		enum parameter parameter = find_keyword(method, keyword);

		if (given[parameter])
			return false;
		given[parameter] = value;
	}
	return !given[NONE];
}

static bool read_rank(PyObject *given, int size, int *rank)
{
	long number = PyLong_CheckExact(given) ? PyLong_AsLong(given) : -1;

	*rank = (int)number;
	return number >= 0 && number < size;
}

static bool read_peer(PyObject *given, int size, int *peer)
{
	return read_rank(given, size, peer) ||
	       (PyLong_CheckExact(given) && PyLong_AsLong(given) == TUTTI_NULL_PEER);
}

static bool read_tag(PyObject *given, unsigned long long *tag)
{
	return PyLong_CheckExact(given) && (*tag = PyLong_AsUnsignedLongLong(given)) != ULLONG_MAX;
}

static bool read_op(PyObject *given, int *op)
{
	for (*op = TUTTI_SUM; PyUnicode_CheckExact(given) && *op <= TUTTI_BXOR; ++*op)
		if (PyUnicode_CompareWithASCIIString(given, tutti_op_name(*op)) == 0)
			return true;
	return false;
}

static bool read_timeout(PyObject *given, int64_t *ms)
{
	double seconds =
		PyFloat_CheckExact(given) || PyLong_CheckExact(given) ? PyFloat_AsDouble(given) : 0;

	if (!(seconds > 0 && seconds < LONGEST_SECONDS))
		return false;
	*ms = (int64_t)ceil(seconds * 1000);
	return true;
}

static bool read_numbers(struct call *call, PyObject *const *given, int size)
{
	if (given[PEER] && given[PEER] != Py_None) {
		if (!read_peer(given[PEER], size, &call->rank))
			return false;
	} else if (call->kind == TUTTI_KIND_SEND) {
		return false;
	} else if (call->kind == TUTTI_KIND_RECV) {
		call->rank = TUTTI_ANY_SOURCE;
	}
	call->has_options = given[TIMEOUT];
	return (!given[ROOT] || read_rank(given[ROOT], size, &call->rank)) &&
	       (!given[TAG] || read_tag(given[TAG], &call->tag)) &&
	       (!given[OP] || read_op(given[OP], &call->op)) &&
	       (!given[TIMEOUT] || read_timeout(given[TIMEOUT], &call->options.timeout_ms));
}

/* The tutti_type of a view's elements, or -1. */
static int type_of(const Py_buffer *view)
{
	static const char codes[] = "efdbBhHiIlLqQ?";
	static const tutti_type types[] = {TUTTI_F16, TUTTI_F32, TUTTI_F64, TUTTI_I8,  TUTTI_U8,
					   TUTTI_I16, TUTTI_U16, TUTTI_I32, TUTTI_U32, TUTTI_I64,
					   TUTTI_U64, TUTTI_I64, TUTTI_U64, TUTTI_BOOL};
	const char *format = view->format;
	const char *code = format && format[0] && !format[1] ? strchr(codes, format[0]) : NULL;

	if (!code || tutti_type_size(types[code - codes]) != (size_t)view->itemsize)
		return -1;
	return (int)types[code - codes];
}

/* Takes a view of a buffer of `blocks` blocks. The first buffer sets the call's type and count, and
 * the second must agree. A read-only view without dimensions is a NumPy scalar. */
static bool open_view(struct call *call, Py_buffer *view, PyObject *given, bool written, int blocks)
{
	int flags = PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | (written ? PyBUF_WRITABLE : 0);

	if (!given || !PyObject_CheckBuffer(given) || PyObject_GetBuffer(given, view, flags) != 0)
		return false;

	int type = type_of(view);
	if (type < 0 || (view->readonly && !view->ndim))
		return false;

	Py_ssize_t block_bytes = view->itemsize * blocks, count = view->len / block_bytes;
	if (call->count < 0) {
		call->type = type;
		call->count = count;
	}
	return call->type == type && call->count * block_bytes == view->len;
}

static bool open_views(struct call *call, const struct method *method, PyObject *const *given,
		       const tutti_group *group, Py_buffer *views)
{
	bool is_root = call->rank == tutti_rank(group);
	enum parameter unused = is_root ? NONE : method->root_only;
	bool reads = takes(method, DATA) && unused != DATA;
	bool writes = (takes(method, OUT) || method->in_place) && unused != OUT;
	bool in_place = writes && method->in_place && (!given[OUT] || given[OUT] == Py_None);
	bool only_sends = call->kind == TUTTI_KIND_BROADCAST && is_root;
	int size = tutti_size(group);

	call->count = -1;
	if (reads && !open_view(call, &views[0], given[DATA], in_place && !only_sends,
				method->data_cut ? size : 1))
		return false;
	if (writes && !in_place &&
	    !open_view(call, &views[1], given[OUT], true, method->out_cut ? size : 1))
		return false;
	call->in = (uintptr_t)views[0].buf;
	call->out = (uintptr_t)views[in_place ? 0 : 1].buf;
	return true;
}

/* Takes the future's class, the dispatcher, the kind, and the method's args and kwargs. Returns
 * None if the call is not plain. */
PyObject *group_post_plain(struct group *self, PyObject *const *args, Py_ssize_t Py_UNUSED(count))
{
	struct call call = {.kind = (int)PyLong_AsLong(args[2]),
			    .options.size = sizeof(call.options)};
	const struct method *method = &methods[call.kind];
	PyObject *given[PARAMETERS] = {0};
	struct future *future = future_new(args[0], self->world, args[1]);

	/* An exporter may run Python code, during which another thread may finalize the world. */
	if (future && world_open(self->world) && bind(method, args[3], args[4], given) &&
	    read_numbers(&call, given, tutti_size(self->handle)) &&
	    open_views(&call, method, given, self->handle, future->views) &&
	    world_open(self->world)) {
		future->handle = call_start(self->handle, &call, future);
		return (PyObject *)future;
	}
	PyErr_Clear();
	Py_XDECREF((PyObject *)future);
	Py_RETURN_NONE;
}
