/* The names and sizes of types and reductions. */
#include "runtime/base/list.h"

#include <tutti/base.h>

static const struct {
	const char *name;
	size_t size;
} types[] = {
	{"f16", 2}, {"bf16", 2}, {"f32", 4},  {"f64", 8},     {"i8", 1},
	{"u8", 1},  {"i16", 2},  {"u16", 2},  {"i32", 4},     {"u32", 4},
	{"i64", 8}, {"u64", 8},  {"bool", 1}, {"f32_i32", 8}, {"f64_i64", 16},
};

size_t tutti_type_size(tutti_type type)
{
	return (size_t)type < LENGTH(types) ? types[type].size : 0;
}

const char *tutti_type_name(tutti_type type)
{
	if (type == TUTTI_RECORD)
		return "record";
	return (size_t)type < LENGTH(types) ? types[type].name : "unknown";
}

const char *tutti_op_name(tutti_op op)
{
	static const char *const names[] = {"sum",  "product", "min",  "max",    "avg",
					    "band", "bor",     "bxor", "minloc", "maxloc"};

	if (op >= TUTTI_FIRST_USER_OP && op <= TUTTI_LAST_USER_OP)
		return "user";
	return (size_t)op < LENGTH(names) ? names[op] : "unknown";
}
