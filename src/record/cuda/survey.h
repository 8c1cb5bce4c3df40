/* What a recording learns about GPUs across its processes, and the work left for its end. */
#pragma once

#include "format/gpu_request.h"
#include "record/cuda/code.h"

/* A zeroed struct, with the first three fields set, is empty. */
struct survey {
	struct run *run;
	const struct gpu_request *request;
	bool without_source;

	struct sensors *sensors;
	bool has_no_sensors;
	VEC(struct code) codes; /* of processes that have ended */
	bool has_match;		/* a kernel matched the request's pattern */
	struct pool kernel_names;
};

/* Starts NVML, which takes a while. With a `uuid`, also reads that GPU from now on. */
void survey_watch(struct survey *survey, uint32_t number, const char *uuid);

/* Takes over the code of a process that has ended, and leaves a zeroed struct. */
void survey_keep(struct survey *survey, struct code *code);

/*
 * Writes what is left, once every guest is closed, and frees the rest. Gives an error of the kind
 * ERR_NOT_FOUND, which is also noted in the recording, if the pattern matched no kernel.
 */
MUST_USE struct err *survey_finish(struct survey *survey);
