/* Parses a C expression and works it out as it goes. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "debug/emulated/value.h"

enum { MAX_NESTING = 200, MAX_NAME_BYTES = 512 };

struct parser {
	struct viewpoint *view;
	const char *at;
	unsigned depth;
};

struct name {
	char text[MAX_NAME_BYTES];
};

static struct value parse_assignment(struct parser *parser);
static struct value parse_list(struct parser *parser);
static struct value parse_unary(struct parser *parser);

static char peek(struct parser *parser)
{
	while (isspace((unsigned char)*parser->at))
		parser->at++;
	return parser->view->err ? '\0' : *parser->at;
}

static bool is_letter(char c)
{
	return isalnum((unsigned char)c) || c == '_' || c == '$' || c & 0x80;
}

static bool accept(struct parser *parser, const char *word)
{
	if (peek(parser) != *word)
		return false;
	size_t length = strlen(word);
	if (strncmp(parser->at, word, length) != 0 ||
	    (is_letter(word[length - 1]) && is_letter(parser->at[length])))
		return false;
	parser->at += length;
	return true;
}

static struct value syntax_error(struct parser *parser)
{
	peek(parser);
	return value_fail(parser->view, "A syntax error in expression, near `%s'.", parser->at);
}

static void expect(struct parser *parser, const char *word)
{
	if (!accept(parser, word))
		syntax_error(parser);
}

/* With its scopes, and for a type with its template arguments. */
static bool take_name(struct parser *parser, bool is_type, struct name *name_out)
{
	if (!peek(parser) || isdigit((unsigned char)*parser->at))
		return false;
	const char *end = parser->at;
	for (int depth = 0; *end; end++) {
		if (end[0] == ':' && end[1] == ':')
			end++;
		else if (is_type && (*end == '<' || (depth && *end == '>')))
			depth += *end == '<' ? 1 : -1;
		else if (!depth && !is_letter(*end))
			break;
	}
	size_t length = end - parser->at;
	if (!length || length >= sizeof(name_out->text))
		return false;
	*(char *)mempcpy(name_out->text, parser->at, length) = '\0';
	parser->at = end;
	return true;
}

static void take_qualifiers(struct parser *parser, enum ptx_space *space)
{
	for (const char *before = NULL; before != parser->at;) {
		before = parser->at;
		if (accept(parser, "const") || accept(parser, "volatile") ||
		    accept(parser, "__restrict__") || accept(parser, "@generic") ||
		    accept(parser, "@register"))
			continue;
		for (enum ptx_space each = PTX_GLOBAL; each <= PTX_PARAM; each++)
			if (accept(parser, type_space_word(each)))
				*space = each;
	}
}

/* "unsigned", "long int" and the like; NULL if none stands there. */
static const struct type *take_integer_type(struct parser *parser)
{
	enum { UNSIGNED, SIGNED, CHAR, SHORT, LONG, INT, WORDS };
	static const char *const words[] = { "unsigned", "signed", "char", "short", "long", "int" };
	unsigned counts[WORDS] = { 0 }, total = 0;
	for (size_t i = 0; i < WORDS;) {
		bool is_there = accept(parser, words[i]);
		counts[i] += is_there;
		total += is_there;
		i = is_there ? 0 : i + 1;
	}
	if (!total)
		return NULL;
	char name[32];
	snprintf(name, sizeof(name), "%s%s",
		 counts[UNSIGNED]		  ? "unsigned "
		 : counts[SIGNED] && counts[CHAR] ? "signed "
						  : "",
		 counts[CHAR]	    ? "char"
		 : counts[SHORT]    ? "short"
		 : counts[LONG] > 1 ? "long long"
		 : counts[LONG]	    ? "long"
				    : "int");
	return type_builtin(name);
}

static const struct type *take_named_type(struct parser *parser)
{
	struct viewpoint *view = parser->view;
	bool is_tagged = accept(parser, "struct") || accept(parser, "class") ||
			 accept(parser, "union") || accept(parser, "enum");
	struct name name;
	const struct type *type =
		take_name(parser, true, &name) ? value_type_named(view, name.text) : NULL;
	struct value hiding;
	view->untaken++;
	if (type && !is_tagged && value_named(view, name.text, &hiding))
		type = NULL;
	view->untaken--;
	return type;
}

static const struct type *take_dimensions(struct parser *parser, const struct type *element,
					  unsigned depth)
{
	if (depth == TYPE_MAX_DEPTH || !accept(parser, "["))
		return element;
	char *end;
	uint64_t count = strtoull(parser->at, &end, 0);
	parser->at = end;
	expect(parser, "]");
	return value_derive_type(parser->view, TYPE_ARRAY,
				 take_dimensions(parser, element, depth + 1), count, PTX_GENERIC);
}

/* NULL, having taken nothing, if no type stands there. */
static const struct type *take_type(struct parser *parser)
{
	const char *start = parser->at;
	enum ptx_space space = PTX_GENERIC;
	take_qualifiers(parser, &space);
	const struct type *type = take_integer_type(parser);
	if (!type && !(type = take_named_type(parser))) {
		parser->at = start;
		return NULL;
	}
	for (take_qualifiers(parser, &space); accept(parser, "*");
	     take_qualifiers(parser, &space)) {
		type = value_derive_type(parser->view, TYPE_POINTER, type, 0, space);
		space = PTX_GENERIC;
	}
	if (accept(parser, "&"))
		return value_derive_type(parser->view, TYPE_REFERENCE, type, 0, PTX_GENERIC);
	bool points = accept(parser, "(*)");
	type = take_dimensions(parser, type, 0);
	return points ? value_derive_type(parser->view, TYPE_POINTER, type, 0, space) : type;
}

static struct value parse_number(struct parser *parser)
{
	const char *start = parser->at;
	char *end, *real_end;
	bool is_binary = start[0] == '0' && (start[1] | 0x20) == 'b';
	uint64_t number = is_binary ? strtoull(start + 2, &end, 2) : strtoull(start, &end, 0);
	double real = strtod(start, &real_end);
	bool is_real = real_end > end, is_unsigned = false, is_long = false, is_float = false;
	for (parser->at = is_real ? real_end : end; is_letter(*parser->at); parser->at++) {
		char suffix = (char)(*parser->at | 0x20);
		if (!strchr(is_real ? "fl" : "ul", suffix))
			return value_fail(parser->view, "Invalid number \"%.*s\".",
					  (int)(parser->at - start) + 1, start);
		is_unsigned |= suffix == 'u';
		is_long |= suffix == 'l';
		is_float |= suffix == 'f';
	}
	if (is_real)
		return value_of_real(parser->view, is_float ? &type_float : &type_double, real);
	const struct type *type =
		is_unsigned || number > INT64_MAX ? &type_unsigned_long : &type_long;
	if (!is_long && !is_unsigned && number <= INT32_MAX)
		type = &type_int;
	else if (!is_long && number <= UINT32_MAX && (is_unsigned || *start == '0'))
		type = &type_unsigned;
	return value_of_integer(parser->view, type, number);
}

static struct value parse_character(struct parser *parser)
{
	char code = *parser->at;
	parser->at += code != '\0';
	if (code == '\\' && *parser->at)
		code = value_unescape(&parser->at);
	expect(parser, "'");
	return value_of_integer(parser->view, &type_char, code);
}

char value_unescape(const char **at)
{
	static const char letters[] = "abfnrtve", codes[] = "\a\b\f\n\r\t\v\033";
	int code = 0;
	if (**at < '0' || **at > '7') {
		const char *letter = strchr(letters, *(*at)++);
		return letter ? codes[letter - letters] : (*at)[-1];
	}
	for (int i = 0; i < 3 && **at >= '0' && **at <= '7'; i++)
		code = 8 * code + *(*at)++ - '0';
	return (char)code;
}

static struct value dollar(struct viewpoint *view, char *name)
{
	const struct device_frame *frame = view->frame;
	if (frame && strcmp(name, "$pc") == 0)
		return value_of_integer(view, &type_code_pointer, spot_address(frame->spot));
	*name = '%';
	int64_t index = frame ? function_register(frame->spot.function, name) : -1;
	*name = '$';
	if (index >= 0)
		return value_of_register(view, index);
	return view->recall ? view->recall(view, name)
			    : value_fail(view, "%s is not known on the GPU.", name);
}

/* Device code cannot be called, but conditions often need these. */
static struct value call(struct parser *parser, const char *name)
{
	struct viewpoint *view = parser->view;
	bool is_size =
		strcmp(name, "abs") == 0 || strcmp(name, "fabs") == 0 || strcmp(name, "fabsf") == 0;
	if (!is_size && strcmp(name, "isnan") != 0 && strcmp(name, "isinf") != 0)
		return value_fail(view, "Functions cannot be called on the GPU.");
	struct value argument = value_referred(view, parse_assignment(parser));
	expect(parser, ")");
	double number = value_real(view, argument);
	if (is_size)
		return value_binary(view, number < 0 ? "-" : "+",
				    value_of_integer(view, &type_int, 0), argument);
	return value_of_integer(view, &type_bool, name[2] == 'n' ? isnan(number) : isinf(number));
}

static struct value parse_named(struct parser *parser)
{
	struct viewpoint *view = parser->view;
	struct name name;
	struct value value;
	if (accept(parser, "true"))
		return value_of_integer(view, &type_bool, true);
	if (accept(parser, "false"))
		return value_of_integer(view, &type_bool, false);
	if (accept(parser, "nullptr") || accept(parser, "NULL"))
		return value_of_integer(view, &type_long, 0);
	if (!take_name(parser, false, &name))
		return syntax_error(parser);
	if (accept(parser, "("))
		return call(parser, name.text);
	if (*name.text == '$')
		return dollar(view, name.text);
	if (value_named(view, name.text, &value))
		return value;
	bool is_bare = view->frame && !view->frame->spot.function->module->ptx->is_debug;
	return value_fail(view, "No symbol \"%s\" in current context.%s", name.text,
			  is_bare ? " The kernel has no debug information; " CODE_REMEDY "." : "");
}

static struct value parse_primary(struct parser *parser)
{
	char first = peek(parser);
	if (isdigit((unsigned char)first) ||
	    (first == '.' && isdigit((unsigned char)parser->at[1])))
		return parse_number(parser);
	if (accept(parser, "'"))
		return parse_character(parser);
	if (!accept(parser, "("))
		return parse_named(parser);
	struct value value = parse_list(parser);
	expect(parser, ")");
	return value;
}

/* As in gdb, `.` and `->` are the same. */
static struct value parse_member(struct parser *parser, struct value value)
{
	struct viewpoint *view = parser->view;
	struct name name;
	if (!take_name(parser, false, &name))
		return syntax_error(parser);
	value = value_referred(view, value);
	if (type_plain(value.type)->kind == TYPE_POINTER ||
	    type_plain(value.type)->kind == TYPE_ARRAY)
		value = value_pointed(view, value);
	if (!type_is_record(type_plain(value.type)))
		return value_fail(view, "Attempt to extract a component of a value that is not a "
					"structure.");
	return value_member(view, value, name.text, &value)
		       ? value
		       : value_fail(view, "There is no member named %s.", name.text);
}

static struct value count(struct viewpoint *view, const char *sign, struct value value)
{
	return value_assign(view, value,
			    value_binary(view, sign, value, value_of_integer(view, &type_int, 1)));
}

static struct value parse_postfix(struct parser *parser)
{
	struct viewpoint *view = parser->view;
	for (struct value value = parse_primary(parser);;) {
		if (accept(parser, "[")) {
			value = value_element(view, value,
					      (int64_t)value_integer(view, parse_list(parser)));
			expect(parser, "]");
		} else if (accept(parser, ".") || accept(parser, "->")) {
			value = parse_member(parser, value);
		} else if (accept(parser, "++") || accept(parser, "--")) {
			value = value_referred(view, value);
			value_bytes(view, &value);
			count(view, parser->at[-1] == '+' ? "+" : "-", value);
		} else {
			return value;
		}
	}
}

/* "(TYPE)"; NULL, having taken nothing, if that does not stand there. */
static const struct type *take_cast(struct parser *parser)
{
	const char *start = parser->at;
	const struct type *type = accept(parser, "(") ? take_type(parser) : NULL;
	if (type && accept(parser, ")"))
		return type;
	parser->at = start;
	return NULL;
}

static struct value parse_size(struct parser *parser)
{
	struct viewpoint *view = parser->view;
	const struct type *type = take_cast(parser);
	view->untaken++;
	if (!type)
		type = value_referred(view, parse_unary(parser)).type;
	view->untaken--;
	return value_of_integer(view, &type_unsigned_long, type_size(type));
}

static struct value parse_prefixed(struct parser *parser)
{
	struct viewpoint *view = parser->view;
	if (accept(parser, "++") || accept(parser, "--")) {
		const char *sign = parser->at[-1] == '+' ? "+" : "-";
		return count(view, sign, parse_unary(parser));
	}
	if (accept(parser, "-") || accept(parser, "+")) {
		struct value factor =
			value_of_integer(view, &type_int, parser->at[-1] == '-' ? -1 : 1);
		return value_binary(view, "*", parse_unary(parser), factor);
	}
	if (accept(parser, "~"))
		return value_binary(view, "^", parse_unary(parser),
				    value_of_integer(view, &type_int, -1));
	if (accept(parser, "!"))
		return value_of_integer(view, &type_bool,
					!value_is_true(view, parse_unary(parser)));
	if (accept(parser, "*"))
		return value_pointed(view, parse_unary(parser));
	if (accept(parser, "&"))
		return value_address(view, parse_unary(parser));
	if (accept(parser, "sizeof"))
		return parse_size(parser);
	const struct type *type = accept(parser, "{") ? take_type(parser) : NULL;
	if (type) {
		expect(parser, "}");
		return value_at(type, value_pointer(view, parse_unary(parser)), PTX_GENERIC);
	}
	type = take_cast(parser);
	return type ? value_cast(view, parse_unary(parser), type) : parse_postfix(parser);
}

static struct value nested(struct parser *parser, struct value (*parse)(struct parser *parser))
{
	if (parser->depth == MAX_NESTING)
		return value_fail(parser->view, "The expression is nested too deeply.");
	parser->depth++;
	struct value value = parse(parser);
	parser->depth--;
	return value;
}

static struct value parse_unary(struct parser *parser)
{
	return nested(parser, parse_prefixed);
}

/* A longer sign comes before any that it starts with. */
static const struct infix {
	const char *sign;
	int strength;
	bool assigns; /* there is such a sign with `=` after it */
} infixes[] = {
	{ "||", 1, false }, { "&&", 2, false }, { "|", 3, true },   { "^", 4, true },
	{ "&", 5, true },   { "==", 6, false }, { "!=", 6, false }, { "<<", 8, true },
	{ ">>", 8, true },  { "<=", 7, false }, { ">=", 7, false }, { "<", 7, false },
	{ ">", 7, false },  { "@", 9, false },	{ "+", 10, true },  { "-", 10, true },
	{ "*", 11, true },  { "/", 11, true },	{ "%", 11, true },
};

/* The one that stands there, with or without `=` as asked; or NULL. */
static const struct infix *peek_infix(struct parser *parser, bool is_assignment)
{
	char first = peek(parser);
	for (const struct infix *at = infixes; at < infixes + COUNT_OF(infixes); at++)
		if (first == at->sign[0] && (!at->sign[1] || parser->at[1] == at->sign[1]))
			return (at->assigns && parser->at[strlen(at->sign)] == '=') == is_assignment
				       ? at
				       : NULL;
	return NULL;
}

static struct value repeat(struct viewpoint *view, struct value first, int64_t total)
{
	first = value_referred(view, first);
	if (first.place != VALUE_IN_MEMORY)
		return value_fail(view, "Only values in memory can be extended with '@'.");
	if (total < 1 && !view->untaken)
		return value_fail(view, "Invalid number %ld of repetitions.", (long)total);
	return value_at(value_derive_type(view, TYPE_ARRAY, first.type, total, PTX_GENERIC),
			first.address, first.space);
}

static struct value parse_infix(struct parser *parser, int least_strength)
{
	struct viewpoint *view = parser->view;
	struct value left = parse_unary(parser);
	for (const struct infix *infix;
	     (infix = peek_infix(parser, false)) && infix->strength >= least_strength;) {
		parser->at += strlen(infix->sign);
		bool is_logical = infix->strength <= 2, is_or = infix->strength == 1;
		bool is_settled = is_logical && value_is_true(view, left) == is_or;
		view->untaken += is_settled;
		struct value right = parse_infix(parser, infix->strength + 1);
		view->untaken -= is_settled;
		if (is_logical)
			left = value_of_integer(view, &type_bool,
						is_settled ? is_or : value_is_true(view, right));
		else if (*infix->sign == '@')
			left = repeat(view, left, (int64_t)value_integer(view, right));
		else
			left = value_binary(view, infix->sign, left, right);
	}
	return left;
}

static struct value parse_choice(struct parser *parser, bool is_first)
{
	struct viewpoint *view = parser->view;
	view->untaken += !is_first;
	struct value first = parse_list(parser);
	view->untaken -= !is_first;
	expect(parser, ":");
	view->untaken += is_first;
	struct value second = parse_assignment(parser);
	view->untaken -= is_first;
	return is_first ? first : second;
}

static struct value parse_loosest(struct parser *parser)
{
	struct viewpoint *view = parser->view;
	struct value left = parse_infix(parser, 1);
	if (accept(parser, "?"))
		return parse_choice(parser, value_is_true(view, left));
	if (accept(parser, "="))
		return value_assign(view, left, parse_assignment(parser));
	const struct infix *infix = peek_infix(parser, true);
	if (!infix)
		return left;
	parser->at += strlen(infix->sign) + 1;
	return value_assign(view, left,
			    value_binary(view, infix->sign, left, parse_assignment(parser)));
}

static struct value parse_assignment(struct parser *parser)
{
	return nested(parser, parse_loosest);
}

static struct value parse_list(struct parser *parser)
{
	struct value value = parse_assignment(parser);
	while (accept(parser, ","))
		value = parse_assignment(parser);
	return value;
}

struct value value_evaluate(struct viewpoint *view, const char *text, const char **end_out)
{
	struct parser parser = { view, text, 0 };
	struct value value = end_out ? parse_assignment(&parser) : parse_list(&parser);
	if (peek(&parser) && (!end_out || *parser.at != ','))
		syntax_error(&parser);
	if (end_out)
		*end_out = parser.at;
	return view->err ? value_fail(view, "%s", "") : value;
}

const struct type *value_parse_type(struct viewpoint *view, const char *text)
{
	struct parser parser = { view, text, 0 };
	const struct type *type = take_type(&parser);
	return peek(&parser) ? NULL : type;
}
