#include "witness/export/dialect.h"

#include <endian.h>
#include <sodium.h>

#include "common/arena.h"
#include "common/gzip.h"
#include "common/json_text.h"
#include "common/pprof.h"
#include "common/protobuf.h"
#include "witness/formats/otlp.pb-c.h"
#include "witness/formats/otlp_encode.h"
#include "witness/formats/push.pb-c.h"
#include "witness/formats/samples.h"
#include "witness/series/labels.h"
#include "witness/series/types.h"

/* Pyroscope's defaults. Its burst, of 2 MB, is tighter than its limit on one profile. */
#define PIECE_SAMPLES_MAX 16000
#define PIECE_BYTES_MAX 1900000
#define RETRY_AFTER_SEC_MAX 3600

/* Part of a profile, small enough for one request. */
struct piece {
	const struct profile *profile;
	const struct buffer *pprof;
	const json_t *labels;
};

static int encode_push(const struct piece *piece, struct buffer *body)
{
	Push__Label labels[LABELS_MAX], *pointers[LABELS_MAX];
	Push__Request request = PUSH__REQUEST__INIT;
	Push__Series series = PUSH__SERIES__INIT;
	Push__Sample sample = PUSH__SAMPLE__INIT;
	const char *name;
	json_t *value;

	json_object_foreach((json_t *)piece->labels, name, value) {
		Push__Label *label = pointers[series.n_labels] = &labels[series.n_labels];

		push__label__init(label);
		label->name = (char *)name;
		label->value = (char *)json_string_value(value);
		series.n_labels++;
	}
	sample.raw_profile = (ProtobufCBinaryData){ piece->pprof->count, piece->pprof->items };
	series.labels = pointers;
	series.n_samples = request.n_series = 1;
	series.samples = (Push__Sample *[]){ &sample };
	request.series = (Push__Series *[]){ &series };
	return protobuf_append(&request.base, body);
}

static int encode_write_raw(const struct piece *piece, struct buffer *body)
{
	size_t size = sodium_base64_ENCODED_LEN(piece->pprof->count, sodium_base64_VARIANT_ORIGINAL);
	auto_free char *base64 = malloc(size);
	auto_json json_t *labels = json_array();
	const char *name;
	json_t *value;

	if (!base64)
		return -ENOMEM;
	sodium_bin2base64(base64, size, piece->pprof->items, piece->pprof->count,
			  sodium_base64_VARIANT_ORIGINAL);
	json_object_foreach((json_t *)piece->labels, name, value)
		if (json_array_append_new(labels, json_pack("{ss sO}", "name", name, "value", value)) < 0)
			return -ENOMEM;

	auto_json json_t *request = json_pack("{s[{s{sO} s[{ss}]}] sb}", "series", "labels", "labels", labels,
					      "samples", "rawProfile", base64, "normalized", true);
	auto_free char *text = json_dumps(request, JSON_COMPACT);

	return text ? buffer_append(body, text, strlen(text)) : -ENOMEM;
}

static int encode_otlp(const struct piece *piece, struct buffer *body)
{
	auto_buffer struct buffer plain = {};

	return otlp_encode(piece->profile, piece->labels, &plain)
		       ?: gzip_compress(plain.items, plain.count, body);
}

static const struct dialect {
	const char *server, *path, *content_type;
	int (*encode)(const struct piece *piece, struct buffer *body);
} dialects[DIALECT_COUNT] = {
	[DIALECT_PYROSCOPE] = { "pyroscope", "/push.v1.PusherService/Push", "application/proto",
				encode_push },
	[DIALECT_PARCA] = { "parca", "/api/profiles/writeraw", "application/json", encode_write_raw },
	[DIALECT_OTLP] = { "otlp", "/v1development/profiles", "application/x-protobuf", encode_otlp },
};

int dialect_find(const char *server)
{
	for (int id = 0; id < DIALECT_COUNT; id++)
		if (equals(server, dialects[id].server))
			return id;
	return equals(server, "hub") ? DIALECT_PYROSCOPE : -ENOENT;
}

struct encoding {
	enum dialect_id dialect;
	const json_t *labels;
	const struct body_sink *sink;
	struct error *error;
	size_t pieces; /* so far, of the types in hand */
};

static uint32_t unpacked_size(const struct buffer *gzipped)
{
	uint32_t size;

	memcpy(&size, gzipped->items + gzipped->count - sizeof(size), sizeof(size));
	return le32toh(size);
}

static int give_body(struct encoding *encoding, const struct piece *piece)
{
	auto_buffer struct buffer body = {};

	if (dialects[encoding->dialect].encode(piece, &body) < 0)
		return error_set(encoding->error, -ENOMEM, "out of memory");
	encoding->pieces++;
	return encoding->sink->take(encoding->sink->context, &body, encoding->error);
}

static bool is_level(const struct encoding *encoding, const struct profile *profile, size_t column)
{
	const char *name = json_string_value(json_object_get(encoding->labels, "__name__"));
	struct series_type type;

	return series_type_of(name, profile, column, &type, &(struct error){}) == 0 &&
	       series_type_is_level(&type);
}

/* Halves the range of samples until it fits. */
static int cut(struct encoding *encoding, const struct profile *whole, size_t type_count,
	       struct copying range)
{
	size_t count = range.end_sample - range.first_sample;

	if (count <= PIECE_SAMPLES_MAX) {
		auto_profile struct profile *part = NULL;
		auto_buffer struct buffer pprof = {};

		if (samples_new_like(whole, range.first_type, type_count, &part) < 0 ||
		    samples_copy(part, whole, &range) < 0)
			return error_set(encoding->error, -ENOMEM, "out of memory");
		/* A server may take two profiles of one series and one millisecond for copies. */
		part->time_ns += encoding->pieces * NS_PER_MS;
		/* To Parca, a profile with a duration is one to be summed over time. */
		if (encoding->dialect == DIALECT_PARCA && is_level(encoding, part, 0))
			part->duration_ns = 0;
		if (pprof_encode(part, &pprof) < 0)
			return error_set(encoding->error, -ENOMEM, "out of memory");
		if (count <= 1 || unpacked_size(&pprof) <= PIECE_BYTES_MAX)
			return give_body(encoding, &(struct piece){ part, &pprof, encoding->labels });
	}

	struct copying rest = range;

	range.end_sample = rest.first_sample = range.first_sample + count / 2;
	return cut(encoding, whole, type_count, range) ?: cut(encoding, whole, type_count, rest);
}

static int cut_by_type(struct encoding *encoding, const struct profile *profile)
{
	int result = 0;

	for (size_t first = 0, end = 0; result == 0 && first < profile->type_count; first = end) {
		while (end < profile->type_count &&
		       (encoding->dialect != DIALECT_PARCA ||
			is_level(encoding, profile, end) == is_level(encoding, profile, first)))
			end++;
		encoding->pieces = 0;
		result = cut(
			encoding, profile, end - first,
			(struct copying){ .first_type = first, .end_sample = profile_sample_count(profile) });
	}
	return result;
}

/* Gives the names the spelling that every server takes. */
static int spell_labels(enum dialect_id dialect, const json_t *labels, json_t *spelt, struct error *error)
{
	char spelling[LABEL_NAME_MAX + 1];
	const char *name;
	json_t *value;

	if (json_object_size(labels) >= LABELS_MAX ||
	    !json_string_length(json_object_get(labels, "__name__")))
		return error_set(error, -EINVAL,
				 "a profile needs the label __name__, and fewer than %d in all", LABELS_MAX);
	json_object_foreach((json_t *)labels, name, value) {
		if (!json_is_string(value) || !label_spell(name, spelling))
			return error_set(error, -EINVAL, "the label '%.64s' needs a name and a string", name);
		if (json_string_length(value) &&
		    json_object_set(spelt, dialect == DIALECT_OTLP ? name : spelling, value) < 0)
			return error_set(error, -ENOMEM, "out of memory");
	}
	/* Pyroscope would take allocations for running totals, and subtract each upload from the next. */
	if (dialect == DIALECT_PYROSCOPE && json_object_set_new(spelt, "__delta__", json_string("false")) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	return 0;
}

int dialect_encode(enum dialect_id dialect, const json_t *labels, const void *pprof, size_t size,
		   const struct body_sink *sink, struct error *error)
{
	auto_profile struct profile *profile = NULL;
	auto_json json_t *spelt = json_object();
	struct encoding encoding = { dialect, spelt, sink, error };
	const struct buffer as_given = { (uint8_t *)pprof, size };
	int result =
		spell_labels(dialect, labels, spelt, error) ?: pprof_decode(pprof, size, &profile, error);

	if (result < 0)
		return result;
	/* Nearly every window fits, and packing it again would be most of the cost. */
	if (dialect == DIALECT_PYROSCOPE && gzip_has_magic(pprof, size) &&
	    profile_sample_count(profile) <= PIECE_SAMPLES_MAX && unpacked_size(&as_given) <= PIECE_BYTES_MAX)
		return give_body(&encoding, &(struct piece){ profile, &as_given, spelt });
	return cut_by_type(&encoding, profile);
}

/* An OTLP server may answer 200 and still have rejected the profiles. */
static enum fate read_otlp_reply(const struct remote *remote, const struct remote_reply *reply,
				 struct error *error)
{
	auto_arena struct arena arena = { .limit = MIB };
	const Otlp__Response *response =
		arena_unpack(&arena, &otlp__response__descriptor, reply->body.items, reply->body.count);

	if (!response || !response->partial_success || !response->partial_success->rejected_profiles)
		return FATE_STORED;
	error_format(error, "%s rejected %lld of its sample types: %.400s", remote_origin(remote),
		     (long long)response->partial_success->rejected_profiles,
		     response->partial_success->error_message);
	return FATE_REFUSED;
}

enum fate dialect_send(enum dialect_id dialect, struct remote *remote, const struct buffer *body, int stop_fd,
		       uint32_t *ret_retry_after_sec, struct error *error)
{
	auto_reply struct remote_reply reply = {};
	struct remote_call call = { .path = dialects[dialect].path,
				    .content_type = dialects[dialect].content_type,
				    .is_gzipped = dialect == DIALECT_OTLP,
				    .body = body->items,
				    .body_size = body->count,
				    .stop_fd = stop_fd };
	int result =
		remote_call(remote, &call, &reply, error) ?: remote_require_success(remote, &reply, error);

	*ret_retry_after_sec = MIN(reply.retry_after_sec, RETRY_AFTER_SEC_MAX);
	if (result == 0)
		return dialect == DIALECT_OTLP ? read_otlp_reply(remote, &reply, error) : FATE_STORED;
	if (reply.status == 400 || reply.status == 413 || reply.status == 422)
		return FATE_REFUSED;
	if (reply.status >= 300 && reply.status < 500 && reply.status != 408 && reply.status != 429)
		return FATE_BARRED;
	return reply.status == 500 ? FATE_STUMBLED : FATE_DELAYED;
}
