#include "record/cuda/inside.h"

#include <stdio.h>

#include "base/mem.h"
#include "record/cuda/survey.h"

enum { MAX_WAITING_REPLAYS = 1 << 16 };

static bool keeps_code(const struct inside *inside)
{
	return inside->run->survey && gpu_mode_keeps_code(inside->run->survey->request->mode);
}

static bool take_code(struct inside *inside, uint32_t type, struct cursor payload)
{
	AUTO(err_release)
	struct err *err = type == CUDA_MESSAGE_CODE ? code_add_piece(&inside->code, payload)
						    : code_add_costs(&inside->code, payload);
	if (err_code(err) == ERR_MALFORMED)
		return false;
	if (err_code(err) == ERR_NO_MEMORY) {
		run_check(inside->run, TAKE(err));
	} else if (err && !inside->has_lost_code) {
		inside->has_lost_code = true;
		writer_note(inside->run->writer, NOTE_NOT_MEASURED,
			    run_process_id(inside->run, inside->process), GPU_SUBJECT_SASS,
			    err_message(err), NULL);
	}
	return true;
}

static void drop_replay(struct bytes *message)
{
	if (message)
		vec_deinit(message);
	mem_free(message);
}

static bool take_replay(struct inside *inside, struct cursor payload)
{
	struct cuda_replay head;
	if (!cursor_read(&(struct cursor){ payload.at, payload.end, false }, sizeof(head), &head) ||
	    !head.runs || map_get(&inside->replays, head.correlation) ||
	    inside->replays.count >= MAX_WAITING_REPLAYS)
		return false;
	struct bytes *message = mem_alloc(1, sizeof(*message));
	if (!run_check(inside->run, message ? vec_append(message, payload.at, cursor_left(&payload))
					    : err_no_memory()) ||
	    !run_check(inside->run, map_put_pointer(&inside->replays, head.correlation, message)))
		drop_replay(message);
	if (!inside->has_noted_replay)
		writer_note(inside->run->writer, NOTE_METHOD, 0, "The run's time includes replays",
			    "some kernels ran several times, for their counters",
			    "use --gpu=sample for the timeline");
	inside->has_noted_replay = true;
	return true;
}

static bool take_throughput(struct inside *inside, struct cursor payload)
{
#define TRACK(track, metric) track,
	static const char *const names[CUDA_THROUGHPUT_COUNT] = { CUDA_THROUGHPUTS(TRACK) };
	struct cuda_throughput change;
	cursor_read(&payload, sizeof(change), &change);
	if (change.time_ns <= 0 || change.time_ns >= INT64_C(1) << 59 ||
	    change.metric >= COUNT_OF(names))
		return false;
	const struct inside_gpu *gpu =
		change.device < inside->gpus.count ? &inside->gpus.items[change.device] : NULL;
	struct writer *writer = inside->run->writer;
	struct track_row track = {
		.kind = TRACK_COUNTER,
		.device = 1 + (int64_t)(gpu && gpu->is_known ? gpu->number : change.device),
		.name = writer_text(writer, names[change.metric]),
		.unit = writer_text(writer, "%"),
	};
	writer_add(writer, TABLE_COUNTERS,
		   &(struct counter_row){ change.time_ns,
					  run_track(inside->run, inside->process, track),
					  change.percent });
	return true;
}

static bool take_sampling(struct inside *inside, struct cursor payload)
{
	struct cuda_sampling sampling;
	if (!cursor_read(&payload, sizeof(sampling), &sampling) || sampling.dropped > UINT32_MAX)
		return false;
	if (sampling.dropped)
		writer_loss(inside->run->writer, run_process_id(inside->run, inside->process),
			    "samples in GPU kernels", "the GPU could not store them fast enough",
			    (int64_t)sampling.dropped);
	else
		writer_fact(inside->run->writer, 0, FACT_GPU_SAMPLE_CYCLES, NULL,
			    (int64_t)sampling.period_cycles);
	return true;
}

bool inside_take(struct inside *inside, uint32_t type, struct cursor payload)
{
	switch (type) {
	case CUDA_MESSAGE_CODE:
	case CUDA_MESSAGE_COSTS:
		return keeps_code(inside) && take_code(inside, type, payload);
	case CUDA_MESSAGE_REPLAY:
		return take_replay(inside, payload);
	case CUDA_MESSAGE_THROUGHPUT:
		return take_throughput(inside, payload);
	case CUDA_MESSAGE_SAMPLING:
		return take_sampling(inside, payload);
	case CUDA_MESSAGE_MATCHED:
		if (inside->run->survey)
			inside->run->survey->has_match = true;
		return true;
	default:
		return false;
	}
}

void inside_add_gpu(struct inside *inside, const struct cuda_device *device, const char *uuid)
{
	struct survey *survey = inside->run->survey;
	if (!survey || !run_check(inside->run, vec_resize(&inside->gpus, MAX(inside->gpus.count,
									     device->ordinal + 1))))
		return;
	struct inside_gpu *gpu = &inside->gpus.items[device->ordinal];
	*gpu = (struct inside_gpu){ .number = device->number, .is_known = true };
	snprintf(gpu->uuid, sizeof(gpu->uuid), "%s", uuid);
	writer_fact(inside->run->writer, 0, FACT_GPU_MODE, gpu_mode_names[survey->request->mode],
		    0);
	survey_watch(survey, 0, NULL);
}

void inside_add_work(struct inside *inside, const struct cuda_work *work)
{
	/* GPUs that the program only sees may be someone else's. */
	struct inside_gpu *gpu =
		work->device < inside->gpus.count ? &inside->gpus.items[work->device] : NULL;
	if (gpu && gpu->is_known && !gpu->is_watched) {
		gpu->is_watched = true;
		survey_watch(inside->run->survey, gpu->number, gpu->uuid);
	}
	if (work->shape.kind == SPAN_KERNEL && keeps_code(inside))
		run_check(inside->run, map_add(&inside->code.kernel_ns, work->shape.kernel,
					       MAX(work->end_ns - work->start_ns, 1)));
}

int64_t inside_attributes(struct inside *inside, uint32_t correlation, int64_t attributes)
{
	struct bytes *message = map_get_pointer(&inside->replays, correlation);
	if (!message)
		return attributes;
	struct writer *writer = inside->run->writer;
	struct cursor payload = cursor_over(message->items, message->count);
	struct cuda_replay head;
	cursor_read(&payload, sizeof(head), &head);
	for (struct cuda_counter counter; cursor_read(&payload, sizeof(counter), &counter);) {
		const char *name = names_text(inside->names, counter.metric);
		if (name)
			attributes =
				writer_attribute_number(writer, attributes, name, counter.value);
	}
	attributes =
		writer_attribute_number(writer, attributes, ATTRIBUTE_COUNTED, !!head.is_counted);
	map_remove(&inside->replays, correlation);
	drop_replay(message);
	return writer_attribute_number(writer, attributes, ATTRIBUTE_REPLAYED, head.runs);
}

void inside_close(struct inside *inside)
{
	if (inside->replays.count)
		writer_loss(inside->run->writer, run_process_id(inside->run, inside->process),
			    "sets of GPU counters", "CUPTI gave no record of their launch",
			    (int64_t)inside->replays.count);
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&inside->replays, &position));)
		drop_replay((struct bytes *)(uintptr_t)entry->value);
	map_deinit(&inside->replays);
	vec_deinit(&inside->gpus);

	inside->code.names = *inside->names;
	*inside->names = (struct names){ 0 };
	inside->code.process = process_hold(inside->process);
	if (inside->code.kernel_ns.count || inside->code.bodies.count)
		survey_keep(inside->run->survey, &inside->code);
	else
		code_deinit(&inside->code);
}
