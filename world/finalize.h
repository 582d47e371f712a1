/* The parts of finalize that init uses. */
#ifndef WORLD_FINALIZE_H
#define WORLD_FINALIZE_H

#include "coll/group/world.h"

/* The future of init or of finalize. */
struct world_future {
	tutti_future future;
	struct world *world;
	struct future_listener step;
	struct error failure;
};

extern const struct future_class finalize_class;

/* Completes the finalize future, once the net has sent its goodbyes. */
void finalize_conclude(struct world *world);

#endif
