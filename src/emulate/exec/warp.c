/* Runs a warp's paths: ops, branches, calls and exits. */
#include "emulate/exec/warp.h"

#include <stdio.h>
#include <stdlib.h>

#include "emulate/exec/paths.h"
#include "emulate/exec/sync.h"
#include "emulate/exec/undefined.h"
#include "format/gpu_metrics.h"

enum {
	TURN_ROUNDS = 1024,
	IDLE_ROUNDS = 4,     /* a loop that polls this often and changes nothing is waiting */
	SELFISH_TURNS = 512, /* after these, even a loop that does not poll lets other paths run */
	MAX_CALL_DEPTH = 1 << 14,
};

struct actor warp_actor(const struct warp *warp, const struct frame *frame, const struct op *op,
			uint32_t lanes, const char *verb)
{
	const struct instruction *all = warp->launch->program->instructions.items;
	const struct instruction *instruction = &all[op->instruction];
	for (; frame && frame->parent; frame = frame->parent) {
		const struct ptx_module *module = instruction->routine->function->module;
		const struct ptx_location *own =
			ptx_own_location(module, instruction->source->location);
		if (own && !gpu_is_system_header(ptx_file(module, own->file)))
			break;
		instruction = &all[frame->call->last->instruction];
	}
	return (struct actor){ instruction, warp->block->index,
			       warp_thread(warp, first_lane(lanes)), verb };
}

static _Noreturn void end_launch(struct worker *worker, const struct fault *fault)
{
	struct launch *launch = worker->launch;
	if (!__atomic_exchange_n(&launch->is_stopped, true, __ATOMIC_RELAXED))
		launch->fault = *fault;
	longjmp(worker->escape, 1);
}

void warp_report(struct warp *warp, const struct fault *fault)
{
	const struct observer *observer = warp->observer;
	if (!observer || !observer->faults || !observer->faults(warp->launch, fault))
		end_launch(warp->worker, fault);
}

void worker_stop(struct worker *worker, const struct fault *fault)
{
	const struct observer *observer = worker->launch->machine->observer;
	if (observer && observer->faults)
		observer->faults(worker->launch, fault);
	end_launch(worker, fault);
}

void warp_stop(struct warp *warp, const struct op *op, enum fault_kind kind, const char *detail,
	       ...)
{
	struct fault fault = { .kind = kind,
			       .actor = warp_actor(warp, warp->frame, op, warp->mask, "stops"),
			       .threads = __builtin_popcount(warp->mask) };
	va_list arguments;
	va_start(arguments, detail);
	vsnprintf(fault.detail, sizeof(fault.detail), detail, arguments);
	va_end(arguments);
	worker_stop(warp->worker, &fault);
}

static ALWAYS_INLINE uint32_t guarded(const struct op *op, uintptr_t registers, uint32_t mask,
				      struct worker *worker)
{
	if (!op->guard)
		return mask;
	uint32_t on = mask & (*(const uint32_t *)op_row(registers, op->guard) ^ op->guard_flip);
	if (op->starts_instruction)
		worker->threads_off[op->instruction] += __builtin_popcount(mask ^ on);
	return on;
}

static void run_keeping(const struct op *op, uintptr_t registers, struct warp *warp)
{
	ROW_ALIGNED uint64_t before[OP_MAX_RESULTS][LANES];
	uint32_t idle = ~warp->mask;
	for (unsigned i = 0, kept = op->kept; kept; i++, kept >>= 2)
		if (kept & 3)
			row_copy(before[i], op_row(registers, op->operands[i]), kept & 3);
	op->run(op, registers, warp);
	for (unsigned i = 0, kept = op->kept; kept; i++, kept >>= 2)
		if (kept & 3)
			row_merge(op_row(registers, op->operands[i]), before[i], idle, kept & 3);
}

static void show_step(struct warp *warp, const struct op *op, uint32_t mask)
{
	warp->mask = mask;
	if (op->starts_instruction)
		warp->observer->steps(warp,
				      &warp->launch->program->instructions.items[op->instruction]);
}

/* Returns false, having run nothing, if the observer pauses the warp. */
static bool run_carefully(struct warp *warp, const struct basic_block *block, uint32_t mask)
{
	const struct observer *observer = warp->observer;
	if (observer && observer->pauses && observer->pauses(warp, block, mask))
		return false;
	bool is_stepping = observer && observer->steps;
	uintptr_t registers = warp->frame->registers;
	for (const struct op *op = block->ops; op < block->last; op++) {
		if (is_stepping)
			show_step(warp, op, mask);
		if (!(warp->mask = guarded(op, registers, mask, warp->worker)))
			continue;
		if (warp->undefined.count)
			undefined_follow(warp, op, registers);
		if (op->kept && warp->mask != warp->alive)
			run_keeping(op, registers, warp);
		else
			op->run(op, registers, warp);
	}
	if (is_stepping)
		show_step(warp, block->last, mask);
	return true;
}

void warp_put(struct warp *warp, struct path path)
{
	for (struct path *other = warp->paths; other < warp->paths + warp->path_count; other++) {
		if (other->block == path.block && other->frame == path.frame &&
		    other->barrier == path.barrier &&
		    (other->state == path.state ||
		     MAX(other->state, path.state) == PATH_DEFERRED)) {
			other->mask |= path.mask;
			other->rank = MAX(other->rank, path.rank);
			return;
		}
	}
	warp->paths[warp->path_count++] = path;
}

/* Callees go first, so that their lanes can rejoin those that wait after the call. */
static uint64_t turn_of(const struct path *path)
{
	return (uint64_t)~path->frame->depth << 32 | path->rank;
}

/* Takes out the path to run. `limit_out` is the rank at which another should have a go. */
static ALWAYS_INLINE bool pick(struct warp *warp, struct path *path_out, uint32_t *limit_out)
{
	if (warp->path_count == 1 && warp->paths->state == PATH_READY) {
		warp->path_count = 0;
		*path_out = warp->paths[0];
		*limit_out = UINT32_MAX;
		return true;
	}
	struct path *best = NULL;
	uint64_t first = UINT64_MAX, second = UINT64_MAX;
	for (struct path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
		uint64_t turn = path->state == PATH_READY ? turn_of(path) : UINT64_MAX;
		second = MIN(second, MAX(turn, first));
		if (turn < first) {
			first = turn;
			best = path;
		}
	}
	if (!best)
		return false;
	*path_out = *best;
	*best = warp->paths[--warp->path_count];
	*limit_out = first >> 32 == second >> 32 ? (uint32_t)second : UINT32_MAX;
	return true;
}

static struct frame *new_frame(struct warp *warp, const struct op *op,
			       const struct routine *routine)
{
	struct worker *worker = warp->worker;
	struct frame *frame = worker->free_frames[routine->index];
	if (frame) {
		worker->free_frames[routine->index] = frame->parent;
		return frame;
	}
	size_t head_bytes = align_up(sizeof(*frame), 64),
	       size_bytes = head_bytes + routine->register_bytes;
	struct err *err = vec_reserve(&worker->frames, worker->frames.count + 1);
	err_free(err);
	if (err || !(frame = aligned_alloc(64, size_bytes)))
		warp_stop(warp, op, FAULT_NO_MEMORY, "no memory is left for a call");
	memset(frame, 0, size_bytes);
	frame->registers = (uintptr_t)frame + head_bytes - (uintptr_t)INT64_MIN;
	frame->routine = routine;
	return worker->frames.items[worker->frames.count++] = frame;
}

static void leave_frame(struct warp *warp, struct frame *frame, uint32_t lanes)
{
	if ((frame->lanes &= ~lanes))
		return;
	frame->parent = warp->worker->free_frames[frame->routine->index];
	warp->worker->free_frames[frame->routine->index] = frame;
}

static void copy_slots(struct warp *warp, uint32_t lanes, uint32_t to_start, const struct slot *to,
		       uint32_t from_start, const struct slot *from, size_t count)
{
	for (size_t i = 0; i < count; i++)
		LANES_OF(lane, lanes)
			memcpy(warp_local(warp, lane) + to_start + to[i].offset,
			       warp_local(warp, lane) + from_start + from[i].offset,
			       MIN(to[i].size_bytes, from[i].size_bytes));
}

static void enter(struct warp *warp, struct path path, const struct routine *callee)
{
	const struct op *op = path.block->last;
	const struct call *call = op->detail;
	warp->mask = path.mask;
	if (!callee || callee->parameters.count != call->argument_count ||
	    callee->results.count < call->result_count)
		warp_stop(warp, op, FAULT_BAD_CALL, "the pointer is to no function of this type");
	uint32_t start = path.frame->local_end;
	if (start + callee->local_bytes > warp->launch->stack_bytes ||
	    path.frame->depth == MAX_CALL_DEPTH)
		warp_stop(warp, op, FAULT_STACK_OVERFLOW, "calls are nested %u deep",
			  path.frame->depth);
	struct frame *frame = new_frame(warp, op, callee);
	frame->parent = path.frame;
	frame->call = path.block;
	frame->depth = path.frame->depth + 1;
	frame->lanes = path.mask;
	frame->local_start = start;
	frame->local_end = start + callee->local_bytes;
	copy_slots(warp, path.mask, start, callee->parameters.items, path.frame->local_start,
		   call->arguments, call->argument_count);
	warp_put(warp,
		 (struct path){ .block = &warp->launch->program->blocks.items[callee->first_block],
				.frame = frame,
				.mask = path.mask });
}

/* Takes out of `*lanes` those that have the same value as the first. */
static uint32_t take_alike(uint32_t *lanes, const void *row, bool is_wide, uint64_t *value_out)
{
	uint32_t alike = 0;
	*value_out = row_get(row, first_lane(*lanes), is_wide);
	LANES_OF(lane, *lanes)
		alike |= (uint32_t)(row_get(row, lane, is_wide) == *value_out) << lane;
	*lanes &= ~alike;
	return alike;
}

static void end_with_call(struct warp *warp, struct path path)
{
	const struct op *op = path.block->last;
	const struct call *call = op->detail;
	if (call->callee) {
		enter(warp, path, call->callee);
		return;
	}
	for (uint32_t left = path.mask; left;) {
		uint64_t address;
		path.mask =
			take_alike(&left, op_row(path.frame->registers, op->at[0]), true, &address);
		enter(warp, path, map_get_pointer(&warp->launch->program->routine_at, address));
	}
}

static void end_with_return(struct warp *warp, struct path path)
{
	struct frame *frame = path.frame;
	const struct call *call = frame->call->last->detail;
	copy_slots(warp, path.mask, frame->parent->local_start, call->results, frame->local_start,
		   frame->routine->results.items, call->result_count);
	path.frame = frame->parent;
	warp_put(warp, path_along(path, &frame->call->next, path.mask));
	leave_frame(warp, frame, path.mask);
}

static void end_with_switch(struct warp *warp, struct path path)
{
	const struct basic_block *block = path.block;
	for (uint32_t left = path.mask; left;) {
		uint64_t index;
		warp->mask = take_alike(&left, op_row(path.frame->registers, block->last->at[0]),
					false, &index);
		if (index >= block->case_count)
			warp_stop(warp, block->last, FAULT_BAD_CALL, "the jump has no target %u",
				  (unsigned)index);
		warp_put(warp, path_along(path, &block->cases[index], warp->mask));
		warp->worker->tallies[block->index].divergent += !left && warp->mask != path.mask;
	}
}

static void end_with_exit(struct warp *warp, struct path path)
{
	for (struct frame *frame = path.frame, *parent; (parent = frame->parent); frame = parent)
		leave_frame(warp, frame, path.mask);
	warp->alive &= ~path.mask;
	warp->newly_exited |= path.mask;
	sync_after_exit(warp);
}

bool path_should_pause(struct warp *warp, struct path *path, enum warp_outcome *outcome)
{
	if (warp->has_polled) {
		warp->idle_rounds = warp->has_changed_memory ? 0 : warp->idle_rounds + 1;
		warp->worker->has_changed_memory |= warp->has_changed_memory;
		warp->has_polled = warp->has_changed_memory = false;
		warp->has_polled_in_turn = true;
		if (warp->idle_rounds == IDLE_ROUNDS) {
			warp->idle_rounds = 0;
			warp->turn = TURN_ROUNDS;
			path->state = PATH_DEFERRED;
			return true;
		}
	}
	if (warp->turn > 0)
		return false;
	warp->turn =
		warp->launch->machine->seed ? 1 + worker_random(warp->worker) % 16 : TURN_ROUNDS;
	if (++warp->turns % (warp->has_polled_in_turn ? 4 : SELFISH_TURNS) == 0)
		path->state = PATH_DEFERRED;
	warp->has_polled_in_turn = false;
	*outcome = WARP_YIELDS;
	return true;
}

void path_note_last_work(struct warp *warp, const struct basic_block *block, uint32_t lanes)
{
	if (!block->only_exits)
		LANES_OF(lane, lanes)
			warp->last_work[lane] = block;
}

static void put_along(struct warp *warp, struct path path, const struct edge *edge, uint32_t lanes)
{
	if (warp->observer && edge->to->only_exits)
		path_note_last_work(warp, path.block, lanes);
	warp_put(warp, path_along(path, edge, lanes));
}

/* Ends a block in one of the rarer ways, for the lanes that its guard lets through. */
static void end_block(struct warp *warp, struct path path)
{
	switch (path.block->ending) {
	case END_SWITCH:
		end_with_switch(warp, path);
		break;
	case END_CALL:
		end_with_call(warp, path);
		break;
	case END_RETURN:
		end_with_return(warp, path);
		break;
	case END_EXIT:
		if (warp->observer && !path.frame->parent)
			path_note_last_work(warp, path.block, path.mask);
		end_with_exit(warp, path);
		break;
	case END_BARRIER:
		sync_barrier(warp, path);
		break;
	default:
		sync_wait_to_exchange(warp, path);
	}
}

/* Runs until the path splits, waits, pauses or reaches the limit, and puts back what is left. */
static ALWAYS_INLINE void run_path(struct warp *warp, struct path path, uint32_t limit,
				   bool may_hurry, enum warp_outcome *outcome)
{
	struct worker *worker = warp->worker;
	uintptr_t registers = path.frame->registers;
	bool is_followed = warp->observer && (warp->observer->steps || warp->observer->pauses);
	bool is_whole = path.mask == warp->alive && !is_followed;
	unsigned threads = __builtin_popcount(path.mask);
	warp->frame = path.frame;
	for (;;) {
		const struct basic_block *block = path.block;
		struct block_tally *tally = &worker->tallies[block->index];
		tally->warps++;
		tally->threads += threads;
		warp->mask = path.mask;
		if (is_whole && !block->has_guards && !warp->undefined.count) {
			for (const struct op *op = block->ops, *last = block->last; op < last; op++)
				op->run(op, registers, warp);
		} else if (!run_carefully(warp, block, path.mask)) {
			*outcome = WARP_YIELDS;
			warp_put(warp, path);
			return;
		}

		const struct edge *edge = &block->next;
		uint32_t on =
			block->ending ? guarded(block->last, registers, path.mask, worker) : 0;
		if (on && on != path.mask) {
			put_along(warp, path, edge, path.mask & ~on);
			tally->divergent += block->ending == END_BRANCH;
			path.mask = on;
			limit = 0;
		}
		if (on && block->ending == END_BRANCH) {
			edge = &block->target;
		} else if (on && (block->ending != END_EXCHANGE || !sync_exchange(warp, &path))) {
			end_block(warp, path);
			return;
		}

		if (path_follow(warp, &path, edge, outcome) || edge->rank >= limit ||
		    (may_hurry && is_whole && edge->to->is_simple && !warp->undefined.count)) {
			warp_put(warp, path);
			return;
		}
	}
}

void warp_split(struct warp *warp, uint32_t on, enum warp_outcome *outcome)
{
	struct path path = warp->paths[--warp->path_count];
	put_along(warp, path, &path.block->next, path.mask & ~on);
	warp->worker->tallies[path.block->index].divergent++;
	path.mask = on;
	path_follow(warp, &path, &path.block->target, outcome);
	warp_put(warp, path);
}

static ALWAYS_INLINE void wait_whole(struct warp *warp, const struct basic_block *place)
{
	if (warp->observer && !sync_claim(warp, place)) {
		sync_barrier(warp, warp->paths[--warp->path_count]);
		return;
	}
	warp->has_arrived = true;
	sync_pass(warp, place);
	sync_park(warp->block, 1u << warp->index);
}

/*
 * As run_path(), for the usual case: one path has all of the warp's lanes, and its blocks are
 * simple. The path stays in its place.
 */
static ALWAYS_INLINE void hurry(struct warp *warp, enum warp_outcome *outcome)
{
	struct block_tally *tallies = warp->worker->tallies;
	struct path *path = warp->paths;
	const struct basic_block *block = path->block;
	uintptr_t registers = (warp->frame = path->frame)->registers;
	uint32_t mask = warp->mask = path->mask;
	for (;;) {
		const struct op *last = block->last;
		struct block_tally *tally = &tallies[block->index];
		tally->warps++;
		tally->threads += __builtin_popcount(mask);
		for (const struct op *op = block->ops; op < last; op++)
			op->run(op, registers, warp);
		if (block->ending == END_BARRIER) {
			path->block = block;
			wait_whole(warp, block);
			return;
		}
		uint32_t on = block->ending ? guarded(last, registers, mask, warp->worker) : 0;
		const struct edge *edge = on ? &block->target : &block->next;
		if (__builtin_expect(on && on != mask, false)) {
			path->block = block;
			warp_split(warp, on, outcome);
			return;
		}
		path->block = block;
		if (path_follow(warp, path, edge, outcome) || !edge->to->is_simple)
			return;
		block = edge->to;
	}
}

enum warp_outcome warp_run(struct warp *warp, bool may_hurry, enum warp_outcome outcome)
{
	warp->has_arrived = false;
	while (outcome != WARP_YIELDS && !warp->has_arrived) {
		struct path path;
		uint32_t limit;
		if (may_hurry && warp_can_hurry(warp)) {
			hurry(warp, &outcome);
		} else if (pick(warp, &path, &limit)) {
			run_path(warp, path, limit, may_hurry, &outcome);
		} else {
			break;
		}
	}
	warp->worker->has_changed_memory |= warp->has_changed_memory;
	if (outcome == WARP_YIELDS || warp->has_arrived)
		return outcome;
	for (uint32_t i = 0; i < warp->path_count; i++) {
		if (warp->paths[i].state == PATH_DEFERRED) {
			warp->paths[i].state = PATH_READY;
			outcome = WARP_SPINS;
		}
	}
	if (outcome == WARP_WAITS && warp->alive && sync_force(warp))
		return WARP_YIELDS;
	return outcome;
}

void warp_start(struct warp *warp)
{
	const struct launch *launch = warp->launch;
	uint32_t threads = MIN(launch->block_threads - warp->index * LANES, LANES);
	warp->alive = ALL_LANES >> (LANES - threads);
	warp->paths[0] = (struct path){ .block = launch->program->blocks.items,
					.frame = warp->root,
					.mask = warp->alive };
	warp->path_count = 1;
	warp->turn = launch->machine->seed ? 1 : TURN_ROUNDS;
	warp->idle_rounds = warp->newly_exited = warp->undefined.count = 0;
	warp->has_polled = warp->has_arrived = false;
	if (warp->observer)
		memset(warp->last_work, 0, sizeof(warp->last_work));
}
