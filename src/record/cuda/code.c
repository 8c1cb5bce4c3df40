#include "record/cuda/code.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/io.h"
#include "base/mem.h"
#include "format/cuda_kernel_messages.h"

struct body_key {
	uint64_t checksum;
	char symbol[CUDA_MAX_SYMBOL_BYTES];
};

/* Returns the bytes in use. */
static size_t make_key(uint64_t checksum, const char *symbol, struct body_key *key_out)
{
	size_t length = strnlen(symbol, sizeof(key_out->symbol));
	key_out->checksum = checksum;
	memcpy(key_out->symbol, symbol, length);
	return sizeof(checksum) + length;
}

static struct err *open_spool(struct code *code)
{
	const char *folder = getenv("TMPDIR");
	AUTO(mem_release)
	char *path = mem_printf("%s/warpline-XXXXXX", folder && *folder ? folder : "/tmp");
	if (!path)
		return err_no_memory();
	AUTO(fd_release) int fd = mkostemp(path, O_CLOEXEC);
	if (fd < 0)
		return err_os(errno, "cannot create %s", path);
	unlink(path);
	int high_fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	code->spool_fd = MAX(high_fd, 0);
	return high_fd < 0 ? err_os(errno, "cannot keep %s open", path) : NULL;
}

static struct err *add_cubin(struct code *code, const struct cuda_code *piece)
{
	if (code->spool_bytes + piece->size_bytes > CODE_MAX_SPOOL_BYTES)
		return err_new(ERR_UNSUPPORTED, "a process loaded more than 2 GiB of device code");
	if (!code->spool_fd)
		TRY(open_spool(code));
	TRY(vec_push(&code->cubins,
		     (struct code_cubin){ piece->cubin, code->spool_bytes, piece->size_bytes, 0 }));
	/* ELF headers are read in place. */
	code->spool_bytes += (piece->size_bytes + 63) / 64 * 64;
	return map_put(&code->cubin_numbers, piece->cubin, code->cubins.count);
}

struct err *code_add_piece(struct code *code, struct cursor payload)
{
	struct cuda_code piece;
	cursor_read(&payload, sizeof(piece), &piece);
	size_t size_bytes = cursor_left(&payload);
	if (!size_bytes || piece.size_bytes > CUDA_MAX_CUBIN_BYTES)
		return err_new(ERR_MALFORMED, "a piece of a cubin is empty or too large");
	if (!map_get(&code->cubin_numbers, piece.cubin))
		TRY(add_cubin(code, &piece));
	struct code_cubin *cubin =
		&code->cubins.items[map_get(&code->cubin_numbers, piece.cubin) - 1];
	/* The same cubin comes again for each context that loads it. */
	if (piece.file_offset != cubin->received_bytes ||
	    size_bytes > cubin->size_bytes - cubin->received_bytes)
		return NULL;
	lseek(code->spool_fd, (off_t)(cubin->spool_offset + cubin->received_bytes), SEEK_SET);
	TRY(err_wrap(io_write(code->spool_fd, payload.at, size_bytes),
		     "cannot keep device code in TMPDIR"));
	cubin->received_bytes += size_bytes;
	return NULL;
}

struct err *code_add_costs(struct code *code, struct cursor payload)
{
	struct cuda_costs head;
	cursor_read(&payload, sizeof(head), &head);
	struct cursor costs =
		cursor_slice(&payload, MIN(head.count, UINT32_MAX) * sizeof(struct cuda_cost));
	const char *symbol = cursor_text(&payload);
	if (!*symbol)
		return err_new(ERR_MALFORMED, "costs name no function");
	struct body_key key;
	uint32_t number = 0;
	TRY(vec_reserve(&code->bodies, code->bodies.count + 1));
	TRY(pool_intern(&code->body_keys, &key, make_key(head.cubin, symbol, &key), &number));
	TRY(vec_resize(&code->bodies, pool_count(&code->body_keys)));
	struct code_body *body = &code->bodies.items[number - 1];
	for (struct cuda_cost cost; cursor_read(&costs, sizeof(cost), &cost);) {
		TRY(map_add(&body->costs, map_key_pair(cost.offset, cost.metric), cost.value));
		body->weight += cost.value;
	}
	return NULL;
}

struct code_body *code_find_body(const struct code *code, uint64_t checksum, const char *symbol)
{
	struct body_key key;
	uint32_t number = pool_find(&code->body_keys, &key, make_key(checksum, symbol, &key));
	return number ? &code->bodies.items[number - 1] : NULL;
}

void code_deinit(struct code *code)
{
	if (code->spool_fd)
		close(code->spool_fd);
	process_drop(code->process);
	names_deinit(&code->names);
	vec_deinit(&code->cubins);
	map_deinit(&code->cubin_numbers);
	pool_deinit(&code->body_keys);
	VEC_FOR(body, &code->bodies)
		map_deinit(&body->costs);
	vec_deinit(&code->bodies);
	map_deinit(&code->kernel_ns);
}
