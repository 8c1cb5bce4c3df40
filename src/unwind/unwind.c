/*
 * Nearly every frame is left by a cached rule that needs the stack and frame pointers alone, so
 * the walk follows just those. The other registers are kept for some earlier frame, and brought up
 * to date by the full rules only when a frame asks for one of them.
 */
#include "unwind/unwind.h"

#include "unwind/cfi.h"
#include "unwind/code.h"
#include "unwind/expression.h"
#include "unwind/rule.h"

#if defined(__x86_64__)
enum { CALLEE_SAVED = 1 << 3 | 1 << 6 | 0xf << 12 };
#define ADDRESS_MASK UINT64_MAX
#elif defined(__aarch64__)
enum { CALLEE_SAVED = 0x7ff << 19 };
#define ADDRESS_MASK ((UINT64_C(1) << 48) - 1) /* the rest may hold a signature */
#endif

enum { WAYS = 4, RED_ZONE_BYTES = 128, MAX_UNDESCRIBED_FRAME_BYTES = 16 * 1024 };

struct cached_rule {
	uint64_t tag;
	struct rule rule;
};

struct unwind_cache {
	uint64_t shift;
	uint64_t unused[7]; /* keeps each set in one cache line, if the memory starts on one */
	struct cached_rule sets[][WAYS];
};

struct frame {
	uint64_t pc, sp, fp;
	bool is_exact, has_fp;
};

struct walk {
	const struct unwind_target *target;
	struct unwind_cache *cache;
	struct unwind_module module; /* the last one found */
	/* A rule's tag is `salt` plus its address, for the `salted_bytes` from `salted_start`. */
	uint64_t salt, salted_start, salted_bytes;

	struct unwind_registers full; /* all that is known in the frame at `full_depth` */
	size_t full_depth;
	bool full_is_exact;
};

enum step {
	STEP_OK,
	STEP_SIGNAL, /* also fine: the frame was a signal's trampoline */
	STEP_UNKNOWN_REGISTER,
	STEP_UNREADABLE,
	STEP_NO_RULES,
	STEP_BAD,
};

size_t unwind_cache_bytes(unsigned bits)
{
	return sizeof(struct unwind_cache) + (sizeof(struct cached_rule) << bits);
}

struct unwind_cache *unwind_cache_init(void *zeroed_memory, unsigned bits)
{
	struct unwind_cache *cache = zeroed_memory;
	cache->shift = 64 - (bits - __builtin_ctz(WAYS));
	return cache;
}

static bool enter_module(struct walk *walk, uint64_t address)
{
	struct unwind_module *module = &walk->module;
	if (address - module->start < module->end - module->start)
		return true;
	struct unwind_module found;
	if (!walk->target->find_module(walk->target->context, address, &found))
		return false;
	*module = found;
	if (!walk->target->epoch) {
		walk->salt = hash_u64(module->key) - module->bias;
		walk->salted_start = module->start;
		walk->salted_bytes = module->end - module->start;
	}
	return true;
}

/* Code without rules is read from the next instruction on, so exact addresses have other tags. */
static inline uint64_t tag_of(uint64_t salt, uint64_t address, bool is_exact)
{
	return salt + address + ((uint64_t)is_exact << 62);
}

static inline struct cached_rule *set_of(struct unwind_cache *cache, uint64_t shift, uint64_t tag)
{
	return cache->sets[tag * UINT64_C(0x9e3779b97f4a7c15) >> shift];
}

static struct rule find_rule(struct walk *walk, uint64_t address, bool is_exact)
{
	const struct rule unmapped = { .kind = RULE_UNMAPPED };
	if (address - walk->salted_start >= walk->salted_bytes && !enter_module(walk, address))
		return unmapped;
	uint64_t tag = tag_of(walk->salt, address, is_exact);
	struct cached_rule *set = set_of(walk->cache, walk->cache->shift, tag);
	for (unsigned way = 0; way < WAYS; way++)
		if (set[way].tag == tag)
			return set[way].rule;

	if (!enter_module(walk, address))
		return unmapped;
	struct rule rule = rule_find(walk->module.table, address - walk->module.bias, is_exact);
	for (unsigned way = WAYS - 1; way > 0; way--)
		set[way] = set[way - 1];
	set[0] = (struct cached_rule){ tag, rule };
	return rule;
}

/*
 * Compilers leave a register's rule in place after the epilogue has popped it. Its slot is then
 * below the stack pointer, where a copy of the stack does not reach, and it is itself again.
 */
static bool was_popped(uint64_t slot, uint64_t sp)
{
	return slot < sp && sp - slot <= RED_ZONE_BYTES;
}

static enum step step_to(const struct walk *walk, uint64_t cfa, uint64_t return_slot,
			 uint64_t fp_slot, struct frame *frame)
{
	if (cfa <= frame->sp)
		return STEP_BAD;
	if (!target_read(walk->target, return_slot, &frame->pc))
		return STEP_UNREADABLE;
	if (fp_slot != cfa) {
		if (target_read(walk->target, fp_slot, &frame->fp))
			frame->has_fp = true;
		else if (!was_popped(fp_slot, frame->sp))
			frame->has_fp = false;
	}
	frame->pc &= ADDRESS_MASK;
	frame->sp = cfa;
	frame->is_exact = false;
	return STEP_OK;
}

static enum step step_plain(const struct walk *walk, struct rule rule, bool is_from_fp,
			    struct frame *frame)
{
	if (is_from_fp && !frame->has_fp)
		return STEP_BAD;
	uint64_t cfa = (is_from_fp ? frame->fp : frame->sp) + rule.cfa_offset;
	return step_to(walk, cfa, cfa + rule.return_offset, cfa + rule.fp_offset, frame);
}

static enum step step_realigned(const struct walk *walk, struct rule rule, struct frame *frame)
{
	uint64_t cfa;
	if (!frame->has_fp)
		return STEP_BAD;
	if (!target_read(walk->target, frame->fp + rule.cfa_offset, &cfa))
		return STEP_UNREADABLE;
	return step_to(walk, cfa, cfa + rule.return_offset, frame->fp, frame);
}

static bool is_return_address(struct walk *walk, uint64_t pc)
{
	if (!enter_module(walk, pc - 1))
		return false;
	const struct unwind_table *table = walk->module.table;
	uint64_t vaddr = pc - walk->module.bias;
	return !table || code_follows_call(table, vaddr) || code_is_signal_return(table, vaddr);
}

static enum step step_guessed(struct walk *walk, struct rule rule, struct frame *frame)
{
	enum step step = step_plain(walk, rule, rule.kind == RULE_GUESSED_FROM_FP, frame);
	return step == STEP_OK && is_return_address(walk, frame->pc) ? STEP_OK : STEP_NO_RULES;
}

/*
 * Code without rules may have left a caller's frame pointer alone, and following that would skip
 * frames unnoticed. The return address into that caller would then lie below the frame pointer.
 */
static bool may_belong_to_caller(struct walk *walk, const struct frame *frame)
{
	for (uint64_t slot = frame->sp; slot < frame->fp; slot += 8) {
		uint64_t word;
		if (!target_read(walk->target, slot, &word))
			return true;
		word &= ADDRESS_MASK;
		if (!enter_module(walk, word - 1) || !walk->module.table ||
		    !is_return_address(walk, word))
			continue;
		struct rule rule = find_rule(walk, word - 1, false);
		if (rule.kind != RULE_FROM_SP && rule.kind != RULE_OUTERMOST)
			return true;
		/* Rules may count from the stack pointer though the function also sets the other.
		 */
		if (rule.fp_offset && slot + 8 + rule.cfa_offset + rule.fp_offset == frame->fp)
			return true;
	}
	return false;
}

static enum step step_by_frame_pointer(struct walk *walk, struct frame *frame)
{
	if (!frame->has_fp || frame->fp % 8 ||
	    frame->fp - frame->sp > MAX_UNDESCRIBED_FRAME_BYTES ||
	    may_belong_to_caller(walk, frame))
		return STEP_NO_RULES;
	const struct rule record = { RULE_GUESSED_FROM_FP, 16, -8, -16 };
	return step_guessed(walk, record, frame);
}

static enum step evaluate(const struct walk *walk, int32_t expression,
			  const struct unwind_registers *registers, const uint64_t *cfa,
			  uint64_t *value_out)
{
	static const enum step steps[] = {
		[EXPRESSION_OK] = STEP_OK,
		[EXPRESSION_UNKNOWN_REGISTER] = STEP_UNKNOWN_REGISTER,
		[EXPRESSION_UNREADABLE] = STEP_UNREADABLE,
		[EXPRESSION_DAMAGED] = STEP_BAD,
	};
	return steps[expression_evaluate(cfi_expression(walk->module.table, expression),
					 walk->target, registers, cfa, value_out)];
}

static enum step recover(const struct walk *walk, const struct cfi_row *row, unsigned column,
			 const struct unwind_registers *registers, uint64_t cfa,
			 uint64_t *value_out)
{
	struct cfi_rule rule = row->columns[column];
	uint64_t slot = cfa + rule.number;
	if (rule.how == CFI_AT_EXPRESSION || rule.how == CFI_IS_EXPRESSION) {
		enum step step = evaluate(walk, rule.number, registers, &cfa, &slot);
		if (step != STEP_OK)
			return step;
	}
	switch (rule.how) {
	case CFI_IS_OFFSET:
	case CFI_IS_EXPRESSION:
		*value_out = slot;
		return STEP_OK;
	case CFI_AT_OFFSET:
	case CFI_AT_EXPRESSION:
		if (target_read(walk->target, slot, value_out))
			return STEP_OK;
		if (column == UNWIND_REGISTERS || !was_popped(slot, registers->values[UNWIND_SP]))
			return STEP_UNREADABLE;
		break;
	case CFI_IN_REGISTER:
		column = rule.number;
		break;
	case CFI_SAME:
		if (column < UNWIND_REGISTERS)
			break;
		return STEP_BAD;
	default:
		return STEP_BAD;
	}
	return registers_get(registers, column, value_out) ? STEP_OK : STEP_UNKNOWN_REGISTER;
}

static enum step find_cfa(const struct walk *walk, const struct cfi_row *row,
			  const struct unwind_registers *registers, uint64_t *cfa_out)
{
	if (row->cfa_register < 0)
		return evaluate(walk, row->cfa_expression, registers, NULL, cfa_out);
	if (!registers_get(registers, row->cfa_register, cfa_out))
		return STEP_UNKNOWN_REGISTER;
	*cfa_out += row->cfa_offset;
	return STEP_OK;
}

/* Changes the registers to the caller's if it succeeds. */
static enum step step_by_row(struct walk *walk, bool is_exact, struct unwind_registers *registers)
{
	uint64_t address = registers->pc - !is_exact, cfa;
	struct cfi_row row;
	if (!enter_module(walk, address) || !walk->module.table ||
	    rule_find_row(walk->module.table, address - walk->module.bias, is_exact, &row) !=
		    CFI_FOUND)
		return STEP_NO_RULES;
	struct unwind_registers caller = { .known = 1u << UNWIND_SP };
	enum step step = find_cfa(walk, &row, registers, &cfa);
	if (step == STEP_OK)
		step = recover(walk, &row, row.return_column, registers, cfa, &caller.pc);
	if (step != STEP_OK)
		return step;

	caller.values[UNWIND_SP] = cfa;
	for (unsigned column = 0; column < UNWIND_REGISTERS; column++) {
		uint64_t value;
		if ((row.columns[column].how == CFI_SAME && !(CALLEE_SAVED >> column & 1)) ||
		    recover(walk, &row, column, registers, cfa, &value) != STEP_OK)
			continue;
		caller.values[column] = value;
		caller.known |= 1u << column;
	}
	/* Only a signal changes stacks, and only an interrupted function can have no frame. */
	uint64_t sp = registers->values[UNWIND_SP], caller_sp = caller.values[UNWIND_SP];
	if (!row.is_signal_frame && (caller_sp < sp || (caller_sp == sp && !is_exact)))
		return STEP_BAD;
	caller.pc &= ADDRESS_MASK;
	*registers = caller;
	return row.is_signal_frame ? STEP_SIGNAL : STEP_OK;
}

static struct frame frame_of(const struct unwind_registers *registers, bool is_exact)
{
	return (struct frame){ .pc = registers->pc,
			       .sp = registers->values[UNWIND_SP],
			       .fp = registers->values[UNWIND_FP],
			       .is_exact = is_exact,
			       .has_fp = registers->known >> UNWIND_FP & 1 };
}

static void keep_registers(struct walk *walk, const struct unwind_registers *registers,
			   size_t depth, bool is_exact)
{
	walk->full = *registers;
	walk->full_depth = depth;
	walk->full_is_exact = is_exact;
}

/* Brings the full registers up to the frame at `depth`, and leaves that frame. */
static enum step catch_up(struct walk *walk, size_t depth)
{
	enum step step = STEP_BAD;
	for (; walk->full_depth <= depth; walk->full_depth++) {
		step = step_by_row(walk, walk->full_is_exact, &walk->full);
		if (step != STEP_OK && step != STEP_SIGNAL)
			break;
		walk->full_is_exact = step == STEP_SIGNAL;
	}
	return step;
}

static enum step step_general(struct walk *walk, size_t depth, struct frame *frame)
{
	struct unwind_registers registers = { .pc = frame->pc,
					      .known = 1u << UNWIND_SP | (uint32_t)frame->has_fp
										 << UNWIND_FP };
	registers.values[UNWIND_SP] = frame->sp;
	registers.values[UNWIND_FP] = frame->fp;
	enum step step = STEP_UNKNOWN_REGISTER;
	if (depth != walk->full_depth)
		step = step_by_row(walk, frame->is_exact, &registers);
	if (step == STEP_UNKNOWN_REGISTER) {
		step = catch_up(walk, depth);
		registers = walk->full;
	}
	if (step == STEP_SIGNAL)
		keep_registers(walk, &registers, depth + 1, true);
	*frame = frame_of(&registers, step == STEP_SIGNAL);
	return step;
}

static enum step step_signal_return(struct walk *walk, size_t depth, struct frame *frame)
{
	struct unwind_registers registers = { .known = UINT32_MAX >> (32 - UNWIND_REGISTERS) };
	for (unsigned i = 0; i <= UNWIND_REGISTERS; i++)
		if (!target_read(walk->target, frame->sp + code_signal_offset(i),
				 i < UNWIND_REGISTERS ? &registers.values[i] : &registers.pc))
			return STEP_UNREADABLE;
	keep_registers(walk, &registers, depth + 1, true);
	*frame = frame_of(&registers, true);
	return STEP_SIGNAL;
}

static enum step step_by_rule(struct walk *walk, struct rule rule, size_t depth,
			      struct frame *frame)
{
	switch (rule.kind) {
	case RULE_FROM_SP:
	case RULE_FROM_FP:
		return step_plain(walk, rule, rule.kind == RULE_FROM_FP, frame);
	case RULE_GUESSED_FROM_SP:
	case RULE_GUESSED_FROM_FP:
		return step_guessed(walk, rule, frame);
	case RULE_REALIGNED:
		return step_realigned(walk, rule, frame);
	case RULE_GENERAL:
		return step_general(walk, depth, frame);
	case RULE_SIGNAL_RETURN:
		return step_signal_return(walk, depth, frame);
	case RULE_NONE:
	case RULE_UNMAPPED:
		return step_by_frame_pointer(walk, frame);
	default:
		return STEP_BAD;
	}
}

/*
 * Leaves frames for as long as their rules are cached and plain and their slots can be read
 * directly, with all its state in machine registers. Returns the end of what it stored.
 */
static uint64_t *run_cached(const struct walk *walk, struct frame *frame, uint64_t *pcs,
			    const uint64_t *pcs_end, uint64_t *sps)
{
	const struct unwind_target *target = walk->target;
	if (!frame->has_fp || frame->is_exact || target->stack_bytes < 8)
		return pcs;
	const uint8_t *stack = target->stack;
	const uint64_t origin = target->stack_address, last = target->stack_bytes - 8;
	const uint64_t salt = walk->salt, start = walk->salted_start, span = walk->salted_bytes;
	struct unwind_cache *cache = walk->cache;
	const uint64_t shift = cache->shift;
	uint64_t pc = frame->pc, sp = frame->sp, fp = frame->fp;

	while (pcs < pcs_end && pc - 1 - start < span) {
		uint64_t tag = tag_of(salt, pc - 1, false);
		const struct cached_rule *hit = set_of(cache, shift, tag);
		if (hit->tag != tag && (++hit)->tag != tag && (++hit)->tag != tag &&
		    (++hit)->tag != tag)
			break;
		struct rule rule = hit->rule;
		uint64_t cfa = (rule.kind == RULE_FROM_SP ? sp : fp) + rule.cfa_offset;
		uint64_t return_at = cfa + rule.return_offset - origin;
		uint64_t fp_at = cfa + rule.fp_offset - origin;
		if (rule.kind > RULE_FROM_FP || cfa <= sp || return_at > last || fp_at > last)
			break;
		*pcs++ = pc - 1;
		if (sps)
			*sps++ = sp;
		memcpy(&pc, stack + return_at, sizeof(pc));
		pc &= ADDRESS_MASK;
		if (rule.fp_offset)
			memcpy(&fp, stack + fp_at, sizeof(fp));
		sp = cfa;
	}
	frame->pc = pc;
	frame->sp = sp;
	frame->fp = fp;
	return pcs;
}

static enum unwind_end end_of(const struct unwind_target *target, enum step step)
{
	if (step == STEP_NO_RULES)
		return UNWIND_NO_RULES;
	return step == STEP_UNREADABLE && !target->read_word ? UNWIND_TOO_DEEP : UNWIND_BAD_FRAME;
}

/* Leaves the rest unset: zeroing the registers would cost as much as several frames. */
static void start_walk(struct walk *walk, const struct unwind_target *target,
		       struct unwind_cache *cache, const struct unwind_registers *registers)
{
	walk->target = target;
	walk->cache = cache;
	walk->module.start = walk->module.end = walk->salted_start = 0;
	walk->salt = hash_u64(~target->epoch);
	walk->salted_bytes = target->epoch ? UINT64_C(1) << 60 : 0;
	keep_registers(walk, registers, 0, true);
}

enum unwind_end unwind_walk(const struct unwind_target *target, struct unwind_cache *cache,
			    const struct unwind_registers *registers, size_t capacity,
			    uint64_t *pcs_out, size_t *count_out)
{
	struct walk walk;
	start_walk(&walk, target, cache, registers);
	struct frame frame = frame_of(registers, true);

	for (size_t depth = 0;; depth++) {
		uint64_t *sps = target->sps_out ? target->sps_out + depth : NULL;
		depth = run_cached(&walk, &frame, pcs_out + depth, pcs_out + capacity, sps) -
			pcs_out;
		*count_out = depth;
		if (depth == capacity)
			return UNWIND_TOO_DEEP;
		uint64_t pc = frame.pc, address = pc - !frame.is_exact;
		struct rule rule = find_rule(&walk, address, frame.is_exact);
		if (rule.kind == RULE_UNMAPPED && !frame.is_exact)
			return UNWIND_BAD_FRAME;
		pcs_out[depth] = address;
		if (sps)
			target->sps_out[depth] = frame.sp;
		*count_out = depth + 1;
		if (rule.kind == RULE_OUTERMOST)
			return UNWIND_COMPLETE;
		if (!(registers->known >> UNWIND_SP & 1))
			return UNWIND_BAD_FRAME;

		enum step step = step_by_rule(&walk, rule, depth, &frame);
		if (step == STEP_SIGNAL)
			pcs_out[depth] = pc;
		else if (step != STEP_OK)
			return end_of(target, step);
	}
}

static bool add_to_trail(const struct unwind_target *target, uint64_t address,
			 struct unwind_trail *trail)
{
	uint64_t offset = address - target->stack_address;
	if (trail->count == UNWIND_TRAIL_WORDS || address % 8 ||
	    offset >= target->stack_bytes / 8 * 8)
		return false;
	trail->addresses[trail->count] = (const uint64_t *)(target->stack + offset);
	trail->values[trail->count] = *trail->addresses[trail->count];
	trail->count++;
	return true;
}

bool unwind_trail_make(const struct unwind_target *target, struct unwind_cache *cache,
		       const struct unwind_registers *registers, struct unwind_trail *trail_out)
{
	struct walk walk;
	start_walk(&walk, target, cache, registers);
	struct frame frame = frame_of(registers, true);
	trail_out->sp = trail_out->count = 0;
	trail_out->pc = frame.pc;
	trail_out->fp = frame.fp;
	trail_out->uses_fp = false;

	/* A saved frame pointer is often any number, so it counts only once a rule uses it. */
	for (uint64_t fp_slot = 0;;) {
		struct rule rule = find_rule(&walk, frame.pc - !frame.is_exact, frame.is_exact);
		if (rule.kind == RULE_OUTERMOST) {
			trail_out->sp = registers->values[UNWIND_SP];
			return true;
		}
		bool is_realigned = rule.kind == RULE_REALIGNED,
		     uses_fp = rule.kind != RULE_FROM_SP;
		trail_out->uses_fp |= uses_fp && !fp_slot;
		uint64_t fp = frame.fp;
		if ((rule.kind > RULE_FROM_FP && !is_realigned) ||
		    (uses_fp && fp_slot && !add_to_trail(target, fp_slot, trail_out)) ||
		    (is_realigned && !add_to_trail(target, fp + rule.cfa_offset, trail_out)) ||
		    step_by_rule(&walk, rule, 0, &frame) != STEP_OK ||
		    !add_to_trail(target, frame.sp + rule.return_offset, trail_out))
			return false;
		if (is_realigned || rule.fp_offset)
			fp_slot = is_realigned ? fp : frame.sp + rule.fp_offset;
	}
}
