#include "witness/formats/prune.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define MATCH_STEPS_MAX 20000

DEFINE_RELEASE(pcre2_code *, pcre2_code_free)
DEFINE_RELEASE(pcre2_match_data *, pcre2_match_data_free)
DEFINE_RELEASE(pcre2_match_context *, pcre2_match_context_free)

/* The pattern for `operator new` is meant to match `operator new(unsigned long)`. */
static size_t length_without_arguments(const char *name)
{
	for (const char *at = name; (at = strchr(at, '(')); at++)
		if (at > name && at[-1] != '.' && at[-1] != ':' && !starts_with(at, "()("))
			return at - name;
	return strlen(name);
}

static int match_name(const pcre2_code *code, const char *name, pcre2_match_data *match,
		      pcre2_match_context *limits)
{
	int result = pcre2_match(code, (PCRE2_SPTR)name, PCRE2_ZERO_TERMINATED, 0, 0, match, limits);
	size_t shorter = length_without_arguments(name);

	if (result == PCRE2_ERROR_NOMATCH && name[shorter])
		return pcre2_match(code, (PCRE2_SPTR)name, shorter, 0, 0, match, limits);
	return result;
}

static int explain(int code, const char *field, struct error *error)
{
	PCRE2_UCHAR reason[ERROR_TEXT_MAX / 4];

	pcre2_get_error_message(code, reason, sizeof(reason));
	return error_set(error, -EINVAL, "no frames were dropped, since the file's %s pattern fails: %s",
			 field, (const char *)reason);
}

/* Sets `dropped` to `mark` for each function whose whole name matches. */
static int mark_functions(const struct profile *profile, uint32_t pattern, bool mark, bool *dropped,
			  struct error *error)
{
	const char *field = mark ? "drop_frames" : "keep_frames";
	PCRE2_SIZE offset;
	int result;
	auto_release(pcre2_code_freep) pcre2_code *code =
		pcre2_compile((PCRE2_SPTR)profile_string(profile, pattern), PCRE2_ZERO_TERMINATED,
			      PCRE2_ANCHORED | PCRE2_ENDANCHORED, &result, &offset, NULL);
	auto_release(pcre2_match_data_freep) pcre2_match_data *match = pcre2_match_data_create(1, NULL);
	auto_release(pcre2_match_context_freep) pcre2_match_context *limits =
		pcre2_match_context_create(NULL);

	if (!code)
		return explain(result, field, error);
	if (!match || !limits)
		return profile_explain(-ENOMEM, error);
	pcre2_set_match_limit(limits, MATCH_STEPS_MAX);
	for (size_t id = 0; id < intern_count(&profile->functions); id++) {
		if (dropped[id] == mark)
			continue;
		result = match_name(code, profile_string(profile, profile_function(profile, id)->name), match,
				    limits);
		if (result >= 0)
			dropped[id] = mark;
		else if (result != PCRE2_ERROR_NOMATCH)
			return explain(result, field, error);
	}
	return 0;
}

#define WHOLE (-1)   /* no frame of the location is dropped */
#define NOTHING (-2) /* its outermost frame is */

/* Otherwise, what remains of a location is another one, with only the frames above the dropped one. */
static int find_remains(struct profile *profile, uint32_t id, const bool *dropped, int *ret)
{
	const struct profile_location *location = profile_location(profile, id);
	size_t first_kept = location->line_count;

	while (first_kept > 0 && !dropped[location->lines[first_kept - 1].function])
		first_kept--;
	if (first_kept == 0 || first_kept == location->line_count) {
		*ret = first_kept == 0 ? WHOLE : NOTHING;
		return 0;
	}
	*ret = profile_add_location(profile, location->mapping, location->file_offset,
				    location->lines + first_kept, location->line_count - first_kept);
	return MIN(*ret, 0);
}

/* Dropped frames at the very root are spared, or the whole stack would go. */
static int add_pruned(struct profile *profile, struct profile_sample *sample, const int *remains,
		      const int64_t *values)
{
	size_t leaf = sample->depth;

	while (leaf > 0 && remains[sample->locations[leaf - 1]] != WHOLE)
		leaf--;
	while (leaf > 0 && remains[sample->locations[leaf - 1]] == WHOLE)
		leaf--;
	if (leaf > 0 && remains[sample->locations[leaf - 1]] != NOTHING) {
		leaf--;
		sample->locations[leaf] = remains[sample->locations[leaf]];
	}
	return profile_add_sample(profile, sample->locations + leaf, sample->depth - leaf, sample->labels,
				  values);
}

static int rewrite_samples(struct profile *profile, const bool *dropped)
{
	size_t location_count = intern_count(&profile->locations);
	auto_free int *remains = calloc(location_count + 1, sizeof(*remains));

	if (!remains)
		return -ENOMEM;
	for (size_t id = 0; id < location_count; id++)
		if (find_remains(profile, id, dropped, &remains[id]) < 0)
			return -ENOMEM;

	auto_release(intern_free) struct intern samples = profile->samples;
	auto_free int64_t *values = take_pointer(profile->values.items);

	profile->samples = (struct intern){};
	vec_free(&profile->values);
	memset(profile->magnitudes, 0, sizeof(profile->magnitudes));
	for (size_t id = 0; id < intern_count(&samples); id++)
		if (add_pruned(profile, (struct profile_sample *)intern_key(&samples, id), remains,
			       values + id * profile->type_count) < 0)
			return -ENOMEM;
	return 0;
}

int prune_profile(struct profile *profile, struct error *error)
{
	if (!profile->drop_frames)
		return 0;

	auto_free bool *dropped = calloc(intern_count(&profile->functions) + 1, sizeof(*dropped));

	if (!dropped)
		return profile_explain(-ENOMEM, error);

	int result = mark_functions(profile, profile->drop_frames, true, dropped, error);

	if (result == 0 && profile->keep_frames)
		result = mark_functions(profile, profile->keep_frames, false, dropped, error);
	if (result < 0)
		return result;
	profile->drop_frames = profile->keep_frames = 0;
	return rewrite_samples(profile, dropped) < 0 ? profile_explain(-ENOMEM, error) : 0;
}
