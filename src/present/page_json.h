/* The report as JSON. Keys are only ever added; docs/commands.md lists them. */
#pragma once

#include "present/tables.h"

/* Holds the page's tables, and the one that `options` asks for. */
MUST_USE struct err *page_json(const struct summary *summary, const struct table_options *options,
			       json_t **document_out);
