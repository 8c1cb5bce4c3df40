/* What the symbolizer's thread knows about each image, and the state that its parts share. */
#pragma once

#include "base/map.h"
#include "record/symbolizer.h"
#include "record/symbols/source.h"
#include "symbols/download.h"
#include "symbols/symbols.h"

/* A body of code that some stack passed through. */
struct body {
	struct module *module;
	uint64_t address, size_bytes;
	uint64_t samples;
	uint32_t source; /* its file in `struct sources`, or 0 */
	bool is_listed;	 /* as a whole */
	bool is_queued;	 /* in `sampled_bodies` */
	bool lacks_split_file;
	struct addresses unlisted; /* sampled instructions that have no row yet */
};

enum module_state {
	MODULE_NEW,
	MODULE_WAITING, /* for a download, or for the run to prove worth its costly DWARF */
	MODULE_READY,
	MODULE_NAMELESS, /* not a file, or no longer readable */
};

struct module {
	const struct image *image;
	enum module_state state;
	struct symbols *symbols; /* closed when memory is short, and opened again as needed */
	size_t held_bytes, inflated_bytes;
	uint64_t last_use;
	bool uses_dwarf, has_dwarf, has_debug_file;
	int64_t modified_ns;

	struct download *download;
	const struct download_result *downloaded;
	const char *problem, *dwarf_problem;

	struct map addresses;	  /* to what is known of each: see locations.c */
	struct addresses pending; /* not yet located */
	struct map body_numbers;  /* by address: 1 + the index in `bodies` */
	VEC(struct body *) bodies;
	struct map listed; /* addresses that have an instruction row */
	uint64_t samples;
};

struct lookups {
	struct sink *sink;
	struct writer *writer;
	struct symbolizer_options options;
	struct arena arena;
	struct map modules_by_image;
	struct pool module_keys; /* numbers `modules` */
	VEC(struct module *) modules;
	uint64_t uses;
	uint64_t samples;
	bool is_brief;	   /* the run is still too short to be worth costly DWARF */
	bool is_finishing; /* the user is waiting */

	struct pool compilers; /* those already written, each with its module */
	struct sources sources;
	VEC(struct body *) sampled_bodies; /* since the last listing */
	uint64_t whole_rows, neighbour_rows;
	struct symbols_chain chain;
};

MUST_USE struct err *module_get(struct lookups *lookups, const struct image *image,
				struct module **module_out);

/*
 * Decides, once, which debug information the module uses: a function must read the same throughout
 * a recording. Leaves it waiting if that cannot be decided yet.
 */
MUST_USE struct err *module_prepare(struct lookups *lookups, struct module *module);

/* Makes `symbols` of a ready module usable, or the module nameless. */
MUST_USE struct err *module_open(struct lookups *lookups, struct module *module);

/* Consumes a failed lookup by making the module nameless. Passes on only a lack of memory. */
MUST_USE struct err *module_check(struct lookups *lookups, struct module *module, struct err *err);

/* Call it often while using a module. Ends the life of its results, and may close other modules. */
void module_trim(struct lookups *lookups, struct module *module);

/* Gives downloads a short while to end, and stops the rest. */
void modules_end_downloads(struct lookups *lookups);

void modules_deinit(struct lookups *lookups);

/* Writes the compiler as a fact about the module, unless that has been done. */
MUST_USE struct err *module_add_compiler(struct lookups *lookups, struct module *module,
					 const char *compiler, size_t length);

int64_t module_function(struct lookups *lookups, int64_t module_id,
			const struct symbols_function *function);
