/* The answer of `warpline whatif`. */
#pragma once

#include "analysis/graph/whatif.h"
#include "present/json.h"

void whatif_print(FILE *out, const struct model *model, const struct wish *wishes, size_t count,
		  const struct prediction *prediction);

json_t *whatif_json(const struct model *model, const struct wish *wishes, size_t count,
		    const struct prediction *prediction);
