#include "analysis/gpu/blame.h"

/* Bounds the search from one instruction. Compilers keep a load far nearer to its first use. */
enum { MAX_STEPS = 2048 };

/* One path backwards, with the sources that may still be on their way before `at`. */
struct path {
	size_t at;
	uint32_t pending; /* a bit for each register of `search.awaited` */
};

enum { MAX_AWAITED = 32 };

struct node {
	size_t first_source, next_source; /* 1 + the branches that lead here, as a list */
	size_t visit;
};

struct search {
	struct gpu_code *code;
	VEC(struct node) nodes;
	VEC(struct path) paths; /* a queue */
	size_t visit;
	uint16_t awaited[MAX_AWAITED];
	unsigned awaited_count;
};

static void search_deinit(struct search *search)
{
	vec_deinit(&search->nodes);
	vec_deinit(&search->paths);
}

static uint32_t awaited_among(const struct search *search, struct gpu_registers registers)
{
	uint32_t bits = 0;
	for (unsigned i = 0; i < search->awaited_count; i++)
		if (gpu_registers_overlap((struct gpu_registers){ search->awaited[i], 1 },
					  registers))
			bits |= 1u << i;
	return bits;
}

static void visit(struct search *search, size_t at, uint32_t pending)
{
	if (search->nodes.items[at].visit == search->visit || search->paths.count == MAX_STEPS)
		return;
	search->nodes.items[at].visit = search->visit;
	search->paths.items[search->paths.count++] = (struct path){ at, pending };
}

static void visit_predecessors(struct search *search, size_t at, uint32_t pending)
{
	const struct gpu_instruction *before =
		at ? &search->code->instructions.items[at - 1] : NULL;
	if (before && (before->op.is_conditional ||
		       (before->flow != FLOW_JUMP && before->flow != FLOW_RETURN)))
		visit(search, at - 1, pending);
	for (size_t source = search->nodes.items[at].first_source; source;
	     source = search->nodes.items[source - 1].next_source)
		visit(search, source - 1, pending);
}

static bool can_cause(const struct gpu_op *op, enum stall stall)
{
	bool is_far = op->kind == GPU_KIND_GLOBAL || op->kind == GPU_KIND_LOCAL ||
		      op->kind == GPU_KIND_TEXTURE;
	return op->has_latency &&
	       (op->kind == GPU_KIND_GENERIC || is_far == (stall == STALL_LONG_SCOREBOARD));
}

static struct gpu_instruction *find_producer(struct search *search, size_t stalled,
					     enum stall stall)
{
	const struct gpu_op *user = &search->code->instructions.items[stalled].op;
	uint32_t all = 0;
	search->awaited_count = 0;
	for (size_t i = 0; i < GPU_MAX_SOURCES; i++) {
		for (unsigned n = 0; n < user->sources[i].count; n++) {
			if (search->awaited_count == MAX_AWAITED)
				break;
			all |= 1u << search->awaited_count;
			search->awaited[search->awaited_count++] = user->sources[i].first + n;
		}
	}
	search->visit++;
	search->paths.count = 0;
	visit_predecessors(search, stalled, all);
	for (size_t next = 0; next < search->paths.count; next++) {
		struct path path = search->paths.items[next];
		struct gpu_instruction *earlier = &search->code->instructions.items[path.at];
		uint32_t written = awaited_among(search, earlier->op.result);
		if ((written & path.pending) && can_cause(&earlier->op, stall))
			return earlier;
		/* A register that another instruction has read had already arrived. */
		if (!earlier->op.is_conditional) {
			path.pending &= ~written;
			for (size_t i = 0; i < GPU_MAX_SOURCES; i++)
				path.pending &= ~awaited_among(search, earlier->op.sources[i]);
		}
		if (path.pending)
			visit_predecessors(search, path.at, path.pending);
	}
	return NULL;
}

static struct gpu_instruction *find_above(struct search *search, size_t stalled, enum stall stall)
{
	for (size_t at = stalled; at-- > 0 && stalled - at < MAX_STEPS;) {
		struct gpu_instruction *earlier = &search->code->instructions.items[at];
		const struct gpu_op *op = &earlier->op;
		bool writes = op->access == GPU_ACCESS_STORE || op->access == GPU_ACCESS_ATOMIC;
		if (stall == STALL_BARRIER ? op->is_barrier : writes)
			return earlier;
	}
	return NULL;
}

static void pass_on(struct search *search, size_t at, enum stall stall,
		    struct gpu_instruction *(*find)(struct search *, size_t, enum stall))
{
	struct gpu_instruction *stalled = &search->code->instructions.items[at];
	int64_t samples = stalled->cost.stalls[stall];
	struct gpu_instruction *cause = samples ? find(search, at, stall) : NULL;
	if (cause) {
		cause->blamed += samples;
		stalled->blamed -= samples;
		stalled->causes[stall] = cause;
	}
}

struct err *blame_waits(struct gpu_code *code)
{
	struct gpu_instruction *instructions = code->instructions.items;
	AUTO(search_deinit) struct search search = { .code = code };
	TRY(vec_resize(&search.nodes, code->instructions.count));
	TRY(vec_reserve(&search.paths, MAX_STEPS));
	for (size_t i = 0; i < code->instructions.count; i++) {
		instructions[i].blamed = instructions[i].cost.samples;
		if (!instructions[i].target)
			continue;
		struct node *target = &search.nodes.items[instructions[i].target - instructions];
		search.nodes.items[i].next_source = target->first_source;
		target->first_source = i + 1;
	}
	for (size_t i = 0; i < code->instructions.count; i++) {
		pass_on(&search, i, STALL_LONG_SCOREBOARD, find_producer);
		pass_on(&search, i, STALL_SHORT_SCOREBOARD, find_producer);
		pass_on(&search, i, STALL_DRAIN, find_above);
		if (!instructions[i].op.is_barrier)
			pass_on(&search, i, STALL_BARRIER, find_above);
	}
	return NULL;
}
