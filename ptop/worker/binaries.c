#include "ptop/worker/binaries.h"

#include <sys/auxv.h>

#include "ptop/channel.h"

static void binary_free(struct binary *binary)
{
	if (!binary)
		return;
	rulebook_close(&binary->rules);
	module_free(binary->module);
	close_fd(&binary->fd);
	free(binary->problem);
	free(binary->path);
	free(binary);
}

void binaries_free(struct binaries *binaries)
{
	vec_for_each(binary, &binaries->files)
		binary_free(*binary);
	vec_free(&binaries->files);
	binary_free(binaries->vdso);
}

static int open_side_file(void *context, const char *path)
{
	const struct binary *binary = context;

	return binary->owner->open_side_file(binary->owner->context, binary->file, path);
}

static struct binary *binary_new(struct binaries *owner, uint32_t file, const char *path)
{
	auto_free struct binary *binary = malloc(sizeof(*binary));

	if (!binary)
		return NULL;
	*binary = (struct binary){ owner, file, strdup(path), -1, .side_files = { open_side_file, binary } };
	return binary->path ? take_pointer(binary) : NULL;
}

int binaries_add(struct binaries *binaries, const char *path, int fd)
{
	struct binary *binary = binary_new(binaries, binaries->files.count, path);

	if (!binary || vec_push(&binaries->files, binary) < 0) {
		binary_free(binary);
		close_fd(&fd);
		return -ENOMEM;
	}
	binary->fd = fd;
	return fd >= 0 && fstat(fd, &binary->as_received) < 0 ? -errno : 0;
}

bool binary_has_changed(const struct binary *binary)
{
	const struct stat *then = &binary->as_received;
	struct stat now;

	return binary->fd >= 0 &&
	       (fstat(binary->fd, &now) < 0 || now.st_size != then->st_size ||
		now.st_mtim.tv_sec != then->st_mtim.tv_sec || now.st_mtim.tv_nsec != then->st_mtim.tv_nsec);
}

/* Every 64-bit process on a kernel has the same vDSO, so ours will do and the target's memory stays unread.
 */
static int open_vdso(struct binary *binary, struct error *error)
{
	const Elf64_Ehdr *image = (const void *)getauxval(AT_SYSINFO_EHDR);

	if (!image)
		return error_set(error, -ENOENT, "this kernel gave ptop no vDSO");
	return module_open_memory(image, image->e_shoff + (size_t)image->e_shnum * image->e_shentsize,
				  binary->path, &binary->module, error);
}

static int open_module(struct binary *binary, struct error *error)
{
	if (binary->file == FILE_VDSO)
		return open_vdso(binary, error);
	if (binary->fd < 0)
		return error_set(error, -ENOENT, "it was gone before it could be opened");
	return module_open(binary->fd, binary->path, &binary->side_files, &binary->module, error);
}

struct binary *binaries_get(struct binaries *binaries, uint32_t file)
{
	struct binary *binary = file < binaries->files.count ? binaries->files.items[file] : NULL;
	struct error problem;

	if (file == FILE_VDSO)
		binary = binaries->vdso = binaries->vdso ?: binary_new(binaries, file, "[vdso]");
	if (!binary || binary->was_loaded)
		return binary;
	binary->was_loaded = true;
	if (open_module(binary, &problem) == 0)
		binary->rules = rulebook_open(binary->module);
	else
		binary->problem = strdup(problem.text);
	return binary;
}
