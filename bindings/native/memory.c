/* What Python cannot tell about another object's memory: its address, and a DLPack capsule. */
#include "bindings/native/native.h"

/* The layouts that DLPack fixes, as far as they are read here. */
struct dl_tensor {
	void *data;
	int32_t device_type, device_id;
	int32_t dims;
	uint8_t code, bits;
	uint16_t lanes;
	int64_t *shape, *strides; /* strides are in elements; NULL means row-major */
	uint64_t byte_offset;
};

struct dl_versioned {
	uint32_t major, minor;
	void *context;
	void (*deleter)(struct dl_versioned *);
	uint64_t flags;
	struct dl_tensor tensor;
};

enum {
	DL_READ_ONLY = 1 << 0,
	DL_COPIED = 1 << 1,
};

/* It holds for as long as the memoryview does. */
PyObject *memory_address(PyObject *Py_UNUSED(module), PyObject *view)
{
	Py_buffer buffer;

	if (PyObject_GetBuffer(view, &buffer, PyBUF_STRIDED_RO) != 0)
		return NULL;

	PyObject *address = PyLong_FromVoidPtr(buffer.buf);
	PyBuffer_Release(&buffer);
	return address;
}

/* A tuple of `count` numbers, each multiplied by `scale`. */
static PyObject *scaled_tuple(const int64_t *numbers, int count, long long scale)
{
	PyObject *tuple = PyTuple_New(count);

	for (int i = 0; tuple && i < count; i++) {
		PyObject *number = PyLong_FromLongLong(numbers[i] * scale);

		if (!number || PyTuple_SetItem(tuple, i, number) != 0)
			Py_CLEAR(tuple);
	}
	return tuple;
}

/* The capsule is only looked at. It keeps the memory alive, and its own destructor frees it. The
 * shape and the strides, which are in bytes, are empty if the tensor is contiguous. */
PyObject *memory_dlpack(PyObject *Py_UNUSED(module), PyObject *capsule)
{
	const struct dl_tensor *tensor;
	bool writable = true, packed = true;
	long long count = 1;

	if (PyCapsule_IsValid(capsule, "dltensor_versioned")) {
		const struct dl_versioned *outer =
			PyCapsule_GetPointer(capsule, "dltensor_versioned");

		if (outer->major != 1)
			return PyErr_Format(PyExc_BufferError, "it has DLPack version %u, not 1",
					    outer->major);
		writable = !(outer->flags & (DL_READ_ONLY | DL_COPIED));
		tensor = &outer->tensor;
	} else if (!(tensor = PyCapsule_GetPointer(capsule, "dltensor"))) {
		return NULL;
	}

	for (int dim = tensor->dims - 1; dim >= 0; dim--) {
		if (tensor->strides && tensor->shape[dim] > 1 && tensor->strides[dim] != count)
			packed = false;
		count *= tensor->shape[dim];
	}

	int dims = packed || count == 0 ? 0 : tensor->dims, size = tensor->bits / 8 * tensor->lanes;
	return Py_BuildValue("KLiiiiNNN",
			     (uintptr_t)tensor->data + (unsigned long long)tensor->byte_offset,
			     count, tensor->lanes, tensor->code, tensor->bits, tensor->device_type,
			     scaled_tuple(tensor->shape, dims, 1),
			     scaled_tuple(tensor->strides, dims, size), PyBool_FromLong(writable));
}
