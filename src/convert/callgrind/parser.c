#include "convert/callgrind/parser.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define BLANKS " \t"

const char *const callgrind_cache_names[3] = { "I1", "D1", "LL" };

enum position { POSITION_ADDRESS, POSITION_BLOCK, POSITION_LINE, POSITION_COUNT };

/* Each has numbers of its own for abbreviations. */
enum name_kind { NAME_OBJECT, NAME_FILE, NAME_FUNCTION };

/* What the lines so far mean for the next. */
struct state {
	struct callgrind *file;
	struct callgrind_part *part;
	bool uses[POSITION_COUNT];
	uint64_t last[POSITION_COUNT];
	uint32_t object, function_file, source, function;
	struct callgrind_function callee;
	bool has_callee_object, has_callee_file;
	bool is_call, has_body;
};

static char *after(char *line, const char *prefix)
{
	size_t length = strlen(prefix);
	return strncmp(line, prefix, length) == 0 ? line + length + strspn(line + length, BLANKS)
						  : NULL;
}

bool callgrind_recognises(struct cursor start)
{
	static const char mark[] = "# callgrind format";
	size_t size = MIN(cursor_left(&start), (size_t)1 << 16);
	if (size >= strlen(mark) && memcmp(start.at, mark, strlen(mark)) == 0)
		return true;
	return size >= 7 &&
	       (memcmp(start.at, "events:", 7) == 0 ||
		(memmem(start.at, size, "\nevents:", 8) && !memchr(start.at, 0, size)));
}

static struct err *intern(struct callgrind *file, const char *text, size_t length, uint32_t *id_out)
{
	if (length && !(length == 3 && memcmp(text, "???", 3) == 0))
		return pool_intern(&file->texts, text, length, id_out);
	*id_out = 0;
	return NULL;
}

static struct err *parse_number(char **at, uint64_t *number_out)
{
	char *end = NULL;
	bool is_hex = (*at)[0] == '0' && (*at)[1] == 'x';
	errno = 0;
	uint64_t number = strtoull(*at, &end, is_hex ? 16 : 10);
	if (!isdigit((unsigned char)**at) || errno || (*end && !strchr(BLANKS, *end)))
		return err_new(ERR_MALFORMED, "\"%.*s\" is not a number of 64 bits",
			       (int)MIN(strcspn(*at, BLANKS), 40), *at);
	*number_out = number;
	*at = end + strspn(end, BLANKS);
	return NULL;
}

/* "name", "(7) name", which defines an abbreviation, or "(7)". */
static struct err *parse_name(struct callgrind *file, enum name_kind kind, char *text,
			      uint32_t *name_out)
{
	char *end = text;
	uint64_t number = 0;
	if (text[0] == '(' && isdigit((unsigned char)text[1]))
		number = strtoull(text + 1, &end, 10);
	if (end == text || *end != ')')
		return intern(file, text, strlen(text), name_out);
	uint64_t key = number << 2 | kind;
	end += 1 + strspn(end + 1, BLANKS);
	if (*end) {
		TRY(intern(file, end, strlen(end), name_out));
		return map_put(&file->aliases, key, *name_out + UINT64_C(1));
	}
	if (!map_get(&file->aliases, key))
		return err_new(ERR_MALFORMED, "the name (%" PRIu64 ") was never defined", number);
	*name_out = map_get(&file->aliases, key) - 1;
	return NULL;
}

static struct err *parse_values(char *at, unsigned count, int64_t *values_out)
{
	for (unsigned i = 0; *at; i++) {
		/* Xdebug counts freed memory as a negative cost. */
		bool is_negative = *at == '-';
		uint64_t number = 0;
		at += is_negative;
		if (*at == '.' && (!at[1] || at[1] == ' ')) /* Cachegrind's zero */
			at += 1 + strspn(at + 1, BLANKS);
		else
			TRY(parse_number(&at, &number));
		if (i == count)
			return err_new(ERR_MALFORMED, "it has more costs than the %u events",
				       count);
		if (number > INT64_MAX)
			return err_new(ERR_UNSUPPORTED, "a cost is past 2^63");
		values_out[i] = is_negative ? -(int64_t)number : (int64_t)number;
	}
	return NULL;
}

static struct err *parse_positions(struct state *state, char **at, uint64_t *positions_out)
{
	for (int i = 0; i < POSITION_COUNT; i++) {
		if (!state->uses[i])
			continue;
		char sign = **at;
		uint64_t number = 0;
		*at += sign == '+' || sign == '-' || sign == '*';
		if (sign == '*')
			*at += strspn(*at, BLANKS);
		else
			TRY(parse_number(at, &number));
		positions_out[i] = sign == '-'			? state->last[i] - number
				   : sign == '+' || sign == '*' ? state->last[i] + number
								: number;
	}
	return NULL;
}

static struct err *parse_cost(struct state *state, char *at)
{
	struct callgrind_part *part = state->part;
	if (!part->event_count)
		return err_new(ERR_MALFORMED, "costs come before any \"events:\" line");
	if (!state->function)
		return err_new(ERR_MALFORMED, "costs come before any \"fn=\" line");
	uint64_t positions[POSITION_COUNT] = { 0 };
	TRY(parse_positions(state, &at, positions));
	/* Valgrind does not count the line of a call when it shortens the next position. */
	if (!state->is_call || !state->file->is_valgrinds)
		memcpy(state->last, positions, sizeof(positions));
	if (!*at && !state->is_call)
		return NULL;

	struct callgrind_cost cost = { .function = state->function,
				       .file = state->source,
				       .line = positions[POSITION_LINE],
				       .address = positions[POSITION_ADDRESS],
				       .first_value = part->values.count };
	TRY(vec_resize(&part->values, cost.first_value + part->event_count));
	int64_t *values = part->values.items + cost.first_value;
	TRY(parse_values(at, part->event_count, values));
	if (state->is_call) {
		state->callee.object =
			state->has_callee_object ? state->callee.object : state->object;
		state->callee.file = state->has_callee_file ? state->callee.file : state->source;
		TRY(pool_intern(&part->functions, &state->callee, sizeof(state->callee),
				&cost.callee));
		state->is_call = state->has_callee_object = state->has_callee_file = false;
	} else {
		for (unsigned i = 0; i < part->event_count; i++)
			if (__builtin_add_overflow(part->sums[i], values[i], &part->sums[i]))
				return err_new(ERR_UNSUPPORTED, "the costs add up past 2^63");
	}
	return vec_push(&part->costs, cost);
}

static struct err *parse_body(struct state *state, char *line)
{
	struct callgrind *file = state->file;
	char *value = NULL;
	uint32_t unused = 0;
	if ((value = after(line, "fn="))) {
		struct callgrind_function function = { state->object, state->function_file, 0 };
		TRY(parse_name(file, NAME_FUNCTION, value, &function.name));
		state->source = function.file;
		return pool_intern(&state->part->functions, &function, sizeof(function),
				   &state->function);
	}
	if ((value = after(line, "fl="))) {
		TRY(parse_name(file, NAME_FILE, value, &state->function_file));
		state->source = state->function_file;
		return NULL;
	}
	if ((value = after(line, "fi=")) || (value = after(line, "fe=")))
		return parse_name(file, NAME_FILE, value, &state->source);
	if ((value = after(line, "ob=")))
		return parse_name(file, NAME_OBJECT, value, &state->object);
	if ((value = after(line, "cfn=")))
		return parse_name(file, NAME_FUNCTION, value, &state->callee.name);
	if ((value = after(line, "cfi=")) || (value = after(line, "cfl="))) {
		state->has_callee_file = true;
		return parse_name(file, NAME_FILE, value, &state->callee.file);
	}
	if ((value = after(line, "cob="))) {
		state->has_callee_object = true;
		return parse_name(file, NAME_OBJECT, value, &state->callee.object);
	}
	/* Jumps are not kept, but they may define abbreviations. */
	if ((value = after(line, "jfi=")))
		return parse_name(file, NAME_FILE, value, &unused);
	if ((value = after(line, "jfn=")))
		return parse_name(file, NAME_FUNCTION, value, &unused);
	if ((state->is_call = after(line, "calls=")) || after(line, "jump=") ||
	    after(line, "jcnd="))
		return NULL;
	return err_new(ERR_MALFORMED, "\"%.40s\" is not of the Callgrind format", line);
}

static struct err *parse_events(struct state *state, char *value)
{
	struct callgrind_part *part = state->part;
	part->event_count = 0;
	for (size_t length; (length = strcspn(value, BLANKS));) {
		if (part->event_count == CALLGRIND_MAX_EVENTS)
			return err_new(ERR_UNSUPPORTED, "it has more than %d events",
				       CALLGRIND_MAX_EVENTS);
		TRY(pool_intern(&state->file->texts, value, length,
				&part->events[part->event_count++]));
		value += length + strspn(value + length, BLANKS);
	}
	return NULL;
}

static struct err *check_totals(struct state *state, char *value)
{
	struct callgrind_part *part = state->part;
	int64_t totals[CALLGRIND_MAX_EVENTS] = { 0 };
	TRY(parse_values(value, part->event_count, totals));
	part->has_totals = memcmp(totals, part->sums, sizeof(totals)) == 0;
	return NULL;
}

static struct err *parse_description(struct state *state, char *text)
{
	char *value = after(text, "Trigger:");
	if (value)
		return intern(state->file, value, strlen(value), &state->part->trigger);
	for (size_t i = 0; i < COUNT_OF(callgrind_cache_names); i++)
		if ((value = after(text, callgrind_cache_names[i])) &&
		    (value = after(value, "cache:")))
			return intern(state->file, value, strlen(value), &state->part->caches[i]);
	return NULL;
}

bool callgrind_is_cachegrinds(const struct callgrind *file)
{
	return !file->creator && file->part.command &&
	       strcmp(callgrind_text(file, file->part.events[0]), "Ir") == 0;
}

static struct err *parse_header(struct state *state, char *line)
{
	struct callgrind *file = state->file;
	struct callgrind_part *part = state->part;
	char *value = NULL;
	if ((value = after(line, "events:")))
		return parse_events(state, value);
	if ((value = after(line, "totals:")) ||
	    (callgrind_is_cachegrinds(file) && state->has_body &&
	     (value = after(line, "summary:"))))
		return check_totals(state, value);
	if ((value = after(line, "desc:")))
		return parse_description(state, value);
	if ((value = after(line, "cmd:")))
		return intern(file, value, strlen(value), &part->command);
	if ((value = after(line, "creator:"))) {
		file->is_valgrinds = after(value, "callgrind-");
		return intern(file, value, strlen(value), &file->creator);
	}
	if ((value = after(line, "version:")) && strtol(value, NULL, 10) > 1)
		return err_new(ERR_UNSUPPORTED, "only version 1 of the format is known");
	if ((value = after(line, "positions:"))) {
		state->uses[POSITION_ADDRESS] = strstr(value, "instr");
		state->uses[POSITION_BLOCK] = strstr(value, "bb");
		state->uses[POSITION_LINE] = strstr(value, "line");
	} else if ((value = after(line, "pid:"))) {
		part->pid = strtoll(value, NULL, 10);
	} else if ((value = after(line, "thread:"))) {
		part->thread = strtoll(value, NULL, 10);
	} else if ((value = after(line, "part:"))) {
		part->number = strtoll(value, NULL, 10);
	}
	return NULL;
}

static struct err *parse_line(struct state *state, char *line, bool *ends_part_out)
{
	if (!*line || *line == '#')
		return NULL;
	if (isdigit((unsigned char)*line) || strchr("+-*", *line))
		return parse_cost(state, line);
	if (state->is_call)
		return err_new(ERR_MALFORMED, "the cost of the call before it is missing");
	if (line[strspn(line, "abcdefghijklmnopqrstuvwxyz_")] != ':') {
		state->has_body = true;
		return parse_body(state, line);
	}
	bool is_footer = after(line, "totals:") || after(line, "summary:");
	*ends_part_out = state->has_body && !is_footer;
	state->has_body |= after(line, "totals:") != NULL;
	return *ends_part_out ? NULL : parse_header(state, line);
}

/* Valgrind ends a file with its totals, so any other line without an end is only part of one. */
static bool is_cut(const struct callgrind *file)
{
	return file->lines.is_unended &&
	       (file->input->is_cut ||
		((file->is_valgrinds || callgrind_is_cachegrinds(file)) &&
		 !after(file->line, "totals:") && !after(file->line, "summary:")));
}

static void part_deinit(struct callgrind_part *part)
{
	pool_deinit(&part->functions);
	vec_deinit(&part->costs);
	vec_deinit(&part->values);
}

struct err *callgrind_next(struct callgrind *file, bool *has_part_out)
{
	struct callgrind_part *part = &file->part;
	/* Only the first of several parts names the process. */
	struct callgrind_part next = { .pid = part->pid, .command = part->command };
	part_deinit(part);
	*part = next;
	struct state state = { .file = file, .part = part, .uses[POSITION_LINE] = true };
	file->lines.input = file->input;
	for (bool ends = false; !ends; file->line = ends ? file->line : NULL) {
		struct err *err = file->line ? NULL : lines_next(&file->lines, &file->line);
		if (!err && file->line && is_cut(file)) {
			file->input->is_cut = true;
			file->line = NULL;
		}
		if (!err && !file->line)
			break;
		if (!err)
			err = parse_line(&state, file->line, &ends);
		if (err)
			return err_wrap(err, "line %" PRId64, file->lines.number);
	}
	*has_part_out = part->event_count > 0;
	return NULL;
}

void callgrind_deinit(struct callgrind *file)
{
	part_deinit(&file->part);
	pool_deinit(&file->texts);
	map_deinit(&file->aliases);
	lines_deinit(&file->lines);
}
