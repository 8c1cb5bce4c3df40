/* Finds a function or kernel by the name that a user typed. */
#include "analysis/lookup.h"

#include "analysis/listing.h"
#include "base/suggest.h"

enum name_match lookup_match(const struct model *model, uint32_t routine, const char *typed)
{
	size_t length = strlen(typed);
	/* Findings write names as "normalize()". */
	if (length > 2 && strcmp(typed + length - 2, "()") == 0)
		length -= 2;
	const char *name = model_function_name(model, routine);
	if (strcmp(name, typed) == 0 ||
	    strcmp(model_text(model, model_function(model, routine)->symbol), typed) == 0)
		return EXACT_MATCH;
	char separator = model_function(model, routine)->flags & FUNCTION_PYTHON ? '.' : ':';
	int nesting = 0;
	for (const char *at = name; *at; at++) {
		bool starts = nesting == 0 && (at == name || at[-1] == separator);
		if (starts && strncmp(at, typed, length) == 0 && strchr("<(", at[length]) &&
		    (!at[length] ||
		     !strstr(strrchr(at, '>') ? strrchr(at, '>') : at + length, "::")))
			return LOOSE_MATCH;
		nesting += (*at == '<') - (*at == '>' && nesting > 0);
	}
	return NO_MATCH;
}

struct search {
	const struct model *model;
	struct suggestions suggestions;
	int quality;
	int64_t time_ns;
	uint32_t routine;
};

static void consider(struct search *search, uint32_t routine, int64_t time_ns)
{
	if (!routine || model_function(search->model, routine)->flags & FUNCTION_MARKER)
		return;
	int quality = lookup_match(search->model, routine, search->suggestions.typed);
	if (quality > search->quality ||
	    (quality && quality == search->quality && time_ns > search->time_ns)) {
		search->quality = quality;
		search->time_ns = time_ns;
		search->routine = routine;
	} else if (!search->quality) {
		suggestions_offer(&search->suggestions,
				  model_function_name(search->model, routine));
	}
}

struct err *listing_find(const struct summary *summary, const char *name, uint32_t *routine_out)
{
	struct search search = { .model = summary->model, .suggestions.typed = name };
	/* A kernel outranks the host stub of the same name. */
	VEC_FOR(row, &summary->kernels)
		consider(&search, row->function, INT64_MAX);
	VEC_FOR(row, summary_functions(summary))
		consider(&search, row->routine, row->self_ns ? row->self_ns : -1);
	if (!search.routine || !*name)
		return err_new(ERR_NOT_FOUND, "%s has no time in a function named \"%s\"%s",
			       summary->model->path, name, suggestions_text(&search.suggestions));
	*routine_out = search.routine;
	return NULL;
}
