/* What the agent's core tells the tracking of waits. Every function keeps errno. */
#pragma once

#include <pthread.h>
#include <signal.h>

#include "base/macros.h"

/* From the agent's constructor, attached or not. */
void waits_prepare(void);

bool waits_are_tracked(void);

/* Before pthread_create(). Returns the size of the new thread's stack. */
size_t waits_creating_thread(const void *token, const pthread_attr_t *attributes);
void waits_thread_began(const void *token, size_t stack_bytes);
void waits_thread_ended(void);

/* A stack for signals or a coroutine may be a local array, and has no room for a walk. */
void waits_using_stack(const stack_t *stack);

/* Before the program pauses or resumes the recording: sends what belongs to the time until now. */
void waits_switching(void);

void waits_creating_process(void);

/* Before `exit` and `exec`. */
void waits_process_ending(void);

/* Calls libc's system(). */
int waits_run_shell(int (*run)(const char *), const char *command);

/*
 * For the library that samples the heap: sends a MESSAGE_ALLOCATION with the caller's stack, or
 * with no bytes a MESSAGE_FREE. Takes no lock and never allocates.
 */
bool warpline_agent_heap(uint64_t address, int64_t bytes, int64_t calls);
