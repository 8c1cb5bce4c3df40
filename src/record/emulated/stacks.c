#include "record/emulated/stacks.h"

#include <fcntl.h>

#include "base/io.h"
#include "base/mem.h"
#include "base/str.h"
#include "format/gpu_metrics.h"
#include "symbols/symbols.h"

static bool is_system_library(const char *path)
{
	return strncmp(path, "/usr/lib", 8) == 0 || strncmp(path, "/lib", 4) == 0;
}

static struct err *open_file(struct host_files *files, const char *path, uint32_t *number_out)
{
	TRY(pool_intern(&files->paths, path, strlen(path), number_out));
	if (*number_out <= files->symbols.count)
		return NULL;
	TRY(vec_resize(&files->symbols, *number_out));
	AUTO(fd_release) int fd = io_open(path, O_RDONLY | O_NONBLOCK);
	struct symbols **symbols = &files->symbols.items[*number_out - 1];
	AUTO(err_release)
	struct err *err =
		fd < 0 ? NULL
		       : symbols_open(
				 fd,
				 &(struct debug_search){
					 .path = pool_get(&files->paths, *number_out), .root = "" },
				 symbols);
	/* The system's lines tell the user nothing, and are slow to read. */
	if (!err && *symbols && !is_system_library(path))
		err = symbols_load_dwarf(*symbols);
	return err_code(err) == ERR_NO_MEMORY ? TAKE(err) : NULL;
}

struct err *host_stack_resolve(struct host_files *files, struct host_stack *stack)
{
	AUTO(vec_deinit) VEC(struct host_frame) frames = { 0 };
	AUTO(mem_release)
	struct symbols_chain *chain = stack->items ? NULL : mem_alloc(1, sizeof(*chain));
	if (!chain)
		return stack->items ? NULL : err_no_memory();
	while (cursor_left(&stack->frames)) {
		uint64_t address = cursor_u64(&stack->frames);
		uint32_t number;
		TRY(open_file(files, cursor_text(&stack->frames), &number));
		struct symbols *symbols = files->symbols.items[number - 1];
		chain->count = 0;
		if (symbols)
			err_free(symbols_locate(symbols, address, chain));
		const char *module = pool_get(&files->paths, number);
		if (!chain->count)
			TRY(vec_push(&frames, (struct host_frame){ "", "", module, 0 }));
		for (size_t i = chain->count; i--;) {
			const struct symbols_place *place = &chain->places[i];
			TRY(vec_push(&frames, (struct host_frame){ place->function.name,
								   place->file ? place->file : "",
								   module, place->line }));
		}
	}
	stack->count = frames.count;
	stack->items =
		arena_copy(&files->arena, frames.items, frames.count * sizeof(*frames.items));
	return stack->items ? NULL : err_no_memory();
}

static bool is_toolkit(const struct host_frame *frame)
{
	static const char *const prefixes[] = { "cudaMalloc", "cudaHostAlloc", "cudaMemcpy",
						"cudaLaunch", "__cuda",	       "nvtx",
						"thrust::",   "cub::",	       "std::" };
	return str_starts_any(frame->function, prefixes, COUNT_OF(prefixes)) ||
	       strstr(frame->function, "__device_stub") || gpu_is_system_header(frame->file) ||
	       is_system_library(frame->module);
}

/* nvcc's host function of a kernel's name only calls a stub, which has that name in its own. */
static bool is_kernel_shell(const struct host_frame *frame, const struct host_frame *callee)
{
	const char *name = frame->function;
	for (const char *at = name; *at && *at != '<'; at++)
		name = *at == ':' ? at + 1 : name;
	int length = (int)strcspn(name, "<(");
	char mangled[256], wrapper[256];
	snprintf(mangled, sizeof(mangled), "%d%.*s", length, length, name);
	snprintf(wrapper, sizeof(wrapper), "__wrapper__device_stub_%.*s", length, name);
	const char *stub = strstr(callee->function, "__device_stub__Z");
	return (stub && strstr(stub, mangled)) || strstr(callee->function, wrapper);
}

const struct host_frame *host_stack_own_frame(const struct host_stack *stack)
{
	for (size_t i = 0; i < stack->count; i++)
		if (!is_toolkit(&stack->items[i]) &&
		    !(i && is_kernel_shell(&stack->items[i], &stack->items[i - 1])))
			return &stack->items[i];
	return stack->count ? stack->items : NULL;
}

void host_files_deinit(struct host_files *files)
{
	VEC_FOR(symbols, &files->symbols)
		symbols_close(*symbols);
	vec_deinit(&files->symbols);
	pool_deinit(&files->paths);
	arena_deinit(&files->arena);
}
