#include "analysis/cpu/streaming.h"

#include <stdlib.h>

#include "analysis/cpu/effects.h"

enum { MAX_INSTRUCTIONS = 128 };

struct body {
	struct effects effects[MAX_INSTRUCTIONS];
	size_t count;
	uint64_t written, counters;
	int64_t steps[REGISTER_COUNT];
	bool computes;
};

static int64_t stride_of(const struct body *body, const struct access *access)
{
	return (access->base == NO_REGISTER ? 0 : body->steps[access->base]) +
	       (access->index == NO_REGISTER ? 0 : body->steps[access->index] * access->scale);
}

static bool read_body(const struct listing *listing, const struct loop *loop, struct body *body)
{
	enum isa isa = opcode_isa(listing->model);
	uint64_t overwritten = 0;
	for (size_t i = loop->first; i <= loop->last; i++) {
		const struct listed_instruction *at = &listing->instructions.items[i];
		struct opcode opcode = opcode_of(listing->model, isa, &at->row);
		struct effects effects = effects_of(listing->model, isa, &at->row);
		if (body->count == MAX_INSTRUCTIONS || (i > loop->first && at->follows_gap) ||
		    opcode.is_wide || at->row.flow != (i == loop->last ? FLOW_BRANCH : FLOW_NEXT) ||
		    effects.is_opaque)
			return false;
		/* As it would be from the counters at the top of the iteration. */
		effects.access.displacement += stride_of(body, &effects.access);
		body->effects[body->count++] = effects;
		body->written |= effects.writes;
		overwritten |= effects.writes & ~register_bit(effects.stepped);
		if (effects.stepped != NO_REGISTER)
			body->steps[effects.stepped] += effects.step;
		body->computes |= !effects.only_moves && !effects.only_compares &&
				  opcode.class != CLASS_OTHER && effects.stepped == NO_REGISTER;
	}
	body->counters = body->written & ~overwritten;
	return true;
}

/* What an iteration takes from the last must be a sum, of one kind, that nothing else looks at. */
static bool carries_only_sums(const struct body *body, uint64_t *sums_out)
{
	uint64_t fresh = 0, sums = 0;
	for (size_t i = 0; i < body->count; i++) {
		sums |= body->effects[i].reads & body->written & ~fresh & ~body->counters;
		fresh |= body->effects[i].writes;
	}
	uint64_t by_operation[ACCUMULATION_COUNT] = { 0 };
	for (size_t i = 0; i < body->count; i++) {
		const struct effects *effects = &body->effects[i];
		uint64_t used = (effects->reads | effects->writes) & sums;
		if (used && (!effects->accumulation || effects->writes != used ||
			     (effects->reads & sums) != used))
			return false;
		by_operation[effects->accumulation] |= used;
	}
	*sums_out = sums;
	int mixed = -__builtin_popcountll(sums);
	for (int i = 0; i < ACCUMULATION_COUNT; i++)
		mixed += __builtin_popcountll(by_operation[i]);
	return !mixed;
}

/* The loop must know its length beforehand, unlike a search. */
static bool ends_by_count(const struct body *body)
{
	for (size_t i = body->count; i-- > 0;) {
		const struct effects *effects = &body->effects[i];
		if (effects->only_compares && (effects->reads || effects->access.size_bytes))
			return !(effects->reads & body->written & ~body->counters) &&
			       !effects->access.size_bytes;
	}
	return body->count > 1 && body->effects[body->count - 2].stepped != NO_REGISTER;
}

/* Whether the accesses through the same registers leave no holes, and none feeds the next
 * iteration. */
static bool is_dense(const struct body *body, const struct access *access, int64_t stride)
{
	int64_t covered_bytes = 0;
	bool is_stored = false, is_in_place = false;
	for (size_t i = 0; i < body->count; i++) {
		const struct access *other = &body->effects[i].access;
		if (!other->size_bytes || other->base != access->base ||
		    other->index != access->index)
			continue;
		covered_bytes += other->is_store == access->is_store ? other->size_bytes : 0;
		is_stored |= other->is_store;
		is_in_place |= other->is_store && other->displacement == access->displacement;
	}
	return covered_bytes >= llabs(stride) && is_stored == is_in_place;
}

bool streaming_check(const struct listing *listing, const struct loop *loop,
		     struct streaming *streaming_out)
{
	struct body body = { 0 };
	uint64_t sums = 0;
	if (!read_body(listing, loop, &body) || !body.computes ||
	    !carries_only_sums(&body, &sums) || !ends_by_count(&body))
		return false;
	struct streaming streaming = { .sums_floats = sums >> FIRST_VECTOR_REGISTER };
	for (size_t i = 0; i < body.count; i++) {
		const struct access *access = &body.effects[i].access;
		uint64_t used = register_bit(access->base) | register_bit(access->index);
		int64_t stride = stride_of(&body, access);
		if (!access->size_bytes)
			continue;
		if (used & body.written & ~body.counters || (!stride && access->is_store) ||
		    (stride && !is_dense(&body, access, stride)))
			return false;
		streaming.has_stores |= access->is_store;
		streaming.element_bytes =
			MAX(streaming.element_bytes, stride ? access->size_bytes : 0);
	}
	*streaming_out = streaming;
	return streaming.element_bytes > 0;
}
