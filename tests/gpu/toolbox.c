/* The toolbox of device.h. */
#include "tests/gpu/cases.h"

#include <cublas_v2.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define TEXT(number) QUOTED(number)
#define BLAS "libcublas.so." TEXT(CUBLAS_VER_MAJOR)

enum {
	COUNT = 20001
};

static void on_another_thread(void *(*run)(void *), void *arg)
{
	pthread_t thread;

	CHECK_EQ(pthread_create(&thread, NULL, run, arg), 0);
	CHECK_EQ(pthread_join(thread, NULL), 0);
}

static void *check_defaults(void *arg)
{
	void *stream;
	int device;

	CHECK_OK(tutti_device_get(&device));
	CHECK_OK(tutti_stream_get(&stream));
	CHECK(device == 0 && stream == TUTTI_LEGACY_STREAM);
	return arg;
}

static void *use_everything(void *arg)
{
	void *memory, *handle;

	CHECK(tutti_device_count() > 0);
	CHECK_OK(tutti_pinned_alloc(100, &memory));
	CHECK_OK(tutti_stream_spin(NULL, 100));
	CHECK_OK(tutti_random_seed_from_entropy(TUTTI_ALL_DEVICES));
	CHECK_OK(tutti_blas_handle(&handle));
	CHECK_OK(tutti_pinned_free(memory, NULL));
	CHECK_OK(tutti_device_synchronize());
	return arg;
}

CASE(toolbox, many_threads_may_be_the_first, 1, NO_CUDA)
{
	pthread_t threads[6];

	for (int i = 0; i < 6; i++)
		CHECK_EQ(pthread_create(&threads[i], NULL, use_everything, NULL), 0);
	for (int i = 0; i < 6; i++)
		CHECK_EQ(pthread_join(threads[i], NULL), 0);
}

CASE(toolbox, each_thread_has_its_device_and_stream, 1)
{
	int last = tutti_device_count() - 1, device;
	CUstream own;
	void *stream;

	CHECK(tutti_device_name(last) && tutti_device_has_half(last));
	CHECK(!tutti_device_name(last + 1) && !tutti_device_has_half(-1));
	CHECK_STATUS(tutti_device_set(last + 1), TUTTI_INVALID);
	CHECK_STATUS(tutti_device_get(NULL), TUTTI_INVALID);
	CHECK_OK(tutti_device_set(last));
	CU(cuCtxGetDevice, &device);
	CHECK_EQ(device, last);
	CHECK_OK(tutti_stream_set(own = stream_new()));
	CHECK_OK(tutti_device_get(&device));
	CHECK_OK(tutti_stream_get(&stream));
	CHECK(device == last && stream == own);
	on_another_thread(check_defaults, NULL);
	if (last > 0) {
		CHECK_OK(tutti_device_set(0));
		CHECK_STATUS(tutti_stream_set(own), TUTTI_INVALID);
	} else {
		CHECK_OK(tutti_stream_set(NULL));
	}
	check_defaults(NULL);
}

/* No device runs at 4 GHz. */
CASE(toolbox, the_kernel_spins_for_its_cycles, 1)
{
	CUstream stream = stream_new();

	CHECK_OK(tutti_stream_spin(stream, 0));

	int64_t start = now_ms();
	CHECK_OK(tutti_stream_spin(stream, 100000000));
	CHECK_OK(tutti_device_synchronize());
	CHECK(now_ms() - start >= 25);
	CU(cuStreamQuery, stream);
}

CASE(toolbox, pinned_memory_is_cached_until_its_stream_is_done, 1)
{
	void *first, *second, *again;

	CHECK_OK(tutti_pinned_alloc(MIB, &first));
	CHECK_OK(tutti_pinned_alloc(MIB, &second));
	CHECK_EQ(tutti_device_of(memset(first, 1, MIB)), TUTTI_NO_DEVICE);
	CHECK_OK(tutti_pinned_free(second, NULL));
	CHECK_OK(tutti_device_synchronize());

	struct held held = hold_stream();
	CHECK_OK(tutti_pinned_free(first, held.stream));
	CHECK_OK(tutti_pinned_alloc(MIB, &again));
	CHECK(again == second);
	hold_open(held);
	CHECK_OK(tutti_device_synchronize());
	CHECK_OK(tutti_pinned_alloc(MIB - 1, &again));
	CHECK(again == first);
	CHECK_EQ(tutti_pinned_bytes(), 2 * MIB);

	CHECK_OK(tutti_pinned_free(first, NULL));
	CHECK_STATUS(tutti_pinned_free(first, NULL), TUTTI_INVALID);
	CHECK_OK(tutti_pinned_free(NULL, NULL));
	CHECK_STATUS(tutti_pinned_alloc(SIZE_MAX, &again), TUTTI_INVALID);
	CHECK_STATUS(tutti_pinned_alloc(1, NULL), TUTTI_INVALID);
}

CASE(toolbox, a_lock_holds_off_frees, 1)
{
	void *memory;

	CHECK_OK(tutti_pinned_lock());
	CHECK_OK(tutti_pinned_lock());
	CHECK_OK(tutti_pinned_alloc(0, &memory));
	CHECK_OK(tutti_pinned_free(memory, NULL));
	CHECK_OK(tutti_device_synchronize());
	for (int locks = 2; locks > 0; locks--) {
		CHECK_OK(tutti_pinned_trim());
		CHECK(tutti_pinned_bytes() > 0);
		CHECK_OK(tutti_pinned_unlock());
	}
	CHECK_OK(tutti_pinned_trim());
	CHECK_EQ(tutti_pinned_bytes(), 0);
	CHECK_STATUS(tutti_pinned_unlock(), TUTTI_INVALID);
}

static void *get_handle(void *handle)
{
	CHECK_OK(tutti_blas_handle(handle));
	return NULL;
}

CASE(toolbox, the_blas_handle_follows_the_current_stream, 1)
{
	float values[2] = {1, 2}, *on_device = device_alloc(sizeof(values)), three = 3;
	CUstream stream = stream_new(), bound;
	void *handle, *again, *others;

	copy_now(on_device, values, sizeof(values));
	CHECK_OK(tutti_blas_handle(&handle));
	CHECK_OK(tutti_stream_set(stream));
	CHECK_OK(tutti_blas_handle(&again));
	on_another_thread(get_handle, &others);
	CHECK(again == handle && others != handle);
	CHECK_EQ(FROM(BLAS, cublasGetStream)(handle, &bound), 0);
	CHECK(bound == stream);
	CHECK_EQ(FROM(BLAS, cublasSscal)(handle, 2, &three, on_device, 1), 0);
	CHECK_OK(tutti_stream_synchronize(NULL));
	copy_now(values, on_device, sizeof(values));
	CHECK(values[0] == 3 && values[1] == 6);
}

static void draw_bits(uint32_t *host, size_t count)
{
	uint32_t *on_device = device_alloc(count * sizeof(*host));

	CHECK_OK(tutti_random_bits(on_device, count, NULL));
	copy_now(host, on_device, count * sizeof(*host));
	device_free(on_device);
}

CASE(toolbox, seeds_give_the_known_bits_of_philox, 1)
{
	static const uint32_t known[] = {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8};
	uint64_t first, second;
	uint32_t bits[4];

	CHECK_OK(tutti_random_seed(TUTTI_ALL_DEVICES, 0));
	for (int device = 0; device < tutti_device_count() && device < 2; device++) {
		CHECK_OK(tutti_device_set(device));
		draw_bits(bits, 4);
		CHECK(memcmp(bits, known, sizeof(known)) == 0);
		draw_bits(bits, 4);
		CHECK(memcmp(bits, known, sizeof(known)) != 0);
	}
	CHECK_OK(tutti_random_seed(0, 77));
	CHECK_OK(tutti_random_initial_seed(0, &first));
	CHECK_EQ(first, 77);
	CHECK_OK(tutti_random_seed_from_entropy(TUTTI_CURRENT_DEVICE));
	CHECK_OK(tutti_random_initial_seed(TUTTI_CURRENT_DEVICE, &first));
	CHECK_OK(tutti_random_seed_from_entropy(TUTTI_CURRENT_DEVICE));
	CHECK_OK(tutti_random_initial_seed(TUTTI_CURRENT_DEVICE, &second));
	CHECK(first != second);
	CHECK_STATUS(tutti_random_initial_seed(TUTTI_ALL_DEVICES, &first), TUTTI_INVALID);
}

CASE(toolbox, each_fill_goes_on_where_the_last_ended, 1)
{
	static const size_t counts[] = {4, 8, 1000, 300000, 12};
	static uint32_t whole[301024], part[300000];
	size_t at = 0;

	CHECK_OK(tutti_random_seed(0, 5));
	draw_bits(whole, sizeof(whole) / sizeof(*whole));
	CHECK_OK(tutti_random_seed(0, 5));
	for (size_t i = 0; i < sizeof(counts) / sizeof(*counts); at += counts[i++]) {
		draw_bits(part, counts[i]);
		CHECK_THAT(memcmp(part, whole + at, counts[i] * sizeof(*part)) == 0,
			   "the words from %zu on differ", at);
	}
}

CASE(toolbox, a_saved_state_repeats_what_followed_it, 1)
{
	static const unsigned char format[] = {'T', 'R', 'N', 'G', 1, 0, 0, 0, 2, 1, 0, 0,
					       0,   0,   0,   0,   8, 0, 0, 0, 0, 0, 0, 0};
	unsigned char state[TUTTI_RANDOM_STATE_BYTES];
	uint32_t first[5], second[5];

	CHECK_OK(tutti_random_seed(0, 0x102));
	draw_bits(first, 5);
	CHECK_OK(tutti_random_save(0, state, sizeof(state)));
	CHECK(memcmp(state, format, sizeof(format)) == 0);
	draw_bits(first, 5);
	CHECK_OK(tutti_random_seed(0, 1));
	CHECK_OK(tutti_random_restore(0, state, sizeof(state)));
	draw_bits(second, 5);
	CHECK(memcmp(first, second, sizeof(first)) == 0);

	CHECK_STATUS(tutti_random_save(0, state, sizeof(state) - 1), TUTTI_INVALID);
	CHECK_STATUS(tutti_random_restore(0, state, sizeof(state) - 1), TUTTI_INVALID);
	CHECK_STATUS(tutti_random_restore(0, NULL, sizeof(state)), TUTTI_INVALID);
	state[4] = 2;
	CHECK_STATUS(tutti_random_restore(0, state, sizeof(state)), TUTTI_INVALID);
	CHECK_CONTAINS(tutti_last_error(), "version 2");
}

/* Tutti 1.0.0 saved this after 4 words from the seed 0. */
CASE(toolbox, a_state_of_version_1_goes_on_where_it_was_saved, 1)
{
	static const unsigned char saved[] = {'T', 'R', 'N', 'G', 1, 0, 0, 0, 0, 0, 0, 0,
					      0,   0,   0,   0,   4, 0, 0, 0, 0, 0, 0, 0};
	uint32_t whole[8], rest[4];
	double first[3], again[3], *on_device = device_alloc(sizeof(first));

	CHECK_OK(tutti_random_seed(0, 0));
	draw_bits(whole, 8);
	for (int turn = 0; turn < 2; turn++) {
		CHECK_OK(tutti_random_seed(0, 9));
		CHECK_OK(tutti_random_restore(0, saved, sizeof(saved)));
		draw_bits(rest, 4);
		CHECK(memcmp(rest, whole + 4, sizeof(rest)) == 0);
		CHECK_OK(tutti_random_uniform(on_device, 3, TUTTI_F64, NULL));
		copy_now(turn ? again : first, on_device, sizeof(first));
	}
	CHECK(first[0] == again[0] && first[1] == again[1] && first[2] == again[2]);
}

static int by_value(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

CASE(toolbox, later_fills_of_doubles_repeat_no_earlier_value, 1)
{
	enum {
		FILL = 100000,
		TOTAL = 4 * FILL
	};
	static double host[TOTAL];
	double *memory = device_alloc(sizeof(host));

	for (int normal = 0; normal < 2; normal++) {
		CHECK_OK(tutti_random_seed(0, 3));
		for (size_t at = 0; at < TOTAL; at += FILL)
			CHECK_OK(normal ? tutti_random_normal(memory + at, FILL, TUTTI_F64, 0, 1,
							      NULL)
					: tutti_random_uniform(memory + at, FILL, TUTTI_F64, NULL));
		copy_now(host, memory, sizeof(host));
		qsort(host, TOTAL, sizeof(*host), by_value);
		for (size_t i = 1; i < TOTAL; i++)
			CHECK_THAT(host[i] != host[i - 1], "%a comes twice", host[i]);
	}
	device_free(memory);
}

/* The numbers start at an odd place, and the ones around them must stay 0. The bounds are seven
 * standard errors or more. */
static void check_moments(tutti_type type, bool normal, size_t count)
{
	static double host[COUNT + 2];
	size_t width = tutti_type_size(type);
	char *memory = device_alloc(sizeof(host));
	double mean = normal ? 100 : 0.5, deviation = normal ? 2 : sqrt(1.0 / 12), sum = 0,
	       squares = 0;

	copy_now(memory, memset(host, 0, sizeof(host)), sizeof(host));
	CHECK_OK(normal ? tutti_random_normal(memory + width, count, type, mean, deviation, NULL)
			: tutti_random_uniform(memory + width, count, type, NULL));
	copy_now(host, memory, sizeof(host));
	for (size_t i = 0; i < count + 2; i++) {
		float narrow;

		memcpy(&narrow, (char *)host + i * sizeof(narrow), sizeof(narrow));

		double x = type == TUTTI_F32 ? narrow : host[i];
		CHECK(i == 0 || i > count ? x == 0 : x > 0 && (normal || x <= 1));
		sum += x > 0 ? (x - mean) / deviation : 0;
		squares += x > 0 ? pow((x - mean) / deviation, 2) : 0;
	}
	CHECK(count < 100 || (fabs(sum / COUNT) < 0.05 && fabs(squares / COUNT - 1) < 0.07));
	device_free(memory);
}

CASE(toolbox, fills_have_their_distributions, 1)
{
	static const size_t counts[] = {1, 2, COUNT - 1, COUNT};
	float host, *memory = device_alloc(sizeof(host));

	CHECK_OK(tutti_random_seed(0, 1));
	for (int i = 0; i < 16; i++)
		check_moments(i & 1 ? TUTTI_F64 : TUTTI_F32, i & 2, counts[i / 4]);
	CHECK_STATUS(tutti_random_uniform(&host, 1, TUTTI_F32, NULL), TUTTI_INVALID);
	CHECK_STATUS(tutti_random_uniform(memory, 1, TUTTI_I32, NULL), TUTTI_INVALID);
	CHECK_STATUS(tutti_random_uniform(memory, SIZE_MAX, TUTTI_F32, NULL), TUTTI_INVALID);
	CHECK_STATUS(tutti_random_normal(memory, 1, TUTTI_F32, 0, NAN, NULL), TUTTI_INVALID);
	CHECK_OK(tutti_random_bits(NULL, 0, NULL));
}
