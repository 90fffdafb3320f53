/* The methods that merge stacks, as a flame graph or as pprof. */
#include "common/pprof.h"
#include "witness/hub/profiles/querier.h"
#include "witness/series/packer.h"

#define DEFAULT_NODES 8192
#define ROOT_NAME "total"
#define NUMBERS_FOR_A_COLUMN 3

/* A flame graph being laid out, a level at a time. */
struct layout {
	const struct call_tree *tree;
	int64_t *totals, *starts; /* by node, then column */
	uint32_t *by_parent;	  /* the nodes but the root, by parent and then by name */
	uint32_t *first_child;	  /* by node, and one more: a place in `by_parent` */
	uint32_t *queue;
	uint32_t *name_numbers; /* by string */
	vec_of(char *) names;
	vec_of(Querier__Level *) levels;
	int64_t max_self;
};

static uint32_t name_of(const struct call_tree *tree, uint32_t node)
{
	const struct profile_location *frame = profile_location(tree->frames, tree->nodes.items[node].frame);

	return profile_function(tree->frames, frame->lines[0].function)->name;
}

static int by_parent_and_name(const void *left, const void *right, void *context)
{
	const struct call_tree *tree = context;
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return compare_numbers(tree->nodes.items[a].parent, tree->nodes.items[b].parent)
		       ?: strcmp(profile_string(tree->frames, name_of(tree, a)),
				 profile_string(tree->frames, name_of(tree, b)));
}

static int layout_start(struct layout *layout)
{
	const struct call_tree *tree = layout->tree;
	size_t count = tree->nodes.count;

	layout->totals = call_tree_inclusive(tree);
	layout->starts = calloc(tree->values.count, sizeof(int64_t));
	layout->by_parent = calloc(count, sizeof(uint32_t));
	layout->first_child = calloc(count + 1, sizeof(uint32_t));
	layout->queue = calloc(count, sizeof(uint32_t));
	layout->name_numbers = calloc(intern_count(&tree->frames->strings), sizeof(uint32_t));
	if (!layout->totals || !layout->starts || !layout->by_parent || !layout->first_child ||
	    !layout->queue || !layout->name_numbers || vec_push(&layout->names, ROOT_NAME) < 0)
		return -ENOMEM;
	for (size_t node = 1; node < count; node++) {
		layout->by_parent[node - 1] = node;
		layout->first_child[tree->nodes.items[node].parent + 1]++;
	}
	for (size_t node = 0; node < count; node++)
		layout->first_child[node + 1] += layout->first_child[node];
	qsort_r(layout->by_parent, count - 1, sizeof(uint32_t), by_parent_and_name, (void *)tree);
	return 0;
}

static int number_name(struct layout *layout, uint32_t node)
{
	if (node == CALL_TREE_ROOT)
		return 0;

	uint32_t name = name_of(layout->tree, node), *number = &layout->name_numbers[name];

	if (!*number && vec_push(&layout->names, (char *)profile_string(layout->tree->frames, name)) < 0)
		return -ENOMEM;
	return *number = *number ?: layout->names.count - 1;
}

/* A node's own value comes first, and its children follow it. Returns the new end of the queue. */
static size_t queue_children(struct layout *layout, uint32_t node, size_t end)
{
	size_t columns = layout->tree->columns;

	for (size_t column = 0; column < columns; column++) {
		int64_t start = layout->starts[node * columns + column] +
				layout->tree->values.items[node * columns + column];

		for (size_t i = layout->first_child[node]; i < layout->first_child[node + 1]; i++) {
			layout->starts[layout->by_parent[i] * columns + column] = start;
			start += layout->totals[layout->by_parent[i] * columns + column];
		}
	}
	for (size_t i = layout->first_child[node]; i < layout->first_child[node + 1]; i++)
		layout->queue[end++] = layout->by_parent[i];
	return end;
}

/* For each column, the gap from the node before, the total and the node's own value; then its name. */
static int add_level(struct asking *asking, struct layout *layout, const uint32_t *nodes, size_t count)
{
	size_t columns = layout->tree->columns, numbers = count * (NUMBERS_FOR_A_COLUMN * columns + 1);
	Querier__Level **level = asking_new_messages(asking, &querier__level__descriptor, 1);
	int64_t *out = arena_allocate(&asking->arena, numbers * sizeof(*out)), edges[PROFILE_TYPES_MAX] = {};

	if (!level || !out || vec_push(&layout->levels, *level) < 0)
		return -ENOMEM;
	(*level)->values = out;
	(*level)->n_values = numbers;
	for (size_t i = 0; i < count; i++) {
		for (size_t column = 0, at = nodes[i] * columns; column < columns; column++, at++) {
			*out++ = layout->starts[at] - edges[column];
			*out++ = layout->totals[at];
			*out++ = layout->tree->values.items[at];
			edges[column] = layout->starts[at] + layout->totals[at];
			layout->max_self = MAX(layout->max_self, layout->tree->values.items[at]);
		}
		*out = number_name(layout, nodes[i]);
		if (*out++ < 0)
			return -ENOMEM;
	}
	return 0;
}

static int lay_out(struct asking *asking, struct call_tree *tree, int64_t max_nodes, struct layout *layout)
{
	size_t limit =
		max_nodes < 0 ? CALL_TREE_NODES_MAX : MIN(max_nodes ?: DEFAULT_NODES, CALL_TREE_NODES_MAX);
	int result = call_tree_prune(tree, limit) ?: layout_start(layout);

	for (size_t first = 0, end = 1; result == 0 && first < end;) {
		size_t level_end = end;

		result = add_level(asking, layout, layout->queue + first, end - first);
		while (first < level_end)
			end = queue_children(layout, layout->queue[first++], end);
	}
	if (asking->arena.exhausted)
		return error_set(asking->error, -E2BIG, "the flame graph is too large; lower maxNodes");
	return result != 0 ? error_set(asking->error, -ENOMEM, "out of memory") : 0;
}

static void layout_free(struct layout *layout)
{
	free(layout->totals);
	free(layout->starts);
	free(layout->by_parent);
	free(layout->first_child);
	free(layout->queue);
	free(layout->name_numbers);
	vec_free(&layout->names);
	vec_free(&layout->levels);
}

#define fill_graph(graph, layout)                                                              \
	((graph)->names = (layout)->names.items, (graph)->n_names = (layout)->names.count,     \
	 (graph)->levels = (layout)->levels.items, (graph)->n_levels = (layout)->levels.count, \
	 (graph)->max_self = (layout)->max_self)

static int merge_columns(struct asking *asking, const struct series_query *queries, size_t count,
			 struct call_tree *tree)
{
	int result =
		call_tree_start(tree, DETAIL_NAMES, count) < 0 ? profile_explain(-ENOMEM, asking->error) : 0;

	for (size_t i = 0; result == 0 && i < count; i++)
		result = series_merge_into(asking->store, &queries[i], tree, i, asking->error);
	return result;
}

static int reply_flame_graph(struct asking *asking, const struct series_query *query, int64_t max_nodes)
{
	Querier__StacktracesResponse response = QUERIER__STACKTRACES_RESPONSE__INIT;
	Querier__FlameGraph graph = QUERIER__FLAME_GRAPH__INIT;
	auto_call_tree struct call_tree tree = {};
	auto_release(layout_free) struct layout layout = { &tree };
	int result = merge_columns(asking, query, 1, &tree) ?: lay_out(asking, &tree, max_nodes, &layout);

	if (result != 0)
		return result;
	fill_graph(&graph, &layout);
	graph.total = layout.totals[CALL_TREE_ROOT];
	response.flamegraph = &graph;
	return asking_reply(asking, &response.base);
}

static int merge_as_pprof(struct asking *asking, const struct series_query *query, int64_t max_nodes,
			  struct buffer *out)
{
	auto_profile struct profile *profile = NULL;
	int result = series_merge(asking->store, query, DETAIL_LINES, MAX(max_nodes, 0), &profile, NULL,
				  asking->error);

	return result ?: pprof_encode_plain(profile, out) < 0 ? profile_explain(-ENOMEM, asking->error) : 0;
}

/* Makes the bytes the value of a field. */
static void wrap(struct packer *message, unsigned int field)
{
	auto_packer struct packer inner = *message;

	*message = (struct packer){};
	pack_number(message, field << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
	pack_part(message, &inner);
}

static int reply_stacktraces(struct asking *asking, const struct series_query *query, Querier__Format format,
			     int64_t max_nodes)
{
	const ProtobufCMessageDescriptor *type = &querier__stacktraces_response__descriptor;
	auto_packer struct packer message = {};

	if (format == QUERIER__FORMAT__PROFILE_FORMAT_UNSPECIFIED ||
	    format == QUERIER__FORMAT__PROFILE_FORMAT_FLAMEGRAPH)
		return reply_flame_graph(asking, query, max_nodes);
	if (format != QUERIER__FORMAT__PROFILE_FORMAT_PPROF)
		return error_set(asking->error, -ENOSYS, "the format must be a flame graph or pprof");

	int result = merge_as_pprof(asking, query, max_nodes, &message.bytes);

	if (result < 0)
		return result;
	wrap(&message, querier__wrapped_profile__descriptor.fields[0].id);
	wrap(&message, protobuf_c_message_descriptor_get_field_by_name(type, "pprof")->id);
	return message.failed ? profile_explain(-ENOMEM, asking->error)
			      : connect_reply_packed(asking->call, type, &message.bytes, asking->error);
}

static int read_stacktraces(struct asking *asking, const Querier__StacktracesRequest *request,
			    struct series_query *ret)
{
	*ret = query_of(asking, request);
	ret->upload_ids = texts_of(request, profile_id_selector);
	ret->trace_ids = texts_of(request, trace_id_selector);
	ret->span_ids = texts_of(request, span_selector);
	return asking_call_site(asking, request->stack_trace_selector, ret);
}

int querier_stacktraces(struct asking *asking, const void *message)
{
	const Querier__StacktracesRequest *request = message;
	struct series_query query;

	return read_stacktraces(asking, request, &query)
		       ?: reply_stacktraces(asking, &query, request->format, request->max_nodes);
}

int querier_span_profile(struct asking *asking, const void *message)
{
	const Querier__SpanProfileRequest *request = message;
	struct series_query query = query_of(asking, request);

	query.span_ids = texts_of(request, span_selector);
	if (!query.span_ids.count)
		return error_set(asking->error, -EINVAL, "give at least one span id");
	return reply_stacktraces(asking, &query, request->format, request->max_nodes);
}

int querier_profile(struct asking *asking, const void *message)
{
	const Querier__ProfileRequest *request = message;
	struct series_query query = query_of(asking, request);
	auto_buffer struct buffer pprof = {};

	query.upload_ids = texts_of(request, profile_id_selector);
	query.trace_ids = texts_of(request, trace_id_selector);
	return asking_call_site(asking, request->stack_trace_selector, &query) ?:
		       merge_as_pprof(asking, &query, request->max_nodes, &pprof) ?:
		       connect_reply_packed(asking->call, &pprof__profile__descriptor, &pprof, asking->error);
}

/* Both sides are pruned as one tree, so that a call which is small on one side does not read as absent there.
 */
int querier_diff(struct asking *asking, const void *message)
{
	const Querier__DiffRequest *request = message;
	Querier__DiffResponse response = QUERIER__DIFF_RESPONSE__INIT;
	Querier__FlameGraphDiff graph = QUERIER__FLAME_GRAPH_DIFF__INIT;
	auto_call_tree struct call_tree tree = {};
	auto_release(layout_free) struct layout layout = { &tree };
	struct series_query sides[2];

	if (!request->left || !request->right)
		return error_set(asking->error, -EINVAL, "give both left and right");

	int result = read_stacktraces(asking, request->left, &sides[0])
			     ?: read_stacktraces(asking, request->right, &sides[1]);

	result = result ?: merge_columns(asking, sides, 2, &tree);
	result = result
			 ?: lay_out(asking, &tree, request->left->max_nodes ?: request->right->max_nodes,
				    &layout);
	if (result != 0)
		return result;
	fill_graph(&graph, &layout);
	graph.left_ticks = layout.totals[0];
	graph.right_ticks = layout.totals[1];
	graph.total = graph.left_ticks + MIN(graph.right_ticks, INT64_MAX - graph.left_ticks);
	response.flamegraph = &graph;
	return asking_reply(asking, &response.base);
}
