/* Finds the devices, and keeps their contexts, their events and each thread's current streams. */
#include "gpu/cuda/device.h"

#include "runtime/base/memory.h"
#include "runtime/base/span.h"

#include <errno.h>

static struct {
	pthread_mutex_t lock;
	bool listed; /* the driver was loaded, so the list or `failure` is final */
	atomic_int count;
	struct device *all;
	struct error failure;
} devices = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Each thread's current stream on each device. NULL means TUTTI_LEGACY_STREAM. */
static _Thread_local void *current_streams[DEVICES_MAX];

static _Thread_local struct {
	int depth;
	CUstreamCaptureMode mode; /* the mode to swap in next */
} entered = {.mode = CU_STREAM_CAPTURE_MODE_RELAXED};

static bool describe_device(struct device *device, int number, struct error *error)
{
	int major, minor;

	device->number = number;
	pthread_mutex_init(&device->lock, NULL);
	if (!CUDA(error, cuDeviceGet, &device->handle, number) ||
	    !CUDA(error, cuDeviceGetName, device->name, sizeof(device->name) - 1, device->handle) ||
	    !CUDA(error, cuDeviceGetUuid_v2, &device->uuid, device->handle) ||
	    !CUDA(error, cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
		  device->handle) ||
	    !CUDA(error, cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
		  device->handle) ||
	    !CUDA(error, cuDeviceGetAttribute, &device->has_pools,
		  CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, device->handle))
		return false;
	device->capability = 10 * major + minor;
	return true;
}

static bool list_devices(struct error *error)
{
	int count = 0;

	if (!CUDA(error, cuInit, 0) || !CUDA(error, cuDeviceGetCount, &count))
		return false;
	count = MIN(count, DEVICES_MAX);
	devices.all = count ? memory_zalloc((size_t)count, sizeof(*devices.all)) : NULL;
	if (!devices.all) {
		error_set(error, TUTTI_UNSUPPORTED,
			  count ? "memory has run out" : "the driver finds none");
		return false;
	}
	for (int i = 0; i < count; i++)
		if (!describe_device(&devices.all[i], i, error))
			return false;
	devices.count = count;
	return true;
}

int devices_count(struct error *error)
{
	struct error why;

	if (devices.count)
		return devices.count;
	pthread_mutex_lock(&devices.lock);
	if (!devices.listed && (devices.listed = library_load(&cuda_library, &devices.failure)) &&
	    !list_devices(&why))
		error_set(&devices.failure, TUTTI_UNSUPPORTED, "there is no CUDA device to use: %s",
			  why.text);

	int count = devices.count;
	if (!count)
		*error = devices.failure;
	pthread_mutex_unlock(&devices.lock);
	return count;
}

/* Returns the device of the thread's context, or device 0 without one, as the CUDA runtime does. */
static struct device *current_device(struct error *error)
{
	CUcontext context;
	CUdevice handle;

	if (!CUDA(error, cuCtxGetCurrent, &context) ||
	    (context && !CUDA(error, cuCtxGetDevice, &handle)))
		return NULL;
	for (int i = 0; i < devices.count; i++)
		if (!context || devices.all[i].handle == handle)
			return &devices.all[i];
	error_set(error, TUTTI_UNSUPPORTED, "Tutti uses only the first %d devices", DEVICES_MAX);
	return NULL;
}

struct device *device_find(int number, struct error *error)
{
	if (!devices_count(error))
		return NULL;
	if (number == TUTTI_CURRENT_DEVICE)
		return current_device(error);
	if (number >= 0 && number < devices.count)
		return &devices.all[number];
	error_set(error, TUTTI_INVALID, "device is %d, and there are devices 0 to %d", number,
		  devices.count - 1);
	return NULL;
}

/* The primary context is kept until the process ends. */
static CUcontext context_of(struct device *device, struct error *error)
{
	CUcontext context = device->context;

	if (!context && CUDA(error, cuDevicePrimaryCtxRetain, &context, device->handle))
		device->context = context;
	return device->context;
}

static bool context_enter(CUcontext context, struct error *error)
{
	if (!CUDA(error, cuCtxPushCurrent_v2, context))
		return false;
	if (entered.depth++ == 0)
		cuda.cuThreadExchangeStreamCaptureMode(&entered.mode);
	return true;
}

bool device_enter(struct device *device, struct error *error)
{
	CUcontext context = context_of(device, error);

	return context && context_enter(context, error);
}

void device_leave(void)
{
	CUcontext left;

	if (--entered.depth == 0)
		cuda.cuThreadExchangeStreamCaptureMode(&entered.mode);
	cuda.cuCtxPopCurrent_v2(&left);
}

static struct device *owner_of(CUstream stream, struct error *error)
{
	CUcontext context;

	if (!CUDA(error, cuStreamGetCtx, stream, &context))
		return NULL;
	for (int i = 0; i < devices.count; i++)
		if (devices.all[i].context == context)
			return &devices.all[i];
	if (!context_enter(context, error))
		return NULL;

	struct device *device = current_device(error);
	device_leave();
	if (!device || !context_of(device, error))
		return NULL;
	if (device->context == context)
		return device;
	error_set(error, TUTTI_UNSUPPORTED, "the stream is not in its device's primary context");
	return NULL;
}

bool stream_is_default(const void *given)
{
	return !given || given == TUTTI_LEGACY_STREAM || given == PER_THREAD_STREAM;
}

bool stream_resolve(struct stream *stream, void *given, struct device *device, struct error *error)
{
	if (!devices_count(error))
		return false;
	if (!stream_is_default(given))
		device = owner_of(given, error);
	else if (!device)
		device = current_device(error);
	if (device && !given)
		given = current_streams[device->number];
	*stream = (struct stream){device, given ? given : TUTTI_LEGACY_STREAM};
	return device;
}

bool stream_create(struct stream *stream, struct device *device, struct error *error)
{
	int lowest, highest;

	*stream = (struct stream){device, NULL};
	return device_enter(device, error) &&
	       device_leave_with(CUDA(error, cuCtxGetStreamPriorityRange, &lowest, &highest) &&
				 CUDA(error, cuStreamCreateWithPriority, &stream->handle,
				      CU_STREAM_NON_BLOCKING, highest));
}

void stream_destroy(struct stream *stream)
{
	if (stream->handle)
		(void)CUDA_ON(stream->device, NULL, cuStreamDestroy_v2, stream->handle);
	stream->handle = NULL;
}

bool stream_wait(struct stream stream, CUevent event, struct error *error)
{
	return CUDA_ON(stream.device, error, cuStreamWaitEvent, stream.handle, event, 0);
}

bool stream_synchronize(struct stream stream, struct error *error)
{
	return CUDA_ON(stream.device, error, cuStreamSynchronize, stream.handle);
}

bool stream_is_captured(struct stream stream, bool *captured, struct error *error)
{
	CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;

	if (!device_enter(stream.device, error))
		return false;

	CUresult result = cuda.cuStreamIsCapturing(stream.handle, &capture);
	device_leave();
	*captured = capture != CU_STREAM_CAPTURE_STATUS_NONE;
	if (result != CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)
		return cuda_succeeded(result, "cuStreamIsCapturing", error);
	error_set(
		error, TUTTI_UNSUPPORTED,
		"the default stream cannot be used while a blocking stream is being captured into "
		"a CUDA graph; name a stream");
	return false;
}

bool stream_check_uncaptured(struct stream stream, struct error *error)
{
	bool captured;

	if (!stream_is_captured(stream, &captured, error))
		return false;
	if (captured)
		error_set(error, TUTTI_UNSUPPORTED,
			  "the stream is being captured into a CUDA graph");
	return !captured;
}

static struct event *event_take(struct device *device, struct error *error)
{
	pthread_mutex_lock(&device->lock);

	struct event *event = device->spare_events;
	if (event)
		device->spare_events = event->next;
	pthread_mutex_unlock(&device->lock);
	if (event)
		return event_hold(event);
	if (!(event = memory_zalloc(1, sizeof(*event)))) {
		error_system(error, ENOMEM, "cannot create an event");
		return NULL;
	}
	event->device = device;
	if (CUDA_ON(device, error, cuEventCreate, &event->handle, CU_EVENT_DISABLE_TIMING))
		return event_hold(event);
	memory_free(event);
	return NULL;
}

struct event *event_record(struct stream stream, struct error *error)
{
	struct event *event = event_take(stream.device, error);

	if (event && !CUDA_ON(stream.device, error, cuEventRecord, event->handle, stream.handle))
		event_release(&event);
	return event;
}

struct event *event_record_user(void *given, struct device *device, struct error *error)
{
	struct stream stream;

	return stream_resolve(&stream, given, device, error) &&
			       stream_check_uncaptured(stream, error)
		       ? event_record(stream, error)
		       : NULL;
}

tutti_status event_query(const struct event *event, struct error *error)
{
	if (!device_enter(event->device, error))
		return error->status;

	CUresult result = cuda.cuEventQuery(event->handle);
	device_leave();
	if (result == CUDA_ERROR_NOT_READY)
		return TUTTI_PENDING;
	return cuda_succeeded(result, "cuEventQuery", error) ? TUTTI_OK : error->status;
}

void event_release(struct event **event)
{
	struct event *spare = *event;

	*event = NULL;
	if (!spare || --spare->references)
		return;
	pthread_mutex_lock(&spare->device->lock);
	spare->next = spare->device->spare_events;
	spare->device->spare_events = spare;
	pthread_mutex_unlock(&spare->device->lock);
}

int tutti_device_count(void)
{
	return devices_count(error_last());
}

bool tutti_nccl_available(void)
{
	return tutti_device_count() > 0 && library_load(&nccl_library, error_last());
}

const char *tutti_device_name(int number)
{
	const struct device *device = device_find(number, error_last());

	return device ? device->name : NULL;
}

bool tutti_device_has_half(int number)
{
	const struct device *device = device_find(number, error_last());

	if (device && device->capability < 53)
		error_set(error_last(), TUTTI_UNSUPPORTED,
			  "%s has a compute capability below 5.3, and no half precision",
			  device->name);
	return device && device->capability >= 53;
}

tutti_status tutti_device_get(int *number)
{
	const struct device *device = device_find(TUTTI_CURRENT_DEVICE, error_last());

	if (device && !number)
		return error_set(error_last(), TUTTI_INVALID, "tutti_device_get: device is NULL");
	if (device)
		*number = device->number;
	return status_of(device);
}

tutti_status tutti_device_set(int number)
{
	struct error *error = error_last();
	struct device *device = device_find(number, error);

	return status_of(device && context_of(device, error) &&
			 CUDA(error, cuCtxSetCurrent, device->context));
}

tutti_status tutti_device_synchronize(void)
{
	struct error *error = error_last();
	struct device *device = device_find(TUTTI_CURRENT_DEVICE, error);

	return status_of(device && CUDA_ON(device, error, cuCtxSynchronize, ));
}

tutti_status tutti_stream_get(void **handle)
{
	struct stream stream;

	if (!stream_resolve(&stream, NULL, NULL, error_last()))
		return error_last()->status;
	if (!handle)
		return error_set(error_last(), TUTTI_INVALID, "tutti_stream_get: stream is NULL");
	*handle = stream.handle;
	return TUTTI_OK;
}

tutti_status tutti_stream_set(void *handle)
{
	struct error *error = error_last();
	struct device *device = device_find(TUTTI_CURRENT_DEVICE, error);
	struct stream stream;

	if (!device || !stream_resolve(&stream, handle, device, error))
		return error->status;
	if (stream.device != device)
		return error_set(error, TUTTI_INVALID,
				 "the stream is one of device %d, and the current device is %d",
				 stream.device->number, device->number);
	current_streams[device->number] = handle;
	return TUTTI_OK;
}

tutti_status tutti_stream_synchronize(void *handle)
{
	struct stream stream;

	return status_of(stream_resolve(&stream, handle, NULL, error_last()) &&
			 stream_check_uncaptured(stream, error_last()) &&
			 stream_synchronize(stream, error_last()));
}
