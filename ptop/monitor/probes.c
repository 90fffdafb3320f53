#include "ptop/monitor/probes.h"

#include <bpf/bpf.h>
#include <malloc.h>

#include "common/policy.h"
#include "ptop/monitor/privilege.h"
#include "ptop/monitor/uprobes.h"

#define TYPICAL_SAMPLE_BYTES (8 * KIB)
#define RING_BYTES_MIN (2 * MIB)
#define RING_BYTES_MAX (8 * MIB)

struct settings {
	uint32_t hz;
	bool has_multi_uprobes;
};

DEFINE_RELEASE(struct probes_bpf *, probes_bpf__destroy)

/* About a second of samples from every CPU. Its pages count twice in the worker's RSS. */
static size_t ring_size(uint32_t hz)
{
	size_t wanted = sysconf(_SC_NPROCESSORS_ONLN) * hz * TYPICAL_SAMPLE_BYTES, size = RING_BYTES_MIN;

	while (size < wanted && size < RING_BYTES_MAX)
		size *= 2;
	return size;
}

static int configure(struct probes_bpf *skeleton, const struct settings *settings)
{
	struct stat namespace;

	if (stat("/proc/self/ns/pid", &namespace) < 0)
		return -errno;
	if (namespace.st_ino != INITIAL_PID_NAMESPACE_INODE)
		skeleton->rodata->pid_namespace_inode = namespace.st_ino;
	if (settings->has_multi_uprobes) {
		bpf_program__set_expected_attach_type(skeleton->progs.on_heap_call, UPROBE_MULTI_ATTACH_TYPE);
		bpf_program__set_expected_attach_type(skeleton->progs.on_heap_return,
						      UPROBE_MULTI_ATTACH_TYPE);
	}
	skeleton->rodata->follow_privileged = caller_is_root();
	skeleton->rodata->thinning_seed = arc4random();
	skeleton->rodata->wakeup_bytes = ring_size(settings->hz) / 4;
	return bpf_map__set_max_entries(skeleton->maps.samples, ring_size(settings->hz));
}

static struct bpf_program *find_program(const struct probes_bpf *skeleton, enum probe_id id)
{
	return bpf_object__find_program_by_name(skeleton->obj, catalog[id].program);
}

/* `chosen` has a bit for each probe. The programs that follow members are always loaded. */
static int load(const struct settings *settings, uint32_t chosen, struct probes_bpf **ret)
{
	auto_release(probes_bpf__destroyp) struct probes_bpf *skeleton = probes_bpf__open();

	if (!skeleton)
		return -errno;
	for (int id = 0; id < PROBE_COUNT; id++)
		bpf_program__set_autoload(find_program(skeleton, id), chosen >> id & 1);

	int result = configure(skeleton, settings) ?: probes_bpf__load(skeleton);

	if (result == 0 && ret)
		*ret = take_pointer(skeleton);
	return result;
}

/* One program that the kernel refuses fails the whole object, so each is then tried alone. */
static int load_what_loads(struct probes *probes, const struct settings *settings, uint32_t chosen)
{
	int result = load(settings, chosen, &probes->skeleton);

	if (result < 0 && load(settings, 0, NULL) == 0) {
		libbpf_set_print(NULL);
		for (int id = 0; id < PROBE_COUNT; id++)
			if ((chosen >> id & 1) && (result = load(settings, 1U << id, NULL)) < 0)
				chosen &= ~(1U << id), probes_fail(probes, id, "load", result);
		result = load(settings, chosen, &probes->skeleton);
	}
	for (int id = 0; result == 0 && id < PROBE_COUNT; id++)
		if (chosen >> id & 1)
			probes->all[id].program = find_program(probes->skeleton, id);
	return result;
}

static int keep(struct probes *probes, struct bpf_link *link)
{
	if (!link)
		return -errno;
	if (vec_push(&probes->links, link) == 0)
		return 0;
	bpf_link__destroy(link);
	return -ENOMEM;
}

/* Programs on one tracepoint run in this order, so an exec is an event before it ends the membership. */
static int attach_steady(struct probes *probes)
{
	for (int id = 0; id < PROBE_COUNT; id++)
		if (catalog[id].is_steady && probes->all[id].program)
			probes_keep_link(probes, id, bpf_program__attach(probes->all[id].program));
	return keep(probes, bpf_program__attach(probes->skeleton->progs.on_fork)) ?:
		keep(probes, bpf_program__attach(probes->skeleton->progs.on_exec)) ?:
		keep(probes, bpf_program__attach(probes->skeleton->progs.on_exit));
}

static const char *load_advice(int result)
{
	if (result == -EPERM)
		return "the kernel forbids BPF here; a user namespace, a seccomp filter or lockdown does that";
	if (result == -ENOMEM)
		return "raise the memory limit";
	return "Linux 6.1 or later with BTF is needed";
}

int probes_load(uint32_t axes, uint32_t hz, struct probes **ret, struct error *error)
{
	with_capabilities(CAPS_TO_LOAD_PROBES);
	auto_release(probes_freep) struct probes *probes = calloc(1, sizeof(*probes));
	uint32_t chosen = 0;

	/* Verifier logs hold kernel addresses, so only root may see them. */
	if (!caller_is_root())
		libbpf_set_print(NULL);
	if (!probes)
		return error_set(error, -ENOMEM, "out of memory");
	for (int id = 0; id < PROBE_COUNT; id++) {
		probes->all[id].is_wanted = axes & (catalog[id].vital_to | catalog[id].part_of);
		chosen |= probes->all[id].is_wanted << id;
	}
	probes->has_multi_uprobes = probes->all[PROBE_HEAP_CALL].is_wanted && uprobes_have_multi();

	int result = load_what_loads(probes, &(struct settings){ hz, probes->has_multi_uprobes }, chosen)
			     ?: attach_steady(probes);

	if (result < 0)
		return error_set(error, result, "cannot load the probes (%s), so nothing can be captured: %s",
				 strerror(-result), load_advice(result));
	/* From here on a failure is told in the result, and some are retried many times a second. */
	libbpf_set_print(NULL);
	/* The kernel's BTF was in the heap. */
	malloc_trim(0);
	probes->shared = probes->skeleton->bss;
	*ret = take_pointer(probes);
	return 0;
}

void probes_free(struct probes *probes)
{
	if (!probes)
		return;
	vec_for_each(link, &probes->links)
		bpf_link__destroy(*link);
	vec_free(&probes->links);
	probes_bpf__destroy(probes->skeleton);
	free(probes);
}

int probes_fail(struct probes *probes, enum probe_id id, const char *step, int code)
{
	bool forbidden = code == -EPERM || code == -EACCES;

	probes->all[id].program = NULL;
	return error_set(&probes->all[id].problem, code, "it did not %s (%s): %s", step, strerror(-code),
			 forbidden ? "the verifier, a seccomp filter or a security policy refused it"
				   : "this kernel may be built without what it needs");
}

int probes_keep_link(struct probes *probes, enum probe_id id, struct bpf_link *link)
{
	int result = keep(probes, link);

	return result < 0 ? probes_fail(probes, id, "attach", result) : 0;
}

int probes_attach_iterator(struct probes *probes, enum probe_id id, pid_t pid, struct bpf_link **ret)
{
	with_capabilities(CAPS_TO_LOAD_PROBES);
	union bpf_iter_link_info which = { .task.pid = pid };
	LIBBPF_OPTS(bpf_iter_attach_opts, options, .link_info = &which, .link_info_len = sizeof(which));

	if (!probes->all[id].program)
		return -ENOENT;

	struct bpf_link *link = bpf_program__attach_iter(probes->all[id].program, &options);
	int result = probes_keep_link(probes, id, link);

	if (result == 0)
		*ret = link;
	return result;
}

int probes_run_iterator(const struct bpf_link *link)
{
	auto_close int fd = bpf_iter_create(bpf_link__fd(link));
	char nothing;

	/* The programs print nothing, so one read runs them all, unless the kernel stops for breath. */
	while (fd >= 0 && read(fd, &nothing, sizeof(nothing)) < 0)
		if (errno != EAGAIN)
			return -errno;
	return MIN(fd, 0);
}

/* Using a map that is already open takes no capability. */
static int members_fd(const struct probes *probes)
{
	return bpf_map__fd(probes->skeleton->maps.members);
}

int probes_add_member(struct probes *probes, pid_t pid, const struct lineage *lineage)
{
	return bpf_map_update_elem(members_fd(probes), &pid, &(struct member){ *lineage }, BPF_NOEXIST);
}

bool probes_count_member(struct probes *probes, pid_t pid)
{
	struct member member;

	if (!probes_find_member(probes, pid, &member) || member.counted)
		return false;
	member.counted = true;
	return bpf_map_update_elem(members_fd(probes), &pid, &member, BPF_EXIST) == 0;
}

void probes_remove_member(struct probes *probes, pid_t pid)
{
	bpf_map_delete_elem(members_fd(probes), &pid);
}

void probes_mark_go(struct probes *probes, pid_t pid)
{
	struct member member;

	if (!probes_find_member(probes, pid, &member) || !member.counted)
		return;
	member.is_go = true;
	bpf_map_update_elem(members_fd(probes), &pid, &member, BPF_EXIST);
}

void probes_set_recipe(struct probes *probes, pid_t pid, enum recipe_slot slot, const struct recipe *recipe)
{
	struct member member;

	if (!probes_find_member(probes, pid, &member))
		return;
	member.recipes[slot] = *recipe;
	member.recipe_changes++;
	bpf_map_update_elem(members_fd(probes), &pid, &member, BPF_EXIST);
}

void probes_mark_jvm(struct probes *probes, pid_t pid)
{
	struct member member;

	if (!probes_find_member(probes, pid, &member))
		return;
	member.is_jvm = true;
	bpf_map_update_elem(members_fd(probes), &pid, &member, BPF_EXIST);
}

bool probes_find_member(const struct probes *probes, pid_t pid, struct member *ret)
{
	struct member unused;

	return bpf_map_lookup_elem(members_fd(probes), &pid, ret ?: &unused) == 0;
}

pid_t probes_next_member(const struct probes *probes, pid_t pid)
{
	pid_t next;

	return bpf_map_get_next_key(members_fd(probes), pid ? &pid : NULL, &next) == 0 ? next : 0;
}

pid_t probes_only_member(const struct probes *probes)
{
	pid_t first = probes_next_member(probes, 0);

	return first && !probes_next_member(probes, first) ? first : 0;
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
