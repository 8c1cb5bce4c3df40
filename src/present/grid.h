/* A table of the report while it is filled, for the terminal or as JSON. */
#pragma once

#include "present/event_columns.h"
#include "present/parallel/job_tables.h"
#include "present/sheet.h"

/* Rows go to one of the two. */
struct grid {
	const struct summary *summary;
	const struct table_options *options;
	struct sheet sheet;
	bool as_json, lacks_cpu_time;
	json_t *rows;
	struct spreads spreads; /* of a job with several ranks: for each row, else empty */
	struct event_columns columns;
	int64_t *events; /* NULL, or each sampled event's count, row by row */
	size_t shown, left_out;
};

void grid_deinit(struct grid *table);

/* Counts a row, as shown or as left out. */
bool grid_has_room(struct grid *table);

/* Up to a NULL. Titles that start with ">" are of numbers. */
void grid_add_columns(struct grid *table, const char *const *titles);

/* Whether it is of a job with several ranks. */
bool grid_has_spreads(const struct grid *table);

/* Ends a row, given as JSON or just added to the sheet, with its spread if it has one. */
void grid_end_row(struct grid *table, size_t position, json_t *json);
