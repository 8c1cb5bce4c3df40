/*
 * Moves hosts' times by as little as it takes for no message to arrive before it was sent. Clock
 * syncs have an error of the order of a message's latency, and between them clocks drift.
 *
 * The run is cut into equal stretches, and each host gets a shift at every boundary that suits the
 * messages of both stretches beside it. Any mix of two such sets of shifts suits the stretch
 * between them too, so they can be interpolated.
 */
#include "base/mem.h"
#include "model/load.h"
#include "model/matching.h"

/* The shortest time that anything took from one host to another, in one stretch. */
struct bound {
	uint32_t from, to; /* → STRINGS */
	uint32_t stretch;
	int64_t slack_ns;
};

struct bounds {
	const struct model *model;
	struct pool keys;
	VEC(struct bound) list;
	int64_t worst_ns;
	VEC(uint32_t) hosts;	    /* by rank */
	int64_t barrier, reduction; /* → STRINGS */
};

static void bounds_deinit(struct bounds *bounds)
{
	pool_deinit(&bounds->keys);
	vec_deinit(&bounds->list);
	vec_deinit(&bounds->hosts);
}

static int64_t stretch_ns(const struct model *model)
{
	return model->wall_ns / SHIFT_STRETCHES + 1;
}

static struct err *add_bound(struct bounds *bounds, const struct operation *cause,
			     const struct operation *effect)
{
	const struct model *model = bounds->model;
	int64_t stretch = MIN(MAX(cause->begin_ns, 0) / stretch_ns(model), SHIFT_STRETCHES - 1);
	uint32_t key[] = { model_track_process(model, cause->track)->host,
			   model_track_process(model, effect->track)->host, stretch };
	if (key[0] == key[1] || !effect->span)
		return NULL;
	uint32_t number = 0;
	TRY(pool_intern(&bounds->keys, key, sizeof(key), &number));
	if (number > bounds->list.count)
		TRY(vec_push(&bounds->list, (struct bound){ key[0], key[1], key[2], INT64_MAX }));
	int64_t *slack_ns = &bounds->list.items[number - 1].slack_ns;
	*slack_ns = MIN(*slack_ns, effect->end_ns - cause->begin_ns);
	bounds->worst_ns = MIN(bounds->worst_ns, *slack_ns);
	return NULL;
}

/* Messages between hosts, and the collectives that let no rank go before all have come. */
static bool is_telling(const void *context, int32_t rank, const struct operation_row *row)
{
	const struct bounds *bounds = context;
	if (row->kind != OPERATION_SEND && row->kind != OPERATION_RECEIVE)
		return row->name == bounds->barrier ||
		       (row->name == bounds->reduction && row->bytes);
	return (uint64_t)row->peer < bounds->hosts.count &&
	       bounds->hosts.items[row->peer] != bounds->hosts.items[rank];
}

static struct err *find_bounds(struct model *model, struct bounds *bounds)
{
	bounds->barrier = model_find_text(model, "MPI_Barrier");
	bounds->reduction = model_find_text(model, "MPI_Allreduce");
	VEC_FOR(process, &model->processes) {
		if (process->rank == NO_RANK)
			continue;
		TRY(vec_resize(&bounds->hosts,
			       MAX(bounds->hosts.count, (size_t)process->rank + 1)));
		bounds->hosts.items[process->rank] = process->host;
	}
	AUTO(matcher_deinit)
	struct matcher matcher = { model, .wants = is_telling, .context = bounds };
	for (const struct match *match; (match = matcher_next(&matcher));) {
		const struct operation *items = match->items;
		if (match->kind == MATCH_MESSAGE)
			TRY(add_bound(bounds, &items[0], &items[1]));
		if (match->kind != MATCH_COLLECTIVE)
			continue;
		for (size_t i = 0; i + 1 < match->count; i++)
			TRY(add_bound(bounds, &items[match->count - 1], &items[i]));
	}
	return TAKE(matcher.err);
}

static int64_t *knots_of(const struct shifts *shifts, int64_t host)
{
	return map_get_pointer(&shifts->by_host, host);
}

/* Delays receivers until all bounds hold. If that never ends they contradict each other. */
static void solve(const struct bounds *bounds, struct shifts *shifts, uint32_t knot)
{
	for (size_t round = 0; round <= MIN(shifts->by_host.count, 256); round++) {
		bool has_moved = false;
		VEC_FOR(bound, &bounds->list) {
			if (bound->stretch != knot && bound->stretch + 1 != knot)
				continue;
			int64_t least_ns = knots_of(shifts, bound->from)[knot] - bound->slack_ns;
			int64_t *shift_ns = &knots_of(shifts, bound->to)[knot];
			has_moved |= *shift_ns < least_ns;
			*shift_ns = MAX(*shift_ns, least_ns);
		}
		if (!has_moved)
			return;
	}
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&shifts->by_host, &position));)
		((int64_t *)entry->value)[knot] = knot ? ((int64_t *)entry->value)[knot - 1] : 0;
}

struct err *shifts_find(struct model *model, struct shifts *shifts)
{
	AUTO(map_deinit) struct map hosts = { 0 };
	VEC_FOR(process, &model->processes)
		if (process->rank != NO_RANK)
			TRY(map_put(&hosts, process->host, 1));
	/* After a loss, messages may be paired wrongly, and then say nothing about clocks. */
	if (hosts.count < 2 || matching_lost_operations(model))
		return NULL;
	AUTO(bounds_deinit) struct bounds bounds = { .model = model };
	TRY(find_bounds(model, &bounds));
	if (bounds.worst_ns >= 0)
		return NULL;

	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&hosts, &position));) {
		int64_t *knots = arena_alloc(&shifts->arena, SHIFT_STRETCHES + 1, sizeof(*knots));
		TRY(knots ? map_put_pointer(&shifts->by_host, entry->key, knots) : err_no_memory());
	}
	for (uint32_t knot = 0; knot <= SHIFT_STRETCHES; knot++)
		solve(&bounds, shifts, knot);
	shifts->origin_ns = model->origin_ns;
	shifts->stretch_ns = stretch_ns(model);
	return NULL;
}

int64_t shifts_apply(const struct shifts *shifts, int64_t host, int64_t time_ns)
{
	const int64_t *knots = knots_of(shifts, host);
	if (!knots)
		return time_ns;
	int64_t since_ns = MAX(time_ns - shifts->origin_ns, 0);
	int64_t knot = since_ns / shifts->stretch_ns;
	if (knot >= SHIFT_STRETCHES)
		return time_ns + knots[SHIFT_STRETCHES];
	__int128 change_ns = knots[knot + 1] - knots[knot];
	return time_ns + knots[knot] +
	       (int64_t)(change_ns * (since_ns % shifts->stretch_ns) / shifts->stretch_ns);
}

void shifts_deinit(struct shifts *shifts)
{
	map_deinit(&shifts->by_host);
	arena_deinit(&shifts->arena);
}
