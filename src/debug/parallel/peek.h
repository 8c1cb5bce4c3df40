/* Small questions to a stopped process, and the tables of the libraries preloaded into it. */
#pragma once

#include "base/map.h"
#include "debug/target.h"
#include "format/probe.h"
#include "present/text.h"

/* What a `console` command prints. */
MUST_USE struct err *peek_console(struct target *target, const char *line, struct arena *arena,
				  const char **text_out);

/* The value of an integer or a pointer. */
MUST_USE struct err *peek_number(struct target *target, const char *expression,
				 int64_t *number_out);

MUST_USE struct err *peek_memory(struct target *target, uint64_t address, size_t size_bytes,
				 void *bytes_out);

/* False if the process does not have that library. */
bool peek_probe(struct target *target, struct probe *probe_out);
bool peek_heap_probe(struct target *target, struct heap_probe *probe_out);

/* Reads a table of at most `most` rows into a LIST. */
#define PEEK_TABLE(target, table, most, arena, list)                                               \
	peek_rows(target, table, most, sizeof(*(list)->items), arena, (void **)&(list)->items,     \
		  &(list)->count)

MUST_USE struct err *peek_rows(struct target *target, const struct probe_table *table, size_t most,
			       size_t row_bytes, struct arena *arena, void **rows_out,
			       size_t *count_out);

/* Names the return addresses of one process, each once. */
struct places {
	struct target *target;
	struct arena *arena;
	struct map known;
};

/* Up to `most` frames from the first of the program's own on, or all if it has none. */
MUST_USE struct err *places_resolve(struct places *places, const struct probe_stack *stack,
				    size_t most, struct debug_frames *frames_out);

/* Whether it is in code with source lines that is neither the system's nor a toolkit's. */
bool frame_is_own(const struct debug_frame *frame);

/* Whether it is in one of the preloaded libraries. */
bool frame_is_probe(const struct debug_frame *frame);

/* The position of the innermost frame of the program's own; the count if there is none. */
size_t frames_first_own(const struct debug_frames *frames);

/* "solve at heat.c:12", or "memcpy in libc.so.6". */
void frame_put(FILE *out, const struct debug_frame *frame);
json_t *frame_json(const struct debug_frame *frame);

/* A line for each, down to main. */
void frames_put(FILE *out, const char *indent, const struct debug_frames *frames);

/* What is selected, so that a command that looks around can leave it as it was. */
struct selection {
	struct target *target;
	struct gpu_focus focus;
	int thread;
	unsigned level;
};

MUST_USE struct err *selection_save(struct target *target, struct selection *selection_out);

/* For AUTO; does nothing with a zeroed one. */
void selection_restore(const struct selection *selection);

/* If the selected frame is a library's, selects the innermost of the program's own. */
MUST_USE struct err *select_own_frame(struct target *target, struct arena *arena,
				      struct debug_frame *frame_out, unsigned *old_level_out);
