#include "ptop/runtimes/go_stacks.h"

#include "ptop/symbols/gopclntab.h"

/* Comes first in the stack of a lock of the runtime's own. */
#define LOGICAL_STACK_MARK UINT64_MAX
#define INLINED_MAX 64

static struct go_site describe(struct sites *sites, struct site site)
{
	struct binary *binary = binaries_get(sites->binaries, site.file);
	struct gopclntab *table = binary && binary->module ? module_gopclntab(binary->module) : NULL;
	struct go_frame frame;
	uint64_t address, inliner;

	if (!table || module_address_of(binary->module, site.file_offset, &address) < 0 ||
	    gopclntab_frame(table, address, &frame) < 0)
		return (struct go_site){ .is_known = true };
	return (struct go_site){
		.is_known = true,
		.is_runtime =
			starts_with(frame.name, "runtime.") || starts_with(frame.name, "internal/runtime/"),
		.is_root = frame.is_top || frame.writes_sp,
		.to_inliner = gopclntab_inliner(table, address, &inliner) == 0 ? inliner - address : 0,
	};
}

/* Returns the site's number. */
static int add_site(struct go_stacks *go, const struct go_code_map *map, uint64_t pc, struct go_site *ret)
{
	uint64_t call = pc - 1;
	const struct region *region =
		call >= map->text.start && call < map->text.end ? &map->text : space_region(map->space, call);
	struct site site = { .file = FILE_ANONYMOUS };

	if (region && region->file != FILE_ANONYMOUS)
		site = (struct site){ call - region->start + region->file_offset, region->file, true };

	int id = sites_add(go->stacks->sites, site);

	while (id >= 0 && go->sites.count <= (size_t)id)
		if (vec_push(&go->sites, (struct go_site){}) < 0)
			return -ENOMEM;
	if (id < 0)
		return id;
	if (!go->sites.items[id].is_known)
		go->sites.items[id] = describe(go->stacks->sites, site);
	*ret = go->sites.items[id];
	return id;
}

/*
 * A site is named with all the functions that it was inlined into. The runtime lists those too, except where
 * they are wrappers or it followed frame pointers. Returns how many of `pcs` the first one stands for.
 */
static int count_covered(struct go_stacks *go, const struct go_code_map *map, const uint64_t *pcs,
			 size_t depth, struct go_site site)
{
	uint64_t pc = pcs[0];
	size_t covered = 1;

	for (int level = 0; site.to_inliner && covered < depth && level < INLINED_MAX; level++) {
		pc += site.to_inliner;
		covered += pcs[covered] == pc;
		if (add_site(go, map, pc, &site) < 0)
			return -ENOMEM;
	}
	return covered;
}

int go_stacks_add(struct go_stacks *go, const struct go_code_map *map, enum go_profile profile,
		  const uint64_t *pcs, size_t depth)
{
	uint32_t sites[GO_DEPTH_MAX + 1];
	struct go_site site = {};
	size_t count = 0, in_runtime = 0;
	bool is_marked = depth && pcs[0] == LOGICAL_STACK_MARK;

	for (size_t i = is_marked; i < depth;) {
		int id = add_site(go, map, pcs[i], &site);
		int covered = id < 0 ? id : count_covered(go, map, pcs + i, depth - i, site);

		if (covered < 0)
			return covered;
		in_runtime += profile == GO_HEAP && site.is_runtime && in_runtime == count;
		sites[count++] = id;
		i += covered;
	}
	if (in_runtime == count)
		in_runtime = 0;
	/* The limit on depth varies. A marked stack of one frame is the runtime's name for waits that it
	 * lost. */
	if (!site.is_root && !(is_marked && count == 1)) {
		int id = sites_add(go->stacks->sites, (struct site){ .file = FILE_TRUNCATED });

		if (id < 0)
			return id;
		sites[count++] = id;
	}
	return stacks_add_sites(go->stacks, sites + in_runtime, count - in_runtime);
}
