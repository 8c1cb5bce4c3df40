#include "convert/trace.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "convert/decimal.h"
#include "format/keys.h"

/* A GPU's clock may be behind its host's. Its work is sorted this much later, after its launch. */
#define DEVICE_DELAY_NS NS_PER_S

struct err *trace_text(struct trace *trace, const char *text, size_t length, uint32_t *text_out)
{
	if (pool_count(&trace->texts) > 4 * TRACE_MAX_TRACKS)
		return err_new(ERR_UNSUPPORTED, "it has more than %d names of threads and tracks",
			       4 * TRACE_MAX_TRACKS);
	return pool_intern(&trace->texts, text, MIN(length, TRACE_MAX_LABEL_BYTES), text_out);
}

struct err *trace_task(struct trace *trace, uint32_t process, const char *label, size_t length,
		       uint32_t *task_out)
{
	char plain[24];
	int64_t whole = 0;
	if (memchr(label, '.', length) &&
	    decimal_parse(label, length, 0, &whole) == DECIMAL_EXACT) {
		length = snprintf(plain, sizeof(plain), "%" PRId64, whole);
		label = plain;
	}
	uint32_t key[2] = { process }, number = 0;
	TRY(trace_text(trace, label, length, &key[1]));
	TRY(pool_intern(&trace->task_keys, key, sizeof(key), &number));
	if (number > TRACE_MAX_TRACKS)
		return err_new(ERR_UNSUPPORTED, "it has more than %d processes and threads",
			       TRACE_MAX_TRACKS);
	if (number >= trace->tasks.count) {
		TRY(vec_resize(&trace->tasks, number + 1));
		trace->tasks.items[number] = (struct task){ .process = process, .label = key[1] };
	}
	*task_out = number;
	return NULL;
}

static struct err *find_track(struct trace *trace, struct track_key key, uint32_t *track_out)
{
	TRY(pool_intern(&trace->track_keys, &key, sizeof(key), track_out));
	if (*track_out > TRACE_MAX_TRACKS)
		return err_new(ERR_UNSUPPORTED, "it has more than %d tracks", TRACE_MAX_TRACKS);
	if (*track_out >= trace->tracks.count) {
		TRY(vec_resize(&trace->tracks, *track_out + 1));
		trace->tracks.items[*track_out].key = key;
	}
	return NULL;
}

struct err *trace_track(struct trace *trace, struct track_key key, uint32_t *track_out)
{
	uint32_t *recent = &trace->recent_tracks[(key.thread * 7 + key.kind + key.device * 11 +
						  (uint32_t)key.stream + key.name * 3) %
						 COUNT_OF(trace->recent_tracks)];
	if (!*recent || memcmp(&trace->tracks.items[*recent].key, &key, sizeof(key)) != 0)
		TRY(find_track(trace, key, recent));
	*track_out = *recent;
	if (key.kind != TRACK_CALLS || trace->tracks.items[*track_out].ranges)
		return NULL;
	uint32_t ranges = 0;
	key.kind = TRACK_RANGES;
	key.name = 0;
	TRY(find_track(trace, key, &ranges));
	trace->tracks.items[*track_out].ranges = ranges;
	return NULL;
}

static void use_track(struct trace *trace, struct track *track)
{
	track->is_used = true;
	if (track->key.process)
		trace->tasks.items[track->key.process].is_used = true;
	if (track->key.thread)
		trace->tasks.items[track->key.thread].is_used = true;
	if (track->key.device)
		trace->uses_device[track->key.device - 1] = true;
	if (!trace->main_process)
		trace->main_process = track->key.process;
}

static void fit_unit(struct track *track, const char *value, size_t length)
{
	int64_t number = 0;
	for (int decimals = 0; decimals <= 6; decimals += 3) {
		enum decimal result = decimal_parse(value, length, decimals, &number);
		if (result == DECIMAL_TOO_LARGE) {
			if (!track->too_many_decimals || decimals < track->too_many_decimals)
				track->too_many_decimals = decimals;
			return;
		}
		if (result == DECIMAL_ROUNDED)
			track->wanted_decimals = MAX(track->wanted_decimals, MIN(decimals + 3, 6));
	}
}

/* At one time: longer spans first, ranges before the calls in them, and flows last. */
static struct sort_key key_of(const struct trace *trace, const struct event *event)
{
	struct sort_key key = { event->time_ns, event->type };
	if (trace->tracks.items[event->track].key.device)
		key.major += DEVICE_DELAY_NS;
	if (event->type == EVENT_SPAN)
		key.minor = -2 * event->duration_ns + (event->kind != SPAN_RANGE);
	return key;
}

void trace_cover(struct trace *trace, uint32_t track, int64_t start_ns, int64_t end_ns)
{
	bool is_first = !trace->events++;
	trace->start_ns = is_first ? start_ns : MIN(trace->start_ns, start_ns);
	trace->end_ns = is_first ? end_ns : MAX(trace->end_ns, end_ns);
	if (track && !trace->tracks.items[track].is_used)
		use_track(trace, &trace->tracks.items[track]);
}

struct err *trace_add(struct trace *trace, const struct event *event, const char *name,
		      const void *args)
{
	struct track *track = &trace->tracks.items[event->track];
	bool is_flow = event->type >= EVENT_FLOW_START;
	trace->has_flows |= is_flow || event->flags;
	if (!is_flow)
		trace_cover(trace, event->type == EVENT_END ? 0 : event->track, event->time_ns,
			    event->time_ns + event->duration_ns);
	if (event->type == EVENT_COUNTER)
		fit_unit(track, name, event->name_length);

	bool is_half = event->type == EVENT_BEGIN || event->type == EVENT_END;
	void *record = NULL;
	TRY(sorter_add(is_half ? &trace->halves : &trace->wholes,
		       is_half ? (struct sort_key){ event->time_ns, 0 } : key_of(trace, event),
		       sizeof(*event) + event->name_length + event->args_bytes, &record));
	char *at = mempcpy(record, event, sizeof(*event));
	if (event->name_length)
		at = mempcpy(at, name, event->name_length);
	if (event->args_bytes)
		memcpy(at, args, event->args_bytes);
	return NULL;
}

struct skip *trace_skip(struct trace *trace, const char *what, const char *reason)
{
	VEC_FOR(skip, &trace->skips) {
		if (skip->what == what && skip->reason == reason) {
			skip->count++;
			return skip;
		}
	}
	AUTO(err_release)
	struct err *err = vec_push(&trace->skips, (struct skip){ what, reason, 1, 0 });
	return err ? NULL : &trace->skips.items[trace->skips.count - 1];
}

int64_t trace_process_row(const struct trace *trace, uint32_t process, int64_t shift_ns)
{
	struct writer *writer = trace->import->writer;
	struct clock_row clock = { .name = writer_text(writer, "monotonic") };
	struct process_row row = {
		.clock = writer_intern(writer, TABLE_CLOCKS, &clock),
		.pid = trace->tasks.items[process ? process : trace->main_process].number,
		.start_ns = trace->start_ns + shift_ns,
	};
	return writer_intern(writer, TABLE_PROCESSES, &row);
}

/* Keeps a task's own number if a recording can hold it: in 32 bits, and for a thread not 0. */
static void name_tasks(struct trace *trace, int64_t shift_ns)
{
	struct writer *writer = trace->import->writer;
	int64_t invented = TRACE_FIRST_INVENTED_ID;
	VEC_FOR(task, &trace->tasks) {
		if (!task->is_used)
			continue;
		const char *label = trace_text_of(trace, task->label);
		if (decimal_parse(label, strlen(label), 0, &task->number) != DECIMAL_EXACT ||
		    task->number < (task->process ? 1 : 0) ||
		    task->number >= TRACE_FIRST_INVENTED_ID) {
			task->number = invented++;
			task->name = task->name ? task->name : task->label;
		}
		uint32_t process = task->process ? task->process : task - trace->tasks.items;
		struct fact_row fact = {
			.process = trace_process_row(trace, process, shift_ns),
			.tid = task->process ? task->number : 0,
			.key = writer_text(writer, FACT_NAME),
			.text = writer_text(writer, trace_text_of(trace, task->name)),
		};
		if (fact.text)
			writer_add(writer, TABLE_FACTS, &fact);
	}
}

static void write_skips(const struct trace *trace)
{
	VEC_FOR(skip, &trace->skips) {
		char reason[256];
		snprintf(reason, sizeof(reason), "%s; %s line %" PRId64, skip->reason,
			 skip->count == 1 ? "see" : "the first ends on", skip->line);
		import_loss(trace->import, skip->what, skip->line ? reason : skip->reason,
			    skip->count);
	}
}

struct err *trace_write(struct trace *trace)
{
	struct writer *writer = trace->import->writer;
	if (!trace->main_process && trace->events) {
		TRY(trace_task(trace, 0, "0", 1, &trace->main_process));
		trace->tasks.items[trace->main_process].is_used = true;
	}
	if (trace->end_ns - trace->start_ns >= TRACE_MAX_TIME_NS)
		return err_new(ERR_UNSUPPORTED, "its events are more than a century apart");
	/* A launch at time 0 would read as one that was not seen. */
	int64_t shift_ns = trace->shift_ns = MAX(1 - trace->start_ns, 0);
	writer_fact(writer, 0, FACT_START_NS, NULL, trace->start_ns + shift_ns);
	writer_fact(writer, 0, FACT_END_NS, NULL, trace->end_ns + shift_ns);
	writer_fact(writer, 0, FACT_IMPORT_START_NS, NULL, trace->start_ns);
	name_tasks(trace, shift_ns);
	TRY(trace_pair(trace));
	sorter_deinit(&trace->halves);
	TRY(trace_sweep(trace, shift_ns));
	write_skips(trace);
	return NULL;
}

void trace_deinit(struct trace *trace)
{
	pool_deinit(&trace->texts);
	pool_deinit(&trace->task_keys);
	pool_deinit(&trace->track_keys);
	vec_deinit(&trace->tasks);
	vec_deinit(&trace->tracks);
	vec_deinit(&trace->skips);
	sorter_deinit(&trace->halves);
	sorter_deinit(&trace->wholes);
}
