#include "record/opencl/opencl.h"

#include <stdio.h>

#include "base/mem.h"
#include "format/region_keys.h"
#include "record/guest/guest.h"
#include "record/opencl/work.h"

/* Twice what the agent follows at once, so only lost messages can fill it. */
enum { MAX_WAITING = 1 << 19 };

struct opencl {
	struct run *run;
	struct guest *guest;
	struct opencl_work work;
	int64_t first_id;
	struct map waiting;	       /* commands that have not ended, by their call's number */
	VEC(struct opencl_done) dones; /* another thread may have sent their calls */
	size_t ripe_count;	       /* of those, the ones from before the last round ended */
	struct map described;	       /* devices */
	int64_t segment_probe;
	int64_t damaged, untimed;
};

static void *open_opencl(struct run *run, struct guest *guest)
{
	struct opencl *opencl = mem_alloc(1, sizeof(*opencl));
	if (opencl)
		*opencl = (struct opencl){ run,
					   guest,
					   { .run = run, .process = guest_process(guest) },
					   .first_id = run_span_ids(run, INT64_C(2) << 32) };
	return opencl;
}

static int64_t call_id(const struct opencl *opencl, uint32_t number)
{
	return opencl->first_id + 2 * (int64_t)number;
}

static int64_t work_id(const struct opencl *opencl, uint32_t number)
{
	return call_id(opencl, number) + 1;
}

static uint32_t device_number(uint32_t platform, uint32_t position)
{
	return (1 + platform % OPENCL_DEVICES_A_PLATFORM) * OPENCL_DEVICES_A_PLATFORM +
	       position % OPENCL_DEVICES_A_PLATFORM;
}

static bool take_device(struct opencl *opencl, struct cursor payload)
{
	static const char *const types[OPENCL_DEVICE_TYPES] = { "gpu", "cpu", "accelerator" };
	struct opencl_device device;
	cursor_read(&payload, sizeof(device), &device);
	const char *name = cursor_text(&payload);
	if (payload.failed || device.type >= OPENCL_DEVICE_TYPES)
		return false;
	uint32_t number = device_number(device.platform, device.position);
	if (map_get(&opencl->described, number))
		return true;
	run_check(opencl->run, map_put(&opencl->described, number, 1));
	const struct {
		const char *key, *text;
		uint64_t number;
	} facts[] = {
		{ "name", name, 0 },
		{ FACT_GPU_TYPE, types[device.type], 0 },
		{ "memory_bytes", NULL, device.memory_bytes },
		{ "compute_units", NULL, device.compute_units },
	};
	for (size_t i = 0; i < COUNT_OF(facts); i++) {
		char key[64];
		snprintf(key, sizeof(key), FACT_GPU "%u.%s", number, facts[i].key);
		writer_fact(opencl->run->writer, 0, key, facts[i].text, (int64_t)facts[i].number);
	}
	return true;
}

/* A work-group is a block, and their numbers make the grid. */
static int64_t kernel_attributes(struct writer *writer, const struct opencl_call *call)
{
	static const char *const blocks[] = { ATTRIBUTE_BLOCK_X, ATTRIBUTE_BLOCK_Y,
					      ATTRIBUTE_BLOCK_Z };
	static const char *const grids[] = { ATTRIBUTE_GRID_X, ATTRIBUTE_GRID_Y, ATTRIBUTE_GRID_Z };
	int64_t list = 0;
	bool has_groups = call->local[0] && call->local[1] && call->local[2];
	for (int i = 2; has_groups && i >= 0; i--)
		list = writer_attribute_number(writer, list, blocks[i], (int64_t)call->local[i]);
	for (int i = 2; has_groups && i >= 0; i--)
		list = writer_attribute_number(
			writer, list, grids[i],
			(int64_t)((call->global[i] + call->local[i] - 1) / call->local[i]));
	return writer_attribute_number(
		writer, list, ATTRIBUTE_WORK_ITEMS,
		(int64_t)(call->global[0] * call->global[1] * call->global[2]));
}

static void expect_work(struct opencl *opencl, const struct opencl_call *call, int64_t stack,
			const char *name, const char *direction)
{
	struct writer *writer = opencl->run->writer;
	if (!call->queue || opencl->waiting.count >= MAX_WAITING ||
	    map_get(&opencl->waiting, call->number)) {
		opencl->untimed++;
		return;
	}
	struct span_row span = { .kind = call->work_kind,
				 .name = writer_text(writer, name),
				 .stack = stack,
				 .id = work_id(opencl, call->number),
				 .bytes = call->moves_bytes ? (int64_t)call->bytes : 0,
				 .cause_ns = call->start_ns };
	if (span.kind == SPAN_KERNEL) {
		span.attributes = kernel_attributes(writer, call);
		span.function =
			writer_intern(writer, TABLE_FUNCTIONS,
				      &(struct function_row){ span.name, .flags = FUNCTION_GPU });
	} else if (*direction) {
		span.attributes = writer_attribute_text(writer, 0, ATTRIBUTE_DIRECTION, direction);
	}
	AUTO(mem_release) struct command *command = mem_alloc(1, sizeof(*command));
	struct err *err = command ? map_put_pointer(&opencl->waiting, call->number, command)
				  : err_no_memory();
	if (run_check(opencl->run, err) && command)
		*TAKE(command) =
			(struct command){ span,
					  .call_id = call_id(opencl, call->number),
					  .call_end_ns = call->end_ns,
					  .device = device_number(call->platform, call->position),
					  .queue = call->queue,
					  .is_blocking = call->is_blocking };
}

static bool take_call(struct opencl *opencl, int tid, struct cursor payload)
{
	struct writer *writer = opencl->run->writer;
	struct opencl_call call;
	cursor_read(&payload, sizeof(call), &call);
	const char *function = cursor_text(&payload);
	const char *work = cursor_text(&payload);
	const char *direction = cursor_text(&payload);
	if (payload.failed || !span_is_runtime_call(call.kind) ||
	    (call.work_kind && !span_is_on_device(call.work_kind)) || call.start_ns <= 0 ||
	    call.end_ns < call.start_ns || !guest_is_plausible(call.end_ns))
		return false;
	struct track_row track = { TRACK_CALLS, .tid = tid,
				   .name = writer_text(writer, RUNTIME_OPENCL) };
	struct span_row span = { .time_ns = call.start_ns,
				 .track = run_track(opencl->run, opencl->work.process, track),
				 .duration_ns = call.end_ns - call.start_ns,
				 .kind = call.kind,
				 .name = writer_text(writer, function),
				 .stack = guest_stack(opencl->guest, call.stack),
				 .id = call_id(opencl, call.number),
				 .bytes = (int64_t)call.bytes };
	writer_add(writer, TABLE_SPANS, &span);
	if (call.work_kind)
		expect_work(opencl, &call, span.stack, work, direction);
	return true;
}

static bool take_done(struct opencl *opencl, struct cursor payload)
{
	struct opencl_done done;
	if (!cursor_read(&payload, sizeof(done), &done) || !guest_is_plausible(done.seen_ns))
		return false;
	run_check(opencl->run, vec_push(&opencl->dones, done));
	return true;
}

static bool take_link(struct opencl *opencl, struct cursor payload)
{
	struct opencl_link link;
	if (!cursor_read(&payload, sizeof(link), &link) ||
	    (link.kind != LINK_SYNC && link.kind != LINK_STREAM_WAIT))
		return false;
	int64_t to = link.kind == LINK_SYNC ? call_id(opencl, link.to) : work_id(opencl, link.to);
	writer_add(opencl->run->writer, TABLE_LINKS,
		   &(struct link_row){ work_id(opencl, link.from), to, link.kind, false });
	return true;
}

static void take_message(void *state, int tid, uint32_t type, struct cursor payload)
{
	struct opencl *opencl = state;
	bool is_sound = type == OPENCL_CALL	? take_call(opencl, tid, payload)
			: type == OPENCL_DONE	? take_done(opencl, payload)
			: type == OPENCL_LINK	? take_link(opencl, payload)
			: type == OPENCL_DEVICE ? take_device(opencl, payload)
						: false;
	opencl->damaged += !is_sound;
}

/* Some drivers count from 1970, and some leave out the time of queueing. */
static bool has_times(struct opencl_done *done)
{
	if (done->queued_ticks <= 0 || done->queued_ticks > done->start_ticks)
		done->queued_ticks = done->start_ticks;
	return done->start_ticks > 0 && done->end_ticks >= done->start_ticks &&
	       done->end_ticks < INT64_C(1) << 62 &&
	       guest_is_plausible(done->end_ticks - done->queued_ticks);
}

static void write_ripe(struct opencl *opencl)
{
	AUTO(vec_deinit) struct commands ended = { 0 };
	for (size_t i = 0; i < opencl->ripe_count; i++) {
		struct opencl_done *done = &opencl->dones.items[i];
		AUTO(mem_release)
		struct command *command = map_get_pointer(&opencl->waiting, done->number);
		if (!command) /* its call was dropped, and counted */
			continue;
		map_remove(&opencl->waiting, done->number);
		command->done = *done;
		if (has_times(&command->done))
			run_check(opencl->run, vec_push(&ended, *command));
		else
			opencl->untimed++;
	}
	opencl_work_write(&opencl->work, &ended);
	opencl->dones.count -= opencl->ripe_count;
	if (opencl->ripe_count)
		memmove(opencl->dones.items, opencl->dones.items + opencl->ripe_count,
			opencl->dones.count * sizeof(*opencl->dones.items));
	opencl->ripe_count = opencl->dones.count;
}

static void write_loss(struct opencl *opencl, const char *what, const char *reason, int64_t count)
{
	if (count)
		writer_loss(opencl->run->writer, run_process_id(opencl->run, opencl->work.process),
			    what, reason, count);
}

static void settle(void *state, int64_t now_ns)
{
	(void)now_ns;
	struct opencl *opencl = state;
	struct writer *writer = opencl->run->writer;
	write_ripe(opencl);
	write_loss(opencl, "messages about OpenCL", "damaged", opencl->damaged);
	write_loss(opencl, "OpenCL commands", "they failed, or their queue could not be profiled",
		   opencl->untimed);
	opencl->damaged = opencl->untimed = 0;
	if (writer_is_current(writer, opencl->segment_probe))
		return;
	opencl->segment_probe = run_clock(opencl->run);
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&opencl->waiting, &position));) {
		struct span_row *span = &((struct command *)entry->value)->span;
		span->name = writer_renew(writer, TABLE_STRINGS, span->name);
		span->stack = writer_renew(writer, TABLE_STACKS, span->stack);
		span->attributes = writer_renew(writer, TABLE_ATTRIBUTES, span->attributes);
		span->function = writer_renew(writer, TABLE_FUNCTIONS, span->function);
	}
}

static void close_opencl(void *state)
{
	struct opencl *opencl = state;
	opencl->ripe_count = opencl->dones.count;
	settle(opencl, 0);
	write_loss(opencl, "OpenCL commands", "the process ended before they were seen to end",
		   (int64_t)opencl->waiting.count);
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&opencl->waiting, &position));)
		mem_free((struct command *)entry->value);
	map_deinit(&opencl->waiting);
	map_deinit(&opencl->described);
	vec_deinit(&opencl->dones);
	opencl_work_deinit(&opencl->work);
	mem_free(opencl);
}

const struct runtime opencl_runtime = { MESSAGE_BASE_OPENCL, open_opencl, take_message, settle,
					close_opencl };
