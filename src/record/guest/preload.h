/* Prepares the environment that loads the agent into the command. */
#pragma once

#include "format/ring.h"
#include "format/ring_program.h"
#include "record/guests.h"

/*
 * Fills in the libraries' paths. If the folder's own path will not do for LD_PRELOAD, it is reached
 * through a descriptor, which the caller keeps open; otherwise `*folder_fd_out` is -1.
 */
MUST_USE struct err *preload_find_libraries(const struct guests_options *options,
					    struct ring_names *names, int *folder_fd_out);

/* Writes a note for whatever will not be measured. The result is one block, for mem_free(). */
MUST_USE struct err *preload_environment(struct writer *writer, const struct ring_control *control,
					 const char *program, char *const *environment,
					 enum program_fit *fit_out, char ***environment_out);
