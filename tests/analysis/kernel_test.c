/* The analyses of a GPU kernel, on short listings with made-up costs. */
#include <locale.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "analysis/gpu/sass.h"
#include "base/mem.h"
#include "format/keys.h"
#include "format/writer.h"
#include "present/kernel_json.h"
#include "present/kernel_listing.h"
#include "present/kernel_page.h"
#include "support/test.h"

/* Counts down to the one allocation that fails; below 0, none does. */
static long until_failure = -1;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void *__real_mem_alloc(size_t count, size_t size);
void *__real_mem_resize(void *block, size_t count, size_t size);

void *__wrap_mem_alloc(size_t count, size_t size)
{
	return until_failure >= 0 && until_failure-- == 0 ? NULL : __real_mem_alloc(count, size);
}

void *__wrap_mem_resize(void *block, size_t count, size_t size)
{
	return until_failure >= 0 && until_failure-- == 0 ? NULL
							  : __real_mem_resize(block, count, size);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* Instruction N is at 16 times N, on line N + 1. A listing ends with an empty one. */
struct line {
	const char *mnemonic, *operands;
	const char *metric;
	int64_t value;
};

#define WAITS GPU_COST_STALL "long_scoreboard"

static void write_line(struct writer *writer, struct frame_row frame, const struct line *line)
{
	struct instruction_row row = { .function = frame.function,
				       .address = frame.address,
				       .size_bytes = 16,
				       .mnemonic = writer_text(writer, line->mnemonic),
				       .operands = writer_text(writer, line->operands) };
	if (strstr(line->mnemonic, "BRA")) {
		row.flow = line->mnemonic[0] == '@' ? FLOW_BRANCH : FLOW_JUMP;
		row.distance = strtol(line->operands, NULL, 16) % 4096 - row.address;
	} else if (strstr(line->mnemonic, "EXIT")) {
		row.flow = FLOW_RETURN;
	}
	writer_add(writer, TABLE_INSTRUCTIONS, &row);
	struct cost_row cost = { writer_intern(writer, TABLE_FRAMES, &frame),
				 writer_text(writer, line->metric), line->value };
	writer_add(writer, TABLE_COSTS, &cost);
}

/* Two launches of 100 µs, and one whose replay took far longer than the 90 µs that it measured. */
static void write_launches(struct writer *writer, int64_t name, int64_t function)
{
	static const char *const ones[] = { ATTRIBUTE_GRID_Y, ATTRIBUTE_GRID_Z, ATTRIBUTE_BLOCK_Y,
					    ATTRIBUTE_BLOCK_Z };
	struct process_row process = { .pid = 1 };
	struct track_row track = { .kind = TRACK_STREAM,
				   .process = writer_intern(writer, TABLE_PROCESSES, &process),
				   .device = 1 };
	struct span_row span = { .track = writer_intern(writer, TABLE_TRACKS, &track),
				 .duration_ns = 100000,
				 .kind = SPAN_KERNEL,
				 .name = name,
				 .function = function };
	for (size_t i = 0; i < COUNT_OF(ones); i++)
		span.attributes = writer_attribute_number(writer, span.attributes, ones[i], 1);
	span.attributes = writer_attribute_number(writer, span.attributes, ATTRIBUTE_GRID_X, 1000);
	span.attributes = writer_attribute_number(writer, span.attributes, ATTRIBUTE_BLOCK_X, 256);
	for (; span.time_ns < 2 * span.duration_ns; span.time_ns += span.duration_ns)
		writer_add(writer, TABLE_SPANS, &span);
	span.duration_ns = 50000000;
	span.attributes = writer_attribute_number(writer, span.attributes, ATTRIBUTE_REPLAYED, 5);
	span.attributes = writer_attribute_number(writer, span.attributes,
						  gpu_counter_name(GPU_DURATION), 90000);
	writer_add(writer, TABLE_SPANS, &span);
}

static struct model *open_listing(const struct line *lines)
{
	int fd = memfd_create("recording", 0);
	struct sink *sink = NULL;
	struct writer *writer = NULL;
	assert_ok(sink_open(dup(fd), "recording", &sink));
	assert_ok(writer_new(sink, &writer));
	struct module_row module = { .kind = MODULE_GPU };
	struct function_row function = { .name = writer_text(writer, "work"),
					 .module = writer_intern(writer, TABLE_MODULES, &module),
					 .file = writer_text(writer, "work.cu"),
					 .flags = FUNCTION_GPU };
	int64_t id = writer_intern(writer, TABLE_FUNCTIONS, &function);
	for (int64_t i = 0; lines[i].mnemonic; i++)
		write_line(writer, (struct frame_row){ function.module, 16 * i, id, i + 1 },
			   &lines[i]);
	write_launches(writer, function.name, id);
	writer_note(writer, NOTE_NOT_MEASURED, 0, GPU_SUBJECT_STALLS, "denied", "ask");
	writer_free(writer);
	assert_ok(sink_close(sink));

	static char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	struct model *model = NULL;
	assert_ok(model_open(path, &(struct model_options){ 0 }, &model));
	close(fd);
	return model;
}

struct subject {
	struct model *model;
	struct gpu_launches launches;
	struct gpu_profile profile;
};

static void subject_deinit(struct subject *subject)
{
	gpu_profile_deinit(&subject->profile);
	gpu_launches_deinit(&subject->launches);
	model_close(subject->model);
}

static struct err *subject_load(struct subject *subject)
{
	const struct gpu_kernel *kernel = NULL;
	TRY(gpu_launches_sum(subject->model, &subject->launches));
	TRY(gpu_launches_find(subject->model, &subject->launches, "work", &kernel));
	return gpu_profile_load(subject->model, kernel, &subject->profile);
}

static struct err *subject_print(struct subject *subject, FILE *out)
{
	AUTO(listing_deinit) struct listing source = { 0 };
	TRY(subject_load(subject));
	TRY(kernel_page_print(out, &subject->profile, true));
	TRY(json_put(out, kernel_json_of(&subject->profile)));
	TRY(kernel_listing_load(subject->model, &subject->profile, &source));
	TRY(kernel_listing_print(out, &subject->profile, &source, false));
	return json_put(out, kernel_listing_json(&subject->profile, &source));
}

static void decodes_spaces_widths_and_registers(void **state)
{
	static const struct {
		const char *mnemonic, *operands;
		enum gpu_kind kind;
		unsigned bits, result, results;
		int64_t offset;
	} cases[] = {
		{ "LDG.E", "R2, desc[UR4][R6.64+0xc]", GPU_KIND_GLOBAL, 32, 2, 1, 12 },
		{ "@!P0 LDG.E.128.CONSTANT", "R4, [R2.64+-0x10]", GPU_KIND_GLOBAL, 128, 4, 4, -16 },
		{ "LDG.E.LTC128B", "R4, desc[UR4][R2.64]", GPU_KIND_GLOBAL, 32, 4, 1, 0 },
		{ "STG.E.U8", "desc[UR4][R4.64], R7", GPU_KIND_GLOBAL, 8, 0, 0, 0 },
		{ "LDS.U16", "R1, [R2.X4+UR5+0x20]", GPU_KIND_SHARED, 16, 1, 1, 32 },
		{ "LDSM.16.M88.4", "R8, [R3]", GPU_KIND_SHARED, 128, 8, 4, 0 },
		{ "LDL.LU.64", "R8, [R1+0x8]", GPU_KIND_LOCAL, 64, 8, 2, 8 },
		{ "ST.E", "desc[UR4][R2.64], R0", GPU_KIND_GENERIC, 32, 0, 0, 0 },
		{ "ATOMG.E.ADD.F64.RN.STRONG.GPU", "PT, R2, desc[UR4][R4.64], R6", GPU_KIND_GLOBAL,
		  64, 2, 2, 0 },
		{ "DFMA", "R2, R4, R6, 0.5", GPU_KIND_DOUBLE, 0, 2, 2, 0 },
		{ "F2F.F32.F64", "R9, R2", GPU_KIND_CONVERSION, 0, 9, 1, 0 },
		{ "ISETP.GE.AND", "P0, PT, R4, UR9, PT", GPU_KIND_INTEGER, 0, 0, 0, 0 },
		{ "IMAD.MOV.U32", "R1, RZ, RZ, c[0x0][0x28]", GPU_KIND_MOVE, 0, 1, 1, 0 },
		{ "HFMA2.MMA", "R24, -RZ, RZ, 0, 0", GPU_KIND_MOVE, 0, 24, 1, 0 },
		{ "LDGX", "", GPU_KIND_OTHER, 0, 0, 0, 0 },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct gpu_op op = sass_decode(cases[i].mnemonic, cases[i].operands);
		if (op.kind != cases[i].kind || op.bits != cases[i].bits ||
		    op.result.first != cases[i].result || op.result.count != cases[i].results ||
		    op.offset != cases[i].offset)
			fail_msg("%s %s", cases[i].mnemonic, cases[i].operands);
	}
}

static const struct line prefetching_loop[] = {
	{ .mnemonic = "LDG.E.64", "R4, desc[UR4][R2.64]" },
	{ .mnemonic = "LDG.E", "R6, desc[UR4][R2.64+0x100]" },
	{ "FADD", "R0, R0, R5", WAITS, 100 }, /* past a nearer load, for half of a pair */
	{ "FADD", "R0, R0, R9", WAITS, 200 }, /* for the last round's load */
	{ .mnemonic = "LDG.E", "R9, desc[UR4][R2.64+0x200]" },
	{ "FADD", "R0, R6, R5", WAITS, 300 },
	{ "FADD", "R0, R0, R6", WAITS, 400 }, /* R6 has arrived */
	{ .mnemonic = "@P0 BRA", "0x30" },
	{ .mnemonic = "EXIT", "" },
	{ 0 },
};

static void waits_lead_back_to_their_loads(void **state)
{
	AUTO(subject_deinit) struct subject subject = { .model = open_listing(prefetching_loop) };
	assert_ok(subject_load(&subject));
	const struct gpu_instruction *code = subject.profile.code.instructions.items;
	assert_ptr_equal(code[2].causes[STALL_LONG_SCOREBOARD], &code[0]);
	assert_ptr_equal(code[3].causes[STALL_LONG_SCOREBOARD], &code[4]);
	assert_ptr_equal(code[5].causes[STALL_LONG_SCOREBOARD], &code[1]);
	assert_null(code[6].causes[STALL_LONG_SCOREBOARD]);
	static const int64_t blamed[] = { 100, 300, 0, 0, 200, 0, 400 };
	for (size_t i = 0; i < COUNT_OF(blamed); i++)
		assert_int_equal(code[i].blamed, blamed[i]);
}

static void replayed_launches_stay_out_of_times(void **state)
{
	AUTO(subject_deinit) struct subject subject = { .model = open_listing(prefetching_loop) };
	assert_ok(subject_load(&subject));
	assert_int_equal(subject.profile.launches, 3);
	assert_int_equal(subject.profile.total_ns, 200000);
	assert_int_equal(subject.profile.min_ns, 100000);

	AUTO(summary_deinit) struct summary summary = { 0 };
	assert_ok(summary_make(subject.model, false, &summary));
	assert_int_equal(summary.kernels.count, 1);
	assert_int_equal(summary.kernels.items[0].total_ns, 200000);
}

static void predicts_how_accesses_spread(void **state)
{
	static const struct {
		struct line steps[3];
		const char *access;
		unsigned transactions, ideal;
	} cases[] = {
		{ { { .mnemonic = "SHF.L.U32", "R2, R0, 0x2, RZ" } }, "LDG.E", 4, 4 },
		{ { { .mnemonic = "IMAD.WIDE", "R2, R0, 0x10, RZ" } }, "LDG.E", 16, 4 },
		{ { { .mnemonic = "IMAD", "R2, R0, c[0x0][0x210], RZ" } }, "LDG.E", 32, 4 },
		{ { { .mnemonic = "MOV", "R2, 0x40" } }, "LDG.E", 1, 1 },
		{ { { .mnemonic = "LEA", "R2, R0, RZ, 0x7" } }, "LDS", 32, 1 },
		{ { { .mnemonic = "IMAD", "R2, R0, 0x84, RZ" } }, "LDS", 1, 1 },
		{ { { .mnemonic = "LEA", "R2, R0, RZ, 0x4" } }, "LDS.128", 4, 4 },
		/* Only the first thread gets there. */
		{ { { .mnemonic = "LOP3.LUT", "P0, RZ, R0, 0x1f, RZ, 0xc0, !PT" },
		    { .mnemonic = "@P0 EXIT", "" },
		    { .mnemonic = "LEA", "R2, R0, RZ, 0x7" } },
		  "LDG.E",
		  1,
		  1 },
		{ { { .mnemonic = "ISETP.GT.U32.AND", "P0, PT, R0, 0x7, PT" },
		    { .mnemonic = "@P0 BRA", "0x50" },
		    { .mnemonic = "LEA", "R2, R0, RZ, 0x7" } },
		  "LDS",
		  8,
		  1 },
		/* These cannot be told. */
		{ { { .mnemonic = "IMAD", "R2, R0, c[0x0][0x210], RZ" } }, "LDS", 0, 0 },
		{ { { .mnemonic = "LDG.E", "R2, desc[UR4][R0.64]" } }, "LDG.E", 0, 0 },
		{ { { .mnemonic = "IMAD.HI.U32", "R2, R0, 0x100, RZ" } }, "LDG.E", 0, 0 },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct line lines[7] = { { .mnemonic = "S2R", "R0, SR_TID.X" } };
		for (size_t step = 0; step < 3; step++)
			lines[1 + step] = cases[i].steps[step].mnemonic
						  ? cases[i].steps[step]
						  : (struct line){ .mnemonic = "NOP", "" };
		lines[4] = (struct line){ .mnemonic = cases[i].access, "R8, [R2]" };
		lines[5] = (struct line){ .mnemonic = "EXIT", "" };
		AUTO(subject_deinit) struct subject subject = { .model = open_listing(lines) };
		assert_ok(subject_load(&subject));
		struct gpu_spread spread = subject.profile.code.instructions.items[4].predicted;
		if (spread.transactions != cases[i].transactions || spread.ideal != cases[i].ideal)
			fail_msg("case %zu: %u of %u", i, spread.transactions, spread.ideal);
	}
}

static void neighbours_need_one_unchanged_base(void **state)
{
	static const struct line lines[] = {
		{ .mnemonic = "LDG.E", "R4, desc[UR4][R2.64+0x4]" },
		{ .mnemonic = "LDG.E", "R5, desc[UR4][R2.64]" },
		{ .mnemonic = "LDG.E.STRONG.SYS", "R6, desc[UR4][R2.64+0x8]" },
		{ .mnemonic = "LDG.E", "R7, desc[UR4][R2.64+0xc]" },
		{ .mnemonic = "IADD3", "R2, R2, 0x400, RZ" },
		{ .mnemonic = "LDG.E", "R8, desc[UR4][R2.64+0x8]" },
		{ 0 },
	};
	static const unsigned bits[] = { 64, 64, 0, 0, 0, 0 };
	AUTO(subject_deinit) struct subject subject = { .model = open_listing(lines) };
	assert_ok(subject_load(&subject));
	for (size_t i = 0; i < COUNT_OF(bits); i++)
		assert_int_equal(subject.profile.code.instructions.items[i].vector_bits, bits[i]);
}

/* As where the driver denies its counters. */
static void code_alone_gives_findings_without_gains(void **state)
{
	static const struct line lines[] = {
		{ .mnemonic = "STL", "[R1], R4" },
		{ .mnemonic = "LDL.LU", "R4, [R1]" },
		{ .mnemonic = "EXIT", "" },
		{ .mnemonic = "NOP", "" },
		{ 0 },
	};
	AUTO(subject_deinit) struct subject subject = { .model = open_listing(lines) };
	AUTO(mem_release) char *page = NULL;
	size_t size_bytes = 0;
	FILE *out = open_memstream(&page, &size_bytes);
	assert_non_null(out);
	assert_ok(subject_print(&subject, out));
	fclose(out);
	assert_non_null(strstr(page, "gain unknown  It spills to local memory"));
	assert_non_null(strstr(page, "67% local memory, 33% control"));
	assert_non_null(strstr(page, GPU_SUBJECT_STALLS " (denied; ask)"));
}

static void any_listing_can_be_shown(void **state)
{
	static const char *const mnemonics[] = {
		"LDG.E.U8", "LDG.E.256",   "STS.128",	  "@P0 BRA", "BRA",   "@",    "@!P7 EXIT",
		"ISETP.",   "LOP3.LUT",	   "S2R",	  "IMAD",    "ATOMS", "RED",  "LDL",
		"DFMA",	    "F2F.F64.F32", "F2F.F32.F64", "LDC.64",  "U",     "\xff",
	};
	static const char *const operands[] = {
		"R0",	  "UR255.64", "R255",	  "R99999999999",
		"[R0.X]", "[",	      "[R0+",	  "P0",
		"!UP7",	  "SR_TID.",  "SR_TID.X", "0x20",
		"-",	  "c[0x0][",  "",	  "[UR255.64+0xffffffffff]",
	};
	static const char *const metrics[] = {
		WAITS,
		GPU_COST_STALL "new",
		GPU_COST_WARPS,
		GPU_COST_THREADS,
		GPU_COST_SECTORS,
		GPU_COST_IDEAL_SECTORS,
		GPU_COST_WAVEFRONTS,
		GPU_COST_DIVERGENT,
	};
	FILE *out = fopen("/dev/null", "w");
	assert_non_null(out);
	uint64_t seed = 1;
	for (int round = 0; round < 200; round++) {
		AUTO(arena_deinit) struct arena arena = { 0 };
		struct line lines[64] = { 0 };
		for (size_t i = 0; i < round % COUNT_OF(lines); i++) {
			const char *picks[3];
			for (size_t pick = 0; pick < 3; pick++)
				picks[pick] = operands[test_random(&seed) % COUNT_OF(operands)];
			lines[i].mnemonic = mnemonics[test_random(&seed) % COUNT_OF(mnemonics)];
			lines[i].operands =
				arena_printf(&arena, "%s, %s, %s", picks[0], picks[1], picks[2]);
			lines[i].metric =
				metrics[test_random(&seed) % (1 + round % COUNT_OF(metrics))];
			lines[i].value = (int64_t)(test_random(&seed) >> (20 + round % 44));
		}
		AUTO(subject_deinit) struct subject subject = { .model = open_listing(lines) };
		assert_ok(subject_print(&subject, out));
	}
	fclose(out);
}

static void an_impossible_cost_is_refused(void **state)
{
	static const struct line lines[] = { { "EXIT", "", WAITS, INT64_MAX }, { 0 } };
	AUTO(subject_deinit) struct subject subject = { .model = open_listing(lines) };
	assert_fails(subject_load(&subject), ERR_MALFORMED, "impossible cost");
}

static void every_allocation_may_fail(void **state)
{
	FILE *out = fopen("/dev/null", "w");
	assert_non_null(out);
	for (long nth = 0;; nth++) {
		AUTO(subject_deinit)
		struct subject subject = { .model = open_listing(prefetching_loop) };
		until_failure = nth;
		AUTO(err_release) struct err *err = subject_print(&subject, out);
		bool was_reached = until_failure < 0;
		until_failure = -1;
		assert_true(!err || (was_reached && err_code(err) == ERR_NO_MEMORY));
		if (!was_reached)
			break;
	}
	fclose(out);
}

int main(void)
{
	setlocale(LC_CTYPE, "C.UTF-8");
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(decodes_spaces_widths_and_registers),
		cmocka_unit_test(waits_lead_back_to_their_loads),
		cmocka_unit_test(replayed_launches_stay_out_of_times),
		cmocka_unit_test(predicts_how_accesses_spread),
		cmocka_unit_test(neighbours_need_one_unchanged_base),
		cmocka_unit_test(code_alone_gives_findings_without_gains),
		cmocka_unit_test(any_listing_can_be_shown),
		cmocka_unit_test(an_impossible_cost_is_refused),
		cmocka_unit_test(every_allocation_may_fail),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
