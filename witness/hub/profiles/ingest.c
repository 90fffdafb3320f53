/* Pyroscope's POST /ingest. */
#include <ctype.h>

#include "common/text.h"
#include "witness/formats/folded.h"
#include "witness/formats/moment.h"
#include "witness/hub/profiles/intake.h"
#include "witness/hub/profiles/multipart.h"
#include "witness/hub/profiles/naming.h"
#include "witness/hub/profiles/routes.h"

#define DEFAULT_PERIOD_NS (10 * NS_PER_MS)
#define CLOCKS_APART_MAX_NS (3600 * (int64_t)NS_PER_SEC)
#define CONFIG_SIZE_MAX (64 * KIB)
#define STATUS_UNPROCESSABLE 422

enum part {
	PART_PROFILE,
	PART_PREVIOUS,
	PART_CONFIG,
	PART_JFR,
	PART_LABELS,
	PART_COUNT
};

struct ingest {
	struct intake *intake;
	struct error *error;
	char *name, *app;
	const char *format;
	struct labels labels;
	int64_t from_ns, until_ns, period_ns; /* 0 when not given */
	uint64_t digest;
	struct reader parts[PART_COUNT];
};

static const char *parameter(const struct call *call, const char *name)
{
	return call_query(call, name) ?: "";
}

static char *trim(char *text)
{
	char *end = text + strlen(text);

	while (end > text && isspace((unsigned char)end[-1]))
		*--end = '\0';
	return text + strspn(text, " \t");
}

static int read_name(struct ingest *ingest, const struct call *call)
{
	char *pairs = naming_split(ingest->name, ingest->error);

	if (!pairs)
		return -EINVAL;
	ingest->app = trim(ingest->name);
	if (!*ingest->app)
		return error_set(ingest->error, -EINVAL,
				 "the parameter name is needed, as in ?name=checkout");

	const char *spy = parameter(call, "spyName");
	int result = labels_set(&ingest->labels, "pyroscope_spy", *spy ? spy : "unknown", ingest->error);

	for (char *pair; result == 0 && (pair = strsep(&pairs, ","));) {
		char *key = trim(strsep(&pair, "="));

		if (pair)
			result = labels_set(&ingest->labels, key, trim(pair), ingest->error);
		else if (*key)
			result = error_set(ingest->error, -EINVAL,
					   "the label '%.80s' in the name has no =", key);
	}
	return result;
}

static int read_time(struct ingest *ingest, const struct call *call, const char *name, int64_t *ret_ns)
{
	const char *text = parameter(call, name);

	if (*text && !moment_parse(text, clock_ns(CLOCK_REALTIME), ret_ns))
		return error_set(ingest->error, -EINVAL,
				 "%s must be a time, such as seconds since 1970, not '%.40s'", name, text);
	ingest->digest = upload_digest(ingest->digest, ret_ns, sizeof(*ret_ns));
	return 0;
}

static int read_parameters(struct ingest *ingest, const struct call *call)
{
	static const char *const formats[] = { "", "pprof", "jfr", "folded", "groups", "lines" };
	double rate = strtod(parameter(call, "sampleRate"), NULL);
	size_t format = 0;

	ingest->name = strdup(parameter(call, "name"));
	if (!ingest->name)
		return profile_explain(-ENOMEM, ingest->error);
	ingest->period_ns = rate >= 0.001 && rate <= NS_PER_SEC ? (int64_t)(NS_PER_SEC / rate) : 0;
	ingest->format = parameter(call, "format");
	while (format < ARRAY_SIZE(formats) && !equals(ingest->format, formats[format]))
		format++;
	if (format == ARRAY_SIZE(formats))
		return error_set(ingest->error, -EINVAL,
				 "the format must be pprof, jfr, folded or lines, not '%.40s'",
				 ingest->format);
	return read_name(ingest, call) ?: read_time(ingest, call, "from", &ingest->from_ns) ?:
						read_time(ingest, call, "until", &ingest->until_ns);
}

static int name_service(struct ingest *ingest, bool keeps_app)
{
	const char *packed = labels_packed(&ingest->labels);

	if (!*labels_get(packed, LABEL_SERVICE))
		return labels_set(&ingest->labels, LABEL_SERVICE, ingest->app, ingest->error);
	if (keeps_app && !*labels_get(packed, "app_name"))
		return labels_set(&ingest->labels, "app_name", ingest->app, ingest->error);
	return 0;
}

/* The profile's own time is the finer one, but `from` can place a file that was made long before. */
static int add(struct ingest *ingest, const char *name, struct profile *profile)
{
	if (ingest->from_ns && llabs(profile->time_ns - ingest->from_ns) > CLOCKS_APART_MAX_NS)
		profile->time_ns = ingest->from_ns;
	if (ingest->from_ns && !profile->duration_ns)
		profile->duration_ns = MAX(ingest->until_ns - ingest->from_ns, 0);
	return intake_add(ingest->intake, &(struct upload_source){ name, &ingest->labels, ingest->digest },
			  profile);
}

static int read_pprof(struct ingest *ingest, struct reader bytes)
{
	struct reader text = ingest->parts[PART_CONFIG];
	size_t size = reader_left(&text);
	auto_json json_t *config =
		size && size <= CONFIG_SIZE_MAX ? json_loadb((char *)text.at, size, 0, NULL) : NULL;
	auto_profile struct profile *profile = NULL;

	if (size && !json_is_object(config))
		return error_set(ingest->error, -EBADMSG,
				 "sample_type_config must be a JSON object of at most %zu KiB",
				 CONFIG_SIZE_MAX / KIB);
	if (reader_left(&ingest->parts[PART_PREVIOUS]))
		return error_set(ingest->error, -EBADMSG,
				 "prev_profile is not taken; update the SDK to one that sends differences");
	if (!reader_left(&bytes))
		return 0;

	int result = intake_read_pprof(ingest->intake, bytes, &ingest->digest, &profile)
			     ?: name_service(ingest, false);

	if (result < 0)
		return result;

	const char *name = naming_of_pprof(profile, config);

	return add(ingest, name, take_pointer(profile));
}

static int add_recording(struct ingest *ingest, struct profile *profiles[JFR_SERIES_COUNT])
{
	int result = name_service(ingest, true);

	for (size_t i = 0; i < JFR_SERIES_COUNT; i++) {
		auto_profile struct profile *profile = profiles[i];

		if (result < 0 || !profile)
			continue;
		/* The SDK's own clock marks each window, however long the recording has run. */
		profile->time_ns = ingest->from_ns ?: profile->time_ns;
		result = naming_apply(&naming_of_jfr[i], profile) < 0
				 ? profile_explain(-ENOMEM, ingest->error)
				 : add(ingest, naming_of_jfr[i].name, take_pointer(profile));
	}
	return result;
}

static int read_jfr(struct ingest *ingest, struct reader bytes)
{
	auto_release(jfr_labels_free) struct jfr_labels labels = {};
	struct jfr_options options = { ingest->period_ns, DEFAULT_PERIOD_NS, true, &labels };
	struct profile *profiles[JFR_SERIES_COUNT] = {};
	struct reader tables = ingest->parts[PART_LABELS];
	int result = intake_unpack(ingest->intake, &bytes) ?: intake_unpack(ingest->intake, &tables);

	if (result == 0 && !jfr_has_magic(bytes.at, reader_left(&bytes)))
		return error_set(ingest->error, -EBADMSG, "this is not a JFR recording");
	if (result == 0 && reader_left(&tables))
		result = jfr_labels_read(&labels, tables.at, reader_left(&tables), ingest->error);
	result =
		result ?: jfr_decode_series(bytes.at, reader_left(&bytes), &options, profiles, ingest->error);
	if (result < 0)
		return result;
	ingest->digest = upload_digest(ingest->digest, bytes.at, reader_left(&bytes));
	return add_recording(ingest, profiles);
}

static int read_text(struct ingest *ingest, struct reader bytes)
{
	const char *units = parameter(ingest->intake->call, "units");
	const struct naming *naming = naming_of_text(ingest->app);
	auto_profile struct profile *profile = NULL;

	if (!naming && *units && !equals(units, "samples"))
		return error_set(ingest->error, -EBADMSG,
				 "text in %.40s needs its type at the end of the name, as in app.alloc_space",
				 units);
	naming = naming ?: &naming_of_jfr[JFR_CPU];

	int result = (equals(ingest->format, "lines") ? folded_decode_lines : folded_decode)(
		bytes.at, reader_left(&bytes), &profile, ingest->error);

	if (result < 0)
		return result == -ENODATA ? 0 : result;
	result = naming_apply_to_text(naming, ingest->period_ns ?: (int64_t)DEFAULT_PERIOD_NS, profile);
	if (result < 0)
		return profile_explain(result, ingest->error);
	ingest->digest = upload_digest(ingest->digest, bytes.at, reader_left(&bytes));
	return name_service(ingest, true) ?: add(ingest, naming->name, take_pointer(profile));
}

static int read_form(struct ingest *ingest, const char *content_type, struct reader body)
{
	static const char *const names[PART_COUNT] = { "profile", "prev_profile", "sample_type_config", "jfr",
						       "labels" };
	const struct reader *parts = ingest->parts;
	int result = multipart_find(content_type, body, names, PART_COUNT, ingest->parts, ingest->error);

	if (result < 0)
		return result;
	if (!parts[PART_JFR].at && !parts[PART_PROFILE].at)
		return error_set(ingest->error, -EBADMSG, "the form has no part named profile or jfr");
	return parts[PART_JFR].at ? read_jfr(ingest, parts[PART_JFR])
				  : read_pprof(ingest, parts[PART_PROFILE]);
}

static int read_body(struct intake *intake, struct reader body, void *context)
{
	struct ingest *ingest = context;
	const char *content_type = call_header(intake->call, "Content-Type");
	size_t size = reader_left(&body);

	ingest->intake = intake;
	/* An idle process has no lines to send, but an empty file is more often a failed export. */
	if (!size && !equals(ingest->format, "folded") && !equals(ingest->format, "lines"))
		return error_set(ingest->error, -EBADMSG, "the body is empty");
	if (multipart_is(content_type))
		return read_form(ingest, content_type, body);
	if (*ingest->format ? equals(ingest->format, "jfr") : jfr_has_magic(body.at, size))
		return read_jfr(ingest, body);
	/* pprof always holds a NUL, for its empty string. */
	if (*ingest->format ? equals(ingest->format, "pprof")
			    : memchr(body.at, '\0', size) && !folded_is_utf16(body.at, size))
		return read_pprof(ingest, body);
	return read_text(ingest, body);
}

static void ingest_free(struct ingest *ingest)
{
	free(ingest->name);
	labels_free(&ingest->labels);
}

int ingest_post(struct call *call, struct error *error)
{
	auto_release(ingest_free) struct ingest ingest = { .error = error };
	int result = read_parameters(&ingest, call);

	if (result < 0)
		return result;
	result = intake_run(call, read_body, &ingest, error);
	if (result == -EBADMSG || result == -EINVAL || result == -ERANGE)
		return call_reply_json(
			call, STATUS_UNPROCESSABLE,
			json_pack("{ss ss}", "code", "invalid_argument", "message", error->text), error);
	return result ?: call_reply(call, 200, "text/plain", "", 0, error);
}
