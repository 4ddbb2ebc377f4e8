/* Stands between the log and its output, so that a reader who stalls stalls no thread that logs. A thread of
 * its own writes the lines, in order; those that do not fit meanwhile are dropped and counted.
 *
 * Threads: any. */
#ifndef BASE_LOG_QUEUE_H
#define BASE_LOG_QUEUE_H

#include <stdint.h>

#include "base/str.h"

enum {
    LOG_QUEUE_BYTES = 1 << 20,
    LOG_QUEUE_RESERVE_BYTES = 64 << 10, /* only urgent lines may take the last of it */
    LOG_QUEUE_PATIENCE_MS = 2000,
};

/* Call it at most once; until then, `log_queue_push` writes at once. Each time that the output has caught up,
 * `report` is told of the lines dropped since the last, and may log. False if the system refused a thread. */
bool log_queue_start(void (*report)(uint64_t dropped));

/* `line` ends in its only line feed, and has at most PIPE_BUF bytes. What is still queued for another
 * descriptor goes to this one. */
void log_queue_push(int fd, struct str line, bool is_urgent);

/* Waits until all is written, or until the output has taken nothing for LOG_QUEUE_PATIENCE_MS. Call it before
 * the process exits, and before writing something that must come after the log. */
void log_queue_flush(void);

uint64_t log_queue_dropped(void);

#endif
