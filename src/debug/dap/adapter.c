#include "debug/dap/adapter.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"

enum { READ_BYTES = 1 << 16 };

const char *dap_string(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

int64_t dap_number(const json_t *object, const char *key, int64_t fallback)
{
	const json_t *member = json_object_get(object, key);
	return json_is_integer(member) ? json_integer_value(member) : fallback;
}

bool dap_flag(const json_t *object, const char *key)
{
	const json_t *member = json_object_get(object, key);
	return json_is_true(member);
}

struct err *dap_answer(json_t *body, json_t **body_out)
{
	*body_out = body;
	return body ? NULL : err_no_memory();
}

void dap_say(struct adapter *adapter, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	const char *text = arena_vprintf(&adapter->scratch, format, arguments);
	va_end(arguments);
	dap_write_output(&adapter->writer, "console", text);
}

static json_t *filter(const char *name, const char *label)
{
	return json_pack("{ss ss}", "filter", name, "label", label);
}

static DAP_REQUEST(initialize)
{
	static const char *const capabilities[] = {
		"supportsCompletionsRequest",
		"supportsConditionalBreakpoints",
		"supportsConfigurationDoneRequest",
		"supportsDataBreakpoints",
		"supportsDelayedStackTraceLoading",
		"supportsDisassembleRequest",
		"supportsEvaluateForHovers",
		"supportsExceptionInfoRequest",
		"supportsFunctionBreakpoints",
		"supportsHitConditionalBreakpoints",
		"supportsInstructionBreakpoints",
		"supportsLogPoints",
		"supportsReadMemoryRequest",
		"supportsRestartRequest",
		"supportsSetExpression",
		"supportsSetVariable",
		"supportsSteppingGranularity",
		"supportsTerminateRequest",
		"supportTerminateDebuggee",
	};
	const char *format = dap_string(arguments, "pathFormat");
	if (format && strcmp(format, "path") != 0)
		return err_new(ERR_UNSUPPORTED, "the pathFormat must be \"path\"");
	adapter->first_line = json_object_get(arguments, "linesStartAt1") != json_false();
	adapter->first_column = json_object_get(arguments, "columnsStartAt1") != json_false();
	TRY(dap_answer(json_pack("{s[ooo]}", "exceptionBreakpointFilters",
				 filter("launch", "Every kernel launch"),
				 filter("throw", "C++: on throw"),
				 filter("catch", "C++: on catch")),
		       body_out));
	for (size_t i = 0; i < COUNT_OF(capabilities); i++)
		if (json_object_set_new(*body_out, capabilities[i], json_true()) < 0)
			return err_no_memory();
	return NULL;
}

static const struct {
	const char *name;
	DAP_REQUEST((*serve));
	bool needs_session;
} requests[] = {
	{ "initialize", initialize, false },
	{ "launch", dap_launch, false },
	{ "attach", dap_attach, false },
	{ "configurationDone", dap_configuration_done, false },
	{ "restart", dap_restart, false },
	{ "terminate", dap_terminate, false },
	{ "disconnect", dap_disconnect, false },
	{ "setBreakpoints", dap_set_breakpoints, false },
	{ "setFunctionBreakpoints", dap_set_function_breakpoints, false },
	{ "setInstructionBreakpoints", dap_set_instruction_breakpoints, false },
	{ "setDataBreakpoints", dap_set_data_breakpoints, false },
	{ "setExceptionBreakpoints", dap_set_exception_breakpoints, false },
	{ "source", dap_source, false },
	{ "threads", dap_threads, false },
	{ "dataBreakpointInfo", dap_data_breakpoint_info, true },
	{ "continue", dap_continue, true },
	{ "next", dap_next, true },
	{ "stepIn", dap_step_in, true },
	{ "stepOut", dap_step_out, true },
	{ "pause", dap_pause, true },
	{ "stackTrace", dap_stack_trace, true },
	{ "scopes", dap_scopes, true },
	{ "variables", dap_variables, true },
	{ "setVariable", dap_set_variable, true },
	{ "setExpression", dap_set_expression, true },
	{ "evaluate", dap_evaluate, true },
	{ "completions", dap_completions, true },
	{ "exceptionInfo", dap_exception_info, true },
	{ "readMemory", dap_read_memory, true },
	{ "disassemble", dap_disassemble, true },
	{ "gpuFocus", dap_gpu_focus, true },
};

static struct err *dispatch(struct adapter *adapter, const char *command, json_t *arguments,
			    json_t **body_out)
{
	for (size_t i = 0; i < COUNT_OF(requests); i++) {
		if (strcmp(requests[i].name, command) != 0)
			continue;
		if (requests[i].needs_session && !adapter->has_session)
			return err_new(ERR_USAGE, "no program is being debugged");
		return requests[i].serve(adapter, arguments, body_out);
	}
	return err_new(ERR_UNSUPPORTED, "Warpline has no request \"%.100s\"", command);
}

static void serve_request(struct adapter *adapter, const json_t *request)
{
	const char *type = dap_string(request, "type"), *command = dap_string(request, "command");
	if (!type || strcmp(type, "request") != 0)
		return;
	command = command ? command : "";
	json_t *body = NULL;
	AUTO(err_release)
	struct err *err = dispatch(adapter, command, json_object_get(request, "arguments"), &body);
	if (err) {
		json_decref(body);
		/* As a variable, the message's own braces are left alone. */
		body = json_pack("{s{si ss s{so}}}", "error", "id", err_code(err), "format",
				 "{_cause}", "variables", "_cause", dap_text(err_message(err)));
	}
	dap_write(&adapter->writer,
		  json_pack("{ss sI sb ss so* so*}", "type", "response", "request_seq",
			    (json_int_t)dap_number(request, "seq", 0), "success", !err, "command",
			    command, "message", err ? dap_text(err_message(err)) : NULL, "body",
			    body));
	if (adapter->next_event)
		dap_write_event(&adapter->writer, TAKE(adapter->next_event), NULL);
}

static struct err *serve_input(struct adapter *adapter, struct dap_reader *reader)
{
	TRY(vec_reserve(&reader->bytes, reader->bytes.count + READ_BYTES));
	ssize_t got = read(adapter->options->in_fd, reader->bytes.items + reader->bytes.count,
			   READ_BYTES);
	adapter->is_done = got == 0 || (got < 0 && errno != EINTR && errno != EAGAIN);
	reader->bytes.count += MAX(got, 0);
	while (!adapter->is_done) {
		json_auto_t *message = NULL;
		AUTO(err_release) struct err *err = dap_read(reader, &message);
		if (err && err_code(err) != ERR_MALFORMED)
			return TAKE(err);
		if (err)
			dap_say(adapter, "Ignored: %s\n", err_message(err));
		else if (message)
			serve_request(adapter, message);
		else
			break;
		dap_announce(adapter);
		arena_deinit(&adapter->scratch);
	}
	return NULL;
}

static struct err *serve_all(struct adapter *adapter)
{
	AUTO(vec_deinit) struct dap_reader reader = { 0 };
	struct pollfd input = { adapter->options->in_fd, POLLIN, 0 };
	while (!adapter->is_done &&
	       !__atomic_load_n(&adapter->writer.has_failed, __ATOMIC_RELAXED)) {
		int timeout_ms = dap_announce(adapter);
		/* Until the editor has set its breakpoints, it is not told of an attach's stop. */
		if (adapter->was_started)
			TRY(dap_await_event(adapter, timeout_ms, input.fd, &(bool){ false }));
		if (poll(&input, 1, adapter->was_started ? 0 : -1) > 0)
			TRY(serve_input(adapter, &reader));
		arena_deinit(&adapter->scratch);
	}
	return NULL;
}

struct err *dap_serve(const struct dap_options *options)
{
	AUTO(fd_release) int folder_fd = io_open(".", O_PATH);
	struct adapter adapter = { options,
				   { .fd = options->out_fd, .lock = PTHREAD_MUTEX_INITIALIZER },
				   .folder_fd = folder_fd,
				   .first_line = 1,
				   .first_column = 1,
				   .input_fd = -1 };
	struct err *err = dap_streams_open(&adapter.streams, &adapter.writer);
	if (!err)
		err = serve_all(&adapter);
	dap_close_session(&adapter);
	dap_streams_close(&adapter.streams);
	dap_marks_deinit(&adapter);
	json_decref(adapter.configuration);
	vec_deinit(&adapter.sent_paths);
	arena_deinit(&adapter.scratch);
	arena_deinit(&adapter.arena);
	return err;
}
