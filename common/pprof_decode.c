/*
 * The rows of each table are unpacked one at a time into the same memory, so the file is never held as
 * structs, and tables are read in the order in which they refer to each other, whatever their order in it.
 */
#include <inttypes.h>

#include "common/arena.h"
#include "common/gzip.h"
#include "common/pprof.h"
#include "common/pprof.pb-c.h"
#include "common/reader.h"

#define ROW_MEMORY_MAX (16 * MIB)
#define RESERVED_ROWS_MAX 1000000
#define FRAME_COUNT_MAX 200000000

#define UNREADABLE "cut short, corrupt, or not a profile"

enum wire_type {
	WIRE_VARINT,
	WIRE_FIXED64,
	WIRE_BYTES,
	WIRE_FIXED32 = 5
};

/* Numbered as their fields in Profile are. */
enum table {
	SAMPLES = 2,
	MAPPINGS,
	LOCATIONS,
	FUNCTIONS,
	STRINGS,
	TABLE_END
};

struct rows {
	struct reader in; /* from the first row to the last, with any other fields between */
	size_t count;
};

/* From the ids of one of the file's tables to ours. */
struct id_map {
	const char *noun;
	vec_of(uint32_t) ours; /* by row */
	size_t in_order;       /* so many rows start the table with ids 1, 2, 3..., as most writers' do */
	struct intern others;  /* the ids of the rows after them */
};

struct decoder {
	struct rows tables[TABLE_END];
	struct buffer header; /* the fields that are in no table */
	struct arena arena;
	struct profile *out;
	struct error *error;
	int fault; /* the first; after it, every lookup yields some id that is not used */
	size_t repaired_ids;
	vec_of(uint32_t) strings, stack;
	struct id_map mappings, functions, locations;
	vec_of(uint64_t) address_shifts; /* by mapping row: from an address to a file offset */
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

/* Returns the field's number, or 0 when it has no length of its own. */
static inline uint64_t next_field(struct reader *in, struct reader *ret_body)
{
	uint64_t key = reader_varint(in), size;

	if (key >> 3 == 0)
		reader_fail(in);
	switch (key & 7) {
	case WIRE_BYTES:
		size = reader_varint(in);
		*ret_body = reader_over(in->at, MIN(size, reader_left(in)));
		reader_take(in, size);
		return key >> 3;
	case WIRE_VARINT:
		reader_varint(in);
		return 0;
	case WIRE_FIXED64:
	case WIRE_FIXED32:
		reader_take(in, (key & 7) == WIRE_FIXED64 ? sizeof(uint64_t) : sizeof(uint32_t));
		return 0;
	default:
		reader_fail(in);
		return 0;
	}
}

static void find_tables(struct decoder *decoder, struct reader in)
{
	while (reader_left(&in) && !decoder->fault) {
		const uint8_t *start = in.at;
		struct reader body;
		uint64_t number = next_field(&in, &body);

		if (in.failed) {
			decoder->fault = error_set(decoder->error, -EBADMSG, UNREADABLE);
		} else if (number >= SAMPLES && number < TABLE_END) {
			struct rows *rows = &decoder->tables[number];

			rows->in.at = rows->count++ ? rows->in.at : start;
			rows->in.end = in.at;
		} else {
			checked(decoder, buffer_append(&decoder->header, start, in.at - start));
		}
	}
}

static bool next_row(const struct decoder *decoder, enum table table, struct reader *in,
		     struct reader *ret_body)
{
	while (reader_left(in) && !decoder->fault)
		if (next_field(in, ret_body) == table)
			return true;
	return false;
}

/* The message lasts until the next call. NULL after a fault. */
static void *unpack(struct decoder *decoder, const ProtobufCMessageDescriptor *type, struct reader body)
{
	if (decoder->fault)
		return NULL;
	arena_reset(&decoder->arena);

	void *message = arena_unpack(&decoder->arena, type, body.at, reader_left(&body));

	if (decoder->arena.exhausted)
		decoder->fault =
			error_set(decoder->error, -EFBIG, "one %s decodes to more than the limit of %zu MiB",
				  type->short_name, ROW_MEMORY_MAX / MIB);
	else if (!message)
		decoder->fault = error_set(decoder->error, -EBADMSG, UNREADABLE);
	return message;
}

static void *unpack_row(struct decoder *decoder, enum table table, struct reader *in)
{
	static const ProtobufCMessageDescriptor *const types[TABLE_END] = {
		[SAMPLES] = &pprof__sample__descriptor,
		[MAPPINGS] = &pprof__mapping__descriptor,
		[LOCATIONS] = &pprof__location__descriptor,
		[FUNCTIONS] = &pprof__function__descriptor,
	};
	struct reader body;

	return next_row(decoder, table, in, &body) ? unpack(decoder, types[table], body) : NULL;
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
	struct reader in = decoder->tables[STRINGS].in, text;

	if (decoder->tables[STRINGS].count == 0)
		malformed(decoder, "there is no string table; the file may be cut short");
	while (next_row(decoder, STRINGS, &in, &text)) {
		int id = profile_add_text(decoder->out, (const char *)text.at, reader_left(&text));

		if (decoder->strings.count == 0 && id > 0)
			malformed(decoder, "the first string is not empty");
		checked(decoder, vec_push(&decoder->strings, checked(decoder, id)));
	}
}

static struct profile_type read_type(struct decoder *decoder, const Pprof__ValueType *type)
{
	return (struct profile_type){ string_id(decoder, type->type), string_id(decoder, type->unit) };
}

static void read_header(struct decoder *decoder, const Pprof__Profile *in)
{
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

static void read_mapping(struct decoder *decoder, const Pprof__Mapping *in)
{
	struct profile_mapping mapping = { string_id(decoder, in->filename),
					   string_id(decoder, in->build_id) };

	checked(decoder, vec_push(&decoder->address_shifts, in->file_offset - in->memory_start));
	add_row(decoder, &decoder->mappings, in->id,
		intern_add(&decoder->out->mappings, &mapping, sizeof(mapping)));
}

/* Old .NET profilers gave their functions no ids, and meant each to have that of the location in its row. */
static void read_function(struct decoder *decoder, const Pprof__Function *in, struct reader *locations)
{
	uint64_t id = in->id;
	struct profile_function function = {
		.name = string_id(decoder, in->name) ?: string_id(decoder, in->system_name),
		.system_name = string_id(decoder, in->system_name),
		.file = string_id(decoder, in->filename),
		.start_line = line_number(in->start_line),
	};

	if (id == 0 && decoder->repaired_ids == decoder->functions.ours.count &&
	    decoder->tables[FUNCTIONS].count == decoder->tables[LOCATIONS].count) {
		const Pprof__Location *location = unpack_row(decoder, LOCATIONS, locations);

		id = location ? location->id : 0;
		decoder->repaired_ids++;
	}
	add_row(decoder, &decoder->functions, id, profile_add_function(decoder->out, &function));
}

static void read_location(struct decoder *decoder, const Pprof__Location *in)
{
	int row = find_row(&decoder->mappings, in->mapping_id);
	uint32_t mapping = row < 0 ? PROFILE_NO_MAPPING : decoder->mappings.ours.items[row];
	uint64_t offset = in->address + (row < 0 ? 0 : decoder->address_shifts.items[row]);
	uint64_t missing_id = decoder->repaired_ids ? in->id : 0;

	checked(decoder, vec_reserve(&decoder->lines, in->n_line));
	for (size_t i = 0; i < in->n_line && !decoder->fault; i++)
		decoder->lines.items[i] = (struct profile_line){
			our_id(decoder, &decoder->functions, in->line[i]->function_id ?: missing_id),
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

/* A row takes about twice as much room here as in the file. */
static void reserve(struct decoder *decoder, struct intern *set, enum table table)
{
	checked(decoder, vec_reserve(&set->keys, 2 * MIN(reader_left(&decoder->tables[table].in), MIB)));
	/* Rows may all be alike, so a count is only trusted so far. */
	checked(decoder, intern_reserve(set, MIN(decoder->tables[table].count, RESERVED_ROWS_MAX)));
}

static void read_tables(struct decoder *decoder)
{
	struct rows *tables = decoder->tables;
	struct reader locations = tables[LOCATIONS].in;
	void *row;

	reserve(decoder, &decoder->out->functions, FUNCTIONS);
	reserve(decoder, &decoder->out->locations, LOCATIONS);
	reserve(decoder, &decoder->out->samples, SAMPLES);
	while ((row = unpack_row(decoder, MAPPINGS, &tables[MAPPINGS].in)))
		read_mapping(decoder, row);
	while ((row = unpack_row(decoder, FUNCTIONS, &tables[FUNCTIONS].in)))
		read_function(decoder, row, &locations);
	while ((row = unpack_row(decoder, LOCATIONS, &tables[LOCATIONS].in)))
		read_location(decoder, row);
	while ((row = unpack_row(decoder, SAMPLES, &tables[SAMPLES].in)))
		read_sample(decoder, row);
}

static int read_profile(struct decoder *decoder, struct reader in)
{
	find_tables(decoder, in);

	const Pprof__Profile *header = unpack(decoder, &pprof__profile__descriptor,
					      reader_over(decoder->header.items, decoder->header.count));

	if (!header)
		return decoder->fault;
	reserve(decoder, &decoder->out->strings, STRINGS);
	read_strings(decoder);
	read_header(decoder, header);
	read_tables(decoder);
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
	arena_free(&decoder->arena);
	vec_free(&decoder->header);
	vec_free(&decoder->address_shifts);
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
	auto_release(decoder_free) struct decoder decoder = {
		.arena.limit = ROW_MEMORY_MAX,
		.error = error,
		.mappings.noun = "mapping",
		.functions.noun = "function",
		.locations.noun = "location",
	};

	if (profile_new(&decoder.out) < 0)
		return profile_explain(-ENOMEM, error);

	int result = read_profile(&decoder, reader_over(bytes, size));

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
