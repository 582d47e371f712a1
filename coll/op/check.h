/* These functions check arguments, and fill in the operation's fields as they go. Each returns
 * false after op_invalid, with the argument named, or when memory has run out. */
#ifndef COLL_OP_CHECK_H
#define COLL_OP_CHECK_H

#include "coll/op/op.h"

enum {
	ENTRIES_MAX = 1 << 24
}; /* in an array of parts or messages */

bool check_type(struct plan *plan, tutti_type type);
/* Checks the type and the reduction. */
bool check_reduction(struct plan *plan, const tutti_group *group, tutti_type type,
		     tutti_op reduction);
/* Checks the type, and the reduction and the root if the kind has them. */
bool check_elements(struct plan *plan, const tutti_group *group, const struct plan_key *key);
/* Sets the kernel and the divisor of an average of this many terms. */
void plan_average(struct plan *plan, uint32_t terms);

bool check_entries(const char *name, const void *array, size_t n, size_t least, size_t most);

/* An argument, or a field of an entry of one. */
struct argument {
	const char *name;
	const char *field; /* NULL unless it is an entry: "" or ".data" */
	size_t index;
};

#define ARGUMENT(name) ((struct argument){name, NULL, 0})
#define ENTRY(name, index, field) ((struct argument){name, field, index})

COLD bool refuse_argument(struct argument argument, const char *format, ...) PRINTF(2, 3);
COLD bool refuse_buffer(struct argument argument, const void *data, size_t bytes);

/* Computes the size of `times` blocks of `count` elements, and checks that it is within the limit.
 */
static inline bool check_count(const struct op *op, struct argument argument, size_t count,
			       size_t times, size_t *bytes)
{
	return (!__builtin_mul_overflow(count, op->plan.element * times, bytes) &&
		*bytes <= BUFFER_BYTES_MAX) ||
	       refuse_argument(argument,
			       "is %zu, which overflows the limit of 2^47 bytes in a buffer",
			       count);
}

static inline bool buffer_is_sound(const void *data, size_t bytes, size_t alignment)
{
	uintptr_t address = (uintptr_t)data;

	return !bytes || (address && !(address & (alignment - 1)) && address + bytes > address);
}

static inline bool check_buffer(const struct op *op, struct argument argument, const void *data,
				size_t bytes)
{
	size_t fields = op->plan.type > TUTTI_BOOL ? 2 : 1; /* a pair is aligned like its fields */
	size_t alignment = op->plan.type == TUTTI_RECORD ? 1 : op->plan.element / fields;

	return buffer_is_sound(data, bytes, alignment) || refuse_buffer(argument, data, bytes);
}

/* To build a span from many buffers, layout_begin makes room for `most` of them, and layout_add
 * appends each. */
bool layout_begin(struct op *op, struct span *span, size_t most);

static inline void layout_add(struct span *span, const void *data, size_t bytes)
{
	struct layout *layout = span->layout;

	if (!bytes)
		return;
	layout->segments[layout->count++].base = (char *)data;
	layout->segments[layout->count].start = span->size += bytes;
}

/* An operation with buffers other than `in` and `out` lists them. ranges_begin makes room for
 * `most`, ranges_add appends each, and check_ranges checks that no output overlaps another buffer.
 */
bool ranges_begin(struct op *op, size_t most);
void ranges_add(struct op *op, const char *name, struct span span, bool written);
/* For an input that a script reads through `*cursor`. */
void ranges_add_input(struct op *op, const char *name, const void **cursor, size_t bytes);
bool check_ranges(struct op *op);

/* Checks that `in` and `out` overlap only in place: `in_place` of the one may be `out_place` of the
 * other, or with `by_block`, any block may be the other's block of the same rank. */
bool check_overlap(struct op *op, struct span in_place, struct span out_place, bool by_block);

#endif
