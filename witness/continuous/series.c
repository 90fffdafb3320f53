#include "witness/continuous/series.h"

#include "common/pprof.h"
#include "witness/formats/samples.h"

#define THREAD_LABEL "thread_name"

struct threads {
	const struct relabel *relabel;
	const json_t *before, *series;
};

/* Labels that start with __ are only for the rules to read. No server takes a series without these two. */
static int apply(const struct relabel *relabel, json_t *labels, const json_t *before, bool keeps_all)
{
	static const char *const needed[] = { "__name__", "service_name" };
	int is_kept = relabel_apply(relabel, labels, keeps_all);
	const char *name;
	json_t *value;
	void *next;

	json_object_foreach_safe(labels, next, name, value) {
		if (starts_with(name, "__") && !equals(name, "__name__"))
			json_object_del(labels, name);
	}
	for (size_t i = 0; i < ARRAY_SIZE(needed); i++)
		if (label_set(labels, needed[i],
			      label_value(json_object_get(labels, needed[i]) ? labels : before, needed[i])) <
		    0)
			return -ENOMEM;
	return is_kept;
}

/* What the rules make of a thread's labels stays with its samples, as far as it differs from the series. */
static int relabel_thread(void *context, struct profile *to, const struct profile *from, uint32_t id)
{
	const struct threads *threads = context;
	auto_json json_t *own = json_copy((json_t *)threads->before);
	auto_vec vec_of(struct profile_label) kept = {};
	size_t count;
	const struct profile_label *labels = profile_labels(from, id, &count);
	int result = own ? vec_reserve(&kept, count) : -ENOMEM;
	const char *name;
	json_t *value;

	for (size_t i = 0; result == 0 && i < count; i++)
		result = equals(profile_string(from, labels[i].key), THREAD_LABEL)
				 ? label_set(own, THREAD_LABEL, profile_string(from, labels[i].text))
				 : samples_copy_label(to, from, &labels[i], &kept.items[kept.count++]);
	result = result ?: apply(threads->relabel, own, threads->before, false);
	if (result <= 0)
		return result ?: -ENOENT;
	json_object_foreach(own, name, value) {
		if (json_equal(value, json_object_get(threads->series, name)))
			continue;

		int key = profile_add_string(to, name),
		    text = profile_add_string(to, json_string_value(value));

		if (key < 0 || text < 0 || vec_push(&kept, (struct profile_label){ key, text }) < 0)
			return -ENOMEM;
	}
	return profile_add_labels(to, kept.items, kept.count);
}

static int rewrite(struct threads *threads, const struct buffer *pprof, struct buffer *out,
		   struct error *error)
{
	auto_profile struct profile *from = NULL, *to = NULL;
	int result = pprof_decode(pprof->items, pprof->count, &from, error);

	if (result < 0)
		return result;
	result = samples_new_like(from, 0, from->type_count, &to)
			 ?: samples_copy(to, from,
					 &(struct copying){ .relabel = relabel_thread, .context = threads });
	if (result == 0 && profile_sample_count(to))
		result = pprof_encode(to, out) ?: 1;
	return result < 0 ? profile_explain(result, error) : result;
}

int series_relabel(const struct relabel *relabel, json_t *labels, const struct buffer *pprof,
		   struct buffer *rewritten, struct error *error)
{
	auto_json json_t *before = json_copy(labels);
	bool is_by_thread = relabel_concerns(relabel, THREAD_LABEL);
	int is_kept = before ? apply(relabel, labels, before, is_by_thread) : -ENOMEM;

	if (is_kept < 0)
		return error_set(error, is_kept, "out of memory");
	return is_by_thread ? rewrite(&(struct threads){ relabel, before, labels }, pprof, rewritten, error)
			    : is_kept;
}
