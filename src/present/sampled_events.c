#include "present/sampled_events.h"

#include "format/keys.h"
#include "present/sheet.h"

enum { NAMED_FUNCTIONS = 3 };

static struct err *add_row(struct sheet *sheet, const struct summary *summary,
			   const struct event_sum *event)
{
	AUTO(counts_deinit) struct counts counts = { 0 };
	TRY(counts_make(summary->model, &summary->events, event->name, false, &counts));
	const char *places = "";
	for (size_t i = 0; places && i < MIN(counts.functions.count, NAMED_FUNCTIONS); i++) {
		const struct tally_row *row = &counts.functions.items[i];
		if (row->self_ns > event->all / 100)
			places = arena_printf(&sheet->arena, "%s%s%.40s %s", places, i ? ", " : "",
					      model_function_name(summary->model, row->routine),
					      text_share(row->self_ns, event->all).text);
	}
	if (!places)
		return err_no_memory();
	sheet_cell(sheet, "%s", event->name);
	sheet_cell(sheet, "%s%s", event->flags & EVENT_SCALED ? "~" : "",
		   (event->flags & EVENT_IS_TIME ? text_duration : text_count)(event->all).text);
	sheet_cell(sheet, "%s", places);
	return NULL;
}

struct err *sampled_events_print(FILE *out, const struct summary *summary)
{
	if (summary->counts.lead || !summary->events.count)
		return NULL;
	AUTO(sheet_deinit) struct sheet sheet = { .out = out };
	sheet_column(&sheet, SHEET_TEXT, "Sampled events");
	sheet_column(&sheet, SHEET_NUMBER, "count");
	sheet_column(&sheet, SHEET_TEXT, "mostly in");
	VEC_FOR(event, &summary->events)
		TRY(add_row(&sheet, summary, event));
	fputc('\n', out);
	return sheet_print(&sheet, true);
}

struct err *sampled_events_add_json(const struct summary *summary, json_t *document)
{
	if (summary->counts.lead || !summary->events.count)
		return NULL;
	json_t *events = json_array();
	VEC_FOR(event, &summary->events)
		json_push(&events, json_pack("{so sI so sb sb}", "name", text_json(event->name),
					     "value", (json_int_t)event->all, "unit",
					     text_json(event->flags & EVENT_IS_TIME ? "ns" : NULL),
					     "estimated", (event->flags & EVENT_SCALED) != 0,
					     "precise", (event->flags & EVENT_PRECISE) != 0));
	return json_object_set_new(document, "events", events) < 0 ? err_no_memory() : NULL;
}
