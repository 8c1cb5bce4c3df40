#include "agent/opencl/commands.h"

#include <string.h>
#include <sys/mman.h>

enum { QUEUES = 1 << 13, PENDING = 1 << 18, EVENTS = 1 << 12, COMMANDS_A_COLLECTION = 16 };

struct pending {
	struct pending *next;
	cl_event event; /* the agent holds a reference */
	uint32_t number;
};

/* Only what is used takes memory, and a fork starts with none of it. */
struct state {
	atomic_bool
		is_locked; /* guards the lists and `events`; never held in a call to the driver */
	atomic_uint last_number, queue_count;
	uint32_t last_queue;
	size_t pending_used;
	struct pending *free_pending;
	struct queue *listed[QUEUES];
	struct named_event {
		cl_event event;
		const struct queue *queue;
		uint32_t number;
	} events[EVENTS];
	/* Open addressing. An entry stays for the next queue with its address. */
	struct queue queues[QUEUES];
	struct pending pending[PENDING];
};

static struct state *_Atomic shared;

static struct state *get_state(void)
{
	struct state *state = atomic_load(&shared), *none = NULL;
	if (state || !(state = system_map(sizeof(*state))))
		return state;
	syscall(SYS_madvise, state, sizeof(*state), MADV_WIPEONFORK);
	if (atomic_compare_exchange_strong(&shared, &none, state))
		return state;
	system_unmap(state, sizeof(*state));
	return none;
}

static struct state *lock(void)
{
	struct state *state = atomic_load(&shared);
	while (atomic_exchange(&state->is_locked, true))
		syscall(SYS_sched_yield);
	return state;
}

static void unlock(struct state *state)
{
	atomic_store_explicit(&state->is_locked, false, memory_order_release);
}

static void send_message(const struct agent_api *agent, uint32_t type, const void *message,
			 size_t size_bytes)
{
	void *room = agent->reserve(type, size_bytes);
	if (!room)
		return;
	memcpy(room, message, size_bytes);
	agent->commit();
}

static struct queue *slot_of(struct state *state, cl_command_queue handle)
{
	for (uint64_t i = hash_u64((uintptr_t)handle);; i++) {
		struct queue *queue = &state->queues[i % QUEUES];
		cl_command_queue held = atomic_load(&queue->handle);
		if (!held || held == handle)
			return queue;
	}
}

struct queue *queue_find(cl_command_queue handle)
{
	struct state *state = atomic_load(&shared);
	struct queue *queue = state && handle ? slot_of(state, handle) : NULL;
	return queue && atomic_load(&queue->handle) == handle && queue->number ? queue : NULL;
}

bool queues_have_room(void)
{
	KEEP_ERRNO;
	const struct state *state = get_state();
	return state && atomic_load(&state->queue_count) < QUEUES / 2;
}

/* A signal's handler may end the process while its thread holds the lock. */
static void collect_at_end(void)
{
	struct state *state = atomic_load(&shared);
	for (int i = 0; i < 1000 && atomic_load(&state->is_locked); i++)
		syscall(SYS_sched_yield);
	if (!atomic_load(&state->is_locked))
		queue_collect(NULL);
}

void queue_add(cl_command_queue handle, const struct queue *model)
{
	if (!atomic_load(&shared))
		return;
	struct state *state = lock();
	struct queue *queue = slot_of(state, handle);
	bool is_new = !atomic_load(&queue->handle), is_first = model->cl && !state->last_queue;
	if (model->cl) {
		size_t start = offsetof(struct queue, cl);
		memcpy((char *)queue + start, (const char *)model + start,
		       offsetof(struct queue, first) - start);
		queue->last_number = 0;
	}
	queue->number = model->cl ? ++state->last_queue : 0;
	if (is_new && model->cl) {
		atomic_store(&queue->handle, handle);
		state->listed[atomic_load(&state->queue_count)] = queue;
		atomic_fetch_add(&state->queue_count, 1);
	}
	unlock(state);
	const struct agent_api *agent = opencl_agent();
	if (is_first && agent)
		agent->before_end(collect_at_end);
}

static int64_t read_time(const struct binding *cl, cl_event event, cl_profiling_info which)
{
	cl_ulong ticks = 0;
	return CL(cl, clGetEventProfilingInfo, event, which, sizeof(ticks), &ticks, NULL)
		       ? 0
		       : (int64_t)ticks;
}

/* False if the command has yet to end. */
static bool collect(const struct agent_api *agent, const struct binding *cl,
		    const struct pending *pending)
{
	cl_int status = CL_QUEUED;
	if (CL(cl, clGetEventInfo, pending->event, CL_EVENT_COMMAND_EXECUTION_STATUS,
	       sizeof(status), &status, NULL))
		status = CL_INVALID_EVENT;
	if (status > CL_COMPLETE)
		return false;
	struct opencl_done done = { .number = pending->number };
	if (agent && status == CL_COMPLETE) {
		done.seen_ns = agent->now_ns();
		done.queued_ticks = read_time(cl, pending->event, CL_PROFILING_COMMAND_QUEUED);
		done.start_ticks = read_time(cl, pending->event, CL_PROFILING_COMMAND_START);
		done.end_ticks = read_time(cl, pending->event, CL_PROFILING_COMMAND_END);
	}
	if (agent)
		send_message(agent, OPENCL_DONE, &done, sizeof(done));
	CL(cl, clReleaseEvent, pending->event);
	return true;
}

/* Takes the list away, so that a driver's callback can queue more meanwhile. */
static void collect_queue(struct queue *queue, bool looks_past_running)
{
	const struct agent_api *agent = opencl_agent();
	struct state *state = lock();
	struct pending *first = TAKE(queue->first), *last = TAKE(queue->last);
	queue->unasked = 0;
	unlock(state);

	struct pending *ended = NULL, *last_ended = NULL, *kept = NULL;
	for (struct pending **link = &first, *pending; (pending = *link);) {
		if (collect(agent, queue->cl, pending)) {
			*link = pending->next;
			last = pending == last ? kept : last;
			pending->next = ended;
			ended = pending;
			last_ended = last_ended ? last_ended : pending;
		} else if (looks_past_running && queue->is_out_of_order) {
			kept = pending;
			link = &pending->next;
		} else {
			break;
		}
	}

	lock();
	if (last_ended) {
		last_ended->next = state->free_pending;
		state->free_pending = ended;
	}
	if (first && last) {
		last->next = queue->first;
		queue->first = first;
		queue->last = queue->last ? queue->last : last;
	}
	unlock(state);
}

void queue_collect(struct queue *queue)
{
	KEEP_ERRNO;
	struct state *state = atomic_load(&shared);
	if (queue)
		collect_queue(queue, true);
	for (unsigned i = 0; !queue && state && i < atomic_load(&state->queue_count); i++)
		if (__atomic_load_n(&state->listed[i]->first, __ATOMIC_RELAXED))
			collect_queue(state->listed[i], true);
}

void call_begin(struct call *call)
{
	KEEP_ERRNO;
	const struct agent_api *agent = opencl_agent();
	struct state *state = agent ? get_state() : NULL;
	if (!state)
		return;
	call->agent = agent;
	call->message.number =
		atomic_fetch_add_explicit(&state->last_number, 1, memory_order_relaxed) + 1;
	call->message.start_ns = agent->now_ns();
}

static void send_call(struct call *call)
{
	const char *texts[] = { call->function, call->work ? call->work : "",
				call->direction ? call->direction : "" };
	size_t size_bytes = sizeof(call->message);
	for (size_t i = 0; i < COUNT_OF(texts); i++)
		size_bytes += strlen(texts[i]) + 1;
	call->message.stack = call->agent->stack(NULL, 0);
	struct opencl_call *message = call->agent->reserve(OPENCL_CALL, size_bytes);
	if (!message)
		return;
	*message = call->message;
	char *text = (char *)(message + 1);
	for (size_t i = 0; i < COUNT_OF(texts); i++)
		text = system_append(text, (char *)message + size_bytes, texts[i]) + 1;
	call->agent->commit();
}

void call_end(struct call *call)
{
	if (!call->agent)
		return;
	call->message.end_ns = call->agent->now_ns();
	send_call(call);
}

static void send_link(const struct call *call, uint32_t from, enum link_kind kind)
{
	struct opencl_link link = { from, call->message.number, .kind = kind };
	if (from)
		send_message(call->agent, OPENCL_LINK, &link, sizeof(link));
}

void call_awaits_queue(const struct call *call, struct queue *queue)
{
	if (!call->agent || !queue)
		return;
	struct state *state = lock();
	for (const struct pending *each = queue->is_out_of_order ? queue->first : NULL; each;
	     each = each->next)
		if (each->number != queue->last_number)
			send_link(call, each->number, LINK_SYNC);
	send_link(call, queue->last_number, LINK_SYNC);
	queue->last_number = 0;
	unlock(state);
}

static struct named_event *named_event(struct state *state, cl_event event)
{
	return &state->events[hash_u64((uintptr_t)event) % EVENTS];
}

/* The order of a queue that keeps one needs no links. */
static void link_events(const struct call *call, cl_uint count, const cl_event *events,
			enum link_kind kind)
{
	if (!call->agent || !count || !events)
		return;
	struct state *state = lock();
	for (cl_uint i = 0; i < count; i++) {
		const struct named_event *named = named_event(state, events[i]);
		if (events[i] && named->event == events[i] &&
		    (named->queue != call->queue || call->queue->is_out_of_order))
			send_link(call, named->number, kind);
	}
	unlock(state);
}

void call_awaits_events(const struct call *call, cl_uint count, const cl_event *events)
{
	link_events(call, count, events, LINK_SYNC);
}

void event_forget(cl_event event)
{
	if (!atomic_load(&shared))
		return;
	struct state *state = lock();
	if (named_event(state, event)->event == event)
		named_event(state, event)->event = NULL;
	unlock(state);
}

cl_event *command_begin(struct call *call, cl_command_queue queue, cl_event *event)
{
	call_begin(call);
	call->queue = call->agent ? queue_find(queue) : NULL;
	call->event = event || !call->queue ? event : &call->own_event;
	return call->event;
}

/* Gives how many commands have been queued since the last collection; 0 if there is no room. */
static unsigned keep_pending(const struct call *call, cl_event event)
{
	struct queue *queue = call->queue;
	struct state *state = lock();
	struct pending *pending = state->free_pending;
	if (pending)
		state->free_pending = pending->next;
	else if (state->pending_used < PENDING)
		pending = &state->pending[state->pending_used++];
	if (pending) {
		*pending = (struct pending){ NULL, event, call->message.number };
		*(queue->last ? &queue->last->next : &queue->first) = pending;
		queue->last = pending;
		queue->last_number =
			call->message.is_blocking && !queue->is_out_of_order ? 0 : pending->number;
		if (!call->own_event)
			*named_event(state, event) =
				(struct named_event){ event, queue, pending->number };
	}
	unsigned unasked = pending ? ++queue->unasked : 0;
	unlock(state);
	return unasked;
}

void command_end(struct call *call, cl_int status, cl_uint wait_count, const cl_event *waits)
{
	KEEP_ERRNO;
	if (!call->agent)
		return;
	struct opencl_call *message = &call->message;
	struct queue *queue = status == CL_SUCCESS ? call->queue : NULL;
	if (status != CL_SUCCESS)
		message->work_kind = message->bytes = 0;
	if (queue) {
		message->queue = queue->number;
		message->platform = queue->platform;
		message->position = queue->position;
	}
	if (!message->end_ns)
		message->end_ns = call->agent->now_ns();
	send_call(call);
	if (!queue)
		return;
	link_events(call, wait_count, waits, LINK_STREAM_WAIT);
	cl_event event = *call->event;
	if (!call->own_event)
		CL(queue->cl, clRetainEvent, event);
	unsigned unasked = keep_pending(call, event);
	if (!unasked) {
		CL(queue->cl, clReleaseEvent, event);
		send_message(call->agent, OPENCL_DONE,
			     &(struct opencl_done){ .number = message->number },
			     sizeof(struct opencl_done));
	}
	if (!unasked || unasked >= COMMANDS_A_COLLECTION || message->is_blocking)
		collect_queue(queue, !unasked);
}
