/* Implements the copies with AVX2 on x86-64, and with memcpy elsewhere. */
#include "runtime/base/copy.h"

#include "runtime/base/error.h"

#include <stdint.h>
#include <string.h>
#include <unistd.h>

size_t cache_bytes(void)
{
	long bytes = sysconf(_SC_LEVEL3_CACHE_SIZE);

	return bytes > 0 ? (size_t)bytes : 0;
}

#ifdef __x86_64__
#include <immintrin.h>

enum {
	LINE = 64
};

/* Copies the destination's whole cache lines with vectors, and both ends with memcpy.
 *
 * Both loads of a line precede its stores, because a load waits for an earlier store to the same
 * offset in another page (4K aliasing). On Ice Lake that made streaming 20 times slower. */
__attribute__((target("avx2"))) static void copy_lines(char *to, const char *from, size_t bytes,
						       bool streams)
{
	size_t at = -(uintptr_t)to % LINE;

	if (bytes < 2 * (size_t)LINE) {
		memcpy(to, from, bytes);
		return;
	}
	if (at)
		memcpy(to, from, LINE);
	for (; at + LINE <= bytes; at += LINE) {
		__m256i low = _mm256_loadu_si256((const void *)(from + at));
		__m256i high = _mm256_loadu_si256((const void *)(from + at + 32));

		if (streams) {
			_mm256_stream_si256((void *)(to + at), low);
			_mm256_stream_si256((void *)(to + at + 32), high);
		} else {
			_mm256_store_si256((void *)(to + at), low);
			_mm256_store_si256((void *)(to + at + 32), high);
		}
	}
	if (at < bytes)
		memcpy(to + at, from + at, bytes - at);
}
#endif

/* glibc copies these sizes with `rep movsb`. On Zen 3 (family 19h, like Zen 4) that is up to five
 * times slower than a vector loop when the destination lies just past the source within a page. On
 * Zen 5, `rep movsb` is the faster of the two. */
NOINLINE void copy_bulk(void *to, const void *from, size_t bytes)
{
#ifdef __x86_64__
	if (__builtin_cpu_is("amdfam19h") && __builtin_cpu_supports("avx2"))
		copy_lines(to, from, bytes, false);
	else
#endif
		memcpy(to, from, bytes);
}

NOINLINE void copy_streaming(void *to, const void *from, size_t bytes)
{
#ifdef __x86_64__
	if (__builtin_cpu_supports("avx2"))
		copy_lines(to, from, bytes, true);
	else
#endif
		memcpy(to, from, bytes);
}

void copy_fence(void)
{
#ifdef __x86_64__
	_mm_sfence();
#endif
}
