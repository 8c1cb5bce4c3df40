/*
 * Keys that survive a rebuild. A function is its name without a clone's suffix, and its file's base
 * name only where a program has two of that name. A line is its function and its text, so it may
 * move; without the text, it is its distance from the start of the function.
 */
#include <ctype.h>

#include "analysis/diff/parts.h"
#include "base/io.h"
#include "model/scan.h"

enum { MAX_FUNCTION_LINES = 10000 };

static int plain_length(const char *name)
{
	static const char *const suffixes[] = { " [clone ", ".constprop", ".isra",
						".part.",   ".cold",	  ".lto_priv",
						".llvm.",   ".__uniq.",	  ".specialized" };
	size_t length = strlen(name);
	for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
		const char *at = strstr(name, suffixes[i]);
		if (at && at > name && !isalpha((unsigned char)at[strlen(suffixes[i])]))
			length = MIN(length, (size_t)(at - name));
	}
	return (int)length;
}

bool names_is_library(const char *path)
{
	const char *at = strstr(io_base_name(path), ".so");
	return at && (!at[3] || at[3] == '.');
}

const char *names_module(struct diff *diff, const struct model *model, int64_t module)
{
	const char *name = io_base_name(model_module_path(model, module));
	if (!names_is_library(name))
		return diff_text(diff, "%s", name);
	int length = 0, end = (int)(strstr(name, ".so") - name);
	while (length < end && !(name[length] == '-' && isdigit((unsigned char)name[length + 1])))
		length++;
	return diff_text(diff, "%.*s", length, name);
}

static bool holds(const struct pool *pool, const char *text)
{
	return pool_find(pool, text, strlen(text));
}

static struct err *put(struct pool *pool, const char *text)
{
	return text ? pool_intern(pool, text, strlen(text), &(uint32_t){ 0 }) : err_no_memory();
}

static const char *plain_name(struct diff *diff, const struct model *model, uint32_t routine)
{
	const struct function_row *function = model_function(model, routine);
	const char *name = model_text(model, function->name);
	const struct module_row *module = model_module(model, function->module);
	if (module->kind == MODULE_KERNEL && diff->folds_system)
		return diff_text(diff, MARKER_KERNEL);
	if (!(function->flags & FUNCTION_UNNAMED) || module->kind == MODULE_ANONYMOUS ||
	    holds(&diff->shared_builds, model_text(model, module->build_id)))
		return diff_text(diff, "%.*s", plain_length(name), name);
	/* Its name is an address, which means nothing in another build. */
	const char *home = names_is_library(model_text(model, module->path))
				   ? names_module(diff, model, function->module)
				   : "the program";
	return home ? diff_text(diff, "[unnamed code in %s]", home) : NULL;
}

static const char *home_of(struct diff *diff, const struct model *model, uint32_t routine)
{
	const struct function_row *function = model_function(model, routine);
	return function->file
		       ? diff_text(diff, "%s", io_base_name(model_text(model, function->file)))
		       : names_module(diff, model, function->module);
}

static struct err *find_ambiguous(struct diff *diff, const struct summary *summary)
{
	AUTO(map_deinit) struct map homes = { 0 };
	VEC_FOR(row, summary_functions(summary)) {
		const char *name = plain_name(diff, summary->model, row->routine);
		const char *home = home_of(diff, summary->model, row->routine);
		if (!name || !home)
			return err_no_memory();
		const char *known = map_get_pointer(&homes, (uintptr_t)name);
		if (known && known != home && *name != '[')
			TRY(put(&diff->ambiguous, name));
		TRY(map_put_pointer(&homes, (uintptr_t)name, home));
	}
	return NULL;
}

static struct err *find_shared_builds(struct diff *diff)
{
	const struct model *a = diff_model(diff, BEFORE), *b = diff_model(diff, AFTER);
	for (uint32_t id = 1; id <= model_count(a, TABLE_MODULES); id++) {
		const char *build_id = model_text(a, model_module(a, id)->build_id);
		if (*build_id && model_find_text(b, build_id))
			TRY(put(&diff->shared_builds, build_id));
	}
	return NULL;
}

static bool names_system(const struct model *model)
{
	for (uint32_t id = 1; id <= model_count(model, TABLE_MODULES); id++)
		if (model_module(model, id)->kind == MODULE_KERNEL)
			return true;
	return false;
}

struct err *names_prepare(struct diff *diff)
{
	diff->folds_system =
		!names_system(diff_model(diff, BEFORE)) || !names_system(diff_model(diff, AFTER));
	TRY(find_shared_builds(diff));
	for (enum side side = BEFORE; side < SIDES; side++) {
		struct model *model = diff_model(diff, side);
		TRY(find_ambiguous(diff, diff->sides[side].summary));
		AUTO(scan_deinit) struct scan scan = scan_all(model, TABLE_SOURCE_LINES);
		for (const struct source_line_row *row; (row = scan_next(&scan));)
			TRY(put(&diff->sides[side].sources,
				io_base_name(model_text(model, row->file))));
		TRY(TAKE(scan.err));
	}
	return NULL;
}

struct err *names_load_source(struct model *model, struct source_texts *texts)
{
	AUTO(scan_deinit) struct scan scan = scan_all(model, TABLE_SOURCE_LINES);
	for (const struct source_line_row *row; (row = scan_next(&scan));) {
		const char *text = model_text(model, row->text);
		TRY(map_put_pointer(&texts->by_line, map_key_pair(row->file, row->line),
				    text + strspn(text, " \t")));
	}
	return TAKE(scan.err);
}

void names_source_deinit(struct source_texts *texts)
{
	map_deinit(&texts->by_line);
}

const char *names_source(const struct source_texts *texts, uint32_t file, int64_t line)
{
	return map_get_pointer(&texts->by_line, map_key_pair(file, line));
}

static const char *function_key(struct diff *diff, const struct model *model, uint32_t routine,
				const char *name)
{
	if (!name || !holds(&diff->ambiguous, name))
		return name;
	const char *home = home_of(diff, model, routine);
	return home ? diff_text(diff, "%s\n%s", name, home) : NULL;
}

struct err *names_function_row(struct diff *diff, const struct model *model, uint32_t routine,
			       struct diff_row **row_out)
{
	const char *name = plain_name(diff, model, routine),
		   *key = function_key(diff, model, routine, name);
	TRY(diff_row(diff, DIFF_FUNCTIONS, key, name, row_out));
	(*row_out)->function_key = key;
	return NULL;
}

const struct diff_row *names_find_function(struct diff *diff, const struct model *model,
					   uint32_t routine)
{
	return diff_find(diff, DIFF_FUNCTIONS,
			 function_key(diff, model, routine, plain_name(diff, model, routine)));
}

/* How many lines before it in its function have the same text. */
static int count_twins(const struct source_texts *texts, struct place place, int64_t offset,
		       const char *text)
{
	int twins = 0;
	for (int64_t back = 1; back <= offset && offset < MAX_FUNCTION_LINES; back++) {
		const char *other = names_source(texts, place.file, place.line - back);
		twins += other && strcmp(other, text) == 0;
	}
	return twins;
}

struct err *names_line_row(struct diff *diff, enum diff_table table, enum side side,
			   const struct model *model, const struct source_texts *texts,
			   struct place place, struct diff_row **row_out)
{
	uint32_t routine = model_routine(model, place.function);
	const struct function_row *function = model_function(model, routine);
	const char *name = plain_name(diff, model, routine),
		   *owner = function_key(diff, model, routine, name);
	const char *file = model_text(model, place.file),
		   *text = names_source(texts, place.file, place.line);
	int64_t offset = (int64_t)place.line - (function->file == place.file ? function->line : 0);
	if (!owner)
		return err_no_memory();
	bool goes_by_text = text && holds(&diff->sides[!side].sources, io_base_name(file));
	const char *key =
		goes_by_text ? diff_text(diff, "%s\n\n%d %s", owner,
					 count_twins(texts, place, offset, text), text)
			     : diff_text(diff, "%s\n\n+%lld %s", owner, (long long)offset,
					 function->file == place.file ? "" : io_base_name(file));
	TRY(diff_row(diff, table, key, name, row_out));
	(*row_out)->function_key = owner;
	struct diff_cell *cell = &(*row_out)->cells[side];
	if (cell->file)
		return NULL;
	cell->file = diff_text(diff, "%s", file);
	cell->source = text ? diff_text(diff, "%s", text) : NULL;
	cell->line = place.line;
	cell->offset = offset;
	return cell->file ? NULL : err_no_memory();
}

struct err *names_join_edited(struct diff *diff)
{
	AUTO(pool_deinit) struct pool places = { 0 };
	AUTO(map_deinit) struct map gone = { 0 };
	for (enum side side = BEFORE; side < SIDES; side++) {
		VEC_FOR(each, &diff->rows) {
			struct diff_row *row = *each;
			if ((row->table != DIFF_LINES && row->table != DIFF_KERNEL_LINES) ||
			    !row->cells[side].is_seen || diff_is_in_both(row))
				continue;
			int64_t place[] = { row->table, (intptr_t)row->function_key,
					    row->cells[side].offset };
			uint32_t id = 0;
			TRY(pool_intern(&places, place, sizeof(place), &id));
			struct diff_row *old = map_get_pointer(&gone, id);
			if (side == BEFORE) {
				TRY(map_put_pointer(&gone, id, row));
			} else if (old) {
				row->cells[BEFORE] = old->cells[BEFORE];
				old->cells[BEFORE] = (struct diff_cell){ 0 };
				const char *a = row->cells[BEFORE].source,
					   *b = row->cells[AFTER].source;
				row->is_edited = a && b && a != b;
				map_remove(&gone, id);
			}
		}
	}
	return NULL;
}
