#include "present/parallel/scaling.h"

#include <inttypes.h>

#include "present/sheet.h"

static void add_share(struct sheet *sheet, double share)
{
	if (share > 0)
		sheet_cell(sheet, "%.0f%%", 100 * share);
	else
		sheet_cell(sheet, "%s", "");
}

static struct err *print_runs(FILE *out, const struct scaling *scaling)
{
	static const char *const titles[] = { "ranks",	      "workers",    "time",
					      "speed-up",     "efficiency", "load balance",
					      "communication" };
	AUTO(sheet_deinit) struct sheet sheet = { .out = out };
	sheet_column(&sheet, SHEET_TEXT, "recording");
	for (size_t i = 0; i < COUNT_OF(titles); i++)
		sheet_column(&sheet, SHEET_NUMBER, titles[i]);
	VEC_FOR(run, &scaling->runs) {
		sheet_cell(&sheet, "%s%s", run->path, run->is_complete ? "" : " (incomplete)");
		sheet_cell(&sheet, "%.0" PRId64, run->ranks);
		sheet_cell(&sheet, "%" PRId64, run->workers);
		sheet_brief(&sheet, text_duration(run->wall_ns));
		sheet_cell(&sheet, "%.2f", run->speed_up);
		add_share(&sheet, run->efficiency);
		add_share(&sheet, run->load_balance);
		add_share(&sheet, run->communication_efficiency);
	}
	return sheet_print(&sheet, false);
}

static bool matters(const struct scaling *scaling, const struct scaling_function *function)
{
	VEC_FOR(run, &scaling->runs)
		if (function->time_ns[run->column] >= run->wall_ns / 100)
			return true;
	return false;
}

struct err *scaling_print(FILE *out, const struct scaling *scaling, size_t limit)
{
	TRY(print_runs(out, scaling));
	fputs("\nOwn time on the busiest worker (in MPI, the mean), and the loss against perfect "
	      "scaling\n",
	      out);
	AUTO(sheet_deinit) struct sheet sheet = { .out = out };
	sheet_column(&sheet, SHEET_TEXT, "workers");
	VEC_FOR(run, &scaling->runs)
		sheet_column(&sheet, SHEET_NUMBER, text_count(run->workers).text);
	sheet_column(&sheet, SHEET_NUMBER, "lost");
	sheet_column(&sheet, SHEET_TEXT, "");
	size_t shown = 0;
	VEC_FOR(function, &scaling->functions) {
		if (limit && (!matters(scaling, function) || shown++ >= limit))
			continue;
		sheet_cell(&sheet, "%s", function->name);
		VEC_FOR(run, &scaling->runs)
			sheet_brief(&sheet, text_duration(function->time_ns[run->column]));
		sheet_brief(&sheet, text_duration(MAX(function->lost_ns, 0)));
		if (function->stops_at == scaling->runs.items->workers)
			sheet_cell(&sheet, "does not scale");
		else if (function->stops_at)
			sheet_cell(&sheet, "stops scaling at %" PRId64, function->stops_at);
		else
			sheet_cell(&sheet, "scales");
	}
	return sheet_print(&sheet, false);
}

json_t *scaling_runs_json(const struct scaling *scaling)
{
	json_t *runs = json_array();
	VEC_FOR(run, &scaling->runs) {
		bool has_ranks = run->load_balance > 0;
		json_push(&runs,
			  json_pack("{so so sI sI sf sf so so sb}", "file", text_json(run->path),
				    "ranks", json_unless_zero(run->ranks), "workers",
				    (json_int_t)run->workers, "wall_ns", (json_int_t)run->wall_ns,
				    "speed_up", run->speed_up, "efficiency", run->efficiency,
				    "load_balance",
				    has_ranks ? json_real(run->load_balance) : json_null(),
				    "communication_efficiency",
				    has_ranks ? json_real(run->communication_efficiency)
					      : json_null(),
				    "complete", run->is_complete));
	}
	return runs;
}

json_t *scaling_json(const struct scaling *scaling, size_t limit)
{
	json_t *functions = json_array();
	for (size_t i = 0; i < scaling->functions.count && (!limit || i < limit); i++) {
		const struct scaling_function *function = &scaling->functions.items[i];
		json_t *times = json_array();
		VEC_FOR(run, &scaling->runs)
			json_push(&times, json_integer(function->time_ns[run->column]));
		json_push(&functions,
			  json_pack("{so so sI so}", "name", text_json(function->name), "time_ns",
				    times, "lost_ns", (json_int_t)function->lost_ns, "stops_at",
				    json_unless_zero(function->stops_at)));
	}
	return json_pack("{so so}", "runs", scaling_runs_json(scaling), "functions", functions);
}
