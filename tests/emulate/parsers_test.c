/* PTX and fat binaries: as users bring them, wrong in known ways, and mutated at random. */
#include <lz4.h>
#include <string.h>
#include <zstd.h>

#include "base/io.h"
#include "emulate/exec/warp.h"
#include "emulate/ptx/fatbin.h"
#include "emulate/rig.h"

static const char sample[] =
	MODULE(".extern .func (.param .b32 r) vprintf (.param .b64 a, .param .b64 b);\n"
	       ".global .align 4 .u32 table[2][2] = { { 1, 2 * 3 }, { -1, 0x10 } };\n"
	       ".global .u64 pointer = generic(table)+4; .const .f32 half = 0.5;\n"
	       ".global .b8 text[4] = { 37, 100, 10 }; .extern .shared .align 16 .b8 room[];\n"
	       ".func (.param .b32 r) twice (.param .b32 a) { .reg .b32 v; .local .b8 own[8];\n"
	       "ld.param.b32 v, [a]; st.local.u32 [own+4], v; shl.b32 v, v, 1; st.param.b32 [r], "
	       "v; ret; }\n" KERNEL(".shared .align 16 .b8 tile[1024]; .loc 1 10 2\n"
				    ".loc 1 3 1, function_name name, inlined_at 1 10 2\n"
				    "ld.global.u64 %rd1, [pointer]; ld.u32 %r1, [%rd1]; /* six */\n"
				    "{ .param .b32 a; .param .b32 r; st.param.b32 [a], %r1; call "
				    "(r), twice, (a); ld.param.b32 %r1, [r]; }\n"
				    "{ .param .b64 a; .param .b64 b; .param .b32 r; st.param.b64 "
				    "[a], text; st.param.b64 [b], out; call (r), vprintf, (a, b); "
				    "}\n"
				    "L: add.cc.u32 %r2, %r2, 1; setp.lt.and.u32 %p1|%p2, %r2, 3, "
				    "!%p3; @%p1 bra L;\n"
				    "mov.u32 %r3, tile; mad.lo.u32 %r3, t, 16, %r3; "
				    "st.shared.v4.b32 [%r3], { t, t, t, t }; bar.red.popc.u32 %r4, "
				    "0, %p1;\n"
				    "ldmatrix.sync.aligned.m8n8.x2.shared.b16 { %r4, %r5 }, [%r3]; "
				    "cp.async.ca.shared.global [%r3], [out], 16, 8;\n"
				    "mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 { %r6, %r7 "
				    "}, { %r4, %r5 }, { %r4 }, { %r5, %r5 };\n"
				    "wmma.load.c.sync.aligned.m16n16k16.row.f16 { %r4, %r5, %r6, "
				    "%r7 }, [out], 16;\n"
				    "cvt.rn.f16x2.f32 %r8, 0f3F800000, %r6; mov.b64 %rd2, { %r8, "
				    "%r7 }; atom.shared.max.s32 %r9, [tile], t;\n"
				    "shfl.sync.bfly.b32 %r1|%p4, %r1, 1, 31, -1; st.global.u32 "
				    "[own], %r1;") ".file 1 \"a b/caf\\303\\251.cu\"\n.section "
						   ".debug_str { name: .b8 102, 0 }\n");

static void a_module_reads_alike_with_crlf_and_a_bom(void **state)
{
	char saved[2 * sizeof(sample)], *end = stpcpy(saved, "\xef\xbb\xbf");
	for (const char *at = sample; *at; at++)
		end = *at == '\n' ? stpcpy(end, "\r\n") : stpcpy(end, (char[]){ *at, 0 });
	for (int i = 0; i < 2; i++) {
		AUTO(rig_deinit) struct rig rig = { 0 };
		rig_init(&rig, false);
		assert_ok(rig_load(&rig, i ? saved : sample));
		rig_run(&rig, 1, 32);
		assert_int_equal(rig.faults, 0);
		assert_int_equal(rig.words[31], 12);
		assert_string_equal(ptx_file(rig.module, 1), "a b/café.cu");
		const struct ptx_location *inner = ptx_location(rig.module, 2);
		assert_string_equal(inner->function, "f");
		assert_int_equal(ptx_location(rig.module, inner->caller)->line, 10);
	}
}

static void errors_name_their_cause(void **state)
{
	static const struct {
		const char *text;
		enum err_code code;
		const char *words;
	} cases[] = {
		{ "hello", ERR_MALFORMED, "line 1: expected .version, not `hello`" },
		{ ".version 8.0\n.address_size 32", ERR_MALFORMED, "line 2: expected 64" },
		{ MODULE(".global .u32 a[1] = { 1, 2 };"), ERR_MALFORMED, "fewer initial values" },
		{ MODULE(".global .u64 a[99999999][99999999];"), ERR_MALFORMED, "at most 64 GB" },
		{ MODULE(".entry k() { ret;"), ERR_MALFORMED, "the text ends" },
		{ MODULE(KERNEL("bra NOWHERE;")), ERR_UNSUPPORTED, "uses `NOWHERE`" },
		{ MODULE(KERNEL("add.u32 %r1, 1 / 0, t;")), ERR_UNSUPPORTED,
		  "cannot read k: PTX line 7" },
		{ MODULE(KERNEL(".local .b8 vast[9999999];")), ERR_UNSUPPORTED,
		  "`vast` is larger" },
	};
	AUTO(rig_deinit) struct rig rig = { 0 };
	rig_init(&rig, false);
	for (size_t i = 0; i < COUNT_OF(cases); i++)
		assert_fails(rig_load(&rig, cases[i].text), cases[i].code, cases[i].words);
	char deep[4096] = MODULE(".entry k() ");
	memset(memset(deep + strlen(deep), '{', 1000) + 1000, '}', 1000);
	assert_fails(rig_load(&rig, deep), ERR_UNSUPPORTED, "256 nested");
}

static unsigned steps;

static void limit_steps(struct warp *warp, const struct instruction *instruction)
{
	if (++steps > 500)
		worker_stop(warp->worker, &(struct fault){ .kind = FAULT_TRAP });
}

/* Puts one word of the sample in place of another, or changes a character. */
static void mutate(char *text, uint64_t *seed)
{
	size_t length = strlen(text), at = test_random(seed) % length;
	if (test_random(seed) % 4 == 0) {
		text[at] = (char)(1 + test_random(seed) % 127);
		return;
	}
	const char *breaks = " .,;[]{}()\n", *word = sample + test_random(seed) % sizeof(sample);
	while (at && !strchr(breaks, text[at - 1]))
		at--;
	while (word > sample && !strchr(breaks, word[-1]))
		word--;
	size_t old = strcspn(text + at, breaks), new = strcspn(word, breaks);
	memmove(text + at + new, text + at + old, length - at - old + 1);
	memcpy(text + at, word, new);
}

static void mutated_ptx_is_refused_or_runs(void **state)
{
	AUTO(rig_deinit)
	struct rig rig = { .machine.observer = &(struct observer){ .steps = limit_steps } };
	rig_init(&rig, false);
	unsigned refused = 0, ran = 0;
	for (uint64_t seed = 0; refused + ran < 5000;) {
		char text[2 * sizeof(sample)];
		memcpy(text, sample, sizeof(sample));
		for (uint64_t left = 1 + test_random(&seed) % 2; left--;)
			mutate(text, &seed);
		AUTO(err_release) struct err *err = rig_load(&rig, text);
		steps = 0;
		if (!err)
			rig_run(&rig, 1, 32);
		refused += err != NULL;
		ran += !err;
	}
	assert_true(refused > 500 && ran > 500);
}

enum { PLAIN = 0, WITH_LZ4 = 0x2000, WITH_ZSTD = 0x8000 };

static void add_entry(struct bytes *fatbin, uint32_t architecture, uint32_t flags, const char *text)
{
	char packed[sizeof(sample) + 64] = { 0 };
	uint32_t length = strlen(text), size = length;
	if (flags == WITH_ZSTD)
		size = ZSTD_compress(packed, sizeof(packed), text, length, 1);
	else if (flags == WITH_LZ4)
		size = LZ4_compress_default(text, packed, (int)length, sizeof(packed));
	else
		memcpy(packed, text, length + 1);
	uint32_t header[16] = { 0x01010001, sizeof(header),	align_up(size, 8), 0,
				size,	    [7] = architecture, [10] = flags,	   [14] = length };
	if (!fatbin->count)
		assert_ok(vec_append(fatbin, ((uint32_t[]){ FATBIN_MAGIC, 0x00100001, 0, 0 }),
				     FATBIN_HEADER_BYTES));
	assert_ok(vec_append(fatbin, header, sizeof(header)));
	assert_ok(vec_append(fatbin, packed, header[2]));
	memcpy(fatbin->items + 8, &(uint64_t){ fatbin->count - FATBIN_HEADER_BYTES },
	       sizeof(uint64_t));
}

static void a_fat_binary_gives_its_best_ptx_or_an_error(void **state)
{
	AUTO(vec_deinit) struct bytes fatbin = { 0 };
	AUTO(vec_deinit) struct bytes text = { 0 };
	add_entry(&fatbin, 100, PLAIN, "hundred");
	add_entry(&fatbin, 75, WITH_LZ4, "seventy-five");
	add_entry(&fatbin, 86, WITH_ZSTD, sample);
	struct cursor whole = cursor_over(fatbin.items, fatbin.count);
	static const struct {
		unsigned architecture;
		const char *text;
	} cases[] = {
		{ 90, sample }, { 80, "seventy-five" }, { 50, "seventy-five" }, { 120, "hundred" }
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		assert_ok(fatbin_ptx(whole, cases[i].architecture, &text));
		assert_string_equal((char *)text.items, cases[i].text);
	}
	assert_fails(fatbin_cubin(whole, 90, &text), ERR_NOT_FOUND, "no cubin");
	for (size_t size = 0; size < fatbin.count; size++)
		assert_fails(fatbin_ptx(cursor_over(fatbin.items, size), 90, &text), ERR_MALFORMED,
			     "damaged");

	unsigned refused = 0;
	for (uint64_t seed = 0; seed < 60000;) {
		uint8_t *at = &fatbin.items[test_random(&seed) % 320], before = *at;
		*at = test_random(&seed);
		AUTO(err_release)
		struct err *err = fatbin_ptx(whole, 70 + test_random(&seed) % 40, &text);
		refused += err != NULL;
		*at = before;
	}
	assert_true(refused > 1000);
}

static void a_cubin_gives_registers_however_damaged(void **state)
{
	AUTO(vec_deinit) struct bytes cubin = { 0 };
	assert_ok(io_load(SOURCE_DIR "/tests/fixtures/gpu/inlined.cubin", 1 << 20, &cubin));
	struct cursor whole = cursor_over(cubin.items, cubin.count);
	assert_in_range(cubin_registers(whole, "_Z5speakPKf"), 8, 32);
	assert_int_equal(cubin_registers(whole, "absent"), 0);
	for (uint64_t seed = 0; seed < 40000;) {
		uint8_t *at = &cubin.items[test_random(&seed) % cubin.count], before = *at;
		*at = test_random(&seed);
		assert_in_range(cubin_registers(whole, "_Z5speakPKf"), 0, 255);
		*at = before;
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_module_reads_alike_with_crlf_and_a_bom),
		cmocka_unit_test(errors_name_their_cause),
		cmocka_unit_test(mutated_ptx_is_refused_or_runs),
		cmocka_unit_test(a_fat_binary_gives_its_best_ptx_or_an_error),
		cmocka_unit_test(a_cubin_gives_registers_however_damaged),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
