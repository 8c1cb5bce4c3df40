/* The tables of processes and threads, and the queue of events. */
#include <unistd.h>

#include "base/mem.h"
#include "record/waits/state.h"

/* A thread may lose its core between reading the clock and sending the message. */
#define LAG_NS (100 * NS_PER_MS)
/* A call that was not announced may still claim an absence this old. */
#define CLAIM_NS (400 * NS_PER_MS)
/* After a thread's end, others may still name it as their waker. */
#define KEEP_NS (NS_PER_S / 2)

enum { MAX_OBJECTS = 8192, MAX_QUEUED = 100000 };

struct err *waits_new(struct run *run, const struct waits_options *options,
		      struct waits **waits_out)
{
	struct waits *waits = mem_alloc(1, sizeof(*waits));
	if (!waits)
		return err_no_memory();
	char self[16] = { 0 };
	*waits = (struct waits){ .run = run,
				 .options = *options,
				 .now_ns = run_now_ns(run),
				 .has_own_proc =
					 readlink("/proc/self", self, sizeof(self) - 1) > 0 &&
					 strtol(self, NULL, 10) == getpid() };
	if (!options->is_off)
		writer_fact(run->writer, 0, FACT_WAITS, NULL, 1);
	if (options->samples_heap)
		writer_fact(run->writer, 0, FACT_HEAP, NULL, HEAP_INTERVAL_BYTES);
	energy_open(&waits->energy, run);
	*waits_out = waits;
	return NULL;
}

static struct owner *find_owner(const struct waits *waits, const struct process *process)
{
	return map_get_pointer(&waits->owners, (uintptr_t)process);
}

static struct owner *get_owner(struct waits *waits, struct process *process)
{
	struct owner *owner = find_owner(waits, process);
	if (owner)
		return owner;
	owner = mem_alloc(1, sizeof(*owner));
	if (!run_check(waits->run,
		       owner ? map_put_pointer(&waits->owners, (uintptr_t)process, owner)
			     : err_no_memory()) ||
	    !owner) {
		mem_free(owner);
		return NULL;
	}
	owner->process = process_hold(process);
	owner->end_ns = process->has_ended ? waits->now_ns : 0;
	return owner;
}

static uint64_t task_key(const struct process *process, int tid)
{
	return hash_u64((uintptr_t)process) + (unsigned)tid;
}

struct task *waits_task(struct waits *waits, struct process *process, int tid)
{
	struct task *task = waits->last_task;
	if (!task || task->tid != tid || task->owner->process != process)
		task = map_get_pointer(&waits->tasks, task_key(process, tid));
	if (!task) {
		struct owner *owner = process ? get_owner(waits, process) : NULL;
		if (!owner)
			return NULL;
		task = mem_alloc(1, sizeof(*task));
		struct err *err =
			task ? map_put_pointer(&waits->tasks, task_key(process, tid), task)
			     : err_no_memory();
		if (!run_check(waits->run, err) || !task) {
			mem_free(task);
			return NULL;
		}
		*task = (struct task){ .owner = owner, .tid = tid };
		owner->task_count++;
	}
	task->touched_ns = waits->now_ns;
	return waits->last_task = task;
}

int64_t waits_track(struct waits *waits, struct task *task)
{
	if (!writer_is_current(waits->run->writer, task->track))
		task->track =
			run_track(waits->run, task->owner->process,
				  (struct track_row){ .kind = TRACK_WAITS, .tid = task->tid });
	return task->track;
}

void waits_count(struct waits *waits, struct owner *owner, const char *name, int64_t time_ns,
		 int64_t bytes)
{
	struct writer *writer = waits->run->writer;
	struct track_row track = { .kind = TRACK_COUNTER, .name = writer_text(writer, name) };
	track.unit = writer_text(writer, "bytes");
	writer_add(writer, TABLE_COUNTERS,
		   &(struct counter_row){ time_ns - time_ns % NS_PER_US,
					  run_track(waits->run, owner->process, track), bytes });
}

void waits_queue(struct waits *waits, struct event *event)
{
	event->serial = waits->serial++;
	if (event->task && run_check(waits->run, vec_append(&waits->queue, event, 1)))
		event->task->queued_events++;
}

void waits_begin_process(struct waits *waits, struct process *process)
{
	struct task *task = waits ? waits_task(waits, process, process->pid) : NULL;
	if (!task)
		return;
	if (!waits->command)
		waits->command = process_hold(process);
	if (process->pid == waits->command->pid)
		waits->end_ns = 0;
	const struct task *before =
		map_get_pointer(&waits->tasks, task_key(process->previous, process->pid));
	if (process->exec_count && before) { /* the kernel's counts go on */
		usage_count_polled(waits, before->owner, INT64_MAX);
		memcpy(task->owner->faults, before->owner->faults, sizeof(task->owner->faults));
		task->queued_ns = before->queued_ns;
	}
	if (!process->exec_count && process->parent_pid)
		waits_queue(waits, &(struct event){ process->start_ns, .kind = EVENT_PROCESS_BEGAN,
						    .task = task });
}

void waits_adopt_process(struct waits *waits, struct process *process)
{
	struct owner *owner = waits ? find_owner(waits, process) : NULL;
	if (!owner)
		return;
	owner->was_adopted = true;
	usage_read_owner(waits, owner);
}

void waits_end_process(struct waits *waits, struct process *process, int64_t time_ns)
{
	struct task *task = waits ? waits_task(waits, process, process->pid) : NULL;
	if (!task)
		return;
	task->owner->end_ns = time_ns;
	usage_count_polled(waits, task->owner, INT64_MAX);
	if (waits->command && process->pid == waits->command->pid)
		waits->end_ns = time_ns;
	waits_queue(waits, &(struct event){ time_ns, .kind = EVENT_PROCESS_ENDING, .task = task });
}

void waits_end_thread(struct waits *waits, struct process *process, int tid, int64_t time_ns)
{
	if (waits)
		waits_queue(waits, &(struct event){ time_ns, .kind = EVENT_THREAD_ENDED,
						    .task = waits_task(waits, process, tid) });
}

void waits_switch(struct waits *waits, struct process *process, int tid, enum switch_kind kind,
		  int64_t time_ns)
{
	struct task *task =
		waits && !waits->options.is_off ? waits_task(waits, process, tid) : NULL;
	if (!task)
		return;
	waits->has_switches = waits->has_runnable = true;
	task->away.end_ns = time_ns;
	if (kind == SWITCH_IN && task->away.start_ns)
		waits_queue(waits, &(struct event){ time_ns, .kind = EVENT_ABSENCE, .task = task,
						    .absence = task->away });
	task->away = (struct absence){ .start_ns = kind == SWITCH_IN ? 0 : time_ns,
				       .was_preempted = kind == SWITCH_PREEMPTED };
}

void waits_sample(struct waits *waits, struct process *process, int tid, int64_t time_ns,
		  int64_t weight_ns)
{
	struct task *task =
		waits && !waits->options.is_off ? waits_task(waits, process, tid) : NULL;
	if (!task || time_ns > waits->now_ns + NS_PER_S)
		return;
	if (time_ns - weight_ns >
	    task->away.start_ns) /* the switch that brought it back was lost */
		task->away.start_ns = 0;
	waits_queue(waits, &(struct event){ time_ns, .kind = EVENT_SAMPLE, .task = task,
					    .weight_ns = weight_ns });
}

static void take_transfers(struct waits *waits, const struct event *event)
{
	const struct message_transfers *sums = &event->transfers;
	const struct open_file *file = objects_file(event->task->owner, sums->file);
	sums_add(waits, (struct sum){ event->task,
				      event->stack,
				      file ? file->name : 0,
				      sums->is_write ? SUM_WRITE : SUM_READ,
				      event->time_ns,
				      { sums->bytes, sums->calls, sums->inside_ns } });
}

static void take(struct waits *waits, const struct event *event)
{
	struct task *task = event->task;
	task->queued_events--;
	switch (event->kind) {
	case EVENT_WAKE:
		if (event->object.kind == OBJECT_NEW_PROCESS) {
			task->spawned_ns = event->time_ns;
			task->spawned_stack = event->stack;
		}
		if (event->object.kind == OBJECT_OUTPUT &&
		    objects_file(task->owner, event->object.number))
			objects_file(task->owner, event->object.number)->was_written = true;
		objects_release(waits,
				objects_key(waits, task->owner, event->object.kind,
					    event->object.number, true),
				task, event->stack, event->time_ns);
		break;
	case EVENT_PROCESS_ENDING:
		objects_release_all(waits, task, event->time_ns);
		break;
	case EVENT_FILE:
	case EVENT_PAIR:
		objects_open(waits, event);
		break;
	case EVENT_TRANSFERS:
		take_transfers(waits, event);
		break;
	case EVENT_ALLOCATION:
		heap_take(waits, event);
		break;
	default:
		spans_take(waits, event);
	}
}

struct turn {
	int64_t time_ns;
	uint32_t serial, position;
};

static int compare_turns(const void *left, const void *right)
{
	const struct turn *a = left, *b = right;
	return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns)
					: (int32_t)(a->serial - b->serial);
}

static void take_due(struct waits *waits, int64_t horizon_ns)
{
	AUTO(vec_deinit) VEC(struct turn) turns = { 0 };
	if (!run_check(waits->run, vec_reserve(&turns, waits->queue.count))) {
		waits->queue.count = 0;
		return;
	}
	VEC_FOR(event, &waits->queue)
		if (event->time_ns <= horizon_ns)
			turns.items[turns.count++] = (struct turn){ event->time_ns, event->serial,
								    event - waits->queue.items };
	vec_sort(&turns, compare_turns);
	VEC_FOR(turn, &turns)
		take(waits, &waits->queue.items[turn->position]);
	size_t kept = 0;
	VEC_FOR(event, &waits->queue)
		if (event->time_ns > horizon_ns)
			waits->queue.items[kept++] = *event;
	waits->queue.count = kept;
}

static void free_task(struct waits *waits, struct task *task, int64_t end_ns)
{
	struct owner *owner = task->owner;
	map_remove(&waits->tasks, task_key(owner->process, task->tid));
	waits->last_task = NULL;
	vec_deinit(&task->absences);
	mem_free(task);
	if (--owner->task_count)
		return;
	end_ns = owner->end_ns ? owner->end_ns : end_ns;
	usage_close(waits, owner, end_ns);
	heap_close(waits, owner, end_ns);
	map_remove(&waits->owners, (uintptr_t)owner->process);
	process_drop(owner->process);
	vec_deinit(&owner->files);
	map_deinit(&owner->file_positions);
	mem_free(owner);
}

/* With an `end_ns`, all threads end. */
static void tend_tasks(struct waits *waits, int64_t horizon_ns, int64_t end_ns)
{
	AUTO(vec_deinit) VEC(struct task *) gone = { 0 };
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&waits->tasks, &position));) {
		struct task *task = (struct task *)entry->value;
		int64_t last_ns = task->owner->end_ns ? task->owner->end_ns : end_ns;
		bool has_ended = last_ns && last_ns <= horizon_ns;
		task->open_stack = writer_renew(waits->run->writer, TABLE_STACKS, task->open_stack);
		if (has_ended)
			spans_close(waits, task, last_ns);
		else if (!task->open.start_ns)
			spans_age(waits, task, horizon_ns - CLAIM_NS);
		/* The first thread's task carries the process's sums. */
		has_ended |= task->end_ns && task->tid != task->owner->process->pid;
		if (end_ns || (has_ended && !task->queued_events &&
			       task->touched_ns < waits->now_ns - KEEP_NS))
			run_check(waits->run, vec_push(&gone, task));
	}
	if (gone.count)
		sums_flush(waits);
	VEC_FOR(task, &gone)
		free_task(waits, *task, end_ns);
}

void waits_settle(struct waits *waits, int64_t now_ns)
{
	if (!waits)
		return;
	/* Under a flood, a late message costs less than the memory to wait for it. */
	int64_t horizon_ns = now_ns - (waits->queue.count > MAX_QUEUED ? LAG_NS / 5 : LAG_NS);
	bool is_due = now_ns - waits->summed_ns >=
		      MAX(TOTAL_PERIOD_NS, (int64_t)waits->sums.count * 200 * NS_PER_US);
	bool is_new_segment = !writer_is_current(waits->run->writer, waits->segment_probe);
	waits->now_ns = now_ns;
	usage_watch(waits);
	take_due(waits, horizon_ns);
	if (!is_due && !is_new_segment)
		return;

	waits->segment_probe = run_clock(waits->run);
	waits->summed_ns = now_ns;
	tend_tasks(waits, horizon_ns, 0);
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&waits->owners, &position));)
		heap_settle(waits, (struct owner *)entry->value, is_new_segment);
	sums_flush(waits);
	energy_read(&waits->energy, waits->command, now_ns);
	if (waits->objects.count > MAX_OBJECTS)
		objects_forget(waits, horizon_ns - LAG_NS);
}

void waits_stop(struct waits *waits)
{
	if (!waits)
		return;
	energy_read(&waits->energy, waits->command, run_now_ns(waits->run));
	energy_close(&waits->energy);
}

void waits_finish(struct waits *waits)
{
	if (!waits)
		return;
	int64_t end_ns = waits->end_ns ? waits->end_ns : waits->now_ns;
	energy_close(&waits->energy);
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&waits->owners, &position));)
		usage_count_polled(waits, (struct owner *)entry->value, INT64_MAX);
	take_due(waits, INT64_MAX);
	tend_tasks(waits, INT64_MAX, end_ns);
	objects_forget(waits, INT64_MAX);
	sums_write_notes(waits);

	process_drop(waits->command);
	struct map *maps[] = { &waits->owners,	&waits->tasks,	      &waits->object_names,
			       &waits->objects, &waits->socket_pairs, &waits->sum_positions };
	for (size_t i = 0; i < COUNT_OF(maps); i++)
		map_deinit(maps[i]);
	vec_deinit(&waits->queue);
	vec_deinit(&waits->sums);
	vec_deinit(&waits->text);
	pool_deinit(&waits->names);
	mem_free(waits);
}
