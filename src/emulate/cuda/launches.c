/* Launching kernels. */
#include <string.h>

#include "base/clock.h"
#include "emulate/check/checker.h"
#include "emulate/cuda/defects.h"
#include "emulate/cuda/journal.h"
#include "emulate/cuda/work.h"
#include "emulate/debug/probe.h"

enum { MAX_CONFIGURATIONS = 32 };

/* A process that is killed loses the launches of about this time. */
static const int64_t FLUSH_NS = 100 * NS_PER_MS;

static cudaError_t check_shape(const struct kernel *kernel, dim3 grid, dim3 block,
			       size_t shared_bytes)
{
	const struct ptx_function *code = program_kernel(kernel->program);
	uint64_t threads = (uint64_t)block.x * block.y * block.z;
	NEED(grid.x && grid.y && grid.z && grid.x <= INT32_MAX && grid.y <= UINT16_MAX &&
		     grid.z <= UINT16_MAX && MAX(block.x, block.y) <= MAX_BLOCK_THREADS &&
		     block.z <= 64 && threads && threads <= MAX_BLOCK_THREADS,
	     emulator.runtime_version && emulator.runtime_version < 13
		     ? cudaErrorInvalidConfiguration
		     : cudaErrorInvalidValue);
	NEED_VALID(!code->max_threads || threads <= code->max_threads);
	NEED_VALID(!code->required_threads[0] ||
		   memcmp(code->required_threads, &block, sizeof(block)) == 0);
	NEED_VALID(kernel->dynamic_shared_limit >= 0 &&
		   shared_bytes <= (size_t)kernel->dynamic_shared_limit);
	return cudaSuccess;
}

cudaError_t work_of_kernel(const void *function, dim3 grid, dim3 block, size_t shared_bytes,
			   void **arguments, const struct bytes *packed, struct work *work)
{
	struct kernel *kernel;
	PASS(kernel_find(function, &kernel));
	cudaError_t error = check_shape(kernel, grid, block, shared_bytes);
	if (error && emulator.checker)
		defects_add_on_host("failed_call", "launches", 0, 0,
				    "the kernel does not run, as its grid, block or shared memory "
				    "is outside the limits");
	PASS(error);
	const struct program *program = kernel->program;
	NEED_VALID(packed ? packed->count >= program->parameter_bytes
			  : arguments || !program->parameters.count);
	*work = (struct work){ .type = cudaGraphNodeTypeKernel,
			       .kernel = kernel,
			       .grid = { grid.x, grid.y, grid.z },
			       .block = { block.x, block.y, block.z },
			       .shared_bytes = shared_bytes };
	PASS(status_of(vec_resize(&work->parameters, program->parameter_bytes)));
	VEC_FOR(slot, &program->parameters)
		memcpy(work->parameters.items + slot->offset,
		       packed ? packed->items + slot->offset : *arguments++, slot->size_bytes);
	return cudaSuccess;
}

static uint32_t most_resident(const struct work *work)
{
	unsigned threads = work->block[0] * work->block[1] * work->block[2];
	return MAX(kernel_resident_blocks(work->kernel, threads, work->shared_bytes), 1) *
	       EMULATED_MULTIPROCESSORS;
}

static cudaError_t error_of(const struct fault *fault)
{
	switch (fault->kind) {
	case FAULT_MISALIGNED:
		return cudaErrorMisalignedAddress;
	case FAULT_OUT_OF_BOUNDS:
	case FAULT_USE_AFTER_FREE:
	case FAULT_STACK_OVERFLOW:
		return cudaErrorIllegalAddress;
	case FAULT_ASSERTION:
		return cudaErrorAssert;
	case FAULT_DEADLOCK:
		return cudaErrorLaunchTimeout;
	case FAULT_WARP_MASK:
		return cudaErrorIllegalInstruction;
	case FAULT_BAD_CALL:
		return cudaErrorInvalidPc;
	default:
		return cudaErrorLaunchFailure;
	}
}

static void note_launch(const struct work *work, uint32_t stream)
{
	struct journal_launch message = { .kernel = work->kernel->number,
					  .stack = work->stack,
					  .stream = stream,
					  .registers = work->kernel->registers,
					  .static_shared_bytes =
						  work->kernel->program->static_shared_bytes,
					  .dynamic_shared_bytes = work->shared_bytes };
	memcpy(message.grid, work->grid, sizeof(message.grid));
	memcpy(message.block, work->block, sizeof(message.block));
	journal_start(JOURNAL_LAUNCH);
	journal_put(&message, sizeof(message));
}

/* Whether the kernel has the means to tell a running host how far it has come. */
static bool may_signal(const struct program *program)
{
	VEC_FOR(site, &program->sites) {
		const char *opcode =
			program->instructions.items[(*site)->instruction].source->opcode;
		if ((*site)->order && (*site)->space <= PTX_GLOBAL &&
		    ((*site)->is_volatile || strstr(opcode, ".sys")))
			return true;
	}
	return program->signals_in_shared;
}

void launch_kernel(const struct work *work, struct queue *queue)
{
	static int64_t flushed_ns;
	if (!handle_is(work->kernel, HANDLE_KERNEL)) {
		emulator.sticky_error = cudaErrorInvalidDeviceFunction;
		return;
	}
	struct launch launch = { .machine = &emulator.machine,
				 .program = work->kernel->program,
				 .dynamic_shared_bytes = work->shared_bytes,
				 .resident_blocks = most_resident(work),
				 .multiprocessors = EMULATED_MULTIPROCESSORS,
				 .is_cooperative = work->is_cooperative,
				 .parameters = work->parameters.items };
	memcpy(launch.grid, work->grid, sizeof(launch.grid));
	memcpy(launch.block, work->block, sizeof(launch.block));
	emulator_print();
	kernel_will_run(work->kernel);
	note_launch(work, queue->stream);
	queue_begin_job(queue, work->stack, NULL, NULL);
	probe_launch_begins(&launch);
	if (emulator.checker)
		checker_run(emulator.checker, &launch);
	else
		launch_run(&launch);
	probe_launch_ends();

	enum fault_kind fault = launch.fault.kind;
	queue_end_job(queue, fault || (queued_jobs && queued_jobs->current->uses_host &&
				       may_signal(launch.program)));
	if (fault && !emulator.checker)
		defects_on_fault(&launch, &launch.fault);
	if (fault == FAULT_UNSUPPORTED || fault == FAULT_NO_MEMORY)
		emulator_stop("%s", "");
	if (fault)
		emulator.sticky_error = error_of(&launch.fault);
	int64_t now_ns = clock_read_ns(CLOCK_MONOTONIC);
	if (fault || now_ns - flushed_ns > FLUSH_NS) {
		kernels_write_counts();
		defects_write_repeats();
		journal_flush();
		flushed_ns = now_ns;
	}
}

cudaError_t launch_now(const void *function, dim3 grid, dim3 block, void **arguments,
		       const struct bytes *packed, size_t shared_bytes, cudaStream_t stream,
		       bool is_cooperative)
{
	ENTER();
	AUTO(work_deinit) struct work work = { 0 };
	PASS(work_of_kernel(function, grid, block, shared_bytes, arguments, packed, &work));
	work.is_cooperative = is_cooperative;
	NEED(!is_cooperative || (uint64_t)grid.x * grid.y * grid.z <= most_resident(&work),
	     cudaErrorCooperativeLaunchTooLarge);
	return work_submit(&work, stream);
}

API(cudaLaunchKernel, const void *function, dim3 grid, dim3 block, void **arguments,
    size_t shared_bytes, cudaStream_t stream)
{
	return launch_now(function, grid, block, arguments, NULL, shared_bytes, stream, false);
}
API_ALSO(__cudaLaunchKernel, cudaLaunchKernel);

API(cudaLaunchCooperativeKernel, const void *function, dim3 grid, dim3 block, void **arguments,
    size_t shared_bytes, cudaStream_t stream)
{
	return launch_now(function, grid, block, arguments, NULL, shared_bytes, stream, true);
}

bool launch_is_cooperative(const cudaLaunchAttribute *attributes, unsigned count)
{
	bool is_cooperative = false;
	for (const cudaLaunchAttribute *at = attributes; at && at < attributes + count; at++) {
		is_cooperative |= at->id == cudaLaunchAttributeCooperative && at->val.cooperative;
		if (at->id == cudaLaunchAttributeClusterDimension &&
		    at->val.clusterDim.x * at->val.clusterDim.y * at->val.clusterDim.z > 1)
			emulator_stop("the emulator does not support clusters of blocks");
	}
	return is_cooperative;
}

API(cudaLaunchKernelExC, const cudaLaunchConfig_t *config, const void *function, void **arguments)
{
	NEED_VALID(config);
	return launch_now(function, config->gridDim, config->blockDim, arguments, NULL,
			  config->dynamicSmemBytes, config->stream,
			  launch_is_cooperative(config->attrs, config->numAttrs));
}

/* The arguments of one <<<>>> may themselves launch kernels. */
static __thread cudaLaunchConfig_t configurations[MAX_CONFIGURATIONS];
static __thread unsigned configuration_count;

API(__cudaPushCallConfiguration, dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream)
{
	if (configuration_count == MAX_CONFIGURATIONS)
		emulator_stop("launches are nested more than %d deep in each other's arguments",
			      MAX_CONFIGURATIONS);
	configurations[configuration_count++] =
		(cudaLaunchConfig_t){ .gridDim = grid,
				      .blockDim = block,
				      .dynamicSmemBytes = shared_bytes,
				      .stream = stream };
	return cudaSuccess;
}

API(__cudaPopCallConfiguration, dim3 *grid_out, dim3 *block_out, size_t *shared_bytes_out,
    cudaStream_t *stream_out)
{
	NEED(configuration_count, cudaErrorMissingConfiguration);
	const cudaLaunchConfig_t *config = &configurations[--configuration_count];
	*grid_out = config->gridDim;
	*block_out = config->blockDim;
	*shared_bytes_out = config->dynamicSmemBytes;
	*stream_out = config->stream;
	return cudaSuccess;
}
