/* The emulator's end of the socket. Once anything fails, the program runs on without a debugger. */
#pragma once

#include "emulate/debug/protocol.h"
#include "emulate/exec/warp.h"

/* False if there is no debugger, or it does not trace this process. */
bool link_open(void);
bool link_is_open(void);

void link_begin(enum probe_type type);
void link_put(const void *bytes, size_t size_bytes);
void link_put_launch(const struct launch *launch);

/* `running` is the path that is in the middle of an instruction, of `warp`; or both are NULL. */
void link_put_paths(const struct worker *worker, const struct warp *warp,
		    const struct path *running);

/* Sends the message, traps as often as told, and gives the orders; zeroes if the link is lost. */
const struct probe_orders *link_ask(void);
