/* The millions of numbers are printed directly, as they would cost far more as jansson's objects. */
#include "witness/web/graph.h"

#include <inttypes.h>

#include "witness/diff/fields.h"
#include "witness/diff/frame_name.h"
#include "witness/web/functions.h"

struct graph {
	struct capture *const *captures[SIDE_COUNT];
	size_t counts[SIDE_COUNT];
	const char *own_pattern;
	FILE *out;
	struct error *error;
};

/* One choice of the type switch. */
struct series {
	const char *name[SIDE_COUNT], *unit[SIDE_COUNT];
};

struct drawing {
	const char *axis;
	size_t side_count;
	struct series series[PROFILE_TYPES_MAX];
	size_t series_count, default_series;
	struct named_stacks stacks; /* a column for each series and side */
	struct intern nodes;	    /* each a struct node; the root is not among them */
	vec_of(uint32_t) rows;	    /* by node, from the root on: the stack that ends there, plus one */
	struct functions functions;
};

struct node {
	uint32_t parent, name;
};

static void drawing_free(struct drawing *drawing)
{
	named_stacks_free(&drawing->stacks);
	intern_free(&drawing->nodes);
	vec_free(&drawing->rows);
	functions_free(&drawing->functions);
}

static size_t column_of(const struct drawing *drawing, size_t series, enum side side)
{
	return series * drawing->side_count + (side == BASE);
}

static const struct profile *profile_at(const struct graph *graph, enum side side, size_t index,
					const char *axis)
{
	const struct capture_axis *found = capture_find_axis(graph->captures[side][index], axis);

	return found ? found->profile : NULL;
}

static const struct profile *first_profile(const struct graph *graph, enum side side, const char *axis)
{
	for (size_t i = 0; i < graph->counts[side]; i++)
		if (profile_at(graph, side, i, axis))
			return profile_at(graph, side, i, axis);
	return NULL;
}

static void set_series(struct series *series, enum side side, const struct profile *profile, size_t type)
{
	series->name[side] = profile_string(profile, profile->types[type].name);
	series->unit[side] = profile_string(profile, profile->types[type].unit);
}

/* The types that both sides have. Shares can be compared even where they have none in common. */
static void choose_series(const struct graph *graph, struct drawing *drawing)
{
	const struct profile *head = first_profile(graph, HEAD, drawing->axis);
	const struct profile *base = first_profile(graph, BASE, drawing->axis) ?: head;

	for (size_t type = 0; type < head->type_count; type++) {
		int base_type = profile_find_type(base, profile_string(head, head->types[type].name));

		if (base_type < 0)
			continue;
		if (type == head->default_type)
			drawing->default_series = drawing->series_count;
		set_series(&drawing->series[drawing->series_count], HEAD, head, type);
		set_series(&drawing->series[drawing->series_count++], BASE, base, base_type);
	}
	if (drawing->series_count == 0) {
		set_series(&drawing->series[drawing->series_count], HEAD, head, head->default_type);
		set_series(&drawing->series[drawing->series_count++], BASE, base, base->default_type);
	}
}

static int add_profile(struct drawing *drawing, enum side side, const struct profile *profile)
{
	int columns[PROFILE_TYPES_MAX];

	for (size_t type = 0; type < profile->type_count; type++)
		columns[type] = COLUMN_UNUSED;
	for (size_t i = 0; i < drawing->series_count; i++) {
		int type = profile_find_type(profile, drawing->series[i].name[side]);

		if (type >= 0 &&
		    equals(profile_string(profile, profile->types[type].unit), drawing->series[i].unit[side]))
			columns[type] = column_of(drawing, i, side);
	}
	return named_stacks_add(&drawing->stacks, profile, columns);
}

static int pool_profiles(const struct graph *graph, struct drawing *drawing)
{
	auto_vec vec_of(struct run) runs = {};
	const struct series *series = &drawing->series[drawing->default_series];
	int result = 0;

	drawing->stacks.columns = drawing->series_count * drawing->side_count;
	drawing->stacks.rename = graph->counts[BASE] ? frame_name_normalize : NULL;
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		for (size_t i = 0; i < graph->counts[side] && result == 0; i++) {
			const struct profile *profile = profile_at(graph, side, i, drawing->axis);
			int type = profile ? profile_find_type(profile, series->name[side]) : -ENOENT;

			result = profile ? add_profile(drawing, side, profile) : 0;
			if (result == 0 && type >= 0)
				result = vec_push(&runs, (struct run){ profile, type, side, .samples = 1 });
		}
	}
	if (result < 0)
		return profile_explain(result, graph->error);
	return functions_survey(&drawing->functions, &drawing->stacks, runs.items, runs.count,
				graph->own_pattern, graph->error);
}

static int grow_tree(struct drawing *drawing)
{
	if (vec_push(&drawing->rows, 0) < 0)
		return -ENOMEM;
	for (size_t row = 0, depth; row < intern_count(&drawing->stacks.rows); row++) {
		const uint32_t *names = named_stacks_row(&drawing->stacks, row, &depth);
		int node = 0;

		for (size_t i = 0; i < depth; i++) {
			node = intern_add(&drawing->nodes, &(struct node){ node, names[i] },
					  sizeof(struct node)) +
			       1;
			if (node <= 0 ||
			    ((size_t)node == drawing->rows.count && vec_push(&drawing->rows, 0) < 0))
				return -ENOMEM;
		}
		drawing->rows.items[node] = row + 1;
	}
	return 0;
}

void graph_print_string(const char *before, const char *text, FILE *out)
{
	auto_json json_t *string = json_string(text);

	fputs(before, out);
	if (json_dumpf(string, out, JSON_ENCODE_ANY) < 0)
		fputs("\"" FRAME_UNKNOWN "\"", out);
}

static void print_texts(const char *key, const struct intern *texts, FILE *out)
{
	fprintf(out, ",\"%s\":[", key);
	for (size_t id = 0; id < intern_count(texts); id++)
		graph_print_string(id ? "," : "", intern_key(texts, id), out);
	fputc(']', out);
}

static void print_functions(const struct drawing *drawing, FILE *out)
{
	const struct intern *names = &drawing->stacks.names;

	print_texts("names", names, out);
	print_texts("files", &drawing->functions.files, out);
	fputs(",\"functions\":[", out);
	for (size_t id = 0; id < intern_count(names); id++) {
		const struct function *function = &drawing->functions.by_name[id];

		fprintf(out, "%s[%d,%u,%u", id ? "," : "", function->is_own, function->file, function->line);
		if (function->spelling && !equals(function->spelling, intern_key(names, id)))
			graph_print_string(",", function->spelling, out);
		fputc(']', out);
	}
	fputc(']', out);
}

static void print_tree(const struct drawing *drawing, FILE *out)
{
	fputs(",\"tree\":[0,-1", out);
	for (size_t id = 0; id < intern_count(&drawing->nodes); id++) {
		const struct node *node = intern_key(&drawing->nodes, id);

		fprintf(out, ",%zu,%u", id + 1 - node->parent, node->name);
	}
	fputc(']', out);
}

static void print_side(const struct drawing *drawing, size_t series, enum side side, FILE *out)
{
	const struct named_stacks *stacks = &drawing->stacks;
	size_t column = column_of(drawing, series, side);

	fprintf(out, ",\"%s\":", side == BASE ? "base" : "head");
	graph_print_string("{\"unit\":", drawing->series[series].unit[side], out);
	fputs(",\"values\":[", out);
	vec_for_each(row, &drawing->rows) {
		fputs(row == drawing->rows.items ? "" : ",", out);
		if (*row)
			fprintf(out, "%" PRId64, stacks->values.items[(*row - 1) * stacks->columns + column]);
		else
			fputc('0', out);
	}
	fputs("]}", out);
}

static int print_axis(const struct graph *graph, const char *axis)
{
	auto_release(drawing_free) struct drawing drawing = { axis, graph->counts[BASE] ? SIDE_COUNT : 1 };
	FILE *out = graph->out;

	choose_series(graph, &drawing);

	int result = pool_profiles(graph, &drawing);

	if (result < 0)
		return result;
	if (grow_tree(&drawing) < 0)
		return profile_explain(-ENOMEM, graph->error);
	graph_print_string("{\"name\":", axis, out);
	print_functions(&drawing, out);
	print_tree(&drawing, out);
	fprintf(out, ",\"defaultType\":%zu,\"types\":[", drawing.default_series);
	for (size_t i = 0; i < drawing.series_count; i++) {
		graph_print_string(i ? ",{\"name\":" : "{\"name\":", drawing.series[i].name[HEAD], out);
		print_side(&drawing, i, HEAD, out);
		if (graph->counts[BASE])
			print_side(&drawing, i, BASE, out);
		fputc('}', out);
	}
	fputs("]}", out);
	return 0;
}

bool graph_is_skipped(const json_t *diff, const char *axis)
{
	const json_t *skipped;
	size_t i;

	json_array_foreach(json_object_get(diff, "skipped"), i, skipped)
		if (equals(text_at(skipped, "axis"), axis))
			return true;
	return false;
}

int graph_print_axes(const struct diff_input *input, const json_t *diff, FILE *out, struct error *error)
{
	const struct graph graph = { { [BASE] = input->base, [HEAD] = input->head },
				     { [BASE] = input->base_count, [HEAD] = input->head_count },
				     input->own_pattern,
				     out,
				     error };
	size_t count = 0;

	fputs("\"axes\":[", out);
	vec_for_each(axis, &input->head[0]->axes) {
		if (graph_is_skipped(diff, axis->name) ||
		    (input->base_count && !first_profile(&graph, BASE, axis->name)))
			continue;
		fputs(count++ ? "," : "", out);

		int result = print_axis(&graph, axis->name);

		if (result < 0)
			return result;
	}
	fputc(']', out);
	return 0;
}
