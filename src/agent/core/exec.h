/*
 * Intercepts every way in which libc starts a program, to keep the agent's variables in its
 * environment, or out of it where a loader would complain.
 */
#pragma once

/* Looks up what the intercepted functions hide. Call it outside any signal handler. */
void exec_init(void);
