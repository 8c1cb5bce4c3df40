/* list_links LOADER FILE: what `ldd -r` does, for a root that has no shell. */
#include <stddef.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	char *environment[] = { "LD_TRACE_LOADED_OBJECTS=1", "LD_WARN=1", "LD_BIND_NOW=1", NULL };
	return argc == 3 ? execve(argv[1], argv + 1, environment) : 2;
}
