#include "export/flows.h"

#include "model/matching.h"
#include "model/scan.h"

static struct err *add(struct sorter *sorter, struct sort_key key, struct flow_end flow)
{
	void *record = NULL;
	TRY(sorter_add(sorter, key, sizeof(flow), &record));
	*(struct flow_end *)record = flow;
	return NULL;
}

static struct err *add_link(struct flows *flows, const struct link_row *link)
{
	struct flow_end flow = { ++flows->count, link->from, .kind = link->kind };
	TRY(add(&flows->by_slice, (struct sort_key){ flow.slice, 1 }, flow));
	flow.slice = link->to;
	flow.is_target = true;
	return add(&flows->by_slice, (struct sort_key){ flow.slice, 1 }, flow);
}

struct err *flows_add_links(struct flows *flows, struct model *model)
{
	AUTO(scan_deinit) struct scan scan = scan_all(model, TABLE_LINKS);
	for (const struct link_row *link; (link = scan_next(&scan));)
		TRY(add_link(flows, link));
	TRY(TAKE(scan.err));
	AUTO(matcher_deinit) struct matcher matcher = { .model = model };
	for (const struct match *match; (match = matcher_next(&matcher));) {
		struct link_row link;
		for (size_t i = 0; i < match->count; i++)
			if (match_link(match, i, &link))
				TRY(add_link(flows, &link));
	}
	return TAKE(matcher.err);
}

/* A slice is a flow without a number, and sorts before the ends that name it. */
struct err *flows_add_slice(struct flows *flows, const struct slice *slice)
{
	if (!flows->count || !slice->id)
		return NULL;
	return add(&flows->by_slice, (struct sort_key){ slice->id, 0 },
		   (struct flow_end){ 0, slice->id, slice->start_ns, slice->end_ns,
				      .row = slice->row });
}

static struct err *place_ends(struct flows *flows, struct sorter *by_number)
{
	for (struct flow_end slice = { 0 };;) {
		const void *record = NULL;
		TRY(sorter_next(&flows->by_slice, &record));
		if (!record)
			return NULL;
		struct flow_end end = *(const struct flow_end *)record;
		if (!end.number)
			slice = end;
		if (!end.number || !end.slice || end.slice != slice.slice)
			continue;
		end.start_ns = slice.start_ns;
		end.end_ns = slice.end_ns;
		end.row = slice.row;
		TRY(add(by_number, (struct sort_key){ end.number, end.is_target }, end));
	}
}

struct err *flows_visit(struct flows *flows,
			struct err *(*visit)(void *context, const struct flow_end *), void *context)
{
	AUTO(sorter_deinit) struct sorter by_number = { 0 };
	TRY(place_ends(flows, &by_number));
	sorter_deinit(&flows->by_slice);
	for (struct flow_end source = { 0 };;) {
		const void *record = NULL;
		TRY(sorter_next(&by_number, &record));
		if (!record)
			return NULL;
		struct flow_end end = *(const struct flow_end *)record;
		if (!end.is_target)
			source = end;
		if (end.number != source.number || end.slice == source.slice ||
		    end.end_ns <= source.start_ns)
			continue;
		end.source = source.slice;
		end.is_at_end = end.start_ns <= source.start_ns;
		TRY(visit(context, &source));
		TRY(visit(context, &end));
	}
}

void flows_deinit(struct flows *flows)
{
	sorter_deinit(&flows->by_slice);
}
