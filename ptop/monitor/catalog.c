#include "ptop/monitor/catalog.h"

#define ON(axis) AXIS_BIT(AXIS_##axis)

const struct probe_entry catalog[PROBE_COUNT] = {
	/* A syscall's latency is the time that threads are found in it, running or not. */
	[PROBE_CPU_CLOCK] = { "cpu-clock", "on_cpu_clock", ON(CPU), ON(SYSCALL) },
	[PROBE_SWEEP] = { "thread-sweep", "on_sweep", ON(OFFCPU) | ON(LOCK), ON(SYSCALL) },
	[PROBE_SYSCALL] = { "syscall-exit", "on_syscall", ON(SYSCALL) | ON(IO), ON(EVENT) },
	[PROBE_HEAP_CALL] = { "heap-call", "on_heap_call", ON(ALLOC) | ON(INUSE) },
	[PROBE_HEAP_RETURN] = { "heap-return", "on_heap_return", ON(INUSE) },
	[PROBE_PAGE_FAULT] = { "page-fault", "on_page_fault", ON(FAULT) },
	[PROBE_SIGNAL] = { "signal", "on_signal", 0, ON(EVENT) },
	[PROBE_FORK] = { "fork", "on_fork_event", 0, ON(EVENT), true },
	[PROBE_EXEC] = { "exec", "on_exec_event", 0, ON(EVENT), true },
	[PROBE_SOCKET_STATE] = { "tcp-state", "on_socket_state", 0, ON(EVENT), true },
	[PROBE_OPEN_SOCKETS] = { "open-sockets", "claim_open_sockets", 0, ON(EVENT) },
	[PROBE_RESET] = { "tcp-reset", "on_reset", 0, ON(EVENT), true },
	[PROBE_RETRANSMIT] = { "tcp-retransmit", "on_retransmit", 0, ON(EVENT), true },
};
