/* Signals, forks, execs and TCP's failures. */
#pragma once

#include <linux/in.h>

#include "bpf/gate.h"
#include "bpf/snapshot.h"
#include "bpf/thinning.h"

/* The tracepoints that stay attached cost about this, on any process. Each comes with far dearer work. */
#define STEADY_HIT_COST_NS 60

__u64 steady_cost_ns;

/* TCP runs on timers and interrupts, so a socket has to remember that it is the target's. */
struct socket_owner {
	__u64 token; /* of the connect under way, if it has a snapshot */
	__u32 pid, padding;
};

struct {
	__uint(type, BPF_MAP_TYPE_SK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC | BPF_F_CLONE); /* an accepted socket inherits its listener's */
	__type(key, int);
	__type(value, struct socket_owner);
} socket_owners SEC(".maps");

SEC("tp_btf/signal_deliver")
int on_signal(__u64 *arguments)
{
	struct sample_record header = { .source = SOURCE_SIGNAL, .detail = arguments[0] };

	if (gate_admits(LANE_SIGNAL, gates[LANE_SIGNAL].hit_cost_ns, &header) &&
	    (header.weight = thin(SOURCE_SIGNAL, header.weight)))
		submit_snapshot(NULL, NULL, &header);
	return 0;
}

static __always_inline struct sample_record event_header(enum behaviour_event event, __u32 pid, __u64 token)
{
	steady_cost_ns += STEADY_HIT_COST_NS;
	return (struct sample_record){
		.pid = pid, .source = SOURCE_EVENT, .event = event, .weight = WEIGHT_ONE, .token = token
	};
}

SEC("tp_btf/sched_process_fork")
int on_fork_event(__u64 *arguments)
{
	struct task_struct *child = (void *)arguments[1];
	struct sample_record header =
		event_header(BEHAVIOUR_FORK, counted_process((void *)arguments[0]), process_id(child));

	if (header.pid && child->pid == child->tgid && (header.weight = thin(SOURCE_EVENT, header.weight)))
		submit_snapshot(NULL, NULL, &header);
	return 0;
}

/* By now the old stack is gone, so the worker uses that of the fork. This is attached ahead of on_exec. */
SEC("tp_btf/sched_process_exec")
int on_exec_event(__u64 *arguments)
{
	__u32 pid = counted_process((void *)arguments[0]);
	struct sample_record header = event_header(BEHAVIOUR_EXEC, pid, pid);

	if (pid)
		submit_sequel(&header);
	return 0;
}

static __always_inline void claim_socket(struct sock *sock, __u32 pid, __u64 token)
{
	struct socket_owner *owner =
		bpf_sk_storage_get(&socket_owners, sock, NULL, BPF_SK_STORAGE_GET_F_CREATE);

	if (owner)
		*owner = (struct socket_owner){ token, pid };
}

SEC("iter/task_file")
int claim_open_sockets(struct bpf_iter__task_file *context)
{
	struct task_struct *task = context->task;
	struct file *file = context->file;
	__u32 pid = task ? process_id(task) : 0;
	struct socket *socket = file && bpf_map_lookup_elem(&members, &pid) ? bpf_sock_from_file(file) : NULL;
	struct sock *sock = socket ? socket->sk : NULL;

	if (sock && sock->sk_protocol == IPPROTO_TCP)
		claim_socket(sock, pid, 0);
	return 0;
}

static __always_inline int report_on_socket(struct sock *sock, enum behaviour_event event)
{
	struct socket_owner *owner = bpf_sk_storage_get(&socket_owners, sock, NULL, 0);
	struct sample_record header = event_header(event, owner ? owner->pid : 0, 0);

	if (!owner || !window_open)
		return 0;
	if (event == BEHAVIOUR_FAILED_CONNECT ? (header.token = owner->token) != 0
					      : (header.weight = thin(SOURCE_EVENT, header.weight)) != 0)
		submit_sequel(&header);
	return 0;
}

SEC("tp_btf/inet_sock_set_state")
int on_socket_state(__u64 *arguments)
{
	struct sock *sock = (void *)arguments[0];
	int from = arguments[1], to = arguments[2];

	if (from == BPF_TCP_SYN_SENT && to == BPF_TCP_CLOSE)
		return report_on_socket(sock, BEHAVIOUR_FAILED_CONNECT);

	/* These two changes are made by the thread that asks for them. */
	bool asked = to == BPF_TCP_SYN_SENT || to == BPF_TCP_LISTEN;
	struct sample_record header =
		event_header(BEHAVIOUR_CONNECT, asked ? counted_process(bpf_get_current_task_btf()) : 0, 0);

	if (!header.pid)
		return 0;
	header.weight = to == BPF_TCP_SYN_SENT ? thin(SOURCE_EVENT, header.weight) : 0;
	header.token = header.weight ? bpf_ktime_get_ns() << 16 | (__u16)bpf_get_current_pid_tgid() : 0;
	claim_socket(sock, header.pid, header.token);
	if (header.weight)
		submit_snapshot(NULL, NULL, &header);
	return 0;
}

SEC("tp_btf/tcp_receive_reset")
int on_reset(__u64 *arguments)
{
	struct sock *sock = (void *)arguments[0];

	/* A refused connect is told as that. */
	return sock->__sk_common.skc_state == BPF_TCP_SYN_SENT ? 0 : report_on_socket(sock, BEHAVIOUR_RESET);
}

SEC("tp_btf/tcp_retransmit_skb")
int on_retransmit(__u64 *arguments)
{
	return report_on_socket((void *)arguments[0], BEHAVIOUR_RETRANSMIT);
}
