/* Perfetto's protobuf: track events, and samples with their stacks. */
#include <perfetto.pb-c.h>

#include "export/calltree.h"
#include "export/sweep.h"

/* What can be interned. */
enum space {
	SPACE_CATEGORY,
	SPACE_EVENT_NAME,
	SPACE_ANNOTATION_NAME,
	SPACE_ANNOTATION_TEXT,
	SPACE_FUNCTION_NAME,
	SPACE_BUILD_ID,
	SPACE_PATH,
	SPACE_MAPPING,
	SPACE_FRAME,
	SPACE_CALLSTACK,
	SPACE_PROCESS,
};

struct perfetto {
	struct export *export;
	struct calltree tree;
	VEC(uint16_t) written; /* by id: a bit for each space */
	struct bytes packed;
	VEC(uint64_t) numbers;
	uint64_t last_uuid, row_uuid;
	struct err *err;
};

static void perfetto_deinit(struct perfetto *perfetto)
{
	calltree_deinit(&perfetto->tree);
	vec_deinit(&perfetto->written);
	vec_deinit(&perfetto->packed);
	vec_deinit(&perfetto->numbers);
	err_free(perfetto->err);
}

#define MESSAGE(type, descriptor, ...)                                                             \
	(&(Perfetto__##type){ PROTOBUF_C_MESSAGE_INIT(&perfetto__##descriptor##__descriptor),      \
			      __VA_ARGS__ })
#define PACKET(...) MESSAGE(Packet, packet, .sequence = 1, __VA_ARGS__)
#define INTERNED(...) PACKET(.interned = MESSAGE(Interned, interned, __VA_ARGS__))

static void put(struct perfetto *perfetto, Perfetto__Packet *packet)
{
	const Perfetto__Trace *trace = MESSAGE(Trace, trace, .packet = packet);
	size_t size_bytes = perfetto__trace__get_packed_size(trace);
	if (!err_keep_first(&perfetto->err, vec_reserve(&perfetto->packed, size_bytes)))
		fwrite(perfetto->packed.items, 1,
		       perfetto__trace__pack(trace, perfetto->packed.items), perfetto->export->out);
}

static bool is_new(struct perfetto *perfetto, enum space space, size_t id)
{
	if (id >= perfetto->written.count &&
	    err_keep_first(&perfetto->err, vec_resize(&perfetto->written, id + 1)))
		return false;
	bool was_written = perfetto->written.items[id] >> space & 1;
	perfetto->written.items[id] |= 1 << space;
	return !was_written;
}

/* `id` is a text's, or for a category a slice's kind. */
static uint64_t intern_text(struct perfetto *perfetto, enum space space, size_t id)
{
	if (!is_new(perfetto, space, id))
		return id + 1;
	const char *words = space == SPACE_CATEGORY ? slice_category(id)
						    : export_text(perfetto->export, (int64_t)id);
	words += space == SPACE_PATH && *words == '/';
	Perfetto__Interned interned = PERFETTO__INTERNED__INIT;
	Perfetto__Text **fields[] = { &interned.category,
				      &interned.event_name,
				      &interned.annotation_name,
				      &interned.annotation_text,
				      &interned.function_name,
				      &interned.build_id,
				      &interned.path };
	*fields[space] = MESSAGE(Text, text, .iid = id + 1, .text = (char *)words);
	put(perfetto, PACKET(.interned = &interned));
	return id + 1;
}

static uint64_t intern_mapping(struct perfetto *perfetto, size_t id)
{
	const struct module_row *module = model_module(perfetto->export->model, (int64_t)id);
	if (is_new(perfetto, SPACE_MAPPING, id)) {
		uint64_t build_id = intern_text(perfetto, SPACE_BUILD_ID, module->build_id);
		uint64_t path = intern_text(perfetto, SPACE_PATH, module->path);
		put(perfetto,
		    INTERNED(.mapping = MESSAGE(Mapping, mapping, id + 1, build_id, path)));
	}
	return id + 1;
}

static uint64_t intern_frame(struct perfetto *perfetto, uint32_t site)
{
	if (is_new(perfetto, SPACE_FRAME, site)) {
		const struct function_row *function = model_function(
			perfetto->export->model, calltree_site(&perfetto->tree, site)->function);
		uint64_t name = intern_text(perfetto, SPACE_FUNCTION_NAME, function->name);
		uint64_t mapping = intern_mapping(perfetto, function->module);
		put(perfetto, INTERNED(.frame = MESSAGE(Frame, frame, site, name, mapping,
							function->address)));
	}
	return site;
}

static struct err *put_sample(void *context, struct lane *lane, const struct weight *weight)
{
	struct perfetto *perfetto = context;
	struct calltree *tree = &perfetto->tree;
	uint32_t node = 0;
	TRY(calltree_find(tree, weight->stack, &node));
	if (is_new(perfetto, SPACE_CALLSTACK, node)) {
		TRY(calltree_trace(tree, node));
		perfetto->numbers.count = 0;
		for (size_t i = tree->path.count; i--;)
			TRY(vec_push(&perfetto->numbers,
				     intern_frame(perfetto,
						  calltree_node(tree, tree->path.items[i])->site)));
		put(perfetto, INTERNED(.callstack = MESSAGE(Callstack, callstack, node,
							    perfetto->numbers.count,
							    perfetto->numbers.items)));
	}
	const struct rows *rows = &perfetto->export->rows;
	const struct row *row = &rows->list.items[lane->row];
	put(perfetto,
	    PACKET(.has_time_ns = true, .time_ns = weight->time_ns,
		   .sample = MESSAGE(Sample, sample, rows->processes.items[row->process].pid,
				     row->tid, node, weight->value)));
	return TAKE(perfetto->err);
}

static struct err *open_lane(void *context, struct lane *lane)
{
	struct perfetto *perfetto = context;
	struct export *export = perfetto->export;
	const struct row *row = &export->rows.list.items[lane->row];
	const struct row_process *process = &export->rows.processes.items[row->process];
	if (is_new(perfetto, SPACE_PROCESS, row->process))
		put(perfetto,
		    PACKET(.track = MESSAGE(Track, track, row->process + 1,
					    .process = MESSAGE(
						    Process, process, process->pid,
						    (char *)export_text(export, process->name)))));

	char *name = (char *)export_text(export, lane->name);
	lane->number = (int64_t)++perfetto->last_uuid;
	Perfetto__Track *track = MESSAGE(Track, track, lane->number, .has_parent_uuid = true,
					 .parent_uuid = row->process + 1);
	Perfetto__Thread *thread = MESSAGE(Thread, thread, process->pid, row->tid, name);
	Perfetto__Counter *counter =
		MESSAGE(Counter, counter, (char *)export_text(export, row->track.unit));
	if (!lane->position)
		perfetto->row_uuid = lane->number;
	else if (row->kind == ROW_THREAD)
		track->parent_uuid = perfetto->row_uuid;
	if (row->kind == ROW_THREAD && !lane->position)
		track->thread = thread;
	else
		track->name = name;
	track->counter = row->kind == ROW_COUNTER && !lane->position ? counter : NULL;
	put(perfetto, PACKET(.track = track));
	return TAKE(perfetto->err);
}

static struct err *put_edge(struct perfetto *perfetto, const struct edge *edge,
			    Perfetto__Event *event)
{
	TRY(vec_resize(&perfetto->numbers, 2 * edge->flow_count + 1));
	event->flows = perfetto->numbers.items;
	event->ending_flows = event->flows + edge->flow_count;
	for (size_t i = 0; i < edge->flow_count; i++) {
		if (edge->flows[i].is_target)
			event->ending_flows[event->n_ending_flows++] = edge->flows[i].number;
		else
			event->flows[event->n_flows++] = edge->flows[i].number;
	}
	put(perfetto, PACKET(.has_time_ns = true, .time_ns = edge->time_ns, .event = event));
	return TAKE(perfetto->err);
}

static struct err *begin_slice(void *context, struct lane *lane, const struct edge *edge)
{
	struct perfetto *perfetto = context;
	struct argument arguments[SLICE_MAX_ARGUMENTS];
	Perfetto__Annotation annotations[SLICE_MAX_ARGUMENTS], *pointers[SLICE_MAX_ARGUMENTS];
	size_t count = slice_arguments(perfetto->export, edge->slice, arguments);
	for (size_t i = 0; i < count; i++) {
		uint32_t text = arguments[i].text;
		pointers[i] = &annotations[i];
		annotations[i] = *MESSAGE(Annotation, annotation, .has_number = !text,
					  .number = arguments[i].number, .has_text_iid = text != 0);
		annotations[i].name_iid =
			intern_text(perfetto, SPACE_ANNOTATION_NAME, arguments[i].key);
		if (text)
			annotations[i].text_iid =
				intern_text(perfetto, SPACE_ANNOTATION_TEXT, text);
	}
	uint64_t category = intern_text(perfetto, SPACE_CATEGORY, edge->slice->kind);
	uint64_t name = intern_text(perfetto, SPACE_EVENT_NAME, edge->slice->name);
	return put_edge(perfetto, edge,
			MESSAGE(Event, event, .type = PERFETTO__EVENT__TYPE__BEGIN,
				.track_uuid = lane->number, .has_category_iid = true,
				.category_iid = category, .has_name_iid = true, .name_iid = name,
				.n_annotations = count, .annotations = pointers));
}

static struct err *end_slice(void *context, struct lane *lane, const struct edge *edge)
{
	return put_edge(context, edge,
			MESSAGE(Event, event, .type = PERFETTO__EVENT__TYPE__END,
				.track_uuid = lane->number));
}

static struct err *put_counter(void *context, struct lane *lane, const struct counter_row *counter)
{
	return put_edge(context, &(struct edge){ .time_ns = counter->time_ns },
			MESSAGE(Event, event, .type = PERFETTO__EVENT__TYPE__COUNTER,
				.track_uuid = lane->number, .has_value = true,
				.value = counter->value));
}

static struct err *write_perfetto(struct export *export)
{
	AUTO(perfetto_deinit)
	struct perfetto perfetto = { .export = export,
				     .tree = { .model = export->model,
					       .detail = CALLTREE_FUNCTIONS },
				     .last_uuid = export->rows.processes.count };
	/* A sample has no weight there, but a reading of a counter. */
	Perfetto__Timebase *timebase = MESSAGE(Timebase, timebase, "CPU time of each sample (ns)");
	Perfetto__SampleDefaults *samples = MESSAGE(SampleDefaults, sample_defaults, timebase);
	put(&perfetto, PACKET(.has_sequence_flags = true, .sequence_flags = 1,
			      .defaults = MESSAGE(Defaults, defaults, samples)));
	struct sweep sweep = sweep_of_timeline(export);
	sweep.context = &perfetto;
	sweep.has_flows = sweep.has_charts = true;
	sweep.open = open_lane;
	sweep.begin = begin_slice;
	sweep.end = end_slice;
	sweep.weight = put_sample;
	sweep.counter = put_counter;
	TRY(sweep_run(export, &sweep));
	return TAKE(perfetto.err);
}

const struct export_format export_perfetto = { "perfetto", .is_binary = true, .is_timeline = true,
					       .write = write_perfetto };
