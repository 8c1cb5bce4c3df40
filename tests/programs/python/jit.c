/* Generates code as a JIT compiler does, and names it in a perf map: early, anew and at exit. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* push %rbp; mov %rsp, %rbp; 1: dec %rdi; jnz 1b; pop %rbp; ret */
static const uint8_t loop[] = { 0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3 };

static void run(uint8_t *code)
{
	memcpy(code, loop, sizeof(loop));
	for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 10;)
		((void (*)(long))code)(1000000);
	usleep(100000); /* the file has no times, so the recorder must see the samples first */
}

static void name(const uint8_t *code, const char *text)
{
	char path[64];
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	FILE *map = fopen(path, "a");
	fprintf(map, "not an entry\n%lx %zx %s", (uintptr_t)code, sizeof(loop), text);
	fclose(map);
}

int main(void)
{
	uint8_t *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	pid_t child = fork();
	if (!child) {
		run(code + 64);
		name(code + 64, "in child\n");
		return 0;
	}
	waitpid(child, NULL, 0);
	name(code, "JS:*first /a b/größe.js:3:14\r\n");
	run(code);
	name(code, "long Type.second(int, java.lang.String)\n");
	run(code);
	run(code + 64);
	name(code + 64, "at exit");
	printf("%d %d\n", getpid(), child);
	return 0;
}
