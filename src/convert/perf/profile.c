#include "convert/perf/profile.h"

#include "convert/trace.h"
#include "format/keys.h"

struct err *profile_event(struct profile *profile, const char *name, bool is_clock, bool is_timed,
			  size_t *event_out)
{
	VEC_FOR(event, &profile->events) {
		if (strncmp(event->name, name, PROFILE_MAX_NAME_BYTES) == 0) {
			*event_out = event - profile->events.items;
			return NULL;
		}
	}
	if (profile->events.count == PROFILE_MAX_EVENTS)
		return err_new(ERR_UNSUPPORTED, "it has samples of more than %d events",
			       PROFILE_MAX_EVENTS);
	struct profile_event event = {
		.name = arena_copy(&profile->import->arena, name,
				   strnlen(name, PROFILE_MAX_NAME_BYTES)),
		.is_cpu_time = is_clock && is_timed && !profile->has_cpu_time,
	};
	if (!event.name)
		return err_no_memory();
	profile->has_cpu_time |= event.is_cpu_time;
	const char *modifiers = strchr(name, ':');
	if (!event.is_cpu_time)
		TRY(import_event(profile->writer, event.name,
				 EVENT_SAMPLED | (is_clock ? EVENT_IS_TIME : 0)));
	else if (modifiers && strchr(modifiers, 'u') && !strchr(modifiers, 'k'))
		writer_note(profile->writer, NOTE_NOT_MEASURED, 0, "time in the operating system",
			    "perf sampled only user code, so that time shows as waiting", NULL);
	*event_out = profile->events.count;
	return vec_push(&profile->events, event);
}

void profile_cover(struct profile *profile, int64_t time_ns)
{
	profile->start_ns = profile->has_times ? MIN(profile->start_ns, time_ns) : time_ns;
	profile->end_ns = profile->has_times ? MAX(profile->end_ns, time_ns) : time_ns;
	profile->has_times = true;
}

int64_t profile_tid(int64_t tid)
{
	return tid > 0 ? tid : TRACE_FIRST_INVENTED_ID + (tid < 0);
}

struct err *profile_add(struct profile *profile, const struct profile_sample *sample)
{
	struct writer *writer = profile->writer;
	struct profile_event *event = &profile->events.items[sample->event];
	TRY(import_add_up(&event->sum, sample->period));
	struct track_row row = { TRACK_THREAD, sample->process, .tid = profile_tid(sample->tid) };
	int64_t track = writer_intern(writer, TABLE_TRACKS, &row);
	int64_t time_ns = sample->time_ns ? sample->time_ns : profile->start_ns;
	if (sample->time_ns)
		profile_cover(profile, time_ns);
	profile->import->events++;
	if (!event->is_cpu_time) {
		/* A total is an instant, which the end of a stretch would leave out. */
		if (sample->time_ns)
			profile_cover(profile, time_ns + 1);
		writer_add(writer, TABLE_TOTALS,
			   &(struct total_row){ time_ns, track, sample->stack,
						writer_text(writer, event->name), 0,
						sample->period });
		return NULL;
	}
	profile->has_idle_time |= !sample->tid;
	profile_cover(profile, MAX(time_ns - sample->period, 0));
	writer_add(writer, TABLE_SAMPLES,
		   &(struct sample_row){ time_ns, track, sample->stack, sample->period });
	return NULL;
}

void profile_finish(struct profile *profile)
{
	struct writer *writer = profile->writer;
	writer_fact(writer, 0, FACT_START_NS, NULL, profile->start_ns);
	writer_fact(writer, 0, FACT_END_NS, NULL, profile->end_ns);
	if (profile->has_times)
		writer_fact(writer, 0, FACT_IMPORT_START_NS, NULL, profile->start_ns);
	if (profile->has_cpu_time) {
		writer_fact(writer, 0, FACT_SAMPLER, SAMPLER_CLOCK, 0);
	} else {
		writer_fact(writer, 0, FACT_IMPORT_COUNTED, NULL, 1);
		writer_note(writer, NOTE_NOT_MEASURED, 0, "CPU time",
			    "the file has no samples of a clock with their times and periods",
			    "add `-e cpu-clock` to `perf record`");
	}
	if (profile->has_idle_time)
		writer_note(writer, NOTE_METHOD, 0, "CPU time includes idle time",
			    "perf gives that to the process \"swapper\"", "--pid chooses another");
	if (profile->lost)
		import_loss(profile->import, "samples and other records",
			    "perf's buffers were full; raise its -m", profile->lost);
}

void profile_deinit(struct profile *profile)
{
	vec_deinit(&profile->events);
}
