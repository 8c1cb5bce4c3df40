/* Deals out the blocks of a grid, and notices when none of them can go on. */
#include "emulate/exec/launch.h"

#include <fenv.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/mem.h"
#include "emulate/exec/block.h"
#include "emulate/exec/crew.h"

enum {
	DEFAULT_STACK_BYTES = 1024,
	DEFAULT_HEAP_BYTES = 8 << 20,
	/* Frames hold parameters that hardware keeps in registers, so recursion gets more room. */
	STACK_ALLOWANCE = 16,
	LEAST_DEEP_STACK_BYTES = 64 << 10,
	SHUFFLED_BLOCKS = 16,  /* a seed reorders blocks within groups of this many */
	SHUFFLED_RESIDENT = 4, /* and runs this many in turns */
	PATIENT_PASSES = 256,  /* then a block may be waiting for one that has not begun */
	EAGER_PASSES = 16,
	DIGESTS = 8,
};

/* How long nothing must change before it is a deadlock. Another thread of the host may yet act. */
static const int64_t STUCK_NS = 200 * NS_PER_MS, STUCK_ON_HOST_NS = 5 * NS_PER_S;
/* The same for threads that count or back off while they wait; only under a strict program. */
static const int64_t BUSY_STUCK_NS = 20 * NS_PER_S;

/* Values of `stuck_at`; any other is 2 + the launch's `changes` that the worker is stuck at. */
enum { WORKER_ABSENT, WORKER_MOVING };

struct watch {
	uint64_t changes, digests[DIGESTS];
	unsigned passes, unfinished_passes;
	int64_t since_ns;
};

struct err *machine_init(struct machine *machine)
{
	machine->worker_count = machine->seed ? 1 : MIN(MAX(machine->worker_count, 1), MAX_WORKERS);
	machine->stack_bytes = DEFAULT_STACK_BYTES;
	machine->heap_bytes = DEFAULT_HEAP_BYTES;
	TRY(memory_init(&machine->memory));
	machine->parameters =
		memory_allocate(&machine->memory, ALLOCATION_CONSTANT, MAX_PARAMETER_BYTES, NULL);
	machine->grid_workspace = memory_allocate(&machine->memory, ALLOCATION_VARIABLE, 64, NULL);
	machine->crew = crew_new();
	if (!machine->parameters || !machine->grid_workspace || !machine->crew)
		return err_no_memory();
	machine->parameters->name = "the kernel's parameters";
	machine->grid_workspace->name = "the grid's barrier";
	return NULL;
}

void machine_deinit(struct machine *machine)
{
	crew_free(machine->crew);
	memory_deinit(&machine->memory);
	vec_deinit(&machine->output);
	map_deinit(&machine->textures);
}

static _Noreturn void run_out_of_memory(struct worker *worker)
{
	worker_stop(worker, &(struct fault){ .kind = FAULT_NO_MEMORY,
					     .detail = "no memory is left for its threads" });
}

static uint64_t shuffled(const struct launch *launch, uint64_t index)
{
	uint64_t group = index / SHUFFLED_BLOCKS * SHUFFLED_BLOCKS;
	uint64_t count = MIN(launch->block_count - group, SHUFFLED_BLOCKS);
	uint64_t random =
		hash_u64(launch->machine->seed + hash_u64(group + launch->machine->launches));
	uint64_t position = (index - group + random / 2 % count) % count;
	return group + (random & 1 ? position : count - 1 - position);
}

static bool admit(struct worker *worker)
{
	struct launch *launch = worker->launch;
	if (__atomic_load_n(&launch->next_block, __ATOMIC_RELAXED) >= launch->block_count)
		return false;
	/* Each worker's first block is not counted, which keeps the common case off this word. */
	if (worker->resident.count &&
	    __atomic_load_n(&launch->resident, __ATOMIC_RELAXED) + 1 >= launch->resident_blocks)
		return false;
	uint64_t index = __atomic_fetch_add(&launch->next_block, 1, __ATOMIC_RELAXED);
	if (index >= launch->block_count)
		return false;
	if (worker->resident.count)
		__atomic_fetch_add(&launch->resident, 1, __ATOMIC_RELAXED);
	size_t total = worker->resident.count + worker->spare.count + 1;
	struct err *err = vec_reserve(&worker->resident, total);
	err_keep_first(&err, vec_reserve(&worker->spare, total));
	err_free(err);
	struct block *block = err		    ? NULL
			      : worker->spare.count ? worker->spare.items[--worker->spare.count]
						    : block_new(worker);
	if (!block)
		run_out_of_memory(worker);
	worker->resident.items[worker->resident.count++] = block;
	block_start(block, launch->machine->seed ? shuffled(launch, index) : index);
	return true;
}

/* Gives each resident block a turn, and returns whether any got somewhere. */
static bool run_pass(struct worker *worker, struct watch *watch)
{
	bool has_moved = false;
	worker->has_changed_memory = false;
	watch->unfinished_passes++;
	for (size_t i = 0; i < worker->resident.count;) {
		struct block *block = worker->resident.items[i];
		enum warp_outcome outcome = block_run(block);
		has_moved |= outcome != WARP_SPINS;
		if (outcome != WARP_WAITS) {
			i++;
			continue;
		}
		worker->resident.items[i] = worker->resident.items[--worker->resident.count];
		worker->spare.items[worker->spare.count++] = block;
		if (worker->resident.count)
			__atomic_fetch_sub(&worker->launch->resident, 1, __ATOMIC_RELAXED);
		watch->unfinished_passes = 0;
	}
	return has_moved || worker->has_changed_memory;
}

static void set_state(struct worker *worker, uint64_t state)
{
	struct launch *launch = worker->launch;
	uint64_t *own = &launch->stuck_at[worker->index];
	if (*own == state)
		return;
	/* Those that were stuck must look again, as this worker may have freed them. */
	if (state <= WORKER_MOVING || *own <= WORKER_MOVING)
		__atomic_fetch_add(&launch->changes, 1, __ATOMIC_SEQ_CST);
	__atomic_store_n(own, state, __ATOMIC_SEQ_CST);
}

/* After a pass in which all of the worker's blocks only waited. */
static void watch_for_deadlock(struct worker *worker, struct watch *watch)
{
	struct launch *launch = worker->launch;
	uint64_t changes = __atomic_load_n(&launch->changes, __ATOMIC_SEQ_CST);
	int64_t now_ns = clock_read_ns(CLOCK_MONOTONIC);
	if (!watch->passes++ || changes != watch->changes)
		watch->since_ns = now_ns;
	watch->changes = changes;
	/* The worker that it waits for may have no core. */
	if (watch->passes > EAGER_PASSES)
		nanosleep(&(struct timespec){ .tv_nsec = 100 * NS_PER_US }, NULL);
	int64_t waited_ns = now_ns - watch->since_ns;
	if (waited_ns < STUCK_NS / 2)
		return;

	uint64_t digest = 0;
	VEC_FOR(block, &worker->resident)
		digest += block_digest(*block);
	bool repeats = launch->program->options.is_strict && waited_ns > BUSY_STUCK_NS;
	for (size_t i = 0; i < DIGESTS; i++)
		repeats |= watch->digests[i] == digest;
	watch->digests[watch->passes % DIGESTS] = digest;
	if (!repeats)
		return;
	set_state(worker, 2 + changes);
	for (unsigned i = 0; i < launch->machine->worker_count; i++) {
		uint64_t state = __atomic_load_n(&launch->stuck_at[i], __ATOMIC_SEQ_CST);
		if (state != WORKER_ABSENT && state != 2 + changes)
			return;
	}
	if (waited_ns > (launch->polls_host ? STUCK_ON_HOST_NS : STUCK_NS) &&
	    changes == __atomic_load_n(&launch->changes, __ATOMIC_SEQ_CST))
		block_report_deadlock(worker->resident.items[0]);
}

static void work(void *context, unsigned index);

static bool call_crew_if_due(struct launch *launch)
{
	struct machine *machine = launch->machine;
	uint64_t left = launch->block_count - MIN(launch->next_block, launch->block_count);
	if (machine->worker_count == 1 || !left ||
	    clock_read_ns(CLOCK_MONOTONIC) - launch->start_ns < machine->alone_ns)
		return false;
	crew_start(machine->crew, MIN(machine->worker_count - 1, left), work, launch);
	return true;
}

static void run_blocks(struct worker *worker, bool *has_crew)
{
	struct launch *launch = worker->launch;
	struct watch watch = { 0 };
	const struct observer *observer = launch->machine->observer;
	size_t wanted = 1, usual = launch->machine->seed ? SHUFFLED_RESIDENT : 1;
	usual = MAX(usual, launch->blocks_in_turns);
	while (!__atomic_load_n(&launch->is_stopped, __ATOMIC_RELAXED)) {
		size_t before = worker->resident.count;
		while (worker->resident.count < MAX(wanted, usual) && admit(worker))
			continue;
		if (!worker->resident.count)
			return;
		bool has_moved = run_pass(worker, &watch);
		if (observer && observer->pass_ends)
			observer->pass_ends(worker);
		bool waits = !has_moved ||
			     watch.unfinished_passes % PATIENT_PASSES == PATIENT_PASSES - 1;
		wanted = waits ? worker->resident.count * 5 / 4 + 1 : 1;
		if (has_moved || worker->resident.count > before) {
			set_state(worker, WORKER_MOVING);
			watch.passes = 0;
		} else {
			watch_for_deadlock(worker, &watch);
		}
		if (!*has_crew)
			*has_crew = call_crew_if_due(launch);
	}
}

static void add_counts(const struct worker *worker)
{
	struct program *program = worker->launch->program;
	struct instruction *instructions = program->instructions.items;
	for (size_t i = 0; i < program->instructions.count; i++) {
		const struct block_tally *tally = &worker->tallies[instructions[i].block];
		instructions[i].counts[COUNT_WARPS] += tally->warps;
		instructions[i].counts[COUNT_THREADS] += tally->threads;
		instructions[i].counts[COUNT_THREADS_OFF] += worker->threads_off[i];
	}
	VEC_FOR(block, &program->blocks)
		if (worker->tallies[block->index].divergent)
			instructions[block->last->instruction].counts[COUNT_DIVERGENT] +=
				worker->tallies[block->index].divergent;
	VEC_FOR(site, &program->sites) {
		const struct memo *memo = &worker->memos[(*site)->index];
		uint64_t *counts = instructions[(*site)->instruction].counts;
		counts[COUNT_SECTORS] += memo->transactions[0];
		counts[COUNT_IDEAL_SECTORS] += memo->ideal[0];
		counts[COUNT_WAVEFRONTS] += memo->transactions[1];
		counts[COUNT_IDEAL_WAVEFRONTS] += memo->ideal[1];
		counts[COUNT_LOCAL_SECTORS] += memo->transactions[2];
		counts[COUNT_REPEATS] += memo->repeats;
	}
}

static bool worker_init(struct worker *worker)
{
	const struct program *program = worker->launch->program;
	size_t memo_bytes = (program->sites.count + 1) * sizeof(struct memo);
	if ((worker->memos = aligned_alloc(_Alignof(struct memo), memo_bytes)))
		memset(worker->memos, 0, memo_bytes);
	worker->tallies = mem_alloc(program->blocks.count, sizeof(*worker->tallies));
	worker->threads_off = mem_alloc(program->instructions.count, sizeof(*worker->threads_off));
	worker->free_frames = mem_alloc(program->routines.count, sizeof(*worker->free_frames));
	return worker->memos && worker->tallies && worker->threads_off && worker->free_frames;
}

static void worker_deinit(struct worker *worker)
{
	const struct observer *observer = worker->launch->machine->observer;
	VEC_FOR(block, &worker->resident) {
		if (observer && observer->block_ends)
			observer->block_ends(*block);
		block_free(*block);
	}
	VEC_FOR(block, &worker->spare)
		block_free(*block);
	VEC_FOR(frame, &worker->frames)
		free(*frame);
	vec_deinit(&worker->resident);
	vec_deinit(&worker->spare);
	vec_deinit(&worker->frames);
	map_deinit(&worker->reachable);
	free(worker->memos);
	mem_free(worker->tallies);
	mem_free(worker->threads_off);
	mem_free(worker->free_frames);
}

/* Apart from work(), so that nothing which a fault jumps over is a local of the same function. */
static __attribute__((noinline)) void work_until_fault(struct worker *worker, bool is_ready,
						       bool *has_crew)
{
	if (setjmp(worker->escape))
		return;
	if (!is_ready)
		run_out_of_memory(worker);
	run_blocks(worker, has_crew);
}

static void work(void *context, unsigned index)
{
	struct launch *launch = context;
	struct worker worker = { .launch = launch,
				 .index = index,
				 .random = hash_u64(launch->machine->seed) +
					   launch->machine->launches };
	/* The program may have changed the rounding, or turned subnormal numbers off. */
	fenv_t environment;
	fegetenv(&environment);
	fesetenv(FE_DFL_ENV);
	bool is_ready = worker_init(&worker), has_crew = index > 0;
	set_state(&worker, WORKER_MOVING);
	work_until_fault(&worker, is_ready, &has_crew);
	set_state(&worker, WORKER_ABSENT);
	fesetenv(&environment);
	if (is_ready) {
		pthread_mutex_lock(&launch->lock);
		add_counts(&worker);
		pthread_mutex_unlock(&launch->lock);
	}
	worker_deinit(&worker);
	if (!index && has_crew)
		crew_wait(launch->machine->crew);
}

void launch_run(struct launch *launch)
{
	struct machine *machine = launch->machine;
	const struct program *program = launch->program;
	launch->block_count = (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2];
	launch->block_threads = launch->block[0] * launch->block[1] * launch->block[2];
	launch->shared_bytes = program->dynamic_shared_offset + launch->dynamic_shared_bytes;
	launch->stack_bytes = program->stack_bytes;
	if (program->may_recurse)
		launch->stack_bytes +=
			MAX(STACK_ALLOWANCE * machine->stack_bytes, LEAST_DEEP_STACK_BYTES) + 64;
	launch->start_ns = clock_read_ns(CLOCK_MONOTONIC);
	machine->launches++;
	if (program->parameter_bytes)
		memcpy(machine->parameters->host, launch->parameters, program->parameter_bytes);
	memset(machine->grid_workspace->host, 0, machine->grid_workspace->size_bytes);
	pthread_mutex_init(&launch->lock, NULL);
	work(launch, 0);
	pthread_mutex_destroy(&launch->lock);
}
