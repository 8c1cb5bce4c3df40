/*
 * Turns an activity record into a message. A record's layout follows the loaded library, not the
 * headers. From 12.0 to 13.x each new layout only appended fields, so the oldest reads them all.
 */
#pragma once

#include "agent/cuda/session.h"

/* Ignores kinds that it does not know. Thread-safe; may wait for room. */
void records_send(const CUpti_Activity *record);
