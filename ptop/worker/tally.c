#include "ptop/worker/tally.h"

#include "ptop/unwind/unwind.h"

/* Past this, a stack not seen before keeps only its first few frames, and says that it was cut. */
#define STACK_TABLE_BYTES_MAX (128 * MIB)
#define CROWDED_DEPTH 2

struct lookup {
	struct sites *sites;
	const struct space *space;
	const struct region *recent; /* callers are mostly in the same file */
};

struct stack_builder {
	char thread_name[THREAD_NAME_SIZE];
	uint32_t sites[KERNEL_DEPTH_MAX + UNWIND_DEPTH_MAX + 1];
	size_t depth;
};

void tally_free(struct tally *tally)
{
	intern_free(&tally->stacks);
	vec_free(&tally->counts);
}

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

static int append_site(struct tally *tally, struct stack_builder *stack, struct site site)
{
	int id = sites_add(tally->sites, site);

	if (id >= 0)
		stack->sites[stack->depth++] = id;
	return MIN(id, 0);
}

static int append_kernel_frames(struct tally *tally, struct stack_builder *stack,
				const struct snapshot *snapshot)
{
	struct site site = { .file = FILE_KERNEL };
	int result = 0;

	for (size_t i = 0; result == 0 && i < snapshot->kernel_depth; i++) {
		memcpy(&site.file_offset, snapshot->kernel_frames + i * sizeof(uint64_t), sizeof(uint64_t));
		result = append_site(tally, stack, site);
	}
	return result;
}

/* Returns whether the stack is complete. */
static int append_user_frames(struct tally *tally, struct stack_builder *stack,
			      const struct snapshot *snapshot, const struct space *space)
{
	struct lookup lookup = { tally->sites, space };
	struct unwound user;

	if (!snapshot->has_user_state)
		return stack->depth > 0;

	int result = unwind(snapshot, &(struct unwind_code){ find_site, &lookup }, &user);

	if (result < 0)
		return result;
	if (user.depth == 0)
		return append_site(tally, stack, (struct site){ .file = FILE_ANONYMOUS });
	memcpy(stack->sites + stack->depth, user.sites, user.depth * sizeof(*user.sites));
	stack->depth += user.depth;
	return user.is_complete;
}

static size_t key_size(const struct stack_builder *stack)
{
	return sizeof(struct tallied_stack) + stack->depth * sizeof(*stack->sites);
}

int tally_add(struct tally *tally, const struct snapshot *snapshot, const struct space *space)
{
	struct stack_builder stack;

	stack.depth = 0;
	strncpy(stack.thread_name, snapshot->header.thread_name, sizeof(stack.thread_name));

	int complete = append_kernel_frames(tally, &stack, snapshot)
			       ?: append_user_frames(tally, &stack, snapshot, space);

	if (complete < 0)
		return complete;
	if (tally->stacks.keys.count > STACK_TABLE_BYTES_MAX &&
	    intern_find(&tally->stacks, &stack, key_size(&stack)) < 0) {
		stack.depth = MIN(stack.depth, CROWDED_DEPTH);
		complete = false;
	}
	if (!complete && append_site(tally, &stack, (struct site){ .file = FILE_TRUNCATED }) < 0)
		return -ENOMEM;

	int id = intern_add(&tally->stacks, &stack, key_size(&stack));

	if (id < 0 || ((size_t)id == tally->counts.count && vec_push(&tally->counts, 0) < 0))
		return -ENOMEM;
	tally->counts.items[id]++;
	tally->samples++;
	tally->truncated += !complete;
	if (space && space->program < tally->sites->binaries->files.count)
		tally->sites->binaries->files.items[space->program]->samples_as_program++;
	return 0;
}

const struct tallied_stack *tally_stack(const struct tally *tally, size_t id, size_t *ret_depth)
{
	*ret_depth = (intern_key_size(&tally->stacks, id) - sizeof(struct tallied_stack)) / sizeof(uint32_t);
	return intern_key(&tally->stacks, id);
}
