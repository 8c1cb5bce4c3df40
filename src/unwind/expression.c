#include "unwind/expression.h"

enum {
	OP_CONST1U = 0x08,
	OP_CONST8S = 0x0f,
	OP_CONSTU,
	OP_CONSTS,
	OP_DUP,
	OP_DROP,
	OP_OVER,
	OP_PICK,
	OP_SWAP,
	OP_ROT,
	OP_ABS = 0x19,
	OP_AND,
	OP_DIV,
	OP_MINUS,
	OP_MOD,
	OP_MUL,
	OP_NEG,
	OP_NOT,
	OP_OR,
	OP_PLUS,
	OP_PLUS_UCONST,
	OP_SHL,
	OP_SHR,
	OP_SHRA,
	OP_XOR,
	OP_BRA,
	OP_EQ,
	OP_GE,
	OP_GT,
	OP_LE,
	OP_LT,
	OP_NE,
	OP_SKIP,
	OP_LIT0,
	OP_REG0 = 0x50,
	OP_REGX = 0x90,
	OP_BREGX = 0x92,
	OP_DEREF_SIZE = 0x94,
	OP_NOP = 0x96,
};

enum { MAX_DEPTH = 32, MAX_STEPS = 1000 };

struct evaluator {
	struct cursor program;
	const uint8_t *start;
	const struct unwind_target *target;
	const struct unwind_registers *registers;
	uint64_t stack[MAX_DEPTH];
	unsigned depth;
	enum expression_result result;
};

static void fail(struct evaluator *evaluator, enum expression_result result)
{
	if (evaluator->result == EXPRESSION_OK)
		evaluator->result = result;
}

static void push(struct evaluator *evaluator, uint64_t value)
{
	if (evaluator->depth == MAX_DEPTH)
		fail(evaluator, EXPRESSION_DAMAGED);
	else
		evaluator->stack[evaluator->depth++] = value;
}

static uint64_t peek(struct evaluator *evaluator, unsigned below_top)
{
	if (below_top < evaluator->depth)
		return evaluator->stack[evaluator->depth - 1 - below_top];
	fail(evaluator, EXPRESSION_DAMAGED);
	return 0;
}

static uint64_t pop(struct evaluator *evaluator)
{
	uint64_t value = peek(evaluator, 0);
	evaluator->depth -= evaluator->depth > 0;
	return value;
}

static void push_register(struct evaluator *evaluator, uint64_t number, bool has_offset)
{
	uint64_t value = 0;
	if (!registers_get(evaluator->registers, number, &value))
		fail(evaluator, EXPRESSION_UNKNOWN_REGISTER);
	push(evaluator, value + (has_offset ? cursor_sleb(&evaluator->program) : 0));
}

/* DW_OP_const1u to const8s: sizes of 1, 2, 4 and 8 bytes, each unsigned and then signed. */
static void push_constant(struct evaluator *evaluator, unsigned variant)
{
	unsigned size_bytes = 1u << (variant / 2), spare_bits = 64 - 8 * size_bytes;
	uint64_t value = 0;
	cursor_read(&evaluator->program, size_bytes, &value);
	push(evaluator,
	     variant % 2 ? (uint64_t)((int64_t)(value << spare_bits) >> spare_bits) : value);
}

static void dereference(struct evaluator *evaluator, unsigned size_bytes)
{
	uint64_t word = 0;
	if (!target_read(evaluator->target, pop(evaluator), &word))
		fail(evaluator, EXPRESSION_UNREADABLE);
	push(evaluator, size_bytes < 8 ? word & ((UINT64_C(1) << 8 * size_bytes) - 1) : word);
}

static void jump(struct evaluator *evaluator, bool is_taken)
{
	struct cursor *program = &evaluator->program;
	int16_t distance = (int16_t)cursor_u16(program);
	if (program->failed || distance < evaluator->start - program->at ||
	    distance > program->end - program->at)
		fail(evaluator, EXPRESSION_DAMAGED);
	else if (is_taken)
		program->at += distance;
}

static uint64_t combine(struct evaluator *evaluator, uint8_t op, uint64_t left, uint64_t right)
{
	switch (op) {
	case OP_AND:
		return left & right;
	case OP_OR:
		return left | right;
	case OP_XOR:
		return left ^ right;
	case OP_PLUS:
		return left + right;
	case OP_MINUS:
		return left - right;
	case OP_MUL:
		return left * right;
	case OP_DIV:
		if (right == 0)
			break;
		return right == UINT64_MAX ? -left : (uint64_t)((int64_t)left / (int64_t)right);
	case OP_MOD:
		if (right == 0)
			break;
		return left % right;
	case OP_SHL:
		return right < 64 ? left << right : 0;
	case OP_SHR:
		return right < 64 ? left >> right : 0;
	case OP_SHRA:
		return (int64_t)left >> MIN(right, 63);
	case OP_EQ:
		return left == right;
	case OP_NE:
		return left != right;
	case OP_GE:
		return (int64_t)left >= (int64_t)right;
	case OP_GT:
		return (int64_t)left > (int64_t)right;
	case OP_LE:
		return (int64_t)left <= (int64_t)right;
	case OP_LT:
		return (int64_t)left < (int64_t)right;
	default:
		break;
	}
	fail(evaluator, EXPRESSION_DAMAGED);
	return 0;
}

/* Moves the top value below the next `count` - 1. */
static void sink_top(struct evaluator *evaluator, unsigned count)
{
	if (evaluator->depth < count) {
		fail(evaluator, EXPRESSION_DAMAGED);
		return;
	}
	uint64_t *values = evaluator->stack + evaluator->depth - count, top = values[count - 1];
	memmove(values + 1, values, (count - 1) * sizeof(*values));
	values[0] = top;
}

static void run_op(struct evaluator *evaluator, uint8_t op)
{
	struct cursor *program = &evaluator->program;
	uint64_t value;
	switch (op) {
	case OP_LIT0 ... OP_LIT0 + 31:
		push(evaluator, op - OP_LIT0);
		break;
	case OP_CONST1U ... OP_CONST8S:
		push_constant(evaluator, op - OP_CONST1U);
		break;
	case OP_CONSTU:
	case OP_CONSTS:
		push(evaluator, cursor_leb(program, op == OP_CONSTS));
		break;
	case OP_REG0 ... OP_REG0 + 31:
		push_register(evaluator, op - OP_REG0, false);
		break;
	case EXPRESSION_BREG0 ... EXPRESSION_BREG0 + 31:
		push_register(evaluator, op - EXPRESSION_BREG0, true);
		break;
	case OP_REGX:
	case OP_BREGX:
		push_register(evaluator, cursor_uleb(program), op == OP_BREGX);
		break;
	case EXPRESSION_DEREF:
	case OP_DEREF_SIZE:
		dereference(evaluator, op == OP_DEREF_SIZE ? cursor_u8(program) : 8);
		break;
	case OP_DUP:
	case OP_OVER:
		push(evaluator, peek(evaluator, op == OP_OVER));
		break;
	case OP_PICK:
		push(evaluator, peek(evaluator, cursor_u8(program)));
		break;
	case OP_DROP:
		pop(evaluator);
		break;
	case OP_SWAP:
	case OP_ROT:
		sink_top(evaluator, op == OP_SWAP ? 2 : 3);
		break;
	case OP_ABS:
	case OP_NEG:
		value = pop(evaluator);
		push(evaluator, op == OP_NEG || (int64_t)value < 0 ? -value : value);
		break;
	case OP_NOT:
		push(evaluator, ~pop(evaluator));
		break;
	case OP_PLUS_UCONST:
		push(evaluator, pop(evaluator) + cursor_uleb(program));
		break;
	case OP_SKIP:
	case OP_BRA:
		jump(evaluator, op == OP_SKIP || pop(evaluator));
		break;
	case OP_NOP:
		break;
	default:
		value = pop(evaluator);
		push(evaluator, combine(evaluator, op, pop(evaluator), value));
	}
}

enum expression_result expression_evaluate(struct cursor program,
					   const struct unwind_target *target,
					   const struct unwind_registers *registers,
					   const uint64_t *first, uint64_t *value_out)
{
	struct evaluator evaluator = {
		.program = program, .start = program.at, .target = target, .registers = registers
	};
	if (first)
		push(&evaluator, *first);
	for (unsigned steps = 0; cursor_left(&evaluator.program) && !evaluator.result; steps++) {
		if (steps == MAX_STEPS)
			return EXPRESSION_DAMAGED;
		run_op(&evaluator, cursor_u8(&evaluator.program));
	}
	if (evaluator.program.failed)
		return EXPRESSION_DAMAGED;
	*value_out = pop(&evaluator);
	return evaluator.result;
}
