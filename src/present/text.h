/*
 * Users' text and numbers, made fit to show. Whatever is not printable UTF-8 appears as \xNN, so no
 * name can steer a terminal or break a format. LC_CTYPE must be a UTF-8 locale.
 */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "base/arena.h"

void text_put(FILE *out, const char *text);

/* In terminal columns, as text_put() shows it. */
int text_width(const char *text);

/* Fills exactly `width` columns: pads, or cuts the middle out. */
void text_put_fitted(FILE *out, const char *text, int width);

/* One word of a shell command, quoted if it needs that. */
void text_put_word(FILE *out, const char *text);

/* A copy in `arena` with a space for each tab; "" if memory ran out. */
const char *text_untabbed(struct arena *arena, const char *text);

/* What text_put() shows: `text` itself, or a copy in `arena`; NULL if memory ran out. */
const char *text_printable(struct arena *arena, const char *text);

/* One field of CSV. A text that a spreadsheet would run as a formula gets an apostrophe first. */
void text_put_csv(FILE *out, const char *text);

/* The same text in JSON: only bytes that are not UTF-8 are escaped. Empty or NULL gives null. */
json_t *text_json(const char *text);

/* A short text by value, so that several fit in one printf. */
struct brief {
	char text[40];
};

struct brief text_duration(int64_t ns);		      /* "1.25 s" */
struct brief text_size(int64_t bytes);		      /* "3.20 MB" */
struct brief text_count(int64_t count);		      /* "12,345" */
struct brief text_share(int64_t part, int64_t whole); /* "52.1%" */

static inline const char *text_plural(int64_t count, const char *one, const char *many)
{
	return count == 1 ? one : many;
}

enum ink { INK_PLAIN, INK_BOLD, INK_FAINT, INK_HOT, INK_BAR };

/* The escape that selects an ink; "" unless `out` is a terminal that wants colour. */
const char *text_ink(FILE *out, enum ink ink);

/* The terminal's width; for a file or pipe, a width that cuts only very long names. */
int text_page_width(FILE *out);

/* A bar of fixed width, filled to `share`, from 0 to 1. */
void text_put_bar(FILE *out, double share);
