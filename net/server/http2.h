/* Serves HTTP/2 on a connection that has chosen it. Private to net/server/. */
#ifndef NET_SERVER_HTTP2_H
#define NET_SERVER_HTTP2_H

#include "net/server/channel.h"

/* The part of the client's preface that reads as an HTTP/1.x head. */
#define HTTP2_PREFACE_HEAD "PRI * HTTP/2.0\r\n\r\n"

/* Takes over the socket of `from`, unless memory runs out; either way the caller then closes `from`. `input`
 * is what has been read already. */
void http2_take_over(struct channel *from, struct str input);

#endif
