/* Copies the elements of a strided array to or from contiguous memory, in row-major order. */
#include "bindings/native/native.h"

#include <stdlib.h>
#include <string.h>

enum {
	DIMS_MAX = PyBUF_MAX_NDIM,
	/* Elements of the last dimension that are copied for each row before the next ones are. A
	 * transposed array is then read from few enough cache lines that they stay in the cache. */
	STRIP = 32,
	GIL_BYTES = 1 << 16, /* a larger copy lets other threads run */
};

struct dimension {
	Py_ssize_t length, from, to; /* the last two are strides, in bytes */
};

static inline void copy_row(char *to, const char *from, struct dimension row, size_t size)
{
	for (Py_ssize_t i = 0; i < row.length; i++)
		memcpy(to + i * row.to, from + i * row.from, size);
}

/* With a constant size, the compiler makes each memcpy a move. */
static void copy_elements(char *to, const char *from, struct dimension row, size_t size)
{
	if (row.from == row.to && row.to == (Py_ssize_t)size)
		memcpy(to, from, (size_t)row.length * size);
	else if (size == 8)
		copy_row(to, from, row, 8);
	else if (size == 4)
		copy_row(to, from, row, 4);
	else if (size == 2)
		copy_row(to, from, row, 2);
	else if (size == 1)
		copy_row(to, from, row, 1);
	else
		copy_row(to, from, row, size);
}

/* Copies the last dimension, for every index of the `outer` ones before it. */
static void copy_rows(char *to, const char *from, const struct dimension *dims, int outer,
		      size_t size)
{
	Py_ssize_t index[DIMS_MAX] = {0};

	for (int dim = 0; dim >= 0;) {
		copy_elements(to, from, dims[outer], size);
		for (dim = outer - 1; dim >= 0 && ++index[dim] == dims[dim].length; dim--) {
			index[dim] = 0;
			to -= (dims[dim].length - 1) * dims[dim].to;
			from -= (dims[dim].length - 1) * dims[dim].from;
		}
		if (dim >= 0) {
			to += dims[dim].to;
			from += dims[dim].from;
		}
	}
}

static void copy(char *to, const char *from, struct dimension *dims, int count, size_t size)
{
	struct dimension *last = &dims[count - 1];
	Py_ssize_t length = last->length;
	bool transposed = count > 1 && (labs(last->from) > labs(dims[0].from) ||
					labs(last->to) > labs(dims[0].to));
	Py_ssize_t strip = transposed ? STRIP : length;

	for (Py_ssize_t at = 0; at < length; at += strip) {
		last->length = Py_MIN(strip, length - at);
		copy_rows(to + at * last->to, from + at * last->from, dims, count - 1, size);
	}
}

/* The array has at least one dimension, and at least one element. */
PyObject *memory_copy_strided(PyObject *Py_UNUSED(module), PyObject *args)
{
	unsigned long long array_address, packed_address;
	struct dimension dims[DIMS_MAX];
	PyObject *shape, *strides;
	Py_ssize_t size;
	int packs;

	if (!PyArg_ParseTuple(args, "KOOnKp", &array_address, &shape, &strides, &size,
			      &packed_address, &packs))
		return NULL;

	Py_ssize_t count = PyTuple_Size(shape), bytes = size;
	if (count < 1 || count > DIMS_MAX)
		return PyErr_Format(invalid_error,
				    "a strided array has %zd dimensions; the limit is %d", count,
				    DIMS_MAX);
	for (Py_ssize_t dim = count - 1; dim >= 0; dim--) {
		Py_ssize_t length = PyLong_AsSsize_t(PyTuple_GetItem(shape, dim));
		Py_ssize_t stride = PyLong_AsSsize_t(PyTuple_GetItem(strides, dim));

		dims[dim] =
			(struct dimension){length, packs ? stride : bytes, packs ? bytes : stride};
		bytes *= length;
	}

	char *array = (char *)(uintptr_t)array_address, *packed = (char *)(uintptr_t)packed_address;
	PyThreadState *thread = bytes > GIL_BYTES ? PyEval_SaveThread() : NULL;
	copy(packs ? packed : array, packs ? array : packed, dims, (int)count, (size_t)size);
	if (thread)
		PyEval_RestoreThread(thread);
	Py_RETURN_NONE;
}
