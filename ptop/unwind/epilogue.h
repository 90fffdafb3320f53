/*
 * Finds an arm64 function's frame by following its instructions to a return. There, the vDSO, the PLT, musl
 * and OpenSSL's assembly have no unwind rules, and a frame pointer tells neither a leaf's caller nor any sp.
 * This is a plain function of bytes, so it is built and tested on every processor.
 */
#pragma once

#include "common/base.h"

#define EPILOGUE_FP 29
#define EPILOGUE_LR 30
#define EPILOGUE_SP 31
#define EPILOGUE_FIRST_SAVED 19
#define EPILOGUE_SAVED_COUNT (EPILOGUE_LR + 1 - EPILOGUE_FIRST_SAVED)

struct epilogue {
	uint8_t base;				/* EPILOGUE_SP or EPILOGUE_FP */
	int32_t offset;				/* of the caller's sp, from that register */
	int16_t saved_at[EPILOGUE_SAVED_COUNT]; /* from the caller's sp; 0 for a register that is not saved */
};

/*
 * `offset` is that of the next instruction to run, and `after_call` says that the link register is lost.
 * Returns false when no way to a return could be followed.
 */
bool epilogue_find(const uint8_t *image, size_t size, size_t offset, bool after_call, struct epilogue *ret);

bool epilogue_is_call(uint32_t instruction);
