/* The BPF programs and their maps. Nothing is pinned, so all of it ends with this process. */
#pragma once

#include "ptop/monitor/target.h"

struct probes;

#define PROBE_CPU "cpu-clock"

/* Loads the programs and starts following members. `target` may be NULL, to see whether loading works. */
int probes_load(const struct target *target, uint32_t hz, struct probes **ret, struct error *error);
void probes_free(struct probes *probes);
DEFINE_RELEASE(struct probes *, probes_free)

int probes_attach_cpu_clock(struct probes *probes, uint64_t period_ns, struct error *error);
void probes_set_window(struct probes *probes, bool open);

/* Returns -EEXIST when it is a member already. */
int probes_add_member(struct probes *probes, pid_t pid, bool counted);
void probes_remove_member(struct probes *probes, pid_t pid);
bool probes_is_member(const struct probes *probes, pid_t pid);
/* The member after `pid`, or the first for 0, in no particular order. 0 when there is none. */
pid_t probes_next_member(const struct probes *probes, pid_t pid);

struct probe_counters {
	uint64_t taken_samples, lost_samples, lost_member_records, latest_sample_ns;
};

struct probe_counters probes_counters(const struct probes *probes);

/* Borrowed descriptors. */
int probes_sample_ring(const struct probes *probes);
int probes_member_ring(const struct probes *probes);
int probes_mapping_events(const struct probes *probes);
