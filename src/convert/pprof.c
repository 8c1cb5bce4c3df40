/*
 * pprof's profile.proto. Its samples have values and no times, so they become totals. The parts of
 * the profile are unpacked one at a time: unpacked whole, it would take thirty times its size.
 */
#include <inttypes.h>
#include <pprof.pb-c.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/map.h"
#include "convert/import.h"
#include "convert/named.h"
#include "format/keys.h"

enum {
	MAX_BYTES = 256 << 20,
	MAX_PART_BYTES = 1 << 20,
	MAX_PARTS = 4 << 20, /* of each kind but samples */
	MAX_TYPES = 32,
};

enum field {
	FIELD_SAMPLE_TYPE = 1,
	FIELD_SAMPLE,
	FIELD_MAPPING,
	FIELD_LOCATION,
	FIELD_FUNCTION,
	FIELD_STRING,
	FIELD_TIME_NS = 9,
	FIELD_DURATION_NS,
	FIELD_PERIOD_TYPE,
	FIELD_COMMENT = 13,
	FIELD_DEFAULT_TYPE,
	FIELD_COUNT = 32
};

struct part {
	uint64_t field, number;
	bool has_bytes;
	struct cursor bytes;
};

struct type {
	const char *name;
	unsigned flags;
	int64_t factor, metric, sum;
};

struct pprof {
	struct import *import;
	struct writer *writer; /* is not flushed, so that ids last */
	struct bytes content;
	VEC(struct cursor) strings;
	struct bytes text;
	int64_t numbers[FIELD_COUNT];
	struct type types[MAX_TYPES];
	size_t type_count;
	struct map modules, functions, frames; /* by id; the second gives a place in `sources` */
	VEC(struct function_row) sources;
	int64_t track, unnamed;
};

static void pprof_deinit(struct pprof *pprof)
{
	vec_deinit(&pprof->content);
	vec_deinit(&pprof->strings);
	vec_deinit(&pprof->text);
	vec_deinit(&pprof->sources);
	map_deinit(&pprof->modules);
	map_deinit(&pprof->functions);
	map_deinit(&pprof->frames);
}

/* False at the end, and at what cannot be part of a profile. */
static bool next_part(struct cursor *rest, struct part *part_out)
{
	struct cursor at = *rest;
	uint64_t tag = cursor_uleb(&at);
	struct part part = { tag >> 3, cursor_uleb(&at), .has_bytes = (tag & 7) == 2 };
	part.bytes = cursor_slice(&at, part.has_bytes ? part.number : 0);
	bool needs_bytes = part.field <= FIELD_STRING || part.field == FIELD_PERIOD_TYPE;
	if (at.failed || !part.field || part.field >= FIELD_COUNT ||
	    (!part.has_bytes && (needs_bytes || (tag & 7))))
		return false;
	*rest = at;
	*part_out = part;
	return true;
}

static bool recognises(struct cursor start)
{
	const uint8_t *first = start.at;
	unsigned count = 0;
	for (struct part part; count < 3 && next_part(&start, &part);)
		count++;
	/* Text can pass for a few parts, but it has no small numbers in it. */
	for (const uint8_t *at = first; count == 3 && at < start.at; at++)
		if (*at < '\t')
			return true;
	return false;
}

static struct err *load(struct pprof *pprof)
{
	struct input *input = &pprof->import->input;
	while (cursor_left(&input->piece)) {
		if (pprof->content.count + cursor_left(&input->piece) > MAX_BYTES)
			return err_new(ERR_UNSUPPORTED, "it is a pprof profile of more than %d MiB",
				       MAX_BYTES >> 20);
		TRY(vec_append(&pprof->content, input->piece.at, cursor_left(&input->piece)));
		TRY(input_advance(input));
	}
	struct cursor rest = cursor_over(pprof->content.items, pprof->content.count);
	size_t counts[FIELD_COUNT] = { 0 };
	for (struct part part; next_part(&rest, &part);) {
		if (part.field != FIELD_SAMPLE && ++counts[part.field] > MAX_PARTS)
			return err_new(ERR_UNSUPPORTED,
				       "it has more than %d texts, places or functions", MAX_PARTS);
		if (part.field == FIELD_STRING)
			TRY(vec_push(&pprof->strings, part.bytes));
		else if (!part.has_bytes)
			pprof->numbers[part.field] = (int64_t)part.number;
	}
	if (cursor_left(&rest) || input->is_cut)
		return err_new(ERR_MALFORMED,
			       "it is a pprof profile that is cut short or damaged at byte %zu",
			       pprof->content.count - cursor_left(&rest));
	/* Its packets have the number of pprof's sample types. */
	if (!pprof->strings.count && counts[FIELD_SAMPLE_TYPE] > 2)
		return err_new(ERR_UNSUPPORTED,
			       "it is a protocol buffer without pprof's texts; if it is a Perfetto "
			       "trace, convert it with `traceconv json`");
	return NULL;
}

/* The text lasts until the next call. */
static struct err *find_text(struct pprof *pprof, int64_t position, const char **text_out)
{
	if ((uint64_t)position >= pprof->strings.count)
		return err_new(ERR_MALFORMED, "it names text %" PRId64 ", which the profile lacks",
			       position);
	const struct cursor *text = &pprof->strings.items[position];
	pprof->text.count = 0;
	TRY(vec_append(&pprof->text, text->at, MIN(cursor_left(text), WRITER_MAX_TEXT_BYTES)));
	TRY(vec_push(&pprof->text, 0));
	*text_out = (const char *)pprof->text.items;
	return NULL;
}

static struct err *write_text(struct pprof *pprof, int64_t position, enum name_form form,
			      int64_t *id_out)
{
	const char *text = "";
	TRY(find_text(pprof, position, &text));
	*id_out = named_text(pprof->writer, text, form);
	return NULL;
}

static struct err *take_type(struct pprof *pprof, const void *message)
{
	static const struct {
		const char *unit;
		unsigned flags;
		int64_t factor;
	} units[] = {
		{ "", 0, 1 },
		{ "count", 0, 1 },
		{ "bytes", EVENT_IS_BYTES, 1 },
		{ "nanoseconds", EVENT_IS_TIME, 1 },
		{ "microseconds", EVENT_IS_TIME, NS_PER_US },
		{ "milliseconds", EVENT_IS_TIME, NS_PER_MS },
		{ "seconds", EVENT_IS_TIME, NS_PER_S },
	};
	const Pprof__ValueType *given = message;
	if (pprof->type_count == MAX_TYPES)
		return err_new(ERR_UNSUPPORTED, "samples have more than %d values", MAX_TYPES);
	struct arena *arena = &pprof->import->arena;
	const char *text = "";
	TRY(find_text(pprof, given->type, &text));
	struct type type = { arena_printf(arena, "%.100s", *text ? text : "value"), .factor = 1 };
	TRY(find_text(pprof, given->unit, &text));
	size_t at = 0;
	while (at < COUNT_OF(units) && strcmp(units[at].unit, text) != 0)
		at++;
	if (at < COUNT_OF(units))
		type = (struct type){ type.name, units[at].flags, .factor = units[at].factor };
	else if (type.name && strcmp(type.name, text) != 0)
		type.name = arena_printf(arena, "%s-%.40s", type.name, text);
	for (size_t i = 0; type.name && i < pprof->type_count; i++)
		if (strcmp(pprof->types[i].name, type.name) == 0)
			type.name = arena_printf(arena, "%s-%zu", type.name, pprof->type_count + 1);
	if (!type.name)
		return err_no_memory();
	type.metric = writer_text(pprof->writer, type.name);
	pprof->types[pprof->type_count++] = type;
	return NULL;
}

static struct err *take_mapping(struct pprof *pprof, const void *message)
{
	const Pprof__Mapping *mapping = message;
	struct module_row row = { .kind = MODULE_UNREAD };
	TRY(write_text(pprof, mapping->path, NAME_AS_GIVEN, &row.path));
	TRY(write_text(pprof, mapping->build_id, NAME_AS_GIVEN, &row.build_id));
	return map_put(&pprof->modules, mapping->id,
		       row.path ? writer_intern(pprof->writer, TABLE_MODULES, &row) : 0);
}

static struct err *take_function(struct pprof *pprof, const void *message)
{
	const Pprof__Function *function = message;
	struct function_row row = { .line = (uint32_t)function->start_line };
	TRY(write_text(pprof, function->name ? function->name : function->system_name, NAME_SYMBOL,
		       &row.name));
	TRY(write_text(pprof, function->file, NAME_AS_GIVEN, &row.file));
	TRY(vec_push(&pprof->sources, row));
	return map_put(&pprof->functions, function->id, pprof->sources.count);
}

static struct err *take_location(struct pprof *pprof, const void *message)
{
	const Pprof__Location *location = message;
	struct writer *writer = pprof->writer;
	struct frame_row frame = { .address = (int64_t)location->address };
	frame.module = (int64_t)map_get(&pprof->modules, location->mapping_id);
	AUTO(vec_deinit) VEC(struct location_row) rows = { 0 };
	for (size_t i = location->n_lines; i-- > 0;) {
		const Pprof__Line *line = location->lines[i];
		size_t position = map_get(&pprof->functions, line->function_id);
		if (!position && line->function_id)
			return err_new(ERR_MALFORMED,
				       "it names function %" PRIu64 ", which the profile lacks",
				       line->function_id);
		if (!position || !pprof->sources.items[position - 1].name)
			continue;
		struct function_row function = pprof->sources.items[position - 1];
		function.module = frame.module;
		frame.function = writer_intern(writer, TABLE_FUNCTIONS, &function);
		frame.line = (uint32_t)line->line;
		TRY(vec_push(&rows, (struct location_row){ 0, (int64_t)rows.count, frame.function,
							   function.file, frame.line }));
	}
	pprof->unnamed += !rows.count;
	/* Two chains of inlined calls must not share a frame, even without addresses. */
	if (!frame.address && rows.count > 1)
		frame.address =
			(int64_t)(XXH3_64bits(rows.items, rows.count * sizeof(*rows.items)) >> 1);
	int64_t id = writer_intern(writer, TABLE_FRAMES, &frame);
	VEC_FOR(row, &rows) {
		row->frame = id;
		writer_add(writer, TABLE_LOCATIONS, row);
	}
	return map_put(&pprof->frames, location->id, id);
}

static struct err *take_sample(struct pprof *pprof, const void *message)
{
	const Pprof__Sample *sample = message;
	struct writer *writer = pprof->writer;
	if (sample->n_values != pprof->type_count)
		return err_new(ERR_MALFORMED, "it has %zu values, where the profile names %zu",
			       sample->n_values, pprof->type_count);
	if (sample->n_location_ids > NAMED_MAX_DEPTH)
		return err_new(ERR_UNSUPPORTED, "its stack is more than %d deep", NAMED_MAX_DEPTH);
	struct total_row row = { .track = pprof->track };
	for (size_t i = sample->n_location_ids; i-- > 0;) {
		int64_t frame = (int64_t)map_get(&pprof->frames, sample->location_ids[i]);
		if (!frame && !sink_failed(pprof->import->sink))
			return err_new(ERR_MALFORMED,
				       "it names location %" PRIu64 ", which the profile lacks",
				       sample->location_ids[i]);
		row.stack = writer_stack(writer, row.stack, frame);
	}
	if (!row.stack)
		row.stack = writer_stack(
			writer, 0, writer_intern(writer, TABLE_FRAMES, &(struct frame_row){ 0 }));
	for (size_t i = 0; i < pprof->type_count; i++) {
		struct type *type = &pprof->types[i];
		if (__builtin_mul_overflow(sample->values[i], type->factor, &row.value))
			row.value = INT64_MAX;
		TRY(import_add_up(&type->sum, row.value));
		row.metric = type->metric;
		if (row.value)
			writer_add(writer, TABLE_TOTALS, &row);
	}
	pprof->import->events++;
	return NULL;
}

static struct err *take_all(struct pprof *pprof, enum field field,
			    const ProtobufCMessageDescriptor *kind,
			    struct err *(*take)(struct pprof *, const void *))
{
	struct cursor rest = cursor_over(pprof->content.items, pprof->content.count);
	for (struct part part; next_part(&rest, &part);) {
		if (part.field != field)
			continue;
		size_t size_bytes = cursor_left(&part.bytes);
		ProtobufCMessage *message =
			size_bytes <= MAX_PART_BYTES
				? protobuf_c_message_unpack(kind, NULL, size_bytes, part.bytes.at)
				: NULL;
		struct err *err = message ? take(pprof, message)
					  : err_new(ERR_MALFORMED, "it is damaged, or over %d MiB",
						    MAX_PART_BYTES >> 20);
		protobuf_c_message_free_unpacked(message, NULL);
		if (err)
			return err_wrap(err, "the %s at byte %td", kind->short_name,
					part.bytes.at - pprof->content.items);
	}
	return NULL;
}

/* The first event orders a report. In pprof that is the last, unless the profile names one. */
static struct err *write_events(struct pprof *pprof)
{
	size_t lead = pprof->type_count - 1;
	const char *chosen = "";
	TRY(find_text(pprof, pprof->numbers[FIELD_DEFAULT_TYPE], &chosen));
	for (size_t i = 0; i < pprof->type_count; i++)
		lead = strcmp(pprof->types[i].name, chosen) == 0 ? i : lead;
	TRY(import_event(pprof->writer, pprof->types[lead].name, pprof->types[lead].flags));
	for (size_t i = 0; i < pprof->type_count; i++)
		if (i != lead)
			TRY(import_event(pprof->writer, pprof->types[i].name,
					 pprof->types[i].flags));
	return NULL;
}

static struct err *convert(struct import *import)
{
	struct writer *writer = import->writer;
	AUTO(pprof_deinit) struct pprof pprof = { .import = import, .writer = writer };
	TRY(load(&pprof));
	pprof.track = import_counted_track(import);
	TRY(take_all(&pprof, FIELD_SAMPLE_TYPE, &pprof__value_type__descriptor, take_type));
	if (!pprof.type_count)
		return err_new(ERR_MALFORMED, "it is a protocol buffer, but has no sample types "
					      "as a pprof profile does");
	TRY(write_events(&pprof));
	TRY(take_all(&pprof, FIELD_MAPPING, &pprof__mapping__descriptor, take_mapping));
	TRY(take_all(&pprof, FIELD_FUNCTION, &pprof__function__descriptor, take_function));
	TRY(take_all(&pprof, FIELD_LOCATION, &pprof__location__descriptor, take_location));
	TRY(take_all(&pprof, FIELD_SAMPLE, &pprof__sample__descriptor, take_sample));
	if (pprof.numbers[FIELD_TIME_NS] > 0)
		writer_fact(writer, 0, FACT_DATE_NS, NULL, pprof.numbers[FIELD_TIME_NS]);
	if (pprof.numbers[FIELD_DURATION_NS] > 0)
		writer_fact(writer, 0, FACT_IMPORT_HEADER "duration_ns", NULL,
			    pprof.numbers[FIELD_DURATION_NS]);
	writer_note(writer, NOTE_NOT_MEASURED, 0, "when, and on which thread",
		    "a pprof profile has only sums", NULL);
	if (pprof.unnamed)
		import_note(import, NOTE_NOT_MEASURED, "some function names",
			    "%" PRId64
			    " addresses have none; `pprof -proto PROGRAM FILE` adds them",
			    pprof.unnamed);
	return NULL;
}

const struct import_format import_pprof = { "pprof", recognises, convert };
