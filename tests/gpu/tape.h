/*
 * A tape holds what a real CUPTI told its subscriber, byte for byte: capture.c writes one on a
 * machine with a GPU, and stand_in.c plays it on any other. It is a series of entries, each a
 * `struct tape_entry` and then its payload.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum tape_kind {
	TAPE_VERSION = 1, /* `value` is cuptiGetVersion()'s */
	TAPE_CALL,	  /* a `struct tape_call` */
	TAPE_TEXT,	  /* the text that records point to with the address `value` */
	TAPE_RECORD,	  /* one activity record, as it lay in its buffer */
	TAPE_BUFFER,	  /* delivers the records so far, and `value` dropped ones */
	TAPE_MODULE,	  /* a cubin that was loaded */
	TAPE_CONTEXT,	  /* a context was created */
	TAPE_NODE,	  /* a graph node of the type `value` was created */
	/* Only tests write these. */
	TAPE_ACTION,	/* a word for play_tape.c */
	TAPE_SET_CLOCK, /* CUPTI's clock jumps to this entry's time */
	TAPE_STEAL,	/* from here on, another client gets the records */
};

struct tape_entry {
	uint32_t kind, size_bytes;
	uint64_t time_ns; /* on CUPTI's clock */
	uint64_t value;
};

struct tape_call {
	uint32_t domain, id, site, correlation;
	uint64_t context;
	uint64_t result;
	uint64_t parameters[12];
	uint64_t pointed_to[6]; /* where the first parameter is a pointer that matters */
	char name[64];
};

static inline bool tape_follows_pointer(const char *function)
{
	return strstr(function, "Alloc") || strstr(function, "KernelEx");
}

static inline FILE *tape_open(void)
{
	const char *path = getenv("TAPE");
	return path ? fopen(path, "rbe") : NULL;
}

/* The next entry's payload, which the caller frees; NULL at the end. */
static inline void *tape_read(FILE *tape, struct tape_entry *entry_out)
{
	if (fread(entry_out, sizeof(*entry_out), 1, tape) != 1)
		return NULL;
	void *payload = calloc(entry_out->size_bytes + 1, 1);
	if (!payload || fread(payload, 1, entry_out->size_bytes, tape) != entry_out->size_bytes)
		abort();
	return payload;
}
