/* What init needs of finalize. */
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
		made->future.observed = true; /* nobody forgets these by mistake */
		made->world = world;
		made->step.future = NULL;
	}
	return made;
}

/* The finalize future, or NULL. */
struct world_future *finalize_prepare(struct world *world);
/* The net has said its goodbye. */
void finalize_conclude(struct world *world);

#endif
