/* What OTF2's names and numbers mean in MPI. */
#pragma once

#include "convert/otf2/items.h"
#include "format/schema.h"

/* By a region's name, since not every tracer gives its paradigm. */
bool kinds_is_call(const char *name);

/* The MPI_CLASS_ of a call, for when none of its operations tells. */
const char *kinds_class_of(const char *name);

/* Of a send, a receive or a collective. */
enum operation_kind kinds_operation_of(const struct item *event);
