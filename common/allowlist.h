/* The workloads that may be captured. There is no entry, and no default, that means everything. */
#pragma once

#include "common/error.h"
#include "common/vec.h"

#define ALLOWLIST_DEFAULT_PATH "/etc/witness/targets.json"
#define WORKLOAD_NAME_MAX 255
#define RELEASE_LABEL_MAX 100 /* a version or an environment */
#define CAPTURE_HZ_MAX 1000
#define LABEL_NAMES_MAX 8
#define LABEL_KEY_MAX 60

/* The keys of the pprof labels that samples may carry. The rest of it is zeros. */
struct label_names {
	uint32_t count;
	char keys[LABEL_NAMES_MAX][LABEL_KEY_MAX + 1];
};

/* A process matches when it has the name and every pin that is set. Unset pins are NULL. */
struct allowlist_entry {
	char *workload;	 /* the whole base name of the executable or of argv[0], or comm */
	char *namespace; /* the Kubernetes namespace of its pod */
	char *exe;	 /* the absolute path of the executable */
	char *cgroup;	 /* its cgroup, or one above it */
	char *cmdline;	 /* text that its arguments, joined by spaces, contain */
	uid_t uid;	 /* its effective uid */
	bool has_uid;
	struct label_names labels;

	/* The rest is for continuous mode. */
	bool captures_on_deploy;
	uint32_t hz, axes; /* both are 0 unless it is to be profiled all the time */
	char *env;
	char *version_file, *version_env; /* a path in its root, or a variable in its environment */
};

static inline bool allowlist_entry_is_watched(const struct allowlist_entry *entry)
{
	return entry->axes || entry->captures_on_deploy;
}

/* Several entries may share a workload name. */
struct allowlist {
	vec_of(struct allowlist_entry) entries;
};

/*
 * Reads the list from `fd`. Messages start with `path` and name the key and its place. A list with no entries
 * is -ENODATA, and any other fault in it -EINVAL.
 */
int allowlist_read(int fd, const char *path, struct allowlist **ret, struct error *error);
void allowlist_free(struct allowlist *list);
DEFINE_RELEASE(struct allowlist *, allowlist_free)

/* Whether the list has an entry that is the same in every key. */
bool allowlist_has(const struct allowlist *list, const struct allowlist_entry *entry);

/* Returns -EACCES, with the one message for an unlisted name, unless an entry has that name. */
int allowlist_require(const struct allowlist *list, const char *workload, const char *path,
		      struct error *error);
