/* Finds tensors in the file, and checks that they lie within it. */
#include "safetensors.h"

#include "example.h"

#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the file is used without conversion");

struct safetensors safetensors_open(const char *folder)
{
	struct safetensors tensors = {.file = file_map(folder, "model.safetensors")};
	uint64_t length = 0;

	if (tensors.file.size >= sizeof(length))
		memcpy(&length, tensors.file.bytes, sizeof(length));
	if (length > 0 && length <= tensors.file.size - sizeof(length))
		tensors.header = json_loadb(tensors.file.bytes + sizeof(length), length, 0, NULL);
	if (!json_is_object(tensors.header))
		die("%s/model.safetensors has no valid header", folder);
	tensors.start = sizeof(length) + length;
	return tensors;
}

void safetensors_close(struct safetensors *tensors)
{
	json_decref(tensors->header);
	file_unmap(&tensors->file);
}

weight *safetensors_find(const struct safetensors *tensors, const char *name, int rows, int columns)
{
	json_int_t begin, end, bytes = (json_int_t)sizeof(float) * (rows ? rows : 1) * columns;
	json_t *shape,
		*wanted = rows ? json_pack("[ii]", rows, columns) : json_pack("[i]", columns);
	const char *type;

	if (json_unpack(json_object_get(tensors->header, name), "{s:s, s:o, s:[II]}", "dtype",
			&type, "shape", &shape, "data_offsets", &begin, &end))
		die("model.safetensors has no tensor %s", name);
	if (strcmp(type, "F32") != 0 || !json_equal(shape, wanted))
		die("model.safetensors: %s must be F32 with the shape %s", name,
		    json_dumps(wanted, 0));
	if (begin < 0 || end < begin || end - begin != bytes ||
	    (size_t)end > tensors->file.size - tensors->start)
		die("model.safetensors is cut short or damaged at %s", name);
	json_decref(wanted);
	return (weight *)(tensors->file.bytes + tensors->start + begin);
}
