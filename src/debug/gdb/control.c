/* Running, stepping and breakpoints. */
#include <stdlib.h>
#include <string.h>

#include "debug/gdb/gdb.h"

static bool has_queued(const struct channel *channel, size_t from, const char *name)
{
	for (size_t i = MAX(from, channel->taken); i < channel->queue.count; i++)
		if (strcmp(channel->queue.items[i].name, name) == 0)
			return true;
	return false;
}

static struct err *end_process(struct gdb *gdb)
{
	TRY(channel_console(&gdb->channel, NULL, "kill"));
	gdb->channel.is_running = gdb->is_interrupted = false;
	gdb->target.pid = 0;
	return gdb_drop_gpu_step(gdb);
}

struct err *gdb_kill(struct target *target)
{
	TRY(end_process(gdb_of(target)));
	return channel_pretend(gdb_channel(target),
			       "*stopped,reason=\"exited-signalled\",signal-name=\"SIGKILL\"");
}

struct err *gdb_start(struct target *target, const char *arguments, bool stops_at_main)
{
	struct channel *channel = gdb_channel(target);
	if (target->pid)
		err_free(end_process(gdb_of(target)));
	gdb_of(target)->is_attached = false;
	if (arguments)
		TRY(channel_console(channel, NULL, "set args %s", arguments));
	TRY(channel_ask(channel, NULL, "-exec-run%s", stops_at_main ? " --start" : ""));
	for (size_t i = channel->taken; i < channel->queue.count; i++)
		if (strcmp(channel->queue.items[i].name, "thread-group-started") == 0)
			target->pid = (int)mi_number(channel->queue.items[i].data, "pid");
	return NULL;
}

struct err *gdb_go(struct gdb *gdb, enum resume how, const char *place)
{
	static const char *const commands[] = {
		[RESUME_CONTINUE] = "continue",
		[RESUME_STEP] = "step",
		[RESUME_NEXT] = "next",
		[RESUME_FINISH] = "finish",
		[RESUME_STEP_INSTRUCTION] = "step-instruction",
		[RESUME_NEXT_INSTRUCTION] = "next-instruction",
		[RESUME_UNTIL] = "until",
	};
	struct channel *channel = &gdb->channel;
	if (how == RESUME_ADVANCE)
		return channel_console(channel, NULL, "advance %s&", place ?: "");
	return channel_ask(channel, NULL, "-exec-%s %.*s", commands[how],
			   (int)strcspn(place ?: "", "\n"), place ?: "");
}

struct err *gdb_resume(struct target *target, enum resume how, const char *place)
{
	struct gdb *gdb = gdb_of(target);
	if (gdb->is_cuda && how != RESUME_CONTINUE)
		TRY(gdb_begin_gpu_step(gdb, how, place));
	struct err *err = gdb_go(gdb, how, place);
	if (err)
		err_free(gdb_drop_gpu_step(gdb));
	return err;
}

struct err *gdb_interrupt(struct target *target)
{
	struct gdb *gdb = gdb_of(target);
	if (gdb->is_interrupted || !gdb->channel.is_running)
		return NULL;
	gdb->is_interrupted = true;
	return channel_ask(&gdb->channel, NULL, "-exec-interrupt");
}

struct err *gdb_console(struct target *target, const char *line, FILE *out)
{
	struct channel *channel = gdb_channel(target);
	size_t from = channel->queue.count;
	bool was_running = channel->is_running;
	struct err *err = channel_console(channel, out, "%s", line);
	/* A stop in a function that an expression calls fails the command, and gdb prints it. */
	for (size_t i = from; err && out && i < channel->queue.count; i++)
		if (strcmp(channel->queue.items[i].name, "stopped") == 0)
			json_object_set_new(channel->queue.items[i].data, "told", json_true());
	TRY(err);
	if (channel->is_running && !was_running)
		return channel_pretend(channel, "*resumed");
	if (!has_queued(channel, from, "thread-group-exited") ||
	    has_queued(channel, from, "stopped"))
		return NULL;
	return channel_pretend(channel, "*stopped,reason=\"detached\"");
}

struct break_site gdb_site(struct arena *arena, const json_t *breakpoint)
{
	struct break_site site = { .id = (int)mi_number(breakpoint, "number"),
				   .ignore_count = (unsigned)mi_number(breakpoint, "ignore") };
	const json_t *places = json_object_get(breakpoint, "locations"), *first = NULL;
	/* cuda-gdb switches off the places on the host that stand in for a kernel's lines. */
	for (size_t i = 0; i < json_array_size(places); i++)
		if (mi_is(json_array_get(places, i), "enabled", "y") && !site.count++)
			first = json_array_get(places, i);
	site.is_pending = mi_is(breakpoint, "addr", "<PENDING>") || (places && !first);
	if (!site.is_pending) {
		site.count = MAX(site.count, 1);
		site.frame = gdb_frame(arena, first ?: breakpoint);
	}
	return site;
}

static struct err *break_on_launch(struct gdb *gdb, const struct break_request *request)
{
	if (!gdb->is_cuda)
		return err_new(ERR_NOT_FOUND, "only cuda-gdb sees launches: start again with "
					      "--gdb cuda-gdb, or without a GPU with --emulate");
	if (request->condition || request->ignore_count || request->is_temporary)
		return err_new(ERR_NOT_FOUND, "a breakpoint on launches takes no condition or "
					      "count; break on the kernel's name for that");
	return channel_ask(&gdb->channel, NULL, "-gdb-set cuda break_on_launch %s",
			   request->is_disabled ? "none" : "application");
}

static struct err *add_watchpoint(struct gdb *gdb, const struct break_request *request, int *id_out)
{
	static const char *const flags[] = {
		[BREAK_WRITE] = "", [BREAK_READ] = "-r", [BREAK_ACCESS] = "-a"
	};
	static const char *const keys[] = {
		[BREAK_WRITE] = "wpt", [BREAK_READ] = "hw-rwpt", [BREAK_ACCESS] = "hw-awpt"
	};
	AUTO(mi_release) json_t *result = NULL;
	struct gpu_focus focus;
	TRY(gdb_gpu_focus(&gdb->target, &focus));
	/* cuda-gdb would accept it, and watch the host's memory at that address. */
	if (focus.is_set)
		return err_new(ERR_NOT_FOUND, "a GPU has no watchpoints; --emulate has them");
	TRY(channel_ask(&gdb->channel, &result, "-break-watch %s -- %s", flags[request->kind],
			channel_quote(&gdb->channel, request->place)));
	*id_out = (int)mi_number(json_object_get(result, keys[request->kind]), "number");
	return NULL;
}

static struct err *add_catchpoint(struct channel *channel, const struct break_request *request,
				  int *id_out)
{
	TRY(channel_console(channel, NULL, "%scatch %s", request->is_temporary ? "t" : "",
			    request->place));
	for (size_t i = channel->queue.count; i-- > channel->taken;) {
		struct mi_record *record = &channel->queue.items[i];
		if (strcmp(record->name, "breakpoint-created") == 0) {
			*id_out = (int)mi_number(json_object_get(record->data, "bkpt"), "number");
			*record->name = 0;
			return NULL;
		}
	}
	return err_new(ERR_NOT_FOUND, "gdb cannot catch '%s'", request->place);
}

struct err *gdb_add_breakpoint(struct target *target, const struct break_request *request,
			       struct arena *arena, struct break_site *site_out)
{
	struct channel *channel = gdb_channel(target);
	AUTO(mi_release) json_t *result = NULL;
	struct break_site site = { .id = GDB_LAUNCH_SITE };
	if (request->kind == BREAK_CODE) {
		TRY(channel_ask(channel, &result, "-break-insert -f%s -- %s",
				request->is_temporary ? " -t" : "",
				channel_quote(channel, request->place)));
		site = gdb_site(arena, json_object_get(result, "bkpt"));
	} else if (request->kind == BREAK_LAUNCH)
		TRY(break_on_launch(gdb_of(target), request));
	else if (request->kind == BREAK_CATCH)
		TRY(add_catchpoint(channel, request, &site.id));
	else
		TRY(add_watchpoint(gdb_of(target), request, &site.id));
	if (request->condition || request->ignore_count || request->is_disabled) {
		struct err *err = gdb_change_breakpoint(target, site.id, request);
		if (err) {
			err_free(gdb_remove_breakpoint(target, site.id));
			return err;
		}
	}
	*site_out = site;
	return NULL;
}

/* News that still waits has the old count, which would read as hits that were passed over. */
static struct err *set_ignore_count(struct channel *channel, int id, unsigned count)
{
	TRY(channel_ask(channel, NULL, "-break-after %d %u", id, count));
	for (size_t i = channel->taken; i < channel->queue.count; i++) {
		json_t *breakpoint = json_object_get(channel->queue.items[i].data, "bkpt");
		if ((int)mi_number(breakpoint, "number") == id &&
		    json_object_set_new(breakpoint, "ignore", json_sprintf("%u", count)))
			return err_no_memory();
	}
	return NULL;
}

struct err *gdb_change_breakpoint(struct target *target, int id,
				  const struct break_request *request)
{
	struct channel *channel = gdb_channel(target);
	const char *condition = request->condition ?: "";
	if (id == GDB_LAUNCH_SITE)
		return break_on_launch(gdb_of(target), request);
	if (strchr(condition, '\n'))
		return err_new(ERR_NOT_FOUND, "a condition must be one line");
	struct err *err = channel_console(channel, NULL, "condition %d %s", id, condition);
	/* A kernel's variables are not known until it is loaded. */
	if (err && gdb_of(target)->is_cuda && strncmp(err_message(err), "No symbol", 9) == 0) {
		err_free(err);
		err = channel_console(channel, NULL, "condition -force %d %s", id, condition);
	}
	TRY(err);
	TRY(set_ignore_count(channel, id, request->ignore_count));
	return channel_ask(channel, NULL, "-break-%s %d",
			   request->is_disabled ? "disable" : "enable", id);
}

struct err *gdb_remove_breakpoint(struct target *target, int id)
{
	if (id == GDB_LAUNCH_SITE)
		return break_on_launch(gdb_of(target),
				       &(struct break_request){ .is_disabled = true });
	return channel_ask(gdb_channel(target), NULL, "-break-delete %d", id);
}
