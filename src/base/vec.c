#include "base/vec.h"

#include <stdlib.h>
#include <string.h>

#include "base/mem.h"

/* Every VEC has this layout, whatever its items are. */
struct __attribute__((may_alias)) any_vec {
	char *items;
	size_t count, capacity;
};

struct err *vec_reserve_items(void *vec, size_t total, size_t item_bytes)
{
	struct any_vec *any = vec;
	if (total <= any->capacity && any->items)
		return NULL;
	size_t capacity = MAX(total, any->capacity + any->capacity / 2 + 8);
	char *items = mem_resize(any->items, capacity, item_bytes);
	if (!items)
		return err_no_memory();
	any->items = items;
	any->capacity = capacity;
	return NULL;
}

struct err *vec_resize_items(void *vec, size_t total, size_t item_bytes)
{
	struct any_vec *any = vec;
	TRY(vec_reserve_items(vec, total, item_bytes));
	if (total > any->count)
		memset(any->items + any->count * item_bytes, 0, (total - any->count) * item_bytes);
	any->count = total;
	return NULL;
}

struct err *vec_append_items(void *vec, const void *items, size_t n, size_t item_bytes)
{
	struct any_vec *any = vec;
	if (n == 0)
		return NULL;
	if (n > SIZE_MAX - any->count)
		return err_no_memory();
	TRY(vec_reserve_items(vec, any->count + n, item_bytes));
	memcpy(any->items + any->count * item_bytes, items, n * item_bytes);
	any->count += n;
	return NULL;
}

void vec_sort_items(void *vec, size_t item_bytes, int (*compare)(const void *, const void *))
{
	struct any_vec *any = vec;
	size_t sorted = 1;
	while (sorted < any->count && compare(any->items + (sorted - 1) * item_bytes,
					      any->items + sorted * item_bytes) <= 0)
		sorted++;
	if (sorted < any->count)
		qsort(any->items, any->count, item_bytes, compare);
}

void vec_deinit(void *vec)
{
	struct any_vec *any = vec;
	mem_free(any->items);
	*any = (struct any_vec){ 0 };
}
