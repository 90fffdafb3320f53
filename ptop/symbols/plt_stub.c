#include "ptop/symbols/plt_stub.h"

#define X86_STUB_SIZE 16
#define X86_SHORT_STUB_SIZE 8
#define X86_JUMP "\xff\x25" /* jmp *OFFSET(%rip) */
#define X86_JUMP_SIZE 6
#define X86_SHORT_PADDING 0x9066

#define ARM64_BTI_C 0xd503245f
#define ARM64_IS_ADRP_X16(word) (((word)&0x9f00001f) == 0x90000010)
#define ARM64_IS_LDR_X17(word) (((word)&0xffc003ff) == 0xf9400211)
#define ARM64_STUB_WORDS_MAX 6
#define ARM64_PAGE 4096

static struct reader code_at(struct elf_file *file, uint64_t address)
{
	return elf_file_peek(file, elf_file_offset_of(file, address));
}

static uint64_t x86_slot(struct elf_file *file, const Elf64_Shdr *section, uint64_t address)
{
	struct reader in = code_at(file, section->sh_addr + X86_JUMP_SIZE);
	size_t size = reader_u16(&in) == X86_SHORT_PADDING ? X86_SHORT_STUB_SIZE : X86_STUB_SIZE;
	uint64_t start = address - (address - section->sh_addr) % size;

	in = code_at(file, start);

	const uint8_t *stub = reader_take(&in, size);
	const uint8_t *jump = stub ? memmem(stub, size - sizeof(int32_t), X86_JUMP, strlen(X86_JUMP)) : NULL;

	if (!jump)
		return 0;
	in = reader_over(jump + strlen(X86_JUMP), sizeof(int32_t));
	return start + (jump - stub) + X86_JUMP_SIZE + (int32_t)reader_u32(&in);
}

/* Stubs differ in length, but each has `adrp x16` and then `ldr x17`, at its start or after a landing pad. */
static uint64_t arm64_slot(struct elf_file *file, const Elf64_Shdr *section, uint64_t address)
{
	struct reader in = code_at(file, address &= ~UINT64_C(3));

	if (reader_u32(&in) == ARM64_BTI_C)
		address += 4;
	for (int i = 0; i < ARM64_STUB_WORDS_MAX && address >= section->sh_addr; i++, address -= 4) {
		in = code_at(file, address);

		uint32_t adrp = reader_u32(&in), load = reader_u32(&in);
		int64_t pages = (int32_t)((adrp >> 5 << 13) | (adrp >> 29 & 3) << 11) >> 11;

		if (ARM64_IS_ADRP_X16(adrp) && ARM64_IS_LDR_X17(load))
			return (address / ARM64_PAGE + pages) * ARM64_PAGE +
			       (load >> 10 & 0xfff) * sizeof(uint64_t);
	}
	return 0;
}

uint64_t plt_stub_slot(struct elf_file *file, const Elf64_Shdr *section, uint64_t address)
{
	if (file->machine == EM_X86_64)
		return x86_slot(file, section, address);
	return file->machine == EM_AARCH64 ? arm64_slot(file, section, address) : 0;
}
