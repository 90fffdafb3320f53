/* The table of methods, and those that list. */
#include "witness/hub/profiles/querier.h"

#include "common/gzip.h"
#include "witness/hub/profiles/routes.h"
#include "witness/series/types.h"

#define REQUEST_SIZE_MAX MIB
#define REQUEST_MEMORY_MAX (8 * MIB)
#define REPLY_MEMORY_MAX (96 * MIB)

/* A set and its keys in order. */
struct found {
	struct intern set;
	struct texts sorted;
};

#define auto_found auto_release(found_free)

#define list_query(asking, request)                                        \
	(&(struct series_query){ .tenant = (asking)->call->caller.tenant,  \
				 .selectors = texts_of(request, matchers), \
				 .start_ms = (request)->start,             \
				 .end_ms = (request)->end })

void *asking_new_messages(struct asking *asking, const ProtobufCMessageDescriptor *type, size_t count)
{
	void **pointers = arena_allocate(&asking->arena, count * (sizeof(void *) + type->sizeof_message));

	for (size_t i = 0; pointers && i < count; i++) {
		pointers[i] = (char *)(pointers + count) + i * type->sizeof_message;
		protobuf_c_message_init(type, pointers[i]);
	}
	return pointers;
}

char *asking_copy(struct asking *asking, const char *text)
{
	char *copy = arena_allocate(&asking->arena, strlen(text) + 1);

	return copy ? memcpy(copy, text, strlen(text) + 1) : NULL;
}

Querier__Label **asking_labels(struct asking *asking, const char *packed, size_t *ret_count)
{
	size_t count = 0;

	labels_for_each(label, packed)
		count++;

	Querier__Label **labels = asking_new_messages(asking, &querier__label__descriptor, count);

	*ret_count = 0;
	labels_for_each(label, labels ? packed : "") {
		labels[*ret_count]->name = (char *)label.name;
		labels[(*ret_count)++]->value = (char *)label.value;
	}
	return labels;
}

int asking_call_site(struct asking *asking, const Querier__StackSelector *selector,
		     struct series_query *query)
{
	size_t count = selector ? selector->n_call_site : 0;
	const char **names = arena_allocate(&asking->arena, count * sizeof(*names));

	if (!names)
		return profile_explain(-ENOMEM, asking->error);
	for (size_t i = 0; i < count; i++)
		names[i] = selector->call_site[i]->name;
	query->call_site = (struct texts){ names, count };
	return 0;
}

int asking_reply(struct asking *asking, const ProtobufCMessage *message)
{
	if (asking->arena.exhausted)
		return error_set(asking->error, -E2BIG,
				 "the reply would take more than %zu MiB; narrow the query",
				 REPLY_MEMORY_MAX / MIB);
	return connect_reply(asking->call, message, asking->error);
}

static void found_free(struct found *found)
{
	intern_free(&found->set);
	free((void *)found->sorted.items);
}

static int sort(struct asking *asking, struct found *found)
{
	return series_sorted(&found->set, &found->sorted) < 0 ? profile_explain(-ENOMEM, asking->error) : 0;
}

static int profile_types(struct asking *asking, const void *message)
{
	const Querier__ProfileTypesRequest *request = message;
	Querier__ProfileTypesResponse response = QUERIER__PROFILE_TYPES_RESPONSE__INIT;
	struct series_query query = { asking->call->caller.tenant, .start_ms = request->start,
				      .end_ms = request->end };
	auto_found struct found found = {};
	struct series_type type;
	int result = series_types(asking->store, &query, &found.set, asking->error) ?: sort(asking, &found);

	response.n_profile_types = found.sorted.count;
	response.profile_types =
		asking_new_messages(asking, &querier__profile_type__descriptor, found.sorted.count);
	for (size_t i = 0; result == 0 && response.profile_types && i < found.sorted.count; i++) {
		Querier__ProfileType *out = response.profile_types[i];
		char **parts[TYPE_PART_COUNT] = { &out->name, &out->sample_type, &out->sample_unit,
						  &out->period_type, &out->period_unit };

		out->id = (char *)found.sorted.items[i];
		result = series_type_parse(out->id, &type, asking->error);
		for (size_t part = 0; result == 0 && part < TYPE_PART_COUNT; part++)
			*parts[part] = asking_copy(asking, type.parts[part]);
	}
	return result ?: asking_reply(asking, &response.base);
}

static int reply_names(struct asking *asking, struct found *found)
{
	Querier__NamesResponse response = QUERIER__NAMES_RESPONSE__INIT;
	int result = sort(asking, found);

	response.n_names = found->sorted.count;
	response.names = (char **)found->sorted.items;
	return result ?: asking_reply(asking, &response.base);
}

static int label_names(struct asking *asking, const void *message)
{
	const Querier__LabelNamesRequest *request = message;
	auto_found struct found found = {};

	return series_label_names(asking->store, list_query(asking, request), &found.set, asking->error)
		       ?: reply_names(asking, &found);
}

static int label_values(struct asking *asking, const void *message)
{
	const Querier__LabelValuesRequest *request = message;
	auto_found struct found found = {};

	return series_label_values(asking->store, list_query(asking, request), request->name, &found.set,
				   asking->error)
		       ?: reply_names(asking, &found);
}

static int label_sets(struct asking *asking, const void *message)
{
	const Querier__SeriesRequest *request = message;
	Querier__SeriesResponse response = QUERIER__SERIES_RESPONSE__INIT;
	auto_found struct found found = {};
	int result = series_label_sets(asking->store, list_query(asking, request),
				       texts_of(request, label_names), &found.set, asking->error)
			     ?: sort(asking, &found);

	response.n_labels_set = found.sorted.count;
	response.labels_set = asking_new_messages(asking, &querier__labels__descriptor, found.sorted.count);
	for (size_t i = 0; response.labels_set && i < found.sorted.count; i++)
		response.labels_set[i]->labels =
			asking_labels(asking, found.sorted.items[i], &response.labels_set[i]->n_labels);
	return result ?: asking_reply(asking, &response.base);
}

static int stats(struct asking *asking, const void *message)
{
	Querier__StatsResponse response = QUERIER__STATS_RESPONSE__INIT;
	int64_t extent_ms[2] = {};
	int result = series_extent(asking->store, asking->call->caller.tenant, extent_ms, asking->error);

	(void)message;
	response.data_ingested = extent_ms[1] > 0;
	response.oldest_profile_time = extent_ms[0];
	response.newest_profile_time = extent_ms[1];
	return result ?: asking_reply(asking, &response.base);
}

static const struct method {
	const char *name;
	const ProtobufCMessageDescriptor *request;
	int (*answer)(struct asking *asking, const void *request);
} methods[] = {
	{ "ProfileTypes", &querier__profile_types_request__descriptor, profile_types },
	{ "LabelNames", &querier__label_names_request__descriptor, label_names },
	{ "LabelValues", &querier__label_values_request__descriptor, label_values },
	{ "Series", &querier__series_request__descriptor, label_sets },
	{ "GetProfileStats", &querier__stats_request__descriptor, stats },
	{ "SelectMergeStacktraces", &querier__stacktraces_request__descriptor, querier_stacktraces },
	{ "SelectMergeSpanProfile", &querier__span_profile_request__descriptor, querier_span_profile },
	{ "SelectMergeProfile", &querier__profile_request__descriptor, querier_profile },
	{ "Diff", &querier__diff_request__descriptor, querier_diff },
	{ "SelectSeries", &querier__timeline_request__descriptor, querier_timeline },
	{ "SelectHeatmap", &querier__heatmap_request__descriptor, querier_heatmap },
};

static void asking_free(struct asking *asking)
{
	arena_free(&asking->arena);
}

static int answer(struct call *call, const struct method *method, struct error *error)
{
	auto_release(asking_free) struct asking asking = {
		call, call->hub->series, { REQUEST_MEMORY_MAX }, error
	};
	auto_buffer struct buffer plain = {};
	const struct buffer *body = gzip_has_magic(call->body.items, call->body.count) ? &plain : &call->body;
	int result = connect_check_encoding(call, error);
	void *request;

	if (result == 0 && body == &plain)
		result = gzip_decompress(call->body.items, call->body.count, REQUEST_SIZE_MAX, &plain, error);
	result = result
			 ?: connect_read(call, reader_over(body->items, body->count), &asking.arena,
					 method->request, &request, error);
	asking.arena.limit = REPLY_MEMORY_MAX;
	return result ?: method->answer(&asking, request);
}

int querier_post(struct call *call, struct error *error)
{
	for (size_t i = 0; i < ARRAY_SIZE(methods); i++)
		if (equals(call->parameters[0], methods[i].name))
			return answer(call, &methods[i], error);
	return error_set(error, -ENOSYS, "the querier has no method %.80s", call->parameters[0]);
}
