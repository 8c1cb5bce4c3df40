#include "present/event_columns.h"

#include <string.h>

#include "format/keys.h"

static void add(struct event_columns *columns, struct event_column column)
{
	if (column.parts[0] && columns->count < EVENT_COLUMNS_MAX)
		columns->items[columns->count++] = column;
}

static void add_simulated(struct event_columns *columns, const struct event_sum *lead)
{
	static const struct {
		const char *title, *names[3];
	} groups[] = {
		{ "instructions", { "instructions" } },
		{ "L1d misses", { "L1-dcache-load-misses", "L1-dcache-store-misses" } },
		{ "LLC misses", { "LLC-load-misses", "LLC-store-misses", "LLC-fetch-misses" } },
		{ "branch misses", { "branch-misses" } },
	};
	for (size_t i = 0; i < COUNT_OF(groups); i++) {
		struct event_column column = { .title = groups[i].title };
		for (size_t j = 0; j < COUNT_OF(column.parts) && groups[i].names[j]; j++)
			column.parts[j] = event_sums_find(columns->events, groups[i].names[j]);
		lead = column.parts[0] == lead && !column.parts[1] ? NULL : lead;
		add(columns, column);
	}
	if (lead && lead->by_stack)
		add(columns, (struct event_column){ lead->name, { lead }, false });
}

struct event_columns event_columns_of(const struct model *model, const struct event_sums *events,
				      const struct event_sum *lead)
{
	struct event_columns columns = { .events = events };
	if (model_fact(model, FACT_SIMULATOR)) {
		add_simulated(&columns, lead);
		return columns;
	}
	VEC_FOR(event, events)
		if (event == lead || columns.count < EVENT_COLUMNS_MAX - 2)
			add(&columns, (struct event_column){ event->name, { event }, false });
	const struct event_sum *cycles = event_sums_find(events, "cycles");
	if (cycles)
		add(&columns,
		    (struct event_column){
			    "IPC", { event_sums_find(events, "instructions"), cycles }, true });
	return columns;
}

struct brief event_amount(unsigned flags, int64_t amount)
{
	return flags & EVENT_IS_TIME	? text_duration(amount)
	       : flags & EVENT_IS_BYTES ? text_size(amount)
					: text_count(amount);
}

struct brief event_columns_cell(const struct event_columns *columns, size_t position,
				const int64_t *values)
{
	const struct event_column *column = &columns->items[position];
	int64_t parts[COUNT_OF(column->parts)] = { 0 };
	unsigned flags = 0;
	for (size_t i = 0; values && i < COUNT_OF(parts) && column->parts[i]; i++) {
		parts[i] = values[column->parts[i] - columns->events->items];
		flags |= column->parts[i]->flags;
	}
	struct brief cell = { "" };
	const char *mark = flags & EVENT_SCALED ? "~" : "";
	int64_t sum = parts[0] + parts[1] + parts[2];
	if (column->is_ratio && parts[1])
		snprintf(cell.text, sizeof(cell.text), "%s%.2f", mark,
			 (double)parts[0] / (double)parts[1]);
	else if (!column->is_ratio && sum)
		snprintf(cell.text, sizeof(cell.text), "%s%.30s", mark,
			 event_amount(flags, sum).text);
	return cell;
}

void event_columns_add_titles(const struct event_columns *columns, struct sheet *sheet)
{
	for (size_t i = 0; i < columns->count; i++)
		sheet_column(sheet, SHEET_NUMBER, columns->items[i].title);
}

void event_columns_add_cells(const struct event_columns *columns, struct sheet *sheet,
			     const int64_t *values)
{
	for (size_t i = 0; i < columns->count; i++)
		sheet_brief(sheet, event_columns_cell(columns, i, values));
}

json_t *event_values_json(const struct event_sums *events, const int64_t *values)
{
	json_auto_t *object = json_object();
	for (size_t i = 0; i < events->count; i++) {
		json_auto_t *name = text_json(events->items[i].name);
		const char *key = json_is_string(name) ? json_string_value(name) : "";
		if (json_object_set_new(object, key, json_integer(values ? values[i] : 0)) < 0)
			return NULL;
	}
	return TAKE(object);
}

bool event_json_relabel(json_t *object)
{
	static const char *const keys[][2] = { { "self_ns", "self_count" },
					       { "total_ns", "total_count" },
					       { "callee_ns", "callee_count" },
					       { "omitted_ns", "omitted_count" } };
	for (size_t i = 0; i < COUNT_OF(keys); i++) {
		json_t *value = json_object_get(object, keys[i][0]);
		if (value && (json_object_set(object, keys[i][1], value) < 0 ||
			      json_object_set_new(object, keys[i][0], json_null()) < 0))
			return false;
	}
	return object != NULL;
}
