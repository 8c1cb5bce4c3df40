/*
 * Follows queues, and the commands in them. Each command gets an event, which is asked for its
 * times at a later call: a callback would start a driver's thread, and may come after the exit.
 */
#pragma once

#include "agent/opencl/opencl.h"
#include "format/opencl_messages.h"
#include "format/schema.h"

enum { QUEUE_MAX_PROPERTIES = 17 };

struct queue {
	_Atomic cl_command_queue handle;
	const struct binding *cl;
	uint32_t number, platform, position;
	bool is_out_of_order;
	bool hides_profiling; /* the agent turned it on */
	/* What the program gave, with the 0 that ends it. */
	cl_queue_properties properties[QUEUE_MAX_PROPERTIES];
	size_t property_count;

	/* The rest is commands.c's own. */
	struct pending *first, *last;
	uint32_t last_number, unasked;
};

/* Whether there is room to follow one more. */
bool queues_have_room(void);

/* Begins to follow a new queue, of which `model` has the public fields. */
void queue_add(cl_command_queue handle, const struct queue *model);

/* NULL if it is not followed. */
struct queue *queue_find(cl_command_queue handle);

/* Sends the times of the commands that have ended; with NULL, in all queues. */
void queue_collect(struct queue *queue);

struct call {
	struct opencl_call message;
	const char *function, *work, *direction;
	const struct agent_api *agent; /* NULL if nothing is recorded */
	struct queue *queue;
	cl_event *event, own_event;
};

/* Set `function` and the message's kinds first. These keep errno. */
void call_begin(struct call *call);
void call_end(struct call *call);

/* The call is about to wait for these. */
void call_awaits_queue(const struct call *call, struct queue *queue);
void call_awaits_events(const struct call *call, cl_uint count, const cl_event *events);

/* The same for a call that queues work. Gives the place for its event. */
cl_event *command_begin(struct call *call, cl_command_queue queue, cl_event *event);
void command_end(struct call *call, cl_int status, cl_uint wait_count, const cl_event *waits);

/* The program no longer names a command by this event. */
void event_forget(cl_event event);
