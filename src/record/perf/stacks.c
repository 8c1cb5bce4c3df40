#include "record/perf/stacks.h"

#include "base/mem.h"
#include "symbols/guard.h"

enum { CACHE_BITS = 14, MAX_FRAMES = 8192 };

struct perf_stacks {
	struct run *run;
	struct kernel_frames *kernel;
	void *cache_memory;
	struct unwind_cache *cache;
	uint64_t pcs[MAX_FRAMES];
};

bool perf_sample_read(const struct perf_events *events, unsigned misc, struct cursor record,
		      struct perf_sample *sample_out)
{
	sample_out->ip = cursor_u64(&record);
	cursor_read(&record, sizeof(sample_out->origin), &sample_out->origin);
	size_t member = map_get(&events->ids, sample_out->origin.id);
	if (!member)
		return false;
	sample_out->source = &events->sources.items[events->members.items[member - 1].source];
	const struct perf_event_attr *attr = &sample_out->source->attr;
	sample_out->is_in_kernel = (misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER;
	sample_out->period =
		attr->sample_type & PERF_SAMPLE_PERIOD ? cursor_u64(&record) : attr->sample_period;
	uint64_t frames = attr->sample_type & PERF_SAMPLE_CALLCHAIN ? cursor_u64(&record) : 0;
	sample_out->kernel_chain = cursor_slice(&record, frames * sizeof(uint64_t));
	sample_out->user = record;
	return !record.failed;
}

struct err *perf_stacks_new(struct run *run, struct kernel_frames *kernel,
			    struct perf_stacks **stacks_out)
{
	AUTO(mem_release) struct perf_stacks *stacks = mem_alloc(1, sizeof(*stacks));
	AUTO(mem_release) void *memory = mem_alloc(1, unwind_cache_bytes(CACHE_BITS));
	if (!stacks || !memory)
		return err_no_memory();
	guard_install();
	stacks->run = run;
	stacks->kernel = kernel;
	stacks->cache = unwind_cache_init(memory, CACHE_BITS);
	stacks->cache_memory = TAKE(memory);
	*stacks_out = TAKE(stacks);
	return NULL;
}

void perf_stacks_free(struct perf_stacks *stacks)
{
	if (stacks)
		mem_free(stacks->cache_memory);
	mem_free(stacks);
}

static bool find_module(void *context, uint64_t pc, struct unwind_module *module_out)
{
	const struct mapping *mapping = address_space_find(context, pc);
	if (mapping)
		*module_out = (struct unwind_module){ mapping->start, mapping->end, mapping->bias,
						      mapping->image->number,
						      image_rules(mapping->image) };
	return mapping != NULL;
}

static int64_t take_user(struct perf_stacks *stacks, struct process *process,
			 const struct perf_sample *sample, bool shows_kernel)
{
	struct cursor rest = sample->user, *record = &rest;
	bool is_in_kernel = sample->is_in_kernel, ends_in_kernel = is_in_kernel && shows_kernel;
	struct raw_stack stack = { .pcs = stacks->pcs,
				   .process = process,
				   .is_sampled = !ends_in_kernel,
				   .leaf = ends_in_kernel ? MARKER_KERNEL : NULL };
	uint64_t abi = cursor_u64(record);
	struct unwind_registers registers = { 0 };
	if (abi != PERF_SAMPLE_REGS_ABI_NONE)
		perf_events_take_registers(record, &registers);
	/* In `exec` and `exit` the kernel works for a thread that has no stack. */
	if (is_in_kernel && !address_space_find(&process->space, registers.pc)) {
		stack.leaf = MARKER_KERNEL;
		return run_stack(stacks->run, &process->space, &stack);
	}

	uint64_t room_bytes = cursor_u64(record);
	struct unwind_target target = { .context = &process->space,
					.find_module = find_module,
					.stack = cursor_take(record, room_bytes),
					.stack_address = registers.values[UNWIND_SP] };
	uint64_t copied_bytes = room_bytes ? cursor_u64(record) : 0;
	target.stack_bytes = MIN(copied_bytes, room_bytes);
	if (abi == PERF_SAMPLE_REGS_ABI_64) {
		guard_enter();
		stack.end = unwind_walk(&target, stacks->cache, &registers, MAX_FRAMES, stacks->pcs,
					&stack.count);
		if (!guard_leave())
			stack.end = UNWIND_NO_RULES;
	} else {
		stacks->pcs[stack.count++] = registers.pc;
		stack.end = UNWIND_NO_RULES;
	}
	/* The registers of a precise sample may be those of the interrupt, a little later. */
	if (sample->source->attr.precise_ip && !is_in_kernel && stack.count)
		stacks->pcs[0] = sample->ip;
	/* The kernel's copy stops early at a page that is not in memory. */
	if (stack.end == UNWIND_TOO_DEEP && copied_bytes < room_bytes)
		stack.end = UNWIND_BAD_FRAME;
	return run_stack(stacks->run, &process->space, &stack);
}

int64_t perf_stacks_take(struct perf_stacks *stacks, struct process *process,
			 const struct perf_sample *sample, bool shows_kernel)
{
	int64_t stack = take_user(stacks, process, sample, shows_kernel);
	if (!shows_kernel || !sample->is_in_kernel)
		return stack;
	return kernel_frames_push(stacks->kernel, stacks->run, stack, sample->kernel_chain);
}
