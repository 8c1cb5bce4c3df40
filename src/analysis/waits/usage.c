#include "analysis/waits/usage.h"

#include "analysis/waits/waiting.h"

static int compare_files(const void *left, const void *right)
{
	const struct file_row *a = left, *b = right;
	int64_t a_ns = a->read.time_ns + a->written.time_ns,
		b_ns = b->read.time_ns + b->written.time_ns;
	return a_ns != b_ns ? COMPARE(b_ns, a_ns) : COMPARE(a->name, b->name);
}

struct err *usage_by_file(struct model *model, const struct stack_traits *traits,
			  struct file_rows *rows)
{
	struct transfer_metrics metrics = transfer_metrics_of(model);
	AUTO(map_deinit) struct map positions = { 0 }, by_place = { 0 }, most = { 0 };
	AUTO(scan_deinit) struct scan scan = scan_selected(model, TABLE_TOTALS);
	for (const struct total_row *total; (total = scan_next(&scan));) {
		struct transfer ways[2] = { 0 };
		if (!transfer_add(&metrics, total, ways))
			continue;
		if (!map_get(&positions, total->subject)) {
			TRY(vec_push(rows, (struct file_row){ .name = total->subject }));
			TRY(map_put(&positions, total->subject, rows->count));
		}
		struct file_row *row = &rows->items[map_get(&positions, total->subject) - 1];
		transfer_join(&row->read, &ways[0]);
		transfer_join(&row->written, &ways[1]);
		const struct place *place = waiting_place(model, traits, total->stack);
		uint64_t key = waiting_place_key(model, place) + hash_u64(total->subject);
		TRY(map_add(&by_place, key, ways[0].time_ns + ways[1].time_ns));
		if (place && map_get(&by_place, key) > map_get(&most, total->subject)) {
			TRY(map_put(&most, total->subject, map_get(&by_place, key)));
			row->place = *place;
		}
	}
	vec_sort(rows, compare_files);
	return TAKE(scan.err);
}

static int compare_allocations(const void *left, const void *right)
{
	const struct heap_row *a = left, *b = right;
	return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes)
				    : COMPARE(a->place.line, b->place.line);
}

struct err *usage_of_heap(struct model *model, const struct stack_traits *traits,
			  struct heap_rows *rows)
{
	int64_t bytes = model_find_text(model, TOTAL_HEAP_BYTES);
	int64_t calls = model_find_text(model, TOTAL_HEAP_CALLS);
	int64_t freed = model_find_text(model, TOTAL_HEAP_FREED_BYTES);
	AUTO(map_deinit) struct map positions = { 0 };
	AUTO(scan_deinit) struct scan scan = scan_selected(model, TABLE_TOTALS);
	for (const struct total_row *total; bytes && (total = scan_next(&scan));) {
		int64_t metric = total->metric;
		if (!metric || (metric != bytes && metric != calls && metric != freed))
			continue;
		const struct place *place = waiting_place(model, traits, total->stack);
		uint64_t key = waiting_place_key(model, place);
		if (!map_get(&positions, key)) {
			TRY(vec_push(rows,
				     (struct heap_row){ .place = place ? *place
								       : (struct place){ 0 } }));
			TRY(map_put(&positions, key, rows->count));
		}
		struct heap_row *row = &rows->items[map_get(&positions, key) - 1];
		row->bytes += metric == bytes ? total->value : 0;
		row->calls += metric == calls ? total->value : 0;
		row->kept_bytes += metric == bytes   ? total->value
				   : metric == freed ? -total->value
						     : 0;
	}
	vec_sort(rows, compare_allocations);
	while (rows->count &&
	       !rows->items[rows->count - 1].bytes) /* allocated before the selection */
		rows->count--;
	return TAKE(scan.err);
}
