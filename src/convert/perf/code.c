#include "convert/perf/code.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "format/ring_python.h"
#include "symbols/guard.h"

#define KERNEL_PATH "[kernel.kallsyms]"
#define NO_INODE UINT64_MAX

enum { CACHE_BITS = 14, MAX_FRAMES = 8192, MISC_MMAP_BUILD_ID = 1 << 14, PC = -1, UNUSED = -2 };

/* DWARF's numbers for the registers, in perf's order. */
#if defined(__x86_64__)
#define ARCH "x86_64"
static const int registers_in_order[] = { 0,	  3,	  2,	  1,	  4,	  5,
					  6,	  7,	  PC,	  UNUSED, UNUSED, UNUSED,
					  UNUSED, UNUSED, UNUSED, UNUSED, 8,	  9,
					  10,	  11,	  12,	  13,	  14,	  15 };
#elif defined(__aarch64__)
#define ARCH "aarch64"
static const int registers_in_order[] = { 0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10,
					  11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
					  22, 23, 24, 25, 26, 27, 28, 29, 30, 31, PC };
#endif

static char *cached_path(const struct header_build_id *id, const char *name)
{
	char hex[2 * sizeof(id->bytes) + 1] = "00";
	for (size_t i = 0; i < id->count; i++)
		sprintf(hex + 2 * i, "%02x", id->bytes[i]);
	const char *cache = getenv("PERF_BUILDID_DIR"), *home = getenv("HOME");
	return mem_printf("%s%s/.build-id/%.2s/%s/%s",
			  cache	 ? cache
			  : home ? home
				 : "",
			  cache ? "" : "/.debug", hex, hex + 2, name);
}

static bool is_this_kernel(const struct header *header)
{
	struct utsname system;
	return header->release && header->host && uname(&system) == 0 &&
	       strcmp(system.release, header->release) == 0 &&
	       strcmp(system.nodename, header->host) == 0;
}

/* Without a build id, a file must be the same inode and not have been written since. */
static bool may_have_changed(const struct perf_code *code, const char *path)
{
	struct stat status;
	if (*path == '[')
		return code->header->release && !is_this_kernel(code->header);
	return code->written_ns && stat(path, &status) == 0 &&
	       clock_timespec_ns(status.st_mtim) > code->written_ns;
}

struct err *perf_code_map(struct perf_code *code, struct process *process,
			  const struct perf_event_header *head, struct cursor record)
{
	uint64_t start = cursor_u64(&record), size = cursor_u64(&record),
		 offset = cursor_u64(&record);
	struct image_identity identity = { 0 };
	struct header_build_id id = { 0 };
	if (head->type == PERF_RECORD_MMAP2) {
		struct cursor file = cursor_slice(&record, 32);
		size_t id_bytes = cursor_u32(&file) & 0xff;
		if (head->misc & MISC_MMAP_BUILD_ID) {
			id.count = MIN(id_bytes, sizeof(id.bytes));
			cursor_read(&file, id.count, id.bytes);
		} else {
			cursor_u32(&file);
			identity.inode = cursor_u64(&file);
		}
	}
	const char *path = identity.path = cursor_text(&record);
	if (!process && strncmp(path, KERNEL_PATH, strlen(KERNEL_PATH)) == 0) {
		code->kernel_end = start + size;
		code->kernel_id = id.count ? id : header_build_id(code->header, KERNEL_PATH);
		code->anchor_address = offset;
		snprintf(code->anchor, sizeof(code->anchor), "%s", path + strlen(KERNEL_PATH));
	}
	if (!process || record.failed)
		return NULL;

	bool is_vdso = strcmp(path, "[vdso]") == 0;
	id = id.count ? id : header_build_id(code->header, path);
	memcpy(identity.build_id, id.bytes, identity.build_id_bytes = id.count);
	AUTO(mem_release) char *copy_path = cached_path(&id, is_vdso ? "vdso" : "elf");
	if (!copy_path)
		return err_no_memory();
	if (is_vdso || (*path == '/' && strncmp(path, "//anon", 6) != 0 &&
			strncmp(path, "/dev/zero", 9) != 0 && strncmp(path, "/anon_huge", 10) != 0))
		identity.copy_path = id.count ? copy_path : "";
	else
		identity.path = "";
	if (!id.count && identity.copy_path && may_have_changed(code, path))
		identity.inode = NO_INODE;
	run_map(code->run, process, &process->space, start, start + size, offset, &identity);
	return NULL;
}

static bool try_kernel_symbols(struct perf_code *code, const char *path)
{
	uint64_t address = 0;
	code->has_kernel = kernel_frames_init_from(&code->kernel, path, code->anchor, &address);
	code->slide = address - code->anchor_address;
	return code->has_kernel;
}

static bool is_running_kernel(const struct perf_code *code)
{
	AUTO(vec_deinit) struct bytes notes = { 0 };
	AUTO(err_release) struct err *err = io_load("/sys/kernel/notes", 1 << 20, &notes);
	if (err || !code->kernel_id.count)
		return is_this_kernel(code->header);
	return memmem(notes.items, notes.count, code->kernel_id.bytes, code->kernel_id.count);
}

/* Each boot moves the kernel, so a list is best that is of the same one. */
static struct err *find_kernel_symbols(struct perf_code *code)
{
	code->has_tried_kernel = true;
	if (!code->anchor_address)
		return NULL;
	if (!(code->kernel_symbols_path = cached_path(&code->kernel_id, "kallsyms")))
		return err_no_memory();
	if ((!try_kernel_symbols(code, code->kernel_symbols_path) || code->slide) &&
	    is_running_kernel(code) && !try_kernel_symbols(code, "/proc/kallsyms"))
		try_kernel_symbols(code, code->kernel_symbols_path);
	return NULL;
}

static struct err *push_kernel(struct perf_code *code, int64_t *stack)
{
	if (!code->has_tried_kernel)
		TRY(find_kernel_symbols(code));
	code->lacks_kernel_symbols |= !code->has_kernel;
	if (!code->has_kernel)
		return NULL;
	/* Modules do not move with the rest. Of another boot, they have no names. */
	for (size_t i = 1; code->slide && i < code->kernel_pcs.count; i++) {
		uint64_t *pc = &code->kernel_pcs.items[i];
		*pc = *pc >= code->anchor_address && *pc < code->kernel_end ? *pc + code->slide : 1;
	}
	*stack = kernel_frames_push(
		&code->kernel, code->run, *stack,
		cursor_over(code->kernel_pcs.items, code->kernel_pcs.count * sizeof(uint64_t)));
	return NULL;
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

static struct unwind_registers registers_of(const struct fields *sample)
{
	struct unwind_registers registers = { 0 };
	struct cursor values = sample->registers;
	for (size_t i = 0; i < COUNT_OF(registers_in_order); i++) {
		int number = registers_in_order[i];
		if (!(sample->event->attr.sample_regs_user >> i & 1))
			continue;
		uint64_t value = cursor_u64(&values);
		if (number == PC) {
			registers.pc = value;
		} else if (number != UNUSED) {
			registers.values[number] = value;
			registers.known |= 1u << number;
		}
	}
	return registers;
}

static struct err *unwind(struct perf_code *code, const struct fields *sample,
			  struct raw_stack *stack)
{
	struct unwind_registers registers = registers_of(sample);
	struct address_space *space = &stack->process->space;
	/* In `exec` and `exit` the kernel works for a thread that has no stack. */
	if (!stack->is_sampled && !address_space_find(space, registers.pc))
		return NULL;
	if (!code->cache) {
		if (!(code->cache_memory = mem_alloc(1, unwind_cache_bytes(CACHE_BITS))))
			return err_no_memory();
		code->cache = unwind_cache_init(code->cache_memory, CACHE_BITS);
		guard_install();
	}
	struct unwind_target target = { space, find_module, sample->stack.at,
					registers.values[UNWIND_SP],
					.stack_bytes = cursor_left(&sample->stack) };
	guard_enter();
	stack->end = unwind_walk(&target, code->cache, &registers, MAX_FRAMES, code->pcs.items,
				 &stack->count);
	if (!guard_leave())
		stack->end = UNWIND_NO_RULES;
	if (stack->end == UNWIND_TOO_DEEP && target.stack_bytes < sample->room_bytes)
		stack->end = UNWIND_BAD_FRAME;
	code->callers |= CALLERS_UNWOUND;
	return NULL;
}

/* A record has less than 64 KiB, so its addresses fit. */
static void split_chain(struct perf_code *code, const struct fields *sample,
			struct raw_stack *stack)
{
	code->kernel_pcs.items[0] = (uint64_t)PERF_CONTEXT_KERNEL;
	code->kernel_pcs.count = 1;
	uint64_t context = (uint64_t)PERF_CONTEXT_USER;
	for (struct cursor chain = sample->chain; cursor_left(&chain);) {
		uint64_t pc = cursor_u64(&chain);
		if (pc >= (uint64_t)PERF_CONTEXT_MAX)
			context = pc;
		else if (context == (uint64_t)PERF_CONTEXT_KERNEL)
			code->kernel_pcs.items[code->kernel_pcs.count++] = pc;
		else if (context == (uint64_t)PERF_CONTEXT_USER)
			code->pcs.items[stack->count++] = pc;
	}
	for (size_t i = 1; i < stack->count; i++)
		code->pcs.items[i]--;
	const struct perf_event_attr *attr = &sample->event->attr;
	size_t most = attr->sample_max_stack ? attr->sample_max_stack : PERF_MAX_STACK_DEPTH;
	if (stack->count + code->kernel_pcs.count - 1 == most)
		stack->end = UNWIND_TOO_DEEP;
	if (attr->sample_type & PERF_SAMPLE_CALLCHAIN && !attr->exclude_callchain_user)
		code->callers |= CALLERS_CHAINED;
}

/* With --call-graph lbr, the processor lists the calls that have not returned. */
static void take_branches(struct perf_code *code, const struct fields *sample,
			  struct raw_stack *stack)
{
	stack->count = MIN(stack->count, 1);
	stack->end = UNWIND_COMPLETE;
	struct cursor branches = sample->branches;
	for (struct perf_branch_entry call;
	     stack->count && cursor_read(&branches, sizeof(call), &call);)
		code->pcs.items[stack->count++] = call.from;
	code->callers |= CALLERS_UNWOUND;
}

/* Where code keeps no frame pointer, a chain goes on into whatever the register held. */
static void drop_nonsense(const struct perf_code *code, struct raw_stack *stack)
{
	const struct mapping *mapping = NULL;
	for (size_t i = stack->is_sampled; i < stack->count; i++) {
		uint64_t pc = code->pcs.items[i];
		if ((!mapping || pc < mapping->start || pc >= mapping->end) &&
		    !(mapping = address_space_find(&stack->process->space, pc))) {
			stack->count = i;
			stack->end = UNWIND_COMPLETE;
		}
	}
}

struct err *perf_code_stack(struct perf_code *code, struct process *process, unsigned misc,
			    const struct fields *sample, int64_t *stack_out)
{
	TRY(vec_reserve(&code->pcs, MAX_FRAMES));
	TRY(vec_reserve(&code->kernel_pcs, MAX_FRAMES));
	unsigned mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
	bool is_in_kernel = mode == PERF_RECORD_MISC_KERNEL;
	struct raw_stack stack = { .pcs = code->pcs.items,
				   .process = process,
				   .is_sampled = !is_in_kernel,
				   .leaf = is_in_kernel ? MARKER_KERNEL : NULL };
	if (mode > PERF_RECORD_MISC_USER) {
		stack.leaf = mode == PERF_RECORD_MISC_HYPERVISOR ? "[hypervisor]" : "[guest]";
		*stack_out = run_stack(code->run, &process->space, &stack);
		return NULL;
	}
	split_chain(code, sample, &stack);
	const char *arch = code->header->arch;
	bool is_native = sample->abi == PERF_SAMPLE_REGS_ABI_64 && (!arch || !strcmp(arch, ARCH));
	if (cursor_left(&sample->branches) &&
	    sample->event->attr.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK) {
		take_branches(code, sample, &stack);
	} else if (sample->room_bytes && is_native) {
		stack.count = 0;
		stack.end = UNWIND_COMPLETE;
		TRY(unwind(code, sample, &stack));
	} else {
		code->callers |= sample->room_bytes && sample->abi ? CALLERS_FOREIGN : 0;
		drop_nonsense(code, &stack);
	}
	/* The registers and chain of a precise sample are those of the interrupt, a little later.
	 */
	if (!is_in_kernel && (sample->ip || !stack.count)) {
		code->pcs.items[0] = sample->ip;
		stack.count = MAX(stack.count, 1);
	}
	/* No code lies where the agent's words for Python frames do. */
	for (size_t i = 0; i < stack.count; i++)
		code->pcs.items[i] = python_is_frame(code->pcs.items[i]) ? 0 : code->pcs.items[i];
	*stack_out = run_stack(code->run, &process->space, &stack);
	if (!is_in_kernel)
		return NULL;
	code->kernel_pcs.items[1] = sample->ip;
	code->kernel_pcs.count = MAX(code->kernel_pcs.count, 2);
	return push_kernel(code, stack_out);
}

void perf_code_finish(struct perf_code *code)
{
	kernel_frames_finish(&code->kernel, code->run);
	code->kernel = (struct kernel_frames){ 0 };
}

void perf_code_deinit(struct perf_code *code)
{
	map_deinit(&code->kernel.known);
	map_deinit(&code->kernel.addresses);
	mem_free(code->kernel_symbols_path);
	mem_free(code->cache_memory);
	vec_deinit(&code->pcs);
	vec_deinit(&code->kernel_pcs);
}
