/* Which engine suits a program. */
#include "debug/engine.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/mem.h"
#include "record/launch.h"
#include "symbols/elf_file.h"
#include "symbols/fatbin_entry.h"

struct program {
	bool uses_cuda, has_kernels, has_debuggable_kernels;
	bool is_static, is_sanitized;
};

static struct err *inspect(const char *path, struct program *program)
{
	AUTO(elf_file_close) struct elf_file file = { 0 };
	TRY(elf_file_open_path(path, &file));
	struct cursor binaries = elf_section_bytes(elf_file_section(&file, ".nv_fatbin"));
	struct cursor names = elf_section_bytes(elf_file_section(&file, ".dynstr"));
	program->is_static = !cursor_left(&names) || !elf_file_section(&file, ".interp");
	program->is_sanitized =
		!program->is_static && (memmem(names.at, cursor_left(&names), "__asan_init", 11) ||
					memmem(names.at, cursor_left(&names), "__tsan_init", 11));
	program->has_kernels = cursor_left(&binaries);
	program->uses_cuda =
		program->has_kernels || memmem(names.at, cursor_left(&names), "libcuda", 7);
	for (struct cursor entries; entries = fatbin_take(&binaries), cursor_left(&entries);) {
		for (struct fatbin_entry entry; cursor_left(&entries);) {
			fatbin_take_entry(&entries, &entry);
			program->has_debuggable_kernels |= entry.flags & FATBIN_FLAG_DEBUG;
		}
	}
	return NULL;
}

bool engine_is_gpu_core(const char *path)
{
	AUTO(elf_file_close) struct elf_file file = { 0 };
	AUTO(err_release) struct err *err = elf_file_open_path(path, &file);
	return !err && file.machine == EM_CUDA;
}

static struct err *inspect_subject(const struct debug_options *options, struct program *program)
{
	AUTO(mem_release) char *path = NULL;
	if (options->core && access(options->core, R_OK))
		return err_os(errno, "cannot read the core file %s", options->core);
	if (!options->arguments || !options->arguments[0]) {
		if (!(path = mem_printf("/proc/%d/exe", options->pid)))
			return err_no_memory();
		err_free(inspect(path, program));
		return NULL;
	}
	TRY(engine_find_program(options, &path));
	AUTO(err_release) struct err *err = inspect(path, program);
	if (err_code(err) != ERR_MALFORMED)
		return TAKE(err);
	return err_new(ERR_MALFORMED,
		       "%s is not an ELF program; for a script, debug its interpreter with the "
		       "script as an argument",
		       path);
}

struct err *engine_find_program(const struct debug_options *options, char **path_out)
{
	const char *name = options->arguments[0];
	bool is_relative = options->folder && *name != '/' && strchr(name, '/');
	AUTO(mem_release)
	char *path = is_relative ? mem_printf("%s/%s", options->folder, name) : mem_strdup(name);
	return path ? launch_find_program(path, path_out) : err_no_memory();
}

static const char *find(struct arena *arena, const char *name)
{
	AUTO(mem_release) char *path = NULL;
	AUTO(err_release) struct err *err = name ? launch_find_program(name, &path) : NULL;
	return path && !err ? arena_strdup(arena, path) : NULL;
}

static const char *find_cuda_gdb(struct arena *arena)
{
	const char *home = getenv("CUDA_HOME") ?: "/usr/local/cuda";
	return find(arena, "cuda-gdb") ?: find(arena, arena_printf(arena, "%s/bin/cuda-gdb", home));
}

struct err *engine_find(const struct debug_options *options, struct arena *arena,
			const char **path_out, const char **remark_out)
{
	struct program program = { 0 };
	const char *path = NULL, *remark = NULL;
	TRY(inspect_subject(options, &program));
	if (options->heap_guard && (program.is_static || program.is_sanitized))
		return err_new(ERR_UNSUPPORTED, "--memory cannot replace this program's malloc: %s",
			       program.is_static ? "link it dynamically"
						 : "its sanitizer needs its own");
	bool has_gpu = access("/dev/nvidiactl", F_OK) == 0 || access("/dev/dxg", F_OK) == 0;
	bool on_gpu = program.uses_cuda && !options->emulates;
	if (on_gpu && program.has_kernels && !program.has_debuggable_kernels)
		remark = "The kernels have no debug information. To stop at their lines and see "
			 "their "
			 "variables, build with nvcc -g -G.\n";
	if (options->gdb) {
		path = strcmp(options->gdb, "cuda-gdb") == 0 ? find_cuda_gdb(arena)
							     : find(arena, options->gdb);
		if (!path)
			return err_new(ERR_NOT_FOUND, "cannot find or run %s, which --gdb names",
				       options->gdb);
	} else if (options->core && engine_is_gpu_core(options->core)) {
		if (!(path = find_cuda_gdb(arena)))
			return err_new(ERR_NOT_FOUND, "a GPU's core file needs cuda-gdb, which "
						      "comes with the CUDA toolkit");
	} else if (on_gpu && !has_gpu)
		remark = options->core ? NULL
				       : "This machine has no NVIDIA GPU. To run and debug the "
					 "kernels on the CPU, add --emulate.\n";
	else if (on_gpu && !(path = find_cuda_gdb(arena)))
		remark = "Only the host's code can be debugged, as cuda-gdb is not on the PATH. It "
			 "comes "
			 "with the CUDA toolkit; --emulate needs none.\n";
	path = path ?: find(arena, "gdb") ?: find_cuda_gdb(arena);
	if (!path)
		return err_new(ERR_NOT_FOUND,
			       "gdb is not on the PATH; install it (`apt install gdb`, "
			       "`dnf install gdb`), or name one with --gdb");
	*path_out = path;
	*remark_out = remark;
	return NULL;
}
