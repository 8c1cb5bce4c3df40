/* Whether a function is the one that a user's name means. */
#pragma once

#include "model/model.h"

enum name_match { NO_MATCH, LOOSE_MATCH, EXACT_MATCH };

/* A loose match leaves out scopes or template arguments. */
enum name_match lookup_match(const struct model *model, uint32_t routine, const char *typed);
