/*
 * libgomp's tasks. All that a task's function is given is libgomp's copy of its data, so the agent
 * puts a head before the data that says what to run.
 */
#include <string.h>

#include "agent/core/api.h"
#include "agent/openmp/gomp.h"

enum {
	FLAG_NO_GROUP = 1 << 11,
	FLAG_REDUCTION = 1 << 12,
	FLAG_DETACH = 1 << 13,
	SMALL_BYTES = 256,
	SMALL_ALIGNMENT = 16,
};

struct head {
	/* libgomp writes an event or a loop's bounds here, and reads a loop's reductions. */
	uint64_t shared[3];
	void (*body)(void *);
	uint64_t word;
	uint32_t offset_bytes; /* of the task's own data */
	uint32_t written;      /* how many shared words libgomp writes */
};

/* What libgomp copies from. If it has no function for that, the data lies in `small`. */
struct parcel {
	_Alignas(SMALL_ALIGNMENT) struct head head;
	uint64_t small[SMALL_BYTES / 8];
	void *data;
	void (*copy)(void *, void *);
	long size_bytes;
	bool has_event;
};

_Static_assert(sizeof(struct head) % SMALL_ALIGNMENT == 0, "small data follows the head at once");

static void run_task(void *context)
{
	struct head *head = context;
	uint64_t *data = (uint64_t *)((char *)context + head->offset_bytes);
	for (unsigned i = 0; i < head->written; i++)
		data[i] = head->shared[i];
	team_task_begin(head->word, head);
	head->body(data);
	team_task_end(head, true);
}

static void copy_task(void *to, void *from)
{
	const struct parcel *parcel = from;
	struct head *head = to;
	*head = parcel->head;
	if (parcel->has_event) {
		*(uint64_t *)parcel->data = head->shared[0];
		head->written = 0;
	}
	if (parcel->copy)
		parcel->copy((char *)to + head->offset_bytes, parcel->data);
	else
		memcpy((char *)to + head->offset_bytes, parcel->data, parcel->size_bytes);
}

/* The first arguments of each function that makes tasks. */
struct task {
	void (*body)(void *);
	void *data;
	void (*copy)(void *, void *);
	long size_bytes, alignment;
};

static struct task pack(struct task task, unsigned flags, bool is_loop, struct parcel *parcel)
{
	long alignment = MAX(task.alignment, SMALL_ALIGNMENT);
	parcel->has_event = !is_loop && (flags & FLAG_DETACH) && task.data;
	parcel->head = (struct head){ .body = task.body,
				      .word = team_task_create((uintptr_t)task.body, !is_loop),
				      .offset_bytes = align_up(sizeof(struct head), alignment),
				      .written = is_loop ? 2 : parcel->has_event };
	if (is_loop && (flags & FLAG_REDUCTION))
		parcel->head.shared[2] = ((const uint64_t *)task.data)[2];
	parcel->data = task.data;
	parcel->copy = task.copy;
	parcel->size_bytes = task.size_bytes;
	bool is_small =
		!task.copy && task.size_bytes <= SMALL_BYTES && alignment == SMALL_ALIGNMENT;
	if (is_small && task.size_bytes)
		memcpy(parcel->small, task.data, task.size_bytes);
	return (struct task){ run_task, parcel, is_small ? NULL : copy_task,
			      parcel->head.offset_bytes + task.size_bytes, alignment };
}

static bool is_followed(const struct binding *runtime)
{
	return !gomp_is_llvm(runtime) && warpline_agent();
}

#define TASK_PARAMETERS                                                                            \
	void (*body)(void *), void *data, void (*copy)(void *, void *), long size_bytes,           \
		long alignment
#define TASK_OF(task) (task).body, (task).data, (task).copy, (task).size_bytes, (task).alignment

/* Older compilers pass fewer arguments, and flags that keep libgomp from reading the rest. */
EXPORT void GOMP_task(TASK_PARAMETERS, bool may_defer, unsigned flags, void **depend, int priority,
		      void *detach)
{
	const struct binding *runtime = binding_find(&gomp_family, body);
	struct task task = { body, data, copy, size_bytes, alignment };
	struct parcel parcel;
	if (is_followed(runtime))
		task = pack(task, flags, false, &parcel);
	else
		gomp_pending_body = body;
	GOMP_NEXT(runtime, GOMP_task)(TASK_OF(task), may_defer, flags, depend, priority, detach);
	gomp_pending_body = NULL;
}

/* An undeferred loop with a function to copy keeps all its tasks' data on the stack at once. */
#define TASKLOOP(name, type)                                                                       \
	EXPORT void name(TASK_PARAMETERS, unsigned flags, unsigned long count, int priority,       \
			 type start, type end, type step)                                          \
	{                                                                                          \
		const struct binding *runtime = binding_find(&gomp_family, body);                  \
		struct task task = { body, data, copy, size_bytes, alignment };                    \
		struct parcel parcel;                                                              \
		bool is_packed =                                                                   \
			is_followed(runtime) &&                                                    \
			(copy || (size_bytes <= SMALL_BYTES && alignment <= SMALL_ALIGNMENT));     \
		bool waits = is_packed && !(flags & FLAG_NO_GROUP);                                \
		if (is_packed)                                                                     \
			task = pack(task, flags, true, &parcel);                                   \
		if (waits)                                                                         \
			team_wait_begin(CONSTRUCT_TASKWAIT, (uintptr_t)body);                      \
		GOMP_NEXT(runtime, name)(TASK_OF(task), flags, count, priority, start, end, step); \
		if (waits)                                                                         \
			team_wait_end();                                                           \
	}

TASKLOOP(GOMP_taskloop, long)
TASKLOOP(GOMP_taskloop_ull, unsigned long long)
