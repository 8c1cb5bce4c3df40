#include "debug/parallel/peek.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/io.h"
#include "base/str.h"
#include "debug/parallel/draft.h"
#include "present/json.h"

struct err *peek_console(struct target *target, const char *line, struct arena *arena,
			 const char **text_out)
{
	AUTO(draft_deinit) struct draft draft = { 0 };
	TRY(draft_open(&draft));
	TRY(TARGET(target, console, line, draft.out));
	return draft_keep(&draft, arena, text_out);
}

struct err *peek_number(struct target *target, const char *expression, int64_t *number_out)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	struct debug_value value;
	TRY(TARGET(target, evaluate, expression, &arena, &value));
	/* A pointer may come after its type, and a reference after its address. */
	const char *text = value.text ? value.text : "", *address = strstr(text, "0x");
	const char *referred = *text == '@' ? strstr(text, ": ") : NULL;
	text = referred ? referred + 2 : address ? address : text;
	char *end = NULL;
	int64_t number = (int64_t)strtoull(text, &end, 0);
	if (end == text || (*end && *end != ' '))
		return err_new(ERR_NOT_FOUND, "%s is not a whole number", expression);
	*number_out = number;
	return NULL;
}

struct err *peek_memory(struct target *target, uint64_t address, size_t size_bytes, void *bytes_out)
{
	char text[24];
	snprintf(text, sizeof(text), "%" PRIu64, address);
	return size_bytes ? TARGET(target, read_memory, text, size_bytes, bytes_out) : NULL;
}

static bool read_symbol(struct target *target, const char *address, size_t size_bytes,
			void *bytes_out)
{
	AUTO(err_release)
	struct err *err = TARGET(target, read_memory, address, size_bytes, bytes_out);
	return !err;
}

bool peek_probe(struct target *target, struct probe *probe_out)
{
	return read_symbol(target, "&warpline_probe", sizeof(*probe_out), probe_out);
}

bool peek_heap_probe(struct target *target, struct heap_probe *probe_out)
{
	return read_symbol(target, "&warpline_heap_probe", sizeof(*probe_out), probe_out) &&
	       probe_out->sites.address && probe_out->page_bytes;
}

struct err *peek_rows(struct target *target, const struct probe_table *table, size_t most,
		      size_t row_bytes, struct arena *arena, void **rows_out, size_t *count_out)
{
	if (table->count > most)
		return err_new(ERR_MALFORMED, "the program has overwritten the debugger's tables");
	void *rows = arena_alloc(arena, table->count + 1, row_bytes);
	if (!rows)
		return err_no_memory();
	TRY(peek_memory(target, table->address, table->count * row_bytes, rows));
	*rows_out = rows;
	*count_out = table->count;
	return NULL;
}

bool frame_is_own(const struct debug_frame *frame)
{
	static const char *const parts[] = { "/usr/include/",	"/usr/lib",
					     "/usr/src/",	"/include/c++/",
					     "/include/crt/",	"/debuginfod_client/",
					     "/rustc/",		".cudafe1.stub.c",
					     "-linux/include/", "/cuda_runtime.h",
					     "/sysdeps/",	"/build/glibc-",
					     "/libsanitizer/",	"/libstdc++-v3/",
					     "/libgomp/",	"/libgfortran/" };
	/* A distribution's debug information has relative paths, to sources that are not there. */
	if (!frame->line || !frame->path || *frame->path != '/')
		return false;
	for (size_t i = 0; i < COUNT_OF(parts); i++)
		if (strstr(frame->path, parts[i]))
			return false;
	return !frame->function || !str_starts(frame->function, "__device_stub__");
}

bool frame_is_probe(const struct debug_frame *frame)
{
	return frame->module && strstr(frame->module, "/libwarpline-debug");
}

size_t frames_first_own(const struct debug_frames *frames)
{
	size_t first = 0;
	while (first < frames->count && !frame_is_own(&frames->items[first]))
		first++;
	return first;
}

/* A breakpoint is how every engine says where an address is. This one is never inserted. */
static struct err *resolve(struct places *places, uint64_t address, struct debug_frame *frame)
{
	char place[32];
	snprintf(place, sizeof(place), "*%" PRIu64, address - 1);
	struct break_request request = { BREAK_CODE, place, .is_disabled = true };
	struct break_site site;
	AUTO(err_release)
	struct err *err = TARGET(places->target, add_breakpoint, &request, places->arena, &site);
	if (err)
		return err_code(err) == ERR_NO_MEMORY ? TAKE(err) : NULL;
	*frame = site.frame;
	const char *name = frame->function, *end = name ? strrchr(name, ')') : NULL;
	/* Unlike a frame's, its function has the types of the parameters. */
	for (int depth = 0; end && end > name; end--)
		if (!(depth += (*end == ')') - (*end == '('))) {
			frame->function = arena_copy(places->arena, name, end - name);
			break;
		}
	return TARGET(places->target, remove_breakpoint, site.id);
}

struct err *places_resolve(struct places *places, const struct probe_stack *stack, size_t most,
			   struct debug_frames *frames_out)
{
	struct debug_frames frames = {
		arena_alloc(places->arena, PROBE_FRAMES, sizeof(*frames.items)), 0
	};
	if (!frames.items)
		return err_no_memory();
	bool has_own = false;
	for (size_t i = 0;
	     i < PROBE_FRAMES && stack->returns[i] && (!has_own || frames.count < most); i++) {
		struct debug_frame *frame = map_get_pointer(&places->known, stack->returns[i]);
		if (!frame) {
			if (!(frame = arena_alloc(places->arena, 1, sizeof(*frame))))
				return err_no_memory();
			TRY(resolve(places, stack->returns[i], frame));
			TRY(map_put_pointer(&places->known, stack->returns[i], frame));
		}
		if (!has_own && (has_own = frame_is_own(frame)))
			frames.count = 0;
		frames.items[frames.count++] = *frame;
		if (frame->function && strcmp(frame->function, "main") == 0)
			break;
	}
	*frames_out = frames;
	return NULL;
}

void frame_put(FILE *out, const struct debug_frame *frame)
{
	text_put(out, frame->function ? frame->function : "??");
	if (frame->line && frame->file) {
		fputs(" at ", out);
		text_put(out, io_base_name(frame->file));
		fprintf(out, ":%u", frame->line);
	} else if (frame->module) {
		fputs(" in ", out);
		text_put(out, io_base_name(frame->module));
	}
}

json_t *frame_json(const struct debug_frame *frame)
{
	return json_pack("{so so so so}", "function", text_json(frame->function), "file",
			 text_json(frame->path ? frame->path : frame->file), "line",
			 json_unless_zero(frame->line), "module", text_json(frame->module));
}

void frames_put(FILE *out, const char *indent, const struct debug_frames *frames)
{
	size_t count = frames->count;
	while (count && !frame_is_own(&frames->items[count - 1]))
		count--;
	for (size_t i = 0; i < (count ? count : frames->count); i++) {
		fputs(indent, out);
		frame_put(out, &frames->items[i]);
		fputc('\n', out);
	}
}

struct err *selection_save(struct target *target, struct selection *selection_out)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	struct selection selection = { .target = target };
	struct debug_frame frame;
	struct debug_threads threads = { 0 };
	TRY(TARGET(target, gpu_focus, &selection.focus));
	TRY(TARGET(target, selected_frame, &arena, &frame));
	selection.level = frame.level;
	if (!selection.focus.is_set)
		TRY(TARGET(target, threads, &arena, &threads));
	for (size_t i = 0; i < threads.count; i++)
		if (threads.items[i].is_selected)
			selection.thread = threads.items[i].id;
	*selection_out = selection;
	return NULL;
}

void selection_restore(const struct selection *selection)
{
	if (!selection->target)
		return;
	err_free(selection->focus.is_set
			 ? TARGET(selection->target, set_gpu_focus, &selection->focus)
			 : TARGET(selection->target, select_thread, selection->thread));
	err_free(TARGET(selection->target, select_frame, selection->level));
}

struct err *select_own_frame(struct target *target, struct arena *arena,
			     struct debug_frame *frame_out, unsigned *old_level_out)
{
	enum { DEEPEST = 128 };
	TRY(TARGET(target, selected_frame, arena, frame_out));
	*old_level_out = frame_out->level;
	if (frame_is_own(frame_out))
		return NULL;
	struct debug_frames frames;
	TRY(TARGET(target, frames, 0, DEEPEST, arena, &frames));
	size_t first = frames_first_own(&frames);
	if (first == frames.count)
		return NULL;
	*frame_out = frames.items[first];
	return TARGET(target, select_frame, frame_out->level);
}
