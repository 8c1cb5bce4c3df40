#include "debug/emulated/device.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/io.h"
#include "emulate/exec/memory.h"

void device_forget_memory(struct device *device)
{
	memset(device->cached, 0, sizeof(device->cached));
}

void device_reset(struct device *device)
{
	fd_release(&device->memory_fd);
	device->memory_fd = -1;
	device->has_kernel = false;
	device->paths.count = 0;
	device_forget_memory(device);
	VEC_FOR(module, &device->code.modules)
		memset((*module)->addresses, 0,
		       (*module)->ptx->all_variables.count * sizeof(uint64_t));
}

void device_deinit(struct device *device)
{
	fd_release(&device->memory_fd);
	code_release(&device->code);
	vec_deinit(&device->routines);
	vec_deinit(&device->paths);
	arena_deinit(&device->launch_arena);
	arena_deinit(&device->pause_arena);
}

static struct err *garbled(void)
{
	return err_new(ERR_MALFORMED,
		       "the emulator's report makes no sense; the program may have overwritten it");
}

struct err *device_take_hello(struct device *device, int pid, struct cursor message)
{
	device_reset(device);
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/mem", pid);
	if ((device->memory_fd = io_open(path, O_RDWR)) < 0)
		return err_os(errno, "cannot open %s", path);
	return cursor_read(&message, sizeof(device->hello), &device->hello) ? NULL : garbled();
}

void device_take_addresses(struct device *device, struct cursor message)
{
	const struct module *module = code_module(&device->code, cursor_u64(&message));
	if (module)
		cursor_read(&message, module->ptx->all_variables.count * sizeof(uint64_t),
			    module->addresses);
}

/* An aligned copy; NULL if the message is too short. */
static const void *keep(struct arena *arena, struct cursor *message, size_t count,
			size_t size_bytes)
{
	const void *bytes = cursor_take(message, count * size_bytes);
	return bytes ? arena_copy(arena, bytes, count * size_bytes) : NULL;
}

struct err *device_take_launch(struct device *device, struct cursor message)
{
	device->has_kernel = false;
	device->routines.count = device->paths.count = 0;
	arena_deinit(&device->launch_arena);
	cursor_read(&message, sizeof(device->launch), &device->launch);
	for (size_t axis = 0; axis < 3; axis++)
		if (!device->launch.grid[axis] || !device->launch.block[axis])
			return garbled();
	do {
		struct probe_routine head;
		cursor_read(&message, sizeof(head), &head);
		const struct module *module = code_module(&device->code, head.module);
		if (!module || head.function >= module->ptx->functions.count)
			return garbled();
		struct device_routine routine = { &module->functions[head.function],
						  head.first_instruction,
						  .slot_count = head.slot_count };
		routine.rows = keep(&device->launch_arena, &message, head.register_count,
				    sizeof(*routine.rows));
		routine.slots = keep(&device->launch_arena, &message, head.slot_count,
				     sizeof(*routine.slots));
		if (!routine.rows || !routine.slots ||
		    head.register_count != routine.function->ptx->registers.count)
			return garbled();
		TRY(vec_push(&device->routines, routine));
	} while (cursor_left(&message));
	device->has_kernel = true;
	return NULL;
}

static int compare_paths(const void *left, const void *right)
{
	const struct probe_path *a = left, *b = right;
	return a->block != b->block ? COMPARE(a->block, b->block)
	       : a->warp != b->warp ? COMPARE(a->warp, b->warp)
				    : COMPARE(a->lanes & -a->lanes, b->lanes & -b->lanes);
}

struct err *device_take_paths(struct device *device, struct cursor message)
{
	device->paths.count = 0;
	arena_deinit(&device->pause_arena);
	if (!device->has_kernel)
		return garbled();
	while (cursor_left(&message)) {
		struct device_path path;
		cursor_read(&message, sizeof(path.at), &path.at);
		path.frames = keep(&device->pause_arena, &message, path.at.frame_count,
				   sizeof(*path.frames));
		if (!path.frames || !path.at.frame_count || !path.at.lanes)
			return garbled();
		for (uint32_t i = 0; i < path.at.frame_count; i++)
			if (path.frames[i].routine >= device->routines.count)
				return garbled();
		TRY(vec_push(&device->paths, path));
	}
	vec_sort(&device->paths, compare_paths);
	return NULL;
}

const struct device_path *device_first_path(const struct device *device, uint64_t block)
{
	size_t low = 0, high = device->paths.count;
	while (low < high) {
		size_t middle = (low + high) / 2;
		if (device->paths.items[middle].at.block < block)
			low = middle + 1;
		else
			high = middle;
	}
	return low < device->paths.count && device->paths.items[low].at.block == block
		       ? &device->paths.items[low]
		       : NULL;
}

struct device_thread device_thread(const struct device *device, struct probe_thread id)
{
	for (const struct device_path *path = id.is_set ? device_first_path(device, id.block)
							: NULL;
	     path && path < device->paths.items + device->paths.count && path->at.block == id.block;
	     path++)
		if (path->at.warp == id.thread / LANES && path->at.lanes >> id.thread % LANES & 1)
			return (struct device_thread){ path, id.thread % LANES };
	return (struct device_thread){ 0 };
}

struct triple device_unravel(uint64_t index, const uint32_t *sizes)
{
	return (struct triple){ index % sizes[0], index / sizes[0] % sizes[1],
				index / sizes[0] / sizes[1] };
}

struct spot device_spot(const struct device *device, const struct probe_frame *call)
{
	const struct device_routine *routine = &device->routines.items[call->routine];
	return spot_in(routine->function, call->instruction - routine->first_instruction);
}

static struct err *add_scopes(struct device_frame frame, struct device_frames *frames)
{
	for (const struct scope *owner; frame.scope; frame.scope = owner->parent) {
		owner = frame.scope->owner;
		frame.name = owner->name;
		frame.is_inlined = owner->parent;
		TRY(vec_push(frames, frame));
		frame.path = ptx_file(frame.spot.function->module->ptx, owner->call_file);
		frame.line = owner->call_line;
	}
	return NULL;
}

/* With -lineinfo alone, the line table says what was inlined. */
static struct err *add_locations(struct arena *arena, struct device_frame frame,
				 struct device_frames *frames)
{
	const struct ptx_module *ptx = frame.spot.function->module->ptx;
	for (const struct ptx_location *at = spot_location(frame.spot); at && at->caller;) {
		const char *name = code_source_name(arena, at->function);
		frame.name = name ? name : at->function ? at->function : "??";
		frame.is_inlined = true;
		TRY(vec_push(frames, frame));
		at = ptx_location(ptx, at->caller);
		frame.path = ptx_file(ptx, at->file);
		frame.line = at->line;
	}
	frame.name = frame.spot.function->name;
	frame.is_inlined = false;
	return vec_push(frames, frame);
}

struct err *device_add_frames(struct arena *arena, struct device_frame frame,
			      struct device_frames *frames)
{
	const struct ptx_location *location = spot_location(frame.spot);
	if (location) {
		frame.path = ptx_file(frame.spot.function->module->ptx, location->file);
		frame.line = location->line;
	}
	size_t first = frames->count;
	frame.scope = spot_scope(frame.spot);
	TRY(frame.scope ? add_scopes(frame, frames) : add_locations(arena, frame, frames));
	size_t hidden = MIN(frame.spot.hidden, frames->count - first - 1);
	frames->count -= hidden;
	memmove(frames->items + first, frames->items + first + hidden,
		(frames->count - first) * sizeof(frame));
	return NULL;
}

struct err *device_stack(struct device *device, struct device_thread thread, uint32_t hidden,
			 size_t most, struct device_frames *frames)
{
	frames->count = 0;
	for (uint32_t i = 0; i < thread.path->at.frame_count && frames->count < most; i++) {
		const struct probe_frame *call = &thread.path->frames[i];
		struct device_frame frame = { thread, call, &device->routines.items[call->routine],
					      .spot = device_spot(device, call) };
		frame.spot.hidden = i ? 0 : hidden;
		TRY(device_add_frames(&device->pause_arena, frame, frames));
	}
	frames->count = MIN(frames->count, most);
	return NULL;
}

static struct err *unreadable(uint64_t address)
{
	return err_new(ERR_NOT_FOUND, "Cannot access memory at address 0x%" PRIx64, address);
}

struct err *device_peek(struct device *device, uint64_t address, size_t size_bytes, void *bytes_out)
{
	for (uint8_t *to = bytes_out; size_bytes;) {
		uint64_t offset = address % DEVICE_PAGE_BYTES, page = address - offset;
		size_t slot = hash_u64(page) % DEVICE_CACHED_PAGES,
		       part = MIN(size_bytes, DEVICE_PAGE_BYTES - offset);
		if (device->cached[slot] != page + 1) {
			device->cached[slot] = 0;
			if (pread(device->memory_fd, device->pages[slot], DEVICE_PAGE_BYTES,
				  (off_t)page) != DEVICE_PAGE_BYTES)
				return unreadable(address);
			device->cached[slot] = page + 1;
		}
		to = mempcpy(to, device->pages[slot] + offset, part);
		address += part;
		size_bytes -= part;
	}
	return NULL;
}

struct err *device_poke(struct device *device, uint64_t address, size_t size_bytes,
			const void *bytes)
{
	device_forget_memory(device);
	return pwrite(device->memory_fd, bytes, size_bytes, (off_t)address) == (ssize_t)size_bytes
		       ? NULL
		       : unreadable(address);
}

/* Searches the emulator's own list. Gives a zeroed struct if none starts at or before it. */
static struct err *allocation_before(struct device *device, uint64_t address,
				     struct allocation *found_out)
{
	struct memory memory = { 0 };
	TRY(device_peek(device, device->hello.memory, sizeof(memory), &memory));
	*found_out = (struct allocation){ 0 };
	for (size_t low = 0, high = memory.sorted.count; low < high;) {
		size_t middle = low + (high - low) / 2;
		uint64_t pointer = 0;
		struct allocation allocation = { 0 };
		TRY(device_peek(device, (uintptr_t)memory.sorted.items + middle * sizeof(pointer),
				sizeof(pointer), &pointer));
		TRY(device_peek(device, pointer, sizeof(allocation), &allocation));
		if (allocation.address > address) {
			high = middle;
		} else {
			*found_out = allocation;
			low = middle + 1;
		}
	}
	return NULL;
}

struct err *device_translate(struct device *device, struct device_thread thread, uint64_t address,
			     uint64_t size_bytes, uint64_t *host_out)
{
	const struct probe_path *at = thread.path ? &thread.path->at : NULL;
	uint64_t start = 0, reach_bytes = 0, host = 0;
	if (at && address - SHARED_WINDOW < WINDOW_BYTES) {
		start = SHARED_WINDOW;
		reach_bytes = device->launch.shared_bytes;
		host = at->shared;
	} else if (at && address - LOCAL_WINDOW < WINDOW_BYTES) {
		start = LOCAL_WINDOW;
		reach_bytes = thread.path->frames->local_end;
		host = at->local + thread.lane * at->stack_bytes;
	} else if (device->memory_fd >= 0) {
		struct allocation allocation;
		TRY(allocation_before(device, address, &allocation));
		start = allocation.address;
		host = (uintptr_t)allocation.host;
		reach_bytes = allocation.is_freed ? 0 : allocation.size_bytes;
	}
	uint64_t offset = address - start, shown = start < SHARED_WINDOW ? 0 : start;
	if (offset >= reach_bytes)
		return unreadable(address - shown);
	if (size_bytes > reach_bytes - offset)
		return unreadable(start + reach_bytes - shown);
	*host_out = host + offset;
	return NULL;
}

static const struct probe_slot *slot_of(const struct device_routine *routine,
					const struct ptx_variable *variable)
{
	for (uint32_t i = 0; i < routine->slot_count; i++)
		if (routine->slots[i].variable == variable->index)
			return &routine->slots[i];
	return NULL;
}

uint64_t device_variable_address(const struct device *device, const struct device_frame *frame,
				 const struct module *module, const struct ptx_variable *variable)
{
	if (variable->space <= PTX_CONST)
		return module->addresses[variable->index];
	const struct probe_slot *slot =
		frame && frame->call && frame->spot.function->module == module
			? slot_of(frame->routine, variable)
			: NULL;
	if (!slot)
		return 0;
	if (variable->space == PTX_SHARED)
		return SHARED_WINDOW + slot->offset;
	VEC_FOR(parameter, &device->routines.items->function->ptx->parameters)
		if (*parameter == variable)
			return device->launch.parameters + slot->offset;
	return LOCAL_WINDOW + frame->call->local_start + slot->offset;
}
