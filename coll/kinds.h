/* The table of the kinds of operation: what each is called, and what buffers it has. */
#ifndef COLL_KINDS_H
#define COLL_KINDS_H

#include <tutti/base.h>

enum {
	KINDS = TUTTI_KIND_EXSCAN + 1
};

struct side_shape {
	bool cut;       /* into a block for each rank */
	bool root_only; /* the other ranks need no buffer */
	bool not_first; /* rank 0 needs none */
};

static inline bool side_is_needed(struct side_shape side, int rank, int root)
{
	return side.root_only ? rank == root : rank >= side.not_first;
}

struct shape {
	const char *name;
	bool dense; /* it is a collective on `in` and `out`, and the rest of this applies */
	bool reduces, rooted;
	struct side_shape in, out;
};

extern const struct shape shapes[KINDS];

/* NULL unless the kind is dense. It may be any number, such as one from a peer. */
const struct shape *dense_shape(tutti_kind kind);

#endif
