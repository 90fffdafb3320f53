#include "ptop/worker/stacks.h"

#include "ptop/worker/guest_stack.h"

/* Past this, a stack not seen before keeps only its first few frames, and says that it was cut. */
#define STACK_TABLE_BYTES_MAX (128 * MIB)
#define CROWDED_DEPTH 2

struct lookup {
	struct sites *sites;
	const struct space *space;
	const struct region *recent; /* callers are mostly in the same file */
};

static bool locate(struct lookup *lookup, uint64_t pc, bool is_call, struct site *ret)
{
	const struct region *region = lookup->recent;
	uint64_t address = pc - is_call;

	if (!region || address < region->start || address >= region->end)
		region = lookup->recent = space_region(lookup->space, address);
	if (!region)
		return false;
	if (region->file == FILE_ANONYMOUS)
		*ret = (struct site){ .file = FILE_ANONYMOUS };
	else
		*ret = (struct site){ address - region->start + region->file_offset, region->file, is_call };
	return true;
}

static int find_site(void *context, uint64_t pc, bool is_call, struct rule *ret_rule)
{
	struct lookup *lookup = context;
	struct site site;
	int id = locate(lookup, pc, is_call, &site) ? sites_add(lookup->sites, site) : -EFAULT;

	if (id >= 0)
		*ret_rule = lookup->sites->rules.items[id];
	return id;
}

static int add_entry(struct stacks *stacks, const void *bytes, size_t size)
{
	if (!intern_count(&stacks->all) && intern_add(&stacks->all, NULL, 0) != EMPTY_STACK)
		return -ENOMEM;
	return intern_add(&stacks->all, bytes, size);
}

int stacks_add_sites(struct stacks *stacks, const uint32_t *sites, size_t depth)
{
	return add_entry(stacks, sites, depth * sizeof(*sites));
}

static int add_kernel_stack(struct stacks *stacks, const struct snapshot *snapshot)
{
	uint32_t sites[KERNEL_DEPTH_MAX];
	struct site site = { .file = FILE_KERNEL };

	for (size_t i = 0; i < snapshot->kernel_depth; i++) {
		memcpy(&site.file_offset, snapshot->kernel_frames + i * sizeof(uint64_t), sizeof(uint64_t));

		int id = sites_add(stacks->sites, site);

		if (id < 0)
			return id;
		sites[i] = id;
	}
	return stacks_add_sites(stacks, sites, snapshot->kernel_depth);
}

static int append_marker(struct stacks *stacks, struct unwound *stack, uint32_t file)
{
	int id = sites_add(stacks->sites, (struct site){ .file = file });

	stack->depth = MIN(stack->depth, ARRAY_SIZE(stack->sites) - 1);
	stack->sites[stack->depth++] = id;
	return MIN(id, 0);
}

static int add_user_stack(struct stacks *stacks, const struct snapshot *snapshot, const struct space *space,
			  struct label_list *labels)
{
	struct lookup lookup = { stacks->sites, space };
	struct unwind_code code = { find_site, &lookup };
	struct unwound user;
	int result = space && space->guest
			     ? guest_stack_unwind(space->guest, snapshot, &code, stacks->sites, &user, labels)
			     : unwind(snapshot, &code, &user);

	if (result == 0 && user.depth == 0)
		result = append_marker(stacks, &user, FILE_ANONYMOUS);
	if (result == 0 && stacks->all.keys.count > STACK_TABLE_BYTES_MAX &&
	    intern_find(&stacks->all, user.sites, user.depth * sizeof(*user.sites)) < 0) {
		user.depth = MIN(user.depth, CROWDED_DEPTH);
		user.is_complete = false;
	}
	if (result == 0 && !user.is_complete)
		result = append_marker(stacks, &user, FILE_TRUNCATED);
	return result ?: stacks_add_sites(stacks, user.sites, user.depth);
}

int stacks_add(struct stacks *stacks, const struct snapshot *snapshot, const struct space *space,
	       struct stack_pair *ret)
{
	const struct binaries *binaries = stacks->sites->binaries;
	auto_buffer struct label_list labels = { .labelling = &stacks->labelling };
	int kernel = add_kernel_stack(stacks, snapshot);
	int user = snapshot->has_user_state || kernel == EMPTY_STACK
			   ? add_user_stack(stacks, snapshot, space, &labels)
			   : EMPTY_STACK;
	int labels_id = labels.bytes.count && stacks->all.keys.count <= STACK_TABLE_BYTES_MAX
				? intern_add(&stacks->all, labels.bytes.items, labels.bytes.count)
				: EMPTY_STACK;

	if (kernel < 0 || user < 0 || labels_id < 0)
		return -ENOMEM;
	if (space && space->program < binaries->files.count)
		binaries->files.items[space->program]->samples_as_program++;
	*ret = (struct stack_pair){ kernel, user, labels_id };
	return 0;
}

const uint32_t *stacks_get(const struct stacks *stacks, uint32_t id, size_t *ret_depth)
{
	*ret_depth = id == EMPTY_STACK ? 0 : intern_key_size(&stacks->all, id) / sizeof(uint32_t);
	return *ret_depth ? intern_key(&stacks->all, id) : NULL;
}

bool stacks_is_truncated(const struct stacks *stacks, uint32_t id)
{
	size_t depth;
	const uint32_t *sites = stacks_get(stacks, id, &depth);

	return depth && sites_get(stacks->sites, sites[depth - 1])->file == FILE_TRUNCATED;
}

const char *stacks_labels(const struct stacks *stacks, uint32_t id, size_t *ret_size)
{
	*ret_size = id == EMPTY_STACK ? 0 : intern_key_size(&stacks->all, id);
	return *ret_size ? intern_key(&stacks->all, id) : "";
}

int stacks_carry(struct stacks *stacks, const struct intern *earlier, uint32_t *id)
{
	if (*id == EMPTY_STACK)
		return 0;

	int carried = add_entry(stacks, intern_key(earlier, *id), intern_key_size(earlier, *id));

	*id = MAX(carried, EMPTY_STACK);
	return MIN(carried, 0);
}
