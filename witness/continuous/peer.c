#include "witness/continuous/peer.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "common/base.h"

int peer_uid(int socket_fd, uid_t *ret)
{
	auto_close int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	struct sockaddr_in ours = {}, theirs = {};

	if (kernel < 0 || getsockname(socket_fd, &ours, &(socklen_t){ sizeof(ours) }) < 0 ||
	    getpeername(socket_fd, &theirs, &(socklen_t){ sizeof(theirs) }) < 0)
		return -errno;

	struct {
		struct nlmsghdr header;
		struct inet_diag_req_v2 body;
	} question = {
		{ sizeof(question), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST },
		{ AF_INET, IPPROTO_TCP, .idiag_states = 1 << TCP_ESTABLISHED,
		  .id = { theirs.sin_port,
			  ours.sin_port,
			  { theirs.sin_addr.s_addr },
			  { ours.sin_addr.s_addr },
			  .idiag_cookie = { INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE } } },
	};
	struct {
		struct nlmsghdr header;
		struct inet_diag_msg body;
	} answer;

	if (send(kernel, &question, sizeof(question), 0) < 0)
		return -errno;
	/* A socket that has been closed shows uid 0, and one that is gone gives way to a listener on its
	 * port. */
	if (recv(kernel, &answer, sizeof(answer), MSG_DONTWAIT) != sizeof(answer) ||
	    answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY || answer.body.idiag_state != TCP_ESTABLISHED ||
	    !answer.body.idiag_inode)
		return -ENOTCONN;
	*ret = answer.body.idiag_uid;
	return 0;
}
