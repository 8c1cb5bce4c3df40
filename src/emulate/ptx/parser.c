/* Tokens, scopes and constant expressions. */
#include "emulate/ptx/parser.h"

struct err *parser_unexpected(const struct parser *parser, const char *expected)
{
	const struct token *token = &parser->lexer.token;
	if (token->kind == TOKEN_END)
		return err_new(ERR_MALFORMED, "PTX line %u: expected %s, but the text ends",
			       token->line, expected);
	return err_new(ERR_MALFORMED, "PTX line %u: expected %s, not `%.*s`", token->line, expected,
		       (int)MIN(token->length, 60), token->text);
}

struct err *parser_expect(struct parser *parser, char character)
{
	if (parser_accept(parser, character))
		return NULL;
	return parser_unexpected(parser, (char[]){ '`', character, '`', 0 });
}

struct err *parser_integer(struct parser *parser, uint64_t most, uint64_t *value_out)
{
	if (parser->lexer.token.kind != TOKEN_INTEGER)
		return parser_unexpected(parser, "a number");
	if (parser->lexer.token.value > most)
		return parser_unexpected(parser, "a smaller number");
	*value_out = parser->lexer.token.value;
	lexer_advance(&parser->lexer);
	return NULL;
}

struct err *parser_name(struct parser *parser, uint32_t *name_out)
{
	const struct token *token = &parser->lexer.token;
	if (token->kind != TOKEN_NAME)
		return parser_unexpected(parser, "a name");
	TRY(pool_intern(&parser->module->names, token->text, token->length, name_out));
	lexer_advance(&parser->lexer);
	return NULL;
}

void parser_skip_statement(struct parser *parser)
{
	while (parser->lexer.token.kind != TOKEN_END && !parser_accept(parser, ';'))
		lexer_advance(&parser->lexer);
}

struct err *parser_bind(struct parser *parser, struct binding binding)
{
	binding.shadowed = map_get(&parser->innermost, binding.name);
	binding.serial = ++parser->serials;
	TRY(vec_push(&parser->bindings, binding));
	return map_put(&parser->innermost, binding.name, parser->bindings.count);
}

struct binding *parser_find(const struct parser *parser, uint32_t name)
{
	uint64_t position = map_get(&parser->innermost, name);
	return position ? &parser->bindings.items[position - 1] : NULL;
}

void parser_unbind(struct parser *parser, size_t first)
{
	while (parser->bindings.count > first) {
		const struct binding *binding = &parser->bindings.items[--parser->bindings.count];
		/* The key is there already, so this cannot fail. */
		err_free(map_put(&parser->innermost, binding->name, binding->shadowed));
	}
}

static struct err *expression(struct parser *parser, unsigned depth, int least,
			      struct ptx_operand *value_out);

static struct err *primary(struct parser *parser, unsigned depth, struct ptx_operand *value_out)
{
	struct token token = parser->lexer.token;
	if (depth > PTX_MAX_NESTING)
		return parser_unexpected(parser, "a simpler expression");
	if (parser_accept(parser, '(')) {
		TRY(expression(parser, depth + 1, 1, value_out));
		return parser_expect(parser, ')');
	}
	if (parser_accept(parser, '-') || parser_accept(parser, '~') ||
	    parser_accept(parser, '+')) {
		TRY(primary(parser, depth + 1, value_out));
		if (token.kind == '~')
			value_out->value = ~value_out->value;
		else if (token.kind == '-' && value_out->kind == PTX_INTEGER)
			value_out->value = -value_out->value;
		else if (token.kind == '-')
			value_out->value ^= value_out->kind == PTX_FLOAT ? 0x80000000 : INT64_MIN;
		return NULL;
	}
	*value_out = (struct ptx_operand){ .kind = PTX_INTEGER, .value = (int64_t)token.value };
	if (parser_accept(parser, TOKEN_FLOAT))
		value_out->kind = PTX_FLOAT;
	else if (parser_accept(parser, TOKEN_DOUBLE))
		value_out->kind = PTX_DOUBLE;
	else if (parser_accept_word(parser, "WARP_SZ"))
		value_out->value = 32;
	else if (!parser_accept(parser, TOKEN_INTEGER))
		return parser_unexpected(parser, "an operand");
	return NULL;
}

static int precedence(int kind)
{
	static const char *const levels[] = { "|", "^", "&", "<>", "+-", "*/" };
	for (size_t i = 0; kind < TOKEN_END && i < COUNT_OF(levels); i++)
		if (strchr(levels[i], kind))
			return (int)i + 1;
	return 0;
}

static int64_t apply(int symbol, int64_t a, int64_t b)
{
	switch (symbol) {
	case '|':
		return a | b;
	case '^':
		return a ^ b;
	case '&':
		return a & b;
	case '<':
		return (int64_t)((uint64_t)a << (b & 63));
	case '>':
		return a >> (b & 63);
	case '+':
		return a + b;
	case '-':
		return a - b;
	case '*':
		return a * b;
	default:
		return b == -1 ? -a : a / b;
	}
}

static struct err *expression(struct parser *parser, unsigned depth, int least,
			      struct ptx_operand *value_out)
{
	TRY(primary(parser, depth, value_out));
	for (int symbol; precedence(symbol = parser->lexer.token.kind) >= least;) {
		lexer_advance(&parser->lexer);
		if (symbol == '<' || symbol == '>')
			TRY(parser_expect(parser, (char)symbol));
		struct ptx_operand right;
		TRY(expression(parser, depth + 1, precedence(symbol) + 1, &right));
		if (value_out->kind != PTX_INTEGER || right.kind != PTX_INTEGER ||
		    (symbol == '/' && !right.value))
			return parser_unexpected(parser,
						 "an expression of whole numbers before it");
		value_out->value = apply(symbol, value_out->value, right.value);
	}
	return NULL;
}

struct err *parser_constant(struct parser *parser, struct ptx_operand *constant_out)
{
	return expression(parser, 0, 1, constant_out);
}
