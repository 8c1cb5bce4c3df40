#include "agent/cuda/calls.h"

#include <cupti_driver_cbid.h>
#include <stdio.h>

#include "agent/cuda/activity.h"
#include "agent/cuda/call_rules.h"
#include "agent/cuda/collectors.h"
#include "agent/cuda/flusher.h"

/* CUDA 13.2 has 846 ids in the larger of its two APIs. */
enum { MAX_IDS = 2048 };

/* The driver's callbacks, then the runtime's. The index is also the key of the name. */
static struct callback {
	const struct call_rule *rule;
	bool is_per_thread; /* its default stream is the thread's own */
} callbacks[2 * MAX_IDS];

/* The outermost call that the thread is in; a `name` of 0 if none. */
static _Thread_local struct cuda_call open_call;

static size_t index_of(CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
	return domain == CUPTI_CB_DOMAIN_RUNTIME_API ? MAX_IDS + id : id;
}

static void subscribe(CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
	const char *full_name = NULL;
	if (session.cupti.GetCallbackName(domain, id, &full_name) != CUPTI_SUCCESS || !full_name)
		return;
	char name[128];
	snprintf(name, sizeof(name), "%s", full_name);
	char *per_thread = strstr(name, "_pt");
	if (per_thread)
		*per_thread = '\0';
	const struct call_rule *rule = call_rule_find(name);
	if (!rule)
		return;
	callbacks[index_of(domain, id)] = (struct callback){ rule, per_thread != NULL };

	/* As the source spells it. */
	char *plain = name + strspn(name, "_");
	plain[strcspn(plain, "_")] = '\0';
	session_name(index_of(domain, id), plain);
	session.cupti.EnableCallback(1, session.subscriber, domain, id);
}

void calls_subscribe(void)
{
	for (CUpti_CallbackId id = 1; id < MAX_IDS; id++) {
		subscribe(CUPTI_CB_DOMAIN_DRIVER_API, id);
		subscribe(CUPTI_CB_DOMAIN_RUNTIME_API, id);
	}
	session.cupti.EnableCallback(1, session.subscriber, CUPTI_CB_DOMAIN_DRIVER_API,
				     CUPTI_DRIVER_TRACE_CBID_cuProfilerStart);
	session.cupti.EnableCallback(1, session.subscriber, CUPTI_CB_DOMAIN_DRIVER_API,
				     CUPTI_DRIVER_TRACE_CBID_cuProfilerStop);
}

/* `place` is one of a call_rule's. */
static uint64_t parameter(const CUpti_CallbackData *data, uint8_t place)
{
	uint64_t value = 0;
	if (place && data->functionParams)
		memcpy(&value, (const char *)data->functionParams + place - 1, sizeof(value));
	return value;
}

static uint64_t stream_of(const struct callback *callback, const CUpti_CallbackData *data)
{
	const struct call_rule *rule = callback->rule;
	uint64_t stream = parameter(data, rule->stream);
	if (rule->flags & RULE_STREAM_IN_CONFIG) {
		const CUlaunchConfig *config = (const void *)parameter(data, 1);
		stream = config ? (uintptr_t)config->hStream : 0;
	} else if (!rule->stream && !(rule->flags & RULE_BLOCKING)) {
		return CUDA_STREAM_UNKNOWN;
	}
	/* CU_STREAM_LEGACY and CU_STREAM_PER_THREAD have the same values as ours. */
	if (stream)
		return stream;
	return callback->is_per_thread ? CUDA_STREAM_PER_THREAD : CUDA_STREAM_LEGACY;
}

static uint32_t take_stack(void)
{
	return session.agent->stack(session.internals, COUNT_OF(session.internals));
}

static void send(const struct cuda_call *call, uint8_t flags)
{
	struct cuda_call *message = session.agent->reserve(CUDA_MESSAGE_CALL, sizeof(*message));
	if (!message)
		return;
	*message = *call;
	message->flags |= flags;
	session.agent->commit();
}

static void enter_driver(struct cuda_call *call, const struct callback *callback,
			 const CUpti_CallbackData *data)
{
	const struct call_rule *rule = callback->rule;
	call->action = rule->action;
	call->memory = rule->memory;
	call->flags = rule->flags & RULE_BLOCKING ? CUDA_CALL_BLOCKING : 0;
	call->context = (uintptr_t)data->context;
	call->stream = stream_of(callback, data);
	call->object = parameter(data, rule->object);
	call->bytes = parameter(data, rule->bytes) * (rule->rows ? parameter(data, rule->rows) : 1);
	/* Sent now, so that the recorder knows what it waits for, even if it never returns. */
	if (call->kind == SPAN_SYNC)
		send(call, CUDA_CALL_BEGUN);
}

/* Only after a success, when the parameters are known to be valid. */
static void leave_driver(struct cuda_call *call)
{
	if (call->action == CUDA_ACTION_ALLOCATE && call->object) {
		call->object = *(const uint64_t *)call->object;
		if (call->memory == CUDA_MEMORY_MANAGED)
			activity_expect_migrations();
	} else if (call->action == CUDA_ACTION_GRAPH && call->object) {
		uint32_t graph = 0;
		if (session.cupti.GetGraphExecId)
			session.cupti.GetGraphExecId((CUgraphExec)call->object, &graph);
		call->object = graph;
	}
}

static void leave(struct cuda_call *call, bool has_failed)
{
	call->end_ns = session.agent->now_ns();
	/* Work is queued first and the stack taken after, so that the GPU does not wait for us. */
	if (call->kind != SPAN_SYNC)
		call->stack = take_stack();
	send(call, has_failed ? CUDA_CALL_FAILED : 0);
	call->name = 0;
	if (call->kind == SPAN_SYNC || (call->flags & CUDA_CALL_BLOCKING))
		flusher_after_wait(call->end_ns);
}

void calls_on_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id,
		       const CUpti_CallbackData *data)
{
	size_t index = index_of(domain, id);
	/* The runtime's functions of those names call these. */
	if (index == CUPTI_DRIVER_TRACE_CBID_cuProfilerStart &&
	    data->callbackSite == CUPTI_API_EXIT)
		session.agent->set_paused(false);
	if (index == CUPTI_DRIVER_TRACE_CBID_cuProfilerStop &&
	    data->callbackSite == CUPTI_API_ENTER)
		session.agent->set_paused(true);
	if (id >= MAX_IDS || !callbacks[index].rule)
		return;
	const struct callback *callback = &callbacks[index];
	const struct call_rule *rule = callback->rule;
	/* A replay is part of the call that it holds up. */
	int64_t entered_ns = collector.on_call ? session.agent->now_ns() : 0;
	if (collector.on_call && collector.on_call(rule, data))
		return;
	struct cuda_call *call = &open_call;
	/* The driver's calls inside one of the runtime's share its correlation id. */
	bool is_open = call->name && call->correlation == data->correlationId;

	if (data->callbackSite == CUPTI_API_ENTER) {
		if (!is_open) {
			*call = (struct cuda_call){ .name = index,
						    .kind = rule->kind,
						    .correlation = data->correlationId,
						    .stack = rule->kind == SPAN_SYNC ? take_stack()
										     : 0 };
			call->start_ns = entered_ns ? entered_ns : session.agent->now_ns();
		}
		if (rule->action && rule->kind == call->kind)
			enter_driver(call, callback, data);
	} else if (is_open) {
		bool has_failed = data->functionReturnValue && *(int *)data->functionReturnValue;
		if (rule->action && rule->kind == call->kind && !has_failed)
			leave_driver(call);
		if (call->name == index)
			leave(call, has_failed);
	}
}
