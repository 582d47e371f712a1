/* Device memory can exist only after the program has loaded the CUDA driver, which it may do at any
 * time. The dynamic linker appends each new library to a list. So driver_hint points at the
 * `l_next` pointer of the library that was last at init: while that is NULL, nothing new has been
 * loaded.
 *
 * After that, each operation reads the linker's count of loads and unloads, and scans the list if
 * the count has changed. The scan uses dl_iterate_phdr because, unlike dlopen, it does not wait
 * while another thread runs a library's constructors. */
#include "gpu/cuda/pointers.h"

#include "gpu/cuda/libraries.h"
#include "net/heap/heap.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <tutti/device.h>
#include <unistd.h>

/* With no stack limit, libc counts all free space below the main thread's stack as stack, although
 * mmap may use it later. The kernel keeps mmap away from at least the top 128 MiB. */
#define STACK_TRUSTED_BYTES (64 * MIB)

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

struct address_range {
	uintptr_t start, end;
};

static struct address_range program_data;
static uintptr_t heap_start = UINTPTR_MAX;

static bool contains(struct address_range range, uintptr_t address)
{
	return range.start <= address && address < range.end;
}

/* The first object is the program, and its last loadable segment holds its data and bss. */
static int find_program_data(struct dl_phdr_info *program, size_t size, void *arg)
{
	(void)size, (void)arg;
	for (int i = 0; i < program->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &program->dlpi_phdr[i];
		uintptr_t start = program->dlpi_addr + segment->p_vaddr;

		if (segment->p_type == PT_LOAD)
			program_data = (struct address_range){start, start + segment->p_memsz};
	}
	return 1;
}

static void find_ranges(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[256];

	while (maps && heap_start == UINTPTR_MAX && fgets(line, sizeof(line), maps))
		if (strstr(line, "  [heap]\n"))
			heap_start = strtoul(line, NULL, 16);
	if (maps)
		(void)fclose(maps);
	if (heap_start == UINTPTR_MAX) /* an empty heap is not listed, and starts at the break */
		heap_start = (uintptr_t)sbrk(0);
	dl_iterate_phdr(find_program_data, NULL);
}

/* If the stack cannot be found, the range is empty and ends at 1, so that it is not tried again. */
COLD static struct address_range find_stack(void)
{
	pthread_attr_t attributes;
	void *base;
	size_t bytes;

	if (pthread_getattr_np(pthread_self(), &attributes))
		return (struct address_range){1, 1};
	pthread_attr_getstack(&attributes, &base, &bytes);
	pthread_attr_destroy(&attributes);

	uintptr_t end = (uintptr_t)base + bytes;
	return (struct address_range){end - MIN(bytes, STACK_TRUSTED_BYTES), end};
}

/* Only the frames above this one count, and none if the thread is on a coroutine's own stack. */
static bool is_on_stack(uintptr_t address)
{
	static _Thread_local struct address_range known;
	struct address_range stack = known;
	uintptr_t frame = (uintptr_t)__builtin_frame_address(0);

	if (!stack.end)
		stack = known = find_stack();
	return contains(stack, frame) && frame <= address && address < stack.end;
}

/* The heap can shrink, so its end is read each time. glibc answers without a system call. */
static uintptr_t heap_end(void)
{
	uintptr_t end = (uintptr_t)sbrk(0);

	return end == UINTPTR_MAX ? 0 : end;
}

/* Recognises common kinds of host memory in a few nanoseconds: the calling thread's stack, the
 * program's data and bss, the brk heap and, as a rule, the first MiB of an allocation of
 * tutti_alloc. False means that only the driver can tell.
 *
 * Each of these ranges is mapped at the moment of the test, so the driver cannot have put device or
 * managed memory in it. The driver's answers are never cached, because a freed address can come
 * back as device memory. Memory that is registered with CUDA is still host memory. */
static bool host_ranges_contain(const void *memory)
{
	uintptr_t address = (uintptr_t)memory;

	return contains(program_data, address) || is_on_stack(address) ||
	       contains((struct address_range){heap_start, heap_end()}, address) ||
	       heap_is_known(memory);
}

bool driver_present(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (!loaded && driver_listed()) {
		struct error ignored;

		library_load(&cuda_library, &ignored);
		pthread_once(&once, find_ranges);
		loaded = cuda.cuCtxGetDevice != NULL;
	}
	return loaded;
}

static bool host_can_read(const void *memory)
{
	char byte;
	struct iovec to = {&byte, 1}, from = {(void *)memory, 1};

	return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == 1;
}

bool pointer_is_known_host(const void *memory)
{
	return !memory || host_ranges_contain(memory);
}

/* Every device can use managed memory, whichever of them it was allocated on. A thread without a
 * context leaves *device as it is. */
static void prefer_current_device(int *device)
{
	CUdevice current;

	if (cuda.cuCtxGetDevice(&current) == CUDA_SUCCESS)
		*device = current;
}

bool pointer_device(const void *memory, int *device, struct error *error)
{
	*device = TUTTI_NO_DEVICE;
	if (pointer_is_known_host(memory))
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
	if (result == CUDA_SUCCESS && managed)
		prefer_current_device(device);
	return result == CUDA_SUCCESS || result == CUDA_ERROR_NOT_INITIALIZED ||
	       result == CUDA_ERROR_STUB_LIBRARY || result == CUDA_ERROR_NO_DEVICE ||
	       host_can_read(memory) || cuda_succeeded(result, "cuPointerGetAttributes", error);
}

bool pointer_is_host(const void *memory)
{
	int device;

	return pointer_device(memory, &device, NULL) && device == TUTTI_NO_DEVICE;
}

int tutti_device_of(const void *memory)
{
	int device = TUTTI_NO_DEVICE;

	if (memory && *driver_hint && driver_present())
		pointer_device(memory, &device, error_last());
	return device;
}
