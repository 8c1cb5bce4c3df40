/*
 * What the kept part of a recording needs of the part that is dropped: facts and notes about what
 * still lives, symbols, each counter's value, clock syncs, losses, and the messages under way.
 * For format/trim.c.
 */
#pragma once

#include "base/map.h"
#include "format/reader.h"
#include "format/trim.h"

struct past {
	struct trim_cut cut;
	struct reader reader;
	size_t old_count;   /* of its chunks, before the cut */
	struct map staying; /* the segments that are open, or have chunks after the cut */
};

/* Whether a chunk is copied as it is. */
bool past_keeps(const struct past *past, const struct chunk *chunk);

/* Writes one segment, from the chunks that are not. */
MUST_USE struct err *heritage_write(struct past *past, struct sink *draft);
