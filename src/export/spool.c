#include "export/spool.h"

#include <string.h>

enum { PIECE_BYTES = 1 << 14 };

struct spool_piece {
	size_t list, size_bytes;
	char text[];
};

static struct err *extend(struct spool *spool, size_t position, const char *text, bool is_new)
{
	if (position >= spool->lists.count)
		TRY(vec_resize(&spool->lists, position + 1));
	struct spool_list *list = &spool->lists.items[position];
	if (is_new && list->count++)
		TRY(vec_push(&list->tail, ','));
	TRY(vec_append(&list->tail, text, strlen(text)));
	if (list->tail.count < PIECE_BYTES)
		return NULL;
	void *record = NULL;
	TRY(sorter_add(&spool->sorter, (struct sort_key){ (int64_t)position, 0 },
		       sizeof(struct spool_piece) + list->tail.count, &record));
	struct spool_piece *piece = record;
	*piece = (struct spool_piece){ position, list->tail.count };
	memcpy(piece->text, list->tail.items, list->tail.count);
	list->tail.count = 0;
	return NULL;
}

void spool_add(struct spool *spool, size_t list, const char *text)
{
	if (!spool->err)
		spool->err = extend(spool, list, text, true);
}

void spool_extend(struct spool *spool, size_t list, const char *text)
{
	if (!spool->err)
		spool->err = extend(spool, list, text, false);
}

static struct err *advance(struct spool *spool)
{
	const void *record = NULL;
	TRY(sorter_next(&spool->sorter, &record));
	spool->next = record;
	spool->is_reading = true;
	return NULL;
}

struct err *spool_put(struct spool *spool, size_t list, const char *key, FILE *out)
{
	TRY(TAKE(spool->err));
	if (!spool->is_reading)
		TRY(advance(spool));
	fprintf(out, "\"%s\":[", key);
	while (spool->next && spool->next->list <= list) {
		if (spool->next->list == list)
			fwrite(spool->next->text, 1, spool->next->size_bytes, out);
		TRY(advance(spool));
	}
	if (list < spool->lists.count && spool->lists.items[list].tail.count)
		fwrite(spool->lists.items[list].tail.items, 1, spool->lists.items[list].tail.count,
		       out);
	fputc(']', out);
	return NULL;
}

void spool_deinit(struct spool *spool)
{
	VEC_FOR(list, &spool->lists)
		vec_deinit(&list->tail);
	vec_deinit(&spool->lists);
	sorter_deinit(&spool->sorter);
	err_free(spool->err);
	*spool = (struct spool){ 0 };
}
