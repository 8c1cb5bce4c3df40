#include "emulate/check/checker.h"

#include "base/mem.h"
#include "emulate/check/order.h"
#include "emulate/exec/access.h"

void checker_out_of_memory(struct worker *worker)
{
	worker_stop(worker, &(struct fault){ .kind = FAULT_NO_MEMORY,
					     .detail = "no memory is left for the checks" });
}

/* What the host can write to, or the loader has filled, counts as set. */
struct shadow *checker_shadow(struct allocation *allocation)
{
	void *known = __atomic_load_n(&allocation->shadow, __ATOMIC_ACQUIRE);
	if (known)
		return known;
	struct shadow *shadow =
		shadow_new(allocation->size_bytes, allocation->kind > ALLOCATION_HEAP);
	if (__atomic_compare_exchange_n(&allocation->shadow, &known, shadow, false,
					__ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
		return shadow;
	shadow_free(shadow);
	return known;
}

static bool may_write(const struct launch *launch, const struct allocation *allocation)
{
	VEC_FOR(site, &launch->program->sites)
		if ((*site)->kind != ACCESS_LOAD && access_may_reach(launch, *site, allocation))
			return true;
	return false;
}

struct shadow *checker_touch(struct worker *worker, struct allocation *allocation)
{
	struct checker *checker = checker_of(worker->launch);
	struct shadow *shadow = checker_shadow(allocation);
	uint64_t era = worker->launch->machine->launches;
	struct err *err = shadow ? NULL : err_no_memory();
	pthread_mutex_lock(&checker->lock);
	if (shadow && shadow->era != era) {
		bool is_followed = checker->jobs && jobs_follow(checker->jobs, allocation);
		shadow->is_only_read = !is_followed && !may_write(worker->launch, allocation);
		err = is_followed ? vec_push(&checker->touched, allocation) : NULL;
		shadow->first_page = UINT64_MAX;
		shadow->end_page = 0;
		shadow->host = is_followed && !checker->jobs->is_alone ? allocation->host : NULL;
		__atomic_store_n(&shadow->era, era, __ATOMIC_RELEASE);
	}
	pthread_mutex_unlock(&checker->lock);
	err_free(err);
	if (err)
		checker_out_of_memory(worker);
	return shadow;
}

static void forget(struct allocation *allocation)
{
	shadow_free(TAKE(allocation->shadow));
}

void checker_copied(struct allocation *target, uint64_t to, struct allocation *source,
		    uint64_t from, uint64_t bytes)
{
	struct shadow *shadow = target->kind <= ALLOCATION_HEAP ? checker_shadow(target) : NULL;
	if (shadow)
		shadow_copy(shadow, to - target->address,
			    source && source->kind <= ALLOCATION_HEAP ? checker_shadow(source)
								      : NULL,
			    source ? from - source->address : 0, bytes);
}

static void begin_block(struct block *block)
{
	struct checker *checker = checker_of(block->launch);
	struct block_order *order = block->shadow;
	size_t order_bytes = sizeof(*order) + block->warp_count * sizeof(*order->warps);
	if (!order) {
		/* Most of it is never touched. The log follows, where it is aligned. */
		size_t log_bytes = sizeof(struct read_log) + _Alignof(struct read_log);
		if (!(order = block->shadow = mem_resize(NULL, 1, order_bytes + log_bytes)))
			checker_out_of_memory(block->worker);
		order->shared = NULL;
	}
	if (!order->shared) {
		AUTO(err_release) struct err *err = NULL;
		order->shared = shadow_new(block->launch->shared_bytes, false);
		pthread_mutex_lock(&checker->lock);
		if ((err = vec_push(&checker->shared_shadows, order->shared)))
			shadow_free(TAKE(order->shared));
		pthread_mutex_unlock(&checker->lock);
	}
	if (!order->shared)
		checker_out_of_memory(block->worker);
	uint64_t start = (block->index + 1) << checker->packing.block_shift;
	*order = (struct block_order){ .block_start = start,
				       .now = start,
				       .block_mask = UINT64_MAX << checker->packing.block_shift,
				       .log = (void *)align_up((uintptr_t)order + order_bytes,
							       _Alignof(struct read_log)),
				       .shared = order->shared };
	memset(order->log, 0, offsetof(struct read_log, sources));
	memset(order->shared->is_set, true, RESERVED_SHARED_BYTES);
	memset(order->shared->is_set + RESERVED_SHARED_BYTES, false,
	       order->shared->size_bytes - RESERVED_SHARED_BYTES);
	for (uint32_t i = 0; i < block->warp_count; i++)
		memset(&order->warps[i], 0, offsetof(struct warp_order, released));
}

struct err *checker_new(struct machine *machine,
			bool (*report)(struct launch *launch, const struct fault *fault),
			struct checker **checker_out)
{
	struct checker *checker = mem_alloc(1, sizeof(*checker));
	if (!checker)
		return err_no_memory();
	*checker = (struct checker){ .observer = { .block_begins = begin_block,
						   .accesses = shortcuts_check,
						   .has_accessed = order_acquire,
						   .fences = order_fence,
						   .lanes_meet = order_meet,
						   .warp_arrives = order_arrive,
						   .barrier_opens = order_open,
						   .faults = report },
				     .lock = PTHREAD_MUTEX_INITIALIZER };
	machine->observer = &checker->observer;
	machine->observer_state = *checker_out = checker;
	machine->memory.on_free = forget;
	return NULL;
}

void checker_free(struct checker *checker)
{
	if (checker) {
		vec_deinit(&checker->shared_shadows);
		vec_deinit(&checker->touched);
	}
	mem_free(checker);
}

static unsigned bits_for(uint64_t most)
{
	return 64 - __builtin_clzll(most | 1);
}

void checker_follow(struct checker *checker, struct jobs *jobs)
{
	checker->jobs = jobs;
}

static void note_job(struct checker *checker, const struct launch *launch)
{
	struct job *job = checker->jobs->current;
	job->program = launch->program;
	job->packing = checker->packing;
	job->has_releases = checker->has_releases;
	job->has_strong_sites = checker->has_strong_sites;
	memcpy(job->grid, launch->grid, sizeof(job->grid));
	memcpy(job->block, launch->block, sizeof(job->block));
	VEC_FOR(allocation, &checker->touched) {
		job->uses_host |= allocation_is_on_host(*allocation);
		jobs_note_launch(checker->jobs, *allocation, launch->machine->launches);
	}
	checker->touched.count = 0;
}

void checker_run(struct checker *checker, struct launch *launch)
{
	const struct program *program = launch->program;
	uint64_t blocks = (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2];
	struct packing *packing = &checker->packing;
	packing->time_shift = PACKED_SITE_SHIFT + bits_for(program->sites.count);
	/* A grid too large for the bits that are left would take years. */
	packing->block_shift = MAX(64 - bits_for(blocks), packing->time_shift + 1);
	checker->last_time = (1u << MIN(packing->block_shift - packing->time_shift, 31)) - 1;
	checker->has_strong_sites = checker->has_releases = false;
	VEC_FOR(site, &program->sites)
		checker->has_strong_sites |= (*site)->order != ORDER_WEAK;
	launch_run(launch);
	if (checker->jobs)
		note_job(checker, launch);
	knowledge_clear(&checker->knowledge);
	VEC_FOR(shadow, &checker->shared_shadows)
		shadow_free(*shadow);
	checker->shared_shadows.count = 0;
}
