/* Joins each begin with its end, so that spans that start together can be nested by their length.
 */
#include <inttypes.h>

#include "base/mem.h"
#include "convert/args.h"
#include "convert/trace.h"

/* How far below the latest begin an end looks for its name. */
enum { MAX_NAME_SEARCH = 64 };

struct held {
	struct held *outer;
	struct event event; /* and its texts */
};

struct pairing {
	struct trace *trace;
	struct map open; /* by group or track: the latest begin */
	/* Ends of the present time whose begin may yet come, at this same time. */
	VEC(struct held *) early_ends;
	size_t held_bytes;
	struct bytes args;
};

static size_t size_of(const struct event *event)
{
	return sizeof(struct held) + event->name_length + event->args_bytes;
}

static uint64_t key_of(const struct event *event)
{
	return event->group ? event->group : event->track;
}

static struct err *hold(struct pairing *pairing, const struct event *event)
{
	if ((pairing->held_bytes += size_of(event)) > TRACE_MAX_OPEN_BYTES)
		return err_new(
			ERR_UNSUPPORTED,
			"more than %d MiB of its events have begun and not ended at one time",
			TRACE_MAX_OPEN_BYTES >> 20);
	struct held *held = mem_alloc(1, size_of(event));
	if (!held)
		return err_no_memory();
	memcpy(&held->event, event, size_of(event) - offsetof(struct held, event));
	held->outer = map_get_pointer(&pairing->open, key_of(event));
	struct err *err = event->type == EVENT_END
				  ? vec_push(&pairing->early_ends, held)
				  : map_put_pointer(&pairing->open, key_of(event), held);
	if (err)
		mem_free(held);
	return err;
}

static void release(struct pairing *pairing, struct held *held)
{
	pairing->held_bytes -= size_of(&held->event);
	mem_free(held);
}

static struct err *add_span(struct pairing *pairing, const struct event *begin, int64_t end_ns,
			    struct cursor more_args)
{
	pairing->args.count = 0;
	TRY(vec_append(&pairing->args, event_args(begin), begin->args_bytes));
	for (struct arg arg; args_next(&more_args, &arg);)
		TRY(args_add(&pairing->args, &arg));
	struct event span = *begin;
	span.type = EVENT_SPAN;
	span.duration_ns = end_ns - begin->time_ns;
	span.args_bytes = pairing->args.count;
	return trace_add(pairing->trace, &span, event_name(begin), pairing->args.items);
}

static bool has_name_of(const struct event *begin, const struct event *end)
{
	return !end->name_length ||
	       (begin->name_length == end->name_length &&
		memcmp(event_name(begin), event_name(end), end->name_length) == 0);
}

static struct err *take_end(struct pairing *pairing, const struct event *end, bool can_wait)
{
	struct held *latest = map_get_pointer(&pairing->open, key_of(end)), **at = &latest;
	for (int i = 0; *at && i < MAX_NAME_SEARCH && !has_name_of(&(*at)->event, end); i++)
		at = &(*at)->outer;
	if (!*at || !has_name_of(&(*at)->event, end)) {
		if (can_wait)
			return hold(pairing, end);
		at = &latest;
	}
	struct held *begin = *at;
	if (!begin)
		return trace_skip(pairing->trace, "ends of ranges", "the trace lacks their begins")
			       ? NULL
			       : err_no_memory();
	*at = begin->outer;
	struct err *err = map_put_pointer(&pairing->open, key_of(end), latest);
	if (!err)
		err = add_span(pairing, &begin->event, end->time_ns,
			       cursor_over(event_args(end), end->args_bytes));
	release(pairing, begin);
	return err;
}

static struct err *take_early_ends(struct pairing *pairing)
{
	struct err *err = NULL;
	VEC_FOR(end, &pairing->early_ends) {
		if (!err)
			err = take_end(pairing, &(*end)->event, false);
		release(pairing, *end);
	}
	pairing->early_ends.count = 0;
	return err;
}

static struct held *reverse(struct held *held)
{
	struct held *reversed = NULL;
	while (held) {
		struct held *outer = held->outer;
		held->outer = reversed;
		reversed = held;
		held = outer;
	}
	return reversed;
}

/* Frees the begins that are left, and unless `err` is set, lets them last to the end. */
static struct err *take_unended(struct pairing *pairing, struct err *err)
{
	static const char mark[] = "unfinished\0n1";
	int64_t count = 0;
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&pairing->open, &position));) {
		struct held *next = reverse((struct held *)(uintptr_t)entry->value);
		for (struct held *held; (held = next); count++) {
			next = held->outer;
			if (!err)
				err = add_span(pairing, &held->event, pairing->trace->end_ns,
					       cursor_over(mark, sizeof(mark)));
			release(pairing, held);
		}
	}
	if (count)
		import_note(pairing->trace->import, NOTE_NOT_MEASURED, "the ends of some ranges",
			    "the trace lacks %" PRId64 ", so those ranges last as long as it does",
			    count);
	return err;
}

static struct err *pair_all(struct pairing *pairing)
{
	for (int64_t now_ns = 0;;) {
		const void *record = NULL;
		TRY(sorter_next(&pairing->trace->halves, &record));
		const struct event *event = record;
		if (!event)
			return NULL;
		if (event->time_ns != now_ns)
			TRY(take_early_ends(pairing));
		now_ns = event->time_ns;
		TRY(event->type == EVENT_END ? take_end(pairing, event, true)
					     : hold(pairing, event));
	}
}

struct err *trace_pair(struct trace *trace)
{
	struct pairing pairing = { .trace = trace };
	struct err *err = pair_all(&pairing);
	err_keep_first(&err, take_early_ends(&pairing));
	err = take_unended(&pairing, err);
	map_deinit(&pairing.open);
	vec_deinit(&pairing.early_ends);
	vec_deinit(&pairing.args);
	return err;
}
