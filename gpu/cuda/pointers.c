/* Device memory can exist only after the program has loaded the CUDA driver, which it may do at any
 * time. The dynamic linker appends each new library to a list. So driver_hint points at the
 * `l_next` pointer of the library that was last at init: while that is NULL, nothing new has been
 * loaded.
 *
 * After that, each operation reads the linker's count of loads and unloads, and scans the list if
 * the count has changed. The scan uses dl_iterate_phdr because, unlike dlopen, it does not wait
 * while another thread runs a library's constructors. */
#include "gpu/cuda/pointers.h"

#include "gpu/cuda/host_ranges.h"
#include "gpu/cuda/libraries.h"
#include "runtime/base/list.h"
#include "runtime/base/span.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <tutti/device.h>
#include <unistd.h>

static const void *const nonnull = &nonnull;
const void *const volatile *_Atomic driver_hint = &nonnull;

static atomic_bool loaded;

/* Twice the linker's count of changes at the last scan, plus 1 if the driver was in the list. */
static _Atomic unsigned long long last_scan;

struct scans {
	unsigned long long before, now;
};

static int note_driver(struct dl_phdr_info *library, size_t size, void *arg)
{
	unsigned long long changes = library->dlpi_adds + library->dlpi_subs;
	struct scans *scans = arg;

	(void)size;
	if (scans->before / 2 == changes)
		return 1;

	const char *slash = strrchr(library->dlpi_name, '/');
	bool found = slash && strncmp(slash, "/libcuda.so", strlen("/libcuda.so")) == 0;
	scans->now = 2 * changes + found;
	return found;
}

NOINLINE static bool driver_listed(void)
{
	unsigned long long known = last_scan;
	struct scans scans = {known, known};
	dl_iterate_phdr(note_driver, &scans);
	if (scans.now != known)
		last_scan = scans.now;
	return scans.now % 2;
}

static int note_name(struct dl_phdr_info *library, size_t size, void *name)
{
	(void)size;
	(void)snprintf(name, PATH_MAX, "%s", library->dlpi_name);
	return 0;
}

/* Returns the last entry in the linker's list. Its library is never closed, so the entry stays
 * valid. */
static struct link_map *pin_last_library(void)
{
	struct link_map *entry = NULL;
	char name[PATH_MAX] = "";

	dl_iterate_phdr(note_name, name);

	void *handle = dlopen(*name ? name : NULL, RTLD_LAZY | RTLD_NOLOAD);
	if (handle)
		dlinfo(handle, RTLD_DI_LINKMAP, &entry);
	return entry;
}

/* The list is scanned again after `last` is chosen, so a driver that is not found then can only be
 * loaded behind `last`. */
void driver_watch(void)
{
	struct link_map *last = driver_listed() ? NULL : pin_last_library();

	if (!driver_present() && !driver_listed() && last)
		driver_hint = (const void *const volatile *)&last->l_next;
}

bool driver_present(void)
{
	if (!loaded && driver_listed()) {
		struct error ignored;

		library_load(&cuda_library, &ignored);
		host_ranges_find();
		loaded = cuda.cuPointerGetAttributes != NULL;
	}
	return loaded;
}

static bool host_can_read(const void *memory)
{
	char byte;
	struct iovec to = {&byte, 1}, from = {(void *)memory, 1};

	return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == 1;
}

bool pointer_device(const void *memory, int *device, struct error *error)
{
	*device = TUTTI_NO_DEVICE;
	if (host_ranges_contain(memory))
		return true;

	CUpointer_attribute questions[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
					   CU_POINTER_ATTRIBUTE_IS_MANAGED,
					   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
	unsigned type = 0, managed = 0;
	int ordinal = 0;
	void *answers[] = {&type, &managed, &ordinal};
	CUresult result = cuda.cuPointerGetAttributes(LENGTH(questions), questions, answers,
						      (uintptr_t)memory);

	if (result == CUDA_SUCCESS && (type == CU_MEMORYTYPE_DEVICE || managed))
		*device = MAX(ordinal, 0);
	return result == CUDA_SUCCESS || result == CUDA_ERROR_NOT_INITIALIZED ||
	       result == CUDA_ERROR_STUB_LIBRARY || result == CUDA_ERROR_NO_DEVICE ||
	       host_can_read(memory) || cuda_succeeded(result, "cuPointerGetAttributes", error);
}

bool pointer_is_host(const void *memory)
{
	struct error ignored;
	int device;

	return host_ranges_contain(memory) ||
	       (pointer_device(memory, &device, &ignored) && device == TUTTI_NO_DEVICE);
}

int tutti_device_of(const void *memory)
{
	int device = TUTTI_NO_DEVICE;

	if (memory && *driver_hint && driver_present())
		pointer_device(memory, &device, error_last());
	return device;
}
