/* The driver's arrays, textures, surfaces and copies of boxes, in the runtime's terms. */
#include <string.h>

#include "emulate/cuda/driver.h"

static const struct {
	CUarray_format format;
	int bits;
	enum cudaChannelFormatKind kind;
} formats[] = {
	{ CU_AD_FORMAT_UNSIGNED_INT8, 8, cudaChannelFormatKindUnsigned },
	{ CU_AD_FORMAT_UNSIGNED_INT16, 16, cudaChannelFormatKindUnsigned },
	{ CU_AD_FORMAT_UNSIGNED_INT32, 32, cudaChannelFormatKindUnsigned },
	{ CU_AD_FORMAT_SIGNED_INT8, 8, cudaChannelFormatKindSigned },
	{ CU_AD_FORMAT_SIGNED_INT16, 16, cudaChannelFormatKindSigned },
	{ CU_AD_FORMAT_SIGNED_INT32, 32, cudaChannelFormatKindSigned },
	{ CU_AD_FORMAT_HALF, 16, cudaChannelFormatKindFloat },
	{ CU_AD_FORMAT_FLOAT, 32, cudaChannelFormatKindFloat },
};

static cudaError_t read_format(CUarray_format format, unsigned channels,
			       struct cudaChannelFormatDesc *format_out)
{
	NEED_VALID(format && (channels == 1 || channels == 2 || channels == 4));
	for (size_t i = 0; i < COUNT_OF(formats); i++) {
		int bits = formats[i].bits;
		*format_out =
			(struct cudaChannelFormatDesc){ bits, channels > 1 ? bits : 0,
							channels > 2 ? bits : 0,
							channels > 2 ? bits : 0, formats[i].kind };
		if (formats[i].format == format)
			return cudaSuccess;
	}
	emulator_stop("the emulator supports only textures of plain integers and floats");
}

static cudaError_t create_box(struct array **out, const CUDA_ARRAY3D_DESCRIPTOR *with)
{
	struct cudaChannelFormatDesc format;
	NEED_VALID(with);
	PASS(read_format(with->Format, with->NumChannels, &format));
	return emulated_cudaMalloc3DArray(
		out, &format, (struct cudaExtent){ with->Width, with->Height, with->Depth },
		with->Flags);
}

static cudaError_t create_plane(struct array **out, const CUDA_ARRAY_DESCRIPTOR *with)
{
	NEED_VALID(with);
	return create_box(out, &(CUDA_ARRAY3D_DESCRIPTOR){ with->Width, with->Height, 0,
							   with->Format, with->NumChannels, 0 });
}

static cudaError_t describe_box(CUDA_ARRAY3D_DESCRIPTOR *out, const struct array *array)
{
	ENTER();
	NEED_VALID(out);
	NEED(handle_is(array, HANDLE_ARRAY), cudaErrorInvalidResourceHandle);
	*out = (CUDA_ARRAY3D_DESCRIPTOR){ array->extent.width, array->extent.height,
					  array->extent.depth,
					  .NumChannels = array->texel_bytes * 8 / array->format.x,
					  .Flags = array->flags };
	for (size_t i = 0; i < COUNT_OF(formats); i++)
		if (formats[i].bits == array->format.x && formats[i].kind == array->format.f)
			out->Format = formats[i].format;
	return cudaSuccess;
}

static cudaError_t describe_plane(CUDA_ARRAY_DESCRIPTOR *out, const struct array *array)
{
	CUDA_ARRAY3D_DESCRIPTOR box;
	NEED_VALID(out);
	PASS(describe_box(&box, array));
	*out = (CUDA_ARRAY_DESCRIPTOR){ box.Width, box.Height, box.Format, box.NumChannels };
	return cudaSuccess;
}

DRIVER(cuArrayCreate_v2, create_plane(out, with), struct array **out,
       const CUDA_ARRAY_DESCRIPTOR *with)
DRIVER(cuArray3DCreate_v2, create_box(out, with), struct array **out,
       const CUDA_ARRAY3D_DESCRIPTOR *with)
DRIVER(cuArrayGetDescriptor_v2, describe_plane(out, array), CUDA_ARRAY_DESCRIPTOR *out,
       const struct array *array)
DRIVER(cuArray3DGetDescriptor_v2, describe_box(out, array), CUDA_ARRAY3D_DESCRIPTOR *out,
       const struct array *array)
DRIVER_AS(cuArrayDestroy, cudaFreeArray)

static cudaError_t read_resource(const CUDA_RESOURCE_DESC *with, struct cudaResourceDesc *resource,
				 struct cudaChannelFormatDesc *format_out)
{
	NEED_VALID(with);
	resource->resType = (enum cudaResourceType)with->resType;
	if (with->resType == CU_RESOURCE_TYPE_LINEAR) {
		resource->res.linear.devPtr = (void *)with->res.linear.devPtr;
		resource->res.linear.sizeInBytes = with->res.linear.sizeInBytes;
		PASS(read_format(with->res.linear.format, with->res.linear.numChannels,
				 format_out));
		resource->res.linear.desc = *format_out;
	} else if (with->resType == CU_RESOURCE_TYPE_PITCH2D) {
		resource->res.pitch2D.devPtr = (void *)with->res.pitch2D.devPtr;
		resource->res.pitch2D.width = with->res.pitch2D.width;
		resource->res.pitch2D.height = with->res.pitch2D.height;
		resource->res.pitch2D.pitchInBytes = with->res.pitch2D.pitchInBytes;
		PASS(read_format(with->res.pitch2D.format, with->res.pitch2D.numChannels,
				 format_out));
		resource->res.pitch2D.desc = *format_out;
	} else {
		const struct array *array = (struct array *)with->res.array.hArray;
		NEED(handle_is(array, HANDLE_ARRAY), cudaErrorInvalidResourceHandle);
		resource->res.array.array = (cudaArray_t)array;
		*format_out = array->format;
	}
	return cudaSuccess;
}

static cudaError_t create_texture(uint64_t *out, const CUDA_RESOURCE_DESC *on,
				  const CUDA_TEXTURE_DESC *with, const void *view)
{
	ENTER();
	struct cudaResourceDesc resource = { 0 };
	struct cudaChannelFormatDesc format;
	NEED_VALID(with);
	PASS(read_resource(on, &resource, &format));
	/* Integers of 8 and 16 bits become floats, unless a flag says otherwise. */
	bool scales = !(with->flags & CU_TRSF_READ_AS_INTEGER) &&
		      format.f != cudaChannelFormatKindFloat && format.x < 32;
	struct cudaTextureDesc description = {
		.filterMode = (enum cudaTextureFilterMode)with->filterMode,
		.readMode = scales ? cudaReadModeNormalizedFloat : cudaReadModeElementType,
		.sRGB = !!(with->flags & CU_TRSF_SRGB),
		.normalizedCoords = !!(with->flags & CU_TRSF_NORMALIZED_COORDINATES),
	};
	for (size_t i = 0; i < COUNT_OF(with->addressMode); i++)
		description.addressMode[i] = (enum cudaTextureAddressMode)with->addressMode[i];
	memcpy(description.borderColor, with->borderColor, sizeof(with->borderColor));
	return emulated_cudaCreateTextureObject(out, &resource, &description, view);
}

DRIVER(cuTexObjectCreate, create_texture(out, on, with, view), uint64_t *out,
       const CUDA_RESOURCE_DESC *on, const CUDA_TEXTURE_DESC *with, const void *view)
DRIVER_AS(cuTexObjectDestroy, cudaDestroyTextureObject)
/* The two descriptions of an array as a resource are alike. */
DRIVER_AS(cuSurfObjectCreate, cudaCreateSurfaceObject)
DRIVER_AS(cuSurfObjectDestroy, cudaDestroyTextureObject)

#define SIDE(with, side)                                                                           \
	((struct copy_side){                                                                       \
		(with)->side##MemoryType == CU_MEMORYTYPE_ARRAY ? (void *)(with)->side##Array      \
								: NULL,                            \
		{ (with)->side##MemoryType == CU_MEMORYTYPE_ARRAY  ? NULL                          \
		  : (with)->side##MemoryType == CU_MEMORYTYPE_HOST ? (void *)(with)->side##Host    \
								   : (void *)(with)->side##Device, \
		  (with)->side##Pitch, 0, 0 },                                                     \
		{ (with)->side##XInBytes, (with)->side##Y, 0 } })

cudaError_t work_of_driver_copy(const CUDA_MEMCPY3D *with, struct work *work)
{
	NEED_VALID(with);
	struct copy_side to = SIDE(with, dst), from = SIDE(with, src);
	to.pointer.ysize = with->dstHeight;
	to.at.z = with->dstZ;
	from.pointer.ysize = with->srcHeight;
	from.at.z = with->srcZ;
	NEED_VALID(!work_of_sides(
		to, from, (struct cudaExtent){ with->WidthInBytes, with->Height, with->Depth },
		cudaMemcpyDefault, work));
	return cudaSuccess;
}

static cudaError_t of_plane(const CUDA_MEMCPY2D *with, struct work *work)
{
	NEED_VALID(with &&
		   !work_of_sides(SIDE(with, dst), SIDE(with, src),
				  (struct cudaExtent){ with->WidthInBytes, with->Height, 1 },
				  cudaMemcpyDefault, work));
	return cudaSuccess;
}

static cudaError_t of_row(struct copy_side to, struct copy_side from, size_t bytes,
			  struct work *work)
{
	return work_of_sides(to, from, (struct cudaExtent){ bytes, 1, 1 }, cudaMemcpyDefault, work);
}

#define IN(which, offset) ((struct copy_side){ .array = (which), .at.x = (offset) })
#define AT(address) ((struct copy_side){ .pointer.ptr = (address) })

DRIVER_TRANSFER(cuMemcpy2D_v2, cuMemcpy2DAsync_v2, of_plane(with, &work), const CUDA_MEMCPY2D *with)
DRIVER_ALSO(cuMemcpy2DUnaligned_v2, cuMemcpy2D_v2)
DRIVER_TRANSFER(cuMemcpy3D_v2, cuMemcpy3DAsync_v2, work_of_driver_copy(with, &work),
		const CUDA_MEMCPY3D *with)
DRIVER_TRANSFER(cuMemcpyHtoA_v2, cuMemcpyHtoAAsync_v2, of_row(IN(to, at), AT(from), bytes, &work),
		const struct array *to, size_t at, void *from, size_t bytes)
DRIVER_ALSO(cuMemcpyDtoA_v2, cuMemcpyHtoA_v2)
DRIVER_TRANSFER(cuMemcpyAtoH_v2, cuMemcpyAtoHAsync_v2, of_row(AT(to), IN(from, at), bytes, &work),
		void *to, const struct array *from, size_t at, size_t bytes)
DRIVER_ALSO(cuMemcpyAtoD_v2, cuMemcpyAtoH_v2)
