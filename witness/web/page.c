/*
 * The page's data, in which "base" and "diff" belong to a comparison, and "first" to a report:
 *
 *	{"summary": TEXT, "diff": {...}, "first": {"axis": "cpu", "type": "samples"},
 *	 "axes": [{"name": "cpu", "names": [...], "stacks": [[0, 1]...], "defaultType": 0,
 *		   "types": [{"name": "samples", "head": {"unit": "count", "values": [...]}, "base":
 *{...}}]}]}
 *
 * Its millions of numbers are printed directly, as they would cost far more as jansson's objects.
 */
#include "witness/web/page.h"

#include <inttypes.h>

#include "common/text.h"
#include "witness/diff/frame_name.h"
#include "witness/formats/named_stacks.h"
#include "witness/formats/report.h"
#include "witness/formats/summary.h"
#include "witness/web/document.h"

enum side {
	HEAD,
	BASE,
	SIDE_COUNT
};

static const char *const side_keys[SIDE_COUNT] = { "head", "base" };

struct page {
	struct capture *const *captures[SIDE_COUNT];
	size_t counts[SIDE_COUNT];
	const json_t *diff;
	struct report_choice first;
	FILE *out;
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
};

static const struct profile *profile_at(const struct page *page, enum side side, size_t index,
					const char *axis)
{
	const struct capture_axis *found = capture_find_axis(page->captures[side][index], axis);

	return found ? found->profile : NULL;
}

static const struct profile *first_profile(const struct page *page, enum side side, const char *axis)
{
	for (size_t i = 0; i < page->counts[side]; i++)
		if (profile_at(page, side, i, axis))
			return profile_at(page, side, i, axis);
	return NULL;
}

static void set_series(struct series *series, enum side side, const struct profile *profile, size_t type)
{
	series->name[side] = profile_string(profile, profile->types[type].name);
	series->unit[side] = profile_string(profile, profile->types[type].unit);
}

/* The types that both sides have. Shares can be compared even where they have none in common. */
static void choose_series(const struct page *page, struct drawing *drawing)
{
	const struct profile *head = first_profile(page, HEAD, drawing->axis);
	const struct profile *base = first_profile(page, BASE, drawing->axis) ?: head;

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
			columns[type] = i * drawing->side_count + side;
	}
	return named_stacks_add(&drawing->stacks, profile, columns);
}

static int pool_profiles(const struct page *page, struct drawing *drawing)
{
	int result = 0;

	drawing->stacks.columns = drawing->series_count * drawing->side_count;
	drawing->stacks.rename = page->diff ? frame_name_normalize : NULL;
	for (enum side side = 0; side < SIDE_COUNT; side++)
		for (size_t i = 0; i < page->counts[side] && result == 0; i++)
			if (profile_at(page, side, i, drawing->axis))
				result = add_profile(drawing, side, profile_at(page, side, i, drawing->axis));
	return result;
}

static void print_string(const char *before, const char *text, FILE *out)
{
	auto_json json_t *string = json_string(text);

	fputs(before, out);
	if (json_dumpf(string, out, JSON_ENCODE_ANY) < 0)
		fputs("\"" FRAME_UNKNOWN "\"", out);
}

static void print_stacks(const struct named_stacks *stacks, FILE *out)
{
	fputs(",\"names\":[", out);
	for (size_t id = 0; id < intern_count(&stacks->names); id++)
		print_string(id ? "," : "", intern_key(&stacks->names, id), out);
	fputs("],\"stacks\":[", out);
	for (size_t row = 0, depth; row < intern_count(&stacks->rows); row++) {
		const uint32_t *names = named_stacks_row(stacks, row, &depth);

		fputs(row ? ",[" : "[", out);
		for (size_t i = 0; i < depth; i++)
			fprintf(out, i ? ",%u" : "%u", names[i]);
		fputc(']', out);
	}
	fputc(']', out);
}

static void print_series(const struct drawing *drawing, size_t index, FILE *out)
{
	const struct named_stacks *stacks = &drawing->stacks;

	print_string(index ? ",{\"name\":" : "{\"name\":", drawing->series[index].name[HEAD], out);
	for (enum side side = 0; side < SIDE_COUNT && side < drawing->side_count; side++) {
		fprintf(out, ",\"%s\":", side_keys[side]);
		print_string("{\"unit\":", drawing->series[index].unit[side], out);
		fputs(",\"values\":[", out);
		for (size_t row = 0; row < intern_count(&stacks->rows); row++)
			fprintf(out, "%s%" PRId64, row ? "," : "",
				stacks->values
					.items[row * stacks->columns + index * drawing->side_count + side]);
		fputs("]}", out);
	}
	fputc('}', out);
}

static int print_axis(const struct page *page, const char *axis)
{
	struct drawing drawing = { .axis = axis, .side_count = page->diff ? SIDE_COUNT : 1 };

	choose_series(page, &drawing);

	int result = pool_profiles(page, &drawing);

	if (result == 0) {
		print_string("{\"name\":", axis, page->out);
		print_stacks(&drawing.stacks, page->out);
		fprintf(page->out, ",\"defaultType\":%zu,\"types\":[", drawing.default_series);
		for (size_t i = 0; i < drawing.series_count; i++)
			print_series(&drawing, i, page->out);
		fputs("]}", page->out);
	}
	named_stacks_free(&drawing.stacks);
	return result;
}

/* A graph of an axis that could not be compared would show changes that did not happen. */
static bool is_drawn(const struct page *page, const char *axis)
{
	const json_t *skipped;
	size_t i;

	json_array_foreach(json_object_get(page->diff, "skipped"), i, skipped)
		if (equals(json_string_value(json_object_get(skipped, "axis")) ?: "", axis))
			return false;
	return !page->diff || first_profile(page, BASE, axis);
}

static int print_axes(const struct page *page)
{
	size_t count = 0;

	fputs(",\"axes\":[", page->out);
	vec_for_each(axis, &page->captures[HEAD][0]->axes) {
		if (!is_drawn(page, axis->name))
			continue;
		fputs(count++ ? "," : "", page->out);

		int result = print_axis(page, axis->name);

		if (result < 0)
			return result;
	}
	fputc(']', page->out);
	return 0;
}

static void print_sources(const struct page *page, enum side side, const char *label, FILE *out)
{
	for (size_t i = 0; i < page->counts[side]; i++) {
		const char *source = page->captures[side][i]->source;
		char clean[PROFILE_STRING_MAX];

		text_clean(clean, sizeof(clean), source, strlen(source));
		fprintf(out, "%s%s", i ? ", " : label, clean);
	}
	fputc('\n', out);
}

static int print_summary(const struct page *page)
{
	auto_free char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return -ENOMEM;
	if (page->diff) {
		print_sources(page, BASE, "Before: ", out);
		print_sources(page, HEAD, "After: ", out);
	} else {
		summary_print(page->captures[HEAD][0], out);
	}
	if (fclose(out) != 0)
		return -ENOMEM;
	print_string("{\"summary\":", text, page->out);
	return 0;
}

static int write_page(const char *path, struct page *page, struct error *error)
{
	auto_free char *data = NULL;
	size_t size;

	page->out = open_memstream(&data, &size);
	if (!page->out)
		return profile_explain(-ENOMEM, error);

	int result = print_summary(page) ?: print_axes(page);

	if (!page->first.axis) {
		fputs(",\"diff\":", page->out);
		json_dumpf(page->diff, page->out, JSON_COMPACT);
	} else {
		const struct profile *profile = page->first.axis->profile;

		print_string(",\"first\":{\"axis\":", page->first.axis->name, page->out);
		print_string(",\"type\":", profile_string(profile, profile->types[page->first.type].name),
			     page->out);
		fputc('}', page->out);
	}
	fputc('}', page->out);
	if (ferror(page->out) | fclose(page->out))
		result = -ENOMEM;
	return result < 0 ? profile_explain(result, error) : document_write(path, data, error);
}

int page_write_report(const char *path, const struct capture *capture, const char *axis, const char *type,
		      struct error *error)
{
	struct page page = { .captures[HEAD] = (struct capture *const *)&capture, .counts[HEAD] = 1 };

	return report_choose(capture, axis, type, &page.first, error) ?: write_page(path, &page, error);
}

int page_write_diff(const char *path, const struct diff_input *input, const json_t *diff, struct error *error)
{
	struct page page = {
		.captures = { [HEAD] = input->head, [BASE] = input->base },
		.counts = { [HEAD] = input->head_count, [BASE] = input->base_count },
		.diff = diff,
	};

	return write_page(path, &page, error);
}
