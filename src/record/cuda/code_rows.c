#include "record/cuda/code_rows.h"

#include <sched.h>
#include <stdio.h>

#include "base/mem.h"
#include "format/gpu_metrics.h"
#include "record/cuda/code_choice.h"
#include "record/cuda/sass.h"
#include "record/symbols/source.h"
#include "symbols/demangle.h"

enum { CONTEXT_LINES = 4, MAX_TOOLS = 16 };

/* The chosen functions of one cubin. */
struct batch {
	struct chosen *first, *end;
	struct tool tool;
};

struct rows {
	struct run *run;
	struct code *code;
	struct code_choice choice;
	VEC(struct batch) batches;
	char *disassembler;
	struct image image; /* stands for the module of all device code */
	struct sources sources;
	struct err *lines_problem, *sass_problem; /* the first of each */

	/* Of the function that is being written. */
	struct cubin_lines lines;
	const struct chosen *chosen;
	int64_t module, function;
	struct map frames;  /* by offset */
	struct map inlined; /* by the address of the symbol: the function's row */
};

static void rows_release(struct rows *rows)
{
	AUTO(vec_deinit) struct bytes output = { 0 };
	VEC_FOR(batch, &rows->batches) {
		if (batch->tool.pid)
			err_free(tool_finish(&batch->tool, &output));
	}
	vec_deinit(&rows->batches);
	code_choice_deinit(&rows->choice);
	mem_free(rows->disassembler);
	sources_deinit(&rows->sources);
	err_free(rows->lines_problem);
	err_free(rows->sass_problem);
	cubin_lines_deinit(&rows->lines);
	map_deinit(&rows->frames);
	map_deinit(&rows->inlined);
}

/* Keeps an error that costs only a part of the recording, and passes on a lack of memory. */
static struct err *tolerate(struct err **problem, struct err *err)
{
	if (err_code(err) == ERR_NO_MEMORY)
		return err;
	err_keep_first(problem, err);
	return NULL;
}

static struct err *inlined_function(struct rows *rows, const struct cubin_line *row,
				    int64_t *function_out)
{
	if ((*function_out = (int64_t)map_get(&rows->inlined, (uintptr_t)row->inlined)))
		return NULL;
	struct writer *writer = rows->run->writer;
	AUTO(mem_release) char *plain = demangle(row->inlined);
	struct function_row function = {
		.name = writer_text(writer, plain	    ? plain
					    : *row->inlined ? row->inlined
							    : "[inlined]"),
		.symbol = plain ? writer_text(writer, row->inlined) : 0,
		.module = rows->module,
		.file = writer_text(writer, row->file),
		.flags = FUNCTION_GPU,
	};
	*function_out = writer_intern(writer, TABLE_FUNCTIONS, &function);
	return map_put(&rows->inlined, (uintptr_t)row->inlined, *function_out);
}

/* Writes a frame and its locations. `innermost_out` is left alone if it has none. */
static struct err *write_frame(struct rows *rows, uint32_t offset,
			       struct location_row *innermost_out)
{
	struct writer *writer = rows->run->writer;
	const struct cubin_line *chain[CUBIN_MAX_INLINE_DEPTH];
	size_t depth = cubin_lines_chain(&rows->lines, rows->chosen->place.section, offset, chain);
	struct frame_row frame = { rows->module, offset, rows->function,
				   depth ? chain[0]->line : 0 };
	int64_t id = writer_intern(writer, TABLE_FRAMES, &frame);
	for (size_t level = 0; level < depth; level++) {
		const struct cubin_line *row = chain[level];
		*innermost_out = (struct location_row){ id, (int64_t)level, rows->function,
							writer_text(writer, row->file), row->line };
		if (level)
			TRY(inlined_function(rows, row, &innermost_out->function));
		writer_add(writer, TABLE_LOCATIONS, innermost_out);
		TRY(sources_want(&rows->sources, &rows->image, row->file, row->line,
				 CONTEXT_LINES));
	}
	return map_put(&rows->frames, offset, id);
}

static struct err *write_instructions(struct rows *rows, const char *output)
{
	struct writer *writer = rows->run->writer;
	AUTO(vec_deinit) struct sass_listing listing = { 0 };
	TRY(sass_parse(output, rows->chosen->symbol, &listing));
	if (!listing.count)
		err_keep_first(&rows->sass_problem,
			       err_new(ERR_NOT_FOUND, "nvdisasm left out a function"));
	VEC_FOR(instruction, &listing) {
		struct location_row innermost = { 0 };
		TRY(write_frame(rows, instruction->offset, &innermost));
		struct instruction_row row = {
			.function = rows->function,
			.address = instruction->offset,
			.size_bytes = SASS_INSTRUCTION_BYTES,
			.mnemonic = writer_text(writer, instruction->mnemonic),
			.operands = writer_text(writer, instruction->operands),
			.flow = instruction->flow,
			.distance = instruction->distance,
			.file = innermost.file,
			.line = innermost.line,
		};
		writer_add(writer, TABLE_INSTRUCTIONS, &row);
	}
	return NULL;
}

static int compare_costs(const void *left, const void *right)
{
	return COMPARE(((const struct map_entry *)left)->key,
		       ((const struct map_entry *)right)->key);
}

static struct err *write_costs(struct rows *rows, const struct code_body *body)
{
	struct writer *writer = rows->run->writer;
	AUTO(vec_deinit) VEC(struct map_entry) costs = { 0 };
	size_t position = 0;
	for (const struct map_entry *entry; (entry = map_next(&body->costs, &position));)
		TRY(vec_push(&costs, *entry));
	vec_sort(&costs, compare_costs);
	VEC_FOR(cost, &costs) {
		uint32_t offset = cost->key >> 32;
		if (!map_get(&rows->frames, offset))
			TRY(write_frame(rows, offset, &(struct location_row){ 0 }));
		struct cost_row row = {
			.frame = (int64_t)map_get(&rows->frames, offset),
			.metric = writer_text(writer,
					      names_text(&rows->code->names, (uint32_t)cost->key)),
			.value = (int64_t)cost->value,
		};
		if (row.metric && row.value > 0)
			writer_add(writer, TABLE_COSTS, &row);
	}
	return NULL;
}

static struct err *write_function(struct rows *rows, const struct chosen *chosen,
				  const char *output)
{
	map_deinit(&rows->frames);
	map_deinit(&rows->inlined);
	rows->frames = rows->inlined = (struct map){ 0 };
	rows->chosen = chosen;
	rows->module = image_module(&rows->image, rows->run->writer);
	TRY(names_function(&rows->code->names, rows->run->writer, chosen->symbol, &rows->function));
	if (output && chosen->is_listed)
		TRY(write_instructions(rows, output));
	return chosen->body ? write_costs(rows, chosen->body) : NULL;
}

static struct err *start_batch(struct rows *rows, struct batch *batch)
{
	AUTO(vec_deinit) VEC(char) indexes = { 0 };
	for (const struct chosen *at = batch->first; at < batch->end && at->is_listed; at++) {
		char text[16];
		TRY(vec_append(&indexes, text,
			       snprintf(text, sizeof(text), "%u,", at->place.index)));
	}
	if (!indexes.count || !rows->disassembler)
		return NULL;
	indexes.items[indexes.count - 1] = '\0';
	const struct code_cubin *cubin = batch->first->cubin;
	struct cursor image =
		cursor_over(rows->choice.spool + cubin->spool_offset, cubin->size_bytes);
	return tolerate(&rows->sass_problem,
			sass_start(&batch->tool, rows->disassembler, image, indexes.items));
}

static struct err *write_batch(struct rows *rows, struct batch *batch)
{
	cubin_lines_deinit(&rows->lines);
	rows->lines = (struct cubin_lines){ 0 };
	const struct code_cubin *cubin = batch->first->cubin;
	if (cubin)
		TRY(tolerate(&rows->lines_problem,
			     cubin_lines_read(&rows->lines,
					      rows->choice.spool + cubin->spool_offset,
					      cubin->size_bytes)));
	AUTO(vec_deinit) struct bytes output = { 0 };
	if (batch->tool.pid)
		TRY(tolerate(&rows->sass_problem,
			     err_wrap(tool_finish(&batch->tool, &output),
				      "%s could not read a cubin", rows->disassembler)));
	for (const struct chosen *chosen = batch->first; chosen < batch->end; chosen++)
		TRY(write_function(rows, chosen, output.count ? (const char *)output.items : NULL));
	return NULL;
}

static void write_notes(struct rows *rows)
{
	struct writer *writer = rows->run->writer;
	int64_t process = run_process_id(rows->run, rows->code->process);
	size_t unlisted = 0, rivalled = 0;
	const char *example = NULL;
	VEC_FOR(chosen, &rows->choice.functions) {
		unlisted += chosen->cubin && !chosen->is_listed;
		rivalled += chosen->has_rivals;
		example = chosen->has_rivals ? chosen->symbol : example;
	}
	char reason[256];
	if (!rows->disassembler)
		writer_note(writer, NOTE_NOT_MEASURED, 0, GPU_SUBJECT_SASS,
			    "nvdisasm was not found", SASS_REMEDY);
	else if (rows->sass_problem)
		writer_note(writer, NOTE_NOT_MEASURED, process, GPU_SUBJECT_SASS,
			    err_message(rows->sass_problem),
			    "put an nvdisasm as new as the compiler first on the PATH");
	if (rows->disassembler && unlisted) {
		snprintf(reason, sizeof(reason),
			 "the %zu kernels that took least time were left out, to keep the file "
			 "small",
			 unlisted);
		writer_note(writer, NOTE_NOT_MEASURED, process, GPU_SUBJECT_SASS, reason, NULL);
	}
	if (rows->lines_problem)
		writer_note(writer, NOTE_NOT_MEASURED, process, "source lines inside some kernels",
			    err_message(rows->lines_problem), NULL);
	if (example) {
		AUTO(mem_release) char *plain = demangle(example);
		snprintf(reason, sizeof(reason),
			 "%.100s%s was built in several versions, and one is kept: the busiest, or "
			 "else "
			 "the last",
			 plain ? plain : example, rivalled > 1 ? ", among others," : "");
		writer_note(writer, NOTE_NOT_MEASURED, process, "the inside of some kernels",
			    reason, "give each version its own name");
	}
}

static size_t count_tools(void)
{
	cpu_set_t cpus;
	return sched_getaffinity(0, sizeof(cpus), &cpus) ? MAX_TOOLS
							 : MIN(CPU_COUNT(&cpus), MAX_TOOLS);
}

struct err *code_rows_write(struct run *run, struct code *code, bool without_source)
{
	AUTO(rows_release)
	struct rows rows = { .run = run,
			     .code = code,
			     .image = { .kind = MODULE_GPU, .path = "[GPU]", .root = "" },
			     .sources = { .is_off = without_source } };
	TRY(code_choice_make(&rows.choice, code));
	if (!rows.choice.functions.count)
		return NULL;
	rows.disassembler = sass_find_program();
	VEC_FOR(chosen, &rows.choice.functions) {
		if (chosen == rows.choice.functions.items || chosen[-1].cubin != chosen->cubin)
			TRY(vec_push(&rows.batches, (struct batch){ .first = chosen }));
		rows.batches.items[rows.batches.count - 1].end = chosen + 1;
	}
	size_t ahead = count_tools(), started = 0;
	for (size_t i = 0; i < rows.batches.count; i++) {
		while (started < rows.batches.count && started < i + ahead)
			TRY(start_batch(&rows, &rows.batches.items[started++]));
		TRY(write_batch(&rows, &rows.batches.items[i]));
		writer_flush(run->writer);
	}
	TRY(sources_write(&rows.sources, run->writer));
	write_notes(&rows);
	return NULL;
}
