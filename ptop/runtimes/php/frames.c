#include "ptop/runtimes/php/frames.h"

#include "ptop/runtimes/chain.h"

#define TEXT_SIZE 4096
#define FILE_LEVEL_NAME "{main}"

/* A sample copies this much of a name, which then needs no reading. Paths are too long for that. */
#define SAMPLED_NAME_BYTES 64

struct string_key {
	uint64_t hash, length, address;
};

static void copy_string(struct recipe *recipe, struct php_string_place *place, int text_bytes)
{
	place->text_bytes = text_bytes;
	place->string = recipe_copy(recipe, place->pointer, PHP_STRING_HASH, PHP_STRING_TEXT + text_bytes);
}

void php_frames_describe(struct php_frames *frames, struct recipe *recipe)
{
	recipe->links_max = CHAIN_LINKS_MAX;
	recipe->next_at = PHP_FRAME_PREVIOUS;
	recipe_copy_members(recipe, LINK_RECORD,
			    RECIPE_MEMBERS({ PHP_FRAME_INSTRUCTION, &frames->at.instruction },
					   { PHP_FRAME_FUNCTION, &frames->at.function },
					   { PHP_FRAME_FLAGS, &frames->at.flags }));
	recipe_copy_members(recipe, frames->at.function,
			    RECIPE_MEMBERS({ PHP_FUNCTION_TYPE, &frames->at.type },
					   { PHP_FUNCTION_NAME, &frames->at.name.pointer },
					   { PHP_FUNCTION_CLASS, &frames->at.class },
					   { frames->layout->function_file, &frames->at.file.pointer },
					   { frames->layout->function_file + 8, &frames->at.lines }));
	recipe_copy_members(recipe, frames->at.instruction,
			    RECIPE_MEMBERS({ PHP_INSTRUCTION_LINE, &frames->at.line }));
	recipe_copy_members(recipe, frames->at.class,
			    RECIPE_MEMBERS({ PHP_CLASS_NAME, &frames->at.class_name.pointer }));
	copy_string(recipe, &frames->at.name, SAMPLED_NAME_BYTES);
	copy_string(recipe, &frames->at.class_name, SAMPLED_NAME_BYTES);
	copy_string(recipe, &frames->at.file, 0);
}

/* As PHP's: with the processor's own kind of char, and never 0. */
static uint64_t hash_of(const char *text, size_t length)
{
	uint64_t hash = 5381;

	for (size_t i = 0; i < length; i++)
		hash = hash * 33 + text[i];
	return hash | UINT64_C(1) << 63;
}

static int keep_string(struct cache *strings, struct string_key key, const char *text)
{
	char *copy = strdup(text);

	return copy ? cache_keep(strings, &key, sizeof(key), copy, key.length) : -ENOMEM;
}

/* Two short names can share a hash, so one that was seen at another address is only the last resort. */
static int find_by_hash(struct cache *strings, struct runtime_process *process, struct string_key key,
			char text[TEXT_SIZE])
{
	struct string_key anywhere = { key.hash, key.length };
	const char *known = cache_find(strings, &key, sizeof(key));

	if (!known && runtime_read(process, key.address + PHP_STRING_TEXT, text, key.length) == 0 &&
	    hash_of(text, key.length) == key.hash)
		return keep_string(strings, key, text) ?: keep_string(strings, anywhere, text);
	if (!known && !(known = cache_find(strings, &anywhere, sizeof(anywhere))))
		return -ESTALE;
	stpcpy(text, known);
	return 0;
}

/*
 * The probes cannot read a page of opcache's shared memory that this process has never touched. Its strings
 * do not change, so one of those can be read now.
 */
static struct string_key late_key(struct runtime_process *process, uint64_t address)
{
	uint8_t header[PHP_STRING_TEXT];

	if (runtime_read(process, address, header, sizeof(header)) < 0 ||
	    (number_at(header, PHP_STRING_FLAGS, 4) & PHP_STRING_IS_PERMANENT) != PHP_STRING_IS_PERMANENT)
		return (struct string_key){};
	return (struct string_key){ word_at(header, PHP_STRING_HASH), word_at(header, PHP_STRING_LENGTH),
				    address };
}

static int find_string(struct cache *strings, struct runtime_process *process, const uint8_t *link,
		       struct php_string_place place, char text[TEXT_SIZE])
{
	const uint8_t *sampled = link + place.string + PHP_STRING_TEXT;
	struct string_key key = { word_at(link, place.string + PHP_STRING_HASH),
				  word_at(link, place.string + PHP_STRING_LENGTH),
				  word_at(link, place.pointer) };
	size_t sampled_bytes = key.length ? place.text_bytes : 0;

	if (!key.length)
		key = late_key(process, key.address);
	if (!key.length || key.length >= TEXT_SIZE)
		return -ESTALE;
	text[key.length] = '\0';
	if (key.length <= sampled_bytes) {
		memcpy(text, sampled, key.length);
		return 0;
	}
	if (key.hash)
		return find_by_hash(strings, process, key, text);
	/* PHP hashes a string only when it needs to. */
	if (!sampled_bytes || runtime_read(process, key.address + PHP_STRING_TEXT, text, key.length) < 0)
		return -ESTALE;
	return memcmp(text, sampled, sampled_bytes) == 0 ? 0 : -ESTALE;
}

static int find_name(struct php_frames *frames, struct runtime_process *process, const uint8_t *link,
		     char name[2 * TEXT_SIZE + 2])
{
	char function[TEXT_SIZE];

	*name = '\0';
	if (!word_at(link, frames->at.name.pointer)) {
		stpcpy(name, FILE_LEVEL_NAME);
		return 0;
	}

	int result = find_string(&frames->strings, process, link, frames->at.name, function);

	/* A closure's name already says where it is from. */
	if (result == 0 && word_at(link, frames->at.class) && !strchr(function, '{'))
		result = find_string(&frames->strings, process, link, frames->at.class_name, name);
	if (result == 0)
		stpcpy(*name ? stpcpy(strchr(name, '\0'), "::") : name, function);
	return result;
}

static int add_frame(struct php_frames *frames, struct runtime_sample *sample, const uint8_t *link,
		     bool is_last)
{
	uint8_t type = link[frames->at.type];
	bool has_source = type == PHP_USER_FUNCTION || type == PHP_EVALUATED_CODE;
	uint32_t line = number_at(link, frames->at.line, 4),
		 first_line = number_at(link, frames->at.lines, 4),
		 last_line = number_at(link, frames->at.lines + 4, 4);
	struct runtime_frame frame = { RUNTIME_UNREADABLE,
				       .is_entry = has_source &&
						   (word_at(link, frames->at.flags) & PHP_FRAME_IS_ENTRY) };
	char name[2 * TEXT_SIZE + 2], file[TEXT_SIZE];

	/* The engine makes nameless frames of its own, under a fiber for one. A wild one reads as zeros. */
	if (word_at(link, frames->at.function)
		    ? type == PHP_BUILT_IN_FUNCTION && !word_at(link, frames->at.name.pointer)
		    : !is_last)
		return 0;

	int result = has_source || type == PHP_BUILT_IN_FUNCTION
			     ? find_name(frames, sample->process, link, name)
			     : -ESTALE;

	if (result == 0)
		frame.function = name;
	if (result == 0 && has_source &&
	    (result = find_string(&frames->strings, sample->process, link, frames->at.file, file)) == 0) {
		frame.file = file;
		frame.start_line = first_line;
		frame.line = line >= first_line && line <= last_line ? line : 0;
	}
	return result == -ENOMEM ? result : sample->add_frame(sample, &frame);
}

int php_frames_decode(struct php_frames *frames, struct runtime_sample *sample)
{
	const struct chain_copy *chain = &sample->snapshot->chains[RECIPE_FRAMES];
	int result = 0;

	for (size_t i = 0; result == 0 && i < chain->count; i++)
		result = add_frame(frames, sample, chain_link(chain, i), i + 1 == chain->count);
	return result;
}
