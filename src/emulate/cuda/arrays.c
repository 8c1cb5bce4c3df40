/* Arrays, and texture and surface objects. */
#include <string.h>

#include "base/mem.h"
#include "emulate/cuda/work.h"
#include "emulate/exec/texture.h"

cudaError_t emulated_cudaFree(void *pointer);

static struct cudaChannelFormatDesc make_format(int x, int y, int z, int w,
						enum cudaChannelFormatKind kind)
{
	return (struct cudaChannelFormatDesc){ x, y, z, w, kind };
}
ENTRY(runtime_entries, entry_make_format, "cudaCreateChannelDesc", make_format, 0, 99);

static cudaError_t read_format(const struct cudaChannelFormatDesc *format, struct texture *texture)
{
	if (format->f > cudaChannelFormatKindNone)
		emulator_stop("the emulator supports only textures of plain integers and floats");
	texture->kind = (enum texel_kind)format->f;
	texture->channel_bytes = format->x / 8;
	texture->channels = 1 + !!format->y + !!format->z + !!format->w;
	NEED(format->f != cudaChannelFormatKindNone &&
		     (format->x == 8 || format->x == 16 || format->x == 32) &&
		     texture->channels != 3 &&
		     format->x + format->y + format->z + format->w ==
			     format->x * (int)texture->channels,
	     cudaErrorInvalidChannelDescriptor);
	return cudaSuccess;
}

API(cudaMalloc3DArray, struct array **array_out, const struct cudaChannelFormatDesc *format,
    struct cudaExtent extent, unsigned flags)
{
	enum { MAX_SIDE = 1 << 17 };
	ENTER();
	struct texture texture;
	NEED_VALID(array_out && format && extent.width &&
		   MAX(extent.width, MAX(extent.height, extent.depth)) <= MAX_SIDE);
	PASS(read_format(format, &texture));
	struct array array = { 0, *format, extent, flags,
			       texture.channels * texture.channel_bytes };
	PASS(allocation_new(ALLOCATION_DEVICE,
			    extent.width * MAX(extent.height, 1) * MAX(extent.depth, 1) *
				    array.texel_bytes,
			    ALLOCATION_OF_ARRAY, (void **)&array.address));
	NEED(*array_out = handle_new(HANDLE_ARRAY, sizeof(array)), cudaErrorMemoryAllocation);
	**array_out = array;
	return cudaSuccess;
}

API(cudaMallocArray, struct array **array_out, const struct cudaChannelFormatDesc *format,
    size_t width, size_t height, unsigned flags)
{
	return emulated_cudaMalloc3DArray(array_out, format,
					  (struct cudaExtent){ width, height, 0 }, flags);
}

API(cudaFreeArray, struct array *array)
{
	ENTER();
	if (!array)
		return cudaSuccess;
	NEED(handle_is(array, HANDLE_ARRAY), cudaErrorInvalidResourceHandle);
	void *pointer = (void *)array->address;
	handle_free(array);
	return emulated_cudaFree(pointer);
}

API(cudaArrayGetInfo, struct cudaChannelFormatDesc *format_out, struct cudaExtent *extent_out,
    unsigned *flags_out, const struct array *array)
{
	ENTER();
	NEED(handle_is(array, HANDLE_ARRAY), cudaErrorInvalidResourceHandle);
	if (format_out)
		*format_out = array->format;
	if (extent_out)
		*extent_out = array->extent;
	if (flags_out)
		*flags_out = array->flags;
	return cudaSuccess;
}

API(cudaGetChannelDesc, struct cudaChannelFormatDesc *format_out, const struct array *array)
{
	return emulated_cudaArrayGetInfo(format_out, NULL, NULL, array);
}

static cudaError_t read_resource(const struct cudaResourceDesc *resource, struct texture *texture)
{
	if (resource->resType == cudaResourceTypeArray) {
		const struct array *array = (struct array *)resource->res.array.array;
		NEED(handle_is(array, HANDLE_ARRAY), cudaErrorInvalidResourceHandle);
		*texture =
			(struct texture){ .address = array->address,
					  .sizes = { array->extent.width,
						     MAX(array->extent.height, 1),
						     MAX(array->extent.depth, 1) },
					  .pitch_bytes = array->extent.width * array->texel_bytes };
		return read_format(&array->format, texture);
	}
	if (resource->resType == cudaResourceTypePitch2D) {
		*texture = (struct texture){ .address = (uintptr_t)resource->res.pitch2D.devPtr,
					     .sizes = { resource->res.pitch2D.width,
							resource->res.pitch2D.height, 1 },
					     .pitch_bytes = resource->res.pitch2D.pitchInBytes };
		return read_format(&resource->res.pitch2D.desc, texture);
	}
	NEED_VALID(resource->resType == cudaResourceTypeLinear);
	*texture = (struct texture){ .address = (uintptr_t)resource->res.linear.devPtr,
				     .sizes = { 0, 1, 1 },
				     .is_linear_memory = true };
	PASS(read_format(&resource->res.linear.desc, texture));
	texture->sizes[0] =
		resource->res.linear.sizeInBytes / texture->channels / texture->channel_bytes;
	return cudaSuccess;
}

API(cudaCreateTextureObject, uint64_t *handle_out, const struct cudaResourceDesc *resource,
    const struct cudaTextureDesc *description, const void *view)
{
	static uint64_t handles;
	ENTER();
	NEED_VALID(handle_out && resource && description);
	if (view || description->sRGB)
		emulator_stop("the emulator does not support sRGB textures, or views of resources");
	AUTO(mem_release) struct texture *texture = mem_alloc(1, sizeof(*texture));
	NEED(texture, cudaErrorMemoryAllocation);
	PASS(read_resource(resource, texture));
	NEED_VALID(texture->sizes[0] && texture->sizes[1] &&
		   MAX(texture->sizes[0], MAX(texture->sizes[1], texture->pitch_bytes)) <=
			   INT32_MAX &&
		   memory_find(&emulator.machine.memory, texture->address));
	texture->has_unit_values = description->readMode == cudaReadModeNormalizedFloat;
	NEED(!texture->has_unit_values ||
		     (texture->kind != TEXEL_FLOAT && texture->channel_bytes < 4) ||
		     texture->channel_bytes == 2,
	     cudaErrorInvalidNormSetting);
	if (!texture->is_linear_memory) {
		texture->has_unit_coordinates = description->normalizedCoords;
		texture->is_filtered = description->filterMode == cudaFilterModeLinear;
		memcpy(texture->border, description->borderColor, sizeof(texture->border));
	}
	NEED(!texture->is_filtered || texture->kind == TEXEL_FLOAT || texture->has_unit_values,
	     cudaErrorInvalidFilterSetting);
	for (size_t i = 0; i < 3; i++)
		texture->edges[i] = description->addressMode[i] & 3;
	PASS(status_of(
		map_put_pointer(&emulator.machine.textures, *handle_out = ++handles, texture)));
	texture = NULL;
	return cudaSuccess;
}

API(cudaCreateSurfaceObject, uint64_t *handle_out, const struct cudaResourceDesc *resource)
{
	NEED_VALID(resource && resource->resType == cudaResourceTypeArray);
	return emulated_cudaCreateTextureObject(handle_out, resource,
						&(struct cudaTextureDesc){ 0 }, NULL);
}

API(cudaDestroyTextureObject, uint64_t handle)
{
	ENTER();
	mem_free(map_get_pointer(&emulator.machine.textures, handle));
	map_remove(&emulator.machine.textures, handle);
	return cudaSuccess;
}
API_ALSO(cudaDestroySurfaceObject, cudaDestroyTextureObject);
