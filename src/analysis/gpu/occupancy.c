#include "analysis/gpu/occupancy.h"

#include <inttypes.h>
#include <stdio.h>

#include "format/gpu_metrics.h"
#include "format/keys.h"

/* A multiprocessor has four parts, each with its own registers, given to a warp in such units. */
enum { PARTS = 4, REGISTER_UNIT = 256 };

/* No size of a real launch or multiprocessor is outside this, and products of two stay in range. */
static int64_t plausible(int64_t number)
{
	return number > 0 && number <= INT32_MAX ? number : 0;
}

static struct fact_row device_fact(const struct model *model, int64_t device, const char *name)
{
	char key[80];
	snprintf(key, sizeof(key), FACT_GPU "%" PRId64 ".%s", plausible(device) - 1, name);
	const struct fact_row *fact = model_fact(model, key);
	return fact ? *fact : (struct fact_row){ 0 };
}

struct gpu_device gpu_device_of(const struct model *model, int64_t device)
{
	return (struct gpu_device){
		.name = model_text(model, device_fact(model, device, GPU_FACT_NAME).text),
		.capability = device_fact(model, device, GPU_FACT_CAPABILITY).number,
		.multiprocessors =
			plausible(device_fact(model, device, GPU_FACT_MULTIPROCESSORS).number),
		.bytes_per_s = device_fact(model, device, GPU_FACT_BANDWIDTH).number,
		.clock_khz = plausible(device_fact(model, device, GPU_FACT_CLOCK).number),
		.warps = plausible(device_fact(model, device, GPU_FACT_WARPS).number),
		.blocks = plausible(device_fact(model, device, GPU_FACT_BLOCKS).number),
		.registers = plausible(device_fact(model, device, GPU_FACT_REGISTERS).number),
		.shared_bytes = plausible(device_fact(model, device, GPU_FACT_SHARED).number),
	};
}

static int64_t size_of(const struct model *model, int64_t attributes, const char *key)
{
	const struct attribute_row *attribute = model_attribute(model, attributes, key);
	return attribute ? plausible(attribute->number) : 0;
}

struct gpu_shape gpu_shape_of(const struct model *model, int64_t attributes)
{
	static const char *const grid[] = { ATTRIBUTE_GRID_X, ATTRIBUTE_GRID_Y, ATTRIBUTE_GRID_Z };
	static const char *const block[] = { ATTRIBUTE_BLOCK_X, ATTRIBUTE_BLOCK_Y,
					     ATTRIBUTE_BLOCK_Z };
	struct gpu_shape shape = {
		.registers = size_of(model, attributes, ATTRIBUTE_REGISTERS),
		.shared_bytes = size_of(model, attributes, ATTRIBUTE_STATIC_SHARED) +
				size_of(model, attributes, ATTRIBUTE_DYNAMIC_SHARED) +
				size_of(model, attributes, ATTRIBUTE_SHARED),
		.local_bytes = size_of(model, attributes, ATTRIBUTE_LOCAL),
	};
	for (size_t axis = 0; axis < 3; axis++) {
		shape.grid[axis] = size_of(model, attributes, grid[axis]);
		shape.block[axis] = size_of(model, attributes, block[axis]);
	}
	return shape;
}

static double volume(const int64_t sides[3])
{
	return (double)sides[0] * (double)sides[1] * (double)sides[2];
}

static void tighten(struct occupancy *occupancy, enum occupancy_bound bound, int64_t blocks)
{
	if (blocks < occupancy->resident_blocks) {
		occupancy->bound = bound;
		occupancy->resident_blocks = blocks;
	}
}

struct occupancy occupancy_of(const struct gpu_device *device, const struct gpu_shape *shape)
{
	double threads = volume(shape->block);
	if (threads < 1 || threads > INT32_MAX || volume(shape->grid) < 1 || !shape->registers ||
	    !device->multiprocessors)
		return (struct occupancy){ 0 };
	int64_t warps = ((int64_t)threads + WARP_THREADS - 1) / WARP_THREADS;
	struct occupancy occupancy = { .bound = BOUND_WARPS,
				       .resident_blocks = device->warps / warps,
				       .blocks = volume(shape->grid) };
	tighten(&occupancy, BOUND_BLOCKS, device->blocks);

	int64_t warp_registers = (int64_t)align_up(shape->registers * WARP_THREADS, REGISTER_UNIT);
	tighten(&occupancy, BOUND_REGISTERS,
		device->registers / PARTS / warp_registers * PARTS / warps);

	/* From 8.0 on, the driver adds a kilobyte of its own to each block. */
	int64_t shared_bytes =
		(int64_t)(device->capability >= 80 ? align_up(shape->shared_bytes + 1024, 128)
						   : align_up(shape->shared_bytes, 256));
	if (shared_bytes)
		tighten(&occupancy, BOUND_SHARED, device->shared_bytes / shared_bytes);

	if (!occupancy.resident_blocks)
		return (struct occupancy){ 0 };
	occupancy.theoretical = (double)(occupancy.resident_blocks * warps) / (double)device->warps;
	occupancy.waves =
		occupancy.blocks / (double)(occupancy.resident_blocks * device->multiprocessors);
	return occupancy;
}
