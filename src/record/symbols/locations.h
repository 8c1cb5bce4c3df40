/* Counts samples by function, and writes what each requested address means. */
#pragma once

#include "record/symbols/module.h"

MUST_USE struct err *locations_request(struct lookups *lookups, struct module *module,
				       uint64_t address, bool is_sampled);

/* Writes the rows of some pending addresses of a module that is open or nameless. */
MUST_USE struct err *locations_write_some(struct lookups *lookups, struct module *module);

/* For vec_sort() on `struct addresses`. */
int locations_compare_addresses(const void *left, const void *right);
