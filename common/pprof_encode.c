/*
 * Protobuf messages that follow each other read as one, so each table row is packed alone as a Profile of
 * one row, and the profile is never held a second time as structs. Ids are ours plus one.
 */
#include "common/gzip.h"
#include "common/pprof.h"
#include "common/pprof.pb-c.h"
#include "common/protobuf.h"

#define MAPPING_ALIGNMENT 4096

struct encoder {
	const struct profile *profile;
	struct buffer packed;
	struct buffer row; /* the repeated members of the row in hand */
};

static int put(struct encoder *encoder, Pprof__Profile part)
{
	part.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&pprof__profile__descriptor);
	return protobuf_append(&part.base, &encoder->packed);
}

#define put_row(encoder, table, row) \
	put(encoder, (Pprof__Profile){ .n_##table = 1, .table = &(__typeof__(row)){ row } })

static Pprof__ValueType value_type(struct profile_type type)
{
	return (Pprof__ValueType){ PROTOBUF_C_MESSAGE_INIT(&pprof__value_type__descriptor), type.name,
				   type.unit };
}

static int put_header(struct encoder *encoder)
{
	const struct profile *profile = encoder->profile;
	Pprof__ValueType types[PROFILE_TYPES_MAX], *pointers[PROFILE_TYPES_MAX];
	Pprof__ValueType period_type = value_type(profile->period_type);

	for (size_t i = 0; i < profile->type_count; i++) {
		types[i] = value_type(profile->types[i]);
		pointers[i] = &types[i];
	}
	return put(encoder, (Pprof__Profile){
				    .n_sample_type = profile->type_count,
				    .sample_type = pointers,
				    .drop_frames = profile->drop_frames,
				    .keep_frames = profile->keep_frames,
				    .time_nanos = profile->time_ns,
				    .duration_nanos = profile->duration_ns,
				    .period_type = &period_type,
				    .period = profile->period,
				    .default_sample_type = profile->types[profile->default_type].name,
			    });
}

static int put_sample(struct encoder *encoder, size_t id)
{
	const struct profile_sample *sample = profile_sample(encoder->profile, id);
	Pprof__Sample out = PPROF__SAMPLE__INIT;
	const struct profile_label *labels = profile_labels(encoder->profile, sample->labels, &out.n_label);

	if (vec_reserve(&encoder->row,
			sample->depth * sizeof(uint64_t) +
				out.n_label * (sizeof(Pprof__Label *) + sizeof(Pprof__Label))) < 0)
		return -ENOMEM;
	out.n_location_id = sample->depth;
	out.location_id = (uint64_t *)encoder->row.items;
	out.label = (Pprof__Label **)(out.location_id + sample->depth);
	out.n_value = encoder->profile->type_count;
	out.value = (int64_t *)profile_values(encoder->profile, id);
	for (size_t i = 0; i < sample->depth; i++)
		out.location_id[i] = sample->locations[i] + 1;
	for (size_t i = 0; i < out.n_label; i++) {
		Pprof__Label *label = out.label[i] = (Pprof__Label *)(out.label + out.n_label) + i;

		pprof__label__init(label);
		label->key = labels[i].key;
		label->str = labels[i].text;
		label->num = labels[i].number;
		/* Readers drop a zero that has no unit, and take a missing unit to be the key. */
		if (!label->str && !label->num)
			label->num_unit = label->key;
	}
	return put_row(encoder, sample, &out);
}

/* Without a mapping that says it is symbolized, `go tool pprof` goes looking for the binary. */
static int put_mappings(struct encoder *encoder)
{
	const struct profile *profile = encoder->profile;
	size_t count = intern_count(&profile->mappings);
	auto_free uint64_t *highest = calloc(count + 1, sizeof(*highest));
	int result = highest ? 0 : -ENOMEM;

	for (size_t id = 0; highest && id < intern_count(&profile->locations); id++) {
		const struct profile_location *location = profile_location(profile, id);

		if (location->mapping != PROFILE_NO_MAPPING)
			highest[location->mapping] = MAX(highest[location->mapping], location->file_offset);
	}
	for (size_t id = 0; result == 0 && id < MAX(count, 1); id++) {
		Pprof__Mapping out = PPROF__MAPPING__INIT;

		out.id = id + 1;
		out.memory_limit = (highest[id] | (MAPPING_ALIGNMENT - 1)) + 1 ?: UINT64_MAX;
		out.filename = count ? profile_mapping(profile, id)->file : 0;
		out.build_id = count ? profile_mapping(profile, id)->build_id : 0;
		out.has_functions = out.has_filenames = out.has_line_numbers = out.has_inline_frames = true;
		result = put_row(encoder, mapping, &out);
	}
	return result;
}

static int put_location(struct encoder *encoder, size_t id)
{
	const struct profile_location *location = profile_location(encoder->profile, id);
	Pprof__Location out = PPROF__LOCATION__INIT;

	if (vec_reserve(&encoder->row, location->line_count * (sizeof(Pprof__Line *) + sizeof(Pprof__Line))) <
	    0)
		return -ENOMEM;
	out.id = id + 1;
	out.mapping_id = location->mapping == PROFILE_NO_MAPPING ? 0 : location->mapping + 1;
	out.address = location->file_offset;
	out.n_line = location->line_count;
	out.line = (Pprof__Line **)encoder->row.items;
	for (size_t i = 0; i < out.n_line; i++) {
		Pprof__Line *line = out.line[i] = (Pprof__Line *)(out.line + out.n_line) + i;

		pprof__line__init(line);
		line->function_id = location->lines[i].function + 1;
		line->line = location->lines[i].line;
	}
	return put_row(encoder, location, &out);
}

static int put_function(struct encoder *encoder, size_t id)
{
	const struct profile_function *function = profile_function(encoder->profile, id);
	Pprof__Function out = PPROF__FUNCTION__INIT;

	out.id = id + 1;
	out.name = function->name;
	/* `go tool pprof` demangles and shortens a name that equals its system name. */
	out.system_name = function->system_name == function->name ? 0 : function->system_name;
	out.filename = function->file;
	out.start_line = function->start_line;
	return put_row(encoder, function, &out);
}

static int put_string(struct encoder *encoder, size_t id)
{
	ProtobufCBinaryData text = { intern_key_size(&encoder->profile->strings, id),
				     (uint8_t *)profile_string(encoder->profile, id) };

	return put(encoder, (Pprof__Profile){ .n_string_table = 1, .string_table = &text });
}

static int put_table(struct encoder *encoder, const struct intern *table,
		     int (*put_one)(struct encoder *encoder, size_t id))
{
	for (size_t id = 0; id < intern_count(table); id++)
		if (put_one(encoder, id) < 0)
			return -ENOMEM;
	return 0;
}

static void encoder_free(struct encoder *encoder)
{
	vec_free(&encoder->packed);
	vec_free(&encoder->row);
}

int pprof_encode_plain(const struct profile *profile, struct buffer *out)
{
	auto_release(encoder_free) struct encoder encoder = { profile };

	if (vec_reserve(&encoder.row, KIB) < 0 || put_header(&encoder) < 0 ||
	    put_table(&encoder, &profile->samples, put_sample) < 0 || put_mappings(&encoder) < 0 ||
	    put_table(&encoder, &profile->locations, put_location) < 0 ||
	    put_table(&encoder, &profile->functions, put_function) < 0 ||
	    put_table(&encoder, &profile->strings, put_string) < 0)
		return -ENOMEM;
	*out = encoder.packed;
	encoder.packed = (struct buffer){};
	return 0;
}

int pprof_encode(const struct profile *profile, struct buffer *out)
{
	auto_buffer struct buffer plain = {};

	return pprof_encode_plain(profile, &plain) ?: gzip_compress(plain.items, plain.count, out);
}
