/* A pipeline passes any number of chunks through a few stages of pinned memory. Each chunk is
 * loaded into a stage, used by the client and stored. The stage is then reused for a later
 * chunk. */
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
	/* Optional. They enqueue a chunk's copies with copy_enqueue. */
	void (*load)(struct pipeline *, size_t chunk);
	void (*store)(struct pipeline *, size_t chunk);
	void (*on_free)(struct pipeline *); /* optional; runs after the last copy */
	struct task *client;                /* scheduled when a chunk becomes ready */

	struct device_op *work;
	struct list link;
	struct span buffer; /* this and the next are set by pipeline_start_buffer */
	size_t chunk_bytes;
	struct stage stages[PIPELINE_STAGES];
};

/* Chooses the chunk size for `total` bytes. It is a multiple of PACE_UNIT. */
size_t pipeline_chunk_bytes(size_t total);

/* Starts to load the first chunks. Those without a device copy are ready at once. Returns false if
 * the operation has failed. */
bool pipeline_start(struct pipeline *pipeline, struct device_op *work, size_t stage_bytes);
/* Does the same for chunks that are consecutive parts of `buffer`. It sets `chunks`, and also
 * `load` unless the client has set `store`. */
bool pipeline_start_buffer(struct pipeline *pipeline, struct device_op *work, struct span buffer);

/* The part of `span` that is in `chunk`. */
static inline struct span pipeline_part(const struct pipeline *pipeline, struct span span,
					size_t chunk)
{
	size_t from = chunk * pipeline->chunk_bytes;

	return span_slice(span, from, MIN(pipeline->chunk_bytes, span.size - from));
}

static inline char *pipeline_memory(const struct pipeline *pipeline, size_t chunk)
{
	return pipeline->stages[chunk % PIPELINE_STAGES].pinned->memory;
}

bool pipeline_ready(const struct pipeline *pipeline, size_t chunk);
/* Stores a ready chunk that the client has finished with, and then reuses its stage. */
void pipeline_release(struct pipeline *pipeline, size_t chunk);

/* pipelines_stop runs when the operation ends, and pipelines_free once its copies have finished
 * too. */
void pipelines_stop(struct device_op *work);
void pipelines_free(struct device_op *work);

#endif
