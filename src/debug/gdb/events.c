/* What the engine says unasked, as events. */
#include <signal.h>
#include <string.h>

#include "debug/gdb/gdb.h"

static bool starts_with(const char *text, const char *start)
{
	return text && strncmp(text, start, strlen(start)) == 0;
}

static void read_watchpoint(struct arena *arena, const json_t *results, struct debug_stop *stop)
{
	const json_t *value = json_object_get(results, "value");
	const json_t *point = json_object_get(results, "wpt")	   ?:
			      json_object_get(results, "hw-rwpt") ?:
								    json_object_get(results, "hw-awpt");
	stop->kind = STOP_WATCHPOINT;
	stop->breakpoint = (int)mi_number(point, "number");
	stop->old_value = gdb_text(arena, value, "old");
	stop->value = gdb_text(arena, value, "new") ?: gdb_text(arena, value, "value");
}

static void read_reason(struct arena *arena, const json_t *results, struct debug_stop *stop)
{
	const char *reason = mi_text(results, "reason") ?: "";
	if (strcmp(reason, "signal-received") == 0) {
		stop->name = gdb_text(arena, results, "signal-name");
		stop->text = gdb_text(arena, results, "signal-meaning");
		stop->kind = starts_with(stop->name, "CUDA_EXCEPTION") ? STOP_FAULT : STOP_SIGNAL;
		if (mi_is(results, "signal-name", "SIGINT") || mi_is(results, "signal-name", "0"))
			*stop = (struct debug_stop){ .kind = STOP_INTERRUPT };
	} else if (strcmp(reason, "watchpoint-scope") == 0) {
		stop->kind = STOP_WATCHPOINT;
		stop->breakpoint = (int)mi_number(results, "wpnum");
		stop->is_spent = true;
		stop->text = "It is deleted, because the program has left the block in which its "
			     "expression is valid.";
	} else if (strstr(reason, "watchpoint-trigger"))
		read_watchpoint(arena, results, stop);
	else if (mi_text(results, "bkptno")) {
		stop->kind = STOP_BREAKPOINT;
		stop->breakpoint = (int)mi_number(results, "bkptno");
		stop->is_spent = mi_is(results, "disp", "del");
		stop->text = gdb_text(arena, results, "syscall-name");
	} else if (strcmp(reason, "breakpoint-hit") == 0) {
		stop->kind = STOP_LAUNCH;
		stop->breakpoint = GDB_LAUNCH_SITE;
	} else {
		stop->value = gdb_text(arena, results, "return-value");
		stop->text = gdb_text(arena, results, "msg");
	}
}

static struct err *read_stop(struct gdb *gdb, const json_t *results, struct arena *arena,
			     struct debug_event *event)
{
	struct debug_stop *stop = &event->stop;
	const json_t *frame = json_object_get(results, "frame");
	read_reason(arena, results, stop);
	stop->is_told = json_is_true(json_object_get(results, "told"));
	stop->thread = (int)mi_number(results, "thread-id");
	stop->focus = gdb_focus_of(results);
	stop->frame = gdb_frame(arena, frame);
	TRY(gdb_values(arena, json_object_get(frame, "args"), &stop->arguments));
	if (!frame) {
		AUTO(mi_release) json_t *threads = NULL;
		err_free(channel_ask(&gdb->channel, &threads, "-thread-list-ids"));
		stop->thread = (int)mi_number(threads, "current-thread-id");
		err_free(gdb_selected_frame(&gdb->target, arena, &stop->frame));
		err_free(gdb_gpu_focus(&gdb->target, &stop->focus));
	}
	bool goes_on = false;
	if (gdb->step.focus.is_set)
		TRY(gdb_end_gpu_step(gdb, arena, stop, &goes_on));
	if (stop->kind == STOP_FAULT)
		TRY(gdb_trace_gpu_fault(gdb, arena, stop));
	event->kind = goes_on ? DEBUG_NOTHING : DEBUG_STOPPED;
	gdb->is_interrupted &= goes_on;
	return NULL;
}

/* With `set detach-on-fork off` there are several processes, and the last ends the program. */
static bool turn_to_survivor(struct gdb *gdb)
{
	AUTO(mi_release) json_t *result = NULL;
	err_free(channel_ask(&gdb->channel, &result, "-list-thread-groups"));
	const json_t *groups = json_object_get(result, "groups"), *group;
	for (size_t i = 0; (group = json_array_get(groups, i)); i++) {
		const char *id = mi_text(group, "id");
		if (!starts_with(id, "i") || !mi_text(group, "pid"))
			continue;
		gdb->target.pid = (int)mi_number(group, "pid");
		AUTO(err_release)
		struct err *err = channel_console(&gdb->channel, NULL, "inferior %s", id + 1);
		return !err;
	}
	return false;
}

static struct err *read_halt(struct gdb *gdb, const json_t *results, struct arena *arena,
			     struct debug_event *event)
{
	bool is_detached = mi_is(results, "reason", "detached");
	if (!is_detached && !starts_with(mi_text(results, "reason"), "exited"))
		return read_stop(gdb, results, arena, event);
	event->kind = is_detached ? DEBUG_DETACHED : DEBUG_ENDED;
	event->exit_code = (int)mi_number(results, "exit-code");
	event->text = gdb_text(arena, results, "signal-name");
	gdb->is_interrupted = false;
	TRY(gdb_drop_gpu_step(gdb));
	if (!gdb->has_forked || !turn_to_survivor(gdb)) {
		gdb->target.pid = 0;
		return NULL;
	}
	const char *text =
		is_detached ? "[A process is detached; another is stopped]"
		: event->text
			? arena_printf(arena, "[A process was ended by %s; another is stopped]",
				       event->text)
			: arena_printf(arena, "[A process exited with code %d; another is stopped]",
				       event->exit_code);
	*event = (struct debug_event){ 0 };
	TRY(read_stop(gdb, NULL, arena, event));
	event->stop.text = text;
	return NULL;
}

/* These say again what an event says, or concern only gdb itself. */
static bool is_noise(const char *text)
{
	static const char *const phrases[] = { "Make breakpoint pending", "\" not defined",
					       "No source file named", "No such file or directory",
					       "Error disabling address space randomization" };
	for (size_t i = 0; i < COUNT_OF(phrases); i++)
		if (strstr(text, phrases[i]))
			return true;
	return !text[strspn(text, " \n")];
}

static struct err *read_record(struct gdb *gdb, const struct mi_record *record, struct arena *arena,
			       struct debug_event *event)
{
	const json_t *breakpoint = json_object_get(record->data, "bkpt");
	const char *name = record->name, *text = json_string_value(record->data);
	bool is_created = strcmp(name, "breakpoint-created") == 0;
	if (strcmp(name, "stopped") == 0)
		return read_halt(gdb, record->data, arena, event);
	/* A resumption can still fail after `running`, as when a watchpoint does not fit. */
	if (strcmp(name, "error") == 0 && gdb->channel.is_running) {
		gdb->channel.is_running = false;
		return read_stop(gdb, record->data, arena, event);
	}
	if (strcmp(name, "resumed") == 0)
		event->kind = DEBUG_RUNNING;
	else if (strcmp(name, "thread-group-started") == 0) {
		gdb->target.pid = (int)mi_number(record->data, "pid");
		gdb->has_forked |= !mi_is(record->data, "id", "i1");
	} else if (strcmp(name, "breakpoint-modified") == 0 ||
		   (is_created && !mi_is(breakpoint, "disp", "del"))) {
		event->kind = DEBUG_SITE_MOVED;
		event->site = gdb_site(arena, breakpoint);
		if (is_created)
			event->site.place = gdb_text(arena, breakpoint, "original-location")
						    ?: gdb_text(arena, breakpoint, "what");
	} else if ((record->kind == MI_LOG || record->kind == MI_OTHER) && !is_noise(text)) {
		event->kind = DEBUG_TEXT;
		event->text = arena_printf(arena, "%s%s", text,
					   text[strlen(text) - 1] == '\n' ? "" : "\n");
		return event->text ? NULL : err_no_memory();
	}
	return NULL;
}

static struct err *find_event(struct gdb *gdb, struct arena *arena, struct debug_event *event)
{
	for (;;) {
		AUTO(mi_record_deinit) struct mi_record record = { 0 };
		*event = (struct debug_event){ 0 };
		TRY(channel_next(&gdb->channel, &record));
		if (!record.data)
			return NULL;
		TRY(read_record(gdb, &record, arena, event));
		if (event->kind != DEBUG_NOTHING)
			return NULL;
	}
}

struct err *gdb_next_event(struct target *target, struct arena *arena,
			   struct debug_event *event_out)
{
	struct gdb *gdb = gdb_of(target);
	*event_out = (struct debug_event){ 0 };
	if (gdb->has_told_loss)
		return NULL;
	AUTO(err_release) struct err *err = find_event(gdb, arena, event_out);
	if (err_code(err) != ERR_ELSEWHERE)
		return TAKE(err);
	/* gdb stops threads with SIGSTOP, and one may have been on its way. */
	if (gdb->is_attached && gdb->channel.link.pid && target->pid > 0)
		kill(target->pid, SIGCONT);
	gdb->has_told_loss = true;
	*event_out = (struct debug_event){ .kind = DEBUG_LOST,
					   .text = arena_strdup(arena, err_message(err))
							   ?: "gdb has gone" };
	return NULL;
}
