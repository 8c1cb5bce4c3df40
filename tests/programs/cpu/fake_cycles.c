/* Preloaded into the recorder: serves a request for hardware cycles from the task clock. */
#include <dlfcn.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <sys/syscall.h>

long syscall(long number, ...)
{
	long (*real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
	va_list list;
	va_start(list, number);
	long words[6];
	for (int i = 0; i < 6; i++)
		words[i] = va_arg(list, long);
	va_end(list);

	struct perf_event_attr attr;
	if (number == SYS_perf_event_open &&
	    ((struct perf_event_attr *)words[0])->type == PERF_TYPE_HARDWARE) {
		attr = *(struct perf_event_attr *)words[0];
		attr.type = PERF_TYPE_SOFTWARE;
		attr.config = PERF_COUNT_SW_TASK_CLOCK;
		words[0] = (long)&attr;
	}
	return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
