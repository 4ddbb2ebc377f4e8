/* Bytes as text, and back: hexadecimal, base64 and percent escapes. None of it needs a guard. */
#ifndef BASE_CODEC_H
#define BASE_CODEC_H

#include <stdint.h>

#include "base/str.h"

struct arena;
struct buffer;

#define HEX_DIGITS "0123456789abcdef"

/* In lower case, into `room`, which has two bytes for each. No terminator follows. */
struct str hex_encode(struct str bytes, char *room);
void hex_append(struct buffer *out, struct str bytes);
/* Takes either case, and fills `hex.len / 2` bytes. False unless the text is pairs of digits. */
bool hex_decode(struct str hex, void *bytes);

/* With padding and a terminator. */
#define BASE64_ROOM(count) (((count) + 2) / 3 * 4 + 1)
struct str base64_encode(struct str bytes, char *room);

/* Takes the digits of base64 and of base64url, with or without padding, but no stray bits in the last. `ptr`
 * is NULL if the text is not valid, or if memory ran out, which the arena then shows. */
struct str base64_decode(struct arena *arena, struct str text);
/* Likewise, but only the form of RFC 7515, section 2, so that no two texts give the same bytes. */
struct str base64url_decode(struct arena *arena, struct str text);

/* Escapes all but letters, digits and "-._~". */
void percent_append(struct buffer *out, struct str text);
/* Takes an escape, or else one byte, off `rest`, which is not empty. */
char percent_take(struct str *rest);
/* Decodes a name or a value of a form into `room`, which is as long. `ptr` is NULL if an escape is malformed.
 */
struct str percent_decode_form(struct str text, char *room);

#endif
