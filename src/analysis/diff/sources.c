/* Finds the functions whose source text was edited. */
#include <fnmatch.h>

#include "analysis/diff/parts.h"

enum { COMPARED_LINES = 200 };

/* Moves past blank lines and comments. NULL where the stored text ends. */
static const char *next_code(const struct source_texts *texts, const struct function_row *function,
			     int64_t *offset)
{
	const char *text = NULL;
	while ((text = names_source(texts, function->file, function->line + ++*offset)))
		if (*text && strncmp(text, "//", 2) != 0 && strncmp(text, "# ", 2) != 0 &&
		    fnmatch("/\\**\\*/", text, 0) != 0)
			break;
	return text;
}

/* Compares from the first line to the last that had a cost, as far as both are stored. */
static bool is_edited(const struct source_texts texts[SIDES],
		      const struct function_row *const functions[SIDES], int64_t lines)
{
	for (int64_t before = -1, after = -1;;) {
		const char *a = next_code(&texts[BEFORE], functions[BEFORE], &before);
		const char *b = next_code(&texts[AFTER], functions[AFTER], &after);
		if (!a || !b || MAX(before, after) > MIN(lines, COMPARED_LINES))
			return false;
		if (strcmp(a, b) != 0)
			return true;
	}
}

struct sources {
	struct source_texts texts[SIDES];
	struct map functions[SIDES]; /* by key */
	struct map lengths;	     /* by key: the last line with a cost, from the first */
};

static void sources_deinit(struct sources *sources)
{
	for (enum side side = BEFORE; side < SIDES; side++) {
		names_source_deinit(&sources->texts[side]);
		map_deinit(&sources->functions[side]);
	}
	map_deinit(&sources->lengths);
}

static struct err *load_sources(struct diff *diff, struct sources *sources)
{
	for (enum side side = BEFORE; side < SIDES; side++) {
		struct model *model = diff_model(diff, side);
		TRY(names_load_source(model, &sources->texts[side]));
		VEC_FOR(function, summary_functions(diff->sides[side].summary)) {
			const struct diff_row *row =
				names_find_function(diff, model, function->routine);
			if (!row)
				continue;
			/* Of overloads, the first in the file, so that both sides choose the same.
			 */
			const struct function_row *own = model_function(model, function->routine);
			const struct function_row *known = map_get_pointer(
				&sources->functions[side], (uintptr_t)row->function_key);
			if (!known || own->line < known->line)
				TRY(map_put_pointer(&sources->functions[side],
						    (uintptr_t)row->function_key, own));
		}
	}
	VEC_FOR(each, &diff->tables[DIFF_LINES]) {
		uintptr_t key = (uintptr_t)(*each)->function_key;
		int64_t offset = MAX((*each)->cells[BEFORE].offset, (*each)->cells[AFTER].offset);
		if (offset > (int64_t)map_get(&sources->lengths, key))
			TRY(map_put(&sources->lengths, key, offset));
	}
	return NULL;
}

struct err *sources_compare(struct diff *diff, double all_moved)
{
	AUTO(sources_deinit) struct sources sources = { 0 };
	TRY(load_sources(diff, &sources));
	const char *names = "";
	size_t count = 0;
	double moved = 0;
	VEC_FOR(each, &diff->tables[DIFF_FUNCTIONS]) {
		const struct diff_row *row = *each;
		uintptr_t key = (uintptr_t)row->function_key;
		const struct function_row *functions[] = {
			map_get_pointer(&sources.functions[BEFORE], key),
			map_get_pointer(&sources.functions[AFTER], key)
		};
		if (!functions[BEFORE] || !functions[AFTER])
			continue;
		/* Text is read when a run is recorded, and may be newer than the code. */
		const struct model *model = diff_model(diff, AFTER);
		const char *id =
			model_text(model, model_module(model, functions[AFTER]->module)->build_id);
		if ((*id && pool_find(&diff->shared_builds, id, strlen(id))) ||
		    !is_edited(sources.texts, functions, (int64_t)map_get(&sources.lengths, key)))
			continue;
		moved += fmax(diff_moved(row),
			      fabs(row->cells[AFTER].extra - row->cells[BEFORE].extra));
		if (!(names = diff_join(diff, names, count++, row->name)))
			return err_no_memory();
	}
	if (!count)
		return NULL;
	double share = all_moved ? moved / all_moved : 0;
	return diff_cause(diff, "source", diff_score(WEIGHT_SOURCE, share), share,
			  "The source of %s was edited", names);
}
