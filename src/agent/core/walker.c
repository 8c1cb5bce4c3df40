#include "agent/core/walker.h"

#include <string.h>

#include "agent/core/loader.h"
#include "agent/core/system.h"
#include "format/ring_messages.h"

enum {
	MODULES = 48,
	MEMOS = 8,
	WALKS_A_MEMO = 7, /* a trail costs a walk, so only stacks that recur should get one */
	FIRST_FRAMES = 512,
	FRAMES_A_MESSAGE = 448, /* fits a small block */
	MAX_SLOW_SEARCHES = 48, /* in one walk */
	PAGE_BYTES = SYSTEM_LEAST_PAGE_BYTES,
	/* Linux maps nothing this close below the first stack. Deeper frames are read slowly. */
	DIRECT_STACK_BYTES = 64 << 20,
};

struct module {
	struct loaded_code code; /* unused if `end` is 0 */
	uint64_t checked_in;	 /* a value of the walker's `pass` */
	bool is_sent;
};

/* The thread's own stack. [low, top) is known to be readable; nothing below `floor` is tried. */
struct own_stack {
	uint64_t floor, low, top;
};

struct walker {
	size_t size_bytes;
	struct unwind_cache *cache;
	/* `sent` is what the recorder has, outermost first; `pcs` is innermost first. */
	uint64_t *pcs, *sent;
	size_t capacity, first, count, sent_count;

	struct own_stack stack;
	uint64_t readable_page; /* elsewhere, during one walk */

	uint64_t epoch, pass;
	unsigned searches, next_module;
	struct module modules[MODULES];
	uint64_t first_frames[2 * FIRST_FRAMES];

	unsigned walks;
	uint64_t memo_seeds[MEMOS], memo_hashes[MEMOS];
	struct unwind_trail trails[MEMOS];
};

extern void *__libc_stack_end; /* NOLINT(bugprone-reserved-identifier) */

/* glibc puts a thread's descriptor at the top of its stack, for all but the first thread. */
static struct own_stack find_own_stack(void)
{
	uint64_t top = system_tid() == system_pid() ? (uintptr_t)__libc_stack_end
						    : (uintptr_t)pthread_self();
	top = align_up(top + 1, PAGE_BYTES);
	return (struct own_stack){ top - MIN(top, DIRECT_STACK_BYTES), top, top };
}

struct walker *walker_new(unsigned cache_bits)
{
	size_t cache_offset = align_up(sizeof(struct walker), 64);
	size_t size_bytes = cache_offset + unwind_cache_bytes(cache_bits);
	struct walker *walker = system_map(size_bytes);
	if (!walker)
		return NULL;
	walker->size_bytes = size_bytes;
	walker->cache = unwind_cache_init((char *)walker + cache_offset, cache_bits);
	walker->pcs = walker->first_frames;
	walker->sent = walker->first_frames + FIRST_FRAMES;
	walker->capacity = FIRST_FRAMES;
	walker->stack = find_own_stack();
	return walker;
}

static void free_frames(struct walker *walker)
{
	if (walker->pcs != walker->first_frames)
		system_unmap(walker->pcs, 2 * walker->capacity * sizeof(uint64_t));
}

void walker_free(struct walker *walker)
{
	if (!walker)
		return;
	free_frames(walker);
	system_unmap(walker, walker->size_bytes);
}

static bool grow_frames(struct walker *walker)
{
	size_t capacity = MIN(walker->capacity * 8, MESSAGE_MAX_FRAMES);
	uint64_t *pcs =
		capacity > walker->capacity ? system_map(2 * capacity * sizeof(uint64_t)) : NULL;
	if (!pcs)
		return false;
	free_frames(walker);
	walker->pcs = pcs;
	walker->sent = pcs + capacity;
	walker->capacity = capacity;
	walker->sent_count = 0;
	return true;
}

static struct module *known_module(struct walker *walker, uint64_t address)
{
	for (struct module *module = walker->modules; module < walker->modules + MODULES;
	     module++) {
		if (address < module->code.start || address >= module->code.end)
			continue;
		if (module->checked_in == walker->pass || loader_still_has(&module->code)) {
			module->checked_in = walker->pass;
			return module;
		}
		module->code.end = 0;
	}
	return NULL;
}

/* The recorder puts a mapping over whatever was there, which then has to be sent again. */
static void forget_range(struct walker *walker, uint64_t start, uint64_t end)
{
	for (struct module *module = walker->modules; module < walker->modules + MODULES; module++)
		if (module->code.start < end && start < module->code.end)
			module->code.end = 0;
}

static enum loader_result find_code(struct walker *walker, uint64_t address,
				    struct module **module_out)
{
	*module_out = known_module(walker, address);
	if (*module_out)
		return LOADER_CODE;
	if (address >= walker->stack.low && address < walker->stack.top)
		return LOADER_DATA;
	if (!system_is_readable(address) ||
	    (loader_is_slow() && ++walker->searches > MAX_SLOW_SEARCHES))
		return LOADER_DATA;

	struct loaded_code code;
	enum loader_result result = loader_find(address, &code);
	if (result != LOADER_CODE)
		return result;
	forget_range(walker, code.start, code.end);
	*module_out = &walker->modules[walker->next_module++ % MODULES];
	**module_out = (struct module){ .code = code, .checked_in = walker->pass };
	return LOADER_CODE;
}

/* Readable memory that the loader knows nothing of may hold generated code. */
static bool find_module(void *context, uint64_t pc, struct unwind_module *module_out)
{
	struct module *module;
	enum loader_result result = find_code(context, pc, &module);
	if (module) {
		const struct loaded_code *code = &module->code;
		*module_out = (struct unwind_module){ code->start, code->end, code->bias,
						      code->fingerprint, &code->table };
	} else {
		uint64_t page = pc & -PAGE_BYTES;
		*module_out = (struct unwind_module){ page, page + PAGE_BYTES, .key = 2 };
	}
	return result != LOADER_DATA;
}

/* For signal stacks and coroutines. */
static bool read_word(void *context, uint64_t address, uint64_t *word_out)
{
	struct walker *walker = context;
	if (address % sizeof(*word_out))
		return system_read(address, sizeof(*word_out), word_out);
	if ((address | (PAGE_BYTES - 1)) != walker->readable_page && !system_is_readable(address))
		return false;
	walker->readable_page = address | (PAGE_BYTES - 1);
	*word_out = *(const uint64_t *)address;
	return true;
}

/* Extends what is known to be readable down to `sp`. A guard page stops it if `sp` is elsewhere. */
static void extend_stack(struct own_stack *stack, uint64_t sp)
{
	uint64_t low = stack->low;
	for (; low > sp && sp >= stack->floor; low -= PAGE_BYTES)
		if (!system_is_readable(low - PAGE_BYTES))
			stack->floor = low;
	if (sp >= stack->floor)
		stack->low = low;
}

static struct unwind_target target_of(struct walker *walker)
{
	return (struct unwind_target){
		.context = walker,
		.find_module = find_module,
		.stack = (const uint8_t *)walker->stack.low,
		.stack_address = walker->stack.low,
		.stack_bytes = walker->stack.top - walker->stack.low,
		.read_word = read_word,
		.epoch = walker->epoch,
	};
}

enum unwind_end walker_walk(struct walker *walker, const struct unwind_registers *registers,
			    uint64_t epoch)
{
	walker->pass += !epoch || epoch != walker->epoch;
	walker->epoch = epoch;
	walker->first = walker->readable_page = 0;
	extend_stack(&walker->stack, registers->values[UNWIND_SP]);
	const struct unwind_target target = target_of(walker);
	enum unwind_end end;
	do {
		walker->searches = 0;
		end = unwind_walk(&target, walker->cache, registers, walker->capacity, walker->pcs,
				  &walker->count);
	} while (end == UNWIND_TOO_DEEP && grow_frames(walker));
	/* With searches left out, frames may have been too. */
	return walker->searches > MAX_SLOW_SEARCHES ? UNWIND_NO_RULES : end;
}

uint64_t walker_recall(const struct walker *walker, const struct unwind_registers *registers,
		       uint64_t seed)
{
	for (unsigned i = 0; i < MEMOS; i++)
		if (walker->memo_seeds[i] == seed &&
		    unwind_trail_holds(&walker->trails[i], registers))
			return walker->memo_hashes[i];
	return 0;
}

void walker_remember(struct walker *walker, const struct unwind_registers *registers, uint64_t seed,
		     uint64_t hash)
{
	if (walker->count > UNWIND_TRAIL_WORDS || ++walker->walks % WALKS_A_MEMO)
		return;
	unsigned i = walker->walks / WALKS_A_MEMO % MEMOS;
	const struct unwind_target target = target_of(walker);
	bool is_made = unwind_trail_make(&target, walker->cache, registers, &walker->trails[i]);
	walker->memo_seeds[i] = is_made ? seed : 0;
	walker->memo_hashes[i] = hash;
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
	unsigned __int128 product = (unsigned __int128)(hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* In two chains, which the CPU works on side by side. */
uint64_t walker_hash(const struct walker *walker, uint64_t seed)
{
	uint64_t even = seed, odd = ~seed * 3;
	for (size_t i = 0; i + 1 < walker->count; i += 2) {
		even = mix(even, walker->pcs[i]);
		odd = mix(odd, walker->pcs[i + 1]);
	}
	return mix(mix(even, walker->count % 2 ? walker->pcs[walker->count - 1] : 0), odd);
}

static bool lies_in(const struct agent_range *ranges, size_t count, uint64_t address)
{
	for (size_t i = 0; i < count; i++)
		if (address >= ranges[i].start && address < ranges[i].end)
			return true;
	return false;
}

void walker_trim(struct walker *walker, const struct agent_range *ranges, size_t count)
{
	for (; walker->first + 1 < walker->count; walker->first++) {
		uint64_t pc = walker->pcs[walker->first];
		struct module *module;
		if (!lies_in(ranges, count, pc) &&
		    (find_code(walker, pc, &module) != LOADER_CODE || !module->code.is_agent))
			break;
	}
}

static bool send_mappings(struct walker *walker, struct ring_writer *writer)
{
	uint64_t start = 0, end = 0;
	for (size_t i = walker->first; i < walker->count; i++) {
		uint64_t pc = walker->pcs[i];
		if (pc >= start && pc < end)
			continue;
		struct module *module;
		walker->searches = 0;
		if (find_code(walker, pc, &module) == LOADER_CODE) {
			start = module->code.start;
			end = module->code.end;
			module->is_sent = module->is_sent || loader_describe(&module->code, writer);
			if (!module->is_sent)
				return false;
		} else {
			start = pc & -PAGE_BYTES;
			end = start + PAGE_BYTES;
			if (!loader_describe_generated(start, end, writer))
				return false;
		}
	}
	return true;
}

bool walker_send(struct walker *walker, struct ring_writer *writer)
{
	if (!send_mappings(walker, writer))
		return false;
	size_t total = walker->count - walker->first, kept = 0;
	const uint64_t *outermost = walker->pcs + walker->count - 1;
	while (kept < MIN(total, walker->sent_count) && walker->sent[kept] == *(outermost - kept))
		kept++;
	while (kept < total || kept < walker->sent_count) {
		size_t count = MIN(total - kept, FRAMES_A_MESSAGE);
		struct message_frames *frames = ring_reserve(
			writer, MESSAGE_FRAMES, sizeof(*frames) + count * sizeof(uint64_t), false);
		if (!frames)
			return false;
		frames->kept = kept;
		uint64_t *pcs = (uint64_t *)(frames + 1);
		for (size_t i = 0; i < count; i++, kept++)
			pcs[i] = walker->sent[kept] = *(outermost - kept);
		ring_commit(writer);
		walker->sent_count = kept;
	}
	return true;
}
