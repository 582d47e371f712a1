/* Every kind of event loop that docs/event-loops.md covers, behind one interface. A rank has one
 * at a time. None has a timeout of its own, so a signal that Tutti fails to give hangs the test. */
#ifndef TESTS_LOOPS_EMBEDDERS_H
#define TESTS_LOOPS_EMBEDDERS_H

#include "tests/rank.h"

struct embedder {
	const char *name;
	void (*open)(void);
	void (*attach)(tutti_runtime *runtime);
	void (*detach)(tutti_runtime *runtime);
	/* Runs the loop until it ends by itself. */
	void (*run)(void);
	/* Calls `function` in a later turn, from an event of the loop's own. One at a time. */
	void (*soon)(void (*function)(void));
	/* After finalize. Checks that nothing is left in the loop. */
	void (*close)(void);
	bool adapted; /* through tutti_runtime_attach, and not only the descriptor */
};

extern const struct embedder embedder_libuv, embedder_libevent, embedder_glib;
extern const struct embedder embedder_poll, embedder_epoll, embedder_epoll_edge, embedder_uring;

#endif
