#include "ptop/runtimes/ruby/iseq.h"

#include "ptop/runtimes/chain.h"

#define BODY_BYTES_MAX 160
/* The frames of a longer one, as a generated file may have, get no line. */
#define LENGTH_MAX (256 * 1024)

/*
 * The index says how many entries start at or before each word. For the first words it holds those counts,
 * nine to a number. Then come blocks of a bit for each word, after two numbers that only speed a search up.
 */
#define COUNTED_WORDS 54
#define COUNTS_PER_NUMBER 9
#define COUNT_BITS 7
#define WORDS_PER_BLOCK 512
#define NUMBERS_PER_BLOCK 10
#define BLOCK_HEADER_NUMBERS 2

static bool read_if_same(struct runtime_process *process, const struct ruby_iseq_key *key,
			 uint8_t body[BODY_BYTES_MAX])
{
	uint8_t object[RUBY_SMALLEST_OBJECT];

	return runtime_read(process, key->address, object, sizeof(object)) == 0 &&
	       (word_at(object, 0) & RUBY_ISEQ_MASK) == RUBY_ISEQ_FLAGS &&
	       word_at(object, RUBY_ISEQ_BODY) == key->body &&
	       runtime_read(process, key->body, body, BODY_BYTES_MAX) == 0 &&
	       word_at(body, RUBY_BODY_INSTRUCTIONS) == key->instructions &&
	       word_at(body, RUBY_BODY_PATH) == key->path && word_at(body, RUBY_BODY_LABEL) == key->label &&
	       number_at(body, RUBY_BODY_FIRST_LINE, 4) == key->first_line;
}

static size_t index_numbers(size_t length)
{
	if (length <= COUNTED_WORDS)
		return howmany(length, COUNTS_PER_NUMBER);
	return COUNTED_WORDS / COUNTS_PER_NUMBER +
	       howmany(length - COUNTED_WORDS, WORDS_PER_BLOCK) * NUMBERS_PER_BLOCK;
}

static size_t entries_through(const uint64_t *index, size_t word, size_t before)
{
	if (word < COUNTED_WORDS)
		return index[word / COUNTS_PER_NUMBER] >> word % COUNTS_PER_NUMBER * COUNT_BITS &
		       ((1 << COUNT_BITS) - 1);
	word -= COUNTED_WORDS;

	const uint64_t *bits = index + COUNTED_WORDS / COUNTS_PER_NUMBER +
			       word / WORDS_PER_BLOCK * NUMBERS_PER_BLOCK + BLOCK_HEADER_NUMBERS;

	return before + (bits[word % WORDS_PER_BLOCK / 64] >> word % 64 & 1);
}

/* Leaves the lines at 0 where the tables make no sense. One entry alone may have no index. */
static int read_lines(struct runtime_process *process, const struct ruby_layout *layout, const uint8_t *lines,
		      struct ruby_iseq *iseq)
{
	size_t count = MIN(number_at(lines, RUBY_LINES_COUNT, 4), iseq->length),
	       numbers = index_numbers(iseq->length);
	auto_free uint8_t *entries = calloc(count + 1, layout->line_entry_size);
	auto_free uint64_t *index = calloc(numbers + 1, sizeof(*index));

	if (!entries || !index)
		return -ENOMEM;
	if (runtime_read(process, word_at(lines, RUBY_LINES_ENTRIES), entries,
			 count * layout->line_entry_size) < 0 ||
	    (count > 1 &&
	     runtime_read(process, word_at(lines, RUBY_LINES_INDEX), index, numbers * sizeof(*index)) < 0))
		return 0;
	for (size_t word = 0, through = 0; word < iseq->length; word++) {
		through = count > 1 ? entries_through(index, word, through) : count;
		if (through && through <= count)
			iseq->lines[word] = MAX(
				(int32_t)number_at(entries, (through - 1) * layout->line_entry_size, 4), 0);
	}
	return 0;
}

/* A file that was named by another path than its real one has both, in an array. */
static bool read_path(struct runtime_process *process, const struct ruby_layout *layout, uint64_t path,
		      char text[RUBY_TEXT_SIZE])
{
	return ruby_string_read(process, layout, path, text) ||
	       ruby_string_read(process, layout, ruby_array_item(process, path, 1), text) ||
	       ruby_string_read(process, layout, ruby_array_item(process, path, 0), text);
}

int ruby_iseq_read(struct runtime_process *process, const struct ruby_layout *layout,
		   const struct ruby_iseq_key *key, struct ruby_iseq **ret)
{
	char label[RUBY_TEXT_SIZE], path[RUBY_TEXT_SIZE];
	uint8_t body[BODY_BYTES_MAX];

	if (!read_if_same(process, key, body) || !ruby_string_read(process, layout, key->label, label) ||
	    strncmp(label, key->label_text, strnlen(key->label_text, sizeof(key->label_text))) != 0 ||
	    !read_path(process, layout, key->path, path))
		return -ESTALE;

	size_t listed = number_at(body, RUBY_BODY_LENGTH, 4), length = listed <= LENGTH_MAX ? listed : 0;
	size_t size = sizeof(struct ruby_iseq) + length * sizeof(uint32_t) + strlen(label) + strlen(path) + 2;
	auto_free struct ruby_iseq *iseq = calloc(1, size);

	if (!iseq)
		return -ENOMEM;

	char *own_label = (char *)(iseq->lines + length), *own_path = stpcpy(own_label, label) + 1;

	stpcpy(own_path, path);
	*iseq = (struct ruby_iseq){ own_label, own_path, size, length };
	if (read_lines(process, layout, body + layout->body_lines, iseq) < 0)
		return -ENOMEM;
	/* It holds its parts, so they were not freed meanwhile if it was not. */
	if (!read_if_same(process, key, body))
		return -ESTALE;
	*ret = take_pointer(iseq);
	return 0;
}
