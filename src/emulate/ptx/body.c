/* The statements of a function. */
#include <stdlib.h>

#include "emulate/ptx/parser.h"

static struct err *use_register(struct parser *parser, const struct binding *binding,
				int64_t number, struct ptx_operand *operand)
{
	struct ptx_function *function = parser->function;
	uint64_t key = map_key_pair(binding->serial, (uint32_t)number);
	if (!map_get(&parser->registers, key)) {
		const char *name = pool_get(&parser->module->names, binding->name);
		TRY(vec_push(&function->registers,
			     (struct ptx_register){ name, number, binding->type }));
		TRY(map_put(&parser->registers, key, function->registers.count));
	}
	operand->kind = PTX_REGISTER;
	operand->index = map_get(&parser->registers, key) - 1;
	return NULL;
}

/* The declaration %r<N> that a name such as %r12 belongs to. */
static const struct binding *find_range(const struct parser *parser, const struct token *token,
					int64_t *number_out)
{
	for (size_t stem = token->length;
	     stem > 1 && token->text[stem - 1] >= '0' && token->text[stem - 1] <= '9';) {
		uint64_t number = strtoull(token->text + --stem, NULL, 10);
		const struct binding *binding =
			parser_find(parser, pool_find(&parser->module->names, token->text, stem));
		if (binding && number < binding->range) {
			*number_out = (int64_t)number;
			return binding;
		}
	}
	return NULL;
}

static struct err *parse_named(struct parser *parser, struct ptx_operand *operand)
{
	const struct token *token = &parser->lexer.token;
	int64_t number = -1;
	const struct binding *binding =
		parser_find(parser, pool_find(&parser->module->names, token->text, token->length));
	if (!binding || binding->range)
		binding = find_range(parser, token, &number);
	if (binding && binding->meaning.kind == PTX_REGISTER) {
		TRY(use_register(parser, binding, number, operand));
	} else if (binding && binding->meaning.kind != PTX_LABEL) {
		*operand = binding->meaning;
	} else if (token_is(token, "_")) {
		operand->kind = PTX_SINK;
	} else {
		/* A label's scope is its whole block, so it is looked up when that ends. */
		TRY(pool_intern(&parser->module->names, token->text, token->length,
				&operand->index));
		operand->name = pool_get(&parser->module->names, operand->index);
		operand->kind = *operand->name == '%' ? PTX_SPECIAL : PTX_LABEL;
	}
	lexer_advance(&parser->lexer);

	struct ptx_operand offset = { 0 };
	if (operand->kind == PTX_VARIABLE && parser_accept(parser, '['))
		return parser_unexpected(parser,
					 "an offset in bytes, such as name+4, for an index");
	if (token->kind == '+' || token->kind == '-')
		TRY(parser_constant(parser, &offset));
	operand->value = offset.value;
	return NULL;
}

static struct err *keep_list(struct parser *parser, const struct ptx_operand *items, size_t count,
			     struct ptx_operand *list)
{
	list->items = arena_copy(&parser->module->arena, items, count * sizeof(*items));
	list->count = count;
	if (!list->items)
		return err_no_memory();
	for (size_t i = 0; i < count; i++)
		if (items[i].kind == PTX_LABEL)
			TRY(vec_push(&parser->unresolved, &list->items[i]));
	return NULL;
}

static struct err *parse_operand(struct parser *parser, unsigned depth, bool is_call,
				 struct ptx_operand *operand);

static struct err *parse_list(struct parser *parser, unsigned depth, bool is_call, char closing,
			      struct ptx_operand *list)
{
	struct ptx_operand few[8];
	AUTO(vec_deinit) VEC(struct ptx_operand) many = { 0 };
	size_t count = 0;
	while (!parser_accept(parser, closing)) {
		if (count)
			TRY(parser_expect(parser, ','));
		if (depth > 2)
			return parser_unexpected(parser, "a simpler operand");
		struct ptx_operand item = { 0 };
		TRY(parse_operand(parser, depth + 1, is_call, &item));
		if (count == COUNT_OF(few))
			TRY(vec_append(&many, few, count));
		if (count >= COUNT_OF(few))
			TRY(vec_push(&many, item));
		else
			few[count] = item;
		count++;
	}
	return keep_list(parser, many.count ? many.items : few, count, list);
}

static struct err *parse_single(struct parser *parser, unsigned depth, bool is_call,
				struct ptx_operand *operand)
{
	const struct token *token = &parser->lexer.token;
	operand->kind = token->kind == '[' ? PTX_ADDRESS : PTX_LIST;
	if (parser_accept(parser, '['))
		return parse_list(parser, depth, false, ']', operand);
	if (parser_accept(parser, '{'))
		return parse_list(parser, depth, false, '}', operand);
	if (is_call && parser_accept(parser, '('))
		return parse_list(parser, depth, false, ')', operand);
	bool is_negated = parser_accept(parser, '!');
	if (token->kind == TOKEN_NAME && !token_is(token, "WARP_SZ"))
		TRY(parse_named(parser, operand));
	else
		TRY(parser_constant(parser, operand));
	operand->is_negated = is_negated;
	if (operand->kind == PTX_FUNCTION && !is_call)
		operand->function->is_pointed_to = true;
	return NULL;
}

static struct err *parse_operand(struct parser *parser, unsigned depth, bool is_call,
				 struct ptx_operand *operand)
{
	TRY(parse_single(parser, depth, is_call, operand));
	if (!parser_accept(parser, '|'))
		return NULL;
	struct ptx_operand both[2] = { *operand };
	TRY(parse_single(parser, depth, false, &both[1]));
	*operand = (struct ptx_operand){ .kind = PTX_PAIR };
	return keep_list(parser, both, COUNT_OF(both), operand);
}

static struct err *parse_label(struct parser *parser, uint32_t name)
{
	struct binding label = { .name = name, .meaning.kind = PTX_TARGETS };
	if (parser_accept_word(parser, ".branchtargets")) {
		TRY(parse_list(parser, 0, false, ';', &label.meaning));
	} else if (parser_accept_word(parser, ".callprototype") ||
		   parser_accept_word(parser, ".calltargets")) {
		parser_skip_statement(parser);
	} else {
		label.meaning.kind = PTX_LABEL;
		label.meaning.index = parser->function->instructions.count;
		parser->has_label = true;
		struct ptx_label kept = { pool_get(&parser->module->names, name),
					  label.meaning.index };
		if (parser->module->is_debug)
			TRY(vec_push(&parser->function->labels, kept));
	}
	return parser_bind(parser, label);
}

static struct err *parse_instruction(struct parser *parser)
{
	struct ptx_instruction instruction = { .location = parser->location,
					       .ptx_line = parser->lexer.token.line };
	if (parser_accept(parser, '@')) {
		TRY(parse_single(parser, 0, false, &instruction.guard));
		if (instruction.guard.kind != PTX_REGISTER)
			return parser_unexpected(parser, "a predicate before it");
	}
	uint32_t name;
	TRY(parser_name(parser, &name));
	if (!instruction.guard.kind && parser_accept(parser, ':'))
		return parse_label(parser, name);

	instruction.opcode = pool_get(&parser->module->names, name);
	const char *start = parser->lexer.token.text;
	struct ptx_operand operands = { 0 };
	TRY(parse_list(parser, 0, strncmp(instruction.opcode, "call", 4) == 0, ';', &operands));
	instruction.operands = operands.items;
	instruction.operand_count = operands.count;
	instruction.text_offset = start - parser->module->text;
	instruction.text_bytes = strcspn(start, ";");
	instruction.is_target = parser->has_label;
	parser->has_label = false;
	return vec_push(&parser->function->instructions, instruction);
}

static struct err *parse_place(struct parser *parser, struct ptx_location *location,
			       uint64_t *key_out)
{
	uint64_t file, line, column;
	TRY(parser_integer(parser, UINT32_MAX, &file));
	TRY(parser_integer(parser, UINT32_MAX, &line));
	TRY(parser_integer(parser, UINT32_MAX, &column));
	*location = (struct ptx_location){ .file = file, .line = line };
	*key_out = hash_u64(map_key_pair(file, line)) + column;
	return NULL;
}

static struct err *parse_location(struct parser *parser)
{
	struct ptx_module *module = parser->module;
	struct ptx_location location, caller;
	uint64_t key, caller_key;
	TRY(parse_place(parser, &location, &key));
	while (parser_accept(parser, ',')) {
		if (parser_accept_word(parser, "function_name")) {
			TRY(parser_name(parser, &location.name_label));
			if (parser_accept(parser, '+'))
				TRY(parser_integer(parser, UINT32_MAX, &location.name_offset));
			continue;
		}
		if (!parser_accept_word(parser, "inlined_at"))
			return parser_unexpected(parser, "function_name or inlined_at");
		TRY(parse_place(parser, &caller, &caller_key));
		if (!(location.caller = map_get(&parser->places, caller_key))) {
			TRY(vec_push(&module->locations, caller));
			location.caller = module->locations.count;
		}
	}
	TRY(vec_push(&module->locations, location));
	/* Line 0 is code that the compiler made up or merged. It goes with what precedes it. */
	if (location.line)
		parser->location = module->locations.count;
	if (!parser->function->location)
		parser->function->location = parser->location;
	return map_put(&parser->places, key, module->locations.count);
}

static void resolve_labels(struct parser *parser, size_t first_binding, size_t first_use)
{
	size_t kept = first_use;
	for (size_t i = first_use; i < parser->unresolved.count; i++) {
		struct ptx_operand *use = parser->unresolved.items[i];
		const struct binding *binding = parser_find(parser, use->index);
		if (binding && binding->meaning.kind == PTX_LABEL &&
		    (size_t)(binding - parser->bindings.items) >= first_binding)
			use->index = binding->meaning.index;
		else
			parser->unresolved.items[kept++] = use;
	}
	parser->unresolved.count = kept;
}

static struct err *parse_block(struct parser *parser, unsigned depth)
{
	if (depth > PTX_MAX_NESTING)
		return parser_unexpected(parser, "at most 256 nested blocks");
	size_t first_binding = parser->bindings.count, first_use = parser->unresolved.count;
	TRY(parser_expect(parser, '{'));
	while (!parser_accept(parser, '}')) {
		if (parser->lexer.token.kind == '{') {
			TRY(parse_block(parser, depth + 1));
		} else if (parser_accept_word(parser, ".loc")) {
			TRY(parse_location(parser));
		} else if (parser_accept_word(parser, ".pragma")) {
			parser_skip_statement(parser);
		} else if (parser_at_declaration(parser)) {
			TRY(parser_declaration(parser, (struct ptx_variable){ 0 }, false));
			TRY(parser_expect(parser, ';'));
		} else if (!parser_accept(parser, ';')) {
			TRY(parse_instruction(parser));
		}
	}
	resolve_labels(parser, first_binding, first_use);
	parser_unbind(parser, first_binding);
	return NULL;
}

struct err *parser_body(struct parser *parser)
{
	parser->unresolved.count = parser->location = 0;
	parser->has_label = false;
	map_deinit(&parser->registers);
	parser->registers = (struct map){ 0 };
	TRY(parse_block(parser, 0));
	if (parser->unresolved.count)
		return err_new(ERR_MALFORMED, "its PTX uses `%.60s`, which it does not declare",
			       parser->unresolved.items[0]->name);
	return NULL;
}
