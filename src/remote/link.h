/*
 * The two directions of one ssh session, between this Warpline and its copy on the other host.
 * First it carries lines to and from a shell, then frames: a kind, a 32-bit size and the bytes.
 * Nothing here blocks but link_wait().
 */
#pragma once

#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "base/vec.h"

/* The far end's first line. The number changes with the meaning of any frame. */
#define LINK_GREETING "warpline: serving 1"

enum {
	LINK_PIECE_BYTES = 1 << 16,  /* of a stream or a file, in one frame */
	LINK_WINDOW_BYTES = 1 << 20, /* of input that the command has not taken yet */
	LINK_MAX_BYTES = 1 << 24,    /* of any frame or line */
};

/* "Words" are texts, each with its terminating zero. */
enum frame_kind {
	FRAME_BEAT,
	/* Outwards. */
	FRAME_ENTER,  /* words: the seconds of patience, then folders to try; answered with words */
	FRAME_RUN,    /* struct frame_run, then words: $TERM and Warpline's arguments */
	FRAME_INPUT,  /* empty at the end */
	FRAME_SIGNAL, /* an int32_t, negative for the whole process group */
	FRAME_RESIZE, /* struct winsize */
	FRAME_CLOSE,  /* an int32_t: the stream that nobody reads any more */
	FRAME_SLEEP,  /* no beats until the next frame */
	FRAME_LIST,   /* a word; answered with words, as remote_list() has them */
	FRAME_FETCH,  /* a word; answered with pieces of FRAME_OUTPUT, then FRAME_DONE */
	FRAME_REMOVE, /* a word */
	/* Back. */
	FRAME_OUTPUT,
	FRAME_ERRORS,
	FRAME_TAKEN,  /* an int32_t: bytes of input */
	FRAME_DONE,   /* the answer; after FRAME_RUN an int32_t, as waitpid gives it */
	FRAME_FAILED, /* a message */
	FRAME_ABSENT, /* a message: the file is not there */
};

struct frame_run {
	uint32_t terminals; /* a bit for each standard stream that is to be one */
	struct winsize size;
	struct termios modes;
};

struct frame {
	enum frame_kind kind;
	const char *bytes; /* good until the next link_wait() */
	size_t size_bytes;
};

struct link {
	int in_fd, out_fd;
	int64_t patience_ns; /* silence that counts as a lost connection; 0 for none */
	bool beats;	     /* it carries frames, and so may send them unasked */
	bool is_ended;

	struct bytes in, out;
	size_t in_start, out_start;
	int64_t heard_ns, sent_ns;
};

/* Makes the descriptors non-blocking. They stay the caller's. */
void link_init(struct link *link, int in_fd, int out_fd);
void link_deinit(struct link *link);

MUST_USE struct err *link_send_raw(struct link *link, const void *bytes, size_t size_bytes);
MUST_USE struct err *link_send(struct link *link, enum frame_kind kind, const void *bytes,
			       size_t size_bytes);
MUST_USE struct err *link_send_number(struct link *link, enum frame_kind kind, int32_t number);

/* Whether so much waits to be sent that no more should be made. */
bool link_is_full(const struct link *link);

/*
 * Moves bytes both ways until anything happens, also on `others`, of which there are at most 6.
 * Fails once the other end is gone or silent. Unless it `listens`, it reads nothing and is patient.
 */
MUST_USE struct err *link_wait(struct link *link, bool listens, struct pollfd *others,
			       size_t count);

/* These take what link_wait() has read; false or NULL if it is not whole yet. Beats are skipped. */
bool link_next(struct link *link, struct frame *frame_out);
const char *link_next_line(struct link *link);

/* Takes one word off the front of a frame; NULL at the end. */
const char *frame_word(struct frame *frame);
int32_t frame_number(const struct frame *frame);

MUST_USE struct err *frame_add_word(struct bytes *frame, const char *word);
