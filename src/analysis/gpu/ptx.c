#include "analysis/gpu/ptx.h"

#include <stdlib.h>
#include <string.h>

#include "analysis/gpu/sass.h"

/* `names` has a space after each. */
static bool is_one_of(const char *opcode, const char *names)
{
	size_t length = strcspn(opcode, ".");
	for (const char *at = names; *at; at += strcspn(at, " ") + 1)
		if (strncmp(at, opcode, length) == 0 && at[length] == ' ')
			return true;
	return false;
}

static struct gpu_registers register_at(const char *text)
{
	uint64_t hash = 0;
	size_t length = strcspn(text, ",+-]}| ");
	for (size_t i = 0; i < length; i++)
		hash = hash_u64(hash + text[i]);
	return (struct gpu_registers){ hash % GPU_REGISTER_COUNT, length > 0 };
}

static enum gpu_kind space_of(const char *opcode)
{
	if (strstr(opcode, ".global"))
		return GPU_KIND_GLOBAL;
	if (strstr(opcode, ".shared") || strstr(opcode, "matrix") || is_one_of(opcode, "mbarrier "))
		return GPU_KIND_SHARED;
	if (strstr(opcode, ".const"))
		return GPU_KIND_CONSTANT;
	return strstr(opcode, ".local") ? GPU_KIND_LOCAL : GPU_KIND_GENERIC;
}

static void decode_access(const char *opcode, const char *operands, struct gpu_op *op)
{
	const char *type = strrchr(opcode, '.'), *address = strchr(operands, '[');
	op->kind = space_of(opcode);
	op->access = is_one_of(opcode, "ld ldu ldmatrix ") || strstr(opcode, ".load")
			     ? GPU_ACCESS_LOAD
		     : is_one_of(opcode, "atom red ") ? GPU_ACCESS_ATOMIC
		     : is_one_of(opcode, "cp ")	      ? GPU_ACCESS_COPY
						      : GPU_ACCESS_STORE;
	op->is_ordered = strstr(opcode, ".volatile") || strstr(opcode, ".relaxed") ||
			 strstr(opcode, ".acquire") || strstr(opcode, ".release");
	op->has_latency = true;
	if (op->access == GPU_ACCESS_COPY) {
		const char *size = strrchr(operands, ']');
		op->bits = size ? 8 * (strtoul(size + strspn(size, "], "), NULL, 10) % 32) : 0;
	} else if (type && is_one_of(opcode, "ld ldu st atom red ")) {
		op->bits = strtoul(type + strcspn(type, "0123456789"), NULL, 10) % 256 *
			   (strchr(type, 'x') ? 2 : 1) *
			   (strstr(opcode, ".v2.")   ? 2
			    : strstr(opcode, ".v4.") ? 4
						     : 1);
	}
	op->bits = op->bits % 8 ? 0 : op->bits;
	if (!address)
		return;
	const char *offset = address + strcspn(address, "+]");
	op->base = register_at(address + 1 + strspn(address + 1, " "));
	op->offset = *offset == '+' ? (int32_t)strtol(offset + 1, NULL, 0) : 0;
}

static enum gpu_kind kind_of(const char *opcode)
{
	static const struct {
		enum gpu_kind kind;
		const char *names;
	} kinds[] = {
		{ GPU_KIND_MOVE, "mov cvta selp prmt ld st " },
		{ GPU_KIND_CONTROL, "bra brx call ret exit trap nanosleep " },
		{ GPU_KIND_COOPERATION,
		  "bar barrier shfl vote match redux elect activemask membar fence mbarrier cp " },
		{ GPU_KIND_CONVERSION, "cvt " },
		{ GPU_KIND_SPECIAL, "sin cos lg2 ex2 tanh rcp sqrt rsqrt " },
		{ GPU_KIND_TENSOR, "mma wmma movmatrix " },
		{ GPU_KIND_TEXTURE, "tex tld4 suld sust " },
	};
	for (size_t i = 0; i < COUNT_OF(kinds); i++)
		if (is_one_of(opcode, kinds[i].names))
			return kinds[i].kind;
	const char *type = strrchr(opcode, '.');
	if (!type)
		return GPU_KIND_OTHER;
	if (strstr(type, "f16"))
		return GPU_KIND_HALF;
	return strcmp(type, ".f64") == 0   ? GPU_KIND_DOUBLE
	       : strcmp(type, ".f32") == 0 ? GPU_KIND_FLOAT
					   : GPU_KIND_INTEGER;
}

struct gpu_op ptx_decode(const char *mnemonic, const char *operands)
{
	const char *opcode = sass_opcode(mnemonic);
	struct gpu_op op = { .kind = kind_of(opcode),
			     .is_conditional = opcode != mnemonic,
			     .is_barrier = is_one_of(opcode, "bar barrier ") };
	if (*operands == '%')
		op.result = register_at(operands);
	if (op.kind == GPU_KIND_CONVERSION)
		op.conversion = strstr(opcode, ".f64.f32")   ? GPU_CONVERTS_FLOAT_TO_DOUBLE
				: strstr(opcode, ".f32.f64") ? GPU_CONVERTS_DOUBLE_TO_FLOAT
							     : GPU_CONVERTS_OTHER;
	/* Hardware passes parameters in registers. */
	if (is_one_of(opcode, "ld ldu st atom red cp ldmatrix stmatrix wmma ") &&
	    strchr(operands, '[') && !strstr(opcode, ".param") && !strstr(opcode, ".mbarrier"))
		decode_access(opcode, operands, &op);
	return op;
}
