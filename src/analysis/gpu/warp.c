#include "analysis/gpu/warp.h"

#include <stdlib.h>
#include <string.h>

#include "analysis/gpu/sass.h"
#include "base/str.h"

enum { ARGUMENT = 1 << 14, MAX_OPERANDS = 8 };

static struct warp_value uniform(uint32_t number)
{
	struct warp_value value = { .is_known = true };
	for (unsigned lane = 0; lane < WARP_THREADS; lane++)
		value.lanes[lane] = number;
	return value;
}

static bool varies(const struct warp_value *value)
{
	return memcmp(value->lanes, value->lanes + 1, sizeof(value->lanes) - sizeof(uint32_t)) != 0;
}

/* The first warp of the second block along each axis, clear of the grid's edges. */
static struct warp_value special_register(const struct warp *warp, const char *name)
{
	if (str_starts(name, "CTAID.") || str_starts(name, "CgaCtaId"))
		return uniform(name[1] == 'T');
	bool is_lane = str_starts(name, "LANEID");
	if (!is_lane && !str_starts(name, "TID."))
		return (struct warp_value){ 0 };
	const int64_t *block = warp->shape->block;
	struct warp_value value = { .is_known = true };
	for (unsigned lane = 0; lane < WARP_THREADS; lane++)
		value.lanes[lane] = is_lane	     ? lane
				    : name[4] == 'X' ? lane % block[0]
				    : name[4] == 'Y' ? lane / block[0] % block[1]
						     : lane / block[0] / block[1];
	return value;
}

/* `text` follows "c[0x0][". That bank starts with the block's size, and holds the arguments. */
static struct warp_value constant(const struct warp *warp, const char *text)
{
	if (!str_starts(text, "0x") && !str_starts(text, "RZ]"))
		return (struct warp_value){ 0 };
	unsigned long offset = strtoul(text, NULL, 16);
	if (offset < 12)
		return uniform(warp->shape->block[offset / 4]);
	struct warp_value value = uniform(ARGUMENT);
	value.is_assumed = true;
	return value;
}

/* The number of "P3" or "UP3"; -1 for anything else. */
static int predicate_number(const char *text)
{
	bool is_uniform = text[0] == 'U';
	text += is_uniform;
	return text[0] == 'P' && text[1] >= '0' && text[1] <= '7' ? text[1] - '0' + 8 * is_uniform
								  : -1;
}

static struct warp_value read_plain(const struct warp *warp, const char *text)
{
	struct gpu_registers named = sass_register(text);
	if (named.count)
		return warp->registers[named.first];
	if (predicate_number(text) >= 0)
		return warp->predicates[predicate_number(text)];
	if (str_starts(text, "RZ") || str_starts(text, "URZ") || str_starts(text, "SRZ"))
		return uniform(0);
	if (str_starts(text, "PT") || str_starts(text, "UPT"))
		return uniform(1);
	if (str_starts(text, "0x"))
		return uniform(strtoul(text, NULL, 16));
	if (str_starts(text, "c[0x0]["))
		return constant(warp, text + strlen("c[0x0]["));
	return str_starts(text, "SR_") ? special_register(warp, text + 3)
				       : (struct warp_value){ 0 };
}

static struct warp_value read_operand(const struct warp *warp, const char *text)
{
	char sign = text[0];
	bool is_signed = sign == '-' || sign == '~' || sign == '!';
	struct warp_value value = read_plain(warp, text + is_signed);
	for (unsigned lane = 0; is_signed && lane < WARP_THREADS; lane++) {
		uint32_t number = value.lanes[lane];
		value.lanes[lane] = sign == '-' ? -number : sign == '~' ? ~number : !number;
	}
	return value;
}

enum operation {
	DO_NOTHING,
	DO_MOVE,
	DO_ADD2,
	DO_ADD3,
	DO_MULTIPLY_ADD,
	DO_SHIFT_ADD,
	DO_HIGH_SHIFT_ADD,
	DO_SHIFT_LEFT,
	DO_SHIFT_RIGHT,
	DO_SIGNED_SHIFT_RIGHT,
	DO_LOGIC,
	DO_SELECT,
	DO_EXTREME,
	DO_ADD_EXTREME,
	DO_COMPARE,
};

/* Whole mnemonics. The uniform twin of each has a U before it. */
static const struct form {
	const char *mnemonic;
	enum operation operation;
	unsigned inputs;
} forms[] = {
	{ "MOV", DO_MOVE, 1 },
	{ "S2R", DO_MOVE, 1 },
	{ "S2UR", DO_MOVE, 1 },
	{ "R2UR", DO_MOVE, 1 },
	{ "CS2R", DO_MOVE, 1 },
	{ "LDC", DO_MOVE, 1 },
	{ "LDC.64", DO_MOVE, 1 },
	{ "VIADD", DO_ADD2, 2 },
	{ "IADD3", DO_ADD3, 3 },
	{ "IMAD", DO_MULTIPLY_ADD, 3 },
	{ "IMAD.U32", DO_MULTIPLY_ADD, 3 },
	{ "IMAD.MOV", DO_MULTIPLY_ADD, 3 },
	{ "IMAD.MOV.U32", DO_MULTIPLY_ADD, 3 },
	{ "IMAD.IADD", DO_MULTIPLY_ADD, 3 },
	{ "IMAD.SHL.U32", DO_MULTIPLY_ADD, 3 },
	{ "IMAD.WIDE", DO_MULTIPLY_ADD, 3 },
	{ "IMAD.WIDE.U32", DO_MULTIPLY_ADD, 3 },
	{ "LEA", DO_SHIFT_ADD, 3 },
	{ "LEA.HI", DO_HIGH_SHIFT_ADD, 4 },
	{ "SHF.L.U32", DO_SHIFT_LEFT, 2 },
	{ "SHF.R.U32.HI", DO_SHIFT_RIGHT, 3 },
	{ "SHF.R.S32.HI", DO_SIGNED_SHIFT_RIGHT, 3 },
	{ "LOP3.LUT", DO_LOGIC, 4 },
	{ "SEL", DO_SELECT, 3 },
	{ "IMNMX", DO_EXTREME, 3 },
	{ "VIMNMX", DO_EXTREME, 3 },
	{ "VIADDMNMX", DO_ADD_EXTREME, 4 },
};

static struct form form_of(const char *mnemonic)
{
	mnemonic += mnemonic[0] == 'U';
	for (size_t i = 0; i < COUNT_OF(forms); i++)
		if (strcmp(mnemonic, forms[i].mnemonic) == 0)
			return forms[i];
	bool compares = str_starts(mnemonic, "ISETP.") && !strstr(mnemonic, ".EX") &&
			!strstr(mnemonic, ".XOR");
	return (struct form){ mnemonic, compares ? DO_COMPARE : DO_NOTHING, compares ? 3 : 0 };
}

/* Each bit of `table` is the result for one combination of a, b and c. */
static uint32_t logic(uint32_t a, uint32_t b, uint32_t c, uint32_t table)
{
	uint32_t result = 0;
	for (unsigned row = 0; row < 8; row++)
		if (table >> row & 1)
			result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
	return result;
}

static bool compare(const char *mnemonic, uint32_t a, uint32_t b, bool other)
{
	int order = strstr(mnemonic, ".U32") ? COMPARE(a, b) : COMPARE((int32_t)a, (int32_t)b);
	const char *test = mnemonic + strlen("ISETP.");
	bool holds = str_starts(test, "NE") ? order != 0
		     : order		    ? test[0] == (order < 0 ? 'L' : 'G')
					    : test[0] == 'E' || (test[0] && test[1] == 'E');
	return strstr(mnemonic, ".OR") ? holds || other : holds && other;
}

static uint32_t extreme(uint32_t a, uint32_t b, bool wants_least)
{
	return ((int32_t)a < (int32_t)b) == wants_least ? a : b;
}

static uint32_t compute(const struct form *form, uint32_t a, uint32_t b, uint32_t c, uint32_t d)
{
	switch (form->operation) {
	case DO_ADD2:
		return a + b;
	case DO_ADD3:
		return a + b + c;
	case DO_MULTIPLY_ADD:
		return a * b + c;
	case DO_SHIFT_ADD:
		return (a << (c & 31)) + b;
	case DO_HIGH_SHIFT_ADD:
		return (uint32_t)(((uint64_t)c << 32 | a) << (d & 31) >> 32) + b;
	case DO_SHIFT_LEFT:
		return b < 32 ? a << b : 0;
	case DO_SHIFT_RIGHT:
		return b < 32 ? c >> b : 0;
	case DO_SIGNED_SHIFT_RIGHT:
		return (uint32_t)((int32_t)c >> MIN(b, 31));
	case DO_LOGIC:
		return logic(a, b, c, d);
	case DO_SELECT:
		return c ? a : b;
	case DO_EXTREME:
		return extreme(a, b, c);
	case DO_ADD_EXTREME:
		return extreme(a + b, c, d);
	case DO_COMPARE:
		return compare(form->mnemonic, a, b, c);
	default:
		return a;
	}
}

static struct warp_value evaluate(const struct warp *warp, const struct form *form,
				  const char *const *operands, size_t count)
{
	struct warp_value in[4] = { 0 };
	struct warp_value result = { .is_known = form->operation && count >= form->inputs };
	for (size_t i = 0; result.is_known && i < form->inputs; i++) {
		in[i] = read_operand(warp, operands[i]);
		result.is_known = in[i].is_known;
		result.is_assumed |= in[i].is_assumed;
		result.is_scaled |= in[i].is_scaled;
	}
	/* A large number is a fair guess for a size, but not for a shift or a mask. */
	bool shifts = form->operation >= DO_SHIFT_LEFT && form->operation <= DO_SIGNED_SHIFT_RIGHT;
	bool masks = form->operation == DO_LOGIC;
	if ((shifts || masks) && in[1].is_assumed && !varies(&in[1]))
		result.is_known = false;
	if (form->operation == DO_MULTIPLY_ADD)
		result.is_scaled |= (varies(&in[0]) && in[1].is_assumed) ||
				    (varies(&in[1]) && in[0].is_assumed);
	for (unsigned lane = 0; result.is_known && lane < WARP_THREADS; lane++)
		result.lanes[lane] = compute(form, in[0].lanes[lane], in[1].lanes[lane],
					     in[2].lanes[lane], in[3].lanes[lane]);
	return result;
}

bool warp_guard(const struct warp *warp, const char *mnemonic, uint32_t *threads_out)
{
	struct warp_value guard =
		mnemonic[0] == '@' ? read_operand(warp, mnemonic + 1) : uniform(1);
	*threads_out = 0;
	for (unsigned lane = 0; lane < WARP_THREADS; lane++)
		*threads_out |= (uint32_t)(guard.lanes[lane] != 0) << lane;
	return guard.is_known;
}

static bool names_predicate(const char *operand)
{
	return predicate_number(operand) >= 0 || str_starts(operand, "PT") ||
	       str_starts(operand, "UPT");
}

void warp_trace(struct warp *warp, const char *mnemonic, const char *operands,
		const struct gpu_op *op)
{
	const char *parts[MAX_OPERANDS];
	size_t count = 0;
	for (const char *text = operands; *text && count < MAX_OPERANDS;) {
		parts[count++] = text;
		text += strcspn(text, ",");
		text += strspn(text, ", ");
	}
	if (!count || op->kind == GPU_KIND_CONTROL)
		return;
	/* Results come first: one register, with predicates on either side of it. */
	size_t first_input = 0;
	while (first_input < MIN(count, 2) && names_predicate(parts[first_input]))
		first_input++;
	first_input += first_input < 2;
	while (first_input < count && names_predicate(parts[first_input]))
		first_input++;
	first_input = MIN(first_input, count);

	struct form form = form_of(sass_opcode(mnemonic));
	struct warp_value result = evaluate(warp, &form, parts + first_input, count - first_input);
	/* After an instruction that some threads may skip, a register holds either value. */
	uint32_t threads = 0;
	result.is_known &= warp_guard(warp, mnemonic, &threads) && threads == UINT32_MAX;

	for (size_t i = 0; i < first_input; i++) {
		if (predicate_number(parts[i]) < 0)
			continue;
		struct warp_value *predicate = &warp->predicates[predicate_number(parts[i])];
		*predicate = result;
		predicate->is_known &= i == 0;
	}
	unsigned end = MIN(op->result.first + op->result.count, GPU_REGISTER_COUNT);
	for (unsigned number = op->result.first; number < end; number++) {
		warp->registers[number] = result;
		warp->registers[number].is_known &=
			number == op->result.first || form.operation == DO_MOVE;
	}
	/* The second word of a constant is the next one, which for a block's size is not the same.
	 */
	if (op->result.count == 2 && op->kind == GPU_KIND_CONSTANT && !result.is_assumed)
		warp->registers[end - 1].is_known = false;
}

struct warp_value warp_address(const struct warp *warp, const char *operands,
			       const struct gpu_op *op)
{
	struct warp_value address = op->base.count ? warp->registers[op->base.first] : uniform(0);
	/* Some architectures scale the register, as in "[R2.X4]". */
	const char *scaling = strstr(operands, ".X");
	uint32_t scale = scaling ? strtoul(scaling + 2, NULL, 10) : 1;
	/* A uniform part moves all threads alike, and is taken to be aligned. */
	for (unsigned lane = 0; lane < WARP_THREADS; lane++)
		address.lanes[lane] = address.lanes[lane] * scale + (uint32_t)op->offset;
	return address;
}
