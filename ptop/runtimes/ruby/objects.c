#include "ptop/runtimes/ruby/objects.h"

#include "ptop/runtimes/chain.h"

#define WORD sizeof(uint64_t)
#define EMBEDDED_LENGTH_SHIFT 14
#define EMBEDDED_LENGTH_MASK 0x1f

/* The table is the last serial number, an index by name, and an array of pages with two items for each
 * symbol. */
#define SYMBOLS_PAGES_AT 16
#define SYMBOLS_PER_PAGE 512
#define SYMBOLS_MIN 1000
#define SYMBOLS_MAX (1 << 26)
/* An operator is its own serial number. Any other id has flags below that. */
#define OPERATOR_ID_MAX 255
#define ID_FLAG_BITS 4
#define VARIABLES_BYTES_MAX (4 * MIB)
#define LOWEST_POINTER 0x10000

static bool has_type(const uint8_t *object, uint64_t type)
{
	return (word_at(object, 0) & RUBY_TYPE_MASK) == type;
}

static bool is_embedded(const uint8_t *string)
{
	return !(word_at(string, 0) & RUBY_STRING_IS_OUTSIDE);
}

static uint64_t length_of(const struct ruby_layout *layout, const uint8_t *string)
{
	if (is_embedded(string) && layout->embedded_text_at == RUBY_STRING_LENGTH)
		return word_at(string, 0) >> EMBEDDED_LENGTH_SHIFT & EMBEDDED_LENGTH_MASK;
	return word_at(string, RUBY_STRING_LENGTH);
}

size_t ruby_string_start(const struct ruby_layout *layout, const uint8_t *object, const uint8_t **ret_text)
{
	*ret_text = object + layout->embedded_text_at;
	return has_type(object, RUBY_TYPE_STRING) && is_embedded(object)
		       ? MIN(length_of(layout, object),
			     (size_t)RUBY_SMALLEST_OBJECT - layout->embedded_text_at)
		       : 0;
}

bool ruby_string_read(struct runtime_process *process, const struct ruby_layout *layout, uint64_t string,
		      char text[RUBY_TEXT_SIZE])
{
	uint8_t object[RUBY_SMALLEST_OBJECT];

	if (runtime_read(process, string, object, sizeof(object)) < 0 || !has_type(object, RUBY_TYPE_STRING))
		return false;

	size_t length = MIN(length_of(layout, object), RUBY_TEXT_SIZE - 1);

	text[length] = '\0';
	return runtime_read(process,
			    is_embedded(object) ? string + layout->embedded_text_at
						: word_at(object, RUBY_STRING_POINTER),
			    text, length) == 0;
}

uint64_t ruby_array_item(struct runtime_process *process, uint64_t array, uint64_t index)
{
	uint8_t object[RUBY_SMALLEST_OBJECT];

	if (runtime_read(process, array, object, sizeof(object)) < 0 || !has_type(object, RUBY_TYPE_ARRAY))
		return 0;
	if (word_at(object, 0) & RUBY_ARRAY_IS_INSIDE)
		return runtime_word(process, array + RUBY_ARRAY_LENGTH + index * WORD);
	return index < word_at(object, RUBY_ARRAY_LENGTH)
		       ? runtime_word(process, word_at(object, RUBY_ARRAY_POINTER) + index * WORD)
		       : 0;
}

bool ruby_symbol_read(struct runtime_process *process, const struct ruby_layout *layout, uint64_t symbols,
		      uint64_t id, char text[RUBY_TEXT_SIZE])
{
	uint64_t serial = id <= OPERATOR_ID_MAX ? id : id >> ID_FLAG_BITS;
	uint64_t page = ruby_array_item(process, runtime_word(process, symbols + SYMBOLS_PAGES_AT),
					serial / SYMBOLS_PER_PAGE);

	return page && ruby_string_read(process, layout,
					ruby_array_item(process, page, serial % SYMBOLS_PER_PAGE * 2), text);
}

static bool may_be_symbols(const uint64_t *words)
{
	return words[0] >= SYMBOLS_MIN && words[0] <= SYMBOLS_MAX && words[1] >= LOWEST_POINTER &&
	       words[2] >= LOWEST_POINTER && (words[1] | words[2]) % WORD == 0;
}

uint64_t ruby_symbols_find(struct runtime_process *process, const struct ruby_layout *layout,
			   const struct runtime_file *file)
{
	const Elf64_Phdr *segment = module_last_segment(file->module, PT_LOAD);
	size_t count = MIN(segment->p_memsz, VARIABLES_BYTES_MAX) / WORD;
	uint64_t start = file->bias + (segment->p_vaddr & -WORD);
	auto_free uint64_t *words = malloc(count * WORD + 1);
	char text[RUBY_TEXT_SIZE];

	if (!words || runtime_read(process, start, words, count * WORD) < 0)
		return 0;
	for (size_t i = 0; i + 2 < count; i++)
		if (may_be_symbols(words + i) &&
		    ruby_symbol_read(process, layout, start + i * WORD, '+', text) && equals(text, "+"))
			return start + i * WORD;
	return 0;
}
