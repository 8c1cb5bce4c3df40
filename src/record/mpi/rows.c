#include "record/mpi/rows.h"

#include <inttypes.h>
#include <stdio.h>

#include "format/mpi_keys.h"
#include "format/wait_keys.h"

#define AS_NAME(name, class, shape, arguments) "MPI_" #name,
static const char *const names[] = { MPI_CALLS(AS_NAME) };

#define CLASS_WORDS(class)                                                                         \
	[CLASS_##class] = { MPI_CLASS_##class,                                                     \
			    { TOTAL_MPI_CALLS MPI_CLASS_##class,                                   \
			      TOTAL_MPI_TIME_NS MPI_CLASS_##class,                                 \
			      TOTAL_MPI_BYTES MPI_CLASS_##class } }

static const struct {
	const char *word, *metrics[3];
} classes[CLASSES] = {
	CLASS_WORDS(POINT), CLASS_WORDS(COLLECTIVE), CLASS_WORDS(ONE_SIDED),
	CLASS_WORDS(FILE),  CLASS_WORDS(SETUP),
};

enum metric { SENT_MESSAGES, SENT_BYTES, SIZE_MESSAGES, SIZE_BYTES, READ_BYTES, WRITTEN_BYTES };

static const char *const other_metrics[] = {
	TOTAL_MPI_SENT_MESSAGES, TOTAL_MPI_SENT_BYTES, TOTAL_MPI_SIZE_MESSAGES,
	TOTAL_MPI_SIZE_BYTES,	 TOTAL_MPI_READ_BYTES, TOTAL_MPI_WRITTEN_BYTES,
};

static int64_t cached_text(struct mpi_rows *rows, int64_t *id, const char *text)
{
	if (!writer_is_current(rows->run->writer, *id))
		*id = writer_text(rows->run->writer, text);
	return *id;
}

static int64_t name_of(struct mpi_rows *rows, const struct mpi_call *call)
{
	return cached_text(rows, &rows->names[call->head.function], names[call->head.function]);
}

static int64_t track_of(struct mpi_rows *rows, const struct mpi_call *call)
{
	struct writer *writer = rows->run->writer;
	if (rows->tid != call->tid || !writer_is_current(writer, rows->track)) {
		struct track_row row = { .kind = TRACK_CALLS,
					 .tid = rows->tid = call->tid,
					 .name = writer_text(writer, MPI_TRACK) };
		rows->track = run_track(rows->run, rows->process, row);
	}
	return rows->track;
}

static int64_t numeral(struct mpi_rows *rows, int64_t number)
{
	int64_t id = (int64_t)map_get(&rows->numerals, number);
	if (!writer_is_current(rows->run->writer, id)) {
		char text[24];
		snprintf(text, sizeof(text), "%" PRId64, number);
		id = writer_text(rows->run->writer, text);
		run_check(rows->run, map_put(&rows->numerals, number, id));
	}
	return id;
}

static void summarise_call(struct mpi_rows *rows, const struct mpi_call *call)
{
	const struct message_mpi_call *head = &call->head;
	const int64_t values[] = { head->repeats + INT64_C(1), head->end_ns - head->start_ns,
				   call->bytes };
	struct total_row row = { head->end_ns, track_of(rows, call), call->stack,
				 .subject = name_of(rows, call) };
	for (size_t i = 0; i < COUNT_OF(values); i++) {
		row.metric = cached_text(rows, &rows->call_metrics[head->class][i],
					 classes[head->class].metrics[i]);
		if ((row.value = values[i]))
			writer_add(rows->run->writer, TABLE_TOTALS, &row);
	}
}

void mpi_rows_call(struct mpi_rows *rows, const struct mpi_call *call)
{
	if (rows->run->is_summary) {
		summarise_call(rows, call);
		return;
	}
	struct writer *writer = rows->run->writer;
	int64_t *attributes = &rows->attributes[call->head.class];
	if (!writer_is_current(writer, *attributes))
		*attributes = writer_attribute_text(writer, 0, ATTRIBUTE_MPI_CLASS,
						    classes[call->head.class].word);
	struct span_row span = {
		.time_ns = call->head.start_ns,
		.track = track_of(rows, call),
		.duration_ns = call->head.end_ns - call->head.start_ns,
		.kind = SPAN_MPI,
		.name = name_of(rows, call),
		.stack = call->stack,
		.id = call->id,
		.bytes = call->bytes,
		.attributes = *attributes,
		.repeats = call->head.repeats,
		.peer = call->head.peer + INT64_C(1),
	};
	if (call->is_unfinished)
		span.attributes =
			writer_attribute_number(writer, span.attributes, ATTRIBUTE_UNFINISHED, 1);
	writer_add(writer, TABLE_SPANS, &span);
}

static void add_total(struct mpi_rows *rows, const struct mpi_call *call, enum metric metric,
		      int64_t subject, int64_t value)
{
	struct total_row row = {
		.time_ns = call->head.end_ns,
		.track = track_of(rows, call),
		.metric = cached_text(rows, &rows->other_metrics[metric], other_metrics[metric]),
		.subject = subject,
		.value = value,
	};
	writer_add(rows->run->writer, TABLE_TOTALS, &row);
}

static void summarise_operation(struct mpi_rows *rows, const struct message_mpi_part *part,
				const struct mpi_call *call)
{
	if (part->kind == OPERATION_READ || part->kind == OPERATION_WRITE)
		add_total(rows, call, part->kind == OPERATION_READ ? READ_BYTES : WRITTEN_BYTES, 0,
			  part->bytes);
	if (part->kind != OPERATION_SEND)
		return;
	int64_t size =
		numeral(rows, part->bytes ? INT64_C(1) << (63 - __builtin_clzll(part->bytes)) : 0);
	add_total(rows, call, SIZE_MESSAGES, size, 1);
	add_total(rows, call, SIZE_BYTES, size, part->bytes);
	if (part->peer >= 0) {
		int64_t peer = numeral(rows, part->peer);
		add_total(rows, call, SENT_MESSAGES, peer, 1);
		add_total(rows, call, SENT_BYTES, peer, part->bytes);
	}
}

void mpi_rows_operation(struct mpi_rows *rows, const struct message_mpi_part *part,
			const struct mpi_call *beginning, const struct mpi_call *ending)
{
	if (rows->run->is_summary) {
		summarise_operation(rows, part, beginning);
		return;
	}
	const struct mpi_call *last = ending ? ending : beginning;
	struct operation_row row = {
		.time_ns = last->head.start_ns,
		.track = track_of(rows, last),
		.duration_ns = ending ? ending->head.end_ns - ending->head.start_ns : 0,
		.stack = last->stack,
		.span = ending ? ending->id : 0,
		.begin_ns = beginning->head.start_ns,
		.begin_stack = beginning->stack,
		.begin_span = beginning->id,
		.name = name_of(rows, beginning),
		.kind = part->kind,
		.communicator = part->communicator,
		.peer = part->peer,
		.tag = part->tag,
		.order = part->order,
		.bytes = part->bytes,
	};
	if (ending == beginning)
		row.begin_ns = row.begin_stack = row.begin_span = 0;
	writer_add(rows->run->writer, TABLE_OPERATIONS, &row);
}

void mpi_rows_deinit(struct mpi_rows *rows)
{
	map_deinit(&rows->numerals);
}
