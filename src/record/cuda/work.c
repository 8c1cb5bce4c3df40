#include "record/cuda/work.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/mem.h"
#include "format/keys.h"
#include "record/cuda/gpu_clock.h"
#include "record/cuda/inside.h"

/* How long work waits for its call's message; in a graph, for the records of the other nodes. */
#define CALL_PATIENCE_NS (2 * NS_PER_S)
#define GRAPH_PATIENCE_NS (200 * NS_PER_MS)
/* The offset is constant for this long at most. */
#define WINDOW_NS (100 * NS_PER_MS)
/* Readings of the clocks that differ by less are noise; by more than the second, a step. */
#define CLOCK_NOISE_NS NS_PER_US
#define CLOCK_STEP_NS NS_PER_MS

enum { MAX_HELD = 1 << 16, MAX_SHAPES = 1 << 16 };

struct held_work {
	struct cuda_work record;
	int64_t since_ns;
	bool is_ready;
};

struct gpu {
	uint32_t number; /* on the host */
	int64_t domain;	 /* unique in the recording; 0 until it has one */
	struct gpu_clock clock;
};

const char *work_memory_name(unsigned memory)
{
	static const char *const names[] = { NULL,     "pageable", "pinned",
					     "device", "array",	   "managed" };
	return memory < COUNT_OF(names) ? names[memory] : NULL;
}

static const char *direction_name(unsigned direction)
{
	static const char *const names[] = { NULL, "HtoD", "DtoH", "DtoD", "HtoH", "PtoP" };
	return direction < COUNT_OF(names) ? names[direction] : NULL;
}

/* NULL if memory ran out. */
static struct gpu *gpu_of(struct work *work, uint32_t ordinal)
{
	if (ordinal >= work->gpus.count &&
	    !run_check(work->run, vec_resize(&work->gpus, ordinal + 1)))
		return NULL;
	struct gpu **gpu = &work->gpus.items[ordinal];
	if (!*gpu && (*gpu = mem_alloc(1, sizeof(**gpu))))
		(*gpu)->number = ordinal;
	run_check(work->run, *gpu ? NULL : err_no_memory());
	return *gpu;
}

static uint32_t number_of(const struct work *work, uint32_t ordinal)
{
	bool is_known = ordinal < work->gpus.count && work->gpus.items[ordinal];
	return is_known ? work->gpus.items[ordinal]->number : ordinal;
}

void work_add_gpu(struct work *work, const struct cuda_device *device, const char *name,
		  const char *uuid)
{
	struct gpu *gpu = gpu_of(work, device->ordinal);
	if (!gpu)
		return;
	gpu->number = device->number;
	char capability[24];
	snprintf(capability, sizeof(capability), "%u.%u", device->major, device->minor);
	const struct {
		const char *key, *text;
		uint64_t number;
	} facts[] = {
		{ "name", name, 0 },
		{ "uuid", uuid, 0 },
		{ "compute_capability", capability, 10 * device->major + device->minor },
		{ "memory_bytes", NULL, device->memory_bytes },
		{ "memory_bytes_per_s", NULL, device->memory_bytes_per_s },
		{ "multiprocessors", NULL, device->multiprocessors },
		{ "clock_khz", NULL, device->clock_khz },
		{ "l2_bytes", NULL, device->l2_bytes },
		{ "multiprocessor_warps", NULL, device->max_warps },
		{ "multiprocessor_blocks", NULL, device->max_blocks },
		{ "multiprocessor_registers", NULL, device->registers },
		{ "multiprocessor_shared_bytes", NULL, device->shared_bytes },
	};
	for (size_t i = 0; i < COUNT_OF(facts); i++) {
		char key[64];
		snprintf(key, sizeof(key), FACT_GPU "%u.%s", device->number, facts[i].key);
		writer_fact(work->run->writer, 0, key, facts[i].text, (int64_t)facts[i].number);
	}
}

static int64_t base_offset_ns(const struct work *work)
{
	return work->clock.host_ns - work->clock.gpu_ns;
}

void work_set_clock(struct work *work, const struct cuda_clock *clock)
{
	int64_t change_ns = clock->host_ns - clock->gpu_ns - base_offset_ns(work);
	int64_t noise_ns = clock->error_ns + work->clock.error_ns + CLOCK_NOISE_NS;
	if (work->clock.host_ns && (clock->host_ns < work->clock.host_ns ||
				    (change_ns > -noise_ns && change_ns < noise_ns)))
		return;
	/* CUPTI's clock is the time of day. When that is set back, its times start a new domain. */
	if (work->clock.host_ns && change_ns > noise_ns + CLOCK_STEP_NS) {
		work_settle(work, 0, true);
		VEC_FOR(gpu, &work->gpus) {
			if (*gpu)
				**gpu = (struct gpu){ .number = (*gpu)->number };
		}
		work_renew(work);
	}
	work->clock = *clock;
}

void work_add(struct work *work, const struct cuda_work *record)
{
	if (record->start_ns && record->end_ns >= record->start_ns)
		run_check(work->run,
			  vec_push(&work->held, (struct held_work){ .record = *record }));
	else
		++*(record->shape.kind == SPAN_MIGRATION ? &work->untimed_migrations
							 : &work->unfinished);
}

static int64_t add_text(struct writer *writer, int64_t list, const char *key, const char *text)
{
	return text ? writer_attribute_text(writer, list, key, text) : list;
}

/* What varies least comes first, so that lists share their starts. */
static int64_t write_attributes(struct work *work, const struct cuda_shape *shape)
{
	struct writer *writer = work->run->writer;
	int64_t list = 0;
	if (shape->kind == SPAN_KERNEL) {
		const struct {
			const char *key;
			uint32_t number;
		} all[] = {
			{ ATTRIBUTE_BLOCK_Z, shape->block[2] },
			{ ATTRIBUTE_BLOCK_Y, shape->block[1] },
			{ ATTRIBUTE_BLOCK_X, shape->block[0] },
			{ ATTRIBUTE_STATIC_SHARED, shape->static_shared_bytes },
			{ ATTRIBUTE_DYNAMIC_SHARED, shape->dynamic_shared_bytes },
			{ ATTRIBUTE_REGISTERS, shape->registers },
			{ ATTRIBUTE_GRID_Z, shape->grid[2] },
			{ ATTRIBUTE_GRID_Y, shape->grid[1] },
			{ ATTRIBUTE_GRID_X, shape->grid[0] },
		};
		/* CUPTI 13 reports 0 even for a kernel that spills, so 0 means unknown. */
		if (shape->local_bytes)
			list = writer_attribute_number(writer, list, ATTRIBUTE_LOCAL,
						       shape->local_bytes);
		for (size_t i = 0; i < COUNT_OF(all); i++)
			list = writer_attribute_number(writer, list, all[i].key, all[i].number);
	} else if (shape->kind == SPAN_MEMSET) {
		list = add_text(writer, list, ATTRIBUTE_MEMORY,
				work_memory_name(shape->destination));
	} else {
		list = add_text(writer, list, ATTRIBUTE_DIRECTION,
				direction_name(shape->direction));
		list = add_text(writer, list, ATTRIBUTE_SOURCE, work_memory_name(shape->source));
		list = add_text(writer, list, ATTRIBUTE_DESTINATION,
				work_memory_name(shape->destination));
	}
	if (shape->source_device != shape->destination_device) {
		list = writer_attribute_number(writer, list, ATTRIBUTE_SOURCE_DEVICE,
					       number_of(work, shape->source_device));
		list = writer_attribute_number(writer, list, ATTRIBUTE_DESTINATION_DEVICE,
					       number_of(work, shape->destination_device));
	}
	if (shape->graph) {
		list = writer_attribute_number(writer, list, ATTRIBUTE_GRAPH, shape->graph);
		list = writer_attribute_number(writer, list, ATTRIBUTE_GRAPH_NODE, shape->node);
	}
	return list;
}

static int64_t attributes_of(struct work *work, const struct cuda_shape *shape)
{
	if (work->attributes.count > MAX_SHAPES)
		work_renew(work);
	uint32_t number = 0;
	if (!run_check(work->run, pool_intern(&work->shapes, shape, sizeof(*shape), &number)) ||
	    !run_check(work->run, vec_resize(&work->attributes, pool_count(&work->shapes))))
		return 0;
	int64_t *list = &work->attributes.items[number - 1];
	if (!writer_is_current(work->run->writer, *list))
		*list = write_attributes(work, shape);
	return *list;
}

static int64_t name_of(struct work *work, const struct cuda_shape *shape, int64_t *function_out)
{
	if (shape->kind == SPAN_KERNEL)
		return names_kernel(work->names, work->run->writer, shape->kernel, function_out);
	if (shape->kind == SPAN_MEMSET)
		return writer_text(work->run->writer, "Memset");
	const char *direction = direction_name(shape->direction);
	char name[32];
	snprintf(name, sizeof(name), "%s%s%s", shape->kind == SPAN_COPY ? "Copy" : "Migrate",
		 direction ? " " : "", direction ? direction : "");
	return writer_text(work->run->writer, name);
}

static int64_t clock_of(struct work *work, struct gpu *gpu)
{
	struct writer *writer = work->run->writer;
	gpu->domain = gpu->domain ? gpu->domain : run_span_ids(work->run, 1);
	char name[64];
	snprintf(name, sizeof(name), "cupti.%d.%" PRId64, work->process->pid, gpu->domain);
	struct clock_row row = { writer_text(writer, work->run->host), writer_text(writer, name) };
	return writer_intern(writer, TABLE_CLOCKS, &row);
}

static int64_t track_of(struct work *work, struct gpu *gpu, const struct cuda_work *record)
{
	struct writer *writer = work->run->writer;
	bool is_migration = record->shape.kind == SPAN_MIGRATION;
	uint64_t key = map_key_pair(2 * record->device + is_migration, record->stream);
	int64_t track = (int64_t)map_get(&work->tracks, key);
	if (writer_is_current(writer, track))
		return track;
	track = run_track(work->run, work->process,
			  (struct track_row){
				  .kind = TRACK_STREAM,
				  .clock = clock_of(work, gpu),
				  .device = 1 + (int64_t)gpu->number,
				  .stream = record->stream,
				  .name = is_migration ? writer_text(writer, "managed memory") : 0,
			  });
	run_check(work->run, map_put(&work->tracks, key, track));
	return track;
}

static struct queued *call_of(const struct work *work, const struct cuda_work *record)
{
	if (record->correlation)
		return queue_find(work->queue, record->correlation);
	if (!record->shape.graph)
		return NULL;
	/* In the body of a conditional node. */
	const struct gpu *gpu = work->gpus.items[record->device];
	int64_t host_ns = record->start_ns + base_offset_ns(work) + gpu->clock.correction_ns;
	return queue_find_graph(work->queue, record->shape.graph, record->start_ns, host_ns);
}

static void name_default_stream(struct work *work, const struct cuda_work *record)
{
	uint64_t key = map_key_pair(UINT32_MAX, record->stream);
	if (record->shape.graph || map_get(&work->tracks, key))
		return;
	run_check(work->run, map_put(&work->tracks, key, 1));
	writer_fact(work->run->writer, run_process_id(work->run, work->process),
		    FACT_DEFAULT_STREAM, NULL, record->stream);
}

static void write_span(struct work *work, struct gpu *gpu, struct cuda_work *record, int64_t now_ns)
{
	struct writer *writer = work->run->writer;
	struct span_row span = {
		.time_ns = record->start_ns,
		.track = track_of(work, gpu, record),
		.duration_ns = record->end_ns - record->start_ns,
		.kind = record->shape.kind,
		.bytes = (int64_t)record->bytes,
		.attributes = attributes_of(work, &record->shape),
	};
	span.name = name_of(work, &record->shape, &span.function);
	if (span.kind == SPAN_KERNEL)
		span.attributes =
			inside_attributes(work->inside, record->correlation, span.attributes);
	struct queued *call = call_of(work, record);
	if (call) {
		span.id = run_span_ids(work->run, 1);
		span.stack = call->stack;
		span.cause_ns = call->start_ns;
		span.time_ns = gpu_clock_not_before(&gpu->clock, span.time_ns, span.cause_ns);
		work->moved += span.time_ns != record->start_ns;
		work->most_moved_ns = MAX(work->most_moved_ns, span.time_ns - record->start_ns);
		writer_add(writer, TABLE_LINKS,
			   &(struct link_row){ call->call_id, span.id, LINK_LAUNCH,
					       !record->correlation });
		int64_t end_ns = span.time_ns + gpu_clock_offset_ns(&gpu->clock, span.time_ns) +
				 span.duration_ns;
		if (call->is_blocking && span.kind == SPAN_COPY && end_ns <= call->end_ns)
			writer_add(writer, TABLE_LINKS,
				   &(struct link_row){ span.id, call->call_id, LINK_SYNC, true });
		if (call->is_on_default_stream)
			name_default_stream(work, record);
		queue_arrived(work->queue, call, record, span.id, now_ns);
	}
	writer_add(writer, TABLE_SPANS, &span);
}

static void widen(const struct work *work, struct gpu_window *window,
		  const struct cuda_work *record)
{
	window->last_start_ns = record->start_ns;
	window->last_end_ns = MAX(window->last_end_ns, record->end_ns);
	const struct queued *call = record->correlation ? call_of(work, record) : NULL;
	if (!call)
		return;
	window->least_offset_ns = MAX(window->least_offset_ns, call->start_ns - record->start_ns);
	bool is_read_back =
		call->is_blocking && record->shape.direction == CUDA_DIRECTION_DEVICE_TO_HOST;
	int64_t done_by_ns = is_read_back ? call->end_ns : call->done_by_ns;
	if (done_by_ns)
		window->greatest_offset_ns =
			MIN(window->greatest_offset_ns, done_by_ns - record->end_ns);
}

/* Fits the clock to the first of `count` sorted records and those soon after; gives their number.
 */
static size_t fit_clock(struct work *work, struct gpu *gpu, const struct held_work *held,
			size_t count)
{
	const struct cuda_work *first = &held->record;
	if (gpu->clock.knot_count && first->start_ns <= gpu->clock.last_start_ns)
		return 1;
	struct gpu_window window = { .first_start_ns = first->start_ns,
				     .least_offset_ns = INT64_MIN,
				     .greatest_offset_ns = INT64_MAX };
	size_t taken = 0;
	while (taken < count && held[taken].record.device == first->device &&
	       held[taken].record.start_ns - first->start_ns < WINDOW_NS)
		widen(work, &window, &held[taken++].record);

	struct gpu_clock *clock = &gpu->clock;
	for (size_t added = gpu_clock_fit(clock, base_offset_ns(work), &window); added; added--) {
		const struct gpu_knot *knot = &clock->knots[clock->knot_count - added];
		struct clock_sync_row row = {
			.clock = clock_of(work, gpu),
			.time_ns = knot->gpu_ns,
			.reference = run_clock(work->run),
			.reference_ns = knot->gpu_ns + knot->offset_ns,
			.error_ns = work->clock.error_ns + llabs(clock->correction_ns),
		};
		writer_add(work->run->writer, TABLE_CLOCK_SYNCS, &row);
	}
	return taken;
}

static int compare_held(const void *left, const void *right)
{
	const struct held_work *a = left, *b = right;
	if (a->is_ready != b->is_ready)
		return COMPARE(b->is_ready, a->is_ready);
	if (a->record.device != b->record.device)
		return COMPARE(a->record.device, b->record.device);
	return COMPARE(a->record.start_ns, b->record.start_ns);
}

static bool is_ready(const struct work *work, const struct held_work *held, int64_t now_ns)
{
	const struct cuda_work *record = &held->record;
	if (!record->correlation)
		return !record->shape.graph || now_ns - held->since_ns > GRAPH_PATIENCE_NS;
	return queue_find(work->queue, record->correlation) ||
	       now_ns - held->since_ns > CALL_PATIENCE_NS;
}

void work_settle(struct work *work, int64_t now_ns, bool is_last)
{
	size_t ready = 0, waiting = 0;
	for (size_t i = 0; i < work->held.count; i++) {
		struct held_work *held = &work->held.items[i];
		held->since_ns = i < work->ripe_count ? held->since_ns : now_ns;
		held->is_ready =
			is_last || (i < work->ripe_count &&
				    (is_ready(work, held, now_ns) || ++waiting > MAX_HELD));
		ready += held->is_ready;
	}
	if (ready)
		vec_sort(&work->held, compare_held);
	for (size_t i = 0; i < ready;) {
		struct held_work *held = work->held.items;
		struct gpu *gpu = gpu_of(work, held[i].record.device);
		if (!gpu)
			break;
		for (size_t end = i + fit_clock(work, gpu, held + i, ready - i); i < end; i++)
			write_span(work, gpu, &held[i].record, now_ns);
	}
	work->ripe_count = work->held.count -= ready;
	if (ready)
		memmove(work->held.items, work->held.items + ready,
			work->held.count * sizeof(*work->held.items));
}

void work_renew(struct work *work)
{
	pool_deinit(&work->shapes);
	map_deinit(&work->tracks);
	work->shapes = (struct pool){ 0 };
	work->tracks = (struct map){ 0 };
	work->attributes.count = 0;
}

void work_deinit(struct work *work)
{
	work_renew(work);
	VEC_FOR(gpu, &work->gpus)
		mem_free(*gpu);
	vec_deinit(&work->gpus);
	vec_deinit(&work->held);
	vec_deinit(&work->attributes);
}
