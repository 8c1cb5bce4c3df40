/* What the files of the gdb target share. */
#pragma once

#include "debug/gdb/channel.h"
#include "debug/gpu.h"

/* cuda-gdb has a setting for this, and no breakpoint. */
enum { GDB_LAUNCH_SITE = -1 };

/* A step of one GPU thread, which other threads may cut short. */
struct gpu_step {
	struct gpu_focus focus; /* not set unless one is under way */
	enum resume how;
	char *place;
	unsigned depth, line, tries;
	uint64_t address;
	bool is_returning; /* from a call that it was in when it was cut short */
	VEC(int) muted;	   /* breakpoints that are off until it is done */
};

struct gdb {
	struct target target;
	struct channel channel;
	bool is_cuda, is_attached, has_core, has_forked;
	bool is_interrupted, has_told_loss;
	struct gpu_step step;
};

static inline struct gdb *gdb_of(struct target *target)
{
	return (struct gdb *)target;
}

static inline struct channel *gdb_channel(struct target *target)
{
	return &gdb_of(target)->channel;
}

/* The type of the function that fills this row of the table. */
#define OPERATION(name) __typeof__(*((struct target_ops *)0)->name)

/* control.c */
struct err *gdb_go(struct gdb *gdb, enum resume how, const char *place);
struct break_site gdb_site(struct arena *arena, const json_t *breakpoint);
OPERATION(start) gdb_start;
OPERATION(resume) gdb_resume;
OPERATION(interrupt) gdb_interrupt, gdb_kill;
OPERATION(add_breakpoint) gdb_add_breakpoint;
OPERATION(change_breakpoint) gdb_change_breakpoint;
OPERATION(remove_breakpoint) gdb_remove_breakpoint;
OPERATION(console) gdb_console;

/* events.c */
OPERATION(next_event) gdb_next_event;

/* stacks.c */
const char *gdb_text(struct arena *arena, const json_t *tuple, const char *key);
struct debug_frame gdb_frame(struct arena *arena, const json_t *frame);
OPERATION(threads) gdb_threads;
OPERATION(select_thread) gdb_select_thread;
OPERATION(frames) gdb_frames;
OPERATION(select_frame) gdb_select_frame;
OPERATION(selected_frame) gdb_selected_frame;
OPERATION(disassemble) gdb_disassemble;

/* values.c */
struct err *gdb_values(struct arena *arena, const json_t *list, struct debug_values *values_out);
OPERATION(variables) gdb_variables, gdb_registers;
OPERATION(evaluate) gdb_evaluate;
OPERATION(members) gdb_members;
OPERATION(read_memory) gdb_read_memory;

/* cuda.c */
struct gpu_focus gdb_focus_of(const json_t *results);
OPERATION(gpu_kernels) gdb_gpu_kernels;
OPERATION(gpu_blocks) gdb_gpu_blocks;
OPERATION(gpu_threads) gdb_gpu_threads;
OPERATION(gpu_focus) gdb_gpu_focus;
OPERATION(set_gpu_focus) gdb_set_gpu_focus;

/* cuda_step.c */
struct err *gdb_begin_gpu_step(struct gdb *gdb, enum resume how, const char *place);
/* Either makes `stop` the step's true end, or goes on with the step. */
struct err *gdb_end_gpu_step(struct gdb *gdb, struct arena *arena, struct debug_stop *stop,
			     bool *goes_on_out);
struct err *gdb_drop_gpu_step(struct gdb *gdb);

/* cuda_fault.c: moves the stop from the warp that an exception names to the thread that caused it.
 */
struct err *gdb_trace_gpu_fault(struct gdb *gdb, struct arena *arena, struct debug_stop *stop);
