#include "analysis/gpu/lanes.h"

#include "analysis/gpu/warp.h"
#include "base/mem.h"

enum { SECTOR_BYTES = 32, BANK_BYTES = 4, BANKS = 32 };

/* Adds a number to a set of at most one for each thread. Returns whether it was new. */
static bool add_distinct(uint32_t *set, unsigned *count, uint32_t number)
{
	for (unsigned i = 0; i < *count; i++)
		if (set[i] == number)
			return false;
	set[(*count)++] = number;
	return true;
}

static unsigned count_units(const struct warp_value *address, uint32_t threads, unsigned unit_bytes)
{
	uint32_t units[WARP_THREADS];
	unsigned count = 0;
	for (unsigned lane = 0; lane < WARP_THREADS; lane++)
		if (threads >> lane & 1)
			add_distinct(units, &count, address->lanes[lane] / unit_bytes);
	return count;
}

/* A wavefront reads one word from each bank. */
static unsigned count_wavefronts(const struct warp_value *address, uint32_t threads, unsigned bytes)
{
	uint32_t words[WARP_THREADS];
	unsigned count = 0, in_bank[BANKS] = { 0 }, most = 0;
	for (unsigned lane = 0; lane < WARP_THREADS; lane++) {
		uint32_t word = address->lanes[lane] / BANK_BYTES;
		if (!(threads >> lane & 1) || !add_distinct(words, &count, word))
			continue;
		for (unsigned next = 0; next * BANK_BYTES < bytes; next++) {
			unsigned hits = ++in_bank[(word + next) % BANKS];
			most = MAX(most, hits);
		}
	}
	return most;
}

static struct gpu_spread spread_of(const struct gpu_op *op, const struct warp_value *address,
				   uint32_t threads)
{
	bool is_shared = op->kind == GPU_KIND_SHARED;
	/* Banks depend on an argument's low bits, which cannot be guessed. */
	if (!address->is_known || !threads || (is_shared && address->is_scaled))
		return (struct gpu_spread){ 0 };
	unsigned bytes = op->bits / 8, addresses = count_units(address, threads, 1);
	unsigned unit_bytes = is_shared ? BANKS * BANK_BYTES : SECTOR_BYTES;
	return (struct gpu_spread){
		.transactions = is_shared ? count_wavefronts(address, threads, bytes)
					  : count_units(address, threads, SECTOR_BYTES),
		.ideal = (addresses * bytes + unit_bytes - 1) / unit_bytes,
		.threads = __builtin_popcount(threads),
		.addresses = addresses,
		.is_scaled = address->is_scaled,
	};
}

struct err *lanes_predict(struct gpu_code *code, const struct gpu_shape *shape)
{
	const int64_t *block = shape->block;
	if (!code->has_text || !block[0] || !block[1] || !block[2])
		return NULL;
	AUTO(mem_release) struct warp *warp = mem_alloc(1, sizeof(*warp));
	/* By instruction: the threads that a branch sent ahead to it. */
	AUTO(mem_release) uint32_t *waiting = mem_alloc(code->instructions.count, sizeof(*waiting));
	if (!warp || !waiting)
		return err_no_memory();
	warp->shape = shape;

	int64_t size = MIN(block[0] * block[1], WARP_THREADS) * block[2];
	uint32_t active = size < WARP_THREADS ? (1u << size) - 1 : UINT32_MAX;
	const struct gpu_instruction *unsure_until = code->instructions.items;
	VEC_FOR(instruction, &code->instructions) {
		const struct gpu_op *op = &instruction->op;
		active |= waiting[instruction - code->instructions.items];
		uint32_t guard = 0;
		bool is_certain = warp_guard(warp, instruction->mnemonic, &guard);
		/* What all threads decide alike, the guessed arguments decided: see both ways. */
		bool splits = is_certain && (active & guard) && (active & ~guard);
		uint32_t threads = splits ? active & guard : active;

		bool is_data = op->kind == GPU_KIND_GLOBAL || op->kind == GPU_KIND_SHARED;
		if (is_data && op->bits && op->access != GPU_ACCESS_COPY) {
			struct warp_value address = warp_address(warp, instruction->operands, op);
			instruction->predicted = spread_of(op, &address, threads);
			instruction->predicted.may_be_fewer =
				!is_certain || instruction < unsure_until;
		}
		warp_trace(warp, instruction->mnemonic, instruction->operands, op);

		const struct gpu_instruction *joins =
			instruction->flow == FLOW_RETURN
				? code->instructions.items + code->instructions.count
				: instruction->target;
		if (!is_certain && joins && joins > unsure_until)
			unsure_until = joins;
		if (splits && instruction->target > instruction)
			waiting[instruction->target - code->instructions.items] |= threads;
		if (splits &&
		    (instruction->target > instruction || instruction->flow == FLOW_RETURN))
			active &= ~threads;
	}
	return NULL;
}
