#include "record/trace/calls.h"

#include "base/mem.h"
#include "format/keys.h"
#include "record/guest/guest.h"

/* Deeper calls still count, but share the last lane of the timeline. */
enum { MAX_LANES = 1 << 10, MAX_OPEN = 1 << 22 };

struct open_call {
	struct trace_message entry;
	bool is_recursive;
};

struct traced_thread {
	struct process *process; /* held */
	int tid;
	VEC(struct open_call) open;
};

static void pop(struct traced_calls *calls, struct traced_thread *thread, int64_t end_ns,
		bool has_returned)
{
	struct run *run = calls->run;
	const struct open_call *call = &thread->open.items[--thread->open.count];
	struct track_row track = { .kind = TRACK_FUNCTIONS,
				   .tid = thread->tid,
				   .name = writer_text(run->writer, "Traced functions") };
	struct span_row span = {
		.time_ns = call->entry.time_ns,
		.track = run_track(run, thread->process, track),
		.duration_ns = MAX(end_ns - call->entry.time_ns, 0),
		.depth = (int64_t)MIN(thread->open.count, MAX_LANES - 1),
		.kind = SPAN_FUNCTION,
		.name = writer_text(run->writer,
				    run->trace->functions.items[call->entry.function].name),
	};
	if (call->is_recursive)
		span.attributes = writer_attribute_number(run->writer, 0, ATTRIBUTE_RECURSIVE, 1);
	if (!has_returned)
		span.attributes = writer_attribute_number(run->writer, span.attributes,
							  ATTRIBUTE_UNFINISHED, 1);
	writer_add(run->writer, TABLE_SPANS, &span);
}

static void thread_free(struct traced_calls *calls, struct traced_thread *thread, int64_t end_ns)
{
	VEC_FOR(ended, &calls->run->ended)
		if (thread->open.count && ended->process == thread->process)
			end_ns = MIN(end_ns, ended->time_ns);
	while (thread->open.count)
		pop(calls, thread, end_ns, false);
	process_drop(thread->process);
	vec_deinit(&thread->open);
	mem_free(thread);
}

static struct traced_thread *find_thread(struct traced_calls *calls, struct process *process,
					 int tid, int64_t time_ns)
{
	struct traced_thread *old = map_get_pointer(&calls->threads, tid);
	if (old && old->process == process)
		return old;
	AUTO(mem_release) struct traced_thread *thread = mem_alloc(1, sizeof(*thread));
	struct err *err = thread ? map_put_pointer(&calls->threads, tid, thread) : err_no_memory();
	if (!run_check(calls->run, err) || !thread)
		return NULL;
	if (old)
		thread_free(calls, old, time_ns);
	*thread = (struct traced_thread){ .process = process_hold(process), .tid = tid };
	return TAKE(thread);
}

static const struct trace_message *innermost(const struct traced_thread *thread)
{
	return thread && thread->open.count ? &thread->open.items[thread->open.count - 1].entry
					    : NULL;
}

/* Inlined and tail calls share their caller's stack pointer, but never its site too. */
static size_t count_alive(const struct traced_thread *thread, const struct trace_message *entry)
{
	size_t alive = thread->open.count;
	for (size_t i = alive; i-- > 0;) {
		const struct trace_message *open = &thread->open.items[i].entry;
		if (open->stack_pointer > entry->stack_pointer)
			break;
		if (open->stack_pointer < entry->stack_pointer || open->site == entry->site)
			alive = i;
	}
	return alive;
}

void traced_calls_enter(struct traced_calls *calls, struct process *process, int tid,
			const struct trace_message *entry)
{
	struct traced_thread *thread = find_thread(calls, process, tid, entry->time_ns);
	if (!thread)
		return;
	for (size_t alive = count_alive(thread, entry); thread->open.count > alive;)
		pop(calls, thread, entry->time_ns, false);
	/* A function that only jumps on to the compiler's copy of it is one call. */
	const struct trace_message *outer = innermost(thread);
	if (outer && outer->stack_pointer == entry->stack_pointer &&
	    outer->function == entry->function &&
	    !calls->run->trace->functions.items[entry->function].is_instrumented)
		return;
	struct open_call call = { *entry, false };
	for (size_t i = thread->open.count; i-- > 0 && !call.is_recursive;)
		call.is_recursive = thread->open.items[i].entry.function == entry->function;
	if (thread->open.count < MAX_OPEN)
		run_check(calls->run, vec_push(&thread->open, call));
	else
		calls->lost++;
}

/* The innermost call of that function has returned. */
static void traced_calls_leave(struct traced_calls *calls, int tid, int64_t time_ns,
			       uint32_t function)
{
	struct traced_thread *thread = map_get_pointer(&calls->threads, tid);
	size_t count = thread ? thread->open.count : 0;
	while (count && thread->open.items[count - 1].entry.function != function)
		count--;
	while (count && thread->open.count >= count)
		pop(calls, thread, time_ns, thread->open.count == count);
}

void traced_calls_return(struct traced_calls *calls, int tid, int64_t time_ns,
			 uint64_t stack_pointer)
{
	struct traced_thread *thread = map_get_pointer(&calls->threads, tid);
	for (const struct trace_message *entry;
	     (entry = innermost(thread)) && entry->stack_pointer <= stack_pointer;)
		pop(calls, thread, time_ns, entry->stack_pointer == stack_pointer);
}

static void write_lost(struct traced_calls *calls)
{
	if (calls->lost)
		writer_loss(calls->run->writer, 0, "traced calls", "they were nested millions deep",
			    calls->lost);
	calls->lost = 0;
}

void traced_calls_tidy(struct traced_calls *calls)
{
	AUTO(vec_deinit) VEC(struct traced_thread *) done = { 0 };
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&calls->threads, &position));) {
		struct traced_thread *thread = (struct traced_thread *)entry->value;
		bool is_probed = innermost(thread) &&
				 !calls->run->trace->functions.items[innermost(thread)->function]
					  .is_instrumented;
		/* An agent's messages may still come after its process is known to have ended. */
		if (!thread->open.count || (is_probed && thread->process->has_ended))
			run_check(calls->run, vec_push(&done, thread));
	}
	VEC_FOR(thread, &done) {
		map_remove(&calls->threads, (*thread)->tid);
		thread_free(calls, *thread, run_now_ns(calls->run));
	}
	write_lost(calls);
}

void traced_calls_close(struct traced_calls *calls, int64_t end_ns)
{
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&calls->threads, &position));)
		thread_free(calls, (struct traced_thread *)entry->value, end_ns);
	map_deinit(&calls->threads);
	write_lost(calls);
}

void traced_calls_describe(struct run *run)
{
	VEC_FOR(function, &run->trace->functions)
		writer_fact(run->writer, 0, FACT_TRACED, function->name,
			    function->is_instrumented ? TRACED_BY_HOOKS : TRACED_BY_UPROBES);
}

struct hooked {
	struct traced_calls calls;
	struct guest *guest;
	int64_t damaged;
};

static void *open_guest(struct run *run, struct guest *guest)
{
	struct hooked *hooked = mem_alloc(1, sizeof(*hooked));
	if (hooked)
		*hooked = (struct hooked){ .calls.run = run, .guest = guest };
	return hooked;
}

static void on_message(void *state, int tid, uint32_t type, struct cursor payload)
{
	struct hooked *hooked = state;
	struct run *run = hooked->calls.run;
	if (type == TRACE_MESSAGE_COST) {
		writer_fact(run->writer, 0, FACT_HOOK_COST_NS, NULL, cursor_u32(&payload));
		return;
	}
	struct trace_message message;
	cursor_read(&payload, sizeof(message), &message);
	if (message.function == TRACE_NO_FUNCTION)
		return;
	if (payload.failed || !run->trace || message.function >= run->trace->functions.count ||
	    !guest_is_plausible(message.time_ns) || type > TRACE_MESSAGE_COST)
		hooked->damaged++;
	else if (type == TRACE_MESSAGE_ENTER)
		traced_calls_enter(&hooked->calls, guest_process(hooked->guest), tid, &message);
	else
		traced_calls_leave(&hooked->calls, tid, message.time_ns, message.function);
}

static void settle(void *state, int64_t now_ns)
{
	(void)now_ns;
	traced_calls_tidy(&((struct hooked *)state)->calls);
}

static void close_guest(void *state)
{
	struct hooked *hooked = state;
	traced_calls_close(&hooked->calls, guest_end_ns(hooked->guest));
	writer_loss(hooked->calls.run->writer, 0, "traced calls",
		    "the agent's messages were damaged", hooked->damaged);
	mem_free(hooked);
}

const struct runtime trace_runtime = {
	.message_base = MESSAGE_BASE_MARKS,
	.open = open_guest,
	.message = on_message,
	.settle = settle,
	.close = close_guest,
};
