#include "analysis/cpu/effects.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_OPERANDS = 6, X86_RAX = 0, X86_RDX = 2, AARCH64_SP = 31 };

#define WORD_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789"

struct operand {
	const char *text;
	size_t length;
	uint64_t registers;
	int first;	/* of its registers */
	int64_t number; /* the sum of its constants */
	bool is_memory;
};

static int x86_register(const char *word, size_t length)
{
	static const char *const legacy[] = { "ax", "cx", "dx", "bx", "sp", "bp", "si", "di" };
	if (length > 3 && strncmp(word + 1, "mm", 2) == 0)
		return FIRST_VECTOR_REGISTER + (int)(strtoul(word + 3, NULL, 10) % 32);
	if (length > 1 && *word == 'r' && isdigit((unsigned char)word[1]))
		return (int)(strtoul(word + 1, NULL, 10) % 32);
	for (int i = 0; i < 8 && (length == 2 || length == 3); i++) {
		const char *name = word + (length == 3 && strchr("re", *word));
		if (strncmp(name, legacy[i], 2) == 0 ||
		    (i < 4 && length == 2 && *word == *legacy[i] && strchr("lh", word[1])))
			return i;
	}
	return NO_REGISTER;
}

static int aarch64_register(const char *word, size_t length)
{
	if (length == 2 && strncmp(word, "sp", 2) == 0)
		return AARCH64_SP;
	if (length < 2 || !strchr("xwvqdshbz", *word) || !isdigit((unsigned char)word[1]))
		return NO_REGISTER;
	return (strchr("xw", *word) ? 0 : FIRST_VECTOR_REGISTER) +
	       (int)(strtoul(word + 1, NULL, 10) % 32);
}

/* In an address, also fills in `access`. */
static void parse_operand(enum isa isa, struct operand *operand, struct access *access)
{
	const char *end = operand->text + operand->length;
	operand->first = NO_REGISTER;
	operand->is_memory = strchr(operand->text, '[') && strchr(operand->text, '[') < end &&
			     (isa == ISA_X86 || *operand->text == '[');
	for (const char *at = operand->text; at < end;) {
		size_t length = strspn(at, WORD_LETTERS);
		char before = at > operand->text ? at[-1] : ' ';
		int number = !length || before == '.' ? NO_REGISTER
			     : isa == ISA_X86	      ? x86_register(at, length)
						      : aarch64_register(at, length);
		uint64_t constant =
			length && isdigit((unsigned char)*at) ? strtoull(at, NULL, 0) : 0;
		bool is_shift =
			isa == ISA_AARCH64 && operand->is_memory && access->index != NO_REGISTER;
		if (number != NO_REGISTER) {
			operand->registers |= register_bit(number);
			operand->first = operand->first == NO_REGISTER ? number : operand->first;
			if (operand->is_memory)
				*(access->base == NO_REGISTER && at[length] != '*'
					  ? &access->base
					  : &access->index) = number;
		} else if (constant && (before == '*' || is_shift)) {
			access->scale = is_shift ? INT64_C(1) << constant % 8 : (int64_t)constant;
		} else {
			operand->number += (int64_t)(before == '-' ? -constant : constant);
		}
		at += MAX(length, 1);
	}
	if (operand->is_memory)
		access->displacement = operand->number;
}

static size_t split(enum isa isa, const char *text, struct operand *operands, struct access *access)
{
	size_t count = 0;
	for (; *text && count < MAX_OPERANDS; text += strspn(text, ", ")) {
		size_t length = 0;
		for (int depth = 0; text[length] && (depth > 0 || text[length] != ','); length++)
			depth += !!strchr("[{", text[length]) - !!strchr("]}", text[length]);
		operands[count] = (struct operand){ .text = text, .length = length };
		parse_operand(isa, &operands[count++], access);
		text += length;
	}
	return count;
}

static enum accumulation accumulation_of(const char *name)
{
	static const char *const names[ACCUMULATION_COUNT] = { [ACCUMULATION_SUM] = "add sub",
							       [ACCUMULATION_XOR] = "xor eor",
							       [ACCUMULATION_OR] = "or",
							       [ACCUMULATION_AND] = "and",
							       [ACCUMULATION_BOUND] = "min max" };
	for (int i = ACCUMULATION_SUM; i < ACCUMULATION_COUNT; i++)
		if (opcode_starts_with(name, names[i]))
			return i;
	return ACCUMULATION_NONE;
}

static int64_t x86_size_bytes(const char *operand)
{
	static const char *const words[] = { "byte",	"word",	   "dword",  "qword",
					     "xmmword", "ymmword", "zmmword" };
	for (size_t i = 0; i < COUNT_OF(words); i++)
		if (opcode_starts_with(operand, words[i]))
			return INT64_C(1) << i;
	return 1;
}

static void x86_parse(const char *name, const struct operand *operands, size_t count,
		      struct effects *effects)
{
	bool is_avx = *name == 'v';
	name += is_avx;
	const struct operand *target = &operands[0];
	bool is_fused = opcode_starts_with(name, "fmadd fmsub fnmadd fnmsub pdp");
	bool clears = count >= 2 && opcode_starts_with(name, "xor pxor") &&
		      !operands[count - 1].is_memory && operands[count - 1].first != NO_REGISTER &&
		      operands[count - 1].first == operands[count - 2].first;
	effects->only_compares = opcode_starts_with(name, "test ucomi comi ptest nop j") ||
				 strcmp(name, "cmp") == 0 || strcmp(name, "bt") == 0;
	effects->only_moves = opcode_starts_with(name, "mov");
	effects->accumulation = accumulation_of(is_fused && strstr(name, "231") ? "add" : name);
	bool only_writes = (is_avx && !is_fused) || effects->only_moves || count > 2 ||
			   opcode_starts_with(name, "lea cvt set sqrt popcnt lzcnt tzcnt");
	only_writes &= !is_fused && !opcode_starts_with(name, "shuf shld shrd pinsr blend");
	for (size_t i = 0; i < count; i++) {
		if (!clears && (i || !only_writes || operands[i].is_memory))
			effects->reads |= operands[i].registers;
		if (operands[i].is_memory && !opcode_starts_with(name, "lea nop")) {
			effects->access.size_bytes = x86_size_bytes(operands[i].text);
			effects->access.is_store = i == 0 && !effects->only_compares;
		}
	}
	/* AVX takes the upper lanes of these from its second operand, which nobody waits for. */
	if (is_avx && count == 3 && opcode_starts_with(name, "cvts"))
		effects->reads = operands[2].registers;
	if (count && !target->is_memory && !effects->only_compares)
		effects->writes = register_bit(target->first);

	bool widens = count == 1 && opcode_starts_with(name, "mul imul div idiv");
	if (widens || opcode_starts_with(name, "cqo cdq cwd")) {
		effects->reads |=
			register_bit(X86_RAX) | (strstr(name, "div") ? register_bit(X86_RDX) : 0);
		effects->writes =
			name[strlen(name) - 1] == 'e'
				? register_bit(X86_RAX)
				: register_bit(X86_RDX) | (widens ? register_bit(X86_RAX) : 0);
	}
	effects->is_opaque =
		widens || (!count && !effects->writes && !effects->only_compares) ||
		(*name == 'f' && !is_fused) ||
		opcode_starts_with(name, "push pop xchg xadd cmpxchg adc sbb crc32 aes sha rdrand");

	bool adds = count == 2 && !operands[1].registers && !operands[1].is_memory &&
		    (strcmp(name, "add") == 0 || strcmp(name, "sub") == 0);
	if (effects->writes && (adds || strcmp(name, "inc") == 0 || strcmp(name, "dec") == 0)) {
		effects->stepped = target->first;
		effects->step =
			(adds ? operands[1].number : 1) * (*name == 's' || *name == 'd' ? -1 : 1);
	}
}

static int64_t aarch64_size_bytes(const char *name, char letter)
{
	static const char letters[] = "bhsdq";
	char last = name[strlen(name) - 1];
	if (letter == 'w' || letter == 'x')
		return last == 'b' ? 1 : last == 'h' ? 2 : last == 'w' || letter == 'w' ? 4 : 8;
	const char *found = strchr(letters, letter);
	return found ? INT64_C(1) << (found - letters) : 16;
}

static void aarch64_parse(const char *name, const struct operand *operands, size_t count,
			  struct effects *effects)
{
	bool is_store = opcode_starts_with(name, "st"), is_load = opcode_starts_with(name, "ld");
	effects->only_compares =
		opcode_starts_with(name, "cmp cmn tst fcmp ccmp b. cbz cbnz tbz tbnz nop");
	effects->only_moves = is_load || is_store || opcode_starts_with(name, "mov fmov");
	bool is_fused =
		count == 4 && opcode_starts_with(name, "fmadd fmsub madd msub smaddl umaddl");
	bool adds_to_target = is_fused && operands[0].first == operands[3].first;
	bool shifts_target = count == 4 && !is_fused && operands[0].first == operands[2].first;
	effects->accumulation = accumulation_of(adds_to_target	? "add"
						: shifts_target ? ""
								: name + (*name == 'f'));
	effects->is_opaque =
		*name == '.' ||
		opcode_starts_with(name, "cas swp ldx ldax stx stlx ldadd adc sbc crc32 aes sha");
	bool keeps_target = opcode_starts_with(name, "fmla fmls mla mls movk bfi ins");
	bool is_target = !is_store && !effects->only_compares;
	for (size_t i = 0; i < count; i++) {
		is_target &= !operands[i].is_memory && (i == 0 || is_load);
		effects->writes |= is_target ? operands[i].registers : 0;
		effects->reads |= !is_target || keeps_target ? operands[i].registers : 0;
		if (!operands[i].is_memory)
			continue;
		effects->access.size_bytes =
			aarch64_size_bytes(name, *operands[0].text) * (int64_t)MAX(i, 1);
		effects->access.is_store = is_store;
		bool steps_after = i + 1 < count && !operands[i + 1].registers;
		if (i + 1 < count || operands[i].text[operands[i].length - 1] == '!') {
			effects->writes |= register_bit(effects->access.base);
			effects->stepped =
				steps_after || i + 1 == count ? effects->access.base : NO_REGISTER;
			effects->step = operands[i + steps_after].number;
		}
	}
	if (count == 3 && opcode_starts_with(name, "add sub") &&
	    operands[0].first == operands[1].first && !operands[2].registers) {
		effects->stepped = operands[0].first;
		effects->step = *name == 's' ? -operands[2].number : operands[2].number;
	}
}

struct effects effects_parse(enum isa isa, const char *mnemonic, const char *text)
{
	struct effects effects = {
		.access = { .base = NO_REGISTER, .index = NO_REGISTER, .scale = 1 },
		.stepped = NO_REGISTER,
		.is_opaque = true
	};
	struct operand operands[MAX_OPERANDS] = { 0 };
	if (isa == ISA_UNKNOWN || !*mnemonic || strchr(mnemonic, ' '))
		return effects;
	size_t count = split(isa, text, operands, &effects.access);
	(isa == ISA_X86 ? x86_parse : aarch64_parse)(mnemonic, operands, count, &effects);
	return effects;
}
