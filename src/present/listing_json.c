/* A listing as JSON. Keys are only ever added; docs/commands.md lists them. */
#include "present/listing.h"

#include "present/event_columns.h"
#include "present/mix.h"

/* Consumes `object`, and gives it back with its events, and with counts in place of times. */
static json_t *with_events(const struct listing *listing, const int64_t *values, json_t *object)
{
	bool fails = listing->events->count &&
		     json_object_set_new(object, "events",
					 event_values_json(listing->events, values)) < 0;
	if (fails || (listing->lead && !event_json_relabel(object)))
		json_decref(TAKE(object));
	return object;
}

static json_t *source_json(const struct listing *listing, uint32_t file, uint32_t line)
{
	const char *text = listing_source(listing, file, line);
	return text && !*text ? json_string("") : text_json(text);
}

static json_t *lines_json(const struct listing *listing)
{
	json_t *array = json_array();
	VEC_FOR(line, &listing->lines)
		json_push(&array,
			  with_events(listing, line->events,
				      json_pack("{so so so sI sI sI}", "file",
						text_json(model_text(listing->model, line->file)),
						"line", json_unless_zero(line->line), "text",
						source_json(listing, line->file, line->line),
						"self_ns", (json_int_t)line->self_ns, "callee_ns",
						(json_int_t)line->callee_ns, "gpu_ns",
						(json_int_t)line->gpu_ns)));
	return array;
}

static json_t *instructions_json(const struct listing *listing)
{
	const struct model *model = listing->model;
	enum isa isa = opcode_isa(model);
	json_t *array = json_array();
	VEC_FOR(at, &listing->instructions) {
		const struct listed_instruction *culprit =
			listing_culprit(listing, at - listing->instructions.items);
		json_push(
			&array,
			with_events(
				listing, at->events,
				json_pack(
					"{sI so so so so so sI sI sI sb so ss}", "address",
					(json_int_t)at->row.address, "mnemonic",
					text_json(model_text(model, at->row.mnemonic)), "operands",
					text_json(model_text(model, at->row.operands)), "file",
					text_json(model_text(model, at->row.file)), "line",
					json_unless_zero(at->row.line), "source",
					source_json(listing, at->row.file, at->row.line), "self_ns",
					(json_int_t)at->self_ns, "callee_ns",
					(json_int_t)at->callee_ns, "gpu_ns", (json_int_t)at->gpu_ns,
					"follows_gap", at->follows_gap, "probable_cause",
					culprit ? json_integer(culprit->row.address) : json_null(),
					"class",
					opcode_class_key(opcode_of(model, isa, &at->row).class))));
	}
	return array;
}

static json_t *loops_json(const struct listing *listing)
{
	const struct listed_instruction *all = listing->instructions.items;
	json_t *array = json_array();
	VEC_FOR(loop, &listing->loops)
		json_push(&array,
			  json_pack("{sI sI si sI}", "first_address",
				    (json_int_t)all[loop->first].row.address, "last_address",
				    (json_int_t)all[loop->last].row.address, "depth",
				    (int)loop->depth, "self_ns", (json_int_t)loop->self_ns));
	for (size_t i = 0; listing->lead && i < json_array_size(array); i++)
		if (!event_json_relabel(json_array_get(array, i)))
			json_decref(TAKE(array));
	return array;
}

json_t *listing_json(const struct listing *listing)
{
	const struct model *model = listing->model;
	const struct function_row *function = model_function(model, listing->routine);
	json_t *hottest =
		listing->instructions.count
			? json_integer(listing->instructions.items[listing->hottest].row.address)
			: json_null();
	json_t *object = json_pack(
		"{sb so so so so sI sI sI so sb so ss so so so so so}", "python",
		!!(function->flags & FUNCTION_PYTHON), "function",
		text_json(model_text(model, function->name)), "module",
		text_json(model_module_path(model, function->module)), "file",
		text_json(model_text(model, function->file)), "line",
		json_unless_zero(function->line), "self_ns", (json_int_t)listing->self_ns,
		"total_ns", (json_int_t)listing->total_ns, "gpu_ns", (json_int_t)listing->gpu_ns,
		"body", text_json(model_function_name(model, listing->body)), "partial",
		listing->is_partial, "hottest_address", hottest, "skid", listing_skid(listing),
		"lines", lines_json(listing), "instructions", instructions_json(listing), "loops",
		loops_json(listing), "instruction_mix", mix_json(&listing->mix), "event",
		text_json(listing->lead ? listing->lead->name : NULL));
	return with_events(listing, listing->self_events, object);
}
