/*
 * Ranks a routine's blocks so that diverged lanes meet again as soon as they can: each block comes
 * after all that lead to it, and a loop's blocks come before any that follow the loop.
 */
#include <string.h>

#include "base/mem.h"
#include "emulate/exec/decode/builder.h"
#include "emulate/exec/sync.h"

/* Blocks are numbered within their routine here. */
struct node {
	uint32_t position; /* in `order`, plus 1; 0 if it cannot be reached */
	uint32_t next_edge, loop_end, mark;
	uint32_t first_source; /* in `sources`, plus 1 */
};

struct source {
	uint32_t block, next;
};

struct flow {
	struct basic_block *blocks;
	uint32_t count, reached;
	struct node *nodes;
	uint32_t *order, *stack;
	VEC(struct source) sources;
};

static void flow_deinit(struct flow *flow)
{
	mem_free(flow->nodes);
	mem_free(flow->order);
	mem_free(flow->stack);
	vec_deinit(&flow->sources);
}

/* NULL past its last. An edge that is never taken leads nowhere. */
static struct edge *edge_of(struct basic_block *block, uint32_t index)
{
	return index < 2		       ? index ? &block->next : &block->target
	       : index - 2 < block->case_count ? &block->cases[index - 2]
					       : NULL;
}

static struct err *order_blocks(struct flow *flow)
{
	uint32_t depth = 1;
	flow->nodes[0].position = 1;
	while (depth) {
		uint32_t at = flow->stack[depth - 1];
		const struct edge *edge = edge_of(&flow->blocks[at], flow->nodes[at].next_edge++);
		if (!edge) {
			flow->order[flow->count - ++flow->reached] = flow->stack[--depth];
		} else if (edge->to) {
			struct node *to = &flow->nodes[edge->to - flow->blocks];
			TRY(vec_push(&flow->sources, (struct source){ at, to->first_source }));
			to->first_source = flow->sources.count;
			if (!to->position)
				flow->stack[depth++] = to - flow->nodes;
			to->position = 1;
		}
	}
	memmove(flow->order, flow->order + flow->count - flow->reached,
		flow->reached * sizeof(*flow->order));
	for (uint32_t i = 0; i < flow->reached; i++)
		flow->nodes[flow->order[i]].position = i + 1;
	return NULL;
}

/* Marks the later blocks that lead back to this one, and returns the position of the last. */
static uint32_t mark_loop(struct flow *flow, uint32_t header)
{
	uint32_t depth = 0, first = flow->nodes[header].position, last = 0;
	flow->stack[depth++] = header;
	flow->nodes[header].mark = first;
	while (depth) {
		for (uint32_t at = flow->nodes[flow->stack[--depth]].first_source;
		     at && flow->sources.items;) {
			const struct source *source = &flow->sources.items[at - 1];
			struct node *node = &flow->nodes[source->block];
			at = source->next;
			last = MAX(last, node->position >= first ? node->position : 0);
			if (node->position > first && node->mark != first) {
				node->mark = first;
				flow->stack[depth++] = source->block;
			}
		}
	}
	return last;
}

static void gather_loops(struct flow *flow)
{
	for (uint32_t first = 0; first < flow->reached; first++) {
		uint32_t header = flow->order[first], last = mark_loop(flow, header);
		uint32_t inside = first, outside = 0;
		for (uint32_t i = first; i < last; i++) {
			if (flow->nodes[flow->order[i]].mark == first + 1)
				flow->order[inside++] = flow->order[i];
			else
				flow->stack[outside++] = flow->order[i];
		}
		memcpy(flow->order + inside, flow->stack, outside * sizeof(*flow->order));
		for (uint32_t i = first; i < last; i++)
			flow->nodes[flow->order[i]].position = i + 1;
		flow->nodes[header].loop_end = inside;
	}
}

static void rank_edges(struct flow *flow)
{
	for (uint32_t i = flow->reached; i--;) {
		struct basic_block *block = &flow->blocks[flow->order[i]];
		bool is_bare = block->op_count == 1 && !block->last->guard;
		const struct basic_block *then = block->ending == END_BRANCH ? block->target.to
						 : block->ending == END_JUMP ? block->next.to
									     : NULL;
		block->only_exits =
			is_bare && (then ? then->only_exits : block->ending == END_EXIT);
	}
	for (uint32_t i = 0; i < flow->reached; i++) {
		struct edge *edge;
		for (uint32_t index = 0; (edge = edge_of(&flow->blocks[flow->order[i]], index));
		     index++) {
			if (!edge->to)
				continue;
			const struct node *to = &flow->nodes[edge->to - flow->blocks];
			edge->loops = to->position <= i + 1;
			/* Lanes that go round again wait for those that are still in this round. */
			edge->rank =
				edge->loops ? 2 * MAX(to->loop_end, i + 1) + 1 : 2 * to->position;
			edge->rank = edge->to->only_exits ? 0 : edge->rank;
		}
	}
}

/* A label may stand at the very end. */
static struct basic_block *block_at(const struct builder *builder, uint32_t instruction)
{
	const struct program *program = builder->program;
	const struct routine *routine = builder->routine;
	if (instruction < routine->function->instructions.count)
		return &program->blocks
				.items[program->instructions
					       .items[routine->first_instruction + instruction]
					       .block];
	return &program->blocks.items[routine->first_block + routine->block_count - 1];
}

static struct err *link_block(struct builder *builder, struct basic_block *block,
			      struct exits exits)
{
	block->ops = builder->program->ops.items + block->first_op;
	block->last = block->ops + block->op_count - 1;
	block->is_simple =
		!block->has_guards && (block->ending <= END_BRANCH ||
				       (block->ending == END_BARRIER && !block->last->guard &&
					block->last->variant & BARRIER_IS_PLAIN));
	bool leaves = block->ending == END_BRANCH || block->ending == END_SWITCH ||
		      block->ending == END_RETURN || block->ending == END_EXIT;
	if (!leaves || block->last->guard)
		block->next.to = block + 1;
	if (block->ending == END_BRANCH)
		block->target.to = block_at(builder, exits.target);
	if (block->ending != END_SWITCH)
		return NULL;
	if (!(block->cases = builder_alloc(builder, exits.cases->count, sizeof(*block->cases))))
		return err_no_memory();
	for (; block->case_count < exits.cases->count; block->case_count++)
		block->cases[block->case_count].to =
			block_at(builder, exits.cases->items[block->case_count].index);
	return NULL;
}

/* Whether a volatile load of shared memory is in a loop, as one that waits for a flag is. */
static bool polls_shared(const struct program *program, const struct flow *flow)
{
	VEC_FOR(site, &program->sites) {
		uint32_t at = program->instructions.items[(*site)->instruction].block -
			      flow->blocks->index;
		if (!(*site)->is_volatile || (*site)->kind != ACCESS_LOAD || at >= flow->count)
			continue;
		for (uint32_t i = 0; i < flow->nodes[at].position; i++)
			if (flow->nodes[flow->order[i]].loop_end >= flow->nodes[at].position)
				return true;
	}
	return false;
}

struct err *flow_link(struct builder *builder)
{
	struct program *program = builder->program;
	const struct routine *routine = builder->routine;
	uint32_t count = routine->block_count;
	AUTO(flow_deinit)
	struct flow flow = { .blocks = program->blocks.items + routine->first_block,
			     .count = count,
			     .nodes = mem_alloc(count, sizeof(*flow.nodes)),
			     .order = mem_alloc(count, sizeof(*flow.order)),
			     .stack = mem_alloc(count, sizeof(*flow.stack)) };
	if (!flow.nodes || !flow.order || !flow.stack)
		return err_no_memory();
	for (uint32_t i = 0; i < count; i++)
		TRY(link_block(builder, &flow.blocks[i],
			       builder->exits.items[routine->first_block + i]));
	TRY(order_blocks(&flow));
	gather_loops(&flow);
	rank_edges(&flow);
	program->signals_in_shared |= polls_shared(program, &flow);
	return NULL;
}

bool program_reaches(const struct program *program, const struct basic_block *from,
		     const struct basic_block *to)
{
	AUTO(mem_release) bool *seen = mem_alloc(program->blocks.count, sizeof(*seen));
	AUTO(mem_release) uint32_t *stack = mem_alloc(program->blocks.count + 1, sizeof(*stack));
	if (!seen || !stack)
		return false;
	stack[0] = from->index;
	for (uint32_t depth = 1; depth;) {
		struct basic_block *block = &program->blocks.items[stack[--depth]];
		const struct edge *edge;
		for (uint32_t index = 0; (edge = edge_of(block, index)); index++) {
			if (edge->to && !seen[edge->to->index]) {
				seen[edge->to->index] = true;
				stack[depth++] = edge->to->index;
			}
		}
	}
	return seen[to->index];
}
