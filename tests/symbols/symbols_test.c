#include "symbols/symbols.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "support/test.h"
#include "symbols/guard.h"

#define SPECIMEN(variant) BUILD_DIR "/tests/libspecimen_" variant ".so"
#define SOURCE SOURCE_DIR "/tests/programs/symbols/library.c"

static struct symbols_chain chain;

static unsigned line_of(const char *mark)
{
	AUTO(vec_deinit) struct bytes text = { 0 };
	AUTO(mem_release) char *comment = mem_printf("/* at: %s */", mark);
	assert_ok(io_load(SOURCE, 1 << 20, &text));
	const char *found = strstr((char *)text.items, comment);
	assert_non_null(found);
	unsigned line = 1;
	for (const char *at = (char *)text.items; at < found; at++)
		line += *at == '\n';
	return line;
}

/* The dynamic linker is the authority on addresses. All variants have the same code. */
static void *loaded(const char *name, uintptr_t *bias_out)
{
	void *library = dlopen(SPECIMEN("plain"), RTLD_NOW);
	assert_non_null(library);
	struct link_map *map;
	assert_int_equal(dlinfo(library, RTLD_DI_LINKMAP, &map), 0);
	*bias_out = map->l_addr;
	return dlsym(library, name);
}

static uint64_t address_of(const char *name)
{
	uintptr_t bias, address = (uintptr_t)loaded(name, &bias);
	return address - bias;
}

static uint64_t inlined_address(void)
{
	uintptr_t bias;
	unsigned long (*place)(void) = loaded("library_place", &bias);
	return place() - bias;
}

static struct symbols *open_fd(int fd, const char *path)
{
	struct symbols *symbols = NULL;
	assert_ok(symbols_open(fd, &(struct debug_search){ .path = path, .root = "" }, &symbols));
	assert_ok(symbols_load_dwarf(symbols));
	return symbols;
}

static struct symbols *open_path(const char *path)
{
	AUTO(fd_release) int fd = io_open(path, O_RDONLY);
	return open_fd(fd, path);
}

static const struct symbols_function *function_at(struct symbols *symbols, uint64_t address)
{
	assert_ok(symbols_locate(symbols, address, &chain));
	assert_true(chain.count > 0);
	return &chain.places[0].function;
}

static struct symbols_instruction first_call(struct symbols *symbols, uint64_t address)
{
	struct symbols_instruction at;
	do {
		assert_ok(symbols_decode(symbols, &address, 1, &at));
		assert_true(at.decoded.size_bytes > 0);
		address += at.decoded.size_bytes;
	} while (at.decoded.kind != INSTRUCTION_CALL);
	return at;
}

static void an_address_gives_its_chain_of_inlined_calls(void **state)
{
	static const char *const paths[] = { SPECIMEN("plain"), SPECIMEN("compressed") };
	static const char *const names[] = { "library_place", "outer", "inner" };
	for (size_t i = 0; i < COUNT_OF(paths); i++) {
		struct symbols *symbols = open_path(paths[i]);
		assert_int_equal(symbols_summary(symbols)->inflated_bytes > 0, i == 1);
		assert_int_equal(function_at(symbols, inlined_address())->address,
				 address_of("library_place"));
		assert_int_equal(chain.count, COUNT_OF(names));
		for (size_t depth = 0; depth < COUNT_OF(names); depth++) {
			const struct symbols_place *place = &chain.places[depth];
			AUTO(mem_release) char *call = mem_printf("%s's call", names[depth]);
			assert_string_equal(place->function.name, names[depth]);
			assert_string_equal(place->function.file, SOURCE);
			assert_int_equal(place->function.line, line_of(names[depth]));
			assert_int_equal(place->function.size_bytes > 0, depth == 0);
			assert_string_equal(place->file, SOURCE);
			assert_int_equal(place->line, line_of(call));
		}
		symbols_close(symbols);
	}
}

static void a_body_reads_like_its_inlined_copies(void **state)
{
	uintptr_t bias;
	const uintptr_t *pointer = loaded("library_inner", &bias);
	struct symbols *symbols = open_path(SPECIMEN("plain"));
	struct symbols_function body = *function_at(symbols, *pointer - bias);
	function_at(symbols, inlined_address());
	assert_string_equal(body.name, chain.places[2].function.name);
	assert_string_equal(body.file, chain.places[2].function.file);
	assert_int_equal(body.line, chain.places[2].function.line);
	assert_false(body.is_unoptimized);
	assert_non_null(body.compiler);
	symbols_close(symbols);
}

static void aliases_stubs_and_labels_have_names(void **state)
{
	static const char *const paths[] = { SPECIMEN("plain"), SPECIMEN("stripped") };
	for (size_t i = 0; i < COUNT_OF(paths); i++) {
		struct symbols *symbols = open_path(paths[i]);
		assert_string_equal(
			function_at(symbols, address_of("__library_spin_internal"))->name,
			"library_spin");
		struct symbols_instruction call = first_call(symbols, address_of("library_copy"));
		assert_string_equal(call.decoded.operands, "memcpy@plt");
		assert_string_equal(function_at(symbols, call.decoded.target + 4)->name,
				    "memcpy@plt");
		if (i == 0)
			assert_string_equal(
				function_at(symbols, address_of("library_sizeless") + 2)->name,
				"library_sizeless");
		assert_ok(symbols_locate(symbols, 0, &chain));
		assert_int_equal(chain.count, 0);
		symbols_close(symbols);
	}
}

static void a_stripped_function_keeps_its_bounds(void **state)
{
	struct symbols *whole = open_path(SPECIMEN("plain"));
	struct symbols *stripped = open_path(SPECIMEN("stripped"));
	uint64_t start = first_call(whole, address_of("library_spin")).decoded.target;
	struct symbols_function named = *function_at(whole, start);
	assert_string_equal(named.name, "hidden_loop");

	AUTO(mem_release) char *name = mem_printf("libspecimen_stripped.so+0x%lx", start);
	for (uint64_t address = start; address < start + named.size_bytes; address++) {
		const struct symbols_function *function = function_at(stripped, address);
		assert_string_equal(function->name, name);
		assert_true(function->is_unnamed);
		assert_int_equal(function->size_bytes, named.size_bytes);
	}
	symbols_close(whole);
	symbols_close(stripped);
}

static void debug_files_are_found_under_a_container_s_root(void **state)
{
	static const char *const parts[] = { "/usr", "/lib", "/debug", "/.build-id", "/ab" };
	char root[] = "/tmp/warpline-test-XXXXXX", path[256];
	assert_non_null(mkdtemp(root));
	char *end = stpcpy(path, root);
	for (size_t i = 0; i < COUNT_OF(parts); i++) {
		end = stpcpy(end, parts[i]);
		assert_int_equal(mkdir(path, 0700), 0);
	}
	stpcpy(end, "/0123456789cdef.debug");
	assert_int_equal(symlink(SPECIMEN("compressed"), path), 0);

	AUTO(fd_release) int fd = io_open(SPECIMEN("stripped"), O_RDONLY);
	struct symbols *symbols = NULL;
	assert_ok(symbols_open(fd, &(struct debug_search){ .path = "/lib/x.so", .root = root },
			       &symbols));
	assert_ok(symbols_load_dwarf(symbols));
	assert_string_equal(symbols_summary(symbols)->debug_path, path);
	function_at(symbols, inlined_address());
	assert_int_equal(chain.count, 3);
	symbols_close(symbols);
	for (; strlen(path) >= strlen(root); *strrchr(path, '/') = 0)
		assert_int_equal(remove(path), 0);
}

static int memory_file(const struct bytes *content)
{
	int fd = memfd_create("specimen", MFD_CLOEXEC);
	assert_ok(io_write(fd, content->items, content->count));
	return fd;
}

static void a_rewritten_file_never_gives_wrong_names(void **state)
{
	AUTO(vec_deinit) struct bytes content = { 0 };
	assert_ok(io_load(SPECIMEN("plain"), 1 << 24, &content));

	AUTO(fd_release) int small = memory_file(&content);
	struct symbols *symbols = open_fd(small, "small.so");
	assert_int_equal(ftruncate(small, 0), 0);
	assert_string_equal(function_at(symbols, inlined_address())->name, "library_place");
	assert_int_equal(chain.count, 3);
	symbols_close(symbols);

	AUTO(fd_release) int large = memory_file(&content);
	assert_int_equal(ftruncate(large, 64 << 20), 0);
	symbols = open_fd(large, "large.so");
	assert_string_equal(function_at(symbols, address_of("library_copy"))->name, "library_copy");
	assert_int_equal(ftruncate(large, 0), 0);
	assert_fails(symbols_locate(symbols, inlined_address(), &chain), ERR_MALFORMED,
		     "rewritten");
	symbols_trim(symbols);
	symbols_close(symbols);
}

static void a_file_cut_in_mid_read_gives_zeroes(void **state)
{
	AUTO(fd_release)
	int fd = memory_file(&(struct bytes){ .items = (uint8_t *)"x", .count = 1 });
	volatile char *bytes = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);
	guard_install();
	guard_enter();
	assert_int_equal(bytes[0], 'x');
	assert_true(guard_leave());
	guard_enter();
	assert_int_equal(ftruncate(fd, 0), 0);
	assert_int_equal(bytes[0], 0);
	assert_false(guard_leave());
	munmap((void *)bytes, 1);
}

/* Returns how many addresses were found in a function. */
static unsigned read_all_of(const struct bytes *content, uint64_t start)
{
	AUTO(fd_release) int fd = memory_file(content);
	struct symbols *symbols = NULL;
	AUTO(err_release)
	struct err *err = symbols_open(
		fd, &(struct debug_search){ .path = "damaged.so", .root = "" }, &symbols);
	if (err)
		return 0;
	assert_ok(symbols_load_dwarf(symbols));
	unsigned found = 0;
	for (uint64_t address = start; address < start + 600; address += 7) {
		struct symbols_instruction instruction;
		assert_ok(symbols_locate(symbols, address, &chain));
		assert_ok(symbols_decode(symbols, &address, 1, &instruction));
		for (size_t i = 0; i < chain.count; i++)
			assert_in_range(strlen(chain.places[i].function.name), 0, content->count);
		found += chain.count > 0;
	}
	symbols_close(symbols);
	return found;
}

static void damaged_files_never_crash(void **state)
{
	static const char *const paths[] = { SPECIMEN("plain"), SPECIMEN("compressed") };
	const char *rounds_text = getenv("WARPLINE_FUZZ_ROUNDS");
	long rounds = rounds_text ? strtol(rounds_text, NULL, 10) : 1500, survivors = 0;
	uint64_t seed = 1, start = address_of("library_before") - 300;
	for (long round = 0; round < rounds; round++) {
		AUTO(vec_deinit) struct bytes content = { 0 };
		assert_ok(io_load(paths[round % 8 == 0], 1 << 24, &content));
		/* Most of the file is padding, so aim at the bytes that mean something. */
		for (uint64_t left = 1 + test_random(&seed) % 12; left;) {
			size_t at = test_random(&seed) % content.count;
			if (!content.items[at] && test_random(&seed) % 16)
				continue;
			content.items[at] =
				left-- % 3 ? test_random(&seed) : 0xffu * (round % 2 == 0);
		}
		if (round % 50 == 0)
			content.count = test_random(&seed) % content.count;
		survivors += read_all_of(&content, start) > 0;
	}
	assert_in_range(survivors, rounds / 2, rounds - 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_address_gives_its_chain_of_inlined_calls),
		cmocka_unit_test(a_body_reads_like_its_inlined_copies),
		cmocka_unit_test(aliases_stubs_and_labels_have_names),
		cmocka_unit_test(a_stripped_function_keeps_its_bounds),
		cmocka_unit_test(debug_files_are_found_under_a_container_s_root),
		cmocka_unit_test(a_rewritten_file_never_gives_wrong_names),
		cmocka_unit_test(a_file_cut_in_mid_read_gives_zeroes),
		cmocka_unit_test(damaged_files_never_crash),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
