/* Spends its time in library.c, or with an argument, in the vDSO or in libc's allocator. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

unsigned long library_spin(unsigned long rounds);

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	while (clock() < CLOCKS_PER_SEC / 5) {
		for (int i = 0; !strcmp(mode, "vdso") && i < 20000; i++) {
			struct timespec now;
			clock_gettime(CLOCK_MONOTONIC, &now);
		}
		for (int i = 0; !strcmp(mode, "malloc") && i < 20000; i++) {
			void *volatile block = malloc(2000 + i % 64);
			free(block);
		}
		if (!mode[0])
			library_spin(200000);
	}
	return 0;
}
