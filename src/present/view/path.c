/* The route that gives the critical path for a window of the timeline. */
#include "present/view/view.h"

enum { DEFAULT_WIDTH = 2000, MAX_WIDTH = 8192 };

struct err *view_path(struct view *view, const struct http_request *request, json_t **answer_out)
{
	struct interval window;
	int64_t width = DEFAULT_WIDTH;
	TRY(view_window(view, request, &window));
	TRY(view_number(request, "width", 1, MAX_WIDTH, &width));
	if (!view->legs.count && !legs_exist(view->model))
		return err_new(ERR_NOT_FOUND,
			       "this recording has no critical path; its summary says why");
	struct err *err =
		view->legs.count ? NULL : legs_find(view->model, view->traits, &view->legs);
	if (err) {
		view->legs.count = 0;
		return err;
	}

	AUTO(vec_deinit) struct legs fitted = { 0 };
	bool is_exact = false;
	TRY(legs_fit(&view->legs, window, width, &fitted, &is_exact));
	json_t *legs = json_array();
	VEC_FOR(leg, &fitted)
		json_push(&legs, json_pack("[IIIII]", (json_int_t)leg->start_ns,
					   (json_int_t)leg->end_ns, (json_int_t)leg->process,
					   (json_int_t)leg->tid, (json_int_t)leg->track));
	*answer_out = json_pack("{so sb}", "legs", legs, "exact", is_exact);
	return NULL;
}
