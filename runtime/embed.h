/* The parts of leaving the application's event loop that finalize needs. */
#ifndef RUNTIME_EMBED_H
#define RUNTIME_EMBED_H

#include "runtime/runtime.h"

/* Stops the adapter, if there is one, and lets the calling thread run callbacks in its waits. */
void embed_release_callbacks(tutti_runtime *runtime);

/* Leaves the application's event loop for good, and closes the descriptor. */
void embed_close(tutti_runtime *runtime);

/* Asks the embedder, if there is one, for a dispatch. Returns how many there have been so far. */
uint64_t embed_probe(tutti_runtime *runtime);

#endif
