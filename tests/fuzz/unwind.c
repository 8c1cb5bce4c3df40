/* The unwind tables of an ELF file: loading them, and walking random stacks by them. */
#include <fcntl.h>
#include <stdlib.h>

#include "base/io.h"
#include "base/mem.h"
#include "fuzz/fuzz.h"
#include "unwind/cfi.h"
#include "unwind/table_file.h"

enum { WORDS = 128, STACK = 1 << 30, CAPACITY = 16, CACHE_BITS = 4, WALKS = 64 };

/* The seed's code lies here. */
enum { CODE_BYTES = 0x800 };

static bool find_module(void *table, uint64_t pc, struct unwind_module *module_out)
{
	*module_out = (struct unwind_module){ .end = CODE_BYTES, .key = 1, .table = table };
	return pc < CODE_BYTES;
}

static void walk(struct unwind_table *table)
{
	AUTO(mem_release) uint64_t *stack = mem_alloc(WORDS, sizeof(*stack));
	AUTO(mem_release) uint64_t *pcs = mem_alloc(CAPACITY, sizeof(*pcs));
	AUTO(mem_release) void *memory = mem_alloc(1, unwind_cache_bytes(CACHE_BITS));
	struct unwind_cache *cache = unwind_cache_init(memory, CACHE_BITS);
	for (size_t i = 0; i < WORDS; i++)
		stack[i] = i % 4 ? hash_u64(i) % CODE_BYTES : STACK + hash_u64(i) % WORDS * 8;
	const struct unwind_target target = { table, find_module, (const uint8_t *)stack, STACK,
					      .stack_bytes = WORDS * sizeof(*stack) };
	for (size_t i = 0; i < WALKS; i++) {
		struct unwind_registers registers = { i * CODE_BYTES / WALKS + i % 7,
						      .known = UINT32_MAX };
		memcpy(registers.values, stack + i, sizeof(registers.values));
		registers.values[UNWIND_SP] = STACK + 8 * i;
		size_t count = 0;
		unwind_walk(&target, cache, &registers, CAPACITY, pcs, &count);
		if (count < 1 || count > CAPACITY)
			abort();
	}
}

static void run(struct cursor input)
{
	AUTO(fd_release) int fd = io_open(fuzz_file(input), O_RDONLY);
	struct unwind_table *table = NULL;
	AUTO(err_release) struct err *err = unwind_table_load(fd, &table);
	if (!err)
		walk(table);
	unwind_table_free(table);
}

FUZZ_TARGET(unwind, .run = run, .seeds = "tests/fixtures/fuzz/*.elf");
