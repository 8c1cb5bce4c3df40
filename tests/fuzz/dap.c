/* An editor's bytes: the reader alone, in pieces, and then the adapter with no program. */
#include "debug/dap/dap.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "base/io.h"
#include "debug/dap/wire.h"
#include "fuzz/fuzz.h"

static size_t count_messages(struct cursor input, size_t piece_bytes)
{
	AUTO(vec_deinit) struct dap_reader reader = { 0 };
	size_t count = 0;
	for (size_t at = 0; at < cursor_left(&input); at += piece_bytes) {
		fuzz_need(vec_append(&reader.bytes, input.at + at,
				     MIN(piece_bytes, cursor_left(&input) - at)));
		for (;; count++) {
			json_auto_t *message = NULL;
			AUTO(err_release) struct err *err = dap_read(&reader, &message);
			if (err_code(err) == ERR_UNSUPPORTED)
				return count;
			if (!err && !message)
				break;
		}
	}
	return count;
}

static void run(struct cursor input)
{
	if (count_messages(input, 7) != count_messages(input, 1 << 16))
		abort();
	/* These members would have it start or touch processes. */
	static const char *const keys[] = { "program", "pid", "core", "cwd", "\\u00" };
	for (size_t i = 0; i < COUNT_OF(keys); i++)
		if (!cursor_left(&input) ||
		    memmem(input.at, cursor_left(&input), keys[i], strlen(keys[i])))
			return;
	AUTO(fd_release) int in_fd = io_open(fuzz_file(input), O_RDONLY);
	AUTO(fd_release) int out_fd = io_open("/dev/null", O_WRONLY);
	err_free(dap_serve(&(struct dap_options){ .in_fd = in_fd, .out_fd = out_fd }));
}

/* A seed has one message on each line. */
static void prepare(struct cursor file, struct bytes *input)
{
	for (const uint8_t *end; (end = memchr(file.at, '\n', cursor_left(&file)));
	     file.at = end + 1) {
		char header[64];
		int length = snprintf(header, sizeof(header), "Content-Length: %td\r\n\r\n",
				      end - file.at);
		fuzz_need(vec_append(input, header, length));
		fuzz_need(vec_append(input, file.at, end - file.at));
	}
}

FUZZ_TARGET(dap, .run = run, .seeds = "tests/fixtures/dap/*.jsonl", .prepare = prepare);
