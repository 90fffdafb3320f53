#include "ptop/runtimes/v8/v8.h"

#include "ptop/runtimes/v8/walk.h"

static bool may_be_in(const char *name)
{
	return starts_with(name, "libnode.so");
}

static bool recognise(struct module *module, const char *path)
{
	(void)path;
	return module_exports(module, V8_MAJOR_SYMBOL) && module_exports(module, "node_module_register");
}

static int attach(struct runtime_process *process, const struct runtime_file *file, void **ret_state,
		  struct error *error)
{
	auto_free struct v8_walker *walker = calloc(1, sizeof(*walker));
	int result = walker ? v8_layout_read(file, &walker->v8.layout, error) : -ENOMEM;

	if (result < 0)
		return result;
	walker->links = v8_links_for(&walker->v8.layout);
	result = process->set_recipe(process, RECIPE_FRAMES, &walker->links.recipe);
	if (result == 0)
		*ret_state = take_pointer(walker);
	return result;
}

static void detach(void *state)
{
	struct v8_walker *walker = state;

	v8_forget(&walker->v8);
	free(walker);
}

static int step(void *state, struct runtime_sample *sample, struct runtime_place *place)
{
	return v8_walk(state, sample, place);
}

const struct runtime v8_runtime = {
	.name = "JavaScript",
	.mapping = "[javascript]",
	.needs_memory = true,
	.is_inherited = true,
	.may_be_in = may_be_in,
	.recognise = recognise,
	.attach = attach,
	.detach = detach,
	.step = step,
};
