/* Every table starts with an empty entry, so our ids are one less than OTLP's. Strings keep their ids. */
#include "witness/formats/otlp_encode.h"

#include <sodium.h>

#include "common/arena.h"
#include "common/protobuf.h"
#include "witness/formats/otlp.pb-c.h"

#define ARENA_LIMIT (512 * MIB)
#define BUILD_ID_KEY "process.executable.build_id.gnu"

struct link {
	uint8_t trace_id[16], span_id[8];
};

struct encoder {
	const struct profile *profile;
	struct arena arena;
	struct intern strings, attributes, links, stacks;
	Otlp__Sample *samples; /* by id, without values */
	bool has_failed;
};

/* OpenTelemetry's names for our labels. */
static const char *const conventions[][2] = {
	{ "service_name", "service.name" },
	{ "version", "service.version" },
	{ "env", "deployment.environment.name" },
	{ "node", "host.name" },
	{ "container_id", "container.id" },
	{ "namespace", "k8s.namespace.name" },
	{ "pod", "k8s.pod.name" },
	{ "pod_uid", "k8s.pod.uid" },
	{ "thread_name", "thread.name" },
};

static const char *conventional_name(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(conventions); i++)
		if (equals(name, conventions[i][0]))
			return conventions[i][1];
	return name;
}

static void encoder_free(struct encoder *encoder)
{
	arena_free(&encoder->arena);
	intern_free(&encoder->strings);
	intern_free(&encoder->attributes);
	intern_free(&encoder->links);
	intern_free(&encoder->stacks);
}

static int32_t index_of(struct encoder *encoder, struct intern *table, const void *key, size_t size)
{
	int id = intern_add(table, key, size);

	encoder->has_failed |= id < 0;
	return MAX(id, 0);
}

static int32_t string_index(struct encoder *encoder, const char *text)
{
	return index_of(encoder, &encoder->strings, text, strlen(text));
}

/* `count` empty messages, as the array of pointers that protobuf-c wants. NULL without memory. */
static void *new_table(struct encoder *encoder, const ProtobufCMessageDescriptor *type, size_t count)
{
	void **table = arena_allocate(&encoder->arena, (count + 1) * (sizeof(void *) + type->sizeof_message));

	for (size_t i = 0; table && i < count; i++) {
		table[i] = (char *)(table + count) + i * type->sizeof_message;
		protobuf_c_message_init(type, table[i]);
	}
	encoder->has_failed |= !table;
	return table;
}

static void *new_message(struct encoder *encoder, const ProtobufCMessageDescriptor *type)
{
	void **table = new_table(encoder, type, 1);

	return table ? *table : NULL;
}

static int32_t *new_indices(struct encoder *encoder, size_t count)
{
	int32_t *indices = arena_allocate(&encoder->arena, (count + 1) * sizeof(*indices));

	encoder->has_failed |= !indices;
	return indices;
}

static Otlp__Value *new_value(struct encoder *encoder, const char *text, int64_t number)
{
	Otlp__Value *value = new_message(encoder, &otlp__value__descriptor);

	if (value && *text) {
		value->kind_case = OTLP__VALUE__KIND_STRING_VALUE;
		value->string_value = (char *)text;
	} else if (value) {
		value->kind_case = OTLP__VALUE__KIND_INT_VALUE;
		value->int_value = number;
	}
	return value;
}

static int32_t attribute_index(struct encoder *encoder, const char *key, uint32_t text, int64_t number)
{
	struct profile_label attribute = { string_index(encoder, key), text, number };

	return 1 + index_of(encoder, &encoder->attributes, &attribute, sizeof(attribute));
}

static bool read_id(const char *text, uint8_t *id, size_t size)
{
	return strlen(text) == 2 * size && sodium_hex2bin(id, size, text, 2 * size, NULL, NULL, NULL) == 0;
}

/* A link needs both ids. One that stands alone stays an attribute. */
static bool read_link(const struct profile *profile, const struct profile_label *labels, size_t count,
		      struct link *link)
{
	bool has_trace = false, has_span = false;

	for (size_t i = 0; i < count; i++) {
		const char *key = profile_string(profile, labels[i].key);
		const char *text = profile_string(profile, labels[i].text);

		has_trace |= equals(key, "trace_id") && read_id(text, link->trace_id, sizeof(link->trace_id));
		has_span |= equals(key, "span_id") && read_id(text, link->span_id, sizeof(link->span_id));
	}
	return has_trace && has_span;
}

static void describe_sample(struct encoder *encoder, size_t id, Otlp__Sample *out)
{
	const struct profile_sample *sample = profile_sample(encoder->profile, id);
	size_t count;
	const struct profile_label *labels = profile_labels(encoder->profile, sample->labels, &count);
	struct link link;

	otlp__sample__init(out);
	if (sample->depth)
		out->stack_index = 1 + index_of(encoder, &encoder->stacks, sample->locations,
						sample->depth * sizeof(*sample->locations));
	if (read_link(encoder->profile, labels, count, &link))
		out->link_index = 1 + index_of(encoder, &encoder->links, &link, sizeof(link));
	out->attribute_indices = new_indices(encoder, count);
	for (size_t i = 0; out->attribute_indices && i < count; i++) {
		const char *key = profile_string(encoder->profile, labels[i].key);

		if (!out->link_index || !(equals(key, "trace_id") || equals(key, "span_id")))
			out->attribute_indices[out->n_attribute_indices++] = attribute_index(
				encoder, conventional_name(key), labels[i].text, labels[i].number);
	}
}

static Otlp__ValueType *new_type(struct encoder *encoder, struct profile_type type)
{
	Otlp__ValueType *out = new_message(encoder, &otlp__value_type__descriptor);

	if (out) {
		out->type_strindex = type.name;
		out->unit_strindex = type.unit;
	}
	return out;
}

/* Servers work CPU time out from a count of samples and the period, so they would count this column twice. */
static int find_redundant_cpu(const struct profile *profile)
{
	bool counts_ticks = profile_find_type(profile, "samples") >= 0 && profile->period &&
			    equals(profile_string(profile, profile->period_type.name), "cpu");

	return counts_ticks ? profile_find_type(profile, "cpu") : -ENOENT;
}

/* The period then carries what that column knew of lost samples. */
static int64_t effective_period(const struct profile *profile)
{
	int cpu = find_redundant_cpu(profile), samples = profile_find_type(profile, "samples");

	if (cpu < 0 || samples < 0 || !profile->magnitudes[samples])
		return profile->period;
	return profile->magnitudes[cpu] / profile->magnitudes[samples];
}

static void fill_profile(struct encoder *encoder, size_t column, Otlp__Profile *out)
{
	const struct profile *profile = encoder->profile;

	out->sample_type = new_type(encoder, profile->types[column]);
	out->period_type = new_type(encoder, profile->period_type);
	out->period = effective_period(profile);
	out->time_unix_nano = profile->time_ns;
	out->duration_nano = profile->duration_ns;
	out->samples = new_table(encoder, &otlp__sample__descriptor, profile_sample_count(profile));
	for (size_t id = 0; out->samples && id < profile_sample_count(profile); id++) {
		const int64_t *value = profile_values(profile, id) + column;

		if (!*value)
			continue;

		Otlp__Sample *sample = out->samples[out->n_samples++];

		*sample = encoder->samples[id];
		sample->n_values = 1;
		sample->values = (int64_t *)value;
	}
}

static void fill_mapping(struct encoder *encoder, size_t id, void *row)
{
	const struct profile_mapping *mapping = profile_mapping(encoder->profile, id);
	Otlp__Mapping *out = row;

	out->filename_strindex = mapping->file;
	if (mapping->build_id && (out->attribute_indices = new_indices(encoder, 1)))
		out->attribute_indices[out->n_attribute_indices++] =
			attribute_index(encoder, BUILD_ID_KEY, mapping->build_id, 0);
}

static void fill_location(struct encoder *encoder, size_t id, void *row)
{
	const struct profile_location *location = profile_location(encoder->profile, id);
	Otlp__Location *out = row;

	out->mapping_index = location->mapping == PROFILE_NO_MAPPING ? 0 : location->mapping + 1;
	out->address = location->file_offset;
	out->lines = new_table(encoder, &otlp__line__descriptor, location->line_count);
	for (; out->lines && out->n_lines < location->line_count; out->n_lines++) {
		out->lines[out->n_lines]->function_index = location->lines[out->n_lines].function + 1;
		out->lines[out->n_lines]->line = location->lines[out->n_lines].line;
	}
}

static void fill_function(struct encoder *encoder, size_t id, void *row)
{
	const struct profile_function *function = profile_function(encoder->profile, id);
	Otlp__Function *out = row;

	out->name_strindex = function->name;
	out->system_name_strindex = function->system_name;
	out->filename_strindex = function->file;
	out->start_line = function->start_line;
}

static void fill_stack(struct encoder *encoder, size_t id, void *row)
{
	const uint32_t *locations = intern_key(&encoder->stacks, id);
	size_t depth = intern_key_size(&encoder->stacks, id) / sizeof(*locations);
	Otlp__Stack *out = row;

	out->location_indices = new_indices(encoder, depth);
	for (; out->location_indices && out->n_location_indices < depth; out->n_location_indices++)
		out->location_indices[out->n_location_indices] = locations[out->n_location_indices] + 1;
}

static void set_link(Otlp__Link *out, const struct link *link)
{
	out->trace_id = (ProtobufCBinaryData){ sizeof(link->trace_id), (uint8_t *)link->trace_id };
	out->span_id = (ProtobufCBinaryData){ sizeof(link->span_id), (uint8_t *)link->span_id };
}

static void fill_link(struct encoder *encoder, size_t id, void *row)
{
	set_link(row, intern_key(&encoder->links, id));
}

static void fill_attribute(struct encoder *encoder, size_t id, void *row)
{
	const struct profile_label *attribute = intern_key(&encoder->attributes, id);
	Otlp__Attribute *out = row;

	out->key_strindex = attribute->key;
	out->value = new_value(encoder, profile_string(encoder->profile, attribute->text), attribute->number);
}

static void *fill_table(struct encoder *encoder, const ProtobufCMessageDescriptor *type,
			const struct intern *source, void (*fill)(struct encoder *, size_t id, void *row),
			size_t *ret_count)
{
	void **table = new_table(encoder, type, *ret_count = intern_count(source) + 1);

	for (size_t id = 0; table && id < intern_count(source); id++)
		fill(encoder, id, table[id + 1]);
	return table;
}

/* The mappings add attributes, and the attributes add strings. */
static void fill_dictionary(struct encoder *encoder, Otlp__Dictionary *out)
{
	static const struct link no_link;
	const struct profile *profile = encoder->profile;

	out->mapping_table = fill_table(encoder, &otlp__mapping__descriptor, &profile->mappings, fill_mapping,
					&out->n_mapping_table);
	out->location_table = fill_table(encoder, &otlp__location__descriptor, &profile->locations,
					 fill_location, &out->n_location_table);
	out->function_table = fill_table(encoder, &otlp__function__descriptor, &profile->functions,
					 fill_function, &out->n_function_table);
	out->stack_table = fill_table(encoder, &otlp__stack__descriptor, &encoder->stacks, fill_stack,
				      &out->n_stack_table);
	out->attribute_table = fill_table(encoder, &otlp__attribute__descriptor, &encoder->attributes,
					  fill_attribute, &out->n_attribute_table);
	out->link_table =
		fill_table(encoder, &otlp__link__descriptor, &encoder->links, fill_link, &out->n_link_table);
	if (out->link_table)
		set_link(out->link_table[0], &no_link);
	out->string_table =
		arena_allocate(&encoder->arena, (intern_count(&encoder->strings) + 1) * sizeof(char *));
	encoder->has_failed |= !out->string_table;
	for (; out->string_table && out->n_string_table < intern_count(&encoder->strings);
	     out->n_string_table++)
		out->string_table[out->n_string_table] =
			(char *)intern_key(&encoder->strings, out->n_string_table);
}

static void fill_resource(struct encoder *encoder, const json_t *labels, Otlp__Resource *out)
{
	const char *name;
	json_t *value;

	out->attributes = new_table(encoder, &otlp__key_value__descriptor, json_object_size(labels));
	json_object_foreach((json_t *)labels, name, value) {
		if (!out->attributes || starts_with(name, "__") || !json_string_length(value))
			continue;
		out->attributes[out->n_attributes]->key = (char *)conventional_name(name);
		out->attributes[out->n_attributes++]->value = new_value(encoder, json_string_value(value), 0);
	}
}

static void fill_profiles(struct encoder *encoder, Otlp__ScopeProfiles *out)
{
	const struct profile *profile = encoder->profile;

	for (size_t id = 0; id < intern_count(&profile->strings); id++)
		string_index(encoder, profile_string(profile, id));
	encoder->samples =
		arena_allocate(&encoder->arena, (profile_sample_count(profile) + 1) * sizeof(Otlp__Sample));
	out->profiles = new_table(encoder, &otlp__profile__descriptor, profile->type_count);
	encoder->has_failed |= !encoder->samples;
	for (size_t id = 0; !encoder->has_failed && id < profile_sample_count(profile); id++)
		describe_sample(encoder, id, &encoder->samples[id]);
	for (size_t column = 0; !encoder->has_failed && column < profile->type_count; column++)
		if ((int)column != find_redundant_cpu(profile))
			fill_profile(encoder, column, out->profiles[out->n_profiles++]);
}

int otlp_encode(const struct profile *profile, const json_t *labels, struct buffer *out)
{
	auto_release(encoder_free) struct encoder encoder = { profile, { .limit = ARENA_LIMIT } };
	Otlp__Request request = OTLP__REQUEST__INIT;
	Otlp__Dictionary dictionary = OTLP__DICTIONARY__INIT;
	Otlp__ResourceProfiles resource_profiles = OTLP__RESOURCE_PROFILES__INIT;
	Otlp__ScopeProfiles scope_profiles = OTLP__SCOPE_PROFILES__INIT;
	Otlp__Resource resource = OTLP__RESOURCE__INIT;
	Otlp__Scope scope = OTLP__SCOPE__INIT;

	scope.name = "witness";
	scope.version = WITNESS_VERSION;
	scope_profiles.scope = &scope;
	resource_profiles.resource = &resource;
	resource_profiles.n_scope_profiles = request.n_resource_profiles = 1;
	resource_profiles.scope_profiles = (Otlp__ScopeProfiles *[]){ &scope_profiles };
	request.resource_profiles = (Otlp__ResourceProfiles *[]){ &resource_profiles };
	request.dictionary = &dictionary;
	fill_resource(&encoder, labels, &resource);
	fill_profiles(&encoder, &scope_profiles);
	fill_dictionary(&encoder, &dictionary);
	return encoder.has_failed ? -ENOMEM : protobuf_append(&request.base, out);
}
