/*
 * The rows of a timeline: one for each thread, with all of its tracks, and one for each other
 * track. A process keeps its rows across `exec`.
 */
#pragma once

#include "model/model.h"

/* Counters come last, since some formats list them apart. */
enum row_kind { ROW_THREAD, ROW_STREAM, ROW_RANGES, ROW_RUN, ROW_COUNTER };

/* Viewers know one host, so of pids and tids that several hosts share, the later are replaced. */
struct row_process {
	const struct process_info *info; /* its image with a rank, else its last */
	int32_t pid;
	uint32_t name; /* → STRINGS: with its rank, and its host if there are several */
};

struct row {
	enum row_kind kind;
	uint32_t process; /* a position in `processes` */
	int32_t tid;	  /* 0 unless it is a thread's */
	bool is_main;	  /* the first thread of its process */
	uint32_t name;	  /* → STRINGS */
	struct track_row track;
};

struct rows {
	VEC(struct row_process) processes;
	VEC(struct row) list; /* by rank, then as a viewer should show them */
	VEC(uint32_t) of_track, of_thread;
	uint32_t of_run; /* for what belongs to no track */
	int32_t last_made_id;
};

MUST_USE struct err *rows_make(struct model *model, struct rows *rows);
void rows_deinit(struct rows *rows);

/* A pid or tid that Linux never gives, and that no row has. */
static inline int32_t rows_new_id(struct rows *rows)
{
	return ++rows->last_made_id;
}
