/*
 * Counted events as the columns of a page. Simulated loads and stores share a column; JSON keeps
 * them apart. `values` has a count for each event, or is NULL for none.
 */
#pragma once

#include "analysis/events.h"
#include "present/json.h"
#include "present/sheet.h"

enum { EVENT_COLUMNS_MAX = 8 };

struct event_column {
	const char *title;
	const struct event_sum *parts[3]; /* up to a NULL */
	bool is_ratio;			  /* the first part over the second */
};

struct event_columns {
	const struct event_sums *events;
	struct event_column items[EVENT_COLUMNS_MAX];
	size_t count;
};

/* `lead`, which may be NULL, is sure to have a column. */
struct event_columns event_columns_of(const struct model *model, const struct event_sums *events,
				      const struct event_sum *lead);

/* Empty for 0. An estimate starts with "~". */
struct brief event_columns_cell(const struct event_columns *columns, size_t position,
				const int64_t *values);

void event_columns_add_titles(const struct event_columns *columns, struct sheet *sheet);
void event_columns_add_cells(const struct event_columns *columns, struct sheet *sheet,
			     const int64_t *values);

/* An object with each event's name as a key. */
json_t *event_values_json(const struct event_sums *events, const int64_t *values);

/*
 * For an object that was made as if counts were times: moves each "NAME_ns" to "NAME_count", and
 * leaves null. False if memory ran out.
 */
bool event_json_relabel(json_t *object);

/* A count, time or size, as the flags of its event say. */
struct brief event_amount(unsigned flags, int64_t amount);
