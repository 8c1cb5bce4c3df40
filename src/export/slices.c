#include "export/slices.h"

#include "model/waits.h"

#define BETWEEN(first, last) ((2u << (last)) - (1u << (first)))

unsigned slices_of_metric(enum metric metric)
{
	switch (metric) {
	case METRIC_ANY:
		return BETWEEN(SPAN_RANGE, SPAN_TASK);
	case METRIC_WALL:
		return BETWEEN(SPAN_WAIT, SPAN_WAKE) | 1u << SPAN_SYNC;
	case METRIC_GPU:
		return BETWEEN(SPAN_CALL, SPAN_MIGRATION);
	case METRIC_RANGES:
		return 1u << SPAN_RANGE;
	default:
		return 0;
	}
}

const char *slice_category(uint32_t kind)
{
	static const char *const words[SLICE_KINDS] = {
		[SLICE_SAMPLED] = "sample",	[SPAN_RANGE] = "range",
		[SPAN_CALL] = "call",		[SPAN_LAUNCH] = "launch",
		[SPAN_TRANSFER] = "transfer",	[SPAN_ALLOCATION] = "allocation",
		[SPAN_SYNC] = "sync",		[SPAN_KERNEL] = "kernel",
		[SPAN_COPY] = "copy",		[SPAN_MEMSET] = "memset",
		[SPAN_MIGRATION] = "migration", [SPAN_WAIT] = "wait",
		[SPAN_RUNNABLE] = "runnable",	[SPAN_WAKE] = "wake",
		[SPAN_FUNCTION] = "function",	[SPAN_MPI] = "mpi",
		[SPAN_REGION] = "region",	[SPAN_SHARE] = "share",
		[SPAN_TASK] = "task",
	};
	return words[kind];
}

static struct slice slice_of(const struct export *export, const struct span_row *span)
{
	int64_t start_ns = MAX(span->time_ns, 0);
	return (struct slice){ start_ns,
			       MAX(span->time_ns + span->duration_ns, start_ns),
			       span->id,
			       span->bytes,
			       export->rows.of_track.items[span->track],
			       span->kind,
			       span->name,
			       span->stack,
			       span->attributes,
			       span->repeats,
			       span->peer };
}

static struct err *visit_waits(struct export *export,
			       struct err *(*visit)(void *context, const struct slice *),
			       void *context)
{
	struct model *model = export->model;
	uint32_t names[WAIT_CAUSES];
	for (enum cause cause = 0; cause < WAIT_CAUSES; cause++)
		TRY(model_add_text(model, cause_word(cause), &names[cause]));
	AUTO(wait_scan_deinit) struct wait_scan scan = { .model = model };
	for (const struct wait *wait; (wait = wait_scan_next(&scan));) {
		/* A call that waits for the GPU is a slice already. */
		if (wait->is_folded || model_track(model, wait->track)->kind != TRACK_WAITS)
			continue;
		struct span_row span = { wait->start_ns,
					 wait->track,
					 wait->end_ns - wait->start_ns,
					 .kind = SPAN_WAIT,
					 .name = names[wait->cause],
					 .stack = wait->stack,
					 .id = wait->id,
					 .attributes = wait->attributes };
		struct slice slice = slice_of(export, &span);
		TRY(visit(context, &slice));
	}
	return TAKE(scan.rows.err);
}

struct err *slices_visit(struct export *export, unsigned kinds,
			 struct err *(*visit)(void *context, const struct slice *), void *context)
{
	AUTO(scan_deinit) struct scan scan = scan_selected(export->model, TABLE_SPANS);
	scan.track_kinds = kinds == 1u << SPAN_RANGE ? 1 << TRACK_RANGES : 0;
	for (const struct span_row *span; kinds && (span = scan_next(&scan));) {
		if ((uint64_t)span->kind >= SLICE_KINDS || span->kind == SPAN_WAIT ||
		    !(kinds >> span->kind & 1))
			continue;
		struct slice slice = slice_of(export, span);
		TRY(visit(context, &slice));
	}
	TRY(TAKE(scan.err));
	return kinds >> SPAN_WAIT & 1 ? visit_waits(export, visit, context) : NULL;
}

static size_t add_argument(struct argument *arguments, size_t count, struct argument argument)
{
	for (size_t i = 0; i < count; i++)
		if (arguments[i].key == argument.key)
			return count;
	arguments[count] = argument;
	return count + 1;
}

size_t slice_arguments(const struct export *export, const struct slice *slice,
		       struct argument arguments_out[SLICE_MAX_ARGUMENTS])
{
	const struct model *model = export->model;
	const uint32_t *words = export->words;
	const struct place *caller = &export->callers.items[slice->stack];
	size_t count = 0;
	if (slice->bytes)
		arguments_out[count++] = (struct argument){ words[WORD_BYTES], 0, slice->bytes };
	if (slice->peer)
		arguments_out[count++] = (struct argument){ words[WORD_PEER], 0, slice->peer - 1 };
	if (slice->repeats)
		arguments_out[count++] =
			(struct argument){ words[WORD_CALLS], 0, (int64_t)slice->repeats + 1 };
	if (caller->function)
		arguments_out[count++] =
			(struct argument){ words[WORD_CALLER],
					   model_function(model, caller->function)->name, 0 };
	if (caller->file) {
		arguments_out[count++] = (struct argument){ words[WORD_FILE], caller->file, 0 };
		arguments_out[count++] = (struct argument){ words[WORD_LINE], 0, caller->line };
	}
	for (int64_t id = slice->attributes; id && count < SLICE_MAX_ARGUMENTS;) {
		const struct attribute_row *row = model_row(model, TABLE_ATTRIBUTES, id);
		if (row->key)
			count = add_argument(arguments_out, count,
					     (struct argument){ row->key, row->text, row->number });
		id = row->previous;
	}
	return count;
}
