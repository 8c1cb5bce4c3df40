#include "analysis/parallel/spread.h"

#include "analysis/gpu/launches.h"
#include "analysis/parallel/job.h"
#include "model/scan.h"

struct err *spreads_sum(const struct map *cells, size_t rows, size_t ranks, struct spreads *spreads)
{
	spreads->count = 0;
	TRY(vec_resize(spreads, rows));
	size_t position = 0;
	for (const struct map_entry *cell; (cell = map_next(cells, &position));) {
		struct spread *spread = &spreads->items[cell->key >> 32];
		int64_t value = (int64_t)cell->value;
		int32_t rank = (int32_t)cell->key;
		if (value > spread->most || (value == spread->most && rank < spread->most_rank)) {
			spread->most = value;
			spread->most_rank = rank;
		}
		spread->least = spread->ranks++ ? MIN(spread->least, value) : value;
		spread->sum += value;
	}
	VEC_FOR(spread, spreads) {
		spread->least = spread->ranks < ranks ? 0 : spread->least;
		spread->mean = spread->sum / (int64_t)MAX(ranks, 1);
		spread->most_rank = spread->ranks ? spread->most_rank : NO_RANK;
	}
	return NULL;
}

/* The rows that each stack counts for, found when it is first sampled. */
struct finder {
	const struct model *model;
	enum tally_key key;
	bool folds_inlined, is_total;
	struct pool keys;	  /* numbered as the rows are, from 1 */
	VEC(uint32_t) firsts;	  /* by stack: where its list starts in `lists`; 0 until known */
	VEC(uint32_t) lists;	  /* rows from 1, each list ending in 0 */
	VEC(uint32_t) last_stack; /* by row */
};

static void finder_deinit(struct finder *finder)
{
	pool_deinit(&finder->keys);
	vec_deinit(&finder->firsts);
	vec_deinit(&finder->lists);
	vec_deinit(&finder->last_stack);
}

static struct places places_of(const struct finder *finder, int64_t stack)
{
	struct places places =
		model_places(finder->model, model_stack(finder->model, stack)->frame);
	places.count = finder->folds_inlined ? 1 : places.count;
	return places;
}

static struct err *list_rows(struct finder *finder, uint32_t stack)
{
	finder->firsts.items[stack] = finder->lists.count;
	for (int64_t at = stack; at;) {
		int64_t parent = model_stack(finder->model, at)->parent;
		struct places above = places_of(finder, parent), places = places_of(finder, at);
		for (size_t i = places.count; i-- > 0;) {
			const struct place *caller = i	      ? &places.items[i - 1]
						     : parent ? &above.items[above.count - 1]
							      : NULL;
			struct tally_id id =
				tally_id_of(finder->model, finder->key, &places.items[i], caller);
			uint32_t row = pool_find(&finder->keys, &id, sizeof(id));
			if (row && finder->last_stack.items[row] != stack)
				TRY(vec_push(&finder->lists, row));
			finder->last_stack.items[row] = stack;
			if (!finder->is_total)
				return vec_push(&finder->lists, 0);
		}
		at = parent;
	}
	return vec_push(&finder->lists, 0);
}

static struct err *finder_init(struct finder *finder, const struct tally *tally)
{
	TRY(vec_resize(&finder->firsts, model_count(finder->model, TABLE_STACKS) + 1));
	TRY(vec_resize(&finder->last_stack, tally->count + 1));
	TRY(vec_push(&finder->lists, 0));
	VEC_FOR(row, tally) {
		bool has_line = finder->key != TALLY_FUNCTION;
		struct tally_id id = { row->routine, row->caller, has_line ? row->file : 0,
				       has_line ? row->line : 0 };
		uint32_t number = 0;
		TRY(pool_intern(&finder->keys, &id, sizeof(id), &number));
	}
	return NULL;
}

struct err *spreads_of_tally(const struct mpi_job *job, const struct tally *tally,
			     enum tally_key key, bool folds_inlined, bool is_total,
			     struct spreads *spreads)
{
	AUTO(finder_deinit)
	struct finder finder = { job->model, key, folds_inlined, .is_total = is_total };
	AUTO(map_deinit) struct map cells = { 0 };
	TRY(finder_init(&finder, tally));
	AUTO(scan_deinit) struct scan scan = scan_selected(job->model, TABLE_SAMPLES);
	for (const struct sample_row *sample; (sample = scan_next(&scan));) {
		const struct rank *rank = job_rank_of(job, sample->track);
		if (!rank || !rank->is_counted)
			continue;
		uint32_t stack = stack_shown(job->traits, sample->stack);
		if (!finder.firsts.items[stack])
			TRY(list_rows(&finder, stack));
		for (const uint32_t *row = finder.lists.items + finder.firsts.items[stack]; *row;
		     row++)
			TRY(spread_add(&cells, *row - 1, job_number(job, rank), sample->weight_ns));
	}
	TRY(TAKE(scan.err));
	return spreads_sum(&cells, tally->count, job->counted, spreads);
}

struct err *spreads_of_work(const struct mpi_job *job, const struct work_rows *rows,
			    struct spreads *spreads)
{
	struct model *model = job->model;
	AUTO(pool_deinit) struct pool keys = { 0 };
	AUTO(map_deinit) struct map cells = { 0 };
	VEC_FOR(row, rows) {
		int64_t key[] = { row->kind, row->name, row->function, row->is_replayed };
		uint32_t number = 0;
		TRY(pool_intern(&keys, key, sizeof(key), &number));
	}
	AUTO(scan_deinit) struct scan scan = scan_selected(model, TABLE_SPANS);
	scan.track_kinds = 1 << TRACK_STREAM;
	for (const struct span_row *span; rows->count && (span = scan_next(&scan));) {
		if (!span_is_on_device(span->kind))
			continue;
		const struct rank *rank = job_rank_of(job, span->track);
		bool is_replayed = gpu_was_replayed(model, span->attributes);
		int64_t key[] = { span->kind, span->name, model_routine(model, span->function),
				  is_replayed };
		uint32_t row = pool_find(&keys, key, sizeof(key));
		if (row && rank && rank->is_counted)
			TRY(spread_add(&cells, row - 1, job_number(job, rank),
				       is_replayed ? gpu_replayed_ns(model, span)
						   : span->duration_ns));
	}
	TRY(TAKE(scan.err));
	return spreads_sum(&cells, rows->count, job->counted, spreads);
}

/* `rows` gives 1 + the position of each key's row. */
static struct err *add_to_row(const struct mpi_job *job, const struct map *rows, uint64_t key,
			      int64_t track, int64_t value, struct map *cells)
{
	const struct rank *rank = job_rank_of(job, track);
	size_t row = map_get(rows, key);
	return row && rank && rank->is_counted
		       ? spread_add(cells, row - 1, job_number(job, rank), value)
		       : NULL;
}

/* A row without a place has one of zeroes. */
static const struct place *known(const struct place *place)
{
	return place->function ? place : NULL;
}

struct err *spreads_of_waits(const struct mpi_job *job, const struct waiting *waiting,
			     struct spreads *spreads)
{
	const struct model *model = job->model;
	AUTO(map_deinit) struct map rows = { 0 }, cells = { 0 };
	VEC_FOR(row, &waiting->rows)
		TRY(map_put(&rows, waiting_row_key(model, known(&row->place), row->cause),
			    row - waiting->rows.items + 1));
	VEC_FOR(wait, &waiting->waits) {
		const struct place *place = waiting_place(model, job->traits, wait->stack);
		TRY(add_to_row(job, &rows, waiting_row_key(model, place, wait->cause), wait->track,
			       wait->time_ns, &cells));
	}
	return spreads_sum(&cells, waiting->rows.count, job->counted, spreads);
}

struct err *spreads_of_files(const struct mpi_job *job, const struct file_rows *files,
			     struct spreads *spreads)
{
	struct transfer_metrics metrics = transfer_metrics_of(job->model);
	AUTO(map_deinit) struct map rows = { 0 }, cells = { 0 };
	VEC_FOR(row, files)
		TRY(map_put(&rows, row->name, row - files->items + 1));
	AUTO(scan_deinit) struct scan scan = scan_selected(job->model, TABLE_TOTALS);
	for (const struct total_row *total; (total = scan_next(&scan));) {
		struct transfer ways[2] = { 0 };
		if (transfer_add(&metrics, total, ways))
			TRY(add_to_row(job, &rows, total->subject, total->track,
				       ways[0].time_ns + ways[1].time_ns, &cells));
	}
	TRY(TAKE(scan.err));
	return spreads_sum(&cells, files->count, job->counted, spreads);
}

struct err *spreads_of_heap(const struct mpi_job *job, const struct heap_rows *heap,
			    struct spreads *spreads)
{
	struct model *model = job->model;
	int64_t bytes = model_find_text(model, TOTAL_HEAP_BYTES);
	AUTO(map_deinit) struct map rows = { 0 }, cells = { 0 };
	VEC_FOR(row, heap)
		TRY(map_put(&rows, waiting_place_key(model, known(&row->place)),
			    row - heap->items + 1));
	AUTO(scan_deinit) struct scan scan = scan_selected(model, TABLE_TOTALS);
	for (const struct total_row *total; bytes && (total = scan_next(&scan));)
		if (total->metric == bytes)
			TRY(add_to_row(job, &rows,
				       waiting_place_key(model, waiting_place(model, job->traits,
									      total->stack)),
				       total->track, total->value, &cells));
	TRY(TAKE(scan.err));
	return spreads_sum(&cells, heap->count, job->counted, spreads);
}
