/* Each range that is tested here is mapped at the moment of the test, so the driver cannot have put
 * device or managed memory in it. The driver's answers are never cached, because a freed address
 * can come back as device memory. Memory that is registered with CUDA is still host memory. */
#include "gpu/cuda/host_ranges.h"

#include "net/heap/heap.h"
#include "runtime/base/error.h"
#include "runtime/base/units.h"

#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* With no stack limit, libc counts all free space below the main thread's stack as stack, although
 * mmap may use it later. The kernel keeps mmap away from at least the top 128 MiB. */
#define STACK_TRUSTED_BYTES (64 * MIB)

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

void host_ranges_find(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, find_ranges);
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

bool host_ranges_contain(const void *memory)
{
	uintptr_t address = (uintptr_t)memory;

	return contains(program_data, address) || is_on_stack(address) ||
	       contains((struct address_range){heap_start, heap_end()}, address) ||
	       heap_is_known(memory);
}
