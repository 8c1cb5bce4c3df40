/* The answers of `api/summary` and `api/listing`, from analyses that are already made. */
#pragma once

#include "analysis/gpu/profile.h"
#include "analysis/summary.h"
#include "present/view/view.h"

MUST_USE struct err *view_summary_json(const struct summary *summary, json_t **answer_out);
MUST_USE struct err *view_listing_json(const struct summary *summary, uint32_t routine,
				       json_t **answer_out);
MUST_USE struct err *view_kernel_listing_json(struct model *model,
					      const struct gpu_profile *profile,
					      json_t **answer_out);

/* `width` is in pixels, at most 4,096. */
MUST_USE struct err *view_ranks_json(const struct summary *summary, size_t width,
				     json_t **answer_out);
