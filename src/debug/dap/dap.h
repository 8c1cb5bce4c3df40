/* The Debug Adapter Protocol, over one session. */
#pragma once

#include "base/err.h"

struct dap_options {
	int in_fd, out_fd;
	char *const *
		source_maps; /* THERE=HERE: the debugger's path, and the editor's; ends with NULL */
	bool sends_sources;  /* the editor cannot open the files that no map covers */
	const char *library_folder;
};

/* Serves until the editor disconnects or its stream ends, and leaves no process behind. */
MUST_USE struct err *dap_serve(const struct dap_options *options);
