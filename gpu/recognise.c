/* There can be device memory only once the program has loaded the driver, which it may do at any
 * time. The dynamic linker appends each new library to a list, so it is enough to watch the last
 * entry's link, and to look through the list when that changes. */
#include "gpu/recognise.h"

#include "coll/backend.h"
#include "gpu/libraries.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

static const void *const tripped = &tripped;
const void *const volatile *_Atomic backend_tripwire = &tripped;

static atomic_bool loaded;

struct survey {
	bool has_driver;
	char last[PATH_MAX];
};

static int note_library(struct dl_phdr_info *library, size_t size, void *arg)
{
	struct survey *survey = arg;
	const char *slash = strrchr(library->dlpi_name, '/');

	(void)size;
	survey->has_driver |= slash && strncmp(slash, "/libcuda.so", strlen("/libcuda.so")) == 0;
	(void)snprintf(survey->last, sizeof(survey->last), "%s", library->dlpi_name);
	return 0;
}

/* The entry has to stay, so its library is never closed. */
static struct link_map *pin(const char *name)
{
	void *handle = dlopen(*name ? name : NULL, RTLD_LAZY | RTLD_NOLOAD);
	struct link_map *entry = NULL;

	if (handle)
		dlinfo(handle, RTLD_DI_LINKMAP, &entry);
	return entry;
}

bool backend_present(void)
{
	struct survey survey;
	struct error ignored;

	if (loaded)
		return true;
	survey.has_driver = false;
	dl_iterate_phdr(note_library, &survey);

	/* The driver may have come in between, so the list is read again once the entry is fixed.
	 */
	struct link_map *last = survey.has_driver ? NULL : pin(survey.last);
	if (last)
		dl_iterate_phdr(note_library, &survey);
	if (survey.has_driver) {
		cuda_load(&ignored);
		loaded = cuda.cuPointerGetAttributes != NULL;
	} else if (last) {
		backend_tripwire = (const void *const volatile *)&last->l_next;
	}
	return loaded;
}

bool backend_loaded(void)
{
	return loaded;
}

static bool host_can_read(const void *memory)
{
	char byte;
	struct iovec to = {&byte, 1}, from = {(void *)memory, 1};

	return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == 1;
}

bool recognise(const void *memory, int *device, struct error *error)
{
	CUpointer_attribute questions[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
					   CU_POINTER_ATTRIBUTE_IS_MANAGED,
					   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
	unsigned type = 0, managed = 0;
	int ordinal = 0;
	void *answers[] = {&type, &managed, &ordinal};
	CUresult result = cuda.cuPointerGetAttributes(LENGTH(questions), questions, answers,
						      (uintptr_t)memory);

	*device = TUTTI_NO_DEVICE;
	if (result == CUDA_SUCCESS && (type == CU_MEMORYTYPE_DEVICE || managed))
		*device = MAX(ordinal, 0);
	return result == CUDA_SUCCESS || result == CUDA_ERROR_NOT_INITIALIZED ||
	       result == CUDA_ERROR_STUB_LIBRARY || result == CUDA_ERROR_NO_DEVICE ||
	       host_can_read(memory) || cuda_succeeded(result, "cuPointerGetAttributes", error);
}

int tutti_device_of(const void *memory)
{
	int device = TUTTI_NO_DEVICE;

	if (memory && backend_suspected() && backend_present())
		recognise(memory, &device, error_last());
	return device;
}
