/* Says what a kernel's profile lacks, why, and how to get it. */
#pragma once

#include "analysis/gpu/profile.h"

/* Fills `gaps`. The recorder's own note on a subject comes before any guess. */
MUST_USE struct err *gaps_list(struct gpu_profile *profile);
