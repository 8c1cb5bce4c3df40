/* Opening and closing the target over gdb or cuda-gdb. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/io.h"
#include "base/mem.h"
#include "debug/gdb/gdb.h"

static void gdb_close(struct target *target)
{
	struct gdb *gdb = gdb_of(target);
	channel_close(&gdb->channel);
	mem_free(gdb->step.place);
	vec_deinit(&gdb->step.muted);
	mem_free(gdb);
}

static struct err *gdb_complete(struct target *target, const char *line, struct arena *arena,
				struct debug_words *lines_out)
{
	struct channel *channel = gdb_channel(target);
	AUTO(mi_release) json_t *result = NULL;
	TRY(channel_ask(channel, &result, "-complete %s", channel_quote(channel, line)));
	const json_t *matches = json_object_get(result, "matches");
	TRY(LIST_ALLOC(arena, lines_out, json_array_size(matches)));
	for (size_t i = 0; i < json_array_size(matches); i++) {
		const char *match = json_string_value(json_array_get(matches, i));
		if (!(lines_out->items[lines_out->count++] = arena_strdup(arena, match ?: "")))
			return err_no_memory();
	}
	return NULL;
}

static const struct target_ops operations = {
	.close = gdb_close,
	.next_event = gdb_next_event,
	.start = gdb_start,
	.resume = gdb_resume,
	.interrupt = gdb_interrupt,
	.kill = gdb_kill,
	.add_breakpoint = gdb_add_breakpoint,
	.change_breakpoint = gdb_change_breakpoint,
	.remove_breakpoint = gdb_remove_breakpoint,
	.threads = gdb_threads,
	.select_thread = gdb_select_thread,
	.frames = gdb_frames,
	.select_frame = gdb_select_frame,
	.selected_frame = gdb_selected_frame,
	.variables = gdb_variables,
	.registers = gdb_registers,
	.evaluate = gdb_evaluate,
	.members = gdb_members,
	.read_memory = gdb_read_memory,
	.disassemble = gdb_disassemble,
	.gpu_kernels = gdb_gpu_kernels,
	.gpu_blocks = gdb_gpu_blocks,
	.gpu_threads = gdb_gpu_threads,
	.gpu_focus = gdb_gpu_focus,
	.set_gpu_focus = gdb_set_gpu_focus,
	.console = gdb_console,
	.complete = gdb_complete,
};

static struct err *remark(struct channel *channel, const char *text)
{
	return channel_pretend(channel, "&%s", channel_quote(channel, text));
}

static struct err *map_sources(struct channel *channel, char *const *maps)
{
	for (; maps && *maps; maps++) {
		size_t length = strcspn(*maps, "=");
		const char *old = arena_copy(&channel->scratch, *maps, length);
		if (!old)
			return err_no_memory();
		if (!length || !(*maps)[length])
			return err_new(ERR_USAGE, "a source map is OLD=NEW, not '%s'", *maps);
		TRY(channel_console(channel, NULL, "set substitute-path %s %s",
				    channel_quote(channel, old),
				    channel_quote(channel, *maps + length + 1)));
	}
	return NULL;
}

static struct err *attach(struct gdb *gdb, int pid)
{
	AUTO(err_release)
	struct err *err = channel_ask(&gdb->channel, NULL, "-target-attach %d", pid);
	gdb->is_attached = true;
	if (err && strstr(err_message(err), "not permitted"))
		return err_new(ERR_NOT_FOUND,
			       "cannot attach to process %d: it must be yours and have no other "
			       "debugger, and kernel.yama.ptrace_scope must be 0",
			       pid);
	return err_wrap(TAKE(err), "cannot attach to process %d", pid);
}

/* gdb reports no stop for a core file. */
static struct err *read_core(struct gdb *gdb, const char *path)
{
	struct channel *channel = &gdb->channel;
	AUTO(arena_deinit) struct arena arena = { 0 };
	char *text = NULL, name[32] = "", meaning[96] = "";
	/* gdb takes the rest of the line as the name up to version 15, and later splits it. */
	const char *line = arena_printf(&arena, "target %s %s",
					engine_is_gpu_core(path) ? "cudacore" : "core", path);
	if (!line)
		return err_no_memory();
	struct err *err = channel_capture(channel, line, &arena, &text);
	if (err)
		return err_wrap(err, "cannot read the core file %s", path);
	gdb->has_core = true;
	const char *death = strstr(text, "terminated with signal ");
	const char *exception = strstr(text, "CUDA Exception: ");
	if (exception) {
		strcpy(name, "CUDA_EXCEPTION");
		sscanf(exception, "CUDA Exception: %95[^\n\"\\]", meaning);
	} else if (death)
		sscanf(death, "terminated with signal %31[A-Z0-9], %95[^.\n\"\\]", name, meaning);
	if (strstr(text, "may not match"))
		TRY(remark(channel,
			   "warning: this core file may be of another program or build\n"));
	return channel_pretend(channel,
			       "*stopped,reason=\"%s\",signal-name=\"%s\",signal-meaning=\"%s\"",
			       *name ? "signal-received" : "", name, meaning);
}

static struct err *prepare(struct gdb *gdb, const struct debug_options *options)
{
	struct channel *channel = &gdb->channel;
	AUTO(mi_release) json_t *result = NULL;
	AUTO(arena_deinit) struct arena arena = { 0 };
	char *greeting = NULL;
	TRY(channel_capture(channel, "set mi-async on", &arena, &greeting));
	if (strstr(greeting, "o debugging symbols found"))
		TRY(remark(channel, "The program has no debug information. For source lines and "
				    "variables, build it with -g.\n"));
	TRY(channel_ask(channel, &result, "-info-gdb-mi-command cuda-focus-query"));
	gdb->is_cuda = mi_is(json_object_get(result, "command"), "exists", "true");
	if (gdb->is_cuda)
		TRY(channel_ask(channel, NULL, "-gdb-set cuda coalescing off"));
	TRY(map_sources(channel, options->source_maps));
	if (options->pid)
		return attach(gdb, options->pid);
	return options->core ? read_core(gdb, options->core) : NULL;
}

struct err *gdb_target_open(const struct debug_options *options, struct engine_link link,
			    struct target **target_out)
{
	struct gdb *gdb = mem_alloc(1, sizeof(*gdb));
	if (!gdb) {
		channel_close(&(struct channel){ .link = link });
		return err_no_memory();
	}
	gdb->target = (struct target){ .ops = &operations, .fd = link.from_fd };
	gdb->channel.link = link;
	gdb->channel.side_work = &gdb->target.side_work;
	struct err *err = prepare(gdb, options);
	if (err)
		gdb_close(&gdb->target);
	else
		*target_out = &gdb->target;
	return err;
}

struct err *gdb_target_launch(const struct debug_options *options, struct target **target_out)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	const char *path = NULL, *text = NULL;
	int ends[2], pid = 0;
	TRY(engine_find(options, &arena, &path, &text));
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return err_os(errno, "cannot make a link to gdb");
	struct err *err = engine_start(options, path, ends[1], &pid);
	close(ends[1]);
	if (err) {
		close(ends[0]);
		return err;
	}
	TRY(gdb_target_open(options, (struct engine_link){ ends[0], ends[0], pid }, target_out));
	if (text)
		err_free(remark(gdb_channel(*target_out), text));
	return NULL;
}
