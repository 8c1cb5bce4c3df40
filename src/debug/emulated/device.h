/*
 * The emulated GPU of a process as it stands while the emulator waits: its kernel, its threads,
 * their stacks and their memory. The process may have scribbled on anything that it reports.
 */
#pragma once

#include "base/cursor.h"
#include "debug/emulated/code.h"
#include "debug/target.h"
#include "emulate/debug/protocol.h"
#include "emulate/exec/program.h"

enum { DEVICE_PAGE_BYTES = 4096, DEVICE_CACHED_PAGES = 64 };

struct device_routine {
	const struct function *function;
	uint32_t first_instruction;
	const uint32_t *rows;
	const struct probe_slot *slots;
	uint32_t slot_count;
};

struct device_path {
	struct probe_path at;
	const struct probe_frame *frames;
};

/* A zeroed struct with `memory_fd` at -1 has no process. */
struct device {
	struct code code;
	int memory_fd;
	struct probe_hello hello;

	bool has_kernel;
	struct probe_launch launch;
	VEC(struct device_routine) routines;
	struct arena launch_arena;

	VEC(struct device_path) paths; /* by block, then warp; empty while the kernel runs */
	struct arena pause_arena;

	uint64_t cached[DEVICE_CACHED_PAGES]; /* the page's address + 1, or 0 */
	uint8_t pages[DEVICE_CACHED_PAGES][DEVICE_PAGE_BYTES];
};

/* `path` is NULL for no thread. It is valid until the next pause. */
struct device_thread {
	const struct device_path *path;
	unsigned lane;
};

/* A frame as the user sees it; inlined functions have their own. */
struct device_frame {
	struct device_thread thread;
	const struct probe_frame
		*call; /* the real frame that holds it; NULL if no thread is there */
	const struct device_routine *routine;
	struct spot spot;
	const struct scope *scope; /* NULL without DWARF */
	const char *name, *path;   /* `path` is NULL if no line is known */
	uint32_t line;
	bool is_inlined;
};

struct device_frames {
	struct device_frame *items;
	size_t count, capacity;
};

void device_deinit(struct device *device);

/* Forgets the process, and keeps the code. */
void device_reset(struct device *device);

/* Call it whenever the process may have run. */
void device_forget_memory(struct device *device);

/* These take the emulator's messages. */
MUST_USE struct err *device_take_hello(struct device *device, int pid, struct cursor message);
void device_take_addresses(struct device *device, struct cursor message);
MUST_USE struct err *device_take_launch(struct device *device, struct cursor message);
MUST_USE struct err *device_take_paths(struct device *device, struct cursor message);

/* NULL if the block is not running. Its other paths follow. */
const struct device_path *device_first_path(const struct device *device, uint64_t block);
struct device_thread device_thread(const struct device *device, struct probe_thread id);

static inline struct probe_thread device_thread_id(struct device_thread thread)
{
	return (struct probe_thread){ thread.path->at.block,
				      thread.path->at.warp * LANES + thread.lane, true };
}

/* The first lane of a path. */
static inline struct device_thread device_leader(const struct device_path *path)
{
	return (struct device_thread){ path, __builtin_ctz(path->at.lanes) };
}

struct triple device_unravel(uint64_t index, const uint32_t *sizes);
struct spot device_spot(const struct device *device, const struct probe_frame *call);

/* Adds the frames that lie within one real frame, of which at least `spot` must be set. */
MUST_USE struct err *device_add_frames(struct arena *arena, struct device_frame frame,
				       struct device_frames *frames);

/* Replaces `frames` with the innermost `most`, after the `hidden` ones. */
MUST_USE struct err *device_stack(struct device *device, struct device_thread thread,
				  uint32_t hidden, size_t most, struct device_frames *frames);

/* Bytes of the process, by its own addresses. */
MUST_USE struct err *device_peek(struct device *device, uint64_t address, size_t size_bytes,
				 void *bytes_out);
MUST_USE struct err *device_poke(struct device *device, uint64_t address, size_t size_bytes,
				 const void *bytes);

/* Where the process keeps the bytes at a generic address of the thread, which may be none. */
MUST_USE struct err *device_translate(struct device *device, struct device_thread thread,
				      uint64_t address, uint64_t size_bytes, uint64_t *host_out);

/* The generic address of a variable in a frame, which may be NULL; 0 if it has none there. */
uint64_t device_variable_address(const struct device *device, const struct device_frame *frame,
				 const struct module *module, const struct ptx_variable *variable);
