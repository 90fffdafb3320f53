#include "ptop/runtimes/python/frames.h"

#include "ptop/runtimes/chain.h"
#include "ptop/runtimes/python/lines.h"

void python_frames_describe(struct python_frames *frames, struct recipe *recipe)
{
	const struct python_layout *layout = frames->layout;

	recipe_hop(recipe, layout->thread_frame);
	if (layout->cframe_frame != PYTHON_LACKS)
		recipe_hop(recipe, layout->cframe_frame);
	recipe->links_max = CHAIN_LINKS_MAX;
	recipe->next_at = layout->frame_previous;
	recipe_copy_members(recipe, LINK_RECORD,
			    RECIPE_MEMBERS({ layout->frame_code, &frames->at.code },
					   { layout->frame_instruction, &frames->at.instruction },
					   { layout->frame_entry, &frames->at.entry },
					   { layout->frame_bytecode_copy, &frames->at.bytecode_copy }));
	recipe_copy_members(recipe, frames->at.code,
			    RECIPE_MEMBERS({ PYTHON_TYPE_AT(layout), &frames->at.type },
					   { layout->code_first_line, &frames->at.first_line },
					   { layout->code_file, &frames->at.file },
					   { layout->code_name, &frames->at.name },
					   { layout->code_lines, &frames->at.lines }));
	frames->at.name_string = recipe_copy(recipe, frames->at.name, PYTHON_LENGTH_AT(layout),
					     layout->ascii_size + PYTHON_SAMPLED_NAME_BYTES);
}

static struct python_code_key key_of(const struct python_frames *frames, const uint8_t *link)
{
	struct python_code_key key = {
		word_at(link, frames->at.code) & ~(uint64_t)RECIPE_TAG_BITS,
		word_at(link, frames->at.file),
		word_at(link, frames->at.name),
		word_at(link, frames->at.lines),
		number_at(link, frames->at.first_line, 4),
		frames->at.bytecode_copy ? number_at(link, frames->at.bytecode_copy, 4) : 0,
	};

	python_code_key_set_name(&key, frames->layout, link, frames->at.name_string);
	return key;
}

static int find_code(struct python_frames *frames, struct runtime_process *process,
		     const struct python_code_key *key, struct python_code **ret)
{
	struct python_code *code = cache_find(&frames->codes, key, sizeof(*key));
	int result = code ? 0
			  : python_code_read(process, frames->layout, frames->code_type, key, &code)
				     ?: cache_keep(&frames->codes, key, sizeof(*key), code, code->size);

	if (result == 0)
		*ret = code;
	return result;
}

static uint32_t line_of(const struct python_frames *frames, const uint8_t *link,
			const struct python_code *code, uint32_t first_line)
{
	int minor = frames->layout->minor;
	int64_t offset =
		minor >= 11 ? (int64_t)(word_at(link, frames->at.instruction) - code->bytecode)
			    : (int32_t)number_at(link, frames->at.instruction, 4) * (minor == 10 ? 2LL : 1);

	/* A frame that has not started stands one instruction before its first. */
	if (offset < 0)
		return offset >= -2 ? first_line : 0;
	return python_line_at(minor, reader_over(code->table, code->table_size), first_line, offset);
}

static int add_frame(struct python_frames *frames, struct runtime_sample *sample, const uint8_t *link,
		     struct runtime_frame frame)
{
	struct python_code_key key = key_of(frames, link);
	struct python_code *code;
	bool is_code = word_at(link, frames->at.type) == frames->code_type;
	int result = is_code ? find_code(frames, sample->process, &key, &code) : -ESTALE;

	if (result == -ENOMEM)
		return result;
	/* The interpreter puts a frame of its own, with no source, between a class and its __init__. */
	if (is_code && !key.first_line && key.name == key.file)
		return 0;
	frame.function = RUNTIME_UNREADABLE;
	if (result == 0) {
		frame.function = code->name;
		frame.file = code->file;
		frame.start_line = key.first_line;
		frame.line = line_of(frames, link, code, key.first_line);
	} else if (is_code && key.name_text[0] && key.name_length < sizeof(key.name_text)) {
		/* The code has been freed, as a module's is after its import, but the sample has its name. */
		frame.function = key.name_text;
	}
	return sample->add_frame(sample, &frame);
}

static bool has_entry_mark(const struct python_frames *frames, const struct chain_copy *chain, size_t index)
{
	return index < chain->count && frames->at.entry &&
	       chain_link(chain, index)[frames->at.entry] >=
		       (frames->layout->minor == 11 ? 1 : PYTHON_FIRST_ENTRY_OWNER);
}

/*
 * Up to 3.10, each frame has a call of the interpreter's loop to itself. In 3.11 the first frame of a call is
 * flagged, and each call has a cframe on the C stack. Since then, each has a frame there that runs no code.
 */
int python_frames_decode(struct python_frames *frames, struct runtime_sample *sample)
{
	const struct chain_copy *chain = &sample->snapshot->chains[RECIPE_FRAMES];
	uint64_t cframe = chain->count ? link_header(chain->bytes).holder : 0;
	int minor = frames->layout->minor, result = 0;

	for (size_t i = 0; result == 0 && i < chain->count; i++) {
		struct runtime_frame frame = { .is_entry = minor <= 10 };

		if (minor == 11 && has_entry_mark(frames, chain, i)) {
			frame.anchor = cframe;
			if (!snapshot_read(sample->snapshot, cframe + frames->layout->cframe_previous,
					   &cframe))
				cframe = 0;
		} else if (has_entry_mark(frames, chain, i)) {
			continue;
		} else if (minor > 11 && has_entry_mark(frames, chain, i + 1)) {
			frame.anchor = link_header(chain_link(chain, i + 1)).address;
		}
		result = add_frame(frames, sample, chain_link(chain, i), frame);
	}
	return result;
}
