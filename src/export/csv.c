/* One CSV table, with a line for each sample, span, value of a counter and count of an event. */
#include "analysis/stacks.h"
#include "export/sweep.h"
#include "present/text.h"

#define HEADER                                                                                     \
	"kind,name,start_ns,duration_ns,value,unit,host,pid,tid,rank,device,stream,function,file," \
	"line\n"

struct line {
	const char *kind, *unit;
	int64_t name; /* → STRINGS */
	bool has_start, has_duration, has_value;
	int64_t start_ns, duration_ns, value;
	uint32_t row;
	struct place place;
};

struct csv {
	struct export *export;
	const struct measure *measure;
	bool has_times;
};

static void put_number(FILE *out, bool is_known, int64_t number)
{
	fputc(',', out);
	if (is_known)
		fputs(export_decimal(number, 0).text, out);
}

static void put_text(FILE *out, const char *text)
{
	fputc(',', out);
	if (text && *text)
		text_put_csv(out, text);
}

static struct err *put_line(const struct csv *csv, const struct line *line)
{
	const struct export *export = csv->export;
	const struct model *model = export->model;
	const struct row *row = &export->rows.list.items[line->row];
	const struct process_info *process = export->rows.processes.items[row->process].info;
	FILE *out = export->out;
	fputs(line->kind, out);
	put_text(out, model_text(model, line->name));
	put_number(out, csv->has_times && line->has_start, line->start_ns);
	put_number(out, csv->has_times && line->has_duration, line->duration_ns);
	put_number(out, line->has_value, line->value);
	put_text(out, line->has_value ? line->unit : NULL);
	put_text(out, model_text(model, process->host));
	put_number(out, process->pid, process->pid);
	put_number(out, row->track.tid, row->track.tid);
	put_number(out, process->rank != NO_RANK, process->rank);
	put_number(out, row->track.device, row->track.device - 1);
	put_number(out, row->kind == ROW_STREAM, row->track.stream);
	put_text(out, model_function_name(model, line->place.function));
	put_text(out, model_text(model, line->place.file));
	put_number(out, line->place.line, line->place.line);
	fputc('\n', out);
	return export_check(export);
}

static struct err *put_weight(void *context, const struct weight *weight)
{
	const struct csv *csv = context;
	const struct model *model = csv->export->model;
	bool is_sample = csv->measure->metric == METRIC_CPU;
	struct place leaf = *stack_leaf(model, weight->stack);
	return put_line(csv, &(struct line){ is_sample ? "sample" : "count",
					     csv->measure->is_time ? "ns" : NULL,
					     is_sample ? model_function(model, leaf.function)->name
						       : csv->measure->name,
					     .has_start = csv->measure->metric != METRIC_COST,
					     .has_duration = is_sample, .has_value = !is_sample,
					     weight->time_ns, weight->value, weight->value,
					     weight->row, leaf });
}

static struct err *put_slice(void *context, const struct slice *slice)
{
	const struct csv *csv = context;
	return put_line(csv,
			&(struct line){ slice_category(slice->kind), "bytes", slice->name, true,
					true, slice->bytes != 0, slice->start_ns,
					slice->end_ns - slice->start_ns, slice->bytes, slice->row,
					csv->export->callers.items[slice->stack] });
}

static struct err *put_counters(const struct csv *csv)
{
	const struct rows *rows = &csv->export->rows;
	AUTO(scan_deinit) struct scan scan = scan_selected(csv->export->model, TABLE_COUNTERS);
	for (const struct counter_row *counter; (counter = scan_next(&scan));) {
		const struct track_row *track = model_track(scan.model, counter->track);
		TRY(put_line(csv,
			     &(struct line){ "counter", model_text(scan.model, track->unit),
					     track->name, .has_start = true, .has_value = true,
					     .start_ns = counter->time_ns, .value = counter->value,
					     .row = rows->of_track.items[counter->track] }));
	}
	return TAKE(scan.err);
}

static struct err *write_csv(struct export *export)
{
	const struct model *model = export->model;
	struct sweep timeline = sweep_of_timeline(export);
	struct csv csv = { export, timeline.measure,
			   !model_is_counted(model) && !model_is_emulated(model) };
	fputs(HEADER, export->out);
	if (csv.measure)
		TRY(weights_visit(export, csv.measure, put_weight, &csv));
	TRY(slices_visit(export, timeline.span_kinds, put_slice, &csv));
	if (export->metric == METRIC_ANY)
		TRY(put_counters(&csv));
	VEC_FOR(measure, &export->measures)
		if (measure->metric > METRIC_ANY)
			TRY(weights_visit(export, csv.measure = measure, put_weight, &csv));
	return NULL;
}

const struct export_format export_csv = { "csv", .write = write_csv };
