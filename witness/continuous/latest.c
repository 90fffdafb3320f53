#include "witness/continuous/latest.h"

#include "common/pprof.h"
#include "witness/continuous/relabel.h"
#include "witness/formats/samples.h"

static void forget_expired(struct latest *latest, uint64_t now_ns)
{
	size_t kept = 0;

	vec_for_each(profile, &latest->all) {
		if (profile->expires_ns > now_ns) {
			latest->all.items[kept++] = *profile;
		} else {
			json_decref(profile->labels);
			vec_free(&profile->pprof);
		}
	}
	latest->all.count = kept;
}

void latest_free(struct latest *latest)
{
	forget_expired(latest, UINT64_MAX);
	vec_free(&latest->all);
}

int latest_put(struct latest *latest, json_t *labels, const char *axis, const struct buffer *pprof,
	       uint64_t lifetime_ns)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	auto_buffer struct buffer copy = {};

	vec_for_each(earlier, &latest->all)
		if (equals(earlier->axis, axis) && json_equal(earlier->labels, labels))
			earlier->expires_ns = 0;
	forget_expired(latest, now_ns);
	if (buffer_append(&copy, pprof->items, pprof->count) < 0 ||
	    vec_push(&latest->all,
		     (struct latest_profile){ json_incref(labels), axis, copy, now_ns + lifetime_ns }) < 0)
		return -ENOMEM;
	copy.items = NULL;
	return 0;
}

json_t *latest_list(struct latest *latest)
{
	auto_json json_t *list = json_array();

	forget_expired(latest, clock_ns(CLOCK_MONOTONIC));
	vec_for_each(profile, &latest->all)
		if (json_array_append_new(list, json_pack("{ssso}", "axis", profile->axis, "labels",
							  json_copy(profile->labels))) < 0)
			return NULL;
	return take_pointer(list);
}

static bool has_labels(const json_t *labels, const json_t *wanted)
{
	const char *name;
	json_t *value;

	json_object_foreach((json_t *)wanted, name, value)
		if (!equals(label_value(labels, name), json_string_value(value)))
			return false;
	return true;
}

static int add_to_sum(struct profile **sum, const struct buffer *pprof, struct error *error)
{
	auto_profile struct profile *profile = NULL;
	int result = pprof_decode(pprof->items, pprof->count, &profile, error);

	if (result < 0)
		return result;
	if (*sum && !samples_are_alike(*sum, profile))
		return error_set(error, -EINVAL,
				 "these series have different sample types; pick among them by a label");
	result = (*sum ? 0 : samples_new_like(profile, 0, profile->type_count, sum))
			 ?: samples_copy(*sum, profile, &(struct copying){});
	if (result < 0)
		return profile_explain(result, error);
	(*sum)->duration_ns = MAX((*sum)->duration_ns, profile->duration_ns);
	return 0;
}

int latest_merge(struct latest *latest, const char *axis, const json_t *wanted, struct buffer *out,
		 struct error *error)
{
	auto_profile struct profile *sum = NULL;
	int result = 0;

	forget_expired(latest, clock_ns(CLOCK_MONOTONIC));
	vec_for_each(profile, &latest->all)
		if (result == 0 && equals(profile->axis, axis) && has_labels(profile->labels, wanted))
			result = add_to_sum(&sum, &profile->pprof, error);
	if (result < 0)
		return result;
	if (!sum)
		return error_set(
			error, -ENOENT,
			"no recent profile has that axis and those labels; /profiles lists what there is");
	return pprof_encode(sum, out) < 0 ? error_set(error, -ENOMEM, "out of memory") : 0;
}
