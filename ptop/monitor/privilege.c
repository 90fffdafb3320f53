#include "ptop/monitor/privilege.h"

#include <sys/prctl.h>
#include <sys/statvfs.h>

#define SELF "/proc/self/exe"

static const struct {
	cap_value_t value;
	const char *name, *cost;
} privileges[PRIVILEGE_COUNT] = {
	{ CAP_BPF, "CAP_BPF", "cannot load probes" },
	{ CAP_PERFMON, "CAP_PERFMON", "cannot attach probes or take samples" },
	{ CAP_SYS_PTRACE, "CAP_SYS_PTRACE", "cannot find or read another user's process" },
	{ CAP_DAC_READ_SEARCH, "CAP_DAC_READ_SEARCH",
	  "cannot read the target's binaries to name its functions" },
	{ CAP_SYS_ADMIN, "CAP_SYS_ADMIN",
	  "cannot open mapped files, or sample where perf_event_paranoid is over 2" },
};

static uint64_t permitted;
/* Capabilities belong to a thread. */
static _Thread_local uint64_t effective, withheld;

static int apply(void)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	uint64_t raised = effective & ~withheld;
	struct __user_cap_data_struct halves[] = { { raised, permitted, 0 },
						   { raised >> 32, permitted >> 32, 0 } };

	return capset(&header, halves) < 0 ? -errno : 0;
}

static bool is_permitted_in(cap_t set, cap_value_t capability)
{
	cap_flag_value_t value = CAP_CLEAR;

	if (set)
		cap_get_flag(set, capability, CAP_PERMITTED, &value);
	cap_free(set);
	return value == CAP_SET;
}

int privilege_settle(void)
{
	for (size_t i = 0; i < PRIVILEGE_COUNT; i++)
		if (is_permitted_in(cap_get_proc(), privileges[i].value))
			permitted |= CAP_BIT(privileges[i].value);
	return apply();
}

int privilege_drop(uint64_t capabilities)
{
	permitted &= ~capabilities;
	effective &= ~capabilities;
	return apply();
}

uint64_t privilege_raise(uint64_t capabilities)
{
	uint64_t earlier = effective;

	effective |= capabilities & permitted;
	if (effective != earlier)
		apply();
	return earlier;
}

void privilege_restore(const uint64_t *earlier)
{
	int saved_errno = errno;

	if (effective == *earlier)
		return;
	effective = *earlier;
	if (apply() < 0)
		abort();
	errno = saved_errno;
}

uint64_t privilege_withhold(uint64_t capabilities)
{
	uint64_t earlier = withheld;

	privilege_rewithhold(&(uint64_t){ withheld | capabilities });
	return earlier;
}

void privilege_rewithhold(const uint64_t *capabilities)
{
	bool matters = effective & (withheld ^ *capabilities);

	withheld = *capabilities;
	if (matters && apply() < 0)
		abort();
}

const char *privilege_name(size_t index)
{
	return privileges[index].name;
}

static const char *why_missing(cap_value_t capability)
{
	struct statvfs mount;

	if (cap_get_bound(capability) != 1)
		return "it is not in the bounding set; add it to cap_add or CapabilityBoundingSet=";
	if (!is_permitted_in(cap_get_file(SELF), capability))
		return "ptop's file does not carry it; as root, run setcap cap_bpf,cap_perfmon,cap_sys_ptrace,cap_dac_read_search,cap_sys_admin=p on it, after any chown or copy";
	if (prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1)
		return "no_new_privs is set, so file capabilities are ignored; remove no-new-privileges, allowPrivilegeEscalation: false, or the systemd setting that implies NoNewPrivileges=";
	if (statvfs(SELF, &mount) == 0 && (mount.f_flag & ST_NOSUID))
		return "ptop is on a nosuid mount, so file capabilities are ignored; install it elsewhere";
	return "the kernel withheld ptop's file capabilities, as it does under a debugger or strace; run witness without one";
}

int privilege_check(size_t index, struct error *error)
{
	if (permitted & CAP_BIT(privileges[index].value))
		return 0;
	return error_set(error, -EPERM, "%s is missing, so ptop %s: %s", privileges[index].name,
			 privileges[index].cost, why_missing(privileges[index].value));
}
