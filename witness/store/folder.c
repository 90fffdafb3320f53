#include "witness/store/folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>

#include "witness/formats/directory.h"

#define LOCK_NAME "lock"
#define UNFINISHED_NAME "unfinished"
#define FILE_FLAGS (O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC)
#define FILE_MODE (S_IRUSR | S_IWUSR)

DEFINE_RELEASE(DIR *, closedir)

static bool is_empty(const char *path)
{
	auto_release(closedirp) DIR *listing = opendir(path);

	for (const struct dirent *entry; listing && (entry = readdir(listing));)
		if (!equals(entry->d_name, ".") && !equals(entry->d_name, "..") &&
		    !equals(entry->d_name, "lost+found"))
			return false;
	return listing;
}

/* A new volume is open to all, and has leaked nothing yet. */
static int require_private(const struct folder *folder, struct error *error)
{
	struct stat st;

	if (fstat(folder->fd, &st) < 0 || st.st_uid != geteuid())
		return error_set(error, -EPERM, "%s belongs to another user; give it to uid %d with chown",
				 folder->path, geteuid());
	if (!(st.st_mode & (S_IRWXG | S_IRWXO)) ||
	    (is_empty(folder->path) && fchmod(folder->fd, S_IRWXU) == 0))
		return 0;
	return error_set(error, -EPERM, "%s has mode %04o, which lets other users in; run 'chmod 700' on it",
			 folder->path, st.st_mode & ALLPERMS);
}

/* Unlike flock(), this kind is not held on by a child that has yet to exec. */
static int lock(struct folder *folder, struct error *error)
{
	folder->lock_fd = openat(folder->fd, LOCK_NAME, FILE_FLAGS, FILE_MODE);
	if (folder->lock_fd < 0)
		return error_set(error, -errno, "cannot write to %s: %m", folder->path);
	if (lockf(folder->lock_fd, F_TLOCK, 0) == 0)
		return 0;
	if (errno == EAGAIN || errno == EACCES)
		return error_set(error, -EBUSY,
				 "%s is in use by another witness; each needs a folder of its own",
				 folder->path);
	return error_set(error, -errno, "cannot lock %s: %m", folder->path);
}

int folder_open(struct folder *folder, const char *path, struct error *error)
{
	int result = directory_make(path, S_IRWXU, error);

	if (result < 0)
		return result;
	folder->path = strdup(path);
	folder->fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (!folder->path || folder->fd < 0)
		return error_set(error, -errno, "cannot open %s: %m", path);
	result = require_private(folder, error) ?: lock(folder, error);
	if (result < 0)
		return result;
	unlinkat(folder->fd, UNFINISHED_NAME, 0);

	/* The folder itself may be new. */
	auto_close int parent = openat(folder->fd, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	fsync(parent);
	return 0;
}

void folder_close(struct folder *folder)
{
	free(take_pointer(folder->path));
	close_fd(&folder->fd);
	close_fd(&folder->lock_fd);
}

static int write_all(int fd, const uint8_t *bytes, size_t size)
{
	while (size) {
		ssize_t written = write(fd, bytes, size);

		if (written < 0)
			return -errno;
		bytes += written;
		size -= written;
	}
	return 0;
}

int folder_write(const struct folder *folder, const char *name, const struct iovec *parts, size_t count,
		 struct error *error)
{
	auto_close int fd = openat(folder->fd, UNFINISHED_NAME, FILE_FLAGS | O_TRUNC, FILE_MODE);
	int result = fd < 0 ? -errno : 0;

	for (size_t i = 0; result == 0 && i < count; i++)
		result = write_all(fd, parts[i].iov_base, parts[i].iov_len);
	if (result == 0 && (fsync(fd) < 0 || renameat(folder->fd, UNFINISHED_NAME, folder->fd, name) < 0 ||
			    fsync(folder->fd) < 0))
		result = -errno;
	if (result == 0)
		return 0;
	unlinkat(folder->fd, UNFINISHED_NAME, 0);
	return error_set(error, result, "cannot write to %s: %s", folder->path, strerror(-result));
}
