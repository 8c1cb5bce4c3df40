/*
 * What a measured program may put in its rings, through every runtime of the recorder. An input is
 * a series of messages, each a type (u16), a thread (u8), a size (u8) and a payload. Whatever they
 * say, the recording must open.
 */
#include <fcntl.h>
#include <stdlib.h>

#include "base/io.h"
#include "fuzz/fuzz.h"
#include "model/model.h"
#include "record/guest/guest.h"
#include "record/openmp/splicer.h"
#include "record/waits/waits.h"

enum { NO_SUCH_PID = (1 << 22) + 1, TYPES_A_RUNTIME = 16, END_OF_ROUND = 0xffff };

static void settle(struct run *run, struct guest *guest)
{
	guest_settle(guest, run_now_ns(run));
	splicer_settle(run->splicer, run_now_ns(run));
	waits_settle(run->waits, run_now_ns(run));
	writer_end_segment_soon(run->writer);
	writer_flush(run->writer);
}

static void deliver(struct run *run, struct cursor input)
{
	struct process *process = run_exec(run, NO_SUCH_PID, "guest", run->start_ns);
	struct guest *guest = guest_new(run, process);
	for (int rounds = 0; cursor_left(&input) >= 4;) {
		uint32_t type = cursor_u16(&input), thread = cursor_u8(&input) % 4;
		size_t size_bytes = cursor_u8(&input);
		struct cursor payload = cursor_slice(&input, MIN(size_bytes, cursor_left(&input)));
		struct ring_source source = { 1, 1 + thread, (int)(NO_SUCH_PID + thread) };
		if (type != END_OF_ROUND)
			guest_deliver(guest, source, type, payload);
		else if (rounds++ < 4)
			settle(run, guest);
	}
	guest_free(guest, run_now_ns(run));
	run_exit(run, process, run_now_ns(run));
}

static void run(struct cursor input)
{
	const char *path = fuzz_file(cursor_over("", 0));
	struct sink *sink = NULL;
	struct run state;
	fuzz_need(sink_open(io_open(path, O_WRONLY), path, &sink));
	fuzz_need(run_init(&state, sink, &(struct symbolizer_options){ .without_source = true }));
	fuzz_need(waits_new(&state, &(struct waits_options){ .samples_heap = true }, &state.waits));
	state.start_ns = 1;
	deliver(&state, input);
	run_deinit(&state);
	fuzz_need(sink_close(sink));
	if (fuzz_command((const char *[]){ "report", path, NULL }) != 0)
		abort();
}

/* The file only seeds the choice: each type once, filled with small numbers of 32 and 64 bits. */
static void prepare(struct cursor file, struct bytes *input)
{
	uint64_t seed = cursor_left(&file);
	for (int base = 0; base < MESSAGE_BASE_EMULATOR; base += MESSAGE_RANGE) {
		for (int type = base; type < base + TYPES_A_RUNTIME; type++) {
			uint8_t words = 2 + hash_u64(++seed) % 18;
			fuzz_need(vec_append(input, &(uint16_t){ type }, 2));
			fuzz_need(vec_append(input, ((uint8_t[]){ seed % 2, 8 * words }), 2));
			for (uint64_t i = 0; i < words; i++) {
				uint64_t word = hash_u64(++seed) % 3 ? 1 + i / 2 : 0;
				fuzz_need(vec_append(input, &word, sizeof(word)));
			}
		}
		fuzz_need(vec_append(input, &(uint32_t){ END_OF_ROUND }, sizeof(uint32_t)));
	}
}

FUZZ_TARGET(messages, .run = run, .prepare = prepare, .seeds = "tests/fixtures/fuzz/*.*");
