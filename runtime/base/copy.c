/* The copies, for x86-64 and for the rest. */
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

/* Has `copy_line` do the whole lines of the destination. */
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

/* Both loads come first. A load waits for an earlier store to the same place in another page, and
 * on Ice Lake a line with such waits between its parts took 20 times as long to stream. */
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

/* glibc copies such sizes with `rep movsb`. On Zen 3, whose family Zen 4 shares, that is up to five
 * times slower than a loop when the destination lies just past the source within a page. Zen 5
 * fills a distant core's lines twice as fast with it. */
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
