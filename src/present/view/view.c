#include "present/view/view.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/mem.h"
#include "present/view/assets.h"

enum pace { QUICK, SLOW, SLOW_IF_EXACT };

static const struct route {
	const char *path;
	view_route *answer;
	enum pace pace; /* slow routes scan the recording */
} routes[] = {
	{ "api/tracks", view_tracks, QUICK },  { "api/timeline", view_timeline, SLOW_IF_EXACT },
	{ "api/event", view_event, QUICK },    { "api/links", view_links, SLOW },
	{ "api/find", view_find, SLOW },       { "api/flame", view_flame, SLOW },
	{ "api/summary", view_summary, SLOW }, { "api/listing", view_listing, SLOW },
	{ "api/kernel", view_kernel, SLOW },   { "api/ranks", view_ranks, SLOW },
	{ "api/path", view_path, QUICK },      { "api/diff", view_diff, QUICK },
};

struct err *view_init(struct view *view, struct model *model)
{
	view->model = model;
	TRY(stack_traits_new(model, &view->traits));
	TRY(timeline_init(&view->timeline, model));
	VEC_FOR(lane, &view->timeline.lanes)
		view->has_samples |= lane->table == TABLE_SAMPLES;
	return NULL;
}

void view_deinit(struct view *view)
{
	timeline_deinit(&view->timeline);
	mem_free(TAKE(view->traits));
	map_deinit(&view->wakers);
	vec_deinit(&view->legs);
}

struct err *view_number(const struct http_request *request, const char *name, int64_t least,
			int64_t most, int64_t *number)
{
	const char *text = request->parameter(request, name);
	if (!text)
		return NULL;
	char *end = NULL;
	errno = 0;
	int64_t value = strtoll(text, &end, 10);
	if (errno || end == text || *end || value < least || value > most)
		return err_new(ERR_USAGE, "`%s` takes a whole number from %" PRId64 " to %" PRId64,
			       name, least, most);
	*number = value;
	return NULL;
}

struct err *view_window(const struct view *view, const struct http_request *request,
			struct interval *window_out)
{
	int64_t first_ns = MIN(view->model->kept_from_ns, VIEW_MAX_NS - 1);
	struct interval window = { first_ns,
				   MIN(MAX(view->model->wall_ns, first_ns + 1), VIEW_MAX_NS) };
	TRY(view_number(request, "from", -VIEW_MAX_NS, VIEW_MAX_NS, &window.start_ns));
	TRY(view_number(request, "to", -VIEW_MAX_NS, VIEW_MAX_NS, &window.end_ns));
	if (window.start_ns >= window.end_ns)
		return err_new(ERR_USAGE, "`from` must be before `to`");
	*window_out = window;
	return NULL;
}

struct err *view_narrow(struct view *view, const struct http_request *request)
{
	if (!request->parameter(request, "from") && !request->parameter(request, "to"))
		return NULL;
	struct narrowing narrowing = { .has_time = true };
	TRY(view_window(view, request, &narrowing.time));
	if (narrowing.time.end_ns <= 0 || narrowing.time.start_ns >= view->model->wall_ns)
		return err_new(ERR_NOT_FOUND, "the selected time lies outside the run");
	return model_narrow(view->model, &narrowing);
}

const char *view_kind_name(int64_t kind)
{
	static const char *const names[] = {
		[SPAN_RANGE] = "range",	      [SPAN_CALL] = "call",
		[SPAN_LAUNCH] = "launch",     [SPAN_TRANSFER] = "transfer",
		[SPAN_SYNC] = "sync",	      [SPAN_ALLOCATION] = "allocation",
		[SPAN_KERNEL] = "kernel",     [SPAN_COPY] = "copy",
		[SPAN_MEMSET] = "memset",     [SPAN_MIGRATION] = "migration",
		[SPAN_MPI] = "MPI call",      [SPAN_REGION] = "region",
		[SPAN_SHARE] = "share",	      [SPAN_TASK] = "task",
		[SPAN_FUNCTION] = "function", [SPAN_WAIT] = "wait",
		[SPAN_RUNNABLE] = "runnable", [SPAN_WAKE] = "wake",
	};
	return kind > 0 && kind < (int64_t)COUNT_OF(names) ? names[kind] : "span";
}

const struct asset *view_asset(const char *name)
{
	for (const struct asset *asset = view_assets; asset->name; asset++)
		if (strcmp(asset->name, name) == 0)
			return asset;
	return NULL;
}

static const struct route *find_route(const char *path)
{
	for (size_t i = 0; i < COUNT_OF(routes); i++)
		if (strcmp(routes[i].path, path) == 0)
			return &routes[i];
	return NULL;
}

bool view_is_slow(const struct http_request *request)
{
	const struct route *route = find_route(request->path);
	return route && (route->pace == SLOW ||
			 (route->pace == SLOW_IF_EXACT && request->parameter(request, "exact")));
}

static const char *asset_type(const char *name)
{
	static const char *const types[][2] = { { ".js", "text/javascript; charset=utf-8" },
						{ ".css", "text/css; charset=utf-8" },
						{ ".svg", "image/svg+xml" } };
	for (size_t i = 0; i < COUNT_OF(types); i++)
		if (strstr(name, types[i][0]))
			return types[i][1];
	return "text/html; charset=utf-8";
}

static struct err *answer_route(struct view *view, const struct http_request *request, FILE *body)
{
	const struct route *route = find_route(request->path);
	if (!route)
		return err_new(ERR_NOT_FOUND, "there is no such page");
	json_auto_t *answer = NULL;
	TRY(route->answer(view, request, &answer));
	if (!answer)
		return err_no_memory();
	json_dumpf(answer, body, JSON_COMPACT | JSON_REAL_PRECISION(6));
	return NULL;
}

struct http_reply view_answer(void *view, const struct http_request *request, FILE *body)
{
	const struct asset *asset = view_asset(*request->path ? request->path : "index.html");
	if (asset) {
		fputs(asset->text, body);
		return (struct http_reply){ 200, asset_type(asset->name) };
	}
	AUTO(err_release) struct err *err = answer_route(view, request, body);
	if (!err)
		return (struct http_reply){ 200, "application/json" };
	text_put(body, err_message(err));
	fputc('\n', body);
	unsigned status = err_code(err) == ERR_USAGE	   ? 400
			  : err_code(err) == ERR_NOT_FOUND ? 404
							   : 500;
	return (struct http_reply){ status, "text/plain; charset=utf-8" };
}
