#include "witness/series/call_tree.h"

#include "witness/formats/samples.h"

#define SAMPLE_FRAMES_MAX (16 * MIB)

static int add_node(struct call_tree *tree, uint32_t parent, uint32_t frame)
{
	if (vec_reserve(&tree->values, tree->columns) < 0 ||
	    vec_push(&tree->nodes, (struct call_node){ parent, frame }) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < tree->columns; i++)
		tree->values.items[tree->values.count++] = 0;
	return tree->nodes.count - 1;
}

int call_tree_start(struct call_tree *tree, enum frame_detail detail, size_t columns)
{
	tree->detail = detail;
	tree->columns = columns;
	return profile_new(&tree->frames) ?: add_node(tree, CALL_TREE_ROOT, 0);
}

void call_tree_free(struct call_tree *tree)
{
	profile_free(take_pointer(tree->frames));
	vec_free(&tree->nodes);
	vec_free(&tree->values);
	id_table_free(&tree->children);
}

static uint64_t key_of(uint32_t parent, uint32_t frame)
{
	return (uint64_t)parent << 32 | frame;
}

int call_tree_child(struct call_tree *tree, uint32_t parent, uint32_t frame)
{
	int node = id_table_add(&tree->children, key_of(parent, frame), tree->nodes.count);

	return (size_t)node == tree->nodes.count ? add_node(tree, parent, frame) : node;
}

int64_t *call_tree_inclusive(const struct call_tree *tree)
{
	size_t columns = tree->columns, size = tree->values.count * sizeof(int64_t);
	int64_t *sums = malloc(size);

	if (!sums)
		return NULL;
	memcpy(sums, tree->values.items, size);
	for (size_t node = tree->nodes.count; --node > CALL_TREE_ROOT;)
		for (size_t i = 0; i < columns; i++)
			sums[tree->nodes.items[node].parent * columns + i] += sums[node * columns + i];
	return sums;
}

/* Each node's share of the columns, as an integer that is never above its parent's. */
static uint32_t *weigh(const struct call_tree *tree)
{
	auto_free int64_t *sums = call_tree_inclusive(tree);
	uint32_t *weights = sums ? calloc(tree->nodes.count, sizeof(*weights)) : NULL;

	for (size_t i = 0; weights && i < tree->columns; i++) {
		double scale = (double)INT32_MAX / (double)tree->columns / (double)MAX(sums[i], 1);

		for (size_t node = 0; node < tree->nodes.count; node++)
			weights[node] += (uint32_t)((double)sums[node * tree->columns + i] * scale);
	}
	return weights;
}

static size_t count_above(const uint32_t *weights, size_t count, uint32_t weight)
{
	uint32_t above = 0;

	for (size_t i = 0; i < count; i++)
		above += weights[i] > weight;
	return above;
}

/* The lowest weight that at most `wanted` nodes exceed. */
static uint32_t find_cut(const uint32_t *weights, size_t count, size_t wanted)
{
	uint32_t low = 0, high = INT32_MAX;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (count_above(weights, count, middle) <= wanted)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

/* As nodes move to `kept`, their new numbers take the place of their weights. */
static int move_heaviest(const struct call_tree *tree, uint32_t *weights, size_t wanted, uint32_t other,
			 struct call_tree *kept)
{
	uint32_t cut = find_cut(weights, tree->nodes.count, wanted), *places = weights;
	size_t ties = wanted - count_above(weights, tree->nodes.count, cut);

	for (size_t id = 0; id < tree->nodes.count; id++) {
		struct call_node node = tree->nodes.items[id];
		bool is_tie = weights[id] == cut && ties > 0;
		int place = id == CALL_TREE_ROOT ? CALL_TREE_ROOT : places[node.parent];
		bool in_other = place != CALL_TREE_ROOT && kept->nodes.items[place].frame == other;

		if (id != CALL_TREE_ROOT && (weights[id] > cut || is_tie))
			place = call_tree_child(kept, place, node.frame);
		else if (id != CALL_TREE_ROOT && !in_other)
			place = call_tree_child(kept, place, other);
		if (place < 0)
			return place;
		ties -= is_tie;
		places[id] = place;
		for (size_t i = 0; i < tree->columns; i++)
			kept->values.items[place * tree->columns + i] +=
				tree->values.items[id * tree->columns + i];
	}
	return 0;
}

int call_tree_prune(struct call_tree *tree, size_t max_nodes)
{
	if (tree->nodes.count <= max_nodes + 1)
		return 0;

	auto_call_tree struct call_tree whole = { .columns = tree->columns };
	auto_free uint32_t *weights = weigh(tree);
	int other = profile_add_named_location(tree->frames, PROFILE_NO_MAPPING, FRAME_OTHER,
					       strlen(FRAME_OTHER));

	memcpy(&whole.nodes, &tree->nodes, sizeof(whole.nodes));
	memcpy(&whole.values, &tree->values, sizeof(whole.values));
	memset(&tree->nodes, 0, sizeof(tree->nodes));
	memset(&tree->values, 0, sizeof(tree->values));
	id_table_free(&tree->children);
	if (!weights || other < 0 || add_node(tree, CALL_TREE_ROOT, 0) < 0)
		return -ENOMEM;
	return move_heaviest(&whole, weights, max_nodes + 1, other, tree);
}

static int drop_unused_frames(struct call_tree *tree)
{
	auto_free uint32_t *ids = calloc(intern_count(&tree->frames->locations), sizeof(*ids)); /* plus one */
	auto_profile struct profile *used = NULL;

	id_table_free(&tree->children);
	if (!ids || samples_new_like(tree->frames, 0, 0, &used) < 0)
		return -ENOMEM;
	for (size_t id = 1; id < tree->nodes.count; id++) {
		struct call_node *node = &tree->nodes.items[id];
		int frame = ids[node->frame] ? (int)ids[node->frame] - 1
					     : profile_copy_location(used, tree->frames, node->frame);

		if (frame < 0 || id_table_add(&tree->children, key_of(node->parent, frame), id) < 0)
			return -ENOMEM;
		ids[node->frame] = frame + 1;
		node->frame = frame;
	}
	profile_free(tree->frames);
	tree->frames = take_pointer(used);
	return 0;
}

int call_tree_bound(struct call_tree *tree)
{
	size_t kept = tree->detail == DETAIL_LINES ? CALL_TREE_NODES_MAX : CALL_TREE_NODES_MAX / 2;

	/* Pruning leaves up to as many nodes again, named FRAME_OTHER. */
	if (tree->nodes.count <= kept + kept / 2)
		return 0;
	return call_tree_prune(tree, kept * 3 / 4) ?: drop_unused_frames(tree);
}

static bool has_value(const struct call_tree *tree, size_t node)
{
	for (size_t i = 0; i < tree->columns; i++)
		if (tree->values.items[node * tree->columns + i])
			return true;
	return false;
}

/* A sample repeats its whole path, so a deep tree makes far more frames than it has nodes. */
static int prune_to_fit(struct call_tree *tree)
{
	auto_free uint32_t *depths = calloc(tree->nodes.count, sizeof(*depths));
	size_t frames = 0;

	if (!depths)
		return -ENOMEM;
	for (size_t node = 1; node < tree->nodes.count; node++) {
		depths[node] = depths[tree->nodes.items[node].parent] + 1;
		frames += has_value(tree, node) ? depths[node] : 0;
	}
	if (frames <= SAMPLE_FRAMES_MAX)
		return 0;
	return call_tree_prune(tree, tree->nodes.count / 3) ?: prune_to_fit(tree);
}

int call_tree_make_samples(struct call_tree *tree)
{
	auto_vec vec_of(uint32_t) stack = {};
	int result = prune_to_fit(tree);

	id_table_free(&tree->children);
	if (result < 0 || vec_reserve(&stack, tree->nodes.count) < 0 ||
	    intern_reserve(&tree->frames->samples, tree->nodes.count) < 0)
		return -ENOMEM;
	for (size_t id = 0; result >= 0 && id < tree->nodes.count; id++) {
		if (!has_value(tree, id))
			continue;
		stack.count = 0;
		for (size_t node = id; node != CALL_TREE_ROOT; node = tree->nodes.items[node].parent)
			stack.items[stack.count++] = tree->nodes.items[node].frame;
		result = profile_add_sample(tree->frames, stack.items, stack.count, PROFILE_NO_LABELS,
					    tree->values.items + id * tree->columns);
	}
	return MIN(result, 0);
}
