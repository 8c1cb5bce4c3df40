/* This process's tie to the recorder: attaching, and the messages about the process as a whole. */
#pragma once

#include "format/ring.h"
#include "format/ring_messages.h"

/* The kernel zeroes this in a child, so that no kind of fork goes unnoticed. */
struct session_image {
	atomic_uint guest; /* 0 until the hello is sent */
	atomic_bool is_greeting, has_greeted;
	atomic_uint last_ring;
	int pid;
	int64_t clock_offset_ns;
	bool has_paused; /* the recording, by its last request */
	/* The recorder tells rings apart by the low bits of their numbers. These are in use. */
	atomic_ullong taken_rings[(1 << (32 - MESSAGE_SLOT_BITS)) / 64];
};

struct session {
	struct ring_area *area; /* NULL unless attached; then it stays mapped for good */
	struct session_image *image;
	int first_pid; /* the process that attached; its forks inherit the rest */
	atomic_bool runs_python;
	char name[32]; /* what RING_VARIABLE held */
};

extern struct session session;

/* Attaches on the first call. Returns whether the recorder reads. Not for signal handlers. */
bool session_start(void);

static inline bool session_is_open(void)
{
	return session.area && ring_is_open(session.area);
}

static inline bool session_samples(void)
{
	return session_is_open() && session.area->control.sample_period_ns;
}

/* Not 0 if this process's threads sample themselves, even if other processes' do not. */
static inline int64_t session_own_period_ns(void)
{
	if (!session_is_open())
		return 0;
	const struct ring_control *control = &session.area->control;
	if (control->sample_period_ns)
		return control->sample_period_ns;
	return atomic_load(&session.runs_python) ? control->python_period_ns : 0;
}

/* This image's number, after greeting the recorder if a fork has not yet. 0 on failure. */
uint32_t session_guest(void);

/* Makes the next session_guest() start a new image. For a process's only running thread. */
void session_forget_image(void);

/* False in the child of a `vfork`, which shares this memory but must leave it alone. */
bool session_owns_memory(void);

/* The host clock, read in a way that is safe in a signal handler. */
int64_t session_now_ns(void);

/* The rest use rings of their own, and so are safe in a signal handler and after `vfork`. */
void session_send_command(char *const *arguments);
void session_send_ending(void);
void session_send_switch(bool is_paused);
void session_leave_pause(void); /* at exit */
void session_send_note(int kind, const char *subject, const char *reason, const char *remedy);

/* Reports that this process or its child runs a program that will not report itself. */
void session_send_absent(int pid, const char *path, char *const *arguments);
