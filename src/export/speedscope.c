/* speedscope's JSON: for each row a profile of weighed stacks, and one of events for each lane. */
#include <inttypes.h>

#include "export/calltree.h"
#include "export/spool.h"
#include "export/sweep.h"

enum { LIST_STACKS, LIST_WEIGHTS, LIST_LANES /* + the lane's position */ };

struct frame {
	uint32_t name, file, line;
};

struct speedscope {
	struct export *export;
	const struct measure *measure;
	struct calltree tree;
	struct pool frames;
	VEC(uint32_t) frame_of_site;
	struct spool spool;
	struct weight pending; /* neighbours with one stack are joined */
	int64_t total, profiles, heaviest, heaviest_total;
};

static void speedscope_deinit(struct speedscope *speedscope)
{
	calltree_deinit(&speedscope->tree);
	pool_deinit(&speedscope->frames);
	vec_deinit(&speedscope->frame_of_site);
	spool_deinit(&speedscope->spool);
}

static struct err *add_sites(struct speedscope *speedscope)
{
	const struct calltree *tree = &speedscope->tree;
	for (size_t site = speedscope->frame_of_site.count + 1; site <= pool_count(&tree->sites);
	     site++) {
		const struct function_row *function =
			model_function(tree->model, calltree_site(tree, site)->function);
		struct frame frame = { function->name, function->file, function->line };
		uint32_t number = 0;
		TRY(pool_intern(&speedscope->frames, &frame, sizeof(frame), &number));
		TRY(vec_push(&speedscope->frame_of_site, number - 1));
	}
	return NULL;
}

static struct err *add_pending(struct speedscope *speedscope)
{
	struct weight weight = speedscope->pending;
	struct calltree *tree = &speedscope->tree;
	struct spool *spool = &speedscope->spool;
	speedscope->pending = (struct weight){ 0 };
	if (weight.value <= 0)
		return NULL;
	TRY(calltree_trace(tree, weight.stack));
	TRY(add_sites(speedscope));
	spool_add(spool, LIST_STACKS, "[");
	for (size_t i = tree->path.count; i--;) {
		uint32_t site = calltree_node(tree, tree->path.items[i])->site;
		spool_extend(spool, LIST_STACKS,
			     export_decimal(speedscope->frame_of_site.items[site - 1], 0).text);
		spool_extend(spool, LIST_STACKS, i ? "," : "]");
	}
	spool_add(spool, LIST_WEIGHTS, export_decimal(weight.value, 0).text);
	speedscope->total += weight.value;
	return NULL;
}

static struct err *add_weight(void *context, struct lane *lane, const struct weight *weight)
{
	(void)lane;
	struct speedscope *speedscope = context;
	uint32_t node = 0;
	TRY(calltree_find(&speedscope->tree, weight->stack, &node));
	if (node != speedscope->pending.stack)
		TRY(add_pending(speedscope));
	speedscope->pending.stack = node;
	speedscope->pending.value += weight->value;
	return NULL;
}

/* A lane's `number` is the time of its last event. */
static struct err *add_event(struct speedscope *speedscope, struct lane *lane,
			     const struct edge *edge, char type)
{
	struct frame frame = { .name = edge->slice->name };
	uint32_t number = 0;
	TRY(pool_intern(&speedscope->frames, &frame, sizeof(frame), &number));
	char event[80];
	snprintf(event, sizeof(event), "{\"type\":\"%c\",\"frame\":%u,\"at\":%" PRId64 "}", type,
		 number - 1, lane->number = edge->time_ns);
	spool_add(&speedscope->spool, LIST_LANES + lane->position, event);
	return NULL;
}

static struct err *begin_slice(void *context, struct lane *lane, const struct edge *edge)
{
	return add_event(context, lane, edge, 'O');
}

static struct err *end_slice(void *context, struct lane *lane, const struct edge *edge)
{
	return add_event(context, lane, edge, 'C');
}

static void put_head(struct speedscope *speedscope, const struct lane *lane, bool is_sampled)
{
	struct export *export = speedscope->export;
	const struct model *model = export->model;
	const struct row *row = &export->rows.list.items[lane->row];
	const struct row_process *process = &export->rows.processes.items[row->process];
	const char *what = is_sampled ? model_text(model, speedscope->measure->name) : "timeline";
	uint32_t name = export->title;
	if (row->kind != ROW_RUN)
		name = export_name(export, "%s / %s [%" PRId64 "]",
				   model_text(model, process->name), model_text(model, lane->name),
				   row->track.tid ? row->track.tid : process->info->pid);
	name = export_name(export, "%s: %s", model_text(model, name), what);
	fprintf(export->out,
		"%s{\"type\":\"%s\",\"name\":%s,\"unit\":\"%s\",\"startValue\":0,\"endValue\":"
		"%" PRId64 ",",
		speedscope->profiles++ ? ",\n" : "", is_sampled ? "sampled" : "evented",
		export_json(export, name),
		!is_sampled || speedscope->measure->is_time ? "nanoseconds" : "none",
		is_sampled ? speedscope->total : lane->number);
}

static struct err *close_lane(void *context, struct lane *lane)
{
	struct speedscope *speedscope = context;
	struct spool *spool = &speedscope->spool;
	FILE *out = speedscope->export->out;
	TRY(add_pending(speedscope));
	TRY(TAKE(spool->err));
	if (!lane->position && spool_count(spool, LIST_STACKS)) {
		if (speedscope->total > speedscope->heaviest_total) {
			speedscope->heaviest = speedscope->profiles;
			speedscope->heaviest_total = speedscope->total;
		}
		put_head(speedscope, lane, true);
		TRY(spool_put(spool, LIST_STACKS, "samples", out));
		fputc(',', out);
		TRY(spool_put(spool, LIST_WEIGHTS, "weights", out));
		fputc('}', out);
	}
	if (spool_count(spool, LIST_LANES + lane->position)) {
		put_head(speedscope, lane, false);
		TRY(spool_put(spool, LIST_LANES + lane->position, "events", out));
		fputc('}', out);
	}
	return NULL;
}

static struct err *open_lane(void *context, struct lane *lane)
{
	struct speedscope *speedscope = context;
	if (!lane->position) {
		spool_deinit(&speedscope->spool);
		speedscope->total = 0;
	}
	return NULL;
}

static void put_frames(struct speedscope *speedscope)
{
	struct export *export = speedscope->export;
	for (uint32_t i = 1; i <= pool_count(&speedscope->frames); i++) {
		const struct frame *frame = pool_get(&speedscope->frames, i);
		fprintf(export->out, "%s\n{\"name\":%s", i > 1 ? "," : "",
			export_json(export, frame->name));
		if (frame->file)
			fprintf(export->out, ",\"file\":%s", export_json(export, frame->file));
		if (frame->line)
			fprintf(export->out, ",\"line\":%u", frame->line);
		fputc('}', export->out);
	}
}

static struct err *write_speedscope(struct export *export)
{
	AUTO(speedscope_deinit)
	struct speedscope speedscope = { .export = export,
					 .measure = export->measures.items,
					 .tree = { .model = export->model,
						   .detail = CALLTREE_FUNCTIONS } };
	struct sweep sweep = sweep_of_profile(export);
	sweep.context = &speedscope;
	sweep.open = open_lane;
	sweep.begin = begin_slice;
	sweep.end = end_slice;
	sweep.weight = add_weight;
	sweep.close = close_lane;
	/* The timelines show the same. */
	if (sweep.span_kinds && sweep.measure->metric == METRIC_RANGES)
		sweep.measure = NULL;
	fprintf(export->out,
		"{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\","
		"\"exporter\":\"warpline@" WARPLINE_VERSION "\",\"name\":%s,\"profiles\":[\n",
		export_json(export, export->title));
	TRY(sweep_run(export, &sweep));
	if (!speedscope.profiles)
		fputs("{\"type\":\"sampled\",\"name\":\"nothing\",\"unit\":\"none\",\"startValue\":"
		      "0,"
		      "\"endValue\":0,\"samples\":[],\"weights\":[]}",
		      export->out);
	fprintf(export->out, "\n],\"activeProfileIndex\":%" PRId64 ",\"shared\":{\"frames\":[",
		speedscope.heaviest);
	put_frames(&speedscope);
	fputs("\n]}}\n", export->out);
	return NULL;
}

const struct export_format export_speedscope = { "speedscope", .has_json = true,
						 .write = write_speedscope };
