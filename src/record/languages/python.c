#include "record/languages/python.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/mem.h"
#include "format/ring_python.h"

enum {
	CONTEXT_LINES = 1,
	/* A function's whole text is kept once it has been in this many stacks, unless huge. */
	WHOLE_MIN_USES = 5,
	WHOLE_MAX_LINES = 400,
	MAX_LINE = INT32_MAX,
};

struct function {
	struct image *file;
	uint32_t name, first_line, last_line;
	uint64_t uses;
};

struct place {
	uint32_t function, line;
	int64_t row;
};

/* Pools and maps number the items of the vectors from 1. */
struct python {
	struct arena arena;
	struct pool names, paths, function_keys;
	VEC(struct image *) files;
	VEC(struct function) functions;
	struct map place_numbers;
	VEC(struct place) places;
};

void python_free(struct python *python)
{
	if (!python)
		return;
	arena_deinit(&python->arena);
	pool_deinit(&python->names);
	pool_deinit(&python->paths);
	pool_deinit(&python->function_keys);
	vec_deinit(&python->files);
	vec_deinit(&python->functions);
	map_deinit(&python->place_numbers);
	vec_deinit(&python->places);
	mem_free(python);
}

/* Names such as "<string>" stand for no file. */
static void make_absolute(int pid, const char *name, char *path_out)
{
	char link[32];
	snprintf(link, sizeof(link), "/proc/%d/cwd", pid);
	bool is_relative = name[0] && name[0] != '/' && name[0] != '<';
	ssize_t length = is_relative ? readlink(link, path_out, PATH_MAX / 2) : -1;
	if (length > 0)
		path_out[length++] = '/';
	length = MAX(length, 0);
	snprintf(path_out + length, PATH_MAX - length, "%s", name);
}

/* A process whose libraries were found under another root has its source there too. */
static const char *root_of(const struct address_space *space)
{
	VEC_FOR(mapping, space)
		if (mapping->image->root[0])
			return mapping->image->root;
	return "";
}

static struct err *find_file(struct python *python, const char *path,
			     const struct address_space *space, uint32_t *number_out)
{
	TRY(pool_intern(&python->paths, path, strlen(path), number_out));
	if (*number_out <= python->files.count)
		return NULL;
	struct image *file = arena_alloc(&python->arena, 1, sizeof(*file));
	if (!file)
		return err_no_memory();
	/* Counting down keeps the number apart from those of the mapped files. */
	*file = (struct image){ .number = -*number_out,
				.kind = MODULE_PYTHON,
				.path = pool_get(&python->paths, *number_out),
				.root = root_of(space),
				.fd = -1 };
	return vec_push(&python->files, file);
}

static struct err *find_place(struct python *python, const struct message_python_frame *message,
			      const char *name, uint32_t file, uint64_t *number_out)
{
	uint32_t key[] = { 0, file, message->first_line }, function;
	TRY(pool_intern(&python->names, name, strlen(name), &key[0]));
	TRY(pool_intern(&python->function_keys, key, sizeof(key), &function));
	if (function > python->functions.count)
		TRY(vec_push(&python->functions,
			     (struct function){ python->files.items[file - 1], key[0],
						message->first_line, message->last_line, 0 }));
	uint64_t pair = map_key_pair(function, message->line);
	if ((*number_out = map_get(&python->place_numbers, pair)))
		return NULL;
	TRY(vec_push(&python->places, (struct place){ function, message->line, 0 }));
	*number_out = python->places.count;
	return map_put(&python->place_numbers, pair, *number_out);
}

uint64_t python_describe(struct run *run, const struct process *process,
			 const struct address_space *space, struct cursor payload,
			 uint32_t *slot_out)
{
	struct message_python_frame message;
	cursor_read(&payload, sizeof(message), &message);
	const char *name = cursor_text(&payload), *file_name = cursor_text(&payload);
	if (payload.failed || message.slot >= PYTHON_SLOTS || message.line > MAX_LINE ||
	    message.first_line > MAX_LINE || message.last_line > MAX_LINE || sink_failed(run->sink))
		return 0;
	if (!run->python && !(run->python = mem_alloc(1, sizeof(*run->python)))) {
		run_check(run, err_no_memory());
		return 0;
	}
	char path[PATH_MAX];
	make_absolute(process->pid, file_name, path);
	uint32_t file = 0;
	uint64_t number = 0;
	if (!run_check(run, find_file(run->python, path, space, &file)) ||
	    !run_check(run, find_place(run->python, &message, *name ? name : "<no name>", file,
				       &number)))
		return 0;
	*slot_out = message.slot;
	return python_tagged(number);
}

static void want_source(struct run *run, const struct place *place, struct function *function)
{
	uint32_t first = function->first_line, last = function->last_line;
	if (!place->row) {
		symbolizer_request_lines(run->symbolizer, function->file, first, first);
		symbolizer_request_lines(run->symbolizer, function->file,
					 place->line - MIN(place->line, CONTEXT_LINES),
					 place->line + CONTEXT_LINES);
	}
	if (++function->uses == WHOLE_MIN_USES && last - first < WHOLE_MAX_LINES &&
	    strcmp(pool_get(&run->python->names, function->name), "<module>") != 0)
		symbolizer_request_lines(run->symbolizer, function->file, first, last);
}

int64_t python_frame_id(struct run *run, uint64_t word)
{
	struct python *python = run->python;
	uint64_t index = word - python_tagged(1);
	if (!python || index >= python->places.count)
		return 0;
	struct place *place = &python->places.items[index];
	struct function *function = &python->functions.items[place->function - 1];
	want_source(run, place, function);
	struct writer *writer = run->writer;
	if (writer_is_current(writer, place->row))
		return place->row;

	struct function_row row = { .line = function->first_line, .flags = FUNCTION_PYTHON };
	row.name = writer_text(writer, pool_get(&python->names, function->name));
	row.module = image_module(function->file, writer);
	row.file = writer_text(writer, function->file->path);
	struct frame_row frame = { .module = row.module, .line = place->line };
	frame.function = writer_intern(writer, TABLE_FUNCTIONS, &row);
	return place->row = writer_intern(writer, TABLE_FRAMES, &frame);
}
