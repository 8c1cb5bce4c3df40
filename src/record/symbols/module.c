#include "record/symbols/module.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/mem.h"
#include "format/keys.h"

enum {
	COSTLY_INFLATED_BYTES = 1 << 20,
	MAX_HELD_BYTES = 80 << 20,
	MAX_OPEN_MODULES = 64,
	MAX_DOWNLOADS = 8,
	SAMPLES_WORTH_A_LATE_DOWNLOAD = 10,
	DOWNLOAD_GRACE_MS = 2000,
	DOWNLOAD_CANCEL_MS = 1200,
};

/* Images that make one row of the recording are one module, as copies in two containers are. */
static struct err *add_image(struct lookups *lookups, const struct image *image,
			     struct module **module_out)
{
	AUTO(mem_release)
	char *key = mem_printf("%d %s %" PRId64 " %" PRId64 " %s", image->kind, image->build_id,
			       image->size_bytes, image->modified_ns, image->path);
	if (!key)
		return err_no_memory();
	uint32_t number;
	TRY(pool_intern(&lookups->module_keys, key, strlen(key), &number));
	if (number > lookups->modules.count) {
		struct module *module = arena_alloc(&lookups->arena, 1, sizeof(*module));
		if (!module)
			return err_no_memory();
		module->image = image;
		module->state = image->kind == MODULE_ELF ? MODULE_NEW : MODULE_NAMELESS;
		TRY(vec_push(&lookups->modules, module));
	}
	*module_out = lookups->modules.items[number - 1];
	return map_put_pointer(&lookups->modules_by_image, (uintptr_t)image, *module_out);
}

struct err *module_get(struct lookups *lookups, const struct image *image,
		       struct module **module_out)
{
	*module_out = map_get_pointer(&lookups->modules_by_image, (uintptr_t)image);
	return *module_out ? NULL : add_image(lookups, image, module_out);
}

static void close_symbols(struct module *module)
{
	symbols_close(TAKE(module->symbols));
	module->held_bytes = 0;
}

struct err *module_check(struct lookups *lookups, struct module *module, struct err *err)
{
	if (!err || err_code(err) == ERR_NO_MEMORY)
		return err;
	close_symbols(module);
	module->state = MODULE_NAMELESS;
	module->problem = arena_strdup(&lookups->arena, err_message(err));
	err_free(err);
	return module->problem ? NULL : err_no_memory();
}

/* Closes the modules that have been unused for longest, until the rest fit. */
static void make_room(struct lookups *lookups, struct module *module)
{
	module->last_use = ++lookups->uses;
	for (;;) {
		size_t held_bytes = 0, open_count = 0;
		struct module *oldest = module;
		VEC_FOR(other, &lookups->modules) {
			if (!(*other)->symbols)
				continue;
			held_bytes += (*other)->held_bytes;
			open_count++;
			oldest = (*other)->last_use < oldest->last_use ? *other : oldest;
		}
		if (oldest == module ||
		    (held_bytes <= MAX_HELD_BYTES && open_count <= MAX_OPEN_MODULES))
			return;
		close_symbols(oldest);
	}
}

void module_trim(struct lookups *lookups, struct module *module)
{
	if (module->symbols)
		module->held_bytes = symbols_trim(module->symbols);
	make_room(lookups, module);
}

static struct err *load_dwarf(struct lookups *lookups, struct module *module)
{
	if (!module->uses_dwarf)
		return NULL;
	module->held_bytes += module->inflated_bytes;
	make_room(lookups, module);
	return symbols_load_dwarf(module->symbols);
}

static struct err *open_symbols(struct module *module)
{
	const struct image *image = module->image;
	struct debug_search search = { .path = image->path,
				       .root = image->root ? image->root : "",
				       .folders = getenv("WARPLINE_DEBUG_PATH") };
	if (module->downloaded) {
		search.known_file = module->downloaded->path;
		search.known_shared_file = module->downloaded->shared_path;
	}
	TRY(symbols_open(image->fd, &search, &module->symbols));

	const struct symbols_summary *summary = symbols_summary(module->symbols);
	if (image->build_id[0]
		    ? strcmp(image->build_id, summary->build_id) != 0
		    : image->modified_ns && (image->modified_ns != summary->modified_ns ||
					     image->size_bytes != summary->size_bytes))
		return err_new(ERR_MALFORMED, "it was rewritten while in use");
	module->modified_ns = summary->modified_ns;
	module->has_dwarf = summary->has_dwarf;
	module->has_debug_file = summary->debug_path;
	module->inflated_bytes = summary->inflated_bytes;
	return NULL;
}

static struct err *reopen(struct lookups *lookups, struct module *module)
{
	TRY(open_symbols(module));
	return load_dwarf(lookups, module);
}

struct err *module_open(struct lookups *lookups, struct module *module)
{
	if (module->symbols || module->state != MODULE_READY)
		return NULL;
	TRY(module_check(lookups, module, reopen(lookups, module)));
	module_trim(lookups, module);
	return NULL;
}

struct err *module_add_compiler(struct lookups *lookups, struct module *module,
				const char *compiler, size_t length)
{
	AUTO(mem_release) char *key = mem_printf("%p %.*s", (void *)module, (int)length, compiler);
	if (!key)
		return err_no_memory();
	uint32_t known = pool_count(&lookups->compilers), id;
	TRY(pool_intern(&lookups->compilers, key, strlen(key), &id));
	struct writer *writer = lookups->writer;
	if (id > known && length)
		writer_add(
			writer, TABLE_FACTS,
			&(struct fact_row){ .module = image_module(module->image, writer),
					    .key = writer_text(writer, FACT_COMPILER),
					    .text = writer_text_bytes(writer, compiler, length) });
	return NULL;
}

static struct err *write_facts(struct lookups *lookups, struct module *module)
{
	const struct symbols_summary *summary = symbols_summary(module->symbols);
	struct writer *writer = lookups->writer;
	if (summary->debug_path)
		writer_add(writer, TABLE_FACTS,
			   &(struct fact_row){ .module = image_module(module->image, writer),
					       .key = writer_text(writer, FACT_DEBUG_FILE),
					       .text = writer_text(writer, summary->debug_path) });
	/* DWARF says the same and more, for each function that is met. */
	for (const char *at = summary->comments; *at && !module->uses_dwarf;
	     at += strspn(at, "\n")) {
		size_t length = strcspn(at, "\n");
		TRY(module_add_compiler(lookups, module, at, length));
		at += length;
	}
	if (summary->dwarf_problem &&
	    !(module->dwarf_problem = arena_strdup(&lookups->arena, summary->dwarf_problem)))
		return err_no_memory();
	return NULL;
}

static size_t running_downloads(const struct lookups *lookups)
{
	size_t count = 0;
	VEC_FOR(module, &lookups->modules)
		count += (*module)->download && !download_wait((*module)->download, 0);
	return count;
}

static bool wants_download(const struct lookups *lookups, const struct module *module)
{
	if (module->has_dwarf || module->downloaded || !module->image->build_id[0] ||
	    !download_is_enabled())
		return false;
	return !lookups->is_finishing || module->download || lookups->options.is_thorough ||
	       (!lookups->is_brief && module->samples >= SAMPLES_WORTH_A_LATE_DOWNLOAD);
}

static struct err *prepare(struct lookups *lookups, struct module *module)
{
	if (module->state == MODULE_NEW) {
		TRY(open_symbols(module));
		module->state = MODULE_WAITING;
		module_trim(lookups, module);
	}
	if (wants_download(lookups, module)) {
		if (!module->download && !lookups->is_brief &&
		    (lookups->is_finishing || running_downloads(lookups) < MAX_DOWNLOADS))
			TRY(download_start(module->image->build_id, &module->download));
		if (!module->download || !(module->downloaded = download_wait(module->download, 0)))
			return NULL;
	}
	bool is_too_costly = lookups->is_brief && module->inflated_bytes > COSTLY_INFLATED_BYTES;
	if (is_too_costly && !lookups->is_finishing)
		return NULL;

	if (module->downloaded && module->downloaded->path)
		close_symbols(module);
	if (!module->symbols)
		TRY(open_symbols(module));
	module->uses_dwarf = module->has_dwarf && !is_too_costly;
	TRY(load_dwarf(lookups, module));
	module->state = MODULE_READY;
	return write_facts(lookups, module);
}

struct err *module_prepare(struct lookups *lookups, struct module *module)
{
	if (module->state != MODULE_NEW && module->state != MODULE_WAITING)
		return NULL;
	return module_check(lookups, module, prepare(lookups, module));
}

void modules_end_downloads(struct lookups *lookups)
{
	static const struct download_result too_slow = { .problem = "it took too long" };
	int64_t deadline_ns = clock_read_ns(CLOCK_MONOTONIC) + DOWNLOAD_GRACE_MS * NS_PER_MS;
	VEC_FOR(item, &lookups->modules) {
		struct module *module = *item;
		if (!module->download || module->downloaded)
			continue;
		module->downloaded = download_wait(module->download, deadline_ns);
		if (!module->downloaded) {
			module->downloaded = &too_slow;
			download_cancel(module->download);
		}
	}
}

void modules_deinit(struct lookups *lookups)
{
	/* A transfer that is still going on while the process exits could crash it. */
	int64_t deadline_ns = clock_read_ns(CLOCK_MONOTONIC) + DOWNLOAD_CANCEL_MS * NS_PER_MS;
	VEC_FOR(item, &lookups->modules) {
		struct module *module = *item;
		close_symbols(module);
		if (module->download)
			download_wait(module->download, deadline_ns);
		download_free(module->download);
		VEC_FOR(body, &module->bodies)
			vec_deinit(&(*body)->unlisted);
		vec_deinit(&module->bodies);
		vec_deinit(&module->pending);
		map_deinit(&module->addresses);
		map_deinit(&module->body_numbers);
		map_deinit(&module->listed);
	}
	vec_deinit(&lookups->modules);
	map_deinit(&lookups->modules_by_image);
	pool_deinit(&lookups->module_keys);
	pool_deinit(&lookups->compilers);
}

int64_t module_function(struct lookups *lookups, int64_t module_id,
			const struct symbols_function *function)
{
	struct writer *writer = lookups->writer;
	struct function_row row = {
		.name = writer_text(writer, function->name),
		.symbol = writer_text(writer, function->symbol),
		.module = module_id,
		.file = writer_text(writer, function->file),
		.line = function->line,
		.address = (int64_t)function->address,
		.size_bytes = (int64_t)function->size_bytes,
		.flags = (function->is_unnamed ? FUNCTION_UNNAMED : 0) |
			 (function->is_unoptimized ? FUNCTION_UNOPTIMIZED : 0),
		.compiler = writer_text(writer, function->compiler),
	};
	return writer_intern(writer, TABLE_FUNCTIONS, &row);
}
