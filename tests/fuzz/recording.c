/*
 * The recording reader, through every reading command. An input is a recording whose blocks are
 * not compressed and whose checksums do not count, so that mutations reach the decoders.
 */
#include <stdlib.h>
#include <zstd.h>

#include "base/io.h"
#include "format/chunk.h"
#include "fuzz/fuzz.h"
#include "present/view/view.h"

enum { MAX_PLAIN_BYTES = 1 << 20, COMMANDS_AN_INPUT = 3 };

#define F "FILE"

static const char *const commands[][8] = {
	{ "report", F },
	{ "report", F, "--json", "--limit=0" },
	{ "report", F, "--time=1ms..", "--no-inline" },
	{ "report", F, "--rank=1" },
	{ "report", F, "--range=step" },
	{ "report", F, "--html=/dev/null" },
	{ "report", "--scaling", F, F },
	{ "report", F, "--by=line" },
	{ "report", F, "--by=caller" },
	{ "report", F, "--by=thread" },
	{ "report", F, "--by=process" },
	{ "report", F, "--by=kernel" },
	{ "report", F, "--by=wait" },
	{ "report", F, "--by=file" },
	{ "report", F, "--by=heap" },
	{ "report", F, "--by=python" },
	{ "report", F, "--by=region" },
	{ "report", F, "--by=path" },
	{ "report", F, "--by=gap" },
	{ "report", F, "--by=rank" },
	{ "report", F, "--by=mpi-wait" },
	{ "report", F, "--by=mpi-peer" },
	{ "annotate", F, "main", "--all" },
	{ "annotate", F, "sobel" },
	{ "kernel", F, "sobel" },
	{ "whatif", F, "--speedup=main=2" },
	{ "whatif", F, "--balance-ranks", "--ideal-network" },
	{ "diff", F, F },
	{ "diff", SOURCE_DIR "/tests/fixtures/format/version-1-cpu.wl", F, "--json" },
	{ "export", F, "--format=folded", "--metric=wall" },
	{ "export", F, "--format=folded", "--metric=gpu" },
	{ "export", F, "--format=perfetto" },
	{ "export", F, "--format=chrome" },
	{ "export", F, "--format=firefox" },
	{ "export", F, "--format=speedscope" },
	{ "export", F, "--format=pprof" },
	{ "export", F, "--format=callgrind" },
	{ "export", F, "--format=csv" },
	{ "query", F,
	  "SELECT * FROM samples; SELECT * FROM frames; SELECT * FROM kernels; SELECT * FROM "
	  "waits; SELECT * FROM mpi_calls; SELECT * FROM links; SELECT * FROM threads" },
	{ "view" },
};

static bool is_packed(const struct chunk_header *header)
{
	return header->table < CHUNK_RUN;
}

static uint32_t put_plain(struct bytes *out, struct cursor block)
{
	fuzz_need(vec_reserve(out, out->count + MAX_PLAIN_BYTES));
	size_t size = ZSTD_decompress(out->items + out->count, MAX_PLAIN_BYTES, block.at,
				      cursor_left(&block));
	size = ZSTD_isError(size) ? 0 : size;
	out->count += size;
	return size;
}

/* A frame of one raw block, which takes no time to make. */
static uint32_t put_packed(struct bytes *out, struct cursor block)
{
	enum { MAX_RAW_BYTES = 128 << 10, SIZED_FRAME = 0xa0, LAST_RAW_BLOCK = 1 };
	uint32_t size = MIN(cursor_left(&block), MAX_RAW_BYTES), start = out->count;
	if (!size)
		return 0;
	fuzz_need(vec_append(out, &(uint32_t){ ZSTD_MAGICNUMBER }, 4));
	fuzz_need(vec_push(out, SIZED_FRAME));
	fuzz_need(vec_append(out, &size, 4));
	fuzz_need(vec_append(out, &(uint32_t){ size << 3 | LAST_RAW_BLOCK }, 3));
	fuzz_need(vec_append(out, block.at, size));
	return out->count - start;
}

static uint32_t put_as_is(struct bytes *out, struct cursor block)
{
	fuzz_need(vec_append(out, block.at, cursor_left(&block)));
	return cursor_left(&block);
}

/* Copies chunks, with each block through `put`, and gives the result an index. */
static void convert(struct cursor in, uint32_t (*put)(struct bytes *, struct cursor),
		    struct bytes *out)
{
	AUTO(vec_deinit) VEC(struct chunk_header) index = { 0 };
	struct file_header start = chunk_file_header();
	cursor_take(&in, sizeof(start));
	fuzz_need(vec_append(out, &start, sizeof(start)));
	for (struct chunk_header header;
	     cursor_read(&in, sizeof(header), &header) && header.table != CHUNK_INDEX;) {
		size_t at = out->count, blocks = at + sizeof(header);
		fuzz_need(vec_resize(out, blocks));
		__auto_type put_block = is_packed(&header) ? put : put_as_is;
		header.zoom_bytes = put_block(out, cursor_slice(&in, header.zoom_bytes));
		header.data_bytes = put_block(out, cursor_slice(&in, header.data_bytes));
		header.zoom_checksum = chunk_checksum(out->items + blocks, header.zoom_bytes);
		header.data_checksum =
			chunk_checksum(out->items + blocks + header.zoom_bytes, header.data_bytes);
		header.checksum = chunk_header_checksum(&header);
		memcpy(out->items + at, &header, sizeof(header));
		fuzz_need(vec_push(&index, header));
	}
	if (put == put_plain)
		return;
	struct file_trailer trailer = chunk_file_trailer(out->count);
	struct chunk_header header = chunk_index_header(index.items, index.count);
	fuzz_need(vec_append(out, &header, sizeof(header)));
	fuzz_need(vec_append(out, index.items, header.data_bytes));
	fuzz_need(vec_append(out, &trailer, sizeof(trailer)));
}

static void prepare(struct cursor file, struct bytes *input)
{
	convert(file, put_plain, input);
}

static const char *parameter(const struct http_request *request, const char *name)
{
	static const char *const values[][2] = { { "width", "200" }, { "lanes", "0,1,2,3" },
						 { "lane", "1" },    { "time", "5000" },
						 { "search", "a" },  { "name", "sobel" },
						 { "id", "1" } };
	for (size_t i = 0; i < COUNT_OF(values); i++)
		if (strcmp(values[i][0], name) == 0)
			return values[i][1];
	return NULL;
}

/* What `view` does, but for serving. */
static void ask_viewer(const char *path)
{
	static const char *const routes[] = { "api/tracks", "api/timeline", "api/event",
					      "api/links",  "api/find",	    "api/flame",
					      "api/ranks",  "api/path",	    "api/listing" };
	AUTO(file_release) FILE *body = fopen("/dev/null", "we");
	AUTO(model_release) struct model *model = NULL;
	AUTO(view_deinit) struct view view = { 0 };
	AUTO(err_release) struct err *err = model_open(path, &(struct model_options){ 0 }, &model);
	if (err || (err = view_init(&view, model)))
		return;
	for (size_t i = 0; i < COUNT_OF(routes); i++)
		view_answer(&view, &(struct http_request){ routes[i], parameter, NULL }, body);
}

/* The input's checksum picks the commands, so that each input is quick and all get their turn. */
static void run(struct cursor input)
{
	AUTO(vec_deinit) struct bytes file = { 0 };
	convert(input, put_packed, &file);
	const char *path = fuzz_file(cursor_over(file.items, file.count));
	uint64_t seed = chunk_checksum(input.at, cursor_left(&input));
	size_t count = getenv("WARPLINE_FUZZ_ALL") ? COUNT_OF(commands) : COMMANDS_AN_INPUT;
	for (size_t turn = 0; turn < count; turn++) {
		const char *const *command = commands[(seed + turn) % COUNT_OF(commands)];
		const char *words[COUNT_OF(*commands)] = { 0 };
		for (size_t i = 0; command[i]; i++)
			words[i] = strcmp(command[i], F) == 0 ? path : command[i];
		if (command[1])
			fuzz_command(words);
		else
			ask_viewer(path);
	}
}

FUZZ_TARGET(recording, .run = run, .prepare = prepare,
	    .seeds = "{tests/fixtures/{format,fuzz},examples/recordings}/*.wl");
