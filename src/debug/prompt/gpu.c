/* The commands about kernels, blocks, warps and lanes. */
#include "debug/gpu.h"

#include <inttypes.h>
#include <string.h>

#include "base/io.h"
#include "debug/prompt/state.h"
#include "present/sheet.h"

enum { VALUES_IN_ROW = 8, WIDEST_IN_ROW = 16 };

static void add_columns(struct sheet *sheet, const char *const *titles)
{
	for (; *titles; titles++)
		sheet_column(sheet, SHEET_TEXT, *titles);
}

#define COLUMNS(sheet, ...) add_columns((sheet), (const char *const[]){ __VA_ARGS__, NULL })

static void add_place(struct sheet *sheet, const struct gpu_thread *thread)
{
	if (thread->file)
		sheet_cell(sheet, "%s:%u", io_base_name(thread->file), thread->line);
	else
		sheet_cell(sheet, "0x%" PRIx64, thread->address);
}

static struct err *list_kernels(struct debuggee *process, const char *operands, FILE *out)
{
	(void)operands;
	AUTO(sheet_deinit) struct sheet sheet = { .out = out };
	struct gpu_kernels kernels;
	struct gpu_focus focus;
	TRY(TARGET(process->target, gpu_focus, &focus));
	TRY(TARGET(process->target, gpu_kernels, &sheet.arena, &kernels));
	if (!kernels.count) {
		fputs("No kernel is on the GPU.\n", out);
		return NULL;
	}
	COLUMNS(&sheet, "", "Kernel", "Name", "Grid", "Block", "Status");
	for (size_t i = 0; i < kernels.count; i++) {
		const struct gpu_kernel *kernel = &kernels.items[i];
		sheet_cell(&sheet, "%s", focus.is_set && focus.kernel == kernel->id ? "*" : "");
		sheet_cell(&sheet, "%" PRId64, kernel->id);
		sheet_cell(&sheet, "%s", kernel->name ?: "??");
		sheet_cell(&sheet, "%s", triple_text(kernel->grid).text);
		sheet_cell(&sheet, "%s", triple_text(kernel->block).text);
		sheet_cell(&sheet, "%s", kernel->status ?: "");
	}
	return sheet_print(&sheet, false);
}

static struct err *list_blocks(struct debuggee *process, const char *operands, FILE *out)
{
	(void)operands;
	AUTO(sheet_deinit) struct sheet sheet = { .out = out };
	struct gpu_block block;
	struct gpu_blocks blocks;
	TRY(gpu_block_read(process->target, &sheet.arena, &block));
	TRY(TARGET(process->target, gpu_blocks, &sheet.arena, &blocks));
	struct triple grid = block.kernel.grid;
	COLUMNS(&sheet, "", "From block", "To block", "Count");
	for (size_t first = 0, end; first < blocks.count; first = end) {
		bool has_focus = triple_equal(blocks.items[first], block.focus.block);
		for (end = first + 1;
		     end < blocks.count && triple_index(blocks.items[end], grid) ==
						   triple_index(blocks.items[end - 1], grid) + 1;
		     end++)
			has_focus |= triple_equal(blocks.items[end], block.focus.block);
		sheet_cell(&sheet, "%s", has_focus ? "*" : "");
		sheet_cell(&sheet, "%s", triple_text(blocks.items[first]).text);
		sheet_cell(&sheet, "%s", triple_text(blocks.items[end - 1]).text);
		sheet_cell(&sheet, "%zu", end - first);
	}
	TRY(sheet_print(&sheet, false));
	fprintf(out, "%zu of %" PRIu64 " blocks are on the GPU.\n", blocks.count,
		(uint64_t)grid.x * grid.y * grid.z);
	return NULL;
}

static unsigned lane_of(const struct gpu_block *block, struct triple thread)
{
	return triple_index(thread, block->kernel.block) % WARP_LANES;
}

/* A warp that has diverged has a row for each place. */
static struct err *list_warps(struct debuggee *process, const char *operands, FILE *out)
{
	(void)operands;
	AUTO(sheet_deinit) struct sheet sheet = { .out = out };
	struct gpu_block block;
	TRY(gpu_block_read(process->target, &sheet.arena, &block));
	const struct gpu_thread *threads = block.threads.items;
	uint64_t warp = UINT64_MAX;
	uint32_t listed = 0;
	COLUMNS(&sheet, "", "Warp", "Lanes", "First thread", "At");
	for (size_t i = 0; i < block.threads.count; i++) {
		uint32_t mask = 0;
		bool has_focus = false;
		if (warp != gpu_block_warp(&block, threads[i].thread))
			listed = 0;
		warp = gpu_block_warp(&block, threads[i].thread);
		if (listed >> lane_of(&block, threads[i].thread) & 1)
			continue;
		for (size_t k = i;
		     k < block.threads.count && gpu_block_warp(&block, threads[k].thread) == warp;
		     k++) {
			if (threads[k].address != threads[i].address)
				continue;
			mask |= 1u << lane_of(&block, threads[k].thread);
			has_focus |= triple_equal(threads[k].thread, block.focus.thread);
		}
		listed |= mask;
		sheet_cell(&sheet, "%s", has_focus ? "*" : "");
		sheet_cell(&sheet, "%" PRIu64, warp);
		sheet_cell(&sheet, "0x%08x", mask);
		sheet_cell(&sheet, "%s", triple_text(threads[i].thread).text);
		add_place(&sheet, &threads[i]);
	}
	return sheet_print(&sheet, false);
}

static struct err *list_lanes(struct debuggee *process, const char *operands, FILE *out)
{
	(void)operands;
	AUTO(sheet_deinit) struct sheet sheet = { .out = out };
	struct gpu_block block;
	TRY(gpu_block_read(process->target, &sheet.arena, &block));
	COLUMNS(&sheet, "", "Lane", "Thread", "At");
	for (size_t i = 0; i < block.threads.count; i++) {
		const struct gpu_thread *thread = &block.threads.items[i];
		if (gpu_block_warp(&block, thread->thread) !=
		    gpu_block_warp(&block, block.focus.thread))
			continue;
		sheet_cell(&sheet, "%s",
			   triple_equal(thread->thread, block.focus.thread) ? "*" : "");
		sheet_cell(&sheet, "%u", lane_of(&block, thread->thread));
		sheet_cell(&sheet, "%s", triple_text(thread->thread).text);
		add_place(&sheet, thread);
	}
	return sheet_print(&sheet, false);
}

/* From the host, or into another kernel, the focus goes to the first thread that is there. */
static struct err *enter_kernel(struct target *target, struct arena *arena, int wanted,
				struct gpu_block *block_out)
{
	struct gpu_focus focus;
	struct gpu_kernels kernels;
	TRY(TARGET(target, gpu_focus, &focus));
	TRY(TARGET(target, gpu_kernels, arena, &kernels));
	if (kernels.count && (!focus.is_set || (wanted >= 0 && wanted != focus.kernel)))
		TRY(TARGET(target, set_gpu_focus,
			   &(struct gpu_focus){ .kernel = wanted >= 0 ? wanted
								      : kernels.items[0].id }));
	return gpu_block_read(target, arena, block_out);
}

static struct err *read_coordinates(const char *text, const struct gpu_block *block,
				    struct gpu_focus *focus)
{
	struct triple size = block->kernel.block;
	while (*text) {
		const char *word = text;
		int number = 0;
		bool is_warp = prompt_take_word(&text, "warp");
		if (is_warp || prompt_take_word(&text, "lane")) {
			uint64_t index = triple_index(focus->thread, size);
			text = prompt_take_number(&text, &number) &&
					       (is_warp || number < WARP_LANES)
				       ? text
				       : NULL;
			index = is_warp ? (uint64_t)number * WARP_LANES + index % WARP_LANES
					: index - index % WARP_LANES + (uint64_t)number;
			focus->thread = triple_at(index, size);
		} else if (prompt_take_word(&text, "block"))
			text = triple_parse(text, &focus->block);
		else
			text = prompt_take_word(&text, "thread")
				       ? triple_parse(text, &focus->thread)
				       : NULL;
		if (!text)
			return err_new(ERR_USAGE,
				       "cannot read '%s'; try `cuda block 1,2 thread 3,4`", word);
		text += strspn(text, " ");
	}
	return NULL;
}

static struct err *move_focus(struct target *target, const char *operands, struct arena *arena)
{
	struct gpu_block block;
	int kernel = -1;
	if (prompt_take_word(&operands, "kernel") && !prompt_take_number(&operands, &kernel))
		return err_new(ERR_USAGE,
			       "a kernel is named by its number; see `info cuda kernels`");
	TRY(enter_kernel(target, arena, kernel, &block));
	struct gpu_focus focus = block.focus;
	TRY(read_coordinates(operands, &block, &focus));
	return err_wrap(TARGET(target, set_gpu_focus, &focus),
			"cannot move to thread %s of block %s, which may have ended or not begun",
			triple_text(focus.thread).text, triple_text(focus.block).text);
}

static struct err *focus_on(struct debuggee *process, const char *operands, FILE *out)
{
	AUTO(arena_deinit) struct arena arena = { 0 };
	struct gpu_focus focus;
	struct debug_frame frame;
	if (strpbrk(operands, "0123456789"))
		TRY(move_focus(process->target, operands, &arena));
	TRY(TARGET(process->target, gpu_focus, &focus));
	if (!focus.is_set) {
		fputs("The focus is on the host.\n", out);
		return NULL;
	}
	prompt_put_focus(out, &focus);
	TRY(TARGET(process->target, selected_frame, &arena, &frame));
	prompt_put_source(out, &frame);
	return NULL;
}

static bool is_in(const struct debug_frame *frame, const char *function)
{
	return strcmp(frame->function ?: "", function ?: "") == 0;
}

/* A thread that has diverged may be in the selected function at another depth, or not at all. */
static struct err *value_in(struct target *target, const struct gpu_focus *focus,
			    const struct debug_frame *like, const char *expression,
			    struct arena *arena, const char **text_out)
{
	struct debug_frames frames;
	struct debug_value value;
	TRY(TARGET(target, set_gpu_focus, focus));
	TRY(TARGET(target, frames, 0, like->level + 64, arena, &frames));
	size_t level = like->level;
	if (level >= frames.count || !is_in(&frames.items[level], like->function))
		for (level = 0;
		     level < frames.count && !is_in(&frames.items[level], like->function);)
			level++;
	if (level && level < frames.count)
		TRY(TARGET(target, select_frame, (unsigned)level));
	AUTO(err_release)
	struct err *err =
		level < frames.count ? TARGET(target, evaluate, expression, arena, &value) : NULL;
	*text_out = level == frames.count || err ? "?" : value.text;
	return err_code(err) == ERR_NOT_FOUND ? NULL : TAKE(err);
}

static struct err *print_values(struct sheet *sheet, const struct gpu_block *block, uint64_t first,
				const char **texts, size_t count)
{
	struct triple size = block->kernel.block;
	size_t columns = size.x > 1 && size.x < VALUES_IN_ROW ? size.x : VALUES_IN_ROW;
	for (size_t i = 0; i < count; i++)
		if (texts[i] && strlen(texts[i]) > WIDEST_IN_ROW)
			columns = 1;
	sheet_column(sheet, SHEET_TEXT, "Thread");
	for (size_t i = 0; i < columns; i++)
		sheet_column(sheet, SHEET_NUMBER,
			     columns > 1 ? arena_printf(&sheet->arena, "+%zu", i) ?: "" : "Value");
	for (size_t row = 0; row < count; row += columns) {
		uint64_t index = first + row;

		sheet_cell(sheet, "%s", triple_text(triple_at(index, size)).text);
		for (size_t i = row; i < row + columns; i++)
			sheet_cell(sheet, "%s", i < count ? texts[i] ?: "-" : "");
	}
	return sheet_print(sheet, false);
}

static struct err *tabulate(struct target *target, bool is_warp, const char *expression, FILE *out)
{
	AUTO(sheet_deinit) struct sheet sheet = { .out = out };
	struct gpu_block block;
	struct debug_frame frame;
	struct debug_value value;
	TRY(gpu_block_read(target, &sheet.arena, &block));
	TRY(TARGET(target, selected_frame, &sheet.arena, &frame));
	TRY(TARGET(target, evaluate, expression, &sheet.arena, &value));
	struct triple size = block.kernel.block;
	uint64_t first = is_warp ? gpu_block_warp(&block, block.focus.thread) * WARP_LANES : 0;
	size_t count = MIN((uint64_t)size.x * size.y * size.z - first, is_warp ? WARP_LANES : 1024);
	const char **texts = arena_alloc(&sheet.arena, count + 1, sizeof(*texts));
	struct err *err = NULL;
	if (!texts)
		return err_no_memory();
	for (size_t i = 0; !err && i < block.threads.count; i++) {
		struct gpu_focus focus = block.focus;
		focus.thread = block.threads.items[i].thread;
		uint64_t place = triple_index(focus.thread, size) - first;
		if (place < count)
			err = value_in(target, &focus, &frame, expression, &sheet.arena,
				       &texts[place]);
	}
	err_keep_first(&err, TARGET(target, set_gpu_focus, &block.focus));
	err_keep_first(&err, TARGET(target, select_frame, frame.level));
	return err ?: print_values(&sheet, &block, first, texts, count);
}

static struct err *across_warp(struct debuggee *process, const char *expression, FILE *out)
{
	return tabulate(process->target, true, expression, out);
}

static struct err *across_block(struct debuggee *process, const char *expression, FILE *out)
{
	return tabulate(process->target, false, expression, out);
}

const struct prompt_command prompt_gpu_commands[] = {
	{ "info cuda kernels", "i cuda k", NULL, "the kernels on the GPU",
	  .run_each = list_kernels },
	{ "info cuda blocks", "i cuda bl", NULL, "the blocks of the kernel in focus that are on it",
	  .run_each = list_blocks },
	{ "info cuda warps", "i cuda w", NULL, "the warps of the block in focus, and where each is",
	  .run_each = list_warps },
	{ "info cuda threads", "i cuda t", NULL, "the same", .run_each = list_warps },
	{ "info cuda lanes", "i cuda lan", NULL, "the lanes of the warp in focus",
	  .run_each = list_lanes },
	{ "cuda", NULL, "[kernel N] [block X,Y,Z] [thread X,Y,Z] [warp N] [lane N]",
	  "show or move the focus", .run_each = focus_on },
	{ "across warp", "ac w", "EXPRESSION",
	  "its value in each lane; - has ended, ? is out of scope", .run_each = across_warp },
	{ "across block", "ac b", "EXPRESSION", "the same for the block",
	  .run_each = across_block },
	{ 0 },
};
