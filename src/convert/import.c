#include "convert/import.h"

#include <dirent.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/io.h"
#include "base/mem.h"
#include "format/chunk.h"
#include "format/keys.h"

enum { FLUSH_EVERY_BYTES = 4 << 20 };

/* Those with the surest marks come first. */
static const struct import_format *const formats[] = {
	&import_perf_data, &import_nsys,	&import_otf2,	&import_pprof,
	&import_callgrind, &import_perf_script, &import_folded, &import_chrome,
};

static bool starts_with(struct cursor start, const char *magic)
{
	return cursor_left(&start) >= strlen(magic) && memcmp(start.at, magic, strlen(magic)) == 0;
}

/* What gperftools writes, and Go with debug=1. Its first line may pass for a folded stack. */
static bool is_pprof_text(struct cursor start)
{
	static const char *const magics[] = { "heap profile: ", "goroutine profile: total ",
					      "threadcreate profile: total ",
					      "--- contention:", "--- mutex:" };
	for (size_t i = 0; i < COUNT_OF(magics); i++)
		if (starts_with(start, magics[i]))
			return true;
	return false;
}

static struct err *refuse(struct cursor start)
{
	static const struct {
		const char *magic, *message;
	} known[] = {
		{ FILE_MAGIC, "it is a recording already" },
		{ "NVIDIA Tegra Profiler Report", "it is in Nsight Systems' own format; convert it "
						  "with `nsys export --type sqlite`" },
		{ "2ELIFREP",
		  "it is from perf on a big-endian machine; convert it with `perf script`" },
		{ "PERFFILE", "it is from perf before Linux 3.4; convert it with `perf script`" },
		{ "PK\3\4", "it is a zip archive; unpack it first" },
		{ "\x28\xb5\x2f\xfd", "it is compressed with zstd; pipe it through `zstd -dc`" },
		{ "\3757zXZ", "it is compressed with xz; pipe it through `xz -dc`" },
		{ "BZh", "it is compressed with bzip2; pipe it through `bzip2 -dc`" },
		{ "\x1f\x8b", "it is gzipped twice; pipe it through `gzip -dc`" },
	};
	if (!cursor_left(&start))
		return err_new(ERR_MALFORMED, "it is empty");
	for (size_t i = 0; i < COUNT_OF(known); i++)
		if (starts_with(start, known[i].magic))
			return err_new(ERR_UNSUPPORTED, "%s", known[i].message);
	return err_new(ERR_UNSUPPORTED,
		       "it is in no format that this version reads (perf.data, `perf script` text, "
		       "pprof, folded stacks, Callgrind, Chrome trace JSON, OTF2, or SQLite from "
		       "Nsight Systems)");
}

char *import_find_in_folder(const char *folder)
{
	DIR *listing = opendir(folder);
	char *found = NULL;
	size_t count = 0;
	bool has_recordings = false;
	for (const struct dirent *entry; listing && (entry = readdir(listing));) {
		has_recordings |= fnmatch("*.wl", entry->d_name, FNM_PERIOD) == 0;
		if ((fnmatch("*.otf2", entry->d_name, FNM_PERIOD) == 0 ||
		     (strcmp(entry->d_name, "data") == 0 && entry->d_type != DT_DIR)) &&
		    !count++)
			found = mem_printf("%s/%s", folder, entry->d_name);
	}
	if (listing)
		closedir(listing);
	if (has_recordings || count > 1)
		mem_free(TAKE(found));
	return found;
}

struct err *import_open(struct import *import, int fd, const char *path)
{
	TRY(input_open(&import->input, fd));
	if (path && !(import->path = arena_strdup(&import->arena, path)))
		return err_no_memory();
	if (is_pprof_text(import->input.piece))
		return err_new(ERR_UNSUPPORTED,
			       "it is in pprof's text format; convert it with `pprof -proto`");
	for (size_t i = 0; i < COUNT_OF(formats) && !import->format; i++)
		if (formats[i]->recognises(import->input.piece))
			import->format = formats[i];
	return import->format ? NULL : refuse(import->input.piece);
}

struct err *import_run(struct import *import, int fd, const char *path)
{
	TRY(sink_open(fd, path, &import->sink));
	if (import->is_fleeting)
		sink_set_fleeting(import->sink);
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

void import_pace(struct import *import, struct writer *writer, size_t size_bytes)
{
	if ((import->unflushed_bytes += size_bytes) < FLUSH_EVERY_BYTES)
		return;
	import->unflushed_bytes = 0;
	writer_flush(writer);
	import_progress(import, IMPORT_READING, input_done_bytes(&import->input),
			import->input.size_bytes);
}

int64_t import_counted_track(struct import *import)
{
	struct writer *writer = import->writer;
	struct clock_row clock = { .name = writer_text(writer, "monotonic") };
	struct process_row process = { .clock = writer_intern(writer, TABLE_CLOCKS, &clock) };
	struct track_row track = { .kind = TRACK_THREAD, .tid = 1 };
	track.process = writer_intern(writer, TABLE_PROCESSES, &process);
	writer_fact(writer, 0, FACT_START_NS, NULL, 0);
	writer_fact(writer, 0, FACT_END_NS, NULL, 0);
	writer_fact(writer, 0, FACT_IMPORT_COUNTED, NULL, 1);
	writer_fact(writer, 0, FACT_IMPORT_NO_TASKS, NULL, 1);
	writer_fact(writer, track.process, FACT_NAME, io_base_name(import->name), 0);
	struct fact_row birth = { .process = track.process, .tid = track.tid };
	birth.key = writer_text(writer, FACT_BIRTH_NS);
	writer_add(writer, TABLE_FACTS, &birth);
	return writer_intern(writer, TABLE_TRACKS, &track);
}

struct err *import_event(struct writer *writer, const char *name, unsigned flags)
{
	AUTO(mem_release) char *key = mem_printf(FACT_EVENT "%s", name);
	if (!key)
		return err_no_memory();
	writer_fact(writer, 0, key, NULL, flags);
	return NULL;
}

struct err *import_add_up(int64_t *sum, int64_t value)
{
	const int64_t most = INT64_C(1) << 62;
	if (value <= -most || value >= most || (*sum += llabs(value)) >= most)
		return err_new(ERR_UNSUPPORTED, "the values add up to more than 2^62");
	return NULL;
}
