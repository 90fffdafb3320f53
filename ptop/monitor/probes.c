#include "ptop/monitor/probes.h"

#include <bpf/bpf.h>
#include <linux/perf_event.h>
#include <malloc.h>
#include <sys/syscall.h>

#include "bpf/probes.skel.h"
#include "ptop/monitor/policy.h"
#include "ptop/monitor/privilege.h"

#define INITIAL_PID_NAMESPACE_INODE 0xeffffffcU
#define TYPICAL_SAMPLE_BYTES (8 * KIB)
#define RING_BYTES_MIN (2 * MIB)
#define RING_BYTES_MAX (8 * MIB)

struct probes {
	struct probes_bpf *skeleton;
	vec_of(struct bpf_link *) timers;
};

/* About a second of samples from every CPU. Its pages count twice in the worker's RSS. */
static size_t ring_size(uint32_t hz)
{
	size_t wanted = sysconf(_SC_NPROCESSORS_ONLN) * hz * TYPICAL_SAMPLE_BYTES, size = RING_BYTES_MIN;

	while (size < wanted && size < RING_BYTES_MAX)
		size *= 2;
	return size;
}

static int configure(struct probes_bpf *skeleton, const struct target *target, uint32_t hz)
{
	struct stat namespace;

	if (stat("/proc/self/ns/pid", &namespace) < 0)
		return -errno;
	if (namespace.st_ino != INITIAL_PID_NAMESPACE_INODE)
		skeleton->rodata->pid_namespace_inode = namespace.st_ino;
	if (target) {
		skeleton->rodata->exec_policy = target->exec_policy;
		skeleton->rodata->program_inode = target->first.executable_stat.st_ino;
		skeleton->rodata->program_size = target->first.executable_stat.st_size;
	}
	skeleton->rodata->follow_privileged = caller_is_root();
	skeleton->rodata->wakeup_bytes = ring_size(hz) / 4;
	return bpf_map__set_max_entries(skeleton->maps.samples, ring_size(hz));
}

static int load_and_attach(struct probes_bpf *skeleton)
{
	with_capabilities(CAPS_TO_LOAD_PROBES);

	return probes_bpf__load(skeleton) ?: probes_bpf__attach(skeleton);
}

static const char *load_advice(int result)
{
	if (result == -EPERM)
		return "the kernel forbids BPF here; a user namespace, a seccomp filter or lockdown does that";
	return "Linux 6.1 or later with BTF is needed";
}

int probes_load(const struct target *target, uint32_t hz, struct probes **ret, struct error *error)
{
	auto_release(probes_freep) struct probes *probes = calloc(1, sizeof(*probes));

	/* Verifier logs hold kernel addresses, so only root may see them. */
	if (!caller_is_root())
		libbpf_set_print(NULL);
	if (!probes || !(probes->skeleton = probes_bpf__open()))
		return error_set(error, -ENOMEM, "out of memory");

	int result = configure(probes->skeleton, target, hz) ?: load_and_attach(probes->skeleton);

	if (result < 0)
		return error_set(error, result, "cannot load the probes (%s), so nothing can be captured: %s",
				 strerror(-result), load_advice(result));
	/* The kernel's BTF was in the heap. */
	malloc_trim(0);
	*ret = take_pointer(probes);
	return 0;
}

void probes_free(struct probes *probes)
{
	if (!probes)
		return;
	vec_for_each(timer, &probes->timers)
		bpf_link__destroy(*timer);
	vec_free(&probes->timers);
	probes_bpf__destroy(probes->skeleton);
	free(probes);
}

static int attach_timer(struct probes *probes, int cpu, uint64_t period_ns)
{
	with_capabilities(CAPS_TO_OPEN_EVENTS);
	struct perf_event_attr timer = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(timer),
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = period_ns,
		.disabled = 1,
		.exclude_idle = 1,
	};
	auto_close int fd = syscall(SYS_perf_event_open, &timer, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);

	if (fd < 0)
		return errno == ENODEV ? 0 : -errno; /* an offline CPU */
	if (vec_reserve(&probes->timers, 1) < 0)
		return -ENOMEM;

	struct bpf_link *link = bpf_program__attach_perf_event(probes->skeleton->progs.on_cpu_clock, fd);

	if (!link)
		return -errno;
	take_fd(&fd);
	return vec_push(&probes->timers, link);
}

int probes_attach_cpu_clock(struct probes *probes, uint64_t period_ns, struct error *error)
{
	for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++) {
		int result = attach_timer(probes, cpu, period_ns);

		if (result < 0)
			return error_set(
				error, result,
				"cannot start the sampling timer on CPU %d (%s), so the cpu axis is lost: allow perf_event_open in the seccomp filter and security policy",
				cpu, strerror(-result));
	}
	return 0;
}

void probes_set_window(struct probes *probes, bool open)
{
	probes->skeleton->bss->window_open = open;
}

/* Using a map that is already open takes no capability. */
static int members_fd(const struct probes *probes)
{
	return bpf_map__fd(probes->skeleton->maps.members);
}

int probes_add_member(struct probes *probes, pid_t pid, bool counted)
{
	return bpf_map_update_elem(members_fd(probes), &pid, &(struct member){ .counted = counted },
				   BPF_NOEXIST);
}

void probes_remove_member(struct probes *probes, pid_t pid)
{
	bpf_map_delete_elem(members_fd(probes), &pid);
}

bool probes_is_member(const struct probes *probes, pid_t pid)
{
	struct member member;

	return bpf_map_lookup_elem(members_fd(probes), &pid, &member) == 0;
}

pid_t probes_next_member(const struct probes *probes, pid_t pid)
{
	pid_t next;

	return bpf_map_get_next_key(members_fd(probes), pid ? &pid : NULL, &next) == 0 ? next : 0;
}

struct probe_counters probes_counters(const struct probes *probes)
{
	const struct probes_bpf__bss *now = probes->skeleton->bss;

	return (struct probe_counters){ now->taken_samples, now->lost_samples, now->lost_member_records,
					now->latest_sample_ns };
}

int probes_sample_ring(const struct probes *probes)
{
	return bpf_map__fd(probes->skeleton->maps.samples);
}

int probes_member_ring(const struct probes *probes)
{
	return bpf_map__fd(probes->skeleton->maps.member_records);
}

int probes_mapping_events(const struct probes *probes)
{
	return bpf_map__fd(probes->skeleton->maps.mapping_events);
}
