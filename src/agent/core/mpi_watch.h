/*
 * Loads the agent's MPI part once the program has loaded an MPI library. Until then no MPI symbol
 * exists that did not before, so programs that test for one, or bring stubs, notice nothing.
 */
#pragma once

/* Call it once, when the session has started. */
void mpi_watch_start(void);
