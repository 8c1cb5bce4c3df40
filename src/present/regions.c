#include "present/regions.h"

#include <inttypes.h>

#include "present/json.h"
#include "present/parallel/job_json.h"
#include "present/parallel/job_tables.h"
#include "present/sheet.h"

static size_t shown_count(const struct region_rows *rows, size_t limit)
{
	return limit ? MIN(limit, rows->count) : rows->count;
}

static bool has_spreads(const struct summary *summary)
{
	return summary_has_ranks(summary) && summary->job->counted > 1;
}

/* The runtime's own count, or else what the device's copies moved. */
static int64_t bytes_of(const struct region_row *row)
{
	return row->times.bytes ? row->times.bytes : row->copied_bytes;
}

static void add_time(struct sheet *sheet, int64_t time_ns)
{
	sheet_cell(sheet, "%s", time_ns > 0 ? text_duration(time_ns).text : "");
}

static void add_row(struct sheet *sheet, const struct model *model, const struct region_row *row)
{
	const struct region_times *times = &row->times;
	double threads = region_threads(times);
	sheet_cell(sheet, "%s", row->name);
	sheet_cell(sheet, "%s", model_function_name(model, row->place.function));
	sheet_cell(sheet, "%s", table_place(&sheet->arena, model, &row->place));
	sheet_brief(sheet, text_duration(times->time_ns));
	sheet_brief(sheet, text_count(times->count));
	sheet_cell(sheet, "%.0" PRId64, (int64_t)(threads + 0.5));
	sheet_cell(sheet, "%.0" PRId64, row->ranks);
	add_time(sheet, times->imbalance_ns);
	add_time(sheet, times->lock_ns);
	add_time(sheet, times->overhead_ns);
	add_time(sheet, row->device_ns);
	sheet_cell(sheet, "%s", bytes_of(row) ? text_size(bytes_of(row)).text : "");
}

struct err *regions_print(FILE *out, const struct summary *summary,
			  const struct table_options *options)
{
	static const char *const numbers[] = { "time",	   "count",	"threads",
					       "ranks",	   "imbalance", "locks",
					       "overhead", "on device", "bytes" };
	bool is_nccl = options->by == BY_NCCL;
	const struct region_rows *rows =
		is_nccl ? &summary->regions.collectives : &summary->regions.rows;
	AUTO(sheet_deinit) struct sheet sheet = { .out = out };
	sheet_column(&sheet, SHEET_TEXT,
		     options->heading ? options->heading
		     : is_nccl	      ? "call"
				      : "construct");
	sheet_column(&sheet, SHEET_TEXT, options->heading ? "" : "function");
	sheet_column(&sheet, SHEET_TEXT, options->heading ? "" : "where");
	for (size_t i = 0; i < COUNT_OF(numbers); i++)
		sheet_column(&sheet, SHEET_NUMBER, numbers[i]);
	bool spreads = has_spreads(summary) && !options->heading;
	if (spreads)
		job_spread_columns(&sheet);
	size_t count = shown_count(rows, options->limit);
	for (const struct region_row *row = rows->items; count && row < rows->items + count;
	     row++) {
		if (!options->heading || is_nccl || row == rows->items ||
		    MAX(row->times.time_ns, row->device_ns) > summary->split.wall_ns / 200)
			add_row(&sheet, summary->model, row);
		if (spreads)
			job_spread_cells(&sheet, &row->spread, false);
	}
	TRY(sheet_print(&sheet, options->heading != NULL));
	if (count < rows->count && !options->heading)
		fprintf(out, "… and %s more; --limit 0 shows all\n",
			text_count((int64_t)(rows->count - count)).text);
	return NULL;
}

static void print_teams(FILE *out, const struct regions *regions)
{
	const struct team_use *all = &regions->all;
	const struct region_times *times = &all->times;
	const struct {
		const char *title;
		int64_t time_ns;
	} parts[] = {
		{ "Parallel work", team_work_ns(all) }, { "Serial", team_serial_ns(all) },
		{ "Imbalance", times->imbalance_ns },	{ "Lock waits", times->lock_ns },
		{ "Overhead", times->overhead_ns },
	};
	fprintf(out, "\n%sOpenMP%s (%.0f threads", text_ink(out, INK_BOLD),
		text_ink(out, INK_PLAIN), region_threads(times));
	if (regions->teams.count > 1)
		fprintf(out, " in each of %zu processes", regions->teams.count);
	fputs(")\n", out);
	for (size_t i = 0; i < COUNT_OF(parts); i++) {
		int64_t time_ns = parts[i].time_ns;
		if (time_ns <= all->alive_ns / 200)
			continue;
		fprintf(out, "  %-18s", parts[i].title);
		text_put_bar(out, (double)time_ns / (double)all->alive_ns);
		struct brief time = text_duration(regions_wall_ns(regions, time_ns));
		fprintf(out, " %6s  %*s%s\n", text_share(time_ns, all->alive_ns).text,
			MAX(7 - text_width(time.text), 0), "", time.text);
	}
}

struct err *regions_print_sections(FILE *out, const struct summary *summary, size_t limit)
{
	const struct regions *regions = &summary->regions;
	if (regions->has_teams && regions->all.alive_ns > 0)
		print_teams(out, regions);
	if (regions->rows.count) {
		fputc('\n', out);
		TRY(regions_print(out, summary,
				  &(struct table_options){
					  BY_REGION, limit,
					  .heading = regions->teams.count > 1
							     ? "Regions (summed over processes)"
							     : "Regions" }));
	}
	if (regions->collectives.count) {
		fputc('\n', out);
		TRY(regions_print(
			out, summary,
			&(struct table_options){ BY_NCCL, limit, .heading = "NCCL calls" }));
	}
	return NULL;
}

static json_t *team_json(const struct region_times *times)
{
	bool has_team = times->thread_ns > 0;
	return json_pack("{so so so so so}", "threads",
			 has_team ? json_real(region_threads(times)) : json_null(), "thread_ns",
			 json_if(has_team, times->thread_ns), "imbalance_ns",
			 json_if(has_team, times->imbalance_ns), "lock_ns",
			 json_if(has_team, times->lock_ns), "overhead_ns",
			 json_if(has_team, times->overhead_ns));
}

static json_t *rows_json(const struct summary *summary, const struct region_rows *rows,
			 size_t limit, bool is_nccl)
{
	const struct model *model = summary->model;
	json_t *array = json_array();
	for (size_t i = 0; i < shown_count(rows, limit); i++) {
		const struct region_row *row = &rows->items[i];
		json_t *common = json_pack(
			"{so so so so so sI sI so so}", "name", text_json(row->name), "runtime",
			text_json(row->runtime), "function",
			text_json(model_function_name(model, row->place.function)), "file",
			text_json(model_text(model, row->place.file)), "line",
			json_unless_zero(row->place.line), "count", (json_int_t)row->times.count,
			"time_ns", (json_int_t)row->times.time_ns, "device_ns",
			json_unless_zero(row->device_ns), "bytes", json_unless_zero(bytes_of(row)));
		if (has_spreads(summary))
			common = job_add_spread(common, &row->spread, false);
		json_push(&array,
			  json_joined(common, is_nccl ? json_pack("{so}", "ranks",
								  json_unless_zero(row->ranks))
						      : team_json(&row->times)));
	}
	return array;
}

static json_t *openmp_json(const struct regions *regions)
{
	const struct team_use *all = &regions->all;
	if (!regions->has_teams)
		return json_null();
	return json_joined(json_pack("{sI sI sI sI}", "processes", (json_int_t)regions->teams.count,
				     "parallel_ns", (json_int_t)all->times.outer_ns, "serial_ns",
				     (json_int_t)team_serial_ns(all), "work_ns",
				     (json_int_t)team_work_ns(all)),
			   team_json(&all->times));
}

struct err *regions_json(const struct summary *summary, const struct table_options *options,
			 json_t **rows_out)
{
	bool is_nccl = options->by == BY_NCCL;
	*rows_out =
		rows_json(summary, is_nccl ? &summary->regions.collectives : &summary->regions.rows,
			  options->limit, is_nccl);
	return *rows_out ? NULL : err_no_memory();
}

struct err *regions_add_json(const struct summary *summary, json_t *document)
{
	return json_object_set_new(document, "openmp", openmp_json(&summary->regions)) < 0
		       ? err_no_memory()
		       : NULL;
}
