#include "ptop/runtimes/ruby/ruby.h"

#include "ptop/runtimes/chain.h"
#include "ptop/runtimes/ruby/frames.h"
#include "ptop/runtimes/thread_local.h"

#define THREAD_LOCALS_BYTES_MAX (LINK_BYTES_MAX - sizeof(struct link))
#define STACK_WORDS_MIN 256
#define STACK_WORDS_MAX (1 << 27)

enum symbol {
	SYMBOL_CONTEXT,
	SYMBOL_LOOP,
	SYMBOL_OLD_LOOP,
	SYMBOL_LOOP_CORE,
	SYMBOL_COUNT,
};

static const char *const symbol_names[SYMBOL_COUNT] = { "ruby_current_ec", "rb_vm_exec", "vm_exec",
							"vm_exec_core" };

struct ruby {
	struct ruby_frames frames;
	struct module_symbol symbols[SYMBOL_COUNT];
	uint64_t bias;
	/* While the context's place is not known: the hops to the first thread-local variable. */
	struct recipe to_thread_locals;
};

static bool may_be_in(const char *name)
{
	return starts_with(name, "libruby");
}

static bool recognise(struct module *module, const char *path)
{
	(void)path;
	return module_exports(module, "ruby_run_node");
}

static int find_layout(struct module *module, struct ruby *ruby, struct error *error)
{
	int32_t version[2] = {};

	module_read_export(module, "ruby_api_version", 0, version, sizeof(version));
	ruby->frames.layout = version[0] == 3 ? ruby_layout_find(version[1]) : NULL;
	if (!ruby->frames.layout)
		return error_set(error, -ENOTSUP, "version %d.%d is not supported", version[0], version[1]);
	return 0;
}

static int follow_frames(struct ruby *ruby, struct runtime_process *process, struct recipe recipe)
{
	ruby->to_thread_locals = (struct recipe){};
	ruby_frames_describe(&ruby->frames, &recipe);
	return process->set_recipe(process, RECIPE_FRAMES, &recipe);
}

/* Since 3.3, a stripped build does not say which variable holds the context. So a sample copies them all. */
static int copy_thread_locals(struct ruby *ruby, struct runtime_process *process,
			      const struct runtime_file *file, struct recipe recipe)
{
	size_t size = MIN(module_last_segment(file->module, PT_TLS)->p_memsz, THREAD_LOCALS_BYTES_MAX);

	ruby->to_thread_locals = recipe;
	recipe.hop_count--;
	recipe.links_max = 1;
	recipe.blocks[0] =
		(struct recipe_block){ LINK_RECORD, size & -sizeof(uint64_t), recipe.hops[recipe.hop_count] };
	recipe.link_size = sizeof(struct link) + recipe.blocks[0].size;
	return process->set_recipe(process, RECIPE_FRAMES, &recipe);
}

static bool is_context(const struct ruby *ruby, struct runtime_process *process, uint64_t address)
{
	uint64_t words[3];

	if (runtime_read(process, address, words, sizeof(words)) < 0)
		return false;

	uint64_t stack_words = word_at(words, RUBY_CONTEXT_STACK + sizeof(uint64_t)),
		 used = word_at(words, RUBY_CONTEXT_STACK) + stack_words * sizeof(uint64_t) -
			word_at(words, RUBY_CONTEXT_FRAME);

	return stack_words >= STACK_WORDS_MIN && stack_words <= STACK_WORDS_MAX && used &&
	       used < stack_words * sizeof(uint64_t) && used % ruby->frames.layout->frame_size == 0;
}

static int seek_context(struct ruby *ruby, struct runtime_sample *sample)
{
	const struct chain_copy *copy = &sample->snapshot->chains[RECIPE_FRAMES];
	struct recipe recipe = ruby->to_thread_locals;

	for (size_t at = sizeof(struct link); at < copy->link_size; at += sizeof(uint64_t)) {
		if (is_context(ruby, sample->process, word_at(copy->bytes, at))) {
			recipe.hops[recipe.hop_count - 1] += at - sizeof(struct link);
			return follow_frames(ruby, sample->process, recipe);
		}
	}
	return 0;
}

static int attach(struct runtime_process *process, const struct runtime_file *file, void **ret_state,
		  struct error *error)
{
	auto_free struct ruby *ruby = calloc(1, sizeof(*ruby));
	struct recipe recipe = {};
	int result = ruby ? find_layout(file->module, ruby, error) : -ENOMEM;

	if (result < 0)
		return result;
	/* This class is made once the symbols and the first thread are there. */
	if (!runtime_word(process, runtime_variable(process, file, "rb_cThread")))
		return -EAGAIN;
	ruby->bias = file->bias;
	module_find_symbols(file->module, symbol_names, SYMBOL_COUNT, ruby->symbols);
	if (thread_local_variable(process, file, ruby->symbols[SYMBOL_CONTEXT].address, &recipe) < 0)
		return error_set(error, -ENOTSUP, "its thread-local variables cannot be found");
	ruby->frames.symbols = ruby_symbols_find(process, ruby->frames.layout, file);
	result = ruby->symbols[SYMBOL_CONTEXT].is_defined ? follow_frames(ruby, process, recipe)
							  : copy_thread_locals(ruby, process, file, recipe);
	if (result == 0)
		*ret_state = take_pointer(ruby);
	return result;
}

static void detach(void *state)
{
	struct ruby *ruby = state;

	cache_free(&ruby->frames.names);
	free(ruby);
}

static int decode(void *state, struct runtime_sample *sample)
{
	struct ruby *ruby = state;

	return ruby->to_thread_locals.hop_count ? seek_context(ruby, sample)
						: ruby_frames_decode(&ruby->frames, sample);
}

static enum native_role role_of(const void *state, uint64_t pc)
{
	const struct ruby *ruby = state;
	uint64_t address = pc - ruby->bias;

	if (module_symbol_holds(&ruby->symbols[SYMBOL_LOOP], address) ||
	    module_symbol_holds(&ruby->symbols[SYMBOL_OLD_LOOP], address))
		return NATIVE_LOOP;
	return module_symbol_holds(&ruby->symbols[SYMBOL_LOOP_CORE], address) ? NATIVE_INSIDE_LOOP
									      : NATIVE_HELPER;
}

const struct runtime ruby_runtime = {
	.name = "Ruby",
	.mapping = "[ruby]",
	.needs_memory = true,
	.is_inherited = true,
	.starts_at_source = true,
	.may_be_in = may_be_in,
	.recognise = recognise,
	.attach = attach,
	.detach = detach,
	.decode = decode,
	.role_of = role_of,
};
