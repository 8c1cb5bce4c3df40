/* Streams, events, and the capture of graphs from them. */
#include "base/clock.h"
#include "emulate/cuda/journal.h"
#include "emulate/cuda/work.h"

/* A place in a graph that is being captured: what the next node must follow. */
struct front {
	struct capture *capture;
	uint64_t serial; /* of that capture, which may be over */
	struct nodes nodes;
};

struct capture {
	struct graph *graph;
	struct stream *origin;
	uint64_t serial;
	bool is_spoiled;
};

struct stream {
	struct queue queue;
	unsigned flags;
	int priority;
	struct front front;
	struct capture capture; /* if it began one */
};

struct event {
	unsigned flags;
	int64_t time_ns; /* 0 until it is recorded */
	struct front front;
	struct job_clock clock;
};

enum { LEAST_PRIORITY = 0, GREATEST_PRIORITY = -5 };

static struct stream legacy_stream;
static __thread struct stream thread_stream = { .queue = { .stream = 1, .lane = 1 } };
static struct job_clock blocking_clock; /* of all that the legacy stream waits for */
static struct map live_captures;	/* by serial */
static bool is_default_per_thread; /* known from the first capture, before which it is no matter */

static struct capture *capture_of(const struct front *front)
{
	return map_get(&live_captures, front->serial) ? front->capture : NULL;
}

static cudaError_t find_stream(cudaStream_t handle, struct stream **stream_out)
{
	handle = !handle && is_default_per_thread ? cudaStreamPerThread : handle;
	*stream_out = !handle || handle == cudaStreamLegacy ? &legacy_stream
		      : handle == cudaStreamPerThread	    ? &thread_stream
							    : (struct stream *)handle;
	NEED((uintptr_t)handle <= (uintptr_t)cudaStreamPerThread ||
		     handle_is(handle, HANDLE_STREAM),
	     cudaErrorInvalidResourceHandle);
	return cudaSuccess;
}

/* The legacy stream waits for all blocking ones, and no captured stream can be waited for. */
static bool spoil_captures(bool only_blocking)
{
	bool has_spoiled = false;
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&live_captures, &position));) {
		struct capture *capture = (struct capture *)entry->value;
		if (!only_blocking || !(capture->origin->flags & cudaStreamNonBlocking))
			has_spoiled = capture->is_spoiled = true;
	}
	return has_spoiled;
}

static cudaError_t use_stream(cudaStream_t handle, struct stream **stream_out)
{
	PASS(find_stream(handle, stream_out));
	NEED(*stream_out != &legacy_stream || !spoil_captures(true),
	     cudaErrorStreamCaptureImplicit);
	return cudaSuccess;
}

/* Adds the waits between the legacy stream and the blocking ones, before work and after it. */
static struct queue *queue_of(struct stream *stream)
{
	struct job_clock *clock = &stream->queue.clock;
	/* Another file of the program may mean the legacy stream by the same handle. */
	if (stream == &legacy_stream || (stream == &thread_stream && is_default_per_thread))
		job_clock_join(clock, &blocking_clock);
	if (stream != &legacy_stream && !(stream->flags & cudaStreamNonBlocking)) {
		job_clock_join(clock, &legacy_stream.queue.clock);
		job_clock_join(&blocking_clock, clock);
	}
	return &stream->queue;
}

static void use_event(struct event *event, bool records, struct queue *queue)
{
	if (!handle_is(event, HANDLE_EVENT))
		return;
	if (records) {
		event->time_ns = clock_read_ns(CLOCK_MONOTONIC);
		event->clock = queue->clock;
	} else {
		job_clock_join(&queue->clock, &event->clock);
	}
}

#define ENTER_STREAM(handle)                                                                       \
	ENTER();                                                                                   \
	struct stream *stream;                                                                     \
	PASS(find_stream(handle, &stream))

#define ENTER_EVENT(handle)                                                                        \
	ENTER();                                                                                   \
	struct event *event = (struct event *)handle;                                              \
	NEED(handle_is(event, HANDLE_EVENT), cudaErrorInvalidResourceHandle)

void work_deinit(struct work *work)
{
	vec_deinit(&work->parameters);
	if (work->type == cudaGraphNodeTypeGraph)
		graph_free(work->object);
	*work = (struct work){ 0 };
}

cudaError_t work_run(const struct work *work, struct queue *queue)
{
	switch (work->type) {
	case cudaGraphNodeTypeKernel:
		launch_kernel(work, queue);
		return cudaSuccess;
	case cudaGraphNodeTypeMemcpy:
	case cudaGraphNodeTypeMemset:
		return transfer_run(work, queue);
	case cudaGraphNodeTypeMemAlloc:
	case cudaGraphNodeTypeMemFree:
		return allocation_run(work, queue);
	case cudaGraphNodeTypeHost:
		emulator_print();
		/* The function may tell any thread how far the stream has come. */
		host_waits_for(&queue->clock);
		work->function(work->object);
		return cudaSuccess;
	case cudaGraphNodeTypeGraph:
		return graph_run(work->object, queue);
	case cudaGraphNodeTypeEventRecord:
	case cudaGraphNodeTypeWaitEvent:
		use_event(work->object, work->type == cudaGraphNodeTypeEventRecord, queue);
		return cudaSuccess;
	default:
		return cudaSuccess;
	}
}

static cudaError_t run_in(struct stream *stream, const struct work *work)
{
	cudaError_t error = work_run(work, queue_of(stream));
	queue_of(stream);
	return fail(error);
}

cudaError_t work_submit(struct work *work, cudaStream_t handle)
{
	struct stream *stream;
	PASS(use_stream(handle, &stream));
	work->stack = journal_stack();
	struct capture *capture = capture_of(&stream->front);
	if (!capture)
		return run_in(stream, work);
	NEED(!capture->is_spoiled, cudaErrorStreamCaptureInvalidated);
	struct nodes *front = &stream->front.nodes;
	struct node *node;
	PASS(graph_add(capture->graph, front->items, front->count, work, &node));
	front->count = 0;
	return fail(status_of(vec_push(front, node)));
}

bool stream_is_capturing(cudaStream_t handle)
{
	struct stream *stream;
	return !find_stream(handle, &stream) && capture_of(&stream->front);
}

cudaError_t stream_prepare_wait(cudaStream_t handle)
{
	LOCK();
	emulator_print();
	PASS(emulator.sticky_error);
	struct stream *stream;
	PASS(use_stream(handle, &stream));
	struct capture *capture = capture_of(&stream->front);
	if (capture)
		capture->is_spoiled = true;
	return fail(capture ? cudaErrorStreamCaptureUnsupported : cudaSuccess);
}

cudaError_t stream_wait(cudaStream_t handle)
{
	LOCK();
	struct stream *stream;
	/* After a kernel has failed, nothing more runs. */
	if (emulator.sticky_error)
		host_waits_for_all();
	PASS(stream_prepare_wait(handle));
	PASS(find_stream(handle, &stream));
	host_waits_for(&queue_of(stream)->clock);
	return cudaSuccess;
}

API(cudaStreamSynchronize, cudaStream_t stream)
{
	return stream_wait(stream);
}
API_ALSO(cudaStreamQuery, cudaStreamSynchronize);

API(cudaDeviceSynchronize, void)
{
	LOCK();
	NEED(!spoil_captures(false), cudaErrorStreamCaptureUnsupported);
	host_waits_for_all();
	return stream_wait(NULL);
}
API_ALSO(cudaThreadSynchronize, cudaDeviceSynchronize);

API(cudaStreamCreateWithPriority, struct stream **stream_out, unsigned flags, int priority)
{
	static uint32_t numbers = 1;
	ENTER();
	NEED_VALID(stream_out && flags <= cudaStreamNonBlocking);
	NEED(*stream_out = handle_new(HANDLE_STREAM, sizeof(struct stream)),
	     cudaErrorMemoryAllocation);
	/* A single blocking stream takes turns with the legacy one. */
	if (++numbers > 2 || flags & cudaStreamNonBlocking)
		queues_may_overlap();
	**stream_out = (struct stream){
		.queue = { .stream = numbers, .lane = queue_lane_of_stream(numbers) },
		.flags = flags,
		.priority = MAX(MIN(priority, LEAST_PRIORITY), GREATEST_PRIORITY)
	};
	return cudaSuccess;
}

API(cudaStreamCreateWithFlags, struct stream **stream_out, unsigned flags)
{
	return emulated_cudaStreamCreateWithPriority(stream_out, flags, 0);
}

API(cudaStreamCreate, struct stream **stream_out)
{
	return emulated_cudaStreamCreateWithPriority(stream_out, 0, 0);
}

API(cudaStreamDestroy, cudaStream_t handle)
{
	ENTER_STREAM(handle);
	NEED(handle_is(handle, HANDLE_STREAM), cudaErrorInvalidResourceHandle);
	map_remove(&live_captures, stream->capture.serial);
	graph_free(stream->capture.graph);
	vec_deinit(&stream->front.nodes);
	handle_free(stream);
	return cudaSuccess;
}

API(cudaDeviceGetStreamPriorityRange, int *least_out, int *greatest_out)
{
	if (least_out)
		*least_out = LEAST_PRIORITY;
	if (greatest_out)
		*greatest_out = GREATEST_PRIORITY;
	return cudaSuccess;
}

#define STREAM_GETTER(name, type, value)                                                           \
	API(name, cudaStream_t handle, type *out)                                                  \
	{                                                                                          \
		ENTER_STREAM(handle);                                                              \
		NEED_VALID(out);                                                                   \
		*out = value;                                                                      \
		return cudaSuccess;                                                                \
	}
STREAM_GETTER(cudaStreamGetFlags, unsigned, stream->flags)
STREAM_GETTER(cudaStreamGetPriority, int, stream->priority)
STREAM_GETTER(cudaStreamGetId, unsigned long long, stream->queue.stream + 1)
STREAM_GETTER(cudaStreamGetDevice, int, 0)
STREAM_GETTER(cudaStreamIsCapturing, unsigned,
	      capture_of(&stream->front) ? 1u + stream->front.capture->is_spoiled : 0)

API(cudaLaunchHostFunc, cudaStream_t stream, void (*function)(void *), void *data)
{
	ENTER();
	NEED_VALID(function);
	return work_submit(&(struct work){ .type = cudaGraphNodeTypeHost,
					   .function = function,
					   .object = data },
			   stream);
}

API(cudaStreamAddCallback, cudaStream_t stream, void (*callback)(cudaStream_t, cudaError_t, void *),
    void *data)
{
	NEED_VALID(callback);
	PASS(stream_wait(stream));
	callback(stream, cudaSuccess, data);
	return cudaSuccess;
}

API(cudaEventCreateWithFlags, struct event **event_out, unsigned flags)
{
	ENTER();
	NEED_VALID(event_out && flags < 2 * cudaEventInterprocess);
	NEED(*event_out = handle_new(HANDLE_EVENT, sizeof(struct event)),
	     cudaErrorMemoryAllocation);
	(*event_out)->flags = flags;
	return cudaSuccess;
}

API(cudaEventCreate, struct event **event_out)
{
	return emulated_cudaEventCreateWithFlags(event_out, 0);
}

API(cudaEventDestroy, cudaEvent_t handle)
{
	ENTER_EVENT(handle);
	vec_deinit(&event->front.nodes);
	handle_free(event);
	return cudaSuccess;
}

static cudaError_t join(struct front *into, const struct front *from)
{
	if (capture_of(into) != capture_of(from))
		*into = (struct front){ from->capture,
					from->serial,
					{ into->nodes.items, 0, into->nodes.capacity } };
	VEC_FOR(node, &from->nodes) {
		bool is_known = false;
		VEC_FOR(own, &into->nodes)
			is_known |= *own == *node;
		if (!is_known)
			PASS(status_of(vec_push(&into->nodes, *node)));
	}
	return cudaSuccess;
}

API(cudaEventRecordWithFlags, cudaEvent_t handle, cudaStream_t on, unsigned flags)
{
	ENTER_EVENT(handle);
	struct stream *stream;
	PASS(find_stream(on, &stream));
	event->front.serial = 0;
	if (!capture_of(&stream->front)) {
		use_event(event, true, queue_of(stream));
		return cudaSuccess;
	}
	if (flags & cudaEventRecordExternal)
		return work_submit(
			&(struct work){ .type = cudaGraphNodeTypeEventRecord, .object = event },
			on);
	return join(&event->front, &stream->front);
}

API(cudaEventRecord, cudaEvent_t event, cudaStream_t stream)
{
	return emulated_cudaEventRecordWithFlags(event, stream, 0);
}

API(cudaStreamWaitEvent, cudaStream_t on, cudaEvent_t handle, unsigned flags)
{
	ENTER_EVENT(handle);
	struct stream *stream;
	PASS(find_stream(on, &stream));
	struct capture *own = capture_of(&stream->front), *other = capture_of(&event->front);
	NEED(!own || !other || own == other, cudaErrorStreamCaptureMerge);
	NEED(!other || stream != &legacy_stream, cudaErrorStreamCaptureImplicit);
	if (other)
		return join(&stream->front, &event->front);
	struct work work = { .type = cudaGraphNodeTypeWaitEvent, .object = event };
	if (!own)
		return run_in(stream, &work);
	return flags & cudaEventWaitExternal ? work_submit(&work, on) : cudaSuccess;
}

API(cudaEventSynchronize, cudaEvent_t handle)
{
	ENTER_EVENT(handle);
	emulator_print();
	host_waits_for(&event->clock);
	return fail(capture_of(&event->front) ? cudaErrorCapturedEvent : cudaSuccess);
}
API_ALSO(cudaEventQuery, cudaEventSynchronize);

/* This is the time that the emulator took. */
API(cudaEventElapsedTime, float *milliseconds_out, const struct event *start, cudaEvent_t end)
{
	ENTER_EVENT(end);
	NEED_VALID(milliseconds_out);
	NEED(handle_is(start, HANDLE_EVENT) && start->time_ns && event->time_ns &&
		     !((start->flags | event->flags) & cudaEventDisableTiming),
	     cudaErrorInvalidResourceHandle);
	host_waits_for(&event->clock);
	*milliseconds_out = (float)(event->time_ns - start->time_ns) / NS_PER_MS;
	return cudaSuccess;
}
API_ALSO(cudaEventElapsedTime_v2, cudaEventElapsedTime);

API(cudaStreamBeginCapture, cudaStream_t handle)
{
	static uint64_t serials;
	ENTER_STREAM(handle);
	NEED(stream != &legacy_stream, cudaErrorStreamCaptureUnsupported);
	NEED(!capture_of(&stream->front), cudaErrorIllegalState);
	stream->capture = (struct capture){ handle_new(HANDLE_GRAPH, sizeof(struct graph)), stream,
					    ++serials, false };
	NEED(stream->capture.graph, cudaErrorMemoryAllocation);
	stream->front.capture = &stream->capture;
	stream->front.serial = serials;
	stream->front.nodes.count = 0;
	return fail(status_of(map_put_pointer(&live_captures, serials, &stream->capture)));
}

/* As nvcc --default-stream per-thread names it. */
API(cudaStreamBeginCapture_ptsz, cudaStream_t handle)
{
	LOCK();
	is_default_per_thread = true;
	return emulated_cudaStreamBeginCapture(handle);
}

API(cudaStreamEndCapture, cudaStream_t handle, struct graph **graph_out)
{
	ENTER_STREAM(handle);
	struct capture *capture = capture_of(&stream->front);
	NEED_VALID(graph_out);
	NEED(capture, cudaErrorIllegalState);
	NEED(capture->origin == stream, cudaErrorStreamCaptureUnmatched);
	map_remove(&live_captures, capture->serial);
	*graph_out = TAKE(capture->graph);
	if (capture->is_spoiled)
		graph_free(TAKE(*graph_out));
	return fail(capture->is_spoiled ? cudaErrorStreamCaptureInvalidated : cudaSuccess);
}

API(cudaGraphLaunch, struct graph *graph, cudaStream_t handle)
{
	ENTER_STREAM(handle);
	NEED_VALID(handle_is(graph, HANDLE_READY_GRAPH));
	NEED(!capture_of(&stream->front), cudaErrorStreamCaptureUnsupported);
	return run_in(stream, &(struct work){ .type = cudaGraphNodeTypeGraph, .object = graph });
}
