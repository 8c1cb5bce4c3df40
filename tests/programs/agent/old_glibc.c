/* Preloaded, it hides _dl_find_object, which glibc has only had since 2.35. */
#include "burn.h"

#include <dlfcn.h>

#ifdef __x86_64__
#define FIRST_VERSION "GLIBC_2.2.5"
#else
#define FIRST_VERSION "GLIBC_2.17"
#endif

/* The tail call lets RTLD_NEXT go by the real caller. */
void *dlsym(void *handle, const char *name)
{
	void *(*real)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", FIRST_VERSION);
	return real(handle, strcmp(name, "_dl_find_object") == 0 ? "no such function" : name);
}
