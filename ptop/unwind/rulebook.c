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
	bool writes_sp; /* which tells it from the wrapper that has the same name */
} go_runtime[] = {
	/* From these on, the work is the scheduler's or a signal handler's, and no goroutine's. */
	{ "runtime.gogo", RULE_ROOT },
	{ "gogo", RULE_ROOT },
	{ "runtime.sigtramp", RULE_ROOT },
	{ "runtime.sigreturn", RULE_ROOT },
	{ "runtime.sigreturn__sigaction", RULE_ROOT },
	{ "runtime.mcall", RULE_GO, GO_LEAVES, true },
	{ "runtime.systemstack_switch", RULE_GO, GO_PLACEHOLDER },
	{ "runtime.systemstack", RULE_GO, GO_SWITCHES, true },
	{ "runtime.asmcgocall", RULE_GO, GO_CALLS_C, true },
	{ "runtime.cgocallback", RULE_GO, GO_CALLED_BACK, true },
	{ "runtime.morestack", RULE_GO, GO_GROWS_STACK, true },
	{ "runtime.morestack_noctxt", RULE_GO, GO_GROWS_STACK, true },
	{ "runtime.clone", RULE_GO, GO_CLONES },
	{ "runtime.schedule", RULE_GO, GO_SCHEDULES },
	{ "runtime.asyncPreempt", RULE_GO, GO_INTERRUPTS },
	{ "runtime.sigpanic", RULE_GO, GO_INTERRUPTS },
	{ "crosscall2", RULE_GO, GO_LAYS_OUT_ITS_FRAME },
	{ "runtime.asmcgocall_no_g", RULE_GO, GO_LAYS_OUT_ITS_FRAME },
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
		if (equals(frame->name, go_runtime[i].name) && frame->writes_sp >= go_runtime[i].writes_sp) {
			rule.kind = go_runtime[i].kind;
			rule.go_role = go_runtime[i].role;
		}
	}
	return rule;
}

static bool follows_call(const struct rulebook *book, uint64_t offset)
{
	return offset >= ARCH_CALL_SIZE_MAX && arch_ends_in_call(book->image + offset - ARCH_CALL_SIZE_MAX);
}

/* `offset` is that of the next instruction to run. */
static struct rule native_rule(struct rulebook *book, uint64_t address, uint64_t offset, bool is_call)
{
	struct rule rule = cfi_rule(book->cfi, address), read;

	if (rule.is_signal_frame)
		return rule;

	/* The C library plants these two as return addresses, so the code before them is another function's.
	 */
	bool is_planted = is_call && !follows_call(book, offset);

	/* Before LLVM 15, arm64's rules hold only at calls, so in a leaf the code has the last word. */
	if (!is_call && rule.kind == RULE_OFFSETS &&
	    arch_read_rule(book->image, book->size, offset, false, &read) && read.cfa_register == ARCH_SP)
		return read;
	if (!is_planted && rule.kind != RULE_NONE)
		return rule;
	rule_free(&rule);
	if (arch_is_in_signal_return(book->image, book->size, offset))
		return (struct rule){ .kind = RULE_SIGNAL_RETURN, .is_signal_frame = true };
	if (is_planted && arch_is_coroutine_exit(book->image + offset, book->size - offset))
		return (struct rule){ .kind = RULE_COROUTINE_ROOT };
	if (!is_planted && arch_read_rule(book->image, book->size, offset, is_call, &rule))
		return rule;
	return (struct rule){ .kind = is_planted ? RULE_NOT_CALLED : RULE_NONE };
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
	if (go && gopclntab_frame(go, address + is_call, &frame) == 0) {
		struct rule rule = go_rule(&frame);

		if (rule.go_role == GO_LAYS_OUT_ITS_FRAME)
			arch_read_rule(book->image, book->size, resume_offset, is_call, &rule);
		return rule;
	}
	count_lookup(book);
	return native_rule(book, address, resume_offset, is_call);
}
