/* Who is at the other end of a TCP connection on this host. */
#pragma once

#include <sys/types.h>

/* The user that made the other socket. Returns -ENOTCONN unless that socket is still open. */
int peer_uid(int socket_fd, uid_t *ret);
