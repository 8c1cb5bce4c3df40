/* gdb's everyday commands, for a thread of the emulated GPU. All others go to gdb. */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/io.h"
#include "base/str.h"
#include "debug/emulated/sitting.h"
#include "present/text.h"

static const char *skip_blanks(const char *text)
{
	return text + strspn(text, " \t");
}

/* gdb hands out the number, so that the two count together. Only a number means anything to it. */
static struct err *remember(struct command_line *line, struct value value)
{
	struct emulated *self = line->self;
	struct viewpoint *view = &line->view;
	enum type_kind kind = type_plain(value.type)->kind;
	const char *stand_in = "$_device_value";
	if (value.bytes && value_is_real(value))
		stand_in = arena_printf(view->arena, "%a", value_real(view, value));
	else if (value.bytes && kind >= TYPE_BOOL && kind <= TYPE_POINTER)
		stand_in = arena_printf(view->arena, "%" PRId64, value_integer(view, value));
	if (!stand_in || strpbrk(stand_in, "n"))
		stand_in = "$_device_value";
	struct text_stream stream;
	const char *command = arena_printf(view->arena, "print 0, %s", stand_in);
	if (!command || !text_stream_open(&stream))
		return err_no_memory();
	struct err *err = TARGET(self->host, console, command, stream.out);
	const char *answer = text_stream_close(&stream, view->arena);
	TRY(err);
	self->last_value = strtoull(answer + (*answer == '$'), NULL, 10);
	return map_put_pointer(&self->history, self->last_value,
			       arena_copy(view->arena, &value, sizeof(value)));
}

static struct err *evaluate_fully(struct command_line *line, struct value *value_out)
{
	*value_out = value_evaluate(&line->view, *line->rest ? line->rest : "$", NULL);
	if (value_out->place != VALUE_OPTIMIZED_OUT)
		value_bytes(&line->view, value_out);
	return TAKE(line->view.err);
}

static struct err *show(struct command_line *line, bool is_numbered)
{
	if (line->size || line->count > 1)
		return err_new(ERR_NOT_FOUND, "%s in \"print\" command.",
			       line->size ? "Size letters are meaningless"
					  : "Item count other than 1 is meaningless");
	if (line->format == 'i')
		return err_new(ERR_NOT_FOUND,
			       "Format letter \"i\" is meaningless in \"print\" command.");
	struct value value;
	struct print_options options = looking_options(line->self);
	options.format = line->format;
	options.names_pointer = true;
	if (is_numbered)
		line->view.arena = &line->self->history_arena;
	TRY(evaluate_fully(line, &value));
	if (is_numbered) {
		struct value kept = value;
		kept.place = value.place == VALUE_IN_REGISTER ? VALUE_COMPUTED : value.place;
		TRY(remember(line, kept));
		fprintf(line->out, "$%" PRIu64 " = ", line->self->last_value);
	}
	value_print(line->out, &line->view, value, options);
	fputs(is_numbered ? "\n" : "", line->out);
	return NULL;
}

static struct err *print(struct command_line *line)
{
	return show(line, true);
}

static struct err *output(struct command_line *line)
{
	return show(line, false);
}

static struct err *assign(struct command_line *line)
{
	struct viewpoint *view = &line->view;
	const char *name = line->rest;
	size_t length = strcspn(name, " \t=");
	const char *sign = skip_blanks(name + length);
	const char *own = arena_printf(view->arena, "%%%.*s", (int)length - 1, name + 1);
	bool is_convenience =
		*name == '$' && sign[0] == '=' && sign[1] != '=' && own &&
		!(view->frame && function_register(view->frame->spot.function, own) >= 0);
	struct value value = value_evaluate(view, is_convenience ? sign + 1 : name, NULL);
	if (!is_convenience)
		return TAKE(view->err);
	const char *command = value_is_real(value)
				      ? arena_printf(view->arena, "set var %.*s = %a", (int)length,
						     name, value_real(view, value))
				      : arena_printf(view->arena, "set var %.*s = %" PRId64,
						     (int)length, name, value_integer(view, value));
	TRY(TAKE(view->err));
	return command ? TARGET(line->self->host, console, command, line->out) : err_no_memory();
}

static struct err *show_type(struct command_line *line, bool is_full)
{
	line->view.untaken = 1;
	struct value value = { .type = value_parse_type(&line->view, line->rest) };
	if (!value.type)
		value = value_evaluate(&line->view, line->rest, NULL);
	else if (value.type->kind == TYPE_TYPEDEF)
		value.type = value.type->target;
	TRY(TAKE(line->view.err));
	fputs("type = ", line->out);
	if (is_full)
		type_print_fully(line->out, value.type, value_storage(value));
	else
		type_print(line->out, value.type, value_storage(value), "");
	fputc('\n', line->out);
	return NULL;
}

static struct err *whatis(struct command_line *line)
{
	return show_type(line, false);
}

static struct err *ptype(struct command_line *line)
{
	return show_type(line, true);
}

static struct err *list_variables(struct command_line *line, const struct device_frame *frame,
				  bool wants_arguments, int indent)
{
	struct debug_values values;
	looking_options(line->self);
	TRY(looking_list(line->self, frame, wants_arguments, !wants_arguments, false,
			 line->view.arena, &values));
	for (size_t i = 0; i < values.count; i++) {
		fprintf(line->out, "%*s", indent, "");
		text_put(line->out, values.items[i].name);
		fprintf(line->out, " = %s\n", values.items[i].text);
	}
	if (!frame->scope)
		fputs("No symbol table info available; " CODE_REMEDY ".\n", line->out);
	else if (!values.count)
		fputs(wants_arguments ? "No arguments.\n" : "No locals.\n", line->out);
	return NULL;
}

static struct err *info_locals(struct command_line *line)
{
	return list_variables(line, line->view.frame, false, 0);
}

static struct err *info_arguments(struct command_line *line)
{
	return list_variables(line, line->view.frame, true, 0);
}

static struct err *print_register(struct command_line *line, const char *name, size_t length)
{
	struct viewpoint *view = &line->view;
	const char *expression = arena_printf(view->arena, "$%.*s", (int)length, name);
	view->recall = NULL;
	struct value value = value_evaluate(view, expression ?: "", NULL);
	const uint8_t *bytes = value_bytes(view, &value);
	if (!bytes)
		return err_new(ERR_NOT_FOUND, "Invalid register `%.*s'", (int)length, name);
	uint64_t bits = 0;
	memcpy(&bits, bytes, MIN(type_size(value.type), sizeof(bits)));
	fprintf(line->out, "%-14s 0x%-17" PRIx64 " %s\n", expression + 1, bits,
		value_text(view, value, (struct print_options){ 0 }));
	return NULL;
}

static struct err *info_registers(struct command_line *line)
{
	struct debug_values all = { 0 };
	if (!*line->rest)
		TRY(looking_registers(&line->self->target, line->view.arena, &all));
	for (size_t i = 0; i < all.count; i++) {
		err_free(print_register(line, all.items[i].name, strlen(all.items[i].name)));
		err_free(TAKE(line->view.err));
	}
	for (const char *at = line->rest; *at; at = skip_blanks(at + strcspn(at, " \t"))) {
		at += *at == '$' || *at == '%';
		TRY(print_register(line, at, strcspn(at, " \t")));
	}
	return NULL;
}

static struct err *print_frame(struct command_line *line, size_t level)
{
	struct emulated *self = line->self;
	const struct device_frame *frame = &self->stack.items[level];
	const uint32_t *grid = self->device.launch.grid, *block = self->device.launch.block;
	FILE *out = line->out;
	struct debug_values arguments;
	TRY(looking_list(self, frame, true, false, true, line->view.arena, &arguments));
	fprintf(out, "#%-2zu ", level);
	if (level ? !frame[-1].is_inlined : !spot_starts_row(frame->spot))
		fprintf(out, "0x%016" PRIx64 " in ", spot_address(frame->spot));
	text_put(out, frame->name);
	if (level + 1 == self->stack.count)
		fprintf(out, "<<<(%u,%u,%u),(%u,%u,%u)>>>", grid[0], grid[1], grid[2], block[0],
			block[1], block[2]);
	fputs(" (", out);
	for (size_t i = 0; i < arguments.count; i++) {
		fputs(i ? ", " : "", out);
		text_put(out, arguments.items[i].name);
		fprintf(out, "=%s", arguments.items[i].text);
	}
	fputc(')', out);
	if (frame->path) {
		fputs(" at ", out);
		text_put(out, io_base_name(frame->path));
		fprintf(out, ":%u", frame->line);
	}
	fputc('\n', out);
	return NULL;
}

static struct err *read_count(struct command_line *line, int64_t otherwise, int64_t *count_out)
{
	*count_out = *line->rest ? (int)value_integer(&line->view,
						      value_evaluate(&line->view, line->rest, NULL))
				 : otherwise;
	return TAKE(line->view.err);
}

static struct err *backtrace(struct command_line *line)
{
	const char *word = line->rest + (*line->rest == '-');
	bool is_full = str_starts(word, "full");
	int64_t total = (int64_t)line->self->stack.count, count;
	line->rest = is_full ? skip_blanks(word + 4) : line->rest;
	TRY(read_count(line, total, &count));
	for (int64_t i = count < 0 ? MAX(total + count, 0) : 0;
	     i < (count < 0 ? total : MIN(count, total)); i++) {
		TRY(print_frame(line, i));
		if (is_full)
			TRY(list_variables(line, &line->self->stack.items[i], false, 8));
	}
	if (count >= 0 && count < total)
		fputs("(More stack frames follow...)\n", line->out);
	return NULL;
}

static struct err *go_to_frame(struct command_line *line, int64_t level)
{
	TRY(stacks_select_frame(&line->self->target, level));
	TRY(print_frame(line, level));
	const struct device_frame *frame = selected_frame(line->self);
	AUTO(err_release)
	struct err *err =
		frame->path ? source_print(line, frame->path, frame->line, 1, &(uint32_t){ 0 })
			    : NULL;
	if (err)
		fprintf(line->out, "%u\t%s\n", frame->line, err_message(err));
	return NULL;
}

static struct err *frame_command(struct command_line *line)
{
	int64_t level;
	line->rest = skip_blanks(line->rest + (strncmp(line->rest, "level ", 6) == 0 ? 6 : 0));
	TRY(read_count(line, (int64_t)line->self->level, &level));
	return go_to_frame(line, level);
}

static struct err *move(struct command_line *line, int direction)
{
	int64_t count, level = (int64_t)line->self->level,
		       last = (int64_t)line->self->stack.count - 1;
	TRY(read_count(line, 1, &count));
	if (!*line->rest && level == (direction > 0 ? last : 0))
		return err_new(ERR_NOT_FOUND, "%s",
			       direction > 0
				       ? "Initial frame selected; you can't go up."
				       : "Bottom (innermost) frame selected; you can't go down.");
	level += direction * count;
	return go_to_frame(line, MAX(MIN(level, last), 0));
}

static struct err *up(struct command_line *line)
{
	return move(line, 1);
}

static struct err *down(struct command_line *line)
{
	return move(line, -1);
}

static struct err *info_line(struct command_line *line)
{
	const struct device_frame *frame = line->view.frame;
	if (!frame->path)
		return err_new(ERR_NOT_FOUND,
			       "No line number information available; " CODE_REMEDY ".");
	fprintf(line->out, "Line %u of \"", frame->line);
	text_put(line->out, frame->path);
	fprintf(line->out, "\" is at address 0x%" PRIx64 ".\n", spot_address(frame->spot));
	return NULL;
}

static struct err *info_frame(struct command_line *line)
{
	return print_frame(line, line->self->level);
}

/* gdb would answer for the host's thread that runs the emulator. */
static struct err *refuse(struct command_line *line)
{
	(void)line;
	return err_new(ERR_NOT_FOUND, "that command is not for a thread of the emulated GPU; "
				      "`thread 1` selects the host");
}

static struct err *switch_checks(struct command_line *line)
{
	bool is_on = strcmp(line->rest, "on") == 0;
	if (!is_on && strcmp(line->rest, "off") != 0)
		return err_new(ERR_NOT_FOUND, "\"on\" or \"off\" expected.");
	line->self->passes_checks = !is_on;
	return NULL;
}

enum reach {
	FOR_FOCUS,	/* while that is on the GPU */
	FOR_EXPRESSION, /* also for a variable of the GPU, from the host */
	FOR_ALL,
};

/* A word may be cut short at its `|`, or anywhere after it. */
static const struct command {
	const char *words;
	console_command *run;
	enum reach reach;
} commands[] = {
	{ "printf", console_printf, FOR_EXPRESSION },
	{ "p|rint", print, FOR_EXPRESSION },
	{ "inspect", print, FOR_EXPRESSION },
	{ "call", print, FOR_FOCUS },
	{ "ou|tput", output, FOR_EXPRESSION },
	{ "x", console_examine, FOR_EXPRESSION },
	{ "set cuda memcheck", switch_checks, FOR_ALL },
	{ "set var|iable", assign, FOR_EXPRESSION },
	{ "wha|tis", whatis, FOR_FOCUS },
	{ "pt|ype", ptype, FOR_FOCUS },
	{ "i|nfo lo|cals", info_locals, FOR_FOCUS },
	{ "i|nfo ar|gs", info_arguments, FOR_FOCUS },
	{ "i|nfo r|egisters", info_registers, FOR_FOCUS },
	{ "i|nfo all|-registers", info_registers, FOR_FOCUS },
	{ "i|nfo s|tack", backtrace, FOR_FOCUS },
	{ "i|nfo f|rame", info_frame, FOR_FOCUS },
	{ "i|nfo li|ne", info_line, FOR_FOCUS },
	{ "bt", backtrace, FOR_FOCUS },
	{ "ba|cktrace", backtrace, FOR_FOCUS },
	{ "whe|re", backtrace, FOR_FOCUS },
	{ "f|rame apply", refuse, FOR_FOCUS },
	{ "f|rame", frame_command, FOR_FOCUS },
	{ "up", up, FOR_FOCUS },
	{ "dow|n", down, FOR_FOCUS },
	{ "l|ist", console_list, FOR_FOCUS },
	{ "disas|semble", console_disassemble, FOR_FOCUS },
	{ "j|ump", refuse, FOR_FOCUS },
	{ "ret|urn", refuse, FOR_FOCUS },
};

/* What follows the words; NULL if the text does not start with them. */
static const char *after_words(const char *text, const char *words)
{
	for (; *words; words += *words == ' ') {
		bool may_end = false;
		for (; *words && *words != ' '; words++) {
			may_end |= *words == '|';
			if (*words != '|' && *words != *text)
				break;
			text += *words != '|';
		}
		if ((*words && *words != ' ' && !may_end) || isalnum((unsigned char)*text) ||
		    *text == '_' || *text == '-')
			return NULL;
		words += strcspn(words, " ");
		text = skip_blanks(text);
	}
	return text;
}

static struct err *read_format(struct command_line *line)
{
	if (*line->rest != '/')
		return NULL;
	char *at;
	line->count = strtoll(line->rest + 1, &at, 10);
	for (; isalpha((unsigned char)*at); at++) {
		if (!strchr("bhwgxduotacfszirm", *at))
			return err_new(ERR_NOT_FOUND, "Undefined output format \"%c\".", *at);
		if (!strchr("rm", *at))
			*(strchr("bhwg", *at) ? &line->size : &line->format) = *at;
	}
	line->rest = skip_blanks(at);
	return NULL;
}

/* `set x = 1`, as opposed to one of gdb's settings. */
static bool is_assignment(const char *text)
{
	if (strchr("*({", *text))
		return *text;
	while (isalnum((unsigned char)*text) || *text == '_' || *text == '$')
		text++;
	text = skip_blanks(text);
	return *text &&
	       (strchr("=[.", *text) || (strchr("+-*/|&", *text) && strchr("=>", text[1])));
}

struct err *console_run(struct target *target, const char *text, FILE *out)
{
	static const struct command assignment = { "set", assign, FOR_EXPRESSION };
	struct emulated *self = emulated_of(target);
	AUTO(arena_deinit) struct arena arena = { 0 };
	struct command_line line = { self, out,
				     .view = looking_from(self, selected_frame(self), &arena) };
	const struct command *command = commands;
	text = skip_blanks(text);
	while (command < commands + COUNT_OF(commands) &&
	       !(line.rest = after_words(text, command->words)))
		command++;
	if (!line.rest && (line.rest = after_words(text, "set"))) {
		self->knows_options = false;
		command = &assignment;
		line.rest = is_assignment(line.rest) ? line.rest : NULL;
	}
	bool is_ours = line.rest && (self->focus.path || command->reach == FOR_ALL);
	if (line.rest && !is_ours && command->reach == FOR_EXPRESSION)
		is_ours = looking_is_ours(
			self, line.rest + (*line.rest == '/' ? strcspn(line.rest, " ") : 0));
	if (!is_ours) {
		const char *thread = after_words(text, "t|hread");
		TRY(HOST_SERVING(self, console, text, out));
		if (thread && isdigit((unsigned char)*thread))
			self->focus.path = NULL;
		if (line.rest && command->run == print)
			self->last_value = 0;
		return NULL;
	}
	struct err *err = read_format(&line) ?: command->run(&line);
	viewpoint_deinit(&line.view);
	return err;
}
