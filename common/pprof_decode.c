#include <inttypes.h>

#include "common/arena.h"
#include "common/gzip.h"
#include "common/pprof.h"
#include "common/pprof.pb-c.h"

#define ARENA_LIMIT (1024 * MIB)
#define FRAME_COUNT_MAX 200000000

/* From the ids of one of the file's tables to ours. */
struct id_map {
	const char *noun;
	vec_of(uint32_t) ours; /* by row */
	size_t in_order;       /* so many rows start the table with ids 1, 2, 3..., as most writers' do */
	struct intern others;  /* the ids of the rows after them */
};

struct decoder {
	Pprof__Profile *in;
	struct profile *out;
	struct error *error;
	int fault; /* the first; after it, every lookup yields some id that is not used */
	vec_of(uint32_t) strings, stack;
	struct id_map mappings, functions, locations;
	vec_of(struct profile_line) lines;
	vec_of(struct profile_label) labels;
};

#define malformed(decoder, ...) \
	((decoder)->fault =     \
		 (decoder)->fault ?: error_set((decoder)->error, -EBADMSG, "corrupt pprof: " __VA_ARGS__))

/* Passes on the result of a profile_add_*() or vec_*(), and notes its failure. */
static uint32_t checked(struct decoder *decoder, int result)
{
	if (result < 0 && !decoder->fault)
		decoder->fault = profile_explain(result, decoder->error);
	return MAX(result, 0);
}

static uint32_t string_id(struct decoder *decoder, uint64_t index)
{
	if (index < decoder->strings.count)
		return decoder->strings.items[index];
	malformed(decoder, "string %" PRIu64 " is missing; the file may be cut short", index);
	return 0;
}

static inline int find_row(const struct id_map *map, uint64_t id)
{
	if (id - 1 < map->in_order)
		return id - 1;

	int row = intern_find(&map->others, &(uint64_t){ id }, sizeof(id));

	return row < 0 ? row : row + (int)map->in_order;
}

static inline uint32_t our_id(struct decoder *decoder, const struct id_map *map, uint64_t id)
{
	int row = find_row(map, id);

	if (row >= 0)
		return map->ours.items[row];
	malformed(decoder, "%s %" PRIu64 " is missing", map->noun, id);
	return 0;
}

static void add_row(struct decoder *decoder, struct id_map *map, uint64_t id, int ours)
{
	if (id == 0)
		malformed(decoder, "a %s has the reserved id 0", map->noun);
	else if (find_row(map, id) >= 0)
		malformed(decoder, "%s %" PRIu64 " is defined twice, as when two files are joined", map->noun,
			  id);
	else if (map->in_order == map->ours.count && id == map->in_order + 1)
		map->in_order++;
	else
		checked(decoder, intern_add(&map->others, &id, sizeof(id)));
	checked(decoder, vec_push(&map->ours, checked(decoder, ours)));
}

static uint32_t line_number(int64_t line)
{
	return line > 0 && line <= UINT32_MAX ? line : 0;
}

static void read_strings(struct decoder *decoder)
{
	const Pprof__Profile *in = decoder->in;

	if (in->n_string_table == 0)
		malformed(decoder, "there is no string table; the file may be cut short");
	else if (in->string_table[0].len != 0)
		malformed(decoder, "the first string is not empty");
	for (size_t i = 0; i < in->n_string_table && !decoder->fault; i++) {
		const ProtobufCBinaryData *text = &in->string_table[i];
		int id = profile_add_text(decoder->out, (const char *)text->data, text->len);

		checked(decoder, vec_push(&decoder->strings, checked(decoder, id)));
	}
}

static struct profile_type read_type(struct decoder *decoder, const Pprof__ValueType *type)
{
	return (struct profile_type){ string_id(decoder, type->type), string_id(decoder, type->unit) };
}

static void read_header(struct decoder *decoder)
{
	const Pprof__Profile *in = decoder->in;
	struct profile *out = decoder->out;
	uint32_t default_name = string_id(decoder, in->default_sample_type);

	if (in->n_sample_type == 0)
		malformed(decoder, "there is no sample type");
	if (in->n_sample_type > PROFILE_TYPES_MAX)
		checked(decoder, -E2BIG);
	if (decoder->fault)
		return;
	out->type_count = in->n_sample_type;
	out->default_type = out->type_count - 1;
	for (size_t i = 0; i < out->type_count; i++) {
		out->types[i] = read_type(decoder, in->sample_type[i]);
		if (default_name && out->types[i].name == default_name)
			out->default_type = i;
	}
	if (in->period_type)
		out->period_type = read_type(decoder, in->period_type);
	out->period = MAX(in->period, 0);
	out->time_ns = MAX(in->time_nanos, 0);
	out->duration_ns = MAX(in->duration_nanos, 0);
	out->drop_frames = string_id(decoder, in->drop_frames);
	out->keep_frames = string_id(decoder, in->keep_frames);
}

/* Old .NET profilers wrote no function ids, and one function for each location, in the same order. */
static void repair_function_ids(Pprof__Profile *in)
{
	if (in->n_function != in->n_location)
		return;
	for (size_t i = 0; i < in->n_function; i++)
		if (in->function[i]->id != 0)
			return;
	for (size_t i = 0; i < in->n_function; i++) {
		Pprof__Location *location = in->location[i];

		in->function[i]->id = location->id;
		if (location->n_line == 1 && location->line[0]->function_id == 0)
			location->line[0]->function_id = location->id;
	}
}

static void read_mapping(struct decoder *decoder, const Pprof__Mapping *in)
{
	struct profile_mapping mapping = { string_id(decoder, in->filename),
					   string_id(decoder, in->build_id) };

	add_row(decoder, &decoder->mappings, in->id,
		intern_add(&decoder->out->mappings, &mapping, sizeof(mapping)));
}

static void read_function(struct decoder *decoder, const Pprof__Function *in)
{
	struct profile_function function = {
		.name = string_id(decoder, in->name) ?: string_id(decoder, in->system_name),
		.system_name = string_id(decoder, in->system_name),
		.file = string_id(decoder, in->filename),
		.start_line = line_number(in->start_line),
	};

	add_row(decoder, &decoder->functions, in->id, profile_add_function(decoder->out, &function));
}

static void read_location(struct decoder *decoder, const Pprof__Location *in)
{
	int row = find_row(&decoder->mappings, in->mapping_id);
	uint32_t mapping = row < 0 ? PROFILE_NO_MAPPING : decoder->mappings.ours.items[row];
	uint64_t offset = in->address;

	if (row >= 0)
		offset += decoder->in->mapping[row]->file_offset - decoder->in->mapping[row]->memory_start;
	checked(decoder, vec_reserve(&decoder->lines, in->n_line));
	for (size_t i = 0; i < in->n_line && !decoder->fault; i++)
		decoder->lines.items[i] = (struct profile_line){
			our_id(decoder, &decoder->functions, in->line[i]->function_id),
			line_number(in->line[i]->line),
		};
	if (!decoder->fault)
		add_row(decoder, &decoder->locations, in->id,
			profile_add_location(decoder->out, mapping, offset, decoder->lines.items,
					     in->n_line));
}

static uint32_t read_labels(struct decoder *decoder, const Pprof__Sample *in)
{
	if (in->n_label == 0)
		return PROFILE_NO_LABELS;
	decoder->labels.count = 0;
	for (size_t i = 0; i < in->n_label; i++) {
		const Pprof__Label *label = in->label[i];
		struct profile_label ours = { string_id(decoder, label->key), string_id(decoder, label->str),
					      label->str ? 0 : label->num };

		checked(decoder, vec_push(&decoder->labels, ours));
	}
	return checked(decoder,
		       profile_add_labels(decoder->out, decoder->labels.items, decoder->labels.count));
}

static void read_sample(struct decoder *decoder, const Pprof__Sample *in)
{
	uint32_t labels = read_labels(decoder, in);

	if (in->n_value != decoder->out->type_count)
		malformed(decoder, "a sample has %zu values for %zu sample types", in->n_value,
			  decoder->out->type_count);
	checked(decoder, vec_reserve(&decoder->stack, in->n_location_id));
	if (decoder->fault)
		return;
	for (size_t i = 0; i < in->n_location_id; i++)
		decoder->stack.items[i] = our_id(decoder, &decoder->locations, in->location_id[i]);
	if (!decoder->fault)
		checked(decoder, profile_add_sample(decoder->out, decoder->stack.items, in->n_location_id,
						    labels, in->value));
}

/* Inlined calls multiply a stack, so a small file could otherwise cost its readers hours. */
static int check_frame_count(const struct profile *profile, struct error *error)
{
	size_t widest = 0, frames = 0;

	for (size_t id = 0; id < intern_count(&profile->locations); id++)
		widest = MAX(widest, profile_location(profile, id)->line_count);
	if (profile->samples.keys.count / sizeof(uint32_t) * widest <= FRAME_COUNT_MAX)
		return 0;
	for (size_t id = 0; id < profile_sample_count(profile); id++) {
		const struct profile_sample *sample = profile_sample(profile, id);

		for (size_t i = 0; i < sample->depth; i++)
			frames += profile_location(profile, sample->locations[i])->line_count;
	}
	if (frames > FRAME_COUNT_MAX)
		return error_set(error, -EFBIG, "its stacks hold more than the limit of %d frames",
				 FRAME_COUNT_MAX);
	return 0;
}

static int read_profile(struct decoder *decoder)
{
	Pprof__Profile *in = decoder->in;

	read_strings(decoder);
	read_header(decoder);
	repair_function_ids(in);
	for (size_t i = 0; i < in->n_mapping && !decoder->fault; i++)
		read_mapping(decoder, in->mapping[i]);
	for (size_t i = 0; i < in->n_function && !decoder->fault; i++)
		read_function(decoder, in->function[i]);
	for (size_t i = 0; i < in->n_location && !decoder->fault; i++)
		read_location(decoder, in->location[i]);
	for (size_t i = 0; i < in->n_sample && !decoder->fault; i++)
		read_sample(decoder, in->sample[i]);
	return decoder->fault ?: check_frame_count(decoder->out, decoder->error);
}

static void id_map_free(struct id_map *map)
{
	vec_free(&map->ours);
	intern_free(&map->others);
}

static void decoder_free(struct decoder *decoder)
{
	profile_free(decoder->out);
	vec_free(&decoder->strings);
	vec_free(&decoder->stack);
	vec_free(&decoder->lines);
	vec_free(&decoder->labels);
	id_map_free(&decoder->mappings);
	id_map_free(&decoder->functions);
	id_map_free(&decoder->locations);
}

static int decode_plain(const void *bytes, size_t size, struct profile **ret, struct error *error)
{
	auto_arena struct arena arena = { .limit = ARENA_LIMIT };
	auto_release(decoder_free) struct decoder decoder = {
		.in = arena_unpack(&arena, &pprof__profile__descriptor, bytes, size),
		.error = error,
		.mappings.noun = "mapping",
		.functions.noun = "function",
		.locations.noun = "location",
	};

	if (arena.exhausted)
		return error_set(error, -EFBIG, "decodes to more than the limit of %zu MiB",
				 ARENA_LIMIT / MIB);
	if (!decoder.in)
		return error_set(error, -EBADMSG, "cut short, corrupt, or not a profile");
	if (profile_new(&decoder.out) < 0)
		return profile_explain(-ENOMEM, error);

	int result = read_profile(&decoder);

	if (result < 0)
		return result;
	*ret = take_pointer(decoder.out);
	return 0;
}

int pprof_decode(const void *bytes, size_t size, struct profile **ret, struct error *error)
{
	auto_buffer struct buffer plain = {};

	if (!gzip_has_magic(bytes, size))
		return decode_plain(bytes, size, ret, error);

	int result = gzip_decompress(bytes, size, PPROF_SIZE_MAX, &plain, error);

	return result < 0 ? result : decode_plain(plain.items, plain.count, ret, error);
}
