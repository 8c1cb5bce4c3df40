/* Rules written out by hand, rules from files, and both after damage. */
#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"
#include "base/mem.h"
#include "support/test.h"
#include "unwind/cfi.h"
#include "unwind/expression.h"
#include "unwind/table_file.h"

#define BYTES(text) (text), sizeof(text) - 1

static void expressions_give_their_values(void **state)
{
	static const struct {
		const char *name, *program;
		size_t size_bytes;
		enum expression_result result;
		int64_t value;
	} cases[] = {
		{ "signed constants", BYTES("\x09\xfe\x0b\xfd\xff\x1e"), EXPRESSION_OK, 6 },
		{ "unsigned constants", BYTES("\x08\xfe\x10\x80\x01\x1c"), EXPRESSION_OK, 126 },
		{ "register and offset", BYTES("\x73\x78"), EXPRESSION_OK, 992 },
		{ "memory", BYTES("\x73\x08\x06"), EXPRESSION_OK, 0x1234 },
		{ "one byte of memory", BYTES("\x73\x08\x94\x01"), EXPRESSION_OK, 0x34 },
		{ "rot", BYTES("\x31\x32\x33\x17\x3a\x1e\x22\x3a\x1e\x22"), EXPRESSION_OK, 213 },
		{ "swap, over, pick", BYTES("\x31\x35\x16\x14\x15\x01\x1c"), EXPRESSION_OK, 4 },
		{ "signed division", BYTES("\x09\xf7\x32\x1b"), EXPRESSION_OK, -4 },
		{ "signed shift", BYTES("\x09\xf0\x32\x26\x19"), EXPRESSION_OK, 4 },
		{ "signed comparison", BYTES("\x09\xff\x30\x2d"), EXPRESSION_OK, 1 },
		{ "a loop", BYTES("\x33\x31\x1c\x12\x28\xfa\xff"), EXPRESSION_OK, 0 },
		{ "endless loop", BYTES("\x2f\xfd\xff"), EXPRESSION_DAMAGED, 0 },
		{ "jump outside", BYTES("\x2f\x10\x00"), EXPRESSION_DAMAGED, 0 },
		{ "division by zero", BYTES("\x31\x30\x1b"), EXPRESSION_DAMAGED, 0 },
		{ "empty", BYTES(""), EXPRESSION_DAMAGED, 0 },
		{ "unknown register", BYTES("\x74\x00"), EXPRESSION_UNKNOWN_REGISTER, 0 },
		{ "past the stack", BYTES("\x73\x09\x06"), EXPRESSION_UNREADABLE, 0 },
	};
	const uint64_t stack[] = { 0, 0x1234 };
	const struct unwind_target target = { .stack = (const uint8_t *)stack,
					      .stack_address = 1000,
					      .stack_bytes = sizeof(stack) };
	const struct unwind_registers registers = { .values[3] = 1000, .known = 1 << 3 };
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		uint64_t value = 0;
		enum expression_result result =
			expression_evaluate(cursor_over(cases[i].program, cases[i].size_bytes),
					    &target, &registers, NULL, &value);
		if (result != cases[i].result || (!result && (int64_t)value != cases[i].value))
			fail_msg("%s: result %d, value %ld", cases[i].name, result, (long)value);
	}
}

enum { CODE = 0x1000 };

/* One function of 256 bytes at CODE. At its start, the CFA is register 7 plus 8. */
static enum cfi_result row_of(const char *program, size_t size_bytes, uint64_t vaddr,
			      struct cfi_row *row_out)
{
	uint8_t frames[256] = "\x0c\0\0\0\0\0\0\0\x01\0\x01\x78\x10\x0c\x07\x08";
	const uint32_t description[] = { 20 + size_bytes, 20, CODE, 0, 256, 0 };
	memcpy(frames + 16, description, sizeof(description));
	memcpy(frames + 40, program, size_bytes);
	const uint32_t header[] = { 0x3b030301, 0, 1, CODE, 16 };
	const struct unwind_table table = { .header = (const uint8_t *)header,
					    .header_bytes = sizeof(header),
					    .frames = frames,
					    .frames_bytes = 40 + size_bytes };
	return cfi_find_row(&table, vaddr, row_out);
}

static void instructions_give_their_rows(void **state)
{
	static const struct {
		const char *name, *program;
		size_t size_bytes;
		unsigned at;
		int cfa_register, cfa_offset;
		struct cfi_rule third;
	} cases[] = {
		{ "before an advance", BYTES("\x44\x0e\x10"), 3, 7, 8, { CFI_SAME, 0 } },
		{ "at an advance",
		  BYTES("\x44\x0e\x10\x83\x02"),
		  4,
		  7,
		  16,
		  { CFI_AT_OFFSET, -16 } },
		{ "long advances",
		  BYTES("\x02\x01\x03\x01\0\x04\x01\0\0\0\x0d\x06\x41\x0d\x05"),
		  3,
		  6,
		  8,
		  { CFI_SAME, 0 } },
		{ "remembered",
		  BYTES("\x0e\x20\x83\x03\x0a\x0e\x08\xc3\x41\x0b"),
		  1,
		  7,
		  32,
		  { CFI_AT_OFFSET, -24 } },
		{ "restored", BYTES("\x83\x03\x06\x03"), 0, 7, 8, { CFI_SAME, 0 } },
		{ "signed forms",
		  BYTES("\x12\x06\x7e\x11\x03\x7f"),
		  0,
		  6,
		  16,
		  { CFI_AT_OFFSET, 8 } },
		{ "a value", BYTES("\x13\x7c\x14\x03\x02"), 0, 7, 32, { CFI_IS_OFFSET, -16 } },
		{ "a register", BYTES("\x2e\x10\x09\x03\x05"), 0, 7, 8, { CFI_IN_REGISTER, 5 } },
		{ "a vector register",
		  BYTES("\x05\x48\x02\x07\x03"),
		  0,
		  7,
		  8,
		  { CFI_UNDEFINED, 0 } },
	};
	struct cfi_row row;
	for (size_t i = 0; i < COUNT_OF(cases); i++)
		if (row_of(cases[i].program, cases[i].size_bytes, CODE + cases[i].at, &row) !=
			    CFI_FOUND ||
		    row.cfa_register != cases[i].cfa_register ||
		    row.cfa_offset != cases[i].cfa_offset ||
		    memcmp(&row.columns[3], &cases[i].third, sizeof(cases[i].third)) != 0)
			fail_msg("%s", cases[i].name);
	assert_int_equal(row_of(BYTES(""), CODE - 1, &row), CFI_ABSENT);
	assert_int_equal(row_of(BYTES(""), CODE + 256, &row), CFI_ABSENT);
	assert_int_equal(row_of(BYTES("\x0b"), CODE, &row), CFI_DAMAGED);
	assert_int_equal(row_of(BYTES("\x3f"), CODE, &row), CFI_DAMAGED);
}

static struct bytes own_file(void)
{
	struct bytes file = { 0 };
	assert_ok(io_load("/proc/self/exe", 1 << 28, &file));
	return file;
}

static int file_of(const struct bytes *file)
{
	int fd = memfd_create("elf", 0);
	assert_ok(io_write(fd, file->items, file->count));
	return fd;
}

static void hide_header(struct bytes *file)
{
	const Elf64_Ehdr *header = (const void *)file->items;
	Elf64_Phdr *segments = (void *)(file->items + header->e_phoff);
	for (int i = 0; i < header->e_phnum; i++)
		if (segments[i].p_type == PT_GNU_EH_FRAME)
			segments[i].p_type = PT_NULL;
}

static void hide_sections(struct bytes *file)
{
	Elf64_Ehdr *header = (void *)file->items;
	header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
}

static void rules_are_the_same_without_index_or_sections(void **state)
{
	void (*const changes[])(struct bytes *) = { hide_header, hide_sections };
	for (size_t i = 0; i < COUNT_OF(changes); i++) {
		AUTO(vec_deinit) struct bytes file = own_file();
		AUTO(fd_release) int whole_fd = file_of(&file);
		changes[i](&file);
		AUTO(fd_release) int changed_fd = file_of(&file);
		struct unwind_table *whole, *changed;
		assert_ok(unwind_table_load(whole_fd, &whole));
		assert_ok(unwind_table_load(changed_fd, &changed));
		unsigned found = 0;
		for (uint64_t vaddr = 0; vaddr < whole->frames_vaddr; vaddr += 13) {
			struct cfi_row a, b;
			enum cfi_result result = cfi_find_row(whole, vaddr, &a);
			assert_int_equal(cfi_find_row(changed, vaddr, &b), result);
			found += result == CFI_FOUND;
			assert_true(result != CFI_FOUND || a.cfa_offset == b.cfa_offset);
		}
		assert_true(found > 500);
		unwind_table_free(whole);
		unwind_table_free(changed);
	}
}

static void files_without_rules_are_refused(void **state)
{
	struct unwind_table *table;
	AUTO(vec_deinit) struct bytes file = own_file();
	hide_header(&file);
	hide_sections(&file);
	AUTO(fd_release) int bare_fd = file_of(&file);
	assert_fails(unwind_table_load(bare_fd, &table), ERR_NOT_FOUND, "no unwind rules");
	file.items[1] = 'X';
	AUTO(fd_release) int foreign_fd = file_of(&file);
	assert_fails(unwind_table_load(foreign_fd, &table), ERR_MALFORMED, "not an ELF file");
}

static bool find_whole_table(void *table, uint64_t pc, struct unwind_module *module_out)
{
	uint64_t end = ((struct unwind_table *)table)->frames_vaddr;
	*module_out = (struct unwind_module){ .end = end, .key = 1, .table = table };
	return pc < end;
}

/* Over a stack of random addresses of code and of itself. Counts how the walks end. */
static void walk_at_random(struct unwind_table *table, uint64_t *seed, unsigned *ends)
{
	enum { WORDS = 256, STACK = 1 << 30, CAPACITY = 16, BITS = 4 };
	AUTO(mem_release) uint64_t *stack = mem_alloc(WORDS, sizeof(*stack));
	AUTO(mem_release) uint64_t *pcs = mem_alloc(CAPACITY, sizeof(*pcs));
	AUTO(mem_release) void *memory = mem_alloc(1, unwind_cache_bytes(BITS));
	struct unwind_cache *cache = unwind_cache_init(memory, BITS);
	for (size_t i = 0; i < WORDS; i++)
		stack[i] = test_random(seed) % 4 ? test_random(seed) % (table->frames_vaddr + 1)
						 : STACK + test_random(seed) % WORDS * 8;
	const struct unwind_target target = { table, find_whole_table,	     (const uint8_t *)stack,
					      STACK, WORDS * sizeof(*stack), .epoch = *seed % 2 };
	for (size_t i = 0; i < 40; i++) {
		struct unwind_registers registers = { stack[i], .known = UINT32_MAX };
		memcpy(registers.values, stack + i + 1, sizeof(registers.values));
		registers.values[UNWIND_SP] = STACK + 8 * i;
		size_t count;
		ends[unwind_walk(&target, cache, &registers, CAPACITY, pcs, &count)]++;
		assert_in_range(count, 1, CAPACITY);
	}
}

static void damaged_rules_end_walks_without_a_crash(void **state)
{
	AUTO(fd_release) int fd = io_open("/proc/self/exe", 0);
	uint64_t seed = 1;
	unsigned ends[UNWIND_BAD_FRAME + 1] = { 0 };
	for (unsigned round = 0; round < 400; round++) {
		struct unwind_table *table;
		assert_ok(unwind_table_load(fd, &table));
		for (unsigned i = 0; i < round * 2; i++)
			((uint8_t *)table->frames)[test_random(&seed) % table->frames_bytes] =
				test_random(&seed) >> test_random(&seed) % 64;
		for (unsigned i = 0; i < round % 8; i++)
			((uint8_t *)table->header)[test_random(&seed) % table->header_bytes] =
				test_random(&seed);
		walk_at_random(table, &seed, ends);
		unwind_table_free(table);
	}
	assert_true(ends[UNWIND_NO_RULES] > 100 && ends[UNWIND_BAD_FRAME] > 100);
}

static void damaged_files_load_or_fail_without_a_crash(void **state)
{
	AUTO(vec_deinit) struct bytes file = own_file();
	AUTO(fd_release) int fd = file_of(&file);
	const Elf64_Ehdr *header = (const void *)file.items;
	uint64_t seed = 2;
	unsigned ends[UNWIND_BAD_FRAME + 1] = { 0 }, failures = 0;
	for (unsigned round = 0; round < 300; round++) {
		uint8_t bytes[1024];
		off_t offset = round % 2 ? 0 : (off_t)header->e_shoff + 512;
		memcpy(bytes, file.items + offset, sizeof(bytes));
		for (unsigned i = 0; i < 30; i++)
			bytes[test_random(&seed) % sizeof(bytes)] = test_random(&seed);
		assert_int_equal(pwrite(fd, bytes, sizeof(bytes), offset), sizeof(bytes));
		struct unwind_table *table = NULL;
		AUTO(err_release) struct err *err = unwind_table_load(fd, &table);
		if (err)
			failures++;
		else if (table->frames_vaddr < 1 << 30)
			walk_at_random(table, &seed, ends);
		unwind_table_free(table);
		assert_int_equal(pwrite(fd, file.items + offset, sizeof(bytes), offset),
				 sizeof(bytes));
	}
	assert_in_range(failures, 10, 290);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(expressions_give_their_values),
		cmocka_unit_test(instructions_give_their_rows),
		cmocka_unit_test(rules_are_the_same_without_index_or_sections),
		cmocka_unit_test(files_without_rules_are_refused),
		cmocka_unit_test(damaged_rules_end_walks_without_a_crash),
		cmocka_unit_test(damaged_files_load_or_fail_without_a_crash),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
