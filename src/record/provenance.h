/* Facts about where and how a run was made. */
#pragma once

#include "format/writer.h"

void provenance_write(struct writer *writer, char *const *arguments, char *const *environment);

/* Writes FACT_BUSY_BEFORE_NS or FACT_BUSY_AFTER_NS, if the system tells it. */
void provenance_write_load(struct writer *writer, const char *key);

/* False if the system does not name it. */
bool provenance_cpu_model(size_t size_bytes, char *model_out);
