#include "format/ring_program.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__x86_64__)
#define MACHINE EM_X86_64
#define LOADER "/ld-linux-x86-64.so.2"
#elif defined(__aarch64__)
#define MACHINE EM_AARCH64
#define LOADER "/ld-linux-aarch64.so.1"
#endif

enum { MAX_INTERPRETERS = 5, MAX_SEGMENTS = 64 };

union head {
	Elf64_Ehdr elf;
	char text[1024];
};

/* System calls are made directly: the program may have replaced libc's, and those can cancel. */
static size_t read_at(int fd, uint64_t file_offset, size_t size_bytes, void *bytes_out)
{
	long got = syscall(SYS_pread64, fd, bytes_out, size_bytes, file_offset);
	return MAX(got, 0);
}

static enum program_fit fit_of_loader(int fd, const Elf64_Phdr *segment)
{
	char name[512];
	name[read_at(fd, segment->p_offset, MIN(segment->p_filesz, sizeof(name) - 1), name)] = 0;
	return strstr(name, LOADER) ? PROGRAM_FITS : PROGRAM_OTHER_LIBC;
}

/* The loader can be run as a program. It has no interpreter either, but it has a library's name. */
static bool has_soname(int fd, const Elf64_Phdr *dynamic)
{
	Elf64_Dyn entries[16];
	size_t got =
		read_at(fd, dynamic->p_offset, MIN(dynamic->p_filesz, sizeof(entries)), entries);
	for (size_t i = 0; i < got / sizeof(*entries); i++)
		if (entries[i].d_tag == DT_SONAME)
			return true;
	return false;
}

static enum program_fit fit_of_elf(int fd, const Elf64_Ehdr *header)
{
	if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != MACHINE)
		return PROGRAM_FOREIGN;
	Elf64_Phdr segment, dynamic = { 0 };
	for (unsigned i = 0; i < MIN(header->e_phnum, MAX_SEGMENTS); i++) {
		if (read_at(fd, header->e_phoff + i * sizeof(segment), sizeof(segment), &segment) !=
		    sizeof(segment))
			return PROGRAM_FITS;
		if (segment.p_type == PT_INTERP)
			return fit_of_loader(fd, &segment);
		if (segment.p_type == PT_DYNAMIC)
			dynamic = segment;
	}
	return has_soname(fd, &dynamic) ? PROGRAM_FITS : PROGRAM_STATIC;
}

static bool gains_privileges(int fd, const struct stat *status)
{
	bool would =
		((status->st_mode & S_ISUID) && status->st_uid != getuid()) ||
		((status->st_mode & S_ISGID) && status->st_gid != getgid()) ||
		(getuid() != 0 && syscall(SYS_fgetxattr, fd, "security.capability", NULL, 0) > 0);
	return would && syscall(SYS_prctl, PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1;
}

/* Cuts the interpreter's path out of a `#!` line. */
static const char *interpreter_of(char *text)
{
	char *start = text + 2;
	while (*start == ' ' || *start == '\t')
		start++;
	char *end = start;
	while (*end && *end != ' ' && *end != '\t' && *end != '\n')
		end++;
	*end = 0;
	return start;
}

enum program_fit ring_program_fit(int folder_fd, const char *path)
{
	union head head;
	for (int i = 0; i < MAX_INTERPRETERS; i++) {
		struct stat status;
		if (syscall(SYS_newfstatat, folder_fd, path, &status, 0) != 0 ||
		    !S_ISREG(status.st_mode) || !(status.st_mode & 0111))
			return PROGRAM_MISSING;
		int fd = (int)syscall(SYS_openat, folder_fd, path, O_RDONLY | O_CLOEXEC);
		memset(&head, 0, sizeof(head));
		read_at(fd, 0, sizeof(head) - 1, &head);
		bool is_script = memcmp(head.text, "#!", 2) == 0;
		enum program_fit fit = PROGRAM_FITS;
		if (!is_script && gains_privileges(fd, &status))
			fit = PROGRAM_PRIVILEGED;
		else if (memcmp(head.text, ELFMAG, SELFMAG) == 0)
			fit = fit_of_elf(fd, &head.elf);
		if (fd >= 0)
			syscall(SYS_close, fd);
		if (!is_script)
			return fit;
		path = interpreter_of(head.text);
		folder_fd = AT_FDCWD;
	}
	return PROGRAM_FITS;
}

struct program_note ring_program_note(enum program_fit fit, bool agents_sample)
{
	struct program_note note = {
		.subject = agents_sample ? "CPU stacks and GPU work" : "GPU work",
	};
	switch (fit) {
	case PROGRAM_STATIC:
		note.reason = " is linked statically, so it is only partly measured";
		note.remedy = "link it dynamically";
		break;
	case PROGRAM_FOREIGN:
		note.reason = " is 32-bit or for another CPU, so it is only partly measured";
		note.remedy = "build it for this machine's 64-bit CPU";
		break;
	case PROGRAM_OTHER_LIBC:
		note.reason = " does not use glibc, so it is only partly measured";
		note.remedy = "build it against glibc";
		break;
	case PROGRAM_PRIVILEGED:
		note.subject = "CPU stacks and GPU work";
		note.reason = " is setuid or otherwise privileged, so it is only partly measured";
		note.remedy = "record it as the user that it runs as";
		break;
	case PROGRAM_OTHER_USER:
		note.reason = " runs as another user, so it is only partly measured";
		note.remedy = "record it as that user";
		break;
	default:
		note.reason = " cannot read Warpline's libraries, so it is only partly measured";
		note.remedy = "install Warpline where that program can read it";
	}
	return note;
}
