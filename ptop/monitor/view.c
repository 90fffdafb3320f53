#include "ptop/monitor/view.h"

#include <elf.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include "common/policy.h"
#include "ptop/monitor/privilege.h"

struct fd_link {
	char path[32];
};

static struct fd_link link_to(int fd)
{
	struct fd_link link;

	snprintf(link.path, sizeof(link.path), "/proc/self/fd/%d", fd);
	return link;
}

int view_open(int thread_fd, struct view *ret)
{
	with_capabilities(CAPS_TO_INSPECT);
	auto_close int root_fd = openat(thread_fd, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct credentials credentials;

	if (root_fd < 0 || process_credentials(thread_fd, &credentials) < 0)
		return -ESRCH;
	*ret = (struct view){ take_fd(&root_fd), credentials };
	return 0;
}

void view_close(struct view *view)
{
	close_fd(&view->root_fd);
}

bool view_equals(const struct view *a, const struct view *b)
{
	struct statx first, second;

	return memcmp(&a->credentials, &b->credentials, sizeof(a->credentials)) == 0 &&
	       statx(a->root_fd, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &first) == 0 &&
	       statx(b->root_fd, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &second) == 0 &&
	       first.stx_mnt_id == second.stx_mnt_id && first.stx_ino == second.stx_ino;
}

const char *view_inner_path(const struct view *view, const char *path)
{
	char root[PATH_MAX];
	ssize_t length = readlink(link_to(view->root_fd).path, root, sizeof(root));

	return length > 1 && strncmp(path, root, length) == 0 && path[length] == '/' ? path + length : path;
}

/* `access` is R_OK or X_OK, which have the values of the mode's bits. */
static bool target_may(const struct view *view, const struct stat *st, int access)
{
	const struct credentials *who = &view->credentials;

	if (who->uid == 0)
		return true;
	if (st->st_uid == who->uid)
		return st->st_mode >> 6 & access;
	for (size_t i = 0; i < who->group_count; i++)
		if (st->st_gid == who->groups[i])
			return st->st_mode >> 3 & access;
	return st->st_mode & access;
}

/* Walks down to the file again by its real path, so that every folder on the way is checked too. */
static int check_target_may_read(const struct view *view, int path_fd)
{
	char real[PATH_MAX] = "";
	auto_close int at = dup(view->root_fd);
	struct stat st, wanted;

	if (readlink(link_to(path_fd).path, real, sizeof(real) - 1) < 0 || fstat(path_fd, &wanted) < 0)
		return -errno;
	for (char *rest = (char *)view_inner_path(view, real) + 1, *name; (name = strsep(&rest, "/"));) {
		auto_close int folder = take_fd(&at);

		if (fstat(folder, &st) < 0 || !target_may(view, &st, X_OK))
			return -EACCES;
		at = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	}
	if (fstat(at, &st) < 0 || st.st_dev != wanted.st_dev || st.st_ino != wanted.st_ino)
		return -EACCES;
	return target_may(view, &st, R_OK) ? 0 : -EACCES;
}

int reopen_elf(int path_fd)
{
	with_capabilities(CAP_BIT(CAP_DAC_READ_SEARCH));
	Elf32_Ehdr header; /* as far as e_type, it is the same for 64 bits */
	struct stat st;

	/* Merely opening a device or a FIFO can block or act, and reading a file of /proc can consume it. */
	if (fstat(path_fd, &st) < 0 || !S_ISREG(st.st_mode) || st.st_size < (off_t)sizeof(header))
		return -ENOEXEC;

	auto_close int fd = open(link_to(path_fd).path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0)
		return -errno;
	/* So the worker cannot be handed the target's keys, settings or core dumps, whatever it asks for. */
	if (pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_type == ET_CORE)
		return -ENOEXEC;
	return take_fd(&fd);
}

uint64_t view_withheld_capabilities(const struct view *view)
{
	return !caller_is_root() && view->credentials.uid == getuid() ? CAP_BIT(CAP_DAC_READ_SEARCH) : 0;
}

/* An O_PATH descriptor. */
static int find_readable(const struct view *view, const char *path, int flags)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC | flags,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	auto_close int path_fd = syscall(SYS_openat2, view->root_fd, path, &how, sizeof(how));

	if (path_fd < 0)
		return -errno;
	return check_target_may_read(view, path_fd) ?: take_fd(&path_fd);
}

int view_open_elf(const struct view *view, const char *path)
{
	without_capabilities(view_withheld_capabilities(view));
	with_capabilities(CAP_BIT(CAP_DAC_READ_SEARCH));
	auto_close int path_fd = find_readable(view, path, 0);

	return path_fd < 0 ? path_fd : reopen_elf(path_fd);
}

/* What /proc and /sys show depends on the reader's capabilities. */
static bool is_plain_file(int path_fd, struct stat *ret)
{
	struct statfs system;

	return fstat(path_fd, ret) == 0 && S_ISREG(ret->st_mode) && fstatfs(path_fd, &system) == 0 &&
	       system.f_type != PROC_SUPER_MAGIC && system.f_type != SYSFS_MAGIC;
}

int view_open_owned(const struct view *view, const char *path, struct stat *ret)
{
	without_capabilities(view_withheld_capabilities(view));
	with_capabilities(CAP_BIT(CAP_DAC_READ_SEARCH));
	auto_close int path_fd = find_readable(view, path, O_NOFOLLOW);

	if (path_fd < 0)
		return path_fd;
	if (!is_plain_file(path_fd, ret))
		return -ENODATA;
	if (ret->st_uid != view->credentials.uid)
		return -EPERM;
	if (ret->st_nlink != 1)
		return -EMLINK;

	int fd = open(link_to(path_fd).path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

int view_read_file(const struct view *view, const char *path, size_t limit, struct buffer *out)
{
	without_capabilities(view_withheld_capabilities(view));
	with_capabilities(CAP_BIT(CAP_DAC_READ_SEARCH));
	auto_close int path_fd = find_readable(view, path, 0);
	struct stat st;

	if (path_fd < 0)
		return path_fd;
	/* The kernel's other files have no true size. */
	if (!is_plain_file(path_fd, &st) || st.st_size == 0)
		return -ENODATA;

	auto_close int fd = open(link_to(path_fd).path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	return fd < 0 ? -errno : buffer_read_fd(out, fd, limit);
}
