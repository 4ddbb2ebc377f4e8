/* The words for HTTP status codes. */
#ifndef NET_HTTP_STATUS_H
#define NET_HTTP_STATUS_H

#include "base/str.h"

/* Empty for a status that the router has no use for, which a status line allows. */
struct str http_reason_phrase(int status);

#endif
