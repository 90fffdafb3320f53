#include "witness/agent/targets.h"

#include <fcntl.h>
#include <stdio.h>

#include "common/policy.h"

const char *targets_chosen_path(void)
{
	const char *path = getenv("RUNNER_PROFILE_TARGETS_FILE");

	return path && *path ? path : NULL;
}

int targets_load(const char *path, struct allowlist **ret, struct error *error)
{
	auto_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);

	if (fd < 0 && errno == ENOENT)
		return error_set(error, -ENOENT,
				 "the target list %s does not exist, so no running process may be captured; "
				 "as root, write it as {\"targets\": [{\"workload\": \"NAME\"}]}",
				 path);
	if (fd < 0)
		return error_set(error, -errno, "cannot open the target list %s: %m", path);
	return allowlist_read(fd, path, ret, error);
}

int targets_load_trusted(const char *path, struct allowlist **ret, struct error *error)
{
	char resolved[PATH_MAX];
	int result = realpath(path, resolved) ? policy_check_place(path, resolved, error) : 0;

	return result ?: targets_load(path, ret, error);
}

int targets_apply(struct capture_request *request, struct error *error)
{
	auto_release(allowlist_freep) struct allowlist *list = NULL;
	const char *chosen = targets_chosen_path(), *path = chosen ?: ALLOWLIST_DEFAULT_PATH;
	bool is_root = getuid() == 0;

	if (request->target_kind == TARGET_COMMAND || (is_root && request->target_kind == TARGET_PID))
		return 0;
	if (is_root && !chosen && access(path, F_OK) < 0)
		return 0;
	snprintf(request->allowlist_path, sizeof(request->allowlist_path), "%s", path);
	if (is_root && !chosen)
		return 0;

	int result = targets_load(path, &list, error);

	if (result < 0 || request->target_kind == TARGET_PID)
		return result;
	return allowlist_require(list, request->workload, path, error);
}
