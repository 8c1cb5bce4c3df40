#include "record/symbols/notes.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"

enum {
	MIN_SAMPLES = 20,
	MIN_PERCENT = 10,
	/* Unpacking an archive or copying a tree leaves times a little apart, in any order. */
	TIME_SLACK_S = 2,
};

static bool matters(const struct lookups *lookups, uint64_t samples)
{
	return samples >= MIN_SAMPLES && samples * 100 >= lookups->samples * MIN_PERCENT;
}

static struct err *note(struct lookups *lookups, enum note_kind kind, const char *what,
			const char *path, const char *reason, const char *remedy)
{
	AUTO(mem_release) char *subject = mem_printf("%s %s", what, io_base_name(path));
	if (!subject)
		return err_no_memory();
	writer_note(lookups->writer, kind, 0, subject, reason, remedy);
	return NULL;
}

static struct err *note_module(struct lookups *lookups, const struct module *module)
{
	const char *path = module->image->path;
	uint64_t named = 0, without_lines = 0, without_split_file = 0;
	VEC_FOR(item, &module->bodies) {
		const struct body *body = *item;
		named += body->samples;
		without_lines += body->source ? 0 : body->samples;
		without_split_file += body->lacks_split_file ? body->samples : 0;
	}

	if (module->image->kind == MODULE_UNREAD && matters(lookups, module->samples))
		return note(lookups, NOTE_NOT_MEASURED, "function names in", path,
			    "it could not be read", "keep it readable and in place during the run");
	if (module->problem && matters(lookups, module->samples - named))
		return note(lookups, NOTE_NOT_MEASURED, "function names in", path, module->problem,
			    "replace files by renaming, or after the run");
	if (matters(lookups, without_split_file))
		return note(lookups, NOTE_NOT_MEASURED, "inlined functions in", path,
			    "its .dwo files were not found", "keep them where they were built");
	if (module->dwarf_problem && matters(lookups, module->samples)) {
		AUTO(mem_release)
		char *reason =
			mem_printf("its debug information is unusable: %s", module->dwarf_problem);
		return !reason ? err_no_memory()
			       : note(lookups, NOTE_NOT_MEASURED, "source locations in", path,
				      reason,
				      "put a whole, uncompressed debug file in "
				      "WARPLINE_DEBUG_PATH");
	}
	/* Nobody can rebuild the vDSO, and DWARF that a brief run left unread is not missing. */
	if (!matters(lookups, without_lines) || path[0] == '[' ||
	    module->has_dwarf != module->uses_dwarf)
		return NULL;
	return note(lookups, NOTE_NOT_MEASURED, "source lines in", path,
		    module->has_dwarf ? "its hot code has no debug information"
				      : "it has no debug information",
		    download_is_enabled()
			    ? "build with -g, or install its debug package"
			    : "build with -g, install its debug package or set DEBUGINFOD_URLS");
}

static struct err *note_downloads(struct lookups *lookups)
{
	const struct module *worst = NULL;
	VEC_FOR(module, &lookups->modules)
		if ((*module)->downloaded && (*module)->downloaded->problem &&
		    (!worst || (*module)->samples > worst->samples))
			worst = *module;
	if (!worst)
		return NULL;
	AUTO(mem_release)
	char *reason = mem_printf("debuginfod failed: %s", worst->downloaded->problem);
	if (!reason)
		return err_no_memory();
	return note(lookups, NOTE_NOT_MEASURED, "debug information for", worst->image->path, reason,
		    "fetch it first with debuginfod-find, or unset DEBUGINFOD_URLS");
}

struct tally {
	uint64_t samples;
	const struct source_file *hottest;
};

static void tally_add(struct tally *tally, const struct source_file *file)
{
	tally->samples += file->samples;
	if (!tally->hottest || file->samples > tally->hottest->samples)
		tally->hottest = file;
}

static struct err *note_sources(struct lookups *lookups)
{
	struct source_file *files = lookups->sources.files.items;
	VEC_FOR(module, &lookups->modules)
		VEC_FOR(body, &(*module)->bodies)
			if ((*body)->source)
				files[(*body)->source - 1].samples += (*body)->samples;

	struct tally missing = { 0 }, newer = { 0 };
	VEC_FOR(file, &lookups->sources.files) {
		const struct module *module =
			map_get_pointer(&lookups->modules_by_image, (uintptr_t)file->image);
		if (!module) /* Python */
			continue;
		/* A system library's source is hardly ever there, and nobody expects it to be. */
		if (file->is_missing && (file->path[0] == '/' || !module->has_debug_file))
			tally_add(&missing, file);
		if (file->modified_ns / NS_PER_S > module->modified_ns / NS_PER_S + TIME_SLACK_S)
			tally_add(&newer, file);
	}

	if (missing.hottest && matters(lookups, missing.samples)) {
		AUTO(mem_release)
		char *reason = mem_printf("%s cannot be read", missing.hottest->path);
		if (!reason)
			return err_no_memory();
		TRY(note(lookups, NOTE_NOT_MEASURED, "source text of", missing.hottest->path,
			 reason, "read the recording with --source-map OLD=NEW"));
	}
	if (newer.hottest && matters(lookups, newer.samples))
		TRY(note(lookups, NOTE_METHOD, "source text of", newer.hottest->path,
			 "it is newer than the program, so lines may not match", "rebuild"));
	return NULL;
}

struct err *notes_write(struct lookups *lookups)
{
	VEC_FOR(module, &lookups->modules)
		TRY(note_module(lookups, *module));
	TRY(note_downloads(lookups));
	return note_sources(lookups);
}
