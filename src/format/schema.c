#include "format/schema.h"

/* A column sits at its field's position, and the array's size is that of the whole row. */
#define COLUMNS(row) static const struct column row##_columns[sizeof(struct row##_row) / 8]
#define REFERENCE(row, field, table)                                                               \
	[offsetof(struct row##_row, field) / 8] = { #field, TABLE_##table }
#define NUMBER(row, field) REFERENCE(row, field, NONE)

COLUMNS(clock) = {
	REFERENCE(clock, host, STRINGS),
	REFERENCE(clock, name, STRINGS),
};

COLUMNS(process) = {
	REFERENCE(process, clock, CLOCKS), NUMBER(process, pid),	NUMBER(process, start_ns),
	NUMBER(process, exec_count),	   NUMBER(process, parent_pid),
};

COLUMNS(track) = {
	NUMBER(track, kind),
	REFERENCE(track, process, PROCESSES),
	REFERENCE(track, clock, CLOCKS),
	NUMBER(track, tid),
	NUMBER(track, device),
	NUMBER(track, stream),
	REFERENCE(track, name, STRINGS),
	REFERENCE(track, unit, STRINGS),
};

COLUMNS(module) = {
	NUMBER(module, kind),
	REFERENCE(module, path, STRINGS),
	REFERENCE(module, build_id, STRINGS),
	NUMBER(module, size_bytes),
	NUMBER(module, modified_ns),
};

COLUMNS(function) = {
	REFERENCE(function, name, STRINGS),
	REFERENCE(function, symbol, STRINGS),
	REFERENCE(function, module, MODULES),
	REFERENCE(function, file, STRINGS),
	NUMBER(function, line),
	NUMBER(function, address),
	NUMBER(function, size_bytes),
	NUMBER(function, flags),
	REFERENCE(function, compiler, STRINGS),
};

COLUMNS(frame) = {
	REFERENCE(frame, module, MODULES),
	NUMBER(frame, address),
	REFERENCE(frame, function, FUNCTIONS),
	NUMBER(frame, line),
};

COLUMNS(stack) = {
	REFERENCE(stack, parent, STACKS),
	REFERENCE(stack, frame, FRAMES),
};

COLUMNS(attribute) = {
	REFERENCE(attribute, previous, ATTRIBUTES),
	REFERENCE(attribute, key, STRINGS),
	REFERENCE(attribute, text, STRINGS),
	NUMBER(attribute, number),
};

COLUMNS(sample) = {
	NUMBER(sample, time_ns),
	REFERENCE(sample, track, TRACKS),
	REFERENCE(sample, stack, STACKS),
	NUMBER(sample, weight_ns),
};

COLUMNS(span) = {
	NUMBER(span, time_ns),
	REFERENCE(span, track, TRACKS),
	NUMBER(span, duration_ns),
	NUMBER(span, depth),
	NUMBER(span, kind),
	REFERENCE(span, name, STRINGS),
	REFERENCE(span, stack, STACKS),
	NUMBER(span, id),
	NUMBER(span, bytes),
	REFERENCE(span, attributes, ATTRIBUTES),
	REFERENCE(span, function, FUNCTIONS),
	NUMBER(span, cause_ns),
	NUMBER(span, repeats),
	NUMBER(span, peer),
};

COLUMNS(counter) = {
	NUMBER(counter, time_ns),
	REFERENCE(counter, track, TRACKS),
	NUMBER(counter, value),
};

COLUMNS(link) = {
	NUMBER(link, from),
	NUMBER(link, to),
	NUMBER(link, kind),
	NUMBER(link, inferred),
};

COLUMNS(cost) = {
	REFERENCE(cost, frame, FRAMES),
	REFERENCE(cost, metric, STRINGS),
	NUMBER(cost, value),
};

COLUMNS(clock_sync) = {
	REFERENCE(clock_sync, clock, CLOCKS),
	NUMBER(clock_sync, time_ns),
	REFERENCE(clock_sync, reference, CLOCKS),
	NUMBER(clock_sync, reference_ns),
	NUMBER(clock_sync, error_ns),
};

COLUMNS(loss) = {
	REFERENCE(loss, process, PROCESSES),
	REFERENCE(loss, what, STRINGS),
	REFERENCE(loss, reason, STRINGS),
	NUMBER(loss, count),
};

COLUMNS(fact) = {
	REFERENCE(fact, process, PROCESSES), NUMBER(fact, tid),
	REFERENCE(fact, module, MODULES),    REFERENCE(fact, key, STRINGS),
	REFERENCE(fact, text, STRINGS),	     NUMBER(fact, number),
};

COLUMNS(note) = {
	NUMBER(note, kind),
	REFERENCE(note, process, PROCESSES),
	REFERENCE(note, subject, STRINGS),
	REFERENCE(note, reason, STRINGS),
	REFERENCE(note, remedy, STRINGS),
};

COLUMNS(location) = {
	REFERENCE(location, frame, FRAMES),
	NUMBER(location, depth),
	REFERENCE(location, function, FUNCTIONS),
	REFERENCE(location, file, STRINGS),
	NUMBER(location, line),
};

COLUMNS(instruction) = {
	REFERENCE(instruction, function, FUNCTIONS),
	NUMBER(instruction, address),
	NUMBER(instruction, size_bytes),
	REFERENCE(instruction, mnemonic, STRINGS),
	REFERENCE(instruction, operands, STRINGS),
	NUMBER(instruction, flow),
	NUMBER(instruction, distance),
	REFERENCE(instruction, file, STRINGS),
	NUMBER(instruction, line),
};

COLUMNS(source_line) = {
	REFERENCE(source_line, module, MODULES),
	REFERENCE(source_line, file, STRINGS),
	NUMBER(source_line, line),
	REFERENCE(source_line, text, STRINGS),
};

COLUMNS(zoom) = {
	NUMBER(zoom, time_ns),
	REFERENCE(zoom, track, TRACKS),
	NUMBER(zoom, duration_ns),
	NUMBER(zoom, depth),
	NUMBER(zoom, rows),
	NUMBER(zoom, total),
	NUMBER(zoom, peak),
	NUMBER(zoom, kind),
	REFERENCE(zoom, name, STRINGS),
	REFERENCE(zoom, stack, STACKS),
};

COLUMNS(total) = {
	NUMBER(total, time_ns),
	REFERENCE(total, track, TRACKS),
	REFERENCE(total, stack, STACKS),
	REFERENCE(total, metric, STRINGS),
	REFERENCE(total, subject, STRINGS),
	NUMBER(total, value),
};

COLUMNS(operation) = {
	NUMBER(operation, time_ns),
	REFERENCE(operation, track, TRACKS),
	NUMBER(operation, duration_ns),
	REFERENCE(operation, stack, STACKS),
	NUMBER(operation, span),
	NUMBER(operation, begin_ns),
	REFERENCE(operation, begin_stack, STACKS),
	NUMBER(operation, begin_span),
	REFERENCE(operation, name, STRINGS),
	NUMBER(operation, kind),
	NUMBER(operation, communicator),
	NUMBER(operation, peer),
	NUMBER(operation, tag),
	NUMBER(operation, order),
	NUMBER(operation, bytes),
};

COLUMNS(surplus) = {
	NUMBER(surplus, communicator), NUMBER(surplus, sender), NUMBER(surplus, receiver),
	NUMBER(surplus, tag),	       NUMBER(surplus, sends),
};

#define TABLE(name, row) name, row##_columns, COUNT_OF(row##_columns)

static const struct table_schema tables[TABLE_COUNT] = {
	[TABLE_STRINGS] = { "strings", .is_dictionary = true },
	[TABLE_CLOCKS] = { TABLE("clocks", clock), .is_dictionary = true },
	[TABLE_PROCESSES] = { TABLE("processes", process), .is_dictionary = true },
	[TABLE_TRACKS] = { TABLE("tracks", track), .is_dictionary = true },
	[TABLE_MODULES] = { TABLE("modules", module), .is_dictionary = true },
	[TABLE_FUNCTIONS] = { TABLE("functions", function), .is_dictionary = true },
	[TABLE_FRAMES] = { TABLE("frames", frame), .is_dictionary = true },
	[TABLE_STACKS] = { TABLE("stacks", stack), .is_dictionary = true },
	[TABLE_ATTRIBUTES] = { TABLE("attributes", attribute), .is_dictionary = true },
	[TABLE_SAMPLES] = { TABLE("samples", sample), .is_timed = true },
	[TABLE_SPANS] = { TABLE("spans", span), .is_timed = true },
	[TABLE_COUNTERS] = { TABLE("counters", counter), .is_timed = true },
	[TABLE_LINKS] = { TABLE("links", link), .is_timed = false },
	[TABLE_COSTS] = { TABLE("costs", cost), .is_timed = false },
	[TABLE_CLOCK_SYNCS] = { TABLE("clock_syncs", clock_sync), .is_timed = false },
	[TABLE_LOSSES] = { TABLE("losses", loss), .is_timed = false },
	[TABLE_FACTS] = { TABLE("facts", fact), .is_timed = false },
	[TABLE_NOTES] = { TABLE("notes", note), .is_timed = false },
	[TABLE_LOCATIONS] = { TABLE("locations", location), .is_timed = false },
	[TABLE_INSTRUCTIONS] = { TABLE("instructions", instruction), .is_timed = false },
	[TABLE_SOURCE_LINES] = { TABLE("source_lines", source_line), .is_timed = false },
	[TABLE_ZOOM] = { TABLE("zoom", zoom), .is_timed = false },
	[TABLE_TOTALS] = { TABLE("totals", total), .is_timed = true },
	[TABLE_OPERATIONS] = { TABLE("operations", operation), .is_timed = true },
	[TABLE_SURPLUSES] = { TABLE("surpluses", surplus), .is_timed = false },
};

const struct table_schema *schema_of(enum table table)
{
	return &tables[table];
}
