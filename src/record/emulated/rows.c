/* Writes emulated kernels as format/gpu_metrics.h describes them. */
#include <stdio.h>
#include <unistd.h>

#include "base/mem.h"
#include "format/cuda_messages.h"
#include "format/gpu_metrics.h"
#include "format/keys.h"
#include "record/cuda/work.h"
#include "record/emulated/journal.h"
#include "symbols/demangle.h"

enum { CONTEXT_LINES = 4, MAX_INLINE_DEPTH = 64 };

struct place_row {
	const char *path;
	int64_t file, function, line;
	uint32_t caller;
};

/* The kernel that is being written. */
struct listing {
	struct journal_reader *reader;
	int64_t module, function, file, line;
	struct place_row *places; /* from 1 */
	uint32_t place_count;
};

void rows_begin_process(struct journal_reader *reader, struct emulated_process *process, int pid,
			const char *name)
{
	struct writer *writer = reader->writer;
	char host[256] = "";
	gethostname(host, sizeof(host) - 1);
	struct clock_row clock = { writer_text(writer, host), writer_text(writer, "monotonic") };
	struct process_row row = { .clock = writer_intern(writer, TABLE_CLOCKS, &clock),
				   .pid = pid };
	process->row = writer_intern(writer, TABLE_PROCESSES, &row);
	writer_fact(writer, process->row, FACT_NAME, name, 0);
}

void rows_describe_gpu(struct writer *writer)
{
	static const struct {
		const char *key, *text;
		int64_t number;
	} facts[] = {
		{ FACT_GPU_MODE, GPU_MODE_EMULATED, 0 },
		{ FACT_GPU "0." GPU_FACT_NAME, EMULATED_GPU_NAME, 0 },
		{ FACT_GPU "0." GPU_FACT_CAPABILITY, "9.0", EMULATED_ARCHITECTURE },
		{ FACT_GPU "0." GPU_FACT_MEMORY, NULL, EMULATED_MEMORY_BYTES },
		{ FACT_GPU "0." GPU_FACT_MULTIPROCESSORS, NULL, EMULATED_MULTIPROCESSORS },
		{ FACT_GPU "0." GPU_FACT_WARPS, NULL, EMULATED_WARPS },
		{ FACT_GPU "0." GPU_FACT_BLOCKS, NULL, EMULATED_BLOCKS },
		{ FACT_GPU "0." GPU_FACT_REGISTERS, NULL, EMULATED_REGISTERS },
		{ FACT_GPU "0." GPU_FACT_SHARED, NULL, EMULATED_SHARED_BYTES },
	};
	for (size_t i = 0; i < COUNT_OF(facts); i++)
		writer_fact(writer, 0, facts[i].key, facts[i].text, facts[i].number);
}

static struct function_row function_of(struct writer *writer, const char *symbol, int64_t module,
				       int64_t file)
{
	AUTO(mem_release) char *plain = demangle(symbol);
	return (struct function_row){ .name = writer_text(writer, plain	    ? plain
								  : *symbol ? symbol
									    : "[inlined]"),
				      .symbol = plain ? writer_text(writer, symbol) : 0,
				      .module = module,
				      .file = file,
				      .flags = FUNCTION_GPU };
}

static void read_places(struct listing *listing, const char *kernel, struct cursor *payload)
{
	struct writer *writer = listing->reader->writer;
	for (uint32_t i = 1; i <= listing->place_count; i++) {
		struct journal_location location;
		cursor_read(payload, sizeof(location), &location);
		struct place_row *place = &listing->places[i];
		place->path = cursor_text(payload);
		place->file = writer_text(writer, place->path);
		place->line = location.line;
		place->caller = location.caller < i ? location.caller : 0;
		const char *symbol = cursor_text(payload);
		if (place->caller || strcmp(symbol, kernel) != 0) {
			struct function_row row =
				function_of(writer, symbol, listing->module, place->file);
			place->function = writer_intern(writer, TABLE_FUNCTIONS, &row);
		}
	}
}

/* A function that the kernel calls is shown as if it were inlined at the kernel's first line. */
static struct err *write_frame(struct listing *listing, uint32_t address, uint32_t innermost,
			       int64_t *frame_out)
{
	struct journal_reader *reader = listing->reader;
	const struct place_row *chain[MAX_INLINE_DEPTH + 1],
		entry = { .file = listing->file, .line = listing->line };
	size_t depth = 0;
	for (uint32_t at = innermost; at; at = listing->places[at].caller) {
		depth -= depth == MAX_INLINE_DEPTH;
		chain[depth++] = &listing->places[at];
	}
	if (depth && chain[depth - 1]->function)
		chain[depth++] = &entry;
	struct frame_row frame = { listing->module, address, listing->function,
				   depth ? chain[depth - 1]->line : 0 };
	*frame_out = writer_intern(reader->writer, TABLE_FRAMES, &frame);
	for (size_t level = 0; level < depth; level++) {
		const struct place_row *place = chain[depth - 1 - level];
		writer_add(reader->writer, TABLE_LOCATIONS,
			   &(struct location_row){ *frame_out, (int64_t)level,
						   level ? place->function : listing->function,
						   place->file, place->line });
		TRY(sources_want(&reader->sources, &reader->image, place->path, place->line,
				 CONTEXT_LINES));
	}
	return NULL;
}

struct err *rows_take_kernel(struct journal_reader *reader, struct emulated_process *process,
			     struct cursor *payload)
{
	struct writer *writer = reader->writer;
	struct journal_kernel head;
	cursor_read(payload, sizeof(head), &head);
	const char *symbol = cursor_text(payload);
	if ((uint64_t)head.location_count + head.instruction_count > cursor_left(payload) ||
	    head.location > head.location_count) {
		cursor_fail(payload);
		return NULL;
	}
	AUTO(mem_release)
	struct place_row *places = mem_alloc(head.location_count + 1, sizeof(*places));
	struct emulated_kernel *kernel = arena_alloc(&reader->arena, 1, sizeof(*kernel));
	int64_t *frames = arena_alloc(&reader->arena, head.instruction_count + 1, sizeof(*frames));
	if (!places || !kernel || !frames)
		return err_no_memory();
	struct listing listing = { reader, image_module(&reader->image, writer), .places = places,
				   .place_count = head.location_count };
	read_places(&listing, symbol, payload);
	struct function_row function = function_of(writer, symbol, listing.module,
						   listing.file = places[head.location].file);
	function.line = listing.line = places[head.location].line;
	function.size_bytes = head.instruction_count;
	function.flags |= head.is_debug ? FUNCTION_UNOPTIMIZED : 0;
	listing.function = writer_intern(writer, TABLE_FUNCTIONS, &function);
	for (uint32_t i = 0; i < head.instruction_count; i++) {
		struct journal_instruction instruction;
		cursor_read(payload, sizeof(instruction), &instruction);
		uint32_t place =
			instruction.location <= head.location_count ? instruction.location : 0;
		bool has_target = instruction.flow == FLOW_BRANCH || instruction.flow == FLOW_JUMP;
		struct instruction_row row = { listing.function,
					       i,
					       1,
					       writer_text(writer, cursor_text(payload)),
					       .flow = MIN(instruction.flow, FLOW_RETURN),
					       .distance = has_target
								   ? (int64_t)instruction.target - i
								   : 0,
					       .file = places[place].file,
					       .line = places[place].line };
		row.operands = writer_text(writer, cursor_text(payload));
		writer_add(writer, TABLE_INSTRUCTIONS, &row);
		TRY(write_frame(&listing, i, place, &frames[i]));
	}
	*kernel = (struct emulated_kernel){ listing.function, function.name, frames,
					    head.instruction_count };
	return map_put_pointer(&process->kernels, head.number, kernel);
}

struct err *rows_take_counts(struct journal_reader *reader, struct emulated_process *process,
			     struct cursor *payload)
{
	enum { THREADS = 1, THREADS_OFF };
	static const char *const metrics[JOURNAL_COUNT_KINDS] = {
		GPU_COST_WARPS,	     GPU_COST_THREADS,		GPU_COST_THREADS_ON,
		GPU_COST_SECTORS,    GPU_COST_IDEAL_SECTORS,	GPU_COST_LOCAL_SECTORS,
		GPU_COST_WAVEFRONTS, GPU_COST_IDEAL_WAVEFRONTS, GPU_COST_DIVERGENT,
		GPU_COST_REPEATS,
	};
	const struct emulated_kernel *kernel =
		map_get_pointer(&process->kernels, cursor_u32(payload));
	while (kernel && cursor_left(payload)) {
		struct journal_counts row;
		cursor_read(payload, sizeof(row), &row);
		row.counts[THREADS_OFF] = row.counts[THREADS] - row.counts[THREADS_OFF];
		for (size_t i = 0;
		     row.instruction < kernel->instruction_count && i < JOURNAL_COUNT_KINDS; i++)
			if ((int64_t)row.counts[i] > 0)
				writer_add(
					reader->writer, TABLE_COSTS,
					&(struct cost_row){ kernel->frames[row.instruction],
							    writer_text(reader->writer, metrics[i]),
							    (int64_t)row.counts[i] });
	}
	return NULL;
}

static struct err *stack_row_of(struct journal_reader *reader, struct host_stack *stack)
{
	struct writer *writer = reader->writer;
	TRY(host_stack_resolve(&reader->files, stack));
	for (size_t i = stack->count; i--;) {
		const struct host_frame *frame = &stack->items[i];
		int64_t module = writer_intern(
			writer, TABLE_MODULES,
			&(struct module_row){ .kind = MODULE_ELF,
					      .path = writer_text(writer, frame->module) });
		struct function_row function = { .name = writer_text(
							 writer, *frame->function ? frame->function
										  : "[unknown]"),
						 .module = module,
						 .file = writer_text(writer, frame->file) };
		struct frame_row row = { .module = module,
					 .function =
						 writer_intern(writer, TABLE_FUNCTIONS, &function),
					 .line = frame->line };
		stack->row =
			writer_stack(writer, stack->row, writer_intern(writer, TABLE_FRAMES, &row));
	}
	return NULL;
}

static struct err *add_span(struct journal_reader *reader, const struct emulated_process *process,
			    uint32_t stream, uint32_t stack_number, struct span_row span)
{
	struct host_stack *stack = map_get_pointer(&process->stacks, stack_number);
	if (stack && !stack->row)
		TRY(stack_row_of(reader, stack));
	struct track_row track = {
		.kind = TRACK_STREAM, .process = process->row, .device = 1, .stream = stream
	};
	span.track = writer_intern(reader->writer, TABLE_TRACKS, &track);
	span.stack = stack ? stack->row : 0;
	writer_add(reader->writer, TABLE_SPANS, &span);
	return NULL;
}

struct err *rows_take_launch(struct journal_reader *reader, struct emulated_process *process,
			     struct cursor *payload)
{
	struct journal_launch launch;
	cursor_read(payload, sizeof(launch), &launch);
	const struct emulated_kernel *kernel = map_get_pointer(&process->kernels, launch.kernel);
	if (!kernel)
		return NULL;
	const struct {
		const char *key;
		uint32_t number;
	} all[] = {
		{ ATTRIBUTE_COUNTED, 1 },
		{ ATTRIBUTE_BLOCK_Z, launch.block[2] },
		{ ATTRIBUTE_BLOCK_Y, launch.block[1] },
		{ ATTRIBUTE_BLOCK_X, launch.block[0] },
		{ ATTRIBUTE_STATIC_SHARED, launch.static_shared_bytes },
		{ ATTRIBUTE_DYNAMIC_SHARED, launch.dynamic_shared_bytes },
		{ ATTRIBUTE_GRID_Z, launch.grid[2] },
		{ ATTRIBUTE_GRID_Y, launch.grid[1] },
		{ ATTRIBUTE_GRID_X, launch.grid[0] },
	};
	struct span_row span = { .kind = SPAN_KERNEL,
				 .name = kernel->name,
				 .function = kernel->function };
	if (launch.registers)
		span.attributes = writer_attribute_number(reader->writer, 0, ATTRIBUTE_REGISTERS,
							  launch.registers);
	for (size_t i = 0; i < COUNT_OF(all); i++)
		span.attributes = writer_attribute_number(reader->writer, span.attributes,
							  all[i].key, all[i].number);
	return add_span(reader, process, launch.stream, launch.stack, span);
}

static char side_letter(enum cuda_memory memory)
{
	return memory == CUDA_MEMORY_PAGEABLE || memory == CUDA_MEMORY_PINNED ? 'H' : 'D';
}

struct err *rows_take_transfer(struct journal_reader *reader, struct emulated_process *process,
			       struct cursor *payload)
{
	struct writer *writer = reader->writer;
	struct journal_transfer transfer;
	cursor_read(payload, sizeof(transfer), &transfer);
	char name[16] = "Memset";
	struct span_row span = { .kind = transfer.is_fill ? SPAN_MEMSET : SPAN_COPY,
				 .bytes = (int64_t)(transfer.bytes & INT64_MAX) };
	if (!transfer.is_fill) {
		snprintf(name, sizeof(name), "Copy %cto%c", side_letter(transfer.source),
			 side_letter(transfer.destination));
		span.attributes = writer_attribute_text(writer, 0, ATTRIBUTE_DIRECTION,
							name + strlen("Copy "));
		span.attributes = writer_attribute_text(writer, span.attributes, ATTRIBUTE_SOURCE,
							work_memory_name(transfer.source));
	}
	span.attributes =
		writer_attribute_text(writer, span.attributes,
				      transfer.is_fill ? ATTRIBUTE_MEMORY : ATTRIBUTE_DESTINATION,
				      work_memory_name(transfer.destination));
	span.name = writer_text(writer, name);
	return add_span(reader, process, transfer.stream, transfer.stack, span);
}
