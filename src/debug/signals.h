/* Signals, by the names that gdb gives them. */
#pragma once

/* 0 for NULL, and for a name that is not known. */
int debug_signal_number(const char *name);
