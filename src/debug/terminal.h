/* Lending the terminal to a program while it runs, so that it can read, and gets Ctrl-C. */
#pragma once

#include <termios.h>

#include "base/macros.h"

/* A zeroed one does nothing. */
struct terminal {
	bool is_usable, is_lent, has_programs_modes;
	int fd;
	struct termios our_modes, programs_modes;
};

/* Usable only if `fd` is a terminal that has us in its foreground. */
void terminal_init(struct terminal *terminal, int fd);

/* With a `pid` of 0, to a program that is about to start and take it. */
void terminal_lend(struct terminal *terminal, int pid);
void terminal_take_back(struct terminal *terminal);

/* tcsetpgrp() that also works from the background. */
void terminal_set_foreground(int fd, int group);
