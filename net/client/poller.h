/* Reads files, or downloads from the first of some URLs that answers: at intervals, and on request. Messages
 * name a URL without its credentials and its query, which may be secret.
 *
 * Ownership: it borrows what it is given, but for the settings only when a reading begins.
 * Threads:   that of its loop, which it never blocks. Files are read on a thread that lasts for one reading.
 */
#ifndef NET_CLIENT_POLLER_H
#define NET_CLIENT_POLLER_H

#include "base/arena.h"
#include "base/diag.h"
#include "base/thread.h"
#include "net/client/client.h"
#include "net/client/options.h"

enum { POLLER_NAME_BYTES = 200, POLLER_MAX_ETAG_BYTES = 256 };

struct poller {
    /* Set these before `poller_init`, and leave the rest zero. */
    const char *urls; /* with commas between them */
    const char *path; /* of a file to read in their place, or NULL */
    /* In place of both and of `poller_init`, for an owner of several files. It may block, parse and plan, and
     * leave `out` empty. */
    bool (*read_files)(struct poller *poller, struct buffer *out, struct diag *problem);
    const struct poller_settings *settings;
    uint32_t fixed_interval_ms; /* in place of the settings', unless it is 0 */
    const char *subject;        /* for messages: "the supergraph" */
    const char *settings_key;   /* for messages: where the config has `timeout` and `max_size`; or NULL */
    struct str user_agent;
    struct http_headers headers; /* not sent once a redirect has led to another origin */
    bool follows_redirects;
    bool allows_http; /* a redirect may lead from http:// to http:// off loopback */
    /* Whether an answer could be the subject. If not, the next URL is tried, if there is one. May be NULL. */
    bool (*is_plausible)(struct str bytes);

    /* These may also be set until `poller_start`. */
    void *owner;
    void (*on_begin)(struct poller *poller); /* may be NULL */
    /* What was read, unless the server says that it has not changed. False, with `problem` filled, fails the
     * reading. */
    bool (*on_bytes)(struct poller *poller, struct buffer *bytes, struct diag *problem);
    /* `problem` is NULL after a success. `is_news` unless the last reading ended the same way. The next is
     * scheduled by then. */
    void (*on_end)(struct poller *poller, const struct diag *problem, bool is_news);
    void (*destroy)(struct poller *poller); /* frees its owner; only for `poller_retire` */

    char name[POLLER_NAME_BYTES]; /* of the URL that last answered, or else of the first */
    struct diag last_problem;     /* without a message after a success */
    int status; /* after a failure: 404 if any URL said so, or else the last status that was no use, or 0 */
    bool is_reading;

    /* The rest is its own. */
    struct loop *loop;
    struct timer timer; /* of the next reading, or of the time-out */
    struct diag problem;
    struct buffer bytes;
    pthread_t file_thread;
    struct loop_message file_read;
    struct loop_message start, retire; /* to the background */
    uint64_t first_delay_ms;
    bool is_retired;
    struct arena arena; /* of one reading, as is `copied` */
    struct poller_settings copied;
    struct str url, untried;
    const char *location; /* the URL, or where it has redirected to */
    uint32_t redirect_count;
    bool has_left_origin;
    struct http_origin *origin;
    struct http_client *client;
    struct http_call call;
    const char *etag_url;
    char etag[POLLER_MAX_ETAG_BYTES];
};

bool poller_is_url(const char *text);
/* Whether one of the URLs is http://, and its host is not loopback. */
bool poller_is_exposed(const char *urls);

/* Between two readings, it may be called again for other `urls`. */
void poller_init(struct poller *poller);

/* Before the start, and on any thread, which it blocks: fills the empty buffer `out` with a first reading.
 * Returns false with `diag` filled. The caller frees `out` either way. */
bool poller_read_now(struct poller *poller, struct buffer *out, struct diag *diag);

/* The first reading follows after the interval. */
void poller_start(struct poller *poller, struct loop *loop);
/* These move the next reading: to the given delay, or to the interval. They do nothing during a reading. */
void poller_schedule(struct poller *poller, uint64_t delay_ms);
void poller_reschedule(struct poller *poller);

/* False while files are being read, which cannot be given up: call it again from `on_end`. Accepts one that
 * is not started. */
bool poller_stop(struct poller *poller);

/* From any thread: starts it on the background's loop, with a first reading after the delay. False, with
 * errno set, if the system refused. */
bool poller_start_in_background(struct poller *poller, uint64_t delay_ms);

/* From any thread, and without blocking: stops one that was started so, and has the background call `destroy`
 * once no file is being read. One that is not started is destroyed at once. */
void poller_retire(struct poller *poller);

#endif
