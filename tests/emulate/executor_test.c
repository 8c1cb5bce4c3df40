/* Control flow, counts and faults. What each instruction computes is tested against an H100. */
#include <string.h>

#include "emulate/exec/warp.h"
#include "emulate/rig.h"

#define FAULT(kind) (1u << FAULT_##kind)
#define SHARED ".shared .align 16 .b8 tile[8192]; mov.u32 %r0, tile;"
#define SET_TILE SHARED "mad.lo.u32 %r1, t, 4, %r0; st.shared.u32 [%r1], t; bar.sync 0;"
#define TAKE_LOCK "L: atom.global.cas.b32 %r1, [out], 0, 1; setp.ne.u32 %p1, %r1, 0; @%p1 bra L;"

static const struct {
	const char *name, *text;
	uint32_t blocks, threads;
	uint32_t word, value;
	unsigned faults; /* under the checker */
} scenes[] = {
	{ "a lock within a warp",
	  MODULE(KERNEL(
		  TAKE_LOCK
		  "membar.gl; ld.global.u32 %r2, [out+4]; add.u32 %r2, %r2, 1;"
		  "st.global.u32 [out+4], %r2; membar.gl; atom.global.exch.b32 %r1, [out], 0;")),
	  5, 70, 1, 350, 0 },
	{ "a lock without fences",
	  MODULE(KERNEL(TAKE_LOCK
			"ld.global.u32 %r2, [out+4]; add.u32 %r2, %r2, 1;"
			"st.global.u32 [out+4], %r2; atom.global.exch.b32 %r1, [out], 0;")),
	  2, 32, 1, 64, FAULT(RACE) },
	{ "lanes join after a block that was placed last",
	  MODULE(KERNEL("setp.lt.u32 %p1, t, 5; @%p1 bra COLD;"
			"JOIN: activemask.b32 %r1; st.global.u32 [own], %r1; ret;"
			"COLD: add.u32 %r2, t, 1; bra JOIN;")),
	  1, 32, 2, 0xffffffff, 0 },
	{ "lanes join after a loop",
	  MODULE(KERNEL(
		  "mov.u32 %r1, t; L: sub.s32 %r1, %r1, 3; setp.gt.s32 %p1, %r1, 0; @%p1 bra L;"
		  "activemask.b32 %r1; st.global.u32 [own], %r1;")),
	  1, 32, 9, 0xffffffff, 0 },
	{ "a guard keeps the other lanes' values",
	  MODULE(KERNEL("mov.u32 %r1, 7; setp.lt.u32 %p1, t, 5; @%p1 mov.u32 %r1, 9; st.global.u32 "
			"[own], %r1;")),
	  1, 32, 5, 7, 0 },
	{ "a jump table",
	  MODULE(KERNEL("T: .branchtargets A, B; and.b32 %r1, t, 1; brx.idx %r1, T;"
			"A: st.global.u32 [own], 10; ret; B: st.global.u32 [own], 11;")),
	  1, 8, 3, 11, 0 },
	{ "blocks wait for a later one",
	  MODULE(KERNEL("red.release.gpu.add.u32 [out], 1; W: ld.acquire.gpu.u32 %r1, [out];"
			"setp.lt.u32 %p1, %r1, 1280; @%p1 bra W;")),
	  40, 32, 0, 1280, 0 },
	{ "a producer and a consumer at a named barrier",
	  MODULE(KERNEL(SHARED
			"setp.lt.u32 %p1, t, 32; @%p1 bra C; setp.eq.u32 %p2, t, 40;"
			"@%p2 st.shared.u32 [tile], 5; setp.lt.u32 %p2, t, 64; @%p2 bar.arrive 1, "
			"64; ret;"
			"C: bar.sync 1, 64; ld.shared.u32 %r1, [tile]; st.global.u32 [own], %r1;")),
	  1, 96, 31, 5, 0 },
	{ "an mbarrier",
	  MODULE(KERNEL(
		  SHARED
		  "setp.eq.u32 %p1, t, 0; @%p1 mbarrier.init.shared.b64 [tile], 64; bar.sync 0;"
		  "mad.lo.u32 %r1, t, 4, %r0; st.shared.u32 [%r1+16], t;"
		  "mbarrier.arrive.shared.b64 %rd1, [tile];"
		  "W: mbarrier.test_wait.shared.b64 %p2, [tile], %rd1; @!%p2 bra W;"
		  "ld.shared.u32 %r2, [tile+268]; st.global.u32 [own], %r2;")),
	  1, 64, 0, 63, 0 },
	{ "two barriers for one block",
	  MODULE(KERNEL("setp.lt.u32 %p1, t, 32; @%p1 bra B; bar.sync 0; ret; B: bar.sync 0; "
			"st.global.u32 [own], 1;")),
	  1, 64, 0, 1, FAULT(DIVERGENT_BARRIER) },
	{ "barriers that wait for each other",
	  MODULE(KERNEL("shr.u32 %r1, t, 5; bar.sync %r1; st.global.u32 [own], 1;")), 1, 64, 0, 0,
	  FAULT(DEADLOCK) },
	{ "a volatile sum within a warp",
	  MODULE(KERNEL(SHARED "mad.lo.u32 %r1, t, 4, %r0; st.volatile.shared.u32 [%r1], t; "
			       "and.b32 %r1, %r1, -8;"
			       "ld.volatile.shared.u32 %r2, [%r1+4]; st.global.u32 [own], %r2;")),
	  1, 32, 2, 3, FAULT(RACE) },
	{ "a write after another warp's read, which had only been logged",
	  MODULE(KERNEL(SET_TILE "setp.lt.u32 %p1, t, 32; @%p1 ld.shared.u32 %r2, [%r1+128];"
				 "@!%p1 st.shared.u32 [%r1], 0; st.global.u32 [own], 1;")),
	  1, 64, 0, 1, FAULT(RACE) },
	{ "warps that use each other's lines in turns",
	  MODULE(KERNEL(SET_TILE "xor.b32 %r3, %r1, 128; mov.u32 %r4, 0;"
				 "L: ld.shared.u32 %r2, [%r3]; bar.sync 0; add.u32 %r2, %r2, 1;"
				 "st.shared.u32 [%r1], %r2; bar.sync 0; add.u32 %r4, %r4, 1;"
				 "setp.lt.u32 %p1, %r4, 3; @%p1 bra L; st.global.u32 [own], %r2;")),
	  1, 128, 1, 36, 0 },
	{ "two blocks write one line",
	  MODULE(KERNEL("mov.u32 %r1, %ctaid.x; st.global.u32 [own], %r1;")), 2, 32, 32, 0,
	  FAULT(RACE) },
	{ "one word of a line that another warp has read",
	  MODULE(KERNEL("setp.eq.u32 %p1, t, 40; ld.global.u32 %r1, [own];"
			"@%p1 st.global.u32 [out+12], 6;")),
	  1, 64, 3, 6, FAULT(RACE) },
	{ "warps part, leave and split between barriers",
	  MODULE(KERNEL(SET_TILE "setp.ge.u32 %p1, t, 96; @%p1 bra E; setp.ge.u32 %p2, t, 40;"
				 "@%p2 bra J; add.u32 %r2, t, 100; st.shared.u32 [%r1], %r2;"
				 "J: bar.sync 0; ld.shared.u32 %r3, [tile+156];"
				 "st.global.u32 [own], %r3; E: ret;")),
	  1, 140, 95, 139, 0 },
	{ "all threads store one value", MODULE(KERNEL("st.global.u32 [out], 3;")), 3, 64, 0, 3,
	  0 },
	{ "a counter that the last block resets",
	  MODULE(KERNEL("membar.gl; atom.global.add.u32 %r1, [out], 1; setp.eq.u32 %p1, %r1, 7; "
			"@%p1 st.global.u32 [out], 99;")),
	  8, 1, 0, 99, 0 },
	{ "endless recursion", MODULE(".func f() { call f; }\n" KERNEL("call f;")), 1, 1, 0, 0,
	  FAULT(STACK_OVERFLOW) },
	{ "an unknown instruction that is not reached",
	  MODULE(KERNEL("st.global.u32 [own], 1; ret; wgmma.fence.sync.aligned;")), 1, 1, 0, 1, 0 },
	{ "an unknown modifier", MODULE(KERNEL("add.oddly.u32 %r1, t, t; st.global.u32 [own], 1;")),
	  1, 1, 0, 0, FAULT(UNSUPPORTED) },
};

static void scenes_end_alike_under_every_schedule(void **state)
{
	for (size_t i = 0; i < COUNT_OF(scenes); i++) {
		for (unsigned way = 0; way < 6; way++) {
			struct rig rig = { .machine = { .worker_count = 3, .seed = way / 2 } };
			bool checks = way % 2;
			/* Workers that race can miss each other, as they can spoil a sum. */
			rig.machine.worker_count = scenes[i].faults ? 1 : 3;
			rig_init(&rig, checks);
			assert_ok(rig_load(&rig, scenes[i].text));
			rig_run(&rig, scenes[i].blocks, scenes[i].threads);
			unsigned faults =
				scenes[i].faults &
				(checks ? ~0u : ~(FAULT(RACE) | FAULT(DIVERGENT_BARRIER)));
			if (rig.words[scenes[i].word] != scenes[i].value || rig.faults != faults)
				fail_msg("%s, way %u: gives %u, with faults %x", scenes[i].name,
					 way, rig.words[scenes[i].word], rig.faults);
			rig_deinit(&rig);
		}
	}
}

static void accesses_are_counted(void **state)
{
#define GLOBAL(stride, load) MODULE(KERNEL("mad.wide.u32 %rd1, t, " #stride ", out;" load))
#define BANKS(stride, load) MODULE(KERNEL(SHARED "mad.lo.u32 %r1, t, " #stride ", %r0;" load))
	static const struct {
		const char *text, *opcode;
		enum count count;
		uint64_t transactions, ideal;
	} cases[] = {
		{ GLOBAL(4, "ld.u32 %r2, [%rd1];"), "ld.u32", COUNT_SECTORS, 4, 4 },
		{ GLOBAL(4, "ld.u32 %r2, [%rd1+4];"), "ld.u32", COUNT_SECTORS, 5, 4 },
		{ GLOBAL(8, "ld.u32 %r2, [%rd1];"), "ld.u32", COUNT_SECTORS, 8, 4 },
		{ GLOBAL(128, "st.u8 [%rd1], t;"), "st.u8", COUNT_SECTORS, 32, 1 },
		{ GLOBAL(0, "ld.u32 %r2, [%rd1];"), "ld.u32", COUNT_SECTORS, 1, 1 },
		{ GLOBAL(16, "ld.v2.u64 {%rd2, %rd3}, [%rd1];"), "ld.v2.u64", COUNT_SECTORS, 16,
		  16 },
		{ GLOBAL(4, "setp.lt.u32 %p1, t, 9; @%p1 ld.u32 %r2, [%rd1];"), "ld.u32",
		  COUNT_SECTORS, 2, 2 },
		{ BANKS(4, "ld.shared.u32 %r2, [%r1];"), "ld.shared.u32", COUNT_WAVEFRONTS, 1, 1 },
		{ BANKS(8, "ld.shared.u32 %r2, [%r1];"), "ld.shared.u32", COUNT_WAVEFRONTS, 2, 1 },
		{ BANKS(128, "ld.shared.u32 %r2, [%r1];"), "ld.shared.u32", COUNT_WAVEFRONTS, 32,
		  1 },
		{ BANKS(132, "ld.shared.u32 %r2, [%r1];"), "ld.shared.u32", COUNT_WAVEFRONTS, 1,
		  1 },
		{ BANKS(8, "ld.shared.u64 %rd2, [%r1];"), "ld.shared.u64", COUNT_WAVEFRONTS, 2, 2 },
		{ BANKS(0, "red.shared.add.u32 [%r1], 1;"), "red.shared.add.u32", COUNT_WAVEFRONTS,
		  32, 1 },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		AUTO(rig_deinit) struct rig rig = { 0 };
		rig_init(&rig, false);
		assert_ok(rig_load(&rig, cases[i].text));
		rig_run(&rig, 3, 32);
		uint64_t transactions = rig_count(&rig, cases[i].opcode, cases[i].count);
		uint64_t ideal = rig_count(&rig, cases[i].opcode, cases[i].count + 1);
		if (transactions != 3 * cases[i].transactions || ideal != 3 * cases[i].ideal)
			fail_msg("case %zu: %u where %u would do", i, (unsigned)transactions,
				 (unsigned)ideal);
	}
}

static unsigned steps;

static void count_step(struct warp *warp, const struct instruction *instruction)
{
	steps += __builtin_popcount(warp->mask);
	if (strcmp(instruction->source->opcode, "neg.s32") != 0)
		return;
	int64_t operand = instruction->routine->registers[instruction->source->operands[1].index];
	assert_int_equal(warp->mask, 0xff);
	assert_int_equal(((const uint32_t *)op_row(warp->frame->registers, operand))[7], 7);
}

static void an_observer_sees_every_instruction(void **state)
{
	AUTO(rig_deinit)
	struct rig rig = { .machine.observer = &(struct observer){ .steps = count_step } };
	rig_init(&rig, false);
	assert_ok(rig_load(&rig, MODULE(KERNEL("setp.ge.u32 %p1, t, 8; @%p1 bra J; neg.s32 %r1, t; "
					       "J: st.global.u32 [own], t; ret;"))));
	rig_run(&rig, 1, 40);
	assert_int_equal(steps, 7 * 40 + 8);
	assert_int_equal(rig_count(&rig, "bra", COUNT_DIVERGENT), 1);
	assert_int_equal(rig_count(&rig, "bra", COUNT_THREADS_OFF), 8);
	assert_int_equal(rig_count(&rig, "st.global.u32", COUNT_WARPS), 2);
	assert_int_equal(rig_count(&rig, "neg.s32", COUNT_THREADS), 8);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(scenes_end_alike_under_every_schedule),
		cmocka_unit_test(accesses_are_counted),
		cmocka_unit_test(an_observer_sees_every_instruction),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
