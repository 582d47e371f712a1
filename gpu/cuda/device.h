/* CUDA devices, streams and events. All worlds of a process share the devices and their primary
 * contexts. Any thread may call these functions, which describe a failure in `error`. It may
 * be NULL for CUDA_ON, stream_create, stream_wait and stream_synchronize.
 *
 * Any driver call can block, so none is made under a runtime's lock. Only event_hold,
 * event_release, stream_is_default, and device_find with the number of a known device make no such
 * call. */
#ifndef GPU_CUDA_DEVICE_H
#define GPU_CUDA_DEVICE_H

#include "gpu/cuda/libraries.h"

#include <pthread.h>
#include <stdatomic.h>
#include <tutti/device.h>

#define PER_THREAD_STREAM ((void *)2)

enum {
	DEVICES_MAX = 64
};

struct device {
	int number;
	CUdevice handle;
	CUuuid uuid;
	int capability; /* 90 for 9.0 */
	int has_pools;  /* for cuMemAllocAsync */
	char name[128];

	pthread_mutex_t lock;
	_Atomic CUcontext context; /* NULL until first used */
	struct event *spare_events;
};

/* Initialises CUDA and counts the devices. Returns 0, with the reason in `error`, if none is
 * usable. */
int devices_count(struct error *error);

/* Returns NULL if there is no such device. `number` may be TUTTI_CURRENT_DEVICE. */
struct device *device_find(int number, struct error *error);

/* Makes the device's context current on this thread, until device_leave restores the previous one.
 * In between, the thread uses the relaxed capture mode, so that its calls neither fail nor break a
 * graph capture on another stream. */
bool device_enter(struct device *device, struct error *error);
void device_leave(void);

/* A stream, and the device that it belongs to. */
struct stream {
	struct device *device;
	CUstream handle;
};

/* Whether `given` is NULL or one of CUDA's special handles for a default stream. */
bool stream_is_default(const void *given);

/* Turns a user's stream handle into a stream. A default stream belongs to `device`, or to the
 * current device if that is NULL. */
bool stream_resolve(struct stream *stream, void *given, struct device *device, struct error *error);

/* A new stream of the highest priority, which does not wait for the default stream. */
bool stream_create(struct stream *stream, struct device *device, struct error *error);
/* Work that is already enqueued still runs. A stream without a handle is ignored. */
void stream_destroy(struct stream *stream);

/* An event that has been recorded. The last reference returns it to its device's pool, which never
 * shrinks, so releasing one needs no driver call. */
struct event {
	struct device *device;
	CUevent handle;
	atomic_uint references;
	struct event *next; /* in the pool */
};

/* Both return a new reference, or NULL. event_record_user takes a user's stream, which it resolves
 * as stream_resolve does, and refuses one that is being captured. */
struct event *event_record(struct stream stream, struct error *error);
struct event *event_record_user(void *given, struct device *device, struct error *error);
/* Returns TUTTI_OK if the event has completed, TUTTI_PENDING if not, or a failure. */
tutti_status event_query(const struct event *event, struct error *error);

static inline struct event *event_hold(struct event *event)
{
	event->references++;
	return event;
}

/* Drops the reference in *event, if there is one, and sets it to NULL. Streams that already wait
 * for the event keep waiting. */
void event_release(struct event **event);

/* Sets *captured to whether work on the stream would go into a CUDA graph. It fails for the default
 * stream while work on that would break another stream's capture. */
bool stream_is_captured(struct stream stream, bool *captured, struct error *error);
/* Fails with TUTTI_UNSUPPORTED for a stream that is being captured. */
bool stream_check_uncaptured(struct stream stream, struct error *error);

bool stream_wait(struct stream stream, CUevent event, struct error *error);
bool stream_synchronize(struct stream stream, struct error *error);

/* Makes one driver call in a device's context. */
#define CUDA_ON(device, error, ...) \
	(device_enter(device, error) && device_leave_with(CUDA(error, __VA_ARGS__)))

static inline bool device_leave_with(bool result)
{
	device_leave();
	return result;
}

/* Turns a result into the status of a public call, whose failure is in the thread's last error. */
static inline tutti_status status_of(bool succeeded)
{
	return succeeded ? TUTTI_OK : error_last()->status;
}

#endif
