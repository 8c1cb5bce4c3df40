/*
 * Decides which warps run. A warp that comes to a marked instruction is held there while the others
 * catch up, so that the debugger finds them side by side, as on a GPU, and is asked once for all.
 */
#include "emulate/debug/probe.h"

#include "emulate/cuda/defects.h"
#include "emulate/cuda/emulator.h"
#include "emulate/debug/link.h"
#include "emulate/debug/watches.h"
#include "emulate/ptx/fatbin.h"

enum {
	PATIENT_PASSES = 4, /* without a new warp at a mark, after which the rest are not awaited */
	RESIDENT_BYTES = 256 << 20,
};

static struct {
	struct observer observer, inner;
	struct launch *launch;
	struct worker *worker; /* NULL until a warp of the launch has run */
	bool attention;	       /* the debugger writes it */

	struct probe_step step;
	struct probe_thread traced;
	struct bytes marks; /* by instruction */

	struct probe_pause pause;
	bool is_halted, holds, has_run, has_polled;
	unsigned patience;
	bool lets_all_run; /* beside the warp that is being stepped */
	struct warp *stepper, *last_warp;
	struct path last_path;
} probe;

bool probe_is_on(void)
{
	return link_is_open();
}

/* NULL if the thread has ended. */
static struct warp *warp_of(const struct probe_thread *thread)
{
	if (!thread->is_set || !probe.worker)
		return NULL;
	VEC_FOR(block, &probe.worker->resident) {
		if ((*block)->index != thread->block ||
		    thread->thread / LANES >= (*block)->warp_count)
			continue;
		struct warp *warp = &(*block)->warps[thread->thread / LANES];
		return warp->alive >> thread->thread % LANES & 1 ? warp : NULL;
	}
	return NULL;
}

/* Lets the thread run the instruction that it stands before. */
static void excuse(const struct probe_thread *thread)
{
	struct warp *warp = warp_of(thread);
	for (uint32_t i = 0; warp && i < warp->path_count; i++) {
		const struct path *path = &warp->paths[i];
		if (path->mask >> thread->thread % LANES & 1 && path->state <= PATH_DEFERRED &&
		    path->block->ops->starts_instruction)
			warp->excused |= path->mask;
	}
}

static void release_all(void)
{
	VEC_FOR(block, &probe.worker->resident) {
		LANES_OF(index, (*block)->alive) {
			struct warp *warp = &(*block)->warps[index];
			warp->excused |= warp->held;
			warp->held = 0;
		}
	}
}

static void obey(const struct probe_orders *orders)
{
	probe.step = orders->step;
	probe.traced = orders->traced;
	probe.pause = (struct probe_pause){ 0 };
	probe.is_halted = probe.holds = probe.has_polled = false;
	probe.lets_all_run = false;
	watches_set(orders->watches);

	const uint32_t *marks = (const uint32_t *)(orders + 1);
	memset(probe.marks.items, false, probe.marks.count);
	for (uint32_t i = 0; i < orders->mark_count; i++)
		if (marks[i] < probe.marks.count)
			probe.marks.items[marks[i]] = true;
	probe.stepper = warp_of(&probe.step.thread);
	excuse(&probe.step.thread);
	if (probe.worker && !probe.step.thread.is_set)
		release_all();
}

static void report(const struct warp *running)
{
	__atomic_store_n(&probe.attention, false, __ATOMIC_RELAXED);
	link_begin(PROBE_PAUSE);
	link_put(&probe.pause, sizeof(probe.pause));
	link_put_paths(probe.worker, running, &probe.last_path);
	obey(link_ask());
}

static void halt(enum probe_reason reason)
{
	if (!probe.is_halted)
		probe.pause.reason = reason;
	probe.is_halted = true;
}

static void check_watches(void)
{
	if (probe.last_warp && !probe.is_halted &&
	    (probe.pause.watches =
		     watches_check(probe.last_warp, probe.last_path.mask, &probe.pause.culprit)))
		halt(PROBE_WATCHED);
}

static bool has_thread(const struct warp *warp, uint32_t lanes, const struct probe_thread *thread)
{
	return thread->is_set && warp->block->index == thread->block &&
	       warp->index == thread->thread / LANES && lanes >> thread->thread % LANES & 1;
}

static bool stops_step(struct warp *warp, uint32_t instruction, uint32_t lanes)
{
	const struct probe_step *step = &probe.step;
	if (warp != probe.stepper) {
		bool is_needed = probe.lets_all_run ||
				 (warp->block == probe.stepper->block &&
				  !(warp->block->runnable >> probe.stepper->index & 1));
		return !is_needed;
	}
	if (!(warp->alive >> step->thread.thread % LANES & 1))
		return true;
	if (!has_thread(warp, lanes, &step->thread) || warp->excused & lanes)
		return false;
	uint32_t depth = warp->frame->depth;
	bool is_done = depth == step->depth ? instruction < step->first || instruction >= step->end
					    : depth < step->depth || step->enters;
	if (!is_done && !step->is_single && !probe.marks.items[instruction])
		return false;
	warp->held = lanes;
	halt(PROBE_STEPPED);
	return true;
}

static bool stops_run(struct warp *warp, uint32_t instruction, uint32_t lanes)
{
	if (warp->held)
		return true;
	if (warp->excused & lanes)
		return false;
	if (!probe.marks.items[instruction] && !has_thread(warp, lanes, &probe.traced))
		return false;
	warp->held = lanes;
	probe.holds = true;
	probe.patience = PATIENT_PASSES;
	if (!probe.marks.items[instruction])
		halt(PROBE_MARKED);
	return true;
}

static bool pauses(struct warp *warp, const struct basic_block *block, uint32_t lanes)
{
	probe.worker = warp->worker;
	if (block->ops->starts_instruction) {
		check_watches();
		if (__atomic_load_n(&probe.attention, __ATOMIC_RELAXED))
			halt(PROBE_ASKED);
		if (probe.is_halted ||
		    (probe.stepper ? stops_step : stops_run)(warp, block->ops->instruction, lanes))
			return true;
		warp->held &= ~lanes;
		warp->excused &= ~lanes;
	}
	probe.has_run = true;
	probe.has_polled |= warp->has_polled;
	probe.last_warp = warp;
	probe.last_path = (struct path){ .block = block, .frame = warp->frame, .mask = lanes };
	return false;
}

static void pass_ends(struct worker *worker)
{
	probe.worker = worker;
	check_watches();
	if (probe.step.thread.is_set && !warp_of(&probe.step.thread))
		halt(PROBE_STEPPER_ENDED);
	if (probe.holds && (!probe.has_run || !--probe.patience))
		halt(PROBE_MARKED);
	/* A stepped thread that polls memory may be waiting for any other, which gets one turn. */
	probe.lets_all_run = !probe.lets_all_run && probe.has_polled;
	probe.has_run = probe.has_polled = false;
	if (probe.is_halted)
		report(NULL);
}

static void block_ends(struct block *block)
{
	check_watches();
	watches_end_block(block->index);
	for (uint32_t i = 0; i < block->warp_count; i++)
		block->warps[i].held = block->warps[i].excused = 0;
	if (probe.inner.block_ends)
		probe.inner.block_ends(block);
}

static void accesses(struct warp *warp, const struct op *op, const struct piece *piece)
{
	watches_see(op->site->kind, piece);
	if (probe.inner.accesses)
		probe.inner.accesses(warp, op, piece);
}

/* Whether hardware would end the kernel for it. */
static bool is_fatal(const struct fault *fault)
{
	const struct region *region = &fault->region;
	switch (fault->kind) {
	case FAULT_OUT_OF_BOUNDS:
		if (region->space == PTX_SHARED)
			return fault->address >= align_up(probe.launch->shared_bytes, 128);
		if (region->space == PTX_LOCAL)
			return fault->address >= probe.launch->stack_bytes;
		return fault->address - region->start >= align_up(region->size_bytes, MEMORY_GRAIN);
	case FAULT_USE_AFTER_FREE:
	case FAULT_INVALID_FREE:
	case FAULT_UNINITIALIZED:
	case FAULT_RACE:
	case FAULT_DIVERGENT_BARRIER:
	case FAULT_WARP_MASK:
	case FAULT_FORBIDDEN:
		return false;
	default:
		return true;
	}
}

static bool faults(struct launch *launch, const struct fault *fault)
{
	size_t known = defects_count();
	bool goes_on = defects_on_fault(launch, fault) && !is_fatal(fault);
	if (!probe.worker || (goes_on && defects_count() == known))
		return goes_on;
	probe.pause = (struct probe_pause){ .reason = PROBE_FAULTED,
					    .fault = fault->kind,
					    .space = fault->region.space,
					    .address = fault->address,
					    .is_fatal = !goes_on,
					    .is_known = defects_count() == known,
					    .culprit = { fault->actor.block, fault->actor.thread,
							 fault->actor.instruction != NULL } };
	report(probe.last_warp);
	return goes_on;
}

void probe_start(struct machine *machine)
{
	if (!link_open())
		return;
	if (machine->observer)
		probe.observer = probe.inner = *machine->observer;
	probe.observer.pauses = pauses;
	probe.observer.pass_ends = pass_ends;
	probe.observer.block_ends = block_ends;
	probe.observer.accesses = accesses;
	probe.observer.faults = faults;
	machine->observer = &probe.observer;
	machine->worker_count = 1;
	machine->memory.has_mirrors = true;
	watches_start(&machine->memory);
	struct probe_hello hello = { (uintptr_t)&machine->memory, (uintptr_t)&probe.attention };
	link_begin(PROBE_HELLO);
	link_put(&hello, sizeof(hello));
	link_ask();
}

static void send_text(const void *text)
{
	link_begin(PROBE_TEXT);
	link_put(text, strlen(text));
	link_ask();
}

void probe_fatbin_registered(const void *fatbin)
{
	if (!link_is_open())
		return;
	AUTO(vec_deinit) struct bytes text = { 0 };
	AUTO(err_release)
	struct err *err = fatbin_ptx(cursor_over(fatbin, fatbin_size_bytes(fatbin)),
				     EMULATED_ARCHITECTURE, &text);
	if (!err)
		send_text(text.items);
}

void probe_modules_loaded(struct ptx_module *const *modules, size_t count)
{
	for (size_t i = 0; i < count && link_is_open(); i++) {
		modules[i]->key = probe_module_key(modules[i]->text);
		send_text(modules[i]->text);
		link_begin(PROBE_LOADED);
		link_put(&modules[i]->key, sizeof(uint64_t));
		VEC_FOR(variable, &modules[i]->all_variables)
			link_put(&(*variable)->address, sizeof(uint64_t));
		link_ask();
	}
}

static uint32_t blocks_that_fit(const struct launch *launch)
{
	uint64_t warp_bytes = sizeof(struct warp) + (uint64_t)LANES * launch->program->stack_bytes;
	VEC_FOR(routine, &launch->program->routines)
		warp_bytes += (*routine)->register_bytes;
	uint64_t warps =
		align_up((uint64_t)launch->block[0] * launch->block[1] * launch->block[2], LANES) /
		LANES;
	/* The checker's shadow of shared memory is several times its size. */
	uint64_t shared_bytes =
		launch->program->dynamic_shared_offset + launch->dynamic_shared_bytes;
	return RESIDENT_BYTES / (warps * warp_bytes + 8 * shared_bytes);
}

void probe_launch_begins(struct launch *launch)
{
	if (!probe.observer.pauses)
		return;
	probe.launch = launch;
	AUTO(err_release)
	struct err *err = vec_resize(&probe.marks, launch->program->instructions.count + 1);
	if (err)
		emulator_stop("no memory is left");
	link_begin(PROBE_LAUNCH);
	link_put_launch(launch);
	const struct probe_orders *orders = link_ask();
	obey(orders);
	if (orders->mark_count)
		launch->blocks_in_turns = blocks_that_fit(launch);
}

void probe_launch_ends(void)
{
	if (!probe.observer.pauses)
		return;
	probe.worker = NULL;
	probe.last_warp = NULL;
	link_begin(PROBE_LAUNCH_END);
	link_ask();
}

void probe_host_faults(void)
{
	if (!link_is_open())
		return;
	link_begin(PROBE_HOST_FAULT);
	link_ask();
}
