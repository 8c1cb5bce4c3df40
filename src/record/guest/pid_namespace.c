#include "record/guest/pid_namespace.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"

static uint64_t namespace_of(const char *process)
{
	char path[32 + NAME_MAX];
	struct stat status;
	snprintf(path, sizeof(path), "/proc/%s/ns/pid", process);
	return stat(path, &status) == 0 ? status.st_ino : 0;
}

uint64_t pid_namespace_own(void)
{
	return namespace_of("self");
}

/* The last number on the line that starts with `label`; 0 if there is none. */
static int last_number(const char *status, const char *label)
{
	char *at = strstr(status, label);
	int number = 0;
	for (at = at ? at + strlen(label) : ""; *at == '\t';)
		number = (int)strtol(at + 1, &at, 10);
	return number;
}

static bool matches(const char *process, int inner_pid, int *parent_pid_out)
{
	char path[32 + NAME_MAX];
	snprintf(path, sizeof(path), "/proc/%s/status", process);
	AUTO(vec_deinit) struct bytes status = { 0 };
	AUTO(err_release) struct err *err = io_load(path, 1 << 20, &status);
	if (err || last_number((const char *)status.items, "\nNSpid:") != inner_pid)
		return false;
	*parent_pid_out = last_number((const char *)status.items, "\nPPid:");
	return true;
}

bool pid_namespace_find(uint64_t inode, int inner_pid, int *pid_out, int *parent_pid_out)
{
	DIR *folder = opendir("/proc");
	if (!folder)
		return false;
	bool is_found = false;
	for (struct dirent *entry; !is_found && (entry = readdir(folder));) {
		int pid = (int)strtol(entry->d_name, NULL, 10);
		is_found = pid > 0 && namespace_of(entry->d_name) == inode &&
			   matches(entry->d_name, inner_pid, parent_pid_out);
		if (is_found)
			*pid_out = pid;
	}
	closedir(folder);
	return is_found;
}
