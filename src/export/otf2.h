/* What otf2.c, which writes the events, hands to otf2_definitions.c. */
#pragma once

#include <otf2/otf2.h>

#include "export/calltree.h"
#include "export/sweep.h"

struct location {
	uint32_t row, name;
	uint64_t events;
};

struct region {
	uint32_t name, file, line; /* as in the model */
	uint16_t role, paradigm;
};

struct attribute {
	uint32_t key, is_text;
};

struct member {
	uint32_t communicator, rank;
};

/* Each item of a pool is defined under its number less 1. */
struct otf2 {
	struct export *export;
	OTF2_Archive *archive;
	OTF2_AttributeList *list;
	VEC(struct location) locations;
	VEC(uint32_t) counters; /* the location of each metric */
	struct pool strings;	/* of the model's ids */
	struct pool regions, attributes, communicators, members;
	struct calltree tree;
	uint32_t weight_key;
	OTF2_Paradigm device_paradigm;
	int64_t rank_count, end_ns;
	struct err *err; /* the first, be it ours or the library's */
};

/* Keeps a failure in `otf2->err`. */
void otf2_check(struct otf2 *otf2, OTF2_ErrorCode code);

/* The reference of an item of one of the pools. */
uint32_t otf2_reference(struct otf2 *otf2, struct pool *pool, const void *item, size_t size_bytes);

static inline uint32_t otf2_string(struct otf2 *otf2, uint32_t text)
{
	return otf2_reference(otf2, &otf2->strings, &text, sizeof(text));
}

MUST_USE struct err *otf2_write_definitions(struct otf2 *otf2, const uint64_t *rank_locations);
