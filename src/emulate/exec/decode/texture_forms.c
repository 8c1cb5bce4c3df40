/* Decodes the instructions on texture and surface objects. */
#include "emulate/exec/decode/builder.h"

enum { PLACE_ROWS = 5 };

/* Fills in the handle, the layer and the coordinates, and returns the variant. */
static uint32_t decode_place(struct decoder *decoder, const struct ptx_operand *address,
			     int64_t *rows)
{
	static const uint32_t shapes[] = { 1,
					   2,
					   3,
					   1 | TEXTURE_IS_LAYERED,
					   2 | TEXTURE_IS_LAYERED,
					   3 | TEXTURE_IS_CUBE,
					   3 | TEXTURE_IS_CUBE | TEXTURE_IS_LAYERED };
	int shape = take_any(decoder, "1d 2d 3d a1d a2d cube acube");
	for (unsigned i = 0; i < PLACE_ROWS; i++)
		rows[i] = decoder->builder->zero;
	if (!decoder_need(decoder,
			  shape >= 0 && address->kind == PTX_ADDRESS && address->count == 2))
		return 0;
	const struct ptx_operand *list = &address->items[1];
	unsigned layers = !!(shapes[shape] & TEXTURE_IS_LAYERED),
		 used = layers + (shapes[shape] & TEXTURE_AXES);
	const struct ptx_operand *items =
		items_of(decoder, list, used == 3 && list->count != 3 ? 4 : used);
	rows[0] = source(decoder, address->items, PTX_U64);
	for (unsigned i = 0; items && i < used; i++)
		rows[2 - layers + i] = source(decoder, &items[i], PTX_B32);
	return shapes[shape];
}

void decode_texture(struct decoder *decoder)
{
	/* A texture has one level, so any level or gradient picks that. */
	unsigned extra = (unsigned[]){ 0, 0, 1, 2 }[1 + take_any(decoder, "base level grad")];
	bool gathers = decoder->name[1] == 'l';
	int channel = gathers ? take_any(decoder, "r g b a") : 0;
	if (!decoder_need(decoder, take(decoder, "v4") && channel >= 0 &&
					   ptx_type_bits(decoder->types[0]) == 32) ||
	    !decoder_need_shape(decoder, 2, 2 + extra, 2 + extra))
		return;
	int64_t rows[4 + PLACE_ROWS];
	uint32_t variant = decode_place(decoder, &decoder->operands[1], rows + 4);
	const struct ptx_operand *items = items_of(decoder, decoder->operands, 4);
	if (!items)
		return;
	for (unsigned i = 0; i < 4; i++)
		rows[i] = result(decoder, &items[i], PTX_B32);
	emit(decoder, op_texture, 4, rows, COUNT_OF(rows))->variant =
		variant | (decoder->types[1] == PTX_S32) * TEXTURE_BY_INDEX |
		gathers * TEXTURE_GATHERS | channel << TEXTURE_PART_SHIFT;
}

void decode_surface(struct decoder *decoder)
{
	enum ptx_type type = decoder->types[0];
	bool stores = decoder->name[2] == 's';
	unsigned count = 1u << (1 + take_any(decoder, "v2 v4"));
	int outside = take_any(decoder, "zero trap clamp");
	take_any(decoder, "ca cg cs cv wb wt");
	if (!decoder_need(decoder,
			  take(decoder, "b") && outside >= 0 && ptx_type_bits(type) >= 8) ||
	    !decoder_need_shape(decoder, 1, 2, 2))
		return;
	int64_t rows[4 + PLACE_ROWS];
	uint32_t variant =
		decode_place(decoder, &decoder->operands[!stores], rows + (stores ? 0 : count));
	const struct ptx_operand *items = items_of(decoder, &decoder->operands[stores], count);
	if (!items)
		return;
	for (unsigned i = 0; i < count; i++)
		rows[(stores ? PLACE_ROWS : 0) + i] = stores ? source(decoder, &items[i], type)
							     : result(decoder, &items[i], type);
	emit(decoder, op_surface, stores ? 0 : count, rows, count + PLACE_ROWS)->variant =
		variant | outside * TEXTURE_TRAPS | ptx_type_bits(type) / 8 << TEXTURE_PART_SHIFT;
}
