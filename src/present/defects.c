#include "present/defects.h"

#include <inttypes.h>
#include <string.h>

#include "base/io.h"

static const char *const titles[][2] = {
	{ "out_of_bounds", "Access out of bounds" },
	{ "misaligned", "Misaligned access" },
	{ "use_after_free", "Use after free" },
	{ "invalid_free", "Invalid free" },
	{ "uninitialized", "Uninitialised read" },
	{ "leak", "Leak" },
	{ "host_access", "Host access to device memory" },
	{ "forbidden", "Access without permission" },
	{ "race", "Data race" },
	{ "divergent_barrier", "Divergent barrier" },
	{ "warp_mask", "Wrong warp mask" },
	{ "deadlock", "Deadlock" },
	{ "assertion", "Failed assertion" },
	{ "trap", "Trap" },
	{ "stack_overflow", "Stack overflow" },
	{ "bad_call", "Call through a bad pointer" },
	{ "failed_call", "Failed CUDA call" },
	{ "other", "Fault" },
	{ "unsupported", "Cannot emulate" },
};

static bool is_word(const char *text, size_t length, const char *word)
{
	return strncmp(text, word, length) == 0 && !word[length];
}

bool defect_is_bug_kind(const char *text, size_t length)
{
	for (size_t i = 0; i < COUNT_OF(titles); i++)
		if (is_word(text, length, titles[i][0]))
			return !is_word(text, length, "unsupported");
	return false;
}

static bool is_at(const struct defect_place *place, const char *where)
{
	char line[16];
	size_t length = strlen(where),
	       line_length = snprintf(line, sizeof(line), ":%u", place->line);
	if (length > line_length && strcmp(where + length - line_length, line) == 0)
		length -= line_length;
	if (!place->file || strlen(place->file) < length)
		return false;
	const char *end = place->file + strlen(place->file) - length;
	return is_word(where, length, end) && (end == place->file || end[-1] == '/');
}

bool defect_matches(const struct defect *defect, const char *pattern)
{
	size_t length = strcspn(pattern, "@");
	return is_word(pattern, length, defect->kind) &&
	       (!pattern[length] || is_at(&defect->actors[0].place, pattern + length + 1) ||
		is_at(&defect->actors[1].place, pattern + length + 1));
}

static const char *title_of(const struct defect *defect)
{
	for (size_t i = 0; i < COUNT_OF(titles); i++)
		if (strcmp(defect->kind, titles[i][0]) == 0)
			return titles[i][1];
	return "Fault";
}

bool defect_is_unsupported(const struct defect *defect)
{
	return strcmp(defect->kind, "unsupported") == 0;
}

static void print_place(FILE *out, const struct defect_place *place, uint32_t ptx_line)
{
	if (place->file) {
		fputs(" at ", out);
		text_put(out, io_base_name(place->file));
		fprintf(out, ":%u", place->line);
	} else if (ptx_line) {
		fprintf(out, " at line %u of the PTX", ptx_line);
	}
	if (place->function) {
		fputs(" in ", out);
		text_put_fitted(out, place->function, MIN(text_width(place->function), 80));
	}
}

static void print_actor(FILE *out, const struct defect_actor *actor, uint32_t bytes)
{
	if (actor->has_ids)
		fprintf(out, "     thread (%u,%u,%u) of block (%u,%u,%u) ", actor->thread[0],
			actor->thread[1], actor->thread[2], actor->block[0], actor->block[1],
			actor->block[2]);
	else
		fputs(actor->is_on_host ? "     the host " : "     a thread ", out);
	text_put(out, actor->verb);
	if (bytes)
		fprintf(out, " %s %s", text_count(bytes).text, text_plural(bytes, "byte", "bytes"));
	print_place(out, &actor->place, actor->ptx_line);
	fputc('\n', out);
}

static void print_memory(FILE *out, const struct defect *defect)
{
	int64_t offset = (int64_t)(defect->address - defect->region_start),
		size = (int64_t)defect->region_bytes;
	bool is_leak = strcmp(defect->kind, "leak") == 0;
	if (!defect->region) {
		if (defect->address || defect->access_bytes)
			fprintf(out, "     the address is 0x%" PRIx64 "%s\n", defect->address,
				strcmp(defect->kind, "out_of_bounds") == 0 ? ", in no allocation"
									   : "");
		return;
	}
	fputs("     ", out);
	if (!is_leak)
		fprintf(out, "offset %s%s%s ", offset < 0 ? "-" : "",
			text_count(offset < 0 ? -offset : offset).text,
			offset < 0				       ? ", before"
			: offset + MAX(defect->access_bytes, 1) > size ? ", past the end of"
								       : " of");
	if (defect->region_name) {
		text_put_fitted(out, defect->region_name, MIN(text_width(defect->region_name), 80));
		fprintf(out, ", which has %s %s%s", text_count(size).text,
			text_plural(size, "byte", "bytes"), is_leak ? ", is never freed" : "");
	} else {
		fprintf(out, "%s bytes of ", text_count(size).text);
		text_put(out, strcmp(defect->region, "variable") == 0 ? "local" : defect->region);
		fputs(is_leak ? " memory are never freed" : " memory", out);
	}
	if (defect->allocated.function && !is_leak) {
		fputs(", allocated", out);
		print_place(out, &defect->allocated, 0);
	}
	if (defect->freed.function) {
		fputs(", freed", out);
		print_place(out, &defect->freed, 0);
	}
	fputc('\n', out);
}

void defect_print(FILE *out, const struct defect *defect, size_t number)
{
	if (number)
		fprintf(out, "%3zu. ", number);
	fprintf(out, "%s%s%s", text_ink(out, INK_HOT), title_of(defect), text_ink(out, INK_PLAIN));
	if (defect->space && defect->kernel) {
		fputs(" in ", out);
		text_put(out, defect->space);
		fputs(" memory,", out);
	}
	if (defect->kernel) {
		fputs(" in kernel ", out);
		text_put_fitted(out, defect->kernel, MIN(text_width(defect->kernel), 100));
	}
	if (defect->count > 1 && !defect_is_unsupported(defect))
		fprintf(out, " (%s times)", text_count((int64_t)defect->count).text);
	if (defect->detail) {
		fputs(": ", out);
		text_put(out, defect->detail);
	}
	fputc('\n', out);
	for (size_t i = 0; i < COUNT_OF(defect->actors); i++)
		if (defect->actors[i].verb)
			print_actor(out, &defect->actors[i], i ? 0 : defect->access_bytes);
	if (defect->space)
		print_memory(out, defect);
}

static json_t *place_json(const struct defect_place *place)
{
	return json_pack("{so so so}", "function", text_json(place->function), "file",
			 text_json(place->file), "line", json_unless_zero(place->line));
}

static json_t *ids_json(const struct defect_actor *actor, const uint32_t *ids)
{
	return actor->has_ids ? json_pack("[III]", (json_int_t)ids[0], (json_int_t)ids[1],
					  (json_int_t)ids[2])
			      : json_null();
}

static json_t *actors_json(const struct defect *defect)
{
	json_t *array = json_array();
	for (const struct defect_actor *actor = defect->actors;
	     actor < defect->actors + COUNT_OF(defect->actors); actor++)
		if (actor->verb)
			json_push(&array,
				  json_pack("{so sb so so so so so so}", "action",
					    text_json(actor->verb), "on_host", actor->is_on_host,
					    "function", text_json(actor->place.function), "file",
					    text_json(actor->place.file), "line",
					    json_unless_zero(actor->place.line), "ptx_line",
					    json_unless_zero(actor->ptx_line), "block",
					    ids_json(actor, actor->block), "thread",
					    ids_json(actor, actor->thread)));
	return array;
}

static json_t *allocation_json(const struct defect *defect)
{
	if (!defect->region)
		return json_null();
	return json_pack(
		"{so so sI sI so so}", "kind", text_json(defect->region), "name",
		text_json(defect->region_name), "bytes", (json_int_t)defect->region_bytes, "offset",
		(json_int_t)(defect->address - defect->region_start), "allocated",
		defect->allocated.function ? place_json(&defect->allocated) : json_null(), "freed",
		defect->freed.function ? place_json(&defect->freed) : json_null());
}

json_t *defects_json(const struct defects *defects)
{
	json_t *array = json_array();
	VEC_FOR(defect, &defects->found) {
		const struct defect_place *place = &defect->actors[0].place;
		json_push(&array,
			  json_pack("{so ss so so so so so sI so so so so}", "kind",
				    text_json(defect->kind), "title", title_of(defect), "detail",
				    text_json(defect->detail), "kernel", text_json(defect->kernel),
				    "function", text_json(place->function), "file",
				    text_json(place->file), "line", json_unless_zero(place->line),
				    "count", (json_int_t)defect->count, "space",
				    text_json(defect->space), "bytes",
				    json_unless_zero(defect->access_bytes), "threads",
				    actors_json(defect), "allocation", allocation_json(defect)));
	}
	return array;
}
