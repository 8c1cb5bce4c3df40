/* The OTF2 importer. An input takes the place of an archive's definitions, or of a rank's events.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "fuzz/fuzz.h"

#define ARCHIVE "tests/fixtures/import/eztrace/"
#define NAME "eztrace_log"

static const char *const files[] = { NAME ".def", NAME "/0.evt", NAME "/1073741823.evt",
				     NAME ".otf2" };

/* With buffers of the least size, the library starts far sooner. */
static void write_anchor(const char *original, const char *path)
{
	enum { SIZES_OFFSET = 12, LEAST_BYTES = 256 << 10 };
	const uint64_t sizes[] = { LEAST_BYTES, LEAST_BYTES };
	AUTO(vec_deinit) struct bytes anchor = { 0 };
	fuzz_need(io_load(original, LEAST_BYTES, &anchor));
	memcpy(anchor.items + SIZES_OFFSET, sizes, sizeof(sizes));
	AUTO(fd_release) int fd = io_open(path, O_WRONLY | O_CREAT);
	fuzz_need(io_write(fd, anchor.items, anchor.count));
}

static void run(struct cursor input)
{
	char folder[] = "/tmp/warpline-fuzz-XXXXXX", paths[COUNT_OF(files)][PATH_MAX],
	     inner[PATH_MAX];
	if (!mkdtemp(folder))
		fuzz_need(err_os(errno, "cannot make a folder"));
	snprintf(inner, sizeof(inner), "%s/" NAME, folder);
	mkdir(inner, 0700);
	size_t replaced = !memmem(input.at, cursor_left(&input), "MPI_", 4);
	for (size_t i = 0; i < COUNT_OF(files); i++) {
		char original[PATH_MAX];
		snprintf(original, sizeof(original), SOURCE_DIR "/" ARCHIVE "%s", files[i]);
		snprintf(paths[i], PATH_MAX, "%s/%s", folder, files[i]);
		if (strstr(files[i], ".otf2"))
			write_anchor(original, paths[i]);
		else if (symlink(i == replaced ? fuzz_file(input) : original, paths[i]) < 0)
			fuzz_need(err_os(errno, "cannot make a link"));
	}
	fuzz_command((const char *[]){ "report", folder, NULL });
	for (size_t i = 0; i < COUNT_OF(files); i++)
		unlink(paths[i]);
	rmdir(inner);
	rmdir(folder);
}

FUZZ_TARGET(otf2, .run = run, .seeds = ARCHIVE NAME "{.def,/0.evt}");
