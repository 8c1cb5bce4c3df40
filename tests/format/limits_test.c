/* Input past the limits of docs/limits.md is refused at once, in little memory and time. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#include <zstd.h>

#include "base/io.h"
#include "debug/dap/wire.h"
#include "debug/mi.h"
#include "emulate/ptx/ptx.h"
#include "format/sink.h"
#include "model/model.h"
#include "support/test.h"

enum { CAP_BYTES = 256 << 20, CAP_CPU_S = 20, DEEP = 1000000 };

/* Opens a recording of `count` equal chunks. */
static struct err *open_chunks(struct chunk_header header, const void *data, size_t count)
{
	header.zoom_checksum = chunk_checksum(data, 0);
	header.data_checksum = chunk_checksum(data, header.data_bytes);
	header.checksum = chunk_header_checksum(&header);
	AUTO(fd_release) int fd = memfd_create("test", 0);
	struct sink *sink = NULL;
	assert_ok(sink_open(dup(fd), "test", &sink));
	while (count--)
		sink_append(sink, &header, data);
	assert_ok(sink_close(sink));
	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	AUTO(model_release) struct model *model = NULL;
	return model_open(path, &(struct model_options){ 0 }, &model);
}

static struct err *open_blocks(const char *plain, size_t size_bytes, uint32_t rows, size_t count)
{
	char packed[64];
	struct chunk_header header = { TABLE_FACTS, .rows = rows };
	header.data_bytes = ZSTD_compress(packed, sizeof(packed), plain, size_bytes, 1);
	return open_chunks(header, packed, count);
}

static void recordings(void **state)
{
	assert_ok(open_blocks("\x80\x80\x04\x00", 4, CHUNK_MAX_ROWS, 1));
	assert_fails(open_blocks("\x81\x80\x04\x00", 4, CHUNK_MAX_ROWS + 1, 1), ERR_MALFORMED,
		     "too many");
	assert_fails(open_blocks("\x01\x41", 2, 1, 1), ERR_MALFORMED, "too many");
	static const char terabyte[] = "\x28\xb5\x2f\xfd\xe0\0\0\0\0\0\1\0\0\1\0";
	assert_fails(open_chunks((struct chunk_header){ TABLE_FACTS, .rows = 1, .data_bytes = 16 },
				 terabyte, 1),
		     ERR_MALFORMED, "no valid size");
	struct chunk_header part = { CHUNK_PART, .data_bytes = 2 };
	assert_fails(open_chunks(part, "\0", READER_MAX_PARTS + 1), ERR_MALFORMED, "merged files");
	struct chunk_header run = { CHUNK_RUN, .data_bytes = sizeof(struct run_mark) };
	assert_fails(open_chunks(run, &(struct run_mark){ 0 }, READER_MAX_RUNS + 1), ERR_MALFORMED,
		     "list of runs");
	/* 100 KB that would unpack to 6 GB. */
	assert_fails(open_blocks("\x80\x80\x04\x00", 4, CHUNK_MAX_ROWS, 2000), ERR_UNSUPPORTED,
		     "facts");
}

static struct bytes nest(const char *head, const char *opening)
{
	struct bytes text = { 0 };
	assert_ok(vec_append(&text, head, strlen(head)));
	for (int i = 0; i < DEEP; i++)
		assert_ok(vec_append(&text, opening, strlen(opening)));
	assert_ok(vec_push(&text, 0));
	text.count--;
	return text;
}

#define PTX_HEAD ".version 8.5\n.target sm_90\n.address_size 64\n"

static void ptx(void **state)
{
	static const char *const cases[][2] = {
		{ PTX_HEAD ".entry k() {", "{" },
		{ PTX_HEAD ".global .u32 x = ", "(" },
		{ PTX_HEAD ".global .u32 x = ", "- " },
		{ PTX_HEAD ".global .u32 x[1] = ", "{" },
		{ PTX_HEAD ".global .u32 x", "[1]" },
		{ PTX_HEAD ".entry k() { mov.b32 ", "{" },
		{ PTX_HEAD ".entry k() { mov.b32 ", "[" },
		{ PTX_HEAD ".entry k() { call ", "(" },
		{ PTX_HEAD ".entry k() { add.u32 ", "1," },
		{ PTX_HEAD ".global .u32 x = ", "1?" },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		AUTO(vec_deinit) struct bytes text = nest(cases[i][0], cases[i][1]);
		struct ptx_module *module = NULL;
		AUTO(err_release)
		struct err *err = ptx_parse((char *)text.items, text.count, &module);
		if (!err || err_code(err) == ERR_NO_MEMORY)
			fail_msg("case %zu: %s", i, err ? err_message(err) : "accepted");
	}
}

static void the_debuggers_protocols(void **state)
{
	AUTO(vec_deinit) struct bytes line = nest("^done,a=", "[");
	AUTO(mi_record_deinit) struct mi_record record = { 0 };
	assert_ok(mi_parse((char *)line.items, line.count, &record));
	assert_int_equal(record.kind, MI_OTHER);

	static const char *const cases[][2] = { { "Content-Length: 99999999999\r\n\r\n", " " },
						{ "Content-Length: 1000000\r\n\r\n", "[" },
						{ "Content-Type: ", "x" } };
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct dap_reader reader = { .bytes = nest(cases[i][0], cases[i][1]) };
		json_auto_t *message = NULL;
		AUTO(err_release) struct err *err = dap_read(&reader, &message);
		vec_deinit(&reader.bytes);
		assert_true(err_code(err) == ERR_MALFORMED || err_code(err) == ERR_UNSUPPORTED);
	}
}

int main(void)
{
#ifndef WARPLINE_SANITIZE /* ASan reserves terabytes */
	setrlimit(RLIMIT_AS, &(struct rlimit){ CAP_BYTES, CAP_BYTES });
#endif
	setrlimit(RLIMIT_CPU, &(struct rlimit){ CAP_CPU_S, CAP_CPU_S });
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(recordings),
		cmocka_unit_test(ptx),
		cmocka_unit_test(the_debuggers_protocols),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
