/* Names what holds a kernel back, from the best evidence that the recording has. */
#pragma once

#include "analysis/gpu/profile.h"

/* Sets `limit`, from the profile's launches, metrics and code. */
MUST_USE struct err *limit_name(struct gpu_profile *profile);
