/* Runs the first kernel of a PTX text, which takes the address of RIG_WORDS zeroed words. */
#pragma once

#include "emulate/check/checker.h"
#include "support/test.h"

enum { RIG_WORDS = 4096 };

/* `out` is the words, `own` the address of the thread's, and `t` its number in the block. */
#define KERNEL(body)                                                                               \
	".visible .entry k(.param .u64 words) {\n"                                                 \
	".reg .b64 out, own, %rd<8>; .reg .b32 t, %r<16>; .reg .pred %p<8>;\n"                     \
	"ld.param.u64 out, [words]; mov.u32 t, %tid.x; mad.wide.u32 own, t, 4, out;\n" body        \
	"\n}\n"
#define MODULE(text) ".version 8.5\n.target sm_90\n.address_size 64\n" text

struct rig {
	struct machine machine;
	struct checker *checker;
	struct ptx_module *module;
	struct program *program;
	struct allocation *buffer;
	uint32_t *words;
	unsigned faults; /* a bit for each kind that was seen */
	struct fault last;
};

/* Set what else is wanted in the zeroed `machine` first. */
void rig_init(struct rig *rig, bool checks);
MUST_USE struct err *rig_load(struct rig *rig, const char *text);
void rig_run(struct rig *rig, uint32_t blocks, uint32_t threads);
void rig_deinit(struct rig *rig);

/* Summed over the instructions with this opcode. */
uint64_t rig_count(const struct rig *rig, const char *opcode, enum count count);
