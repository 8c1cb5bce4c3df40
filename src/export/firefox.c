/* The Firefox Profiler's processed format, version 63: columns of samples, markers and counters. */
#include <inttypes.h>

#include "base/io.h"
#include "export/calltree.h"
#include "export/spool.h"
#include "export/sweep.h"
#include "format/keys.h"

enum { MS_DECIMALS = 6, RESOURCE_LIBRARY = 1, DEFAULT_HZ = 1000 };

enum category {
	CATEGORY_OTHER,
	CATEGORY_CPU,
	CATEGORY_KERNEL,
	CATEGORY_PYTHON,
	CATEGORY_GPU,
	CATEGORY_WAIT,
	CATEGORY_MPI,
	CATEGORY_RANGE,
	CATEGORY_COUNT
};

/* The lists of a row: a thread's samples, then its markers; or a counter's first two. */
enum { LIST_TIME, LIST_VALUE, LIST_STACK, LIST_CPU, LIST_MARKERS };
static const char *const sample_keys[] = { "time", "weight", "stack", "threadCPUDelta", NULL };
static const char *const counter_keys[] = { "time", "count", NULL };
static const char *const marker_keys[] = { "name",     "startTime", "endTime", "phase",
					   "category", "data",	    NULL };

/* Numbers things from 0, as they are first met. */
struct numbering {
	struct map numbers;
	VEC(uint32_t) ids;
};

struct firefox {
	struct export *export;
	struct calltree tree;
	struct spool spool;
	struct numbering strings, functions, files, modules, keys;
	struct map text_keys;	 /* of arguments that ever held a text */
	struct map main_threads; /* by process: 1 + the index of its first thread */
	int64_t threads, counters;
	struct interval bounds; /* of all events */
	struct err *err;
};

static void firefox_deinit(struct firefox *firefox)
{
	struct numbering *all[] = { &firefox->strings, &firefox->functions, &firefox->files,
				    &firefox->modules, &firefox->keys };
	for (size_t i = 0; i < COUNT_OF(all); i++) {
		map_deinit(&all[i]->numbers);
		vec_deinit(&all[i]->ids);
	}
	calltree_deinit(&firefox->tree);
	spool_deinit(&firefox->spool);
	map_deinit(&firefox->text_keys);
	map_deinit(&firefox->main_threads);
	err_free(firefox->err);
}

static int64_t number_of(struct firefox *firefox, struct numbering *numbering, uint32_t id)
{
	if (!map_get(&numbering->numbers, id) &&
	    !err_keep_first(&firefox->err, vec_push(&numbering->ids, id)))
		err_keep_first(&firefox->err,
			       map_put(&numbering->numbers, id, numbering->ids.count));
	return (int64_t)map_get(&numbering->numbers, id) - 1;
}

static void add_number(struct firefox *firefox, size_t list, int64_t number, int decimals)
{
	spool_add(&firefox->spool, list, export_decimal(number, decimals).text);
}

/* Adds a row to the lists from `first` on. NONE stands for null. */
#define NONE INT64_MIN
#define ADD_ROW(firefox, first, ...)                                                               \
	add_row((firefox), (first), (int64_t[]){ __VA_ARGS__ },                                    \
		COUNT_OF(((int64_t[]){ __VA_ARGS__ })))

static void add_row(struct firefox *firefox, size_t first, const int64_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		spool_add(&firefox->spool, first + i,
			  numbers[i] == NONE ? "null" : export_decimal(numbers[i], 0).text);
}

/* Prints `"name":{`, the lists from `first` on, and their length. The caller closes the brace. */
static struct err *put_table(struct firefox *firefox, const char *name, size_t first,
			     const char *const *keys)
{
	FILE *out = firefox->export->out;
	fprintf(out, "\"%s\":{\"length\":%" PRId64, name, spool_count(&firefox->spool, first));
	for (size_t i = 0; keys[i]; i++) {
		fputc(',', out);
		TRY(spool_put(&firefox->spool, first + i, keys[i], out));
	}
	return TAKE(firefox->err);
}

static void widen(struct firefox *firefox, int64_t start_ns, int64_t end_ns)
{
	firefox->bounds.start_ns = MIN(firefox->bounds.start_ns, start_ns);
	firefox->bounds.end_ns = MAX(firefox->bounds.end_ns, end_ns);
}

static struct err *add_weight(void *context, struct lane *lane, const struct weight *weight)
{
	(void)lane;
	struct firefox *firefox = context;
	uint32_t node = 0;
	TRY(calltree_find(&firefox->tree, weight->stack, &node));
	add_number(firefox, LIST_TIME, weight->time_ns, MS_DECIMALS);
	add_number(firefox, LIST_VALUE, weight->value,
		   firefox->export->measures.items->is_time ? MS_DECIMALS : 0);
	ADD_ROW(firefox, LIST_STACK, node - 1,
		firefox->export->measures.items->metric == METRIC_CPU ? weight->value : NONE);
	widen(firefox, weight->time_ns, weight->time_ns);
	return NULL;
}

/* Counters are changes there, shown above their least value: so each starts from 0. */
static struct err *add_counter(void *context, struct lane *lane, const struct counter_row *counter)
{
	struct firefox *firefox = context;
	if (!spool_count(&firefox->spool, LIST_TIME)) {
		add_number(firefox, LIST_TIME, counter->time_ns - 1, MS_DECIMALS);
		add_number(firefox, LIST_VALUE, 0, 0);
	}
	add_number(firefox, LIST_TIME, counter->time_ns, MS_DECIMALS);
	add_number(firefox, LIST_VALUE, counter->value - lane->number, 0);
	lane->number = counter->value;
	widen(firefox, counter->time_ns - 1, counter->time_ns);
	return NULL;
}

static enum category slice_colour(uint32_t kind)
{
	if (kind >= SPAN_CALL && kind <= SPAN_MIGRATION)
		return CATEGORY_GPU;
	if (kind >= SPAN_WAIT && kind <= SPAN_WAKE)
		return CATEGORY_WAIT;
	return kind == SPAN_MPI ? CATEGORY_MPI : kind == SPAN_RANGE ? CATEGORY_RANGE : CATEGORY_CPU;
}

/* Arguments are named by number, since some names have a meaning of their own there. */
static struct err *add_marker(void *context, struct lane *lane, const struct edge *edge)
{
	(void)lane;
	struct firefox *firefox = context;
	struct spool *spool = &firefox->spool;
	const struct slice *slice = edge->slice;
	enum { DATA = LIST_MARKERS + 5 };
	add_number(firefox, LIST_MARKERS, number_of(firefox, &firefox->strings, slice->name), 0);
	add_number(firefox, LIST_MARKERS + 1, slice->start_ns, MS_DECIMALS);
	add_number(firefox, LIST_MARKERS + 2, slice->end_ns, MS_DECIMALS);
	ADD_ROW(firefox, LIST_MARKERS + 3, slice->end_ns > slice->start_ns,
		slice_colour(slice->kind));
	widen(firefox, slice->start_ns, slice->end_ns);
	spool_add(spool, DATA, "{\"type\":\"span\",\"kind\":\"");
	spool_extend(spool, DATA, slice_category(slice->kind));
	spool_extend(spool, DATA, "\"");
	struct argument arguments[SLICE_MAX_ARGUMENTS];
	size_t count = slice_arguments(firefox->export, slice, arguments);
	for (const struct argument *argument = arguments; argument < arguments + count;
	     argument++) {
		char key[32];
		snprintf(key, sizeof(key),
			 ",\"a%" PRId64 "\":", number_of(firefox, &firefox->keys, argument->key));
		spool_extend(spool, DATA, key);
		spool_extend(spool, DATA,
			     argument->text ? export_json(firefox->export, argument->text)
					    : export_decimal(argument->number, 0).text);
		if (argument->text)
			TRY(map_put(&firefox->text_keys, argument->key, 1));
	}
	spool_extend(spool, DATA, "}");
	return NULL;
}

static struct err *put_thread(struct firefox *firefox, const struct row *row)
{
	struct export *export = firefox->export;
	const struct row_process *process = &export->rows.processes.items[row->process];
	FILE *out = export->out;
	if (!map_get(&firefox->main_threads, row->process))
		TRY(map_put(&firefox->main_threads, row->process, firefox->threads + 1));
	fprintf(out,
		"%s\n{\"name\":%s,\"processName\":%s,\"pid\":\"%d\",\"tid\":%d,\"isMainThread\":%s,"
		"\"processType\":\"default\",\"processStartupTime\":0,\"processShutdownTime\":null,"
		"\"registerTime\":0,\"unregisterTime\":null,\"pausedRanges\":[],"
		"\"showMarkersInTimeline\":true,",
		firefox->threads++ ? "," : "", export_json(export, row->name),
		export_json(export, process->name), process->pid,
		row->tid ? row->tid : rows_new_id(&export->rows), row->is_main ? "true" : "false");
	TRY(put_table(firefox, "samples", LIST_TIME, sample_keys));
	fprintf(out, ",\"weightType\":\"%s\"},",
		export->measures.items->is_time ? "tracing-ms" : "samples");
	TRY(put_table(firefox, "markers", LIST_MARKERS, marker_keys));
	fputs("}}", out);
	return NULL;
}

/* A profile needs a thread. */
static struct err *end_threads(struct firefox *firefox)
{
	const struct rows *rows = &firefox->export->rows;
	if (!firefox->threads)
		TRY(put_thread(firefox, &rows->list.items[rows->of_run]));
	fputs("\n],\"counters\":[", firefox->export->out);
	return NULL;
}

static struct err *put_counter(struct firefox *firefox, const struct row *row)
{
	struct export *export = firefox->export;
	const char *unit = model_text(export->model, row->track.unit);
	bool is_bytes = strcmp(unit, "bytes") == 0;
	const char *label = export_json(
		export, *unit && !is_bytes ? export_name(export, "%s (%s)",
							 model_text(export->model, row->name), unit)
					   : row->name);
	uint64_t thread = map_get(&firefox->main_threads, row->process);
	fprintf(export->out,
		"%s\n{\"name\":%s,\"category\":\"Other\",\"description\":%s,\"pid\":\"%d\","
		"\"mainThreadIndex\":%" PRIu64 ",\"display\":{\"graphType\":\"line-accumulated\","
		"\"unit\":\"%s\",\"color\":\"orange\",\"markerSchemaLocation\":null,\"sortWeight\":"
		"50,"
		"\"label\":%s,\"tooltipRows\":[{\"type\":\"value\",\"source\":\"accumulated\","
		"\"format\":{\"unit\":\"%s\"},\"label\":%s}]},",
		firefox->counters++ ? "," : "", export_json(export, row->name), label,
		export->rows.processes.items[row->process].pid, thread ? thread - 1 : 0,
		is_bytes ? "bytes" : "", label, is_bytes ? "bytes" : "number", label);
	TRY(put_table(firefox, "samples", LIST_TIME, counter_keys));
	fputs("}}", export->out);
	return NULL;
}

static struct err *open_lane(void *context, struct lane *lane)
{
	struct firefox *firefox = context;
	if (lane->position)
		return NULL;
	spool_deinit(&firefox->spool);
	if (firefox->export->rows.list.items[lane->row].kind == ROW_COUNTER && !firefox->counters)
		TRY(end_threads(firefox));
	spool_deinit(&firefox->spool);
	return NULL;
}

static struct err *close_lane(void *context, struct lane *lane)
{
	struct firefox *firefox = context;
	const struct row *row = &firefox->export->rows.list.items[lane->row];
	if (lane->position)
		return NULL;
	return row->kind == ROW_COUNTER ? put_counter(firefox, row) : put_thread(firefox, row);
}

static int64_t frame_colour(const struct model *model, const struct function_row *function)
{
	const char *name = model_text(model, function->name);
	if (strcmp(name, MARKER_KERNEL) == 0 ||
	    model_module(model, function->module)->kind == MODULE_KERNEL)
		return CATEGORY_KERNEL;
	if (strcmp(name, "[off CPU]") == 0)
		return CATEGORY_WAIT;
	if (function->flags & FUNCTION_MARKER)
		return NONE;
	return function->flags & FUNCTION_GPU	   ? CATEGORY_GPU
	       : function->flags & FUNCTION_PYTHON ? CATEGORY_PYTHON
						   : CATEGORY_CPU;
}

static struct err *put_shared_table(struct firefox *firefox, const char *name,
				    const char *const *keys)
{
	TRY(put_table(firefox, name, 0, keys));
	fputs("},\n", firefox->export->out);
	spool_deinit(&firefox->spool);
	return NULL;
}

#define KEYS(...) ((const char *const[]){ __VA_ARGS__, NULL })

static struct err *put_stacks(struct firefox *firefox)
{
	const struct calltree *tree = &firefox->tree;
	for (uint32_t id = 1; id <= pool_count(&tree->nodes); id++) {
		const struct calltree_node *node = calltree_node(tree, id);
		ADD_ROW(firefox, 0, node->site - 1,
			node->parent ? (int64_t)node->parent - 1 : NONE);
	}
	TRY(put_shared_table(firefox, "stackTable", KEYS("frame", "prefix")));

	for (uint32_t id = 1; id <= pool_count(&tree->sites); id++) {
		const struct place *site = calltree_site(tree, id);
		const struct function_row *function = model_function(tree->model, site->function);
		/* A line there is of its function's file. */
		bool has_line = site->line && site->file == function->file;
		int64_t number = number_of(firefox, &firefox->functions, site->function);
		ADD_ROW(firefox, 0, number, has_line ? site->line : NONE,
			frame_colour(tree->model, function), 0, -1, 0, NONE, 0, NONE);
	}
	return put_shared_table(firefox, "frameTable",
				KEYS("func", "line", "category", "subcategory", "address",
				     "inlineDepth", "nativeSymbol", "innerWindowID", "column"));
}

static struct err *put_functions(struct firefox *firefox)
{
	struct export *export = firefox->export;
	const struct model *model = export->model;
	VEC_FOR(id, &firefox->functions.ids) {
		const struct function_row *function = model_function(model, *id);
		int64_t name = number_of(firefox, &firefox->strings, function->name);
		int64_t module = function->module
					 ? number_of(firefox, &firefox->modules, function->module)
					 : -1;
		int64_t file =
			function->file ? number_of(firefox, &firefox->files, function->file) : NONE;
		spool_add(&firefox->spool, 0, function->flags & FUNCTION_PYTHON ? "true" : "false");
		spool_add(&firefox->spool, 1, "false");
		ADD_ROW(firefox, 2, name, module, file, function->line ? function->line : NONE,
			NONE);
	}
	TRY(put_shared_table(firefox, "funcTable",
			     KEYS("isJS", "relevantForJS", "name", "resource", "source",
				  "lineNumber", "columnNumber")));

	VEC_FOR(id, &firefox->modules.ids) {
		uint32_t text =
			export_name(export, "%s", io_base_name(model_module_path(model, *id)));
		int64_t name = number_of(firefox, &firefox->strings, text);
		ADD_ROW(firefox, 0, name, RESOURCE_LIBRARY, NONE, NONE);
	}
	TRY(put_shared_table(firefox, "resourceTable", KEYS("name", "type", "lib", "host")));

	VEC_FOR(id, &firefox->files.ids) {
		int64_t name = number_of(firefox, &firefox->strings, *id);
		ADD_ROW(firefox, 0, name, NONE, 1, 1, NONE);
	}
	TRY(put_shared_table(firefox, "sources",
			     KEYS("filename", "id", "startLine", "startColumn", "sourceMapURL")));
	return put_shared_table(firefox, "nativeSymbols",
				KEYS("libIndex", "address", "name", "functionSize"));
}

static void put_meta(struct firefox *firefox)
{
	static const char *const categories[CATEGORY_COUNT][2] = {
		{ "Other", "grey" },  { "CPU", "yellow" },  { "Kernel", "orange" },
		{ "Python", "blue" }, { "GPU", "green" },   { "Wait", "lightblue" },
		{ "MPI", "purple" },  { "Range", "brown" },
	};
	struct export *export = firefox->export;
	FILE *out = export->out;
	int64_t hz = model_fact_number(export->model, FACT_SAMPLER);
	fprintf(out,
		"\"libs\":[],\"meta\":{\"version\":34,\"preprocessedProfileVersion\":63,"
		"\"product\":%s,"
		"\"importedFrom\":\"Warpline\",\"interval\":%s,\"startTime\":%s,\"processType\":0,"
		"\"stackwalk\":1,\"symbolicated\":true,\"symbolicationNotSupported\":true,"
		"\"sourceCodeIsNotOnSearchfox\":true,",
		export_json(export, export->title),
		export_decimal(MAX(1000000000 / (hz > 0 ? hz : DEFAULT_HZ), 1), MS_DECIMALS).text,
		export_decimal(model_fact_number(export->model, FACT_DATE_NS), MS_DECIMALS).text);
	/* Whatever lies outside these times is hidden. */
	fprintf(out, "\"profilingStartTime\":%s,\"profilingEndTime\":%s,",
		export_decimal(MIN(firefox->bounds.start_ns, firefox->bounds.end_ns), MS_DECIMALS)
			.text,
		export_decimal(firefox->bounds.end_ns + 1000, MS_DECIMALS).text);
	if (export->measures.items->metric == METRIC_CPU)
		fputs("\"sampleUnits\":{\"time\":\"ms\",\"eventDelay\":\"ms\",\"threadCPUDelta\":"
		      "\"ns\"},",
		      out);
	fputs("\"categories\":[", out);
	for (size_t i = 0; i < CATEGORY_COUNT; i++)
		fprintf(out, "%s{\"name\":\"%s\",\"color\":\"%s\",\"subcategories\":[\"Other\"]}",
			i ? "," : "", categories[i][0], categories[i][1]);
	fputs("],\"markerSchema\":[{\"name\":\"span\",\"chartLabel\":\"{marker.name}\","
	      "\"display\":[\"marker-chart\",\"marker-table\",\"timeline-overview\"],"
	      "\"fields\":[{\"key\":\"kind\",\"label\":\"kind\",\"format\":\"string\"}",
	      out);
	for (size_t i = 0; i < firefox->keys.ids.count; i++) {
		uint32_t key = firefox->keys.ids.items[i];
		fprintf(out, ",{\"key\":\"a%zu\",\"label\":%s,\"format\":\"%s\"}", i,
			export_json(export, key),
			map_get(&firefox->text_keys, key) ? "string" : "integer");
	}
	fputs("]}]}", out);
}

static struct err *write_firefox(struct export *export)
{
	AUTO(firefox_deinit)
	struct firefox firefox = { .export = export,
				   .tree = { .model = export->model, .detail = CALLTREE_LINES },
				   .bounds.start_ns = INT64_MAX };
	struct sweep sweep = sweep_of_profile(export);
	sweep.context = &firefox;
	sweep.open = open_lane;
	sweep.begin = add_marker;
	sweep.weight = add_weight;
	sweep.counter = add_counter;
	sweep.close = close_lane;
	fputs("{\"threads\":[", export->out);
	TRY(sweep_run(export, &sweep));
	if (!firefox.counters)
		TRY(end_threads(&firefox));
	spool_deinit(&firefox.spool);
	fputs("\n],\"shared\":{", export->out);
	TRY(put_stacks(&firefox));
	TRY(put_functions(&firefox));
	VEC_FOR(id, &firefox.strings.ids)
		spool_add(&firefox.spool, 0, export_json(export, *id));
	TRY(spool_put(&firefox.spool, 0, "stringArray", export->out));
	fputs("},\n", export->out);
	put_meta(&firefox);
	fputs("}\n", export->out);
	return NULL;
}

const struct export_format export_firefox = { "firefox", .has_json = true, .write = write_firefox };
