#include "ptop/runtimes/runtime.h"

uint64_t runtime_variable(struct runtime_process *process, const struct runtime_file *file, const char *name)
{
	struct runtime_file program;
	struct module_symbol symbol;

	if (process->find_file(process, NULL, &program) && module_exports(program.module, name))
		file = &program;
	module_find_symbols(file->module, &name, 1, &symbol);
	return symbol.is_defined ? file->bias + symbol.address : 0;
}
