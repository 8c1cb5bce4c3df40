/* Threads, frames and their code. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "debug/gdb/gdb.h"

const char *gdb_text(struct arena *arena, const json_t *tuple, const char *key)
{
	const char *text = mi_text(tuple, key);
	return text && *text ? arena_strdup(arena, text) : NULL;
}

struct debug_frame gdb_frame(struct arena *arena, const json_t *frame)
{
	return (struct debug_frame){
		.level = (unsigned)mi_number(frame, "level"),
		.address = mi_number(frame, "addr"),
		.function = mi_is(frame, "func", "??") ? NULL : gdb_text(arena, frame, "func"),
		.module = gdb_text(arena, frame, "from"),
		.file = gdb_text(arena, frame, "file"),
		.path = gdb_text(arena, frame, "fullname"),
		.line = (unsigned)mi_number(frame, "line"),
	};
}

struct err *gdb_threads(struct target *target, struct arena *arena,
			struct debug_threads *threads_out)
{
	AUTO(mi_release) json_t *result = NULL;
	TRY(channel_ask(gdb_channel(target), &result, "-thread-info"));
	const json_t *threads = json_object_get(result, "threads");
	TRY(LIST_ALLOC(arena, threads_out, json_array_size(threads)));
	for (size_t i = 0; i < json_array_size(threads); i++) {
		const json_t *thread = json_array_get(threads, i);
		/* "Thread 0x7f... (LWP 12)", "LWP 12" or "process 12" */
		const char *tid = strrchr(mi_text(thread, "target-id") ?: "", ' ');
		threads_out->items[threads_out->count++] = (struct debug_thread){
			.id = (int)mi_number(thread, "id"),
			.tid = tid ? (int)strtol(tid, NULL, 10) : 0,
			.name = gdb_text(arena, thread, "name"),
			.is_selected =
				mi_number(thread, "id") == mi_number(result, "current-thread-id"),
			.frame = gdb_frame(arena, json_object_get(thread, "frame")),
		};
	}
	return NULL;
}

struct err *gdb_select_thread(struct target *target, int id)
{
	return channel_ask(gdb_channel(target), NULL, "-thread-select %d", id);
}

struct err *gdb_frames(struct target *target, int id, unsigned most, struct arena *arena,
		       struct debug_frames *frames_out)
{
	AUTO(mi_release) json_t *result = NULL;
	char thread[32] = "";
	if (id)
		snprintf(thread, sizeof(thread), "--thread %d ", id);
	TRY(channel_ask(gdb_channel(target), &result, "-stack-list-frames %s0 %u", thread,
			MIN(MAX(most, 1) - 1, INT32_MAX)));
	const json_t *stack = json_object_get(result, "stack");
	TRY(LIST_ALLOC(arena, frames_out, json_array_size(stack)));
	for (size_t i = 0; i < json_array_size(stack); i++)
		frames_out->items[frames_out->count++] = gdb_frame(arena, json_array_get(stack, i));
	return NULL;
}

struct err *gdb_select_frame(struct target *target, unsigned level)
{
	return channel_ask(gdb_channel(target), NULL, "-stack-select-frame %u", level);
}

struct err *gdb_selected_frame(struct target *target, struct arena *arena,
			       struct debug_frame *frame_out)
{
	AUTO(mi_release) json_t *result = NULL;
	TRY(channel_ask(gdb_channel(target), &result, "-stack-info-frame"));
	*frame_out = gdb_frame(arena, json_object_get(result, "frame"));
	return NULL;
}

struct err *gdb_disassemble(struct target *target, uint64_t address, struct arena *arena,
			    struct debug_instructions *instructions_out)
{
	AUTO(mi_release) json_t *result = NULL;
	TRY(channel_ask(gdb_channel(target), &result, "-data-disassemble -a 0x%" PRIx64 " -- 4",
			address));
	/* Code with source comes in groups, one for each line. */
	json_t *groups = json_object_get(result, "asm_insns");
	size_t total = 0;
	for (size_t i = 0; i < json_array_size(groups); i++)
		total += 1 + json_array_size(
				     json_object_get(json_array_get(groups, i), "line_asm_insn"));
	TRY(LIST_ALLOC(arena, instructions_out, total));
	for (size_t i = 0; i < json_array_size(groups); i++) {
		const json_t *group = json_array_get(groups, i);
		const json_t *members = json_object_get(group, "line_asm_insn");
		const char *path = gdb_text(arena, group, "fullname");
		for (size_t k = 0; k < (members ? json_array_size(members) : 1); k++) {
			const json_t *member = members ? json_array_get(members, k) : group;
			instructions_out->items[instructions_out->count++] =
				(struct debug_instruction){
					.address = mi_number(member, "address"),
					.text = gdb_text(arena, member, "inst") ?: "",
					.function = gdb_text(arena, member, "func-name"),
					.path = path,
					.line = (unsigned)mi_number(group, "line"),
				};
		}
	}
	return NULL;
}
