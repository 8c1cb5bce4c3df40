/* perf.data: follows its processes and threads, as the recorder does those of a live run. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "convert/perf/code.h"
#include "convert/perf/profile.h"
#include "convert/perf/records.h"
#include "convert/trace.h"
#include "format/keys.h"

enum {
	MAX_TASKS = 1 << 20,	/* alive at one time */
	MAX_MAPPINGS = 1 << 16, /* of code, in one process */
	MAX_FILES = 1 << 17,
	SUBMIT_EVERY_SAMPLES = 256,
	MISC_FILTERED = 1 << 15,
	FORMAT_LOST = 1 << 4,
};

struct data {
	struct header header;
	struct records records;
	struct run run;
	struct profile profile;
	struct perf_code code;
	struct pool comms;
	struct map threads; /* those that are alive, by tid: a name in `comms` */
	struct map counts;  /* the last of each counter that samples read */
	int64_t tidied_ns, unreadable;
	int64_t reported_lost; /* by perf when it ends; the same as the kernel's reports, or more */
	int64_t dropped;
	bool was_throttled;
};

static void data_deinit(struct data *data)
{
	if (data->run.writer)
		run_deinit(&data->run);
	perf_code_deinit(&data->code);
	profile_deinit(&data->profile);
	header_deinit(&data->header);
	pool_deinit(&data->comms);
	map_deinit(&data->threads);
	map_deinit(&data->counts);
}

static const char *comm_of(const struct data *data, int tid)
{
	uint32_t number = map_get(&data->threads, tid);
	return number ? pool_get(&data->comms, number) : "";
}

static void rename_process(struct data *data, struct process *process, const char *name)
{
	snprintf(process->name, sizeof(process->name), "%.15s", name);
	writer_fact(data->run.writer, run_process_id(&data->run, process), FACT_NAME, name, 0);
}

/* What ran before perf began has no record of its birth. */
static struct err *find_process(struct data *data, int pid, struct process **process_out)
{
	pid = MAX(pid, 0);
	struct process *process = run_find_process(&data->run, pid, INT64_MAX);
	if (!process) {
		if (!(process = run_fork(&data->run, pid, -1, data->records.first_ns)))
			return err_no_memory();
		if (!pid)
			rename_process(data, process, "swapper");
	}
	*process_out = process;
	return NULL;
}

static struct err *name_thread(struct data *data, struct process *process, int tid,
			       const char *name)
{
	if (!process)
		return err_no_memory();
	if (MAX(data->threads.count, data->run.processes.count) > MAX_TASKS)
		return err_new(ERR_UNSUPPORTED, "it has more than %d threads at one time",
			       MAX_TASKS);
	uint32_t number = 0;
	TRY(pool_intern(&data->comms, name, strnlen(name, sizeof(process->name) - 1), &number));
	process->thread_count += !map_get(&data->threads, tid);
	TRY(map_put(&data->threads, tid, number));
	run_name_thread(&data->run, process, tid, comm_of(data, tid));
	return NULL;
}

static struct err *take_comm(struct data *data, unsigned misc, int64_t time_ns,
			     struct cursor record)
{
	int pid = (int)cursor_u32(&record), tid = (int)cursor_u32(&record);
	const char *name = cursor_text(&record);
	/* That is perf's own child, about to become the command. */
	if (pid <= 0 || (!time_ns && strcmp(name, "perf-exec") == 0))
		return NULL;
	struct process *process = NULL;
	if (time_ns && misc & PERF_RECORD_MISC_COMM_EXEC) {
		if (!(process = run_exec(&data->run, pid, name, time_ns)))
			return err_no_memory();
		map_remove(&data->threads, tid);
	} else {
		TRY(find_process(data, pid, &process));
		if (tid == pid)
			rename_process(data, process, name);
	}
	return name_thread(data, process, tid, name);
}

static struct err *take_task(struct data *data, uint32_t type, int64_t time_ns,
			     struct cursor record)
{
	int pid = (int)cursor_u32(&record), parent_pid = (int)cursor_u32(&record);
	int tid = (int)cursor_u32(&record), parent_tid = (int)cursor_u32(&record);
	struct run *run = &data->run;
	if (pid <= 0)
		return NULL;
	struct process *process = run_find_process(run, pid, INT64_MAX);
	if (type == PERF_RECORD_EXIT) {
		if (!process || !time_ns || !map_get(&data->threads, tid))
			return NULL;
		map_remove(&data->threads, tid);
		if (process->thread_count && --process->thread_count == 0)
			run_exit(run, process, time_ns);
		else
			run_time_thread(run, process, tid, FACT_EXIT_NS, time_ns);
		return NULL;
	}
	/* perf makes up a birth without a time for what is already there, and then lists its code.
	 */
	if (pid != parent_pid &&
	    (time_ns || !(data->header.events.count &&
			  data->header.events.items->attr.sample_type & PERF_SAMPLE_TIME))) {
		if (!(process = run_fork(run, pid, parent_pid, time_ns)))
			return err_no_memory();
	} else {
		TRY(find_process(data, pid, &process));
		if (time_ns)
			run_time_thread(run, process, tid, FACT_BIRTH_NS, time_ns);
	}
	const char *name = comm_of(data, parent_tid);
	if (time_ns)
		map_remove(&data->threads, tid);
	return name_thread(data, process, tid, name);
}

static struct err *take_mapping(struct data *data, const struct perf_event_header *head,
				struct cursor record)
{
	int pid = (int)cursor_u32(&record);
	cursor_u32(&record);
	unsigned mode = head->misc & PERF_RECORD_MISC_CPUMODE_MASK;
	struct process *process = NULL;
	if (head->misc & PERF_RECORD_MISC_MMAP_DATA || mode > PERF_RECORD_MISC_USER)
		return NULL;
	if (mode != PERF_RECORD_MISC_KERNEL)
		TRY(find_process(data, pid, &process));
	if ((process && process->space.count > MAX_MAPPINGS) ||
	    data->run.images.images.count > MAX_FILES)
		return err_new(ERR_UNSUPPORTED,
			       "it has more than %d mappings of code in one process, or %d files",
			       MAX_MAPPINGS, MAX_FILES);
	return perf_code_map(&data->code, process, head, record);
}

static struct err *list_event(struct data *data, struct header_event *event)
{
	const struct perf_event_attr *attr = &event->attr;
	const char *name = header_event_name(&data->header, event);
	bool has_periods =
		attr->sample_type & (PERF_SAMPLE_PERIOD | PERF_SAMPLE_READ) || !attr->freq;
	if (name && !has_periods)
		name = arena_printf(&data->header.arena, "%s-samples", name);
	if (!name)
		return err_no_memory();
	bool is_clock = has_periods && attr->type == PERF_TYPE_SOFTWARE &&
			attr->config <= PERF_COUNT_SW_TASK_CLOCK;
	TRY(profile_event(&data->profile, name, is_clock, attr->sample_type & PERF_SAMPLE_TIME,
			  &event->position));
	event->position++;
	return NULL;
}

static struct err *add_sample(struct data *data, struct header_event *event, uint64_t period,
			      struct profile_sample *sample)
{
	/* The event that was named first orders the report, whichever has the first sample. */
	struct header_event *first = data->header.events.items;
	bool is_dummy =
		first->attr.type == PERF_TYPE_SOFTWARE && first->attr.config == PERF_COUNT_SW_DUMMY;
	if (!first->position && !is_dummy)
		TRY(list_event(data, first));
	if (!event->position)
		TRY(list_event(data, event));
	sample->event = event->position - 1;
	sample->period = (int64_t)MIN(period, INT64_MAX);
	return profile_add(&data->profile, sample);
}

/* With the modifier :S, a sample holds what each event of its group has counted so far. */
static struct err *add_counts(struct data *data, const struct fields *fields,
			      struct profile_sample *sample)
{
	const struct perf_event_attr *attr = &fields->event->attr;
	uint64_t format = attr->read_format;
	struct cursor counts = fields->counts;
	size_t times_bytes =
		sizeof(uint64_t) * __builtin_popcountll(format & (PERF_FORMAT_TOTAL_TIME_ENABLED |
								  PERF_FORMAT_TOTAL_TIME_RUNNING));
	bool is_group = format & PERF_FORMAT_GROUP;
	cursor_take(&counts, is_group ? sizeof(uint64_t) + times_bytes : 0);
	while (cursor_left(&counts)) {
		uint64_t count = cursor_u64(&counts);
		cursor_take(&counts, is_group ? 0 : times_bytes);
		uint64_t id = cursor_u64(&counts);
		cursor_take(&counts, format & FORMAT_LOST ? sizeof(uint64_t) : 0);
		size_t position = map_get(&data->header.ids, id);
		uint64_t key = hash_u64(id) + (attr->inherit ? fields->tid : 0);
		uint64_t before = map_get(&data->counts, key);
		if (!position || count <= before)
			continue;
		TRY(map_put(&data->counts, key, count));
		TRY(add_sample(data, &data->header.events.items[position - 1], count - before,
			       sample));
	}
	return NULL;
}

static struct err *take_sample(struct data *data, unsigned misc, struct fields *fields,
			       struct cursor record)
{
	if (fields->event)
		fields_read_rest(&record, fields);
	if (!fields->event || record.failed) {
		data->unreadable++;
		return NULL;
	}
	struct process *process = NULL;
	TRY(find_process(data, fields->pid, &process));
	struct profile_sample sample = { .time_ns = (int64_t)fields->time_ns, .tid = fields->tid };
	TRY(perf_code_stack(&data->code, process, misc, fields, &sample.stack));
	sample.process = run_process_id(&data->run, process);
	if (cursor_left(&fields->counts) && fields->event->attr.read_format & PERF_FORMAT_ID)
		TRY(add_counts(data, fields, &sample));
	else
		TRY(add_sample(data, fields->event, fields->period, &sample));
	struct import *import = data->profile.import;
	if (import->events % SUBMIT_EVERY_SAMPLES == 0)
		symbolizer_submit(data->run.symbolizer);
	import_pace(import, data->run.writer, sizeof(sample));
	return NULL;
}

static struct err *take_record(void *context, const struct perf_event_header *head,
			       struct cursor record)
{
	struct data *data = context;
	struct fields fields;
	fields_read(&data->header, head->type, &record, &fields);
	if (fields.time_ns >= TRACE_MAX_TIME_NS)
		fields.time_ns = 0;
	int64_t time_ns = (int64_t)fields.time_ns;
	if (time_ns)
		profile_cover(&data->profile, time_ns);
	if (time_ns > data->tidied_ns + NS_PER_S) {
		run_tidy(&data->run, time_ns);
		data->tidied_ns = time_ns;
	}
	if (!data->run.processes.count)
		snprintf(data->run.host, sizeof(data->run.host), "%s",
			 data->header.host ? data->header.host : "");
	switch (head->type) {
	case PERF_RECORD_SAMPLE:
		return take_sample(data, head->misc, &fields, record);
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		return take_mapping(data, head, record);
	case PERF_RECORD_COMM:
		return take_comm(data, head->misc, time_ns, record);
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		return take_task(data, head->type, time_ns, record);
	case PERF_RECORD_LOST:
		cursor_u64(&record);
		return import_add_up(&data->profile.lost, (int64_t)cursor_u64(&record));
	case PERF_RECORD_LOST_SAMPLES:
		return head->misc & MISC_FILTERED
			       ? NULL
			       : import_add_up(time_ns ? &data->dropped : &data->reported_lost,
					       (int64_t)cursor_u64(&record));
	default:
		data->was_throttled |= head->type == PERF_RECORD_THROTTLE;
		return NULL;
	}
}

static void write_facts(const struct header *header, struct writer *writer)
{
	const char *const facts[][2] = {
		{ FACT_HOST, header->host },
		{ FACT_KERNEL, header->release },
		{ FACT_ARCH, header->arch },
		{ FACT_CPU_MODEL, header->cpu_model },
		{ FACT_IMPORT_HEADER "command", header->command },
	};
	for (size_t i = 0; i < COUNT_OF(facts); i++)
		if (facts[i][1])
			writer_fact(writer, 0, facts[i][0], facts[i][1], 0);
	if (header->cpu_count)
		writer_fact(writer, 0, FACT_CPU_COUNT, NULL, header->cpu_count);
}

static void write_gaps(const struct data *data, struct import *import)
{
	struct writer *writer = import->writer;
	unsigned callers = data->code.callers;
	if (data->records.fault)
		import_note(import, NOTE_NOT_MEASURED, IMPORT_THE_REST "run", "%s",
			    data->records.fault);
	if (data->unreadable)
		import_loss(import, "samples", "they are damaged, or of no known event",
			    data->unreadable);
	if (data->dropped)
		import_loss(import, "samples", "the processor dropped them", data->dropped);
	if (data->was_throttled)
		import_note(import, NOTE_NOT_MEASURED, "some samples",
			    "the kernel throttled perf; lower its -F");
	if (data->records.has_hardware_trace)
		import_note(import, NOTE_NOT_MEASURED, "the hardware trace",
			    "`perf inject --itrace` turns it into samples");
	if (data->code.lacks_kernel_symbols)
		writer_note(writer, NOTE_NOT_MEASURED, 0, "function names in the kernel",
			    "neither perf's build-id cache nor /proc/kallsyms gives them",
			    "unpack the result of `perf archive` in ~/.debug");
	if (callers & CALLERS_FOREIGN)
		writer_note(writer, NOTE_NOT_MEASURED, 0, "some callers",
			    "their stacks are of another architecture",
			    "import the output of `perf script`");
	else if (!callers)
		writer_note(writer, NOTE_NOT_MEASURED, 0, "callers", "the samples have no stacks",
			    "add `--call-graph dwarf` to `perf record`");
	else if (callers == CALLERS_CHAINED)
		writer_note(writer, NOTE_METHOD, 0, "Callers come from frame pointers",
			    "code built without them hides its callers",
			    "`perf record --call-graph dwarf` needs none");
}

static struct err *convert(struct import *import)
{
	AUTO(data_deinit) struct data data = { .profile.import = import };
	TRY(run_init(&data.run, import->sink, &(struct symbolizer_options){ .is_thorough = true }));
	data.run.is_past = true;
	data.profile.writer = data.run.writer;
	data.records = (struct records){ import, &data.header, take_record, .context = &data };
	data.code = (struct perf_code){ &data.run, .header = &data.header };
	struct stat status;
	if (fstat(import->input.fd, &status) == 0 && S_ISREG(status.st_mode))
		data.code.written_ns = clock_timespec_ns(status.st_mtim);
	TRY(records_read(&data.records));
	symbolizer_submit(data.run.symbolizer);
	if (!import->events && !sink_failed(import->sink))
		return err_new(ERR_MALFORMED, "it is from perf, but has no samples%s%s",
			       data.records.fault ? ": " : "",
			       data.records.fault ? data.records.fault : "");
	perf_code_finish(&data.code);
	data.profile.lost = MAX(data.profile.lost, data.reported_lost);
	profile_finish(&data.profile);
	write_facts(&data.header, data.run.writer);
	write_gaps(&data, import);
	return NULL;
}

static bool recognises(struct cursor start)
{
	const void *magic = cursor_take(&start, strlen(HEADER_MAGIC));
	return magic && memcmp(magic, HEADER_MAGIC, strlen(HEADER_MAGIC)) == 0;
}

const struct import_format import_perf_data = { "perf.data", recognises, convert };
