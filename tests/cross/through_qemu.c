/*
 * Preloaded into a recorder that runs in QEMU, so that it can start AArch64 programs on a kernel
 * that knows nothing of them. It starts another QEMU instead, which finds its settings in the
 * environment, and which takes one instruction at a time, so that a sample can land on any.
 */
#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

enum { MAX_WORDS = 1024 };

int execvpe(const char *path, char *const arguments[], char *const environment[])
{
	char *words[MAX_WORDS] = { "qemu-aarch64" },
	     *variables[MAX_WORDS] = { "QEMU_SINGLESTEP=1", "QEMU_ONE_INSN_PER_TB=1" };
	size_t count = 1, kept = 2;
	for (; *environment && kept < MAX_WORDS - 1; environment++) {
		/* These libraries are for the program, and not for QEMU itself. */
		if (strncmp(*environment, "LD_PRELOAD=", strlen("LD_PRELOAD=")) == 0) {
			words[1] = "-E";
			words[2] = *environment;
			count = 3;
		} else {
			variables[kept++] = *environment;
		}
	}
	words[count++] = (char *)path;
	while (*++arguments && count < MAX_WORDS - 1)
		words[count++] = *arguments;
	__typeof__(execvpe) *real = dlsym(RTLD_NEXT, "execvpe");
	return real(words[0], words, variables);
}
