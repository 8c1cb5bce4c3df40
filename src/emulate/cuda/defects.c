#include "emulate/cuda/defects.h"

#include <signal.h>
#include <string.h>

#include "emulate/cuda/emulator.h"
#include "emulate/cuda/journal.h"
#include "emulate/cuda/queues.h"
#include "emulate/debug/probe.h"

/* A kernel that goes on with zeroes for what it cannot read may never end. */
enum { MAX_PASSED_ACCESSES = 1 << 22 };

struct tally {
	uint64_t count, written;
};

static struct {
	pthread_mutex_t lock;
	struct map numbers; /* by a hash of the kind and the places */
	VEC(struct tally) tallies;
	uint64_t launch, passed;
	struct sigaction program_action;
} defects = { .lock = PTHREAD_MUTEX_INITIALIZER };

static const char *const kinds[] = {
	[FAULT_OUT_OF_BOUNDS] = "out_of_bounds",
	[FAULT_MISALIGNED] = "misaligned",
	[FAULT_USE_AFTER_FREE] = "use_after_free",
	[FAULT_INVALID_FREE] = "invalid_free",
	[FAULT_UNINITIALIZED] = "uninitialized",
	[FAULT_RACE] = "race",
	[FAULT_DIVERGENT_BARRIER] = "divergent_barrier",
	[FAULT_WARP_MASK] = "warp_mask",
	[FAULT_DEADLOCK] = "deadlock",
	[FAULT_ASSERTION] = "assertion",
	[FAULT_TRAP] = "trap",
	[FAULT_STACK_OVERFLOW] = "stack_overflow",
	[FAULT_BAD_CALL] = "bad_call",
	[FAULT_UNSUPPORTED] = "unsupported",
	[FAULT_NO_MEMORY] = "unsupported",
	[FAULT_FORBIDDEN] = "forbidden",
};

struct draft {
	struct journal_defect defect;
	const char *texts[JOURNAL_TEXT_COUNT];
};

/* Returns whether it was known. */
static bool repeats(uint64_t key, uint64_t count)
{
	uint64_t number = map_get(&defects.numbers, key);
	if (number)
		defects.tallies.items[number - 1].count += count;
	return number;
}

static void write_defect(uint64_t key, struct draft *draft)
{
	uint64_t count = draft->defect.count;
	if (!status_of(vec_push(&defects.tallies, (struct tally){ count, count })))
		status_of(map_put(&defects.numbers, key,
				  draft->defect.number = defects.tallies.count));
	journal_start(JOURNAL_DEFECT);
	journal_put(&draft->defect, sizeof(draft->defect));
	for (size_t i = 0; i < JOURNAL_TEXT_COUNT; i++)
		journal_put_text(draft->texts[i]);
	journal_flush();
}

static void describe_allocation(struct draft *draft, const struct allocation *allocation)
{
	static const char *const words[] = {
		[ALLOCATION_DEVICE] = "device",		[ALLOCATION_HEAP] = "heap",
		[ALLOCATION_VARIABLE] = "variable",	[ALLOCATION_CONSTANT] = "variable",
		[ALLOCATION_MANAGED] = "managed",	[ALLOCATION_PINNED] = "pinned",
		[ALLOCATION_REGISTERED] = "registered",
	};
	draft->texts[JOURNAL_SPACE] =
		allocation && allocation->kind == ALLOCATION_CONSTANT ? "constant" : "global";
	if (!allocation)
		return;
	draft->defect.region_start = allocation->address;
	draft->defect.region_bytes = allocation->size_bytes;
	draft->defect.allocated_stack = allocation->stack;
	draft->defect.freed_stack = allocation->freed_stack;
	draft->texts[JOURNAL_REGION] = words[allocation->kind];
	draft->texts[JOURNAL_REGION_SYMBOL] = allocation->label ?: allocation->name;
}

static void describe_region(struct draft *draft, const struct region *region)
{
	if (region->space == PTX_GLOBAL) {
		describe_allocation(draft, region->allocation);
	} else if (region->space) {
		draft->texts[JOURNAL_SPACE] = region->space == PTX_SHARED ? "shared" : "local";
		draft->texts[JOURNAL_REGION] =
			region->variable || region->size_bytes ? "variable" : NULL;
		draft->texts[JOURNAL_REGION_SYMBOL] =
			region->variable ? region->variable->name : NULL;
		draft->defect.region_start = region->start;
		draft->defect.region_bytes = region->size_bytes;
	}
}

static const struct ptx_location *location_of(const struct instruction *instruction)
{
	return ptx_own_location(instruction->routine->function->module,
				instruction->source->location);
}

static void unravel(uint64_t index, const uint32_t *sizes, uint32_t *ids_out)
{
	for (size_t axis = 0; axis < 3; index /= sizes[axis++])
		ids_out[axis] = index % sizes[axis];
}

static void describe_actor(struct draft *draft, size_t index, const uint32_t *grid,
			   const uint32_t *block, const struct actor *actor)
{
	if (!actor->instruction)
		return;
	const struct ptx_function *function = actor->instruction->routine->function;
	const struct ptx_location *location = location_of(actor->instruction);
	struct journal_actor *written = &draft->defect.actors[index];
	const char **texts = draft->texts + index * JOURNAL_ACTOR_TEXTS;
	written->line = location ? location->line : 0;
	written->ptx_line = actor->instruction->source->ptx_line;
	unravel(actor->block, grid, written->block);
	unravel(actor->thread, block, written->thread);
	texts[JOURNAL_VERB] = actor->verb;
	texts[JOURNAL_FILE] = location ? ptx_file(function->module, location->file) : NULL;
	texts[JOURNAL_FUNCTION_SYMBOL] =
		location && location->function ? location->function : function->name;
}

/* Unrolled copies of one source line are one place. */
static uint64_t place_key(const struct actor *actor)
{
	if (!actor->instruction)
		return 0;
	const struct ptx_location *location = location_of(actor->instruction);
	return hash_u64(location ? map_key_pair(location->file, location->line)
				 : actor->instruction->source->ptx_line);
}

bool defects_on_fault(struct launch *launch, const struct fault *fault)
{
	uint64_t key = hash_u64((uintptr_t)program_kernel(launch->program)->name +
				hash_u64(fault->kind + (fault->region.space << 8))) +
		       place_key(&fault->actor) + place_key(&fault->other);
	/* A load and a store on one line break different permissions. */
	key += fault->kind == FAULT_FORBIDDEN ? (uintptr_t)fault->actor.verb : 0;
	pthread_mutex_lock(&defects.lock);
	if (!repeats(key, fault->threads)) {
		struct draft draft = { { .count = fault->threads,
					 .address = fault->address,
					 .access_bytes = fault->access_bytes },
				       { kinds[fault->kind], fault->detail,
					 program_kernel(launch->program)->name } };
		if (fault->part)
			describe_allocation(&draft, fault->part);
		else
			describe_region(&draft, &fault->region);
		describe_actor(&draft, 0, launch->grid, launch->block, &fault->actor);
		describe_actor(&draft, 1, launch->grid, launch->block, &fault->other);
		write_defect(key, &draft);
	}
	if (defects.launch != launch->machine->launches)
		defects.passed = 0;
	defects.launch = launch->machine->launches;
	bool goes_on = fault->kind > FAULT_USE_AFTER_FREE || ++defects.passed < MAX_PASSED_ACCESSES;
	pthread_mutex_unlock(&defects.lock);
	return goes_on;
}

static void add_on_host(struct draft *draft, const struct allocation *allocation)
{
	uint64_t key = hash_u64((uintptr_t)draft->texts[JOURNAL_KIND] +
				hash_u64(draft->defect.actors[0].stack));
	if (repeats(key, draft->defect.count))
		return;
	if (draft->defect.address)
		describe_allocation(draft, allocation);
	write_defect(key, draft);
}

void defects_add_on_host(const char *kind, const char *verb, uint64_t address, uint64_t bytes,
			 const char *detail)
{
	defects_add_at(journal_stack(), kind, verb, address, bytes, detail);
}

void defects_add_at(uint32_t stack, const char *kind, const char *verb, uint64_t address,
		    uint64_t bytes, const char *detail)
{
	struct draft draft = {
		{ .count = 1, .address = address, .access_bytes = bytes, .actors[0].stack = stack },
		{ kind, detail, [JOURNAL_VERB] = verb }
	};
	size_t known = defects_count();
	add_on_host(&draft, address ? memory_nearest(&emulator.machine.memory, address) : NULL);
	if (defects_count() > known)
		probe_host_faults();
}

size_t defects_count(void)
{
	return defects.tallies.count;
}

/* Returns a hash of its place. */
static uint64_t describe_deed(struct draft *draft, size_t index, const struct deed *deed)
{
	const struct job *job = deed->job;
	if (!job->program) {
		draft->defect.actors[index].stack = job->stack;
		draft->texts[JOURNAL_VERB + index * JOURNAL_ACTOR_TEXTS] = deed->actor.verb;
		return hash_u64(job->stack);
	}
	describe_actor(draft, index, job->grid, job->block, &deed->actor);
	if (!draft->texts[JOURNAL_KERNEL_SYMBOL])
		draft->texts[JOURNAL_KERNEL_SYMBOL] = program_kernel(job->program)->name;
	return hash_u64((uintptr_t)job->program + place_key(&deed->actor));
}

static void add_race(const struct allocation *allocation, uint64_t address, const char *detail,
		     const struct deed *later, const struct deed *earlier)
{
	struct draft draft = { { .count = 1, .address = address }, { "race", detail } };
	uint64_t key = describe_deed(&draft, 0, later);
	key += earlier->job ? describe_deed(&draft, 1, earlier) : 0;
	if (repeats(key, 1))
		return;
	describe_allocation(&draft, allocation);
	write_defect(key, &draft);
}

void defects_add_overlap(const struct allocation *allocation, uint64_t address, struct deed later,
			 struct deed earlier)
{
	add_race(allocation, address,
		 queue_lane_is_of_node(later.job->lane) && queue_lane_is_of_node(earlier.job->lane)
			 ? "no edge, event or wait orders the two nodes"
			 : "no event or wait orders the two streams",
		 &later, &earlier);
}

void defects_add_early_touch(uint32_t stack, const struct allocation *allocation, uint64_t address,
			     struct deed earlier, bool is_written)
{
	struct job host = { .stack = stack };
	add_race(allocation, address, "the host has not waited for the GPU",
		 &(struct deed){ &host, { .verb = is_written ? "touches" : "writes" } }, &earlier);
}

/* The fault comes from the program's own access, so the emulator's calls here interrupt none. */
static void on_segmentation_fault(int number, siginfo_t *info, void *context)
{
	struct memory *memory = &emulator.machine.memory;
	uint64_t address = (uintptr_t)info->si_addr;
	const struct allocation *near = info->si_code > 0 ? memory_nearest(memory, address) : NULL;
	if (near && allocation_is_on_host(near) && !near->is_freed && queues_on_fault(address))
		return;
	if (near) {
		struct draft draft = { { .count = 1,
					 .address = address,
					 .actors[0].stack = journal_interrupted_stack() },
				       { !allocation_is_on_host(near) ? "host_access"
					 : near->is_freed	      ? "use_after_free"
								      : "out_of_bounds",
					 [JOURNAL_VERB] = "touches" } };
		add_on_host(&draft, near);
	}
	const struct sigaction *action = &defects.program_action;
	if (action->sa_handler == SIG_DFL || action->sa_handler == SIG_IGN) {
		sigaction(number, action, NULL);
		if (info->si_code <= 0)
			raise(number);
	} else if (action->sa_flags & SA_SIGINFO) {
		action->sa_sigaction(number, info, context);
	} else {
		action->sa_handler(number);
	}
}

void defects_watch_host(void)
{
	struct sigaction action = { .sa_sigaction = on_segmentation_fault,
				    .sa_flags = SA_SIGINFO | SA_ONSTACK };
	sigaction(SIGSEGV, &action, &defects.program_action);
}

bool defects_are_watching_host(void)
{
	struct sigaction action;
	return sigaction(SIGSEGV, NULL, &action) == 0 &&
	       action.sa_sigaction == on_segmentation_fault;
}

void defects_find_leaks(bool only_labelled)
{
	VEC_FOR(at, &emulator.machine.memory.sorted) {
		const struct allocation *allocation = *at;
		if (allocation->is_freed || allocation->name ||
		    allocation->kind == ALLOCATION_REGISTERED ||
		    (only_labelled && !allocation->label) || allocation->is_dormant)
			continue;
		struct draft draft = { { .count = 1,
					 .address = allocation->address,
					 .actors[0].stack = allocation->stack },
				       { "leak", [JOURNAL_VERB] =
							 allocation->stack ? "allocates" : NULL } };
		add_on_host(&draft, allocation);
	}
}

void defects_write_repeats(void)
{
	VEC_FOR(tally, &defects.tallies) {
		if (tally->count == tally->written)
			continue;
		struct journal_repeats message = { tally - defects.tallies.items + 1,
						   tally->count };
		journal_start(JOURNAL_REPEATS);
		journal_put(&message, sizeof(message));
		tally->written = tally->count;
	}
}
