#include "witness/diff/table.h"

#include <stdio.h>

#include "witness/diff/frame_name.h"

#define NO_FUNCTION UINT32_MAX
/* A run that should have fewer samples of a frame may lack it by chance. */
#define SAMPLES_TO_MISS 10

struct builder {
	struct table *table;
	struct origin_rules *rules;
	struct error *error;
	struct run *run;

	/* About the run in hand. */
	bool *same_build;	     /* by mapping */
	uint32_t *frame_by_function; /* plus one; 0 until first seen */
	vec_of(uint32_t) path;
};

static void builder_free(struct builder *builder)
{
	free(builder->same_build);
	free(builder->frame_by_function);
	vec_free(&builder->path);
}

static bool is_in_every_run(const struct table *table, const char *build_id)
{
	bool found = build_id[0];

	for (size_t i = 0; found && i < table->run_count; i++)
		found = intern_find(&table->runs[i].profile->strings, build_id, strlen(build_id)) >= 0;
	return found;
}

static const char *module_name(const struct profile *profile, uint32_t mapping)
{
	if (mapping == PROFILE_NO_MAPPING)
		return "";
	return basename(profile_string(profile, profile_mapping(profile, mapping)->file));
}

static int add_frame(struct builder *builder, const char *name, const char *file, uint32_t mapping)
{
	struct table *table = builder->table;
	const char *module = module_name(builder->run->profile, mapping);
	struct frame_facts facts = { name, file, module, mapping == 0 };
	int origin = origin_of(builder->rules, &facts, builder->error);
	char key[PROFILE_STRING_MAX + 1];

	if (origin < 0)
		return origin;

	/* In folded text, NAME+0x1f is as likely to be an offset into a function. */
	bool unnamed = frame_name_is_unnamed(name) &&
		       (module[0] || !strstr(name, "+0x") || strstr(name, ".so") || name[0] == '[');
	bool by_address = unnamed && module[0] && builder->same_build[mapping] && strstr(name, "+0x");

	if (by_address)
		snprintf(key, sizeof(key), "%s", name);
	else if (frame_name_normalize(key, sizeof(key), name))
		key[frame_name_enclosing_length(key)] = '\0';

	/* Scripts reuse short names, so a library's `get` is kept apart from the program's, by its NUL. */
	bool is_kept_apart = origin == ORIGIN_LIBRARY && origin_is_interpreted(module);
	int id = intern_add(&table->names, key, strlen(key) + is_kept_apart);
	struct frame frame = { origin,
			       origin_realm(key),
			       .bare = !module[0] && !strstr(key, "::"),
			       .gap = equals(key, FRAME_TRUNCATED) || equals(key, FRAME_UNKNOWN),
			       .unnamed = unnamed,
			       .in_script = origin_is_interpreted(module),
			       .in_interpreter = origin_is_interpreter(builder->rules, module),
			       .blind = unnamed && !by_address };

	if (id < 0 || ((size_t)id == table->frames.count && vec_push(&table->frames, frame) < 0))
		return -ENOMEM;
	table->frames.items[id].origin = MAX(table->frames.items[id].origin, frame.origin);
	return id;
}

static int add_nameless_frame(struct builder *builder, const struct profile_location *location)
{
	const char *module = module_name(builder->run->profile, location->mapping);
	char name[PROFILE_STRING_MAX + 1] = FRAME_UNKNOWN;

	if (module[0])
		snprintf(name, sizeof(name), FRAME_UNNAMED_FORMAT, module,
			 (unsigned long long)location->file_offset);
	return add_frame(builder, name, "", location->mapping);
}

static int find_frame(struct builder *builder, const struct profile_location *location, uint32_t function_id)
{
	const struct profile *profile = builder->run->profile;
	const struct profile_function *function = profile_function(profile, function_id);
	uint32_t *known = &builder->frame_by_function[function_id];

	if (!function->name && !function->system_name)
		return add_nameless_frame(builder, location);
	if (*known)
		return *known - 1;

	int frame = add_frame(builder, profile_string(profile, function->name ?: function->system_name),
			      profile_string(profile, function->file), location->mapping);

	*known = MAX(frame + 1, 0);
	return frame;
}

static int add_site(struct run *run, int frame, uint32_t function, uint32_t line)
{
	return frame < 0 ? frame : vec_push(&run->sites, (struct site){ frame, function, line });
}

static int add_location(struct builder *builder, const struct profile_location *location)
{
	int result = 0;

	if (location->line_count == 0)
		return add_site(builder->run, add_nameless_frame(builder, location), NO_FUNCTION, 0);
	for (size_t i = location->line_count; result == 0 && i-- > 0;) {
		struct profile_line line = location->lines[i];

		result = add_site(builder->run, find_frame(builder, location, line.function), line.function,
				  line.line);
	}
	return result;
}

static int add_locations(struct builder *builder)
{
	struct run *run = builder->run;
	const struct profile *profile = run->profile;
	int result = 0;

	free(builder->same_build);
	free(builder->frame_by_function);
	builder->same_build = calloc(intern_count(&profile->mappings) + 1, sizeof(bool));
	builder->frame_by_function = calloc(intern_count(&profile->functions) + 1, sizeof(uint32_t));
	if (!builder->same_build || !builder->frame_by_function)
		return -ENOMEM;
	for (size_t i = 0; i < intern_count(&profile->mappings); i++)
		builder->same_build[i] = is_in_every_run(
			builder->table, profile_string(profile, profile_mapping(profile, i)->build_id));
	for (size_t i = 0; result == 0 && i < intern_count(&profile->locations); i++)
		result = vec_push(&run->first_site, run->sites.count)
				 ?: add_location(builder, profile_location(profile, i));
	return result ?: vec_push(&run->first_site, run->sites.count);
}

static int add_path(struct builder *builder, const struct profile_sample *sample)
{
	const struct run *run = builder->run;
	uint32_t last = NO_FRAME;

	builder->path.count = 0;
	for (size_t i = sample->depth; i-- > 0;) {
		const uint32_t *range = &run->first_site.items[sample->locations[i]];

		for (uint32_t site = range[0]; site < range[1]; site++) {
			uint32_t frame = run->sites.items[site].frame;

			if (frame != last && vec_push(&builder->path, frame) < 0)
				return -ENOMEM;
			last = frame;
		}
	}
	return intern_add(&builder->table->paths, builder->path.items,
			  builder->path.count * sizeof(uint32_t));
}

static double value_of(const struct run *run, size_t sample)
{
	return MAX(profile_values(run->profile, sample)[run->type], 0);
}

static int add_samples(struct builder *builder)
{
	struct table *table = builder->table;
	struct run *run = builder->run;
	size_t count = profile_sample_count(run->profile);

	for (size_t i = 0; i < count; i++)
		run->total += value_of(run, i);
	for (size_t i = 0; i < count; i++) {
		if (value_of(run, i) == 0)
			continue;

		int id = add_path(builder, profile_sample(run->profile, i));

		if (id < 0 || vec_reserve(&table->cells, table->run_count) < 0)
			return -ENOMEM;
		while (table->cells.count < (id + 1) * table->run_count)
			table->cells.items[table->cells.count++] = 0;
		table->cells.items[id * table->run_count + (run - table->runs)] +=
			value_of(run, i) / run->total * run->samples;
	}
	table->samples[run->side] += run->samples;
	return 0;
}

static void describe_stack(struct table *table, struct stack *stack, size_t *seen_in, double *by_frame)
{
	size_t stamp = stack - table->stacks.items + 1;

	for (size_t run = 0; run < table->run_count; run++) {
		enum side side = table->runs[run].side;

		stack->share[side] += stack->samples[run] / table->samples[side];
	}
	for (size_t i = 0; i < stack->depth; i++) {
		struct frame *frame = &table->frames.items[stack->frames[i]];

		if (stack->realm == REALM_CODE || frame->realm == REALM_IDLE)
			stack->realm = frame->realm;
		if (seen_in[stack->frames[i]] == stamp)
			continue;
		seen_in[stack->frames[i]] = stamp;
		frame->share[BASE] += stack->share[BASE];
		frame->share[HEAD] += stack->share[HEAD];
		for (size_t run = 0; run < table->run_count; run++)
			by_frame[stack->frames[i] * table->run_count + run] += stack->samples[run];
	}
	stack->broken = !stack->depth || table->frames.items[stack->frames[0]].gap;
}

static bool is_fickle(const struct table *table, const struct frame *frame, const double *samples)
{
	double usual = MAX(frame->share[BASE], frame->share[HEAD]);
	bool fickle = is_one_sided(frame->share);

	for (size_t run = 0; run < table->run_count; run++) {
		double expected = usual * table->runs[run].samples;

		fickle |= expected >= SAMPLES_TO_MISS && is_one_sided((double[]){ samples[run], expected });
	}
	return fickle;
}

static int describe_stacks(struct table *table)
{
	auto_free size_t *seen_in = calloc(table->frames.count + 1, sizeof(*seen_in));
	auto_free double *by_frame = calloc(table->frames.count * table->run_count + 1, sizeof(*by_frame));
	bool *owners = table->owners = calloc(table->paths.keys.count / sizeof(uint32_t) + 1, sizeof(bool));

	if (!seen_in || !by_frame || !owners || vec_reserve(&table->stacks, intern_count(&table->paths)) < 0)
		return -ENOMEM;
	for (size_t id = 0; id < intern_count(&table->paths); id++) {
		struct stack *stack = &table->stacks.items[table->stacks.count++];

		*stack = (struct stack){ .frames = intern_key(&table->paths, id),
					 .owners = owners,
					 .depth = intern_key_size(&table->paths, id) / sizeof(uint32_t),
					 .samples = &table->cells.items[id * table->run_count] };
		owners += stack->depth;
		describe_stack(table, stack, seen_in, by_frame);
	}
	vec_for_each(frame, &table->frames)
		frame->fickle =
			is_fickle(table, frame, &by_frame[(frame - table->frames.items) * table->run_count]);
	return 0;
}

int table_build(struct table *table, struct origin_rules *rules, struct error *error)
{
	auto_release(builder_free) struct builder builder = { table, rules, error };

	table->shows_inlining = true;
	for (builder.run = table->runs; builder.run < table->runs + table->run_count; builder.run++) {
		int result = add_locations(&builder) ?: add_samples(&builder);

		if (result < 0)
			return result;
		table->shows_inlining &= builder.run->sites.count >= builder.run->first_site.count;
	}
	return describe_stacks(table);
}

void table_free(struct table *table)
{
	for (size_t i = 0; i < table->run_count; i++) {
		vec_free(&table->runs[i].sites);
		vec_free(&table->runs[i].first_site);
	}
	intern_free(&table->names);
	intern_free(&table->paths);
	vec_free(&table->frames);
	vec_free(&table->stacks);
	vec_free(&table->cells);
	free(table->owners);
}

bool table_is_timed(const struct table *table)
{
	for (size_t i = 0; i < table->run_count; i++)
		if (table->runs[i].duration_sec <= 0)
			return false;
	return true;
}

double table_scale_of_totals(const struct table *table, bool per_second)
{
	double sums[SIDE_COUNT] = {}, spans[SIDE_COUNT] = {};

	for (const struct run *run = table->runs; run < table->runs + table->run_count; run++) {
		sums[run->side] += run->total;
		spans[run->side] += per_second ? run->duration_sec : 1;
	}
	return sums[HEAD] / spans[HEAD] / (sums[BASE] / spans[BASE]);
}

/* The deepest site of `frame` in the sample that calls `callee`, or -ENOENT. */
static int find_site(const struct run *run, const struct profile_sample *sample, uint32_t frame,
		     uint32_t callee)
{
	uint32_t below = NO_FRAME;

	for (size_t i = 0; i < sample->depth; i++) {
		const uint32_t *range = &run->first_site.items[sample->locations[i]];

		for (uint32_t site = range[1]; site-- > range[0]; below = run->sites.items[site].frame)
			if (run->sites.items[site].frame == frame && (callee == NO_FRAME || callee == below))
				return site;
	}
	return -ENOENT;
}

static int find_hottest_site(const struct run *run, uint32_t frame, uint32_t callee)
{
	auto_free double *weights = calloc(run->sites.count + 1, sizeof(*weights));
	int best = -ENOENT;

	if (!weights)
		return -ENOMEM;
	for (size_t i = 0; i < profile_sample_count(run->profile); i++) {
		int site = find_site(run, profile_sample(run->profile, i), frame, callee);

		if (site < 0)
			continue;
		weights[site] += value_of(run, i);
		if (best < 0 || weights[site] > weights[best])
			best = site;
	}
	return best;
}

int table_find_source(const struct table *table, uint32_t frame, uint32_t callee, struct source *ret)
{
	*ret = (struct source){ "" };
	for (size_t i = table->run_count; i-- > 0;) {
		const struct run *run = &table->runs[i];
		int id = find_hottest_site(run, frame, callee);

		if (id == -ENOMEM)
			return id;
		if (id < 0 || run->sites.items[id].function == NO_FUNCTION)
			continue;

		const struct site *site = &run->sites.items[id];
		const struct profile_function *function = profile_function(run->profile, site->function);

		*ret = (struct source){ profile_string(run->profile, function->file),
					site->line ?: function->start_line };
		break;
	}
	return 0;
}
