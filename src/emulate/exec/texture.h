/* What a texture or surface object stands for. The machine's `textures` finds it by its handle. */
#pragma once

#include "base/macros.h"

enum texel_kind { TEXEL_SIGNED, TEXEL_UNSIGNED, TEXEL_FLOAT };
enum texture_edge { EDGE_WRAP, EDGE_CLAMP, EDGE_MIRROR, EDGE_BORDER };

struct texture {
	uint64_t address;  /* in the GPU's memory */
	uint64_t sizes[3]; /* in texels, at least 1; the last counts layers and faces too */
	uint64_t pitch_bytes;
	enum texel_kind kind;
	unsigned channels, channel_bytes;
	enum texture_edge edges[3];
	float border[4];
	bool has_unit_coordinates, has_unit_values, is_filtered, is_linear_memory;
};
