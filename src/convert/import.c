#include "convert/import.h"

#include <inttypes.h>

#include "format/chunk.h"
#include "format/keys.h"

static const struct import_format *const formats[] = { &import_chrome, &import_callgrind };

static struct err *refuse(struct cursor start)
{
	static const struct {
		const char *magic, *message;
	} known[] = {
		{ FILE_MAGIC, "it is a recording already" },
		{ "PK\3\4", "it is a zip archive; unpack it first" },
		{ "\x28\xb5\x2f\xfd", "it is compressed with zstd; pipe it through `zstd -dc`" },
		{ "\3757zXZ", "it is compressed with xz; pipe it through `xz -dc`" },
		{ "BZh", "it is compressed with bzip2; pipe it through `bzip2 -dc`" },
		{ "\x1f\x8b", "it is gzipped twice; pipe it through `gzip -dc`" },
	};
	if (!cursor_left(&start))
		return err_new(ERR_MALFORMED, "it is empty");
	for (size_t i = 0; i < COUNT_OF(known); i++) {
		size_t length = strlen(known[i].magic);
		if (cursor_left(&start) >= length && memcmp(start.at, known[i].magic, length) == 0)
			return err_new(ERR_UNSUPPORTED, "%s", known[i].message);
	}
	return err_new(
		ERR_UNSUPPORTED,
		"it is in no format that this version reads (Chrome trace JSON, which starts "
		"with [ or {, or Callgrind's)");
}

struct err *import_open(struct import *import, int fd)
{
	TRY(input_open(&import->input, fd));
	for (size_t i = 0; i < COUNT_OF(formats) && !import->format; i++)
		if (formats[i]->recognises(import->input.piece))
			import->format = formats[i];
	return import->format ? NULL : refuse(import->input.piece);
}

struct err *import_run(struct import *import, int fd, const char *path)
{
	TRY(sink_open(fd, path, &import->sink));
	struct err *err = writer_new(import->sink, &import->writer);
	if (!err) {
		writer_fact(import->writer, 0, FACT_VERSION, WARPLINE_VERSION, 0);
		writer_fact(import->writer, 0, FACT_IMPORT_FORMAT, import->format->name, 0);
		writer_fact(import->writer, 0, FACT_ARGUMENT, import->name, 0);
		err = import->format->convert(import);
	}
	writer_free(TAKE(import->writer));
	/* Without its index, what went to a pipe cannot pass for complete. */
	if (err)
		sink_fail(import->sink, err_no_memory());
	err_keep_first(&err, sink_close(TAKE(import->sink)));
	return err;
}

void import_deinit(struct import *import)
{
	input_deinit(&import->input);
	vec_deinit(&import->warnings);
	arena_deinit(&import->arena);
}

static void warn(struct import *import, const char *warning)
{
	sink_fail(import->sink, warning ? vec_push(&import->warnings, warning) : err_no_memory());
}

void import_loss(struct import *import, const char *what, const char *reason, int64_t count)
{
	writer_loss(import->writer, 0, what, reason, count);
	warn(import,
	     arena_printf(&import->arena, "skipped %s: %" PRId64 " (%s)", what, count, reason));
}

void import_note(struct import *import, enum note_kind kind, const char *subject,
		 const char *reason_format, ...)
{
	va_list arguments;
	va_start(arguments, reason_format);
	const char *reason = arena_vprintf(&import->arena, reason_format, arguments);
	va_end(arguments);
	writer_note(import->writer, kind, 0, subject, reason, NULL);
	warn(import,
	     reason ? arena_printf(&import->arena, "%s %s (%s)",
				   kind == NOTE_METHOD ? "mind the" : "missing:", subject, reason)
		    : NULL);
}
