/* embeds LIBPYTHON: loads an interpreter late, runs Python that calls back, and unloads it. */
#include <dlfcn.h>
#include <stdio.h>

#include "../agent/burn.h"

static __attribute__((noinline)) void called_back(void)
{
	burn(60);
	__asm__ volatile("");
}

static __attribute__((noinline)) int host(void *library)
{
	char source[256];
	snprintf(source, sizeof(source),
		 "import ctypes\ndef guest():\n ctypes.CFUNCTYPE(None)(%lu)()\nguest()\n",
		 (unsigned long)called_back);
	((void (*)(void))dlsym(library, "Py_Initialize"))();
	int status = ((int (*)(const char *))dlsym(library, "PyRun_SimpleString"))(source);
	return ((int (*)(void))dlsym(library, "Py_FinalizeEx"))() || status;
}

int main(int argc, char **argv)
{
	void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL) : NULL;
	if (!library || host(library))
		return 1;
	dlclose(library);
	burn(40);
	return 0;
}
