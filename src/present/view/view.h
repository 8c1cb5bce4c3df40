/* The questions that the viewer's page asks, and their answers. docs/viewer.md lists them. */
#pragma once

#include "analysis/stacks.h"
#include "model/timeline.h"
#include "present/json.h"
#include "present/view/http.h"
#include "present/view/path_legs.h"

struct view {
	struct model *model;
	struct timeline timeline;
	struct stack_traits *traits;
	struct map wakers; /* the id of the span that ended each wait; read when first drawn */
	bool has_samples, has_wakers;
	struct legs legs; /* of the critical path; found when first drawn */
	/* NULL, or the recording that this is compared with, and `diff --json` of the two.
	 * Borrowed. */
	struct view *against;
	json_t *comparison;
};

/* `view` starts zeroed, and needs view_deinit() even after a failure. Borrows the model. */
MUST_USE struct err *view_init(struct view *view, struct model *model);
void view_deinit(struct view *view);

/* As in struct http_service, with a view as the context. */
bool view_is_slow(const struct http_request *request);
struct http_reply view_answer(void *view, const struct http_request *request, FILE *body);

/*
 * The routes. Each fails with ERR_USAGE for a bad parameter and ERR_NOT_FOUND for what the
 * recording lacks. One that runs out of memory may give NULL in place of an error.
 */
typedef struct err *view_route(struct view *view, const struct http_request *request,
			       json_t **answer_out);
MUST_USE view_route view_tracks, view_timeline, view_event, view_links, view_find, view_flame,
	view_summary, view_listing, view_kernel, view_ranks, view_path, view_diff;

/* Far past any run, and exact in a JavaScript number. */
#define VIEW_MAX_NS (INT64_C(1) << 53)

/* Leaves `*number` alone if the parameter is absent. */
MUST_USE struct err *view_number(const struct http_request *request, const char *name,
				 int64_t least, int64_t most, int64_t *number);

/* `from` and `to`, which default to the whole run. */
MUST_USE struct err *view_window(const struct view *view, const struct http_request *request,
				 struct interval *window_out);

/* Narrows the model to `from` and `to` if either is given. Only a slow route may. */
MUST_USE struct err *view_narrow(struct view *view, const struct http_request *request);

/* The word for an enum span_kind. */
const char *view_kind_name(int64_t kind);

static inline json_t *view_text(const struct view *view, int64_t text)
{
	return text_json(model_text(view->model, text));
}

static inline json_int_t view_lane_id(const struct view *view, const struct lane *lane)
{
	return lane - view->timeline.lanes.items;
}
