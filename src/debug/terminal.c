#include "debug/terminal.h"

#include <signal.h>
#include <unistd.h>

void terminal_set_foreground(int fd, int group)
{
	sigset_t stopping, before;
	sigemptyset(&stopping);
	sigaddset(&stopping, SIGTTOU);
	pthread_sigmask(SIG_BLOCK, &stopping, &before);
	tcsetpgrp(fd, group);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void terminal_init(struct terminal *terminal, int fd)
{
	*terminal = (struct terminal){ .is_usable = tcgetpgrp(fd) == getpgrp(), .fd = fd };
}

void terminal_lend(struct terminal *terminal, int pid)
{
	if (!terminal->is_usable || terminal->is_lent)
		return;
	tcgetattr(terminal->fd, &terminal->our_modes);
	terminal->is_lent = true;
	if (!pid)
		return;
	if (terminal->has_programs_modes)
		tcsetattr(terminal->fd, TCSANOW, &terminal->programs_modes);
	terminal_set_foreground(terminal->fd, getpgid(pid));
}

void terminal_take_back(struct terminal *terminal)
{
	if (!terminal->is_lent)
		return;
	terminal_set_foreground(terminal->fd, getpgrp());
	terminal->has_programs_modes = tcgetattr(terminal->fd, &terminal->programs_modes) == 0;
	tcsetattr(terminal->fd, TCSANOW, &terminal->our_modes);
	terminal->is_lent = false;
}
