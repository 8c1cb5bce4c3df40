/* What the page, the tables and their JSON say about waits, I/O and memory. */
#pragma once

#include "present/grid.h"

/* For BY_WAIT, BY_FILE and BY_HEAP. Fails with ERR_NOT_FOUND if that was not recorded. */
MUST_USE struct err *waits_fill_table(struct grid *table);

/* What the table of files or allocations lacks, if anything. */
void waits_print_gaps(FILE *out, const struct summary *summary, enum grouping by);

/* The last columns of a thread's row: runnable, blocked, and mostly for what. */
void waits_thread_cells(struct sheet *sheet, const struct summary *summary,
			const struct thread_use *use);
/* Consumes the row, and gives it back with those added. */
json_t *waits_thread_json(json_t *row, const struct summary *summary, const struct thread_use *use);

/* The lines under "Waiting" in the split. */
void waits_print_stalls(FILE *out, const struct summary *summary);

/* The line about memory, cores, I/O and energy. */
void waits_print_resources(FILE *out, const struct summary *summary);

/* The tables that matter in this recording. */
MUST_USE struct err *waits_print_sections(FILE *out, const struct summary *summary, size_t limit);

/* Adds "waiting" and "resources" to the report. */
MUST_USE struct err *waits_add_json(json_t *document, const struct summary *summary);
