/* The ranges of message types in the agent's rings: one for the core, and one for each runtime. */
#pragma once

enum {
	MESSAGE_BASE_CORE = 0x000,
	MESSAGE_BASE_CUDA = 0x100,
	MESSAGE_RANGE = 0x100,
};
