/* gdb's `x`, `printf`, `list` and `disassemble`, for a thread of the emulated GPU. */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/io.h"
#include "debug/emulated/sitting.h"
#include "present/text.h"

enum {
	MAX_EXAMINED = 1 << 20,
	LISTED_LINES = 10,
	MAX_SOURCE_BYTES = 1 << 28,
	MAX_WIDTH_DIGITS = 4
};

static void print_instruction(struct command_line *line, struct spot spot)
{
	const struct device_frame *frame = line->view.frame;
	bool is_here = frame && spot_address(frame->spot) == spot_address(spot);
	fprintf(line->out, "%s 0x%016" PRIx64 " <+%" PRIu64 ">:\t", is_here ? "=>" : "  ",
		spot_address(spot), spot_address(spot) - spot_address(spot_in(spot.function, 0)));
	text_put(line->out, stacks_instruction_text(line->view.arena, spot));
	fputc('\n', line->out);
}

static struct err *examine_code(struct command_line *line, uint64_t *address, int64_t count)
{
	for (; count; count--) {
		struct spot spot = code_spot_at(&line->self->device.code, *address);
		if (!spot.function)
			return err_new(ERR_NOT_FOUND, "No GPU code is at address 0x%" PRIx64,
				       *address);
		print_instruction(line, spot);
		*address = spot_address(spot_in(spot.function, spot.instruction + 1));
	}
	return NULL;
}

static const struct type *examined_type(char format, char size)
{
	if (format == 'f' && strchr("wg", size))
		return size == 'w' ? &type_float : &type_double;
	return size == 'b'   ? &type_char
	       : size == 'h' ? type_builtin("short")
	       : size == 'w' ? &type_int
			     : &type_long;
}

static struct err *examine_data(struct command_line *line, uint64_t *address, int64_t count)
{
	struct viewpoint *view = &line->view;
	struct print_options options = looking_options(line->self);
	const struct type *type = examined_type(line->format, line->size);
	int64_t each_line = line->format == 's'	    ? 1
			    : type->size_bytes == 8 ? 2
			    : type->size_bytes == 4 ? 4
						    : 8;
	options.format = line->format == 'f' && type->kind != TYPE_FLOAT ? 'd' : line->format;
	options.is_padded = true;
	for (int64_t i = 0; i < count; i++) {
		struct value value = value_at(type, *address, PTX_GENERIC);
		if (i % each_line == 0)
			fprintf(line->out, "%s0x%" PRIx64 ":", i ? "\n" : "",
				*address - line->self->examined.window);
		if (!value_bytes(view, &value))
			break;
		fputc('\t', line->out);
		if (line->format == 's') {
			*address += value_print_string(line->out, view, *address, options);
		} else {
			value_print(line->out, view, value, options);
			*address += type->size_bytes;
		}
	}
	fputc('\n', line->out);
	return TAKE(view->err);
}

struct err *console_examine(struct command_line *line)
{
	struct viewpoint *view = &line->view;
	__auto_type last = &line->self->examined;
	uint64_t element_bytes = 0;
	if (*line->rest) {
		struct value value = value_decayed(view, value_evaluate(view, line->rest, NULL));
		const struct type *plain = type_plain(value.type);
		last->address = value_pointer(view, value);
		last->window = last->address - value_integer(view, value);
		if (plain->kind == TYPE_POINTER && type_plain(plain->target)->kind == TYPE_FLOAT)
			element_bytes = type_size(plain->target);
	}
	TRY(TAKE(view->err));
	line->format = line->format ?: last->format ?: 'x';
	if (!line->size && line->format == 'f')
		line->size = element_bytes	 ? (element_bytes == 4 ? 'w' : 'g')
			     : last->size == 'w' ? 'w'
						 : 'g';
	else if (!line->size || line->format == 's')
		line->size = strchr("cs", line->format) ? 'b' : line->format == 'a' ? 'g' : last->size ?: 'w';
	last->format = line->format;
	last->size = line->size;
	int64_t count = line->count ?: 1;
	if (count < -MAX_EXAMINED || count > MAX_EXAMINED)
		return err_new(ERR_NOT_FOUND, "at most %d items can be examined at once",
			       MAX_EXAMINED);
	if (count < 0 && !strchr("si", line->format))
		last->address += count * examined_type(line->format, line->size)->size_bytes;
	return (line->format == 'i' ? examine_code : examine_data)(line, &last->address,
								   llabs(count));
}

/* NOLINTBEGIN(clang-diagnostic-format-nonliteral): `spec` is made of checked parts */
static void print_converted(FILE *out, struct viewpoint *view, char *spec, bool is_long,
			    char letter, struct value value)
{
	char *end = strchr(spec, '\0');
	if (letter == 's') {
		char text[4096] = "";
		uint64_t address = value_pointer(view, value);
		for (size_t i = 0; i + 1 < sizeof(text) &&
				   (text[i] = (char)value_integer(
					    view, value_at(&type_char, address + i, PTX_GENERIC)));)
			i++;
		*end = letter;
		fprintf(out, spec, text);
	} else if (letter == 'p') {
		fprintf(out, "0x%" PRIx64, value_integer(view, value));
	} else if (strchr("aAeEfFgG", letter)) {
		*end = letter;
		fprintf(out, spec, value_real(view, value));
	} else if (is_long && letter != 'c') {
		*end++ = 'l';
		*end = letter;
		fprintf(out, spec, (long)value_integer(view, value));
	} else {
		*end = letter;
		fprintf(out, spec, (int)value_integer(view, value));
	}
}
/* NOLINTEND(clang-diagnostic-format-nonliteral) */

/* Takes what follows a percent sign from `*at`, and its value from `*arguments`. */
static void convert(FILE *out, struct viewpoint *view, const char **at, const char **arguments)
{
	const char *start = *at, *end = start + strspn(start, "-+ #0");
	size_t width = strspn(end, "0123456789");
	end += width;
	size_t precision = *end == '.' ? 1 + strspn(end + 1, "0123456789") : 0;
	end += precision;
	size_t modifiers = strspn(end, "hlLzjt");
	char spec[32] = "%", letter = end[modifiers];
	if (!letter || !strchr("diouxXcspaAeEfFgG", letter) || end - start > 20 ||
	    MAX(width, precision) > MAX_WIDTH_DIGITS) {
		value_fail(view, "Unrecognized format specifier in printf.");
		return;
	}
	if (**arguments != ',') {
		value_fail(view, "Bad format string, missing arguments.");
		return;
	}
	memcpy(spec + 1, start, end - start);
	*at = end + modifiers + 1;
	print_converted(out, view, spec, modifiers && *end != 'h', letter,
			value_evaluate(view, *arguments + 1, arguments));
}

struct err *console_printf(struct command_line *line)
{
	struct viewpoint *view = &line->view;
	const char *at = line->rest, *end = at + (*at == '"');
	while (*end && *end != '"')
		end += 1 + (end[0] == '\\' && end[1]);
	struct text_stream stream;
	if (*at++ != '"' || !*end)
		return err_new(ERR_NOT_FOUND, "Bad format string");
	if (!text_stream_open(&stream))
		return err_no_memory();
	const char *arguments = end + 1 + strspn(end + 1, " \t");
	while (at < end && !view->err) {
		char first = *at++;
		if (first == '%' && *at != '%')
			convert(stream.out, view, &at, &arguments);
		else
			fputc(first == '\\'  ? value_unescape(&at)
			      : first == '%' ? *at++
					     : first,
			      stream.out);
	}
	const char *text = text_stream_close(&stream, view->arena);
	if (*arguments)
		value_fail(view, "Wrong number of arguments for specified format-string");
	TRY(TAKE(view->err));
	fputs(text, line->out);
	return NULL;
}

struct err *source_print(struct command_line *line, const char *path, uint32_t first,
			 uint32_t count, uint32_t *shown_out)
{
	AUTO(vec_deinit) struct bytes source = { 0 };
	TRY(io_load(stacks_source_path(line->self, line->view.arena, path) ?: path,
		    MAX_SOURCE_BYTES, &source));
	char *rest = (char *)source.items;
	rest += strncmp(rest, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
	uint32_t number = 0;
	for (*shown_out = 0; rest && *rest && *shown_out < count;) {
		char *text = strsep(&rest, "\n");
		if (++number < first)
			continue;
		text[strcspn(text, "\r")] = '\0';
		fprintf(line->out, "%u", number);
		while (text) {
			fputc('\t', line->out);
			text_put(line->out, strsep(&text, "\t"));
		}
		fputc('\n', line->out);
		++*shown_out;
	}
	return *shown_out
		       ? NULL
		       : err_new(ERR_NOT_FOUND, "Line number %u out of range; \"%s\" has %u lines.",
				 first, io_base_name(path), number);
}

/* The first spot of a place; none if the GPU has no code there. */
static struct err *find_spot(struct command_line *line, struct spot *spot_out)
{
	AUTO(vec_deinit) struct spots spots = { 0 };
	TRY(code_find(&line->self->device.code, line->rest, &spots));
	*spot_out = spots.count ? spots.items[0] : (struct spot){ 0 };
	return NULL;
}

static struct err *leave_to_gdb(struct command_line *line, const char *command)
{
	const char *text = arena_printf(line->view.arena, "%s %s", command, line->rest);
	return text ? TARGET(line->self->host, console, text, line->out) : err_no_memory();
}

static uint32_t first_around(uint32_t number)
{
	return number > LISTED_LINES / 2 ? number - LISTED_LINES / 2 : 1;
}

struct err *console_list(struct command_line *line)
{
	__auto_type listed = &line->self->listed;
	const char *path = listed->path ?: line->view.frame->path;
	uint32_t first = listed->path ? listed->next_line : first_around(line->view.frame->line),
		 count = LISTED_LINES;
	char *end;
	if (strcmp(line->rest, "-") == 0) {
		uint32_t past = listed->path ? listed->first_line : first;
		count = MIN(past - 1, LISTED_LINES);
		first = past - count;
		if (!count)
			return err_new(ERR_NOT_FOUND, "Already at the start of the file.");
	} else if (isdigit((unsigned char)*line->rest)) {
		first = strtoul(line->rest, &end, 10);
		uint32_t last = *end == ',' ? strtoul(end + 1, NULL, 10) : 0;
		count = last >= first && last ? last - first + 1 : count;
		first = *end == ',' ? MAX(first, 1) : first_around(first);
	} else if (*line->rest) {
		struct spot spot;
		TRY(find_spot(line, &spot));
		if (!spot.function || !spot_location(spot))
			return leave_to_gdb(line, "list");
		path = ptx_file(spot.function->module->ptx, spot_location(spot)->file);
		first = first_around(spot_location(spot)->line);
	}
	if (!path)
		return err_new(ERR_NOT_FOUND, "The kernel has no source lines; " CODE_REMEDY ".");
	TRY(source_print(line, path, first, count, &count));
	listed->path = path;
	listed->first_line = first;
	listed->next_line = first + count;
	return NULL;
}

struct err *console_disassemble(struct command_line *line)
{
	struct spot spot = line->view.frame->spot;
	if (*line->rest && strcmp(line->rest, "$pc") != 0)
		TRY(find_spot(line, &spot));
	if (!spot.function)
		return leave_to_gdb(line, "disassemble");
	fputs("Dump of assembler code for function ", line->out);
	text_put(line->out, spot.function->name);
	fputs(":\n", line->out);
	for (spot.instruction = 0; spot.instruction < spot.function->ptx->instructions.count;
	     spot.instruction++)
		print_instruction(line, spot);
	fputs("End of assembler dump.\n", line->out);
	return NULL;
}
