/* The devices, which all worlds of a process share: their primary contexts, and what is pooled in
 * each. Any thread may call these, and a failure is put in `error`. */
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
	_Atomic CUcontext context; /* NULL until it is first entered */
	size_t spare_count;
	CUevent spare[SPARE_EVENTS];
};

/* Initialises CUDA. 0 with the reason if there is no device to use. */
int devices_count(struct error *error);

/* NULL if there is none. It takes TUTTI_CURRENT_DEVICE too. */
struct device *device_find(int number, struct error *error);

/* Makes its context current on this thread, until device_leave puts back the one before. Meanwhile
 * the thread's calls neither fail for a graph capture on some other stream, nor invalidate it. */
bool device_enter(struct device *device, struct error *error);
void device_leave(void);

/* A stream, and the device that it belongs to. */
struct stream {
	struct device *device;
	CUstream handle;
};

/* Whether it is NULL, or one of CUDA's handles for a default stream. */
bool stream_is_default(const void *given);

/* Resolves what a user passes. A default stream is taken on `device`, which may be NULL for the
 * current one. */
bool stream_resolve(struct stream *stream, void *given, struct device *device, struct error *error);

/* A new stream of the highest priority, which does not wait for the default stream. */
bool stream_create(struct stream *stream, struct device *device, struct error *error);
/* Its work goes on. Harmless if it has no handle. */
void stream_destroy(struct stream *stream);

/* An event that has been recorded. */
struct event {
	struct device *device;
	CUevent handle;
};

bool event_record(struct event *event, struct stream stream, struct error *error);
/* Likewise, but refuses a stream that is being captured into a graph. */
bool event_record_user(struct event *event, struct stream stream, struct error *error);
/* TUTTI_OK once the device has passed it, TUTTI_PENDING before, or a failure. */
tutti_status event_query(struct event event, struct error *error);
/* Streams that have been told to wait for it still do. Harmless if it has no event. */
void event_release(struct event *event);

bool stream_wait(struct stream stream, CUevent event, struct error *error);
bool stream_synchronize(struct stream stream, struct error *error);

/* One call in a device's context. */
#define CUDA_ON(device, error, ...) \
	(device_enter(device, error) && device_leave_with(CUDA(error, __VA_ARGS__)))

static inline bool device_leave_with(bool result)
{
	device_leave();
	return result;
}

/* For the public calls, which put their failures in the thread's last error. */
static inline tutti_status status_of(bool succeeded)
{
	return succeeded ? TUTTI_OK : error_last()->status;
}

#endif
