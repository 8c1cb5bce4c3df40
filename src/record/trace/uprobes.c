#include "record/trace/uprobes.h"

#include <errno.h>
#include <inttypes.h>
#include <link.h>
#include <stdarg.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "format/keys.h"
#include "record/events/tracefs.h"

enum { TRIAL_ROUNDS = 5, TRIAL_CALLS = 20, MAX_DEFINITIONS_BYTES = 16 << 20 };

/* What a return takes off the stack. */
#if defined(__x86_64__)
enum { RETURN_BYTES = 8 };
#define TRIAL_INSTRUCTION "xorl %eax, %eax"
#else
enum { RETURN_BYTES = 0 };
#define TRIAL_INSTRUCTION "mov x0, #0"
#endif

/* A function that does nothing, on which the cost of a pair of probes is measured. */
__asm__(".pushsection .text\n"
	".balign 16\n"
	".hidden uprobes_trial, uprobes_trial_return\n"
	".globl uprobes_trial, uprobes_trial_return\n"
	"uprobes_trial: " TRIAL_INSTRUCTION "\n"
	"uprobes_trial_return: ret\n"
	".popsection");
void uprobes_trial(void), uprobes_trial_return(void);

static const char *const kind_names[PROBE_KINDS] = { "enter", "leave", "return" };

/* Without O_APPEND and with O_TRUNC, it would remove everybody's probes. */
static int open_definitions(int root_fd)
{
	return openat(root_fd, "uprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC);
}

bool uprobes_are_available(void)
{
	AUTO(fd_release) int root_fd = tracefs_open();
	AUTO(fd_release) int fd = open_definitions(root_fd);
	return fd >= 0;
}

/* 0, or why not. */
PRINTF_LIKE(2) static int command(const struct uprobes *uprobes, const char *format, ...)
{
	AUTO(fd_release) int fd = open_definitions(uprobes->root_fd);
	va_list arguments;
	va_start(arguments, format);
	int result = fd < 0 ? -1 : vdprintf(fd, format, arguments);
	va_end(arguments);
	return result < 0 ? errno : 0;
}

/* A recorder that was killed leaves definitions, which do nothing. Those in use refuse to go. */
static void remove_definitions(const struct uprobes *uprobes)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/self/fd/%d/uprobe_events", uprobes->root_fd);
	AUTO(vec_deinit) struct bytes text = { 0 };
	AUTO(err_release) struct err *err = io_load(path, MAX_DEFINITIONS_BYTES, &text);
	size_t prefix_length = strrchr(uprobes->group, '_') + 1 - uprobes->group;
	for (char *rest = err ? NULL : (char *)text.items, *line; (line = strsep(&rest, "\n"));) {
		if (strlen(line) < 2 || strncmp(line + 2, uprobes->group, prefix_length) != 0)
			continue;
		int pid = (int)strtol(line + 2 + prefix_length, NULL, 10);
		if (pid == getpid() || !attach_is_alive(pid))
			command(uprobes, "-:%.*s\n", (int)strcspn(line + 2, " "), line + 2);
	}
}

static int find_trial_offset(struct dl_phdr_info *program, size_t size_bytes, void *offset_out)
{
	(void)size_bytes;
	uint64_t vaddr = (uintptr_t)uprobes_trial - program->dlpi_addr;
	for (size_t i = 0; i < program->dlpi_phnum; i++) {
		const Elf64_Phdr *segment = &program->dlpi_phdr[i];
		if (segment->p_type == PT_LOAD && vaddr - segment->p_vaddr < segment->p_filesz)
			*(uint64_t *)offset_out = vaddr - segment->p_vaddr + segment->p_offset;
	}
	return 1;
}

/* 0 if it cannot be measured. */
static int64_t measure_cost_ns(const struct uprobes *uprobes)
{
	uint64_t offset = 0, length = (uintptr_t)uprobes_trial_return - (uintptr_t)uprobes_trial;
	dl_iterate_phdr(find_trial_offset, &offset);
	for (uint64_t at = offset; at <= offset + length; at += length)
		command(uprobes, "p:%s/trial /proc/self/exe:0x%" PRIx64 "\n", uprobes->group, at);
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_TRACEPOINT,
		.config = tracefs_event_id(uprobes->root_fd, uprobes->group, "trial"),
	};
	AUTO(fd_release) int fd = attr.config ? perf_open(&attr, 0, -1, -1) : -1;
	int64_t least_ns = INT64_MAX;
	for (int round = 0; round < TRIAL_ROUNDS; round++) {
		int64_t start_ns = clock_read_ns(CLOCK_MONOTONIC);
		for (int i = 0; i < TRIAL_CALLS; i++)
			uprobes_trial();
		int64_t each_ns = (clock_read_ns(CLOCK_MONOTONIC) - start_ns) / TRIAL_CALLS;
		least_ns = MIN(least_ns, each_ns);
	}
	return perf_read(fd).count == UINT64_C(2) * TRIAL_ROUNDS * TRIAL_CALLS ? least_ns : 0;
}

struct err *uprobes_refusal(const struct trace_plan *plan, const char *reason)
{
	const struct trace_function *function = plan->functions.items;
	while (function->is_instrumented)
		function++;
	return err_new(ERR_UNSUPPORTED,
		       "cannot trace %s: %s; use sudo, or build it with -finstrument-functions and "
		       "start it under Warpline",
		       function->name, reason);
}

/*
 * The kernel keeps a probe only in processes that one of its events was made for. But it also swaps
 * events between related threads, so that when one ends, another can lose its probes. An event that
 * reads counts in its samples stops the swapping, from Linux 6.12 on. Before that, only an idle
 * event for the whole machine helps, and puts the probes into every process that runs the code.
 */
static struct err *keep_probes(struct uprobes *uprobes, struct perf_events *events)
{
	struct perf_source source = { .attr = perf_events_attr(events, PERF_RING_CALLS),
				      .role = PERF_RING_CALLS };
	source.attr.sample_type |= PERF_SAMPLE_READ;
	AUTO(fd_release) int fd = perf_open(&source.attr, 0, -1, -1);
	if (fd >= 0)
		return vec_push(&events->sources, source);
	VEC_FOR(probes, &events->sources) {
		struct perf_event_attr attr = { .size = sizeof(attr),
						.type = PERF_TYPE_TRACEPOINT,
						.config = probes->attr.config,
						.disabled = 1 };
		if (probes->role == PERF_RING_CALLS &&
		    (uprobes->keepers[probes->tag] = perf_open(&attr, -1, sched_getcpu(), -1)) < 0)
			return err_os(errno, "cannot keep the uprobes in place");
	}
	return NULL;
}

struct err *uprobes_open(struct uprobes *uprobes, struct run *run, struct perf_events *events)
{
	const struct trace_plan *plan = run->trace;
	if (!plan || !plan->probes.count)
		return NULL;
	if (!uprobes_are_available())
		return uprobes_refusal(plan, "uprobes need root and tracefs");
	*uprobes = (struct uprobes){ .calls.run = run,
				     .is_open = true,
				     .root_fd = tracefs_open(),
				     .keepers = { -1, -1, -1 } };
	/* Definitions are the whole machine's, and a pid means something in one namespace only. */
	struct stat status = { 0 };
	stat("/proc/self/ns/pid", &status);
	snprintf(uprobes->group, sizeof(uprobes->group), "warpline_%" PRIx64 "_%d",
		 (uint64_t)status.st_ino, getpid());
	remove_definitions(uprobes);

	/* Removing an event takes the kernel long, so all probes of a kind share one. */
	VEC_FOR(probe, &plan->probes) {
		int number = command(uprobes, "%c:%s/%s /proc/self/fd/%d:0x%" PRIx64 "\n",
				     probe->kind == PROBE_RETURN ? 'r' : 'p', uprobes->group,
				     kind_names[probe->kind], plan->files.items[probe->file].fd,
				     probe->file_offset);
		if (number)
			return err_os(number, "cannot define a uprobe, which needs Linux 5.4");
	}
	for (enum probe_kind kind = 0; kind < PROBE_KINDS; kind++) {
		struct perf_source source = { perf_events_attr(events, PERF_RING_CALLS),
					      PERF_RING_CALLS, NULL, kind };
		source.attr.type = PERF_TYPE_TRACEPOINT;
		source.attr.config =
			tracefs_event_id(uprobes->root_fd, uprobes->group, kind_names[kind]);
		source.attr.sample_period = 1;
		if (source.attr.config)
			TRY(vec_push(&events->sources, source));
	}
	TRY(keep_probes(uprobes, events));
	int64_t cost_ns = measure_cost_ns(uprobes);
	if (cost_ns)
		writer_fact(run->writer, 0, FACT_UPROBE_COST_NS, NULL, cost_ns);
	writer_note(run->writer, NOTE_NOT_MEASURED, 0, "traced calls that were inlined",
		    "uprobes see only real calls", "-finstrument-functions shows all");
	return NULL;
}

static const struct trace_body *find_body(const struct trace_plan *plan,
					  const struct process *process, uint64_t address)
{
	const struct mapping *mapping = address_space_find(&process->space, address);
	const struct trace_body *found = NULL;
	VEC_FOR(body, &plan->bodies) {
		struct stat status;
		if (!mapping || body->vaddr != address - mapping->bias)
			continue;
		if (!found || (fstat(mapping->image->fd, &status) == 0 &&
			       status.st_ino == plan->files.items[body->file].inode))
			found = body;
	}
	return found;
}

void uprobes_take(struct uprobes *uprobes, struct process *process,
		  const struct perf_sample *sample)
{
	const struct trace_plan *plan = uprobes->calls.run->trace;
	struct cursor rest = sample->user;
	struct unwind_registers registers = { 0 };
	if (cursor_u64(&rest) != PERF_SAMPLE_REGS_ABI_NONE)
		perf_events_take_registers(&rest, &registers);
	uint64_t stack_pointer = registers.values[UNWIND_SP];
	int tid = (int)sample->origin.tid;
	int64_t time_ns = sample->origin.time_ns;
	if (sample->source->tag != PROBE_ENTER) {
		stack_pointer -= sample->source->tag == PROBE_RETURN ? RETURN_BYTES : 0;
		traced_calls_return(&uprobes->calls, tid, time_ns, stack_pointer);
		return;
	}
	const struct trace_body *body = find_body(plan, process, sample->ip);
	if (!body) {
		writer_loss(uprobes->calls.run->writer, 0, "traced calls",
			    "the record of their library was lost", 1);
		return;
	}
	traced_calls_enter(&uprobes->calls, process, tid,
			   &(struct trace_message){ time_ns, stack_pointer, body->function,
						    body - plan->bodies.items });
	if (body->is_empty)
		traced_calls_return(&uprobes->calls, tid, time_ns, stack_pointer);
}

void uprobes_close(struct uprobes *uprobes)
{
	if (!uprobes->is_open)
		return;
	for (size_t i = 0; i < PROBE_KINDS; i++)
		fd_release(&uprobes->keepers[i]);
	remove_definitions(uprobes);
	fd_release(&uprobes->root_fd);
	uprobes->is_open = false;
}
