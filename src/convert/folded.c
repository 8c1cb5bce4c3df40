/* Folded stacks: on each line, names from the root on, joined by ";", then a blank and a weight. */
#include <ctype.h>
#include <inttypes.h>

#include "convert/decimal.h"
#include "convert/import.h"
#include "convert/lines.h"
#include "convert/named.h"

enum { MAX_DECIMALS = 9 };

struct folded {
	struct import *import;
	struct lines lines;
	struct named names;
	int decimals;
	const char *event;
	int64_t track, sum, rounded;
};

static void folded_deinit(struct folded *folded)
{
	lines_deinit(&folded->lines);
	named_deinit(&folded->names);
}

/* The last word, if it is a number and not the only one; else empty. */
static struct cursor weight_of(struct cursor line)
{
	const uint8_t *at = line.end;
	while (at > line.at && !isblank(at[-1]))
		at--;
	int64_t number = 0;
	bool is_weight = at > line.at && decimal_parse((const char *)at, line.end - at, 0, &number);
	return cursor_over(at, is_weight ? line.end - at : 0);
}

static bool recognises(struct cursor start)
{
	struct cursor line;
	if (!lines_peek(&start, &line))
		return false;
	struct cursor weight = weight_of(line);
	const uint8_t *at = line.at;
	while (isblank(*at))
		at++;
	/* "[unknown];main 1" is a stack, and `[{"ts": 1` is JSON. */
	bool is_json = (*at == '[' || *at == '{') && at + 1 < line.end &&
		       (isspace(at[1]) || strchr("[{\"", at[1]));
	return cursor_left(&weight) && !is_json;
}

/* A recording holds integers, so fractions need a smaller unit. The first megabyte decides. */
static int find_decimals(struct cursor start)
{
	int decimals = 0;
	for (struct cursor line; lines_peek(&start, &line);) {
		struct cursor weight = weight_of(line);
		int64_t number = 0;
		while (decimals < MAX_DECIMALS &&
		       decimal_parse((const char *)weight.at, cursor_left(&weight), decimals,
				     &number) == DECIMAL_ROUNDED)
			decimals += 3;
	}
	return decimals;
}

static struct err *make_stack(struct folded *folded, char *text, int64_t *stack_out)
{
	int64_t stack = 0;
	size_t depth = 0;
	for (char *name; (name = strsep(&text, ";"));) {
		if (++depth > NAMED_MAX_DEPTH)
			return err_new(ERR_UNSUPPORTED, "its stack is more than %d deep",
				       NAMED_MAX_DEPTH);
		if (*name || (!text && !stack))
			TRY(named_push(&folded->names, &(struct code_name){ .name = name },
				       &stack));
	}
	*stack_out = stack;
	return NULL;
}

static struct err *take_line(struct folded *folded, char *line)
{
	struct import *import = folded->import;
	size_t length = strlen(line);
	struct cursor weight = weight_of(cursor_over(line, length));
	if (!length || (*line == '#' && (isblank((uint8_t)line[1]) || !cursor_left(&weight))))
		return NULL;
	if (folded->lines.is_unended && (import->input.is_cut || !cursor_left(&weight))) {
		import->input.is_cut = true;
		return NULL;
	}
	struct total_row row = { 0 };
	enum decimal form = decimal_parse((const char *)weight.at, cursor_left(&weight),
					  folded->decimals, &row.value);
	if (form == DECIMAL_INVALID)
		return err_new(ERR_MALFORMED, "\"%.40s%s\" does not end in a blank and a weight",
			       line, length > 40 ? "..." : "");
	if (form == DECIMAL_TOO_LARGE || row.value < 0)
		return err_new(ERR_MALFORMED, "its weight is negative, or too large");
	folded->rounded += form == DECIMAL_ROUNDED;
	TRY(import_add_up(&folded->sum, row.value));
	for (length -= cursor_left(&weight); length && isblank((uint8_t)line[length - 1]);)
		length--;
	line[length] = 0;
	TRY(make_stack(folded, line + strspn(line, " \t"), &row.stack));
	row.track = folded->track = writer_renew(import->writer, TABLE_TRACKS, folded->track);
	row.metric = writer_text(import->writer, folded->event);
	writer_add(import->writer, TABLE_TOTALS, &row);
	import->events++;
	import_pace(import, import->writer, length + sizeof(row));
	return NULL;
}

static struct err *take_lines(struct folded *folded)
{
	while (!sink_failed(folded->import->sink)) {
		char *line = NULL;
		TRY(lines_next(&folded->lines, &line));
		if (!line)
			break;
		TRY(take_line(folded, line));
	}
	return NULL;
}

static struct err *convert(struct import *import)
{
	static const char *const events[] = { "weight", "weight-thousandths", "weight-millionths",
					      "weight-billionths" };
	AUTO(folded_deinit)
	struct folded folded = { import, .lines.input = &import->input,
				 .names.writer = import->writer,
				 .decimals = find_decimals(import->input.piece),
				 .track = import_counted_track(import) };
	folded.event = events[folded.decimals / 3];
	TRY(import_event(import->writer, folded.event, 0));
	struct err *err = take_lines(&folded);
	TRY(err_wrap(err, "line %" PRId64, folded.lines.number));
	writer_note(import->writer, NOTE_NOT_MEASURED, 0, "time",
		    "folded stacks do not say what their weights count", NULL);
	if (import->input.is_cut)
		import_note(import, NOTE_NOT_MEASURED, IMPORT_THE_REST "stacks",
			    "the file is cut short on line %" PRId64, folded.lines.number - 1);
	if (folded.rounded)
		import_note(import, NOTE_METHOD, "weights",
			    "%" PRId64
			    " have more decimals than those at the start, and are rounded",
			    folded.rounded);
	return NULL;
}

const struct import_format import_folded = { "folded stacks", recognises, convert };
