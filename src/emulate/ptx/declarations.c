/* Declarations of registers and variables, with their initial values. */
#include "emulate/ptx/parser.h"

enum { MAX_DIMENSIONS = 8, MAX_INITIAL_BYTES = 1 << 28 };

/* Registers have no space. */
static const char *const spaces[] = {
	[PTX_GENERIC] = ".reg",	  [PTX_GLOBAL] = ".global", [PTX_CONST] = ".const",
	[PTX_SHARED] = ".shared", [PTX_LOCAL] = ".local",   [PTX_PARAM] = ".param"
};

static int space_at(const struct parser *parser)
{
	for (size_t i = 0; i < COUNT_OF(spaces); i++)
		if (token_is(&parser->lexer.token, spaces[i]))
			return (int)i;
	return -1;
}

bool parser_at_declaration(const struct parser *parser)
{
	return parser->lexer.token.kind == TOKEN_DIRECTIVE && space_at(parser) >= 0;
}

struct shape {
	enum ptx_type type;
	unsigned element_bytes, vector, dimensions;
	uint64_t strides[MAX_DIMENSIONS + 1]; /* of what one level of braces holds */
};

static struct err *parse_qualifiers(struct parser *parser, struct ptx_variable *variable,
				    struct shape *shape)
{
	bool is_pointer = false;
	for (const struct token *token = &parser->lexer.token; token->kind == TOKEN_DIRECTIVE;) {
		enum ptx_type type = ptx_type_named(token->text + 1, token->length - 1);
		uint64_t alignment;
		if (parser_accept_word(parser, ".align")) {
			TRY(parser_integer(parser, 1 << 20, &alignment));
			if (!alignment || alignment & (alignment - 1))
				return parser_unexpected(parser, "a power of two before it");
			variable->alignment = is_pointer ? variable->alignment : alignment;
			continue;
		}
		if (parser_accept_word(parser, ".attribute")) {
			TRY(parser_expect(parser, '('));
			if (!parser_accept_word(parser, ".managed"))
				return parser_unexpected(parser, ".managed");
			variable->is_managed = true;
			TRY(parser_expect(parser, ')'));
			continue;
		}
		if (type)
			shape->type = type;
		else if (token_is(token, ".v2") || token_is(token, ".v4"))
			shape->vector = token->text[2] - '0';
		else if (token_is(token, ".ptr"))
			is_pointer = true;
		else if (!is_pointer || space_at(parser) < 0)
			return parser_unexpected(parser, "a type");
		lexer_advance(&parser->lexer);
	}
	shape->element_bytes = (ptx_type_bits(shape->type) + 7) / 8;
	return shape->type ? NULL : parser_unexpected(parser, "a type");
}

static struct err *parse_address(struct parser *parser, struct ptx_operand *target_out)
{
	bool is_generic = parser_accept_word(parser, "generic");
	if (is_generic)
		TRY(parser_expect(parser, '('));
	const struct token *token = &parser->lexer.token;
	const struct binding *binding =
		parser_find(parser, pool_find(&parser->module->names, token->text, token->length));
	bool is_function = binding && binding->meaning.kind == PTX_FUNCTION;
	if (!is_function && (!binding || binding->meaning.kind != PTX_VARIABLE ||
			     binding->meaning.variable->space > PTX_CONST))
		return parser_unexpected(parser, "a function or a global variable");
	*target_out = binding->meaning;
	if (is_function)
		target_out->function->is_pointed_to = true;
	lexer_advance(&parser->lexer);
	if (is_generic)
		TRY(parser_expect(parser, ')'));
	struct ptx_operand offset = { 0 };
	if (token->kind == '+')
		TRY(parser_constant(parser, &offset));
	target_out->value = offset.value;
	return NULL;
}

static struct err *parse_element(struct parser *parser, struct ptx_variable *variable,
				 const struct shape *shape, uint64_t offset)
{
	if (offset > MAX_INITIAL_BYTES || shape->element_bytes > sizeof(uint64_t))
		return parser_unexpected(parser, "a smaller initial value");
	TRY(vec_resize(&variable->initial,
		       MAX(variable->initial.count, offset + shape->element_bytes)));
	struct ptx_relocation relocation = { .offset = offset, .size_bytes = shape->element_bytes };
	if (parser->lexer.token.kind == TOKEN_NAME) {
		TRY(parse_address(parser, &relocation.target));
		return vec_push(&variable->relocations, relocation);
	}
	struct ptx_operand constant;
	TRY(parser_constant(parser, &constant));
	/* 0xff00(name) is one byte of an address. */
	if (constant.value && parser_accept(parser, '(')) {
		relocation.shift = __builtin_ctzll(constant.value);
		TRY(parse_address(parser, &relocation.target));
		TRY(parser_expect(parser, ')'));
		return vec_push(&variable->relocations, relocation);
	}
	union {
		int64_t bits;
		float narrow;
		double wide;
	} value = { constant.value };
	if (shape->type == PTX_F32 && constant.kind != PTX_FLOAT)
		value.narrow = constant.kind == PTX_DOUBLE ? (float)value.wide : (float)value.bits;
	else if (shape->type == PTX_F64 && constant.kind != PTX_DOUBLE)
		value.wide = constant.kind == PTX_FLOAT ? value.narrow : (double)value.bits;
	memcpy(variable->initial.items + offset, &value, shape->element_bytes);
	return NULL;
}

static struct err *parse_initial(struct parser *parser, struct ptx_variable *variable,
				 const struct shape *shape, unsigned level, uint64_t offset)
{
	if (level == shape->dimensions)
		return parse_element(parser, variable, shape, offset);
	TRY(parser_expect(parser, '{'));
	do {
		TRY(parse_initial(parser, variable, shape, level + 1, offset));
		offset += shape->strides[level + 1];
	} while (parser_accept(parser, ','));
	return parser_expect(parser, '}');
}

static struct err *parse_dimensions(struct parser *parser, struct shape *shape)
{
	uint64_t counts[MAX_DIMENSIONS];
	while (shape->dimensions < MAX_DIMENSIONS - 1 && parser_accept(parser, '[')) {
		uint64_t *count = &counts[shape->dimensions++];
		*count = 0;
		if (parser->lexer.token.kind != ']')
			TRY(parser_integer(parser, PTX_MAX_VARIABLE_BYTES, count));
		TRY(parser_expect(parser, ']'));
	}
	if (shape->vector)
		counts[shape->dimensions++] = shape->vector;
	shape->strides[shape->dimensions] = shape->element_bytes;
	for (unsigned i = shape->dimensions; i--;)
		if (__builtin_mul_overflow(shape->strides[i + 1], counts[i], &shape->strides[i]) ||
		    shape->strides[i] > PTX_MAX_VARIABLE_BYTES)
			return parser_unexpected(parser, "an array of at most 64 GB before it");
	return NULL;
}

static struct err *declare_variable(struct parser *parser, uint32_t name,
				    const struct ptx_variable *pattern, struct shape shape)
{
	struct ptx_module *module = parser->module;
	struct ptx_variable *variable = arena_alloc(&module->arena, 1, sizeof(*variable));
	if (!variable)
		return err_no_memory();
	*variable = *pattern;
	variable->name = pool_get(&module->names, name);
	variable->index = module->all_variables.count;
	TRY(vec_push(&module->all_variables, variable));
	TRY(parser_bind(parser, (struct binding){ .name = name,
						  .meaning = { .kind = PTX_VARIABLE,
							       .variable = variable } }));
	TRY(parse_dimensions(parser, &shape));
	if (parser_accept(parser, '='))
		TRY(parse_initial(parser, variable, &shape, 0, 0));
	variable->size_bytes = shape.strides[0] ? shape.strides[0] : variable->initial.count;
	if (variable->initial.count > variable->size_bytes)
		return parser_unexpected(parser, "fewer initial values before it");
	if (!variable->alignment)
		variable->alignment = shape.element_bytes * MAX(shape.vector, 1);
	if (variable->space <= PTX_SHARED)
		return vec_push(&module->variables, variable);
	return parser->function ? vec_push(&parser->function->variables, variable)
				: parser_unexpected(parser, "a function around this declaration");
}

static struct err *declare_registers(struct parser *parser, uint32_t name, struct shape shape)
{
	struct binding binding = { .name = name, .meaning.kind = PTX_REGISTER, .type = shape.type };
	if (!parser->function || shape.vector)
		return parser_unexpected(parser, "scalar registers, inside a function, before it");
	if (parser_accept(parser, '<')) {
		TRY(parser_integer(parser, UINT32_MAX - 1, &binding.range));
		TRY(parser_expect(parser, '>'));
	}
	return parser_bind(parser, binding);
}

struct err *parser_declaration(struct parser *parser, struct ptx_variable linkage,
			       bool is_parameter)
{
	int space = space_at(parser);
	if (space < 0 || (is_parameter && space != PTX_PARAM))
		return parser_unexpected(parser, is_parameter ? ".param" : "a declaration");
	lexer_advance(&parser->lexer);
	linkage.space = space;
	struct shape shape = { 0 };
	TRY(parse_qualifiers(parser, &linkage, &shape));
	do {
		uint32_t name;
		TRY(parser_name(parser, &name));
		TRY(space == PTX_GENERIC ? declare_registers(parser, name, shape)
					 : declare_variable(parser, name, &linkage, shape));
	} while (!is_parameter && parser_accept(parser, ','));
	return NULL;
}
