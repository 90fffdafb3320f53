#include "ptop/runtimes/chain.h"

#include <assert.h>

/* Copying this many bytes more costs less than another read. */
#define GAP_BYTES_MAX 40

void recipe_hop(struct recipe *recipe, int32_t offset)
{
	assert(recipe->hop_count < RECIPE_HOPS_MAX);
	recipe->hops[recipe->hop_count++] = offset;
}

static size_t block_count(const struct recipe *recipe)
{
	size_t count = 0;

	while (count < RECIPE_BLOCKS_MAX && recipe->blocks[count].size)
		count++;
	return count;
}

int recipe_copy(struct recipe *recipe, int pointer_at, int from, int to)
{
	const int word = sizeof(uint64_t), start = from & -word,
		  at = recipe->link_size ?: sizeof(struct link);
	size_t count = block_count(recipe);

	assert(count < RECIPE_BLOCKS_MAX);
	recipe->blocks[count] = (struct recipe_block){ pointer_at, roundup(to - start, word), start };
	recipe->link_size = at + recipe->blocks[count].size;
	assert(recipe->link_size <= LINK_BYTES_MAX);
	return at - start;
}

int recipe_copy_string(struct recipe *recipe, int pointer_at, int length_max)
{
	recipe->string_blocks |= 1U << block_count(recipe);
	return recipe_copy(recipe, pointer_at, 0, length_max + RECIPE_TAG_BITS);
}

static int compare_members(const void *a, const void *b)
{
	return compare_numbers(((const struct recipe_member *)a)->offset,
			       ((const struct recipe_member *)b)->offset);
}

void recipe_copy_members(struct recipe *recipe, int pointer_at, struct recipe_member *members, size_t count)
{
	size_t first = 0;

	qsort(members, count, sizeof(*members), compare_members);
	while (first < count && members[first].offset < 0)
		first++;
	for (size_t end = first + 1; first < count; end++) {
		if (end < count && members[end].offset - members[end - 1].offset <= GAP_BYTES_MAX)
			continue;
		for (int start = recipe_copy(recipe, pointer_at, members[first].offset,
					     members[end - 1].offset + 1);
		     first < end; first++)
			*members[first].ret_at = start + members[first].offset;
	}
}

static uint64_t address_of(const struct chain_copy *chain, size_t index)
{
	return link_header(chain_link(chain, index)).address;
}

bool chain_trim(struct chain_copy *chain)
{
	size_t last = chain->count - 1, period = 1, start = 0;

	if (!chain->count || !link_header(chain_link(chain, last)).was_cut)
		return false;
	while (period <= last && address_of(chain, last - period) != address_of(chain, last))
		period++;
	while (start + period <= last && address_of(chain, start) != address_of(chain, start + period))
		start++;
	chain->count = MIN(chain->count, start + period);
	return true;
}
