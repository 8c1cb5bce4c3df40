#include "record/image.h"

#include <dirent.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <gelf.h>
#include <limits.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "format/ring_environment.h"
#include "record/openmp/roles.h"
#include "symbols/elf_file.h"
#include "unwind/table_file.h"

#define DELETED_SUFFIX " (deleted)"

/* What tells mapped files apart. The path follows, cut at its end. */
struct image_key {
	uint64_t inode;
	int64_t modified_ns;
	char build_id[2 * IMAGE_MAX_BUILD_ID_BYTES + 8];
	char path[PATH_MAX];
};

/* overlayfs puts its layer's number in the high bits, and the kernel may report either form. */
static bool same_inode(uint64_t a, uint64_t b)
{
	return (uint32_t)a == (uint32_t)b;
}

static void elf_release(Elf **elf)
{
	elf_end(*elf);
}

static bool read_segments(struct arena *arena, Elf *elf, struct image *image)
{
	size_t count = 0;
	if (elf_kind(elf) != ELF_K_ELF || elf_getphdrnum(elf, &count) < 0 || count > 0xffff)
		return false;
	GElf_Phdr *segments = arena_alloc(arena, count, sizeof(*segments));
	for (size_t i = 0; i < count; i++) {
		if (!segments || !gelf_getphdr(elf, (int)i, &segments[i]))
			return false;
	}
	image->segments = segments;
	image->segment_count = count;
	return true;
}

/* Makes `fd` the image's file if it is the one that was mapped; otherwise closes it. */
static bool adopt(struct image_set *set, int fd, const struct image_key *key, struct image *image)
{
	AUTO(fd_release) int file = fd;
	struct stat status;
	if (file < 0 || fstat(file, &status) < 0 ||
	    (key->inode && !same_inode(key->inode, status.st_ino)))
		return false;

	AUTO(elf_release) Elf *elf = elf_begin(file, ELF_C_READ, NULL);
	const void *id = NULL;
	ssize_t id_bytes = elf ? dwelf_elf_gnu_build_id(elf, &id) : 0;
	char build_id[sizeof(image->build_id)] = "";
	build_id_format(id, MAX(id_bytes, 0), build_id);
	if (!elf || (key->build_id[0] && strcmp(key->build_id, build_id) != 0) ||
	    !read_segments(&set->arena, elf, image))
		return false;

	memcpy(image->build_id, build_id, sizeof(build_id));
	if (!build_id[0]) {
		image->size_bytes = status.st_size;
		image->modified_ns = clock_timespec_ns(status.st_mtim);
	}
	image->kind = MODULE_ELF;
	image->fd = file;
	file = -1;
	return true;
}

/* Opening a device or a pipe can have effects, so only regular files are opened. */
static int open_regular(const char *path)
{
	struct stat status;
	if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
		return -1;
	return io_open(path, O_RDONLY | O_NONBLOCK);
}

/* The kernel gives every process of one architecture the same vDSO, so ours will do. */
static int copy_vdso(void)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	int fd = header ? memfd_create("vdso", MFD_CLOEXEC) : -1;
	if (fd < 0)
		return -1;
	size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
	AUTO(err_release) struct err *err = io_write(fd, header, size);
	if (err)
		fd_release(&fd);
	return fd;
}

/* A process in a container has another root. Its descriptor stays usable after the process. */
static bool adopt_under_root(struct image_set *set, int pid, const struct image_key *key,
			     struct image *image)
{
	char path[PATH_MAX + 32];
	snprintf(path, sizeof(path), "/proc/%d/root%s", pid, image->path);
	if (!adopt(set, open_regular(path), key, image))
		return false;
	snprintf(path, sizeof(path), "/proc/%d/root", pid);
	int root = io_open(path, O_PATH);
	const char *prefix = root < 0 ? NULL : arena_printf(&set->arena, "/proc/self/fd/%d", root);
	image->root = prefix ? prefix : "";
	return true;
}

/* A file without a name may still be reached through the links in a folder of /proc. */
static bool adopt_from_links(struct image_set *set, int pid, const char *folder,
			     const struct image_key *key, struct image *image)
{
	char path[64 + NAME_MAX], target[PATH_MAX];
	snprintf(path, sizeof(path), "/proc/%d/%s", pid, folder);
	DIR *links = opendir(path);
	if (!links)
		return false;
	bool found = false;
	for (struct dirent *link; !found && (link = readdir(links));) {
		snprintf(path, sizeof(path), "/proc/%d/%s/%s", pid, folder, link->d_name);
		ssize_t length = readlink(path, target, sizeof(target));
		found = length >= (ssize_t)strlen(image->path) &&
			memcmp(target, image->path, strlen(image->path)) == 0 &&
			adopt(set, open_regular(path), key, image);
	}
	closedir(links);
	return found;
}

static void open_image(struct image_set *set, int pid, const struct image_key *key,
		       struct image *image)
{
	if (strcmp(image->path, "[vdso]") == 0) {
		adopt(set, copy_vdso(), &(struct image_key){ 0 }, image);
	} else if (image->path[0] != '/' || strcmp(image->path, "//anon") == 0 ||
		   strcmp(image->path, "/dev/zero") == 0) {
		image->kind = MODULE_ANONYMOUS;
		image->path = "[generated code]";
	} else if (!adopt(set, open_regular(image->path), key, image) &&
		   !adopt_under_root(set, pid, key, image) &&
		   !adopt_from_links(set, pid, ".", key, image) &&
		   !adopt_from_links(set, pid, "map_files", key, image)) {
		adopt_from_links(set, pid, "fd", key, image);
	}
}

static void open_old_image(struct image_set *set, const char *copy_path,
			   const struct image_key *key, struct image *image)
{
	bool is_vdso = strcmp(image->path, "[vdso]") == 0;
	if (!adopt(set, is_vdso ? copy_vdso() : open_regular(image->path), key, image))
		adopt(set, open_regular(copy_path), key, image);
}

static size_t make_key(const struct image_identity *identity, struct image_key *key_out)
{
	memset(key_out, 0, offsetof(struct image_key, path));
	size_t length = strnlen(identity->path, PATH_MAX - 1), suffix = strlen(DELETED_SUFFIX);
	if (length > suffix && strcmp(identity->path + length - suffix, DELETED_SUFFIX) == 0)
		length -= suffix;
	memcpy(key_out->path, identity->path, length);
	key_out->path[length] = 0;

	struct stat status;
	if (identity->build_id_bytes) {
		build_id_format(identity->build_id, identity->build_id_bytes, key_out->build_id);
	} else if ((key_out->inode = identity->inode) && stat(key_out->path, &status) == 0 &&
		   same_inode(status.st_ino, identity->inode)) {
		/* `cp` over a program keeps its inode. */
		key_out->modified_ns = clock_timespec_ns(status.st_mtim);
	}
	return offsetof(struct image_key, path) + length;
}

struct err *image_find(struct image_set *set, int pid, const struct image_identity *identity,
		       struct image **image_out)
{
	struct image_key key;
	size_t key_bytes = make_key(identity, &key);
	uint32_t number = pool_find(&set->keys, &key, key_bytes);
	if (!number) {
		struct image *image = arena_alloc(&set->arena, 1, sizeof(*image));
		if (!image)
			return err_no_memory();
		TRY(vec_reserve(&set->images, set->images.count + 1));
		TRY(pool_intern(&set->keys, &key, key_bytes, &number));
		set->images.items[set->images.count++] = image;
		*image = (struct image){
			.number = number, .kind = MODULE_UNREAD, .root = "", .fd = -1
		};
		image->path = (const char *)pool_get(&set->keys, number) +
			      offsetof(struct image_key, path);
		memcpy(image->build_id, key.build_id, sizeof(image->build_id));
		image->is_wrapper = strcmp(io_base_name(image->path), RING_MPI_LIBRARY) == 0 ||
				    strcmp(io_base_name(image->path), RING_HEAP_LIBRARY) == 0;
		image->is_agent = strcmp(io_base_name(image->path), RING_AGENT_LIBRARY) == 0;
		image->is_openmp = roles_is_runtime(image->path);
		elf_version(EV_CURRENT);
		if (identity->copy_path)
			open_old_image(set, identity->copy_path, &key, image);
		else
			open_image(set, pid, &key, image);
	}
	*image_out = set->images.items[number - 1];
	return NULL;
}

void image_set_deinit(struct image_set *set)
{
	VEC_FOR(image, &set->images) {
		int root = -1;
		if ((*image)->root[0])
			root = (int)strtol(io_base_name((*image)->root), NULL, 10);
		fd_release(&root);
		fd_release(&(*image)->fd);
		if ((*image)->rules)
			unwind_table_free((*image)->rules);
	}
	vec_deinit(&set->images);
	pool_deinit(&set->keys);
	arena_deinit(&set->arena);
}

uint64_t image_vaddr(const struct image *image, uint64_t file_offset)
{
	/* lld packs segments into shared pages, so a mapping may begin in the segment before. */
	for (size_t i = 0; i < image->segment_count; i++) {
		const Elf64_Phdr *segment = &image->segments[i];
		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
		    file_offset < segment->p_offset + segment->p_filesz)
			return file_offset + segment->p_vaddr - segment->p_offset;
	}
	return file_offset;
}

const struct unwind_table *image_rules(struct image *image)
{
	if (!image->rules_tried && image->fd >= 0)
		err_free(unwind_table_load(image->fd, &image->rules));
	image->rules_tried = true;
	return image->rules;
}

int64_t image_module(const struct image *image, struct writer *writer)
{
	struct module_row row = { .kind = image->kind,
				  .size_bytes = image->size_bytes,
				  .modified_ns = image->modified_ns };
	row.path = writer_text(writer, image->path);
	row.build_id = writer_text(writer, image->build_id);
	return writer_intern(writer, TABLE_MODULES, &row);
}
