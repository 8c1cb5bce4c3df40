/*
 * Chrome's Trace Event Format: an array of events, or an object with that array as "traceEvents".
 * This file gathers each event from the tokens; chrome_event.c gives it its meaning.
 */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/mem.h"
#include "convert/chrome_event.h"
#include "convert/decimal.h"
#include "format/keys.h"

/* Keys of an event that hold objects, after the fields. */
enum { KEY_ARGS = FIELD_COUNT, KEY_ID2, KEY_OTHER };

enum section { SECTION_OTHER, SECTION_EVENTS, SECTION_DEVICES, SECTION_SAMPLES };

enum { MAX_KEY_BYTES = 256, MAX_FACTS = 256 };

/* Earlier times count from a boot or a start, rather than from 1970. */
#define YEAR_2001_NS (978307200 * NS_PER_S)

struct reader_state {
	struct chrome chrome;
	enum section section;
	unsigned event_depth; /* of the braces of an event, or of a device */
	bool has_events, is_in_event;
	int key;
	struct bytes fields[FIELD_COUNT];
	char top_key[MAX_KEY_BYTES], arg_key[MAX_KEY_BYTES];
	size_t arg_key_length;
	struct bytes nested; /* an argument that is an array or object, as JSON */
	VEC(struct bytes) devices;
	int64_t base_ns, facts;
};

static void state_release(struct reader_state **pointer)
{
	struct reader_state *state = *pointer;
	if (!state)
		return;
	trace_deinit(&state->chrome.trace);
	vec_deinit(&state->chrome.args);
	vec_deinit(&state->chrome.kept_args);
	for (int i = 0; i < FIELD_COUNT; i++)
		vec_deinit(&state->fields[i]);
	vec_deinit(&state->nested);
	VEC_FOR(device, &state->devices)
		vec_deinit(device);
	vec_deinit(&state->devices);
	mem_free(state);
}

#define IS(literal)                                                                                \
	(length == sizeof(literal) - 1 && memcmp(text, literal, sizeof(literal) - 1) == 0)

static int key_of(const char *text, size_t length)
{
	return IS("ph")		? FIELD_PHASE
	       : IS("ts")	? FIELD_TIME
	       : IS("pid")	? FIELD_PID
	       : IS("tid")	? FIELD_TID
	       : IS("cat")	? FIELD_CATEGORY
	       : IS("dur")	? FIELD_DURATION
	       : IS("name")	? FIELD_NAME
	       : IS("args")	? KEY_ARGS
	       : IS("id")	? FIELD_ID
	       : IS("id2")	? KEY_ID2
	       : IS("s")	? FIELD_INSTANT_SCOPE
	       : IS("bp")	? FIELD_BINDING_POINT
	       : IS("scope")	? FIELD_SCOPE
	       : IS("bind_id")	? FIELD_BIND_ID
	       : IS("flow_in")	? FIELD_FLOW_IN
	       : IS("flow_out") ? FIELD_FLOW_OUT
				: KEY_OTHER;
}

/* Copies a token. Most are short, and a copy of a fixed size needs no call. */
static inline size_t copy_text(void *to, size_t size_bytes, const char *text, size_t length)
{
	length = MIN(length, size_bytes - 1);
	if (length <= JSON_READABLE_BYTES)
		memcpy(to, text, JSON_READABLE_BYTES);
	else
		memcpy(to, text, length);
	((char *)to)[length] = 0;
	return length;
}

static inline struct err *set_field(struct reader_state *state, int field, const char *text,
				    size_t length)
{
	struct bytes *copy = &state->fields[field];
	length = MIN(length, WRITER_MAX_TEXT_BYTES);
	if (length + JSON_READABLE_BYTES >= copy->capacity)
		TRY(vec_reserve(copy, length + JSON_READABLE_BYTES + 1));
	length = copy_text(copy->items, copy->capacity, text, length);
	state->chrome.fields[field] = (struct field_text){ (const char *)copy->items, length };
	return NULL;
}

static struct err *append_nested(struct bytes *json, enum token token, const char *text,
				 size_t length)
{
	if (json->count > ARGS_MAX_VALUE_BYTES)
		return NULL;
	length = MIN(length, ARGS_MAX_VALUE_BYTES);
	if (json->count + 2 * length + 4 > json->capacity)
		TRY(vec_reserve(json, json->count + 2 * length + 4));
	uint8_t *at = json->items + json->count;
	if (json->count && token != TOKEN_CLOSE && at[-1] != '[' && at[-1] != '{' && at[-1] != ':')
		*at++ = ',';
	if (token > TOKEN_STRING) {
		at = mempcpy(at, text, length);
	} else {
		*at++ = '"';
		for (size_t i = 0; i < length; *at++ = text[i++])
			if (text[i] == '"' || text[i] == '\\')
				*at++ = '\\';
		*at++ = '"';
		if (token == TOKEN_KEY)
			*at++ = ':';
	}
	json->count = at - json->items;
	return NULL;
}

/* `depth` is 0 for the members of the object of arguments. */
static __attribute__((noinline)) struct err *take_arg(struct reader_state *state, unsigned depth,
						      enum token token, const char *text,
						      size_t length)
{
	if (!depth && token == TOKEN_KEY) {
		state->arg_key_length = copy_text(state->arg_key, MAX_KEY_BYTES, text, length);
		state->nested.count = 0;
		return NULL;
	}
	if (depth || token >= TOKEN_OPEN) {
		TRY(append_nested(&state->nested, token, text, length));
		if (depth || token == TOKEN_OPEN)
			return NULL;
		text = (const char *)state->nested.items;
		length = state->nested.count;
	}
	struct arg arg = { state->arg_key, text, state->arg_key_length, length,
			   token == TOKEN_NUMBER ? ARG_NUMBER : ARG_TEXT };
	return args_add(&state->chrome.args, &arg);
}

static struct err *take_in_events(struct reader_state *state, unsigned depth, enum token token,
				  const char *text, size_t length)
{
	struct chrome *chrome = &state->chrome;
	if (depth && !state->is_in_event)
		return NULL;
	if (depth && state->key == KEY_ARGS) {
		return take_arg(state, depth - 2, token, text, length);
	} else if (depth == 2 && state->key == KEY_ID2) {
		if (token == TOKEN_KEY)
			copy_text(state->arg_key, MAX_KEY_BYTES, text, length);
		else if (token < TOKEN_WORD)
			return set_field(state,
					 strcmp(state->arg_key, "local") ? FIELD_GLOBAL_ID
									 : FIELD_LOCAL_ID,
					 text, length);
	} else if (!depth && token == TOKEN_OPEN && *text == '{') {
		state->is_in_event = true;
		state->key = -1;
		chrome->args.count = 0;
		for (int i = 0; i < FIELD_COUNT; i++)
			chrome->fields[i] = (struct field_text){ "", 0 };
	} else if (!depth && state->is_in_event) {
		state->is_in_event = false;
		/* Some tracers end the array with {} to absorb their last comma. */
		return state->key < 0 ? NULL : chrome_take_event(chrome);
	} else if (!depth && token != TOKEN_OPEN) {
		return chrome_skip(chrome, "items among the events", "they are not objects");
	}
	return NULL;
}

static struct err *take_in_devices(struct reader_state *state, unsigned depth, enum token token,
				   const char *text, size_t length)
{
	if (depth)
		return take_arg(state, depth - 1, token, text, length);
	if (token == TOKEN_CLOSE && state->devices.count < TRACE_MAX_DEVICES) {
		TRY(vec_push(&state->devices, state->chrome.args));
		state->chrome.args = (struct bytes){ 0 };
	}
	state->chrome.args.count = 0;
	return NULL;
}

static void take_top_value(struct reader_state *state, enum token token, const char *text,
			   size_t length)
{
	struct writer *writer = state->chrome.trace.import->writer;
	if (strcmp(state->top_key, "systemTraceEvents") == 0) {
		if (length && token == TOKEN_STRING && state->facts++ < MAX_FACTS)
			import_note(state->chrome.trace.import, NOTE_NOT_MEASURED,
				    "the operating system's events",
				    "import does not read \"systemTraceEvents\"");
		return;
	}
	int64_t number = 0;
	bool is_number =
		token == TOKEN_NUMBER && decimal_parse(text, length, 0, &number) == DECIMAL_EXACT;
	if (is_number && strcmp(state->top_key, "baseTimeNanoseconds") == 0)
		state->base_ns = number;
	char key[sizeof(FACT_IMPORT_HEADER) + MAX_KEY_BYTES], value[MAX_KEY_BYTES];
	snprintf(key, sizeof(key), FACT_IMPORT_HEADER "%s", state->top_key);
	copy_text(value, sizeof(value), text, length);
	if (state->facts++ < MAX_FACTS)
		writer_fact(writer, 0, key, is_number ? NULL : value, is_number ? number : 0);
}

static __attribute__((noinline)) struct err *
take_other(struct reader_state *state, enum token token, const char *text, size_t length)
{
	unsigned depth = state->chrome.json.depth;
	if (state->section && depth >= state->event_depth) {
		depth -= state->event_depth;
		if (state->section == SECTION_EVENTS)
			return take_in_events(state, depth, token, text, length);
		if (state->section == SECTION_DEVICES)
			return take_in_devices(state, depth, token, text, length);
		return depth || token != TOKEN_CLOSE
			       ? NULL
			       : chrome_skip(&state->chrome, "samples",
					     "import does not read the \"samples\" list");
	}
	state->section = SECTION_OTHER;
	if (depth == 1 && token == TOKEN_KEY) {
		copy_text(state->top_key, MAX_KEY_BYTES, text, length);
	} else if (depth == 1 && token < TOKEN_OPEN) {
		take_top_value(state, token, text, length);
	} else if (depth <= 1 && token == TOKEN_OPEN && *text == '[') {
		if (!depth || strcmp(state->top_key, "traceEvents") == 0)
			state->section = SECTION_EVENTS;
		else if (strcmp(state->top_key, "deviceProperties") == 0)
			state->section = SECTION_DEVICES;
		else if (strcmp(state->top_key, "samples") == 0)
			state->section = SECTION_SAMPLES;
		state->has_events |= state->section == SECTION_EVENTS;
		state->event_depth = depth + 1;
	}
	return NULL;
}

/* Nearly all tokens are the keys and plain values of events. */
static struct err *take_token(void *context, enum token token, const char *text, size_t length)
{
	struct reader_state *state = context;
	if (!state->is_in_event || state->chrome.json.depth != state->event_depth + 1)
		return take_other(state, token, text, length);
	if (token == TOKEN_KEY)
		state->key = key_of(text, length);
	else if (token == TOKEN_OPEN && *text == '[')
		state->key = KEY_OTHER;
	else if (token < TOKEN_OPEN && state->key < FIELD_COUNT &&
		 (token != TOKEN_WORD || *text != 'n'))
		return set_field(state, state->key, text, length);
	return NULL;
}

static int64_t number_in(const struct bytes *device, const char *key, int64_t otherwise)
{
	struct cursor args = args_of(device);
	for (struct arg arg; args_next(&args, &arg);)
		if (strcmp(arg.key, key) == 0)
			arg_integer(&arg, &otherwise);
	return otherwise;
}

static void write_device(const struct trace *trace, const struct bytes *device)
{
	int64_t id = number_in(device, "id", -1);
	if (id < 0 || id >= TRACE_MAX_DEVICES || !trace->uses_device[id])
		return;
	const char *name = NULL;
	struct cursor args = args_of(device);
	for (struct arg arg; args_next(&args, &arg);)
		name = ARG_IS(&arg, "name") ? arg.value : name;
	int64_t major = number_in(device, "computeMajor", 0);
	int64_t minor = number_in(device, "computeMinor", 0),
		lanes = number_in(device, "warpSize", 0);
	char capability[48];
	snprintf(capability, sizeof(capability), "%" PRId64 ".%" PRId64, major, minor);
	const struct {
		const char *key, *text;
		int64_t number;
	} facts[] = {
		{ "name", name, 0 },
		{ "compute_capability", major ? capability : NULL, 10 * major + minor },
		{ "memory_bytes", NULL, number_in(device, "totalGlobalMem", 0) },
		{ "multiprocessors", NULL, number_in(device, "numSms", 0) },
		{ "multiprocessor_warps", NULL,
		  lanes > 0 ? number_in(device, "maxThreadsPerMultiprocessor", 0) / lanes : 0 },
		{ "multiprocessor_registers", NULL, number_in(device, "regsPerMultiprocessor", 0) },
		{ "multiprocessor_shared_bytes", NULL,
		  number_in(device, "sharedMemPerMultiprocessor", 0) },
	};
	for (size_t i = 0; i < COUNT_OF(facts); i++) {
		char key[64];
		snprintf(key, sizeof(key), FACT_GPU "%" PRId64 ".%s", id, facts[i].key);
		if (facts[i].text || facts[i].number)
			writer_fact(trace->import->writer, 0, key, facts[i].text, facts[i].number);
	}
}

/* The format lets a bare array stop between two events. Any other early end lost something. */
static struct err *check_end(struct reader_state *state, struct import *import)
{
	struct chrome *chrome = &state->chrome;
	bool is_open_array = state->event_depth == 1 && chrome->json.depth == 1;
	bool is_cut = import->input.is_cut || (chrome->json.depth && !is_open_array);
	int64_t line = json_stream_line(&chrome->json);
	if (is_cut && !chrome->trace.events)
		return err_new(ERR_MALFORMED,
			       "it is cut short on line %" PRId64 ", before the end of any event",
			       line);
	if (!state->has_events)
		return err_new(
			ERR_MALFORMED,
			"it is JSON, but not a Chrome trace: it has no \"traceEvents\" array");
	if (!chrome->trace.events && chrome->trace.skips.count) {
		const struct skip *skip = chrome->trace.skips.items;
		return err_new(ERR_MALFORMED,
			       "none of its events can be read; line %" PRId64 " has %s, and %s",
			       skip->line, skip->what, skip->reason);
	}
	if (is_cut)
		import_note(import, NOTE_NOT_MEASURED, IMPORT_THE_REST "trace",
			    "the file is cut short on line %" PRId64, line);
	return state->is_in_event ? chrome_skip(chrome, "events", "the file ends inside one")
				  : NULL;
}

static struct err *convert(struct import *import)
{
	AUTO(state_release) struct reader_state *state = mem_alloc(1, sizeof(*state));
	if (!state)
		return err_no_memory();
	struct trace *trace = &state->chrome.trace;
	trace->import = import;
	state->chrome.json.take = take_token;
	state->chrome.json.context = state;
	TRY(json_stream_run(&state->chrome.json, import));
	writer_note(import->writer, NOTE_NOT_MEASURED, 0, "CPU time",
		    "a Chrome trace has no samples", "record the program with `warpline COMMAND`");
	TRY(check_end(state, import));
	if (state->base_ns + trace->start_ns > YEAR_2001_NS)
		writer_fact(import->writer, 0, FACT_DATE_NS, NULL,
			    state->base_ns + trace->start_ns);
	VEC_FOR(device, &state->devices)
		write_device(trace, device);
	writer_pack_aside(import->writer);
	return trace_write(trace);
}

static bool recognises(struct cursor start)
{
	uint8_t first = ' ';
	while (isspace(first))
		first = cursor_u8(&start);
	return first == '[' || first == '{';
}

const struct import_format import_chrome = { "Chrome trace JSON", recognises, convert };
