#include "witness/web/functions.h"

#include "witness/diff/owners.h"

struct survey {
	struct functions *functions;
	const struct named_stacks *stacks;
	const struct table *table;
	bool has_own_code;
};

static int find_name(const struct named_stacks *stacks, const char *name)
{
	char renamed[PROFILE_STRING_MAX + 1];

	if (!stacks->rename)
		return intern_find(&stacks->names, name, strlen(name));
	return intern_find(&stacks->names, renamed, stacks->rename(renamed, sizeof(renamed), name));
}

/* By location. NULL without memory. */
static double *weigh_locations(const struct run *run)
{
	double *weights = calloc(intern_count(&run->profile->locations) + 1, sizeof(*weights));

	for (size_t id = 0; weights && id < profile_sample_count(run->profile); id++) {
		const struct profile_sample *sample = profile_sample(run->profile, id);

		for (size_t i = 0; i < sample->depth; i++)
			weights[sample->locations[i]] += (double)profile_values(run->profile, id)[run->type];
	}
	return weights;
}

/* `heaviest` is by name. */
static int note_site(const struct survey *survey, const struct profile *profile, const struct site *site,
		     double weight, double *heaviest)
{
	const struct profile_function *source = profile_function(profile, site->function);
	const char *name = profile_string(profile, source->name),
		   *path = profile_string(profile, source->file);
	int id = find_name(survey->stacks, name);

	if (id < 0 || weight < heaviest[id])
		return 0;

	int file = intern_add(&survey->functions->files, path, strlen(path));
	bool is_own = survey->has_own_code && table_is_own(survey->table, site->frame);

	heaviest[id] = weight;
	survey->functions->by_name[id] =
		(struct function){ is_own, file, site->line ?: source->start_line, name };
	return MIN(file, 0);
}

static int survey_run(const struct survey *survey, const struct run *run)
{
	auto_free double *weights = weigh_locations(run);
	auto_free double *heaviest = calloc(intern_count(&survey->stacks->names) + 1, sizeof(*heaviest));
	int result = weights && heaviest ? 0 : -ENOMEM;

	for (size_t id = 0; result == 0 && id < intern_count(&run->profile->locations); id++) {
		const struct site *sites = &run->sites.items[run->first_site.items[id]];

		for (size_t i = 0; result == 0 && i < profile_location(run->profile, id)->line_count; i++)
			result = note_site(survey, run->profile, &sites[i], weights[id], heaviest);
	}
	return result;
}

int functions_survey(struct functions *functions, const struct named_stacks *stacks, struct run *runs,
		     size_t run_count, const char *own_pattern, struct error *error)
{
	auto_release(origin_rules_freep) struct origin_rules *rules = NULL;
	auto_release(table_free) struct table table = { runs, run_count };

	functions->by_name = calloc(intern_count(&stacks->names) + 1, sizeof(*functions->by_name));
	if (!functions->by_name || intern_add(&functions->files, "", 0) < 0)
		return profile_explain(-ENOMEM, error);

	int result = origin_rules_new(own_pattern, &rules, error) ?: table_build(&table, rules, error) ?: owners_settle_origins(&table);
	struct survey survey = { functions, stacks, &table, result == 0 };

	for (size_t i = 0; result >= 0 && i < run_count; i++)
		result = survey_run(&survey, &runs[i]);
	return result == -ENOMEM ? profile_explain(result, error) : MIN(result, 0);
}

void functions_free(struct functions *functions)
{
	free(functions->by_name);
	intern_free(&functions->files);
}
