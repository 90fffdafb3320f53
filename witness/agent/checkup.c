#include "witness/agent/checkup.h"

#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "witness/agent/targets.h"
#include "witness/collector/ptop.h"
#include "witness/formats/directory.h"
#include "witness/store/history.h"

#define PTOP_CHECK_NS (PROTOCOL_FINISH_SEC * NS_PER_SEC)
#define CHECKS_MAX 512

static void add(struct checkup *checkup, const char *name, enum check_grade grade, const char *detail)
{
	struct check check = { .grade = grade };

	snprintf(check.name, sizeof(check.name), "%s", name);
	error_format(&check.detail, "%s", detail);
	if (vec_push(&checkup->checks, check) < 0)
		grade = CHECK_FAILED;
	checkup->worst = MAX(checkup->worst, grade);
}

/* A missing probe costs only its own axis, unless it is the last. */
static int ask_ptop(struct checkup *checkup, struct ptop *ptop, struct error *error)
{
	const uint32_t allowed = WIRE_BIT(FRAME_CHECKED) | WIRE_BIT(FRAME_PROBE) | WIRE_BIT(FRAME_END);
	bool has_probe = false;
	union frame frame;
	int type;

	ptop->deadline_ns = clock_ns(CLOCK_MONOTONIC) + PTOP_CHECK_NS;
	while ((type = ptop_next(ptop, allowed, &frame, error)) != PTOP_SUCCEEDED) {
		enum check_grade if_missing = type == FRAME_PROBE ? CHECK_WARNING : CHECK_FAILED;

		if (type < 0)
			return type;
		if (type == FRAME_END)
			continue;
		if (checkup->checks.count >= CHECKS_MAX)
			return error_set(error, -EPROTO, "collector (ptop) sent too many checks");
		add(checkup, frame.part.name, frame.part.ok ? CHECK_OK : if_missing, frame.part.problem);
		if (checkup->checks.count)
			checkup->checks.items[checkup->checks.count - 1].is_probe = type == FRAME_PROBE;
		has_probe |= type == FRAME_PROBE && frame.part.ok;
	}
	if (!has_probe && checkup->worst != CHECK_FAILED)
		add(checkup, "probes", CHECK_FAILED, "none could be attached, so nothing can be measured");
	return 0;
}

static void check_ptop_file(struct checkup *checkup, const char *path)
{
	struct error problem;
	struct stat st;

	if (stat(path, &st) < 0 || !(st.st_mode & S_IXOTH) ||
	    getxattr(path, "security.capability", NULL, 0) < 0) {
		add(checkup, "ptop", CHECK_OK, path);
		return;
	}
	error_format(&problem,
		     "every user may run %s, and so profile every listed workload; "
		     "'make install' leaves it to the group witness, with mode 0750",
		     path);
	add(checkup, "ptop", CHECK_WARNING, problem.text);
}

void checkup_run_ptop(struct checkup *checkup)
{
	auto_release(ptop_close) struct ptop ptop = PTOP_UNSET;
	char path[PATH_MAX];
	struct error error;

	if (ptop_locate(path, &error) < 0 || ptop_start(&ptop, path, FRAME_CHECK, NULL, &error) < 0) {
		add(checkup, "ptop", CHECK_FAILED, error.text);
		return;
	}
	check_ptop_file(checkup, path);
	if (ask_ptop(checkup, &ptop, &error) < 0)
		add(checkup, "self-check", CHECK_FAILED, error.text);
}

static void check_list(struct checkup *checkup)
{
	auto_release(allowlist_freep) struct allowlist *list = NULL;
	const char *chosen = targets_chosen_path(), *path = chosen ?: ALLOWLIST_DEFAULT_PATH;
	enum check_grade grade = CHECK_OK;
	struct error detail;
	int result = targets_load_trusted(path, &list, &detail);
	bool is_absent = result == -ENOENT && !chosen;

	if (result == 0)
		error_format(&detail, "%s has %zu %s", path, list->entries.count,
			     list->entries.count == 1 ? "entry" : "entries");
	else if (is_absent && getuid() == 0)
		error_format(&detail, "%s does not exist; root needs none", path);
	else
		grade = is_absent ? CHECK_WARNING : CHECK_FAILED;
	add(checkup, "target list", grade, detail.text);
}

static void check_history(struct checkup *checkup)
{
	auto_release(history_closep) struct history *history = NULL;
	char path[PATH_MAX];
	struct error error;
	int result = history_choose_directory(NULL, path, &error);

	result = result ?: directory_check_writable(path, &error);
	if (result == 0 && history_exists(path))
		result = history_open(path, &history, &error);
	if (result < 0)
		error_format(&error,
			     "%s; captures with --version will fail unless --state-dir names another place",
			     error.text);
	add(checkup, "history", result < 0 ? CHECK_WARNING : CHECK_OK, result < 0 ? error.text : path);
}

void checkup_run(struct checkup *checkup)
{
	checkup_run_ptop(checkup);
	check_list(checkup);
	check_history(checkup);
}

void checkup_release(struct checkup *checkup)
{
	vec_free(&checkup->checks);
}
