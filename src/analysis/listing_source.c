/* The source text of a listing: from the recording, or else from the file where it is now. */
#include <sys/stat.h>

#include "analysis/listing.h"
#include "base/io.h"
#include "model/scan.h"

enum { MAX_SOURCE_BYTES = 64 << 20 };

const char *listing_source(const struct listing *listing, uint32_t file, uint32_t line)
{
	return map_get_pointer(&listing->texts, map_key_pair(file, line));
}

static struct err *read_file(struct listing *listing, uint32_t file)
{
	const char *path = model_text(listing->model, file);
	struct stat status;
	AUTO(vec_deinit) struct bytes content = { 0 };
	if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) || !status.st_size)
		return NULL;
	AUTO(err_release) struct err *unreadable = io_load(path, MAX_SOURCE_BYTES, &content);
	if (unreadable)
		return NULL;
	char *text = arena_copy(&listing->arena, content.items, content.count);
	if (!text)
		return err_no_memory();
	listing->uses_disk = true;
	text += strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
	for (uint32_t line = 1; text; line++) {
		char *start = strsep(&text, "\n");
		start[strcspn(start, "\r")] = 0;
		TRY(map_put_pointer(&listing->texts, map_key_pair(file, line), start));
	}
	return NULL;
}

/* Only on request: a recording made with --no-source would otherwise seem to hold the text. */
static struct err *read_if_mapped(struct listing *listing, struct map *files, uint32_t file)
{
	if (!file || !listing->model->source_maps || map_get(files, file))
		return NULL;
	TRY(map_put(files, file, 1));
	return read_file(listing, file);
}

struct err *listing_load_source(struct listing *listing)
{
	struct model *model = listing->model;
	int64_t module = model_function(model, listing->body)->module;
	AUTO(map_deinit) struct map files = { 0 };
	AUTO(scan_deinit) struct scan scan = scan_all(model, TABLE_SOURCE_LINES);
	for (const struct source_line_row *row; (row = scan_next(&scan));) {
		if (row->module != module)
			continue;
		TRY(map_put_pointer(&listing->texts, map_key_pair(row->file, row->line),
				    model_text(model, row->text)));
		TRY(map_put(&files, row->file, 1));
	}
	TRY(TAKE(scan.err));
	VEC_FOR(line, &listing->lines)
		TRY(read_if_mapped(listing, &files, line->file));
	VEC_FOR(instruction, &listing->instructions)
		TRY(read_if_mapped(listing, &files, instruction->row.file));
	return NULL;
}
