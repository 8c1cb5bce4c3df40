/* The program's side of ITT, as far as the tests need it: it loads the collector and calls it. */
#pragma once

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

struct itt_id {
	unsigned long long words[3];
};

static struct {
	void (*pause)(void), (*resume)(void);
	void *(*domain_create)(const char *), *(*string_handle_create)(const char *);
	void (*task_begin)(void *, struct itt_id, struct itt_id, void *), (*task_end)(void *);
	void (*task_begin_overlapped)(void *, struct itt_id, struct itt_id, void *);
	void (*task_end_overlapped)(void *, struct itt_id);
	void (*unheard_of)(void);
} itt;

static void itt_load(void)
{
#define ITT(name)                                                                                  \
	{                                                                                          \
		"__itt_" #name, &itt.name, NULL, NULL, 1                                           \
	}
	struct {
		const char *name;
		void *pointer, *first_call, *absent;
		int group;
	} functions[] = { ITT(pause),
			  ITT(resume),
			  ITT(domain_create),
			  ITT(string_handle_create),
			  ITT(task_begin),
			  ITT(task_end),
			  ITT(task_begin_overlapped),
			  ITT(task_end_overlapped),
			  ITT(unheard_of),
			  { 0 } };
	struct {
		long head[7];
		pthread_mutex_t mutex;
		void *others[3], *functions;
	} global = { .functions = functions };
	itt.unheard_of = abort;
	void *collector = dlopen(getenv("INTEL_LIBITTNOTIFY64"), RTLD_LAZY);
	((void (*)(void *, int))dlsym(collector, "__itt_api_init"))(&global, -1);
	if (itt.unheard_of)
		itt.unheard_of();
}
