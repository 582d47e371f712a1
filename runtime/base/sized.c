/* Reads and writes structs that begin with their own size. */
#include "runtime/base/sized.h"

#include <string.h>

enum {
	SIZED_MAX = 4096
};

static bool plausible(size_t size)
{
	return size >= sizeof(size_t) && size <= SIZED_MAX && size % sizeof(int) == 0;
}

tutti_status sized_read(void *ours, size_t our_size, const void *theirs, const char *name,
			struct error *error)
{
	memset(ours, 0, our_size);
	if (!theirs)
		return TUTTI_OK;

	size_t size = *(const size_t *)theirs;
	if (!plausible(size))
		return error_set(error, TUTTI_INVALID,
				 "%s->size is %zu; set it to sizeof(tutti_%s), which is %zu", name,
				 size, name, our_size);
	for (size_t i = our_size; i < size; i++)
		if (((const char *)theirs)[i])
			return error_set(error, TUTTI_INVALID,
					 "%s sets a field that Tutti %s does not have", name,
					 tutti_version());
	memcpy(ours, theirs, size < our_size ? size : our_size);
	return TUTTI_OK;
}

tutti_status sized_write(void *theirs, const void *ours, size_t our_size, const char *name,
			 struct error *error)
{
	if (!theirs)
		return error_set(error, TUTTI_INVALID, "%s is NULL", name);

	size_t size = *(const size_t *)theirs;
	if (!plausible(size))
		return error_set(error, TUTTI_INVALID,
				 "%s->size is %zu; set it to the size of the struct, which is %zu",
				 name, size, our_size);
	memset(theirs, 0, size);
	memcpy(theirs, ours, size < our_size ? size : our_size);
	*(size_t *)theirs = size;
	return TUTTI_OK;
}

const char *tutti_version(void)
{
	return TUTTI_VERSION;
}
