/* Finds what a name means, and changes that. */
#include <stdlib.h>
#include <strings.h>

#include "analysis/graph/whatif.h"
#include "analysis/lookup.h"
#include "base/suggest.h"
#include "format/keys.h"
#include "format/mpi_keys.h"
#include "model/scan.h"

struct search {
	struct change *change;
	const struct graph *graph;
	const struct model *model;
	const char *name;
	float scale;
	const char *found; /* NULL until something matched */
	struct suggestions suggestions;
	size_t file_length; /* if the name is FILE:LINE */
	uint32_t line;
	bool drops_calls;
};

static bool is_function(const void *context, const struct place *place)
{
	const struct search *search = context;
	return lookup_match(search->model, place->function, search->name) != NO_MATCH;
}

static bool is_line(const void *context, const struct place *place)
{
	const struct search *search = context;
	if (!search->line || place->line != search->line)
		return false;
	const char *path = model_text(search->model, place->file);
	size_t length = strlen(path);
	if (length < search->file_length)
		return false;
	const char *end = path + length - search->file_length;
	return (end == path || end[-1] == '/') &&
	       strncmp(end, search->name, search->file_length) == 0;
}

static struct err *find_function(struct search *search)
{
	if (change_scale_code(search->change, search->scale, is_function, search))
		search->found = search->name;
	for (uint32_t id = 1; !search->found && id <= model_count(search->model, TABLE_FUNCTIONS);
	     id++)
		suggestions_offer(&search->suggestions, model_function_name(search->model, id));
	return NULL;
}

static struct err *find_line(struct search *search)
{
	if (change_scale_code(search->change, search->scale, is_line, search))
		search->found = search->name;
	return NULL;
}

/* Of one kernel, its name in full; of several, what was typed. */
static void scale_kernels(struct search *search, const struct map *names)
{
	VEC_FOR(step, &search->graph->steps) {
		if (step->kind != SPAN_KERNEL || !map_get(names, step->name))
			continue;
		change_scale_work(search->change, step, search->scale);
		search->found =
			names->count > 1 ? search->name : model_text(search->model, step->name);
	}
}

static struct err *list_kernels(const struct search *search, struct map *functions)
{
	VEC_FOR(step, &search->graph->steps)
		if (step->kind == SPAN_KERNEL)
			TRY(map_put(functions, step->name, (uint64_t)step->function + 1));
	return NULL;
}

static struct err *find_kernel(struct search *search)
{
	AUTO(map_deinit) struct map kernels = { 0 }, chosen = { 0 };
	TRY(list_kernels(search, &kernels));
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&kernels, &position));) {
		const char *name = model_text(search->model, (int64_t)entry->key);
		if (strcmp(name, search->name) == 0 ||
		    lookup_match(search->model, entry->value - 1, search->name))
			TRY(map_put(&chosen, entry->key, 1));
		suggestions_offer(&search->suggestions, name);
	}
	if (chosen.count)
		scale_kernels(search, &chosen);
	return NULL;
}

static struct err *find_kernel_part(struct search *search)
{
	AUTO(map_deinit) struct map kernels = { 0 }, chosen = { 0 };
	TRY(list_kernels(search, &kernels));
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&kernels, &position));)
		if (strstr(model_text(search->model, (int64_t)entry->key), search->name))
			TRY(map_put(&chosen, entry->key, 1));
	if (chosen.count > 1)
		return err_new(
			ERR_NOT_FOUND,
			"%s has %zu kernels with \"%s\" in their names; `report --by kernel` "
			"lists them",
			search->model->path, chosen.count, search->name);
	scale_kernels(search, &chosen);
	return NULL;
}

static bool has_word(const struct search *search, const struct step *copy, const char *key)
{
	const struct attribute_row *row = model_attribute(search->model, copy->attributes, key);
	return row && strcasecmp(model_text(search->model, row->text), search->name) == 0;
}

static struct err *find_copies(struct search *search)
{
	VEC_FOR(step, &search->graph->steps) {
		if (step->kind != SPAN_COPY)
			continue;
		if (strcmp(search->name, "copies") == 0 || strcmp(search->name, "all") == 0 ||
		    strcmp(search->name, model_text(search->model, step->name)) == 0 ||
		    has_word(search, step, ATTRIBUTE_DIRECTION) ||
		    has_word(search, step, ATTRIBUTE_SOURCE) ||
		    has_word(search, step, ATTRIBUTE_DESTINATION)) {
			change_scale_work(search->change, step, search->scale);
			search->found = search->name;
		}
	}
	return NULL;
}

struct lane_times {
	struct intervals *items; /* a vector, by lane */
	size_t count, capacity;
};

static void lane_times_deinit(struct lane_times *times)
{
	VEC_FOR(set, times)
		vec_deinit(set);
	vec_deinit(times);
}

/* A range that belongs to no thread covers all those of its process, unless it is a stream's. */
static struct err *add_range(const struct graph *graph, const struct span_row *span,
			     struct lane_times *times)
{
	if (model_track(graph->model, span->track)->kind == TRACK_STREAM)
		return NULL;
	uint32_t only = graph_thread_lane(graph, span->track);
	for (uint32_t number = only ? only : 1; number < (only ? only + 1 : times->count);
	     number++) {
		const struct graph_lane *lane = &graph->lanes.items[number];
		if (only || (!lane->track &&
			     lane->process == model_track(graph->model, span->track)->process))
			TRY(intervals_add(&times->items[number], span->time_ns,
					  span->time_ns + span->duration_ns));
	}
	return NULL;
}

/* The thread's own time in the range, and the GPU work that it queued there. */
static struct err *find_range(struct search *search)
{
	const struct graph *graph = search->graph;
	AUTO(lane_times_deinit) struct lane_times times = { 0 };
	AUTO(map_deinit) struct map offered = { 0 };
	TRY(vec_resize(&times, graph->lanes.count));
	int64_t name = model_find_text(search->model, search->name);
	AUTO(scan_deinit) struct scan scan = scan_all(graph->model, TABLE_SPANS);
	for (const struct span_row *span; (span = scan_next(&scan));) {
		if (span->kind != SPAN_RANGE)
			continue;
		if (name && span->name == name) {
			TRY(add_range(graph, span, &times));
			search->found = search->name;
		} else if (!map_get(&offered, span->name)) {
			TRY(map_put(&offered, span->name, 1));
			suggestions_offer(&search->suggestions,
					  model_text(search->model, span->name));
		}
	}
	TRY(TAKE(scan.err));
	VEC_FOR(set, &times)
		intervals_settle(set);
	for (uint32_t i = 1; search->found && i < graph->points.count; i++) {
		const struct point *point = &graph->points.items[i];
		const struct step *launcher = &graph->steps.items[graph_step(graph, i)->launcher];
		float part = point->stretch >= STRETCH_QUEUED
				     ? (float)intervals_contain(&times.items[launcher->lane],
								launcher->start_ns)
			     : point->own_ns
				     ? (float)intervals_overlap_ns(&times.items[point->lane],
								   point->time_ns - point->own_ns,
								   point->time_ns) /
					       (float)point->own_ns
				     : 0;
		search->change->by_point[i] *= 1 - part + part * search->scale;
	}
	return NULL;
}

static bool is_sync(const struct search *search, const struct step *step)
{
	const char *name = model_text(search->model, step->name);
	return step->kind == SPAN_SYNC ||
	       (step->kind == SPAN_MPI && strcmp(name, "MPI_Barrier") == 0) ||
	       (step->kind == SPAN_WAIT &&
		(strcmp(name, CAUSE_BARRIER) == 0 || strcmp(name, CAUSE_LOCK) == 0));
}

/* A thread's last wait for its GPU stays, unless it is the only one: something must wait. */
static struct err *drop_sync(struct search *search, const struct step *sync, struct map *latest)
{
	const struct step *kept = map_get_pointer(latest, sync->lane);
	if (!span_is_runtime_call(sync->kind)) {
		change_drop_sync(search->change, sync);
		return NULL;
	}
	if (kept) {
		change_drop_sync(search->change, kept->start_ns < sync->start_ns ? kept : sync);
		search->drops_calls = true;
	}
	return kept && kept->start_ns >= sync->start_ns ? NULL
							: map_put_pointer(latest, sync->lane, sync);
}

/* Marks the stacks that hold the function or line with a scale of 0, until the syncs are dropped.
 */
static struct err *find_sync(struct search *search)
{
	const struct graph *graph = search->graph;
	AUTO(change_deinit) struct change marks = { 0 };
	TRY(change_init(&marks, graph));
	change_scale_code(&marks, 0, search->line ? is_line : is_function, search);
	AUTO(map_deinit) struct map offered = { 0 };
	AUTO(map_deinit) struct map latest = { 0 }; /* by lane */
	VEC_FOR(step, &graph->steps) {
		bool is_copy = step_is_read_to_wait(step);
		const struct step *sync = is_copy ? &graph->steps.items[step->launcher] : step;
		if (sync->is_nested || !(is_copy || is_sync(search, step)))
			continue;
		const char *name = model_text(search->model, sync->name);
		if (marks.by_stack[sync->stack] == 0 || strcmp(name, search->name) == 0) {
			TRY(drop_sync(search, sync, &latest));
			search->found = search->name;
		} else if (!map_get(&offered, map_key_pair(sync->name, sync->stack))) {
			TRY(map_put(&offered, map_key_pair(sync->name, sync->stack), 1));
			suggestions_offer(&search->suggestions, name);
			suggestions_offer(
				&search->suggestions,
				model_function_name(search->model,
						    blame_place(graph, sync->stack).function));
		}
	}
	size_t position = 0;
	for (const struct map_entry *only;
	     !search->drops_calls && (only = map_next(&latest, &position));)
		change_drop_sync(search->change, map_get_pointer(&latest, only->key));
	return NULL;
}

static void read_name(struct search *search, const char *name)
{
	search->name = search->suggestions.typed = name;
	const char *colon = strrchr(name, ':');
	if (colon && colon[1] && !colon[1 + strspn(colon + 1, "0123456789")]) {
		search->file_length = colon - name;
		search->line = strtoul(colon + 1, NULL, 10);
	}
}

static struct err *speed_up(struct wish *wish, struct search *search)
{
	static const struct {
		const char *sort;
		struct err *(*find)(struct search *);
	} sorts[] = { { "kernel", find_kernel }, { "function", find_function },
		      { "line", find_line },	 { "range", find_range },
		      { "copies", find_copies }, { "kernel", find_kernel_part } };
	const char *only = NULL;
	for (size_t i = 0; i < COUNT_OF(sorts) && !only; i++) {
		size_t length = strlen(sorts[i].sort);
		if (strncmp(wish->name, sorts[i].sort, length) == 0 && wish->name[length] == ':' &&
		    wish->name[length + 1] != ':')
			only = sorts[i].sort;
	}
	read_name(search, only ? wish->name + strlen(only) + 1 : wish->name);
	only = wish->found ? wish->sort : only; /* no second search through the other sorts */
	for (size_t i = 0; i < COUNT_OF(sorts) && !search->found && *search->name; i++) {
		wish->sort = sorts[i].sort;
		if (!only || strcmp(only, wish->sort) == 0)
			TRY(sorts[i].find(search));
	}
	return search->found
		       ? NULL
		       : err_new(ERR_NOT_FOUND, "%s has no %s named \"%s\"%s", search->model->path,
				 only ? only : "function, line, kernel, range or copies",
				 search->name, suggestions_text(&search->suggestions));
}

struct err *wish_apply(struct wish *wish, float scale, struct change *change)
{
	const struct model *model = change->graph->model;
	struct search search = { change, change->graph, model, .scale = scale };
	if (wish->kind == WISH_SPEEDUP) {
		TRY(speed_up(wish, &search));
	} else if (wish->kind == WISH_NO_SYNC) {
		wish->sort = "sync";
		read_name(&search, wish->name);
		if (*wish->name)
			TRY(find_sync(&search));
		if (!search.found)
			return err_new(
				ERR_NOT_FOUND, "%s has no synchronisation named or in \"%s\"%s",
				model->path, wish->name, suggestions_text(&search.suggestions));
	} else if (strcmp(model_fact_text(model, FACT_MPI_MODE), "trace") != 0) {
		return err_new(ERR_NOT_FOUND, "%s holds no MPI calls%s", model->path,
			       model_fact(model, FACT_MPI_MODE) ? ", only their summary" : "");
	} else if (wish->kind == WISH_BALANCE) {
		wish->sort = "ranks";
		TRY(change_balance_ranks(change));
	} else {
		wish->sort = "network";
		change_idealise_network(change);
	}
	wish->found = search.found;
	return NULL;
}
