#include "record/cuda/names.h"

#include "base/mem.h"
#include "format/cuda_messages.h"
#include "record/cuda/cubin.h"
#include "symbols/demangle.h"

struct name {
	uint32_t file, compiler; /* numbers of texts */
	int line;
	bool is_unoptimized;
	bool is_ambiguous; /* records name a kernel but not its cubin, and two cubins disagree */
	int64_t text, function; /* the writer's */
};

static void drop_cubin(struct bytes *image)
{
	if (image)
		vec_deinit(image);
	mem_free(image);
}

void names_deinit(struct names *names)
{
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&names->cubins, &position));)
		drop_cubin((struct bytes *)(uintptr_t)entry->value);
	map_deinit(&names->cubins);
	map_deinit(&names->by_key);
	vec_deinit(&names->names);
	pool_deinit(&names->texts);
}

/* Gives 0 for NULL, and when there is no more room. */
static struct err *intern(struct names *names, const char *text, uint32_t *number_out)
{
	size_t length = text ? strnlen(text, CUDA_MAX_SYMBOL_BYTES) : 0;
	*number_out = text ? pool_find(&names->texts, text, length) : 0;
	if (!text || *number_out || pool_memory_bytes(&names->texts) > NAMES_MAX_BYTES)
		return NULL;
	TRY(vec_resize(&names->names, pool_count(&names->texts) + 1));
	return pool_intern(&names->texts, text, length, number_out);
}

struct err *names_add(struct names *names, uint64_t key, const char *text)
{
	uint32_t number = 0;
	TRY(intern(names, text, &number));
	return map_put(&names->by_key, key, number);
}

static struct err *add_source(void *context, const struct cubin_function *function)
{
	struct names *names = context;
	struct name found = { .line = function->line, .is_unoptimized = function->is_unoptimized };
	uint32_t number = 0;
	TRY(intern(names, function->symbol, &number));
	TRY(intern(names, function->file, &found.file));
	TRY(intern(names, function->compiler, &found.compiler));
	if (!number)
		return NULL;
	struct name *known = &names->names.items[number - 1];
	found.is_ambiguous =
		known->is_ambiguous ||
		(known->file && (known->file != found.file || known->line != found.line));
	*known = found;
	return NULL;
}

struct err *names_add_cubin(struct names *names, int tid, struct cursor payload)
{
	struct cuda_cubin piece;
	cursor_read(&payload, sizeof(piece), &piece);
	size_t size_bytes = cursor_left(&payload);
	if (payload.failed || piece.size_bytes > CUDA_MAX_CUBIN_BYTES ||
	    piece.file_offset > piece.size_bytes ||
	    size_bytes > piece.size_bytes - piece.file_offset)
		return err_new(ERR_MALFORMED, "a piece of a cubin lies outside it");

	struct bytes *image = map_get_pointer(&names->cubins, tid);
	if (!image) {
		AUTO(mem_release) struct bytes *fresh = mem_alloc(1, sizeof(*fresh));
		if (!fresh)
			return err_no_memory();
		TRY(map_put_pointer(&names->cubins, tid, fresh));
		image = TAKE(fresh);
	}
	if (image->count != piece.size_bytes || !image->items) {
		/* Fresh zeroed pages cost nothing where no piece lands. */
		vec_deinit(image);
		*image = (struct bytes){ mem_alloc(piece.size_bytes, 1), piece.size_bytes,
					 piece.size_bytes };
		if (!image->items)
			return err_no_memory();
	}
	if (size_bytes) {
		cursor_read(&payload, size_bytes, image->items + piece.file_offset);
		return NULL;
	}
	map_remove(&names->cubins, tid);
	struct err *err = cubin_read(image->items, image->count, add_source, names);
	drop_cubin(image);
	return err;
}

static const char *text_of(const struct names *names, uint32_t number)
{
	return number ? pool_get(&names->texts, number) : NULL;
}

int64_t names_call(struct names *names, struct writer *writer, uint64_t key)
{
	uint32_t number = map_get(&names->by_key, key);
	if (!number)
		return writer_text(writer, "[unnamed call]");
	struct name *name = &names->names.items[number - 1];
	if (!writer_is_current(writer, name->text))
		name->text = writer_text(writer, text_of(names, number));
	return name->text;
}

static void describe_kernel(struct names *names, struct writer *writer, uint32_t number)
{
	struct name *name = &names->names.items[number - 1];
	const char *symbol = text_of(names, number);
	AUTO(mem_release) char *plain = demangle(symbol);
	name->text = writer_text(writer, plain ? plain : symbol);
	struct module_row module = { .kind = MODULE_GPU, .path = writer_text(writer, "[GPU]") };
	struct function_row function = {
		.name = name->text,
		.symbol = plain ? writer_text(writer, symbol) : 0,
		.module = writer_intern(writer, TABLE_MODULES, &module),
		.flags = FUNCTION_GPU,
	};
	if (!name->is_ambiguous) {
		function.file = writer_text(writer, text_of(names, name->file));
		function.line = name->line;
		function.flags |= name->is_unoptimized ? FUNCTION_UNOPTIMIZED : 0;
		function.compiler = writer_text(writer, text_of(names, name->compiler));
	}
	name->function = writer_intern(writer, TABLE_FUNCTIONS, &function);
}

int64_t names_kernel(struct names *names, struct writer *writer, uint64_t key,
		     int64_t *function_out)
{
	uint32_t number = map_get(&names->by_key, key);
	*function_out = 0;
	if (!number)
		return writer_text(writer, "[unnamed kernel]");
	struct name *name = &names->names.items[number - 1];
	if (!writer_is_current(writer, name->function))
		describe_kernel(names, writer, number);
	*function_out = name->function;
	return name->text;
}

const char *names_text(const struct names *names, uint64_t key)
{
	return text_of(names, map_get(&names->by_key, key));
}

struct err *names_function(struct names *names, struct writer *writer, const char *symbol,
			   int64_t *function_out)
{
	uint32_t number = 0;
	TRY(intern(names, symbol, &number));
	if (number)
		describe_kernel(names, writer, number);
	*function_out = number ? names->names.items[number - 1].function : 0;
	return NULL;
}
