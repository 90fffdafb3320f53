#include "witness/hub/profiles/selection.h"

#define KEY_SIZE 32
/* Far enough from overflow to add steps to. */
#define TIME_MS_MAX (INT64_C(1) << 53)

static const char *key_of(char key[KEY_SIZE], const char *prefix, const char *name)
{
	snprintf(key, KEY_SIZE, "%s%s", prefix, name);
	return key;
}

static int read_ids(const char *text, struct id_list *list, struct texts *ret, struct error *error)
{
	size_t count = 0;
	char *rest;

	list->text = strdup(text ?: "");
	if (!list->text)
		return profile_explain(-ENOMEM, error);
	for (char *id = strtok_r(list->text, ", ", &rest); id; id = strtok_r(NULL, ", ", &rest)) {
		if (count == SELECTION_IDS_MAX)
			return error_set(error, -EINVAL, "give at most %d ids", SELECTION_IDS_MAX);
		list->items[count++] = id;
	}
	*ret = (struct texts){ list->items, count };
	return 0;
}

int selection_read(struct selection *selection, const struct call *call, const char *prefix,
		   struct error *error)
{
	struct series_query *query = &selection->query;
	char key[KEY_SIZE];

	selection->selector = call_query(call, key_of(key, prefix, "selector"));
	*query = (struct series_query){ call->caller.tenant,
					{ call_query(call, "type") },
					{ &selection->selector, 1 } };

	int result = call_query_integer(call, key_of(key, prefix, "start"), 0, TIME_MS_MAX, &query->start_ms,
					error);

	result = result
			 ?: call_query_integer(call, key_of(key, prefix, "end"), 0, TIME_MS_MAX,
					       &query->end_ms, error);
	result = result
			 ?: read_ids(call_query(call, key_of(key, prefix, "upload")), &selection->uploads,
				     &query->upload_ids, error);
	result = result
			 ?: read_ids(call_query(call, key_of(key, prefix, "trace")), &selection->traces,
				     &query->trace_ids, error);
	return result
		       ?: read_ids(call_query(call, key_of(key, prefix, "span")), &selection->spans,
				   &query->span_ids, error);
}

void selection_free(struct selection *selection)
{
	free(selection->uploads.text);
	free(selection->traces.text);
	free(selection->spans.text);
}
