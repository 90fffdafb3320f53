#include "witness/formats/otlp_decode.h"

#include <sodium.h>

#define BUILD_ID_KEY "process.executable.build_id.gnu"
#define ATTRIBUTES_MAX 100
#define TRACE_ID_SIZE 16
#define SPAN_ID_SIZE 8

/* An id in the profile of that generation. */
struct otlp_converted {
	uint32_t generation, id;
};

#define malformed(decoder, ...) \
	((decoder)->fault =     \
		 (decoder)->fault ?: error_set((decoder)->error, -EBADMSG, "corrupt OTLP: " __VA_ARGS__))

/* Position 0 means none, even where a writer has left the table out. */
static bool is_within(struct otlp_decoder *decoder, int32_t index, size_t count, const char *noun)
{
	if (index && (size_t)index >= count)
		malformed(
			decoder,
			"%s %d is not in the dictionary, which has %zu; the layout must be that of 1.10 or later",
			noun, index, count);
	return (size_t)index < count && !decoder->fault;
}

#define entry(decoder, noun, index)                                                \
	(is_within(decoder, index, (decoder)->dictionary->n_##noun##_table, #noun) \
		 ? (decoder)->dictionary->noun##_table[index]                      \
		 : NULL)

static uint32_t checked(struct otlp_decoder *decoder, int result)
{
	if (result < 0 && !decoder->fault)
		decoder->fault = profile_explain(result, decoder->error);
	return MAX(result, 0);
}

static void spend(struct otlp_decoder *decoder, size_t frames)
{
	decoder->frames += frames;
	if (decoder->frames > OTLP_FRAMES_MAX && !decoder->fault)
		decoder->fault =
			error_set(decoder->error, -EFBIG, "its stacks hold more than the limit of %d frames",
				  OTLP_FRAMES_MAX);
}

const char *otlp_string(struct otlp_decoder *decoder, int32_t index)
{
	return entry(decoder, string, index) ?: "";
}

const Otlp__Attribute *otlp_attribute(struct otlp_decoder *decoder, int32_t index)
{
	static const Otlp__Attribute none = OTLP__ATTRIBUTE__INIT;

	return entry(decoder, attribute, index) ?: &none;
}

const char *otlp_text(struct otlp_decoder *decoder, const Otlp__Value *value)
{
	if (value && value->kind_case == OTLP__VALUE__KIND_STRING_VALUE_STRINDEX)
		return otlp_string(decoder, value->string_value_strindex);
	return value && value->kind_case == OTLP__VALUE__KIND_STRING_VALUE ? value->string_value : "";
}

static const char *find_attribute(struct otlp_decoder *decoder, const int32_t *indices, size_t count,
				  const char *key)
{
	if (count > ATTRIBUTES_MAX)
		malformed(decoder, "more than the limit of %d attributes", ATTRIBUTES_MAX);
	for (size_t i = 0; i < count && !decoder->fault; i++) {
		const Otlp__Attribute *attribute = otlp_attribute(decoder, indices[i]);

		if (equals(otlp_string(decoder, attribute->key_strindex), key))
			return otlp_text(decoder, attribute->value);
	}
	return "";
}

const char *otlp_sample_service(struct otlp_decoder *decoder, const Otlp__Sample *sample)
{
	return find_attribute(decoder, sample->attribute_indices, sample->n_attribute_indices, OTLP_SERVICE);
}

static uint32_t add_text(struct otlp_decoder *decoder, const char *text)
{
	size_t length = strnlen(text, PROFILE_STRING_MAX);

	spend(decoder, 1 + length / 16);
	return checked(decoder, profile_add_text(decoder->out, text, length));
}

static uint32_t add_string(struct otlp_decoder *decoder, int32_t index)
{
	const char *text = otlp_string(decoder, index);

	if (!*text)
		return 0;
	if (decoder->strings[index].generation != decoder->generation)
		decoder->strings[index] =
			(struct otlp_converted){ decoder->generation, add_text(decoder, text) };
	return decoder->strings[index].id;
}

static uint32_t add_mapping(struct otlp_decoder *decoder, int32_t index)
{
	const Otlp__Mapping *in = index ? entry(decoder, mapping, index) : NULL;

	if (!in)
		return PROFILE_NO_MAPPING;

	struct profile_mapping mapping = {
		add_string(decoder, in->filename_strindex),
		add_text(decoder, find_attribute(decoder, in->attribute_indices, in->n_attribute_indices,
						 BUILD_ID_KEY)),
	};

	return checked(decoder, intern_add(&decoder->out->mappings, &mapping, sizeof(mapping)));
}

static uint32_t line_number(int64_t line)
{
	return line > 0 && line <= UINT32_MAX ? line : 0;
}

static uint32_t add_function(struct otlp_decoder *decoder, int32_t index)
{
	const Otlp__Function *in = entry(decoder, function, index) ?: &(Otlp__Function){};
	struct profile_function function = {
		.name = add_string(decoder, in->name_strindex)
				?: add_string(decoder, in->system_name_strindex),
		.system_name = add_string(decoder, in->system_name_strindex),
		.file = add_string(decoder, in->filename_strindex),
		.start_line = line_number(in->start_line),
	};

	return checked(decoder, profile_add_function(decoder->out, &function));
}

static uint32_t convert_location(struct otlp_decoder *decoder, const Otlp__Location *in)
{
	const Otlp__Mapping *mapping = entry(decoder, mapping, in->mapping_index) ?: &(Otlp__Mapping){};

	decoder->lines.count = 0;
	spend(decoder, in->n_lines);
	for (size_t i = 0; i < in->n_lines && !decoder->fault; i++) {
		struct profile_line line = { add_function(decoder, in->lines[i]->function_index),
					     line_number(in->lines[i]->line) };

		checked(decoder, vec_push(&decoder->lines, line));
	}
	return checked(decoder,
		       profile_add_location(decoder->out, add_mapping(decoder, in->mapping_index),
					    in->address - mapping->memory_start + mapping->file_offset,
					    decoder->lines.items, decoder->lines.count));
}

static uint32_t add_location(struct otlp_decoder *decoder, int32_t index)
{
	const Otlp__Location *in = entry(decoder, location, index);
	struct otlp_converted *known = &decoder->locations[in ? index : 0];

	if (known->generation != decoder->generation)
		*known = (struct otlp_converted){ decoder->generation,
						  convert_location(decoder, in ?: &(Otlp__Location){}) };
	spend(decoder, 1 + (in ? in->n_lines : 0));
	return known->id;
}

static void add_id_label(struct otlp_decoder *decoder, const char *key, ProtobufCBinaryData id, size_t size)
{
	char hex[2 * TRACE_ID_SIZE + 1];

	if (id.len != size || sodium_is_zero(id.data, size))
		return;

	struct profile_label label = { add_text(decoder, key),
				       add_text(decoder, sodium_bin2hex(hex, sizeof(hex), id.data, size)) };

	checked(decoder, vec_push(&decoder->labels, label));
}

static uint32_t add_labels(struct otlp_decoder *decoder, const Otlp__Sample *in)
{
	const Otlp__Link *link = entry(decoder, link, in->link_index);

	decoder->labels.count = 0;
	for (size_t i = 0; i < in->n_attribute_indices && !decoder->fault; i++) {
		const Otlp__Attribute *attribute = otlp_attribute(decoder, in->attribute_indices[i]);
		const char *text = otlp_text(decoder, attribute->value);

		if (*text)
			checked(decoder,
				vec_push(&decoder->labels,
					 (struct profile_label){ add_string(decoder, attribute->key_strindex),
								 add_text(decoder, text) }));
	}
	if (link) {
		add_id_label(decoder, "trace_id", link->trace_id, TRACE_ID_SIZE);
		add_id_label(decoder, "span_id", link->span_id, SPAN_ID_SIZE);
	}
	return checked(decoder,
		       profile_add_labels(decoder->out, decoder->labels.items, decoder->labels.count));
}

static void add_sample(struct otlp_decoder *decoder, const Otlp__Sample *in)
{
	const Otlp__Stack *stack = entry(decoder, stack, in->stack_index) ?: &(Otlp__Stack){};
	int64_t values[2] = { in->n_values ? 0 : (int64_t)in->n_timestamps_unix_nano };
	uint32_t labels = add_labels(decoder, in);
	bool overflows = false;

	if (!in->n_values && !in->n_timestamps_unix_nano)
		malformed(decoder, "a sample has neither values nor timestamps");
	for (size_t i = 0; i < in->n_values; i++)
		overflows |= __builtin_add_overflow(values[0], in->values[i], &values[0]);
	if (decoder->out->type_count > 1)
		overflows |= __builtin_mul_overflow(values[0], decoder->out->period, &values[1]);
	checked(decoder, overflows ? -EOVERFLOW : vec_reserve(&decoder->stack, stack->n_location_indices));
	for (size_t i = 0; i < stack->n_location_indices && !decoder->fault; i++)
		decoder->stack.items[i] = add_location(decoder, stack->location_indices[i]);
	if (!decoder->fault)
		checked(decoder, profile_add_sample(decoder->out, decoder->stack.items,
						    stack->n_location_indices, labels, values));
}

static struct profile_type add_type(struct otlp_decoder *decoder, const Otlp__ValueType *in)
{
	if (!in)
		return (struct profile_type){};
	return (struct profile_type){ add_string(decoder, in->type_strindex),
				      add_string(decoder, in->unit_strindex) };
}

static bool is_type(const struct profile *profile, struct profile_type type, const char *name,
		    const char *unit)
{
	return equals(profile_string(profile, type.name), name) &&
	       equals(profile_string(profile, type.unit), unit);
}

static void add_header(struct otlp_decoder *decoder, const Otlp__Profile *in)
{
	struct profile *out = decoder->out;

	out->types[out->type_count++] = add_type(decoder, in->sample_type);
	out->period = MAX(in->period, 0);
	out->period_type = add_type(decoder, in->period_type);
	out->time_ns = MIN(in->time_unix_nano, INT64_MAX);
	out->duration_ns = MIN(in->duration_nano, INT64_MAX);
	if (!out->types[0].name)
		malformed(decoder, "a profile has no sample type");
	if (out->period && is_type(out, out->types[0], "samples", "count") &&
	    is_type(out, out->period_type, "cpu", "nanoseconds"))
		checked(decoder, profile_add_type(out, "cpu", "nanoseconds"));
}

int otlp_decode_profile(struct otlp_decoder *decoder, const Otlp__Profile *in, Otlp__Sample *const *samples,
			size_t count, struct profile **ret)
{
	auto_profile struct profile *profile = NULL;

	if (!decoder->generation++) {
		decoder->strings = calloc(decoder->dictionary->n_string_table + 1, sizeof(*decoder->strings));
		decoder->locations =
			calloc(decoder->dictionary->n_location_table + 1, sizeof(*decoder->locations));
	}
	checked(decoder, decoder->strings && decoder->locations ? profile_new(&profile) : -ENOMEM);
	if (!profile || decoder->fault)
		return decoder->fault;
	decoder->out = profile;
	add_header(decoder, in);
	for (size_t i = 0; i < count && !decoder->fault; i++)
		add_sample(decoder, samples[i]);
	if (!decoder->fault)
		*ret = take_pointer(profile);
	return decoder->fault;
}

void otlp_decoder_free(struct otlp_decoder *decoder)
{
	free(decoder->strings);
	free(decoder->locations);
	vec_free(&decoder->stack);
	vec_free(&decoder->lines);
	vec_free(&decoder->labels);
}
