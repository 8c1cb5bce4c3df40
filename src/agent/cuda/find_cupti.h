/*
 * Finds and loads the libcupti that suits a process. Needs libc alone, and no CUDA headers.
 *
 * In order: the file that WARPLINE_CUPTI names; one that is loaded; then, for the major version of
 * the loaded CUDA runtime and for each that the driver supports, one in the process's Python or
 * conda environment, one beside its runtime, one on the loader's path, and one in a toolkit.
 * The environment comes first because whoever loads libcupti later, as PyTorch does, gets ours.
 */
#pragma once

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#include "base/macros.h"

#define CUPTI_REMEDY                                                                               \
	"install the CUDA toolkit or pip's nvidia-cuda-cupti, or name libcupti.so in "             \
	"WARPLINE_CUPTI"

enum { CUPTI_OLDEST_MAJOR = 12, CUPTI_NEWEST_MAJOR = 13 };

/* 1000 * major + 10 * minor; 0 if there is no driver. Loads the driver, but does not start it. */
static inline int cuda_driver_version(void)
{
	void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
	int (*get_version)(int *) = driver ? dlsym(driver, "cuDriverGetVersion") : NULL;
	int version = 0;
	return get_version && !get_version(&version) ? version : 0;
}

struct cupti_search {
	const char *part;
	const char *path;
};

static inline int cupti_match_library(struct dl_phdr_info *library, size_t size, void *context)
{
	(void)size;
	struct cupti_search *search = context;
	if (strstr(library->dlpi_name, search->part))
		search->path = library->dlpi_name;
	return search->path != NULL;
}

/* The path of a loaded library that holds `part`, or NULL. */
static inline const char *cupti_loaded_path(const char *part)
{
	struct cupti_search search = { part, NULL };
	dl_iterate_phdr(cupti_match_library, &search);
	return search.path;
}

/* Looks in the folders that `pattern` matches under the first `length` bytes of `root`. */
static inline void *cupti_open_under(const char *root, size_t length, const char *pattern,
				     int major)
{
	char full[2 * PATH_MAX + 256];
	if (!root || length >= PATH_MAX)
		return NULL;
	size_t used = 0;
	for (size_t i = 0; i < length && root[i]; i++) {
		if (strchr("\\*?[{},", root[i]))
			full[used++] = '\\';
		full[used++] = root[i];
	}
	snprintf(full + used, sizeof(full) - used, "/%s/libcupti.so.%d", pattern, major);
	glob_t found = { 0 };
	void *library = NULL;
	if (!glob(full, GLOB_BRACE, NULL, &found)) {
		for (size_t i = 0; i < found.gl_pathc && !library; i++)
			library = dlopen(found.gl_pathv[i], RTLD_LAZY);
	}
	globfree(&found);
	return library;
}

/* The same, under the part of `path` before the last `mark`. */
static inline void *cupti_open_beside(const char *path, const char *mark, const char *pattern,
				      int major)
{
	const char *last = NULL;
	for (const char *at = path; at && (at = strstr(at, mark)); at++)
		last = at;
	return last ? cupti_open_under(path, last - path, pattern, major) : NULL;
}

#define CUPTI_WHEELS "nvidia/{cu[0-9]*,cuda_cupti}/lib"
#define CUPTI_PREFIX "{lib,lib64,extras/CUPTI/lib64,targets/*/lib}"
#define CUPTI_ENVIRONMENT "{lib*/python3*/site-packages/" CUPTI_WHEELS ",lib}"

static inline void *cupti_open_major(int major)
{
	const char *module = cupti_loaded_path("-packages/");
	const char *runtime = cupti_loaded_path("/libcudart.so");
	const char *program = (const char *)getauxval(AT_EXECFN);
	char name[32];
	snprintf(name, sizeof(name), "libcupti.so.%d", major);

	void *library = NULL;
	if (module) {
		size_t length = strstr(module, "-packages/") - module + strlen("-packages");
		library = cupti_open_under(module, length, CUPTI_WHEELS, major);
	}
	if (!library)
		library = cupti_open_beside(program, "/bin/", CUPTI_ENVIRONMENT, major);
	if (!library)
		library = cupti_open_beside(runtime, "/", "{.,../extras/CUPTI/lib64}", major);
	static const char *const environments[] = { "VIRTUAL_ENV", "CONDA_PREFIX" };
	for (size_t i = 0; i < COUNT_OF(environments) && !library; i++)
		library = cupti_open_under(getenv(environments[i]), PATH_MAX - 1, CUPTI_ENVIRONMENT,
					   major);
	if (!library)
		library = dlopen(name, RTLD_LAZY);
	static const char *const toolkits[] = { "CUDA_HOME", "CUDA_PATH" };
	for (size_t i = 0; i < COUNT_OF(toolkits) && !library; i++)
		library = cupti_open_under(getenv(toolkits[i]), PATH_MAX - 1, CUPTI_PREFIX, major);
	if (!library)
		library = cupti_open_under("", 0, "{usr/local,opt}/cuda*/" CUPTI_PREFIX, major);
	return library;
}

/* A handle from dlopen(), or NULL. `driver_version` is cuda_driver_version()'s. */
static inline void *cupti_open(int driver_version)
{
	const char *chosen = getenv("WARPLINE_CUPTI");
	if (!chosen || !*chosen)
		chosen = cupti_loaded_path("/libcupti");
	if (chosen)
		return dlopen(chosen, RTLD_LAZY);

	static const char runtime_name[] = "/libcudart.so.";
	const char *runtime = cupti_loaded_path(runtime_name);
	long wanted =
		runtime ? strtol(strstr(runtime, runtime_name) + strlen(runtime_name), NULL, 10)
			: 0;
	void *library = wanted >= CUPTI_OLDEST_MAJOR ? cupti_open_major((int)wanted) : NULL;
	/* A driver works with an older CUPTI, but not with a newer one. */
	int major = driver_version ? driver_version / 1000 : CUPTI_NEWEST_MAJOR;
	for (major = MIN(major, CUPTI_NEWEST_MAJOR); major >= CUPTI_OLDEST_MAJOR && !library;
	     major--)
		library = cupti_open_major(major);
	return library;
}
