/* `annotate` for a GPU kernel: its hottest lines, then its source and SASS interleaved. */
#pragma once

#include "analysis/gpu/profile.h"
#include "analysis/listing.h"
#include "present/json.h"

/* Loads only the source text of a profile's code into `source`. Call listing_deinit() after it. */
MUST_USE struct err *kernel_listing_load(struct model *model, const struct gpu_profile *profile,
					 struct listing *source);

/* Unless `shows_all`, a long kernel is shown only around its hottest instructions. */
MUST_USE struct err *kernel_listing_print(FILE *out, const struct gpu_profile *profile,
					  const struct listing *source, bool shows_all);

/* docs/kernels.md lists the keys. NULL if memory ran out. */
json_t *kernel_listing_json(const struct gpu_profile *profile, const struct listing *source);
