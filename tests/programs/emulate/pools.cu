/*
 * Misuses memory that it has described with NVTX. With `fixed`, the same scene is correct.
 *
 *   pools NAME [fixed]
 */
#include <cstring>
#include <nvtx3/nvToolsExtMem.h>

__global__ void bump(char *data)
{
	data[threadIdx.x]++;
}

template <typename Batch> static Batch batch()
{
	Batch made = {};
	made.extCompatID = NVTX_EXT_COMPATID_MEM;
	made.structSize = sizeof(made);
	return made;
}

int main(int argc, char **argv)
{
	auto is = [&](const char *name) { return strcmp(argv[1], name) == 0; };
	bool fixed = argc > 2;
	char *all;
	cudaMalloc(&all, 4096);
	cudaMemset(all, 0, 4096);
	nvtxMemVirtualRangeDesc_t room = { 2048, all }, piece = { 100, all + 256 };

	auto pool = batch<nvtxMemHeapDesc_t>();
	pool.usage = NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR;
	pool.type = NVTX_MEM_TYPE_VIRTUAL_ADDRESS;
	pool.typeSpecificDescSize = sizeof(room);
	pool.typeSpecificDesc = &room;
	auto pieces = batch<nvtxMemRegionsRegisterBatch_t>();
	pieces.heap = nvtxMemHeapRegister(nullptr, &pool);
	pieces.regionType = NVTX_MEM_TYPE_VIRTUAL_ADDRESS;
	pieces.regionCount = 1;
	pieces.regionDescElementSize = sizeof(piece);
	pieces.regionDescElements = &piece;
	nvtxMemRegionsRegister(nullptr, &pieces);

	nvtxMemRegionNameDesc_t name = { NVTX_MEM_REGION_REF_TYPE_POINTER,
					 NVTX_MESSAGE_TYPE_ASCII };
	name.region.pointer = is("leak") ? all : piece.ptr;
	name.name.ascii = "weights";
	auto names = batch<nvtxMemRegionsNameBatch_t>();
	names.regionCount = 1;
	names.regionElementSize = sizeof(name);
	names.regionElements = &name;
	nvtxMemRegionsName(nullptr, &names);

	nvtxMemPermissionsAssignRegionDesc_t right = { NVTX_MEM_PERMISSIONS_REGION_FLAGS_READ,
						       NVTX_MEM_REGION_REF_TYPE_POINTER,
						       { piece.ptr } };
	right.flags |= is("forbidden") && !fixed ? 0 : NVTX_MEM_PERMISSIONS_REGION_FLAGS_WRITE;
	auto rights = batch<nvtxMemPermissionsAssignBatch_t>();
	rights.regionCount = 1;
	rights.regionElementSize = sizeof(right);
	rights.regionElements = &right;
	nvtxMemPermissionsAssign(nullptr, &rights);

	if (is("use_after_free"))
		nvtxMemHeapReset(nullptr, pieces.heap);
	if (is("use_after_free") && fixed)
		nvtxMemHeapUnregister(nullptr, pieces.heap);
	bump<<<1, 100 + (is("out_of_bounds") && !fixed)>>>(all + 256);
	bump<<<1, 64>>>(all + 2048);
	if (!is("leak") || fixed)
		cudaFree(all);
	return cudaDeviceReset();
}
