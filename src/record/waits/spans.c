/* Each thread's spans: its calls that blocked, and whatever other time it was off the CPU. */
#include <stdio.h>

#include "record/openmp/splicer.h"
#include "record/waits/state.h"

#define SHORT_NS (200 * NS_PER_US) /* the agent may have summed such a wait */
#define FOLDING_NS (5 * NS_PER_MS)
#define LEAST_PREEMPTION_NS (100 * NS_PER_US)
#define SPAWN_NS (300 * NS_PER_US)
#define SIGNAL_NS (50 * NS_PER_MS) /* from a child's exit to its parent's signal */

enum { MAX_ABSENCES = 256, SPANS_A_SECOND = 500, SPANS_AT_ONCE = 5000 };

/* Spans under 0.1, 1 and 10 ms each have a budget, so that short ones leave room for longer. */
static bool admits(struct waits *waits, bool is_preemption, int64_t start_ns, int64_t end_ns)
{
	/* A summary must grow ever more slowly. */
	if (waits->run->is_summary)
		return end_ns - start_ns >=
		       MAX((end_ns - waits->run->start_ns) / 32, 10 * NS_PER_MS);
	size_t tier = 0;
	for (int64_t limit_ns = 100 * NS_PER_US; end_ns - start_ns >= limit_ns; limit_ns *= 10)
		if (++tier == SPAN_TIERS)
			return true;
	int64_t *spent_ns = &waits->spent_ns[is_preemption][tier],
		cost_ns = NS_PER_S / SPANS_A_SECOND;
	if (*spent_ns > end_ns)
		return false;
	*spent_ns = MAX(*spent_ns, end_ns - SPANS_AT_ONCE * cost_ns) + cost_ns;
	return true;
}

static void write_span(struct waits *waits, struct task *task, struct span_row span)
{
	span.track = waits_track(waits, task);
	span.stack = writer_renew(waits->run->writer, TABLE_STACKS, span.stack);
	struct splice splice = { .tid = task->tid, .time_ns = span.time_ns };
	if (waits->run->splicer && span.kind == SPAN_WAIT)
		splicer_add_span(waits->run->splicer, splice, &span);
	else
		writer_add(waits->run->writer, TABLE_SPANS, &span);
}

/* Returns the id for the span at the link's end. */
static int64_t link_from(struct waits *waits, struct release *release, enum link_kind kind,
			 const char *name, bool is_inferred)
{
	struct run *run = waits->run;
	struct task *task = release->id ? NULL : waits_task(waits, release->process, release->tid);
	if (task) {
		release->id = run_span_ids(run, 1);
		write_span(waits, task,
			   (struct span_row){ release->time_ns, .depth = 1, .kind = SPAN_WAKE,
					      .name = writer_text(run->writer, name),
					      .stack = release->stack, .id = release->id });
	}
	struct link_row link = { release->id, run_span_ids(run, 1), kind, is_inferred };
	writer_add(run->writer, TABLE_LINKS, &link);
	return link.to;
}

static void fold(struct waits *waits, struct task *task, const struct message_wait *wait,
		 int64_t stack)
{
	waits->folded_count += wait->count;
	sums_add(waits, (struct sum){ task,
				      stack,
				      objects_name(waits, task, wait),
				      SUM_FOLDED + wait->cause,
				      wait->end_ns,
				      { wait->blocked_ns, wait->count } });
}

static int64_t describe(struct waits *waits, const struct task *task,
			const struct message_wait *wait, const struct release *waker)
{
	struct writer *writer = waits->run->writer;
	int64_t list =
		*wait->call ? writer_attribute_text(writer, 0, ATTRIBUTE_CALL, wait->call) : 0;
	char text[32] = "";
	if (wait->cause == WAIT_CHILD && (waker || (wait->kind == OBJECT_CHILD && wait->object)))
		snprintf(text, sizeof(text), "pid %d",
			 waker ? waker->process->pid : (int)wait->object);
	else if (wait->kind == OBJECT_THREAD && waker)
		snprintf(text, sizeof(text), "thread %d", waker->tid);
	uint32_t name = *text ? 0 : objects_name(waits, task, wait);
	if (name || *text)
		list = writer_attribute_text(writer, list, ATTRIBUTE_OBJECT,
					     name ? pool_get(&waits->names, name) : text);
	if (wait->flags & WAIT_TIMED_OUT)
		list = writer_attribute_number(writer, list, ATTRIBUTE_TIMED_OUT, 1);
	int holder = wait->holder_tid > 0		 ? wait->holder_tid
		     : waker && wait->cause == WAIT_LOCK ? waker->tid
							 : 0;
	if (holder)
		list = writer_attribute_number(writer, list, ATTRIBUTE_HOLDER, holder);
	if (!waker)
		return list;
	list = writer_attribute_number(writer, list, ATTRIBUTE_WAKER_PID, waker->process->pid);
	return writer_attribute_number(writer, list, ATTRIBUTE_WAKER_TID, waker->tid);
}

static struct release *find_waker(struct waits *waits, const struct task *task,
				  struct message_wait *wait)
{
	if (wait->flags & WAIT_TIMED_OUT)
		return NULL;
	if (!(wait->flags & WAIT_SIGNALLED))
		return objects_last(
			waits, objects_key(waits, task->owner, wait->kind, wait->object, false),
			task, cause_is_ending(wait->cause) && wait->object ? 0 : wait->start_ns,
			wait->end_ns);
	struct release *child =
		objects_last(waits, objects_key(waits, task->owner, OBJECT_CHILD, 0, false), task,
			     MAX(wait->start_ns, wait->end_ns - SIGNAL_NS), wait->end_ns);
	if (child)
		wait->cause = WAIT_CHILD;
	return child;
}

static void write_wait(struct waits *waits, struct task *task, struct message_wait wait,
		       int64_t stack, bool is_unfinished)
{
	int64_t start_ns = MAX(wait.end_ns - wait.blocked_ns, task->covered_ns);
	if (start_ns >= wait.end_ns)
		return;
	wait.blocked_ns = wait.end_ns - start_ns;
	wait.count = 1;
	waits->blocked_ns += wait.blocked_ns;
	task->covered_ns = wait.end_ns;
	if (wait.flags & WAIT_HAS_HOLDER)
		objects_blame(waits, task, &wait, false);
	if (!is_unfinished && !cause_is_ending(wait.cause) &&
	    !admits(waits, false, start_ns, wait.end_ns)) {
		fold(waits, task, &wait, stack);
		return;
	}
	struct writer *writer = waits->run->writer;
	struct release *waker = is_unfinished ? NULL : find_waker(waits, task, &wait);
	const char *cause = cause_word(wait.cause);
	struct span_row span = { start_ns,
				 .duration_ns = wait.blocked_ns,
				 .kind = SPAN_WAIT,
				 .name = writer_text(writer, cause),
				 .stack = stack,
				 .id = waker ? link_from(waits, waker, LINK_WAKE, cause, true) : 0,
				 .attributes = describe(waits, task, &wait, waker) };
	if (is_unfinished)
		span.attributes =
			writer_attribute_number(writer, span.attributes, ATTRIBUTE_UNFINISHED, 1);
	write_span(waits, task, span);
}

static void write_absence(struct waits *waits, struct task *task, struct absence absence)
{
	int64_t start_ns = MAX(absence.start_ns, task->covered_ns), end_ns = absence.end_ns;
	if (!absence.was_preempted) {
		bool was_folded = end_ns - start_ns < SHORT_NS && end_ns > task->folds_from_ns &&
				  start_ns < task->folds_until_ns;
		if (!was_folded)
			write_wait(waits, task,
				   (struct message_wait){
					   start_ns, end_ns, end_ns - start_ns,
					   .cause = absence.is_spawning ? WAIT_CHILD : WAIT_OTHER },
				   absence.stack, false);
	} else if (end_ns - start_ns >= LEAST_PREEMPTION_NS &&
		   admits(waits, true, start_ns, end_ns)) {
		task->covered_ns = end_ns;
		write_span(waits, task,
			   (struct span_row){
				   start_ns, .duration_ns = end_ns - start_ns,
				   .kind = SPAN_RUNNABLE,
				   .name = writer_text(waits->run->writer, RUNNABLE_NAME) });
	}
}

void spans_age(struct waits *waits, struct task *task, int64_t before_ns)
{
	struct absence *absences = task->absences.items;
	size_t count = 0;
	for (; count < task->absences.count && absences[count].end_ns <= before_ns; count++)
		write_absence(waits, task, absences[count]);
	task->absences.count -= count;
	if (count)
		memmove(absences, absences + count, task->absences.count * sizeof(*absences));
}

static void add_absence(struct waits *waits, struct task *task, struct absence absence)
{
	if (absence.was_preempted)
		sums_add(waits,
			 (struct sum){ task, .kind = SUM_PREEMPTED, .time_ns = absence.end_ns,
				       .values = { absence.end_ns - absence.start_ns } });
	if (absence.was_preempted && task->spawned_ns) {
		task->spawned_ns += absence.end_ns - absence.start_ns;
	} else if (task->spawned_ns) {
		absence.is_spawning = absence.start_ns - task->spawned_ns < SPAWN_NS;
		absence.stack = absence.is_spawning ? task->spawned_stack : 0;
		task->spawned_ns = 0;
	}
	if (task->absences.count == MAX_ABSENCES) {
		struct absence *middle = &task->absences.items[MAX_ABSENCES / 2];
		spans_age(waits, task, task->open.start_ns ? task->open.start_ns : middle->end_ns);
	}
	if (task->absences.count < MAX_ABSENCES)
		run_check(waits->run, vec_push(&task->absences, absence));
}

/* The call stands for the time that the thread was blocked in it, wherever in the call that was. */
static void end_call(struct waits *waits, struct task *task, const struct message_wait *wait,
		     int64_t stack, bool is_unfinished)
{
	task->open.start_ns = task->open_stack = 0;
	if (!wait->blocked_ns)
		return;
	spans_age(waits, task, wait->start_ns);
	size_t kept = 0;
	VEC_FOR(absence, &task->absences) {
		if (absence->end_ns > wait->end_ns)
			task->absences.items[kept++] = *absence;
		else if (absence->was_preempted &&
			 absence->end_ns <= wait->end_ns - wait->blocked_ns)
			write_absence(waits, task, *absence);
	}
	task->absences.count = kept;
	write_wait(waits, task, *wait, stack, is_unfinished);
}

static bool has_run(const struct task *task)
{
	return task->ran_samples >= 3 && task->ran_ns >= 10 * NS_PER_MS;
}

/* A signal's handler runs inside the call: at the end of a sleep, and anywhere in other waits. */
static void take_return(struct waits *waits, const struct event *event)
{
	struct task *task = event->task;
	struct message_wait wait = event->wait;
	int64_t duration_ns = wait.end_ns - wait.start_ns;
	if (task->open.start_ns == wait.start_ns && has_run(task) &&
	    wait.blocked_ns == duration_ns) {
		int64_t ran_ns = MIN(task->ran_ns, duration_ns);
		if (wait.cause == WAIT_SLEEP || wait.flags & WAIT_SIGNALLED)
			wait.end_ns -= ran_ns;
		wait.blocked_ns -= ran_ns;
	}
	end_call(waits, task, &wait, event->stack, false);
}

/* A call may be left by longjmp() or cancellation. If the thread then ran on, that was its end. */
static void abandon(struct waits *waits, struct task *task, int64_t end_ns, bool is_last)
{
	if (!task->open.start_ns)
		return;
	struct message_wait wait = task->open;
	wait.end_ns = MAX(has_run(task) ? task->ran_from_ns : end_ns, wait.start_ns);
	wait.blocked_ns = wait.end_ns - wait.start_ns;
	end_call(waits, task, &wait, task->open_stack, is_last && !has_run(task));
}

void spans_close(struct waits *waits, struct task *task, int64_t end_ns)
{
	abandon(waits, task, end_ns, true);
	if (task->away.start_ns && !task->end_ns) {
		task->away.end_ns = end_ns;
		if (task->away.start_ns < end_ns)
			add_absence(waits, task, task->away);
		task->away.start_ns = 0;
	}
	spans_age(waits, task, INT64_MAX);
	task->end_ns = end_ns;
}

static void take_start(struct waits *waits, const struct event *event)
{
	struct task *task = event->task;
	bool is_thread = event->kind == EVENT_THREAD_BEGAN;
	uint64_t key =
		objects_key(waits, task->owner, is_thread ? OBJECT_NEW_THREAD : OBJECT_NEW_PROCESS,
			    event->object.number, false);
	struct release *maker =
		objects_last(waits, key, task, event->time_ns - 60 * NS_PER_S, event->time_ns);
	int64_t start_ns = maker && is_thread ? maker->time_ns : event->time_ns;
	task->end_ns = 0; /* its tid may have been another's */
	if (is_thread && !waits->has_switches)
		run_time_thread(waits->run, task->owner->process, task->tid, FACT_BIRTH_NS,
				start_ns);
	if (!maker)
		return;
	task->covered_ns = event->time_ns;
	write_span(waits, task,
		   (struct span_row){
			   start_ns, .duration_ns = event->time_ns - start_ns,
			   .kind = SPAN_RUNNABLE,
			   .name = writer_text(waits->run->writer, RUNNABLE_NAME),
			   .id = link_from(waits, maker, LINK_START, WAKE_START, !is_thread) });
}

static void take_end(struct waits *waits, const struct event *event)
{
	struct task *task = event->task;
	spans_close(waits, task, event->time_ns);
	if (!event->object.number)
		return;
	objects_release(waits,
			objects_key(waits, task->owner, OBJECT_THREAD, event->object.number, true),
			task, 0, event->time_ns);
	if (!waits->has_switches)
		run_time_thread(waits->run, task->owner->process, task->tid, FACT_EXIT_NS,
				event->time_ns);
}

static void take_folded(struct waits *waits, const struct event *event)
{
	struct task *task = event->task;
	if (event->wait.start_ns > task->folds_until_ns)
		task->folds_from_ns = event->wait.start_ns;
	task->folds_until_ns = MAX(task->folds_until_ns, event->wait.end_ns + FOLDING_NS);
	if (event->wait.flags & WAIT_HAS_HOLDER)
		objects_blame(waits, task, &event->wait, true);
	fold(waits, task, &event->wait, event->stack);
}

void spans_take(struct waits *waits, const struct event *event)
{
	struct task *task = event->task;
	switch (event->kind) {
	case EVENT_BEGIN:
		abandon(waits, task, event->time_ns, false);
		task->open = event->wait;
		task->open_stack = event->stack;
		task->ran_ns = task->ran_samples = 0;
		break;
	case EVENT_END:
		take_return(waits, event);
		break;
	case EVENT_FOLDED:
		take_folded(waits, event);
		break;
	case EVENT_ABSENCE:
		add_absence(waits, task, event->absence);
		break;
	case EVENT_SAMPLE:
		if (!task->ran_samples++)
			task->ran_from_ns = event->time_ns - event->weight_ns;
		task->ran_ns += event->weight_ns;
		break;
	case EVENT_THREAD_ENDED:
		take_end(waits, event);
		break;
	default:
		take_start(waits, event);
	}
}
