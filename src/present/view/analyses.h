/* The answers of `api/summary` and `api/listing`, from a summary that is already made. */
#pragma once

#include "analysis/summary.h"
#include "present/view/view.h"

MUST_USE struct err *view_summary_json(const struct summary *summary, json_t **answer_out);
MUST_USE struct err *view_listing_json(const struct summary *summary, uint32_t routine,
				       json_t **answer_out);
