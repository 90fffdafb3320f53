#include "ptop/unwind/rulebook.h"

#include <gelf.h>

#include "ptop/symbols/gopclntab.h"
#include "ptop/unwind/cfi.h"

/* Each lookup faults in a few hundred kilobytes of a large file, and those would count as our memory. */
#define LARGE_FILE_BYTES (16 * MIB)
#define LOOKUPS_PER_PAGE_DROP 16

static const struct {
	const char *name;
	enum rule_kind kind;
	enum go_role role;
} go_runtime[] = {
	/* From these on, the work is the scheduler's or a signal handler's, and no goroutine's. */
	{ "runtime.mcall", RULE_ROOT },
	{ "runtime.gogo", RULE_ROOT },
	{ "gogo", RULE_ROOT },
	{ "runtime.sigtramp", RULE_ROOT },
	{ "runtime.systemstack_switch", RULE_GO, GO_PLACEHOLDER },
	{ "runtime.systemstack", RULE_GO, GO_SWITCHES },
	{ "runtime.asmcgocall", RULE_GO, GO_SWITCHES },
	{ "runtime.morestack", RULE_GO, GO_GROWS_STACK },
	{ "runtime.schedule", RULE_GO, GO_SCHEDULES },
	{ "runtime.asyncPreempt", RULE_GO, GO_INTERRUPTS },
	{ "runtime.sigpanic", RULE_GO, GO_INTERRUPTS },
	/* It writes sp, but leaves a sound frame on both stacks. */
	{ "runtime.cgocallback", RULE_GO, GO_PLAIN },
};

struct rulebook rulebook_open(struct module *module)
{
	struct rulebook book = { .module = module };
	Elf *elf = module_elf(module);
	GElf_Ehdr header;

	/* A 32-bit program has other registers and other words. */
	if (!gelf_getehdr(elf, &header) || header.e_machine != ARCH_ELF_MACHINE ||
	    gelf_getclass(elf) != ELFCLASS64)
		return (struct rulebook){};
	book.cfi = dwarf_getcfi_elf(elf);
	book.image = (const uint8_t *)elf_rawfile(elf, &book.size);
	return book;
}

void rulebook_close(struct rulebook *book)
{
	if (book->cfi)
		dwarf_cfi_end(book->cfi);
	if (book->module)
		module_drop_pages(book->module);
	*book = (struct rulebook){};
}

static void count_lookup(struct rulebook *book)
{
	if (book->size > LARGE_FILE_BYTES && ++book->lookups % LOOKUPS_PER_PAGE_DROP == 0)
		module_drop_pages(book->module);
}

static struct rule go_rule(const struct go_frame *frame)
{
	struct rule rule = {
		.kind = frame->is_top ? RULE_ROOT : RULE_GO,
		.go_role = frame->writes_sp && frame->sp_delta ? GO_REALIGNS : GO_PLAIN,
		.offset = frame->sp_delta,
	};

	for (size_t i = 0; i < ARRAY_SIZE(go_runtime); i++) {
		if (equals(frame->name, go_runtime[i].name)) {
			rule.kind = go_runtime[i].kind;
			rule.go_role = go_runtime[i].role;
		}
	}
	return rule;
}

struct rule rulebook_find(struct rulebook *book, uint64_t file_offset, bool is_call)
{
	uint64_t address, resume_offset = file_offset + is_call;
	struct go_frame frame;

	if (!book->module || resume_offset >= book->size ||
	    module_address_of(book->module, file_offset, &address) < 0)
		return (struct rule){ .kind = RULE_UNKNOWN_CODE };

	struct gopclntab *go = module_gopclntab(book->module);

	/* Go's runtime fakes return addresses that no call precedes, and puts an instruction after every
	 * call. */
	if (go && gopclntab_frame(go, address + is_call, &frame) == 0)
		return go_rule(&frame);
	count_lookup(book);

	struct rule rule = cfi_rule(book->cfi, address);

	if (rule.kind == RULE_NONE &&
	    arch_is_signal_return(book->image + resume_offset, book->size - resume_offset))
		return (struct rule){ .kind = RULE_SIGNAL_RETURN, .is_signal_frame = true };
	return rule;
}

bool rulebook_has_call(struct rulebook *book, uint64_t file_offset)
{
	count_lookup(book);
	return file_offset >= ARCH_CALL_SIZE_MAX && file_offset < book->size &&
	       arch_ends_in_call(book->image + file_offset + 1 - ARCH_CALL_SIZE_MAX);
}
