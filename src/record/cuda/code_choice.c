#include "record/cuda/code_choice.h"

#include <errno.h>
#include <sys/mman.h>

#include "record/cuda/sass.h"

static struct err *add_function(struct code_choice *choice, const char *symbol,
				struct chosen **function_out)
{
	uint32_t number = 0;
	TRY(pool_intern(&choice->symbols, symbol, strlen(symbol), &number));
	TRY(vec_resize(&choice->functions, pool_count(&choice->symbols)));
	*function_out = &choice->functions.items[number - 1];
	(*function_out)->symbol = pool_get(&choice->symbols, number);
	return NULL;
}

static uint64_t weight_of(const struct code_body *body)
{
	return body ? body->weight : 0;
}

static struct err *add_names(struct code_choice *choice, struct code *code)
{
	struct chosen *function;
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&code->kernel_ns, &position));) {
		const char *symbol = names_text(&code->names, entry->key);
		if (!symbol)
			continue;
		TRY(add_function(choice, symbol, &function));
		function->gpu_ns += entry->value;
	}
	VEC_FOR(body, &code->bodies) {
		TRY(add_function(choice, code_body_symbol(code, body), &function));
		if (body->weight > weight_of(function->body))
			function->body = body;
	}
	return NULL;
}

static struct err *move_costs(struct code_body *from, struct code_body *to)
{
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&from->costs, &position));)
		TRY(map_add(&to->costs, entry->key, entry->value));
	return NULL;
}

static bool is_same_code(struct cursor a, struct cursor b)
{
	return cursor_left(&a) == cursor_left(&b) && !memcmp(a.at, b.at, cursor_left(&a));
}

/* The first pass finds the version with the most costs, and the second compares the rest with it.
 */
static struct err *visit_cubin(struct code_choice *choice, struct code *code,
			       const struct code_cubin *cubin, bool is_first_pass)
{
	AUTO(cubin_lines_deinit) struct cubin_lines lines = { 0 };
	struct err *err = cubin_lines_read_symbols(&lines, choice->spool + cubin->spool_offset,
						   cubin->size_bytes);
	if (err_code(err) == ERR_NO_MEMORY)
		return err;
	err_free(err);
	VEC_FOR(symbol, &lines.symbols) {
		uint32_t number = pool_find(&choice->symbols, symbol->name, strlen(symbol->name));
		if (!number)
			continue;
		struct chosen *function = &choice->functions.items[number - 1];
		struct code_body *body = code_find_body(code, cubin->checksum, symbol->name);
		if (is_first_pass && body == function->body) {
			function->cubin = cubin;
			function->place = *symbol;
		} else if (is_first_pass || !function->cubin || function->cubin == cubin) {
			continue;
		} else if (!is_same_code(symbol->code, function->place.code)) {
			function->has_rivals |= body || !function->body;
		} else if (body && function->body) {
			TRY(move_costs(body, function->body));
		}
	}
	return NULL;
}

/* Functions that kernels call come first: they are few, and have no time of their own. */
static int compare_times(const void *left, const void *right)
{
	const struct chosen *a = left, *b = right;
	return COMPARE(b->gpu_ns - 1, a->gpu_ns - 1);
}

static int compare_cubins(const void *left, const void *right)
{
	const struct chosen *a = left, *b = right;
	if (a->cubin != b->cubin)
		return COMPARE((uintptr_t)a->cubin, (uintptr_t)b->cubin);
	return a->is_listed != b->is_listed ? COMPARE(b->is_listed, a->is_listed)
					    : strcmp(a->symbol, b->symbol);
}

static struct err *spend_budget(struct code_choice *choice)
{
	AUTO(map_deinit) struct map cubins = { 0 };
	size_t instructions = 0;
	vec_sort(&choice->functions, compare_times);
	VEC_FOR(function, &choice->functions) {
		if (!function->cubin || instructions >= CHOICE_MAX_INSTRUCTIONS ||
		    (cubins.count >= CHOICE_MAX_CUBINS &&
		     !map_get(&cubins, function->cubin->checksum)))
			continue;
		function->is_listed = true;
		instructions += cursor_left(&function->place.code) / SASS_INSTRUCTION_BYTES;
		TRY(map_put(&cubins, function->cubin->checksum, 1));
	}
	vec_sort(&choice->functions, compare_cubins);
	return NULL;
}

struct err *code_choice_make(struct code_choice *choice, struct code *code)
{
	if (code->spool_bytes) {
		void *spool = mmap(NULL, code->spool_bytes, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_NORESERVE, code->spool_fd, 0);
		if (spool == MAP_FAILED)
			return err_os(errno, "cannot read the device code back");
		choice->spool = spool;
		choice->spool_bytes = code->spool_bytes;
	}
	TRY(add_names(choice, code));
	for (int pass = 0; pass < 2; pass++) {
		VEC_FOR(cubin, &code->cubins) {
			if (cubin->received_bytes == cubin->size_bytes)
				TRY(visit_cubin(choice, code, cubin, pass == 0));
		}
	}
	return spend_budget(choice);
}

void code_choice_deinit(struct code_choice *choice)
{
	if (choice->spool)
		munmap(choice->spool, choice->spool_bytes);
	pool_deinit(&choice->symbols);
	vec_deinit(&choice->functions);
}
