/* Finds the programs in the command line of mpirun, mpiexec or srun. */
#pragma once

#include "base/vec.h"

struct launcher_programs {
	size_t *items; /* a vector of positions among the arguments */
	size_t count, capacity;
};

bool launcher_is_known(const char *command);

/*
 * There is one for each part between colons. There are none if the command is no launcher, or some
 * part has none, as when a file lists them.
 */
MUST_USE struct err *launcher_find_programs(char *const *arguments,
					    struct launcher_programs *programs);

/* As launch_find_program(), but also looks in this folder last, as launchers do. */
MUST_USE struct err *launcher_find_program(const char *name, char **path_out);
