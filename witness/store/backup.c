#include "witness/store/backup.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "witness/formats/directory.h"
#include "witness/store/database.h"

#define BUSY_TIMEOUT_MS 10000
#define UNFINISHED ".part"

struct names {
	struct dirent **entries;
	int count;
};

static void names_free(struct names *names)
{
	while (names->count > 0)
		free(names->entries[--names->count]);
	free(names->entries);
}

static int is_database(const struct dirent *entry)
{
	return ends_with(entry->d_name, ".db");
}

static int is_entry(const struct dirent *entry)
{
	return !equals(entry->d_name, ".") && !equals(entry->d_name, "..") &&
	       !equals(entry->d_name, "lost+found");
}

/* The "./" keeps SQLite from reading a relative path as a URI. */
static const char *path_of(char path[PATH_MAX], const char *directory, const char *name, const char *suffix)
{
	snprintf(path, PATH_MAX, "%s%s/%s%s", *directory == '/' ? "" : "./", directory, name, suffix);
	return path;
}

#define PATH_OF(...) path_of((char[PATH_MAX]){}, __VA_ARGS__)

static int copy(const char *from_path, const char *to_path, struct error *error)
{
	auto_release(sqlite3_closep) sqlite3 *from = NULL, *to = NULL;

	if (mknod(to_path, S_IFREG | S_IRUSR | S_IWUSR, 0) < 0)
		return error_set(error, -errno, "cannot write %s: %m", to_path);
	if (sqlite3_open_v2(from_path, &from, SQLITE_OPEN_READWRITE, NULL) != SQLITE_OK)
		return error_set(error, -EIO, "%s: %s", from_path, sqlite3_errmsg(from));
	if (sqlite3_open_v2(to_path, &to, SQLITE_OPEN_READWRITE, NULL) != SQLITE_OK)
		return error_set(error, -EIO, "%s: %s", to_path, sqlite3_errmsg(to));
	sqlite3_busy_timeout(from, BUSY_TIMEOUT_MS);

	/* In one step, which reads one snapshot and holds up no writer. */
	sqlite3_backup *backup = sqlite3_backup_init(to, "main", from, "main");
	int code = backup ? sqlite3_backup_step(backup, -1) : sqlite3_errcode(to);

	sqlite3_backup_finish(backup);
	if (code != SQLITE_DONE)
		return error_set(error, -EIO, "cannot copy %s to %s: %s", from_path, to_path,
				 sqlite3_errstr(code));
	return 0;
}

static int copy_all(const char *from, const char *to, const struct names *names, struct error *error)
{
	auto_close int directory = open(to, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int result = 0;

	for (int i = 0; result == 0 && i < names->count; i++)
		result = copy(PATH_OF(from, names->entries[i]->d_name, ""),
			      PATH_OF(to, names->entries[i]->d_name, UNFINISHED), error);
	for (int i = 0; i < names->count; i++) {
		const char *name = names->entries[i]->d_name;

		if (result == 0 && rename(PATH_OF(to, name, UNFINISHED), PATH_OF(to, name, "")) < 0)
			result = error_set(error, -errno, "cannot write to %s: %m", to);
		unlink(PATH_OF(to, name, UNFINISHED));
	}
	return result == 0 && fsync(directory) < 0 ? error_set(error, -errno, "cannot write to %s: %m", to)
						   : result;
}

int backup_databases(const char *from, const char *to, struct error *error)
{
	auto_release(names_free) struct names names = {}, present = {};
	int result = directory_make(to, S_IRWXU, error);

	if (result < 0)
		return result;
	present.count = scandir(to, &present.entries, is_entry, NULL);
	if (present.count < 0)
		return error_set(error, -errno, "cannot write to %s: %m", to);
	if (present.count > 0)
		return error_set(error, -EEXIST, "%s is not empty; give a new folder for each backup", to);
	names.count = scandir(from, &names.entries, is_database, alphasort);
	if (names.count < 0)
		return error_set(error, -errno, "cannot read %s: %m", from);
	return copy_all(from, to, &names, error);
}
