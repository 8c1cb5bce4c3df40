#include "agent/core/walker.h"

#include <string.h>

#include "agent/core/loader.h"
#include "agent/core/session.h"
#include "agent/core/system.h"
#include "agent/python/weave.h"
#include "format/ring_messages.h"

enum {
	MODULES = 48,
	MEMOS = 8,
	WALKS_A_MEMO = 7, /* a trail costs a walk, so only stacks that recur should get one */
	FIRST_FRAMES = 512,
	ARRAYS = 4,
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
	/* `sent` is what the recorder has, outermost first; the others are innermost first. */
	uint64_t *pcs, *sent, *sps, *woven;
	size_t capacity, first, count, sent_count;
	bool is_complete;

	struct own_stack stack;
	uint64_t readable_page; /* elsewhere, during one walk */

	uint64_t epoch, pass;
	unsigned searches, next_module;
	struct module modules[MODULES];
	uint64_t first_frames[ARRAYS * FIRST_FRAMES];

	unsigned walks;
	uint64_t memo_seeds[MEMOS], memo_hashes[MEMOS];
	struct unwind_trail trails[MEMOS];

	struct python_frames python;
	uint64_t interpreter_start, interpreter_end; /* its code that was met last */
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

static void place_frames(struct walker *walker, uint64_t *memory, size_t capacity)
{
	walker->pcs = memory;
	walker->sent = memory + capacity;
	walker->sps = memory + 2 * capacity;
	walker->woven = memory + 3 * capacity;
	walker->capacity = capacity;
	walker->sent_count = 0;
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
	place_frames(walker, walker->first_frames, FIRST_FRAMES);
	walker->stack = find_own_stack();
	return walker;
}

static void free_frames(struct walker *walker)
{
	if (walker->pcs != walker->first_frames)
		system_unmap(walker->pcs, ARRAYS * walker->capacity * sizeof(uint64_t));
}

void walker_free(struct walker *walker)
{
	if (!walker)
		return;
	free_frames(walker);
	python_frames_deinit(&walker->python);
	system_unmap(walker, walker->size_bytes);
}

static bool grow_frames(struct walker *walker)
{
	size_t capacity = MIN(walker->capacity * 8, MESSAGE_MAX_FRAMES);
	uint64_t *pcs = capacity > walker->capacity
				? system_map(ARRAYS * capacity * sizeof(uint64_t))
				: NULL;
	if (!pcs)
		return false;
	free_frames(walker);
	place_frames(walker, pcs, capacity);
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

/* NULL if there is none, or if it has been unloaded. */
static const struct interpreter *find_interpreter(struct walker *walker)
{
	const struct interpreter *interpreter = atomic_load(&interpreter_current);
	struct module *module;
	walker->searches = 0;
	if (!interpreter ||
	    find_code(walker, (uintptr_t)interpreter->own_thread_state, &module) != LOADER_CODE ||
	    module->code.fingerprint != interpreter->fingerprint)
		return NULL;
	walker->interpreter_start = module->code.start;
	walker->interpreter_end = module->code.end;
	return interpreter;
}

/* Leaves room for as many native frames. */
static void read_python(struct walker *walker)
{
	struct python_frames *python = &walker->python;
	python_frames_read(python, find_interpreter(walker), !walker->epoch);
	while (python->count > walker->capacity / 2 && grow_frames(walker))
		;
	python->is_cut |= python->count > walker->capacity / 2;
	python->count = MIN(python->count, walker->capacity / 2);
}

enum unwind_end walker_walk(struct walker *walker, const struct unwind_registers *registers,
			    uint64_t epoch)
{
	walker->pass += !epoch || epoch != walker->epoch;
	walker->epoch = epoch;
	walker->first = walker->readable_page = 0;
	extend_stack(&walker->stack, registers->values[UNWIND_SP]);
	read_python(walker);
	struct unwind_target target = target_of(walker);
	enum unwind_end end;
	do {
		walker->searches = 0;
		target.sps_out = walker->python.count ? walker->sps : NULL;
		end = unwind_walk(&target, walker->cache, registers,
				  walker->capacity - walker->python.count, walker->pcs,
				  &walker->count);
	} while (end == UNWIND_TOO_DEEP && grow_frames(walker));
	/* With searches left out, frames may have been too. */
	if (walker->searches > MAX_SLOW_SEARCHES)
		end = UNWIND_NO_RULES;
	if (walker->python.is_cut)
		end = UNWIND_TOO_DEEP;
	walker->is_complete = end == UNWIND_COMPLETE;
	return end;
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
	/* Python frames change while the native stack stays the same. */
	if (walker->python.interpreter || walker->count > UNWIND_TRAIL_WORDS ||
	    ++walker->walks % WALKS_A_MEMO)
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
	uint64_t even = seed + walker->python.hash, odd = ~seed * 3;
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

static bool is_interpreter(void *context, uint64_t pc)
{
	struct walker *walker = context;
	if (pc >= walker->interpreter_start && pc < walker->interpreter_end)
		return true;
	/* An optimiser such as BOLT gives a file a second segment of code. */
	struct module *module;
	walker->searches = 0;
	return find_code(walker, pc, &module) == LOADER_CODE &&
	       module->code.header_address == walker->python.interpreter->header_address;
}

static size_t weave(struct walker *walker)
{
	const struct native_frames native = { walker->pcs + walker->first,
					      walker->sps + walker->first,
					      walker->count - walker->first,
					      walker->is_complete,
					      is_interpreter,
					      walker };
	return python_weave(&native, &walker->python, session.area->control.python, walker->woven);
}

static bool send_mappings(struct walker *walker, const uint64_t *words, size_t count,
			  struct ring_writer *writer)
{
	uint64_t start = 0, end = 0;
	for (size_t i = 0; i < count; i++) {
		uint64_t pc = words[i];
		if ((pc >= start && pc < end) || python_is_frame(pc))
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

/* Appends `count` words, from `outermost` inward, to those that are kept. */
static bool send_frames(struct walker *walker, const uint64_t *outermost, size_t kept, size_t count,
			struct ring_writer *writer)
{
	struct message_frames *frames = ring_reserve(
		writer, MESSAGE_FRAMES, sizeof(*frames) + count * sizeof(uint64_t), false);
	if (!frames)
		return false;
	frames->kept = kept;
	uint64_t *words = (uint64_t *)(frames + 1);
	for (size_t i = 0; i < count; i++) {
		uint64_t word = walker->sent[kept + i] = *(outermost - i);
		words[i] = python_is_frame(word) ? python_tagged(python_frames_slot(word)) : word;
	}
	ring_commit(writer);
	walker->sent_count = kept + count;
	return true;
}

bool walker_send(struct walker *walker, struct ring_writer *writer)
{
	struct python_frames *python = &walker->python;
	const uint64_t *words = python->count ? walker->woven : walker->pcs + walker->first;
	size_t total = python->count ? weave(walker) : walker->count - walker->first;
	if (!send_mappings(walker, words, total, writer))
		return false;
	size_t kept = 0, python_left = python->count;
	const uint64_t *outermost = words + total - 1;
	while (kept < MIN(total, walker->sent_count) && walker->sent[kept] == *(outermost - kept))
		python_left -= python_is_frame(walker->sent[kept++]);

	while (kept < total || kept < walker->sent_count) {
		/* A Python frame may take another's slot, so it is described between messages. */
		size_t count = 0;
		for (; count < MIN(total - kept, FRAMES_A_MESSAGE); count++) {
			uint64_t word = *(outermost - kept - count);
			if (!python_is_frame(word) || !python_left)
				continue;
			if (count && !python_frames_is_sent(python, word))
				break;
			if (!python_frames_send(python, --python_left, writer))
				return false;
		}
		if (!send_frames(walker, outermost - kept, kept, count, writer))
			return false;
		kept += count;
	}
	return true;
}
