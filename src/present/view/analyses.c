/* The routes that pass on what `report`, `annotate` and `kernel` print as JSON. */
#include "present/view/analyses.h"

#include <stdlib.h>

#include "analysis/parallel/lines.h"
#include "present/kernel_json.h"
#include "present/kernel_listing.h"
#include "present/listing.h"
#include "present/page_json.h"

enum { TABLE_ROWS = 300, CONTEXT_LINES = 12 };

struct err *view_summary_json(const struct summary *summary, json_t **answer_out)
{
	const struct table_options options = { .by = BY_FUNCTION, .limit = TABLE_ROWS };
	json_auto_t *answer = NULL;
	TRY(page_json(summary, &options, &answer));
	json_t *waits = NULL;
	if (summary->waiting.is_measured)
		TRY(table_json(summary, &(struct table_options){ BY_WAIT, .limit = TABLE_ROWS },
			       &waits));
	if (waits && json_object_set_new(answer, "waits", waits) < 0)
		return err_no_memory();
	/* Two programs may each have a `main`. */
	json_t *rows = json_object_get(answer, "functions");
	for (size_t i = 0; i < json_array_size(rows); i++)
		if (json_object_set_new(
			    json_array_get(rows, i), "id",
			    json_integer(summary_functions(summary)->items[i].routine)) < 0)
			return err_no_memory();
	*answer_out = TAKE(answer);
	return NULL;
}

struct err *view_summary(struct view *view, const struct http_request *request, json_t **answer_out)
{
	TRY(view_narrow(view, request));
	AUTO(summary_deinit) struct summary summary = { 0 };
	TRY(summary_make(view->model, false, &summary));
	return view_summary_json(&summary, answer_out);
}

static struct err *add_context(const struct listing *listing, uint32_t file, uint32_t middle,
			       struct map *seen, json_t **lines)
{
	uint32_t first = middle > CONTEXT_LINES ? middle - CONTEXT_LINES : 1;
	for (uint32_t line = first; line - first <= 2 * CONTEXT_LINES; line++) {
		const char *text = listing_source(listing, file, line);
		if (!file || !text || map_get(seen, map_key_pair(file, line)))
			continue;
		TRY(map_put(seen, map_key_pair(file, line), 1));
		json_push(lines,
			  json_pack("[oIo]", text_json(model_text(listing->model, file)),
				    (json_int_t)line, *text ? text_json(text) : json_string("")));
	}
	return NULL;
}

/* The text around the function's first line and each that has a cost. `gpu_lines` may be empty. */
static struct err *add_source(const struct listing *listing, const struct function_row *function,
			      const struct gpu_lines *gpu_lines, json_t *answer)
{
	AUTO(map_deinit) struct map seen = { 0 };
	json_auto_t *lines = json_array();
	TRY(add_context(listing, function->file, function->line, &seen, &lines));
	VEC_FOR(line, &listing->lines)
		TRY(add_context(listing, line->file, line->line, &seen, &lines));
	VEC_FOR(line, gpu_lines)
		TRY(add_context(listing, line->place.file, line->place.line, &seen, &lines));
	return json_object_set(answer, "source", lines) < 0 ? err_no_memory() : NULL;
}

static struct err *add_line_splits(const struct mpi_job *job, uint32_t routine, json_t *answer)
{
	AUTO(vec_deinit) struct line_splits lines = { 0 };
	TRY(lines_split(job, routine, &lines));
	json_t *rows = json_array();
	VEC_FOR(line, &lines)
		json_push(&rows,
			  json_pack("{so sI sI sI sI}", "file",
				    text_json(model_text(job->model, line->file)), "line",
				    (json_int_t)line->line, "work_ns", (json_int_t)line->work_ns,
				    "mpi_ns", (json_int_t)line->mpi_ns, "waited_ns",
				    (json_int_t)line->waited_ns));
	return json_object_set_new(answer, "splits", rows) < 0 ? err_no_memory() : NULL;
}

struct err *view_listing_json(const struct summary *summary, uint32_t routine, json_t **answer_out)
{
	AUTO(listing_deinit) struct listing listing = { 0 };
	TRY(listing_make(summary, routine, &listing));
	json_auto_t *answer = listing_json(&listing);
	if (summary_has_ranks(summary))
		TRY(add_line_splits(summary->job, routine, answer));
	TRY(add_source(&listing, model_function(summary->model, routine), &(struct gpu_lines){ 0 },
		       answer));
	*answer_out = TAKE(answer);
	return NULL;
}

struct err *view_kernel_listing_json(struct model *model, const struct gpu_profile *profile,
				     json_t **answer_out)
{
	AUTO(listing_deinit) struct listing source = { 0 };
	TRY(kernel_listing_load(model, profile, &source));
	json_auto_t *answer = kernel_listing_json(profile, &source);
	TRY(add_source(&source, profile->function, &profile->lines, answer));
	*answer_out = TAKE(answer);
	return NULL;
}

static struct err *list_kernel(struct model *model, const char *name, json_t **answer_out)
{
	AUTO(gpu_launches_deinit) struct gpu_launches launches = { 0 };
	AUTO(gpu_profile_deinit) struct gpu_profile profile = { 0 };
	const struct gpu_kernel *kernel = NULL;
	TRY(gpu_launches_sum(model, &launches));
	/* A device function is listed in a kernel that inlines it. */
	uint32_t holder = gpu_code_holding(model, name);
	AUTO(err_release) struct err *unknown = gpu_launches_find(model, &launches, name, &kernel);
	if (unknown && !holder)
		return TAKE(unknown);
	if (unknown)
		TRY(gpu_launches_find(model, &launches, model_function_name(model, holder),
				      &kernel));
	TRY(gpu_profile_load(model, kernel, &profile));
	return view_kernel_listing_json(model, &profile, answer_out);
}

static struct err *find_name(const struct http_request *request, const char **name_out)
{
	*name_out = request->parameter(request, "name");
	return *name_out && **name_out ? NULL : err_new(ERR_USAGE, "`name` is needed");
}

struct err *view_listing(struct view *view, const struct http_request *request, json_t **answer_out)
{
	const char *name = NULL;
	int64_t id = 0;
	TRY(find_name(request, &name));
	TRY(view_number(request, "id", 1, model_count(view->model, TABLE_FUNCTIONS), &id));
	TRY(view_narrow(view, request));
	if (request->parameter(request, "gpu"))
		return list_kernel(view->model, name, answer_out);
	AUTO(summary_deinit) struct summary summary = { 0 };
	TRY(summary_make(view->model, false, &summary));
	uint32_t routine = id ? model_routine(view->model, id) : 0;
	AUTO(err_release)
	struct err *unknown = routine ? NULL : listing_find(&summary, name, &routine);
	if (unknown && !gpu_code_holding(view->model, name))
		return TAKE(unknown);
	if (unknown || model_function(view->model, routine)->flags & FUNCTION_GPU)
		return list_kernel(view->model, name, answer_out);
	return view_listing_json(&summary, routine, answer_out);
}

struct err *view_kernel(struct view *view, const struct http_request *request, json_t **answer_out)
{
	const char *name = NULL;
	TRY(find_name(request, &name));
	TRY(view_narrow(view, request));
	return kernel_json(view->model, name, answer_out);
}

struct err *view_diff(struct view *view, const struct http_request *request, json_t **answer_out)
{
	(void)request;
	if (!view->against)
		return err_new(ERR_NOT_FOUND,
			       "there is nothing to compare with; see `view --against`");
	*answer_out = json_incref(view->comparison);
	return NULL;
}
