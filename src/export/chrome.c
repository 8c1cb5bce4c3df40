/* Chrome's Trace Event JSON. It knows only threads, so each further lane becomes one. */
#include <inttypes.h>

#include "export/sweep.h"

struct chrome {
	struct export *export;
	uint32_t last_process; /* 1 + its position */
	int64_t lanes;
};

static const struct row *row_of(const struct chrome *chrome, const struct lane *lane)
{
	return &chrome->export->rows.list.items[lane->row];
}

/* Starts an event of a lane, whose `number` is its tid. */
static void put_head(const struct chrome *chrome, const struct lane *lane, char phase)
{
	const struct export *export = chrome->export;
	fprintf(export->out, ",\n{\"ph\":\"%c\",\"pid\":%d,\"tid\":%" PRId64, phase,
		export->rows.processes.items[row_of(chrome, lane)->process].pid, lane->number);
}

/* Readers multiply a double by 1,000 and cut it, so a fourth decimal keeps the last nanosecond. */
static void put_time(FILE *out, const char *key, int64_t time_ns)
{
	fprintf(out, ",\"%s\":%s%s", key, export_decimal(time_ns, 3).text,
		time_ns % 1000 ? "1" : "");
}

static void put_naming(struct chrome *chrome, const struct lane *lane, const char *what,
		       uint32_t name)
{
	FILE *out = chrome->export->out;
	put_head(chrome, lane, 'M');
	fprintf(out, ",\"name\":\"%s_name\",\"args\":{\"name\":%s}}", what,
		export_json(chrome->export, name));
	put_head(chrome, lane, 'M');
	fprintf(out, ",\"name\":\"%s_sort_index\",\"args\":{\"sort_index\":%" PRId64 "}}", what,
		chrome->lanes);
}

static struct err *open_lane(void *context, struct lane *lane)
{
	struct chrome *chrome = context;
	struct rows *rows = &chrome->export->rows;
	const struct row *row = row_of(chrome, lane);
	if (row->kind != ROW_COUNTER)
		lane->number = row->tid && !lane->position ? row->tid : rows_new_id(rows);
	if (chrome->last_process != row->process + 1 && row->kind != ROW_COUNTER)
		put_naming(chrome, lane, "process", rows->processes.items[row->process].name);
	chrome->last_process = row->process + 1;
	if (row->kind != ROW_COUNTER)
		put_naming(chrome, lane, "thread", lane->name);
	chrome->lanes++;
	return NULL;
}

static void put_flows(const struct chrome *chrome, const struct lane *lane, const struct edge *edge)
{
	FILE *out = chrome->export->out;
	for (size_t i = 0; i < edge->flow_count; i++) {
		const struct flow_end *flow = &edge->flows[i];
		put_head(chrome, lane, flow->is_target ? 'f' : 's');
		/* It binds to the slice around its time. */
		put_time(out, "ts", edge->time_ns - flow->is_at_end);
		fprintf(out, ",\"cat\":\"flow\",\"name\":\"%s\",\"id\":%" PRId64 "%s}",
			link_kind_word(flow->kind) ? link_kind_word(flow->kind) : "flow",
			flow->number, flow->is_target ? ",\"bp\":\"e\"" : "");
	}
}

/* Tools that read PyTorch's traces know the GPU's events by these words, and by a correlation. */
static const char *category_of(uint32_t kind)
{
	if (span_is_runtime_call(kind))
		return "cuda_runtime";
	return kind == SPAN_COPY     ? "gpu_memcpy"
	       : kind == SPAN_MEMSET ? "gpu_memset"
				     : slice_category(kind);
}

static int64_t correlation_of(const struct edge *edge)
{
	for (size_t i = 0; i < edge->flow_count; i++)
		if (edge->flows[i].is_target && edge->flows[i].kind == LINK_LAUNCH)
			return edge->flows[i].source;
	return edge->slice->id;
}

static struct err *begin_slice(void *context, struct lane *lane, const struct edge *edge)
{
	struct chrome *chrome = context;
	struct export *export = chrome->export;
	const struct slice *slice = edge->slice;
	const struct track_row *track = &row_of(chrome, lane)->track;
	put_head(chrome, lane, lane->is_chart ? 'B' : 'X');
	put_time(export->out, "ts", slice->start_ns);
	if (!lane->is_chart)
		put_time(export->out, "dur", slice->end_ns - slice->start_ns);
	fprintf(export->out, ",\"cat\":\"%s\",\"name\":%s,\"args\":{", category_of(slice->kind),
		export_json(export, slice->name));
	struct argument arguments[SLICE_MAX_ARGUMENTS];
	size_t count = slice_arguments(export, slice, arguments);
	for (size_t i = 0; i < count; i++)
		fprintf(export->out, "%s%s:%s", i ? "," : "", export_json(export, arguments[i].key),
			arguments[i].text ? export_json(export, arguments[i].text)
					  : export_decimal(arguments[i].number, 0).text);
	if (span_is_runtime_call(slice->kind) || span_is_on_device(slice->kind))
		fprintf(export->out, "%s\"correlation\":%" PRId64, count ? "," : "",
			correlation_of(edge));
	if (span_is_on_device(slice->kind))
		fprintf(export->out, ",\"device\":%" PRId64 ",\"stream\":%" PRId64,
			MAX(track->device - 1, 0), track->stream);
	fputs("}}", export->out);
	put_flows(chrome, lane, edge);
	return NULL;
}

static struct err *end_slice(void *context, struct lane *lane, const struct edge *edge)
{
	struct chrome *chrome = context;
	struct export *export = chrome->export;
	put_flows(chrome, lane, edge);
	if (lane->is_chart) {
		put_head(chrome, lane, 'E');
		put_time(export->out, "ts", edge->time_ns);
		fprintf(export->out, ",\"cat\":\"%s\",\"name\":%s}", category_of(edge->slice->kind),
			export_json(export, edge->slice->name));
	}
	return NULL;
}

static struct err *put_counter(void *context, struct lane *lane, const struct counter_row *counter)
{
	struct chrome *chrome = context;
	struct export *export = chrome->export;
	int64_t unit = row_of(chrome, lane)->track.unit;
	put_head(chrome, lane, 'C');
	put_time(export->out, "ts", counter->time_ns);
	fprintf(export->out, ",\"name\":%s,\"args\":{%s:%" PRId64 "}}",
		export_json(export, lane->name), unit ? export_json(export, unit) : "\"value\"",
		counter->value);
	return NULL;
}

static struct err *write_chrome(struct export *export)
{
	struct chrome chrome = { .export = export };
	struct sweep sweep = sweep_of_timeline(export);
	sweep.context = &chrome;
	sweep.has_flows = sweep.has_charts = true;
	sweep.open = open_lane;
	sweep.begin = begin_slice;
	sweep.end = end_slice;
	sweep.counter = put_counter;
	fprintf(export->out,
		"{\"traceEvents\":[\n{\"ph\":\"M\",\"pid\":0,\"tid\":0,\"name\":\"warpline\","
		"\"args\":{\"command\":%s}}",
		export_json(export, export->title));
	TRY(sweep_run(export, &sweep));
	fputs("\n],\"displayTimeUnit\":\"ns\"}\n", export->out);
	return NULL;
}

const struct export_format export_chrome = { "chrome", .has_json = true, .is_timeline = true,
					     .write = write_chrome };
