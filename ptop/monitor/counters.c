#include "ptop/monitor/counters.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "ptop/monitor/privilege.h"

static int open_on_cpu(struct counters *counters, const struct perf_event_attr *event, int cpu,
		       int program_fd)
{
	with_capabilities(CAPS_TO_OPEN_EVENTS);
	auto_close int fd = syscall(SYS_perf_event_open, event, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);

	if (fd < 0)
		return errno == ENODEV ? 0 : -errno; /* an offline CPU */
	if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, program_fd) < 0)
		return -errno;
	return vec_reserve(&counters->fds, 1) ?: vec_push(&counters->fds, take_fd(&fd));
}

int counters_open(struct counters *counters, struct probes *probes, enum probe_id id, uint64_t event,
		  uint64_t period)
{
	struct perf_event_attr attributes = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attributes),
		.config = event,
		.sample_period = period,
		.disabled = 1,
		.exclude_idle = 1,
	};
	int result = 0;

	if (!probes->all[id].program)
		return -ENOENT;
	for (int cpu = 0; result == 0 && cpu < libbpf_num_possible_cpus(); cpu++)
		result = open_on_cpu(counters, &attributes, cpu, bpf_program__fd(probes->all[id].program));
	if (result == 0)
		return 0;
	counters_close(counters);
	return probes_fail(probes, id, "get its perf event", result);
}

void counters_switch(const struct counters *counters, bool on)
{
	vec_for_each(fd, &counters->fds)
		ioctl(*fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void counters_close(struct counters *counters)
{
	vec_for_each(fd, &counters->fds)
		close_fd(fd);
	vec_free(&counters->fds);
}
