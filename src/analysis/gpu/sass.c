#include "analysis/gpu/sass.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const struct family {
	enum gpu_kind kind;
	enum gpu_access access;
	bool has_latency;
	const char *opcodes;
} families[] = {
	{ GPU_KIND_INTEGER, GPU_ACCESS_NONE, false,
	  "IMAD IADD3 IADD IADD32I ISETP LOP3 LOP LOP32I LEA SHF SHL SHR IABS IMNMX IMUL IDP IDP4A "
	  "ISCADD BMSK SGXT PLOP3 VIADD VIMNMX VIMNMX3 VIADDMNMX VABSDIFF VABSDIFF4 UIADD3 UIMAD "
	  "UISETP ULEA ULOP3 USHF UPLOP3 USGXT UBMSK UPOPC UFLO UBREV" },
	{ GPU_KIND_INTEGER, GPU_ACCESS_NONE, true, "POPC FLO BREV" },
	{ GPU_KIND_FLOAT, GPU_ACCESS_NONE, false,
	  "FFMA FADD FMUL FFMA32I FADD32I FMUL32I FFMA2 FADD2 FMUL2 FSETP FSET FMNMX FMNMX3 FSEL "
	  "FSWZADD FCHK" },
	{ GPU_KIND_HALF, GPU_ACCESS_NONE, false, "HFMA2 HADD2 HMUL2 HSET2 HSETP2 HMNMX2" },
	{ GPU_KIND_DOUBLE, GPU_ACCESS_NONE, true, "DFMA DADD DMUL DSETP" },
	{ GPU_KIND_TENSOR, GPU_ACCESS_NONE, false,
	  "HMMA IMMA BMMA DMMA QMMA OMMA HGMMA IGMMA BGMMA QGMMA UTCHMMA UTCIMMA UTCQMMA UTCOMMA" },
	{ GPU_KIND_SPECIAL, GPU_ACCESS_NONE, true, "MUFU" },
	{ GPU_KIND_CONVERSION, GPU_ACCESS_NONE, true, "F2F F2I I2F I2I FRND" },
	{ GPU_KIND_CONVERSION, GPU_ACCESS_NONE, false, "F2FP F2IP I2FP I2IP" },
	{ GPU_KIND_MOVE, GPU_ACCESS_NONE, false,
	  "MOV MOV32I UMOV SEL USEL PRMT UPRMT CS2R R2UR P2R R2P UP2UR UR2UP BMOV LEPC" },
	{ GPU_KIND_MOVE, GPU_ACCESS_NONE, true, "S2R S2UR MOVM" },
	{ GPU_KIND_CONTROL, GPU_ACCESS_NONE, false,
	  "BRA BRX BRXU JMP JMX CALL RET EXIT BSSY BSYNC BREAK YIELD KILL BPT NANOSLEEP" },
	{ GPU_KIND_COOPERATION, GPU_ACCESS_NONE, false,
	  "BAR WARPSYNC WARPGROUP MEMBAR FENCE DEPBAR LDGDEPBAR ERRBAR VOTE VOTEU SYNCS ELECT" },
	{ GPU_KIND_COOPERATION, GPU_ACCESS_NONE, true, "SHFL MATCH REDUX" },
	{ GPU_KIND_PADDING, GPU_ACCESS_NONE, false, "NOP" },
	{ GPU_KIND_GLOBAL, GPU_ACCESS_LOAD, true, "LDG" },
	{ GPU_KIND_GLOBAL, GPU_ACCESS_STORE, false, "STG" },
	{ GPU_KIND_GLOBAL, GPU_ACCESS_ATOMIC, true, "ATOMG REDG RED" },
	{ GPU_KIND_GLOBAL, GPU_ACCESS_COPY, true,
	  "LDGSTS UTMALDG UTMASTG UTMAREDG UBLKCP UBLKRED" },
	{ GPU_KIND_SHARED, GPU_ACCESS_LOAD, true, "LDS LDSM" },
	{ GPU_KIND_SHARED, GPU_ACCESS_STORE, false, "STS STSM" },
	{ GPU_KIND_SHARED, GPU_ACCESS_ATOMIC, true, "ATOMS" },
	{ GPU_KIND_LOCAL, GPU_ACCESS_LOAD, true, "LDL" },
	{ GPU_KIND_LOCAL, GPU_ACCESS_STORE, false, "STL" },
	{ GPU_KIND_GENERIC, GPU_ACCESS_LOAD, true, "LD" },
	{ GPU_KIND_GENERIC, GPU_ACCESS_STORE, false, "ST" },
	{ GPU_KIND_GENERIC, GPU_ACCESS_ATOMIC, true, "ATOM" },
	{ GPU_KIND_CONSTANT, GPU_ACCESS_LOAD, true, "LDC LDCU" },
	{ GPU_KIND_CONSTANT, GPU_ACCESS_LOAD, false, "ULDC" },
	{ GPU_KIND_TEXTURE, GPU_ACCESS_LOAD, true, "TEX TLD TLD4 TXD TXQ TMML SULD" },
	{ GPU_KIND_TEXTURE, GPU_ACCESS_STORE, false, "SUST" },
	{ GPU_KIND_TEXTURE, GPU_ACCESS_ATOMIC, true, "SUATOM SURED" },
};

/* Whether the opcode that `mnemonic` starts with is one of these words. */
static bool is_among(const char *mnemonic, const char *words)
{
	size_t length = strcspn(mnemonic, ".");
	while (*words) {
		size_t word = strcspn(words, " ");
		if (word == length && memcmp(words, mnemonic, length) == 0)
			return true;
		words += word + (words[word] == ' ');
	}
	return false;
}

static bool has_modifier(const char *mnemonic, const char *modifier)
{
	for (const char *dot = mnemonic; (dot = strchr(dot, '.'));)
		if (is_among(++dot, modifier))
			return true;
	return false;
}

static unsigned access_bits(const char *mnemonic)
{
	static const struct {
		const char *modifiers;
		unsigned bits;
	} widths[] = {
		{ "U8 S8", 8 },	      { "U16 S16", 16 }, { "64 F64 S64 U64 F32x2", 64 },
		{ "128 F32x4", 128 }, { "256", 256 },
	};
	if (mnemonic[0] == 'U' && !is_among(mnemonic, "ULDC"))
		return 0;
	if (is_among(mnemonic, "LDSM STSM"))
		return has_modifier(mnemonic, "4") ? 128 : has_modifier(mnemonic, "2") ? 64 : 32;
	for (size_t i = 0; i < COUNT_OF(widths); i++)
		if (has_modifier(mnemonic, widths[i].modifiers))
			return widths[i].bits;
	return 32;
}

struct gpu_registers sass_register(const char *text)
{
	bool is_uniform = text[0] == 'U';
	if (text[is_uniform] != 'R' || !isdigit((unsigned char)text[is_uniform + 1]))
		return (struct gpu_registers){ 0 };
	char *end = NULL;
	unsigned long number = strtoul(text + is_uniform + 1, &end, 10);
	if (number >= GPU_FIRST_UNIFORM)
		return (struct gpu_registers){ 0 };
	return (struct gpu_registers){ number + (is_uniform ? GPU_FIRST_UNIFORM : 0),
				       strncmp(end, ".64", 3) == 0 ? 2 : 1 };
}

static void add_source(struct gpu_op *op, struct gpu_registers source)
{
	for (size_t i = 0; i < GPU_MAX_SOURCES; i++) {
		if (!op->sources[i].count) {
			op->sources[i] = source;
			return;
		}
	}
}

/* `text` follows the last bracket that opens, as in "R2.64+UR4+-0x10]". */
static void read_address(struct gpu_op *op, const char *text)
{
	op->base = op->uniform_base = (struct gpu_registers){ 0 };
	op->offset = 0;
	for (;; text++) {
		struct gpu_registers term = sass_register(text);
		add_source(op, term);
		if (term.first >= GPU_FIRST_UNIFORM)
			op->uniform_base = term;
		else if (term.count)
			op->base = term;
		else
			op->offset = (int32_t)strtol(text, NULL, 16);
		text += strcspn(text, "+]");
		if (*text != '+')
			return;
	}
}

static bool is_predicate(const char *operand)
{
	operand += strspn(operand, "!U");
	return operand[0] == 'P' && (operand[1] == 'T' || isdigit((unsigned char)operand[1]));
}

/* How many registers a result and each plain source take. */
static void count_registers(const struct gpu_op *op, const char *mnemonic, unsigned *result_out,
			    unsigned *source_out)
{
	*result_out = *source_out = op->kind == GPU_KIND_DOUBLE ? 2 : MAX(op->bits / 32, 1);
	if (op->kind == GPU_KIND_CONVERSION && has_modifier(mnemonic, "F64 S64 U64")) {
		*result_out = op->conversion == GPU_CONVERTS_DOUBLE_TO_FLOAT ? 1 : 2;
		*source_out = op->conversion == GPU_CONVERTS_FLOAT_TO_DOUBLE ? 1 : 2;
	} else if (has_modifier(mnemonic, "WIDE") ||
		   (is_among(mnemonic, "CS2R") && !has_modifier(mnemonic, "32"))) {
		*result_out = 2;
	}
}

static void read_operands(struct gpu_op *op, const char *mnemonic, const char *text)
{
	unsigned result_count, source_count;
	count_registers(op, mnemonic, &result_count, &source_count);
	bool wants_result = op->kind != GPU_KIND_CONTROL && op->access != GPU_ACCESS_STORE &&
			    !is_among(mnemonic, "ISETP UISETP FSETP DSETP HSETP2 FCHK R2P BAR");
	for (size_t length; *text; text += length + strspn(text + length, ", ")) {
		length = strcspn(text, ",");
		const char *bracket = memrchr(text, '[', length);
		struct gpu_registers plain = sass_register(text + strspn(text, "-~|!"));
		if (is_predicate(text)) {
			op->is_conditional |= op->kind == GPU_KIND_CONTROL;
			continue;
		}
		if (bracket && op->access) {
			read_address(op, bracket + 1);
		} else if (plain.count && wants_result) {
			op->result = (struct gpu_registers){ plain.first, result_count };
		} else if (plain.count) {
			add_source(op, (struct gpu_registers){ plain.first, source_count });
		}
		wants_result = false;
	}
}

const char *sass_opcode(const char *mnemonic)
{
	if (mnemonic[0] == '@')
		mnemonic += strcspn(mnemonic, " ");
	return mnemonic + strspn(mnemonic, " ");
}

struct gpu_op sass_decode(const char *mnemonic, const char *operands)
{
	struct gpu_op op = { .is_conditional = mnemonic[0] == '@' };
	mnemonic = sass_opcode(mnemonic);
	for (const struct family *family = families; family < families + COUNT_OF(families);
	     family++) {
		if (is_among(mnemonic, family->opcodes)) {
			op.kind = family->kind;
			op.access = family->access;
			op.has_latency = family->has_latency;
			break;
		}
	}
	/* The compiler also moves values through the idle arithmetic units. */
	if (has_modifier(mnemonic, "MOV") ||
	    (op.kind == GPU_KIND_HALF && strstr(operands, ", -RZ, RZ,")))
		op.kind = GPU_KIND_MOVE;
	if (strncmp(mnemonic, "F2F.F64.F32", 11) == 0)
		op.conversion = GPU_CONVERTS_FLOAT_TO_DOUBLE;
	else if (strncmp(mnemonic, "F2F.F32.F64", 11) == 0)
		op.conversion = GPU_CONVERTS_DOUBLE_TO_FLOAT;
	op.is_barrier = is_among(mnemonic, "BAR") && !has_modifier(mnemonic, "ARV");
	op.calls_out = is_among(mnemonic, "CALL") && has_modifier(mnemonic, "ABS");
	if (op.access) {
		op.bits = access_bits(mnemonic);
		op.is_ordered = has_modifier(mnemonic, "STRONG MMIO");
	}
	read_operands(&op, mnemonic, operands);
	return op;
}
