/* A fence lets the event loop wait until the device has reached a CUDA event, as a fence does in
 * Vulkan. */
#ifndef GPU_CUDA_FENCE_H
#define GPU_CUDA_FENCE_H

#include "gpu/cuda/device.h"
#include "runtime/loop/loop.h"

struct fence {
	struct task task; /* runs once the event completes or the device fails */
	struct event event;
	struct list link; /* while it is watched */
	bool notifies;    /* a host function will wake the loop after the event */
	bool failed;      /* the reason is in fences->failure */
};

struct fences {
	struct loop *loop;
	struct list watched; /* oldest first */
	struct list *next;   /* the next fence to poll, or the list's head */
	struct source source;
	struct watch watch;     /* an eventfd, to which each host function adds 1 */
	uint64_t notifications; /* host functions whose write has not been read yet */
	struct timer timer;
	int64_t last_added_at; /* when the newest fence was started */
	struct error failure;
};

/* Returns 0 or an errno. Closing `watch` undoes it. */
int fences_open(struct fences *fences, struct loop *loop);

/* Takes ownership of the event. */
void fence_start(struct fences *fences, struct fence *fence, struct event event,
		 void (*run)(struct task *));
/* Must be called for every fence, even after its task has run. */
void fence_stop(struct fences *fences, struct fence *fence);

#endif
