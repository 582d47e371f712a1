/* The definitions that all other headers use: handles, statuses, element types, reductions and
 * options. */
#ifndef TUTTI_BASE_H
#define TUTTI_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The version of these headers. tutti_version returns the version of the library that is loaded. */
#define TUTTI_VERSION_MAJOR 1
#define TUTTI_VERSION_MINOR 0
#define TUTTI_VERSION_PATCH 0

/* Marks a function that the library exports. */
#ifdef __cplusplus
#define TUTTI_API extern "C" __attribute__((visibility("default")))
#else
#define TUTTI_API __attribute__((visibility("default")))
#endif

/* Makes the compiler warn if a program drops the future that a call returns, which would leak. To
 * let the work go on without waiting for it, pass the future to tutti_release. */
#define TUTTI_NODISCARD __attribute__((warn_unused_result))

typedef struct tutti_group tutti_group;     /* a set of ranks, like an MPI communicator */
typedef struct tutti_future tutti_future;   /* asynchronous work and its result */
typedef struct tutti_runtime tutti_runtime; /* the event loop that runs a world's work */

/* The result of a call or of a future. */
typedef enum tutti_status {
	TUTTI_OK = 0,
	TUTTI_PENDING = 1,     /* not done yet */
	TUTTI_INVALID = 2,     /* a bad argument or setting */
	TUTTI_TIMEOUT = 3,     /* the timeout has passed */
	TUTTI_ABORTED = 4,     /* this rank or another aborted the operation */
	TUTTI_MISMATCH = 5,    /* ranks made different calls */
	TUTTI_PEER_LOST = 6,   /* a rank that is needed has died or finalized */
	TUTTI_NO_MEMORY = 7,   /* an allocation failed */
	TUTTI_UNSUPPORTED = 8, /* this build or machine lacks the feature */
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
	TUTTI_BOOL = 12,    /* one byte; any value but 0 is true */
	TUTTI_F32_I32 = 13, /* a tutti_f32_i32 */
	TUTTI_F64_I64 = 14, /* a tutti_f64_i64 */
	TUTTI_RECORD = 64,  /* only with a reduction registered with a record_size */
} tutti_type;

/* A value and its index, for TUTTI_MINLOC and TUTTI_MAXLOC. The index is yours to choose. */
typedef struct tutti_f32_i32 {
	float value;
	int32_t index;
} tutti_f32_i32;

/* Like tutti_f32_i32, with 64 bits in each field. */
typedef struct tutti_f64_i64 {
	double value;
	int64_t index;
} tutti_f64_i64;

/* A reduction. Integer sums and products wrap around. AVG never overflows, and rounds toward zero
 * for integers. MIN and MAX propagate NaN. On BOOL, SUM and MAX mean OR, and PRODUCT and MIN mean
 * AND. AVG of BOOL and bitwise reductions of floats are invalid. F16 and BF16 are combined in F32
 * and rounded after each step, unless `options.precise` is set. Results do not depend on the
 * thread's floating-point mode.
 *
 * MINLOC and MAXLOC are the only built-in reductions of F32_I32 and F64_I64, and take no other
 * type. They pick the pair with the least or the greatest value, and among equal values the one
 * with the lowest index. A NaN wins over every number. */
typedef enum tutti_op {
	TUTTI_SUM = 0,
	TUTTI_PRODUCT = 1,
	TUTTI_MIN = 2,
	TUTTI_MAX = 3,
	TUTTI_AVG = 4,
	TUTTI_BAND = 5,
	TUTTI_BOR = 6,
	TUTTI_BXOR = 7,
	TUTTI_MINLOC = 8,
	TUTTI_MAXLOC = 9,
	TUTTI_FIRST_USER_OP = 256, /* tutti_op_register returns values in this range */
	TUTTI_LAST_USER_OP = 511,
} tutti_op;

/* The kind of operation that a future represents. */
typedef enum tutti_kind {
	TUTTI_KIND_OTHER = 0, /* a timer, a promise or a composed future */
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
	TUTTI_KIND_GROUP_GROW = 21,
	TUTTI_KIND_GROUP_RECOVER = 22,
} tutti_kind;

/* How the terms of an allreduce or a reduce-scatter cross the network, if it is a SUM or an AVG of
 * F32. Compression loses precision, and must be the same on every rank. Sums are kept in F32, all
 * ranks get the same bits, and NaN and infinity survive. Data that stays on one host, and an input
 * of less than 4 KiB, are never compressed. */
typedef enum tutti_compression {
	TUTTI_COMPRESSION_DEFAULT = 0, /* the group's, which is none unless it has been set */
	TUTTI_COMPRESSION_NONE = 1,
	TUTTI_COMPRESSION_BF16 = 2, /* half the bytes */
	TUTTI_COMPRESSION_INT8 = 3, /* 8 bits, and a scale for every 128 values */
} tutti_compression;

#define TUTTI_FOREVER ((int64_t)-1) /* a number of milliseconds that means no limit */
#define TUTTI_NAME_MAX 63           /* the most bytes in an operation, group or reduction name */
#define TUTTI_NO_RANK (-1)          /* a rank number that means no rank */
#define TUTTI_DIMS_MAX 8            /* the most strided, sparse or dense dimensions */

/* The last argument of every operation. A NULL pointer or a zero field selects the default. */
typedef struct tutti_options {
	size_t size;           /* sizeof(tutti_options); TUTTI_OPTIONS sets it */
	int64_t timeout_ms;    /* counts from the call, and may be TUTTI_FOREVER. The default is the
				  group's timeout, or no limit for a receive. */
	tutti_future *after;   /* the operation starts only when this future has succeeded, and is
				  aborted if it fails. A collective takes its place in the call
				  order at the call, and a message when it starts. The caller keeps
				  its reference to this future. */
	const char *name;      /* appears in error messages, and names a group that is created */
	const char *algorithm; /* a name from tutti_algorithm_name; the same on every rank */
	int precise;           /* nonzero: reduce F16 and BF16 in F32, and round only once */
	int timing;            /* nonzero: record the operation's start time and duration */
	void *stream;          /* the operation waits for the work that is on this CUDA stream at
				  the call. For device memory, the default is the thread's current
				  stream. A message in host memory, or a batch with one, is posted
				  only when that work is done. See device.h. */
	/* Cannot be combined with `algorithm`, which also turns the group's compression off. */
	tutti_compression compression;
	/* Error feedback for tutti_allreduce: `count` floats in host memory, which start as zeros.
	 * A call that compresses adds them to its terms, and replaces them with what this rank's
	 * rounding has left out of the result. They are undefined after a failure. */
	float *residual;
} tutti_options;

/* Builds options for use as an argument, as in `TUTTI_OPTIONS(.timeout_ms = 500)`. In C++, give the
 * fields in their declared order, and use the pointer within the same expression. */
#define TUTTI_OPTIONS(...) TUTTI_SIZED(tutti_options, __VA_ARGS__)

/* The implementation of TUTTI_OPTIONS and the similar macros. */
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

/* Returns the message of this thread's last failure, including one that tutti_await returned, or
 * "". A success does not clear the message, and the next failure overwrites it. The pointer is
 * valid until the thread ends. */
TUTTI_API const char *tutti_last_error(void);

/* Returns a static name such as "timeout" or "peer lost", or "unknown" for a bad value. */
TUTTI_API const char *tutti_status_name(tutti_status status);

/* Returns a static name such as "f32", or "unknown" for a bad value. */
TUTTI_API const char *tutti_type_name(tutti_type type);

/* Returns a static name such as "sum". It is "user" for a value in the range of tutti_op_register,
 * and "unknown" for a bad value. */
TUTTI_API const char *tutti_op_name(tutti_op op);

/* Returns a static name such as "allreduce", or "unknown" for a bad value. */
TUTTI_API const char *tutti_kind_name(tutti_kind kind);

/* Returns the size of one element in bytes, or 0 for TUTTI_RECORD and for an unknown type. */
TUTTI_API size_t tutti_type_size(tutti_type type);

/* Returns the version of the loaded library, as a static string "major.minor.patch". */
TUTTI_API const char *tutti_version(void);

#endif
