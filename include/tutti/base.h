/* What every other header shares: handles, statuses, element types, reductions and options. */
#ifndef TUTTI_BASE_H
#define TUTTI_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The release that these headers belong to. tutti_version tells that of the library in use. */
#define TUTTI_VERSION_MAJOR 1
#define TUTTI_VERSION_MINOR 0
#define TUTTI_VERSION_PATCH 0

/* Marks what the library exports. */
#ifdef __cplusplus
#define TUTTI_API extern "C" __attribute__((visibility("default")))
#else
#define TUTTI_API __attribute__((visibility("default")))
#endif

typedef struct tutti_group tutti_group;     /* ranks that communicate with each other */
typedef struct tutti_future tutti_future;   /* work that ends later, and its outcome */
typedef struct tutti_runtime tutti_runtime; /* the loop behind a world and its subgroups */

/* How a call or a future has ended. */
typedef enum tutti_status {
	TUTTI_OK = 0,
	TUTTI_PENDING = 1,     /* not done yet */
	TUTTI_INVALID = 2,     /* a bad argument or setting */
	TUTTI_TIMEOUT = 3,     /* a deadline passed on this rank */
	TUTTI_ABORTED = 4,     /* this rank aborted it, or another rank ended it */
	TUTTI_MISMATCH = 5,    /* ranks made different calls */
	TUTTI_PEER_LOST = 6,   /* it needs a rank that has died or finalized */
	TUTTI_NO_MEMORY = 7,   /* an allocation failed */
	TUTTI_UNSUPPORTED = 8, /* this build or this machine cannot do it */
	TUTTI_SYSTEM = 9,      /* a system call failed */
} tutti_status;

/* The type of a buffer's elements. */
typedef enum tutti_type {
	TUTTI_F16 = 0,
	TUTTI_BF16 = 1,
	TUTTI_F32 = 2,
	TUTTI_F64 = 3,
	TUTTI_I8 = 4,
	TUTTI_U8 = 5,
	TUTTI_I16 = 6,
	TUTTI_U16 = 7,
	TUTTI_I32 = 8,
	TUTTI_U32 = 9,
	TUTTI_I64 = 10,
	TUTTI_U64 = 11,
	TUTTI_BOOL = 12,   /* one byte; any value but 0 is true */
	TUTTI_RECORD = 64, /* only with a reduction registered with a record_size */
} tutti_type;

/* A reduction. Integer sums and products wrap. AVG never overflows, and of integers it is rounded
 * toward zero. On BOOL, SUM and MAX are OR, and PRODUCT and MIN are AND. MIN and MAX propagate NaN.
 * AVG of BOOL and bitwise reductions of floats are invalid. F16 and BF16 are combined in F32 and
 * rounded after each step, unless `options.precise` is set. No result depends on a thread's
 * floating-point mode. */
typedef enum tutti_op {
	TUTTI_SUM = 0,
	TUTTI_PRODUCT = 1,
	TUTTI_MIN = 2,
	TUTTI_MAX = 3,
	TUTTI_AVG = 4,
	TUTTI_BAND = 5,
	TUTTI_BOR = 6,
	TUTTI_BXOR = 7,
	TUTTI_FIRST_USER_OP = 256, /* tutti_op_register hands out this range */
	TUTTI_LAST_USER_OP = 511,
} tutti_op;

/* Which operation a future stands for. */
typedef enum tutti_kind {
	TUTTI_KIND_OTHER = 0, /* no operation: a timer, a promise or a composition */
	TUTTI_KIND_BARRIER = 1,
	TUTTI_KIND_ALLREDUCE = 2,
	TUTTI_KIND_REDUCE = 3,
	TUTTI_KIND_BROADCAST = 4,
	TUTTI_KIND_ALLGATHER = 5,
	TUTTI_KIND_GATHER = 6,
	TUTTI_KIND_SCATTER = 7,
	TUTTI_KIND_REDUCE_SCATTER = 8,
	TUTTI_KIND_ALLTOALL = 9,
	TUTTI_KIND_ALLGATHER_DYNAMIC = 10,
	TUTTI_KIND_ALLREDUCE_SPARSE = 11,
	TUTTI_KIND_GROUP_CREATE = 12,
	TUTTI_KIND_GROUP_SPLIT = 13,
	TUTTI_KIND_SEND = 14,
	TUTTI_KIND_RECV = 15,
	TUTTI_KIND_BATCH = 16,
	TUTTI_KIND_AGREE = 17,
	TUTTI_KIND_GROUP_SHRINK = 18,
	TUTTI_KIND_SCAN = 19,
	TUTTI_KIND_EXSCAN = 20,
} tutti_kind;

#define TUTTI_FOREVER ((int64_t)-1) /* as a number of milliseconds: no limit */
#define TUTTI_NAME_MAX 63           /* bytes in the name of an operation, group or reduction */
#define TUTTI_NO_RANK (-1)          /* as a rank: none */

/* The last argument of every operation. NULL or a zero field means the default. */
typedef struct tutti_options {
	size_t size;           /* sizeof(tutti_options); TUTTI_OPTIONS sets it */
	int64_t timeout_ms;    /* counted from the call, or TUTTI_FOREVER; the default is the
				  group's timeout, and no limit for a receive */
	tutti_future *after;   /* start only once this has succeeded; if it fails, the operation is
				  aborted. A collective takes its place in the call order at once,
				  a message when it starts. The caller keeps its reference. */
	const char *name;      /* shown in error messages; names the group that a call creates */
	const char *algorithm; /* one of tutti_algorithm_name's, the same on every rank */
	int precise;           /* nonzero: F16 and BF16 partial results stay F32, rounded once */
	int timing;            /* nonzero: record when it started and how long it took */
	void *stream;          /* a CUDA stream whose work so far it waits for; with device memory
				  the default is the thread's current stream. A message in host
				  memory, or a batch with one, takes its place only once that
				  work is done, as with `after`. See device.h. */
} tutti_options;

/* A pointer to a temporary, as an argument: `TUTTI_OPTIONS(.timeout_ms = 500)`. In C++, name the
 * fields in their order, and use the pointer within the same expression. */
#define TUTTI_OPTIONS(...) TUTTI_SIZED(tutti_options, __VA_ARGS__)

/* What TUTTI_OPTIONS and its like are made of. */
#ifdef __cplusplus
#pragma GCC system_header /* C++17 has designated initializers only as an extension */
template <typename T> inline const T *tutti_address_of(const T &temporary)
{
	return &temporary;
}
#define TUTTI_SIZED(type, ...) \
	tutti_address_of(__extension__ type{.size = sizeof(type), __VA_ARGS__})
#else
#define TUTTI_SIZED(type, ...) (&(const type){.size = sizeof(type), __VA_ARGS__})
#endif

/* The message of this thread's last failure, tutti_await's too, or "". Success does not clear it,
 * and the next failure overwrites it. It lives as long as the thread. */
TUTTI_API const char *tutti_last_error(void);

/* A static name, such as "timeout" or "peer lost", or else "unknown". */
TUTTI_API const char *tutti_status_name(tutti_status status);

/* A static name, such as "f32", or else "unknown". */
TUTTI_API const char *tutti_type_name(tutti_type type);

/* A static name, such as "sum", or "user" in the range of tutti_op_register, or else "unknown". */
TUTTI_API const char *tutti_op_name(tutti_op op);

/* A static name, such as "allreduce", or else "unknown". */
TUTTI_API const char *tutti_kind_name(tutti_kind kind);

/* Bytes in one element, or 0 for TUTTI_RECORD and for an unknown type. */
TUTTI_API size_t tutti_type_size(tutti_type type);

/* The version of the library in use, as a static "major.minor.patch". */
TUTTI_API const char *tutti_version(void);

#endif
