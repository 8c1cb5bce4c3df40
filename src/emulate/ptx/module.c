/* The top level of a PTX module. */
#include <math.h>
#include <stdlib.h>

#include "base/mem.h"
#include "emulate/ptx/parser.h"

static struct err *parse_parameters(struct parser *parser, bool are_results)
{
	struct ptx_function *function = parser->function;
	if (!parser_accept(parser, '('))
		return NULL;
	for (bool is_first = true; !parser_accept(parser, ')'); is_first = false) {
		if (!is_first)
			TRY(parser_expect(parser, ','));
		TRY(parser_declaration(parser, (struct ptx_variable){ 0 }, true));
		struct ptx_variable *variable =
			function->variables.items[--function->variables.count];
		TRY(are_results ? vec_push(&function->results, variable)
				: vec_push(&function->parameters, variable));
	}
	return NULL;
}

/* Directives between a function's parameters and its body. Most only guide the assembler. */
static struct err *parse_tuning(struct parser *parser)
{
	struct ptx_function *function = parser->function;
	while (parser->lexer.token.kind == TOKEN_DIRECTIVE) {
		struct token directive = parser->lexer.token;
		if (token_is(&directive, ".pragma")) {
			parser_skip_statement(parser);
			continue;
		}
		lexer_advance(&parser->lexer);
		uint32_t sizes[3] = { 1, 1, 1 };
		for (size_t i = 0; i < 3 && parser->lexer.token.kind == TOKEN_INTEGER; i++) {
			uint64_t size;
			TRY(parser_integer(parser, UINT16_MAX, &size));
			sizes[i] = size;
			parser_accept(parser, ',');
		}
		if (token_is(&directive, ".maxntid"))
			function->max_threads = sizes[0] * sizes[1] * sizes[2];
		else if (token_is(&directive, ".reqntid"))
			memcpy(function->required_threads, sizes, sizeof(sizes));
		else if (token_is(&directive, ".reqnctapercluster"))
			memcpy(function->cluster, sizes, sizeof(sizes));
	}
	return NULL;
}

static struct err *skip_braces(struct parser *parser)
{
	TRY(parser_expect(parser, '{'));
	for (size_t depth = 1; depth; lexer_advance(&parser->lexer)) {
		if (parser->lexer.token.kind == TOKEN_END)
			return parser_unexpected(parser, "`}`");
		depth += (parser->lexer.token.kind == '{') - (parser->lexer.token.kind == '}');
	}
	return NULL;
}

/* The name follows the results, but must be bound outside the scope that they open. */
static struct err *find_function(struct parser *parser)
{
	struct lexer start = parser->lexer;
	if (parser->lexer.token.kind == '(')
		while (parser->lexer.token.kind != TOKEN_END && !parser_accept(parser, ')'))
			lexer_advance(&parser->lexer);
	uint32_t name;
	TRY(parser_name(parser, &name));
	parser->lexer = start;

	struct ptx_module *module = parser->module;
	const struct binding *known = parser_find(parser, name);
	if (known && known->meaning.kind == PTX_FUNCTION && !known->meaning.function->is_defined) {
		parser->function = known->meaning.function;
		parser->function->results.count = parser->function->parameters.count = 0;
		return NULL;
	}
	if (!(parser->function = arena_alloc(&module->arena, 1, sizeof(*parser->function))))
		return err_no_memory();
	parser->function->name = pool_get(&module->names, name);
	parser->function->module = module;
	parser->function->index = module->functions.count;
	TRY(vec_push(&module->functions, parser->function));
	struct ptx_operand meaning = { .kind = PTX_FUNCTION, .function = parser->function };
	return parser_bind(parser, (struct binding){ .name = name, .meaning = meaning });
}

static struct err *parse_function(struct parser *parser, bool is_kernel, bool is_visible)
{
	TRY(find_function(parser));
	struct ptx_function *function = parser->function;
	function->is_kernel = is_kernel;
	function->is_visible = is_visible;
	size_t first_binding = parser->bindings.count;
	TRY(parse_parameters(parser, true));
	lexer_advance(&parser->lexer);
	TRY(parse_parameters(parser, false));
	TRY(parse_tuning(parser));
	if (!parser_accept(parser, ';')) {
		function->is_defined = true;
		struct lexer start = parser->lexer;
		AUTO(err_release) struct err *problem = parser_body(parser);
		if (err_code(problem) == ERR_NO_MEMORY)
			return TAKE(problem);
		if (problem) {
			function->problem =
				arena_strdup(&parser->module->arena, err_message(problem));
			parser->lexer = start;
			TRY(function->problem ? skip_braces(parser) : err_no_memory());
		}
	}
	parser_unbind(parser, first_binding);
	parser->function = NULL;
	return NULL;
}

/* Undoes C's escapes, which compilers use for quotes and for bytes beyond ASCII. */
static void unescape(char *text)
{
	char *to = text;
	for (const char *at = text; *at; to++) {
		if (at[0] != '\\' || !at[1]) {
			*to = *at++;
		} else if (strspn(at + 1, "01234567") >= 3) {
			*to = (char)((at[1] - '0') << 6 | (at[2] - '0') << 3 | (at[3] - '0'));
			at += 4;
		} else {
			*to = at[1];
			at += 2;
		}
	}
	*to = '\0';
}

static struct err *parse_file(struct parser *parser)
{
	struct arena *arena = &parser->module->arena;
	uint64_t number, ignored;
	TRY(parser_integer(parser, UINT32_MAX, &number));
	char *path = NULL;
	/* clang gives the folder and the name apart. */
	for (const struct token *token = &parser->lexer.token; token->kind == TOKEN_STRING;
	     lexer_advance(&parser->lexer)) {
		bool has_folder = path && *token->text != '/';
		if (!(path = arena_printf(arena, "%s%s%.*s", has_folder ? path : "",
					  has_folder ? "/" : "", (int)token->length, token->text)))
			return err_no_memory();
	}
	if (!path)
		return parser_unexpected(parser, "a file's name");
	unescape(path);
	while (parser_accept(parser, ','))
		TRY(parser_integer(parser, UINT64_MAX, &ignored));
	return vec_push(&parser->module->files, (struct ptx_file){ number, path });
}

static struct err *parse_section(struct parser *parser)
{
	const struct token *token = &parser->lexer.token;
	bool has_strings = token_is(token, ".debug_str");
	TRY(vec_push(&parser->module->sections, token->text));
	lexer_advance(&parser->lexer);
	if (!has_strings)
		return skip_braces(parser);
	TRY(parser_expect(parser, '{'));
	while (!parser_accept(parser, '}')) {
		uint32_t label;
		if (token->kind == TOKEN_INTEGER) {
			TRY(vec_push(&parser->strings, (uint8_t)token->value));
			lexer_advance(&parser->lexer);
		} else if (!parser_accept_word(parser, ".b8") && !parser_accept(parser, ',')) {
			TRY(parser_name(parser, &label));
			TRY(parser_expect(parser, ':'));
			TRY(map_put(&parser->string_labels, label, parser->strings.count + 1));
		}
	}
	return NULL;
}

static struct err *parse_target(struct parser *parser)
{
	do {
		uint32_t name;
		TRY(parser_name(parser, &name));
		const char *word = pool_get(&parser->module->names, name);
		if (strncmp(word, "sm_", 3) == 0)
			parser->module->architecture = strtoul(word + 3, NULL, 10);
		parser->module->is_debug |= strcmp(word, "debug") == 0;
	} while (parser_accept(parser, ','));
	return NULL;
}

static struct err *parse_item(struct parser *parser)
{
	if (parser_accept_word(parser, ".target"))
		return parse_target(parser);
	if (parser_accept_word(parser, ".address_size"))
		return parser_accept_word(parser, "64") ? NULL : parser_unexpected(parser, "64");
	if (parser_accept_word(parser, ".file"))
		return parse_file(parser);
	if (parser_accept_word(parser, ".section"))
		return parse_section(parser);
	if (parser_accept_word(parser, ".pragma")) {
		parser_skip_statement(parser);
		return NULL;
	}
	struct ptx_variable linkage = { .is_extern = parser_accept_word(parser, ".extern") };
	linkage.is_visible = parser_accept_word(parser, ".visible") ||
			     parser_accept_word(parser, ".weak") ||
			     parser_accept_word(parser, ".common");
	bool is_kernel = parser_accept_word(parser, ".entry");
	if (is_kernel || parser_accept_word(parser, ".func"))
		return parse_function(parser, is_kernel, linkage.is_visible);
	TRY(parser_declaration(parser, linkage, false));
	return parser_expect(parser, ';');
}

static struct err *name_inlined_functions(struct parser *parser)
{
	const struct bytes *strings = &parser->strings;
	if (!strings->count)
		return NULL;
	const char *kept = arena_copy(&parser->module->arena, strings->items, strings->count);
	if (!kept)
		return err_no_memory();
	VEC_FOR(location, &parser->module->locations) {
		uint64_t start = map_get(&parser->string_labels, location->name_label);
		if (start && start - 1 + location->name_offset < strings->count)
			location->function = kept + start - 1 + location->name_offset;
	}
	return NULL;
}

static struct err *parse_module(struct parser *parser)
{
	lexer_advance(&parser->lexer);
	if (!parser_accept_word(parser, ".version"))
		return parser_unexpected(parser, ".version");
	double version;
	memcpy(&version, &parser->lexer.token.value, sizeof(version));
	if (parser->lexer.token.kind != TOKEN_DOUBLE || !(version < 1000))
		return parser_unexpected(parser, "a version");
	parser->module->version = lround(version * 10);
	lexer_advance(&parser->lexer);
	while (parser->lexer.token.kind != TOKEN_END)
		TRY(parse_item(parser));
	return name_inlined_functions(parser);
}

static void parser_deinit(struct parser *parser)
{
	ptx_free(parser->module);
	vec_deinit(&parser->bindings);
	vec_deinit(&parser->unresolved);
	vec_deinit(&parser->strings);
	map_deinit(&parser->innermost);
	map_deinit(&parser->registers);
	map_deinit(&parser->places);
	map_deinit(&parser->string_labels);
}

struct err *ptx_parse(const char *text, size_t size_bytes, struct ptx_module **module_out)
{
	if (size_bytes > PTX_MAX_TEXT_BYTES)
		return err_new(ERR_UNSUPPORTED, "the PTX is larger than 1 GB");
	AUTO(parser_deinit)
	struct parser parser = { .module = mem_alloc(1, sizeof(*parser.module)) };
	if (!parser.module ||
	    !(parser.module->text = arena_copy(&parser.module->arena, text, size_bytes)))
		return err_no_memory();
	parser.lexer = (struct lexer){ .at = parser.module->text, .line = 1 };
	TRY(parse_module(&parser));
	*module_out = TAKE(parser.module);
	return NULL;
}
