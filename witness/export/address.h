/* Tells the public internet from everything else. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>

/* False for loopback, private, link-local, shared, reserved and multicast ranges, however they are wrapped.
 */
bool address_is_public(const struct sockaddr *address);
