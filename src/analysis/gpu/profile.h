/* Everything that a recording tells about one GPU kernel, and what follows from it. */
#pragma once

#include "analysis/gpu/counts.h"
#include "analysis/gpu/roofline.h"

/* What a conclusion rests on, weakest first. */
enum gpu_basis { BASIS_NONE, BASIS_LAUNCH, BASIS_CODE, BASIS_SAMPLES, BASIS_COUNTERS };

enum gpu_limit_kind { LIMIT_UNKNOWN, LIMIT_MEMORY, LIMIT_COMPUTE, LIMIT_LATENCY, LIMIT_LAUNCH };

struct gpu_limit {
	enum gpu_limit_kind kind;
	enum gpu_basis basis;
	const char *text;
};

struct gpu_finding {
	const char *kind;
	const char *title; /* follows the kernel's name: "reads …" */
	const char *advice;
	double gain;   /* an estimate, as a share of the kernel's time; NAN if there is none */
	double weight; /* what findings are ordered by: the gain, or in the emulator a share of
			  counts */
	enum gpu_basis basis;
	struct place place;			   /* its line is 0 without -lineinfo */
	const struct gpu_instruction *instruction; /* NULL if it is about the whole kernel */
};

/* Something that the recording lacks. */
struct gpu_gap {
	const char *subject, *reason, *remedy;
};

struct gpu_profile {
	const struct model *model;
	const struct gpu_kernel *kernel;
	const struct function_row *function;

	int64_t launches, replayed_launches, counted_launches;
	/* Of the launches that were not replayed, unless there are none. */
	int64_t timed_launches, total_ns, min_ns, max_ns;

	/* Of the shape that took most time. */
	struct gpu_device device;
	struct gpu_shape shape;
	struct occupancy occupancy;
	size_t shape_count;
	bool is_opencl; /* then nothing is known but its times and its grid */

	struct gpu_metrics metrics;
	struct gpu_code code;
	struct gpu_lines lines;
	struct gpu_counts counts;
	struct roofline roofline;
	struct gpu_limit limit;
	VEC(struct gpu_finding) findings; /* best first */
	VEC(struct gpu_gap) gaps;
	struct arena arena;
};

/*
 * `profile` starts zeroed, borrows from the model and the kernel, and needs gpu_profile_deinit()
 * after a failure too. It scans the instructions and costs, but no spans.
 */
MUST_USE struct err *gpu_profile_load(struct model *model, const struct gpu_kernel *kernel,
				      struct gpu_profile *profile);
void gpu_profile_deinit(struct gpu_profile *profile);

/* Fewer samples than this say too little about where time goes. */
enum { GPU_ENOUGH_SAMPLES = 200 };

/* About what a kernel takes that does nothing; no change to its code wins this back. */
enum { GPU_LAUNCH_FLOOR_NS = 3000 };

static inline bool gpu_has_samples(const struct gpu_profile *profile)
{
	return profile->code.total.samples >= GPU_ENOUGH_SAMPLES;
}

static inline bool gpu_has_counts(const struct gpu_profile *profile)
{
	return profile->code.total.counts[COUNT_WARPS] > 0;
}

static inline bool gpu_is_timed(const struct gpu_profile *profile, const struct launch_group *group)
{
	return !group->is_replayed || profile->replayed_launches == profile->launches;
}

static inline int64_t gpu_mean_ns(const struct gpu_profile *profile)
{
	return profile->total_ns / MAX(profile->timed_launches, 1);
}

/* Over all launches; 0 if there is no estimate. */
static inline int64_t gpu_gain_ns(const struct gpu_profile *profile,
				  const struct gpu_finding *finding)
{
	return isnan(finding->gain) ? 0 : (int64_t)(finding->gain * (double)profile->total_ns);
}

/* "counters", "samples", "code" or "launch"; NULL for BASIS_NONE. */
const char *gpu_basis_name(enum gpu_basis basis);
