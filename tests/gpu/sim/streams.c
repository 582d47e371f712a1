/* The simulated driver's streams and events. Each stream is a thread that dawdles at random. None
 * is ever freed, so an event is only a stream and a count of its work. The legacy default stream
 * and the blocking streams of its context wait for each other. Each thread's own default stream is
 * one of those. A graph is the work of one stream. */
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
	bool captured;
};

struct work {
	struct work *next;
	struct CUevent_st after;
	void (*run)(void *);
	size_t bytes; /* of the argument */
	_Alignas(16) char argument[];
};

struct CUgraph_st {
	struct work *first, *last;
	int users; /* its own handle, and each instance */
	bool invalid;
};

struct CUstream_st {
	CUstream next;
	CUcontext context;
	int priority;
	bool blocking, running, destroyed, globally;
	CUgraph capture;
	bool stalled; /* its work is waiting for something outside the driver */
	struct work *first, *last;
	uint64_t enqueued, finished;
	pthread_cond_t fed;
};

_Atomic int sim_graphs;
static CUstream streams;
static _Thread_local CUstream per_thread[SIM_DEVICES_MAX];
static struct work *volatile dropped_work; /* so that what it would have freed is no leak */
static _Thread_local CUstream own_stream;

static CUstream stream_new(CUcontext context, int priority, bool blocking)
{
	CUstream stream = sim_alloc(sizeof(*stream));

	*stream = (struct CUstream_st){streams, context, priority, blocking,
				       .fed = PTHREAD_COND_INITIALIZER};
	return streams = stream;
}

/* Takes the lock, unless it returns NULL: for a stream of another context than the current one. */
static CUstream take_stream(CUstream stream)
{
	CUcontext context = sim_context();

	pthread_mutex_lock(&sim_lock);
	if ((uintptr_t)stream <= (uintptr_t)CU_STREAM_PER_THREAD) {
		bool own = stream == CU_STREAM_PER_THREAD;
		CUstream *known = own ? &per_thread[context->device] : &context->legacy;

		stream = *known = *known ? *known : stream_new(context, 0, own);
	}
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

static struct CUevent_st end_of(CUstream stream)
{
	return (struct CUevent_st){stream->context, stream, .count = stream->enqueued};
}

static void feed(CUstream stream, struct work *work)
{
	pthread_t thread;

	*(stream->first ? &stream->last->next : &stream->first) = work;
	stream->last = work;
	stream->enqueued++;
	if (!stream->running && pthread_create(&thread, NULL, serve, stream))
		sim_violation("there is no thread for a stream");
	stream->running = true;
	pthread_cond_signal(&stream->fed);
}

static bool are_coupled(CUstream one, CUstream other)
{
	CUstream legacy = one->context->legacy;

	return one->context == other->context &&
	       ((one == legacy && other->blocking) || (other == legacy && one->blocking));
}

static void follow_implicitly(CUstream stream)
{
	if (!stream->blocking && stream != stream->context->legacy)
		return;
	for (CUstream other = streams; other && !stream->capture; other = other->next) {
		if (are_coupled(stream, other) && other->capture)
			sim_violation(
				"the default stream is used during a blocking stream's capture");
		if (are_coupled(stream, other) && other->first) {
			struct work *wait = sim_alloc(sizeof(*wait));

			wait->after = end_of(other);
			feed(stream, wait);
		}
	}
}

/* Gives up the lock. */
static CUresult append(CUstream stream, struct work *work)
{
	CUgraph graph = stream->capture;

	follow_implicitly(stream);
	if (graph) {
		*(graph->first ? &graph->last->next : &graph->first) = work;
		graph->last = work;
	} else {
		feed(stream, work);
	}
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
	made->bytes = bytes;
	memcpy(made->argument, argument, bytes);
	return append(stream, made);
}

bool sim_is_capturing(CUstream stream)
{
	if (!(stream = take_stream(stream)))
		return false;

	bool capturing = stream->capture;
	pthread_mutex_unlock(&sim_lock);
	return capturing;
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
	pthread_mutex_lock(&sim_lock);
	*phStream = stream_new(sim_context(), priority, !(flags & CU_STREAM_NON_BLOCKING));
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

static CUresult invalidate(CUstream stream, CUresult result)
{
	stream->capture->invalid = true;
	return end_with(result);
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode)
{
	BEGIN_ON(hStream);
	hStream->capture = sim_alloc(sizeof(*hStream->capture));
	hStream->capture->users = 1;
	sim_graphs++;
	hStream->globally = mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
	sim_captures_invalidated &= sim_global_captures > 0;
	sim_global_captures += hStream->globally;
	return end_with(CUDA_SUCCESS);
}

CUresult cuGraphDestroy(CUgraph hGraph)
{
	if (--hGraph->users)
		return CUDA_SUCCESS;
	for (struct work *work; (work = hGraph->first); free(work))
		hGraph->first = work->next;
	free(hGraph);
	sim_graphs--;
	return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph)
{
	BEGIN_ON(hStream);
	*phGraph = hStream->capture;
	hStream->capture = NULL;
	sim_global_captures -= hStream->globally;
	if (!(*phGraph)->invalid && !(hStream->globally && sim_captures_invalidated))
		return end_with(CUDA_SUCCESS);
	cuGraphDestroy(*phGraph);
	*phGraph = NULL;
	return end_with(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

CUresult cuGraphInstantiate(CUgraphExec *phGraphExec, CUgraph hGraph, unsigned long long flags)
{
	hGraph->users++;
	*phGraphExec = (CUgraphExec)hGraph;
	return flags ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec)
{
	return cuGraphDestroy((CUgraph)hGraphExec);
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream)
{
	CUresult result = CUDA_SUCCESS;

	for (struct work *work = ((CUgraph)hGraphExec)->first; work && !result; work = work->next)
		result = sim_enqueue(hStream, work->run, work->argument, work->bytes);
	return result;
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus)
{
	BEGIN_ON(hStream);
	for (CUstream other = streams; other; other = other->next)
		if (other->capture && are_coupled(hStream, other))
			return end_with(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
	*captureStatus =
		hStream->capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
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
	if (hStream->capture)
		return invalidate(hStream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
	follow_implicitly(hStream);
	await_event(end_of(hStream));
	return end_with(CUDA_SUCCESS);
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags)
{
	const char *dropped = getenv("TUTTI_SIM_DROP_WAITS");

	BEGIN_ON(hStream);
	if (Flags || !hEvent)
		return end_with(CUDA_ERROR_INVALID_VALUE);
	if (hEvent->captured)
		sim_violation("a stream joins another's capture");
	if (hStream->capture)
		return invalidate(hStream, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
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
	if (hEvent->context != hStream->context)
		return end_with(CUDA_ERROR_INVALID_HANDLE);
	follow_implicitly(hStream);
	*hEvent = end_of(hStream);
	hEvent->captured = hStream->capture;
	return end_with(CUDA_SUCCESS);
}

CUresult cuEventQuery(CUevent hEvent)
{
	BEGIN(NEEDS_NO_CAPTURE);
	pthread_mutex_lock(&sim_lock);
	if (hEvent->captured)
		return end_with(CUDA_ERROR_CAPTURED_EVENT);
	return end_with(has_passed(hEvent) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY);
}
