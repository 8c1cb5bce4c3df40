/* Gives the variables and functions of PTX modules their addresses, and links the modules. */
#pragma once

#include "emulate/exec/memory.h"
#include "emulate/ptx/ptx.h"

/*
 * The modules see each other's visible names. Without room the error is ERR_NO_MEMORY; call
 * loader_unload() then too.
 */
MUST_USE struct err *loader_load(struct memory *memory, struct ptx_module *const *modules,
				 size_t count);

/* Gives the variables their initial values again. */
void loader_reset(struct memory *memory, const struct ptx_module *module);

/* Frees the module's variables. */
void loader_unload(struct memory *memory, struct ptx_module *module);
