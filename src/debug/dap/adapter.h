/*
 * What the adapter's files share. Requests are served one at a time. The events that they cause are
 * sent after the response, from the difference between the session and what the editor was told.
 */
#pragma once

#include "debug/dap/dap.h"
#include "debug/dap/streams.h"
#include "debug/prompt/prompt.h"

/* The editor's number for a thread is its position in `threads`, plus 1. */
struct dap_thread {
	unsigned rank;
	int id; /* on the host; 0 on the GPU */
	struct gpu_focus focus;
	const char *name;
	bool is_listed;
};

struct dap_place {
	int thread; /* the editor's number; 0 for none */
	unsigned level;
};

/* A frame or a container of variables. It lasts until its process runs. */
struct dap_handle {
	enum { HANDLE_FRAME, HANDLE_LOCALS, HANDLE_REGISTERS, HANDLE_MEMBERS } kind;
	struct dap_place place;
	uint64_t stop_number;
	const char *expression;
	size_t first;
	bool is_array;
};

struct dap_process {
	bool is_shown_stopped, has_news, are_threads_listed;
	bool is_held;	      /* stopped only so that breakpoints can be changed */
	bool was_refocused;   /* the news is a change of `focus` */
	uint64_t stop_number; /* 0 while it runs */
	struct gpu_focus focus;
	struct dap_place selected;
};

/* A breakpoint as the editor asked for it. It outlasts a restart. */
struct dap_mark {
	int id;
	int number; /* the session's; 0 if it is not set */
	enum mark_kind {
		MARK_SOURCE,
		MARK_FUNCTION,
		MARK_INSTRUCTION,
		MARK_DATA,
		MARK_FILTER
	} kind;
	char *path; /* the editor's, with MARK_SOURCE */
	json_t *wish;
	char *complaint;
};

struct adapter {
	const struct dap_options *options;
	struct dap_writer writer;
	struct dap_streams streams;
	int folder_fd;	      /* where the adapter started */
	struct arena scratch; /* for one request or event */
	int first_line, first_column;
	bool is_configured, is_done;
	const char *next_event; /* has no body, and follows the response */

	json_t *configuration;
	bool is_attach;
	char *const *source_maps;     /* ends with NULL, or is NULL */
	VEC(const char *) sent_paths; /* a sourceReference is the position, plus 1 */
	VEC(struct dap_mark) marks;
	int last_mark;
	struct arena arena;

	/* From here on, all belongs to the session. */
	bool has_session, was_started, awaits_entry;
	struct session session;
	struct prompt prompt;
	int input_fd;
	struct dap_process *processes;
	struct ranks interrupted; /* those whose last stop was asked for */
	VEC(struct dap_thread) threads;
	VEC(struct dap_handle) handles;
	size_t spent_handles; /* numbers are never used again */
	struct arena handle_arena;
	uint64_t last_stop;
	int64_t news_ns;   /* since when a stop has waited for those of the other ranks */
	unsigned own_rank; /* that of the last request to run */
	struct dap_place console_frame, console_place;
};

/* `arguments` may be NULL. `*body_out` starts as NULL, and may stay so. */
#define DAP_REQUEST(name)                                                                          \
	struct err *name(struct adapter *adapter, __attribute__((unused)) json_t *arguments,       \
			 __attribute__((unused)) json_t **body_out)

/* adapter.c: members of the arguments; NULL, `fallback` or false if absent or of another type. */
const char *dap_string(const json_t *object, const char *key);
int64_t dap_number(const json_t *object, const char *key, int64_t fallback);
bool dap_flag(const json_t *object, const char *key);
MUST_USE struct err *dap_answer(json_t *body, json_t **body_out);
PRINTF_LIKE(2) void dap_say(struct adapter *adapter, const char *format, ...);

/* launch.c */
DAP_REQUEST(dap_launch);
DAP_REQUEST(dap_attach);
DAP_REQUEST(dap_configuration_done);
DAP_REQUEST(dap_restart);
DAP_REQUEST(dap_terminate);
DAP_REQUEST(dap_disconnect);
void dap_close_session(struct adapter *adapter);

/* events.c */
MUST_USE struct err *dap_await_event(struct adapter *adapter, int timeout_ms, int wake_fd,
				     bool *had_event_out);
/* Tells the editor what has changed. Gives the milliseconds until it should be called again. */
int dap_announce(struct adapter *adapter);
/* Stops what runs without telling the editor, and sets it going again. */
MUST_USE struct err *dap_hold(struct adapter *adapter);
void dap_release(struct adapter *adapter);
DAP_REQUEST(dap_exception_info);

/* control.c */
DAP_REQUEST(dap_continue);
DAP_REQUEST(dap_next);
DAP_REQUEST(dap_step_in);
DAP_REQUEST(dap_step_out);
DAP_REQUEST(dap_pause);

/* threads.c */
DAP_REQUEST(dap_threads);
DAP_REQUEST(dap_stack_trace);
DAP_REQUEST(dap_gpu_focus);
/* The editor's number for the thread; 0 if memory ran out. */
int dap_number_thread(struct adapter *adapter, unsigned rank, int id,
		      const struct gpu_focus *focus);
MUST_USE struct err *dap_find_thread(struct adapter *adapter, int64_t number,
				     struct debuggee **process_out);
/* Fails unless the thread's process is stopped. */
MUST_USE struct err *dap_select(struct adapter *adapter, struct dap_place place,
				struct debuggee **process_out);
/* Finds out what a console command has selected, and follows a change of the GPU's focus. */
MUST_USE struct err *dap_read_selection(struct adapter *adapter, struct debuggee *process,
					struct dap_place *place_out);
MUST_USE struct err *dap_new_handle(struct adapter *adapter, struct dap_handle handle,
				    json_int_t *number_out);
MUST_USE struct err *dap_find_handle(struct adapter *adapter, int64_t number,
				     struct dap_handle *handle_out);
/* The frame that "frameId" names, else the innermost of a stopped process. */
MUST_USE struct err *dap_find_frame(struct adapter *adapter, const json_t *arguments,
				    struct dap_place *place_out);

/* values.c */
DAP_REQUEST(dap_scopes);
DAP_REQUEST(dap_variables);
DAP_REQUEST(dap_set_variable);
DAP_REQUEST(dap_set_expression);
DAP_REQUEST(dap_evaluate);
DAP_REQUEST(dap_data_breakpoint_info);

/* console.c */
DAP_REQUEST(dap_console);
DAP_REQUEST(dap_completions);

/* memory.c */
DAP_REQUEST(dap_read_memory);
DAP_REQUEST(dap_disassemble);
json_t *dap_address(const struct adapter *adapter, unsigned rank, uint64_t address);

/* marks.c */
DAP_REQUEST(dap_set_breakpoints);
DAP_REQUEST(dap_set_function_breakpoints);
DAP_REQUEST(dap_set_instruction_breakpoints);
DAP_REQUEST(dap_set_data_breakpoints);
DAP_REQUEST(dap_set_exception_breakpoints);
/* Sets them all in a new session. */
void dap_marks_apply(struct adapter *adapter);
struct dap_mark *dap_mark_of(struct adapter *adapter, int number);
void dap_mark_report(struct adapter *adapter, const struct dap_mark *mark);
/* Drops those that the console deleted, or whose variable's scope has ended. */
void dap_marks_sweep(struct adapter *adapter);
void dap_marks_deinit(struct adapter *adapter);

/* sources.c */
DAP_REQUEST(dap_source);
/* The Source for a path of the debugger's; NULL if there is no such file. */
json_t *dap_source_json(struct adapter *adapter, const char *path);
/* The debugger's path for one of the editor's, in `scratch`. */
const char *dap_path_there(struct adapter *adapter, const char *path);
