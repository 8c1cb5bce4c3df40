#include "format/runs.h"

static struct err *list_runs(struct reader *reader)
{
	VEC_FOR(chunk, &reader->chunks) {
		if (chunk->header.table != CHUNK_RUN)
			continue;
		struct run_mark mark;
		TRY(reader_load_packed(reader, chunk));
		struct cursor data = cursor_over(reader->packed.items, reader->packed.count);
		if (!cursor_read(&data, sizeof(mark), &mark) || mark.wall_ns < 0 ||
		    reader->runs.count == READER_MAX_RUNS)
			return err_new(ERR_MALFORMED, "is damaged in its list of runs");
		uint64_t start = chunk->file_offset + chunk_size_bytes(&chunk->header);
		bool is_whole = mark.size_bytes <= reader->end_offset - start;
		if (!is_whole && reader->runs.count)
			break;
		reader->is_complete = is_whole;
		TRY(vec_push(&reader->runs, mark));
	}
	return NULL;
}

/* Of the two in the middle, the faster. */
static size_t median_run(const struct reader *reader)
{
	const struct run_mark *runs = reader->runs.items;
	size_t count = reader->runs.count;
	for (size_t run = 0; run < count; run++) {
		size_t faster = 0;
		for (size_t other = 0; other < count; other++)
			faster += runs[other].wall_ns < runs[run].wall_ns ||
				  (runs[other].wall_ns == runs[run].wall_ns && other < run);
		if (faster == (count - 1) / 2)
			return run;
	}
	return 0;
}

struct err *runs_choose(struct reader *reader, size_t run)
{
	TRY(list_runs(reader));
	size_t count = MAX(reader->runs.count, 1);
	if (run > count)
		return err_new(ERR_NOT_FOUND, "has no run %zu: it holds only %zu", run, count);
	if (!reader->runs.count)
		return NULL;
	reader->run = run ? run - 1 : median_run(reader);
	size_t marks = 0, kept = 0;
	VEC_FOR(chunk, &reader->chunks) {
		if (chunk->header.table == CHUNK_RUN)
			marks++;
		else if (marks == reader->run + 1)
			reader->chunks.items[kept++] = *chunk;
	}
	reader->chunks.count = kept;
	return NULL;
}
