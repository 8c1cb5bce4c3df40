/* A program that can keep several cores busy, but leaves a stretch of its work to one thread. */
#include "analysis/findings.h"
#include "base/clock.h"

#define LEAST_SLICE_NS (5 * NS_PER_MS)
#define LEAST_PHASE_NS (40 * NS_PER_MS)

enum { SLICES = 1000, LEAST_PARALLEL_PERCENT = 10 };

struct slice {
	/* Summed over threads. Being ready rather than running, a crowded machine changes nothing.
	 */
	int64_t ready_ns, locked_ns;
	bool is_serial;
};

struct phases {
	int64_t first_ns, slice_ns, serial_ns;
	struct slice slices[SLICES];
	struct map serial, parallel, by_line; /* CPU time, by routine or place */
};

static void phases_deinit(struct phases *phases)
{
	map_deinit(&phases->serial);
	map_deinit(&phases->parallel);
	map_deinit(&phases->by_line);
}

static size_t slice_at(const struct phases *phases, int64_t time_ns)
{
	return MIN(MAX(time_ns - phases->first_ns, 0) / phases->slice_ns, SLICES - 1);
}

static int64_t slice_start_ns(const struct phases *phases, size_t at)
{
	return phases->first_ns + (int64_t)at * phases->slice_ns;
}

static void spread(const struct model *model, struct phases *phases, struct interval time,
		   int ready, bool is_locked)
{
	for (size_t at = slice_at(phases, time.start_ns); at <= slice_at(phases, time.end_ns);
	     at++) {
		int64_t start_ns = MAX(time.start_ns, slice_start_ns(phases, at));
		int64_t end_ns = MIN(time.end_ns, slice_start_ns(phases, at + 1));
		int64_t part_ns = end_ns > start_ns
					  ? intervals_overlap_ns(&model->window, start_ns, end_ns)
					  : 0;
		phases->slices[at].ready_ns += ready * part_ns;
		phases->slices[at].locked_ns += is_locked ? part_ns : 0;
	}
}

/* A thread that is often blocked without a known wait would seem ready, and is left out. */
static struct err *count_ready(struct summary *summary, struct phases *phases)
{
	struct model *model = summary->model;
	AUTO(vec_deinit) struct thread_uses uses = { 0 };
	AUTO(vec_deinit) VEC(bool) counts = { 0 };
	TRY(weights_by_thread(model, &uses));
	TRY(vec_resize(&counts, model->threads.count));
	VEC_FOR(use, &uses) {
		size_t thread = use->thread - model->threads.items;
		const struct thread_waits *waits = &summary->waiting.threads.items[thread];
		int64_t ready_ns = use->alive_ns;
		for (size_t cause = 0; cause < WAIT_CAUSES; cause++)
			ready_ns -= waits->cause_ns[cause];
		counts.items[thread] = use->cpu_ns + waits->runnable_ns >= ready_ns / 3 * 2;
		if (counts.items[thread])
			spread(model, phases,
			       (struct interval){ use->thread->start_ns, use->thread->end_ns }, 1,
			       false);
	}
	VEC_FOR(wait, &summary->waiting.waits)
		spread(model, phases, (struct interval){ wait->start_ns, wait->end_ns },
		       -counts.items[waiting_thread(model, wait->track)], wait->cause == WAIT_LOCK);
	return NULL;
}

/* Work under a lock that others want is that lock's finding. */
static void mark_serial(struct phases *phases)
{
	int64_t slice_ns = phases->slice_ns;
	for (size_t first = 0, end; first < SLICES; first = end + 1) {
		int64_t alone_ns = 0;
		for (end = first; end < SLICES && phases->slices[end].ready_ns < slice_ns / 4 * 5 &&
				  phases->slices[end].locked_ns < slice_ns / 2;
		     end++)
			alone_ns += phases->slices[end].ready_ns;
		for (size_t at = first; alone_ns >= LEAST_PHASE_NS && at < end; at++)
			phases->slices[at].is_serial = true;
	}
}

/* How many cores the threads can use where several work at once; 0 if that is hardly ever. */
static double find_width(const struct model *model, const struct phases *phases)
{
	double all = 0, parallel = 0, slices = 0,
	       cores = (double)model_fact_number(model, FACT_CPU_COUNT);
	for (const struct slice *slice = phases->slices; slice < phases->slices + SLICES; slice++) {
		double ready = MIN((double)slice->ready_ns / (double)phases->slice_ns, cores);
		all += MAX(ready, 0);
		parallel += ready >= 1.5 ? ready : 0;
		slices += ready >= 1.5;
	}
	return slices && parallel * 100 > all * LEAST_PARALLEL_PERCENT ? parallel / slices : 0;
}

static struct err *sum_routines(struct summary *summary, struct phases *phases)
{
	AUTO(scan_deinit) struct scan scan = scan_selected(summary->model, TABLE_SAMPLES);
	for (const struct sample_row *sample; (sample = scan_next(&scan));) {
		const struct slice *slice = &phases->slices[slice_at(phases, sample->time_ns)];
		const struct place *place =
			waiting_place(summary->model, summary->traits, sample->stack);
		if (place && summary->traits[sample->stack].has_code)
			TRY(map_add(slice->is_serial ? &phases->serial : &phases->parallel,
				    model_routine(summary->model, place->function),
				    sample->weight_ns));
	}
	return TAKE(scan.err);
}

/* A function that mostly runs beside others is only the last thread to finish. */
static struct err *find_place(struct summary *summary, struct phases *phases, int64_t *serial_ns,
			      struct finding *finding)
{
	uint64_t routine = 0, most_ns = 0;
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&phases->serial, &position));) {
		phases->serial_ns += (int64_t)entry->value;
		if (entry->value <= map_get(&phases->parallel, entry->key))
			continue;
		*serial_ns += (int64_t)entry->value;
		if (entry->value > map_get(&phases->serial, routine))
			routine = entry->key;
	}
	AUTO(scan_deinit) struct scan scan = scan_selected(summary->model, TABLE_SAMPLES);
	for (const struct sample_row *sample; routine && (sample = scan_next(&scan));) {
		const struct place *place =
			waiting_place(summary->model, summary->traits, sample->stack);
		size_t at = slice_at(phases, sample->time_ns), end = at;
		if (!place || model_routine(summary->model, place->function) != routine ||
		    !phases->slices[at].is_serial)
			continue;
		uint64_t key = waiting_place_key(summary->model, place);
		TRY(map_add(&phases->by_line, key, sample->weight_ns));
		if (map_get(&phases->by_line, key) <= most_ns)
			continue;
		most_ns = map_get(&phases->by_line, key);
		finding->place = *place;
		if (sample->time_ns >= finding->time.start_ns &&
		    sample->time_ns < finding->time.end_ns)
			continue;
		while (at && phases->slices[at - 1].is_serial)
			at--;
		while (end < SLICES && phases->slices[end].is_serial)
			end++;
		finding->time = (struct interval){ slice_start_ns(phases, at),
						   MIN(slice_start_ns(phases, end),
						       summary->model->wall_ns) };
	}
	return TAKE(scan.err);
}

/* GPUs, OpenMP and MPI have findings of their own for this. */
static bool uses_runtime(const struct model *model)
{
	for (uint32_t id = 1; id <= model_count(model, TABLE_TRACKS); id++)
		if (model_track(model, id)->kind == TRACK_CALLS ||
		    model_track(model, id)->kind == TRACK_STREAM)
			return true;
	return false;
}

struct err *find_serial_phase(struct summary *summary)
{
	const struct model *model = summary->model;
	if (!summary->waiting.is_measured || summary->thread_count < 2 || uses_runtime(model))
		return NULL;
	AUTO(phases_deinit)
	struct phases phases = {
		.first_ns = model->kept_from_ns,
		.slice_ns = MAX((model->wall_ns - model->kept_from_ns) / SLICES + 1, LEAST_SLICE_NS)
	};
	TRY(count_ready(summary, &phases));
	double width = find_width(model, &phases);
	if (!width)
		return NULL;
	mark_serial(&phases);
	TRY(sum_routines(summary, &phases));
	struct finding finding = { .kind = "serial_phase", .gain_is_bound = true };
	int64_t serial_ns = 0;
	TRY(find_place(summary, &phases, &serial_ns, &finding));
	if (!finding.place.function || serial_ns < LEAST_PHASE_NS)
		return NULL;
	finding.title = arena_printf(
		&summary->arena,
		"Serial phase: %s() runs on one thread, where the rest uses %.0f cores",
		model_function_name(model, finding.place.function), width);
	finding.advice = "Spread this work over the threads too, or overlap it with theirs.";
	/* Where the thread also waited for a core, its phase took longer than its CPU time. */
	int64_t phase_ns = 0;
	for (size_t at = 0; at < SLICES; at++)
		phase_ns += phases.slices[at].is_serial
				    ? MIN(MAX(phases.slices[at].ready_ns, 0), phases.slice_ns)
				    : 0;
	double part = (double)serial_ns / (double)phases.serial_ns;
	finding.gain_ns = (int64_t)((double)phase_ns * part * (1 - 1 / width));
	return findings_add(summary, finding);
}
