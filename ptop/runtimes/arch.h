/* Where each processor's ABI and C libraries keep what belongs to a thread. */
#pragma once

#include <elf.h>

#include "common/base.h"

#define ARCH_PTHREAD_SELF_WORDS 4

#if defined(__x86_64__)

#define ARCH_TLS_MODULE_RELOCATION R_X86_64_DTPMOD64
#define ARCH_TLS_OFFSET_RELOCATION R_X86_64_TPOFF64
#define ARCH_TLS_DESCRIPTOR_RELOCATION R_X86_64_TLSDESC
/* The vector of modules' blocks, from the thread pointer. */
#define ARCH_TLS_VECTOR_AT(is_musl) 8
/* The values of pthread keys, from a pthread_t. */
#define ARCH_MUSL_KEYS_AT 128

/* Where the executable's own block starts, from the thread pointer. */
static inline int64_t arch_program_tls_offset(const Elf64_Phdr *segment)
{
	return -(segment->p_memsz +
		 (-(segment->p_vaddr + segment->p_memsz) & (MAX(segment->p_align, 1) - 1)));
}

/* Where a pthread_t points, from the thread pointer, given the start of pthread_self(). */
static inline bool arch_pthread_offset(const uint32_t code[ARCH_PTHREAD_SELF_WORDS], int32_t *ret)
{
	(void)code;
	*ret = 0;
	return true;
}

/* Whether Go stores its first argument at an offset from a register here: mov %rax, offset(%reg) */
static inline bool arch_go_stores_argument(const uint8_t *code, size_t size, size_t at, uint32_t *ret_offset)
{
	if (at + 3 + sizeof(*ret_offset) > size || (code[at] & ~1) != 0x48 || code[at + 1] != 0x89 ||
	    (code[at + 2] & 0xf8) != 0x80 || code[at + 2] == 0x84)
		return false;
	memcpy(ret_offset, code + at + 3, sizeof(*ret_offset));
	return true;
}

#elif defined(__aarch64__)

#define ARCH_TLS_MODULE_RELOCATION R_AARCH64_TLS_DTPMOD
#define ARCH_TLS_OFFSET_RELOCATION R_AARCH64_TLS_TPREL
#define ARCH_TLS_DESCRIPTOR_RELOCATION R_AARCH64_TLSDESC
#define ARCH_TLS_VECTOR_AT(is_musl) ((is_musl) ? -8 : 0)
#define ARCH_MUSL_KEYS_AT 112

static inline int64_t arch_program_tls_offset(const Elf64_Phdr *segment)
{
	const uint64_t control_block_size = 16;

	return control_block_size +
	       ((segment->p_vaddr - control_block_size) & (MAX(segment->p_align, 1) - 1));
}

/* mrs xN, tpidr_el0; sub x0, xN, #size */
static inline bool arch_pthread_offset(const uint32_t code[ARCH_PTHREAD_SELF_WORDS], int32_t *ret)
{
	for (size_t i = 0; i + 1 < ARCH_PTHREAD_SELF_WORDS; i++) {
		if ((code[i] & ~0x1fU) == 0xd53bd040 && (code[i + 1] & 0xffc0001f) == 0xd1000000) {
			*ret = -(int32_t)(code[i + 1] >> 10 & 0xfff);
			return true;
		}
	}
	return false;
}

/* str x0, [xN, #offset] */
static inline bool arch_go_stores_argument(const uint8_t *code, size_t size, size_t at, uint32_t *ret_offset)
{
	uint32_t word = 0;

	if (at % sizeof(word) == 0 && at + sizeof(word) <= size)
		memcpy(&word, code + at, sizeof(word));
	*ret_offset = (word >> 10 & 0xfff) * sizeof(uint64_t);
	return (word & 0xffc0001f) == 0xf9000000;
}

#endif
