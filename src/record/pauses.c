#include "record/pauses.h"

#include "base/search.h"
#include "format/keys.h"
#include "record/attach.h"

static size_t count_begun(const struct pauses *pauses, int64_t time_ns)
{
	return SEARCH(pauses->stretches.count, i, pauses->stretches.items[i].start_ns <= time_ns);
}

size_t pauses_edges_before(const struct pauses *pauses, int64_t time_ns)
{
	if (!pauses)
		return 0;
	size_t begun = count_begun(pauses, time_ns);
	bool is_inside = begun && time_ns < pauses->stretches.items[begun - 1].end_ns;
	return 2 * begun - is_inside + (time_ns >= pauses->deadline_ns);
}

bool pauses_cover(const struct pauses *pauses, int64_t start_ns, int64_t end_ns)
{
	if (!pauses)
		return false;
	if (end_ns < pauses->run->start_ns || start_ns >= pauses->deadline_ns)
		return true;
	size_t begun = count_begun(pauses, start_ns);
	return begun && end_ns < pauses->stretches.items[begun - 1].end_ns &&
	       end_ns <= pauses->known_ns;
}

/* A counter's value holds into the time after a pause, so its rows stay. */
static bool drops(void *context, enum table table, const void *row)
{
	const struct pauses *pauses = context;
	if (!schema_of(table)->is_timed)
		return table == TABLE_LOSSES && pauses->is_past_end;
	int64_t time_ns = ((const struct event_head *)row)->time_ns;
	if (table == TABLE_SAMPLES)
		return time_ns > pauses->deadline_ns ||
		       pauses_cover(pauses, time_ns - ((const struct sample_row *)row)->weight_ns,
				    time_ns);
	if (table != TABLE_SPANS)
		return table == TABLE_TOTALS && pauses_cover(pauses, time_ns, time_ns);
	const struct span_row *span = row;
	/* A device has a clock of its own, but its work lies between its launch and now. */
	if (span_is_on_device(span->kind))
		return span->cause_ns && pauses_cover(pauses, span->cause_ns, pauses->known_ns);
	return pauses_cover(pauses, time_ns, time_ns + span->duration_ns);
}

static struct pause_stretch *open_stretch(const struct pauses *pauses)
{
	size_t count = pauses->stretches.count;
	return count && pauses->stretches.items[count - 1].end_ns == INT64_MAX
		       ? &pauses->stretches.items[count - 1]
		       : NULL;
}

static void set_paused(struct pauses *pauses, bool is_paused, int64_t time_ns)
{
	struct run *run = pauses->run;
	struct pause_stretch *open = open_stretch(pauses);
	if (!is_paused && pauses->options.duration_ns && pauses->deadline_ns == INT64_MAX)
		pauses->deadline_ns = time_ns + pauses->options.duration_ns;
	if (is_paused == (open != NULL))
		return;
	if (open)
		open->end_ns = time_ns;
	else
		run_check(run, vec_push(&pauses->stretches,
					(struct pause_stretch){ time_ns, INT64_MAX }));
	writer_fact(run->writer, run_process_id(run, pauses->process),
		    is_paused ? FACT_PAUSE_NS : FACT_RESUME_NS, NULL, time_ns);
	struct track_row track = { .kind = TRACK_COUNTER,
				   .name = writer_text(run->writer, "Paused") };
	writer_add(run->writer, TABLE_COUNTERS,
		   &(struct counter_row){ time_ns, run_track(run, pauses->process, track),
					  is_paused });
}

void pauses_start(struct pauses *pauses, struct run *run, struct process *process,
		  const struct pause_options *options)
{
	*pauses = (struct pauses){ .run = run,
				   .process = process,
				   .options = *options,
				   .known_ns = run->start_ns,
				   .deadline_ns = INT64_MAX,
				   .is_delayed = options->delay_ns > 0,
				   .is_held = options->starts_paused };
	run->pauses = pauses;
	writer_filter(run->writer, drops, pauses);
	set_paused(pauses, pauses->is_delayed || pauses->is_held, run->start_ns);
	if (pauses->is_delayed)
		run_check(run, vec_push(&pauses->pending,
					(struct pause_switch){ .time_ns = run->start_ns +
									  options->delay_ns }));
}

void pauses_request(struct pauses *pauses, int64_t time_ns, int pid, enum ring_switch kind)
{
	if (pauses->options.ignores_program || pid <= 0)
		return;
	pauses->is_sorted = false;
	run_check(pauses->run,
		  vec_push(&pauses->pending, (struct pause_switch){ time_ns, pid, kind }));
}

static int compare_switches(const void *left, const void *right)
{
	const struct pause_switch *a = left, *b = right;
	return COMPARE(b->time_ns, a->time_ns);
}

bool pauses_advance(struct pauses *pauses, int64_t horizon_ns)
{
	if (!pauses->is_sorted)
		vec_sort(&pauses->pending, compare_switches);
	pauses->is_sorted = true;
	size_t count = pauses->pending.count;
	int64_t next_ns = count ? pauses->pending.items[count - 1].time_ns : INT64_MAX;
	bool has_switch = next_ns < horizon_ns && next_ns < pauses->deadline_ns;
	pauses->known_ns = MAX(pauses->known_ns, has_switch ? next_ns : horizon_ns);
	return has_switch;
}

/* Ranks ask one by one, so measuring goes on while any living process that resumed it wants so. */
static bool has_resumer(struct pauses *pauses)
{
	for (;;) {
		size_t position = 0;
		const struct map_entry *entry = map_next(&pauses->resumers, &position);
		if (!entry)
			return false;
		const struct process *process =
			run_find_process(pauses->run, (int)entry->key, INT64_MAX);
		if (process ? !process->has_ended : attach_is_alive((int)entry->key))
			return true;
		map_remove(&pauses->resumers, entry->key);
	}
}

/* Many programs stop the profiler as they end, which must not hide the next one of a script. */
static bool is_held_after(struct pauses *pauses, const struct pause_switch *next)
{
	if (next->kind != RING_LEAVE)
		return next->kind == RING_PAUSE && !has_resumer(pauses);
	bool is_command = pauses->process && pauses->process->pid == next->pid;
	return pauses->is_held && (pauses->pausers.count || pauses->options.starts_paused ||
				   pauses->is_job || is_command);
}

static void take_request(struct pauses *pauses, const struct pause_switch *next)
{
	run_check(pauses->run, map_put(&pauses->resumers, next->pid, next->kind == RING_RESUME));
	run_check(pauses->run, map_put(&pauses->pausers, next->pid, next->kind == RING_PAUSE));
	bool is_held = is_held_after(pauses, next);
	if (is_held && !pauses->is_held && !pauses->was_held) {
		writer_note(pauses->run->writer, NOTE_METHOD, 0, "Paused time is left out",
			    "the program called __itt_pause() or cudaProfilerStop()",
			    "--ignore-pauses measures it too");
		pauses->was_held = true;
	}
	pauses->is_held = is_held;
}

void pauses_switch(struct pauses *pauses)
{
	struct pause_switch next = pauses->pending.items[--pauses->pending.count];
	if (next.pid)
		take_request(pauses, &next);
	else
		pauses->is_delayed = false;
	set_paused(pauses, pauses->is_delayed || pauses->is_held, pauses->known_ns);
}

bool pauses_has_any(const struct pauses *pauses)
{
	return pauses->stretches.count > 0;
}

void pauses_finish(struct pauses *pauses, int64_t end_ns)
{
	struct run *run = pauses->run;
	const struct pause_stretch *open = open_stretch(pauses);
	if (open)
		writer_fact(run->writer, run_process_id(run, pauses->process), FACT_RESUME_NS, NULL,
			    end_ns);
	if (open && open->start_ns == run->start_ns)
		writer_note(run->writer, NOTE_NOT_MEASURED, 0, "anything",
			    pauses->is_delayed ? "the run ended before --delay was over"
					       : "the program never resumed measuring",
			    pauses->is_delayed ? "shorten the delay"
					       : "call __itt_resume() or cudaProfilerStart()");
	else if (pauses->stretches.count && !pauses->was_held)
		writer_note(run->writer, NOTE_METHOD, 0, "The start is left out",
			    pauses->options.starts_paused ? "as --start-paused asks"
							  : "as --delay asks",
			    NULL);
}

void pauses_deinit(struct pauses *pauses)
{
	if (pauses->run) {
		writer_filter(pauses->run->writer, NULL, NULL);
		pauses->run->pauses = NULL;
	}
	map_deinit(&pauses->resumers);
	map_deinit(&pauses->pausers);
	vec_deinit(&pauses->pending);
	vec_deinit(&pauses->stretches);
}
