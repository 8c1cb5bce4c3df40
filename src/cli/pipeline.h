/* `annotate --pipeline`: runs llvm-mca on a listing's hot loop. */
#pragma once

#include "analysis/listing.h"

/* Prints the listing and the verdict. An empty `cpu` stands for the one that made the recording. */
MUST_USE struct err *pipeline_annotate(const struct listing *listing, const char *cpu,
				       bool shows_all, bool as_json);
