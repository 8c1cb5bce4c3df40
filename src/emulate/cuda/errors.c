/* The errors that the emulator gives, and the common others. Programs print these very words. */
#include "emulate/cuda/emulator.h"

#define ERROR(name, driver_name, text)                                                             \
	{                                                                                          \
		cudaError##name, "cudaError" #name, "CUDA_ERROR_" #driver_name, text               \
	}

static const struct {
	int code;
	const char *name, *driver_name, *text;
} errors[] = {
	{ cudaSuccess, "cudaSuccess", "CUDA_SUCCESS", "no error" },
	ERROR(InvalidValue, INVALID_VALUE, "invalid argument"),
	ERROR(MemoryAllocation, OUT_OF_MEMORY, "out of memory"),
	ERROR(InitializationError, NOT_INITIALIZED, "initialization error"),
	ERROR(CudartUnloading, DEINITIALIZED, "driver shutting down"),
	ERROR(InvalidConfiguration, INVALID_VALUE, "invalid configuration argument"),
	ERROR(InvalidPitchValue, INVALID_VALUE, "invalid pitch argument"),
	ERROR(InvalidSymbol, NOT_FOUND, "invalid device symbol"),
	ERROR(InvalidChannelDescriptor, INVALID_VALUE, "invalid channel descriptor"),
	ERROR(InvalidMemcpyDirection, INVALID_VALUE, "invalid copy direction for memcpy"),
	ERROR(InvalidFilterSetting, INVALID_VALUE,
	      "linear filtering not supported for non-float type"),
	ERROR(InvalidNormSetting, INVALID_VALUE,
	      "read as normalized float not supported for data type"),
	ERROR(MissingConfiguration, INVALID_VALUE, "__global__ function call is not configured"),
	ERROR(InvalidDeviceFunction, INVALID_HANDLE, "invalid device function"),
	ERROR(NoDevice, NO_DEVICE, "no CUDA-capable device is detected"),
	ERROR(InvalidDevice, INVALID_DEVICE, "invalid device ordinal"),
	ERROR(DeviceUninitialized, INVALID_CONTEXT, "invalid device context"),
	ERROR(UnsupportedLimit, UNSUPPORTED_LIMIT, "limit is not supported on this architecture"),
	ERROR(InvalidPtx, INVALID_PTX, "a PTX JIT compilation failed"),
	ERROR(FileNotFound, FILE_NOT_FOUND, "file not found"),
	ERROR(InvalidResourceHandle, INVALID_HANDLE, "invalid resource handle"),
	ERROR(IllegalState, ILLEGAL_STATE,
	      "the operation cannot be performed in the present state"),
	ERROR(SymbolNotFound, NOT_FOUND, "named symbol not found"),
	ERROR(NotReady, NOT_READY, "device not ready"),
	ERROR(IllegalAddress, ILLEGAL_ADDRESS, "an illegal memory access was encountered"),
	ERROR(LaunchOutOfResources, LAUNCH_OUT_OF_RESOURCES,
	      "too many resources requested for launch"),
	ERROR(LaunchTimeout, LAUNCH_TIMEOUT, "the launch timed out and was terminated"),
	ERROR(Assert, ASSERT, "device-side assert triggered"),
	ERROR(HostMemoryAlreadyRegistered, HOST_MEMORY_ALREADY_REGISTERED,
	      "part or all of the requested memory range is already mapped"),
	ERROR(HostMemoryNotRegistered, HOST_MEMORY_NOT_REGISTERED,
	      "pointer does not correspond to a registered memory region"),
	ERROR(IllegalInstruction, ILLEGAL_INSTRUCTION, "an illegal instruction was encountered"),
	ERROR(MisalignedAddress, MISALIGNED_ADDRESS, "misaligned address"),
	ERROR(InvalidPc, INVALID_PC, "invalid program counter"),
	ERROR(LaunchFailure, LAUNCH_FAILED, "unspecified launch failure"),
	ERROR(CooperativeLaunchTooLarge, COOPERATIVE_LAUNCH_TOO_LARGE,
	      "too many blocks in cooperative launch"),
	ERROR(NotSupported, NOT_SUPPORTED, "operation not supported"),
	ERROR(StreamCaptureUnsupported, STREAM_CAPTURE_UNSUPPORTED,
	      "operation not permitted when stream is capturing"),
	ERROR(StreamCaptureInvalidated, STREAM_CAPTURE_INVALIDATED,
	      "operation failed due to a previous error during capture"),
	ERROR(StreamCaptureMerge, STREAM_CAPTURE_MERGE,
	      "operation would result in a merge of separate capture sequences"),
	ERROR(StreamCaptureUnmatched, STREAM_CAPTURE_UNMATCHED,
	      "capture was not ended in the same stream as it began"),
	ERROR(StreamCaptureImplicit, STREAM_CAPTURE_IMPLICIT,
	      "operation would make the legacy stream depend on a capturing blocking stream"),
	ERROR(CapturedEvent, CAPTURED_EVENT,
	      "operation not permitted on an event last recorded in a capturing stream"),
	ERROR(GraphExecUpdateFailure, GRAPH_EXEC_UPDATE_FAILURE,
	      "the graph update was not performed because it included changes which violated "
	      "constraints specific to instantiated graph update"),
	ERROR(Unknown, UNKNOWN, "unknown error"),
};

const char *error_text(int error, bool is_driver, bool wants_name)
{
	for (size_t i = 0; i < COUNT_OF(errors); i++)
		if (errors[i].code == error)
			return !wants_name ? errors[i].text
			       : is_driver ? errors[i].driver_name
					   : errors[i].name;
	return NULL;
}

static const char *name_of(int error)
{
	return error_text(error, false, true) ?: "unrecognized error code";
}
ENTRY(runtime_entries, entry_name, "cudaGetErrorName", name_of, 0, 99);

static const char *text_of(int error)
{
	return error_text(error, false, false) ?: "unrecognized error code";
}
ENTRY(runtime_entries, entry_text, "cudaGetErrorString", text_of, 0, 99);

API(cudaPeekAtLastError, void)
{
	return last_error;
}

API(cudaGetLastError, void)
{
	cudaError_t error = last_error;
	last_error = cudaSuccess;
	return error;
}
