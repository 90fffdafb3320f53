#include "ptop/monitor/identity.h"

#include <libdeflate.h>
#include <stdio.h>

#include "common/text.h"

#define CONTAINER_ID_LENGTH 64
#define VERSION_FILE_MAX KIB
#define BLANKS " \t\r\n"

/* Every container runtime puts the id in the cgroup's path. */
static void find_container(const struct candidate *process, struct replica_report *report)
{
	auto_buffer struct buffer cgroups = {};

	if (process_read(process->thread_fd, "cgroup", &cgroups) < 0)
		return;
	for (const char *at = (char *)cgroups.items; *at;) {
		size_t length = strspn(at, "0123456789abcdef");

		if (length == CONTAINER_ID_LENGTH)
			memcpy(report->container_id, at, length);
		at += MAX(length, 1);
	}
}

static void find_pod(const struct candidate *process, const char *namespace, struct replica_report *report)
{
	char folder[NAME_MAX + 1];

	if (candidate_find_pod(process, namespace, folder))
		sscanf(folder, "%63[^_]_%253[^_]_%63s", report->namespace, report->pod, report->pod_uid);
}

void identity_describe(const struct target *target, const struct allowlist_entry *entry,
		       struct replica_report *ret)
{
	const struct stat *program = &target->first.executable_stat;

	*ret = (struct replica_report){ target->report, .captures_on_deploy = entry->captures_on_deploy };
	if (entry->version_file)
		ret->version_file_crc = libdeflate_crc32(0, entry->version_file, strlen(entry->version_file));
	snprintf(ret->env, sizeof(ret->env), "%s", entry->env ?: "");
	snprintf(ret->build_id, sizeof(ret->build_id), "%lx-%lx", program->st_mtim.tv_sec, program->st_size);
	find_container(&target->first, ret);
	find_pod(&target->first, entry->namespace, ret);
}

/* Anything but one short line is more likely a mistake, and perhaps a secret, than a version. */
static const char *take_version(const char *text, size_t length, struct replica_report *report)
{
	const char *end = text + length;

	text += starts_with(text, UTF8_MARK) ? strlen(UTF8_MARK) : 0;
	text += strspn(text, BLANKS);
	while (end > text && end[-1] && strchr(BLANKS, end[-1]))
		end--;
	if (end == text)
		return "it is empty";
	if (end - text > RELEASE_LABEL_MAX || !text_is_clean(text, end - text))
		return "it is not one line of at most 100 bytes of UTF-8";
	*(char *)mempcpy(report->version, text, end - text) = '\0';
	return NULL;
}

static int explain(const struct replica_report *report, const char *source, const char *problem,
		   struct error *error)
{
	return problem ? error_set(error, -ENODATA,
				   "%s has no version in %s (%s), so its build id stands for one",
				   report->target.workload, source, problem)
		       : 0;
}

int identity_version_from_environment(const struct candidate *process, const char *variable,
				      struct replica_report *report, struct error *error)
{
	auto_buffer struct buffer environment = {};
	int result = process_read(process->thread_fd, "environ", &environment);
	size_t length = strlen(variable);

	for (size_t at = 0; result == 0 && at < environment.count;) {
		const char *item = (char *)environment.items + at;

		if (starts_with(item, variable) && item[length] == '=')
			return explain(report, variable,
				       take_version(item + length + 1, strlen(item + length + 1), report),
				       error);
		at += strlen(item) + 1;
	}
	return explain(report, variable,
		       result < 0 ? strerror(-result)
				  : "it is not set, or the process has written its title over it",
		       error);
}

int identity_version_from_file(const struct view *view, const char *path, struct replica_report *report,
			       struct error *error)
{
	auto_buffer struct buffer file = {};
	int result = view_read_file(view, path, VERSION_FILE_MAX, &file);

	if (result == -ENODATA)
		return explain(report, path, "it is empty, or not a regular file", error);
	return explain(report, path,
		       result < 0 ? strerror(-result) : take_version((char *)file.items, file.count, report),
		       error);
}
