/*
 * The one CUPTI session of a process, which the files of this folder share. A new collector takes
 * its functions from `library`, and its callbacks from on_callback() in session.c.
 */
#pragma once

#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_version.h>

#include "agent/core/api.h"
#include "format/cuda_messages.h"
#include "format/schema.h"

#define EXPORTED __attribute__((visibility("default")))

/* Every CUPTI from 12.0 on has these, with the same parameters. */
#define CUPTI_FUNCTIONS(X)                                                                         \
	X(GetVersion)                                                                              \
	X(GetResultString)                                                                         \
	X(GetTimestamp)                                                                            \
	X(GetCallbackName)                                                                         \
	X(Subscribe)                                                                               \
	X(Unsubscribe)                                                                             \
	X(EnableCallback)                                                                          \
	X(ActivityEnable)                                                                          \
	X(ActivitySetAttribute)                                                                    \
	X(ActivityRegisterCallbacks)                                                               \
	X(ActivityGetNextRecord)                                                                   \
	X(ActivityGetNumDroppedRecords)                                                            \
	X(ActivityFlushAll)                                                                        \
	X(ActivityConfigureUnifiedMemoryCounter)

struct cupti_functions {
#define DECLARE(name) __typeof__(&cupti##name) name; /* NOLINT(bugprone-macro-parentheses) */
	CUPTI_FUNCTIONS(DECLARE)
#undef DECLARE
	CUptiResult (*GetGraphExecId)(CUgraphExec graph, uint32_t *id_out); /* NULL before 12.3 */
};

struct session {
	const struct agent_api *agent;
	void *library;
	struct cupti_functions cupti;
	CUpti_SubscriberHandle subscriber;
	struct agent_range internals[2]; /* the code of CUPTI and of the driver */
};

/* Set before the first callback, and constant from then on. */
extern struct session session;

/* Sends `head` and then `tail`, waiting for room. */
void session_send(enum cuda_message type, const void *head, size_t head_bytes, const void *tail,
		  size_t tail_bytes);

/* Sends a cuda_name. */
void session_name(uint64_t key, const char *text);

/* Returns whether `result` is a success; if not, notes that `subject` was not measured. */
bool session_check(CUptiResult result, const char *subject);
