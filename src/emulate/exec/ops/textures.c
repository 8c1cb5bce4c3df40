/* Texture fetches, and loads and stores of surfaces. */
#include "emulate/exec/ops/numbers.h"
#include "emulate/exec/ops/ops.h"
#include "emulate/exec/texture.h"
#include "emulate/exec/warp.h"

/* Hardware weighs neighbouring texels in steps of this fraction. */
enum { WEIGHT_STEPS = 256 };

struct fetch {
	uint64_t handle;
	const struct texture *texture;
	char *host;
	size_t texel_bytes;
};

static const uint32_t *source(const struct op *op, uintptr_t registers, unsigned index)
{
	return op_row(registers, op->operands[op->result_count + index]);
}

static void look_up(struct warp *warp, const struct op *op, unsigned lane, struct fetch *fetch)
{
	uint64_t handle = row_get(source(op, warp->frame->registers, 0), lane, true);
	if (fetch->texture && handle == fetch->handle)
		return;
	struct machine *machine = warp->launch->machine;
	const struct texture *texture = map_get_pointer(&machine->textures, handle);
	if (!texture)
		warp_stop(warp, op, FAULT_OUT_OF_BOUNDS,
			  "it uses a texture or surface object that does not exist");
	size_t texel_bytes = texture->channels * texture->channel_bytes;
	uint64_t last = texture->address +
			(texture->sizes[1] * texture->sizes[2] - 1) * texture->pitch_bytes +
			texture->sizes[0] * texel_bytes - 1;
	struct allocation *allocation = memory_find(&machine->memory, texture->address);
	if (!allocation ||
	    last - allocation->address >= align_up(allocation->size_bytes, MEMORY_GRAIN))
		warp_stop(warp, op, FAULT_USE_AFTER_FREE,
			  "the memory of its texture is freed, or too small");
	*fetch = (struct fetch){ handle, texture, allocation_at(allocation, texture->address),
				 texel_bytes };
}

static char *row_at(const struct fetch *fetch, const int64_t *at)
{
	return fetch->host +
	       (at[2] * fetch->texture->sizes[1] + at[1]) * fetch->texture->pitch_bytes;
}

/* -1 stands for the border. */
static int64_t confine(int64_t index, int64_t size, enum texture_edge edge)
{
	if (index >= 0 && index < size)
		return index;
	if (edge == EDGE_CLAMP || edge == EDGE_BORDER)
		return edge == EDGE_BORDER ? -1 : index < 0 ? 0 : size - 1;
	int64_t period = edge == EDGE_MIRROR ? 2 * size : size,
		folded = (index % period + period) % period;
	return folded < size ? folded : period - 1 - folded;
}

static void read_texel(const struct fetch *fetch, const int64_t *at, uint32_t *channels)
{
	const struct texture *texture = fetch->texture;
	bool is_border = at[0] < 0 || at[1] < 0 || at[2] < 0;
	unsigned bits = 8 * texture->channel_bytes;
	memset(channels, 0, 4 * sizeof(*channels));
	for (unsigned i = 0; i < texture->channels; i++) {
		if (is_border) {
			channels[i] = bits_of_float(texture->border[i]);
			continue;
		}
		memcpy(&channels[i], row_at(fetch, at) + at[0] * fetch->texel_bytes + i * bits / 8,
		       bits / 8);
		if (texture->kind == TEXEL_SIGNED)
			channels[i] = (int32_t)(channels[i] << (32 - bits)) >> (32 - bits);
		if (texture->kind == TEXEL_FLOAT && bits == 16) {
			channels[i] = bits_of_float((float)small_value(channels[i], PTX_F16));
		} else if (texture->kind != TEXEL_FLOAT && texture->has_unit_values) {
			float most = (float)((1u << (bits - (texture->kind == TEXEL_SIGNED))) - 1);
			channels[i] = bits_of_float(fmaxf((float)(int32_t)channels[i] / most, -1));
		}
	}
}

/* Turns a direction into a face, which it returns, and a place on that face. */
static unsigned project(float *place)
{
	float x = place[0], y = place[1], z = place[2];
	unsigned axis = fabsf(z) >= fabsf(x) && fabsf(z) >= fabsf(y) ? 2 : fabsf(y) >= fabsf(x);
	float major = place[axis], across = axis == 0		 ? (x > 0 ? -z : z)
					    : axis == 2 && z < 0 ? -x
								 : x;
	float down = axis == 1 ? (y > 0 ? z : -z) : -y;
	place[0] = (across / fabsf(major) + 1) / 2;
	place[1] = (down / fabsf(major) + 1) / 2;
	return 2 * axis + (major < 0);
}

static void sample(const struct fetch *fetch, uint32_t variant, const uint32_t *coordinates,
		   int64_t layer, uint32_t *channels)
{
	const struct texture *texture = fetch->texture;
	bool is_cube = variant & TEXTURE_IS_CUBE, by_index = variant & TEXTURE_BY_INDEX;
	bool blends = (texture->is_filtered || variant & TEXTURE_GATHERS) && !by_index;
	unsigned axes = is_cube ? 2 : variant & TEXTURE_AXES, faces = is_cube ? 6 : 1;
	float place[3];
	memcpy(place, coordinates, sizeof(place));
	layer = MIN(layer, (int64_t)(texture->sizes[2] / faces) - 1) * faces +
		(is_cube ? project(place) : 0);
	int64_t cells[3][2] = { [2] = { MAX(layer, 0) } };
	double weights[3] = { 0 };
	for (unsigned i = 0; i < axes; i++) {
		int64_t size = (int64_t)texture->sizes[i];
		bool is_unit = (texture->has_unit_coordinates || is_cube) && !by_index;
		double at = by_index ? (double)(int32_t)coordinates[i]
				     : (double)place[i] * (double)(is_unit ? size : 1);
		at = isnan(at) ? 0 : fmin(fmax(at, -0x1p40), 0x1p40);
		at = blends ? floor((at - 0.5) * WEIGHT_STEPS + 0.5) / WEIGHT_STEPS : at;
		enum texture_edge edge = texture->edges[i];
		if (texture->is_linear_memory)
			edge = EDGE_BORDER;
		else if (is_cube || (!is_unit && edge != EDGE_BORDER))
			edge = EDGE_CLAMP;
		weights[i] = at - floor(at);
		for (int side = 0; side <= blends; side++)
			cells[i][side] = confine((int64_t)floor(at) + side, size, edge);
	}
	double sums[4] = { 0 };
	for (unsigned corner = 0; corner < (blends ? 1u << axes : 1); corner++) {
		int64_t at[3];
		double weight = 1;
		for (unsigned i = 0; i < 3; i++) {
			at[i] = cells[i][corner >> i & 1];
			weight *= corner >> i & 1 ? weights[i] : 1 - weights[i];
		}
		uint32_t texel[4];
		read_texel(fetch, at, blends ? texel : channels);
		if (variant & TEXTURE_GATHERS)
			channels[(unsigned[]){ 3, 2, 0, 1 }[corner & 3]] =
				texel[variant >> TEXTURE_PART_SHIFT];
		else
			for (unsigned i = 0; blends && weight && i < 4; i++)
				sums[i] += weight * float_of_bits(texel[i]);
	}
	for (unsigned i = 0; blends && !(variant & TEXTURE_GATHERS) && i < 4; i++)
		channels[i] = bits_of_float((float)sums[i]);
}

HANDLER(op_texture)
{
	struct fetch fetch = { 0 };
	LANES_OF(lane, warp->mask) {
		look_up(warp, op, lane, &fetch);
		uint32_t coordinates[3], channels[4];
		for (unsigned i = 0; i < 3; i++)
			coordinates[i] = source(op, registers, 2 + i)[lane];
		sample(&fetch, op->variant, coordinates, source(op, registers, 1)[lane], channels);
		for (unsigned i = 0; i < op->result_count; i++)
			row_set(op_row(registers, op->operands[i]), lane, false, channels[i]);
	}
}

HANDLER(op_surface)
{
	enum { FIRST_VALUE = 5 };
	bool stores = !op->result_count;
	unsigned count = stores ? op->operand_count - FIRST_VALUE : op->result_count;
	int64_t element_bytes = op->variant >> TEXTURE_PART_SHIFT, bytes = element_bytes * count;
	struct fetch fetch = { 0 };
	LANES_OF(lane, warp->mask) {
		look_up(warp, op, lane, &fetch);
		int64_t at[3];
		bool is_inside = true;
		for (unsigned i = 0; i < 3; i++) {
			bool is_layer = i == 2 && op->variant & TEXTURE_IS_LAYERED;
			int64_t size =
				(int64_t)(fetch.texture->sizes[i] * (i ? 1 : fetch.texel_bytes));
			int64_t index = (int32_t)source(op, registers, is_layer ? 1 : 2 + i)[lane];
			at[i] = MIN(MAX(index, 0), size - (i ? 1 : bytes));
			is_inside &= at[i] >= 0 && (at[i] == index || op->variant & TEXTURE_CLAMPS);
		}
		if (!is_inside && op->variant & TEXTURE_TRAPS)
			warp_stop(warp, op, FAULT_OUT_OF_BOUNDS,
				  "its coordinates are outside the surface");
		for (unsigned i = 0; i < count; i++) {
			void *row = op_row(registers, op->operands[stores ? FIRST_VALUE + i : i]);
			uint64_t value = stores ? row_get(row, lane, element_bytes == 8) : 0;
			char *there =
				is_inside ? row_at(&fetch, at) + at[0] + i * element_bytes : NULL;
			if (there)
				memcpy(stores ? there : (char *)&value,
				       stores ? (char *)&value : there, element_bytes);
			if (!stores)
				row_set(row, lane, element_bytes == 8, value);
		}
	}
	warp->has_changed_memory |= stores;
}
