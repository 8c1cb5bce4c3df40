#include "convert/named.h"

#include <string.h>

#include "base/mem.h"
#include "symbols/demangle.h"

enum { MAX_REMEMBERED_BYTES = 16 << 20 };

const char *named_without_signature(const char *name, size_t length, size_t *length_out)
{
	static const char *const endings[] = { " [clone .kd]", " const" };
	size_t end = *length_out = length;
	for (size_t i = 0; i < COUNT_OF(endings); i++) {
		size_t size = strlen(endings[i]);
		if (end > size && memcmp(name + end - size, endings[i], size) == 0)
			end -= size;
	}
	if (!end || name[end - 1] != ')')
		return name;
	for (int depth = 0; end && (depth += (name[end - 1] == ')') - (name[end - 1] == '('));)
		end--;
	if (end-- <= 1)
		return name;
	/* An operator's name may hold blanks, and brackets without a partner. */
	const char *word = memmem(name, end, "operator", strlen("operator"));
	size_t start = end;
	if (word && strchr(" <>-", word[strlen("operator")]))
		start = word - name;
	for (int depth = 0; start && (depth || name[start - 1] != ' '); start--) {
		char letter = name[start - 1];
		depth += (letter == '>' || letter == ')') - (letter == '<' || letter == '(');
	}
	if (start == end)
		return name;
	*length_out = end - start;
	return name + start;
}

int64_t named_text(struct writer *writer, const char *name, enum name_form form)
{
	AUTO(mem_release) char *plain = form != NAME_AS_GIVEN ? demangle(name) : NULL;
	if (plain || form != NAME_SIGNATURE)
		return writer_text(writer, plain ? plain : name);
	size_t length = 0;
	name = named_without_signature(name, strlen(name), &length);
	return writer_text_bytes(writer, name, length);
}

static int64_t write_frame(struct writer *writer, const struct code_name *code)
{
	struct frame_row frame = { 0 };
	struct module_row module = {
		.kind = code->is_in_kernel ? MODULE_KERNEL : MODULE_UNREAD,
		.path = writer_text(writer, code->is_in_kernel ? MARKER_KERNEL : code->module),
	};
	frame.module = module.path ? writer_intern(writer, TABLE_MODULES, &module) : 0;
	if (code->name && *code->name) {
		struct function_row function = { .module = frame.module };
		function.name = named_text(writer, code->name, code->form);
		function.file = writer_text(writer, code->file);
		frame.function = writer_intern(writer, TABLE_FUNCTIONS, &function);
		frame.line = code->line;
	}
	return writer_intern(writer, TABLE_FRAMES, &frame);
}

struct err *named_push(struct named *names, const struct code_name *code, int64_t *stack)
{
	const int64_t numbers[] = { code->line, 2 * code->form + code->is_in_kernel };
	const char *texts[] = { code->name, code->module, code->file };
	names->key.count = 0;
	TRY(vec_append(&names->key, numbers, sizeof(numbers)));
	for (size_t i = 0; i < COUNT_OF(texts); i++) {
		if (texts[i])
			TRY(vec_append(&names->key, texts[i],
				       strnlen(texts[i], WRITER_MAX_TEXT_BYTES)));
		TRY(vec_push(&names->key, 0));
	}
	if (pool_memory_bytes(&names->keys) > MAX_REMEMBERED_BYTES) {
		pool_deinit(&names->keys);
		names->frames.count = 0;
	}
	uint32_t number = 0;
	TRY(pool_intern(&names->keys, names->key.items, names->key.count, &number));
	if (number >= names->frames.count)
		TRY(vec_resize(&names->frames, (size_t)number + 1));
	int64_t *frame = &names->frames.items[number];
	if (!writer_is_current(names->writer, *frame))
		*frame = write_frame(names->writer, code);
	*stack = writer_stack(names->writer, *stack, *frame);
	return NULL;
}

void named_deinit(struct named *names)
{
	pool_deinit(&names->keys);
	vec_deinit(&names->frames);
	vec_deinit(&names->key);
}

enum span_kind named_kind_of_call(const char *name)
{
	static const struct {
		const char *part;
		enum span_kind kind;
	} kinds[] = {
		{ "HostFunc", SPAN_CALL },
		{ "Launch", SPAN_LAUNCH },
		{ "Graph", SPAN_CALL },
		{ "Memcpy", SPAN_TRANSFER },
		{ "Memset", SPAN_TRANSFER },
		{ "MemPrefetch", SPAN_TRANSFER },
		{ "Synchronize", SPAN_SYNC },
		{ "Malloc", SPAN_ALLOCATION },
		{ "Alloc", SPAN_ALLOCATION },
		{ "Free", SPAN_ALLOCATION },
		{ "HostRegister", SPAN_ALLOCATION },
		{ "HostUnregister", SPAN_ALLOCATION },
	};
	for (size_t i = 0; i < COUNT_OF(kinds); i++)
		if (strstr(name, kinds[i].part))
			return kinds[i].kind;
	return SPAN_CALL;
}
