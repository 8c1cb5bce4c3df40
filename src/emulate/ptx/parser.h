/* What the parts of the PTX parser share: the tokens, and the names in scope. */
#pragma once

#include "base/map.h"
#include "emulate/ptx/lexer.h"
#include "emulate/ptx/ptx.h"

struct binding {
	uint32_t name, shadowed; /* `shadowed` is 1 + the index of the binding that it hides */
	struct ptx_operand meaning;
	enum ptx_type type; /* of a register */
	uint64_t range;	    /* N in %r<N> */
	uint32_t serial;
};

struct parser {
	struct lexer lexer;
	struct ptx_module *module;
	VEC(struct binding) bindings;
	struct map innermost; /* by name: 1 + the index of its binding */
	uint32_t serials;

	struct ptx_function *function;
	struct map registers;		      /* by serial and number: 1 + the index */
	VEC(struct ptx_operand *) unresolved; /* names that may yet become labels */
	struct map places;		      /* by file, line and column: the last location */
	uint32_t location;
	bool has_label;

	struct bytes strings;	  /* of .debug_str */
	struct map string_labels; /* by name: 1 + the offset */
};

/* Says what was expected, and what stands there. */
MUST_USE struct err *parser_unexpected(const struct parser *parser, const char *expected);

static inline bool parser_accept(struct parser *parser, int kind)
{
	if (parser->lexer.token.kind != kind)
		return false;
	lexer_advance(&parser->lexer);
	return true;
}

static inline bool parser_accept_word(struct parser *parser, const char *word)
{
	return token_is(&parser->lexer.token, word) &&
	       parser_accept(parser, parser->lexer.token.kind);
}

MUST_USE struct err *parser_expect(struct parser *parser, char character);
MUST_USE struct err *parser_integer(struct parser *parser, uint64_t most, uint64_t *value_out);

/* Takes a name, and gives its number in the module's pool. */
MUST_USE struct err *parser_name(struct parser *parser, uint32_t *name_out);

/* Skips up to and past the next semicolon. */
void parser_skip_statement(struct parser *parser);

MUST_USE struct err *parser_bind(struct parser *parser, struct binding binding);
struct binding *parser_find(const struct parser *parser, uint32_t name);

/* Drops the bindings from this index on. */
void parser_unbind(struct parser *parser, size_t first);

/* A constant expression, as a PTX_INTEGER, PTX_FLOAT or PTX_DOUBLE. */
MUST_USE struct err *parser_constant(struct parser *parser, struct ptx_operand *constant_out);

/* One declaration of variables or registers, from its space on, without its semicolon. */
MUST_USE struct err *parser_declaration(struct parser *parser, struct ptx_variable linkage,
					bool is_parameter);
bool parser_at_declaration(const struct parser *parser);

/* From the opening brace of `function` to the closing one. */
MUST_USE struct err *parser_body(struct parser *parser);
