/* What each phase of the Trace Event Format means. */
#include "convert/chrome_event.h"

#include <stdio.h>
#include <xxhash.h>

#include "convert/decimal.h"

struct err *chrome_skip(struct chrome *chrome, const char *what, const char *reason)
{
	struct skip *skip = trace_skip(&chrome->trace, what, reason);
	if (skip && skip->count == 1)
		skip->line = json_stream_line(&chrome->json);
	return skip ? NULL : err_no_memory();
}

/* A few threads and streams take turns, so the latest are remembered. */
static struct err *find_task(struct chrome *chrome, uint32_t process, struct field_text label,
			     uint32_t *task_out)
{
	if (!label.length)
		label = (struct field_text){ "0", 1 };
	/* Up to 8 bytes, this is the label itself. */
	uint64_t word = 0;
	for (size_t i = 0; i < MIN(label.length, sizeof(word)); i++)
		word = word << 8 | (uint8_t)label.text[i];
	struct recent_task *recent =
		&chrome->recent_tasks[hash_u64(word + process) % COUNT_OF(chrome->recent_tasks)];
	if (label.length > sizeof(word))
		return trace_task(&chrome->trace, process, label.text, label.length, task_out);
	if (recent->label != word || recent->process != process) {
		TRY(trace_task(&chrome->trace, process, label.text, label.length, &recent->task));
		*recent = (struct recent_task){ word, process, recent->task };
	}
	*task_out = recent->task;
	return NULL;
}

static struct err *take_metadata(struct chrome *chrome)
{
	uint32_t task = field_is(chrome, FIELD_NAME, "process_name")  ? chrome->process
			: field_is(chrome, FIELD_NAME, "thread_name") ? chrome->thread
								      : 0;
	struct cursor args = args_of(&chrome->args);
	for (struct arg arg; task && args_next(&args, &arg);)
		if (ARG_IS(&arg, "name"))
			TRY(trace_text(&chrome->trace, arg.value, arg.length,
				       &chrome->trace.tasks.items[task].name));
	return NULL;
}

struct err *chrome_add_counter(struct chrome *chrome, struct track_key key, const char *name,
			       int64_t time_ns, const struct arg *value)
{
	int64_t number = 0;
	if (decimal_parse(value->value, value->length, 0, &number) < DECIMAL_ROUNDED)
		return chrome_skip(chrome, "counter values", "they are not numbers of 64 bits");
	struct event event = { time_ns, .type = EVENT_COUNTER, .name_length = value->length };
	key.kind = TRACK_COUNTER;
	TRY(trace_text(&chrome->trace, name, strlen(name), &key.name));
	TRY(trace_track(&chrome->trace, key, &event.track));
	return trace_add(&chrome->trace, &event, value->value, NULL);
}

/* Each argument is a series of its own. */
static struct err *take_counters(struct chrome *chrome, int64_t time_ns)
{
	struct cursor args = args_of(&chrome->args);
	if (!cursor_left(&args))
		return chrome_skip(chrome, "counter events", "they have no value");
	const char *event = chrome->fields[FIELD_NAME].text, *id = chrome->fields[FIELD_ID].text;
	for (struct arg arg; args_next(&args, &arg);) {
		bool is_plain = !arg.key_length || ARG_IS(&arg, "value") || !strcmp(arg.key, event);
		char name[TRACE_MAX_LABEL_BYTES];
		snprintf(name, sizeof(name), "%s%s%s%s%s", event, *id ? " " : "", id,
			 is_plain ? "" : " ", is_plain ? "" : arg.key);
		TRY(chrome_add_counter(chrome, (struct track_key){ .process = chrome->process },
				       name, time_ns, &arg));
	}
	return NULL;
}

static uint64_t hash_field(const struct chrome *chrome, enum field field, uint64_t seed)
{
	return XXH3_64bits_withSeed(chrome->fields[field].text, chrome->fields[field].length, seed);
}

/* What the parts of one asynchronous operation or flow have in common. 0 if there is no id. */
static uint64_t identity(const struct chrome *chrome, bool spans_processes)
{
	enum field id = chrome->fields[FIELD_LOCAL_ID].length	 ? FIELD_LOCAL_ID
			: chrome->fields[FIELD_GLOBAL_ID].length ? FIELD_GLOBAL_ID
								 : FIELD_ID;
	if (!chrome->fields[id].length)
		return 0;
	bool is_global = id == FIELD_GLOBAL_ID || (id == FIELD_ID && spans_processes);
	uint64_t hash = hash_field(chrome, id, is_global ? 0 : chrome->process);
	hash = hash_field(chrome, FIELD_SCOPE, hash_field(chrome, FIELD_CATEGORY, hash));
	return hash | UINT64_C(1) << 63;
}

static struct err *add(struct chrome *chrome, struct track_key key, const char *track_name,
		       struct event *event)
{
	if (track_name)
		TRY(trace_text(&chrome->trace, track_name, strlen(track_name), &key.name));
	key.kind = TRACK_RANGES;
	TRY(trace_track(&chrome->trace, key, &event->track));
	return trace_add(&chrome->trace, event, chrome->fields[FIELD_NAME].text,
			 chrome->args.items);
}

static struct err *take_async(struct chrome *chrome, char phase, struct event *event)
{
	if (!(event->group = identity(chrome, false)))
		return chrome_skip(chrome, "asynchronous events", "they have no id");
	event->type = strchr("bS", phase)   ? EVENT_BEGIN
		      : strchr("eF", phase) ? EVENT_END
					    : EVENT_SPAN;
	const char *category = chrome->fields[FIELD_CATEGORY].text;
	return add(chrome, (struct track_key){ .process = chrome->process },
		   *category ? category : "async", event);
}

static struct err *take_flow(struct chrome *chrome, char phase, struct track_key key,
			     struct event *event)
{
	if (!(event->link = identity(chrome, true)))
		return chrome_skip(chrome, "flow events", "they have no id");
	event->type = phase == 's'				   ? EVENT_FLOW_START
		      : phase == 't'				   ? EVENT_FLOW_STEP
		      : field_is(chrome, FIELD_BINDING_POINT, "e") ? EVENT_FLOW_END
								   : EVENT_FLOW_END_AT_NEXT;
	event->name_length = event->args_bytes = 0;
	return add(chrome, key, NULL, event);
}

static struct err *take_timed(struct chrome *chrome, char phase, struct event *event)
{
	struct track_key key = { .process = chrome->process, .thread = chrome->thread };
	if (phase == 'C')
		return take_counters(chrome, event->time_ns);
	if (strchr("bneSTpF", phase))
		return take_async(chrome, phase, event);
	if (strchr("stf", phase))
		return take_flow(chrome, phase, key, event);
	if (strchr("iI", phase) && field_is(chrome, FIELD_INSTANT_SCOPE, "g"))
		return add(chrome, (struct track_key){ 0 }, "global", event);
	if (strchr("iI", phase) && field_is(chrome, FIELD_INSTANT_SCOPE, "p"))
		return add(chrome, (struct track_key){ .process = key.process }, "process", event);

	event->type = phase == 'B' ? EVENT_BEGIN : phase == 'E' ? EVENT_END : EVENT_SPAN;
	if (chrome->fields[FIELD_BIND_ID].length) {
		event->link = hash_field(chrome, FIELD_BIND_ID, 0);
		event->flags = (field_is(chrome, FIELD_FLOW_IN, "true") ? EVENT_FLOWS_IN : 0) |
			       (field_is(chrome, FIELD_FLOW_OUT, "true") ? EVENT_FLOWS_OUT : 0);
	}
	return add(chrome, key, NULL, event);
}

static struct err *skip_phase(struct chrome *chrome, char phase)
{
	static const char unread[] = "import does not read this kind of event";
	if (!phase)
		return chrome_skip(chrome, "events", "they have no \"ph\" of one letter");
	if (phase == 'P')
		return chrome_skip(chrome, "samples", unread);
	if (strchr("NOD", phase))
		return chrome_skip(chrome, "object events", unread);
	if (strchr("vV", phase))
		return chrome_skip(chrome, "memory dumps", unread);
	return chrome_skip(chrome, "events of other phases", unread);
}

static bool parse_time(const struct chrome *chrome, enum field field, int64_t *time_ns_out)
{
	const struct field_text *micros = &chrome->fields[field];
	return decimal_parse(micros->text, micros->length, 3, time_ns_out) >= DECIMAL_ROUNDED &&
	       *time_ns_out > -TRACE_MAX_TIME_NS && *time_ns_out < TRACE_MAX_TIME_NS;
}

struct err *chrome_take_event(struct chrome *chrome)
{
	char phase = 0;
	if (chrome->fields[FIELD_PHASE].length == 1)
		phase = *chrome->fields[FIELD_PHASE].text;
	if (!phase || !strchr("XBEiIRCbneSTpFstfM", phase))
		return skip_phase(chrome, phase);
	TRY(find_task(chrome, 0, chrome->fields[FIELD_PID], &chrome->process));
	TRY(find_task(chrome, chrome->process, chrome->fields[FIELD_TID], &chrome->thread));
	if (phase == 'M')
		return take_metadata(chrome);

	struct event event = { .kind = SPAN_RANGE,
			       .name_length = chrome->fields[FIELD_NAME].length,
			       .args_bytes = chrome->args.count };
	if (!parse_time(chrome, FIELD_TIME, &event.time_ns))
		return chrome_skip(chrome, "events", "their \"ts\" is not a time in microseconds");
	if (phase == 'X' &&
	    (!parse_time(chrome, FIELD_DURATION, &event.duration_ns) || event.duration_ns < 0 ||
	     event.time_ns + event.duration_ns >= TRACE_MAX_TIME_NS))
		return chrome_skip(chrome, "complete events",
				   "their \"dur\" is missing, negative or too large");
	bool took = false;
	TRY(kineto_take_event(chrome, &event, &took));
	return took ? NULL : take_timed(chrome, phase, &event);
}
