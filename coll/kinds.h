/* The table that gives each kind of operation's name, and describes its buffers. */
#ifndef COLL_KINDS_H
#define COLL_KINDS_H

#include <tutti/base.h>

enum {
	KINDS = TUTTI_KIND_GROUP_RECOVER + 1
};

struct side_shape {
	bool cut;       /* the buffer is divided into a block for each rank */
	bool root_only; /* the other ranks need no buffer */
	bool not_first; /* rank 0 needs no buffer */
};

static inline bool side_is_needed(struct side_shape side, int rank, int root)
{
	return side.root_only ? rank == root : rank >= side.not_first;
}

struct shape {
	const char *name;
	bool dense; /* a collective on `in` and `out`; the fields below apply only then */
	bool reduces, rooted;
	struct side_shape in, out;
};

extern const struct shape shapes[KINDS];

/* Returns NULL unless the kind is dense. `kind` may be out of range, as one from a peer can be. */
const struct shape *dense_shape(tutti_kind kind);

#endif
