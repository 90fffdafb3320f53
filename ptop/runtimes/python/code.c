#include "ptop/runtimes/python/code.h"

#include "ptop/runtimes/chain.h"

#define CODE_BYTES_MAX 256
#define HEADER_BYTES_MAX 80
#define STRING_LENGTH_MAX 1024
#define UTF8_BYTES_MAX 4
#define TEXT_SIZE (UTF8_BYTES_MAX * STRING_LENGTH_MAX + 1)
/* A larger table, as a generated module may have, is not read, and its frames have no line. */
#define TABLE_BYTES_MAX MIB

struct string_state {
	size_t width; /* of a character; 0 for what is not a string with its text inside it */
	bool is_ascii;
};

static struct string_state string_state(const struct python_layout *layout, const uint8_t *bytes,
					int string_at)
{
	/* In a free-threaded 3.14, the two bits before these take a whole byte. */
	unsigned int state = number_at(bytes, string_at + PYTHON_STRING_STATE_AT(layout), 2) >>
			     (layout->is_free_threaded && layout->minor >= 14 ? 8 : 2);
	unsigned int width = state & 7, is_compact = state >> 3 & 1;

	return (struct string_state){ is_compact && (width == 1 || width == 2 || width == 4) ? width : 0,
				      state >> 4 & 1 };
}

void python_code_key_set_name(struct python_code_key *key, const struct python_layout *layout,
			      const uint8_t *link, int string_at)
{
	struct string_state state = string_state(layout, link, string_at);

	key->name_length = word_at(link, string_at + PYTHON_LENGTH_AT(layout));
	if (state.width == 1 && state.is_ascii)
		memcpy(key->name_text, link + string_at + layout->ascii_size,
		       MIN(key->name_length, sizeof(key->name_text)));
}

static char *put_utf8(char *out, uint32_t character)
{
	int tail = character < 0x80 ? 0 : character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;

	*out++ = tail ? (0xff80 >> tail) | (character >> 6 * tail & 0x3f >> tail) : character;
	while (tail--)
		*out++ = 0x80 | (character >> 6 * tail & 0x3f);
	return out;
}

/* Returns the string's length in characters, or -ESTALE. */
static int64_t read_string(struct runtime_process *process, const struct python_layout *layout,
			   uint64_t address, char text[TEXT_SIZE])
{
	uint8_t header[HEADER_BYTES_MAX], characters[UTF8_BYTES_MAX * STRING_LENGTH_MAX];

	if (runtime_read(process, address, header, layout->ascii_size) < 0)
		return -ESTALE;

	struct string_state state = string_state(layout, header, 0);
	int64_t length = word_at(header, PYTHON_LENGTH_AT(layout));
	size_t kept = MIN((uint64_t)length, STRING_LENGTH_MAX);

	if (!state.width || length < 0 ||
	    runtime_read(process, address + (state.is_ascii ? layout->ascii_size : layout->compact_size),
			 characters, kept * state.width) < 0)
		return -ESTALE;
	for (size_t i = 0; i < kept; i++)
		text = put_utf8(text, number_at(characters, i * state.width, state.width));
	*text = '\0';
	return length;
}

/* Freeing an object leaves most of it, but its count of references is 0 or has become a pointer. */
static bool is_alive(const struct python_layout *layout, const uint8_t *object)
{
	const int local_count_at = 12, shared_count_at = 16, shared_flag_bits = 2;

	if (layout->is_free_threaded)
		return number_at(object, local_count_at, 4) ||
		       word_at(object, shared_count_at) >> shared_flag_bits;
	return number_at(object, 0, 4) && !number_at(object, 4, 2);
}

static bool read_if_same(struct runtime_process *process, const struct python_layout *layout,
			 uint64_t code_type, const struct python_code_key *key, uint8_t code[CODE_BYTES_MAX])
{
	return runtime_read(process, key->address, code, layout->code_size) == 0 && is_alive(layout, code) &&
	       word_at(code, PYTHON_TYPE_AT(layout)) == code_type &&
	       word_at(code, layout->code_file) == key->file &&
	       word_at(code, layout->code_name) == key->name &&
	       word_at(code, layout->code_lines) == key->lines &&
	       number_at(code, layout->code_first_line, 4) == key->first_line;
}

static bool has_sampled_name(const struct python_code_key *key, const char *name, int64_t length)
{
	/* The sample's copy fails as a whole when the string ends a mapping. */
	return length >= 0 && (!key->name_length || key->name_length == (uint64_t)length) &&
	       strncmp(name, key->name_text, strnlen(key->name_text, sizeof(key->name_text))) == 0;
}

static uint64_t find_bytecode(struct runtime_process *process, const struct python_layout *layout,
			      const struct python_code_key *key, const uint8_t *code)
{
	/* The array of copies starts with its length. */
	if (key->bytecode_copy)
		return runtime_word(process, word_at(code, layout->code_bytecode_copies) +
						     (1 + (uint64_t)key->bytecode_copy) * sizeof(uint64_t));
	return key->address + layout->code_size;
}

int python_code_read(struct runtime_process *process, const struct python_layout *layout, uint64_t code_type,
		     const struct python_code_key *key, struct python_code **ret)
{
	uint8_t object[CODE_BYTES_MAX];
	char name[TEXT_SIZE], file[TEXT_SIZE];

	if (!read_if_same(process, layout, code_type, key, object) ||
	    !has_sampled_name(key, name, read_string(process, layout, key->name, name)) ||
	    read_string(process, layout, key->file, file) < 0)
		return -ESTALE;

	uint64_t listed = runtime_word(process, key->lines + PYTHON_LENGTH_AT(layout));
	size_t table_size = listed <= TABLE_BYTES_MAX ? listed : 0;
	size_t size = sizeof(struct python_code) + table_size + strlen(name) + strlen(file) + 2;
	auto_free struct python_code *code = malloc(size);

	if (!code)
		return -ENOMEM;

	char *own_name = (char *)code->table + table_size, *own_file = stpcpy(own_name, name) + 1;

	stpcpy(own_file, file);
	*code = (struct python_code){ own_name, own_file, find_bytecode(process, layout, key, object), size,
				      table_size };
	/* It holds its parts, so they were not freed meanwhile if it was not. */
	if (runtime_read(process, key->lines + PYTHON_BYTES_AT(layout), code->table, table_size) < 0 ||
	    !read_if_same(process, layout, code_type, key, object))
		return -ESTALE;
	*ret = take_pointer(code);
	return 0;
}
