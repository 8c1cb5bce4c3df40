#include "analysis/tally.h"

#include "base/mem.h"

/* A stack, as a node of the tree of calls. */
struct node {
	uint32_t first_child, next_sibling;
	int64_t cpu_ns, gpu_ns; /* with its descendants */
};

struct walk {
	const struct model *model;
	const struct weights *weights;
	enum tally_key key;
	bool folds_inlined;
	struct tally *tally;
	struct node *nodes;
	struct pool keys;
	VEC(uint32_t) entries; /* by row: how often it is on the path from the root */
	VEC(uint32_t) path;    /* the rows on that path */
};

static void walk_deinit(struct walk *walk)
{
	mem_free(walk->nodes);
	pool_deinit(&walk->keys);
	vec_deinit(&walk->entries);
	vec_deinit(&walk->path);
}

/* A parent's id is below its children's, so one pass downward sums the whole tree. */
static struct err *build_tree(struct walk *walk)
{
	uint32_t count = model_count(walk->model, TABLE_STACKS);
	if (!(walk->nodes = mem_alloc(count + 1, sizeof(*walk->nodes))))
		return err_no_memory();
	for (uint32_t id = count; id > 0; id--) {
		struct node *node = &walk->nodes[id];
		int64_t cpu_ns = node->cpu_ns + walk->weights->cpu_ns[id];
		int64_t gpu_ns = node->gpu_ns + walk->weights->gpu_ns[id];
		if (!cpu_ns && !gpu_ns)
			continue; /* what is never written takes no memory */
		node->cpu_ns = cpu_ns;
		node->gpu_ns = gpu_ns;
		struct node *parent = &walk->nodes[model_stack(walk->model, id)->parent];
		parent->cpu_ns += node->cpu_ns;
		parent->gpu_ns += node->gpu_ns;
		node->next_sibling = parent->first_child;
		parent->first_child = id;
	}
	return NULL;
}

static struct places places_of(const struct walk *walk, int64_t stack)
{
	struct places places = model_places(walk->model, model_stack(walk->model, stack)->frame);
	if (walk->folds_inlined)
		places.count = 1;
	return places;
}

struct tally_id tally_id_of(const struct model *model, enum tally_key key,
			    const struct place *place, const struct place *caller)
{
	struct tally_id id = { .routine = model_routine(model, place->function) };
	const struct place *shown = key == TALLY_LINE ? place : key == TALLY_CALLER ? caller : NULL;
	if (shown) {
		id.file = shown->file;
		id.line = shown->line;
	}
	if (caller && key == TALLY_CALLER)
		id.caller = model_routine(model, caller->function);
	return id;
}

static struct err *enter(struct walk *walk, uint32_t stack)
{
	int64_t parent = model_stack(walk->model, stack)->parent;
	struct places above = places_of(walk, parent), places = places_of(walk, stack);
	const struct place *caller = parent ? &above.items[above.count - 1] : NULL;
	for (size_t i = 0; i < places.count; caller = &places.items[i++]) {
		struct tally_id key = tally_id_of(walk->model, walk->key, &places.items[i], caller);
		uint32_t number = 0;
		TRY(pool_intern(&walk->keys, &key, sizeof(key), &number));
		TRY(vec_resize(&walk->entries, pool_count(&walk->keys)));
		if (number > walk->tally->count) {
			TRY(vec_push(walk->tally,
				     (struct tally_row){ key.routine, key.caller, key.file,
							 key.line, .is_inlined = true }));
		}
		TRY(vec_push(&walk->path, number - 1));
		struct tally_row *row = &walk->tally->items[number - 1];
		row->is_inlined &= i > 0;
		if (walk->entries.items[number - 1]++ == 0) {
			row->total_ns += walk->nodes[stack].cpu_ns;
			row->gpu_ns += walk->nodes[stack].gpu_ns;
		}
		if (i + 1 == places.count)
			row->self_ns += walk->weights->cpu_ns[stack];
	}
	return NULL;
}

static void leave(struct walk *walk, uint32_t stack)
{
	for (size_t i = places_of(walk, stack).count; i > 0 && walk->path.count; i--)
		walk->entries.items[walk->path.items[--walk->path.count]]--;
}

static int compare_self(const void *left, const void *right)
{
	const struct tally_row *a = left, *b = right;
	if (a->self_ns != b->self_ns)
		return COMPARE(b->self_ns, a->self_ns);
	if (a->total_ns != b->total_ns)
		return COMPARE(b->total_ns, a->total_ns);
	return memcmp(a, b, sizeof(struct tally_id));
}

static int compare_total(const void *left, const void *right)
{
	const struct tally_row *a = left, *b = right;
	int order = COMPARE(b->total_ns + b->gpu_ns, a->total_ns + a->gpu_ns);
	return order ? order : compare_self(a, b);
}

static struct err *sum(struct walk model_walk, struct tally *tally)
{
	AUTO(walk_deinit) struct walk walk = model_walk;
	walk.tally = tally;
	tally->count = 0;
	TRY(build_tree(&walk));
	for (uint32_t at = walk.nodes[0].first_child; at;) {
		TRY(enter(&walk, at));
		uint32_t next = walk.nodes[at].first_child;
		for (; at && !next; at = model_stack(walk.model, at)->parent) {
			leave(&walk, at);
			next = walk.nodes[at].next_sibling;
		}
		at = next;
	}
	vec_sort(tally, compare_self);
	return NULL;
}

struct err *tally_make(const struct model *model, const struct weights *weights, enum tally_key key,
		       bool folds_inlined, struct tally *tally)
{
	struct walk walk = {
		.model = model, .weights = weights, .key = key, .folds_inlined = folds_inlined
	};
	TRY(sum(walk, tally));
	if (key != TALLY_FUNCTION)
		return NULL;

	AUTO(vec_deinit) struct tally lines = { 0 };
	AUTO(map_deinit) struct map hottest = { 0 };
	walk.key = TALLY_LINE;
	TRY(sum(walk, &lines));
	VEC_FOR(line, &lines)
		if (line->self_ns && line->line && !map_get(&hottest, line->routine))
			TRY(map_put_pointer(&hottest, line->routine, line));
	VEC_FOR(row, tally) {
		const struct tally_row *line = map_get_pointer(&hottest, row->routine);
		row->file = line ? line->file : model_function(model, row->routine)->file;
		row->line = line ? line->line : model_function(model, row->routine)->line;
	}
	return NULL;
}

void tally_sort_by_total(struct tally *tally)
{
	vec_sort(tally, compare_total);
}
