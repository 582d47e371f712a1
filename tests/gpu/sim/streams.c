/* The simulated driver's streams and events. Each stream is a thread that dawdles at random. None
 * is ever freed, so an event is only a stream and a count of its work. No stream synchronises with
 * the default one. */
#include "tests/gpu/sim/sim.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	HIGHEST_PRIORITY = -5,
	DELAY_MOST_US = 300,
	PAUSE_US = 200
};

struct CUevent_st {
	CUcontext context;
	CUstream stream; /* NULL until it is recorded */
	uint64_t count;
};

struct work {
	struct work *next;
	struct CUevent_st after;
	void (*run)(void *);
	_Alignas(16) char argument[];
};

struct CUstream_st {
	CUstream next;
	CUcontext context;
	int priority;
	bool running, destroyed, capturing, globally;
	bool stalled; /* its work is waiting for something outside the driver */
	struct work *first, *last;
	uint64_t enqueued, finished;
	pthread_cond_t fed;
};

static CUstream streams;
static struct work *volatile dropped_work; /* so that what it would have freed is no leak */
static _Thread_local CUstream own_stream;

static CUstream stream_new(CUcontext context, int priority)
{
	CUstream stream = sim_alloc(sizeof(*stream));

	*stream = (struct CUstream_st){streams, context, priority, .fed = PTHREAD_COND_INITIALIZER};
	return streams = stream;
}

/* Takes the lock, unless it returns NULL: for a stream of another context than the current one. */
static CUstream take_stream(CUstream stream)
{
	CUcontext context = sim_context();

	pthread_mutex_lock(&sim_lock);
	if (!stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD)
		stream = context->legacy =
			context->legacy ? context->legacy : stream_new(context, 0);
	if (stream->destroyed)
		sim_violation("a stream is used after it was destroyed");
	if (stream->context == context)
		return stream;
	pthread_mutex_unlock(&sim_lock);
	return NULL;
}

static bool has_passed(const struct CUevent_st *event)
{
	return !event->stream || event->stream->finished >= event->count;
}

static void run_first(CUstream stream)
{
	struct work *work = stream->first;

	while (!has_passed(&work->after))
		pthread_cond_wait(&sim_changed, &sim_lock);
	if (work->run && !sim_crashed) {
		pthread_mutex_unlock(&sim_lock);
		if (sim_random(3) == 0)
			usleep(sim_random(DELAY_MOST_US));
		work->run(work->argument);
		pthread_mutex_lock(&sim_lock);
	}
	stream->first = work->next;
	stream->finished++;
	stream->stalled = false;
	if (sim_crashed) {
		work->next = dropped_work;
		dropped_work = work;
	} else {
		free(work);
	}
	pthread_cond_broadcast(&sim_changed);
}

static void *serve(void *arg)
{
	CUstream stream = own_stream = arg;
	sigset_t all;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, NULL);
	pthread_detach(pthread_self());
	pthread_mutex_lock(&sim_lock);
	while (stream->first || !stream->destroyed)
		if (stream->first)
			run_first(stream);
		else
			pthread_cond_wait(&stream->fed, &sim_lock);
	pthread_mutex_unlock(&sim_lock);
	return NULL;
}

/* Gives up the lock. */
static CUresult append(CUstream stream, struct work *work)
{
	pthread_t thread;

	if (stream->capturing)
		sim_violation("work is captured into a graph");
	*(stream->first ? &stream->last->next : &stream->first) = work;
	stream->last = work;
	stream->enqueued++;
	if (!stream->running && pthread_create(&thread, NULL, serve, stream))
		sim_violation("there is no thread for a stream");
	stream->running = true;
	pthread_cond_signal(&stream->fed);
	pthread_mutex_unlock(&sim_lock);
	return CUDA_SUCCESS;
}

CUresult sim_enqueue(CUstream stream, void (*work)(void *), const void *argument, size_t bytes)
{
	if (!sim_context())
		return CUDA_ERROR_INVALID_CONTEXT;
	if (!(stream = take_stream(stream)))
		return CUDA_ERROR_INVALID_HANDLE;

	struct work *made = sim_alloc(sizeof(*made) + bytes);
	made->run = work;
	memcpy(made->argument, argument, bytes);
	return append(stream, made);
}

bool sim_pause(void)
{
	pthread_mutex_lock(&sim_lock);
	if (!own_stream->stalled)
		pthread_cond_broadcast(&sim_changed);
	own_stream->stalled = true;

	bool crashed = sim_crashed;
	pthread_mutex_unlock(&sim_lock);
	usleep(PAUSE_US);
	return !crashed;
}

static void await_event(struct CUevent_st event)
{
	while (!has_passed(&event))
		pthread_cond_wait(&sim_changed, &sim_lock);
}

static struct CUevent_st end_of(CUstream stream)
{
	return (struct CUevent_st){stream->context, stream, stream->enqueued};
}

void sim_drain(CUcontext context)
{
	pthread_mutex_lock(&sim_lock);
	for (CUstream stream = streams; stream; stream = stream->next)
		if (stream->context == context)
			await_event(end_of(stream));
	pthread_mutex_unlock(&sim_lock);
}

static bool is_settled(void)
{
	for (CUstream stream = streams; stream; stream = stream->next)
		if (stream->first && !stream->stalled && has_passed(&stream->first->after))
			return false;
	return true;
}

void sim_settle(void)
{
	pthread_mutex_lock(&sim_lock);
	while (!is_settled())
		pthread_cond_wait(&sim_changed, &sim_lock);
	pthread_mutex_unlock(&sim_lock);
}

CUresult cuCtxGetStreamPriorityRange(int *leastPriority, int *greatestPriority)
{
	BEGIN(NEEDS_CONTEXT);
	*leastPriority = 0;
	*greatestPriority = HIGHEST_PRIORITY;
	return CUDA_SUCCESS;
}

CUresult cuStreamCreateWithPriority(CUstream *phStream, unsigned flags, int priority)
{
	BEGIN(NEEDS_CONTEXT);
	if (priority && flags != CU_STREAM_NON_BLOCKING)
		sim_violation("a stream of high priority would wait for the default stream");
	pthread_mutex_lock(&sim_lock);
	*phStream = stream_new(sim_context(), priority);
	pthread_mutex_unlock(&sim_lock);
	return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags)
{
	return cuStreamCreateWithPriority(phStream, Flags, 0);
}

/* Begins a call on a stream, and goes on with the lock. */
#define BEGIN_ON(stream) BEGIN_WITH(NEEDS_CONTEXT, stream)
#define BEGIN_WITH(needs, stream) \
	do { \
		BEGIN(needs); \
		if (!((stream) = take_stream(stream))) \
			return CUDA_ERROR_INVALID_HANDLE; \
	} while (0)

static CUresult end_with(CUresult result)
{
	bool crashed = sim_crashed;

	pthread_mutex_unlock(&sim_lock);
	return crashed ? CUDA_ERROR_ILLEGAL_ADDRESS : result;
}

CUresult cuStreamDestroy(CUstream hStream)
{
	BEGIN_ON(hStream);
	hStream->destroyed = true;
	pthread_cond_signal(&hStream->fed);
	return end_with(CUDA_SUCCESS);
}

CUresult cuStreamGetCtx(CUstream hStream, CUcontext *pctx)
{
	BEGIN(NEEDS_INIT);
	*pctx = (uintptr_t)hStream > (uintptr_t)CU_STREAM_PER_THREAD ? hStream->context
								     : sim_context();
	return *pctx ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode)
{
	BEGIN_ON(hStream);
	hStream->capturing = true;
	hStream->globally = mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
	sim_captures_invalidated &= sim_global_captures > 0;
	sim_global_captures += hStream->globally;
	return end_with(CUDA_SUCCESS);
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph)
{
	BEGIN_ON(hStream);
	hStream->capturing = false;
	sim_global_captures -= hStream->globally;
	*phGraph = NULL;
	return end_with(hStream->globally && sim_captures_invalidated
				? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
				: CUDA_SUCCESS);
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus)
{
	BEGIN_ON(hStream);
	*captureStatus = hStream->capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE
					    : CU_STREAM_CAPTURE_STATUS_NONE;
	return end_with(CUDA_SUCCESS);
}

CUresult cuStreamQuery(CUstream hStream)
{
	BEGIN_WITH(NEEDS_NO_CAPTURE, hStream);
	return end_with(hStream->first ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS);
}

CUresult cuStreamSynchronize(CUstream hStream)
{
	BEGIN_WITH(NEEDS_NO_CAPTURE, hStream);
	await_event(end_of(hStream));
	return end_with(CUDA_SUCCESS);
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags)
{
	const char *dropped = getenv("TUTTI_SIM_DROP_WAITS");

	BEGIN_ON(hStream);
	if (Flags || !hEvent)
		return end_with(CUDA_ERROR_INVALID_VALUE);
	if (dropped && strcmp(dropped, hStream->priority ? "high" : "normal") == 0)
		return end_with(CUDA_SUCCESS);

	struct work *work = sim_alloc(sizeof(*work));
	work->after = *hEvent;
	return append(hStream, work);
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags)
{
	(void)Flags;
	BEGIN(NEEDS_CONTEXT);
	*phEvent = sim_alloc(sizeof(**phEvent));
	(*phEvent)->context = sim_context();
	return CUDA_SUCCESS;
}

/* It frees the event even where it fails, so that a leak of one is always the caller's doing. */
CUresult cuEventDestroy(CUevent hEvent)
{
	free(hEvent);
	BEGIN(NEEDS_CONTEXT);
	return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream)
{
	BEGIN_ON(hStream);
	if (hStream->capturing)
		sim_violation("an event is captured into a graph");
	if (hEvent->context != hStream->context)
		return end_with(CUDA_ERROR_INVALID_HANDLE);
	*hEvent = end_of(hStream);
	return end_with(CUDA_SUCCESS);
}

CUresult cuEventQuery(CUevent hEvent)
{
	BEGIN(NEEDS_NO_CAPTURE);
	pthread_mutex_lock(&sim_lock);
	return end_with(has_passed(hEvent) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY);
}
