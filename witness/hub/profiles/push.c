/* Pyroscope's push.v1.PusherService/Push. */
#include "witness/formats/push.pb-c.h"
#include "witness/hub/profiles/connect.h"
#include "witness/hub/profiles/intake.h"
#include "witness/hub/profiles/routes.h"

#define DELTA_PREFIX "godeltaprof_"

static int read_labels(const Push__Series *series, struct labels *labels, struct error *error)
{
	int result = series->n_labels > LABELS_MAX
			     ? error_set(error, -EINVAL, "more than the limit of %d labels", LABELS_MAX)
			     : 0;

	for (size_t i = 0; result == 0 && i < series->n_labels; i++) {
		for (size_t earlier = 0; earlier < i; earlier++)
			if (equals(series->labels[earlier]->name, series->labels[i]->name))
				return error_set(error, -EINVAL, "the label %.80s is given twice",
						 series->labels[i]->name);
		result = labels_set(labels, series->labels[i]->name, series->labels[i]->value, error);
	}
	if (result == 0 && !*labels_get(labels_packed(labels), "__name__"))
		return error_set(error, -EINVAL,
				 "the label __name__ is needed, with a value such as process_cpu");
	return result;
}

static int read_series(struct intake *intake, const Push__Series *series)
{
	auto_labels struct labels labels = {};
	int result = read_labels(series, &labels, intake->error);
	const char *name = labels_get(labels_packed(&labels), "__name__");

	name += starts_with(name, DELTA_PREFIX) ? strlen(DELTA_PREFIX) : 0;
	for (size_t i = 0; result == 0 && i < series->n_samples; i++) {
		const Push__Sample *sample = series->samples[i];
		struct upload_source source = { name, &labels,
						upload_digest(0, sample->id, strlen(sample->id)) };
		struct profile *profile;

		if (!sample->raw_profile.len)
			continue;
		result = intake_read_pprof(intake,
					   reader_over(sample->raw_profile.data, sample->raw_profile.len),
					   &source.digest, &profile)
				 ?: intake_add(intake, &source, profile);
	}
	return result;
}

static int read_request(struct intake *intake, struct reader body, void *context)
{
	auto_arena struct arena arena = { GATE_DECODED_MAX };
	Push__Request *request;
	int result = connect_read(intake->call, body, &arena, &push__request__descriptor, (void **)&request,
				  intake->error);

	(void)context;
	if (result < 0)
		return result;
	for (size_t i = 0; i < request->n_series; i++) {
		result = read_series(intake, request->series[i]);
		if (result < 0)
			return error_set(intake->error, result, "series %zu: %s", i + 1, intake->error->text);
	}
	return 0;
}

int push_post(struct call *call, struct error *error)
{
	Push__Response response = PUSH__RESPONSE__INIT;

	return intake_run(call, read_request, NULL, error) ?: connect_reply(call, &response.base, error);
}
