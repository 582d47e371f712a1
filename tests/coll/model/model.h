/* A serial model of every dense operation. A `struct call` describes one call, the same on all
 * ranks; every input is a function of it, so each rank can work out alone what it should get. */
#ifndef TESTS_COLL_MODEL_MODEL_H
#define TESTS_COLL_MODEL_MODEL_H

#include "runtime/base/list.h"
#include "tests/rank.h"

enum form {
	PLAIN,
	UNEVEN,
	LIST,
	MIXED, /* the list form on odd ranks, and the uneven one on the others */
	COALESCED,
	MULTI,
	DYNAMIC,
	BATCH, /* an uneven alltoall made of messages */
};

/* How the lengths of uneven blocks, or of coalesced parts, spread from 0 to `count`. */
enum spread {
	SCATTERED, /* and a third of them empty */
	RISING,
	ONLY_ONE,
	EQUAL,
	SPREADS
};

enum memory {
	ORDINARY,
	SHARED_BY_SOME, /* tutti_alloc on the odd ranks */
	SHARED_BY_ALL,
	MEMORIES
};

enum user_op {
	BUILT_IN,
	ARGMAX,
	TOP_K,
	MATRIX_PRODUCT,
	ODD_RECORD,
	BYTE_SUM,     /* on the built-in types, */
	LAST_NONZERO, /* as this is */
	WIDE_RECORD,
	WIDEST_RECORD,
	USER_OPS
};

struct variant {
	tutti_kind kind;
	enum form form;
};

/* Memory that the host cannot touch, such as a device's. */
struct elsewhere {
	void *(*alloc)(size_t bytes);
	void (*free)(void *memory);
	void (*copy)(void *to, const void *from, size_t bytes);
};

struct call {
	tutti_kind kind;
	enum form form;
	uint64_t seed;
	size_t count;
	size_t parts; /* coalesced parts, local buffers, or a batch's messages to a peer; else 1 */
	size_t root_index;
	int root;
	tutti_type type;
	tutti_op op;
	enum user_op user; /* replaces op */
	enum spread spread;
	enum memory memory;
	const struct elsewhere *elsewhere; /* if this rank's buffers are there */
	const char *algorithm;
	bool in_place, precise;
	bool spare;   /* buffers that a rank does not use are real, and not NULL */
	bool inexact; /* floats whose sum depends on the order; the outputs are only digested */
};

/* calls.c */

extern const struct variant variants[];
extern const size_t variant_count;

uint64_t mix(uint64_t a, uint64_t b);
/* The next number below `bound` from a generator whose state may start anywhere. */
size_t draw(uint64_t *state, size_t bound);

bool kind_scans(tutti_kind kind);
bool kind_reduces(tutti_kind kind);
bool kind_has_root(tutti_kind kind);
/* A valid call with small blocks, and the library's choice of algorithm. */
struct call call_random(uint64_t *state, struct variant variant, int size);
void call_set_reduction(struct call *call, tutti_type type, tutti_op op, enum user_op user);
/* The kind that the library knows it by. */
tutti_kind call_kind(const struct call *call);
/* Whether its forced algorithm cannot serve it. */
bool call_is_refused(const struct call *call);
/* Valid until this thread's next use. */
const char *call_text(const struct call *call, int size);

/* values.c */

/* Names one block of input. */
struct source {
	int rank;
	size_t part, block;
};

struct user_ops {
	tutti_op ops[USER_OPS];
};

/* Each rank registers them in another order. */
struct user_ops user_ops_register(tutti_group *world);
bool user_op_commutes(enum user_op user);
bool user_op_takes_records(enum user_op user);
const char *user_op_name(enum user_op user);

size_t element_size(const struct call *call);
void values_fill(const struct call *call, int size, struct source source, char *out, size_t count);
/* Reduces that block over the first `ranks`, and in the multi form over all parts, in order. */
void values_reduce(const struct call *call, int size, int ranks, struct source source, char *out,
		   size_t count);

/* trial.c: one call on one rank. */

/* The inputs or the outputs: `blocks` of them for each part. */
struct side {
	size_t blocks;
	bool used, present;
	struct place {
		size_t offset, count; /* bytes into the arena, and elements */
	} * places;
};

struct trial {
	struct call call;
	tutti_group *group;
	int rank, size;
	struct side in, out;
	char *arena;    /* all buffers, with guard bytes around each */
	char *posted;   /* the arena, or its copy elsewhere */
	char *expected; /* what the arena should hold afterwards */
	size_t bytes;
	tutti_future *future;
};

struct trial *trial_start(tutti_group *group, const struct call *call, const struct user_ops *user,
			  tutti_future *after);
/* Waits, compares and frees. Returns a digest of the outputs. It needs the group only if the call
 * uses tutti_alloc. */
uint64_t trial_finish(struct trial *trial);

/* post.c */

tutti_future *trial_post(const struct trial *trial, tutti_op op, const tutti_options *options);

#endif
