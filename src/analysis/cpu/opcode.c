#include "analysis/cpu/opcode.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/str.h"
#include "format/keys.h"

static const struct {
	const char *key, *title;
} class_names[CLASS_COUNT] = {
	[CLASS_UNKNOWN] = { "unknown", "not disassembled" },
	[CLASS_SCALAR_INTEGER] = { "scalar_integer", "scalar integer" },
	[CLASS_SCALAR_FLOAT] = { "scalar_float", "scalar float" },
	[CLASS_VECTOR_64] = { "vector_64", "64-bit vector" },
	[CLASS_VECTOR_128] = { "vector_128", "128-bit vector" },
	[CLASS_VECTOR_256] = { "vector_256", "256-bit vector" },
	[CLASS_VECTOR_512] = { "vector_512", "512-bit vector" },
	[CLASS_VECTOR_SCALABLE] = { "vector_scalable", "SVE vector" },
	[CLASS_MEMORY] = { "memory", "memory" },
	[CLASS_BRANCH] = { "branch", "branch" },
	[CLASS_OTHER] = { "other", "other" },
};

const char *opcode_class_key(enum opcode_class class)
{
	return class_names[class].key;
}

const char *opcode_class_title(enum opcode_class class)
{
	return class_names[class].title;
}

enum isa opcode_isa(const struct model *model)
{
	const char *machine = model_fact_text(model, FACT_ARCH);
	return strcmp(machine, "x86_64") == 0	 ? ISA_X86
	       : strcmp(machine, "aarch64") == 0 ? ISA_AARCH64
						 : ISA_UNKNOWN;
}

bool opcode_starts_with(const char *word, const char *prefixes)
{
	while (*prefixes) {
		size_t length = strcspn(prefixes, " ");
		if (strncmp(word, prefixes, length) == 0)
			return true;
		prefixes += length + (prefixes[length] != 0);
	}
	return false;
}

/* Of the widest vector register among the operands; CLASS_UNKNOWN if there is none. */
static enum opcode_class x86_width(const char *operands)
{
	return strstr(operands, "zmm") || strstr(operands, "tmm") ? CLASS_VECTOR_512
	       : strstr(operands, "ymm")			  ? CLASS_VECTOR_256
	       : strstr(operands, "xmm")			  ? CLASS_VECTOR_128
	       : strstr(operands, "mm")				  ? CLASS_VECTOR_64
								  : CLASS_UNKNOWN;
}

/* It uses a vector register for one number. `name` has lost the "v" of AVX. */
static bool x86_uses_one_lane(const char *name)
{
	if (*name == 'p' || opcode_starts_with(name, "broadcast"))
		return false;
	if (opcode_starts_with(name, "cvt"))
		return strstr(name, "si2") || strstr(name, "ss2") || strstr(name, "sd2") ||
		       strstr(name, "sh2");
	return str_ends(name, "ss") || str_ends(name, "sd") || str_ends(name, "sh") ||
	       strcmp(name, "movd") == 0 || strcmp(name, "movq") == 0;
}

/* Scalar code does these too: "movaps xmm0, xmm1" and "pxor xmm0, xmm0". */
static bool x86_copies_or_clears(const char *name, const char *operands)
{
	const char *last = strrchr(operands, ' ');
	size_t first_length = strcspn(operands, ",");
	return opcode_starts_with(name, "movap movdqa") ||
	       (opcode_starts_with(name, "pxor xorp") && last && strlen(last + 1) == first_length &&
		strncmp(operands, last + 1, first_length) == 0);
}

static struct opcode x86_parse(const char *mnemonic, const char *operands)
{
	const char *space = strrchr(mnemonic, ' ');
	const char *name = space ? space + 1 : mnemonic;
	name += *name == 'v';
	if (*name == '(' || !*name)
		return (struct opcode){ .class = CLASS_UNKNOWN };
	if (opcode_starts_with(name,
			       "nop endbr pause lfence sfence mfence syscall rdtsc rdpmc cpuid "
			       "zeroupper zeroall int3 ud2 hlt xgetbv"))
		return (struct opcode){ .class = CLASS_OTHER };
	bool is_string = !*operands && opcode_starts_with(name, "movs stos lods scas cmps");
	if (is_string || strcmp(name, "pop") == 0 ||
	    opcode_starts_with(name, "push popf leave enter"))
		return (struct opcode){ .class = CLASS_MEMORY, .uses_memory = true };

	enum opcode_class width = x86_width(operands);
	struct opcode opcode = {
		.class = width,
		.uses_memory = strchr(operands, '[') && strcmp(name, "lea") != 0,
		.is_wide = width && !x86_uses_one_lane(name),
		.is_division = opcode_starts_with(name, "div idiv fdiv fidiv fprem"),
	};
	if (opcode.uses_memory &&
	    (strstr(mnemonic, "lock ") ||
	     opcode_starts_with(name, "mov pmov kmov lddqu maskmov pmaskmov broadcast pbroadcast "
				      "gather pgather scatter pscatter pinsr pextr insert extract "
				      "prefetch clflush clwb xchg fld fst fild fist xsave xrstor "
				      "fxsave fxrstor tileload tilestore")))
		opcode.class = CLASS_MEMORY;
	else if (width == CLASS_VECTOR_128 && x86_copies_or_clears(name, operands))
		opcode = (struct opcode){ .class = CLASS_OTHER };
	else if (!opcode.is_wide)
		opcode.class = width || *name == 'f' ? CLASS_SCALAR_FLOAT : CLASS_SCALAR_INTEGER;
	return opcode;
}

/* For what the disassembler does not know, by the top level of the A64 encoding. */
static struct opcode aarch64_parse_word(uint32_t word)
{
	unsigned group = word >> 25 & 15;
	if (group == 2)
		return (struct opcode){ .class = word >> 31 ? CLASS_MEMORY : CLASS_VECTOR_SCALABLE,
					.uses_memory = word >> 31,
					.is_wide = true };
	if ((group & 5) == 4)
		return (struct opcode){ .class = CLASS_MEMORY, .uses_memory = true };
	if (group == 7)
		return (struct opcode){ .class =
						word >> 30 & 1 ? CLASS_VECTOR_128 : CLASS_VECTOR_64,
					.is_wide = true };
	if (group == 15)
		return (struct opcode){ .class = CLASS_SCALAR_FLOAT };
	if ((group & 14) == 8 || (group & 7) == 5)
		return (struct opcode){ .class = CLASS_SCALAR_INTEGER };
	return (struct opcode){ .class = (group & 14) == 10 ? CLASS_OTHER : CLASS_UNKNOWN };
}

static enum opcode_class aarch64_width(const char *operands)
{
	enum opcode_class widest = CLASS_UNKNOWN;
	for (const char *at = operands; *at; at++) {
		bool starts = at == operands || at[-1] == ' ' || at[-1] == '{';
		if (starts && (*at == 'z' || *at == 'p') && isdigit((unsigned char)at[1]))
			return CLASS_VECTOR_SCALABLE;
		if (*at == '.' && opcode_starts_with(at + 1, "16b 8h 4s 2d 1q"))
			widest = CLASS_VECTOR_128;
		else if (*at == '.' && !widest && opcode_starts_with(at + 1, "8b 4h 2s 1d"))
			widest = CLASS_VECTOR_64;
	}
	return widest;
}

static struct opcode aarch64_parse(const char *name, const char *operands)
{
	if (strcmp(name, ".inst") == 0)
		return aarch64_parse_word(strtoul(operands, NULL, 16));
	if (opcode_starts_with(name,
			       "nop hint bti pac aut xpac yield wf sev dmb dsb isb svc brk mrs "
			       "msr clrex udf"))
		return (struct opcode){ .class = CLASS_OTHER };
	enum opcode_class width = aarch64_width(operands);
	if (opcode_starts_with(name, "ld st prf cas swp dc"))
		return (struct opcode){ .class = CLASS_MEMORY,
					.uses_memory = true,
					.is_wide = width || *operands == 'q' };
	if (width && strcmp(name, "mov") == 0 && *operands == 'v' && !strchr(operands, '['))
		return (struct opcode){ .class = CLASS_OTHER };
	bool is_float = *name == 'f' || str_ends(name, "cvtf");
	return (struct opcode){ .class = width	    ? width
					 : is_float ? CLASS_SCALAR_FLOAT
						    : CLASS_SCALAR_INTEGER,
				.is_wide = width,
				.is_division = opcode_starts_with(name, "sdiv udiv fdiv") };
}

struct opcode opcode_parse(enum isa isa, const char *mnemonic, const char *operands, enum flow flow)
{
	if (flow != FLOW_NEXT)
		return (struct opcode){ .class = CLASS_BRANCH };
	return isa == ISA_X86	    ? x86_parse(mnemonic, operands)
	       : isa == ISA_AARCH64 ? aarch64_parse(mnemonic, operands)
				    : (struct opcode){ .class = CLASS_UNKNOWN };
}
