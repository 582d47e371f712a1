/* CUDA devices, streams and events. All worlds of a process share the devices and their primary
 * contexts. Any thread may call these functions, which describe a failure in `error`. It may
 * be NULL for CUDA_ON, stream_create, stream_wait and stream_synchronize. */
#ifndef GPU_CUDA_DEVICE_H
#define GPU_CUDA_DEVICE_H

#include "gpu/cuda/libraries.h"

#include <pthread.h>
#include <tutti/device.h>

enum {
	DEVICES_MAX = 64,
	SPARE_EVENTS = 256
};

struct device {
	int number;
	CUdevice handle;
	CUuuid uuid;
	int capability; /* 90 for 9.0 */
	char name[128];

	pthread_mutex_t lock;
	_Atomic CUcontext context; /* NULL until first used */
	size_t spare_count;
	CUevent spare[SPARE_EVENTS];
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

/* An event that has been recorded. */
struct event {
	struct device *device;
	CUevent handle;
};

bool event_record(struct event *event, struct stream stream, struct error *error);
/* Records an event in a user's stream, which it resolves as stream_resolve does. It refuses a
 * stream that is being captured into a CUDA graph. */
bool event_record_user(struct event *event, void *given, struct device *device,
		       struct error *error);
/* Returns TUTTI_OK if the event has completed, TUTTI_PENDING if not, or a failure. */
tutti_status event_query(struct event event, struct error *error);
/* Returns the event to its device's pool. Streams that already wait for it keep waiting. An event
 * without a handle is ignored. */
void event_release(struct event *event);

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
