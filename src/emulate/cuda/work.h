/* What streams and graphs do. */
#pragma once

#include "emulate/cuda/kernels.h"
#include "emulate/cuda/queues.h"

/* Rows of bytes, in slices. */
struct box {
	uint64_t address, pitch_bytes, slice_bytes;
};

struct work {
	enum cudaGraphNodeType type;
	uint32_t stack;
	/* A kernel. */
	struct kernel *kernel;
	uint32_t grid[3], block[3], shared_bytes;
	bool is_cooperative;
	struct bytes parameters;
	/* A copy or fill. The width is in bytes. */
	struct box to, from;
	struct cudaExtent extent;
	uint32_t value, value_bytes;
	/* A call on the host; an event; memory; or a graph, which a node owns. */
	void (*function)(void *object);
	void *object;
};

struct node {
	struct work work;
	struct graph *graph;
	const struct node *original; /* that it is a copy of; only to be compared */
	VEC(struct node *) needs;
	bool is_off, is_done;
	struct queue queue; /* at its end, in the last launch */
};

struct graph {
	VEC(struct node *) nodes;
	struct job_clock end; /* of its last launch */
};

struct nodes {
	struct node **items;
	size_t count, capacity;
};

/* A place in an array, or in linear memory. Like the width of a copy, its x is in bytes. */
struct copy_side {
	const struct array *array;
	struct cudaPitchedPtr pointer;
	struct cudaPos at;
};

/* These check their arguments, and fill in a zeroed work. `packed` replaces `arguments`. */
cudaError_t work_of_kernel(const void *function, dim3 grid, dim3 block, size_t shared_bytes,
			   void **arguments, const struct bytes *packed, struct work *work);
cudaError_t work_of_copy(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
			 struct work *work);
cudaError_t work_of_copy_3d(const struct cudaMemcpy3DParms *parameters, struct work *work);
cudaError_t work_of_sides(struct copy_side to, struct copy_side from, struct cudaExtent extent,
			  enum cudaMemcpyKind kind, struct work *work);
cudaError_t work_of_fill(const struct cudaMemsetParams *parameters, struct work *work);

/* Takes over the work, and does it now or adds it to the graph that the stream is capturing. */
cudaError_t work_submit(struct work *work, cudaStream_t stream);

cudaError_t work_run(const struct work *work, struct queue *queue);
void work_deinit(struct work *work);

/* Submits a kernel. `packed` is as for work_of_kernel(). */
cudaError_t launch_now(const void *function, dim3 grid, dim3 block, void **arguments,
		       const struct bytes *packed, size_t shared_bytes, cudaStream_t stream,
		       bool is_cooperative);
bool launch_is_cooperative(const cudaLaunchAttribute *attributes, unsigned count);

void launch_kernel(const struct work *work, struct queue *queue);
cudaError_t transfer_run(const struct work *work, struct queue *queue);

/* For the work of allocating or freeing the memory at `object`. */
cudaError_t allocation_run(const struct work *work, struct queue *queue);

/* Submits a copy or fill to the default stream, as the calls without a stream do. */
cudaError_t transfer_now(struct work *work);

/* As stream_wait(), for a call that does not make the host wait. */
cudaError_t stream_prepare_wait(cudaStream_t stream);

/* cudaErrorStreamCaptureUnsupported and its kin, or cudaSuccess if the program may wait for it. */
cudaError_t stream_wait(cudaStream_t stream);
bool stream_is_capturing(cudaStream_t stream);

/* Takes over the work. */
cudaError_t graph_add(struct graph *graph, struct node *const *needs, size_t count,
		      struct work *work, struct node **node_out);
cudaError_t graph_copy(const struct graph *graph, enum handle_kind kind, struct graph **copy_out);
cudaError_t graph_run(struct graph *graph, struct queue *queue);
void graph_free(struct graph *graph);

/* A cudaArray. Its rows have no padding. */
struct array {
	uint64_t address;
	struct cudaChannelFormatDesc format;
	struct cudaExtent extent; /* as it was asked for */
	unsigned flags, texel_bytes;
};

cudaError_t emulated_cudaMalloc3DArray(struct array **array_out,
				       const struct cudaChannelFormatDesc *format,
				       struct cudaExtent extent, unsigned flags);
cudaError_t emulated_cudaCreateTextureObject(uint64_t *handle_out,
					     const struct cudaResourceDesc *resource,
					     const struct cudaTextureDesc *description,
					     const void *view);
