/* Runs NVIDIA's compute-sanitizer on a real GPU, and reads its reports as defects. */
#pragma once

#include "format/defect.h"
#include "record/recorder.h"

/* Its tools, ending in NULL. Each is one run of the program. */
extern const char *const sanitizer_tools[];

struct sanitizer_result {
	enum recorder_stage stage;
	int status; /* of the first run that failed, as wait4 gives it */
	struct defects defects;
};

/* `tool` is a position in `sanitizer_tools`, or -1 for all. `result` starts zeroed. */
MUST_USE struct err *sanitizer_run(char *const *arguments, int tool,
				   struct sanitizer_result *result);
