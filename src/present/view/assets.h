/* The files of web/, which the build turns into C. */
#pragma once

#include "base/macros.h"

struct asset {
	const char *name;
	const char *text;
};

/* Up to one whose name is NULL. */
extern const struct asset view_assets[];

/* NULL if there is none. */
const struct asset *view_asset(const char *name);
