#include "format/fold.h"

#include "base/clock.h"

/* In all three tables the time comes first and the value last. A key has the table for a time. */
struct err *fold_add(struct fold *fold, enum table table, const int64_t *row)
{
	unsigned last = schema_of(table)->column_count - 1;
	int64_t key[sizeof(struct total_row) / sizeof(int64_t)] = { table };
	for (unsigned i = 1; i < last; i++)
		key[i] = row[i];
	TRY(vec_reserve(&fold->sums, fold->sums.count + 1));
	uint32_t number = 0;
	TRY(pool_intern(&fold->keys, key, last * sizeof(*key), &number));
	struct fold_sum *sum = &fold->sums.items[number - 1];
	struct fold_sum added = { row[0], row[last] };
	if (number > fold->sums.count) {
		fold->sums.count++;
		*sum = added;
	} else if (table != TABLE_COUNTERS) {
		sum->time_ns = MAX(sum->time_ns, added.time_ns);
		sum->value = (int64_t)((uint64_t)sum->value + added.value);
	} else if (added.value > sum->value) {
		sum->value = added.value;
	}

	if (table != TABLE_COUNTERS) { /* those may be on a device's clock */
		if (!fold->first_ns)
			fold->first_ns = fold->period_start_ns = added.time_ns;
		fold->last_ns = MAX(fold->last_ns, added.time_ns);
	}
	return NULL;
}

bool fold_is_due(const struct fold *fold)
{
	int64_t period_ns = MAX((fold->period_start_ns - fold->first_ns) / 8, NS_PER_S);
	return fold->stays_short || fold->last_ns - fold->period_start_ns >= period_ns;
}

enum table fold_row(const struct fold *fold, size_t index, int64_t *row_out)
{
	const int64_t *key = pool_get(&fold->keys, index + 1);
	enum table table = (enum table)key[0];
	unsigned last = schema_of(table)->column_count - 1;
	memcpy(row_out, key, last * sizeof(*key));
	row_out[0] = fold->sums.items[index].time_ns;
	row_out[last] = fold->sums.items[index].value;
	return table;
}

void fold_clear(struct fold *fold)
{
	pool_deinit(&fold->keys);
	vec_deinit(&fold->sums);
	*fold = (struct fold){ .first_ns = fold->first_ns,
			       .period_start_ns = fold->last_ns,
			       .last_ns = fold->last_ns,
			       .stays_short = fold->stays_short };
}
