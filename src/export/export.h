/*
 * Writes a model's selection in another tool's format. Each format is one file, built on what is
 * shared: the rows of a timeline (rows.h), weighed stacks (weights.h), spans (slices.h), and all of
 * those in order of time (sweep.h). None keeps events in memory.
 */
#pragma once

#include <stdio.h>

#include "export/rows.h"

enum metric {
	METRIC_CPU,
	METRIC_WALL,   /* CPU time, and each thread's time off the CPU */
	METRIC_GPU,    /* device work, on top of the stack that queued it */
	METRIC_RANGES, /* the time in each range, inside those around it */
	METRIC_ANY,    /* none was chosen */
	METRIC_EVENT,  /* a metric of the totals */
	METRIC_COST,   /* a metric of the costs of GPU instructions */
};

/* The words of --metric, up to a NULL. */
extern const char *const export_metrics[];

/* What stacks can be weighed by. */
struct measure {
	enum metric metric;
	uint32_t name; /* → STRINGS */
	bool is_time;  /* in nanoseconds; else a count */
};

struct export;

struct export_format {
	const char *name;
	bool is_binary, has_json;
	bool is_timeline; /* it can hold neither counts nor a recording without times */
	bool needs_path;  /* a library writes it, to `path` in place of `out` */
	bool is_whole;	  /* it holds every table, so there is nothing to choose */
	struct err *(*write)(struct export *export);
};

extern const struct export_format export_folded, export_perfetto, export_chrome, export_pprof,
	export_speedscope, export_firefox, export_callgrind, export_otf2, export_sqlite, export_csv;

/* All of those, up to a NULL. */
extern const struct export_format *const export_formats[];

enum word { WORD_BYTES, WORD_PEER, WORD_CALLS, WORD_CALLER, WORD_FILE, WORD_LINE, WORD_COUNT };

/* Set the first four, and zero the rest. Exporting adds texts, frames and stacks to the model. */
struct export
{
	struct model *model;
	FILE *out;
	const char *path;
	bool as_json; /* for folded stacks */

	const struct export_format *format;
	enum metric metric;	      /* as asked for */
	VEC(struct measure) measures; /* the one asked for; or all, with the main one first */
	uint32_t title; /* → STRINGS: the command, and whether it was simulated or emulated */
	struct rows rows;
	VEC(struct place) callers;  /* by recorded stack: its place in the user's own code */
	uint32_t words[WORD_COUNT]; /* → STRINGS: keys of a slice's arguments */

	struct arena arena;
	VEC(const char *) texts, json_texts;
	bool lacks_memory;
};

/* `event` may be NULL. Fails, with nothing written, if the recording or the format lacks it. */
MUST_USE struct err *export_prepare(struct export *export, const struct export_format *format,
				    enum metric metric, const char *event);
MUST_USE struct err *export_write(struct export *export);
void export_deinit(struct export *export);

/* For formats. These two give an empty text if memory runs out, and export_write() then fails. */

/* A text of the model, with \xNN for whatever is not printable UTF-8. */
const char *export_text(struct export *export, int64_t id);

/* The same as a string of JSON, with its quotes. */
const char *export_json(struct export *export, int64_t id);

/* Adds a text to the model. */
PRINTF_LIKE(2) uint32_t export_name(struct export *export, const char *format, ...);

/* Fails once a write to `out` has. */
MUST_USE struct err *export_check(const struct export *export);

struct decimal {
	char text[24];
};

/* `number` / 10 ^ `decimals`, exactly. */
struct decimal export_decimal(int64_t number, int decimals);
