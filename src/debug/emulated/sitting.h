/*
 * What the files of the emulated target share. The emulator reports and waits; most reports are
 * answered at once. For a stop it is told to raise SIGTRAP, so that gdb halts the host's threads
 * too, and that signal is then passed off as the stop.
 */
#pragma once

#include "debug/emulated/value.h"
#include "format/defect.h"

enum { FIRST_DEVICE_SITE = 1 << 24 }; /* lower ids are gdb's */

struct watched {
	const struct type *type;
	struct value place;	   /* in memory; without its bytes */
	struct probe_thread owner; /* whose block or frame holds it, if any */
	uint32_t depth;		   /* of that frame, if it lies in one */
	const struct scope *scope; /* the same */
	bool is_traced;	  /* it is in a register, and is worked out after each instruction */
	const char *text; /* what it was last */
	uint64_t digest;
	const char *host_place; /* the same bytes in gdb's terms, if the host can reach them */
};

struct point {
	int id;
	struct break_request request;
	bool is_on_host, is_on_device;
	unsigned host_line; /* where gdb put it; 0 if nowhere yet */
	struct spots spots;
	struct watched watched;
	unsigned slot; /* 1 + its place among the watches that the emulator has; or 0 */
	struct arena arena;
};

struct stepping {
	enum resume how;
	struct probe_step order; /* its thread is not set unless a step is under way */
	const struct scope *owner;
	const char *path;
	uint32_t line, start, depth;
	uint32_t inlining; /* how many inlined calls deep that line is */
	struct spots goals;
	/* For `finish`. */
	const struct type *result;
	uint64_t result_address;
};

enum trap {
	TRAP_NONE,
	TRAP_DEVICE, /* for `stop` */
	TRAP_HOST,   /* the same, with the focus on the host */
	TRAP_SITES,  /* only so that gdb's breakpoints can be changed */
};

struct emulated {
	struct target target;
	struct target *host;
	char *const *source_maps;
	int listener_fd, fd, journal_fd, library_fd;
	struct bytes inbox;
	struct device device;

	VEC(struct point) sites;
	int last_site;
	struct map
		settled; /* by block and warp: 1 + the instruction at which it has had its stop */
	bool has_told_launch, has_told_remedy;
	struct stepping stepping;
	bool wants_interrupt, passes_checks;

	enum trap trap;
	struct debug_stop stop;
	struct defect_place host_place; /* of a fault of the host */
	VEC(struct debug_event) news;	/* to be given first */
	struct arena news_arena;	/* holds those, and `stop` */

	struct device_thread focus; /* none on the host */
	struct device_frames stack; /* of the focus */
	size_t level;
	struct spot stopped_at; /* all threads that stand there have its frames hidden */

	struct print_options options;
	bool knows_options;
	struct map history; /* by gdb's number: `struct value *` */
	uint64_t last_value;
	struct arena history_arena;
	struct {
		uint64_t address, window;
		char format, size;
	} examined;
	struct {
		const char *path;
		uint32_t first_line, next_line;
	} listed;
};

static inline struct emulated *emulated_of(struct target *target)
{
	return (struct emulated *)target;
}

/* NULL on the host. */
static inline const struct device_frame *selected_frame(const struct emulated *self)
{
	return self->focus.path ? &self->stack.items[self->level] : NULL;
}

static inline void viewpoint_deinit(struct viewpoint *view)
{
	err_free(view->err);
}

/* library.c: gives the path to preload. */
MUST_USE struct err *library_prepare(struct emulated *self, const char *folder, struct arena *arena,
				     char **path_out);

/* reports.c */
MUST_USE struct err *reports_listen(struct emulated *self, struct arena *arena, char **name_out);
MUST_USE struct err *reports_serve(struct emulated *self);
/* For one operation of the host: a function that gdb calls may wait for the emulator's orders. */
#define HOST_SERVING(self, ...)                                                                    \
	({                                                                                         \
		reports_serve_meanwhile(self, true);                                               \
		struct err *served_ = TARGET((self)->host, __VA_ARGS__);                           \
		reports_serve_meanwhile(self, false);                                              \
		served_;                                                                           \
	})
void reports_serve_meanwhile(struct emulated *self, bool is_on);
void reports_hang_up(struct emulated *self);
void reports_call_attention(struct emulated *self);
MUST_USE PRINTF_LIKE(2) struct err *reports_remark(struct emulated *self, const char *format, ...);

/* Makes this the stop that the next trap stands for. */
MUST_USE struct err *reports_stop(struct emulated *self, struct device_thread thread,
				  struct debug_stop stop);

/* faults.c: each prepares a stop, unless the user has asked not to have it. */
MUST_USE struct err *faults_on_device(struct emulated *self, const struct probe_pause *pause);
MUST_USE struct err *faults_on_host(struct emulated *self);

/* sites.c */
MUST_USE struct err *sites_add(struct target *target, const struct break_request *request,
			       struct arena *arena, struct break_site *site_out);
MUST_USE struct err *sites_change(struct target *target, int id,
				  const struct break_request *request);
MUST_USE struct err *sites_remove(struct target *target, int id);
struct point *sites_with_id(struct emulated *self, int id);
void sites_drop(struct emulated *self, struct point *site);

/* Looks for the code of all again. Asks for a trap if gdb has one in a place that is not meant. */
MUST_USE struct err *sites_resolve(struct emulated *self);
MUST_USE struct err *sites_mend_host(struct emulated *self);

/* Takes in what gdb says of one of its own. */
MUST_USE struct err *sites_note_moved(struct emulated *self, struct arena *arena,
				      struct break_site *moved);

/* Appends each uint32_t at which the kernel's warps are to be held. */
MUST_USE struct err *sites_mark(struct emulated *self, struct bytes *marks);
MUST_USE struct err *sites_mark_spots(const struct emulated *self, const struct spots *spots,
				      struct bytes *marks);

/* Prepares a stop if a held warp, or only this thread, is at one that applies. */
MUST_USE struct err *sites_judge_all(struct emulated *self);
MUST_USE struct err *sites_judge_thread(struct emulated *self, struct device_thread thread);

/* Whether the condition holds and no ignore count is left. A failure becomes the stop's text. */
bool sites_applies(struct emulated *self, struct point *site, const struct device_frame *frame,
		   const char **text_out);

/* A place as the user wrote it, with a bare line made one of the selected frame's file. */
const char *sites_full_place(const struct emulated *self, struct arena *arena, const char *place);

/* watches.c. `site->is_on_device` stays false if the place is the host's alone. */
MUST_USE struct err *watches_add(struct emulated *self, struct point *site);
MUST_USE struct err *watches_order(struct emulated *self, struct probe_orders *orders);
MUST_USE struct err *watches_judge(struct emulated *self, const struct probe_pause *pause);

/* Between kernels: prepares a stop that deletes one whose block is gone. */
MUST_USE struct err *watches_review(struct emulated *self);

/* stepping.c */
MUST_USE struct err *stepping_begin(struct emulated *self, enum resume how, const char *place);

/* The stepped thread has paused: prepares a stop, or the order to go on. */
MUST_USE struct err *stepping_judge(struct emulated *self, struct device_thread thread);

/* stacks.c */
MUST_USE struct err *focus_on(struct emulated *self, struct device_thread thread);
/* Shows the focus as not yet in the innermost inlined calls, as gdb does at their start. */
MUST_USE struct err *focus_hide(struct emulated *self, uint32_t count);
/* Without a thread; its `name` is NULL if memory ran out. */
struct device_frame stacks_frame_at(struct arena *arena, struct spot spot);
const char *stacks_source_path(const struct emulated *self, struct arena *arena, const char *path);
struct debug_frame stacks_describe(const struct emulated *self, struct arena *arena,
				   const struct device_frame *frame, unsigned level);
struct debug_frame stacks_describe_spot(const struct emulated *self, struct arena *arena,
					struct spot spot);
const char *stacks_instruction_text(struct arena *arena, struct spot spot);
MUST_USE struct err *stacks_threads(struct target *target, struct arena *arena,
				    struct debug_threads *threads_out);
MUST_USE struct err *stacks_select_thread(struct target *target, int id);
MUST_USE struct err *stacks_frames(struct target *target, int id, unsigned most,
				   struct arena *arena, struct debug_frames *frames_out);
MUST_USE struct err *stacks_select_frame(struct target *target, unsigned level);
MUST_USE struct err *stacks_selected_frame(struct target *target, struct arena *arena,
					   struct debug_frame *frame_out);
MUST_USE struct err *stacks_disassemble(struct target *target, uint64_t address,
					struct arena *arena,
					struct debug_instructions *instructions_out);
MUST_USE struct err *grid_kernels(struct target *target, struct arena *arena,
				  struct gpu_kernels *kernels_out);
MUST_USE struct err *grid_blocks(struct target *target, struct arena *arena,
				 struct gpu_blocks *blocks_out);
MUST_USE struct err *grid_threads(struct target *target, struct arena *arena,
				  struct gpu_threads *threads_out);
MUST_USE struct err *grid_focus(struct target *target, struct gpu_focus *focus_out);
MUST_USE struct err *grid_set_focus(struct target *target, const struct gpu_focus *focus);

/* looking.c */
struct viewpoint looking_from(struct emulated *self, const struct device_frame *frame,
			      struct arena *arena);
struct print_options looking_options(struct emulated *self);

/* Whether the expression is for the device's evaluator and not for gdb. */
bool looking_is_ours(struct emulated *self, const char *expression);

/* Arguments, locals or both; `is_brief` puts "..." for all but scalars. */
MUST_USE struct err *looking_list(struct emulated *self, const struct device_frame *frame,
				  bool wants_arguments, bool wants_locals, bool is_brief,
				  struct arena *arena, struct debug_values *values_out);
MUST_USE struct err *looking_variables(struct target *target, struct arena *arena,
				       struct debug_values *values_out);
MUST_USE struct err *looking_registers(struct target *target, struct arena *arena,
				       struct debug_values *values_out);
MUST_USE struct err *looking_evaluate(struct target *target, const char *expression,
				      struct arena *arena, struct debug_value *value_out);
MUST_USE struct err *looking_members(struct target *target, const char *expression, size_t first,
				     size_t most, struct arena *arena,
				     struct debug_values *values_out);
MUST_USE struct err *looking_read_memory(struct target *target, const char *address,
					 size_t size_bytes, void *bytes_out);
MUST_USE struct err *looking_complete(struct target *target, const char *line, struct arena *arena,
				      struct debug_words *lines_out);

/* console.c, and for some of its commands examine.c */
MUST_USE struct err *console_run(struct target *target, const char *line, FILE *out);

struct command_line {
	struct emulated *self;
	FILE *out;
	const char *rest; /* after the command's words and its /FORMAT */
	char format, size;
	int64_t count; /* 0 if none was given */
	struct viewpoint view;
};
typedef struct err *console_command(struct command_line *line);
MUST_USE console_command console_examine, console_printf, console_list, console_disassemble;

/* Prints "N\tTEXT" for these lines; `*shown_out` says how many there were. */
MUST_USE struct err *source_print(struct command_line *line, const char *path, uint32_t first,
				  uint32_t count, uint32_t *shown_out);
