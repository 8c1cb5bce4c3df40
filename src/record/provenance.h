/* Facts about where and how a run was made. */
#pragma once

#include "format/writer.h"

void provenance_write(struct writer *writer, char *const *arguments, char *const *environment);

/* Whether a recording may hold the value of the variable `entry`, which is NAME=VALUE. */
bool provenance_keeps_value(const char *entry);

/* False if the system does not name it. */
bool provenance_cpu_model(size_t size_bytes, char *model_out);
