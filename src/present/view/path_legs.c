#include "present/view/path_legs.h"

#include "analysis/graph/critical.h"
#include "base/search.h"

enum { PLACES_A_PIXEL = 16 };

bool legs_exist(const struct model *model)
{
	return !model_is_counted(model) && model->wall_ns > 0 && critical_is_known(model) &&
	       graph_count_events(model) <= GRAPH_PAGE_EVENTS;
}

static bool is_same_place(const struct leg *a, const struct leg *b)
{
	return a->process == b->process && a->track == b->track && a->tid == b->tid;
}

static struct err *extend(struct legs *legs, struct leg leg)
{
	struct leg *last = legs->count ? &legs->items[legs->count - 1] : NULL;
	if (!last || !is_same_place(last, &leg) || last->end_ns < leg.start_ns)
		return vec_push(legs, leg);
	last->end_ns = leg.end_ns;
	return NULL;
}

struct err *legs_find(struct model *model, const struct stack_traits *traits, struct legs *legs)
{
	struct critical *critical = NULL;
	struct err *err = critical_new(model, traits, &critical);
	for (size_t i = err ? 0 : critical->pieces.count; !err && i-- > 0;) {
		const struct piece *piece = &critical->pieces.items[i];
		uint32_t id = critical->graph.points.items[piece->point].lane;
		const struct graph_lane *lane = &critical->graph.lanes.items[id];
		if (id && piece->start_ns < piece->end_ns)
			err = extend(legs, (struct leg){ piece->start_ns, piece->end_ns, lane->tid,
							 lane->process, lane->track });
	}
	critical_free(critical);
	return err;
}

/* The first leg that ends after the time. */
static size_t find(const struct legs *legs, int64_t time_ns)
{
	return SEARCH(legs->count, i, legs->items[i].end_ns <= time_ns);
}

/* NULL if the path has no place in that time. Only the first places that it meets compete. */
static const struct leg *longest_place(const struct legs *all, struct interval pixel)
{
	const struct leg *places[PLACES_A_PIXEL];
	int64_t times_ns[PLACES_A_PIXEL] = { 0 };
	size_t count = 0, best = 0;
	for (size_t i = find(all, pixel.start_ns);
	     i < all->count && all->items[i].start_ns < pixel.end_ns; i++) {
		const struct leg *leg = &all->items[i];
		size_t at = 0;
		while (at < count && !is_same_place(places[at], leg))
			at++;
		if (at == PLACES_A_PIXEL)
			continue;
		count += at == count;
		places[at] = leg;
		times_ns[at] += MIN(leg->end_ns, pixel.end_ns) - MAX(leg->start_ns, pixel.start_ns);
		best = times_ns[at] > times_ns[best] ? at : best;
	}
	return count ? places[best] : NULL;
}

struct err *legs_fit(const struct legs *all, struct interval window, int64_t width,
		     struct legs *fitted, bool *is_exact_out)
{
	size_t first = find(all, window.start_ns), end = find(all, window.end_ns);
	end += end < all->count && all->items[end].start_ns < window.end_ns;
	*is_exact_out = end - first <= (size_t)width;
	if (*is_exact_out)
		return first < end ? vec_append(fitted, all->items + first, end - first) : NULL;
	__int128 length_ns = window.end_ns - window.start_ns;
	for (int64_t x = 0; x < width; x++) {
		struct interval pixel = { window.start_ns + (int64_t)(length_ns * x / width),
					  window.start_ns +
						  (int64_t)(length_ns * (x + 1) / width) };
		const struct leg *leg =
			pixel.start_ns < pixel.end_ns ? longest_place(all, pixel) : NULL;
		if (leg)
			TRY(extend(fitted, (struct leg){ pixel.start_ns, pixel.end_ns, leg->tid,
							 leg->process, leg->track }));
	}
	return NULL;
}
