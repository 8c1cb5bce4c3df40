/* Which measures a recording has, and which of them an export takes. */
#pragma once

#include "export/export.h"

/* Fills `export->measures` with at least one, or says what the recording or format lacks. */
MUST_USE struct err *measures_choose(struct export *export, enum metric metric, const char *event);
