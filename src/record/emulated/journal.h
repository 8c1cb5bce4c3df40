/* Reads the emulator's journal. A program with a wild pointer may have written anything to it. */
#pragma once

#include "base/cursor.h"
#include "format/emulator_journal.h"
#include "record/emulated/emulated.h"
#include "record/emulated/stacks.h"
#include "record/symbols/source.h"

/* `writer` may be NULL. It is not flushed meanwhile, so that its ids stay valid. */
MUST_USE struct err *journal_read(struct cursor journal, struct writer *writer, bool without_source,
				  struct emulated_result *result);

/* The rest is for the files of this folder. */

struct emulated_kernel {
	int64_t function, name;
	const int64_t *frames; /* by instruction */
	uint32_t instruction_count;
};

struct emulated_process {
	int64_t row;
	bool has_ended;
	struct map stacks, kernels, defects; /* by their numbers; defects give 1 + the index */
};

struct journal_reader {
	struct writer *writer;
	struct emulated_result *result;
	struct arena arena;
	struct host_files files;
	struct map processes;
	struct image image; /* stands for the module of all device code */
	struct sources sources;
};

typedef struct err *journal_taker(struct journal_reader *reader, struct emulated_process *process,
				  struct cursor *payload);
MUST_USE journal_taker rows_take_kernel, rows_take_launch, rows_take_transfer, rows_take_counts;

void rows_begin_process(struct journal_reader *reader, struct emulated_process *process, int pid,
			const char *name);
void rows_describe_gpu(struct writer *writer);
