/* series_versions() of query.h. */
#include "common/json_text.h"
#include "witness/series/query.h"

/* A time in which one service kept uploading under one value. */
struct spell {
	uint32_t line;
	int64_t first_ms, last_ms;
	const char *service, *value;
};

struct history {
	vec_of(struct spell) spells;
	vec_of(uint32_t) latest; /* by line */
};

static bool touches(const struct spell *spell, int64_t time_ms)
{
	return time_ms >= spell->first_ms - SERIES_SLOT_MS && time_ms <= spell->last_ms + SERIES_SLOT_MS;
}

static int note(struct series_walk *walk, const struct series_datum *datum, struct error *error)
{
	struct history *history = walk->context;
	int64_t time_ms = datum->upload.time_ms;
	bool is_new = datum->line >= history->latest.count;
	struct spell *spell = is_new ? NULL : &history->spells.items[history->latest.items[datum->line]];

	if (spell && touches(spell, time_ms)) {
		spell->first_ms = MIN(spell->first_ms, time_ms);
		spell->last_ms = MAX(spell->last_ms, time_ms);
		return 0;
	}
	if (history->spells.count == SERIES_POINTS_MAX)
		return error_set(error, -E2BIG,
				 "the label changes too often; narrow the selector or the range");
	if ((is_new && vec_push(&history->latest, 0) < 0) ||
	    vec_push(&history->spells, (struct spell){ datum->line, time_ms, time_ms }) < 0)
		return profile_explain(-ENOMEM, error);
	history->latest.items[datum->line] = history->spells.count - 1;
	return 0;
}

static int by_start(const void *left, const void *right)
{
	const struct spell *a = left, *b = right;

	return compare_numbers(a->first_ms, b->first_ms) ?: compare_numbers(a->line, b->line);
}

static int by_service(const void *left, const void *right)
{
	const struct spell *a = left, *b = right;

	return strcmp(a->service, b->service) ?: by_start(a, b);
}

/* Joins a value's spells that touch, and those with only silence between them. */
static void join_spells(struct history *history)
{
	struct spell *spells = history->spells.items;
	int64_t busy_until_ms = 0;
	size_t kept = 0;

	vec_sort(&history->spells, by_service);
	for (size_t i = 0; i < history->spells.count; i++) {
		struct spell spell = spells[i];
		uint32_t *latest = &history->latest.items[spell.line];
		struct spell *earlier =
			*latest < kept && spells[*latest].line == spell.line ? &spells[*latest] : NULL;

		if (kept && !equals(spells[kept - 1].service, spell.service))
			busy_until_ms = 0;
		if (earlier && (touches(earlier, spell.first_ms) || busy_until_ms == earlier->last_ms)) {
			earlier->last_ms = MAX(earlier->last_ms, spell.last_ms);
		} else {
			*latest = kept;
			spells[kept++] = spell;
		}
		busy_until_ms = MAX(busy_until_ms, spell.last_ms);
	}
	history->spells.count = kept;
	vec_sort(&history->spells, by_start);
}

static int describe(struct history *history, const struct intern *lines, const char *label, json_t **ret)
{
	auto_json json_t *list = json_array();
	int result = list ? 0 : -ENOMEM;

	vec_for_each(spell, &history->spells) {
		spell->service = labels_get(intern_key(lines, spell->line), LABEL_SERVICE);
		spell->value = labels_get(intern_key(lines, spell->line), label);
	}
	join_spells(history);
	vec_for_each(spell, &history->spells)
		if (result == 0 && *spell->value)
			result = json_array_append_new(
				list, json_pack("{ss ss sI sI}", "service", spell->service, "value",
						spell->value, "first_ms", (json_int_t)spell->first_ms,
						"last_ms", (json_int_t)spell->last_ms));
	if (result == 0)
		*ret = take_pointer(list);
	return result;
}

int series_versions(struct series_store *store, const struct series_query *query, const char *label,
		    json_t **ret, struct error *error)
{
	char name[LABEL_NAME_MAX + 1];
	struct history history = {};
	struct series_walk walk = { { (const char *[]){ LABEL_SERVICE, name }, 2 },
				    .visit = note,
				    .context = &history };

	if (!label_spell(label, name))
		return error_set(error, -EINVAL, "give the name of a label");

	int result = series_walk(store, query, &walk, error);

	if (result == 0 && describe(&history, &walk.lines, name, ret) < 0)
		result = profile_explain(-ENOMEM, error);
	intern_free(&walk.lines);
	vec_free(&history.spells);
	vec_free(&history.latest);
	return result;
}
