#include "agent/waits/wrap.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
extern struct hidden_function __start_warpline_hidden[] __attribute__((visibility("hidden")));
extern struct hidden_function __stop_warpline_hidden[] __attribute__((visibility("hidden")));
/* NOLINTEND(bugprone-reserved-identifier) */

static long missing(void)
{
	errno = ENOSYS;
	return -1;
}

void *wrap_find_in_libc(const char *name, const char *version)
{
	void *address = dlvsym(RTLD_NEXT, name, version);
	if (!address)
		dlerror(); /* the program must not find this failure there */
	return address;
}

/*
 * Before glibc 2.36, dlsym() gives the oldest version, and the oldest condition variables have
 * another layout. All their functions are wrapped, so callers of either version get the new ones.
 */
static void *newest_version(const char *name, void *address)
{
#ifdef __x86_64__
	static const char prefix[] = "pthread_cond_";
	for (size_t i = 0; prefix[i]; i++)
		if (name[i] != prefix[i])
			return address;
	if (address == wrap_find_in_libc(name, OLDEST_GLIBC))
		return wrap_find_in_libc(name, "GLIBC_2.3.2");
#else
	(void)name;
#endif
	return address;
}

void *wrap_find(struct hidden_function *function)
{
	KEEP_ERRNO;
	void *address = dlsym(RTLD_NEXT, function->name);
	if (!address)
		dlerror();
	address = address ? newest_version(function->name, address) : (void *)missing;
	atomic_store_explicit(&function->address, address, memory_order_relaxed);
	return address;
}

void wrap_find_all(void)
{
	for (struct hidden_function *function = __start_warpline_hidden;
	     function < __stop_warpline_hidden; function++)
		wrap_address(function);
}
