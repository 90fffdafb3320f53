#include "witness/formats/ranking.h"

struct tally {
	struct function_cost cost;
	size_t counted_rows; /* one more than the last row in the total, so that recursion counts once */
};

static const int64_t *row_values(const struct ranking *ranking, size_t row)
{
	return ranking->stacks.values.items + row * ranking->stacks.columns;
}

int64_t ranking_row_value(const struct ranking *ranking, size_t row)
{
	int64_t value = 0;

	for (size_t i = 0; i < ranking->stacks.columns; i++)
		value += row_values(ranking, row)[i];
	return value;
}

static void add_batches(struct batches *batches, const int64_t *values)
{
	for (size_t i = 0; i < BATCH_COUNT; i++)
		batches->sums[i] += values[i];
}

static void count_row(struct ranking *ranking, size_t row, struct tally *tallies)
{
	size_t depth;
	const uint32_t *names = named_stacks_row(&ranking->stacks, row, &depth);
	int64_t value = ranking_row_value(ranking, row);

	ranking->total += value;
	if (ranking->function_batches)
		add_batches(&ranking->batches, row_values(ranking, row));
	*(depth ? &tallies[names[depth - 1]].cost.self : &ranking->without_stack) += value;
	for (size_t i = 0; i < depth; i++) {
		struct tally *tally = &tallies[names[i]];

		if (tally->counted_rows > row)
			continue;
		tally->counted_rows = row + 1;
		tally->cost.total += value;
		if (ranking->function_batches)
			add_batches(&ranking->function_batches[names[i]], row_values(ranking, row));
	}
}

static int compare_costs(const void *first, const void *second)
{
	const struct function_cost *a = first, *b = second;
	int by_total = a->self ? 0 : compare_numbers(llabs(b->total), llabs(a->total));

	return compare_numbers(llabs(b->self), llabs(a->self)) ?: by_total ?: strcmp(a->name, b->name);
}

static int rank_functions(struct ranking *ranking)
{
	size_t count = intern_count(&ranking->stacks.names);
	auto_free struct tally *tallies = calloc(count + 1, sizeof(*tallies));

	if (!tallies || (ranking->stacks.by_batch &&
			 !(ranking->function_batches = calloc(count + 1, sizeof(struct batches)))))
		return -ENOMEM;
	for (size_t row = 0; row < intern_count(&ranking->stacks.rows); row++)
		count_row(ranking, row, tallies);
	for (size_t id = 0; id < count; id++) {
		tallies[id].cost.name = intern_key(&ranking->stacks.names, id);
		tallies[id].cost.id = id;
		if (tallies[id].counted_rows && vec_push(&ranking->functions, tallies[id].cost) < 0)
			return -ENOMEM;
	}
	vec_sort(&ranking->functions, compare_costs);
	return 0;
}

int ranking_build(struct ranking *ranking, const struct profile *profile, size_t type)
{
	int columns[PROFILE_TYPES_MAX];

	for (size_t i = 0; i < PROFILE_TYPES_MAX; i++)
		columns[i] = i == type ? 0 : COLUMN_UNUSED;
	ranking->type = profile_string(profile, profile->types[type].name);
	ranking->unit = profile_string(profile, profile->types[type].unit);
	ranking->stacks.by_batch = batches_split(profile);
	ranking->stacks.columns = ranking->stacks.by_batch ? BATCH_COUNT : 1;
	return named_stacks_add(&ranking->stacks, profile, columns) ?: rank_functions(ranking);
}

void ranking_free(struct ranking *ranking)
{
	named_stacks_free(&ranking->stacks);
	vec_free(&ranking->functions);
	free(ranking->function_batches);
}

const struct batches *ranking_batches(const struct ranking *ranking, const struct function_cost *cost)
{
	return ranking->function_batches ? &ranking->function_batches[cost->id] : &ranking->batches;
}
