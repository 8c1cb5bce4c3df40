/* Steps one GPU thread by gdb's rules. The emulator runs it through a range of instructions. */
#include "debug/emulated/sitting.h"

static uint32_t depth_of(const struct device_frame *frame)
{
	const struct device_path *path = frame->thread.path;
	return path->frames + path->at.frame_count - 1 - frame->call;
}

static const struct scope *owner_of(const struct device_frame *frame)
{
	return frame->scope ? frame->scope->owner : NULL;
}

static void run_through(struct stepping *stepping, const struct device_frame *frame, uint32_t first,
			uint32_t end)
{
	stepping->order.depth = depth_of(frame);
	stepping->order.first = frame->routine->first_instruction + first;
	stepping->order.end = frame->routine->first_instruction + end;
	stepping->order.enters = false;
}

static void run_through_function(struct stepping *stepping, const struct device_frame *frame)
{
	run_through(stepping, frame, 0, frame->spot.function->ptx->instructions.count);
}

static bool continues_row(struct spot spot)
{
	const struct scope *scope = spot_scope(spot),
			   *before = spot_scope(spot_in(spot.function, spot.instruction - 1));
	return spot.instruction && spot.instruction < spot.function->ptx->instructions.count &&
	       !spot_starts_row(spot) && (!scope || !before || scope->owner == before->owner);
}

static void run_through_row(struct stepping *stepping, const struct device_frame *frame)
{
	struct spot first = frame->spot, end = spot_in(first.function, first.instruction + 1);
	while (continues_row(first))
		first.instruction--;
	while (continues_row(end))
		end.instruction++;
	run_through(stepping, frame, first.instruction, end.instruction);
	stepping->order.enters = stepping->how == RESUME_STEP;
}

static void take_line(struct stepping *stepping, const struct device_frame *frame)
{
	stepping->owner = owner_of(frame);
	stepping->path = frame->path;
	stepping->line = frame->line;
	stepping->depth = depth_of(frame);
}

/* The result comes back in a parameter of the caller's, which the call names first. */
static void find_result(struct emulated *self, const struct device_frame *frame)
{
	const struct device_frame *caller = frame + 1;
	const struct ptx_function *ptx = caller->spot.function->ptx;
	if (frame->is_inlined || !frame->scope ||
	    caller->spot.instruction >= ptx->instructions.count)
		return;
	const struct ptx_instruction *call = &ptx->instructions.items[caller->spot.instruction];
	const struct ptx_operand *results = call->operands;
	if (!call->operand_count || results->kind != PTX_LIST || !results->count ||
	    results->items->kind != PTX_VARIABLE)
		return;
	self->stepping.result = frame->scope->owner->result;
	self->stepping.result_address = device_variable_address(
		&self->device, caller, caller->spot.function->module, results->items->variable);
}

static struct err *find_goals(struct emulated *self, const char *place)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	const char *full = sites_full_place(self, &arena, place);
	TRY(full ? code_find(&self->device.code, full, &self->stepping.goals) : err_no_memory());
	return self->stepping.goals.count
		       ? NULL
		       : err_new(ERR_NOT_FOUND,
				 "the GPU has no code at %s; a breakpoint stops the host there",
				 place);
}

struct err *stepping_begin(struct emulated *self, enum resume how, const char *place)
{
	struct stepping *stepping = &self->stepping;
	bool has_goal = place && *place && (how == RESUME_UNTIL || how == RESUME_ADVANCE);
	bool leaves = has_goal || how == RESUME_FINISH;
	const struct device_frame *top = self->stack.items,
				  *frame = leaves ? selected_frame(self) : top;
	*stepping = (struct stepping){ .how = how,
				       .goals = stepping->goals,
				       .start = top->spot.instruction };
	stepping->goals.count = 0;
	take_line(stepping, frame);
	/* Entering a call that begins here runs nothing. */
	uint32_t hidden = top->spot.hidden;
	if (how == RESUME_STEP && hidden)
		return reports_stop(self, self->focus, (struct debug_stop){ .kind = STOP_STEP })
			       ?: focus_hide(self, hidden - 1);
	if (how == RESUME_FINISH && self->level + 1 == self->stack.count)
		return err_new(ERR_NOT_FOUND, "\"finish\" not meaningful in the outermost frame.");
	if (how == RESUME_FINISH)
		find_result(self, frame);
	if (has_goal)
		TRY(find_goals(self, place));

	if (how == RESUME_STEP_INSTRUCTION || how == RESUME_NEXT_INSTRUCTION) {
		run_through(stepping, frame, 0, 0);
		stepping->order.enters = how == RESUME_STEP_INSTRUCTION;
	} else if (!leaves && !frame->path) {
		return err_new(ERR_NOT_FOUND,
			       "the kernel has no source lines: use stepi, or " CODE_REMEDY);
	} else if (leaves && !frame->is_inlined) {
		run_through_function(stepping, frame);
	} else {
		run_through_row(stepping, frame);
	}
	stepping->inlining = 0;
	for (const struct device_frame *at = frame; at->is_inlined; at++)
		stepping->inlining++;
	stepping->order.thread = device_thread_id(self->focus);
	return NULL;
}

static bool is_goal(const struct stepping *stepping, struct spot spot)
{
	VEC_FOR(goal, &stepping->goals)
		if (goal->function == spot.function && goal->instruction == spot.instruction)
			return true;
	return false;
}

/* In a function that `step` has entered: whether its arguments are in place. */
static bool has_entered(struct stepping *stepping, const struct device_frame *top)
{
	uint32_t body = function_body(top->spot.function);
	if (top->path && top->spot.instruction >= body)
		return true;
	if (top->path)
		run_through(stepping, top, 0, body);
	else
		run_through_function(stepping, top);
	return false;
}

/* Whether the frame is of a call that the stepped line has made. */
static bool is_in_callee(const struct stepping *stepping, const struct device_frame *frame,
			 uint32_t inlining)
{
	return depth_of(frame) == stepping->depth && inlining > stepping->inlining &&
	       owner_of(frame + (inlining - stepping->inlining)) == stepping->owner;
}

/*
 * `inlining` counts the inlined frames that lie on top of the real one. A thread at the start of an
 * inlined call counts as still being on the line of that call.
 */
static bool has_reached_line(struct stepping *stepping, const struct device_frame *top,
			     uint32_t inlining, uint32_t *hidden)
{
	if (depth_of(top) > stepping->depth)
		return has_entered(stepping, top);
	bool is_same_call = depth_of(top) == stepping->depth, enters = stepping->how == RESUME_STEP;
	/* Optimised code has no scopes that would say where its calls begin. */
	if (!top->scope && !enters && is_same_call && inlining > stepping->inlining)
		*hidden = inlining - stepping->inlining;
	const struct device_frame *shown = top + *hidden;
	inlining -= *hidden;
	bool is_elsewhere = !is_same_call || shown->line != stepping->line ||
			    shown->path != stepping->path || owner_of(shown) != stepping->owner;
	if (enters && *hidden && !is_elsewhere) {
		--*hidden;
		return true;
	}
	bool is_passed = (!enters && is_in_callee(stepping, shown, inlining)) ||
			 (stepping->how == RESUME_UNTIL && is_same_call &&
			  top->spot.instruction <= stepping->start);
	if (!shown->path || (is_elsewhere && !is_passed && !continues_row(top->spot)))
		return true;
	if (!is_passed) {
		take_line(stepping, shown);
		stepping->inlining = inlining;
	}
	run_through_row(stepping, top);
	return false;
}

static bool has_left(struct stepping *stepping, const struct device_frame *top, uint32_t inlining)
{
	if (depth_of(top) < stepping->depth)
		return true;
	if (is_goal(stepping, top->spot) &&
	    (stepping->how == RESUME_ADVANCE || depth_of(top) == stepping->depth))
		return true;
	if (depth_of(top) > stepping->depth || !stepping->inlining)
		return false;
	if (inlining < stepping->inlining ||
	    owner_of(top + (inlining - stepping->inlining)) != stepping->owner)
		return true;
	run_through_row(stepping, top);
	return false;
}

static bool is_done(struct stepping *stepping, const struct device_frames *frames, uint32_t *hidden)
{
	const struct device_frame *top = frames->items;
	const struct probe_step *order = &stepping->order;
	uint32_t depth = depth_of(top), instruction = top->call->instruction, inlining = 0;
	while (inlining + 1 < frames->count && top[inlining].is_inlined)
		inlining++;
	if (stepping->goals.count || stepping->how == RESUME_FINISH)
		return has_left(stepping, top, inlining);
	/* It may have paused only for a breakpoint that does not apply. */
	if (depth == order->depth ? instruction >= order->first && instruction < order->end
				  : depth > order->depth && !order->enters)
		return false;
	return stepping->how == RESUME_STEP_INSTRUCTION ||
	       stepping->how == RESUME_NEXT_INSTRUCTION ||
	       has_reached_line(stepping, top, inlining, hidden);
}

struct err *stepping_judge(struct emulated *self, struct device_thread thread)
{
	enum { MAX_INLINING = 1024 };
	struct stepping *stepping = &self->stepping;
	AUTO(vec_deinit) struct device_frames frames = { 0 };
	TRY(device_stack(&self->device, thread, 0, MAX_INLINING, &frames));
	uint32_t hidden = spot_calls_begun(frames.items->spot);
	if (!is_done(stepping, &frames, &hidden))
		return NULL;
	struct debug_stop stop = { .kind = STOP_STEP };
	if (stepping->result && type_plain(stepping->result)->kind != TYPE_VOID) {
		AUTO(viewpoint_deinit)
		struct viewpoint view = looking_from(self, frames.items, &self->news_arena);
		struct print_options options = self->options;
		options.names_pointer = true;
		stop.value = value_text(
			&view, value_at(stepping->result, stepping->result_address, PTX_GENERIC),
			options);
	}
	VEC_FOR(goal, &stepping->goals)
		if (spot_address(*goal) == spot_address(frames.items->spot))
			hidden = goal->hidden;
	return reports_stop(self, thread, stop) ?: focus_hide(self, hidden);
}
