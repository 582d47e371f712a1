/* A pipeline takes any number of chunks through a few stages of pinned memory. Each chunk is
 * loaded, used by the client, and stored, and its stage then goes on to a later one. */
#ifndef GPU_STAGING_PIPELINE_H
#define GPU_STAGING_PIPELINE_H

#include "gpu/cuda/pinned.h"
#include "gpu/device_op.h"

/* One stage loads, two are in use by the algorithm, and one stores. This and the chunk sizes assume
 * that a driver call takes a few microseconds and a 1 MiB copy about 40. No GPU was measured. */
#define PIPELINE_STAGES 4

struct stage {
	struct waiter copies;
	struct pipeline *pipeline;
	struct pinned *pinned;
	size_t chunk;
	enum {
		STAGE_LOADING,
		STAGE_READY,
		STAGE_STORING
	} state;
};

/* The client sets the first five fields. */
struct pipeline {
	size_t chunks;
	/* Either may be NULL. They call copy_load and copy_store. */
	void (*load)(struct pipeline *, size_t chunk);
	void (*store)(struct pipeline *, size_t chunk);
	void (*on_free)(
		struct pipeline *); /* optional: the operation and all its copies have ended */
	struct task *client;        /* scheduled when a chunk becomes ready */

	struct device_op *work;
	struct list link;
	struct stage stages[PIPELINE_STAGES];
};

/* A good size for the chunks of so many bytes: a multiple of PACE_UNIT. */
size_t pipeline_chunk_bytes(size_t total);

/* Chunks that need no copy are ready at once. False if the operation has failed. */
bool pipeline_start(struct pipeline *pipeline, struct device_op *work, size_t stage_bytes);

static inline char *pipeline_memory(const struct pipeline *pipeline, size_t chunk)
{
	return pipeline->stages[chunk % PIPELINE_STAGES].pinned->memory;
}

bool pipeline_ready(const struct pipeline *pipeline, size_t chunk);
/* The client has finished with a chunk that was ready. */
void pipeline_release(struct pipeline *pipeline, size_t chunk);

/* When the operation has ended, and when its copies have too. */
void pipelines_stop(struct device_op *work);
void pipelines_free(struct device_op *work);

#endif
