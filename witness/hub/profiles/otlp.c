/* OTLP profiles over HTTP. */
#include <inttypes.h>

#include "common/text.h"
#include "witness/formats/otlp_decode.h"
#include "witness/hub/profiles/connect.h"
#include "witness/hub/profiles/intake.h"
#include "witness/hub/profiles/routes.h"

#define SCOPES_MAX INTAKE_UPLOADS_MAX

struct delivery {
	struct intake *intake;
	struct otlp_decoder decoder;
	struct labels of_resource, of_scope, of_upload;
	uint64_t digest;
	size_t scope_count;
};

struct serviced_sample {
	const char *service;
	Otlp__Sample *sample;
};

/* A command line can be of any length, so a long value is cut and not refused. */
static int add_attribute(struct delivery *delivery, struct labels *labels, const char *key,
			 const Otlp__Value *value)
{
	const char *text = otlp_text(&delivery->decoder, value);
	char cut[LABEL_VALUE_MAX + 1];

	text_clean(cut, sizeof(cut), text, strnlen(text, sizeof(cut)));
	if (value && value->kind_case == OTLP__VALUE__KIND_INT_VALUE)
		snprintf(cut, sizeof(cut), "%" PRId64, value->int_value);
	if (value && value->kind_case == OTLP__VALUE__KIND_BOOL_VALUE)
		snprintf(cut, sizeof(cut), "%s", value->bool_value ? "true" : "false");
	return *cut ? labels_set(labels, key, cut, delivery->intake->error) : 0;
}

static int add_attributes(struct delivery *delivery, struct labels *labels, Otlp__KeyValue *const *pairs,
			  size_t count)
{
	int result = count > 2 * LABELS_MAX ? error_set(delivery->intake->error, -EINVAL,
							"more than the limit of %d labels", LABELS_MAX)
					    : 0;

	for (size_t i = 0; result == 0 && i < count; i++)
		result = add_attribute(delivery, labels,
				       *pairs[i]->key
					       ? pairs[i]->key
					       : otlp_string(&delivery->decoder, pairs[i]->key_strindex),
				       pairs[i]->value);
	return result;
}

static int name_service(struct delivery *delivery, const char *of_sample)
{
	const char *packed = labels_packed(&delivery->of_upload);
	const char *executable = labels_get(packed, "process_executable_name");
	char fallback[LABEL_VALUE_MAX + 1];

	if (*of_sample)
		return labels_set(&delivery->of_upload, LABEL_SERVICE, of_sample, delivery->intake->error);
	if (*labels_get(packed, LABEL_SERVICE) || !*executable)
		return 0;
	snprintf(fallback, sizeof(fallback), UPLOAD_SERVICE_UNKNOWN ":%s", executable);
	return labels_set(&delivery->of_upload, LABEL_SERVICE, fallback, delivery->intake->error);
}

static const char *name_of(const struct profile *profile, const struct labels *labels)
{
	const char *given = labels_get(labels_packed(labels), "__name__");
	const char *period = profile_string(profile, profile->period_type.name);

	if (*given)
		return given;
	if (profile_find_type(profile, "off_cpu") >= 0)
		return "off_cpu";
	if (equals(period, "cpu"))
		return "process_cpu";
	if (equals(period, "space"))
		return "memory";
	return *period ? period : profile_string(profile, profile->types[0].name);
}

static int add_upload(struct delivery *delivery, const Otlp__Profile *in, const char *service,
		      Otlp__Sample *const *samples, size_t count)
{
	struct otlp_decoder *decoder = &delivery->decoder;
	struct profile *profile;
	int result = labels_copy(&delivery->of_upload, &delivery->of_scope) < 0
			     ? profile_explain(-ENOMEM, delivery->intake->error)
			     : 0;

	for (size_t i = 0; result == 0 && i < MIN(in->n_attribute_indices, 2 * LABELS_MAX); i++) {
		const Otlp__Attribute *attribute = otlp_attribute(decoder, in->attribute_indices[i]);

		result = add_attribute(delivery, &delivery->of_upload,
				       otlp_string(decoder, attribute->key_strindex), attribute->value);
	}
	result = result ?: name_service(delivery, service) ?: otlp_decode_profile(decoder, in, samples, count, &profile);
	if (result != 0)
		return result;
	return intake_add(delivery->intake,
			  &(struct upload_source){ name_of(profile, &delivery->of_upload),
						   &delivery->of_upload, delivery->digest++ },
			  profile);
}

static int by_service(const void *left, const void *right)
{
	const struct serviced_sample *a = left, *b = right;

	return a->service == b->service ? 0 : strncmp(a->service, b->service, LABEL_VALUE_MAX + 1);
}

/* A profiler of whole hosts may name the service on each sample. */
static int add_profile(struct delivery *delivery, Otlp__Profile *in)
{
	auto_free struct serviced_sample *sorted = calloc(in->n_samples + 1, sizeof(*sorted));
	int result = 0;

	if (!sorted)
		return profile_explain(-ENOMEM, delivery->intake->error);
	for (size_t i = 0; i < in->n_samples; i++)
		sorted[i] = (struct serviced_sample){ otlp_sample_service(&delivery->decoder, in->samples[i]),
						      in->samples[i] };
	qsort(sorted, in->n_samples, sizeof(*sorted), by_service);
	for (size_t first = 0, end; result == 0 && first < in->n_samples; first = end) {
		for (end = first; end < in->n_samples && by_service(&sorted[first], &sorted[end]) == 0; end++)
			in->samples[end] = sorted[end].sample;
		result = add_upload(delivery, in, sorted[first].service, in->samples + first, end - first);
	}
	if (!in->n_samples && in->original_payload.len)
		return error_set(
			delivery->intake->error, -EBADMSG,
			"a profile has only an original payload, which is not read; send that to /ingest");
	return result;
}

static int add_scope(struct delivery *delivery, const Otlp__ScopeProfiles *in)
{
	int result = labels_copy(&delivery->of_scope, &delivery->of_resource) < 0
			     ? profile_explain(-ENOMEM, delivery->intake->error)
			     : 0;

	if (++delivery->scope_count > SCOPES_MAX)
		return error_set(delivery->intake->error, -EFBIG,
				 "the request has more than the limit of %d scopes", SCOPES_MAX);
	if (result == 0 && in->scope)
		result = add_attributes(delivery, &delivery->of_scope, in->scope->attributes,
					in->scope->n_attributes);
	for (size_t i = 0; result == 0 && i < in->n_profiles; i++)
		result = add_profile(delivery, in->profiles[i]);
	return result;
}

static int add_resource(struct delivery *delivery, const Otlp__ResourceProfiles *in)
{
	int result = 0;

	labels_free(&delivery->of_resource);
	if (in->resource && in->n_scope_profiles)
		result = add_attributes(delivery, &delivery->of_resource, in->resource->attributes,
					in->resource->n_attributes);
	for (size_t i = 0; result == 0 && i < in->n_scope_profiles; i++)
		result = add_scope(delivery, in->scope_profiles[i]);
	return result;
}

static void delivery_free(struct delivery *delivery)
{
	otlp_decoder_free(&delivery->decoder);
	labels_free(&delivery->of_resource);
	labels_free(&delivery->of_scope);
	labels_free(&delivery->of_upload);
}

static int read_request(struct intake *intake, struct reader body, void *context)
{
	auto_arena struct arena arena = { GATE_DECODED_MAX };
	auto_release(delivery_free) struct delivery delivery = { intake, { .error = intake->error } };
	Otlp__Request *request;
	int result = connect_read(intake->call, body, &arena, &otlp__request__descriptor, (void **)&request,
				  intake->error);

	(void)context;
	if (result < 0)
		return result;
	if (request->n_resource_profiles && !request->dictionary)
		return error_set(
			intake->error, -EBADMSG,
			"the request has no dictionary; the layout must be that of OTLP 1.10 or later");
	delivery.decoder.dictionary = request->dictionary;
	delivery.digest = upload_digest(0, body.at, reader_left(&body));
	for (size_t i = 0; result == 0 && i < request->n_resource_profiles; i++)
		result = add_resource(&delivery, request->resource_profiles[i]);
	return result ?: delivery.decoder.fault;
}

int otlp_post(struct call *call, struct error *error)
{
	Otlp__Response response = OTLP__RESPONSE__INIT;

	return intake_run(call, read_request, NULL, error) ?: connect_reply(call, &response.base, error);
}
