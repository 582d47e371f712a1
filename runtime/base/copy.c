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

#define AVX2 __attribute__((target("avx2")))

enum {
	LINE = 64
};

/* Copies the destination's whole cache lines with `copy_line`, and both ends with memcpy. */
static inline __attribute__((always_inline)) void by_lines(void (*copy_line)(char *, const char *),
							   char *to, const char *from, size_t bytes)
{
	size_t at = -(uintptr_t)to % LINE;

	if (bytes < 2 * (size_t)LINE) {
		memcpy(to, from, bytes);
		return;
	}
	if (at)
		memcpy(to, from, LINE);
	for (; at + LINE <= bytes; at += LINE)
		copy_line(to + at, from + at);
	if (at < bytes)
		memcpy(to + at, from + at, bytes - at);
}

static inline AVX2 void store_line(char *to, const char *from)
{
	__m256i low = _mm256_loadu_si256((const void *)from);
	__m256i high = _mm256_loadu_si256((const void *)(from + 32));

	_mm256_store_si256((void *)to, low);
	_mm256_store_si256((void *)(to + 32), high);
}

/* Both loads precede the stores, because a load waits for an earlier store to the same offset in
 * another page (4K aliasing). On Ice Lake that made streaming 20 times slower. */
static inline AVX2 void stream_line(char *to, const char *from)
{
	__m256i low = _mm256_loadu_si256((const void *)from);
	__m256i high = _mm256_loadu_si256((const void *)(from + 32));

	_mm256_stream_si256((void *)to, low);
	_mm256_stream_si256((void *)(to + 32), high);
}

static AVX2 void copy_vectors(void *to, const void *from, size_t bytes)
{
	by_lines(store_line, to, from, bytes);
}

static AVX2 void stream_vectors(void *to, const void *from, size_t bytes)
{
	by_lines(stream_line, to, from, bytes);
}

/* glibc copies these sizes with `rep movsb`. On Zen 3 (family 19h, like Zen 4) that is up to five
 * times slower than a vector loop when the destination lies just past the source within a page. On
 * Zen 5, `rep movsb` is the faster of the two. */
NOINLINE void copy_bulk(void *to, const void *from, size_t bytes)
{
	if (__builtin_cpu_is("amdfam19h") && __builtin_cpu_supports("avx2"))
		copy_vectors(to, from, bytes);
	else
		memcpy(to, from, bytes);
}

NOINLINE void copy_streaming(void *to, const void *from, size_t bytes)
{
	if (__builtin_cpu_supports("avx2"))
		stream_vectors(to, from, bytes);
	else
		memcpy(to, from, bytes);
}

void copy_fence(void)
{
	_mm_sfence();
}

#else

void copy_bulk(void *to, const void *from, size_t bytes)
{
	memcpy(to, from, bytes);
}

void copy_streaming(void *to, const void *from, size_t bytes)
{
	memcpy(to, from, bytes);
}

void copy_fence(void)
{
}

#endif
