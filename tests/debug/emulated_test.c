/* The emulated target's readers and evaluator, on a made-up thread in this process's memory. */
#include <assert.h>
#include <libdeflate.h>
#include <unistd.h>

#include "base/io.h"
#include "base/mem.h"
#include "debug/emulated/value.h"
#include "emulate/exec/memory.h"
#include "support/test.h"

enum { TEXT_BYTES = 1 << 20, ROOM_BYTES = 1 << 12 };

static char text[TEXT_BYTES];
static uint8_t room[LANES * ROOM_BYTES];
static const struct print_options usual = { .elements = 200, .repeats = 10 };

struct bench {
	struct device device;
	struct device_frames frames;
	struct bytes launch, paths;
	struct arena arena;
};

static void bench_release(struct bench **bench)
{
	device_deinit(&(*bench)->device);
	vec_deinit(&(*bench)->frames);
	vec_deinit(&(*bench)->launch);
	vec_deinit(&(*bench)->paths);
	arena_deinit(&(*bench)->arena);
	mem_free(*bench);
}

static struct bench *bench_new(void)
{
	static const struct memory no_memory;
	struct bench *bench = mem_alloc(1, sizeof(*bench));
	struct probe_hello hello = { (uintptr_t)&no_memory, 0 };
	bench->device.memory_fd = -1;
	assert_ok(device_take_hello(&bench->device, getpid(), cursor_over(&hello, sizeof(hello))));
	return bench;
}

static int load_text(void **state)
{
	AUTO(vec_deinit) struct bytes packed = { 0 };
	assert_ok(io_load(SOURCE_DIR "/tests/fixtures/debug/kernels.ptx.gz", TEXT_BYTES, &packed));
	struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
	int status = libdeflate_gzip_decompress(inflater, packed.items, packed.count, text,
						sizeof(text) - 1, &(size_t){ 0 });
	libdeflate_free_decompressor(inflater);
	for (uint64_t i = 0, seed = 0; i < sizeof(room); i++)
		room[i] = test_random(&seed) % 3 ? 0 : test_random(&seed);
	return status;
}

#define PUT(bytes, type, ...) assert_ok(vec_append(bytes, (&(type){ __VA_ARGS__ }), sizeof(type)))

/* Reports a thread at the spot, as the emulator would, with all that it has in `room`. */
static void stand_at(struct bench *bench, struct spot spot)
{
	assert(spot.function);
	const struct ptx_function *ptx = spot.function->ptx;
	size_t variables = ptx->module->all_variables.count;
	bench->launch.count = bench->paths.count = 0;
	PUT(&bench->launch, struct probe_launch, .grid = { 2, 1, 1 }, .block = { 8, 4, 1 },
	    .shared_bytes = ROOM_BYTES);
	PUT(&bench->launch, struct probe_routine, spot.function->module->key, ptx->index, 0,
	    ptx->registers.count, variables);
	for (uint32_t i = 0; i < ptx->registers.count; i++)
		PUT(&bench->launch, uint32_t, 8 * i);
	for (uint32_t i = 0; i < variables; i++)
		PUT(&bench->launch, struct probe_slot, i, 16);
	PUT(&bench->paths, struct probe_path, 1, (uintptr_t)room, (uintptr_t)room, 0, 1 << 11,
	    PROBE_HELD, 1, ROOM_BYTES);
	PUT(&bench->paths, struct probe_frame, (uintptr_t)room, 0, spot.instruction, 0, ROOM_BYTES);
}

static struct err *report(struct bench *bench)
{
	struct device *device = &bench->device;
	TRY(device_take_launch(device, cursor_over(bench->launch.items, bench->launch.count)));
	TRY(device_take_paths(device, cursor_over(bench->paths.items, bench->paths.count)));
	return device_stack(device, device_leader(device->paths.items), 0, 64, &bench->frames);
}

static struct spot find(struct bench *bench, const char *place, size_t *count_out)
{
	AUTO(vec_deinit) struct spots spots = { 0 };
	assert_ok(code_find(&bench->device.code, place, &spots));
	*count_out = spots.count;
	return spots.count ? spots.items[0] : (struct spot){ 0 };
}

static struct bench *bench_in_kinds(void)
{
	struct bench *bench = bench_new();
	assert_ok(code_add(&bench->device.code, text));
	stand_at(bench, find(bench, "kernels.cu:85", &(size_t){ 0 }));
	assert_ok(report(bench));
	return bench;
}

static const char *evaluated(struct bench *bench, const char *expression)
{
	struct viewpoint view = { &bench->device, bench->frames.items, .arena = &bench->arena };
	return value_text(&view, value_evaluate(&view, expression, NULL), usual);
}

static void places_are_found(void **state)
{
	static const struct {
		const char *place;
		unsigned line; /* 0 if the GPU has no code there */
	} cases[] = {
		{ "smooth", 53 },
		{ "kernels.cu:smooth", 53 },
		{ "kernels.cu:50", 53 },
		{ "/kernels.cu:58", 59 },
		{ "'kernels.cu':61", 61 },
		{ "twice", 39 },
		{ "kernels.cu:37", 39 },
		{ "factorial(int)", 45 },
		{ "_Z9factoriali", 45 },
		{ "sum", 24 },
		{ "Point::sum", 24 },
		{ "shapes::Point<float>::sum", 24 },
		{ "Point<int>::sum", 0 },
		{ "els.cu:61", 0 },
		{ "kernels.cu:35", 0 },
		{ "kernels.cu:9999", 0 },
		{ "smoot", 0 },
		{ "*0x1234", 0 },
		{ "", 0 },
		{ ":::", 0 },
	};
	AUTO(bench_release) struct bench *bench = bench_in_kinds();
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		size_t count;
		struct spot spot = find(bench, cases[i].place, &count);
		unsigned line = count ? spot_location(spot)->line : 0;
		if (count > 1 || line != cases[i].line)
			fail_msg("%s: %zu places, line %u", cases[i].place, count, line);
	}
}

static void expressions_follow_c_and_print_as_in_gdb(void **state)
{
	static const char *const cases[][2] = {
		{ "1 + 2 * 3 - 8 / 2 % 3 << 1 | 1", "13" },
		{ "-7 / 2", "-3" },
		{ "-1 < 1u", "false" },
		{ "-1l < 1u", "true" },
		{ "0xffffffff + 1", "0" },
		{ "4294967295 + 1", "4294967296" },
		{ "-16 >> 2", "-4" },
		{ "(char)200", "-56 '\\310'" },
		{ "(unsigned short)-1 + 0b1 + 010", "65544" },
		{ "'\\n'", "10 '\\n'" },
		{ "1 / 3.0f", "0.333333343" },
		{ "1e20 * 10", "1e+21" },
		{ "-0.0", "-0" },
		{ "isnan(0.0 / 0) && isinf(1.0 / 0) && abs(-2) == 2", "true" },
		{ "(int)-2.7", "-2" },
		{ "(__half)0.1", "0.099976" },
		{ "(__half)2049", "2048" },
		{ "(__half)65519", "65504" },
		{ "(__half)65520", "inf" },
		{ "(float)(__half)6e-8", "5.96046448e-08" },
		{ "(Flags)7", "(READS | WRITES | unknown: 0x4)" },
		{ "(Colour)3", "3" },
		{ "0 ? 1 / 0 : 1, 2", "2" },
		{ "threadIdx", "{x = 3, y = 1, z = 0}" },
		{ "blockIdx.x * warpSize", "32" },
		{ "sizeof(shapes::Point<float>[2][3])", "96" },
		{ "&grid[1][1] - *grid", "3" },
		{ "(-9223372036854775807 - 1) / -1", "-9223372036854775808" },
		{ "1 % 0", "<error: Division by zero>" },
		{ "1 +", "<error: A syntax error in expression, near `'.>" },
		{ "1 = 2", "<error: Left operand of assignment is not an lvalue.>" },
		{ "point.z", "<error: There is no member named z.>" },
		{ "*(int *)8", "<error: Cannot access memory at address 0x8>" },
		{ "12ab", "<error: Invalid number \"12a\".>" },
	};
	AUTO(bench_release) struct bench *bench = bench_in_kinds();
	for (size_t i = 0; i < COUNT_OF(cases); i++)
		if (strcmp(evaluated(bench, cases[i][0]), cases[i][1]) != 0)
			fail_msg("%s gives %s", cases[i][0], evaluated(bench, cases[i][0]));
	static char deep[100000];
	for (const char *sign = "(-!*"; *sign; sign++)
		assert_non_null(strstr(evaluated(bench, memset(deep, *sign, sizeof(deep) - 1)),
				       "too deeply"));
}

static void random_expressions_give_a_value_or_an_error(void **state)
{
	static const char *const values[] = {
		"point", "point.small", "grid",	  "grid[1]",   "word",	     "half",	"alias",
		"place", "spare",	"tenth",  "threadIdx", "BLUE",	     "0",	"3",
		"1e300", "$rd1",	"$pc",	  "'",	       "4000000000", "shifted", "(i)",
		"",	 "text",	"float4", "-1"
	};
	static const char *const prefixes[] = { "",
						"",
						"",
						"",
						"",
						"*",
						"&",
						"-",
						"(",
						"(float4 *)",
						"(bool)",
						"(__half)",
						"{Word}",
						"sizeof ",
						"++",
						"(char [3])",
						"(void)",
						"(int &)",
						"(@local int *)" };
	static const char *const signs[] = { "+", "-", "/", "<<", "@", "=", "|=",  "==", "&&",
					     "?", ":", ",", ")",  "[", "]", ".x+", "->", "::" };
	AUTO(bench_release) struct bench *bench = bench_in_kinds();
	unsigned failed = 0, total = 0;
	for (uint64_t seed = 0; total < 20000; total++) {
		char expression[256];
		int length = 0;
		for (uint64_t left = 1 + test_random(&seed) % 3; left--;) {
			const char *prefix = prefixes[test_random(&seed) % COUNT_OF(prefixes)],
				   *value = values[test_random(&seed) % COUNT_OF(values)];
			length += snprintf(expression + length, sizeof(expression) - length,
					   "%s%s%s", prefix, value,
					   left ? signs[test_random(&seed) % COUNT_OF(signs)] : "");
		}
		failed += strncmp(evaluated(bench, expression), "<error", 6) == 0;
		arena_deinit(&bench->arena);
	}
	assert_in_range(failed, total / 10, total - total / 10);
}

/* Returns how many variables it printed. */
static unsigned print_all(struct bench *bench, FILE *out)
{
	unsigned count = 0;
	VEC_FOR(frame, &bench->frames) {
		struct viewpoint view = { &bench->device, frame, .arena = &bench->arena };
		for (const struct scope *scope = frame->scope; scope; scope = scope->parent) {
			for (const struct variable *at = scope->variables; at;
			     at = at->next, count++) {
				value_print(
					out, &view,
					value_of_variable(&view, frame->spot.function->module, at),
					usual);
				type_print_fully(out, at->type, NULL);
			}
		}
	}
	fputs(evaluated(bench, "point.id + *alias + threadIdx.z"), out);
	return count;
}

static void damaged_dwarf_is_survived(void **state)
{
	AUTO(file_release) FILE *out = fopen("/dev/null", "we");
	size_t start = strstr(text, ".section") - text, length = strlen(text);
	unsigned printed = 0;
	for (uint64_t seed = 0, round = 0; round < 150; round++) {
		AUTO(mem_release) char *damaged = mem_strdup(text);
		for (uint64_t left = 1 + round % 12; left;) {
			char *at = damaged + start + test_random(&seed) % (length - start);
			if (*at >= '0' && *at <= '9' && (at[-1] == ' ' || at[-2] == ' ') && left--)
				*at = (char)('1' + test_random(&seed) % 9);
		}
		AUTO(bench_release) struct bench *bench = bench_new();
		assert_ok(code_add(&bench->device.code, damaged));
		for (const char *const *place =
			     (const char *[]){ "kernels.cu:85", "twice", "sum", NULL };
		     *place; place++) {
			struct spot spot = find(bench, *place, &(size_t){ 0 });
			if (!spot.function)
				continue;
			stand_at(bench, spot);
			assert_ok(report(bench));
			printed += print_all(bench, out);
		}
	}
	assert_true(printed > 1000);
}

static void garbled_reports_are_refused_or_survived(void **state)
{
	AUTO(file_release) FILE *out = fopen("/dev/null", "we");
	AUTO(bench_release) struct bench *bench = bench_in_kinds();
	struct spot spot = bench->frames.items->spot;
	unsigned refused = 0, total = 0;
	for (uint64_t seed = 0; total < 1000; total++) {
		stand_at(bench, spot);
		struct bytes *message = total % 2 ? &bench->launch : &bench->paths;
		message->items[test_random(&seed) % MIN(message->count, 100)] = test_random(&seed);
		message->count -= total % 16 < 2;
		AUTO(err_release) struct err *err = report(bench);
		refused += err != NULL;
		if (!err)
			print_all(bench, out);
		arena_deinit(&bench->arena);
	}
	assert_in_range(refused, total / 10, total - total / 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(places_are_found),
		cmocka_unit_test(expressions_follow_c_and_print_as_in_gdb),
		cmocka_unit_test(random_expressions_give_a_value_or_an_error),
		cmocka_unit_test(damaged_dwarf_is_survived),
		cmocka_unit_test(garbled_reports_are_refused_or_survived),
	};
	return cmocka_run_group_tests(tests, load_text, NULL);
}
