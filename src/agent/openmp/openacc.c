/* OpenACC's profiling interface, which ACC_PROFLIB leads here. The numbers are the standard's. */
#include "agent/core/api.h"
#include "agent/core/system.h"
#include "agent/openmp/teams.h"

enum {
	EVENT_INIT_START = 1,
	EVENT_ENTER_DATA_START = 10,
	EVENT_EXIT_DATA_START = 12,
	EVENT_UPDATE_START = 14,
	EVENT_COMPUTE_START = 16,
	EVENT_WAIT_START = 24,
	/* Each one's end is the next number. */
};

enum { PARENT_DATA = 3, REGISTER = 0 };

/* The start of every event. Those about copies are of no use: GCC sends them only for arguments. */
struct event {
	int type, valid_bytes, parent;
};

typedef void (*callback)(void *profile, struct event *event, void *api);
typedef void (*registrar)(int event, callback function, int mode);

/* What a construct does on its way, such as moving its data, is a part of it. */
static _Thread_local struct team *outermost;
static _Thread_local int outermost_type;

static enum construct construct_of(const struct event *event)
{
	switch (event->type) {
	case EVENT_INIT_START:
		return CONSTRUCT_ACC_INIT;
	case EVENT_ENTER_DATA_START:
		return event->parent == PARENT_DATA ? CONSTRUCT_ACC_DATA : CONSTRUCT_ACC_ENTER_DATA;
	case EVENT_EXIT_DATA_START:
		return event->parent == PARENT_DATA ? CONSTRUCT_ACC_END_DATA
						    : CONSTRUCT_ACC_EXIT_DATA;
	case EVENT_UPDATE_START:
		return CONSTRUCT_ACC_UPDATE;
	case EVENT_WAIT_START:
		return CONSTRUCT_ACC_WAIT;
	default:
		return CONSTRUCT_ACC_COMPUTE;
	}
}

static void on_start(void *profile, struct event *event, void *api)
{
	(void)profile, (void)api;
	if (outermost)
		return;
	outermost = team_begin(construct_of(event), NULL, 0);
	outermost_type = event->type;
}

static void on_end(void *profile, struct event *event, void *api)
{
	(void)profile, (void)api;
	if (outermost && event->type == outermost_type + 1)
		team_end(TAKE(outermost));
}

EXPORT void acc_register_library(registrar add, registrar remove, void *look_up)
{
	static const int starts[] = { EVENT_INIT_START,	     EVENT_ENTER_DATA_START,
				      EVENT_EXIT_DATA_START, EVENT_UPDATE_START,
				      EVENT_COMPUTE_START,   EVENT_WAIT_START };
	(void)remove, (void)look_up;
	if (!warpline_agent())
		return;
	for (size_t i = 0; i < COUNT_OF(starts); i++) {
		add(starts[i], on_start, REGISTER);
		add(starts[i] + 1, on_end, REGISTER);
	}
}
