/* What the timeline has to show: processes, threads and lanes. */
#include "base/io.h"
#include "base/str.h"
#include "format/keys.h"
#include "present/view/view.h"

static const char *lane_kind(const struct lane *lane, const struct track_row *track)
{
	if (lane->table != TABLE_SPANS)
		return lane->table == TABLE_SAMPLES ? "samples" : "counter";
	if (track->kind == TRACK_WAITS && !track->name)
		return "waits";
	return track->kind == TRACK_CALLS    ? "calls"
	       : track->kind == TRACK_RANGES ? "ranges"
	       : track->kind == TRACK_STREAM ? "stream"
					     : "spans";
}

static json_t *lane_json(const struct view *view, const struct lane *lane)
{
	const struct track_row *track = model_track(view->model, lane->track);
	const struct piece *whole = lane_whole(lane);
	return json_pack("{sI ss sI sI sI sI so sI so so sI sI sI sI sI}", "id",
			 view_lane_id(view, lane), "kind", lane_kind(lane, track), "track",
			 (json_int_t)lane->track, "depth", (json_int_t)lane->depth, "process",
			 (json_int_t)track->process, "tid", (json_int_t)track->tid, "device",
			 track->device ? json_integer(track->device - 1) : json_null(), "stream",
			 (json_int_t)track->stream, "name", view_text(view, track->name), "unit",
			 view_text(view, track->unit), "events", (json_int_t)whole->events,
			 "start_ns", (json_int_t)whole->start_ns, "end_ns",
			 (json_int_t)whole->end_ns, "total", (json_int_t)whole->total, "peak",
			 (json_int_t)whole->peak);
}

static json_t *processes_json(const struct view *view)
{
	json_t *list = json_array();
	for (size_t id = 1; id < view->model->processes.count; id++) {
		const struct process_info *process = &view->model->processes.items[id];
		json_push(&list, json_pack("{sI so sI so so sI sI}", "id", (json_int_t)id, "rank",
					   json_if(process->rank != NO_RANK, process->rank), "pid",
					   (json_int_t)process->pid, "name",
					   view_text(view, process->name), "command",
					   view_text(view, process->command), "start_ns",
					   (json_int_t)process->start_ns, "end_ns",
					   (json_int_t)process->end_ns));
	}
	return list;
}

static json_t *threads_json(const struct view *view)
{
	json_t *list = json_array();
	VEC_FOR(thread, &view->model->threads)
		json_push(&list,
			  json_pack("{sI sI so sI sI}", "process", (json_int_t)thread->process,
				    "tid", (json_int_t)thread->tid, "name",
				    view_text(view, thread->name), "start_ns",
				    (json_int_t)thread->start_ns, "end_ns",
				    (json_int_t)thread->end_ns));
	return list;
}

static json_t *arguments_json(const struct view *view)
{
	json_t *list = json_array();
	int64_t key = model_find_text(view->model, FACT_ARGUMENT);
	VEC_FOR(fact, &view->model->facts)
		if (key && fact->key == key)
			json_push(&list, view_text(view, fact->text));
	return list;
}

/* The events of a counted recording; any other has none to offer. */
static json_t *events_json(const struct model *model)
{
	json_t *list = json_array();
	AUTO(map_deinit) struct map seen = { 0 };
	bool is_counted = model_is_counted(model);
	VEC_FOR(fact, &model->facts) {
		const char *key = model_text(model, fact->key);
		if (!is_counted || !str_starts(key, FACT_EVENT) || map_get(&seen, fact->key))
			continue;
		AUTO(err_release) struct err *err = map_put(&seen, fact->key, 1);
		json_push(&list, err ? NULL : text_json(key + strlen(FACT_EVENT)));
	}
	return list;
}

struct err *view_tracks(struct view *view, const struct http_request *request, json_t **answer_out)
{
	(void)request;
	const struct model *model = view->model;
	json_t *lanes = json_array();
	VEC_FOR(lane, &view->timeline.lanes)
		json_push(&lanes, lane_json(view, lane));
	*answer_out = json_pack(
		"{so so sI sb sb sI sI so so so so sb so}", "file",
		text_json(io_base_name(model->path)), "arguments", arguments_json(view), "wall_ns",
		(json_int_t)model->wall_ns, "complete", model->is_complete, "running",
		model->is_growing, "dropped_ns", (json_int_t)model->kept_from_ns, "lost_events",
		(json_int_t)model->lost_events, "processes", processes_json(view), "threads",
		threads_json(view), "lanes", lanes, "counted", events_json(model), "has_path",
		legs_exist(model), "against",
		text_json(view->against ? io_base_name(view->against->model->path) : NULL));
	return NULL;
}
