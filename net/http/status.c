#include "net/http/status.h"

static const struct {
    int status;
    struct str phrase;
} phrases[] = {
    { 200, STR_INIT("OK") },
    { 202, STR_INIT("Accepted") },
    { 204, STR_INIT("No Content") },
    { 400, STR_INIT("Bad Request") },
    { 401, STR_INIT("Unauthorized") },
    { 403, STR_INIT("Forbidden") },
    { 404, STR_INIT("Not Found") },
    { 405, STR_INIT("Method Not Allowed") },
    { 406, STR_INIT("Not Acceptable") },
    { 408, STR_INIT("Request Timeout") },
    { 413, STR_INIT("Content Too Large") },
    { 414, STR_INIT("URI Too Long") },
    { 415, STR_INIT("Unsupported Media Type") },
    { 417, STR_INIT("Expectation Failed") },
    { 426, STR_INIT("Upgrade Required") },
    { 431, STR_INIT("Request Header Fields Too Large") },
    { 500, STR_INIT("Internal Server Error") },
    { 501, STR_INIT("Not Implemented") },
    { 503, STR_INIT("Service Unavailable") },
    { 505, STR_INIT("HTTP Version Not Supported") },
};

struct str http_reason_phrase(int status)
{
    for (size_t i = 0; i < COUNT_OF(phrases); i++) {
        if (phrases[i].status == status)
            return phrases[i].phrase;
    }
    return STR("");
}
