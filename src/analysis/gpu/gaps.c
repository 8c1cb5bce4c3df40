#include "analysis/gpu/gaps.h"

#define ASK_FOR_SAMPLES "record with --gpu=sample"
#define ASK_FOR_COUNTERS "record with --gpu=counters"

static const struct note_row *find_note(const struct model *model, const char *subject)
{
	int64_t text = model_find_text(model, subject);
	VEC_FOR(note, &model->notes)
		if (text && note->subject == text && note->kind == NOTE_NOT_MEASURED)
			return note;
	return NULL;
}

static struct err *add(struct gpu_profile *profile, const char *subject, const char *reason,
		       const char *remedy)
{
	const struct note_row *note = find_note(profile->model, subject);
	if (note) {
		reason = model_text(profile->model, note->reason);
		remedy = model_text(profile->model, note->remedy);
	}
	return vec_push(&profile->gaps, (struct gpu_gap){ subject, reason, remedy });
}

static struct err *add_lines(struct gpu_profile *profile)
{
	return add(profile, "its source lines", "it was built without line information",
		   "build it with nvcc's -lineinfo");
}

struct err *gaps_list(struct gpu_profile *profile)
{
	const struct gpu_code *code = &profile->code;
	const char *mode = model_fact_text(profile->model, FACT_GPU_MODE);
	bool was_sampled = strcmp(mode, "sample") == 0, was_counted = strcmp(mode, "counters") == 0;

	if (code->is_ptx)
		TRY(add(profile, "times, stalls and throughput", "it ran in the emulator",
			"record it on a GPU with --gpu=counters"));
	if (code->is_ptx && !profile->shape.registers)
		TRY(add(profile, "its registers and occupancy",
			"the program holds no machine code that gives them",
			"build it with nvcc -arch=sm_90"));
	if (code->is_ptx)
		return code->has_lines ? NULL : add_lines(profile);
	if (profile->is_opencl)
		return add(profile, "what happens inside this kernel",
			   "OpenCL gives only its times", "");
	if (!gpu_has_samples(profile) && (was_sampled || code->total.samples))
		TRY(add(profile, GPU_SUBJECT_STALLS, "too few samples fell in this kernel",
			"run it longer or more often"));
	else if (!gpu_has_samples(profile))
		TRY(add(profile, GPU_SUBJECT_STALLS, "they were not asked for", ASK_FOR_SAMPLES));

	bool lacks_counters =
		!profile->metrics.all.count && (profile->launches || !gpu_has_counts(profile));
	if (lacks_counters && was_counted)
		TRY(add(profile, GPU_SUBJECT_COUNTERS, "none of these launches was replayed",
			"choose the kernel with --kernel, or more launches with --launches"));
	else if (lacks_counters)
		TRY(add(profile, GPU_SUBJECT_COUNTERS, "they were not asked for",
			ASK_FOR_COUNTERS));
	else if (!gpu_has_counts(profile))
		TRY(add(profile, GPU_SUBJECT_COUNTS, "none were recorded for this kernel", ""));

	if (profile->metrics.all.count && isnan(profile->roofline.flops))
		TRY(add(profile, "its place on the roofline", "the counters do not hold its FLOPs",
			""));

	bool calls_out = false;
	VEC_FOR(instruction, &code->instructions)
		calls_out |= instruction->op.calls_out;
	if (calls_out)
		TRY(add(profile, "the device functions that it calls",
			"with -G or -rdc, their samples and exact counts are kept apart",
			"`warpline annotate` shows each by its name"));

	if (!code->has_text && (was_sampled || was_counted))
		TRY(add(profile, GPU_SUBJECT_SASS, "this kernel's code was not recorded", ""));
	else if (!code->has_text)
		TRY(add(profile, GPU_SUBJECT_SASS, "a trace does not hold them",
			ASK_FOR_SAMPLES ", which lists them even where sampling is denied"));

	if (code->instructions.count && !code->has_lines)
		TRY(add_lines(profile));
	return NULL;
}
