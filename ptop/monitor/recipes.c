#include "ptop/monitor/recipes.h"

#define WORD sizeof(uint64_t)

/* A block may follow the record's own address, its holder's, or a word that an earlier block copied. */
static bool is_copied_word(size_t at, size_t link_size)
{
	return at % WORD == 0 && at < link_size &&
	       (at <= offsetof(struct link, holder) || at >= sizeof(struct link));
}

bool recipe_is_sound(const struct recipe *recipe)
{
	size_t link_size = sizeof(struct link);

	for (size_t i = 0; i < RECIPE_BLOCKS_MAX && recipe->blocks[i].size; i++) {
		if (recipe->blocks[i].size % WORD || !is_copied_word(recipe->blocks[i].pointer_at, link_size))
			return false;
		link_size += recipe->blocks[i].size;
	}
	return link_size == recipe->link_size && link_size <= LINK_BYTES_MAX && recipe->base <= INT64_MAX &&
	       recipe->hop_count <= RECIPE_HOPS_MAX && recipe->links_max <= CHAIN_LINKS_MAX;
}
