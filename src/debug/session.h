/*
 * One sitting with the debugger: its processes, which are one program or the ranks of a job, their
 * states, and the user's breakpoints. The prompt, the unattended report and the debug adapter each
 * drive one. Start, resume and set breakpoints through the session; ask a process's target the
 * rest.
 */
#pragma once

#include "base/pool.h"
#include "debug/engine.h"
#include "debug/job/job.h"
#include "debug/ranks.h"
#include "debug/terminal.h"

enum debuggee_state {
	DEBUGGEE_LOADED, /* not started yet */
	DEBUGGEE_RUNNING,
	DEBUGGEE_STOPPED,
	DEBUGGEE_ENDED, /* it exited, was killed or was let go; it can be started again */
	DEBUGGEE_LOST,	/* its engine is gone */
};

struct site_link {
	int number, id;
	unsigned ignore_count; /* what is left of it in this process */
};

struct debuggee {
	unsigned rank;
	struct target *target;
	enum debuggee_state state;
	struct debug_event
		last;	    /* the event that led to `state`, if it is stopped, ended or lost */
	struct arena arena; /* holds `last` */
	bool is_stepping;
	bool is_interrupted;	     /* and has not stopped yet */
	VEC(struct site_link) sites; /* the target's id for each of the session's breakpoints */
};

struct breakpoint {
	int number; /* from 1; what the user sees */
	struct break_request request;
	const char *log; /* a tracepoint: text with {EXPRESSION} in it, logged without a stop */
	struct ranks ranks;
	struct break_site site; /* in the first rank that has its code */
	uint64_t hits;
};

struct session {
	struct debug_options options;	/* borrows what the caller gave */
	VEC(struct debuggee) processes; /* by rank */
	bool is_job;
	struct debug_job job;
	struct pool remarks; /* that some rank's engine has made */
	VEC(struct breakpoint) breakpoints;
	int last_number;
	struct arena arena;
	struct arena event_arena;
	size_t next_asked;
	struct terminal terminal;
};

/* Call session_deinit() even if it fails. The program is loaded, and does not run yet. */
MUST_USE struct err *session_init(struct session *session, const struct debug_options *options);

/* Ends what it started and lets go of what it attached to. Leaves nothing stopped. */
void session_deinit(struct session *session);

/* Starts every process, afresh if it has run before. */
MUST_USE struct err *session_start(struct session *session, const char *arguments,
				   bool stops_at_main);

/* These three pass over the ranks that are not in a state for it, and give the first error. */
MUST_USE struct err *session_resume(struct session *session, const struct ranks *ranks,
				    enum resume how, const char *place);
MUST_USE struct err *session_interrupt(struct session *session, const struct ranks *ranks);
MUST_USE struct err *session_kill(struct session *session, const struct ranks *ranks);

/* Those of `among`, or with NULL of all, that are in that state. */
struct ranks session_ranks(const struct session *session, const struct ranks *among,
			   enum debuggee_state state);

struct session_event {
	struct debuggee *process; /* NULL with DEBUG_NOTHING */
	/* A breakpoint's id is here the session's number. A tracepoint's line is DEBUG_TEXT. */
	struct debug_event event;
	bool is_trace;
	bool was_interrupted; /* session_interrupt() had asked for a stop */
};

/*
 * Waits for the next event of any process and updates that process's state. Gives DEBUG_NOTHING
 * after `timeout_ms` (-1: never), on a signal, or once `wake_fd` (-1: none) is readable. The event
 * lives until the next call; a stop or an end lives on in `process->last`.
 */
MUST_USE struct err *session_wait(struct session *session, int timeout_ms, int wake_fd,
				  struct session_event *event_out);

/*
 * Calls `visit` for all these ranks at once, on many threads, and returns when all have. A visit
 * may use its own process's target, and must keep results apart by rank. Gives the lowest rank's
 * error.
 */
MUST_USE struct err *session_each(struct session *session, const struct ranks *ranks,
				  struct err *(*visit)(struct debuggee *process, void *context),
				  void *context);

/*
 * Sets it in these ranks, of which none may be running; it copies the texts. If one refuses, none
 * keeps it. The result lives until a breakpoint is next added or removed.
 */
MUST_USE struct err *session_break(struct session *session, const struct ranks *ranks,
				   const struct break_request *request, const char *log,
				   struct breakpoint **breakpoint_out);

/* A tracepoint from `PLACE [if CONDITION] "TEXT"`. Without a condition, the quotes are optional. */
MUST_USE struct err *session_trace(struct session *session, const struct ranks *ranks,
				   const char *text, struct breakpoint **breakpoint_out);

/* For session.c, from session_job.c. A job that has run is renewed, with its breakpoints. */
MUST_USE struct err *session_add_probes(struct session *session);
MUST_USE struct err *session_start_job(struct session *session);
MUST_USE struct err *session_renew_job(struct session *session);
void session_end_job(struct session *session);

/* For session.c: brings the table up to date with an event, and renumbers the event. */
MUST_USE struct err *session_note_breakpoint(struct session *session, struct session_event *event);

/* NULL if there is none. */
struct breakpoint *session_breakpoint(struct session *session, int number);
/* The engine's name for "kernel NAME", and any other place as it is. NULL if memory ran out. */
const char *session_place(const struct session *session, struct arena *arena, const char *place);

/* Takes the condition, the ignore count and `is_disabled`. */
MUST_USE struct err *session_change_breakpoint(struct session *session, int number,
					       const struct break_request *request);
MUST_USE struct err *session_remove_breakpoint(struct session *session, int number);
