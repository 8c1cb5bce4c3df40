/*
 * Finds the code that the dynamic loader has mapped, without its locks and without a descriptor.
 * Safe in a signal handler, also while other threads load and unload libraries.
 */
#pragma once

#include <link.h>

#include "format/ring.h"
#include "unwind/unwind.h"

/* One executable segment. */
struct loaded_code {
	struct unwind_table
		table; /* first, so that each converts to the other; points into memory */
	uint64_t start, end, bias, file_offset;
	uint64_t header_address, name_address;
	uint64_t fingerprint; /* differs for another file at the same place */
	bool is_agent;
};

/* Call it once, outside any signal handler. */
void loader_init(void);

/* Whether loader_find() has to go through the whole list of libraries, as before glibc 2.35. */
bool loader_is_slow(void);

enum loader_result { LOADER_CODE, LOADER_DATA, LOADER_UNKNOWN };

enum loader_result loader_find(uint64_t address, struct loaded_code *code_out);

/* A copy of the loader's entry for the library at this address. */
bool loader_find_library(uint64_t address, struct link_map *library_out);

/* Before glibc 2.35, costs a few system calls. */
bool loader_still_has(const struct loaded_code *code);

/* Changes whenever a library is loaded or unloaded. Takes a lock: not for signal handlers. */
uint64_t loader_epoch(void);

/* The same without a lock, as far as loader_epoch() and the program's dlclose() have shown. */
uint64_t loader_known_epoch(void);

/* Tells the recorder of every library, also of those that no stack met. Takes a lock. */
void loader_describe_all(struct ring_writer *writer);

/* These send MESSAGE_MAPPING. */
bool loader_describe(const struct loaded_code *code, struct ring_writer *writer);
bool loader_describe_generated(uint64_t start, uint64_t end, struct ring_writer *writer);
