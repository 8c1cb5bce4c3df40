#include "emulate/debug/link.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/io.h"

static struct {
	int fd, pid; /* `pid` is 0 while it is closed */
	struct bytes message, answer;
	bool has_failed;
} line;

static bool is_traced(void)
{
	AUTO(vec_deinit) struct bytes status = { 0 };
	AUTO(err_release) struct err *err = io_load("/proc/self/status", 1 << 20, &status);
	return !err && !strstr((const char *)status.items, "\nTracerPid:\t0\n");
}

bool link_open(void)
{
	const char *path = getenv(PROBE_VARIABLE);
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	if (!path || strlen(path) >= sizeof(address.sun_path) || !is_traced())
		return false;
	memcpy(address.sun_path + 1, path, strlen(path));
	socklen_t length = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(path);
	line.fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (line.fd >= 0 && connect(line.fd, (struct sockaddr *)&address, length) == 0)
		line.pid = getpid();
	else
		fd_release(&line.fd);
	return line.pid;
}

bool link_is_open(void)
{
	return line.pid && line.pid == getpid();
}

void link_put(const void *bytes, size_t size_bytes)
{
	AUTO(err_release) struct err *err = vec_append(&line.message, bytes, size_bytes);
	line.has_failed |= err != NULL;
}

#define PUT(type, ...) link_put(&(type){ __VA_ARGS__ }, sizeof(type))

void link_begin(enum probe_type type)
{
	line.message.count = 0;
	PUT(struct probe_head, type, 0);
}

/* Counts those of the module's variables, and puts them if told so. */
static uint32_t put_slots(const struct slots *slots, const struct ptx_module *module, bool puts)
{
	uint32_t count = 0;
	VEC_FOR(slot, slots) {
		uint32_t index = slot->variable->index;
		if (index >= module->all_variables.count ||
		    module->all_variables.items[index] != slot->variable)
			continue;
		count++;
		if (puts)
			PUT(struct probe_slot, index, slot->offset);
	}
	return count;
}

static void put_routine(const struct program *program, const struct routine *routine)
{
	const struct ptx_function *function = routine->function;
	const struct slots *all[] = { &routine->variables, &program->shared, &program->parameters };
	uint32_t slot_count = 0;
	for (size_t i = 0; i < COUNT_OF(all); i++)
		slot_count += put_slots(all[i], function->module, false);
	PUT(struct probe_routine, function->module->key, function->index,
	    routine->first_instruction, function->registers.count, slot_count);
	for (size_t i = 0; i < function->registers.count; i++)
		PUT(uint32_t,
		    routine->registers[i] < 0 ? routine->registers[i] - INT64_MIN : PROBE_NO_ROW);
	for (size_t i = 0; i < COUNT_OF(all); i++)
		put_slots(all[i], function->module, true);
}

void link_put_launch(const struct launch *launch)
{
	const struct program *program = launch->program;
	struct probe_launch message = { .number = launch->machine->launches,
					.parameters = launch->machine->parameters->address,
					.shared_bytes = program->dynamic_shared_offset +
							launch->dynamic_shared_bytes,
					.routine_count = program->routines.count,
					.instruction_count = program->instructions.count };
	memcpy(message.grid, launch->grid, sizeof(message.grid));
	memcpy(message.block, launch->block, sizeof(message.block));
	link_put(&message, sizeof(message));
	VEC_FOR(routine, &program->routines)
		put_routine(program, *routine);
}

static void put_path(const struct warp *warp, const struct path *path)
{
	bool waits = path->state > PATH_DEFERRED;
	PUT(struct probe_path, warp->block->index, (uintptr_t)warp->shared, (uintptr_t)warp->local,
	    warp->index, path->mask,
	    waits		      ? PROBE_WAITING
	    : warp->held & path->mask ? PROBE_HELD
				      : PROBE_READY,
	    path->frame->depth + 1, warp->launch->stack_bytes);
	const struct op *op = waits ? path->block->last : path->block->ops;
	for (const struct frame *frame = path->frame; frame; frame = frame->parent) {
		PUT(struct probe_frame, (uintptr_t)op_row(frame->registers, INT64_MIN),
		    frame->routine->index, MAX(op->instruction, frame->routine->first_instruction),
		    frame->local_start, frame->local_end);
		op = frame->parent ? frame->call->last : NULL;
	}
}

void link_put_paths(const struct worker *worker, const struct warp *warp,
		    const struct path *running)
{
	VEC_FOR(block, &worker->resident) {
		LANES_OF(index, (*block)->alive) {
			const struct warp *own = &(*block)->warps[index];
			uint32_t unlisted = own->alive;
			for (uint32_t i = 0; i < own->path_count; i++) {
				put_path(own, &own->paths[i]);
				unlisted &= ~own->paths[i].mask;
			}
			if (own == warp && unlisted)
				put_path(own, &(struct path){ .block = running->block,
							      .frame = running->frame,
							      .mask = unlisted });
		}
	}
}

static bool transfer(uint8_t *bytes, size_t size_bytes, bool sends)
{
	while (size_bytes) {
		ssize_t done = sends ? send(line.fd, bytes, size_bytes, MSG_NOSIGNAL)
				     : recv(line.fd, bytes, size_bytes, 0);
		if (!done || (done < 0 && errno != EINTR))
			return false;
		bytes += MAX(done, 0);
		size_bytes -= MAX(done, 0);
	}
	return true;
}

static bool receive(size_t size_bytes)
{
	size_t start = line.answer.count;
	AUTO(err_release) struct err *err = vec_resize(&line.answer, start + size_bytes);
	return !err && transfer(line.answer.items + start, size_bytes, false);
}

static const struct probe_orders *exchange(void)
{
	if (line.has_failed || !link_is_open())
		return NULL;
	((struct probe_head *)line.message.items)->size_bytes =
		line.message.count - sizeof(struct probe_head);
	line.answer.count = 0;
	if (!transfer(line.message.items, line.message.count, true) ||
	    !receive(sizeof(struct probe_orders)) ||
	    !receive(((struct probe_orders *)line.answer.items)->mark_count * sizeof(uint32_t)))
		return NULL;
	return (struct probe_orders *)line.answer.items;
}

/* gdb stops all threads for this signal, and does not pass it on. */
static void trap(void)
{
	sigset_t only, before;
	sigemptyset(&only);
	sigaddset(&only, SIGTRAP);
	pthread_sigmask(SIG_UNBLOCK, &only, &before);
	raise(SIGTRAP);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

const struct probe_orders *link_ask(void)
{
	static const struct probe_orders none;
	int saved = errno;
	const struct probe_orders *orders;
	while ((orders = exchange()) && orders->traps) {
		trap();
		link_begin(PROBE_RESUMED);
	}
	if (!orders && link_is_open()) {
		shutdown(line.fd, SHUT_RDWR);
		line.pid = 0;
	}
	errno = saved;
	return orders ? orders : &none;
}
