/*
 * What --gpu=sample, metrics and counters add to the trace. One of them runs at most, because each
 * needs the GPU's counters for itself. Whatever fails, the trace goes on, with a note.
 */
#pragma once

#include "agent/cuda/call_rules.h"
#include "agent/cuda/session.h"

/* Any function may be NULL. */
struct collector {
	void (*context_created)(CUcontext context);
	void (*context_ends)(CUcontext context);
	void (*module_loaded)(const void *cubin, size_t size_bytes);
	/* Before a traced call is recorded. Returns true if it is the collector's own. */
	bool (*on_call)(const struct call_rule *rule, const CUpti_CallbackData *data);
	/* From the flusher's thread. */
	void (*flush)(bool is_last);
};

/* The one that runs; all NULL if none does. Constant once the first callback has come. */
extern struct collector collector;

void collectors_start(void);

void collectors_on_resource(CUpti_CallbackId id, const CUpti_ResourceData *resource);
