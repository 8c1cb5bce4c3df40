/* cuda-gdb's lists of kernels, blocks and threads, and its focus. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "debug/gdb/gdb.h"

static struct triple triple_of(const json_t *tuple, const char *key)
{
	struct triple triple = { 0 };
	triple_parse(mi_text(tuple, key) ?: "", &triple);
	return triple;
}

struct gpu_focus gdb_focus_of(const json_t *results)
{
	const json_t *focus = json_object_get(results, "CudaFocus");
	return (struct gpu_focus){ .is_set = focus != NULL,
				   .kernel = (int64_t)mi_number(focus, "kernel"),
				   .block = triple_of(focus, "blockIdx"),
				   .thread = triple_of(focus, "threadIdx") };
}

struct err *gdb_gpu_focus(struct target *target, struct gpu_focus *focus_out)
{
	AUTO(mi_release) json_t *result = NULL;
	if (gdb_of(target)->is_cuda)
		TRY(channel_ask(gdb_channel(target), &result,
				"-cuda-focus-query kernel block thread"));
	*focus_out = gdb_focus_of(result);
	return NULL;
}

struct err *gdb_set_gpu_focus(struct target *target, const struct gpu_focus *focus)
{
	const struct triple *block = &focus->block, *thread = &focus->thread;
	if (!gdb_of(target)->is_cuda)
		return err_new(ERR_NOT_FOUND, "no kernel is on the GPU");
	if (!focus->is_set)
		return channel_ask(gdb_channel(target), NULL, "-cuda-focus-switch kernel %" PRId64,
				   focus->kernel);
	return channel_ask(gdb_channel(target), NULL,
			   "-cuda-focus-switch kernel %" PRId64 " block %u,%u,%u thread %u,%u,%u",
			   focus->kernel, block->x, block->y, block->z, thread->x, thread->y,
			   thread->z);
}

/* An answer holds one table, whose name depends on settings. */
static const json_t *rows_of(json_t *result)
{
	return json_object_get(json_object_iter_value(json_object_iter(result)), "body");
}

struct err *gdb_gpu_kernels(struct target *target, struct arena *arena,
			    struct gpu_kernels *kernels_out)
{
	AUTO(mi_release) json_t *result = NULL;
	if (gdb_of(target)->is_cuda)
		TRY(channel_ask(gdb_channel(target), &result, "-cuda-info-kernels"));
	const json_t *rows = rows_of(result);
	TRY(LIST_ALLOC(arena, kernels_out, json_array_size(rows)));
	for (size_t i = 0; i < json_array_size(rows); i++) {
		const json_t *row = json_array_get(rows, i);
		const char *call = mi_text(row, "invocation") ?: "";
		const char *end = strstr(call, "(,args=") ?: strrchr(call, '(') ?: strchr(call, 0);
		kernels_out->items[kernels_out->count++] = (struct gpu_kernel){
			.id = (int64_t)mi_number(row, "kernel"),
			.name = arena_copy(arena, call, (size_t)(end - call)),
			.status = gdb_text(arena, row, "status"),
			.grid = triple_of(row, "gridDim"),
			.block = triple_of(row, "blockDim"),
		};
	}
	return NULL;
}

struct err *gdb_gpu_blocks(struct target *target, struct arena *arena,
			   struct gpu_blocks *blocks_out)
{
	AUTO(mi_release) json_t *result = NULL;
	struct gpu_focus focus;
	TRY(gdb_gpu_focus(target, &focus));
	if (focus.is_set)
		TRY(channel_ask(gdb_channel(target), &result, "-cuda-info-blocks kernel %" PRId64,
				focus.kernel));
	const json_t *rows = rows_of(result);
	TRY(LIST_ALLOC(arena, blocks_out, json_array_size(rows)));
	for (size_t i = 0; i < json_array_size(rows); i++)
		blocks_out->items[blocks_out->count++] =
			triple_of(json_array_get(rows, i), "blockIdx");
	return NULL;
}

struct err *gdb_gpu_threads(struct target *target, struct arena *arena,
			    struct gpu_threads *threads_out)
{
	AUTO(mi_release) json_t *result = NULL;
	struct gpu_focus focus;
	TRY(gdb_gpu_focus(target, &focus));
	if (focus.is_set)
		TRY(channel_ask(gdb_channel(target), &result,
				"-cuda-info-threads kernel %" PRId64 " block (%u,%u,%u)",
				focus.kernel, focus.block.x, focus.block.y, focus.block.z));
	const json_t *rows = rows_of(result);
	TRY(LIST_ALLOC(arena, threads_out, json_array_size(rows)));
	for (size_t i = 0; i < json_array_size(rows); i++) {
		const json_t *row = json_array_get(rows, i);
		unsigned line = (unsigned)mi_number(row, "line");
		threads_out->items[threads_out->count++] = (struct gpu_thread){
			.thread = triple_of(row, "threadIdx"),
			.address = mi_number(row, "virtual_pc"),
			.file = line ? gdb_text(arena, row, "filename") : NULL,
			.line = line,
		};
	}
	return NULL;
}
