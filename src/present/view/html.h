/* `report --html`: the viewer's page in one file, with the answers that it needs most. */
#pragma once

#include "analysis/summary.h"

/* Keeps to the model's selection. The timeline shows the whole run. */
MUST_USE struct err *html_save(const struct summary *summary, const char *path);
