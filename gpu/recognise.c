/* There can be device memory only once the program has loaded the driver, which it may do at any
 * time. The dynamic linker appends each new library to a list, so at first it is enough to watch
 * the link of the entry that was last at init. Once that has changed, each operation asks for the
 * linker's count of changes, and looks through the list when that has moved. dl_iterate_phdr,
 * unlike dlopen, does not wait while another thread runs a library's constructors. */
#include "gpu/recognise.h"

#include "gpu/libraries.h"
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

static const void *const tripped = &tripped;
const void *const volatile *_Atomic backend_tripwire = &tripped;

static atomic_bool loaded;

/* The linker's count of changes at the last look, doubled, plus 1 if the driver was in the list. */
static _Atomic unsigned long long last_look;

struct looks {
	unsigned long long before, now;
};

static int note_driver(struct dl_phdr_info *library, size_t size, void *arg)
{
	unsigned long long changes = library->dlpi_adds + library->dlpi_subs;
	struct looks *looks = arg;

	(void)size;
	if (looks->before / 2 == changes)
		return 1;

	const char *slash = strrchr(library->dlpi_name, '/');
	bool found = slash && strncmp(slash, "/libcuda.so", strlen("/libcuda.so")) == 0;
	looks->now = 2 * changes + found;
	return found;
}

NOINLINE bool backend_listed(void)
{
	if (loaded)
		return true;

	unsigned long long known = last_look;
	struct looks looks = {known, known};
	dl_iterate_phdr(note_driver, &looks);
	if (looks.now != known)
		last_look = looks.now;
	return looks.now % 2;
}

static int note_name(struct dl_phdr_info *library, size_t size, void *name)
{
	(void)size;
	(void)snprintf(name, PATH_MAX, "%s", library->dlpi_name);
	return 0;
}

/* The entry has to stay, so its library is never closed. */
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

/* The list is read after the entry is fixed, so a driver that is not in it comes behind that. */
void backend_watch(void)
{
	struct link_map *last = backend_listed() ? NULL : pin_last_library();

	if (backend_listed())
		backend_present();
	else if (last)
		backend_tripwire = (const void *const volatile *)&last->l_next;
}

bool backend_present(void)
{
	struct error ignored;

	if (!loaded) {
		cuda_load(&ignored);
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

	if (memory && *backend_tripwire && backend_listed() && backend_present())
		recognise(memory, &device, error_last());
	return device;
}
