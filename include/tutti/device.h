/* CUDA: device memory in operations, events and streams as futures, and a toolbox.
 *
 * Every operation takes device pointers, and recognises them by itself. It waits for the work that
 * was on `options.stream` when it was called, and the call returns at once.
 *
 * CUDA, NCCL, cuBLAS and cuRAND are loaded when they are first needed, and the primary contexts are
 * shared with the CUDA runtime. Without a usable GPU, a function here that returns a status or a
 * future gives TUTTI_UNSUPPORTED with the reason, before it looks at any argument but the group,
 * unless it only changes a setting of that. An error from those libraries is TUTTI_SYSTEM, or
 * TUTTI_NO_MEMORY.
 *
 * Streams (cudaStream_t, CUstream) and events are passed as `void *`, and stay the caller's. A NULL
 * stream is the calling thread's current one. A device is a number from 0. */
#ifndef TUTTI_DEVICE_H
#define TUTTI_DEVICE_H

#include <tutti/base.h>

#define TUTTI_NO_DEVICE (-1)            /* as a device: none */
#define TUTTI_CURRENT_DEVICE (-2)       /* as a device: the calling thread's */
#define TUTTI_ALL_DEVICES (-3)          /* as a device, only for seeding: each of them */
#define TUTTI_LEGACY_STREAM ((void *)1) /* CUDA's default stream: cudaStreamLegacy */

/* Queries. They work on any machine, and an answer of 0, false or NULL leaves the reason in
 * tutti_last_error. Those that say so do not initialise CUDA. */

/* The number of devices that can be used, up to 64. */
TUTTI_API int tutti_device_count(void);

/* The device's name, which lives as long as the process. */
TUTTI_API const char *tutti_device_name(int device);

/* Whether the device computes in half precision. */
TUTTI_API bool tutti_device_has_half(int device);

/* Whether there is a device, and an NCCL of version 2.18 or later. */
TUTTI_API bool tutti_nccl_available(void);

/* NCCL's version: 22809 for 2.28.9. It does not initialise CUDA. */
TUTTI_API int tutti_nccl_version(void);

/* The newest CUDA that the driver supports: 13000 for 13.0. It does not initialise CUDA. */
TUTTI_API int tutti_driver_version(void);

/* Whether the driver supports CUDA 11.4 or later. It does not initialise CUDA. */
TUTTI_API bool tutti_driver_sufficient(void);

/* Futures. `group` is any group of the world. */

/* Done when the work that the event had recorded at this call is. The event may be recorded again
 * or destroyed meanwhile. */
TUTTI_API tutti_future *tutti_event_future(tutti_group *group, void *event);

/* Done when the stream's work so far is. TUTTI_UNSUPPORTED while it is captured into a graph. */
TUTTI_API tutti_future *tutti_stream_future(tutti_group *group, void *stream);

/* Orders the stream's later work after the future. It blocks only until an operation's last device
 * work is enqueued, and for a future that has none, until that is done. A failure so far is
 * returned; a later one shows only in the future, which the caller keeps. Inside a callback, a
 * call that would block is TUTTI_INVALID. */
TUTTI_API tutti_status tutti_stream_wait(tutti_future *future, void *stream);

/* Back ends. */

/* What moves an operation's data. */
typedef enum tutti_backend {
	TUTTI_BACKEND_AUTO = 0,    /* NCCL where it can serve the call on all ranks, else staging */
	TUTTI_BACKEND_HOST = 1,    /* no device memory; not a setting */
	TUTTI_BACKEND_STAGING = 2, /* through pinned host memory */
	TUTTI_BACKEND_NCCL = 3,    /* collectives on device memory use NCCL, or are unsupported */
} tutti_backend;

/* Chooses for this rank's later calls, and for new groups. Ranks may mix AUTO and STAGING, and then
 * stage. NCCL is set on all ranks or on none, and makes each tutti_batch a collective: every rank
 * calls it, its messages are on the device, and they match only within it, with equal counts.
 * TUTTI_UNSUPPORTED for NCCL unless tutti_nccl_available. */
TUTTI_API tutti_status tutti_group_set_backend(tutti_group *group, tutti_backend backend);

/* That choice: TUTTI_BACKEND_AUTO at first, and for NULL. */
TUTTI_API tutti_backend tutti_group_backend(const tutti_group *group);

/* By default, NCCL is launched only once the ranks have compared their calls. Unchecked, it is
 * launched at once and they compare meanwhile. A difference then still fails the future, as does
 * host memory on another rank, but the kernel may have overrun its buffers. */
TUTTI_API tutti_status tutti_group_check_launches(tutti_group *group, bool checked);

/* What has served an operation, or TUTTI_BACKEND_AUTO while that is open. TUTTI_BACKEND_HOST for
 * any other future, and for NULL. */
TUTTI_API tutti_backend tutti_future_backend(const tutti_future *future);

/* Devices and streams. Each thread has a current device, which is also the CUDA runtime's, and on
 * each device a current stream, which at first is TUTTI_LEGACY_STREAM. */

/* The device that has this memory, or TUTTI_NO_DEVICE for host memory, pinned or not, and for NULL.
 * It works on any machine, and does not initialise CUDA. */
TUTTI_API int tutti_device_of(const void *memory);

/* Tells the current device. */
TUTTI_API tutti_status tutti_device_get(int *device);

/* Sets the current device. TUTTI_INVALID if there is no such device. */
TUTTI_API tutti_status tutti_device_set(int device);

/* Blocks until the current device's work so far is done. */
TUTTI_API tutti_status tutti_device_synchronize(void);

/* Tells the current stream. */
TUTTI_API tutti_status tutti_stream_get(void **stream);

/* Sets the current stream, which must live while it is set. NULL sets TUTTI_LEGACY_STREAM.
 * TUTTI_INVALID unless it is one of the current device's. */
TUTTI_API tutti_status tutti_stream_set(void *stream);

/* Blocks until the stream's work so far is done. */
TUTTI_API tutti_status tutti_stream_synchronize(void *stream);

/* Enqueues a kernel that spins for so many clock cycles, for testing the order of streams. */
TUTTI_API tutti_status tutti_stream_spin(void *stream, uint64_t cycles);

/* Tells the cublasHandle_t of this thread and the current device, bound to the current stream. It
 * is valid until the thread ends, and must not be destroyed. TUTTI_UNSUPPORTED without cuBLAS. */
TUTTI_API tutti_status tutti_blas_handle(void **handle);

/* Pinned host memory. It serves all devices, and comes from the cache that staging uses too. */

/* Sets `*memory` to a block that is the caller's until tutti_pinned_free, or NULL on failure. */
TUTTI_API tutti_status tutti_pinned_alloc(size_t bytes, void **memory);

/* Gives a block back to the cache, which uses it again only after the stream's work so far. NULL is
 * ignored. TUTTI_INVALID for memory that is not from tutti_pinned_alloc, or has been freed. */
TUTTI_API tutti_status tutti_pinned_free(void *memory, void *stream);

/* Gives the cache back to the driver, unless frees are held off. That waits for running kernels. */
TUTTI_API tutti_status tutti_pinned_trim(void);

/* The bytes that the driver has handed out, in use or cached. It works on any machine. */
TUTTI_API size_t tutti_pinned_bytes(void);

/* Holds frees off: until tutti_pinned_unlock, no pinned memory goes back to the driver, since that
 * can deadlock against a running NCCL kernel. Allocating and freeing go on, and locks nest. Tutti's
 * own launches hold frees off by themselves. */
TUTTI_API tutti_status tutti_pinned_lock(void);

/* Undoes one tutti_pinned_lock, of any thread. TUTTI_INVALID if there is none. */
TUTTI_API tutti_status tutti_pinned_unlock(void);

/* Random numbers. Each device has a Philox generator, which starts with a seed from entropy. A fill
 * takes aligned device memory, uses that device's generator, and runs in the order of a stream of
 * that device. It is TUTTI_UNSUPPORTED without cuRAND. */

/* Starts a generator again from `seed`. `device` may be TUTTI_ALL_DEVICES. */
TUTTI_API tutti_status tutti_random_seed(int device, uint64_t seed);

/* tutti_random_seed with a seed from entropy. With TUTTI_ALL_DEVICES, all get the same one. */
TUTTI_API tutti_status tutti_random_seed_from_entropy(int device);

/* Tells the seed that a generator started from. */
TUTTI_API tutti_status tutti_random_initial_seed(int device, uint64_t *seed);

#define TUTTI_RANDOM_STATE_BYTES 24 /* in the saved state of a generator */

/* Writes a generator's state, which is the same on every machine, and which later versions of Tutti
 * read. TUTTI_INVALID if `capacity` is less than TUTTI_RANDOM_STATE_BYTES. */
TUTTI_API tutti_status tutti_random_save(int device, void *state, size_t capacity);

/* Continues from a saved state. TUTTI_INVALID if it is not from tutti_random_save. */
TUTTI_API tutti_status tutti_random_restore(int device, const void *state, size_t bytes);

/* Fills with random bits. */
TUTTI_API tutti_status tutti_random_bits(uint32_t *memory, size_t count, void *stream);

/* Fills with TUTTI_F32 or TUTTI_F64 numbers that are uniform in (0, 1]. */
TUTTI_API tutti_status tutti_random_uniform(void *memory, size_t count, tutti_type type,
					    void *stream);

/* Fills with normal TUTTI_F32 or TUTTI_F64 numbers. `mean` and `deviation` are finite, and
 * `deviation` is 0 or more. */
TUTTI_API tutti_status tutti_random_normal(void *memory, size_t count, tutti_type type, double mean,
					   double deviation, void *stream);

#endif
