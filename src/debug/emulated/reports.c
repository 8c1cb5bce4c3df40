/* Takes the emulator's reports, and answers each with orders. */
#include <errno.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/io.h"
#include "base/socket.h"
#include "debug/emulated/sitting.h"

enum { CHUNK_BYTES = 1 << 18, PATIENCE_S = 5 };

static struct err *poll_too(struct emulated *self, int fd)
{
	return epoll_ctl(self->target.fd, EPOLL_CTL_ADD, fd,
			 &(struct epoll_event){ .events = EPOLLIN })
		       ? err_os(errno, "cannot wait for the emulator")
		       : NULL;
}

/* The kernel picks an abstract name, so no file is left behind. */
struct err *reports_listen(struct emulated *self, struct arena *arena, char **name_out)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	socklen_t length = sizeof(address) - 1;
	self->listener_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (self->listener_fd < 0 ||
	    bind(self->listener_fd, (struct sockaddr *)&address, sizeof(address.sun_family)) ||
	    listen(self->listener_fd, SOMAXCONN) ||
	    getsockname(self->listener_fd, (struct sockaddr *)&address, &length))
		return err_os(errno, "cannot make a socket for the emulator");
	TRY(poll_too(self, self->listener_fd));
	return (*name_out = arena_strdup(arena, address.sun_path + 1)) ? NULL : err_no_memory();
}

static void leave_kernel(struct emulated *self)
{
	self->device.has_kernel = false;
	self->device.paths.count = 0;
	self->focus.path = NULL;
	self->stepping.order.thread.is_set = false;
}

void reports_hang_up(struct emulated *self)
{
	fd_release(&self->fd);
	self->fd = -1;
	self->inbox.count = 0;
	self->trap = TRAP_NONE;
	self->wants_interrupt = false;
	leave_kernel(self);
	device_reset(&self->device);
}

void reports_call_attention(struct emulated *self)
{
	err_free(device_poke(&self->device, self->device.hello.attention, 1, &(uint8_t){ true }));
}

struct err *reports_remark(struct emulated *self, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	const char *text = arena_vprintf(&self->news_arena, format, arguments);
	va_end(arguments);
	return text ? vec_push(&self->news,
			       (struct debug_event){ .kind = DEBUG_TEXT, .text = text })
		    : err_no_memory();
}

struct err *reports_stop(struct emulated *self, struct device_thread thread, struct debug_stop stop)
{
	self->stop = stop;
	self->trap = thread.path ? TRAP_DEVICE : TRAP_HOST;
	self->stepping.order.thread.is_set = self->wants_interrupt = false;
	TRY(focus_on(self, thread));
	if (thread.path)
		TRY(focus_hide(self, stop.kind == STOP_FAULT
					     ? 0
					     : spot_calls_begun(self->stack.items->spot)));
	const struct module *module = thread.path ? self->stack.items->spot.function->module : NULL;
	if (!module || (module->ptx->is_debug && !module->problem) || self->has_told_remedy)
		return NULL;
	self->has_told_remedy = true;
	if (module->problem)
		return reports_remark(self, "The kernel's debug information cannot be read: %s.\n",
				      module->problem);
	return reports_remark(self,
			      "The kernel has no debug information. For its variables%s, %s.\n",
			      module->ptx->locations.count ? "" : " and lines", CODE_REMEDY);
}

/* The thread that had the focus if it lives, or else the first. */
static struct device_thread thread_to_show(const struct emulated *self)
{
	struct device_thread thread = device_thread(&self->device, self->stepping.order.thread);
	return thread.path || !self->device.paths.count ? thread
							: device_leader(self->device.paths.items);
}

static struct err *judge_step(struct emulated *self, const struct probe_pause *pause)
{
	struct device_thread thread = device_thread(&self->device, self->stepping.order.thread);
	if (!thread.path) {
		self->stepping.order.thread.is_set = false;
		return reports_remark(self, "[The GPU thread has ended; the program goes on]\n");
	}
	if (pause->reason != PROBE_STEPPED)
		return NULL;
	TRY(sites_judge_thread(self, thread));
	return self->trap ? NULL : stepping_judge(self, thread);
}

static struct err *take_pause(struct emulated *self, struct cursor message)
{
	struct probe_pause pause;
	cursor_read(&message, sizeof(pause), &pause);
	self->focus.path = NULL;
	TRY(device_take_paths(&self->device, message));
	if (pause.reason == PROBE_FAULTED)
		TRY(faults_on_device(self, &pause));
	if (!self->trap)
		TRY(watches_judge(self, &pause));
	if (!self->trap && self->stepping.order.thread.is_set)
		TRY(judge_step(self, &pause));
	return NULL;
}

static struct err *take(struct emulated *self, enum probe_type type, struct cursor message)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	const char *text;
	device_forget_memory(&self->device);
	switch (type) {
	case PROBE_HELLO:
		return device_take_hello(&self->device, self->host->pid, message);
	case PROBE_TEXT:
		if (!(text = arena_copy(&arena, message.at, cursor_left(&message))))
			return err_no_memory();
		/* The emulator says what is wrong with PTX once the program uses it. */
		err_free(code_add(&self->device.code, text));
		return sites_resolve(self);
	case PROBE_LOADED:
		device_take_addresses(&self->device, message);
		return NULL;
	case PROBE_LAUNCH:
		self->has_told_launch = false;
		TRY(device_take_launch(&self->device, message));
		return watches_review(self);
	case PROBE_PAUSE:
		return take_pause(self, message);
	case PROBE_LAUNCH_END:
		leave_kernel(self);
		return watches_review(self);
	case PROBE_HOST_FAULT:
		return faults_on_host(self);
	default:
		return NULL;
	}
}

static struct err *give_orders(struct emulated *self)
{
	AUTO(vec_deinit) struct bytes message = { 0 };
	struct probe_orders orders = { .traps = self->trap != TRAP_NONE };
	TRY(vec_resize(&message, sizeof(orders)));
	if (!orders.traps && self->device.has_kernel) {
		orders.step = self->stepping.order;
		TRY(watches_order(self, &orders));
		TRY(sites_mark(self, &message));
		if (orders.step.thread.is_set) {
			TRY(sites_mark_spots(self, &self->stepping.goals, &message));
		} else {
			map_deinit(&self->settled);
			self->settled = (struct map){ 0 };
		}
		orders.mark_count = (message.count - sizeof(orders)) / sizeof(uint32_t);
		self->device.paths.count = 0;
		self->focus.path = NULL;
	}
	memcpy(message.items, &orders, sizeof(orders));
	if (!socket_send(self->fd, message.items, message.count) && errno != EPIPE &&
	    errno != ECONNRESET)
		return err_os(errno, "the emulator takes no orders");
	return NULL;
}

static struct err *answer(struct emulated *self, enum probe_type type, struct cursor message)
{
	TRY(take(self, type, message));
	if (!self->trap && self->wants_interrupt)
		TRY(reports_stop(self, thread_to_show(self),
				 (struct debug_stop){ .kind = STOP_INTERRUPT }));
	if (!self->trap && !self->stepping.order.thread.is_set)
		TRY(sites_judge_all(self));
	return give_orders(self);
}

/* Only the process that gdb runs is heard. After an exec it calls again. */
static struct err *take_calls(struct emulated *self)
{
	for (int fd; (fd = accept4(self->listener_fd, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
		struct ucred peer;
		if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) ||
		    !peer.pid || peer.pid != self->host->pid) {
			close(fd);
			continue;
		}
		reports_hang_up(self);
		self->fd = fd;
		setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){ .tv_sec = PATIENCE_S },
			   sizeof(struct timeval));
		TRY(poll_too(self, fd));
	}
	return NULL;
}

/* The emulator sends one message and waits, so the inbox never holds a second. */
static struct err *serve(struct emulated *self)
{
	struct bytes *inbox = &self->inbox;
	for (;;) {
		TRY(vec_reserve(inbox, inbox->count + CHUNK_BYTES));
		ssize_t done =
			recv(self->fd, inbox->items + inbox->count, CHUNK_BYTES, MSG_DONTWAIT);
		if (done < 0 && (errno == EAGAIN || errno == EINTR))
			return NULL;
		if (done <= 0) {
			reports_hang_up(self);
			return NULL;
		}
		inbox->count += done;
		struct cursor message = cursor_over(inbox->items, inbox->count);
		struct probe_head head;
		if (cursor_read(&message, sizeof(head), &head) &&
		    cursor_left(&message) >= head.size_bytes) {
			inbox->count = 0;
			return answer(self, head.type, message);
		}
	}
}

struct err *reports_serve(struct emulated *self)
{
	TRY(take_calls(self));
	AUTO(err_release) struct err *err = self->fd < 0 ? NULL : serve(self);
	if (!err)
		return NULL;
	reports_hang_up(self);
	return reports_remark(self, "Kernels run on without the debugger: %s.\n", err_message(err));
}

static struct err *serve_aside(void *self)
{
	return reports_serve(self);
}

void reports_serve_meanwhile(struct emulated *self, bool is_on)
{
	self->host->side_work =
		(struct side_work){ self->target.fd, is_on ? serve_aside : NULL, self };
}
