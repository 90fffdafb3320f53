#include "witness/formats/directory.h"

#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/base.h"

int directory_choose(const char *const (*places)[2], size_t count, char path[PATH_MAX])
{
	for (size_t i = 0; i < count; i++)
		if (places[i][0] && *places[i][0])
			return snprintf(path, PATH_MAX, "%s%s", places[i][0], places[i][1]) < PATH_MAX
				       ? 0
				       : -ENAMETOOLONG;
	return -ENOENT;
}

int directory_check_writable(const char *path, struct error *error)
{
	auto_free char *copy = strdup(path);
	char *nearest = copy;
	struct stat st;
	int result;

	if (!copy)
		return error_set(error, -ENOMEM, "out of memory");
	while ((result = stat(nearest, &st)) < 0 && errno == ENOENT && !equals(nearest, "."))
		nearest = dirname(nearest);
	if (result == 0 && !S_ISDIR(st.st_mode))
		errno = ENOTDIR;
	else if (result == 0 && access(nearest, W_OK | X_OK) == 0)
		return 0;
	return error_set(error, -errno, "cannot write to %s: %m", path);
}

int directory_make(const char *path, mode_t mode, struct error *error)
{
	auto_free char *copy = strdup(path);

	if (!copy)
		return error_set(error, -ENOMEM, "out of memory");
	for (size_t end = 1; path[end - 1]; end++) {
		if (path[end] && path[end] != '/')
			continue;
		copy[end] = '\0';
		if (mkdir(copy, mode) < 0 && errno != EEXIST)
			return error_set(error, -errno, "cannot create %s: %m", copy);
		copy[end] = path[end];
	}
	return 0;
}
