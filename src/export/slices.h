/* The selection's spans as other tools want them, with each instant of a wait shown once. */
#pragma once

#include "export/export.h"

/* Beside enum span_kind: a function for as long as it stays in a thread's samples. */
enum { SLICE_SAMPLED = 0, SLICE_KINDS = SPAN_TASK + 1 };

struct slice {
	int64_t start_ns, end_ns; /* never negative, and in this order */
	int64_t id, bytes;
	uint32_t row, kind, name, stack, attributes;
	uint32_t repeats, peer; /* as in struct span_row */
};

/* A bit for each enum span_kind that a timeline shows under --metric. */
unsigned slices_of_metric(enum metric metric);

/* Passes those of the given kinds, in no order. Folded waits have no times, and are left out. */
MUST_USE struct err *slices_visit(struct export *export, unsigned kinds,
				  struct err *(*visit)(void *context, const struct slice *),
				  void *context);

const char *slice_category(uint32_t kind);

/* A value is `text` if that is not 0, else `number`. */
struct argument {
	uint32_t key, text; /* → STRINGS */
	int64_t number;
};

enum { SLICE_MAX_ARGUMENTS = 256 };

/* Its bytes, its caller, its attributes and so on, each key once. Returns how many. */
size_t slice_arguments(const struct export *export, const struct slice *slice,
		       struct argument arguments_out[SLICE_MAX_ARGUMENTS]);
