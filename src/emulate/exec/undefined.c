#include "emulate/exec/undefined.h"

#include "emulate/exec/ops/forms.h"
#include "emulate/exec/ops/ops.h"
#include "emulate/exec/sync.h"

static uint32_t lanes_of(const struct undefined *undefined, const void *row)
{
	for (unsigned i = 0; i < undefined->count; i++)
		if (undefined->rows[i] == row)
			return undefined->lanes[i];
	return 0;
}

/* A row for which there is no room counts as defined. */
static void assign(struct undefined *undefined, const void *row, uint32_t mask, uint32_t lanes)
{
	unsigned at = 0;
	while (at < undefined->count && undefined->rows[at] != row)
		at++;
	lanes = (lanes & mask) | (at < undefined->count ? undefined->lanes[at] & ~mask : 0);
	if (lanes && at < UNDEFINED_ROWS) {
		undefined->count += at == undefined->count;
		undefined->rows[at] = row;
		undefined->lanes[at] = lanes;
	} else if (at < undefined->count) {
		undefined->rows[at] = undefined->rows[--undefined->count];
		undefined->lanes[at] = undefined->lanes[undefined->count];
	}
}

void undefined_arrive(struct warp *warp, const struct path *path)
{
	const void *values = op_row(path->frame->registers, path->block->last->at[1]);
	assign(&warp->undefined, warp->staged, path->mask, lanes_of(&warp->undefined, values));
}

void undefined_exchange(struct warp *warp, const struct op *op, uint32_t lanes,
			const uint32_t *const *sources)
{
	struct undefined *undefined = &warp->undefined;
	uint32_t offered = lanes_of(undefined, warp->staged), received = 0;
	if (op->variant >= EXCHANGE_UP && op->variant <= EXCHANGE_INDEX) {
		ROW_ALIGNED uint32_t from[LANES];
		ROW_ALIGNED int32_t absent[LANES], tainted[LANES];
		exchange_sources(op->variant, sources, from);
		EACH_LANE(i) {
			absent[i] = -(int32_t)(~(sources[0][i] & lanes) >> from[i] & 1);
			tainted[i] = -(int32_t)(offered >> from[i] & 1);
		}
		uint32_t strangers = row_signs(absent) & lanes;
		received = strangers | row_signs(tainted);
		if (strangers)
			undefined->shuffle =
				warp_actor(warp, warp->frame, op, strangers, "shuffles");
	}
	assign(undefined, warp->staged, lanes, 0);
	assign(undefined, warp->result, lanes, received);
}

static bool accesses_memory(const struct warp *warp, const struct op *op)
{
	const struct program *program = warp->launch->program;
	const char *opcode = program->instructions.items[op->instruction].source->opcode;
	bool is_store = strncmp(opcode, "st.", 3) == 0 && !op->result_count && op->site;
	return op->run == op_atomic || (is_store && op->site->space != PTX_LOCAL);
}

/* A store through a generic address may be to the thread's own stack. */
static uint32_t storing_lanes(const struct op *op, uintptr_t registers, uint32_t lanes)
{
	const void *addresses = op_row(registers, op->at[op->site->address_at]);
	LANES_OF(lane, op->site->space == PTX_GENERIC ? lanes : 0)
		if (row_get(addresses, lane, op->site->is_wide) - LOCAL_WINDOW < WINDOW_BYTES)
			lanes &= ~(1u << lane);
	return lanes;
}

/* The form of an `and` or a product of integers, which a factor of 0 decides alone; or NULL. */
static const struct form_row *product_form(const struct op *op)
{
	static const enum form products[] = {
		FORM_and_b16,	  FORM_and_b32,	     FORM_and_b64,	FORM_mul_lo_s16,
		FORM_mul_lo_s32,  FORM_mul_lo_s64,   FORM_mad_lo_s16,	FORM_mad_lo_s32,
		FORM_mad_lo_s64,  FORM_mul_wide_s32, FORM_mul_wide_u32, FORM_mad_wide_s32,
		FORM_mad_wide_u32
	};
	for (size_t i = 0; i < COUNT_OF(products); i++)
		if (op->run == forms[products[i]].run)
			return &forms[products[i]];
	return NULL;
}

static uint32_t without_zero_factors(const struct undefined *undefined, const struct op *op,
				     uintptr_t registers, uint32_t lanes)
{
	const struct form_row *form = product_form(op);
	if (!form)
		return lanes;
	bool is_wide = ptx_type_bits(form->types[1]) == 64;
	for (unsigned i = 1; i <= 2; i++) {
		const void *factor = op_row(registers, op->at[i]);
		LANES_OF(lane, lanes & ~lanes_of(undefined, factor))
			lanes &= ~((uint32_t)!row_get(factor, lane, is_wide) << lane);
	}
	return lanes |
	       (op->operand_count > 3 ? lanes_of(undefined, op_row(registers, op->at[3])) : 0);
}

void undefined_follow(struct warp *warp, const struct op *op, uintptr_t registers)
{
	struct undefined *undefined = &warp->undefined;
	uint32_t lanes = 0;
	if (op->run == op_take_result) {
		lanes = lanes_of(undefined, warp->result);
		assign(undefined, warp->result, warp->mask, 0);
	} else if (op->run == forms[FORM_select_32].run || op->run == forms[FORM_select_64].run) {
		uint32_t first = *(const uint32_t *)op_row(registers, op->at[3]);
		lanes = (lanes_of(undefined, op_row(registers, op->at[1])) & first) |
			(lanes_of(undefined, op_row(registers, op->at[2])) & ~first);
	} else {
		for (unsigned i = op->result_count; i < op->operand_count; i++)
			lanes |= lanes_of(undefined, op_row(registers, op->operands[i]));
		lanes = lanes ? without_zero_factors(undefined, op, registers, lanes) : 0;
	}
	lanes &= warp->mask;
	if (lanes && accesses_memory(warp, op) && (lanes = storing_lanes(op, registers, lanes))) {
		warp_report(warp,
			    &(struct fault){ .kind = FAULT_WARP_MASK,
					     .actor = undefined->shuffle,
					     .other = warp_actor(warp, warp->frame, op, lanes,
								 "stores the result"),
					     .threads = __builtin_popcount(lanes),
					     .detail = "a shuffle reads a lane that is outside its "
						       "mask or has exited" });
		lanes = 0;
	}
	for (unsigned i = 0; i < op->result_count; i++)
		assign(undefined, op_row(registers, op->operands[i]), warp->mask, lanes);
}
