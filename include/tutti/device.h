/* CUDA support: operations on device memory, events and streams as futures, and utilities.
 *
 * Every operation accepts device pointers and recognises them automatically. The call returns at
 * once, and the operation waits for the work that was on `options.stream` at the time of the call.
 * Only a collective on NCCL may block, until it is launched: if its stream is being captured into a
 * CUDA graph, or if NCCL_LAUNCH_ORDER_IMPLICIT is 1.
 *
 * Tutti loads CUDA, NCCL, cuBLAS and cuRAND when it first needs them, and uses the same primary
 * contexts as the CUDA runtime. Without a usable GPU, the functions here that return a status or a
 * future fail with TUTTI_UNSUPPORTED, before they check any argument but the group. Functions that
 * only change a setting of a group still work. An error in one of NVIDIA's libraries gives
 * TUTTI_SYSTEM or TUTTI_NO_MEMORY.
 *
 * Streams (cudaStream_t, CUstream) and events are passed as `void *`, and the caller still owns
 * them. A NULL stream means the calling thread's current stream. Devices are numbered from 0. */
#ifndef TUTTI_DEVICE_H
#define TUTTI_DEVICE_H

#include <tutti/base.h>

#define TUTTI_NO_DEVICE (-1)            /* a device number that means no device */
#define TUTTI_CURRENT_DEVICE (-2)       /* the calling thread's current device */
#define TUTTI_ALL_DEVICES (-3)          /* all devices; only the seeding functions accept it */
#define TUTTI_LEGACY_STREAM ((void *)1) /* CUDA's default stream: cudaStreamLegacy */

/* Queries. These work on any machine. If one returns 0, false or NULL, tutti_last_error has the
 * reason. */

/* Returns the number of usable devices, which is at most 64. */
TUTTI_API int tutti_device_count(void);

/* Returns the device's name, which is valid until the process ends. */
TUTTI_API const char *tutti_device_name(int device);

/* Returns whether the device supports half-precision arithmetic. */
TUTTI_API bool tutti_device_has_half(int device);

/* Returns whether there is a device and NCCL 2.18 or later. */
TUTTI_API bool tutti_nccl_available(void);

/* Returns NCCL's version, such as 22809 for 2.28.9. It does not initialise CUDA. */
TUTTI_API int tutti_nccl_version(void);

/* Returns the newest CUDA version that the driver supports, such as 13000 for 13.0. It does not
 * initialise CUDA. */
TUTTI_API int tutti_driver_version(void);

/* Returns whether the driver supports CUDA 11.4 or later. It does not initialise CUDA. */
TUTTI_API bool tutti_driver_sufficient(void);

/* Futures. `group` may be any group of the world. */

/* Returns a future for the work that the event has recorded at the time of this call. You may
 * record the event again or destroy it afterwards. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_event_future(tutti_group *group, void *event);

/* Returns a future for the work that is on the stream now. It fails with TUTTI_UNSUPPORTED if the
 * stream is being captured into a graph. */
TUTTI_API TUTTI_NODISCARD tutti_future *tutti_stream_future(tutti_group *group, void *stream);

/* Makes later work on the stream wait for the future. It blocks until the operation's last device
 * work is enqueued or, if the future has no device work or the stream is being captured, until the
 * future is done. It returns a failure that has already happened. A later failure appears only in
 * the future, which this call does not release. Inside a callback, a call that would block returns
 * TUTTI_INVALID. */
TUTTI_API tutti_status tutti_stream_wait(tutti_future *future, void *stream);

/* Backends. */

/* The backend that moves an operation's data. */
typedef enum tutti_backend {
	TUTTI_BACKEND_AUTO = 0,    /* the first of NCCL, IPC and staging that all ranks can use */
	TUTTI_BACKEND_HOST = 1,    /* the operation has no device memory; cannot be set */
	TUTTI_BACKEND_STAGING = 2, /* copies the data through pinned host memory */
	TUTTI_BACKEND_NCCL = 3,    /* collectives on device memory use NCCL or fail */
	TUTTI_BACKEND_IPC = 4,     /* CUDA IPC between the ranks of one host, or else staging */
} tutti_backend;

/* Sets the backend for this rank's later calls on the group, and for groups created from it. If
 * the ranks choose differently, they use staging. NCCL must be set on all ranks or on
 * none. It makes tutti_batch a collective that every rank must call, whose messages must be in
 * device memory and match only within that call, with equal counts. Choosing NCCL returns
 * TUTTI_UNSUPPORTED if tutti_nccl_available is false. */
TUTTI_API tutti_status tutti_group_set_backend(tutti_group *group, tutti_backend backend);

/* Returns the group's backend setting. A world starts with that of its tutti_config. It is
 * TUTTI_BACKEND_AUTO if `group` is NULL. */
TUTTI_API tutti_backend tutti_group_backend(const tutti_group *group);

/* Sets whether the ranks compare their calls before they launch NCCL, which is the default. If
 * `checked` is false, they launch at once and compare while the kernel runs. The future then still
 * fails if the calls differ or another rank passed host memory, but the kernel may have overrun its
 * buffers. */
TUTTI_API tutti_status tutti_group_check_launches(tutti_group *group, bool checked);

/* Returns the backend that runs an operation, or TUTTI_BACKEND_AUTO if that is not decided yet. It
 * returns TUTTI_BACKEND_HOST for a future that is not an operation, and for NULL. */
TUTTI_API tutti_backend tutti_future_backend(const tutti_future *future);

/* Devices and streams. Each thread has a current device, which it shares with the CUDA runtime. On
 * each device, it also has a current stream, which starts as TUTTI_LEGACY_STREAM. */

/* Returns the device that holds this memory. It returns TUTTI_NO_DEVICE for host memory, pinned or
 * not, and for NULL. It works on any machine, and does not initialise CUDA. */
TUTTI_API int tutti_device_of(const void *memory);

/* Stores the current device in `*device`. */
TUTTI_API tutti_status tutti_device_get(int *device);

/* Sets the current device. It returns TUTTI_INVALID if there is no such device. */
TUTTI_API tutti_status tutti_device_set(int device);

/* Blocks until all work enqueued on the current device is done. */
TUTTI_API tutti_status tutti_device_synchronize(void);

/* Stores the current stream in `*stream`. */
TUTTI_API tutti_status tutti_stream_get(void **stream);

/* Sets the current stream, which you must not destroy while it is set. NULL sets
 * TUTTI_LEGACY_STREAM. It returns TUTTI_INVALID if the stream does not belong to the current
 * device. */
TUTTI_API tutti_status tutti_stream_set(void *stream);

/* Blocks until all work enqueued on the stream is done. */
TUTTI_API tutti_status tutti_stream_synchronize(void *stream);

/* Enqueues a kernel that spins for `cycles` clock cycles. It is meant for testing the ordering of
 * streams. */
TUTTI_API tutti_status tutti_stream_spin(void *stream, uint64_t cycles);

/* Stores in `*handle` the cublasHandle_t for this thread and the current device, bound to the
 * current stream. The handle is valid until the thread ends, and you must not destroy it. Without
 * cuBLAS, the status is TUTTI_UNSUPPORTED. */
TUTTI_API tutti_status tutti_blas_handle(void **handle);

/* Pinned host memory. It works with all devices, and comes from the same cache that staging
 * uses. */

/* Allocates pinned memory, which you free with tutti_pinned_free. `*memory` is NULL on failure. */
TUTTI_API tutti_status tutti_pinned_alloc(size_t bytes, void **memory);

/* Returns memory to the cache, which reuses it only after the work now on `stream` is done. A NULL
 * `memory` is ignored. The status is TUTTI_INVALID if the memory is not from tutti_pinned_alloc or
 * has already been freed. */
TUTTI_API tutti_status tutti_pinned_free(void *memory, void *stream);

/* Returns the cached memory to the driver, which waits for running kernels. It frees nothing while
 * tutti_pinned_lock is in effect. */
TUTTI_API tutti_status tutti_pinned_trim(void);

/* Returns the number of pinned bytes that are in use or cached. It works on any machine. */
TUTTI_API size_t tutti_pinned_bytes(void);

/* Keeps Tutti from returning pinned memory to the driver until tutti_pinned_unlock, because doing
 * so can deadlock with a running NCCL kernel. tutti_pinned_alloc and tutti_pinned_free still work,
 * and locks nest. You need it only for your own NCCL calls, because Tutti protects its own
 * launches. */
TUTTI_API tutti_status tutti_pinned_lock(void);

/* Undoes one tutti_pinned_lock, which any thread may have called. It returns TUTTI_INVALID if there
 * is no lock. */
TUTTI_API tutti_status tutti_pinned_unlock(void);

/* Random numbers. Each device has a Philox generator, which starts with a random seed. The fill
 * functions take aligned device memory and a stream of the same device, and use that device's
 * generator. Without cuRAND, they return TUTTI_UNSUPPORTED. */

/* Restarts the device's generator from `seed`. `device` may be TUTTI_ALL_DEVICES. */
TUTTI_API tutti_status tutti_random_seed(int device, uint64_t seed);

/* Like tutti_random_seed, with a random seed from the operating system. With TUTTI_ALL_DEVICES, all
 * devices get the same seed. */
TUTTI_API tutti_status tutti_random_seed_from_entropy(int device);

/* Stores in `*seed` the seed that the device's generator started from. */
TUTTI_API tutti_status tutti_random_initial_seed(int device, uint64_t *seed);

#define TUTTI_RANDOM_STATE_BYTES 24 /* the size of a generator's saved state */

/* Saves a generator's state. The format is the same on every machine, and later versions of Tutti
 * can read it. It returns TUTTI_INVALID if `capacity` is less than TUTTI_RANDOM_STATE_BYTES. */
TUTTI_API tutti_status tutti_random_save(int device, void *state, size_t capacity);

/* Restores a saved state. It returns TUTTI_INVALID if `state` is not from tutti_random_save. */
TUTTI_API tutti_status tutti_random_restore(int device, const void *state, size_t bytes);

/* Fills `memory` with random 32-bit words. */
TUTTI_API tutti_status tutti_random_bits(uint32_t *memory, size_t count, void *stream);

/* Fills `memory` with TUTTI_F32 or TUTTI_F64 numbers that are uniformly distributed in (0, 1]. */
TUTTI_API tutti_status tutti_random_uniform(void *memory, size_t count, tutti_type type,
					    void *stream);

/* Fills `memory` with normally distributed TUTTI_F32 or TUTTI_F64 numbers. `mean` and `deviation`
 * must be finite, and `deviation` must not be negative. */
TUTTI_API tutti_status tutti_random_normal(void *memory, size_t count, tutti_type type, double mean,
					   double deviation, void *stream);

#endif
