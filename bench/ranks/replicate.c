/*
 * replicate RECORDING RANKS NODES FOLDER: makes a large job out of a real one of RANKS ranks on one
 * host. Each node is a copy, with ranks and a host name of its own. Messages of about a quarter of
 * all sizes go to the next node, and each collective on MPI_COMM_WORLD spans all nodes. A note in
 * the result says so.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/io.h"
#include "base/map.h"
#include "base/mem.h"
#include "format/folder.h"
#include "format/mpi_keys.h"
#include "format/writer.h"

enum word { WORD_OTHER, WORD_RANK, WORD_SIZE };

struct copier {
	struct reader reader;
	int64_t ranks, nodes, node;
	const char *host;
	struct map words;	/* by segment and id: an enum word */
	struct map text_counts; /* by segment */
	struct block_codec codec;
	struct cells cells;
	struct bytes texts, packed;
};

static void copier_deinit(struct copier *copier)
{
	reader_close(&copier->reader);
	map_deinit(&copier->words);
	map_deinit(&copier->text_counts);
	block_codec_deinit(&copier->codec);
	vec_deinit(&copier->cells);
	vec_deinit(&copier->texts);
	vec_deinit(&copier->packed);
}

static bool is(const char *text, size_t size_bytes, const char *word)
{
	return size_bytes == strlen(word) && memcmp(text, word, size_bytes) == 0;
}

static struct err *change_texts(struct copier *copier, uint32_t segment, struct cursor tail)
{
	copier->texts.count = 0;
	VEC_FOR(length, &copier->cells) {
		const char *text = cursor_take(&tail, *length);
		if (!text)
			return err_new(ERR_MALFORMED, "a text runs past its chunk");
		TRY(map_add(&copier->text_counts, segment, 1));
		enum word word =
			is(text, *length, FACT_MPI_RANK) || is(text, *length, FACT_JOB_RANK)
				? WORD_RANK
			: is(text, *length, FACT_MPI_SIZE) || is(text, *length, FACT_JOB_SIZE)
				? WORD_SIZE
				: WORD_OTHER;
		TRY(map_put(&copier->words,
			    map_key_pair(segment, map_get(&copier->text_counts, segment)), word));
		TRY(vec_append(&copier->texts, text, *length));
		if (is(text, *length, copier->host)) {
			char suffix[24];
			int added = snprintf(suffix, sizeof(suffix), "-%d", (int)copier->node);
			TRY(vec_append(&copier->texts, suffix, added));
			*length += added;
		}
	}
	return NULL;
}

static void change_row(const struct copier *copier, const struct chunk_header *header, void *row)
{
	int64_t first = copier->node * copier->ranks;
	struct fact_row *fact = row;
	struct span_row *span = row;
	struct operation_row *operation = row;
	if (header->table == TABLE_FACTS) {
		enum word word = map_get(&copier->words, map_key_pair(header->segment, fact->key));
		fact->number += word == WORD_RANK ? first : 0;
		fact->number *= word == WORD_SIZE ? copier->nodes : 1;
	} else if (header->table == TABLE_SPANS) {
		span->peer += span->peer ? first : 0;
	} else {
		bool is_collective = operation->kind >= OPERATION_ALL_TO_ALL &&
				     operation->kind <= OPERATION_PARTIAL;
		operation->peer += operation->peer >= 0 ? first : 0;
		if (operation->communicator != MPI_COMMUNICATOR_WORLD)
			operation->communicator += copier->node << 32;
		else if (is_collective)
			operation->tag *= copier->nodes;
		else if (operation->kind <= OPERATION_RECEIVE && operation->peer >= 0 &&
			 hash_u64(operation->bytes) % 4 == 2)
			operation->peer = (operation->peer +
					   copier->ranks * (operation->kind == OPERATION_SEND
								    ? 1
								    : copier->nodes - 1)) %
					  (copier->ranks * copier->nodes);
	}
}

static struct err *copy_chunk(struct copier *copier, const struct chunk *chunk, uint32_t segments,
			      struct sink *sink)
{
	struct chunk_header header = chunk->header;
	struct bytes *packed = &copier->packed;
	TRY(reader_load_packed(&copier->reader, chunk));
	packed->count = 0;
	TRY(vec_append(packed, copier->reader.packed.items, copier->reader.packed.count));
	if (header.table == TABLE_STRINGS || header.table == TABLE_FACTS ||
	    header.table == TABLE_SPANS || header.table == TABLE_OPERATIONS) {
		struct cursor tail;
		TRY(reader_load(&copier->reader, chunk, &copier->cells, &tail));
		unsigned columns = schema_of(header.table)->column_count;
		copier->texts.count = 0;
		if (!columns)
			TRY(change_texts(copier, header.segment, tail));
		for (size_t at = 0; columns && at < copier->cells.count; at += columns)
			change_row(copier, &header, copier->cells.items + at);
		packed->count = header.zoom_bytes;
		TRY(block_pack(&copier->codec,
			       &(struct block){ copier->cells.items, header.rows, MAX(columns, 1),
						copier->texts.items, copier->texts.count },
			       false, packed));
		header.data_bytes = packed->count - header.zoom_bytes;
		header.data_checksum =
			chunk_checksum(packed->items + header.zoom_bytes, header.data_bytes);
	}
	header.segment += segments;
	header.checksum = chunk_header_checksum(&header);
	sink_append(sink, &header, packed->items);
	return NULL;
}

/* Only the real job's node is copied, and not its launcher's part. */
static struct err *copy_node(struct copier *copier, struct sink *sink)
{
	struct writer *writer = NULL;
	TRY(writer_new(sink, &writer));
	writer_note(writer, NOTE_METHOD, 0, "This job never ran",
		    "its ranks are replicated from a small real job's", NULL);
	writer_free(writer);
	map_deinit(&copier->text_counts);
	VEC_FOR(chunk, &copier->reader.chunks)
		if (*copier->reader.parts.items[chunk->part].name != '+')
			TRY(copy_chunk(copier, chunk, 1, sink));
	return NULL;
}

static struct err *replicate(char **argv)
{
	char host[256] = "";
	gethostname(host, sizeof(host) - 1);
	AUTO(copier_deinit)
	struct copier copier = { .reader.fd = -1,
				 .ranks = strtol(argv[2], NULL, 10),
				 .nodes = strtol(argv[3], NULL, 10),
				 .host = host };
	TRY(folder_or_file_open(argv[1], 0, &copier.reader));
	for (; copier.node < copier.nodes; copier.node++) {
		AUTO(mem_release) char *path = mem_printf("%s/%d.wl", argv[4], (int)copier.node);
		int fd = path ? io_open(path, O_WRONLY | O_CREAT | O_TRUNC) : -1;
		if (fd < 0)
			return err_os(errno, "cannot create a file in %s", argv[4]);
		struct sink *sink = NULL;
		TRY(sink_open(fd, path, &sink));
		sink_fail(sink, copy_node(&copier, sink));
		TRY(sink_close(sink));
	}
	return NULL;
}

int main(int argc, char **argv)
{
	AUTO(err_release)
	struct err *err =
		argc == 5 ? replicate(argv)
			  : err_new(ERR_USAGE, "usage: replicate RECORDING RANKS NODES FOLDER");
	if (err)
		fprintf(stderr, "replicate: %s\n", err_message(err));
	return err != NULL;
}
