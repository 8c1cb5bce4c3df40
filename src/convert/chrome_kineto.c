/*
 * The events of Kineto, the tracer behind torch.profiler, under the categories of every PyTorch
 * since 1.8. They get the kinds, names and attributes that recording the same program would give.
 */
#include <fnmatch.h>
#include <stdlib.h>

#include "base/mem.h"
#include "convert/chrome_event.h"
#include "convert/decimal.h"
#include "convert/named.h"
#include "format/keys.h"
#include "symbols/demangle.h"

enum role {
	ROLE_NONE,
	ROLE_HOST_RANGE,
	ROLE_CALL,
	ROLE_KERNEL,
	ROLE_COPY,
	ROLE_MEMSET,
	ROLE_DEVICE_RANGE,
	ROLE_PROFILER, /* on a process that Kineto makes up */
};

struct numbers {
	int64_t device, stream, correlation, bytes;
};

static enum role role_of(const struct field_text *category)
{
	static const struct {
		const char *category;
		enum role role;
	} roles[] = {
		{ "cpu_op", ROLE_HOST_RANGE },
		{ "python_function", ROLE_HOST_RANGE },
		{ "cuda_runtime", ROLE_CALL },
		{ "kernel", ROLE_KERNEL },
		{ "user_annotation", ROLE_HOST_RANGE },
		{ "cuda_driver", ROLE_CALL },
		{ "gpu_memcpy", ROLE_COPY },
		{ "gpu_memset", ROLE_MEMSET },
		{ "gpu_user_annotation", ROLE_DEVICE_RANGE },
		{ "cuda_sync", ROLE_DEVICE_RANGE },
		{ "cuda_event", ROLE_DEVICE_RANGE },
		{ "cuda_profiler_range", ROLE_DEVICE_RANGE },
		{ "xpu_runtime", ROLE_CALL },
		{ "overhead", ROLE_PROFILER },
		{ "Trace", ROLE_PROFILER },
		{ "Operator", ROLE_HOST_RANGE },
		{ "Runtime", ROLE_CALL },
		{ "Kernel", ROLE_KERNEL },
		{ "Memcpy", ROLE_COPY },
		{ "Memset", ROLE_MEMSET },
	};
	for (size_t i = 0; i < COUNT_OF(roles); i++)
		if (*category->text == *roles[i].category &&
		    strcmp(category->text, roles[i].category) == 0)
			return roles[i].role;
	return ROLE_NONE;
}

/* Serial numbers and figures that follow from others would make every list of arguments new. */
static bool is_bookkeeping(const struct arg *arg)
{
	return ARG_IS(arg, "External id") || ARG_IS(arg, "Ev Idx") || ARG_IS(arg, "cbid") ||
	       ARG_IS(arg, "Record function id") || ARG_IS(arg, "Sequence number") ||
	       ARG_IS(arg, "Fwd thread id") || ARG_IS(arg, "Python id") ||
	       ARG_IS(arg, "Python parent id") || ARG_IS(arg, "Python module id") ||
	       ARG_IS(arg, "Python thread") || ARG_IS(arg, "external id") ||
	       ARG_IS(arg, "external ts") || ARG_IS(arg, "Trace name") ||
	       ARG_IS(arg, "Trace iteration") || ARG_IS(arg, "Profiler Event Index") ||
	       ARG_IS(arg, "queued") || ARG_IS(arg, "context") || ARG_IS(arg, "Seq") ||
	       ARG_IS(arg, "memory bandwidth (GB/s)") || ARG_IS(arg, "blocks per SM") ||
	       ARG_IS(arg, "warps per SM") || ARG_IS(arg, "wait_on_cuda_event_record_corr_id");
}

/* From "[128,1,1]". */
static struct err *add_dimensions(struct bytes *args, const char *const keys[3], const char *text)
{
	for (int i = 0; i < 3 && (*text == '[' || *text == ','); i++) {
		size_t length = 0;
		for (text++; text[length] && text[length] != ',' && text[length] != ']';)
			length++;
		size_t quotes = length > 2 && *text == '"';
		TRY(args_add_text(args, keys[i], ARG_NUMBER, text + quotes, length - 2 * quotes));
		text += length;
	}
	return NULL;
}

static struct err *add_device_arg(struct bytes *args, const struct arg *arg)
{
	static const char *const grid[] = { ATTRIBUTE_GRID_X, ATTRIBUTE_GRID_Y, ATTRIBUTE_GRID_Z };
	static const char *const block[] = { ATTRIBUTE_BLOCK_X, ATTRIBUTE_BLOCK_Y,
					     ATTRIBUTE_BLOCK_Z };
	static const struct {
		const char *theirs, *ours;
		bool zero_is_none;
	} keys[] = {
		{ "registers per thread", ATTRIBUTE_REGISTERS, false },
		{ "shared memory", ATTRIBUTE_SHARED, false },
		{ "graph id", ATTRIBUTE_GRAPH, true },
		{ "graph node id", ATTRIBUTE_GRAPH_NODE, true },
		{ "fromDevice", ATTRIBUTE_SOURCE_DEVICE, false },
		{ "toDevice", ATTRIBUTE_DESTINATION_DEVICE, false },
	};
	if (ARG_IS(arg, "grid") || ARG_IS(arg, "block"))
		return add_dimensions(args, ARG_IS(arg, "grid") ? grid : block, arg->value);
	for (size_t i = 0; i < COUNT_OF(keys); i++)
		if (strcmp(arg->key, keys[i].theirs) == 0)
			return keys[i].zero_is_none && strcmp(arg->value, "0") == 0
				       ? NULL
				       : args_add_text(args, keys[i].ours, ARG_NUMBER, arg->value,
						       arg->length);
	return args_add(args, arg);
}

static struct err *sift_args(struct chrome *chrome, enum role role, struct numbers *numbers)
{
	struct cursor args = args_of(&chrome->args);
	chrome->kept_args.count = 0;
	for (struct arg arg; args_next(&args, &arg);) {
		if (is_bookkeeping(&arg))
			continue;
		if (role == ROLE_HOST_RANGE)
			TRY(args_add(&chrome->kept_args, &arg));
		else if (ARG_IS(&arg, "correlation"))
			arg_integer(&arg, &numbers->correlation);
		else if (ARG_IS(&arg, "device") || ARG_IS(&arg, "inDevice"))
			arg_integer(&arg, &numbers->device);
		else if (ARG_IS(&arg, "stream"))
			arg_integer(&arg, &numbers->stream);
		else if (ARG_IS(&arg, "bytes"))
			arg_integer(&arg, &numbers->bytes);
		else if (role != ROLE_CALL)
			TRY(add_device_arg(&chrome->kept_args, &arg));
	}
	return NULL;
}

static struct err *add_memory(struct bytes *args, const char *key, const char *kineto_name)
{
	static const char *const memories[] = { "pageable", "pinned", "device", "array",
						"managed" };
	for (size_t i = 0; kineto_name && i < COUNT_OF(memories); i++)
		if (strncasecmp(kineto_name, memories[i], strlen(memories[i])) == 0)
			return args_add_text(args, key, ARG_TEXT, memories[i], strlen(memories[i]));
	return NULL;
}

static const char *after(const char *text, const char *part)
{
	const char *found = strstr(text, part);
	return found ? found + strlen(part) : NULL;
}

/* From "Memcpy HtoD (Pageable -> Device)". An array is on the device. */
static struct err *describe_copy(struct bytes *args, struct field_text *name)
{
	static const char *const names[] = { "Copy HtoD", "Copy DtoH", "Copy DtoD", "Copy HtoH",
					     "Copy PtoP" };
	const char *text = name->text;
	if (fnmatch("Memcpy ?to?*", text, 0) != 0)
		return NULL;
	const char direction[] = { (char)(text[7] == 'A' ? 'D' : text[7]), 't', 'o',
				   (char)(text[10] == 'A' ? 'D' : text[10]), 0 };
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		if (strcmp(names[i] + strlen("Copy "), direction) != 0)
			continue;
		*name = (struct field_text){ names[i], strlen(names[i]) };
		TRY(args_add_text(args, ATTRIBUTE_DIRECTION, ARG_TEXT, direction, 4));
	}
	TRY(add_memory(args, ATTRIBUTE_SOURCE, after(text, "(")));
	return add_memory(args, ATTRIBUTE_DESTINATION, after(text, "-> "));
}

static struct err *add(struct chrome *chrome, struct track_key key, const char *track_name,
		       struct event *event, struct field_text name)
{
	if (track_name)
		TRY(trace_text(&chrome->trace, track_name, strlen(track_name), &key.name));
	TRY(trace_track(&chrome->trace, key, &event->track));
	event->name_length = name.length;
	event->args_bytes = chrome->kept_args.count;
	return trace_add(&chrome->trace, event, name.text, chrome->kept_args.items);
}

static struct err *take_device_event(struct chrome *chrome, enum role role,
				     const struct numbers *numbers, struct event *event)
{
	struct track_key key = { .kind = TRACK_STREAM,
				 .device = 1 + numbers->device,
				 .stream = numbers->stream };
	struct field_text name = chrome->fields[FIELD_NAME];
	AUTO(mem_release) char *new_name = NULL;
	if (role == ROLE_DEVICE_RANGE) {
		/* Under the host range's own name, this would count twice in sums and in --range.
		 */
		if (!(new_name = mem_printf("%s [GPU]", name.text)))
			return err_no_memory();
		key.kind = TRACK_RANGES;

		return add(chrome, key, chrome->fields[FIELD_CATEGORY].text, event,
			   (struct field_text){ new_name, strlen(new_name) });
	}
	event->link = numbers->correlation;
	event->bytes = numbers->bytes;
	if (role == ROLE_KERNEL) {
		event->kind = SPAN_KERNEL;
		new_name = demangle(name.text);
		if (new_name)
			name = (struct field_text){ new_name, strlen(new_name) };
		else
			name.text = named_without_signature(name.text, name.length, &name.length);
	} else if (role == ROLE_COPY) {
		event->kind = SPAN_COPY;
		TRY(describe_copy(&chrome->kept_args, &name));
	} else {
		event->kind = SPAN_MEMSET;
		TRY(add_memory(&chrome->kept_args, ATTRIBUTE_MEMORY, after(name.text, "(")));
		name = (struct field_text){ "Memset", strlen("Memset") };
	}
	return add(chrome, key, NULL, event, name);
}

static struct err *take_complete(struct chrome *chrome, enum role role, struct event *event,
				 bool *took_out)
{
	const struct field_text *pid = &chrome->fields[FIELD_PID],
				*tid = &chrome->fields[FIELD_TID];
	struct numbers numbers = { .device = -1, .correlation = -1 };
	if (role >= ROLE_KERNEL) {
		decimal_parse(pid->text, pid->length, 0, &numbers.device);
		decimal_parse(tid->text, tid->length, 0, &numbers.stream);
	}
	TRY(sift_args(chrome, role, &numbers));
	/* Other tracers use words such as "kernel" too. */
	if (role >= ROLE_CALL && role <= ROLE_MEMSET && numbers.correlation < 0)
		return NULL;
	if (role == ROLE_PROFILER && *pid->text != '-' && !field_is(chrome, FIELD_PID, "Spans") &&
	    !field_is(chrome, FIELD_PID, "Traces"))
		return NULL;
	bool is_on_device = role >= ROLE_KERNEL && role <= ROLE_DEVICE_RANGE;
	if (is_on_device && (numbers.device < 0 || numbers.device >= TRACE_MAX_DEVICES))
		return NULL;

	*took_out = true;
	struct field_text name = chrome->fields[FIELD_NAME];
	struct track_key key = { .kind = TRACK_RANGES };
	if (is_on_device)
		return take_device_event(chrome, role, &numbers, event);
	if (role == ROLE_PROFILER)
		return add(chrome, key, "profiler", event, name);
	key.process = chrome->process;
	key.thread = chrome->thread;
	if (!chrome->has_main_process)
		chrome->trace.main_process = chrome->process;
	chrome->has_main_process = true;
	if (role == ROLE_HOST_RANGE)
		return add(chrome, key, NULL, event, name);
	key.kind = TRACK_CALLS;
	event->kind = named_kind_of_call(name.text);
	bool is_cuda = strncmp(name.text, "cu", 2) == 0 || strncmp(name.text, "__cu", 4) == 0;
	/* Elsewhere, a name does not tell whether the call queues work. */
	if (!is_cuda || event->kind == SPAN_LAUNCH || event->kind == SPAN_TRANSFER)
		event->link = numbers.correlation;
	if (is_cuda && !chrome->cuda_text)
		TRY(trace_text(&chrome->trace, "CUDA", strlen("CUDA"), &chrome->cuda_text));
	key.name = chrome->cuda_text;
	return add(chrome, key, is_cuda ? NULL : "GPU runtime", event, name);
}

/* With profile_memory=True, each allocation tells the allocator's totals. */
static struct err *take_memory(struct chrome *chrome, int64_t time_ns, bool *took_out)
{
	int64_t device = -1;
	struct cursor args = args_of(&chrome->args);
	for (struct arg arg; args_next(&args, &arg);)
		if (ARG_IS(&arg, "Device Id"))
			arg_integer(&arg, &device);
	struct track_key key = { .process = chrome->process,
				 .device = device >= 0 && device < TRACE_MAX_DEVICES ? 1 + device
										     : 0 };
	TRY(trace_text(&chrome->trace, "bytes", strlen("bytes"), &key.unit));
	args = args_of(&chrome->args);
	for (struct arg arg; args_next(&args, &arg);) {
		const char *name = ARG_IS(&arg, "Total Allocated") ? "Memory allocated"
				   : ARG_IS(&arg, "Total Reserved") && key.device
					   ? "Memory reserved"
					   : NULL;
		if (name)
			TRY(chrome_add_counter(chrome, key, name, time_ns, &arg));
		*took_out |= name != NULL;
	}
	return NULL;
}

struct err *kineto_take_event(struct chrome *chrome, struct event *event, bool *took_out)
{
	char phase = *chrome->fields[FIELD_PHASE].text;
	enum role role = phase == 'X' ? role_of(&chrome->fields[FIELD_CATEGORY]) : ROLE_NONE;
	if (role)
		return take_complete(chrome, role, event, took_out);
	if (phase == 'i' && field_is(chrome, FIELD_NAME, "[memory]"))
		return take_memory(chrome, event->time_ns, took_out);
	/* These arrows say again what the correlation ids do. */
	*took_out = (phase == 's' || phase == 'f') &&
		    (field_is(chrome, FIELD_CATEGORY, "ac2g") ||
		     field_is(chrome, FIELD_CATEGORY, "async_gpu") ||
		     field_is(chrome, FIELD_CATEGORY, "async_cpu_to_gpu") ||
		     (field_is(chrome, FIELD_CATEGORY, "async") &&
		      field_is(chrome, FIELD_NAME, "launch")));
	return NULL;
}
