#include "record/cuda/cuda.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/mem.h"
#include "format/keys.h"
#include "record/cuda/calls.h"
#include "record/cuda/inside.h"
#include "record/cuda/ranges.h"
#include "record/cuda/work.h"

/* A call or range, held until those of other threads that came before it must have arrived. */
struct event {
	int64_t time_ns;
	uint64_t sequence;
	int tid;
	bool is_call;
	int64_t stack, name, domain; /* the writer's */
	union {
		struct cuda_call call;
		struct cuda_range range;
	};
};

struct cuda {
	struct run *run;
	struct guest *guest;
	struct process *process;
	struct names names;
	struct queue queue;
	struct calls calls;
	struct work work;
	struct ranges ranges;
	struct inside inside;

	VEC(struct event) events;
	uint64_t sequence;
	bool is_unsorted;
	int64_t latest_ns, complete_ns; /* the latest event of this round, and of those before */
	int64_t segment_mark;		/* any id: it tells when a new segment has begun */
	int64_t queued_ns, flushed_ns; /* the last call that queued work, and the last full flush */
	int64_t dropped, all_dropped, damaged, unread_cubins;
};

/* Until the year 2116, and no sum or difference of two can overflow. */
static bool is_time(int64_t time_ns)
{
	return time_ns >= 0 && time_ns < INT64_C(1) << 62;
}

/* The host clock counts from the last boot. */
static bool is_host_time(int64_t time_ns)
{
	return time_ns > 0 && time_ns < INT64_C(1) << 59;
}

static void *open_guest(struct run *run, struct guest *guest)
{
	struct cuda *cuda = mem_alloc(1, sizeof(*cuda));
	if (!cuda)
		return NULL;
	struct process *process = guest_process(guest);
	*cuda = (struct cuda){
		.run = run,
		.guest = guest,
		.process = process,
		.queue = { .run = run },
		.calls = { .run = run,
			   .process = process,
			   .names = &cuda->names,
			   .queue = &cuda->queue },
		.work = { .run = run,
			  .process = process,
			  .names = &cuda->names,
			  .queue = &cuda->queue,
			  .inside = &cuda->inside },
		.inside = { .run = run, .process = process, .names = &cuda->names },
		.ranges = { .run = run, .process = process },
	};
	return cuda;
}

static void hold_event(struct cuda *cuda, struct event *event)
{
	event->sequence = ++cuda->sequence;
	cuda->is_unsorted |= event->time_ns < cuda->latest_ns;
	cuda->latest_ns = MAX(cuda->latest_ns, event->time_ns);
	run_check(cuda->run, vec_push(&cuda->events, *event));
}

/* Each of these returns false for a message that makes no sense. */

static bool take_call(struct cuda *cuda, int tid, struct cursor payload)
{
	struct event event = { .tid = tid, .is_call = true };
	const struct cuda_call *call = &event.call;
	cursor_read(&payload, sizeof(*call), &event.call);
	event.time_ns = call->flags & CUDA_CALL_BEGUN ? call->start_ns : call->end_ns;
	if (!is_host_time(call->start_ns) || !is_host_time(event.time_ns) ||
	    !span_is_runtime_call(call->kind))
		return false;
	event.stack = guest_stack(cuda->guest, call->stack);
	if (call->kind == SPAN_LAUNCH || call->kind == SPAN_TRANSFER)
		cuda->queued_ns = MAX(cuda->queued_ns, event.time_ns);
	hold_event(cuda, &event);
	return true;
}

static bool take_range(struct cuda *cuda, int tid, struct cursor payload)
{
	struct event event = { .tid = tid };
	cursor_read(&payload, sizeof(event.range), &event.range);
	const char *name = cursor_text(&payload), *domain = cursor_text(&payload);
	event.time_ns = event.range.time_ns;
	if (payload.failed || !is_host_time(event.time_ns) ||
	    event.range.action > CUDA_RANGE_NAME_THREAD)
		return false;
	if (event.range.action == CUDA_RANGE_NAME_THREAD) {
		/* Programs also pass pthread_self(), which names no thread that we know. */
		if (event.range.id == (uint64_t)tid)
			run_name_thread(cuda->run, cuda->process, tid, name);
		return true;
	}
	event.name = writer_text(cuda->run->writer, name);
	event.domain = writer_text(cuda->run->writer, domain);
	hold_event(cuda, &event);
	return true;
}

static bool take_work(struct cuda *cuda, struct cursor payload)
{
	struct cuda_work work;
	cursor_read(&payload, sizeof(work), &work);
	if (!is_time(work.start_ns) || !is_time(work.end_ns) || work.device >= WORK_MAX_GPUS ||
	    !span_is_on_device(work.shape.kind) || !cuda->work.clock.host_ns)
		return false;
	work_add(&cuda->work, &work);
	inside_add_work(&cuda->inside, &work);
	return true;
}

static bool take_clock(struct cuda *cuda, struct cursor payload)
{
	struct cuda_clock clock;
	cursor_read(&payload, sizeof(clock), &clock);
	if (!is_time(clock.gpu_ns) || !is_host_time(clock.host_ns) ||
	    !is_host_time(clock.error_ns + (clock.error_ns == 0)))
		return false;
	work_set_clock(&cuda->work, &clock);
	return true;
}

static bool take_device(struct cuda *cuda, struct cursor payload)
{
	struct cuda_device device;
	cursor_read(&payload, sizeof(device), &device);
	const char *name = cursor_text(&payload), *uuid = cursor_text(&payload);
	if (payload.failed || device.ordinal >= WORK_MAX_GPUS)
		return false;
	work_add_gpu(&cuda->work, &device, name, uuid);
	inside_add_gpu(&cuda->inside, &device, uuid);
	return true;
}

static bool take_versions(struct cuda *cuda, struct cursor payload)
{
	struct cuda_versions versions;
	if (!cursor_read(&payload, sizeof(versions), &versions))
		return false;
	char text[32];
	snprintf(text, sizeof(text), "%u.%u", versions.driver / 1000, versions.driver % 1000 / 10);
	if (versions.driver)
		writer_fact(cuda->run->writer, 0, FACT_CUDA_DRIVER, text, versions.driver);
	snprintf(text, sizeof(text), "%u", versions.cupti);
	writer_fact(cuda->run->writer, 0, FACT_CUPTI, text, versions.cupti);
	return true;
}

static bool take_name(struct cuda *cuda, struct cursor payload)
{
	uint64_t key = cursor_u64(&payload);
	const char *text = cursor_text(&payload);
	if (!payload.failed)
		run_check(cuda->run, names_add(&cuda->names, key, text));
	return !payload.failed;
}

static void take_cubin(struct cuda *cuda, int tid, struct cursor payload)
{
	AUTO(err_release) struct err *err = names_add_cubin(&cuda->names, tid, payload);
	if (err_code(err) == ERR_NO_MEMORY)
		run_check(cuda->run, TAKE(err));
	else if (err && !cuda->unread_cubins++)
		writer_note(cuda->run->writer, NOTE_NOT_MEASURED,
			    run_process_id(cuda->run, cuda->process),
			    "source lines of some kernels", err_message(err),
			    "rebuild them with nvcc -lineinfo");
}

static bool take(struct cuda *cuda, int tid, uint32_t type, struct cursor payload)
{
	switch (type) {
	case CUDA_MESSAGE_CALL:
		return take_call(cuda, tid, payload);
	case CUDA_MESSAGE_WORK:
		return take_work(cuda, payload);
	case CUDA_MESSAGE_RANGE:
		return take_range(cuda, tid, payload);
	case CUDA_MESSAGE_CLOCK:
		return take_clock(cuda, payload);
	case CUDA_MESSAGE_NAME:
		return take_name(cuda, payload);
	case CUDA_MESSAGE_DEVICE:
		return take_device(cuda, payload);
	case CUDA_MESSAGE_VERSIONS:
		return take_versions(cuda, payload);
	case CUDA_MESSAGE_CUBIN:
		take_cubin(cuda, tid, payload);
		return true;
	case CUDA_MESSAGE_DROPPED:
		cuda->dropped += cursor_u32(&payload);
		return !payload.failed;
	case CUDA_MESSAGE_FLUSHED:
		cuda->flushed_ns = (int64_t)cursor_u64(&payload);
		return !payload.failed;
	default:
		return inside_take(&cuda->inside, type, payload);
	}
}

static void on_message(void *state, int tid, uint32_t type, struct cursor payload)
{
	struct cuda *cuda = state;
	cuda->damaged += !take(cuda, tid, type, payload);
}

static void renew(struct cuda *cuda)
{
	struct writer *writer = cuda->run->writer;
	if (writer_is_current(writer, cuda->segment_mark))
		return;
	cuda->segment_mark = writer_text(writer, "CUDA");
	VEC_FOR(event, &cuda->events) {
		event->stack = writer_renew(writer, TABLE_STACKS, event->stack);
		event->name = writer_renew(writer, TABLE_STRINGS, event->name);
		event->domain = writer_renew(writer, TABLE_STRINGS, event->domain);
	}
	queue_renew(&cuda->queue);
	calls_renew(&cuda->calls);
	work_renew(&cuda->work);
	ranges_renew(&cuda->ranges);
}

static int compare_events(const void *left, const void *right)
{
	const struct event *a = left, *b = right;
	return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns)
					: COMPARE(a->sequence, b->sequence);
}

static void release_events(struct cuda *cuda, int64_t until_ns)
{
	if (cuda->is_unsorted)
		vec_sort(&cuda->events, compare_events);
	cuda->is_unsorted = false;
	size_t kept = 0;
	VEC_FOR(event, &cuda->events) {
		if (event->time_ns > until_ns)
			cuda->events.items[kept++] = *event;
		else if (event->is_call)
			calls_add(&cuda->calls, event->tid, &event->call, event->stack);
		else
			ranges_add(&cuda->ranges, event->tid, &event->range, event->name,
				   event->domain);
	}
	cuda->events.count = kept;
}

static void write_loss(struct cuda *cuda, const char *what, const char *reason, int64_t *count)
{
	if (*count)
		writer_loss(cuda->run->writer, run_process_id(cuda->run, cuda->process), what,
			    reason, *count);
	*count = 0;
}

static void write_losses(struct cuda *cuda)
{
	cuda->all_dropped += cuda->dropped;
	write_loss(cuda, "GPU operations", "CUPTI ran out of buffers", &cuda->dropped);
	write_loss(cuda, "CUDA events", "the agent's messages were damaged", &cuda->damaged);
	write_loss(cuda, "NVTX ranges", "too many were open at once", &cuda->ranges.lost);
	write_loss(cuda, "links between GPU work", "too many were open at once",
		   &cuda->queue.lost_links);
	write_loss(cuda, "migrations", "CUPTI gave no times", &cuda->work.untimed_migrations);
}

static void settle(void *state, int64_t now_ns)
{
	struct cuda *cuda = state;
	renew(cuda);
	release_events(cuda, cuda->complete_ns);
	cuda->complete_ns = cuda->latest_ns;
	work_settle(&cuda->work, now_ns, false);
	queue_settle(&cuda->queue, now_ns);
	write_losses(cuda);
}

/* Counts each call whose work has no span once: those with a known cause, and then the rest. */
static void write_missing_work(struct cuda *cuda)
{
	const struct queue *queue = &cuda->queue;
	bool was_flushed = cuda->flushed_ns >= cuda->queued_ns;
	int64_t explained = cuda->work.unfinished + cuda->all_dropped;
	/* A copy or graph may be empty, so it counts as missing only if kernels are too. */
	bool expects_more = !was_flushed || queue->missing_certain > explained;
	int64_t missing = queue->missing_certain + (expects_more ? queue->missing_uncertain : 0);
	missing = MAX(missing - explained, 0);
	if (missing && was_flushed)
		writer_note(cuda->run->writer, NOTE_NOT_MEASURED,
			    run_process_id(cuda->run, cuda->process), "some GPU work",
			    "CUPTI gave no record of it, as when another profiler takes them",
			    "run without torch.profiler, Nsight and cuda-gdb");
	write_loss(cuda, "GPU operations", "they had not finished when the process ended",
		   &cuda->work.unfinished);
	write_loss(cuda, "GPU operations",
		   was_flushed ? "CUPTI gave no record of them"
			       : "the process ended before CUPTI delivered them",
		   &missing);
}

static void note_moved_work(struct cuda *cuda)
{
	if (!cuda->work.moved)
		return;
	char reason[128];
	snprintf(reason, sizeof(reason),
		 "%" PRId64 " were moved by up to %" PRId64 " ns, to follow their launch",
		 cuda->work.moved, cuda->work.most_moved_ns);
	writer_note(cuda->run->writer, NOTE_METHOD, run_process_id(cuda->run, cuda->process),
		    "start times of GPU work", reason, NULL);
}

static void close_guest(void *state)
{
	struct cuda *cuda = state;
	renew(cuda);
	release_events(cuda, INT64_MAX);
	work_settle(&cuda->work, 0, true);
	int64_t end_ns = MAX(guest_end_ns(cuda->guest), cuda->latest_ns);
	calls_close(&cuda->calls, end_ns);
	ranges_close(&cuda->ranges, end_ns);
	queue_close(&cuda->queue);
	write_losses(cuda);
	write_missing_work(cuda);
	note_moved_work(cuda);
	work_deinit(&cuda->work);
	inside_close(&cuda->inside);
	vec_deinit(&cuda->events);
	mem_free(cuda);
}

const struct runtime cuda_runtime = {
	.message_base = MESSAGE_BASE_CUDA,
	.open = open_guest,
	.message = on_message,
	.settle = settle,
	.close = close_guest,
};
