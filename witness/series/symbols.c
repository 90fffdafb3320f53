#include "witness/series/symbols.h"

#include "witness/formats/named_stacks.h"

void symbol_sections_write(const struct symbol_sections *sections, struct packer *out)
{
	for (size_t i = 0; i < SECTION_COUNT; i++)
		pack_part(out, &sections->parts[i]);
}

int symbol_sections_read(struct symbol_sections *sections, struct reader in)
{
	for (size_t i = 0; i < SECTION_COUNT; i++) {
		struct reader part = unpack_part(&in);

		if (buffer_append(&sections->parts[i].bytes, part.at, reader_left(&part)) < 0)
			return -ENOMEM;
	}
	return reader_at_end(&in) ? 0 : -EUCLEAN;
}

void symbol_sections_free(struct symbol_sections *sections)
{
	for (size_t i = 0; i < SECTION_COUNT; i++)
		vec_free(&sections->parts[i].bytes);
}

static inline uint32_t read_below(struct reader *in, size_t count)
{
	uint64_t id = reader_varint(in);

	if (id >= count)
		reader_fail(in);
	return id;
}

static int read_string(struct symbols *symbols, struct reader *in)
{
	const char *text = (const char *)in->at;

	reader_take(in, strnlen(text, reader_left(in)) + 1);
	return vec_push(&symbols->strings, text);
}

static int read_mapping(struct symbols *symbols, struct reader *in)
{
	struct profile_mapping mapping;

	mapping.file = read_below(in, symbols->strings.count);
	mapping.build_id = read_below(in, symbols->strings.count);
	return vec_push(&symbols->mappings, mapping);
}

static int read_function(struct symbols *symbols, struct reader *in)
{
	struct profile_function function;

	function.name = read_below(in, symbols->strings.count);
	function.system_name = read_below(in, symbols->strings.count);
	function.file = read_below(in, symbols->strings.count);
	function.start_line = reader_varint(in);
	return vec_push(&symbols->functions, function);
}

static int read_location(struct symbols *symbols, struct reader *in)
{
	struct symbol_location location = { .first_line = symbols->lines.count };

	location.mapping = read_below(in, symbols->mappings.count + 1) - 1;
	location.line_count = reader_varint(in);
	location.file_offset = location.line_count ? 0 : reader_varint(in);
	for (size_t i = 0; i < location.line_count && !in->failed; i++) {
		struct profile_line line;

		line.function = read_below(in, symbols->functions.count);
		line.line = reader_varint(in);
		if (vec_push(&symbols->lines, line) < 0)
			return -ENOMEM;
	}
	return vec_push(&symbols->locations, location);
}

static int read_node(struct symbols *symbols, struct reader *in)
{
	struct symbol_node node;

	node.parent = symbols->nodes.count - 1 - read_below(in, symbols->nodes.count);
	node.location = read_below(in, symbols->locations.count);
	return vec_push(&symbols->nodes, node);
}

static inline int read_section(struct symbols *symbols, enum symbol_section section,
			       int (*read_row)(struct symbols *symbols, struct reader *in))
{
	struct reader in = packer_reader(&symbols->sections.parts[section]);

	while (reader_left(&in))
		if (read_row(symbols, &in) < 0)
			return -ENOMEM;
	if (section != SECTION_STRINGS)
		vec_free(&symbols->sections.parts[section].bytes);
	return in.failed ? -EUCLEAN : 0;
}

int symbols_index(struct symbols *symbols)
{
	int result = vec_push(&symbols->nodes, (struct symbol_node){});

	result = result ?: read_section(symbols, SECTION_STRINGS, read_string);
	result = result ?: read_section(symbols, SECTION_MAPPINGS, read_mapping);
	result = result ?: read_section(symbols, SECTION_FUNCTIONS, read_function);
	result = result ?: read_section(symbols, SECTION_LOCATIONS, read_location);
	return result ?: read_section(symbols, SECTION_NODES, read_node);
}

void symbols_free(struct symbols *symbols)
{
	symbol_sections_free(&symbols->sections);
	vec_free(&symbols->strings);
	vec_free(&symbols->mappings);
	vec_free(&symbols->functions);
	vec_free(&symbols->lines);
	vec_free(&symbols->locations);
	vec_free(&symbols->nodes);
}

const char *symbols_frame_name(const struct symbols *symbols, const struct symbol_location *location,
			       size_t frame, char scratch[PROFILE_STRING_MAX + 1])
{
	const char *name = "";

	if (location->line_count) {
		uint32_t function = symbols_frame_line(symbols, location, frame).function;

		name = symbols->strings.items[symbols->functions.items[function].name];
	} else if (location->mapping != PROFILE_NO_MAPPING) {
		name = named_stacks_name_of_file(
			symbols->strings.items[symbols->mappings.items[location->mapping].file], scratch);
	}
	return *name ? name : FRAME_UNKNOWN;
}
