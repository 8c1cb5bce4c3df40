#include "agent/python/weave.h"

static bool holds(const struct native_frames *native, size_t i, uint64_t address)
{
	return i + 1 < native->count && address >= native->sps[i] && address < native->sps[i + 1];
}

/* The end of the frames from `first` that one native frame runs. */
static size_t end_of_group(const struct python_frames *python, size_t first)
{
	while (first < python->count && !python->items[first++].anchor)
		;
	return first;
}

/*
 * The interpreter's frames on both sides of Python frames are how it calls and runs them, and are
 * left out. Those between native callers, such as an allocation for an extension, stay.
 */
size_t python_weave(const struct native_frames *native, const struct python_frames *python,
		    enum python_mode mode, uint64_t *words_out)
{
	size_t count = 0, settled = 0; /* words after `settled` are the interpreter's */
	size_t next = 0, end = end_of_group(python, 0);
	bool hides = mode == PYTHON_ON && python->interpreter->is_alone, is_hiding = false;
	for (size_t i = 0; i < native->count; i++) {
		uint64_t pc = native->pcs[i];
		bool is_root = native->is_complete && i + 1 == native->count;
		bool runs_python = next < end && holds(native, i, python->items[end - 1].anchor);
		if (runs_python || (is_root && next < end)) {
			count = settled;
			for (end = is_root ? python->count : end; next < end; next++)
				words_out[count++] = python->items[next].word;
			settled = count;
			end = end_of_group(python, next);
			is_hiding = true;
		}
		if (runs_python && mode == PYTHON_ON)
			continue;
		if (is_root || !hides || !native->is_interpreter(native->context, pc)) {
			words_out[count++] = pc;
			settled = count;
			is_hiding = false;
		} else if (!is_hiding) {
			words_out[count++] = pc;
		}
	}
	for (count = next < python->count ? settled : count; next < python->count; next++)
		words_out[count++] = python->items[next].word;
	return count;
}
