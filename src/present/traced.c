#include "present/traced.h"

#include "analysis/traced.h"
#include "present/sheet.h"

static void add_row(struct sheet *sheet, const struct traced_function *function)
{
	int64_t finished = function->calls - function->unfinished;
	int64_t times_ns[] = { function->total_ns, function->sum_ns / MAX(finished, 1),
			       function->least_ns, function->most_ns };
	sheet_cell(sheet, "%s", function->name);
	sheet_brief(sheet, text_count(function->calls));
	for (size_t i = 0; i < COUNT_OF(times_ns); i++)
		sheet_cell(sheet, "%s", finished ? text_duration(times_ns[i]).text : "-");
	sheet_cell(sheet, "%s", function->unfinished ? text_count(function->unfinished).text : "");
}

static void print_cost(FILE *out, const struct traced_functions *functions, bool uses_uprobes)
{
	int64_t calls = 0, cost_ns = 0;
	VEC_FOR(function, functions) {
		if (function->uses_uprobes != uses_uprobes)
			continue;
		calls += function->calls;
		cost_ns = function->cost_ns;
	}
	if (!calls)
		return;
	fprintf(out, "  %sTracing with %s ", text_ink(out, INK_FAINT),
		uses_uprobes ? "uprobes" : "-finstrument-functions");
	if (cost_ns)
		fprintf(out, "cost about %s: %s a call, timed on an empty one",
			text_duration(calls * cost_ns).text, text_duration(cost_ns).text);
	else
		fputs("has a cost that could not be measured", out);
	fprintf(out, ". Durations include part of that.%s\n", text_ink(out, INK_PLAIN));
}

struct err *traced_print(FILE *out, const struct summary *summary, size_t limit)
{
	AUTO(vec_deinit) struct traced_functions functions = { 0 };
	TRY(traced_sum(summary->model, &functions));
	if (!functions.count)
		return NULL;
	AUTO(sheet_deinit) struct sheet sheet = { .out = out };
	static const char *const titles[] = { "calls",	  "total",   "mean",
					      "shortest", "longest", "no return seen" };
	sheet_column(&sheet, SHEET_TEXT, "Traced functions");
	for (size_t i = 0; i < COUNT_OF(titles); i++)
		sheet_column(&sheet, SHEET_NUMBER, titles[i]);
	size_t shown = limit ? MIN(limit, functions.count) : functions.count;
	for (size_t i = 0; i < shown; i++)
		add_row(&sheet, &functions.items[i]);
	fputc('\n', out);
	TRY(sheet_print(&sheet, true));
	if (shown < functions.count)
		fprintf(out, "  … and %zu more; --limit 0 shows all\n", functions.count - shown);
	print_cost(out, &functions, false);
	print_cost(out, &functions, true);
	return NULL;
}

struct err *traced_add_json(const struct summary *summary, json_t *document)
{
	AUTO(vec_deinit) struct traced_functions functions = { 0 };
	TRY(traced_sum(summary->model, &functions));
	if (!functions.count)
		return NULL;
	json_t *rows = json_array();
	VEC_FOR(function, &functions) {
		int64_t finished = function->calls - function->unfinished;
		json_push(
			&rows,
			json_pack("{so ss sI sI so so so so so so}", "name",
				  text_json(function->name), "method",
				  function->uses_uprobes ? "uprobes" : "instrumentation", "calls",
				  (json_int_t)function->calls, "unfinished",
				  (json_int_t)function->unfinished, "total_ns",
				  json_if(finished || !function->calls, function->total_ns),
				  "mean_ns", json_if(finished, function->sum_ns / MAX(finished, 1)),
				  "min_ns", json_if(finished, function->least_ns), "max_ns",
				  json_if(finished, function->most_ns), "overhead_per_call_ns",
				  json_unless_zero(function->cost_ns), "overhead_ns",
				  json_if(function->cost_ns, function->cost_ns * function->calls)));
	}
	return json_object_set_new(document, "traced", rows) < 0 ? err_no_memory() : NULL;
}
