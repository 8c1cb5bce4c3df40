/*
 * One debugged process, whatever runs it: gdb, cuda-gdb, or the emulator beside gdb. The prompt,
 * the parallel commands and the debug adapter know a process only through this table.
 *
 * Operations block until they have their answer, except that `start` and `resume` return once the
 * process runs. One thread at a time may use a target. Texts and arrays that come back live in the
 * caller's arena, and a text that is not known is NULL. An operation that the engine refuses fails
 * with ERR_NOT_FOUND and the engine's own words; once the engine is gone, all fail with
 * ERR_ELSEWHERE.
 *
 * As in gdb, all threads stop together, and questions are about the selected frame of the selected
 * thread. That is a thread of the host, or the GPU thread that has the focus.
 */
#pragma once

#include <stdio.h>

#include "base/arena.h"
#include "base/err.h"

#define LIST(type)                                                                                 \
	{                                                                                          \
		type *items;                                                                       \
		size_t count;                                                                      \
	}

/* Empties a list, and gives it room in the arena. */
#define LIST_ALLOC(arena, list, most)                                                              \
	((list)->count = 0,                                                                        \
	 ((list)->items = arena_alloc((arena), MAX((most), 1), sizeof(*(list)->items)))            \
		 ? NULL                                                                            \
		 : err_no_memory())

struct triple {
	uint32_t x, y, z;
};

struct gpu_focus {
	bool is_set; /* false on the host */
	int64_t kernel;
	struct triple block, thread;
};

struct debug_value {
	const char *name, *type;
	const char *text;	/* as gdb prints it; "<error: ...>" if it cannot be read */
	const char *expression; /* names it in the selected frame; for `evaluate` and `members` */
	bool has_members, is_argument;
};
struct debug_values LIST(struct debug_value);

struct debug_frame {
	unsigned level; /* 0 is the innermost */
	uint64_t address;
	const char *function, *module;
	const char *file; /* as the compiler was given it */
	const char *path; /* where it is now */
	unsigned line;
};
struct debug_frames LIST(struct debug_frame);

struct debug_thread {
	int id; /* from 1 */
	int tid;
	const char *name;
	bool is_selected;
	struct debug_frame frame;
};
struct debug_threads LIST(struct debug_thread);

struct debug_instruction {
	uint64_t address;
	const char *text, *function, *path;
	unsigned line;
};
struct debug_instructions LIST(struct debug_instruction);

struct gpu_kernel {
	int64_t id;
	const char *name, *status;
	struct triple grid, block;
};
struct gpu_kernels LIST(struct gpu_kernel);
struct gpu_blocks LIST(struct triple);

/* Its warp and lane follow from its place in the block. */
struct gpu_thread {
	struct triple thread;
	uint64_t address;
	const char *file;
	unsigned line;
};
struct gpu_threads LIST(struct gpu_thread);

struct debug_words LIST(const char *);

enum break_kind {
	BREAK_CODE,   /* `place` is FILE:LINE, LINE, FUNCTION or *ADDRESS, on the host or the GPU */
	BREAK_WRITE,  /* `place` is an expression, in the selected frame */
	BREAK_READ,   /* the same */
	BREAK_ACCESS, /* the same */
	BREAK_LAUNCH, /* the start of every kernel */
	BREAK_CATCH,  /* `place` is what follows gdb's `catch`: "throw", "syscall write", ... */
};

struct break_request {
	enum break_kind kind;
	const char *place;
	const char *condition; /* or NULL */
	unsigned ignore_count;
	bool is_temporary, is_disabled;
};

struct break_site {
	int id;		       /* the target's own; never 0 */
	bool is_pending;       /* its code is not loaded yet */
	unsigned count;	       /* of places; `frame` is the first */
	unsigned ignore_count; /* what is left of it */
	const char *place; /* only of one that the engine made, as a script of the user's asked */
	struct debug_frame frame;
};

enum resume {
	RESUME_CONTINUE,
	RESUME_STEP,
	RESUME_NEXT,
	RESUME_FINISH,
	RESUME_STEP_INSTRUCTION,
	RESUME_NEXT_INSTRUCTION,
	RESUME_UNTIL,	/* to a place, or without one to a later line; also ends with the frame */
	RESUME_ADVANCE, /* to a place, or the end of the frame */
};

enum stop_kind {
	STOP_STEP, /* a step, `finish` or `until` is done; also attaching and reaching main */
	STOP_BREAKPOINT,
	STOP_WATCHPOINT,
	STOP_LAUNCH,
	STOP_INTERRUPT, /* by `interrupt` or Ctrl-C; the program will not see it */
	STOP_SIGNAL,	/* the program gets it if it continues */
	STOP_FAULT,	/* an exception on the GPU, or a fault that a checker found */
};

struct debug_stop {
	enum stop_kind kind;
	int breakpoint;	  /* the id of the break_site, or 0 */
	bool is_spent;	  /* that breakpoint is now gone: it was temporary, or out of scope */
	bool is_told;	  /* the output of a `console` command has shown it */
	const char *name; /* "SIGSEGV", "CUDA_EXCEPTION_14", "race" */
	const char *text; /* what happened, if the kind does not say it all; may have many lines */
	const char *old_value, *value; /* of a watchpoint; `value` also what `finish` returned */
	int thread;
	struct gpu_focus focus;
	struct debug_frame frame;
	struct debug_values arguments;
};

enum debug_event_kind {
	DEBUG_NOTHING,
	DEBUG_TEXT,	  /* a warning or remark in `text`, which ends with a newline */
	DEBUG_RUNNING,	  /* a `console` command set the process going */
	DEBUG_STOPPED,	  /* `stop` */
	DEBUG_SITE_MOVED, /* `site`: a breakpoint found its code, or passed over a hit */
	DEBUG_ENDED,	  /* `exit_code`, or the signal's name in `text` */
	DEBUG_DETACHED,
	DEBUG_LOST, /* the engine died or its link broke; `text` says how. No event follows */
};

struct debug_event {
	enum debug_event_kind kind;
	const char *text;
	int exit_code;
	struct debug_stop stop;
	struct break_site site;
};

/* Work that cannot wait for an operation's end, as a function that it calls may depend on it. */
struct side_work {
	int fd;				   /* readable when there is some */
	struct err *(*run)(void *context); /* or NULL; the target refuses operations from here */
	void *context;
};

struct target {
	const struct target_ops *ops;
	struct side_work side_work;
	int fd;	 /* readable when `next_event` may have news; ask until DEBUG_NOTHING, then poll */
	int pid; /* of the process, on its own host; 0 while there is none */
};

struct target_ops {
	/* Ends a process that it started, and lets go of one that it attached to. Never hangs. */
	void (*close)(struct target *target);
	/* Never blocks. */
	struct err *(*next_event)(struct target *target, struct arena *arena,
				  struct debug_event *event_out);

	/* Ends an earlier run first, with no event. `arguments` is a shell's text, or NULL. */
	struct err *(*start)(struct target *target, const char *arguments, bool stops_at_main);
	/* On the GPU, a step ends in the thread in which it began, unless that thread ends. */
	struct err *(*resume)(struct target *target, enum resume how, const char *place);
	struct err *(*interrupt)(struct target *target);
	/* Running or stopped. DEBUG_ENDED follows. */
	struct err *(*kill)(struct target *target);

	/* These work before `start`, and while the process is stopped. */
	struct err *(*add_breakpoint)(struct target *target, const struct break_request *request,
				      struct arena *arena, struct break_site *site_out);
	/* Applies the condition, the ignore count and `is_disabled`. */
	struct err *(*change_breakpoint)(struct target *target, int id,
					 const struct break_request *request);
	struct err *(*remove_breakpoint)(struct target *target, int id);

	/* Those of the host. Selecting one takes the focus off the GPU. */
	struct err *(*threads)(struct target *target, struct arena *arena,
			       struct debug_threads *threads_out);
	struct err *(*select_thread)(struct target *target, int id);
	/* Of the host thread `id`, or with 0 of the selected thread. The selection stays. */
	struct err *(*frames)(struct target *target, int id, unsigned most, struct arena *arena,
			      struct debug_frames *frames_out);
	struct err *(*select_frame)(struct target *target, unsigned level);
	struct err *(*selected_frame)(struct target *target, struct arena *arena,
				      struct debug_frame *frame_out);

	/* Arguments, then locals. */
	struct err *(*variables)(struct target *target, struct arena *arena,
				 struct debug_values *values_out);
	struct err *(*registers)(struct target *target, struct arena *arena,
				 struct debug_values *values_out);
	/* Also assigns: "x = 3". */
	struct err *(*evaluate)(struct target *target, const char *expression, struct arena *arena,
				struct debug_value *value_out);
	/* Fields, elements or what a pointer points to: at most `most`, from `first` on. */
	struct err *(*members)(struct target *target, const char *expression, size_t first,
			       size_t most, struct arena *arena, struct debug_values *values_out);
	/* `address` is an expression. Fails unless all the bytes can be read. */
	struct err *(*read_memory)(struct target *target, const char *address, size_t size_bytes,
				   void *bytes_out);
	/* The instructions of the function that holds the address. */
	struct err *(*disassemble)(struct target *target, uint64_t address, struct arena *arena,
				   struct debug_instructions *instructions_out);

	/* With no kernel on the GPU the lists are empty, and the focus is not set. */
	struct err *(*gpu_kernels)(struct target *target, struct arena *arena,
				   struct gpu_kernels *kernels_out);
	/* The blocks of the kernel in focus that have begun and not ended. */
	struct err *(*gpu_blocks)(struct target *target, struct arena *arena,
				  struct gpu_blocks *blocks_out);
	/* The threads of the block in focus that have not ended, in order. */
	struct err *(*gpu_threads)(struct target *target, struct arena *arena,
				   struct gpu_threads *threads_out);
	struct err *(*gpu_focus)(struct target *target, struct gpu_focus *focus_out);
	/*
	 * Selects that thread's innermost frame, or without `is_set` that of any thread of the
	 * kernel. On failure the focus stays.
	 */
	struct err *(*set_gpu_focus)(struct target *target, const struct gpu_focus *focus);

	/*
	 * Any of gdb's commands that only look or assign, as typed: print, x, bt, frame, up, list,
	 * info locals, set var, ptype, ... It prints as gdb does.
	 */
	struct err *(*console)(struct target *target, const char *line, FILE *out);
	/* Whole lines that start with `line`. */
	struct err *(*complete)(struct target *target, const char *line, struct arena *arena,
				struct debug_words *lines_out);
};

/* TARGET(target, frames, 0, 64, arena, &frames) */
#define TARGET(target, operation, ...) ((target)->ops->operation((target), ##__VA_ARGS__))
