/* CUDA: device memory in operations, events and streams as futures, and a toolbox.
 *
 * Every operation takes device pointers, and recognises them by itself. It waits for the work that
 * was on options.stream when it was called, and the call returns at once.
 *
 * CUDA, NCCL, cuBLAS and cuRAND are loaded when they are first needed, and the primary contexts are
 * shared with the CUDA runtime. Without a usable GPU, a function here that returns a status or a
 * future gives TUTTI_UNSUPPORTED with the reason. Streams (cudaStream_t, CUstream) and events are
 * passed as void *. A NULL stream is the calling thread's current one. */
#ifndef TUTTI_DEVICE_H
#define TUTTI_DEVICE_H

#include <tutti/base.h>

#define TUTTI_NO_DEVICE (-1)
#define TUTTI_LEGACY_STREAM ((void *)1) /* CUDA's default stream: cudaStreamLegacy */

/* Queries, which work on any machine. An answer of 0, false or NULL leaves the reason in
 * tutti_last_error. */

/* The devices that can be used. It initialises CUDA, as all below do unless they say otherwise. */
TUTTI_API int tutti_device_count(void);
/* Lives as long as the process. */
TUTTI_API const char *tutti_device_name(int device);
/* Whether it computes in half precision. */
TUTTI_API bool tutti_device_has_half(int device);
/* Whether there is a device, and an NCCL of version 2.18 or later. */
TUTTI_API bool tutti_nccl_available(void);

/* These four do not initialise CUDA. */

/* The newest CUDA that the driver supports: 13000 for 13.0. */
TUTTI_API int tutti_driver_version(void);
/* Whether that is 11.4 or later. */
TUTTI_API bool tutti_driver_sufficient(void);
/* 22809 for 2.28.9. */
TUTTI_API int tutti_nccl_version(void);
/* The device that has this memory, or TUTTI_NO_DEVICE for host memory, pinned or not. */
TUTTI_API int tutti_device_of(const void *memory);

/* Futures. */

/* Done when the work that the event had recorded at this call is. The event may be recorded again
 * or destroyed meanwhile. */
TUTTI_API tutti_future *tutti_event_future(tutti_group *group, void *event);
/* Done when the stream's work so far is. */
TUTTI_API tutti_future *tutti_stream_future(tutti_group *group, void *stream);

/* Orders the stream's later work after the future. It blocks only until an operation's last device
 * work is enqueued, and for a future that has none, until that is done. A failure so far is
 * returned; a later one shows only in the future, which the caller keeps. Inside a callback, a
 * call that would block is TUTTI_INVALID. */
TUTTI_API tutti_status tutti_stream_wait(tutti_future *future, void *stream);

/* Back ends. */

typedef enum tutti_backend {
	TUTTI_BACKEND_AUTO = 0, /* NCCL where it can serve the call on every rank, else staging */
	TUTTI_BACKEND_HOST = 1, /* no device memory; not a setting */
	TUTTI_BACKEND_STAGING = 2, /* through pinned host memory */
	TUTTI_BACKEND_NCCL = 3,    /* collectives on device memory use NCCL, or are unsupported */
} tutti_backend;

/* For this rank's later calls, and for new groups. Ranks may mix AUTO and STAGING, and then stage.
 * NCCL is set on all ranks or on none, and makes each tutti_batch a collective: every rank calls
 * it, its messages are on the device, and they match only within it, with equal counts. */
TUTTI_API tutti_status tutti_group_set_backend(tutti_group *group, tutti_backend backend);
TUTTI_API tutti_backend tutti_group_backend(const tutti_group *group);

/* By default, NCCL is launched only once the ranks have compared their calls. Unchecked, it is
 * launched at once and they compare meanwhile. A difference then still fails the future, as does
 * host memory on another rank, but the kernel may have overrun its buffers. New groups inherit it.
 */
TUTTI_API tutti_status tutti_group_check_launches(tutti_group *group, bool checked);

/* What has served an operation, or TUTTI_BACKEND_AUTO while that is open. */
TUTTI_API tutti_backend tutti_future_backend(const tutti_future *future);

/* The calling thread's device, which is also the CUDA runtime's, and its current stream on that
 * device, which at first is TUTTI_LEGACY_STREAM. */

TUTTI_API tutti_status tutti_device_get(int *device);
TUTTI_API tutti_status tutti_device_set(int device);
TUTTI_API tutti_status tutti_stream_get(void **stream);
/* The stream is one of the current device's, and must live while it is set. NULL sets the first. */
TUTTI_API tutti_status tutti_stream_set(void *stream);

/* Both block until the work so far is done: that of the current device, or of one stream. */
TUTTI_API tutti_status tutti_device_synchronize(void);
TUTTI_API tutti_status tutti_stream_synchronize(void *stream);

/* Enqueues a kernel that spins for so many clock cycles, for testing the order of streams. */
TUTTI_API tutti_status tutti_stream_spin(void *stream, uint64_t cycles);

/* The cublasHandle_t of this thread and the current device, bound to the current stream. It is
 * valid until the thread ends, and must not be destroyed. */
TUTTI_API tutti_status tutti_blas_handle(void **handle);

/* Pinned host memory, for all devices, from the cache that staging uses too. */

TUTTI_API tutti_status tutti_pinned_alloc(size_t bytes, void **memory);
/* It is used again only after the stream's work so far. NULL is ignored. */
TUTTI_API tutti_status tutti_pinned_free(void *memory, void *stream);
/* Gives the cache back to the driver, unless frees are held off. That waits for running kernels. */
TUTTI_API tutti_status tutti_pinned_trim(void);
/* All that the driver has handed out, in use or cached. A query. */
TUTTI_API size_t tutti_pinned_bytes(void);

/* Between these two, which nest and may be on different threads, no pinned memory goes back to the
 * driver, since that can deadlock against a running NCCL kernel. Allocating and freeing go on.
 * Tutti's own launches hold frees off by themselves. */
TUTTI_API tutti_status tutti_pinned_lock(void);
TUTTI_API tutti_status tutti_pinned_unlock(void);

/* A Philox generator for each device, which starts with a seed from entropy. */

#define TUTTI_CURRENT_DEVICE (-2)
#define TUTTI_ALL_DEVICES (-3) /* only for seeding */
#define TUTTI_RANDOM_STATE_BYTES 24

TUTTI_API tutti_status tutti_random_seed(int device, uint64_t seed);
/* All devices get the same one. */
TUTTI_API tutti_status tutti_random_seed_from_entropy(int device);
TUTTI_API tutti_status tutti_random_initial_seed(int device, uint64_t *seed);

/* A state is the same on every machine, and later versions of Tutti read it. */
TUTTI_API tutti_status tutti_random_save(int device, void *state, size_t capacity);
TUTTI_API tutti_status tutti_random_restore(int device, const void *state, size_t bytes);

/* These fill device memory from its device's generator, in the order of the stream: with random
 * bits, and with TUTTI_F32 or TUTTI_F64 numbers that are uniform in (0, 1] or normal. */
TUTTI_API tutti_status tutti_random_bits(uint32_t *memory, size_t count, void *stream);
TUTTI_API tutti_status tutti_random_uniform(void *memory, size_t count, tutti_type type,
					    void *stream);
TUTTI_API tutti_status tutti_random_normal(void *memory, size_t count, tutti_type type, double mean,
					   double deviation, void *stream);

#endif
