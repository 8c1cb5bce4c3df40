/*
 * Walks a stack by the rules in `.eh_frame`, over a copy of the stack or over live memory.
 * Needs libc alone, never allocates, and is safe in a signal handler.
 */
#pragma once

#include "base/macros.h"

/* Register numbers are DWARF's. The program counter has a field of its own. */
#if defined(__x86_64__)
enum { UNWIND_FP = 6, UNWIND_SP = 7, UNWIND_REGISTERS = 16 };
#elif defined(__aarch64__)
enum { UNWIND_FP = 29, UNWIND_SP = 31, UNWIND_REGISTERS = 32 };
#endif

struct unwind_registers {
	uint64_t pc;
	uint64_t values[UNWIND_REGISTERS];
	uint32_t known; /* a bit for each of `values` */
};

/* One module's rules. Addresses are the file's own, before relocation. */
struct unwind_table {
	const uint8_t *header; /* `.eh_frame_hdr` */
	size_t header_bytes;
	uint64_t header_vaddr;
	const uint8_t *frames; /* `.eh_frame`; the size may be an upper bound */
	size_t frames_bytes;
	uint64_t frames_vaddr;

	/* For code that the rules leave out. Returns how many bytes it copied. May be NULL. */
	size_t (*read_code)(const struct unwind_table *table, uint64_t vaddr, size_t size_bytes,
			    uint8_t *bytes_out);
	uint64_t entry_vaddr;
};

/* Where code at a run-time address comes from. */
struct unwind_module {
	uint64_t start, end; /* the mapping; the answer holds for all of it */
	uint64_t bias;	     /* run-time address less the file's address */
	uint64_t key;	     /* for the cache: not 0, and never reused for other code */
	const struct unwind_table *table; /* NULL if the code has no rules */
};

struct unwind_target {
	void *context;
	/* False if no code is mapped at `pc`. */
	bool (*find_module)(void *context, uint64_t pc, struct unwind_module *module_out);
	/* Stack memory that can be read directly: `stack[0]` is the byte at `stack_address`. */
	const uint8_t *stack;
	uint64_t stack_address;
	size_t stack_bytes;
	/* Reads a word anywhere else, without faulting. May be NULL. */
	bool (*read_word)(void *context, uint64_t address, uint64_t *word_out);
	/*
	 * If not 0, a promise that find_module() repeats its answers for as long as this number
	 * stays the same. Cached frames then do without it.
	 */
	uint64_t epoch;
	/* If not NULL, gets each frame's stack pointer, at the same position as its address. */
	uint64_t *sps_out;
};

/* Parsed rules by module and address. Zeroed is empty; for one thread at a time. */
struct unwind_cache;

enum unwind_end {
	UNWIND_COMPLETE,  /* reached the first frame of the thread */
	UNWIND_TOO_DEEP,  /* ran past the copied stack, or filled the output */
	UNWIND_NO_RULES,  /* met code without unwind rules */
	UNWIND_BAD_FRAME, /* the rules led to nonsense */
};

/* Memory to set aside, aligned to 8 bytes, for a cache of 2^`bits` rules; at least 3. */
size_t unwind_cache_bytes(unsigned bits);
struct unwind_cache *unwind_cache_init(void *zeroed_memory, unsigned bits);

/*
 * Stores an address in each frame, innermost first: the exact one where the frame was interrupted,
 * else the return address less 1, so that it lies in the call. A signal's trampoline, which
 * nothing called, has its exact address.
 */
enum unwind_end unwind_walk(const struct unwind_target *target, struct unwind_cache *cache,
			    const struct unwind_registers *registers, size_t capacity,
			    uint64_t *pcs_out, size_t *count_out);

enum { UNWIND_TRAIL_WORDS = 60 };

/*
 * Everything that a walk of live memory depended on. While the code stays the same and the trail
 * holds, a walk would give the same frames, and checking is several times quicker than walking.
 */
struct unwind_trail {
	uint64_t pc, sp;
	const uint64_t *addresses[UNWIND_TRAIL_WORDS];
	uint64_t values[UNWIND_TRAIL_WORDS];
	uint64_t fp;
	bool uses_fp;
	unsigned count;
};

/* False, with a trail that never holds, unless the stack is complete, short and plain. */
bool unwind_trail_make(const struct unwind_target *target, struct unwind_cache *cache,
		       const struct unwind_registers *registers, struct unwind_trail *trail_out);

static inline bool unwind_trail_holds(const struct unwind_trail *trail,
				      const struct unwind_registers *registers)
{
	if (trail->sp != registers->values[UNWIND_SP] || trail->pc != registers->pc ||
	    (trail->uses_fp && trail->fp != registers->values[UNWIND_FP]))
		return false;
	for (unsigned i = 0; i < trail->count; i++)
		if (*trail->addresses[i] != trail->values[i])
			return false;
	return true;
}
