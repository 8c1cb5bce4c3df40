/* `kernel`'s page: the limit, what to fix, then the evidence. */
#pragma once

#include "analysis/gpu/profile.h"
#include "present/text.h"

/* The commands that it suggests name the recording if `names_file`. */
MUST_USE struct err *kernel_page_print(FILE *out, const struct gpu_profile *profile,
				       bool names_file);

/* Its parts that `annotate` shows too. */
void kernel_print_title(FILE *out, const struct gpu_profile *profile);
void kernel_print_gaps(FILE *out, const struct gpu_profile *profile);
