/* Finds the process's CPython, and knows where its version keeps what. */
#pragma once

#include <stdatomic.h>

#include "base/macros.h"

/* Offsets in CPython's private structs. They do not change within a minor version. */
struct python_layout {
	uint8_t minor;
	/* Before 3.13 the thread points to a record on the C stack, and that to the frame. */
	uint8_t thread_record, record_previous;
	uint8_t current_frame;
	uint8_t frame_code, frame_previous, frame_instruction, frame_owner;
	uint8_t frame_is_entry; /* 3.11; later, a frame on the C stack marks each entry */
	uint8_t code_first_line, code_file, code_name, code_lines, code_first_traceable;
	uint8_t code_version; /* 0 in 3.11 */
	uint8_t code_instructions;
	uint8_t ascii_text, wide_text;
};

/* The same in all of them. */
enum { PYTHON_TYPE = 8, PYTHON_SIZE = 16, PYTHON_TEXT_STATE = 32, PYTHON_BYTES_DATA = 32 };

struct interpreter {
	const struct python_layout *layout;
	/* Both only read a variable. Check first that the library is still the one loaded. */
	void *(*own_thread_state)(void);
	int (*is_finalizing)(void);
	uint64_t code_type;
	uint64_t header_address, fingerprint; /* as in `struct loaded_code` */
	bool is_alone; /* its file holds no code of a program that embeds it */
};

/* NULL until one of a known version is found. Its store publishes the struct, which stays. */
extern const struct interpreter *_Atomic interpreter_current;

/* Looks among the libraries that the program started with. One loaded later is found by itself. */
void interpreter_search(void);
