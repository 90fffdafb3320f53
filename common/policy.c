#include "common/policy.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

/* The mode counts even on a read-only mount, since another mount of the same files may be writable. */
static const char *how_caller_controls(const char *path)
{
	struct stat st;

	if (lstat(path, &st) < 0 || S_ISLNK(st.st_mode))
		return "may have changed";
	if (st.st_uid == getuid())
		return "owns";
	if ((st.st_mode & S_IWOTH) ||
	    ((st.st_mode & S_IWGRP) && (st.st_gid == getgid() || group_member(st.st_gid))) ||
	    access(path, W_OK) == 0)
		return "can write to";
	return NULL;
}

int policy_check_place(const char *path, const char *resolved, struct error *error)
{
	if (caller_is_root())
		return 0;
	if (!starts_with(resolved, "/etc/"))
		return error_set(error, -EPERM,
				 "%s: the allowlist must be a file under /etc, unless root runs the capture",
				 path);

	/* From the top down, so that each step is through a folder already known to be safe. */
	for (size_t length = 1;; length += 1 + strcspn(resolved + length + 1, "/")) {
		auto_free char *step = strndup(resolved, length);
		const char *control = step ? how_caller_controls(step) : NULL;

		if (!step)
			return error_set(error, -ENOMEM, "out of memory");
		if (control)
			return error_set(
				error, -EPERM,
				"%s: the allowlist is not trusted, because the calling user %s %s; make it root's alone",
				path, control, step);
		if (!resolved[length])
			return 0;
	}
}

int policy_load(const char *path, struct allowlist **ret, struct error *error)
{
	char resolved[PATH_MAX];

	if (!realpath(path, resolved))
		return error_set(error, -errno, "%s: cannot read the allowlist: %m", path);
	if (policy_check_place(path, resolved, error) < 0)
		return -EPERM;

	/* With no capability raised: a parse error quotes the file, which the caller must be able to read
	 * anyway. */
	auto_close int fd = open(resolved, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	if (fd < 0)
		return error_set(error, -errno, "%s: cannot read the allowlist: %m", path);
	return allowlist_read(fd, path, ret, error);
}
