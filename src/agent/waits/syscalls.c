/* What programs ask of the kernel by number: futexes, closing, and seccomp filters. */
#include <linux/futex.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>

#include "agent/waits/files.h"
#include "agent/waits/wrap.h"

HIDDEN(long, syscall, long number, long a, long b, long c, long d, long e, long f);

/* What the word stands for is unknown here, but by custom a mutex with waiters holds 2. */
static inline long call_futex(long word, long operation, long value, long d, long e, long f)
{
	int command = (int)operation & FUTEX_CMD_MASK;
	bool waits = command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET;
	if (!waits && command != FUTEX_WAKE && command != FUTEX_WAKE_BITSET)
		return REAL(syscall)(SYS_futex, word, operation, value, d, e, f);
	struct wait wait = { "futex", WAIT_CONDITION,
			     wait_object((void *)word, !(operation & FUTEX_PRIVATE_FLAG)),
			     .flags = (int)value == 2 ? WAIT_HAS_HOLDER : 0 };
	struct message_wake wake = { .object = wait.object.number, .kind = wait.object.kind };
	if (waits)
		wait_begin(&wait);
	else if (tracker_get())
		wake.time_ns = tracker_now_ns();
	long result = REAL(syscall)(SYS_futex, word, operation, value, d, e, f);
	if (!waits && result > 0)
		wait_woke(wake);
	else if (waits && result < 0 && errno == EAGAIN)
		wait_cancel(&wait);
	else if (waits)
		wait_end_timed(&wait, result < 0 && errno == ETIMEDOUT);
	return result;
}

/* Rust, libstdc++ and Abseil wait through this, and libuv closes. So does the agent itself. */
EXPORT long wrapped_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	enum { CLOSE_RANGE = 436 };
	if (number == SYS_futex)
		return call_futex(a, b, c, d, e, f);
	if (number == SYS_close || number == SYS_dup3)
		files_forget((int)(number == SYS_close ? a : b));
	else if (number == CLOSE_RANGE)
		files_forget_range(a, b);
	else if (number == SYS_seccomp &&
		 (a == SECCOMP_SET_MODE_STRICT ? !b : a == SECCOMP_SET_MODE_FILTER && c))
		tracker_stop_all(); /* libraries probe for the call with other arguments */
	else if (number == SYS_prctl && a == PR_SET_SECCOMP)
		tracker_stop_all();
	long result = REAL(syscall)(number, a, b, c, d, e, f);
	__asm__ volatile(
		""); /* a tail call would write `f` to the stack of a caller that gave none */
	return result;
}

WRAP(int, prctl, int option, long a, long b, long c, long d)
{
	if (option == PR_SET_SECCOMP && (a == SECCOMP_MODE_STRICT || b))
		tracker_stop_all();
	return REAL(prctl)(option, a, b, c, d);
}
