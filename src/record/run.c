/* The run's own state and its table of processes. Address spaces and stacks are in run_stack.c. */
#include "record/run.h"

#include <sys/utsname.h>

#include "base/clock.h"
#include "base/mem.h"
#include "format/keys.h"
#include "record/languages/perf_map.h"
#include "record/languages/python.h"
#include "record/openmp/splicer.h"
#include "record/waits/waits.h"
#include "unwind/table_file.h"

/* An agent's messages may be drained well after perf_event has reported its process's end. */
#define REMEMBER_NS (5 * NS_PER_S)

struct err *run_init(struct run *run, struct sink *sink, const struct symbolizer_options *options)
{
	*run = (struct run){ .sink = sink, .namespace_offset_ns = clock_namespace_offset_ns() };
	struct utsname system;
	if (uname(&system) == 0)
		memcpy(run->host, system.nodename, MIN(sizeof(run->host), sizeof(system.nodename)));
	TRY(writer_new(sink, &run->writer));
	return symbolizer_start(sink, options, &run->symbolizer);
}

void run_deinit(struct run *run)
{
	waits_finish(TAKE(run->waits));
	perf_maps_settle(run, true);
	splicer_free(run->splicer);
	writer_free(run->writer);
	symbolizer_finish(run->symbolizer);
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&run->processes, &position));) {
		for (struct process *process = (struct process *)entry->value; process;) {
			struct process *previous = process->previous;
			process_drop(process);
			process = previous;
		}
	}
	map_deinit(&run->processes);
	vec_deinit(&run->ended);
	python_free(run->python);
	image_set_deinit(&run->images);
	*run = (struct run){ 0 };
}

int64_t run_now_ns(const struct run *run)
{
	return clock_read_ns(CLOCK_MONOTONIC) - run->namespace_offset_ns;
}

int64_t run_clock(struct run *run)
{
	struct clock_row row = { .host = writer_text(run->writer, run->host) };
	row.name = writer_text(run->writer, "monotonic");
	return writer_intern(run->writer, TABLE_CLOCKS, &row);
}

int64_t run_span_ids(struct run *run, int64_t count)
{
	run->last_span_id += count;
	return run->last_span_id - count + 1;
}

struct process *process_hold(struct process *process)
{
	if (process)
		process->holders++;
	return process;
}

void process_drop(struct process *process)
{
	if (!process || --process->holders)
		return;
	vec_deinit(&process->space);
	mem_free(process);
}

int64_t run_process_id(struct run *run, struct process *process)
{
	if (process && !writer_is_current(run->writer, process->row)) {
		struct process_row row = { run_clock(run), process->pid, process->start_ns,
					   process->exec_count, process->parent_pid };
		process->row = writer_intern(run->writer, TABLE_PROCESSES, &row);
	}
	return process ? process->row : 0;
}

int64_t run_track(struct run *run, struct process *process, struct track_row row)
{
	row.process = run_process_id(run, process);
	return writer_intern(run->writer, TABLE_TRACKS, &row);
}

static void write_thread_fact(struct run *run, struct process *process, const char *key,
			      struct fact_row row)
{
	row.process = run_process_id(run, process);
	row.key = writer_text(run->writer, key);
	writer_add(run->writer, TABLE_FACTS, &row);
}

void run_name_thread(struct run *run, struct process *process, int tid, const char *name)
{
	write_thread_fact(run, process, FACT_NAME,
			  (struct fact_row){ .tid = tid, .text = writer_text(run->writer, name) });
}

void run_time_thread(struct run *run, struct process *process, int tid, const char *key,
		     int64_t time_ns)
{
	write_thread_fact(run, process, key, (struct fact_row){ .tid = tid, .number = time_ns });
}

struct process *run_find_process(struct run *run, int pid, int64_t time_ns)
{
	struct process *process = map_get_pointer(&run->processes, pid);
	while (process && process->previous && process->start_ns > time_ns)
		process = process->previous;
	return process;
}

/* Puts a copy of `model` in the table, in place of whatever had its pid. */
static struct process *begin(struct run *run, const struct process *model, const char *name)
{
	struct process *process = mem_alloc(1, sizeof(*process));
	if (!process) {
		run_check(run, err_no_memory());
		return NULL;
	}
	*process = *model;
	process->holders = 1;
	process->previous = map_get_pointer(&run->processes, model->pid);
	if (!run_check(run, map_put_pointer(&run->processes, model->pid, process))) {
		mem_free(process);
		return NULL;
	}
	if (process->previous)
		run_exit(run, process->previous, model->start_ns);
	memcpy(process->name, name, strnlen(name, sizeof(process->name) - 1));
	writer_fact(run->writer, run_process_id(run, process), FACT_NAME, process->name, 0);
	run_name_thread(run, process, process->pid, process->name);
	waits_begin_process(run->waits, process);
	return process;
}

struct process *run_fork(struct run *run, int pid, int parent_pid, int64_t time_ns)
{
	struct process *known = map_get_pointer(&run->processes, pid);
	if (known && known->is_starting && !known->has_ended)
		return known;
	struct process *parent = run_find_process(run, parent_pid, time_ns);
	struct process model = { .pid = pid, .parent_pid = parent_pid, .start_ns = time_ns };
	struct process *process = begin(run, &model, parent ? parent->name : "");
	if (process && parent)
		run_check(run,
			  vec_append(&process->space, parent->space.items, parent->space.count));
	return process;
}

struct process *run_exec(struct run *run, int pid, const char *name, int64_t time_ns)
{
	struct process *old = map_get_pointer(&run->processes, pid);
	struct process model = { .pid = pid, .start_ns = time_ns };
	if (old && !old->has_ended) {
		if (old->is_starting) {
			old->is_starting = false;
			return old;
		}
		model.parent_pid = old->parent_pid;
		model.exec_count = old->exec_count + 1;
	}
	return begin(run, &model, name);
}

void run_exit(struct run *run, struct process *process, int64_t time_ns)
{
	if (!process || process->has_ended)
		return;
	waits_end_process(run->waits, process, time_ns);
	process->has_ended = true;
	writer_fact(run->writer, run_process_id(run, process), FACT_EXIT_NS, NULL, time_ns);
	run_check(run, vec_push(&run->ended, (struct ended_process){ process, time_ns }));
}

static void forget(struct run *run, struct process *process)
{
	struct process *newer = map_get_pointer(&run->processes, process->pid);
	if (newer == process) {
		run_check(run, map_put_pointer(&run->processes, process->pid, process->previous));
	} else {
		while (newer->previous != process)
			newer = newer->previous;
		newer->previous = process->previous;
	}
	process->previous = NULL;
	process_drop(process);
}

void run_tidy(struct run *run, int64_t now_ns)
{
	VEC_FOR(image, &run->images.images)
		unwind_table_trim((*image)->rules);
	perf_maps_settle(run, false);
	size_t kept = 0;
	VEC_FOR(ended, &run->ended) {
		if (ended->time_ns < now_ns - REMEMBER_NS)
			forget(run, ended->process);
		else
			run->ended.items[kept++] = *ended;
	}
	run->ended.count = kept;
}
