/* Fences: marks in streams, as things that the loop waits for. */
#ifndef GPU_CUDA_FENCE_H
#define GPU_CUDA_FENCE_H

#include "gpu/cuda/device.h"
#include "runtime/loop/loop.h"

struct fence {
	struct task task; /* runs once the device has passed the mark, or has failed */
	struct event event;
	struct list link; /* while it is watched */
	bool notifies;    /* a host function follows it */
	bool failed;      /* as the `failure` of the fences says */
};

struct fences {
	struct loop *loop;
	struct list watched; /* oldest first */
	struct list *next;   /* the next to be looked at, or the head */
	struct source source;
	struct watch watch;
	struct notifier *notifier;
	struct timer timer;
	int64_t last_added_at; /* when the last one came */
	struct error failure;
};

/* Returns 0 or an errno. */
int fences_open(struct fences *fences, struct loop *loop);
void fences_close(struct fences *fences);

/* Takes over the mark. */
void fence_start(struct fences *fences, struct fence *fence, struct event event,
		 void (*run)(struct task *));
/* Needed in any case, also after its task has run. */
void fence_stop(struct fences *fences, struct fence *fence);

#endif
