#include "ptop/runtimes/php/php.h"

#include "ptop/runtimes/chain.h"
#include "ptop/runtimes/php/frames.h"

struct php {
	struct php_frames frames;
	struct module_symbol loop;
	uint64_t bias;
};

static bool may_be_in(const char *name)
{
	return starts_with(name, "libphp") || starts_with(name, "mod_php");
}

static bool recognise(struct module *module, const char *path)
{
	(void)path;
	return module_exports(module, "zend_execute");
}

/* No variable has the version, but every extension that is registered says which one it was built for. */
static uint32_t read_api(struct runtime_process *process, uint64_t registry)
{
	if (!(uint32_t)runtime_word(process, registry + PHP_TABLE_USED))
		return 0;

	uint64_t extension = runtime_word(process, runtime_word(process, registry + PHP_TABLE_BUCKETS));

	return runtime_word(process, extension + PHP_MODULE_API);
}

static int attach(struct runtime_process *process, const struct runtime_file *file, void **ret_state,
		  struct error *error)
{
	struct recipe recipe = { runtime_variable(process, file, "executor_globals") };
	uint32_t api = read_api(process, runtime_variable(process, file, "module_registry"));
	const struct php_layout *layout = php_layout_find(api);

	if (!recipe.base)
		return error_set(error, -ENOTSUP, "thread-safe (ZTS) builds are not supported");
	if (!layout)
		return api ? error_set(error, -ENOTSUP, "the version with API %u is not supported", api)
			   : -EAGAIN;

	auto_free struct php *php = malloc(sizeof(*php));

	if (!php)
		return -ENOMEM;
	*php = (struct php){ { layout }, .bias = file->bias };
	module_find_symbols(file->module, (const char *[]){ "execute_ex" }, 1, &php->loop);
	recipe_hop(&recipe, layout->globals_frame);
	php_frames_describe(&php->frames, &recipe);

	int result = process->set_recipe(process, RECIPE_FRAMES, &recipe);

	if (result == 0)
		*ret_state = take_pointer(php);
	return result;
}

static void detach(void *state)
{
	struct php *php = state;

	cache_free(&php->frames.strings);
	free(php);
}

static int decode(void *state, struct runtime_sample *sample)
{
	return php_frames_decode(&((struct php *)state)->frames, sample);
}

static enum native_role role_of(const void *state, uint64_t pc)
{
	const struct php *php = state;

	return module_symbol_holds(&php->loop, pc - php->bias) ? NATIVE_LOOP : NATIVE_HELPER;
}

const struct runtime php_runtime = {
	.name = "PHP",
	.mapping = "[php]",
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
