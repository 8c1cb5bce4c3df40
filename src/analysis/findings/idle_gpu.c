/* A GPU that waits for the CPU: for one function of the user's, or between all its work. */
#include "analysis/findings.h"
#include "base/mem.h"
#include "format/gpu_metrics.h"
#include "model/scan.h"

enum { MOSTLY_IDLE_PERCENT = 50 };

/* The user's function that a sample counts for, or 0. The driver's time is not the caller's work.
 */
static uint32_t blamed_routine(const struct summary *summary, int64_t stack)
{
	const struct stack_traits *traits = &summary->traits[stack];
	return traits->own && !traits->is_in_gpu_driver && !traits->mpi_entry
		       ? model_routine(summary->model, traits->own->function)
		       : 0;
}

struct blame {
	struct map by_routine, by_line; /* CPU time while the GPU was idle */
	uint32_t routine;		/* the one with the most */
};

static void blame_deinit(struct blame *blame)
{
	map_deinit(&blame->by_routine);
	map_deinit(&blame->by_line);
}

static int64_t idle_part_ns(const struct summary *summary, const struct sample_row *sample)
{
	return intervals_overlap_ns(&summary->split.gpu_idle, sample->time_ns - sample->weight_ns,
				    sample->time_ns);
}

static struct err *find_routine(struct summary *summary, struct blame *blame)
{
	AUTO(scan_deinit) struct scan scan = scan_process(summary->model, TABLE_SAMPLES);
	for (const struct sample_row *sample; (sample = scan_next(&scan));) {
		uint32_t routine = blamed_routine(summary, sample->stack);
		if (!routine)
			continue;
		TRY(map_add(&blame->by_routine, routine, idle_part_ns(summary, sample)));
		if (map_get(&blame->by_routine, routine) >
		    map_get(&blame->by_routine, blame->routine))
			blame->routine = routine;
	}
	return TAKE(scan.err);
}

/* Finds the routine's hottest line, and its heaviest moment to show. */
static struct err *find_place(struct summary *summary, struct blame *blame, struct finding *finding)
{
	uint64_t most_ns = 0;
	AUTO(scan_deinit) struct scan scan = scan_process(summary->model, TABLE_SAMPLES);
	for (const struct sample_row *sample; (sample = scan_next(&scan));) {
		int64_t idle_ns = idle_part_ns(summary, sample);
		if (!idle_ns || blamed_routine(summary, sample->stack) != blame->routine)
			continue;
		const struct place *place = summary->traits[sample->stack].own;
		uint64_t key = map_key_pair(place->file, place->line);
		TRY(map_add(&blame->by_line, key, idle_ns));
		if (map_get(&blame->by_line, key) > most_ns) {
			most_ns = map_get(&blame->by_line, key);
			finding->place = (struct place){ blame->routine, place->file, place->line };
			finding->time = (struct interval){ sample->time_ns - sample->weight_ns,
							   sample->time_ns };
		}
	}
	VEC_FOR(gap, &summary->split.gpu_idle)
		if (gap->start_ns < finding->time.end_ns && finding->time.end_ns <= gap->end_ns)
			finding->time = *gap;
	return TAKE(scan.err);
}

static struct err *find_function(struct summary *summary, int64_t *explained_ns)
{
	struct model *model = summary->model;
	AUTO(blame_deinit) struct blame blame = { 0 };
	TRY(find_routine(summary, &blame));
	if (!blame.routine)
		return NULL;

	size_t count = model_count(model, TABLE_STACKS) + 1;
	AUTO(mem_release) bool *is_chosen = mem_alloc(count, sizeof(bool));
	if (!is_chosen)
		return err_no_memory();
	for (size_t id = 1; id < count; id++)
		is_chosen[id] = blamed_routine(summary, (int64_t)id) == blame.routine;
	struct finding finding = { .kind = "idle_gpu", .gain_is_bound = true };
	TRY(split_cover(model, is_chosen, &summary->split.gpu_idle, &finding.gain_ns));
	TRY(find_place(summary, &blame, &finding));

	bool is_serial =
		(int64_t)map_get(&blame.by_routine, blame.routine) < finding.gain_ns / 5 * 6;
	finding.title = arena_printf(&summary->arena, "The GPU is idle while %s() runs on %s",
				     model_function_name(model, blame.routine),
				     is_serial ? "one CPU thread" : "the CPU");
	finding.advice = is_serial ? "Move this work to the GPU, spread it over threads, or "
				     "overlap it with the kernels."
				   : "Move this work to the GPU, or overlap it with the kernels.";
	*explained_ns = finding.gain_ns;
	return findings_add(summary, finding);
}

static struct err *find_gaps(struct summary *summary, int64_t explained_ns)
{
	const struct split *split = &summary->split;
	struct interval use = split->gpu_use, longest = { 0 };
	int64_t use_ns = intervals_overlap_ns(&summary->model->window, use.start_ns, use.end_ns);
	int64_t idle_ns = intervals_overlap_ns(&split->gpu_idle, use.start_ns, use.end_ns);
	if (use_ns <= 0 || idle_ns < use_ns / 100 * MOSTLY_IDLE_PERCENT ||
	    explained_ns > idle_ns / 2)
		return NULL;
	VEC_FOR(gap, &split->gpu_idle)
		if (gap->start_ns >= use.start_ns && gap->end_ns <= use.end_ns &&
		    gap->end_ns - gap->start_ns > longest.end_ns - longest.start_ns)
			longest = *gap;
	struct finding finding = {
		.kind = "gpu_gaps",
		.title = arena_printf(
			&summary->arena,
			"The GPU is idle for %.0f%% of the time between its first and last work",
			100.0 * (double)idle_ns / (double)use_ns),
		.advice =
			summary->uses_opencl && !summary->uses_cuda
				? "It waits for the CPU. Skip warm-up with --time; if gaps remain, "
				  "use larger batches, and wait for the queue less often."
				: "It waits for the CPU. Skip warm-up with --time or --range; if "
				  "gaps "
				  "remain, use larger batches or a CUDA graph.",
		.gain_ns = idle_ns,
		.gain_is_bound = true,
		.time = longest,
	};
	return findings_add(summary, finding);
}

struct err *find_idle_gpu(struct summary *summary)
{
	/* Replays are not traced, and would look like gaps. */
	if (model_find_text(summary->model, ATTRIBUTE_REPLAYED))
		return NULL;
	if (!summary->split.gpu_use.end_ns || summary->lacks_gpu)
		return NULL;
	int64_t explained_ns = 0;
	TRY(find_function(summary, &explained_ns));
	return find_gaps(summary, explained_ns);
}
