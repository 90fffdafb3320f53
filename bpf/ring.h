/* The ring that carries samples to the worker. */
#pragma once

#include "bpf/kernel.h"

const volatile __u64 wakeup_bytes;

/* The monitor sets its size. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} samples SEC(".maps");

/* A wakeup costs the target an interrupt, so the worker is left to its timer unless the ring is filling. */
static __always_inline __u64 ring_wakeup_flag(void)
{
	return bpf_ringbuf_query(&samples, BPF_RB_AVAIL_DATA) > wakeup_bytes ? BPF_RB_FORCE_WAKEUP
									     : BPF_RB_NO_WAKEUP;
}
