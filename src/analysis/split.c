#include "analysis/split.h"

#include "analysis/gpu/launches.h"
#include "analysis/kernels.h"
#include "format/keys.h"
#include "model/scan.h"

/* When each activity was under way. */
struct covers {
	struct intervals sets[ACTIVITY_COUNT];
	int64_t sampled_ns[ACTIVITY_COUNT];
};

static void covers_deinit(struct covers *covers)
{
	for (int i = 0; i < ACTIVITY_COUNT; i++)
		vec_deinit(&covers->sets[i]);
}

enum activity split_activity_of(const struct stack_traits *stack)
{
	if (stack->is_in_gpu_driver)
		return ACTIVITY_DRIVER;
	if (stack->is_not_sampled)
		return ACTIVITY_NOT_SAMPLED;
	return stack->is_in_kernel ? ACTIVITY_SYSTEM : ACTIVITY_COMPUTE;
}

static struct err *cover_spans(struct model *model, struct work_summer *work, struct covers *covers,
			       struct interval *gpu_use)
{
	bool has_replays = gpu_has_replays(model);
	AUTO(scan_deinit) struct scan scan = scan_process(model, TABLE_SPANS);
	scan.track_kinds = 1 << TRACK_CALLS | 1 << TRACK_STREAM;
	for (const struct span_row *span; (span = scan_next(&scan));) {
		int64_t end_ns = span->time_ns + span->duration_ns;
		if (span_is_runtime_call(span->kind))
			TRY(intervals_add(&covers->sets[ACTIVITY_DRIVER], span->time_ns, end_ns));
		if (!span_is_on_device(span->kind))
			continue;
		if (work && scan_selects_span(model, span))
			TRY(work_summer_add(work, span));
		if (has_replays && span->cause_ns && gpu_was_replayed(model, span->attributes))
			TRY(intervals_add(&covers->sets[ACTIVITY_REPLAYS], span->cause_ns,
					  span->time_ns));
		enum activity activity =
			span->kind == SPAN_KERNEL ? ACTIVITY_KERNELS : ACTIVITY_COPIES;
		TRY(intervals_add(&covers->sets[activity], span->time_ns, end_ns));
		gpu_use->start_ns =
			gpu_use->end_ns ? MIN(gpu_use->start_ns, span->time_ns) : span->time_ns;
		gpu_use->end_ns = MAX(gpu_use->end_ns, end_ns);
	}
	return TAKE(scan.err);
}

static struct err *cover_samples(struct model *model, const struct stack_traits *traits,
				 const struct intervals *within, struct covers *covers,
				 int64_t *cpu_ns)
{
	AUTO(scan_deinit) struct scan scan = scan_process(model, TABLE_SAMPLES);
	for (const struct sample_row *sample; (sample = scan_next(&scan));) {
		if (traits[sample->stack].is_spinning)
			continue;
		enum activity activity = split_activity_of(&traits[sample->stack]);
		int64_t start_ns = sample->time_ns - sample->weight_ns;
		TRY(intervals_add(&covers->sets[activity], start_ns, sample->time_ns));
		covers->sampled_ns[activity] += sample->weight_ns;
		cpu_ns[activity] += intervals_overlap_ns(within, start_ns, sample->time_ns);
	}
	return TAKE(scan.err);
}

/*
 * A sample's time is placed just before it, although its thread may have been off the CPU for part
 * of that. Samples then seem to overlap more than the threads did, and the gaps that this leaves
 * are not waiting. They go back to each activity that has more CPU time than could have fitted.
 */
static void return_gaps(const struct model *model, const int64_t *cpu_ns, struct split *split)
{
	int64_t cpus = model_fact_number(model, FACT_CPU_COUNT),
		threads = (int64_t)model->threads.count;
	int64_t at_once = MAX(cpus ? MIN(cpus, threads) : threads, 1);
	for (int i = ACTIVITY_DRIVER; i < ACTIVITY_WAITING; i++) {
		int64_t missing_ns = MIN(cpu_ns[i] / at_once - split->parts_ns[i],
					 split->parts_ns[ACTIVITY_WAITING]);
		split->gaps_ns[i] = MAX(missing_ns, 0);
		split->parts_ns[i] += split->gaps_ns[i];
		split->parts_ns[ACTIVITY_WAITING] -= split->gaps_ns[i];
	}
}

static struct err *take_part(struct intervals *rest, struct intervals *cover, int64_t *part_ns)
{
	intervals_settle(cover);
	*part_ns = intervals_common_ns(cover, rest);
	TRY(intervals_subtract(rest, cover));
	vec_deinit(cover);
	return NULL;
}

/* A process does not wait before its birth or after its end. */
static struct err *keep_to_lifetime(const struct model *model, struct intervals *time)
{
	struct interval outside[] = { { INT64_MIN, INT64_MAX }, { INT64_MIN, INT64_MAX } };
	VEC_FOR(process, &model->processes) {
		if (!model_selects(model, process))
			continue;
		outside[0].end_ns = MIN(outside[0].end_ns, process->start_ns);
		outside[1].start_ns = MAX(outside[1].start_ns, process->end_ns);
	}
	return intervals_subtract(time, &(struct intervals){ outside, 2, 2 });
}

struct err *split_make(struct model *model, const struct stack_traits *traits,
		       const struct intervals *within, struct work_summer *work,
		       struct split *split)
{
	AUTO(covers_deinit) struct covers covers = { 0 };
	AUTO(vec_deinit) struct intervals rest = { 0 };
	*split = (struct split){ 0 };
	TRY(cover_spans(model, work, &covers, &split->gpu_use));
	TRY(vec_append(&split->gpu_idle, within->items, within->count));
	if (model->pid)
		TRY(keep_to_lifetime(model, &split->gpu_idle));
	split->wall_ns = intervals_total_ns(&split->gpu_idle);
	for (int i = ACTIVITY_KERNELS; i < ACTIVITY_DRIVER; i++)
		TRY(take_part(&split->gpu_idle, &covers.sets[i], &split->parts_ns[i]));

	int64_t calls_ns = 0, cpu_ns[ACTIVITY_COUNT] = { 0 };
	TRY(vec_append(&rest, split->gpu_idle.items, split->gpu_idle.count));
	TRY(take_part(&rest, &covers.sets[ACTIVITY_DRIVER], &calls_ns));
	TRY(cover_samples(model, traits, &rest, &covers, cpu_ns));
	for (int i = ACTIVITY_DRIVER; i < ACTIVITY_WAITING; i++)
		TRY(take_part(&rest, &covers.sets[i], &split->parts_ns[i]));
	split->parts_ns[ACTIVITY_WAITING] = intervals_total_ns(&rest);
	TRY(vec_append(&split->idle, rest.items, rest.count));
	return_gaps(model, cpu_ns, split);
	memcpy(split->sampled_ns, covers.sampled_ns, sizeof(covers.sampled_ns));
	split->parts_ns[ACTIVITY_DRIVER] += calls_ns;
	return NULL;
}

void split_deinit(struct split *split)
{
	vec_deinit(&split->gpu_idle);
	vec_deinit(&split->idle);
	for (size_t i = 0; i < WAIT_CAUSES; i++)
		vec_deinit(&split->path_waits[i]);
}

struct err *split_cover(struct model *model, const bool *is_chosen, const struct intervals *within,
			int64_t *covered_ns_out)
{
	AUTO(vec_deinit) struct intervals cover = { 0 };
	AUTO(scan_deinit) struct scan scan = scan_process(model, TABLE_SAMPLES);
	for (const struct sample_row *sample; (sample = scan_next(&scan));)
		if (is_chosen[sample->stack])
			TRY(intervals_add(&cover, sample->time_ns - sample->weight_ns,
					  sample->time_ns));
	TRY(TAKE(scan.err));
	intervals_settle(&cover);
	*covered_ns_out = intervals_common_ns(&cover, within);
	return NULL;
}
