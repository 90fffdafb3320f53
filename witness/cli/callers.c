#include "witness/cli/callers.h"

#include "witness/diff/origin.h"
#include "witness/formats/quantity.h"
#include "witness/formats/ranking.h"
#include "witness/formats/report.h"

#define OVERVIEW_ROWS 3

/* The innermost function of a location that is the program's own, and the outermost inside that one. */
struct place {
	const char *own, *outer;
	bool is_kernel, is_behaviour;
};

static int describe_place(struct origin_rules *rules, const struct profile *profile, uint32_t id,
			  struct place *place, struct error *error)
{
	const struct profile_location *location = profile_location(profile, id);
	const char *module =
		location->mapping == PROFILE_NO_MAPPING
			? ""
			: profile_string(profile, profile_mapping(profile, location->mapping)->file);
	/* A command may run many programs. */
	bool is_program = location->mapping == 0 || (*module != '[' && !strstr(module, ".so"));

	place->is_kernel = equals(module, MAPPING_KERNEL);
	place->is_behaviour = equals(module, MAPPING_BEHAVIOUR);
	for (size_t i = 0; i < location->line_count && !place->own; i++) {
		const struct profile_function *function =
			profile_function(profile, location->lines[i].function);
		struct frame_facts facts = { profile_string(profile, function->name),
					     profile_string(profile, function->file), module, is_program };
		int origin = place->is_behaviour ? ORIGIN_LIBRARY : origin_of(rules, &facts, error);

		if (origin < 0)
			return origin;
		*(origin == ORIGIN_OWN || origin == ORIGIN_UNSURE ? &place->own : &place->outer) = facts.name;
	}
	return 0;
}

/* What was done is the behaviour, or else the library function that the program's own code called. */
static int add_entry(struct profile *entries, const struct profile_sample *sample, const struct place *places)
{
	const char *behaviour = NULL, *called = NULL, *first = NULL, *caller = NULL;
	char name[PROFILE_STRING_MAX];

	for (size_t i = 0; i < sample->depth && !caller; i++) {
		const struct place *place = &places[sample->locations[i]];

		if (place->is_behaviour) {
			behaviour = place->outer;
		} else if (!place->is_kernel) {
			called = place->outer ?: called;
			first = first ?: called;
			caller = place->own;
		}
	}

	const char *deed = behaviour ?: (caller ? called : NULL);

	snprintf(name, sizeof(name), "%s%s%s", deed ?: "", deed ? " in " : "", caller ?: first ?: FRAME_UNKNOWN);
	return profile_add_named_location(entries, PROFILE_NO_MAPPING, name, strlen(name));
}

static int add_sample(struct profile *entries, const struct profile *profile, size_t id, size_t type,
		      const struct place *places)
{
	const struct profile_sample *sample = profile_sample(profile, id);
	int key = profile_add_string(entries, LABEL_BATCH), entry = add_entry(entries, sample, places);
	struct profile_label batch = { key, 0, batches_index(profile, sample->labels) + 1 };
	int labels = profile_add_labels(entries, &batch, 1);

	if (key < 0 || entry < 0 || labels < 0)
		return -ENOMEM;
	return profile_add_sample(entries, &(uint32_t){ entry }, 1, labels,
				  &profile_values(profile, id)[type]);
}

/* Fills a profile in which each stack is one frame, such as "fsync in save_order". */
static int gather(struct profile *entries, struct origin_rules *rules, const struct profile *profile,
		  size_t type, struct error *error)
{
	size_t count = intern_count(&profile->locations);
	auto_free struct place *places = calloc(count + 1, sizeof(*places));

	if (!places || profile_add_type(entries, profile_string(profile, profile->types[type].name),
					profile_string(profile, profile->types[type].unit)) < 0)
		return profile_explain(-ENOMEM, error);
	for (size_t id = 0; id < count; id++)
		if (describe_place(rules, profile, id, &places[id], error) < 0)
			return -E2BIG;
	for (size_t id = 0; id < profile_sample_count(profile); id++)
		if (add_sample(entries, profile, id, type, places) < 0)
			return profile_explain(-ENOMEM, error);
	return 0;
}

static void print_entries(const struct ranking *ranking, const char *axis, size_t rows, FILE *out)
{
	if (ranking->functions.count == 0)
		return;
	fprintf(out, "\nAxis %s, %s by caller:\n", axis, ranking->type);
	for (size_t i = 0; i < MIN(rows, ranking->functions.count); i++) {
		report_print_cost(ranking, ranking->functions.items[i].total, out);
		report_print_name(ranking, &ranking->functions.items[i], out);
	}
	if (ranking->functions.count > rows)
		fprintf(out, "%21sand %zu more\n", "", ranking->functions.count - rows);
}

/* Only ptop's profiles of those axes have batches, and only theirs have leaves of a known kind. */
static int print_axis(const struct capture_axis *axis, size_t type, size_t rows, FILE *out,
		      struct error *error)
{
	auto_release(origin_rules_freep) struct origin_rules *rules = NULL;
	auto_profile struct profile *entries = NULL;
	auto_release(ranking_free) struct ranking ranking = {};

	if (!batches_split(axis->profile))
		return 0;
	if (profile_new(&entries) < 0)
		return profile_explain(-ENOMEM, error);

	int result =
		origin_rules_new(NULL, &rules, error) ?: gather(entries, rules, axis->profile, type, error);

	if (result < 0)
		return result;
	if (ranking_build(&ranking, entries, 0) < 0)
		return profile_explain(-ENOMEM, error);
	print_entries(&ranking, axis->name, rows, out);
	return 0;
}

int callers_print_report(const struct capture *capture, const char *axis, const char *type, size_t rows,
			 FILE *out, struct error *error)
{
	int result = report_print_text(capture, axis, type, rows, out, error);
	struct report_choice choice;

	if (result == 0 && (axis || type))
		return report_choose(capture, axis, type, &choice, error)
			       ?: print_axis(choice.axis, choice.type, rows, out, error);
	vec_for_each(each, &capture->axes)
		if (result == 0)
			result = print_axis(each, each->profile->default_type, MIN(rows, OVERVIEW_ROWS), out,
					    error);
	return result;
}
