/* One random number generator for each device. Its state is a seed and a position, which are passed
 * to cuRAND before each fill, so no state of cuRAND's has to be saved. */
#include "gpu/cuda/device.h"
#include "runtime/base/table.h"

#include <endian.h>
#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/random.h>

#define STATE_MAGIC "TRNG"
#define FILL_BYTES_MAX ((size_t)1 << 47)

enum {
	STATE_VERSION = 1,
	BLOCK_WORDS = 4 /* words that Philox generates at a time */
};

/* The format of tutti_random_save. Its numbers are little-endian. */
struct saved_state {
	char magic[4];
	uint32_t version;
	uint64_t seed, position;
};

_Static_assert(sizeof(struct saved_state) == TUTTI_RANDOM_STATE_BYTES, "the saved size");

struct generator {
	bool seeded;
	uint64_t seed;
	uint64_t position; /* in 32-bit words; a multiple of BLOCK_WORDS */
	curandGenerator_t handle;
	struct event *last_fill; /* the next fill waits for it, since they share device memory */
	CUdeviceptr pair;        /* room for two doubles */
};

struct fill {
	enum {
		BITS,
		UNIFORM,
		NORMAL
	} distribution;
	size_t element;
	double mean, deviation;
	struct stream stream;
	struct generator *generator;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct generator generators[DEVICES_MAX];

static bool draw_entropy(uint64_t *seed)
{
	if (getrandom(seed, sizeof(*seed), 0) == sizeof(*seed))
		return true;
	error_system(error_last(), errno, "cannot get a random seed");
	return false;
}

/* Returns the device's generator with `lock` held, or NULL with it released. */
static struct generator *take(int number)
{
	const struct device *device = device_find(number, error_last());

	if (!device)
		return NULL;
	pthread_mutex_lock(&lock);

	struct generator *generator = &generators[device->number];
	generator->seeded = generator->seeded || draw_entropy(&generator->seed);
	if (generator->seeded)
		return generator;
	pthread_mutex_unlock(&lock);
	return NULL;
}

static tutti_status set(int number, uint64_t seed, uint64_t position)
{
	struct generator *generator = take(number);

	if (!generator)
		return error_last()->status;
	generator->seed = seed;
	generator->position = position;
	pthread_mutex_unlock(&lock);
	return TUTTI_OK;
}

static bool get(int number, const void *out, struct saved_state *state)
{
	const struct generator *generator = take(number);

	if (!generator)
		return false;
	*state = (struct saved_state){STATE_MAGIC, htole32(STATE_VERSION), htole64(generator->seed),
				      htole64(generator->position)};
	pthread_mutex_unlock(&lock);
	if (!out)
		error_set(error_last(), TUTTI_INVALID, "the output is NULL");
	return out != NULL;
}

tutti_status tutti_random_seed(int device, uint64_t seed)
{
	int count = devices_count(error_last());
	tutti_status status = count ? TUTTI_OK : TUTTI_UNSUPPORTED;

	if (device != TUTTI_ALL_DEVICES)
		return set(device, seed, 0);
	for (int i = 0; i < count && status == TUTTI_OK; i++)
		status = set(i, seed, 0);
	return status;
}

tutti_status tutti_random_seed_from_entropy(int device)
{
	uint64_t seed;

	return draw_entropy(&seed) ? tutti_random_seed(device, seed) : error_last()->status;
}

tutti_status tutti_random_initial_seed(int device, uint64_t *out)
{
	struct saved_state state;

	if (!get(device, out, &state))
		return error_last()->status;
	*out = le64toh(state.seed);
	return TUTTI_OK;
}

tutti_status tutti_random_save(int device, void *out, size_t capacity)
{
	struct saved_state state;

	if (!get(device, out, &state))
		return error_last()->status;
	if (capacity < sizeof(state))
		return error_set(error_last(), TUTTI_INVALID,
				 "capacity is %zu, and a state has %zu", capacity, sizeof(state));
	memcpy(out, &state, sizeof(state));
	return TUTTI_OK;
}

tutti_status tutti_random_restore(int device, const void *saved, size_t bytes)
{
	struct error *error = error_last();
	struct saved_state state = {0};

	if (!devices_count(error))
		return TUTTI_UNSUPPORTED;
	if (saved && bytes >= sizeof(state))
		memcpy(&state, saved, sizeof(state));
	if (memcmp(state.magic, STATE_MAGIC, sizeof(state.magic)) != 0)
		return error_set(error, TUTTI_INVALID, "this is no state from tutti_random_save");
	if (le32toh(state.version) != STATE_VERSION)
		return error_set(error, TUTTI_INVALID,
				 "the state has version %u, and this Tutti reads version %d",
				 le32toh(state.version), STATE_VERSION);
	if (le64toh(state.position) % BLOCK_WORDS)
		return error_set(error, TUTTI_INVALID, "the state is damaged");
	return set(device, le64toh(state.seed), le64toh(state.position));
}

#define CURAND(call, ...) library_succeeded(&curand_library, curand.call(__VA_ARGS__), #call)

/* For 32-bit numbers, cuRAND's offset is a position in Philox's words. For doubles it is not: it
 * skips half as many words as they use, so a later fill would repeat an earlier one's values. Each
 * fill of doubles therefore starts a stream of its own, whose key comes from the seed and the
 * position. Saved states depend on hash_mix being SplitMix64. */
static uint64_t key_for_doubles(const struct generator *generator)
{
	return hash_mix(hash_mix(generator->seed, 0) + generator->position, 0);
}

static bool generate(const struct fill *fill, void *memory, size_t count)
{
	struct generator *generator = fill->generator;
	curandGenerator_t handle = generator->handle;
	size_t words = fill->element / sizeof(uint32_t);
	bool wide = fill->element == sizeof(double);
	uint64_t key = wide ? key_for_doubles(generator) : generator->seed;
	uint64_t offset = wide ? 0 : generator->position;

	generator->position += (count * words + BLOCK_WORDS - 1) / BLOCK_WORDS * BLOCK_WORDS;
	if (!count)
		return true;
	if (!CURAND(curandSetPseudoRandomGeneratorSeed, handle, key) ||
	    !CURAND(curandSetGeneratorOffset, handle, offset))
		return false;
	if (fill->distribution == BITS)
		return CURAND(curandGenerate, handle, memory, count);
	if (fill->distribution == UNIFORM)
		return wide ? CURAND(curandGenerateUniformDouble, handle, memory, count)
			    : CURAND(curandGenerateUniform, handle, memory, count);
	return wide ? CURAND(curandGenerateNormalDouble, handle, memory, count, fill->mean,
			     fill->deviation)
		    : CURAND(curandGenerateNormal, handle, memory, count, (float)fill->mean,
			     (float)fill->deviation);
}

static bool generate_one(const struct fill *fill, char *memory)
{
	struct generator *generator = fill->generator;

	return (generator->pair ||
		CUDA(error_last(), cuMemAlloc_v2, &generator->pair, 2 * sizeof(double))) &&
	       generate(fill, (void *)(uintptr_t)generator->pair, 2) &&
	       CUDA(error_last(), cuMemcpyAsync, (uintptr_t)memory, generator->pair, fill->element,
		    fill->stream.handle);
}

/* cuRAND generates normal numbers in aligned pairs. An unpaired element at either end is generated
 * in scratch memory and copied. */
static bool generate_any(const struct fill *fill, char *memory, size_t count)
{
	if (fill->distribution != NORMAL)
		return generate(fill, memory, count);

	size_t head = (uintptr_t)memory % (2 * fill->element) != 0, tail = (count - head) % 2;
	return (!head || generate_one(fill, memory)) &&
	       generate(fill, memory + head * fill->element, count - head - tail) &&
	       (!tail || generate_one(fill, memory + (count - 1) * fill->element));
}

static bool fill_in_turn(const struct fill *fill, void *memory, size_t count)
{
	struct generator *generator = fill->generator;
	curandGenerator_t handle = generator->handle;

	if (!handle && !CURAND(curandCreateGenerator, &handle, CURAND_RNG_PSEUDO_PHILOX4_32_10))
		return false;
	generator->handle = handle;
	if ((generator->last_fill &&
	     !stream_wait(fill->stream, generator->last_fill->handle, error_last())) ||
	    !CURAND(curandSetStream, handle, fill->stream.handle))
		return false;
	event_release(&generator->last_fill);
	if (generate_any(fill, memory, count))
		generator->last_fill = event_record(fill->stream, error_last());
	return generator->last_fill;
}

static tutti_status run(struct fill fill, void *memory, size_t count, void *handle)
{
	struct error *error = error_last();

	if (!devices_count(error) || !library_load(&curand_library, error))
		return TUTTI_UNSUPPORTED;
	if (!fill.element)
		return error_set(error, TUTTI_INVALID, "type must be TUTTI_F32 or TUTTI_F64");
	if (!isfinite(fill.mean) || !isfinite(fill.deviation) || fill.deviation < 0)
		return error_set(error, TUTTI_INVALID,
				 "mean and deviation must be finite, and deviation 0 or more");
	if (count > FILL_BYTES_MAX / fill.element)
		return error_set(error, TUTTI_INVALID, "count is %zu, which is over 2^47 bytes",
				 count);
	if (!count)
		return TUTTI_OK;

	int number = tutti_device_of(memory);
	if (number == TUTTI_NO_DEVICE || (uintptr_t)memory % fill.element)
		return error_set(error, TUTTI_INVALID,
				 "memory (%p) must be on a device, and aligned for its type",
				 memory);

	struct device *device = device_find(number, error);
	if (!device || !stream_resolve(&fill.stream, handle, device, error) ||
	    !stream_check_uncaptured(fill.stream, error))
		return error->status;
	if (fill.stream.device != device)
		return error_set(error, TUTTI_INVALID,
				 "the memory is on device %d, and the stream on device %d", number,
				 fill.stream.device->number);
	if (!(fill.generator = take(number)))
		return error->status;

	bool filled = device_enter(device, error) &&
		      device_leave_with(fill_in_turn(&fill, memory, count));
	pthread_mutex_unlock(&lock);
	return status_of(filled);
}

static size_t float_size(tutti_type type)
{
	return type == TUTTI_F32 || type == TUTTI_F64 ? tutti_type_size(type) : 0;
}

tutti_status tutti_random_bits(uint32_t *memory, size_t count, void *stream)
{
	return run((struct fill){BITS, .element = sizeof(*memory)}, memory, count, stream);
}

tutti_status tutti_random_uniform(void *memory, size_t count, tutti_type type, void *stream)
{
	return run((struct fill){UNIFORM, .element = float_size(type)}, memory, count, stream);
}

tutti_status tutti_random_normal(void *memory, size_t count, tutti_type type, double mean,
				 double deviation, void *stream)
{
	return run((struct fill){NORMAL, float_size(type), .mean = mean, .deviation = deviation},
		   memory, count, stream);
}
