#include "record/cuda/calls.h"

#include "base/mem.h"
#include "format/keys.h"
#include "record/cuda/work.h"

/* Past this many live allocations, a free no longer says its size. */
enum { MAX_ALLOCATIONS = 1 << 20 };

struct wait {
	struct cuda_call call;
	int64_t stack;
	struct queued_list awaited;
};

static void describe_allocation(struct calls *calls, const struct cuda_call *call,
				struct span_row *span)
{
	uint8_t memory = call->memory;
	if (call->action == CUDA_ACTION_FREE) {
		uint64_t known = map_get(&calls->allocations, call->object);
		map_remove(&calls->allocations, call->object);
		span->bytes = -(int64_t)(known >> 8);
		memory = (uint8_t)known;
	} else if (calls->allocations.count < MAX_ALLOCATIONS) {
		run_check(calls->run,
			  map_put(&calls->allocations, call->object, call->bytes << 8 | memory));
	}
	if (work_memory_name(memory))
		span->attributes = writer_attribute_text(calls->run->writer, 0, ATTRIBUTE_MEMORY,
							 work_memory_name(memory));
}

/* Returns the span's id. */
static int64_t write_call(struct calls *calls, int tid, const struct cuda_call *call, int64_t stack)
{
	struct writer *writer = calls->run->writer;
	if (calls->last_tid != tid || !writer_is_current(writer, calls->last_track)) {
		struct track_row track = { .kind = TRACK_CALLS,
					   .tid = tid,
					   .name = writer_text(writer, "CUDA") };
		calls->last_track = run_track(calls->run, calls->process, track);
		calls->last_tid = tid;
	}
	bool has_failed = call->flags & CUDA_CALL_FAILED;
	struct span_row span = {
		.time_ns = call->start_ns,
		.track = calls->last_track,
		.duration_ns = MAX(call->end_ns - call->start_ns, 0),
		.kind = call->kind,
		.name = names_call(calls->names, writer, call->name),
		.stack = stack,
		.id = run_span_ids(calls->run, 1),
		.bytes = has_failed ? 0 : (int64_t)call->bytes,
	};
	if (!has_failed &&
	    (call->action == CUDA_ACTION_ALLOCATE || call->action == CUDA_ACTION_FREE))
		describe_allocation(calls, call, &span);
	writer_add(writer, TABLE_SPANS, &span);
	return span.id;
}

/* An `id` of 0 says that the wait did not succeed. */
static void end_wait(struct calls *calls, int tid, int64_t id, int64_t end_ns)
{
	struct wait *wait = map_get_pointer(&calls->waits, tid);
	if (!wait)
		return;
	map_remove(&calls->waits, tid);
	queue_end_wait(calls->queue, &wait->awaited, id, end_ns);
	mem_free(wait);
}

static void begin_wait(struct calls *calls, int tid, const struct cuda_call *call, int64_t stack)
{
	end_wait(calls, tid, 0, 0);
	AUTO(mem_release) struct wait *wait = mem_alloc(1, sizeof(*wait));
	struct err *err = wait ? map_put_pointer(&calls->waits, tid, wait) : err_no_memory();
	if (!run_check(calls->run, err) || !wait)
		return;
	*wait = (struct wait){ .call = *call, .stack = stack };
	queue_begin_wait(calls->queue, tid, call, &TAKE(wait)->awaited);
}

void calls_add(struct calls *calls, int tid, const struct cuda_call *call, int64_t stack)
{
	if (call->flags & CUDA_CALL_BEGUN) {
		begin_wait(calls, tid, call, stack);
		return;
	}
	int64_t id = write_call(calls, tid, call, stack);
	const struct wait *wait = map_get_pointer(&calls->waits, tid);
	bool is_its_end = wait && wait->call.correlation == call->correlation &&
			  !(call->flags & CUDA_CALL_FAILED);
	end_wait(calls, tid, is_its_end ? id : 0, call->end_ns);
	if (call->kind != SPAN_SYNC && call->kind != SPAN_ALLOCATION)
		queue_call(calls->queue, tid, call, id, stack);
}

void calls_renew(struct calls *calls)
{
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&calls->waits, &position));) {
		struct wait *wait = (struct wait *)(uintptr_t)entry->value;
		wait->stack = writer_renew(calls->run->writer, TABLE_STACKS, wait->stack);
	}
}

void calls_close(struct calls *calls, int64_t end_ns)
{
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&calls->waits, &position));) {
		struct wait *wait = (struct wait *)(uintptr_t)entry->value;
		wait->call.end_ns = end_ns;
		write_call(calls, (int)entry->key, &wait->call, wait->stack);
		queue_end_wait(calls->queue, &wait->awaited, 0, 0);
		mem_free(wait);
	}
	map_deinit(&calls->waits);
	map_deinit(&calls->allocations);
}
