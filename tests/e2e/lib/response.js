import assert from 'node:assert/strict';

const utf8 = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });

export class Response {
  /** `headerLines` holds `[name in lower case, value]`; `headers` joins the values of one name with ", ". */
  constructor(status, headerLines) {
    Object.assign(this, { status, headerLines, headers: {}, body: Buffer.alloc(0) });
    for (const [name, value] of headerLines) {
      this.headers[name] = Object.hasOwn(this.headers, name) ? `${this.headers[name]}, ${value}` : value;
    }
  }

  /** The body, which must be valid UTF-8. */
  get text() {
    return utf8.decode(this.body);
  }

  /** The body, which must be valid JSON with no key twice in one object. */
  get json() {
    const { text } = this;
    let value;
    try {
      value = JSON.parse(text);
    } catch (error) {
      assert.fail(`${error.message} in ${this}`);
    }
    const repeated = repeatedKey(text);
    if (repeated !== null) assert.fail(`the key "${repeated}" is repeated in ${this}`);
    return value;
  }

  toString() {
    return `HTTP ${this.status} ${this.body.subarray(0, 2000)}`;
  }
}

/** A key that some object in this valid JSON text has twice, or null. */
export function repeatedKey(text) {
  const objects = [];
  let stringStart = 0;
  let stringEnd = 0;
  for (let at = 0; at < text.length; at++) {
    const character = text[at];
    if (character === '"') {
      stringStart = at++;
      while (text[at] !== '"') at += text[at] === '\\' ? 2 : 1;
      stringEnd = at;
    } else if (character === '{') {
      objects.push(new Set());
    } else if (character === '}') {
      objects.pop();
    } else if (character === ':') {
      const key = text.slice(stringStart + 1, stringEnd);
      if (objects.at(-1).has(key)) return key;
      objects.at(-1).add(key);
    }
  }
  return null;
}
