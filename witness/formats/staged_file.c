#include "witness/formats/staged_file.h"

#include <stdio.h>
#include <sys/stat.h>

static int write_and_close(FILE *out, const void *bytes, size_t size, bool durable)
{
	if (!out)
		return -errno;

	bool written = fwrite(bytes, 1, size, out) == size && fflush(out) == 0 &&
		       (!durable || fsync(fileno(out)) == 0);
	int result = written ? 0 : -errno;

	fclose(out);
	return result;
}

static int stage(struct staged_file *file, const char *path, const void *bytes, size_t size)
{
	auto_free char *temporary = NULL;
	struct stat st;

	/* A device or a pipe, such as /dev/stdout, must not be replaced. */
	if (stat(path, &st) == 0 && !S_ISREG(st.st_mode))
		return write_and_close(fopen(path, "we"), bytes, size, false);
	file->path = realpath(path, NULL) ?: strdup(path);
	if (!file->path || asprintf(&temporary, "%s.%llx.part", file->path,
				    (unsigned long long)clock_ns(CLOCK_REALTIME)) < 0)
		return -ENOMEM;

	FILE *out = fopen(temporary, "wxe");

	if (out)
		file->temporary = take_pointer(temporary);
	return write_and_close(out, bytes, size, true);
}

int staged_file_write(struct staged_file *file, const char *path, const void *bytes, size_t size,
		      struct error *error)
{
	int result = stage(file, path, bytes, size);

	return result < 0 ? error_set(error, result, "cannot write %s: %s", path, strerror(-result)) : 0;
}

int staged_file_commit(struct staged_file *file, struct error *error)
{
	if (file->temporary && rename(file->temporary, file->path) < 0)
		return error_set(error, -errno, "cannot write %s: %m", file->path);
	free(take_pointer(file->temporary));
	return 0;
}

void staged_file_free(struct staged_file *file)
{
	if (file->temporary)
		unlink(file->temporary);
	free(file->temporary);
	free(file->path);
	*file = (struct staged_file){};
}
