#include "witness/tunnel/message.h"

#include <jansson.h>

#include "common/text.h"

#define ID_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"
#define HEX_BYTES_MAX crypto_sign_BYTES

enum field_kind {
	FIELD_TEXT, /* of at least `lowest` bytes */
	FIELD_ID,
	FIELD_HEX,
	FIELD_NUMBER,
	FIELD_CHOICE, /* the index of one of `choices` */
	FIELD_FLAG,
	FIELD_HOLDING,
};

struct field {
	const char *key;
	enum field_kind kind;
	size_t offset, size;
	uint32_t lowest, highest;
	const char *const *choices;
};

#define AT(member) offsetof(struct tunnel_message, member), sizeof(((struct tunnel_message *)0)->member)
#define FIELDS(...) ((const struct field[]){ __VA_ARGS__, {} })

static const char *const kind_names[] = { "head", "replicate", NULL };
static const char *const why_names[] = {
	[WHY_ABSENT] = "absent", [WHY_BUSY] = "busy", [WHY_REFUSED] = "refused", NULL
};

/* An id comes first, so that it is known when a later field is bad. */
static const struct field order_fields[] = {
	{ "id", FIELD_ID, AT(order.id) },
	{ "workload", FIELD_TEXT, AT(order.workload), 1 },
	{ "version", FIELD_TEXT, AT(order.version), 1 },
	{ "env", FIELD_TEXT, AT(order.env) },
	{ "kind", FIELD_CHOICE, AT(order.is_replicate), .choices = kind_names },
	{ "duration_sec", FIELD_NUMBER, AT(order.duration_sec), TUNNEL_DURATION_SEC_MIN,
	  TUNNEL_DURATION_SEC_MAX },
	{ "warmup_sec", FIELD_NUMBER, AT(order.warmup_sec), 0, TUNNEL_WARMUP_SEC_MAX },
	{},
};

/* clang-format off */
static const struct {
	const char *name;
	const struct field *fields;
} types[TUNNEL_TYPE_COUNT] = {
	[TUNNEL_CHALLENGE] = { "challenge", FIELDS({ "nonce", FIELD_HEX, AT(nonce) }) },
	[TUNNEL_HELLO] = { "hello", FIELDS(
		{ "protocol", FIELD_NUMBER, AT(hello.protocol), TUNNEL_PROTOCOL, TUNNEL_PROTOCOL },
		{ "tenant", FIELD_TEXT, AT(hello.tenant), 1 },
		{ "instance", FIELD_TEXT, AT(hello.instance), 1 },
		{ "host", FIELD_TEXT, AT(hello.host), 1 },
		{ "version", FIELD_TEXT, AT(hello.version) },
		{ "signature", FIELD_HEX, AT(hello.signature) },
		{ "holding", FIELD_HOLDING, AT(hello.holding) }) },
	[TUNNEL_WELCOME] = { "welcome", FIELDS({ "session", FIELD_ID, AT(session) }) },
	[TUNNEL_REFUSED] = { "refused", FIELDS(
		{ "reason", FIELD_TEXT, AT(refused.reason.text) },
		{ "final", FIELD_FLAG, AT(refused.is_final) }) },
	[TUNNEL_OFFER] = { "offer", order_fields },
	[TUNNEL_ACCEPT] = { "accept", FIELDS({ "id", FIELD_ID, AT(answer.id) }) },
	[TUNNEL_START] = { "start", order_fields },
	[TUNNEL_DECLINE] = { "decline", FIELDS(
		{ "id", FIELD_ID, AT(answer.id) },
		{ "why", FIELD_CHOICE, AT(answer.why), .choices = why_names },
		{ "reason", FIELD_TEXT, AT(answer.reason.text) }) },
	[TUNNEL_ENROLL] = { "enroll", FIELDS(
		{ "tenant", FIELD_TEXT, AT(enrollment.tenant), 1 },
		{ "instance", FIELD_TEXT, AT(enrollment.instance), 1 },
		{ "public_key", FIELD_HEX, AT(enrollment.public_key) },
		{ "signature", FIELD_HEX, AT(enrollment.signature) }) },
	[TUNNEL_ANNOUNCE] = { "announce", order_fields },
};
/* clang-format on */

static json_t *encode_holding(const struct tunnel_holding *holding)
{
	auto_release(json_decrefp) json_t *ids = json_array();

	for (size_t i = 0; i < holding->count; i++)
		if (json_array_append_new(ids, json_string(holding->ids[i])) < 0)
			return NULL;
	return take_pointer(ids);
}

static json_t *encode_field(const struct field *field, const void *member)
{
	char hex[2 * HEX_BYTES_MAX + 1];

	switch (field->kind) {
	case FIELD_HEX:
		return json_string(sodium_bin2hex(hex, sizeof(hex), member, field->size));
	case FIELD_NUMBER:
		return json_integer(*(const uint32_t *)member);
	case FIELD_CHOICE:
		return json_string(field->choices[*(const uint32_t *)member]);
	case FIELD_FLAG:
		return json_boolean(*(const bool *)member);
	case FIELD_HOLDING:
		return encode_holding(member);
	default:
		return json_string(member);
	}
}

char *tunnel_encode(const struct tunnel_message *message)
{
	auto_release(json_decrefp) json_t *object = json_pack("{ss}", "type", types[message->type].name);

	for (const struct field *field = types[message->type].fields; field->key; field++)
		if (json_object_set_new(object, field->key,
					encode_field(field, (const char *)message + field->offset)) < 0)
			return NULL;
	return json_dumps(object, JSON_COMPACT);
}

static bool is_word(const char *text, size_t size)
{
	size_t length = strspn(text, ID_CHARACTERS);

	return length > 0 && length < size && !text[length];
}

bool tunnel_is_id(const char *text)
{
	return is_word(text, TUNNEL_ID_SIZE);
}

static bool decode_id(const json_t *value, char *id, size_t size)
{
	const char *text = json_string_value(value);

	if (!text || !is_word(text, size))
		return false;
	memcpy(id, text, strlen(text) + 1);
	return true;
}

static bool decode_holding(const json_t *ids, struct tunnel_holding *holding)
{
	if (!json_is_array(ids) || json_array_size(ids) > TUNNEL_HOLDING_MAX)
		return false;
	for (; holding->count < json_array_size(ids); holding->count++)
		if (!decode_id(json_array_get(ids, holding->count), holding->ids[holding->count],
			       TUNNEL_ID_SIZE))
			return false;
	return true;
}

static bool decode_field(const struct field *field, const json_t *value, void *member)
{
	const char *text = json_string_value(value);
	size_t length = json_string_length(value);
	json_int_t number = json_integer_value(value);

	switch (field->kind) {
	case FIELD_TEXT:
		if (!text || length < field->lowest || length >= field->size || !text_is_clean(text, length))
			return false;
		memcpy(member, text, length + 1);
		return true;
	case FIELD_ID:
		return decode_id(value, member, field->size);
	case FIELD_HEX:
		return length == 2 * field->size &&
		       sodium_hex2bin(member, field->size, text, length, NULL, NULL, NULL) == 0;
	case FIELD_NUMBER:
		*(uint32_t *)member = number;
		return json_is_integer(value) && number >= field->lowest && number <= field->highest;
	case FIELD_CHOICE:
		for (uint32_t *index = member; text && field->choices[*index]; ++*index)
			if (equals(text, field->choices[*index]))
				return true;
		return false;
	case FIELD_FLAG:
		*(bool *)member = json_is_true(value);
		return json_is_boolean(value);
	default:
		return decode_holding(value, member);
	}
}

static int explain_field(const struct field *field, const json_t *value, struct error *error)
{
	if (!value)
		return error_set(error, -EINVAL, "\"%s\" is missing", field->key);
	if (field->kind == FIELD_NUMBER)
		return error_set(error, -EINVAL, "\"%s\" must be a whole number from %u to %u", field->key,
				 field->lowest, field->highest);
	if (field->kind == FIELD_TEXT)
		return error_set(error, -EINVAL, "\"%s\" must be %u to %zu bytes of printable text",
				 field->key, field->lowest, field->size - 1);
	return error_set(error, -EINVAL, "\"%s\" is not valid", field->key);
}

/* Takes each key out as it is read, so that only strangers are left. */
static int decode_fields(json_t *object, struct tunnel_message *message, struct error *error)
{
	for (const struct field *field = types[message->type].fields; field->key; field++) {
		const json_t *value = json_object_get(object, field->key);

		if (!decode_field(field, value, (char *)message + field->offset))
			return explain_field(field, value, error);
		json_object_del(object, field->key);
	}
	json_object_del(object, "type");
	if (json_object_size(object))
		return error_set(error, -EINVAL, "\"%.64s\" is not a key that it may have",
				 json_object_iter_key(json_object_iter(object)));
	return 0;
}

int tunnel_decode(const void *text, size_t size, uint32_t allowed, struct tunnel_message *message,
		  struct error *error)
{
	auto_release(json_decrefp) json_t *object =
		size && size <= TUNNEL_MESSAGE_MAX ? json_loadb(text, size, JSON_REJECT_DUPLICATES, NULL)
						   : NULL;
	const char *name = json_string_value(json_object_get(object, "type"));
	json_int_t protocol = json_integer_value(json_object_get(object, "protocol"));

	memset(message, 0, sizeof(*message));
	if (!name)
		return error_set(error, -EBADMSG,
				 "a message is not a JSON object with a \"type\" and no repeated key");
	while (message->type < TUNNEL_TYPE_COUNT && !equals(name, types[message->type].name))
		message->type++;
	if (message->type == TUNNEL_TYPE_COUNT || !(allowed & TUNNEL_BIT(message->type)))
		return error_set(error, -EBADMSG, "a message of type '%.32s' is out of place", name);
	if (message->type == TUNNEL_HELLO && protocol > TUNNEL_PROTOCOL)
		return error_set(error, -EPROTONOSUPPORT,
				 "the agent speaks protocol %lld, and the hub protocol %d: upgrade the hub",
				 protocol, TUNNEL_PROTOCOL);
	if (decode_fields(object, message, error) < 0)
		return error_set(error, -EINVAL, "bad %s: %s", types[message->type].name, error->text);
	return 0;
}
