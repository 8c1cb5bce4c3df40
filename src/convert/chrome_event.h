/* One event of a Chrome trace, as the parts of its importer pass it on. */
#pragma once

#include "convert/args.h"
#include "convert/json_stream.h"
#include "convert/trace.h"

enum field {
	FIELD_PHASE,
	FIELD_NAME,
	FIELD_CATEGORY,
	FIELD_PID,
	FIELD_TID,
	FIELD_TIME,
	FIELD_DURATION,
	FIELD_ID,
	FIELD_LOCAL_ID,
	FIELD_GLOBAL_ID,
	FIELD_SCOPE,
	FIELD_INSTANT_SCOPE,
	FIELD_BINDING_POINT,
	FIELD_BIND_ID,
	FIELD_FLOW_IN,
	FIELD_FLOW_OUT,
	FIELD_COUNT
};

/* Numbers too are text, with a terminating zero. What an event lacks is empty. */
struct field_text {
	const char *text;
	size_t length;
};

struct chrome {
	struct trace trace;
	struct json_stream json;
	struct field_text fields[FIELD_COUNT];
	struct bytes args, kept_args;
	uint32_t process, thread; /* the event's */
	struct recent_task {
		uint64_t label;
		uint32_t process, task;
	} recent_tasks[256];
	uint32_t cuda_text;
	bool has_main_process;
};

/* Adds the event in `fields` and `args` to the trace, or counts it as skipped. */
MUST_USE struct err *chrome_take_event(struct chrome *chrome);

/* Counts the present event as lost. */
MUST_USE struct err *chrome_skip(struct chrome *chrome, const char *what, const char *reason);

/* Adds a value of the counter `name` on the track that `key` starts to describe. */
MUST_USE struct err *chrome_add_counter(struct chrome *chrome, struct track_key key,
					const char *name, int64_t time_ns, const struct arg *value);

/* If the event is of a kind that Kineto, torch.profiler's tracer, defines: takes it. */
MUST_USE struct err *kineto_take_event(struct chrome *chrome, struct event *event, bool *took_out);

static inline bool field_is(const struct chrome *chrome, enum field field, const char *text)
{
	return strcmp(chrome->fields[field].text, text) == 0;
}
