#include "witness/tunnel/bundle.h"

#include <endian.h>

#include "common/axis.h"
#include "common/reader.h"
#include "common/text.h"

#define MAGIC "WtnB"
#define BUNDLE_FORMAT 1
#define JSON_SIZE_MAX (4 * MIB)

const char *const outcome_names[OUTCOME_COUNT] = {
	[OUTCOME_PUSHED] = "pushed",
	[OUTCOME_NOTHING_TO_PUSH] = "nothing_to_push",
	[OUTCOME_FAILED] = "failed",
};

void result_release(struct result *result)
{
	capture_free(result->capture);
	history_entry_release(&result->entry);
}

static int write_number(struct buffer *out, uint32_t number)
{
	return buffer_append(out, &(uint32_t){ htole32(number) }, sizeof(number));
}

static int write_part(struct buffer *out, const void *bytes, size_t size)
{
	return write_number(out, size) ?: buffer_append(out, bytes, size);
}

static int write_json(struct buffer *out, const json_t *value)
{
	auto_free char *text = json_dumps(value, JSON_COMPACT | JSON_REAL_PRECISION(10));

	return text ? write_part(out, text, strlen(text)) : -ENOMEM;
}

/* Takes the reference to `head`. */
static int write_head(struct buffer *out, json_t *head)
{
	int result = buffer_append(out, MAGIC, strlen(MAGIC)) ?: write_number(out, BUNDLE_FORMAT) ?: write_json(out, head);

	json_decref(head);
	return result;
}

static int write_captures(struct buffer *out, struct capture *const *captures, size_t count)
{
	int result = 0;

	for (size_t i = 0; i < count; i++) {
		result = result ?: write_json(out, captures[i]->meta);
		result = result ?: write_number(out, captures[i]->axes.count);
		vec_for_each(axis, &captures[i]->axes) {
			result = result ?: write_part(out, axis->name, strlen(axis->name));
			result = result ?: write_part(out, axis->pprof.items, axis->pprof.count);
		}
	}
	return result;
}

static json_t *head_of_result(const struct result *result)
{
	return json_pack("{ss ss ss? sb sO?}", "status", outcome_names[result->status], "reason",
			 result->reason.text, "baseline", result->entry.baseline, "mislabelled",
			 result->entry.is_mislabelled, "diff", result->entry.diff);
}

int bundle_write_result(const struct result *result, struct buffer *out)
{
	size_t count = result->capture != NULL;

	return write_head(out, head_of_result(result)) ?: write_number(out, count) ?: write_captures(out, &result->capture, count);
}

int bundle_write_baseline(const struct baseline *baseline, struct buffer *out)
{
	const struct history_pool *base = &baseline->base, *earlier = &baseline->earlier;
	int result =
		write_head(out, json_pack("{ss? sb si}", "baseline", baseline->entry.baseline, "mislabelled",
					  baseline->entry.is_mislabelled, "base_count", (int)base->count));

	result = result ?: write_number(out, base->count + earlier->count);
	result = result ?: write_captures(out, base->captures, base->count);
	return result ?: write_captures(out, earlier->captures, earlier->count);
}

static struct reader read_part(struct reader *in)
{
	size_t size = reader_u32(in);
	const uint8_t *bytes = reader_take(in, size);

	return reader_over(bytes, bytes ? size : 0);
}

int bundle_excuse_result(const void *bytes, size_t size, const struct error *reason, struct buffer *out)
{
	struct reader in = reader_over(bytes, size);

	reader_take(&in, strlen(MAGIC) + sizeof(uint32_t));
	read_part(&in);
	return write_head(out, head_of_result(&(struct result){ OUTCOME_PUSHED, *reason }))
		       ?: buffer_append(out, in.at, reader_left(&in));
}

static int malformed(struct error *error, const char *how)
{
	return error_set(error, -EBADMSG, "the bundle %s", how);
}

/* What a peer wrote ends up on terminals. */
static bool is_clean(json_t *value)
{
	const char *key;
	json_t *member;
	size_t i;

	json_object_foreach(value, key, member)
		if (!text_is_clean(key, strlen(key)) || !is_clean(member))
			return false;
	json_array_foreach(value, i, member)
		if (!is_clean(member))
			return false;
	return !json_is_string(value) || text_is_clean(json_string_value(value), json_string_length(value));
}

static int read_json(struct reader *in, json_t **ret, struct error *error)
{
	struct reader part = read_part(in);
	size_t size = reader_left(&part);
	auto_json json_t *value =
		size && size <= JSON_SIZE_MAX ? json_loadb((const char *)part.at, size, 0, NULL) : NULL;

	if (in->failed)
		return malformed(error, "is cut short");
	if (!json_is_object(value) || !is_clean(value))
		return malformed(error, "has JSON that is invalid, unprintable or over 4 MiB");
	*ret = take_pointer(value);
	return 0;
}

static int read_head(struct reader *in, json_t **ret, struct error *error)
{
	const uint8_t *magic = reader_take(in, strlen(MAGIC));
	uint32_t format = reader_u32(in);

	if (in->failed || memcmp(magic, MAGIC, strlen(MAGIC)) != 0)
		return error_set(error, -EBADMSG, "the body is not a bundle");
	if (format > BUNDLE_FORMAT)
		return error_set(
			error, -EPROTONOSUPPORT,
			"the bundle has format %u, and this witness reads format %d: upgrade witness", format,
			BUNDLE_FORMAT);
	return read_json(in, ret, error);
}

static int read_entry(const json_t *head, struct history_entry *entry, struct error *error)
{
	const char *baseline = json_string_value(json_object_get(head, "baseline"));
	json_t *diff = json_object_get(head, "diff");

	entry->is_mislabelled = baseline && json_is_true(json_object_get(head, "mislabelled"));
	entry->diff = json_is_object(diff) ? json_incref(diff) : NULL;
	entry->baseline = baseline ? strdup(baseline) : NULL;
	return baseline && !entry->baseline ? error_set(error, -ENOMEM, "out of memory") : 0;
}

static int read_axis(struct reader *in, struct capture *capture, struct error *error)
{
	struct reader name = read_part(in), pprof = read_part(in);

	if (in->failed)
		return malformed(error, "is cut short");

	auto_free char *text = strndup((const char *)name.at, reader_left(&name));

	if (!text || axis_from_name(text) < 0 || capture_find_axis(capture, text))
		return malformed(error, "has an axis that is unknown or repeated");
	return capture_add_pprof(capture, text, pprof.at, reader_left(&pprof), error);
}

/* On failure `*capture` may be half-built. */
static int read_capture(struct reader *in, struct capture **capture, struct error *error)
{
	const char *workload, *version, *env, *kind;
	auto_json json_t *meta = NULL;
	int result = read_json(in, &meta, error);

	if (result < 0)
		return result;
	if (json_unpack(meta, "{ss ss ss ss}", "workload", &workload, "version", &version, "env", &env,
			"kind", &kind) < 0)
		return malformed(error, "has a capture without its workload, version, env or kind");
	result = capture_new(version, meta, capture, error);
	for (uint32_t left = reader_u32(in); result == 0 && left; left--)
		result = read_axis(in, *capture, error);
	return result;
}

static int read_pool(struct reader *in, size_t count, struct history_pool *pool, struct error *error)
{
	int result = count > HISTORY_POOL_MAX ? malformed(error, "has the wrong number of captures") : 0;

	while (result == 0 && pool->count < count)
		result = read_capture(in, &pool->captures[pool->count++], error);
	return result;
}

static int read_end(const struct reader *in, struct error *error)
{
	return reader_at_end(in) ? 0
				 : malformed(error, in->failed ? "is cut short" : "goes on after its end");
}

int bundle_read_result(const void *bytes, size_t size, struct result *result, struct error *error)
{
	struct reader in = reader_over(bytes, size);
	auto_json json_t *head = NULL;
	const char *status, *reason;
	int code = read_head(&in, &head, error) ?: read_entry(head, &result->entry, error);

	if (code < 0)
		return code;
	if (json_unpack(head, "{ss ss}", "status", &status, "reason", &reason) < 0)
		return malformed(error, "has no status or no reason");
	while (!equals(status, outcome_names[result->status]))
		if (++result->status == OUTCOME_COUNT)
			return malformed(error, "has an unknown status");
	error_format(&result->reason, "%s", reason);

	bool is_pushed = result->status == OUTCOME_PUSHED;

	if (reader_u32(&in) != is_pushed)
		return malformed(error, "has the wrong number of captures");
	return (is_pushed ? read_capture(&in, &result->capture, error) : 0) ?: read_end(&in, error);
}

int bundle_read_baseline(const void *bytes, size_t size, struct baseline *baseline, struct error *error)
{
	struct reader in = reader_over(bytes, size);
	auto_json json_t *head = NULL;
	int result = read_head(&in, &head, error) ?: read_entry(head, &baseline->entry, error);
	size_t count = reader_u32(&in), base_count = json_integer_value(json_object_get(head, "base_count"));

	if (result == 0 && (base_count > 0) != (baseline->entry.baseline && !baseline->entry.is_mislabelled))
		return malformed(error, "has the wrong number of captures");
	result = result ?: read_pool(&in, base_count, &baseline->base, error);
	result = result ?: read_pool(&in, count - base_count, &baseline->earlier, error);
	return result ?: read_end(&in, error);
}
