#include "debug/signals.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/macros.h"

int debug_signal_number(const char *name)
{
#define NAMED(rest) [SIG##rest] = #rest
	static const char *const names[] = { NAMED(HUP),  NAMED(INT),	 NAMED(QUIT), NAMED(ILL),
					     NAMED(TRAP), NAMED(ABRT),	 NAMED(BUS),  NAMED(FPE),
					     NAMED(KILL), NAMED(USR1),	 NAMED(SEGV), NAMED(USR2),
					     NAMED(PIPE), NAMED(ALRM),	 NAMED(TERM), NAMED(STKFLT),
					     NAMED(CHLD), NAMED(CONT),	 NAMED(STOP), NAMED(TSTP),
					     NAMED(TTIN), NAMED(TTOU),	 NAMED(URG),  NAMED(XCPU),
					     NAMED(XFSZ), NAMED(VTALRM), NAMED(PROF), NAMED(WINCH),
					     NAMED(IO),	  NAMED(PWR),	 NAMED(SYS) };
	if (!name || strncmp(name, "SIG", strlen("SIG")) != 0)
		return 0;
	name += strlen("SIG");
	for (size_t i = 1; i < COUNT_OF(names); i++)
		if (strcmp(name, names[i]) == 0)
			return (int)i;
	/* A real-time signal is "SIG35". */
	return (int)strtol(name, NULL, 10);
}
