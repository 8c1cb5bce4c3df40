/* Stands in for a runtime that reports target constructs through OMPT, as LLVM 17's does. */
#include <dlfcn.h>
#include <omp-tools.h>
#include <stddef.h>

static ompt_callback_t callbacks[64];

static ompt_set_result_t set_callback(ompt_callbacks_t event, ompt_callback_t callback)
{
	callbacks[event] = callback;
	return ompt_set_always;
}

static ompt_interface_fn_t look_up(const char *name)
{
	(void)name;
	return (ompt_interface_fn_t)set_callback;
}

static void offload(ompt_target_t kind, ompt_target_data_op_t operation, size_t bytes)
{
	ompt_callback_target_t on_target = (ompt_callback_target_t)callbacks[ompt_callback_target];
	ompt_callback_target_data_op_t on_data =
		(ompt_callback_target_data_op_t)callbacks[ompt_callback_target_data_op];
	on_target(kind, ompt_scope_begin, 0, NULL, 1, NULL);
	on_data(1, 1, ompt_target_data_alloc, NULL, 0, NULL, 0, bytes, NULL);
	on_data(1, 2, operation, NULL, 0, NULL, 0, bytes, NULL);
	on_target(kind, ompt_scope_end, 0, NULL, 1, NULL);
}

int main(void)
{
	ompt_start_tool_result_t *(*start)(unsigned, const char *) =
		dlsym(RTLD_DEFAULT, "ompt_start_tool");
	ompt_start_tool_result_t *tool = start ? start(201811, "fake") : NULL;
	if (!tool || !tool->initialize(look_up, 0, &tool->tool_data))
		return 1;
	offload(ompt_target_enter_data, ompt_target_data_transfer_to_device, 100);
	offload(ompt_target_nowait, ompt_target_data_transfer_to_device_async, 20);
	offload(ompt_target_update, ompt_target_data_transfer_from_device, 3);
	offload(ompt_target_exit_data, ompt_target_data_delete, 100);
	return 0;
}
