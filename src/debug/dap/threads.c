/* The editor's threads, which are those of all ranks and the warps in focus, and their frames. */
#include <inttypes.h>
#include <string.h>

#include "base/io.h"
#include "base/mem.h"
#include "debug/dap/adapter.h"
#include "debug/gpu.h"
#include "present/json.h"

enum { MAX_FRAMES = 10000 };

int dap_number_thread(struct adapter *adapter, unsigned rank, int id, const struct gpu_focus *focus)
{
	struct dap_thread wanted = { rank, MAX(id, 1), .name = "" };
	if (focus && focus->is_set)
		wanted = (struct dap_thread){ rank, .focus = *focus, .name = "" };
	VEC_FOR(thread, &adapter->threads)
		if (thread->rank == rank && thread->id == wanted.id &&
		    gpu_focus_equal(&thread->focus, &wanted.focus))
			return (int)(thread - adapter->threads.items) + 1;
	wanted.is_listed = true;
	AUTO(err_release) struct err *err = vec_push(&adapter->threads, wanted);
	return err ? 0 : (int)adapter->threads.count;
}

struct err *dap_find_thread(struct adapter *adapter, int64_t number, struct debuggee **process_out)
{
	if (number < 1 || (uint64_t)number > adapter->threads.count)
		return err_new(ERR_NOT_FOUND, "there is no thread %" PRId64, number);
	*process_out = &adapter->session.processes.items[adapter->threads.items[number - 1].rank];
	return NULL;
}

static struct err *check_stopped(const struct debuggee *process)
{
	if (process->state == DEBUGGEE_STOPPED)
		return NULL;
	return err_new(ERR_USAGE, process->state == DEBUGGEE_RUNNING ? "the process is running"
								     : "the process is not there");
}

struct err *dap_select(struct adapter *adapter, struct dap_place place,
		       struct debuggee **process_out)
{
	TRY(dap_find_thread(adapter, place.thread, process_out));
	TRY(check_stopped(*process_out));
	struct target *target = (*process_out)->target;
	const struct dap_thread *thread = &adapter->threads.items[place.thread - 1];
	struct dap_place *selected = &adapter->processes[thread->rank].selected, before = *selected;
	*selected = (struct dap_place){ 0 };
	if (before.thread != place.thread)
		TRY(thread->id ? TARGET(target, select_thread, thread->id)
			       : TARGET(target, set_gpu_focus, &thread->focus));
	if (before.thread != place.thread || before.level != place.level)
		TRY(TARGET(target, select_frame, place.level));
	*selected = place;
	return NULL;
}

static struct err *list(struct adapter *adapter, unsigned rank, int id,
			const struct gpu_focus *focus, const char *name)
{
	int number = dap_number_thread(adapter, rank, id, focus);
	if (!number)
		return err_no_memory();
	struct dap_thread *thread = &adapter->threads.items[number - 1];
	if (name && strcmp(name, thread->name) != 0)
		thread->name = arena_strdup(&adapter->arena, name) ?: "";
	thread->is_listed = true;
	return NULL;
}

static uint64_t warp_of(struct triple thread, struct triple block)
{
	return (thread.x + block.x * (thread.y + (uint64_t)block.y * thread.z)) / WARP_LANES;
}

static struct err *list_warp(struct adapter *adapter, struct debuggee *process)
{
	struct gpu_focus focus = adapter->processes[process->rank].focus;
	struct dap_place place = { dap_number_thread(adapter, process->rank, 0, &focus), 0 };
	struct gpu_kernels kernels = { 0 };
	struct gpu_threads threads = { 0 };
	TRY(list(adapter, process->rank, 0, &focus, NULL));
	TRY(dap_select(adapter, place, &process));
	TRY(TARGET(process->target, gpu_kernels, &adapter->scratch, &kernels));
	TRY(TARGET(process->target, gpu_threads, &adapter->scratch, &threads));
	VEC_FOR(kernel, &kernels) {
		if (kernel->id != focus.kernel)
			continue;
		struct gpu_focus lane = focus;
		VEC_FOR(thread, &threads) {
			lane.thread = thread->thread;
			if (warp_of(lane.thread, kernel->block) ==
			    warp_of(focus.thread, kernel->block))
				TRY(list(adapter, process->rank, 0, &lane, kernel->name));
		}
	}
	return NULL;
}

struct host_threads {
	struct arena arena;
	struct debug_threads threads;
};

static struct err *ask_threads(struct debuggee *process, void *context)
{
	struct host_threads *found = (struct host_threads *)context + process->rank;
	return TARGET(process->target, threads, &found->arena, &found->threads);
}

static struct err *list_process(struct adapter *adapter, struct debuggee *process,
				const struct debug_threads *threads)
{
	adapter->processes[process->rank].are_threads_listed = true;
	VEC_FOR(thread, &adapter->threads)
		thread->is_listed &= thread->rank != process->rank;
	VEC_FOR(thread, threads)
		TRY(list(adapter, process->rank, thread->id, NULL, thread->name));
	return adapter->processes[process->rank].focus.is_set ? list_warp(adapter, process) : NULL;
}

/* A process that runs keeps the threads of its last stop. */
static struct err *refresh(struct adapter *adapter)
{
	struct ranks stale = { 0 };
	VEC_FOR(process, &adapter->session.processes) {
		if (process->state == DEBUGGEE_STOPPED &&
		    !adapter->processes[process->rank].are_threads_listed)
			ranks_add(&stale, process->rank);
		else if (process->state == DEBUGGEE_RUNNING)
			TRY(list(adapter, process->rank, 1, NULL, NULL));
	}
	AUTO(mem_release)
	struct host_threads *found = mem_alloc(adapter->session.processes.count, sizeof(*found));
	if (!found)
		return err_no_memory();
	/* One rank that fails must not hide the others. */
	err_free(session_each(&adapter->session, &stale, ask_threads, found));
	RANKS_FOR(rank, &stale) {
		err_free(list_process(adapter, &adapter->session.processes.items[rank],
				      &found[rank].threads));
		arena_deinit(&found[rank].arena);
	}
	return NULL;
}

static const char *name_of(struct adapter *adapter, const struct dap_thread *thread)
{
	char rank[32] = "";
	if (adapter->session.is_job)
		snprintf(rank, sizeof(rank), "rank %u%s", thread->rank,
			 thread->id == 1 ? "" : ", ");
	struct triple block = thread->focus.block, lane = thread->focus.thread;
	if (!thread->id)
		return arena_printf(&adapter->scratch,
				    "%sGPU thread (%u,%u,%u) block (%u,%u,%u) %s", rank, lane.x,
				    lane.y, lane.z, block.x, block.y, block.z, thread->name);
	if (*rank && thread->id == 1)
		return arena_strdup(&adapter->scratch, rank);
	return arena_printf(&adapter->scratch, "%sthread %d%s%s", rank, thread->id,
			    *thread->name ? " " : "", thread->name);
}

struct row {
	uint32_t keys[5];
	int number;
};

static int by_keys(const void *a, const void *b)
{
	const struct row *first = a, *second = b;
	for (size_t i = 0; i < COUNT_OF(first->keys); i++)
		if (first->keys[i] != second->keys[i])
			return COMPARE(first->keys[i], second->keys[i]);
	return 0;
}

DAP_REQUEST(dap_threads)
{
	if (adapter->was_started)
		TRY(refresh(adapter));
	AUTO(vec_deinit) VEC(struct row) rows = { 0 };
	VEC_FOR(thread, &adapter->threads) {
		struct triple lane = thread->focus.thread;
		/* The ranks come first and together; then what else each has. */
		struct row row = { { thread->id == 1 ? thread->rank : RANKS_MAX + thread->rank,
				     thread->id ? (uint32_t)thread->id : UINT32_MAX, lane.z, lane.y,
				     lane.x },
				   (int)(thread - adapter->threads.items) + 1 };
		if (thread->is_listed)
			TRY(vec_push(&rows, row));
	}
	vec_sort(&rows, by_keys);
	json_t *threads = json_array();
	VEC_FOR(row, &rows)
		json_push(&threads,
			  json_pack("{si so}", "id", row->number, "name",
				    dap_text(name_of(adapter,
						     &adapter->threads.items[row->number - 1]))));
	return dap_answer(json_pack("{so}", "threads", threads), body_out);
}

struct err *dap_new_handle(struct adapter *adapter, struct dap_handle handle,
			   json_int_t *number_out)
{
	unsigned rank = adapter->threads.items[handle.place.thread - 1].rank;
	handle.stop_number = adapter->processes[rank].stop_number;
	if (handle.expression &&
	    !(handle.expression = arena_strdup(&adapter->handle_arena, handle.expression)))
		return err_no_memory();
	TRY(vec_push(&adapter->handles, handle));
	*number_out = (json_int_t)adapter->spent_handles + (json_int_t)adapter->handles.count;
	return NULL;
}

struct err *dap_find_handle(struct adapter *adapter, int64_t number, struct dap_handle *handle_out)
{
	uint64_t position = number - adapter->spent_handles - 1;
	if (position < adapter->handles.count) {
		*handle_out = adapter->handles.items[position];
		unsigned rank = adapter->threads.items[handle_out->place.thread - 1].rank;
		if (handle_out->stop_number == adapter->processes[rank].stop_number)
			return NULL;
	}
	return err_new(ERR_NOT_FOUND, "that frame or variable is not of the present stop");
}

static struct debuggee *some_stopped(struct adapter *adapter)
{
	struct ranks stopped = session_ranks(&adapter->session, NULL, DEBUGGEE_STOPPED);
	size_t rank = ranks_has(&stopped, adapter->own_rank) ? adapter->own_rank
							     : ranks_next(&stopped, 0);
	return &adapter->session.processes.items[rank < RANKS_MAX ? rank : 0];
}

struct err *dap_find_frame(struct adapter *adapter, const json_t *arguments,
			   struct dap_place *place_out)
{
	struct dap_handle handle = { 0 };
	int64_t number = dap_number(arguments, "frameId", 0);
	if (number) {
		TRY(dap_find_handle(adapter, number, &handle));
	} else {
		const struct debuggee *process = some_stopped(adapter);
		TRY(check_stopped(process));
		handle.place.thread =
			dap_number_thread(adapter, process->rank, process->last.stop.thread,
					  &adapter->processes[process->rank].focus);
	}
	*place_out = handle.place;
	return NULL;
}

static json_t *frame_json(struct adapter *adapter, unsigned rank, const struct debug_frame *frame,
			  json_int_t id)
{
	struct arena *arena = &adapter->scratch;
	json_t *source = frame->line ? dap_source_json(adapter, frame->path ?: frame->file) : NULL;
	const char *name = frame->function ?: arena_printf(arena, "0x%" PRIx64, frame->address);
	if (!source && name && frame->file)
		name = arena_printf(arena, "%s (%s:%u)", name, frame->file, frame->line);
	else if (!source && name && frame->module)
		name = arena_printf(arena, "%s (%s)", name, io_base_name(frame->module));
	return json_pack("{sI so so* si si so ss}", "id", id, "name", dap_text(name), "source",
			 source, "line", source ? (int)frame->line - 1 + adapter->first_line : 0,
			 "column", source ? adapter->first_column : 0,
			 "instructionPointerReference", dap_address(adapter, rank, frame->address),
			 "presentationHint", source ? "normal" : "subtle");
}

DAP_REQUEST(dap_stack_trace)
{
	struct debuggee *process = adapter->session.processes.items;
	int64_t number = dap_number(arguments, "threadId", 0);
	TRY(dap_find_thread(adapter, number, &process));
	int id = adapter->threads.items[number - 1].id;
	TRY(id ? check_stopped(process)
	       : dap_select(adapter, (struct dap_place){ (int)number, 0 }, &process));
	uint64_t first = MIN((uint64_t)dap_number(arguments, "startFrame", 0), MAX_FRAMES);
	uint64_t count = MIN((uint64_t)dap_number(arguments, "levels", 0), MAX_FRAMES);
	unsigned end = MIN(count ? first + count : MAX_FRAMES, MAX_FRAMES);
	/* One more tells whether the stack goes on. */
	struct debug_frames frames = { 0 };
	TRY(TARGET(process->target, frames, id, end + 1, &adapter->scratch, &frames));

	/* A warp runs on a little after a fault; the stop knows the line that caused it. */
	const struct debug_stop *stop = &process->last.stop;
	if (!id && frames.count && stop->kind == STOP_FAULT && stop->frame.line &&
	    gpu_focus_equal(&stop->focus, &adapter->threads.items[number - 1].focus)) {
		frames.items[0] = stop->frame;
		frames.items[0].level = 0;
	}

	json_auto_t *rows = json_array();
	for (size_t i = first; i < MIN(frames.count, end); i++) {
		json_int_t handle = 0;
		struct dap_place place = { (int)number, frames.items[i].level };
		TRY(dap_new_handle(adapter, (struct dap_handle){ HANDLE_FRAME, .place = place },
				   &handle));
		json_push(&rows, frame_json(adapter, process->rank, &frames.items[i], handle));
	}
	bool is_whole = frames.count <= end || end == MAX_FRAMES;
	return dap_answer(json_pack("{so so*}", "stackFrames", TAKE(rows), "totalFrames",
				    is_whole ? json_integer(MIN(frames.count, end)) : NULL),
			  body_out);
}

static void refocus(struct adapter *adapter, unsigned rank, const struct gpu_focus *focus)
{
	struct dap_process *own = &adapter->processes[rank];
	own->focus = *focus;
	own->has_news = own->was_refocused = true;
	own->are_threads_listed = false;
	adapter->own_rank = rank;
}

struct err *dap_read_selection(struct adapter *adapter, struct debuggee *process,
			       struct dap_place *place_out)
{
	struct gpu_focus focus = { 0 };
	struct debug_threads threads = { 0 };
	struct debug_frame frame = { 0 };
	TRY(TARGET(process->target, gpu_focus, &focus));
	if (!focus.is_set)
		TRY(TARGET(process->target, threads, &adapter->scratch, &threads));
	TRY(TARGET(process->target, selected_frame, &adapter->scratch, &frame));
	int id = 0;
	VEC_FOR(thread, &threads)
		id = thread->is_selected ? thread->id : id;
	int number = dap_number_thread(adapter, process->rank, id, &focus);
	if (focus.is_set && number != place_out->thread)
		refocus(adapter, process->rank, &focus);
	*place_out = (struct dap_place){ number, frame.level };
	return NULL;
}

static struct err *read_triple(const json_t *arguments, const char *key, struct triple *triple)
{
	const json_t *array = json_object_get(arguments, key);
	if (!array)
		return NULL;
	uint32_t parts[3] = { 0 };
	size_t count = json_array_size(array);
	bool fits = count >= 1 && count <= COUNT_OF(parts);
	for (size_t i = 0; fits && i < count; i++) {
		const json_t *part = json_array_get(array, i);
		parts[i] = json_integer_value(part);
		fits = json_is_integer(part) && parts[i] == json_integer_value(part);
	}
	*triple = (struct triple){ parts[0], parts[1], parts[2] };
	return fits ? NULL : err_new(ERR_USAGE, "\"%s\" must be one to three whole numbers", key);
}

static json_t *triple_json(struct triple triple)
{
	return json_pack("[III]", (json_int_t)triple.x, (json_int_t)triple.y, (json_int_t)triple.z);
}

DAP_REQUEST(dap_gpu_focus)
{
	struct debuggee *process = some_stopped(adapter);
	int64_t number = dap_number(arguments, "threadId", 0);
	if (number)
		TRY(dap_find_thread(adapter, number, &process));
	TRY(check_stopped(process));
	struct gpu_kernels kernels = { 0 };
	TRY(TARGET(process->target, gpu_kernels, &adapter->scratch, &kernels));
	if (!kernels.count)
		return err_new(ERR_NOT_FOUND, "no kernel is on the GPU");

	struct dap_process *own = &adapter->processes[process->rank];
	struct gpu_focus focus = own->focus;
	if (number && !adapter->threads.items[number - 1].id)
		focus = adapter->threads.items[number - 1].focus;
	if (!focus.is_set)
		focus = (struct gpu_focus){ .is_set = true, .kernel = kernels.items[0].id };
	focus.kernel = dap_number(arguments, "kernel", focus.kernel);
	TRY(read_triple(arguments, "block", &focus.block));
	TRY(read_triple(arguments, "thread", &focus.thread));
	if (json_object_get(arguments, "kernel") || json_object_get(arguments, "block") ||
	    json_object_get(arguments, "thread")) {
		own->selected = (struct dap_place){ 0 };
		TRY(TARGET(process->target, set_gpu_focus, &focus));
		refocus(adapter, process->rank, &focus);
	}
	json_t *rows = json_array();
	VEC_FOR(kernel, &kernels)
		json_push(&rows,
			  json_pack("{sI so so so}", "id", (json_int_t)kernel->id, "name",
				    dap_text(kernel->name), "grid", triple_json(kernel->grid),
				    "block", triple_json(kernel->block)));
	return dap_answer(json_pack("{si sI so so so}", "threadId",
				    dap_number_thread(adapter, process->rank, 0, &focus), "kernel",
				    (json_int_t)focus.kernel, "block", triple_json(focus.block),
				    "thread", triple_json(focus.thread), "kernels", rows),
			  body_out);
}
