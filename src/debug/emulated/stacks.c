/* Threads, frames and the focus. */
#include <ctype.h>

#include "base/io.h"
#include "debug/emulated/sitting.h"

struct err *focus_on(struct emulated *self, struct device_thread thread)
{
	self->focus.path = NULL;
	self->level = 0;
	self->listed.path = NULL;
	if (!thread.path)
		return NULL;
	struct spot spot = device_spot(&self->device, thread.path->frames);
	bool is_there = spot.function == self->stopped_at.function &&
			spot.instruction == self->stopped_at.instruction;
	TRY(device_stack(&self->device, thread, is_there ? self->stopped_at.hidden : 0, SIZE_MAX,
			 &self->stack));
	self->focus = thread;
	return NULL;
}

struct err *focus_hide(struct emulated *self, uint32_t count)
{
	self->stopped_at = device_spot(&self->device, self->focus.path->frames);
	self->stopped_at.hidden = count;
	return focus_on(self, self->focus);
}

struct device_frame stacks_frame_at(struct arena *arena, struct spot spot)
{
	AUTO(vec_deinit) struct device_frames frames = { 0 };
	struct device_frame frame = { .spot = spot };
	err_free(device_add_frames(arena, frame, &frames));
	return frames.count ? frames.items[0] : frame;
}

const char *stacks_source_path(const struct emulated *self, struct arena *arena, const char *path)
{
	for (char *const *map = self->source_maps; map && *map; map++) {
		size_t length = strcspn(*map, "=");
		if (length && (*map)[length] && strncmp(path, *map, length) == 0 &&
		    (path[length] == '/' || path[length - 1] == '/' || !path[length]))
			return arena_printf(arena, "%s%s", *map + length + 1, path + length);
	}
	return arena_strdup(arena, path);
}

struct debug_frame stacks_describe(const struct emulated *self, struct arena *arena,
				   const struct device_frame *frame, unsigned level)
{
	struct debug_frame described = { .level = level,
					 .address = spot_address(frame->spot),
					 .function = frame->name };
	if (frame->path && *frame->path) {
		described.file = io_base_name(frame->path);
		described.path = stacks_source_path(self, arena, frame->path);
		described.line = frame->line;
	}
	return described;
}

struct debug_frame stacks_describe_spot(const struct emulated *self, struct arena *arena,
					struct spot spot)
{
	struct device_frame frame = stacks_frame_at(arena, spot);
	return stacks_describe(self, arena, &frame, 0);
}

struct err *stacks_threads(struct target *target, struct arena *arena,
			   struct debug_threads *threads_out)
{
	struct emulated *self = emulated_of(target);
	TRY(TARGET(self->host, threads, arena, threads_out));
	for (size_t i = 0; self->focus.path && i < threads_out->count; i++)
		threads_out->items[i].is_selected = false;
	return NULL;
}

struct err *stacks_select_thread(struct target *target, int id)
{
	struct emulated *self = emulated_of(target);
	TRY(TARGET(self->host, select_thread, id));
	self->focus.path = NULL;
	return NULL;
}

struct err *stacks_frames(struct target *target, int id, unsigned most, struct arena *arena,
			  struct debug_frames *frames_out)
{
	struct emulated *self = emulated_of(target);
	if (id || !self->focus.path)
		return TARGET(self->host, frames, id, most, arena, frames_out);
	size_t count = MIN(self->stack.count, MAX(most, 1));
	TRY(LIST_ALLOC(arena, frames_out, count));
	for (size_t i = 0; i < count; i++)
		frames_out->items[frames_out->count++] =
			stacks_describe(self, arena, &self->stack.items[i], i);
	return NULL;
}

struct err *stacks_select_frame(struct target *target, unsigned level)
{
	struct emulated *self = emulated_of(target);
	if (!self->focus.path)
		return TARGET(self->host, select_frame, level);
	if (level >= self->stack.count)
		return err_new(ERR_NOT_FOUND, "No frame at level %u.", level);
	self->level = level;
	self->listed.path = NULL;
	return NULL;
}

struct err *stacks_selected_frame(struct target *target, struct arena *arena,
				  struct debug_frame *frame_out)
{
	struct emulated *self = emulated_of(target);
	if (!self->focus.path)
		return TARGET(self->host, selected_frame, arena, frame_out);
	*frame_out = stacks_describe(self, arena, selected_frame(self), self->level);
	return NULL;
}

const char *stacks_instruction_text(struct arena *arena, struct spot spot)
{
	const struct ptx_function *ptx = spot.function->ptx;
	const struct ptx_instruction *instruction = &ptx->instructions.items[spot.instruction];
	char guard[64] = "";
	if (instruction->guard.kind) {
		const struct ptx_register *own = &ptx->registers.items[instruction->guard.index];
		snprintf(guard, sizeof(guard), own->number < 0 ? "@%s%.32s " : "@%s%.32s%ld ",
			 instruction->guard.is_negated ? "!" : "", own->name, (long)own->number);
	}
	char *text = arena_printf(arena, "%s%s %.*s", guard, instruction->opcode,
				  (int)instruction->text_bytes,
				  ptx->module->text + instruction->text_offset);
	if (!text)
		return "";
	char *to = text;
	for (const char *at = text; *at; at++)
		if (!isspace((unsigned char)*at) || (at[1] && !isspace((unsigned char)at[1])))
			*to++ = isspace((unsigned char)*at) ? ' ' : *at;
	*to = '\0';
	return text;
}

struct err *stacks_disassemble(struct target *target, uint64_t address, struct arena *arena,
			       struct debug_instructions *instructions_out)
{
	struct emulated *self = emulated_of(target);
	struct spot spot = code_spot_at(&self->device.code, address);
	if (!spot.function)
		return TARGET(self->host, disassemble, address, arena, instructions_out);
	size_t count = spot.function->ptx->instructions.count;
	TRY(LIST_ALLOC(arena, instructions_out, count));
	for (spot.instruction = 0; spot.instruction < count; spot.instruction++) {
		struct debug_frame frame = stacks_describe_spot(self, arena, spot);
		instructions_out->items[instructions_out->count++] =
			(struct debug_instruction){ frame.address,
						    stacks_instruction_text(arena, spot),
						    spot.function->name, frame.path, frame.line };
	}
	return NULL;
}

struct err *grid_kernels(struct target *target, struct arena *arena,
			 struct gpu_kernels *kernels_out)
{
	const struct device *device = &emulated_of(target)->device;
	const uint32_t *grid = device->launch.grid, *block = device->launch.block;
	TRY(LIST_ALLOC(arena, kernels_out, 1));
	if (device->paths.count)
		kernels_out->items[kernels_out->count++] =
			(struct gpu_kernel){ (int64_t)device->launch.number,
					     device->routines.items->function->name,
					     "Active",
					     { grid[0], grid[1], grid[2] },
					     { block[0], block[1], block[2] } };
	return NULL;
}

struct err *grid_blocks(struct target *target, struct arena *arena, struct gpu_blocks *blocks_out)
{
	const struct device *device = &emulated_of(target)->device;
	TRY(LIST_ALLOC(arena, blocks_out, device->paths.count));
	VEC_FOR(path, &device->paths)
		if (path == device->paths.items || path->at.block != path[-1].at.block)
			blocks_out->items[blocks_out->count++] =
				device_unravel(path->at.block, device->launch.grid);
	return NULL;
}

struct err *grid_threads(struct target *target, struct arena *arena,
			 struct gpu_threads *threads_out)
{
	enum { MOST = LANES * LANES };
	struct emulated *self = emulated_of(target);
	const struct device *device = &self->device;
	TRY(LIST_ALLOC(arena, threads_out, MOST));
	for (uint32_t i = 0; self->focus.path && i < MOST; i++) {
		struct device_thread thread = device_thread(
			device, (struct probe_thread){ self->focus.path->at.block, i, true });
		if (!thread.path)
			continue;
		struct spot spot = device_spot(device, thread.path->frames);
		spot.hidden = spot_calls_begun(spot);
		struct debug_frame frame = stacks_describe_spot(self, arena, spot);
		threads_out->items[threads_out->count++] =
			(struct gpu_thread){ device_unravel(i, device->launch.block), frame.address,
					     frame.file, frame.line };
	}
	return NULL;
}

struct err *grid_focus(struct target *target, struct gpu_focus *focus_out)
{
	const struct emulated *self = emulated_of(target);
	const struct probe_launch *launch = &self->device.launch;
	*focus_out = (struct gpu_focus){ 0 };
	if (self->focus.path) {
		struct probe_thread id = device_thread_id(self->focus);
		*focus_out = (struct gpu_focus){ true, (int64_t)launch->number,
						 device_unravel(id.block, launch->grid),
						 device_unravel(id.thread, launch->block) };
	}
	return NULL;
}

/* UINT64_MAX if it is outside. */
static uint64_t ravel(struct triple at, const uint32_t *sizes)
{
	return at.x < sizes[0] && at.y < sizes[1] && at.z < sizes[2]
		       ? ((uint64_t)at.z * sizes[1] + at.y) * sizes[0] + at.x
		       : UINT64_MAX;
}

struct err *grid_set_focus(struct target *target, const struct gpu_focus *focus)
{
	struct emulated *self = emulated_of(target);
	const struct device *device = &self->device;
	if (!device->paths.count)
		return err_new(ERR_NOT_FOUND, "no kernel is on the GPU");
	if (!focus->is_set && focus->kernel == (int64_t)device->launch.number)
		return focus_on(self, device_leader(device->paths.items));
	uint64_t block = ravel(focus->block, device->launch.grid),
		 index = ravel(focus->thread, device->launch.block);
	if (block == UINT64_MAX || index == UINT64_MAX ||
	    focus->kernel != (int64_t)device->launch.number)
		return err_new(ERR_NOT_FOUND,
			       "Invalid coordinates requested. CUDA focus unchanged.");
	struct device_thread thread =
		device_thread(device, (struct probe_thread){ block, index, true });
	if (thread.path)
		return focus_on(self, thread);
	return err_new(
		ERR_NOT_FOUND, "That thread %s. CUDA focus unchanged.",
		block > device->paths.items[device->paths.count - 1].at.block
			? "is not running; a breakpoint with a condition on blockIdx waits for it"
			: "has ended");
}
