/* The page's data has "summary" and "axes", with "diff" in a comparison and "first" in a report. */
#include "witness/web/page.h"

#include "common/text.h"
#include "witness/formats/report.h"
#include "witness/formats/summary.h"
#include "witness/web/document.h"
#include "witness/web/graph.h"

static void print_sources(struct capture *const *captures, size_t count, const char *label, FILE *out)
{
	for (size_t i = 0; i < count; i++) {
		const char *source = captures[i]->source;
		char clean[PROFILE_STRING_MAX];

		text_clean(clean, sizeof(clean), source, strlen(source));
		fprintf(out, "%s%s", i ? ", " : label, clean);
	}
	fputc('\n', out);
}

static int print_summary(const struct diff_input *input, FILE *data, struct error *error)
{
	auto_free char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return profile_explain(-ENOMEM, error);
	if (input->base_count) {
		print_sources(input->base, input->base_count, "Before: ", out);
		print_sources(input->head, input->head_count, "After: ", out);
	} else {
		summary_print(input->head[0], out);
	}
	if (fclose(out) != 0)
		return profile_explain(-ENOMEM, error);
	graph_print_string("{\"summary\":", text, data);
	fputc(',', data);
	return 0;
}

static void print_first(const struct report_choice *first, FILE *out)
{
	const struct profile *profile = first->axis->profile;

	graph_print_string(",\"first\":{\"axis\":", first->axis->name, out);
	graph_print_string(",\"type\":", profile_string(profile, profile->types[first->type].name), out);
	fputc('}', out);
}

/* It has either `diff` or `first`. */
static int write_page(const char *path, const struct diff_input *input, const json_t *diff,
		      const struct report_choice *first, struct error *error)
{
	auto_free char *data = NULL;
	size_t size;
	FILE *out = open_memstream(&data, &size);

	if (!out)
		return profile_explain(-ENOMEM, error);

	int result = print_summary(input, out, error) ?: graph_print_axes(input, diff, out, error);

	if (first) {
		print_first(first, out);
	} else {
		fputs(",\"diff\":", out);
		json_dumpf(diff, out, JSON_COMPACT);
	}
	fputc('}', out);
	if (ferror(out) | fclose(out))
		return profile_explain(-ENOMEM, error);
	return result ?: document_write(path, data, error);
}

int page_write_report(const char *path, const struct capture *capture, const char *axis, const char *type,
		      struct error *error)
{
	struct diff_input input = { .head = (struct capture *const *)&capture, .head_count = 1 };
	struct report_choice first;

	return report_choose(capture, axis, type, &first, error)
		       ?: write_page(path, &input, NULL, &first, error);
}

int page_write_diff(const char *path, const struct diff_input *input, const json_t *diff, struct error *error)
{
	return write_page(path, input, diff, NULL, error);
}
