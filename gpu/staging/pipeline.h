/* A pipeline passes any number of slabs through a few stages of host memory. Each slab is
 * loaded into a stage, used by the client and stored. The stage is then reused for a later
 * slab. */
#ifndef GPU_STAGING_PIPELINE_H
#define GPU_STAGING_PIPELINE_H

#include "gpu/cuda/pinned.h"
#include "gpu/device_op.h"

/* One stage loads, two are in use by the algorithm, and one stores. This and the slab sizes assume
 * that a driver call takes a few microseconds and a 1 MiB copy about 40. No GPU was measured. */
#define PIPELINE_STAGES 4

struct stage {
	struct waiter copies;
	struct pipeline *pipeline;
	char *memory;
	struct pinned *pinned; /* NULL if the memory is pageable */
	size_t slab;
	enum {
		STAGE_LOADING,
		STAGE_READY,
		STAGE_STORING
	} state;
};

/* The client sets the fields up to `client`. */
struct pipeline {
	size_t slabs;
	/* Optional. They enqueue a slab's copies with copy_enqueue. */
	void (*load)(struct pipeline *, size_t slab);
	void (*store)(struct pipeline *, size_t slab);
	/* Optional: see `salvage` in struct device_backend. The stores of a pipeline that has it
	 * are made even if the operation fails. */
	void (*salvage)(struct pipeline *);
	void (*stop)(struct pipeline *); /* optional; runs when the operation ends */
	bool paused;                     /* nothing is loaded before pipeline_resume */
	struct task *client;             /* scheduled when a slab becomes ready */

	struct device_op *work;
	struct list link;
	struct list in_group; /* for a collective; see pipeline.c */
	size_t stage_bytes;
	bool has_stages;
	struct span buffer; /* this and the next are set by pipeline_start_buffer */
	size_t slab_bytes;
	struct stage stages[PIPELINE_STAGES];
};

/* Chooses the slab size for `total` bytes. It is a multiple of PACE_UNIT. */
size_t pipeline_slab_bytes(size_t total);

/* Starts to load the first slabs. Those without a device copy are ready at once, unless the
 * pipeline is a dense collective's and has to wait for pinned memory. Returns false if the
 * operation has failed. */
bool pipeline_start(struct pipeline *pipeline, struct device_op *work, size_t stage_bytes);
/* Does the same for slabs that are consecutive parts of `buffer`. It sets `slabs`, and also
 * `load` unless the client has set `store`. */
bool pipeline_start_buffer(struct pipeline *pipeline, struct device_op *work, struct span buffer);

void pipeline_resume(struct pipeline *pipeline);

/* The part of `span` that is in `slab`. */
static inline struct span pipeline_part(const struct pipeline *pipeline, struct span span,
					size_t slab)
{
	size_t from = slab * pipeline->slab_bytes;

	return span_slice(span, from, MIN(pipeline->slab_bytes, span.size - from));
}

static inline char *pipeline_memory(const struct pipeline *pipeline, size_t slab)
{
	return pipeline->stages[slab % PIPELINE_STAGES].memory;
}

bool pipeline_ready(const struct pipeline *pipeline, size_t slab);
/* Stores a ready slab that the client has finished with, and then reuses its stage. */
void pipeline_release(struct pipeline *pipeline, size_t slab);

/* Starts the copies that have been noted for a stage. */
void stage_fence(struct stage *stage);

/* These implement `stop`, `salvage` and `release` of struct device_backend. */
void pipelines_stop(struct device_op *work);
void pipelines_salvage(struct device_op *work);
void pipelines_free(struct device_op *work);

#endif
