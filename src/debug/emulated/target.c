/* Opening and running the emulated target, and its events. */
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"
#include "base/mem.h"
#include "debug/emulated/emulated.h"
#include "debug/emulated/sitting.h"

enum { MAX_OWN_FRAMES = 64 };

static void close_target(struct target *target)
{
	struct emulated *self = emulated_of(target);
	if (self->host)
		TARGET(self->host, close);
	while (self->sites.count)
		sites_drop(self, self->sites.items);
	int *fds[] = { &target->fd, &self->listener_fd, &self->fd, &self->journal_fd,
		       &self->library_fd };
	for (size_t i = 0; i < COUNT_OF(fds); i++)
		fd_release(fds[i]);
	device_deinit(&self->device);
	vec_deinit(&self->inbox);
	vec_deinit(&self->sites);
	vec_deinit(&self->stepping.goals);
	vec_deinit(&self->news);
	vec_deinit(&self->stack);
	map_deinit(&self->settled);
	map_deinit(&self->history);
	arena_deinit(&self->news_arena);
	arena_deinit(&self->history_arena);
	mem_free(self);
}

static const char *copied(struct arena *arena, const char *text)
{
	return text ? arena_strdup(arena, text) : NULL;
}

/* The trap is raised deep in the emulator. The frame to show is the one that called into that. */
static struct err *select_caller(struct emulated *self, struct arena *arena,
				 struct debug_stop *stop)
{
	struct debug_frames frames;
	TRY(TARGET(self->host, frames, 0, MAX_OWN_FRAMES, arena, &frames));
	struct defect_place place =
		stop->kind == STOP_FAULT ? self->host_place : (struct defect_place){ 0 };
	for (size_t i = 0; i < frames.count; i++) {
		const struct debug_frame *frame = &frames.items[i];
		bool is_meant = place.line
					? frame->line == place.line && frame->file && place.file &&
						  strcmp(io_base_name(frame->file),
							 io_base_name(place.file)) == 0
					: frame->function && strcmp(frame->function, "main") == 0;
		if (is_meant) {
			stop->frame = *frame;
			return TARGET(self->host, select_frame, frame->level);
		}
	}
	return NULL;
}

static struct err *present_trap(struct emulated *self, struct arena *arena, struct debug_stop *stop)
{
	struct debug_stop own = self->stop;
	own.name = copied(arena, own.name);
	own.text = copied(arena, own.text);
	own.old_value = copied(arena, own.old_value);
	own.value = copied(arena, own.value);
	own.thread = stop->thread;
	own.frame = stop->frame;
	*stop = own;
	if (own.is_spent)
		TRY(sites_remove(&self->target, own.breakpoint));
	if (!self->focus.path)
		return select_caller(self, arena, stop);
	TRY(grid_focus(&self->target, &stop->focus));
	stop->frame = stacks_describe(self, arena, selected_frame(self), self->level);
	return looking_list(self, selected_frame(self), true, false, true, arena, &stop->arguments);
}

static struct err *go_on(struct emulated *self, struct debug_event *event)
{
	event->kind = DEBUG_NOTHING;
	return TARGET(self->host, resume, RESUME_CONTINUE, NULL);
}

static struct err *take_stop(struct emulated *self, struct arena *arena, struct debug_event *event)
{
	struct debug_stop *stop = &event->stop;
	struct point *site = stop->breakpoint ? sites_with_id(self, stop->breakpoint) : NULL;
	enum trap trap = self->trap;
	device_forget_memory(&self->device);
	if (trap && stop->kind == STOP_SIGNAL && strcmp(stop->name ?: "", "SIGTRAP") == 0) {
		self->trap = TRAP_NONE;
		TRY(sites_mend_host(self));
		return trap == TRAP_SITES ? go_on(self, event) : present_trap(self, arena, stop);
	}
	/* An interrupt is for the kernel if one runs, and it can only pause between instructions.
	 */
	if (stop->kind == STOP_INTERRUPT && self->device.has_kernel && !self->wants_interrupt) {
		self->wants_interrupt = !trap;
		reports_call_attention(self);
		return go_on(self, event);
	}
	/* gdb sees a kernel's access to managed memory too, as one of the emulator's. */
	if (site && stop->kind == STOP_WATCHPOINT && !stop->is_spent && self->device.has_kernel)
		return go_on(self, event);
	if (site && stop->is_spent)
		sites_drop(self, site);
	self->wants_interrupt = false;
	if (!trap)
		self->focus.path = NULL;
	return NULL;
}

static void give_news(struct emulated *self, struct arena *arena, struct debug_event *event)
{
	*event = self->news.items[0];
	event->text = copied(arena, event->text);
	event->site.frame.function = copied(arena, event->site.frame.function);
	event->site.frame.path = copied(arena, event->site.frame.path);
	memmove(self->news.items, self->news.items + 1, --self->news.count * sizeof(*event));
}

static struct err *take_host_event(struct emulated *self, struct arena *arena,
				   struct debug_event *event)
{
	self->target.pid = self->host->pid;
	switch (event->kind) {
	case DEBUG_STOPPED:
		return take_stop(self, arena, event);
	case DEBUG_SITE_MOVED:
		return sites_note_moved(self, arena, &event->site);
	case DEBUG_RUNNING:
		self->focus.path = NULL;
		return NULL;
	case DEBUG_ENDED:
	case DEBUG_DETACHED:
	case DEBUG_LOST:
		reports_hang_up(self);
		return NULL;
	default:
		return NULL;
	}
}

static struct err *next_event(struct target *target, struct arena *arena,
			      struct debug_event *event_out)
{
	struct emulated *self = emulated_of(target);
	if (!self->news.count && !self->trap)
		arena_deinit(&self->news_arena);
	while (!self->news.count) {
		TRY(TARGET(self->host, next_event, arena, event_out));
		bool is_silent = event_out->kind == DEBUG_NOTHING;
		TRY(take_host_event(self, arena, event_out));
		if (event_out->kind != DEBUG_NOTHING)
			return NULL;
		if (is_silent)
			TRY(reports_serve(self));
		if (is_silent && !self->news.count)
			return NULL;
	}
	give_news(self, arena, event_out);
	return NULL;
}

static struct err *start(struct target *target, const char *arguments, bool stops_at_main)
{
	struct emulated *self = emulated_of(target);
	struct err *err = TARGET(self->host, start, arguments, stops_at_main);
	reports_hang_up(self);
	target->pid = self->host->pid;
	return err;
}

static struct err *resume(struct target *target, enum resume how, const char *place)
{
	struct emulated *self = emulated_of(target);
	TRY(sites_mend_host(self));
	if (!self->trap)
		self->stepping.order.thread.is_set = false;
	if (self->focus.path && how != RESUME_CONTINUE && !self->trap) {
		TRY(stepping_begin(self, how, place));
		how = RESUME_CONTINUE;
		place = NULL;
	}
	/* A kernel that gdb stopped in full run must hear of new breakpoints. */
	if (self->device.has_kernel && !self->device.paths.count)
		reports_call_attention(self);
	return TARGET(self->host, resume, how, place);
}

static struct err *interrupt(struct target *target)
{
	return TARGET(emulated_of(target)->host, interrupt);
}

static struct err *kill_process(struct target *target)
{
	return TARGET(emulated_of(target)->host, kill);
}

static const struct target_ops operations = {
	.close = close_target,
	.next_event = next_event,
	.start = start,
	.resume = resume,
	.interrupt = interrupt,
	.kill = kill_process,
	.add_breakpoint = sites_add,
	.change_breakpoint = sites_change,
	.remove_breakpoint = sites_remove,
	.threads = stacks_threads,
	.select_thread = stacks_select_thread,
	.frames = stacks_frames,
	.select_frame = stacks_select_frame,
	.selected_frame = stacks_selected_frame,
	.variables = looking_variables,
	.registers = looking_registers,
	.evaluate = looking_evaluate,
	.members = looking_members,
	.read_memory = looking_read_memory,
	.disassemble = stacks_disassemble,
	.gpu_kernels = grid_kernels,
	.gpu_blocks = grid_blocks,
	.gpu_threads = grid_threads,
	.gpu_focus = grid_focus,
	.set_gpu_focus = grid_set_focus,
	.console = console_run,
	.complete = looking_complete,
};

/* The user's own come first. The result ends with NULL, and is NULL if memory ran out. */
static char **joined(struct arena *arena, char *const *own, char *const *added, size_t count)
{
	size_t known = 0;
	while (own && own[known])
		known++;
	char **all = arena_alloc(arena, known + count + 1, sizeof(*all));
	for (size_t i = 0; all && i < known + count; i++)
		if (!(all[i] = i < known ? own[i] : added[i - known]))
			return NULL;
	return all;
}

static struct err *launch(struct emulated *self, struct debug_options options, struct arena *arena)
{
	if ((self->target.fd = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
	    (self->journal_fd = memfd_create("journal", MFD_CLOEXEC)) < 0)
		return err_os(errno, "cannot prepare the emulator");
	char *socket_name = NULL, *library = NULL;
	const char *asan = getenv("ASAN_OPTIONS");
	TRY(reports_listen(self, arena, &socket_name));
	TRY(library_prepare(self, options.library_folder, arena, &library));
	char *added[] = {
		arena_printf(arena, PROBE_VARIABLE "=%s", socket_name),
		arena_printf(arena, JOURNAL_VARIABLE "=/proc/%d/fd/%d", getpid(), self->journal_fd),
		arena_printf(arena, JOURNAL_CHECK_VARIABLE "=1"),
		arena_printf(arena, "ASAN_OPTIONS=verify_asan_link_order=0%s%s", asan ? ":" : "",
			     asan ?: ""),
	};
	options.environment = joined(arena, options.environment, added, COUNT_OF(added));
	options.preloads = joined(arena, options.preloads, &library, 1);
	if (!options.environment || !options.preloads)
		return err_no_memory();
	TRY(gdb_target_launch(&options, &self->host));
	if (epoll_ctl(self->target.fd, EPOLL_CTL_ADD, self->host->fd,
		      &(struct epoll_event){ .events = EPOLLIN }))
		return err_os(errno, "cannot wait for gdb");
	AUTO(mem_release) char *program = NULL;
	TRY(engine_find_program(&options, &program));
	code_add_file(&self->device.code, program);
	return NULL;
}

struct err *emulated_target_launch(const struct debug_options *options, struct target **target_out)
{
	if (options->pid || options->core)
		return err_new(ERR_USAGE,
			       "--emulate starts the program itself, so it takes no running "
			       "process and no core file");
	struct emulated *self = mem_alloc(1, sizeof(*self));
	if (!self)
		return err_no_memory();
	self->target = (struct target){ .ops = &operations, .fd = -1 };
	self->listener_fd = self->fd = self->journal_fd = self->library_fd =
		self->device.memory_fd = -1;
	self->source_maps = options->source_maps;
	self->options = (struct print_options){ .elements = 200, .repeats = 10 };
	AUTO(arena_deinit) struct arena arena = { 0 };
	struct err *err = launch(self, *options, &arena);
	if (err)
		close_target(&self->target);
	else
		*target_out = &self->target;
	return err;
}
