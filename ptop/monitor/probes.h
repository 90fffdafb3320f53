/* The BPF programs and their maps. Nothing is pinned, so all of it ends with this process. */
#pragma once

#include "ptop/monitor/catalog.h"
#include "ptop/monitor/target.h"

#include "bpf/probes.skel.h"

struct probe {
	bool is_wanted;
	struct bpf_program *program; /* NULL unless it is wanted and has not failed */
	struct error problem;
};

/* A probe belongs to one thread at a time. */
struct probes {
	struct probes_bpf *skeleton;
	struct probes_bpf__bss *shared; /* the programs' variables */
	struct probe all[PROBE_COUNT];
	vec_of(struct bpf_link *) links;
	bool has_multi_uprobes;
};

/*
 * Loads the programs of those axes, attaches the steady ones and starts following members. A probe that fails
 * is only marked so.
 */
int probes_load(uint32_t axes, uint32_t hz, struct probes **ret, struct error *error);
void probes_free(struct probes *probes);
DEFINE_RELEASE(struct probes *, probes_free)

/* Marks a probe as failed at that step, such as "attach", and returns `code`. */
int probes_fail(struct probes *probes, enum probe_id id, const char *step, int code);

/* Takes a link, or the NULL of a failed attach, which marks the probe. */
int probes_keep_link(struct probes *probes, enum probe_id id, struct bpf_link *link);

/* Attaches an iterator to the tasks of one process, or to all for 0. The link lives as long as the probes. */
int probes_attach_iterator(struct probes *probes, enum probe_id id, pid_t pid, struct bpf_link **ret);
int probes_run_iterator(const struct bpf_link *link);

/* It is followed from now on, but not yet counted. Returns -EEXIST when it is a member already. */
int probes_add_member(struct probes *probes, pid_t pid, const struct lineage *lineage);
/* Returns whether it is a member that was not counted until now. */
bool probes_count_member(struct probes *probes, pid_t pid);
void probes_remove_member(struct probes *probes, pid_t pid);
void probes_mark_go(struct probes *probes, pid_t pid);
void probes_set_recipe(struct probes *probes, pid_t pid, enum recipe_slot slot, const struct recipe *recipe);
void probes_mark_jvm(struct probes *probes, pid_t pid);
/* `ret` may be NULL. */
bool probes_find_member(const struct probes *probes, pid_t pid, struct member *ret);
/* The member after `pid`, or the first for 0, in no particular order. 0 when there is none. */
pid_t probes_next_member(const struct probes *probes, pid_t pid);
/* The member if there is just one, else 0. */
pid_t probes_only_member(const struct probes *probes);

static inline bool probes_is_member(const struct probes *probes, pid_t pid)
{
	return probes_find_member(probes, pid, NULL);
}

/* A member that vanishes mid-walk restarts the walk, so it has a bound and may repeat itself. */
#define probes_for_each_member(pid, probes)                                                      \
	for (pid_t pid = probes_next_member(probes, 0), steps = 0; (pid) && steps < MEMBERS_MAX; \
	     (pid) = probes_next_member(probes, pid), steps++)

/* Borrowed descriptors. */
int probes_sample_ring(const struct probes *probes);
int probes_member_ring(const struct probes *probes);
int probes_mapping_events(const struct probes *probes);
