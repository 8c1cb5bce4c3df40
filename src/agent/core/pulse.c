#include "agent/core/pulse.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "agent/core/system.h"
#include "format/ring_pulse.h"

void *pulse_start(int signal, int64_t period_ns)
{
	int fd = ring_pulse_open(period_ns);
	if (fd < 0)
		return NULL;
	const struct f_owner_ex owner = { F_OWNER_TID, system_tid() };
	long page = syscall(SYS_mmap, NULL, getpagesize(), PROT_READ, MAP_SHARED, fd, 0);
	if (page != -1 &&
	    (syscall(SYS_fcntl, fd, F_SETOWN_EX, &owner) ||
	     syscall(SYS_fcntl, fd, F_SETSIG, signal) || syscall(SYS_fcntl, fd, F_SETFL, O_ASYNC) ||
	     syscall(SYS_ioctl, fd, PERF_EVENT_IOC_ENABLE, 0))) {
		pulse_stop((void *)page);
		page = -1;
	}
	syscall(SYS_close, fd);
	return page == -1 ? NULL : (void *)page;
}

void pulse_stop(void *page)
{
	system_unmap(page, getpagesize());
}

bool pulse_announce_takeover(void)
{
	long address = syscall(SYS_mmap, NULL, RING_TAKEOVER_BYTES, PROT_READ | PROT_EXEC,
			       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (address != -1)
		system_unmap((void *)address, RING_TAKEOVER_BYTES);
	return address != -1;
}
