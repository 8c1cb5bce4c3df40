/* Finds the instructions that a user's word for a place stands for. */
#include <stdlib.h>
#include <string.h>

#include "base/mem.h"
#include "base/str.h"
#include "debug/emulated/code.h"

struct search {
	const char *file; /* or NULL */
	const char *name; /* NULL for a line */
	uint32_t line;
	struct spots *spots;
	struct map seen; /* the copies of functions that have their spot */
};

static void search_deinit(struct search *search)
{
	map_deinit(&search->seen);
}

static bool is_in_file(const struct search *search, const struct function *function,
		       const struct ptx_location *location)
{
	if (!search->file || !location)
		return !search->file;
	const char *path = ptx_file(function->module->ptx, location->file), *file = search->file;
	while (str_starts(file, "./") || str_starts(file, "../"))
		file = strchr(file, '/') + 1;
	size_t length = strlen(path), wanted = strlen(file);
	if (length >= wanted && strcmp(path + length - wanted, file) == 0)
		return length == wanted || path[length - wanted - 1] == '/';
	AUTO(mem_release) char *real = *file == '/' ? realpath(path, NULL) : NULL;
	return real && strcmp(real, file) == 0;
}

/* Tells apart the copies that inlining makes. */
static const void *copy_at(struct spot spot)
{
	const struct scope *scope = spot_scope(spot);
	const struct ptx_location *location = spot_location(spot);
	return scope ? (const void *)scope->owner
	       : location && location->caller
		       ? ptx_location(spot.function->module->ptx, location->caller)
		       : (const void *)spot.function;
}

static struct err *add_once(struct search *search, const void *copy, struct spot spot)
{
	if (map_get(&search->seen, (uintptr_t)copy))
		return NULL;
	TRY(map_put(&search->seen, (uintptr_t)copy, true));
	return vec_push(search->spots, spot);
}

/* With -lineinfo alone, only the line table names what was inlined. */
static struct err *find_in_rows(struct search *search, const struct function *function,
				size_t length)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	for (struct spot spot = spot_in(function, 0);
	     spot.instruction < function->ptx->instructions.count; spot.instruction++) {
		const struct ptx_location *location = spot_location(spot);
		if (!location || !location->function || !spot_starts_row(spot))
			continue;
		const char *name =
			code_source_name(&arena, location->function) ?: location->function;
		if (code_name_matches(name, search->name, length) &&
		    is_in_file(search, function, location))
			TRY(add_once(search, copy_at(spot), spot));
	}
	return NULL;
}

static struct err *find_name(struct search *search, const struct function *function)
{
	/* Parameters are not compared, so a name with them stands for every overload. */
	const char *call = strstr(search->name, "operator()");
	size_t length = call ? (size_t)(call - search->name) + strlen("operator()")
			     : strcspn(search->name, "(");
	struct spot spot = spot_in(function, function_body(function));
	spot.hidden = spot_calls_begun(spot);
	if ((code_name_matches(function->name, search->name, length) ||
	     strcmp(function->ptx->name, search->name) == 0) &&
	    is_in_file(search, function, spot_location(spot)))
		TRY(vec_push(search->spots, spot));
	if (!function->scopes)
		return find_in_rows(search, function, length);
	for (spot.instruction = spot.hidden = 0; spot_scope(spot);
	     spot.instruction++, spot.hidden = 0)
		for (const struct scope *owner = spot_scope(spot)->owner; owner->parent;
		     owner = owner->parent->owner, spot.hidden++)
			if (code_name_matches(owner->name, search->name, length) &&
			    is_in_file(search, function, spot_location(spot)))
				TRY(add_once(search, owner, spot));
	return NULL;
}

/* A line that only makes an inlined call has no row of its own. */
static struct err *find_calls(struct search *search, struct spot spot)
{
	const struct scope *scope = spot_scope(spot);
	for (uint32_t count = spot_calls_begun(spot); spot.hidden++ < count;
	     scope = scope->owner->parent) {
		const struct scope *owner = scope->owner;
		if (owner->call_line == search->line &&
		    is_in_file(search, spot.function,
			       &(struct ptx_location){ .file = owner->call_file }))
			TRY(add_once(search, owner->parent->owner, spot));
	}
	return NULL;
}

static struct err *find_line(struct search *search, const struct function *function)
{
	uint32_t body = function_body(function);
	for (struct spot spot = spot_in(function, 0);
	     spot.instruction < function->ptx->instructions.count; spot.instruction++) {
		const struct ptx_location *location = spot_location(spot);
		TRY(find_calls(search, spot));
		if (location && location->line == search->line &&
		    is_in_file(search, function, location))
			TRY(add_once(search, copy_at(spot),
				     spot_in(function, MAX(spot.instruction, body))));
	}
	return NULL;
}

/* The next line with code, if the line lies inside one copy of a function; else UINT32_MAX. */
static struct err *next_line(const struct search *search, const struct function *function,
			     uint32_t *line)
{
	AUTO(map_deinit) struct map began = { 0 };
	for (struct spot spot = spot_in(function, 0);
	     spot.instruction < function->ptx->instructions.count; spot.instruction++) {
		const struct ptx_location *location = spot_location(spot);
		if (!location || !spot_starts_row(spot) || !is_in_file(search, function, location))
			continue;
		const struct scope *scope = spot_scope(spot);
		const struct ptx_location *first =
			ptx_location(function->module->ptx, function->ptx->location);
		uint32_t opening = scope ? scope->owner->line
				   : !location->caller && first->file == location->file
					   ? first->line
					   : 0;
		if (location->line < search->line || (opening && opening <= search->line))
			TRY(map_put(&began, (uintptr_t)copy_at(spot), true));
		if (location->line > search->line && map_get(&began, (uintptr_t)copy_at(spot)))
			*line = MIN(*line, location->line);
	}
	return NULL;
}

#define FUNCTIONS(function, code)                                                                  \
	VEC_FOR(module_, &(code)->modules)                                                         \
		for (const struct function *function = (*module_)->functions;                      \
		     function < (*module_)->functions + (*module_)->ptx->functions.count;          \
		     function++)

static struct err *find(const struct code *code, struct search *search)
{
	FUNCTIONS(function, code)
	if (function->ptx->instructions.count)
		TRY((search->name ? find_name : find_line)(search, function));
	return NULL;
}

static char *unquoted(char *text)
{
	text += strspn(text, " \t'\"");
	for (size_t length = strlen(text); length && strchr(" \t'\"", text[length - 1]);)
		text[--length] = '\0';
	return text;
}

struct err *code_find(const struct code *code, const char *place, struct spots *spots)
{
	char *end;
	if (*place == '*') {
		struct spot spot = code_spot_at(code, strtoull(place + 1, &end, 0));
		return spot.function && !*end ? vec_push(spots, spot) : NULL;
	}
	AUTO(mem_release) char *copy = mem_strdup(place);
	if (!copy)
		return err_no_memory();
	AUTO(search_deinit) struct search search = { .spots = spots };
	char *rest = copy;
	for (char *colon = copy; (colon = strchr(colon, ':')); colon += 1 + (colon[1] == ':'))
		rest = colon[1] == ':' ? rest : colon + 1;
	if (rest > copy) {
		rest[-1] = '\0';
		search.file = unquoted(copy);
	}
	rest = unquoted(rest);
	search.line = strtoul(rest, &end, 10);
	search.name = *end ? rest : NULL;
	if (!search.name && !search.file)
		return NULL;
	size_t known = spots->count;
	TRY(find(code, &search));
	if (search.name || spots->count > known)
		return NULL;
	uint32_t line = UINT32_MAX;
	FUNCTIONS(function, code)
	TRY(next_line(&search, function, &line));
	search.line = line;
	return find(code, &search);
}
