/* What all runtimes share: recipes, chains, caches, and the weaving of two kinds of frame into one stack. */
#include "ptop/monitor/recipes.h"
#include "ptop/runtimes/cache.h"
#include "ptop/runtimes/chain.h"
#include "ptop/worker/weave.h"
#include "tests/unit/unit.h"

static struct recipe sound_recipe(void)
{
	struct recipe recipe = { .links_max = CHAIN_LINKS_MAX, .hop_count = RECIPE_HOPS_MAX };
	int start = recipe_copy(&recipe, LINK_RECORD, 8, 24);

	recipe_copy(&recipe, start + 16, 0, LINK_BYTES_MAX - recipe.link_size);
	return recipe;
}

#define assert_refused(change)                         \
	do {                                           \
		struct recipe recipe = sound_recipe(); \
                                                       \
		change;                                \
		ck_assert(!recipe_is_sound(&recipe));  \
	} while (0)

START_TEST(a_recipe_may_reach_each_limit_and_not_pass_it)
{
	struct recipe sound = sound_recipe();

	ck_assert(recipe_is_sound(&sound));
	assert_refused(recipe.links_max++);
	assert_refused(recipe.hop_count++);
	assert_refused(recipe.base = UINT64_C(1) << 63);
	assert_refused((recipe.blocks[1].size += 8, recipe.link_size += 8));
	assert_refused((recipe.blocks[1].size--, recipe.link_size--));
	/* Each of these would use bytes that are left from another process's sample. */
	assert_refused(recipe.blocks[1].size -= 8);
	assert_refused(recipe.blocks[1].pointer_at += 8);
	assert_refused(recipe.blocks[1].pointer_at--);
	assert_refused(recipe.blocks[1].pointer_at = offsetof(struct link, size));
}
END_TEST

START_TEST(members_that_lie_near_each_other_share_a_block)
{
	struct recipe recipe = {};
	int near, first, far, absent = 0;

	recipe_copy_members(&recipe, LINK_RECORD,
			    RECIPE_MEMBERS({ 200, &far }, { 30, &near }, { -1, &absent }, { 8, &first }));
	ck_assert(recipe.blocks[0].size == 24 && recipe.blocks[1].size == 8 && !recipe.blocks[2].size);
	ck_assert(first == sizeof(struct link) && near == first + 22 && far == first + 24 && !absent);
}
END_TEST

static size_t trimmed(const char *addresses, bool was_cut)
{
	struct link links[16];
	struct chain_copy chain = { (const uint8_t *)links, sizeof(*links), strlen(addresses) };

	for (size_t i = 0; i < chain.count; i++)
		links[i] = (struct link){ addresses[i], .was_cut = was_cut };
	ck_assert(chain_trim(&chain) == was_cut);
	return chain.count;
}

START_TEST(a_chain_that_runs_in_a_circle_is_cut_after_one_round)
{
	ck_assert_uint_eq(trimmed("", false), 0);
	ck_assert_uint_eq(trimmed("abcdef", false), 6);
	ck_assert_uint_eq(trimmed("abcdef", true), 6);
	ck_assert_uint_eq(trimmed("abcdecdecd", true), 5);
	ck_assert_uint_eq(trimmed("aaaa", true), 1);
}
END_TEST

static int decode_links(const struct link *links, size_t count, struct snapshot *ret)
{
	static struct {
		struct sample_record header;
		struct section section;
		struct link links[3];
	} record;

	record.section = (struct section){ SECTION_CHAINS, count * sizeof(*links) };
	memcpy(record.links, links, record.section.size);
	return snapshot_decode(&record, sizeof(record) - sizeof(record.links) + record.section.size, ret);
}

START_TEST(a_chains_links_must_be_whole_alike_and_together)
{
	const struct link frame = { .size = sizeof(frame) }, label = { .size = sizeof(frame), RECIPE_LABELS };
	struct snapshot snapshot;

	ck_assert_int_eq(decode_links((struct link[]){ frame, frame, label }, 3, &snapshot), 0);
	ck_assert(snapshot.chains[RECIPE_FRAMES].count == 2 && snapshot.chains[RECIPE_LABELS].count == 1);
	ck_assert_int_eq(decode_links((struct link[]){ frame, label, frame }, 3, &snapshot), -EBADMSG);
	ck_assert_int_eq(
		decode_links((struct link[]){ frame, { .size = 2 * sizeof(frame) }, frame }, 3, &snapshot),
		-EBADMSG);
	ck_assert_int_eq(decode_links(&(struct link){ .size = sizeof(frame) + 8 }, 1, &snapshot), -EBADMSG);
	ck_assert_int_eq(decode_links(&(struct link){ .size = 0 }, 1, &snapshot), -EBADMSG);
	ck_assert_int_eq(
		decode_links(&(struct link){ .size = sizeof(frame), RECIPE_SLOT_COUNT }, 1, &snapshot),
		-EBADMSG);
}
END_TEST

START_TEST(a_full_cache_starts_again)
{
	auto_release(cache_free) struct cache cache = {};

	for (int key = 0; key < 4; key++) {
		ck_assert_int_eq(cache_keep(&cache, &key, sizeof(key), strdup("kept"), CACHE_BYTES_MAX / 4),
				 0);
		ck_assert_str_eq(cache_find(&cache, &key, sizeof(key)), "kept");
		ck_assert((cache_find(&cache, &(int){ 0 }, sizeof(key)) != NULL) == (key < 3));
	}
}
END_TEST

static int keep(void *context, uint32_t site)
{
	(void)context;
	return site;
}

/*
 * Both stacks are leaf first, and end in '~' if they are cut, or '$' for a root. A native frame is Foreign, a
 * Helper, the Loop or Inside it. An interpreted one is a letter, followed by '!' if it is an entry, or by its
 * host's index.
 */
static const char *woven(const char *natives, const char *frames)
{
	static struct unwound stack;
	static struct interpreted_stack interpreted;
	static char text[64];
	uint8_t roles[64];

	stack = (struct unwound){ .depth = strcspn(natives, "~"), .is_complete = !strchr(natives, '~') };
	interpreted = (struct interpreted_stack){ .is_complete = !strchr(frames, '~'),
						  .is_root = strchr(frames, '$') };
	for (size_t i = 0; i < stack.depth; i++) {
		stack.sites[i] = (uint8_t)natives[i];
		stack.frames[i].sp = 100 * (i + 1);
		roles[i] = strcspn("FHLI", (char[]){ natives[i], 0 });
	}
	for (; !strchr("~$", *frames); frames++) {
		if (*frames >= 'a')
			interpreted.frames[interpreted.depth++].site = (uint8_t)*frames;
		else if (*frames == '!')
			interpreted.frames[interpreted.depth - 1].is_entry = true;
		else
			interpreted.frames[interpreted.depth - 1].anchor = 100 * (*frames - '0' + 1) + 50;
	}
	ck_assert_int_eq(weave(&stack, roles, &interpreted, keep, NULL), 0);
	for (size_t i = 0; i < stack.depth; i++)
		text[i] = stack.sites[i];
	stpcpy(text + stack.depth, stack.is_complete ? "" : "~");
	return text;
}

START_TEST(loops_and_the_helpers_between_them_give_way)
{
	ck_assert_str_eq(woven("FHILHFHLHF", "ab!cd!"), "FHabFcdHF");
	ck_assert_str_eq(woven("FHHHFHHHF", "ab2cd6"), "FHabFcdHF");
}
END_TEST

START_TEST(a_loop_that_has_no_frame_yet_moves_nothing)
{
	ck_assert_str_eq(woven("LHFLFLF", "a!b!"), "HFaFbF");
}
END_TEST

START_TEST(frames_whose_loop_is_not_found_still_lie_above_the_root)
{
	ck_assert_str_eq(woven("FHHF", "a!b!"), "FabHF");
	ck_assert_str_eq(woven("FLHF", "a!b!"), "FabHF");
	ck_assert_str_eq(woven("FLHF", "a9"), "FaHF");
}
END_TEST

START_TEST(a_whole_chain_mends_a_cut_stack_but_a_cut_chain_cuts_it)
{
	ck_assert_str_eq(woven("FI~", "ab!"), "Fab");
	ck_assert_str_eq(woven("LF~", "a!b!"), "aFb");
	ck_assert_str_eq(woven("LF~", "a!"), "aF~");
	ck_assert_str_eq(woven("HLF~", "a!$"), "Ha");
	ck_assert_str_eq(woven("LFLFLF", "a!b~"), "ab~");
}
END_TEST

UNIT_TESTS("runtimes", a_recipe_may_reach_each_limit_and_not_pass_it,
	   members_that_lie_near_each_other_share_a_block,
	   a_chain_that_runs_in_a_circle_is_cut_after_one_round,
	   a_chains_links_must_be_whole_alike_and_together, a_full_cache_starts_again,
	   loops_and_the_helpers_between_them_give_way, a_loop_that_has_no_frame_yet_moves_nothing,
	   frames_whose_loop_is_not_found_still_lie_above_the_root,
	   a_whole_chain_mends_a_cut_stack_but_a_cut_chain_cuts_it)
