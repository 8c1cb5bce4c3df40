/* The counts of `warpline stat`, and what follows from them, as text and as JSON. */
#include <math.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "cli/stat.h"
#include "present/json.h"
#include "present/sheet.h"

#define GENERIC(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define CACHE(name, misses) PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##name | (misses) << 16

/* One count over another. */
static const struct ratio {
	const char *key, *words;
	double factor; /* for the text */
	uint32_t type, config, base_type, base_config;
} ratios[] = {
	{ "ipc", " per cycle", 1, GENERIC(INSTRUCTIONS), GENERIC(CPU_CYCLES) },
	{ "ghz", " GHz", 1, GENERIC(CPU_CYCLES), PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK },
	{ "branch_miss_rate", "% of branches", 100, GENERIC(BRANCH_MISSES),
	  GENERIC(BRANCH_INSTRUCTIONS) },
	{ "cache_miss_rate", "% of references", 100, GENERIC(CACHE_MISSES),
	  GENERIC(CACHE_REFERENCES) },
	{ "l1d_miss_rate", "% of loads", 100, CACHE(L1D, 1), CACHE(L1D, 0) },
	{ "llc_miss_rate", "% of loads", 100, CACHE(LL, 1), CACHE(LL, 0) },
	{ "dtlb_miss_rate", "% of loads", 100, CACHE(DTLB, 1), CACHE(DTLB, 0) },
};

static const struct {
	const char *key, *title;
} shares[TOPDOWN_SHARES] = {
	[TOPDOWN_RETIRING] = { "retiring", "Useful work" },
	[TOPDOWN_BAD_SPECULATION] = { "bad_speculation", "Bad speculation" },
	[TOPDOWN_FRONTEND] = { "frontend_bound", "Front-end stalls" },
	[TOPDOWN_BACKEND] = { "backend_bound", "Back-end stalls" },
	[TOPDOWN_OTHER_THREAD] = { "smt_contention", "The other thread" },
	[TOPDOWN_HEAVY_OPERATIONS] = { "heavy_operations", "  heavy operations" },
	[TOPDOWN_BRANCH_MISPREDICTS] = { "branch_mispredicts", "  wrong branches" },
	[TOPDOWN_FETCH_LATENCY] = { "fetch_latency", "  fetch latency" },
	[TOPDOWN_MEMORY] = { "memory_bound", "  memory" },
};

static bool is_event(const struct event *event, uint32_t type, uint32_t config)
{
	return event->parts->type == type && (uint32_t)event->parts->configs[0] == config;
}

static unsigned modes_of(const struct event *event, const struct count *count)
{
	if (!event->has_modes)
		return count->lost_kernel ? 1 : 3;
	return event->in_user | event->in_kernel << 1;
}

/* Two counts can be divided only if they cover the same modes and the same kinds of core. */
static const struct ratio *find_ratio(const struct stat_result *result, size_t position,
				      double *value_out, bool *is_estimate_out)
{
	const struct event *event = &result->events->items[position];
	const struct count *count = &result->counts[position];
	for (const struct ratio *ratio = ratios; ratio < ratios + COUNT_OF(ratios); ratio++) {
		if (count->obstacle.reason || !is_event(event, ratio->type, ratio->config))
			continue;
		VEC_FOR(other, result->events) {
			const struct count *base = &result->counts[other - result->events->items];
			bool is_whole = event->part_count >= result->events->pmus.core_count;
			bool has_same_cores =
				event_is_time(other)
					? is_whole
					: other->part_count == event->part_count &&
						  other->parts->configs[0] >> 32 ==
							  event->parts->configs[0] >> 32;
			if (!is_event(other, ratio->base_type, ratio->base_config) ||
			    base->obstacle.reason || base->value <= 0 || !has_same_cores ||
			    modes_of(event, count) != modes_of(other, base) ||
			    (event_is_time(other) && result->target->is_system))
				continue;
			*value_out = count->value / base->value;
			*is_estimate_out = count->is_estimate || base->is_estimate;
			return ratio;
		}
	}
	return NULL;
}

static void add_row(struct sheet *sheet, const struct stat_result *result, size_t position)
{
	const struct event *event = &result->events->items[position];
	const struct count *count = &result->counts[position];
	const char *mark = count->is_estimate ? "~" : "";
	sheet_cell(sheet, "%s", event->name);
	if (*event->unit)
		sheet_cell(sheet, "%s%.2f %s", mark, count->value, event->unit);
	else
		sheet_cell(
			sheet, "%s%s", mark,
			(event_is_time(event) ? text_duration : text_count)(llround(count->value))
				.text);
	double value = 0, wall_ns = (double)MAX(result->wall_ns, 1);
	bool is_estimate = false;
	const struct ratio *ratio = find_ratio(result, position, &value, &is_estimate);
	if (ratio)
		sheet_cell(sheet, "%s%.2f%s", is_estimate ? "~" : "", value * ratio->factor,
			   ratio->words);
	else if (event_is_time(event))
		sheet_cell(sheet, "%.2f CPUs", count->value / wall_ns);
	else
		sheet_cell(sheet, "%s%s a second", mark,
			   text_count(llround(count->value * NS_PER_S / wall_ns)).text);
	const char *mode = count->lost_kernel ? "user mode only" : "";
	if (count->is_estimate)
		sheet_cell(sheet, "estimated from %.0f%% of the time%s%s", 100 * count->coverage,
			   *mode ? ", " : "", mode);
	else
		sheet_cell(sheet, "%s", count->is_from_usage ? "from wait4" : mode);
}

static void print_title(FILE *out, const struct stat_result *result)
{
	fputs(text_ink(out, INK_BOLD), out);
	for (char *const *word = result->arguments; *word; word++) {
		fputs(word == result->arguments ? "" : " ", out);
		text_put_fitted(out, *word, MIN(text_width(*word), 60));
	}
	for (size_t i = 0; i < result->target->pid_count; i++)
		fprintf(out, "%s%d", i ? ", " : "pid ", result->target->pids[i]);
	if (result->target->is_system)
		fputs(*result->arguments ? ", and the whole system" : "The whole system", out);
	fprintf(out, "%s    %s", text_ink(out, INK_PLAIN), text_duration(result->wall_ns).text);
	if (result->has_usage)
		fprintf(out, "    %s user, %s system",
			text_duration(clock_timeval_ns(result->usage.ru_utime)).text,
			text_duration(clock_timeval_ns(result->usage.ru_stime)).text);
	fputs("\n\n", out);
}

static void print_obstacle(FILE *out, struct obstacle obstacle)
{
	fprintf(out, " (%s%s%s)\n", obstacle.reason, *obstacle.remedy ? "; " : "", obstacle.remedy);
}

static void print_share(FILE *out, const struct topdown *split, enum topdown_share share)
{
	if (isnan(split->shares[share]))
		return;
	fprintf(out, "  %-20s", shares[share].title);
	text_put_bar(out, split->shares[share]);
	fprintf(out, " %5.1f%%\n", 100 * split->shares[share]);
}

static void print_topdown(FILE *out, const struct stat_result *result)
{
	VEC_FOR(plan, &result->plans) {
		struct topdown split = topdown_split(plan, result->counts);
		if (split.obstacle.reason) {
			fprintf(out, "\nNot measured: the top-down split of %s", plan->pmu->name);
			print_obstacle(out, split.obstacle);
			continue;
		}
		fprintf(out, "\nWhat became of the slots of %s%s\n", plan->pmu->name,
			split.is_estimate ? " (an estimate)" : "");
		for (int share = 0; share <= TOPDOWN_OTHER_THREAD; share++) {
			print_share(out, &split, share);
			if (share < TOPDOWN_OTHER_THREAD)
				print_share(out, &split, TOPDOWN_HEAVY_OPERATIONS + share);
		}
	}
	if (result->wants_topdown && !result->plans.count) {
		fputs("\nNot measured: the top-down split", out);
		print_obstacle(out, topdown_obstacle(&result->events->pmus));
	}
}

/* Events with one obstacle share a line. */
static void print_missing(FILE *out, const struct stat_result *result)
{
	bool is_shown[EVENTS_MAX] = { false }, is_first = true;
	for (size_t i = 0; i < result->events->count; i++) {
		struct obstacle obstacle = result->counts[i].obstacle;
		if (!obstacle.reason || is_shown[i])
			continue;
		fputs(is_first ? "\nNot measured: " : "Not measured: ", out);
		is_first = false;
		for (size_t k = i; k < result->events->count; k++) {
			const char *reason = result->counts[k].obstacle.reason;
			if (!reason || strcmp(reason, obstacle.reason) != 0)
				continue;
			is_shown[k] = true;
			fputs(k > i ? ", " : "", out);
			text_put(out, result->events->items[k].name);
		}
		print_obstacle(out, obstacle);
	}
}

struct err *stat_print(FILE *out, const struct stat_result *result)
{
	if (out == stderr)
		fputc('\n', out);
	print_title(out, result);
	AUTO(sheet_deinit) struct sheet sheet = { .out = out };
	sheet_column(&sheet, SHEET_TEXT, "event");
	sheet_column(&sheet, SHEET_NUMBER, "count");
	sheet_column(&sheet, SHEET_TEXT, "");
	sheet_column(&sheet, SHEET_TEXT, "");
	for (size_t i = 0; i < result->events->count; i++)
		if (!result->counts[i].obstacle.reason)
			add_row(&sheet, result, i);
	if (sheet.cells.count > sheet.columns.count || sheet.err)
		TRY(sheet_print(&sheet, true));
	print_topdown(out, result);
	print_missing(out, result);
	return NULL;
}

static json_t *event_json(const struct event *event, const struct count *count)
{
	bool is_known = !count->obstacle.reason;
	json_t *value = !is_known      ? json_null()
			: *event->unit ? json_real(count->value)
				       : json_integer(llround(count->value));
	return json_pack("{so so so so sb so sb so so so}", "name", text_json(event->name), "value",
			 value, "unit", text_json(event_is_time(event) ? "ns" : event->unit), "raw",
			 json_if(is_known, (int64_t)count->raw), "estimated", count->is_estimate,
			 "coverage", is_known ? json_real(count->coverage) : json_null(),
			 "user_only", is_known && modes_of(event, count) == 1, "source",
			 text_json(!is_known		  ? NULL
				   : count->is_from_usage ? "wait4"
							  : "perf_event"),
			 "reason", text_json(count->obstacle.reason), "remedy",
			 text_json(count->obstacle.remedy));
}

static json_t *split_json(const char *pmu, const struct topdown *split)
{
	json_t *json = json_pack("{so sb so so}", "pmu", text_json(pmu), "estimated",
				 split->is_estimate, "reason", text_json(split->obstacle.reason),
				 "remedy", text_json(split->obstacle.remedy));
	for (size_t i = 0; i < TOPDOWN_SHARES; i++)
		json_set(&json, shares[i].key,
			 split->obstacle.reason || isnan(split->shares[i])
				 ? json_null()
				 : json_real(split->shares[i]));
	return json;
}

static json_t *topdown_json(const struct stat_result *result)
{
	json_t *array = json_array();
	VEC_FOR(plan, &result->plans) {
		struct topdown split = topdown_split(plan, result->counts);
		json_push(&array, split_json(plan->pmu->name, &split));
	}
	if (result->wants_topdown && !result->plans.count)
		json_push(&array,
			  split_json(NULL, &(struct topdown){ .obstacle = topdown_obstacle(
								      &result->events->pmus) }));
	return array;
}

struct err *stat_print_json(FILE *out, const struct stat_result *result)
{
	json_t *command = json_array(), *pids = json_array(), *events = json_array();
	json_t *metrics = json_object();
	for (char *const *word = result->arguments; *word; word++)
		json_push(&command, **word ? text_json(*word) : json_string(""));
	for (size_t i = 0; i < result->target->pid_count; i++)
		json_push(&pids, json_integer(result->target->pids[i]));
	for (size_t i = 0; i < COUNT_OF(ratios); i++)
		json_set(&metrics, ratios[i].key, json_null());
	for (size_t i = 0; i < result->events->count; i++) {
		json_push(&events, event_json(&result->events->items[i], &result->counts[i]));
		double value = 0;
		bool is_estimate = false;
		const struct ratio *ratio = find_ratio(result, i, &value, &is_estimate);
		if (ratio && json_is_null(json_object_get(metrics, ratio->key)))
			json_set(&metrics, ratio->key, json_real(value));
	}
	int status = result->status;
	return json_put(
		out,
		json_pack("{so so sb sI so so so so so so so}", "command", command, "pids", pids,
			  "whole_system", result->target->is_system, "wall_ns",
			  (json_int_t)result->wall_ns, "user_ns",
			  json_if(result->has_usage, clock_timeval_ns(result->usage.ru_utime)),
			  "system_ns",
			  json_if(result->has_usage, clock_timeval_ns(result->usage.ru_stime)),
			  "exit_code",
			  json_if(result->has_status && WIFEXITED(status), WEXITSTATUS(status)),
			  "signal",
			  json_if(result->has_status && WIFSIGNALED(status), WTERMSIG(status)),
			  "events", events, "metrics", metrics, "topdown", topdown_json(result)));
}
