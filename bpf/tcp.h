/* Failed connects, resets and retransmits. TCP runs on timers and interrupts, so sockets are traced to
 * owners. */
#pragma once

#include <linux/in.h>

#include "bpf/events.h"

/* A connection is known by its address. A listener is known by its network and port, as are those it accepts.
 */
struct socket_key {
	__u64 address_or_network, port;
};

struct socket_owner {
	__u64 token; /* of the connect under way, if it has a snapshot */
	__u32 pid;
	__u32 bound_to; /* a listener's IPv4 address, or 0 */
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 32768);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, struct socket_key);
	__type(value, struct socket_owner);
} socket_owners SEC(".maps");

static __always_inline struct socket_key key_of(struct sock *sock, bool as_listener)
{
	if (!as_listener)
		return (struct socket_key){ (__u64)sock };
	return (struct socket_key){ (__u64)BPF_CORE_READ(sock, __sk_common.skc_net.net),
				    BPF_CORE_READ(sock, __sk_common.skc_num) };
}

static __always_inline void claim_socket(struct sock *sock, int state, __u32 pid, __u64 token)
{
	struct socket_key key = key_of(sock, state == BPF_TCP_LISTEN);
	struct socket_owner owner = { token, pid, BPF_CORE_READ(sock, __sk_common.skc_rcv_saddr) };

	if (state != BPF_TCP_CLOSE)
		bpf_map_update_elem(&socket_owners, &key, &owner, BPF_ANY);
}

static __always_inline struct socket_owner *owner_of(struct sock *sock)
{
	struct socket_key key = key_of(sock, false);
	struct socket_owner *owner = bpf_map_lookup_elem(&socket_owners, &key);

	if (owner)
		return owner;
	key = key_of(sock, true);
	owner = bpf_map_lookup_elem(&socket_owners, &key);
	return owner && (!owner->bound_to || owner->bound_to == sock->__sk_common.skc_rcv_saddr) ? owner
												 : NULL;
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
		claim_socket(sock, sock->__sk_common.skc_state, pid, 0);
	return 0;
}

static __always_inline int report_on_socket(struct sock *sock, enum behaviour_event event)
{
	struct socket_owner *owner = owner_of(sock);
	struct sample_record header = event_header(event, owner ? owner->pid : 0, 0);

	if (!owner || !window_open)
		return 0;
	if (event == BEHAVIOUR_FAILED_CONNECT)
		header.token = owner->token;
	else
		header.weight = thin(SOURCE_EVENT, header.weight);
	if (event == BEHAVIOUR_FAILED_CONNECT ? header.token : header.weight)
		submit_sequel(&header);
	return 0;
}

static __always_inline int close_socket(struct sock *sock, int state)
{
	struct socket_key key = key_of(sock, state == BPF_TCP_LISTEN);

	if (state == BPF_TCP_SYN_SENT)
		report_on_socket(sock, BEHAVIOUR_FAILED_CONNECT);
	bpf_map_delete_elem(&socket_owners, &key);
	return 0;
}

SEC("tp_btf/inet_sock_set_state")
int on_socket_state(__u64 *arguments)
{
	struct sock *sock = (void *)arguments[0];
	int from = arguments[1], to = arguments[2];
	/* These two changes are made by the thread that asks for them. */
	bool asked = to == BPF_TCP_SYN_SENT || to == BPF_TCP_LISTEN;
	struct sample_record header =
		event_header(BEHAVIOUR_CONNECT, asked ? counted_process(bpf_get_current_task_btf()) : 0, 0);

	if (to == BPF_TCP_CLOSE)
		return close_socket(sock, from);
	if (!header.pid || sock->sk_protocol != IPPROTO_TCP)
		return 0;
	header.weight = to == BPF_TCP_SYN_SENT ? thin(SOURCE_EVENT, header.weight) : 0;
	header.token = header.weight ? new_token() : 0;
	claim_socket(sock, to, header.pid, header.token);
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
