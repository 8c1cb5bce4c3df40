/* The verdict of `annotate --pipeline`. `cpu` names the model that it comes from. */
#pragma once

#include "analysis/cpu/pipeline.h"
#include "present/json.h"

void pipeline_print(FILE *out, const struct pipeline *pipeline, const struct listing *listing,
		    const char *cpu);

/* NULL if memory ran out. */
json_t *pipeline_json(const struct pipeline *pipeline, const struct listing *listing,
		      const char *cpu);
