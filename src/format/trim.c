#include "format/trim.h"

#include "base/mem.h"
#include "format/heritage.h"

static void past_deinit(struct past *past)
{
	past->reader.fd = -1;
	reader_close(&past->reader);
	map_deinit(&past->staying);
}

static struct err *divide(const struct sink_contents *contents, struct past *past)
{
	past->reader.fd = contents->fd;
	past->old_count = contents->index.count - (contents->chunks - past->cut.chunks);
	VEC_FOR(segment, &contents->open_segments)
		TRY(map_put(&past->staying, *segment, 1));
	uint64_t file_offset = sizeof(struct file_header);
	VEC_FOR(header, &contents->index) {
		if (past->reader.chunks.count >= past->old_count)
			TRY(map_put(&past->staying, header->segment, 1));
		TRY(vec_push(&past->reader.chunks, (struct chunk){ *header, file_offset, 0 }));
		file_offset += chunk_size_bytes(header);
	}
	return NULL;
}

struct err *trim_file(struct sink *sink, const char *path, struct trim_cut cut)
{
	AUTO(sink_contents_deinit) struct sink_contents contents = { 0 };
	AUTO(past_deinit) struct past past = { .cut = cut };
	TRY(sink_list(sink, &contents));
	TRY(divide(&contents, &past));
	AUTO(mem_release) char *draft_path = mem_printf("%s" TRIM_DRAFT_SUFFIX, path);
	if (!draft_path)
		return err_no_memory();
	struct sink *draft = NULL;
	TRY(sink_open_draft(sink, draft_path, &draft));

	/* It comes first, since of two facts the later one counts. */
	sink_fail(draft, heritage_write(&past, draft));
	VEC_FOR(chunk, &past.reader.chunks)
		if (past_keeps(&past, chunk))
			sink_copy(draft, &chunk->header, contents.fd, chunk->file_offset);
	return sink_adopt(sink, draft, contents.index.count, path);
}
