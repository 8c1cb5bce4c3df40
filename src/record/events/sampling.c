#include "record/events/sampling.h"

#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "format/keys.h"
#include "record/events/counting.h"
#include "record/pauses.h"

/* The program runs on between the readings of an event and of its clock. */
#define READING_SKEW 1.01

static void write_fact(struct run *run, const struct event *event, unsigned flags)
{
	char key[sizeof(FACT_EVENT) + 2 * EVENT_MAX_NAME_BYTES];
	snprintf(key, sizeof(key), FACT_EVENT "%s", event->name);
	writer_fact(run->writer, 0, key, NULL, flags);
}

static struct perf_event_attr attr_of(const struct perf_events *events, const struct event *event,
				      unsigned frequency_hz)
{
	struct perf_event_attr attr = perf_events_attr(events, PERF_RING_EVENTS);
	/* Asked to report its period, a software event with a fixed one is sampled every time. */
	attr.freq = !event->period;
	attr.sample_type |= attr.freq ? PERF_SAMPLE_PERIOD : 0;
	attr.sample_period = event->period	? event->period
			     : event->frequency ? event->frequency
						: frequency_hz;
	return attr;
}

void event_sampling_forgo(struct event_sampling *sampling, struct writer *writer,
			  const struct event *event, struct obstacle obstacle)
{
	if (sampling->obstacle.reason && strcmp(sampling->obstacle.reason, obstacle.reason) != 0)
		event_sampling_explain(sampling, writer);
	size_t length = strlen(sampling->missing);
	snprintf(sampling->missing + length, sizeof(sampling->missing) - length, "%s%s",
		 length ? ", " : "", event->name);
	sampling->obstacle = obstacle;
}

void event_sampling_explain(struct event_sampling *sampling, struct writer *writer)
{
	struct obstacle obstacle = sampling->obstacle;
	if (!obstacle.reason)
		return;
	writer_note(writer, NOTE_NOT_MEASURED, 0, sampling->missing, obstacle.reason,
		    obstacle.remedy);
	err_keep_first(&sampling->warning,
		       err_new(ERR_UNSUPPORTED, "not measured: %s (%s; %s)", sampling->missing,
			       obstacle.reason, obstacle.remedy));
	sampling->obstacle = (struct obstacle){ 0 };
	sampling->missing[0] = 0;
}

static struct err *add_event(struct event_sampling *sampling, const struct pmus *pmus,
			     const struct event *event, unsigned frequency_hz)
{
	struct perf_events *events = sampling->events;
	struct writer *writer = sampling->run->writer;
	size_t own_count = sampling->sources.count, source_count = events->sources.count;
	bool is_precise = true, lost_kernel = false;
	for (size_t i = 0; i < event->part_count; i++) {
		const struct event_part *part = &event->parts[i];
		struct trial trial =
			trial_run(pmus, event, part, attr_of(events, event, frequency_hz), NULL,
				  events->scope == PERF_SCOPE_SYSTEM);
		if (trial.obstacle.reason) {
			event_sampling_forgo(sampling, writer, event, trial.obstacle);
			sampling->sources.count = own_count;
			events->sources.count = source_count;
			return NULL;
		}
		is_precise &= trial.attr.precise_ip >= 2 || !event_is_hardware(event) ||
			      (part->pmu && strncmp(part->pmu->name, "ibs_", 4) == 0);
		lost_kernel |= trial.lost_kernel;
		TRY(vec_push(&sampling->sources,
			     (struct sampled_source){ event, .position = events->sources.count }));
		TRY(vec_push(&events->sources,
			     (struct perf_source){ trial.attr, PERF_RING_EVENTS,
						   part->pmu ? part->pmu->cpus : NULL,
						   sampling->sources.count - 1 }));
	}
	write_fact(sampling->run, event,
		   EVENT_SAMPLED | (is_precise ? EVENT_PRECISE : 0) |
			   (event_is_time(event) ? EVENT_IS_TIME : 0));
	if (lost_kernel)
		writer_note(writer, NOTE_NOT_MEASURED, 0, "events inside the kernel",
			    "without privilege, only those in user mode are sampled",
			    "`sysctl kernel.perf_event_paranoid=1` shows them");
	if (!is_precise)
		writer_note(writer, NOTE_METHOD, 0, "Events may show a few instructions late",
			    "not all of them can be sampled precisely here", NULL);
	return NULL;
}

struct err *event_sampling_init(struct event_sampling *sampling, struct run *run,
				struct perf_events *events, struct perf_stacks *stacks,
				const struct event_list *list, unsigned frequency_hz)
{
	*sampling = (struct event_sampling){ .run = run, .events = events, .stacks = stacks };
	AUTO(map_deinit) struct map names = { 0 };
	VEC_FOR(event, list) {
		/* Groups mean nothing to sampling, so an event in two of them is one. */
		int64_t name = writer_text(run->writer, event->name);
		if (!map_get(&names, name))
			TRY(add_event(sampling, &list->pmus, event, frequency_hz));
		TRY(map_put(&names, name, 1));
	}
	return NULL;
}

static struct total_row row_of(struct run *run, struct process *process, int tid,
			       const struct event *event)
{
	return (struct total_row){
		.track = run_track(run, process,
				   (struct track_row){ .kind = TRACK_THREAD, .tid = tid }),
		.metric = writer_text(run->writer, event->name),
	};
}

void event_sampling_take(struct event_sampling *sampling, struct process *process,
			 const struct perf_sample *sample)
{
	struct run *run = sampling->run;
	int64_t time_ns = sample->origin.time_ns;
	if (pauses_cover(run->pauses, time_ns, time_ns))
		return;
	const struct event *event = sampling->sources.items[sample->source->tag].event;
	struct held_total held = { row_of(run, process, (int)sample->origin.tid, event),
				   sample->source->tag };
	held.row.time_ns = time_ns - time_ns % NS_PER_US;
	held.row.value = (int64_t)sample->period;
	/* A switch always happens in the same kernel function; what tells is who caused it. */
	held.row.stack = perf_stacks_take(sampling->stacks, process, sample,
					  event_is_hardware(event) || event_is_time(event));
	run_check(run, vec_push(&sampling->held, held));
}

/*
 * An event on one CPU is "enabled" while its thread runs on any, so the kernel's two times cannot
 * be compared. The tracking event never shares a counter: its running time is the one to match.
 */
static double read_scale(const struct perf_events *events, struct sampled_source *source)
{
	const struct perf_cpus *cpus = events->sources.items[source->position].cpus;
	uint64_t count = 0, running_ns = 0, wanted_ns = 0;
	VEC_FOR(member, &events->members) {
		int cpu = events->rings.items[member->ring].cpu;
		if (member->source == source->position) {
			struct perf_reading reading = perf_read(member->fd);
			count += reading.count;
			running_ns += reading.running_ns;
		} else if (events->sources.items[member->source].role == PERF_RING_TRACKING &&
			   event_is_hardware(source->event) &&
			   (!cpus || CPU_ISSET_S(cpu, sizeof(*cpus), cpus->sets))) {
			wanted_ns += perf_read(member->fd).running_ns;
		}
	}
	double scale = 1;
	if (running_ns > source->running_ns)
		scale = (double)(wanted_ns - source->wanted_ns) /
			(double)(running_ns - source->running_ns);
	scale = scale > READING_SKEW ? scale : 1;
	source->estimate += (double)(count - source->count) * scale;
	source->count = count;
	source->running_ns = running_ns;
	source->wanted_ns = wanted_ns;
	return scale;
}

/* At a rate, a sample may name the period that follows it, so they can claim more than there was.
 */
static double fit_scale(const struct event_sampling *sampling, size_t position, double scale)
{
	const struct sampled_source *source = &sampling->sources.items[position];
	double claimed = 0, room = source->estimate - source->written;
	VEC_FOR(held, &sampling->held)
		claimed += held->source == position ? (double)held->row.value : 0;
	return !source->event->period && room > 0 && claimed * scale > room ? room / claimed
									    : scale;
}

void event_sampling_flush(struct event_sampling *sampling)
{
	for (size_t i = 0; i < sampling->sources.count; i++) {
		struct sampled_source *source = &sampling->sources.items[i];
		double scale = read_scale(sampling->events, source);
		if (scale > 1 && !source->is_scaled) {
			source->is_scaled = true;
			write_fact(sampling->run, source->event, EVENT_SCALED);
			writer_note(sampling->run->writer, NOTE_METHOD, 0,
				    "Counts marked ~ are estimates",
				    "their events took turns on the counters, and were scaled up",
				    "name fewer events");
		}
		scale = fit_scale(sampling, i, scale);
		VEC_FOR(held, &sampling->held) {
			if (held->source != i)
				continue;
			held->row.value = llround((double)held->row.value * scale);
			source->written += (double)held->row.value;
			writer_add(sampling->run->writer, TABLE_TOTALS, &held->row);
		}
	}
	sampling->held.count = 0;
}

void event_sampling_reconcile(struct event_sampling *sampling, struct process *process,
			      int64_t time_ns)
{
	VEC_FOR(source, &sampling->sources) {
		struct writer *writer = sampling->run->writer;
		read_scale(sampling->events, source);
		if (source->wanted_ns && !source->running_ns) {
			struct count count =
				count_sum_finish(&(struct count_sum){ .wanted_ns = 1 }, 1);
			event_sampling_forgo(sampling, writer, source->event, count.obstacle);
		}
		if (!process || source->estimate <= source->written)
			continue;
		struct total_row row = row_of(sampling->run, process, process->pid, source->event);
		row.time_ns = time_ns;
		row.stack =
			writer_stack(writer, 0, writer_marker_frame(writer, MARKER_NOT_SAMPLED));
		row.value = llround(source->estimate - source->written);
		writer_add(writer, TABLE_TOTALS, &row);
	}
}

void event_sampling_deinit(struct event_sampling *sampling)
{
	vec_deinit(&sampling->sources);
	vec_deinit(&sampling->held);
	err_free(TAKE(sampling->warning));
}
