/*
 * What importers of timelines share. It takes events in any order, and then pairs begins with ends,
 * nests spans, ties device work to its launch and writes it all. Memory grows with the number of
 * tracks, never with that of events. A zeroed struct with its `import` set is an empty trace.
 */
#pragma once

#include "base/map.h"
#include "base/pool.h"
#include "convert/import.h"
#include "convert/sorter.h"

enum {
	TRACE_MAX_TRACKS = 200000,	  /* and as many threads and processes */
	TRACE_MAX_DEPTH = 10000,	  /* of spans on one track; deeper ones are lost */
	TRACE_MAX_OPEN_BYTES = 128 << 20, /* of begins that wait for their ends */
	TRACE_MAX_LABEL_BYTES = 1024,	  /* of the name of a process, thread or track */
	TRACE_MAX_DEVICES = 1024,
};

/* Times lie within this of 0, so that their sums and differences fit. */
#define TRACE_MAX_TIME_NS (INT64_C(1) << 62)

/* Ids that a recording cannot hold, such as texts, are replaced by numbers from here on. */
enum { TRACE_FIRST_INVENTED_ID = 1000000001 };

enum event_type {
	EVENT_SPAN,
	EVENT_BEGIN,
	EVENT_END,     /* closes the latest begin of its `group` with its name, or else with any */
	EVENT_COUNTER, /* the name is the value */
	/* These join the spans that they fall in. */
	EVENT_FLOW_START,
	EVENT_FLOW_STEP,
	EVENT_FLOW_END,
	EVENT_FLOW_END_AT_NEXT, /* or rather the next span that starts on the track */
};

enum trace_flag { EVENT_FLOWS_IN = 1, EVENT_FLOWS_OUT = 2 };

struct event {
	int64_t time_ns, duration_ns;
	/* A span nests only in those of its group: 0 for a thread's own. Others are above 2^32. */
	uint64_t group;
	uint64_t link; /* the flow, or what a call and its device work share; 0 for none */
	int64_t bytes;
	uint32_t track;
	uint8_t type;			  /* enum event_type */
	uint8_t kind;			  /* enum span_kind */
	uint8_t flags;			  /* enum trace_flag */
	uint32_t name_length, args_bytes; /* both follow this struct in a sorter */
};

/* A process or thread. */
struct task {
	uint32_t process; /* of a thread */
	uint32_t label;	  /* → texts: its id as the file has it */
	uint32_t name;	  /* → texts */
	int64_t number;
	bool is_used;
};

struct track_key {
	int64_t stream;
	uint32_t kind; /* enum track_kind */
	/* → tasks. Device work without a process belongs to its launch's, the rest to the main one.
	 */
	uint32_t process, thread;
	uint32_t device;
	uint32_t name, unit; /* → texts */
};

struct track {
	struct track_key key;
	uint32_t ranges; /* of calls: the track whose spans are their stacks */
	/* Of a counter: a recording holds integers, so fractions need a smaller unit. */
	int wanted_decimals, too_many_decimals;
	bool is_used;
};

struct skip {
	const char *what, *reason;
	int64_t count, line;
};

struct trace {
	struct import *import;
	uint32_t main_process; /* the first that has events, unless the importer knows better */
	int64_t start_ns, end_ns, events;
	bool has_flows;
	/* If set, gives the stack of a call with a link, or 0 to make one of the ranges around it.
	 */
	int64_t (*stack_of)(void *context, uint64_t link);
	void *context;
	int64_t shift_ns; /* what trace_write() added to every time */
	bool uses_device[TRACE_MAX_DEVICES];

	struct pool texts, task_keys, track_keys;
	VEC(struct task) tasks;	  /* from 1 */
	VEC(struct track) tracks; /* from 1 */
	uint32_t recent_tracks[256];
	VEC(struct skip) skips;
	struct sorter halves, wholes;
};

MUST_USE struct err *trace_text(struct trace *trace, const char *text, size_t length,
				uint32_t *text_out);

/* With `process` 0 a process, else a thread of it. 7.0 is the same as 7. */
MUST_USE struct err *trace_task(struct trace *trace, uint32_t process, const char *label,
				size_t length, uint32_t *task_out);

MUST_USE struct err *trace_track(struct trace *trace, struct track_key key, uint32_t *track_out);

/* `args` is as in convert/args.h. A counter's value must be valid, and fit in 64 bits. */
MUST_USE struct err *trace_add(struct trace *trace, const struct event *event, const char *name,
			       const void *args);

/* Makes the trace hold this time and this track, for events that the caller writes afterwards. */
void trace_cover(struct trace *trace, uint32_t track, int64_t start_ns, int64_t end_ns);

/*
 * Counts one event as lost, and gives its tally, or NULL if memory ran out. The texts are static.
 * The caller may set the tally's `line` where its `count` is 1.
 */
struct skip *trace_skip(struct trace *trace, const char *what, const char *reason);

MUST_USE struct err *trace_write(struct trace *trace);
void trace_deinit(struct trace *trace);

/* The steps of trace_write(): from `halves` to `wholes`, and from there to the recording. */
MUST_USE struct err *trace_pair(struct trace *trace);
MUST_USE struct err *trace_sweep(struct trace *trace, int64_t shift_ns);

/* The row of a process, or of the main one. */
int64_t trace_process_row(const struct trace *trace, uint32_t process, int64_t shift_ns);

static inline const char *trace_text_of(const struct trace *trace, uint32_t text)
{
	return text ? pool_get(&trace->texts, text) : NULL;
}

static inline const char *event_name(const struct event *stored)
{
	return (const char *)(stored + 1);
}

static inline const char *event_args(const struct event *stored)
{
	return event_name(stored) + stored->name_length;
}
