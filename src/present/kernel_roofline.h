/* A kernel's place on the roofline, in words and as a small chart. */
#pragma once

#include "analysis/gpu/roofline.h"
#include "present/text.h"

/* Prints nothing without counters. */
void kernel_roofline_print(FILE *out, const struct roofline *roofline);
