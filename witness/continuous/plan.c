#include "witness/continuous/plan.h"

#include <stdio.h>

static bool has_pace_of(const struct watch_request *request, const struct allowlist_entry *entry)
{
	return request->capture.hz == entry->hz && request->capture.axes == entry->axes;
}

static bool add_name(struct watch_request *request, const char *workload)
{
	size_t length = strlen(request->names), room = sizeof(request->names) - length;

	if (strlen(workload) + sizeof("/") > room)
		return false;
	snprintf(request->names + length, room, "%s/", workload);
	return true;
}

static bool join_a_request(struct plan *plan, const struct allowlist_entry *entry)
{
	vec_for_each(request, &plan->requests)
		if (has_pace_of(request, entry) && watch_request_has(request, entry->workload))
			return true;
	vec_for_each(request, &plan->requests)
		if (has_pace_of(request, entry) && add_name(request, entry->workload))
			return true;
	return false;
}

int plan_make(struct plan *plan, const struct allowlist *list, const char *list_path,
	      const struct pacing *pacing, bool is_sampling)
{
	vec_for_each(entry, &list->entries) {
		if (!(entry->captures_on_deploy || (entry->axes && is_sampling)) ||
		    join_a_request(plan, entry))
			continue;

		struct watch_request request = { { .duration_ms = pacing->window_ms,
						   .hz = entry->hz,
						   .axes = entry->axes,
						   .budget_ppm = pacing->budget_ppm },
						 is_sampling && entry->axes,
						 "/" };

		snprintf(request.capture.allowlist_path, sizeof(request.capture.allowlist_path), "%s",
			 list_path);
		add_name(&request, entry->workload);
		if (vec_push(&plan->requests, request) < 0)
			return -ENOMEM;
	}
	return 0;
}

bool plan_split(struct watch_request *request, struct watch_request *other)
{
	char *middle = request->names;
	size_t count = 0;

	for (const char *at = request->names + 1; *at; at++)
		count += *at == '/';
	if (count < 2)
		return false;
	for (size_t i = 0; i < count / 2; i++)
		middle = strchr(middle + 1, '/');
	*other = *request;
	memcpy(other->names, middle, strlen(middle) + 1);
	middle[1] = '\0';
	return true;
}

struct error plan_describe(const struct watch_request *request)
{
	struct error text = {};

	for (const char *name = request->names + 1; *name; name = strchr(name, '/') + 1)
		error_format(&text, "%.400s%s%.*s", text.text, *text.text ? ", " : "",
			     (int)strcspn(name, "/"), name);
	return text;
}
