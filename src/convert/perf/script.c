/* The text of `perf script`: a line for each sample, and below it its stack from the leaf on. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/map.h"
#include "convert/lines.h"
#include "convert/named.h"
#include "convert/perf/profile.h"
#include "convert/perf/script_line.h"
#include "convert/trace.h"
#include "format/keys.h"

enum { MAX_COMM_BYTES = 64, MAX_STACK_BYTES = 64 << 20, PEEKED_BYTES = 512 };

/* Texts are offsets in `script.texts`. */
struct frame {
	uint64_t address;
	uint32_t symbol, module, file;
	int64_t line;
	bool is_inlined;
};

struct thread {
	int64_t start_ns; /* of a process's first thread: when the process was first seen */
	char comm[MAX_COMM_BYTES];
	bool is_named;
};

struct script {
	struct profile profile;
	struct lines lines;
	struct named names;
	struct map positions; /* by pid and tid: 1 + the place in `threads` */
	VEC(struct thread) threads;
	bool has_sample, lacks_pids, has_callers, has_modules, has_sources;
	struct profile_sample sample;
	VEC(struct frame) frames;
	VEC(char) texts;
	int64_t skipped, first_skipped;
};

static void script_deinit(struct script *script)
{
	profile_deinit(&script->profile);
	lines_deinit(&script->lines);
	named_deinit(&script->names);
	map_deinit(&script->positions);
	vec_deinit(&script->threads);
	vec_deinit(&script->frames);
	vec_deinit(&script->texts);
}

static bool peek(struct cursor *start, char *line_out)
{
	struct cursor line;
	if (!lines_peek(start, &line))
		return false;
	*(char *)mempcpy(line_out, line.at, MIN(cursor_left(&line), PEEKED_BYTES - 1)) = 0;
	return true;
}

/* Without a time, any number before a word with a colon would do, as in "2 errors: see above". */
static bool is_likely(const struct script_head *head)
{
	struct script_frame frame;
	return head->time_ns ||
	       (!strchr(head->rest, ';') && (!*head->rest || strchr(head->event, ':') ||
					     script_parse_frame(head->rest, &frame)));
}

static bool recognises(struct cursor start)
{
	char line[PEEKED_BYTES];
	struct script_head head;
	struct script_frame frame;
	/* With standard error in the same file, a few warnings come first. */
	for (int i = 0; i < 8 && peek(&start, line); i++) {
		if ((!i && strchr("[{", line[strspn(line, " \t")])) ||
		    line[strcspn(line, ";:")] == ';')
			return false;
		if (*line == '\t' ? i && script_parse_frame(line, &frame)
				  : script_parse_head(line, false, &head) && is_likely(&head))
			return true;
	}
	return false;
}

static const char *text_at(const struct script *script, uint32_t offset)
{
	return script->texts.items + offset;
}

static struct err *keep_text(struct script *script, const char *text, uint32_t *offset_out)
{
	*offset_out = script->texts.count;
	return vec_append(&script->texts, text, strlen(text) + 1);
}

static struct err *add_frame(struct script *script, const struct script_frame *parsed)
{
	if (script->frames.count == NAMED_MAX_DEPTH || script->texts.count > MAX_STACK_BYTES)
		return err_new(ERR_UNSUPPORTED, "a stack is more than %d deep, or over %d MiB",
			       NAMED_MAX_DEPTH, MAX_STACK_BYTES >> 20);
	struct frame frame = { parsed->address, .is_inlined = parsed->is_inlined };
	script->has_modules |= *parsed->module != 0;
	TRY(keep_text(script, parsed->symbol, &frame.symbol));
	TRY(keep_text(script, parsed->module, &frame.module));
	frame.file = script->texts.count - 1;
	return vec_push(&script->frames, frame);
}

static struct err *end_sample(struct script *script)
{
	if (!script->has_sample)
		return NULL;
	struct writer *writer = script->profile.writer;
	int64_t *stack = &script->sample.stack;
	bool is_in_kernel = false;
	for (size_t i = script->frames.count; i-- > 0;) {
		struct frame *frame = &script->frames.items[i];
		if (frame->is_inlined && i + 1 < script->frames.count &&
		    frame[1].address == frame->address)
			frame->module = frame[1].module;
		struct code_name code = { text_at(script, frame->symbol),
					  text_at(script, frame->module),
					  text_at(script, frame->file), NAME_SYMBOL,
					  .line = frame->line };
		code.is_in_kernel = strncmp(code.module, "[kernel.", 8) == 0 ||
				    (frame->address >> 48 == 0xffff && (*code.module || !i));
		if (code.is_in_kernel && !is_in_kernel)
			*stack = writer_stack(writer, *stack,
					      writer_marker_frame(writer, MARKER_KERNEL));
		is_in_kernel |= code.is_in_kernel;
		if (*code.name || !code.is_in_kernel)
			TRY(named_push(&script->names, &code, stack));
	}
	if (!*stack)
		TRY(named_push(&script->names, &(struct code_name){ 0 }, stack));
	script->has_callers |= script->frames.count > 1;
	TRY(profile_add(&script->profile, &script->sample));
	import_pace(script->profile.import, writer, script->texts.count + sizeof(script->sample));
	script->has_sample = false;
	script->frames.count = script->texts.count = 0;
	return NULL;
}

static struct err *find_thread(struct script *script, int64_t pid, int64_t tid, int64_t time_ns,
			       struct thread **thread_out)
{
	uint64_t key = map_key_pair(pid, tid);
	if (!map_get(&script->positions, key)) {
		if (script->threads.count == TRACE_MAX_TRACKS)
			return err_new(ERR_UNSUPPORTED, "it has more than %d threads",
				       TRACE_MAX_TRACKS);
		TRY(vec_push(&script->threads, (struct thread){ .start_ns = time_ns }));
		TRY(map_put(&script->positions, key, script->threads.count));
	}
	*thread_out = &script->threads.items[map_get(&script->positions, key) - 1];
	return NULL;
}

static struct err *find_task(struct script *script, const struct script_head *head)
{
	struct writer *writer = script->profile.writer;
	struct profile_sample *sample = &script->sample;
	sample->tid = head->tid == SCRIPT_MISSING ? -1 : head->tid;
	int64_t pid = head->pid == SCRIPT_MISSING ? sample->tid : head->pid;
	script->lacks_pids |= head->pid == SCRIPT_MISSING;
	bool is_time = script->profile.events.items[sample->event].is_cpu_time;
	int64_t start_ns = MAX(head->time_ns - (is_time ? sample->period : 0), 0);

	struct thread *thread = NULL;
	TRY(find_thread(script, pid, pid, start_ns, &thread));
	struct clock_row clock = { .name = writer_text(writer, "monotonic") };
	struct process_row process = { writer_intern(writer, TABLE_CLOCKS, &clock), MAX(pid, 0),
				       .start_ns = thread->start_ns };
	sample->process = writer_intern(writer, TABLE_PROCESSES, &process);
	bool names_process = pid == sample->tid || !thread->is_named;
	thread->is_named = true;
	size_t known = script->threads.count;
	TRY(find_thread(script, pid, sample->tid, start_ns, &thread));
	if (*thread->comm && known == script->threads.count &&
	    strncmp(thread->comm, head->comm, MAX_COMM_BYTES - 1) == 0)
		return NULL;
	snprintf(thread->comm, sizeof(thread->comm), "%s", *head->comm ? head->comm : "?");
	struct fact_row name = { sample->process, profile_tid(sample->tid),
				 .key = writer_text(writer, FACT_NAME),
				 .text = writer_text(writer, thread->comm) };
	writer_add(writer, TABLE_FACTS, &name);
	if (names_process)
		writer_fact(writer, sample->process, FACT_NAME, thread->comm, 0);
	return NULL;
}

static bool is_clock(const char *event)
{
	size_t length = strcspn(event, ":/");
	return (length == 9 && strncmp(event, "cpu-clock", length) == 0) ||
	       (length == 10 && strncmp(event, "task-clock", length) == 0);
}

static struct err *take_head(struct script *script, const struct script_head *head)
{
	TRY(end_sample(script));
	/* From --show-lost-events and its kin. */
	if (!*head->event && strncmp(head->rest, "PERF_RECORD_", 12) == 0) {
		const char *lost = strstr(head->rest, "PERF_RECORD_LOST lost ");
		return lost ? import_add_up(&script->profile.lost,
					    llabs(MAX(strtoll(lost + 22, NULL, 10), 0)))
			    : NULL;
	}
	/* Without periods, one can only count the samples. */
	bool has_period = head->period >= 0;
	char name[PROFILE_MAX_NAME_BYTES];
	snprintf(name, sizeof(name), "%.180s%s", head->event,
		 has_period ? (*head->event ? "" : "events")
			    : (*head->event ? "-samples" : "samples"));
	script->sample = (struct profile_sample){ .time_ns = head->time_ns,
						  .period = has_period ? head->period : 1 };
	TRY(profile_event(&script->profile, name, has_period && is_clock(name), head->time_ns,
			  &script->sample.event));
	TRY(find_task(script, head));
	script->has_sample = true;
	/* A tracepoint prints its fields here, and they may start as an address does. */
	struct script_frame frame;
	return !strchr(head->rest, '=') && script_parse_frame(head->rest, &frame)
		       ? add_frame(script, &frame)
		       : NULL;
}

/* A last line may only have lost its line feed. It has lost more if its file's name is missing. */
static bool is_cut(const struct script *script, const char *line)
{
	return script->lines.is_unended &&
	       (script->profile.import->input.is_cut ||
		(script->has_modules && !script->has_sources && line[strlen(line) - 1] != ')'));
}

static struct err *take_line(struct script *script, char *line, bool *follows_head)
{
	bool is_first_frame = *follows_head;
	*follows_head = false;
	if (!*line || *line == '#')
		return NULL;
	if (is_cut(script, line)) {
		script->profile.import->input.is_cut = true;
		/* The stack lacks its root. */
		script->has_sample &= *line != '\t';
		return NULL;
	}
	struct script_head head;
	struct script_frame frame;
	if (*line != '\t' &&
	    script_parse_head(line,
			      !isblank((uint8_t)*line) && !script->profile.has_times &&
				      !script->lines.is_unended,
			      &head)) {
		*follows_head = true;
		return take_head(script, &head);
	}
	if (script->has_sample && isblank((uint8_t)*line) && script_parse_frame(line, &frame)) {
		/* What the first line had was the address of the data, or the leaf once more. */
		if (is_first_frame)
			script->frames.count = 0;
		return add_frame(script, &frame);
	}
	struct frame *last =
		script->frames.count ? &script->frames.items[script->frames.count - 1] : NULL;
	const char *file = "";
	if (last && script->texts.count <= MAX_STACK_BYTES &&
	    script_parse_source(line, &file, &last->line)) {
		script->has_sources = true;
		return keep_text(script, file, &last->file);
	}
	if (!script->skipped++)
		script->first_skipped = script->lines.number;
	return NULL;
}

static struct err *take_lines(struct script *script)
{
	for (bool follows_head = false; !sink_failed(script->profile.import->sink);) {
		char *line = NULL;
		TRY(lines_next(&script->lines, &line));
		if (!line)
			break;
		TRY(take_line(script, line, &follows_head));
	}
	return end_sample(script);
}

static struct err *convert(struct import *import)
{
	struct writer *writer = import->writer;
	AUTO(script_deinit)
	struct script script = { .profile = { .import = import, .writer = writer },
				 .lines.input = &import->input,
				 .names.writer = writer };
	struct err *err = take_lines(&script);
	TRY(err_wrap(err, "line %" PRId64, script.lines.number));
	if (!import->events && !sink_failed(import->sink))
		return err_new(ERR_MALFORMED, "it is text from `perf script` without any samples");
	profile_finish(&script.profile);
	if (script.skipped) {
		char reason[96];
		snprintf(reason, sizeof(reason),
			 "they are neither samples nor frames; the first is line %" PRId64,
			 script.first_skipped);
		import_loss(import, "lines", reason, script.skipped);
	}
	if (import->input.is_cut)
		import_note(import, NOTE_NOT_MEASURED, IMPORT_THE_REST "samples",
			    "the file is cut short on line %" PRId64, script.lines.number - 1);
	if (script.lacks_pids && script.threads.count > 1)
		writer_note(writer, NOTE_METHOD, 0, "Each thread counts as a process",
			    "the text has no process ids", "run `perf script -F +pid`");
	if (!script.has_callers)
		writer_note(writer, NOTE_NOT_MEASURED, 0, "callers", "the samples have no stacks",
			    "add `--call-graph dwarf` to `perf record`");
	return NULL;
}

const struct import_format import_perf_script = { "perf script", recognises, convert };
