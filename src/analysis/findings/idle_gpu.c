/* A GPU that waits for the CPU: for one function of the user's, or between all its work. */
#include "analysis/findings.h"
#include "analysis/gpu/launches.h"
#include "analysis/graph/culprit.h"

enum { MOSTLY_IDLE_PERCENT = 50, SAME_GAIN_PERCENT = 70, SET_UP_PERCENT = 10 };

static bool uses_gpu(const struct graph *graph, uint32_t process)
{
	VEC_FOR(lane, &graph->lanes)
		if (lane->track && lane->process == process)
			return true;
	return false;
}

/* The idle stretch that holds this time, if one does. */
static struct interval gap_around(const struct summary *summary, struct interval time)
{
	VEC_FOR(gap, &summary->split.gpu_idle)
		if (gap->start_ns < time.end_ns && time.end_ns <= gap->end_ns)
			return *gap;
	return time;
}

static struct err *find_function(struct summary *summary, int64_t explained_ns)
{
	struct culprit_function culprit;
	TRY(culprit_find(summary->critical, &summary->weights, &summary->split.gpu_idle, &culprit));
	struct blame_row row = culprit.line;
	if (!row.kind)
		return NULL;
	struct finding finding = { .kind = "idle_gpu",
				   .gain_ns = culprit.gain_ns,
				   .gain_is_bound = true,
				   .place = row.place,
				   .time = gap_around(summary, row.longest) };
	/* Every program prepares something before the GPU's first work. */
	if (row.longest.end_ns <= summary->split.gpu_use.start_ns &&
	    finding.gain_ns < summary->split.wall_ns / 100 * SET_UP_PERCENT)
		return NULL;
	/* The same time can be had by overlapping it, which is the smaller change. */
	if (explained_ns > finding.gain_ns / 100 * SAME_GAIN_PERCENT)
		return NULL;

	bool is_waiting = strcmp(row.kind, "wait") == 0,
	     is_elsewhere = !uses_gpu(&summary->critical->graph, row.process);
	bool is_serial = culprit.cpu_ns < culprit.path_ns / 2 * 3;
	finding.title = arena_printf(&summary->arena, "The GPU is idle while %s() %s",
				     model_function_name(summary->model, row.place.function),
				     is_waiting && is_elsewhere ? "waits, in another process"
				     : is_waiting		? "waits"
				     : is_elsewhere		? "runs in another process"
				     : is_serial		? "runs on one CPU thread"
								: "runs on the CPU");
	finding.advice =
		is_elsewhere
			? "That process feeds the GPU too slowly. Use more of them (in PyTorch, "
			  "num_workers), or prepare the data beforehand."
		: is_waiting ? "Fetch ahead, on another thread, while the GPU works."
		: is_serial  ? "Move this work to the GPU, spread it over threads, or "
			       "overlap it with the kernels."
			     : "Move this work to the GPU, or overlap it with the kernels.";
	return findings_add(summary, finding);
}

static struct err *find_gaps(struct summary *summary)
{
	const struct split *split = &summary->split;
	struct interval use = split->gpu_use, longest = { 0 };
	int64_t use_ns = intervals_overlap_ns(&summary->model->window, use.start_ns, use.end_ns);
	int64_t idle_ns = intervals_overlap_ns(&split->gpu_idle, use.start_ns, use.end_ns);
	if (use_ns <= 0 || idle_ns < use_ns / 100 * MOSTLY_IDLE_PERCENT)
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
			"No one thing explains it; `warpline report --by gap` lists them all. Skip "
			"warm-up with --time or --range, or use larger batches.",
		.gain_ns = idle_ns,
		.gain_is_bound = true,
		.time = longest,
	};
	return findings_add(summary, finding);
}

static int64_t best_gain_ns(const struct summary *summary, size_t first)
{
	int64_t best_ns = 0;
	for (size_t i = first; i < summary->findings.count; i++)
		best_ns = MAX(best_ns, summary->findings.items[i].gain_ns);
	return best_ns;
}

struct err *find_idle_gpu(struct summary *summary)
{
	/* Replays are not traced, and would look like gaps. */
	if (gpu_has_replays(summary->model) || !summary->split.gpu_use.end_ns || summary->lacks_gpu)
		return NULL;
	size_t first = summary->findings.count;
	if (summary->critical) {
		TRY(find_needless_sync(summary));
		if (summary->uses_cuda)
			TRY(find_launch_bound(summary));
		TRY(find_function(summary, best_gain_ns(summary, first)));
	}
	/* Their advice is for CUDA. */
	if (summary->critical && summary->uses_cuda) {
		TRY(find_slow_copies(summary));
		TRY(find_allocation_loop(summary));
		TRY(find_default_stream(summary));
	}
	return summary->findings.count > first ? NULL : find_gaps(summary);
}
