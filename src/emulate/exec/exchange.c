/* What shuffles, votes, matches and reductions compute. */
#include "emulate/exec/sync.h"

static ALWAYS_INLINE uint32_t shuffle(enum exchange exchange, const uint32_t *const *sources,
				      uint32_t *restrict values)
{
	ROW_ALIGNED int32_t from[LANES], is_valid[LANES];
	const uint32_t *steps = sources[2], *bounds = sources[3];
	EACH_LANE(i) {
		int32_t lane = (int32_t)i, step = steps[i] & 31, segment = bounds[i] >> 8 & 31;
		int32_t bound = (lane & segment) | ((int32_t)bounds[i] & 31 & ~segment);
		int32_t other = exchange == EXCHANGE_UP	    ? lane - step
				: exchange == EXCHANGE_DOWN ? lane + step
				: exchange == EXCHANGE_BUTTERFLY
					? lane ^ step
					: (lane & segment) | (step & ~segment);
		is_valid[i] = -(exchange == EXCHANGE_UP ? other >= bound : other <= bound);
		from[i] = is_valid[i] ? other : lane;
	}
	for (unsigned i = 0; i < LANES; i++)
		values[i] = sources[1][from[i]];
	return row_signs(is_valid);
}

void exchange_sources(enum exchange exchange, const uint32_t *const *sources, uint32_t *lanes_out)
{
	ROW_ALIGNED uint32_t own[LANES];
	EACH_LANE(i)
		own[i] = i;
	shuffle(exchange, (const uint32_t *[]){ sources[0], own, sources[2], sources[3] },
		lanes_out);
}

static uint32_t vote(enum exchange exchange, uint32_t lanes, const uint32_t *const *sources,
		     uint32_t *restrict values)
{
	ROW_ALIGNED int32_t holds[LANES];
	uint32_t yes = row_signs((const int32_t *)sources[1]) & lanes;
	EACH_LANE(i) {
		uint32_t voters = sources[0][i] & lanes;
		values[i] = yes & voters;
		bool is_all = values[i] == voters, is_any = values[i];
		holds[i] = -(exchange == EXCHANGE_ALL	? is_all
			     : exchange == EXCHANGE_ANY ? is_any
							: is_all | !is_any);
	}
	return row_signs(holds);
}

static uint32_t match(enum exchange exchange, uint32_t lanes, const uint32_t *const *sources,
		      uint32_t *restrict values)
{
	uint32_t are_all_equal = 0;
	LANES_OF(lane, lanes) {
		ROW_ALIGNED int32_t same[LANES];
		EACH_LANE(i)
			same[i] = -((sources[1][i] == sources[1][lane]) &
				    (sources[2][i] == sources[2][lane]));
		uint32_t members = sources[0][lane] & lanes;
		values[lane] = row_signs(same) & members;
		if (values[lane] == members)
			are_all_equal |= 1u << lane;
		else if (exchange == EXCHANGE_MATCH_ALL)
			values[lane] = 0;
	}
	return are_all_equal;
}

static uint32_t combine(enum exchange exchange, uint32_t a, uint32_t b)
{
	switch (exchange) {
	case EXCHANGE_ADD:
		return a + b;
	case EXCHANGE_AND:
		return a & b;
	case EXCHANGE_OR:
		return a | b;
	case EXCHANGE_XOR:
		return a ^ b;
	case EXCHANGE_MIN_SIGNED:
		return MIN((int32_t)a, (int32_t)b);
	case EXCHANGE_MAX_SIGNED:
		return MAX((int32_t)a, (int32_t)b);
	case EXCHANGE_MIN_UNSIGNED:
		return MIN(a, b);
	default:
		return MAX(a, b);
	}
}

/* Returns the first lane of each group. */
static uint32_t reduce(enum exchange exchange, uint32_t lanes, const uint32_t *const *sources,
		       uint32_t *restrict values)
{
	uint32_t leaders = 0;
	while (lanes) {
		unsigned leader = first_lane(lanes);
		uint32_t others = sources[0][leader] & lanes & ~(1u << leader);
		uint32_t total = sources[1][leader], group = others | 1u << leader;
		LANES_OF(lane, others)
			total = combine(exchange, total, sources[1][lane]);
		LANES_OF(lane, group)
			values[lane] = exchange == EXCHANGE_ELECT ? leader : total;
		leaders |= 1u << leader;
		lanes &= ~group;
	}
	return leaders;
}

void exchange_run(struct warp *warp, enum exchange exchange, uint32_t lanes,
		  const uint32_t *const sources[EXCHANGE_SOURCES])
{
	if (exchange <= EXCHANGE_CONVERGE)
		return;
	ROW_ALIGNED uint32_t some[LANES];
	uint32_t *values = lanes == warp->alive ? warp->result : memset(some, 0, sizeof(some));
	uint32_t predicate;
	if (exchange == EXCHANGE_UP)
		predicate = shuffle(EXCHANGE_UP, sources, values);
	else if (exchange == EXCHANGE_DOWN)
		predicate = shuffle(EXCHANGE_DOWN, sources, values);
	else if (exchange == EXCHANGE_BUTTERFLY)
		predicate = shuffle(EXCHANGE_BUTTERFLY, sources, values);
	else if (exchange == EXCHANGE_INDEX)
		predicate = shuffle(EXCHANGE_INDEX, sources, values);
	else if (exchange <= EXCHANGE_BALLOT)
		predicate = vote(exchange, lanes, sources, values);
	else if (exchange <= EXCHANGE_MATCH_ALL)
		predicate = match(exchange, lanes, sources, values);
	else
		predicate = reduce(exchange, lanes, sources, values);
	if (values == some)
		row_merge(warp->result, some, lanes, ROW_NARROW);
	row_merge(&warp->result_predicate, &predicate, lanes, ROW_PREDICATE);
}
