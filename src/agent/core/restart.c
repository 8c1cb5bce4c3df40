#include "agent/core/restart.h"

#include <sys/utsname.h>

#include "agent/core/system.h"

#ifdef __x86_64__

/* Those that have done nothing when they fail with EINTR. */
static bool can_repeat(uint32_t number)
{
	static const uint16_t calls[] = {
		SYS_poll,	SYS_ppoll,	   SYS_select,	  SYS_pselect6,
		SYS_epoll_wait, SYS_epoll_pwait,   SYS_nanosleep, SYS_clock_nanosleep,
		SYS_pause,	SYS_rt_sigsuspend, SYS_futex,	  SYS_rt_sigtimedwait,
		SYS_semop,	SYS_semtimedop,	   SYS_msgrcv,	  SYS_msgsnd,
		SYS_read,	SYS_write,	   SYS_recvfrom,  SYS_recvmsg,
		SYS_sendto,	SYS_sendmsg,	   SYS_accept,	  SYS_accept4,
	};
	for (size_t i = 0; i < COUNT_OF(calls); i++)
		if (calls[i] == number)
			return true;
	return false;
}

static unsigned take_number(const char **text)
{
	unsigned number = 0;
	for (; **text >= '0' && **text <= '9'; ++*text)
		number = number * 10 + (**text - '0');
	*text += **text == '.';
	return number;
}

/* Nothing but the version tells. */
static bool timers_fire_inside_calls(void)
{
	struct utsname system = { 0 };
	syscall(SYS_uname, &system);
	const char *release = system.release;
	unsigned major = take_number(&release), minor = take_number(&release);
	return major < 5 || (major == 5 && minor < 10);
}

void restart_interrupted_call(ucontext_t *context)
{
	greg_t *registers = context->uc_mcontext.gregs;
	/* The `syscall` instruction leaves its return address in rcx. */
	if (registers[REG_RAX] != -EINTR || registers[REG_RCX] != registers[REG_RIP])
		return;
	/* A tick during the return from a handler of the program's looks just the same. */
	if (!timers_fire_inside_calls())
		return;
	/* If a signal of the program's is waiting too, the program expects the EINTR. */
	uint64_t pending = 0;
	syscall(SYS_rt_sigpending, &pending, sizeof(pending));
	if (pending & ~context->uc_sigmask.__val[0])
		return;

	/* The kernel does not hand on the call's number, but libc loads it just before. */
	struct __attribute__((packed)) {
		uint8_t move;
		uint32_t number;
		uint16_t call;
	} code;
	if (!system_read(registers[REG_RIP] - sizeof(code), sizeof(code), &code) ||
	    code.move != 0xb8 || code.call != 0x050f || !can_repeat(code.number))
		return;
	registers[REG_RIP] -= sizeof(code);
}

#else

/* Here the result has overwritten the call's first argument. */
void restart_interrupted_call(ucontext_t *context)
{
	(void)context;
}

#endif
