/*
 * Names the code in which late ranks spend their extra time. Samples are grouped by their branch:
 * the call at which their stack leaves the way to the late MPI call. That keeps one piece of work
 * together, however many functions it has, and two uses of one function apart.
 */
#include "analysis/parallel/steps.h"
#include "model/scan.h"

/* Ranks that cause less than this part of the worst one's waiting are not named. */
enum { NAMED_PERCENT = 20 };

struct branch {
	struct place caller; /* without a line if the time is in that function itself */
	uint32_t callee;
};

struct path {
	struct place *items; /* a vector, innermost first */
	size_t count, capacity;
};

struct draft {
	struct branch branch;
	bool is_explained;
	double cost_ns, kind_ns[LATENESSES], late_ns, waiting_ns, coreless_ns;
	/* For each kind, the charge that has the most here, and how much. */
	const struct charge *mains[LATENESSES];
	double main_ns[LATENESSES];
	struct map by_rank, by_place; /* the values of the second may be negative */
};

struct namer {
	struct mpi_job *job;
	struct pool branches, places;
	VEC(struct draft) drafts; /* as `branches` */
	struct path late, path;
};

static void namer_deinit(struct namer *namer)
{
	VEC_FOR(draft, &namer->drafts) {
		map_deinit(&draft->by_rank);
		map_deinit(&draft->by_place);
	}
	pool_deinit(&namer->branches);
	pool_deinit(&namer->places);
	vec_deinit(&namer->drafts);
	vec_deinit(&namer->late);
	vec_deinit(&namer->path);
}

static struct err *flatten(const struct model *model, int64_t stack, struct path *path)
{
	for (path->count = 0; stack; stack = model_stack(model, stack)->parent) {
		struct places places = model_places(model, model_stack(model, stack)->frame);
		for (size_t i = places.count; i-- > 0;) {
			struct place place = places.items[i];
			place.function = model_routine(model, place.function);
			if (!(model_function(model, place.function)->flags & FUNCTION_MARKER))
				TRY(vec_push(path, place));
		}
	}
	return NULL;
}

static struct err *find_draft(struct namer *namer, struct branch branch, bool is_explained,
			      uint32_t *number_out)
{
	uint32_t key[] = { branch.caller.function, branch.caller.file, branch.caller.line,
			   branch.callee, is_explained };
	TRY(pool_intern(&namer->branches, key, sizeof(key), number_out));
	if (*number_out <= namer->drafts.count)
		return NULL;
	return vec_push(&namer->drafts, (struct draft){ branch, .is_explained = is_explained });
}

/* By name: the sampler and the tracer may know one library by two paths. */
static bool is_same_function(const struct model *model, const struct place *a,
			     const struct place *b)
{
	return model_function(model, a->function)->name == model_function(model, b->function)->name;
}

/* Where the stacks share nothing, as in a summary, the branch is the sample's own function. */
static struct err *find_branch(struct namer *namer, int64_t stack, uint32_t *number_out)
{
	TRY(flatten(namer->job->model, stack, &namer->path));
	struct branch branch = { .callee = job_place(namer->job, stack).function };
	size_t at = namer->path.count, late_at = namer->late.count;
	while (at && late_at &&
	       is_same_function(namer->job->model, &namer->path.items[at - 1],
				&namer->late.items[late_at - 1])) {
		const struct place *place = &namer->path.items[--at];
		branch = at ? (struct branch){ *place, namer->path.items[at - 1].function }
			    : (struct branch){ .caller.function = place->function };
		if (place->line != namer->late.items[--late_at].line)
			break;
	}
	return find_draft(namer, branch, true, number_out);
}

/* What one charge has in one branch. */
struct side {
	double late_ns, waiting_ns;
};

struct sides {
	struct side *items; /* a vector, as the drafts */
	size_t count, capacity;
};

static struct err *add_side(struct namer *namer, const struct map *by_stack, bool is_late,
			    struct sides *sides)
{
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(by_stack, &position));) {
		struct place place = job_place(namer->job, (int64_t)entry->key);
		if (!place.function)
			continue;
		uint32_t number = 0, place_number = 0;
		TRY(find_branch(namer, (int64_t)entry->key, &number));
		TRY(pool_intern(&namer->places, &place, sizeof(place), &place_number));
		TRY(vec_resize(sides, namer->drafts.count));
		struct side *side = &sides->items[number - 1];
		*(is_late ? &side->late_ns : &side->waiting_ns) += (double)entry->value;
		TRY(map_add(&namer->drafts.items[number - 1].by_place, place_number,
			    is_late ? entry->value : -entry->value));
	}
	return NULL;
}

static struct err *add_cost(struct draft *draft, const struct charge *charge, double cost_ns)
{
	draft->cost_ns += cost_ns;
	draft->kind_ns[charge->kind] += cost_ns;
	draft->coreless_ns += charge->coreless_ns * cost_ns / charge->cost_ns;
	if (cost_ns > draft->main_ns[charge->kind]) {
		draft->main_ns[charge->kind] = cost_ns;
		draft->mains[charge->kind] = charge;
	}
	return charge->rank == NO_RANK ? NULL
				       : map_add(&draft->by_rank, charge->rank, (uint64_t)cost_ns);
}

static struct err *add_charge(struct namer *namer, const struct charge *charge)
{
	AUTO(vec_deinit) struct sides sides = { 0 };
	TRY(flatten(namer->job->model, charge->late_stack, &namer->late));
	TRY(add_side(namer, &charge->late, true, &sides));
	TRY(add_side(namer, &charge->waiting, false, &sides));
	double extra_ns = 0;
	VEC_FOR(side, &sides)
		extra_ns += MAX(side->late_ns - side->waiting_ns, 0);

	/* Samples are rough; but where they show less than half, the time went somewhere else. */
	double explained_ns = extra_ns < charge->cost_ns / 2 ? extra_ns : charge->cost_ns;
	VEC_FOR(side, &sides) {
		struct draft *draft = &namer->drafts.items[side - sides.items];
		draft->late_ns += side->late_ns;
		draft->waiting_ns += side->waiting_ns;
		if (side->late_ns > side->waiting_ns)
			TRY(add_cost(draft, charge,
				     explained_ns * (side->late_ns - side->waiting_ns) / extra_ns));
	}
	if (explained_ns == charge->cost_ns)
		return NULL;
	uint32_t number = 0;
	TRY(find_draft(namer,
		       (struct branch){ .caller = job_place(namer->job, charge->late_stack) },
		       false, &number));
	return add_cost(&namer->drafts.items[number - 1], charge, charge->cost_ns - explained_ns);
}

static int compare_numbers(const void *left, const void *right)
{
	return COMPARE(*(const int32_t *)left, *(const int32_t *)right);
}

/* The key with the greatest value, taken as signed; of equal ones, the least. */
static struct map_entry greatest(const struct map *map)
{
	struct map_entry best = { 0 };
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(map, &position));)
		if (!best.value || (int64_t)entry->value > (int64_t)best.value ||
		    (entry->value == best.value && entry->key < best.key))
			best = *entry;
	return best;
}

static struct err *name_ranks(struct mpi_job *job, const struct draft *draft, struct delay *delay)
{
	struct map_entry worst = greatest(&draft->by_rank);
	AUTO(vec_deinit) struct rank_list list = { 0 };
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&draft->by_rank, &position));)
		if (entry->value >= worst.value / 100 * NAMED_PERCENT)
			TRY(vec_push(&list, (int32_t)entry->key));
	vec_sort(&list, compare_numbers);
	delay->rank = list.count ? (int32_t)worst.key : NO_RANK;
	delay->rank_count = list.count;
	delay->ranks = rank_list_text(&job->arena, &list);
	return delay->ranks ? NULL : err_no_memory();
}

static struct err *name_code(const struct namer *namer, const struct draft *draft,
			     struct delay *delay)
{
	AUTO(map_deinit) struct map by_routine = { 0 };
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&draft->by_place, &position));) {
		const struct place *place = pool_get(&namer->places, entry->key);
		TRY(map_add(&by_routine, place->function, entry->value));
	}
	struct map_entry routine = greatest(&by_routine);
	int64_t most_ns = INT64_MIN;
	position = 0;
	for (const struct map_entry *entry; (entry = map_next(&draft->by_place, &position));) {
		const struct place *place = pool_get(&namer->places, entry->key);
		if (place->function == routine.key && (int64_t)entry->value > most_ns) {
			most_ns = (int64_t)entry->value;
			delay->place = *place;
		}
	}
	bool holds_most =
		(double)(int64_t)routine.value >= 0.75 * (draft->late_ns - draft->waiting_ns);
	const struct model *model = namer->job->model;
	delay->is_in_mpi =
		stack_module_is_mpi(model, model_function(model, draft->branch.callee)->module);
	holds_most &= !delay->is_in_mpi;
	delay->routine = holds_most || !draft->branch.callee ? routine.key : draft->branch.callee;
	if (draft->branch.callee && draft->branch.caller.function != delay->place.function)
		delay->caller = draft->branch.caller;
	return NULL;
}

/*
 * A rank that is late for a message is late for the collective after it too, where many more wait.
 * So a collective's waiting counts as that of one rank.
 */
static enum lateness kind_of(const struct mpi_job *job, const struct draft *draft)
{
	const double *kind_ns = draft->kind_ns;
	enum lateness kind =
		kind_ns[LATE_RECEIVER] > kind_ns[LATE_SENDER] ? LATE_RECEIVER : LATE_SENDER;
	return kind_ns[kind] * (double)job->ranks.count > kind_ns[LATE_AT_COLLECTIVE]
		       ? kind
		       : LATE_AT_COLLECTIVE;
}

static struct err *add_delay(const struct namer *namer, const struct draft *draft)
{
	enum lateness kind = kind_of(namer->job, draft);
	struct delay delay = { kind,
			       .waited_ns = (int64_t)draft->cost_ns,
			       .is_explained = draft->is_explained,
			       .lacks_core = draft->coreless_ns > draft->cost_ns / 2,
			       .place = draft->branch.caller,
			       .routine = draft->branch.caller.function,
			       .waiter_stack = draft->mains[kind]->stack,
			       .longest = draft->mains[kind]->longest };
	TRY(name_ranks(namer->job, draft, &delay));
	if (draft->is_explained)
		TRY(name_code(namer, draft, &delay));
	delay.is_serial = draft->is_explained && !delay.is_in_mpi && delay.rank_count == 1 &&
			  draft->waiting_ns < draft->late_ns / 20;
	return vec_push(&namer->job->delays, delay);
}

static int compare_delays(const void *left, const void *right)
{
	const struct delay *a = left, *b = right;
	return a->waited_ns != b->waited_ns ? COMPARE(b->waited_ns, a->waited_ns)
					    : memcmp(&a->place, &b->place, sizeof(a->place));
}

struct err *delays_name(struct mpi_job *job, const struct charges *charges)
{
	AUTO(namer_deinit) struct namer namer = { .job = job };
	VEC_FOR(charge, charges)
		TRY(add_charge(&namer, charge));
	VEC_FOR(draft, &namer.drafts)
		if (draft->cost_ns >= 1)
			TRY(add_delay(&namer, draft));
	vec_sort(&job->delays, compare_delays);
	return NULL;
}

struct err *delays_estimate(struct mpi_job *job)
{
	const struct rank *busiest = NULL;
	int64_t others = -1;
	VEC_FOR(rank, &job->ranks) {
		others += rank->has_init;
		if (rank->has_init && (!busiest || rank->useful_ns > busiest->useful_ns))
			busiest = rank;
	}
	AUTO(charges_deinit) struct charges charges = { 0 };
	if (!busiest || job->load_balance <= 0 || job->load_balance >= 1)
		return NULL;
	TRY(vec_push(&charges,
		     (struct charge){ LATE_AT_COLLECTIVE, job_number(job, busiest),
				      .cost_ns = (double)(busiest->useful_ns * (others + 1)) *
						 (1 - job->load_balance) }));
	AUTO(scan_deinit) struct scan scan = scan_all(job->model, TABLE_SAMPLES);
	for (const struct sample_row *sample; (sample = scan_next(&scan));) {
		const struct rank *rank = job_rank_of(job, sample->track);
		const struct stack_traits *stack = &job->traits[sample->stack];
		if (!rank || !rank->has_init || stack->mpi_entry || stack->is_spinning ||
		    !stack->has_code || !job_selects_time(job, sample->time_ns))
			continue;
		int64_t time_ns = sample->weight_ns / rank->busy_threads;
		TRY(rank == busiest ? map_add(&charges.items->late, sample->stack, time_ns * others)
				    : map_add(&charges.items->waiting, sample->stack, time_ns));
	}
	TRY(TAKE(scan.err));
	return delays_name(job, &charges);
}
