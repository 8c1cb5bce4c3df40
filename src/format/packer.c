#include "format/packer.h"

#include "format/chunk.h"
#include "format/zoom.h"

static struct err *write_chunk(struct packer *packer, struct chunk_place place,
			       const struct block *zoom, const struct block *data)
{
	struct bytes *packed = &packer->packed;
	packed->count = 0;
	if (zoom)
		TRY(block_pack(&packer->codec, zoom, false, packed));
	size_t zoom_bytes = packed->count;
	bool is_rare = place.table == TABLE_STRINGS || place.table == TABLE_INSTRUCTIONS;
	TRY(block_pack(&packer->codec, data, is_rare && !sink_is_fleeting(place.sink), packed));

	struct chunk_header header = {
		.table = place.table,
		.segment = place.segment,
		.rows = data->rows,
		.zoom_bytes = zoom_bytes,
		.data_bytes = packed->count - zoom_bytes,
		.zoom_checksum = chunk_checksum(packed->items, zoom_bytes),
	};
	header.data_checksum = chunk_checksum(packed->items + zoom_bytes, header.data_bytes);
	header.checksum = chunk_header_checksum(&header);
	sink_append(place.sink, &header, packed->items);
	return NULL;
}

struct err *packer_write_dictionary(struct packer *packer, struct chunk_place place,
				    const struct block *data)
{
	return write_chunk(packer, place, NULL, data);
}

static struct block block_of(const struct cells *cells, enum table table)
{
	unsigned columns = schema_of(table)->column_count;
	return (struct block){ cells->items, cells->count / columns, columns, NULL, 0 };
}

static struct err *write_rows(struct packer *packer, struct chunk_place place, struct cells *rows)
{
	bool is_timed = schema_of(place.table)->is_timed;
	if (is_timed)
		TRY(zoom_summarise(place.table, rows, &packer->zoom));
	struct block data = block_of(rows, place.table);
	struct block zoom = block_of(&packer->zoom, TABLE_ZOOM);
	rows->count = 0;
	return write_chunk(packer, place, is_timed ? &zoom : NULL, &data);
}

/* MPI calls far outnumber other spans, so they get chunks of their own, which scans can skip. */
struct err *packer_write_log(struct packer *packer, struct chunk_place place, struct cells *rows)
{
	struct span_row *spans = (struct span_row *)rows->items;
	size_t columns = schema_of(place.table)->column_count, calls = 0;
	size_t count = place.table == TABLE_SPANS ? rows->count / columns : 0;
	for (size_t i = 0; i < count; i++)
		calls += spans[i].kind == SPAN_MPI;
	if (!calls || calls == count)
		return write_rows(packer, place, rows);

	AUTO(vec_deinit) struct cells others = { 0 };
	calls = 0;
	for (size_t i = 0; i < count; i++) {
		if (spans[i].kind == SPAN_MPI)
			spans[calls++] = spans[i];
		else
			TRY(vec_append(&others, (const int64_t *)&spans[i], columns));
	}
	rows->count = calls * columns;
	TRY(write_rows(packer, place, rows));
	return write_rows(packer, place, &others);
}

static void *work(void *argument)
{
	struct packer *packer = argument;
	sink_fail(packer->place.sink, packer_write_log(packer, packer->place, &packer->rows));
	return NULL;
}

void packer_start_log(struct packer *packer, struct chunk_place place, struct cells *rows)
{
	packer_wait(packer);
	struct cells spare = packer->rows;
	spare.count = 0;
	packer->place = place;
	packer->rows = *rows;
	*rows = spare;
	packer->is_busy = pthread_create(&packer->thread, NULL, work, packer) == 0;
	if (!packer->is_busy)
		work(packer);
}

void packer_wait(struct packer *packer)
{
	if (packer->is_busy)
		pthread_join(packer->thread, NULL);
	packer->is_busy = false;
}

void packer_deinit(struct packer *packer)
{
	packer_wait(packer);
	block_codec_deinit(&packer->codec);
	vec_deinit(&packer->zoom);
	vec_deinit(&packer->packed);
	vec_deinit(&packer->rows);
}
