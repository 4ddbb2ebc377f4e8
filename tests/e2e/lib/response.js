import { parseStrictly, utf8 } from './json.js';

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
    try {
      return parseStrictly(this.body);
    } catch (error) {
      throw new Error(`${error.message} in ${this}`);
    }
  }

  toString() {
    return `HTTP ${this.status} ${this.body.subarray(0, 2000)}`;
  }
}
