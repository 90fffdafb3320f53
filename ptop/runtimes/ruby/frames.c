#include "ptop/runtimes/ruby/frames.h"

#include "ptop/runtimes/chain.h"

void ruby_frames_describe(struct ruby_frames *frames, struct recipe *recipe)
{
	recipe_hop(recipe, RUBY_CONTEXT_FRAME);
	recipe->links_max = CHAIN_LINKS_MAX;
	recipe->stride = frames->layout->frame_size;
	recipe->array_at = RUBY_CONTEXT_STACK;
	recipe_copy_members(recipe, LINK_RECORD,
			    RECIPE_MEMBERS({ RUBY_FRAME_PC, &frames->at.pc },
					   { RUBY_FRAME_ISEQ, &frames->at.iseq },
					   { RUBY_FRAME_ENVIRONMENT, &frames->at.environment }));
	frames->at.flags =
		recipe_copy(recipe, frames->at.environment, RUBY_ENVIRONMENT_METHOD, sizeof(uint64_t));
	frames->at.method = frames->at.flags + RUBY_ENVIRONMENT_METHOD;
	recipe_copy_members(recipe, frames->at.method,
			    RECIPE_MEMBERS({ RUBY_METHOD_CALLED_ID, &frames->at.called_id }));
	recipe_copy_members(recipe, frames->at.iseq, RECIPE_MEMBERS({ RUBY_ISEQ_BODY, &frames->at.body }));
	recipe_copy_members(recipe, frames->at.body,
			    RECIPE_MEMBERS({ RUBY_BODY_INSTRUCTIONS, &frames->at.instructions },
					   { RUBY_BODY_PATH, &frames->at.path },
					   { RUBY_BODY_LABEL, &frames->at.label },
					   { RUBY_BODY_FIRST_LINE, &frames->at.first_line }));
	frames->at.label_string = recipe_copy(recipe, frames->at.label, 0, RUBY_SMALLEST_OBJECT);
}

static struct ruby_iseq_key key_of(const struct ruby_frames *frames, const uint8_t *link)
{
	struct ruby_iseq_key key = {
		word_at(link, frames->at.iseq),		word_at(link, frames->at.body),
		word_at(link, frames->at.instructions), word_at(link, frames->at.path),
		word_at(link, frames->at.label),	number_at(link, frames->at.first_line, 4)
	};
	const uint8_t *text;
	size_t length = ruby_string_start(frames->layout, link + frames->at.label_string, &text);

	memcpy(key.label_text, text, length);
	return key;
}

static int name_ruby_frame(struct ruby_frames *frames, struct runtime_process *process, const uint8_t *link,
			   struct runtime_frame *frame)
{
	struct ruby_iseq_key key = key_of(frames, link);
	struct ruby_iseq *iseq = cache_find(&frames->names, &key, sizeof(key));
	int result = iseq ? 0
			  : ruby_iseq_read(process, frames->layout, &key, &iseq)
				     ?: cache_keep(&frames->names, &key, sizeof(key), iseq, iseq->size);

	if (result < 0)
		return result;

	/* The pc is past the instruction that is running, unless none has yet. */
	uint64_t word = MAX((word_at(link, frames->at.pc) - key.instructions) / sizeof(uint64_t), 1) - 1;

	frame->function = iseq->label;
	frame->file = iseq->path;
	frame->line = word < iseq->length ? iseq->lines[word] : 0;
	frame->start_line = MAX((int32_t)key.first_line, 0) >> frames->layout->first_line_is_object;
	return 0;
}

/* A symbol that names a method is never freed. */
static int name_c_frame(struct ruby_frames *frames, struct runtime_process *process, const uint8_t *link,
			struct runtime_frame *frame)
{
	uint64_t id = word_at(link, frames->at.called_id);
	char *name = cache_find(&frames->names, &id, sizeof(id)), text[RUBY_TEXT_SIZE];

	if (!name && !ruby_symbol_read(process, frames->layout, frames->symbols, id, text))
		return -ESTALE;
	if (!name &&
	    (!(name = strdup(text)) || cache_keep(&frames->names, &id, sizeof(id), name, strlen(text)) < 0))
		return -ENOMEM;
	frame->function = name;
	return 0;
}

int ruby_frames_decode(struct ruby_frames *frames, struct runtime_sample *sample)
{
	const struct chain_copy *chain = &sample->snapshot->chains[RECIPE_FRAMES];
	int result = 0;

	for (size_t i = 0; result == 0 && i < chain->count; i++) {
		const uint8_t *link = chain_link(chain, i);
		uint64_t flags = word_at(link, frames->at.flags), kind = flags & RUBY_FRAME_KIND_MASK;
		bool is_c = kind == RUBY_FRAME_OF_C_METHOD && frames->symbols;
		struct runtime_frame frame = { RUNTIME_UNREADABLE,
					       .is_entry = !is_c && (flags & RUBY_FRAME_IS_ENTRY) };

		if (!is_c && (kind == RUBY_FRAME_PLACEHOLDER || (flags & RUBY_FRAME_IS_NATIVE)))
			continue;
		result = (is_c ? name_c_frame : name_ruby_frame)(frames, sample->process, link, &frame);
		if (result != -ENOMEM)
			result = sample->add_frame(sample, &frame);
	}
	return result;
}
