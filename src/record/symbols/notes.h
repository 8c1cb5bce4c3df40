/* Says where code with a real share of the samples lacks names, lines or source, and what to do. */
#pragma once

#include "record/symbols/module.h"

/* Call it once, when everything else has been written. */
MUST_USE struct err *notes_write(struct lookups *lookups);
