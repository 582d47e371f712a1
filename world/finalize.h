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

static inline struct world_future *
world_future_new(struct world *world, const struct future_class *class, const char *name)
{
	struct world_future *made =
		(struct world_future *)future_new(world->runtime, class, sizeof(*made), name);

	if (made) {
		made->future.observed =
			true; /* finalize does not warn if these are never awaited */
		made->world = world;
		made->step.future = NULL;
	}
	return made;
}

/* Makes the finalize future. Returns NULL if memory has run out. */
struct world_future *finalize_prepare(struct world *world);
/* Completes the finalize future, once the net has sent its goodbyes. */
void finalize_conclude(struct world *world);

#endif
