#include "analysis/gpu/counts.h"

#include <stdlib.h>
#include <string.h>

static const struct {
	enum gpu_kind kind;
	enum gpu_access access;
	const char *prefix, *words;
} sorts[COUNTS_SORTS] = {
	{ GPU_KIND_GLOBAL, GPU_ACCESS_LOAD, "gld", "global loads" },
	{ GPU_KIND_GLOBAL, GPU_ACCESS_STORE, "gst", "global stores" },
	{ GPU_KIND_GLOBAL, GPU_ACCESS_ATOMIC, "global_atom", "global atomics" },
	{ GPU_KIND_GLOBAL, GPU_ACCESS_COPY, "async_copy", "copies to shared" },
	{ GPU_KIND_SHARED, GPU_ACCESS_LOAD, "shared_ld", "shared loads" },
	{ GPU_KIND_SHARED, GPU_ACCESS_STORE, "shared_st", "shared stores" },
	{ GPU_KIND_SHARED, GPU_ACCESS_ATOMIC, "shared_atom", "shared atomics" },
	{ GPU_KIND_LOCAL, GPU_ACCESS_LOAD, "local_ld", "local loads" },
	{ GPU_KIND_LOCAL, GPU_ACCESS_STORE, "local_st", "local stores" },
	{ GPU_KIND_GENERIC, GPU_ACCESS_LOAD, "generic_ld", "loads from several spaces" },
	{ GPU_KIND_GENERIC, GPU_ACCESS_STORE, "generic_st", "stores to several spaces" },
};

static const char *const kind_words[GPU_KIND_COUNT] = {
	[GPU_KIND_OTHER] = "other",
	[GPU_KIND_PADDING] = "no operation",
	[GPU_KIND_INTEGER] = "integer",
	[GPU_KIND_HALF] = "FP16",
	[GPU_KIND_FLOAT] = "FP32",
	[GPU_KIND_DOUBLE] = "FP64",
	[GPU_KIND_TENSOR] = "tensor",
	[GPU_KIND_SPECIAL] = "special function",
	[GPU_KIND_CONVERSION] = "conversion",
	[GPU_KIND_MOVE] = "move",
	[GPU_KIND_CONTROL] = "control",
	[GPU_KIND_COOPERATION] = "barrier or shuffle",
	[GPU_KIND_GLOBAL] = "global memory",
	[GPU_KIND_SHARED] = "shared memory",
	[GPU_KIND_LOCAL] = "local memory",
	[GPU_KIND_GENERIC] = "generic memory",
	[GPU_KIND_CONSTANT] = "constant memory",
	[GPU_KIND_TEXTURE] = "texture",
};

static int compare_mix(const void *left, const void *right)
{
	const struct mix_entry *a = left, *b = right;
	if (a->executed != b->executed)
		return COMPARE(b->executed, a->executed);
	return a->instructions != b->instructions ? COMPARE(b->instructions, a->instructions)
						  : strcmp(a->words, b->words);
}

static void count_access(struct gpu_counts *counts, const struct gpu_instruction *instruction)
{
	const struct gpu_op *op = &instruction->op;
	for (size_t sort = 0; sort < COUNTS_SORTS; sort++)
		for (size_t width = 0; width < COUNTS_WIDTHS; width++)
			if (op->kind == sorts[sort].kind && op->access == sorts[sort].access &&
			    op->bits == counts_bits(width))
				counts->accesses[sort].threads[width] +=
					instruction->cost.counts[COUNT_THREADS_ON];
}

struct gpu_counts gpu_counts_of(const struct gpu_code *code)
{
	struct gpu_counts counts = { 0 };
	for (size_t sort = 0; sort < COUNTS_SORTS; sort++)
		counts.accesses[sort] =
			(struct access_counts){ sorts[sort].prefix, sorts[sort].words, { 0 } };
	for (enum gpu_kind kind = 0; kind < GPU_KIND_COUNT; kind++)
		counts.mix[kind].words = kind_words[kind];
	VEC_FOR(instruction, &code->instructions) {
		int64_t executed = instruction->cost.counts[COUNT_WARPS];
		if (!*instruction->mnemonic ||
		    (instruction->op.kind == GPU_KIND_PADDING && !executed))
			continue;
		counts.mix[instruction->op.kind].instructions++;
		counts.mix[instruction->op.kind].executed += executed;
		if (instruction->op.access)
			count_access(&counts, instruction);
	}
	qsort(counts.mix, GPU_KIND_COUNT, sizeof(counts.mix[0]), compare_mix);
	return counts;
}
