#include "present/view/html.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/parallel/job.h"
#include "base/io.h"
#include "base/mem.h"
#include "format/wait_keys.h"
#include "present/kernel_json.h"
#include "present/view/analyses.h"
#include "present/view/assets.h"

#define TIMELINE_WIDTH "1600"
#define FLAME_NODES "4000"

enum { PICTURE_CACHE_BYTES = 768 << 20 };

/* With the two above, these keep the file to a few megabytes. */
enum {
	MAX_LANES = 128,
	MAX_PROCESSES = 250,
	MAX_FUNCTIONS = 20,
	MAX_CALLERS = 8, /* of MPI */
	MAX_KERNELS = 12,
	RANKS_WIDTH = 1200,
	DETAIL_BYTES = 1200000,
};

struct saver {
	const struct summary *summary;
	struct view view;
	json_t *answers; /* by "ROUTE:NAME", as web/api.js looks for them */
	size_t detail_bytes;
};

static void saver_deinit(struct saver *saver)
{
	view_deinit(&saver->view);
	json_decref(saver->answers);
}

/* Consumes `answer`. The first of a name stays. */
static struct err *keep(struct saver *saver, const char *route, const char *name, json_t *answer)
{
	json_auto_t *shown = *name ? text_json(name) : json_string("");
	AUTO(mem_release)
	char *key = shown ? mem_printf("%s:%s", route, json_string_value(shown)) : NULL;
	if (json_object_get(saver->answers, key)) {
		json_decref(answer);
		return NULL;
	}
	return json_object_set_new(saver->answers, key, answer) < 0 ? err_no_memory() : NULL;
}

/* The source is names and values in turn, up to a NULL. */
static const char *find_parameter(const struct http_request *request, const char *name)
{
	for (const char *const *pair = request->source; *pair; pair += 2)
		if (strcmp(pair[0], name) == 0)
			return pair[1];
	return NULL;
}

static struct err *ask(struct saver *saver, view_route *route, const char *const *parameters,
		       json_t **answer_out)
{
	const struct http_request request = { "", find_parameter, parameters };
	TRY(route(&saver->view, &request, answer_out));
	return *answer_out ? NULL : err_no_memory();
}

struct ranked {
	int64_t weight_ns;
	size_t id;
};

static int compare_ranked(const void *left, const void *right)
{
	const struct ranked *a = left, *b = right;
	return a->weight_ns != b->weight_ns ? COMPARE(b->weight_ns, a->weight_ns)
					    : COMPARE(a->id, b->id);
}

/* Lists the heaviest ids with commas, and marks them. `text` has room for `most` of them. */
static void choose(struct ranked *all, size_t count, size_t most, bool *is_chosen, char *text)
{
	qsort(all, count, sizeof(*all), compare_ranked);
	*text = 0;
	for (size_t i = 0; i < MIN(count, most) && all[i].weight_ns >= 0; i++) {
		text += snprintf(text, 24, "%s%zu", i ? "," : "", all[i].id);
		is_chosen[all[i].id] = true;
	}
}

/* Removes the items of `tracks[list]` whose `key` is not chosen. */
static struct err *keep_chosen(json_t *tracks, const char *list, const char *key,
			       const bool *is_chosen)
{
	json_t *all = json_object_get(tracks, list), *kept = json_array();
	for (size_t i = 0; i < json_array_size(all); i++) {
		json_t *item = json_array_get(all, i);
		if (is_chosen[json_integer_value(json_object_get(item, key))])
			json_push(&kept, json_incref(item));
	}
	return json_object_set_new(tracks, list, kept) < 0 ? err_no_memory() : NULL;
}

/* The first chosen process of each name, with commas. */
static struct err *list_families(const struct model *model, const bool *is_chosen, char *text)
{
	AUTO(map_deinit) struct map names = { 0 };
	*text = 0;
	for (size_t id = 1; id < model->processes.count; id++) {
		int64_t name = model->processes.items[id].name;
		if (!is_chosen[id] || map_get(&names, name))
			continue;
		text += snprintf(text, 24, "%s%zu", names.count ? "," : "", id);
		TRY(map_put(&names, name, 1));
	}
	return NULL;
}

/* The busiest processes, and of those the busiest lanes. */
static struct err *keep_timeline(struct saver *saver)
{
	const struct model *model = saver->view.model;
	const struct timeline *timeline = &saver->view.timeline;
	size_t process_count = model->processes.count, lane_count = timeline->lanes.count;
	AUTO(mem_release)
	struct ranked *processes = mem_alloc(process_count + lane_count, sizeof(*processes));
	AUTO(mem_release) bool *has_process = mem_alloc(process_count + lane_count, sizeof(bool));
	if (!processes || !has_process)
		return err_no_memory();
	struct ranked *lanes = processes + process_count;
	bool *has_lane = has_process + process_count;
	char process_ids[24 * MAX_PROCESSES], lane_ids[24 * MAX_LANES];

	for (size_t id = 0; id < process_count; id++)
		processes[id] = (struct ranked){ 0, id };
	for (size_t id = 0; id < lane_count; id++) {
		const struct lane *lane = &timeline->lanes.items[id];
		int64_t weight_ns =
			lane->table == TABLE_COUNTERS ? model->wall_ns : lane_whole(lane)->total;
		/* Every thread waits and every process has memory, also those that do nothing. */
		const struct track_row *track = model_track(model, lane->track);
		if (track->kind == TRACK_WAITS ||
		    strcmp(model_text(model, track->name), COUNTER_RESIDENT) == 0)
			weight_ns /= 1000;
		lanes[id] = (struct ranked){ weight_ns, id };
		processes[model_track(model, lane->track)->process].weight_ns += weight_ns;
	}
	for (size_t id = 1; model->pid && id < process_count; id++)
		if (!model_selects(model, &model->processes.items[id]))
			processes[id].weight_ns = -1;
	processes[0].weight_ns = INT64_MAX;
	choose(processes, process_count, MAX_PROCESSES, has_process, process_ids);
	for (size_t id = 0; id < lane_count; id++)
		if (!has_process[model_track(model, timeline->lanes.items[id].track)->process])
			lanes[id].weight_ns = -1;
	choose(lanes, lane_count, MAX_LANES, has_lane, lane_ids);

	char family_ids[24 * MAX_PROCESSES];
	TRY(list_families(model, has_process, family_ids));

	json_auto_t *tracks = NULL;
	TRY(ask(saver, view_tracks, (const char *[]){ NULL }, &tracks));
	TRY(keep_chosen(tracks, "processes", "id", has_process));
	TRY(keep_chosen(tracks, "threads", "process", has_process));
	TRY(keep_chosen(tracks, "lanes", "process", has_process));
	bool is_all_kept =
		intervals_total_ns(&model->window) == model->wall_ns - model->kept_from_ns;
	json_t *limits = json_pack(
		"{sb sI}", "narrowed", (model->is_narrowed_in_time && !is_all_kept) || model->pid,
		"processes_left_out",
		(json_int_t)(process_count > MAX_PROCESSES ? process_count - MAX_PROCESSES : 0));
	if (json_object_update_new(tracks, limits) < 0)
		return err_no_memory();
	TRY(keep(saver, "tracks", "", TAKE(tracks)));

	/* Each lane reads the same chunks in turn, and would find none of them in a smaller cache.
	 */
	json_t *picture = NULL;
	saver->view.model->extra_cache_bytes = PICTURE_CACHE_BYTES;
	struct err *err =
		ask(saver, view_timeline,
		    (const char *[]){ "width", TIMELINE_WIDTH, "exact", "1", "lanes", lane_ids,
				      "activity", process_ids, "families", family_ids, NULL },
		    &picture);
	saver->view.model->extra_cache_bytes = 0;
	return err ?: keep(saver, "timeline", "", picture);
}

/* Consumes `answer`, and drops it if the file has no room left. */
static struct err *keep_detail(struct saver *saver, const char *route, const char *name,
			       json_t *answer)
{
	size_t size_bytes = json_dumpb(answer, NULL, 0, JSON_COMPACT);
	if (saver->detail_bytes + size_bytes > DETAIL_BYTES) {
		json_decref(answer);
		return NULL;
	}
	saver->detail_bytes += size_bytes;
	return keep(saver, route, name, answer);
}

static struct err *keep_listing(struct saver *saver, uint32_t function)
{
	const struct model *model = saver->view.model;
	if (!function || model_function(model, function)->flags & (FUNCTION_MARKER | FUNCTION_GPU))
		return NULL;
	json_t *listing = NULL;
	TRY(view_listing_json(saver->summary, model_routine(model, function), &listing));
	/* A listing is found by its id, or through its name. */
	char id[24];
	snprintf(id, sizeof(id), "%u", model_routine(model, function));
	TRY(keep_detail(saver, "listing", id, listing));
	return keep(saver, "id", model_function_name(model, function), json_string(id));
}

static struct err *keep_kernel(struct saver *saver, const struct gpu_launches *launches,
			       const char *name)
{
	struct model *model = saver->view.model;
	const struct gpu_kernel *kernel = NULL;
	AUTO(err_release) struct err *unknown = gpu_launches_find(model, launches, name, &kernel);
	if (unknown)
		return NULL;
	AUTO(gpu_profile_deinit) struct gpu_profile profile = { 0 };
	json_t *listing = NULL;
	TRY(gpu_profile_load(model, kernel, &profile));
	TRY(keep(saver, "kernel", name, kernel_json_of(&profile)));
	TRY(view_kernel_listing_json(model, &profile, &listing));
	return keep_detail(saver, "listing", name, listing);
}

static struct err *keep_details(struct saver *saver)
{
	const struct summary *summary = saver->summary;
	VEC_FOR(finding, &summary->findings)
		TRY(keep_listing(saver, finding->place.function));
	for (size_t i = 0; summary->job && i < MIN(summary->job->sites.count, MAX_CALLERS); i++)
		TRY(keep_listing(saver, summary->job->sites.items[i].place.function));
	for (size_t i = 0; i < MIN(summary_functions(summary)->count, MAX_FUNCTIONS); i++)
		if (summary_functions(summary)->items[i].self_ns)
			TRY(keep_listing(saver, summary_functions(summary)->items[i].routine));
	AUTO(gpu_launches_deinit) struct gpu_launches launches = { 0 };
	TRY(gpu_launches_sum(summary->model, &launches));
	for (size_t i = 0; i < MIN(summary->kernels.count, MAX_KERNELS); i++)
		TRY(keep_kernel(saver, &launches,
				model_text(summary->model, summary->kernels.items[i].name)));
	return NULL;
}

static struct err *gather(struct saver *saver)
{
	json_t *answer = NULL;
	TRY(view_init(&saver->view, saver->summary->model));
	TRY(keep_timeline(saver));
	TRY(view_summary_json(saver->summary, &answer));
	TRY(keep(saver, "summary", "", answer));
	if (saver->summary->job && saver->summary->model->window.count) {
		TRY(view_ranks_json(saver->summary, RANKS_WIDTH, &answer));
		TRY(keep(saver, "ranks", "", answer));
	}
	if (legs_exist(saver->summary->model)) {
		TRY(ask(saver, view_path, (const char *[]){ NULL }, &answer));
		TRY(keep(saver, "path", "", answer));
	}
	static const char *const metrics[] = { "cpu", "wall", "gpu" };
	for (size_t i = 0; i < COUNT_OF(metrics); i++) {
		TRY(ask(saver, view_flame,
			(const char *[]){ "metric", metrics[i], "nodes", FLAME_NODES, NULL },
			&answer));
		TRY(keep(saver, "flame", metrics[i], answer));
	}
	for (size_t i = 0; saver->summary->counts.lead && i < saver->summary->events.count; i++) {
		const char *name = saver->summary->events.items[i].name;
		TRY(ask(saver, view_flame,
			(const char *[]){ "metric", name, "nodes", FLAME_NODES, NULL }, &answer));
		TRY(keep(saver, "flame", name, answer));
	}
	return keep_details(saver);
}

/* With no "<", no text can end the element that holds it. */
static int put_escaped(const char *bytes, size_t size_bytes, void *out)
{
	for (size_t i = 0; i < size_bytes; i++) {
		if (bytes[i] == '<')
			fputs("\\u003c", out);
		else
			fputc(bytes[i], out);
	}
	return 0;
}

static void put_data(FILE *out, const char *id, const json_t *data)
{
	fprintf(out, "<script type=\"application/json\" id=\"%s\">", id);
	json_dump_callback(data, put_escaped, out, JSON_COMPACT | JSON_REAL_PRECISION(6));
	fputs("</script>\n", out);
}

static struct err *put_page(FILE *out, const json_t *answers)
{
	json_auto_t *modules = json_object();
	for (const struct asset *asset = view_assets; asset->name; asset++)
		if (strstr(asset->name, ".js") &&
		    json_object_set_new(modules, asset->name, json_string(asset->text)) < 0)
			return err_no_memory();
	fprintf(out,
		"<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
		"<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
		"script-src 'unsafe-inline' blob:; style-src 'unsafe-inline'\">\n"
		"<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
		"<title>Warpline</title>\n<style>\n%s%s</style>\n</head>\n<body>\n"
		"<noscript>This page needs JavaScript.</noscript>\n",
		view_asset("style.css")->text, view_asset("views.css")->text);
	put_data(out, "answers", answers);
	put_data(out, "modules", modules);
	fprintf(out, "<script>\n%s</script>\n</body>\n</html>\n", view_asset("report.js")->text);
	return NULL;
}

struct err *html_save(const struct summary *summary, const char *path)
{
	AUTO(saver_deinit) struct saver saver = { .summary = summary, .answers = json_object() };
	TRY(gather(&saver));
	AUTO(file_release) FILE *out = fopen(path, "we");
	if (!out)
		return err_os(errno, "cannot write %s", path);
	TRY(put_page(out, saver.answers));
	if (ferror(out) || fclose(TAKE(out)) != 0)
		return err_os(errno, "cannot write %s", path);
	return NULL;
}
