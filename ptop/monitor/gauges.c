#include "ptop/monitor/gauges.h"

#define INTERVAL_MIN_NS (NS_PER_SEC / 2)
#define INTERVAL_PER_COST 5000

/* That of members which have gone is added by the probes as they go. */
static uint64_t total_cpu_ns(const struct probes *probes)
{
	uint64_t total_ns = probes->shared->departed_cpu_ns;
	struct timespec used;
	clockid_t clock;

	probes_for_each_member(pid, probes)
		if (clock_getcpuclockid(pid, &clock) == 0 && clock_gettime(clock, &used) == 0)
			total_ns += used.tv_sec * NS_PER_SEC + used.tv_nsec;
	return total_ns;
}

static void add_process(struct gauge_reading *reading, pid_t pid)
{
	auto_close int process_fd = process_open(pid), thread_fd = process_open_live_thread(process_fd);
	struct process_summary summary;
	uint64_t rss_bytes;
	int descriptors = process_descriptor_count(thread_fd);

	if (descriptors < 0 || process_summarize(process_fd, &summary) < 0 ||
	    process_resident_bytes(thread_fd, &rss_bytes) < 0)
		return;
	reading->rss_bytes += rss_bytes;
	reading->threads += summary.threads;
	reading->descriptors += descriptors;
}

static void take_reading(struct gauges *gauges)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC), cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	double t = (double)(now_ns - gauges->started_ns) / NS_PER_SEC;
	struct gauge_report *report = &gauges->report;
	struct gauge_reading reading = {};
	struct member member;

	probes_for_each_member(pid, gauges->probes)
		if (probes_find_member(gauges->probes, pid, &member) && member.counted)
			add_process(&reading, pid);
	gauges->due_ns = now_ns + MAX(INTERVAL_MIN_NS,
				      (clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns) * INTERVAL_PER_COST);
	if (!reading.threads)
		return;
	if (report->readings++ == 0)
		report->first = reading;
	report->last = reading;
	report->rss_peak_bytes = MAX(report->rss_peak_bytes, reading.rss_bytes);
	gauges->sum_t += t;
	gauges->sum_tt += t * t;
	gauges->sum_rss += reading.rss_bytes;
	gauges->sum_t_rss += t * reading.rss_bytes;
}

void gauges_start(struct gauges *gauges, struct probes *probes)
{
	*gauges = (struct gauges){ probes, .started_ns = clock_ns(CLOCK_MONOTONIC) };
	take_reading(gauges);
	gauges->cpu_at_start_ns = total_cpu_ns(probes);
}

void gauges_update(struct gauges *gauges)
{
	if (clock_ns(CLOCK_MONOTONIC) >= gauges->due_ns)
		take_reading(gauges);
}

struct gauge_report gauges_finish(struct gauges *gauges)
{
	uint64_t cpu_ns = total_cpu_ns(gauges->probes);

	take_reading(gauges);

	double count = gauges->report.readings,
	       spread = count * gauges->sum_tt - gauges->sum_t * gauges->sum_t;

	gauges->report.cpu_ns = cpu_ns - MIN(cpu_ns, gauges->cpu_at_start_ns);
	if (count > 1 && spread > 0)
		gauges->report.rss_bytes_per_sec =
			(count * gauges->sum_t_rss - gauges->sum_t * gauges->sum_rss) / spread;
	return gauges->report;
}
