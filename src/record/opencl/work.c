#include "record/opencl/work.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/mem.h"
#include "record/cuda/gpu_clock.h"

/* The offset is constant for this long at most. */
#define WINDOW_NS (20 * NS_PER_MS)

enum { MAX_LANES = 64 };

struct device {
	int64_t domain; /* unique in the recording */
	int64_t base_offset_ns;
	struct gpu_clock clock;
};

static struct device *device_of(struct opencl_work *work, const struct command *command)
{
	struct device *device = map_get_pointer(&work->devices, command->device);
	if (device)
		return device;
	device = mem_alloc(1, sizeof(*device));
	struct err *err =
		device ? map_put_pointer(&work->devices, command->device, device) : err_no_memory();
	if (!run_check(work->run, err) || !device) {
		mem_free(device);
		return NULL;
	}
	device->domain = run_span_ids(work->run, 1);
	device->base_offset_ns = command->span.cause_ns - command->done.queued_ticks;
	return device;
}

static int64_t clock_of(struct opencl_work *work, const struct device *device)
{
	struct writer *writer = work->run->writer;
	char name[64];
	snprintf(name, sizeof(name), "opencl.%d.%" PRId64, work->process->pid, device->domain);
	struct clock_row row = { writer_text(writer, work->run->host), writer_text(writer, name) };
	return writer_intern(writer, TABLE_CLOCKS, &row);
}

/* Fits the clock to the first of `count` sorted commands and those soon after; gives their number.
 */
static size_t fit_clock(struct opencl_work *work, struct device *device,
			const struct command *first, size_t count)
{
	struct gpu_clock *clock = &device->clock;
	if (clock->knot_count && first->done.start_ticks <= clock->last_start_ns)
		return 1;
	struct gpu_window window = { first->done.start_ticks, .least_offset_ns = INT64_MIN,
				     .greatest_offset_ns = INT64_MAX };
	int64_t most_ns = INT64_MAX;
	const struct command *each = first;
	for (; each < first + count && each->device == first->device &&
	       each->done.start_ticks - first->done.start_ticks < WINDOW_NS;
	     each++) {
		const struct opencl_done *done = &each->done;
		window.last_start_ns = done->start_ticks;
		window.last_end_ns = MAX(window.last_end_ns, done->end_ticks);
		window.least_offset_ns =
			MAX(window.least_offset_ns, each->span.cause_ns - done->queued_ticks);
		window.greatest_offset_ns =
			MIN(window.greatest_offset_ns, done->seen_ns - done->end_ticks);
		most_ns = MIN(most_ns, each->call_end_ns - done->queued_ticks);
	}
	window.greatest_offset_ns = MIN(window.greatest_offset_ns, most_ns);
	for (size_t added = gpu_clock_fit(clock, device->base_offset_ns, &window); added; added--) {
		const struct gpu_knot *knot = &clock->knots[clock->knot_count - added];
		struct clock_sync_row row = { clock_of(work, device), knot->gpu_ns,
					      run_clock(work->run), knot->gpu_ns + knot->offset_ns,
					      llabs(window.greatest_offset_ns -
						    window.least_offset_ns) };
		writer_add(work->run->writer, TABLE_CLOCK_SYNCS, &row);
	}
	return each - first;
}

/* Commands of one queue may overlap. Each takes the first lane that is free. */
static int64_t take_lane(struct opencl_work *work, uint32_t queue, int64_t start_ticks,
			 int64_t end_ticks)
{
	uint32_t lane = 0;
	while (lane < MAX_LANES - 1 &&
	       (int64_t)map_get(&work->lanes, map_key_pair(queue, lane)) > start_ticks)
		lane++;
	run_check(work->run, map_put(&work->lanes, map_key_pair(queue, lane), end_ticks));
	return lane;
}

static void write_command(struct opencl_work *work, struct device *device, struct command *command)
{
	struct writer *writer = work->run->writer;
	struct span_row *span = &command->span;
	char name[32];
	snprintf(name, sizeof(name), "OpenCL queue %u", command->queue);
	span->track = run_track(work->run, work->process,
				(struct track_row){ TRACK_STREAM, .clock = clock_of(work, device),
						    .device = 1 + (int64_t)command->device,
						    .stream = command->queue,
						    .name = writer_text(writer, name) });
	span->time_ns =
		gpu_clock_not_before(&device->clock, command->done.start_ticks, span->cause_ns);
	span->duration_ns = command->done.end_ticks - command->done.start_ticks;
	span->depth =
		take_lane(work, command->queue, span->time_ns, span->time_ns + span->duration_ns);
	writer_add(writer, TABLE_SPANS, span);
	writer_add(writer, TABLE_LINKS,
		   &(struct link_row){ command->call_id, span->id, LINK_LAUNCH, false });
	/* A blocking write may return as soon as the driver has taken its own copy. */
	int64_t end_ns = span->time_ns + gpu_clock_offset_ns(&device->clock, span->time_ns) +
			 span->duration_ns;
	if (command->is_blocking && end_ns <= command->call_end_ns)
		writer_add(writer, TABLE_LINKS,
			   &(struct link_row){ span->id, command->call_id, LINK_SYNC, false });
}

static int compare_commands(const void *left, const void *right)
{
	const struct command *a = left, *b = right;
	return a->device != b->device ? COMPARE(a->device, b->device)
				      : COMPARE(a->done.start_ticks, b->done.start_ticks);
}

void opencl_work_write(struct opencl_work *work, struct commands *commands)
{
	vec_sort(commands, compare_commands);
	for (size_t i = 0; i < commands->count;) {
		struct command *all = commands->items;
		struct device *device = device_of(work, &all[i]);
		if (!device)
			break;
		for (size_t end = i + fit_clock(work, device, all + i, commands->count - i);
		     i < end; i++)
			write_command(work, device, &all[i]);
	}
	commands->count = 0;
}

void opencl_work_deinit(struct opencl_work *work)
{
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&work->devices, &position));)
		mem_free((struct device *)entry->value);
	map_deinit(&work->devices);
	map_deinit(&work->lanes);
}
