import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect } from 'node:net';
import { Response } from './response.js';
import { within } from './time.js';

const WRITE_PIECE = 64 * 1024;

/** A connection that writes raw bytes and reads HTTP/1.x responses strictly. */
export class Connection {
  #buffer = Buffer.alloc(0);
  #start = 0;
  #end = 0;
  #wake = () => {};
  /** Null while input may come; then "closed", or an error code such as "ECONNRESET". */
  ending = null;

  /** `address` is `{ host, port }` or `{ path }`. */
  static async open(address) {
    const socket = connect({ ...address, noDelay: true, allowHalfOpen: true });
    await once(socket, 'connect');
    return new Connection(socket);
  }

  /** Sends one request on a connection of its own. */
  static async exchange(address, bytes) {
    const connection = await Connection.open(address);
    try {
      return await connection.exchange(bytes);
    } finally {
      connection.close();
    }
  }

  /** Takes any connected socket, a TLS one too. */
  constructor(socket) {
    this.socket = socket;
    socket.on('data', (bytes) => this.#append(bytes));
    socket.on('error', (error) => this.#finish(error.code));
    socket.on('end', () => this.#finish('closed'));
    socket.on('close', () => this.#finish('closed'));
  }

  /** Resolves once the bytes are with the kernel, or the connection has failed. */
  write(bytes) {
    return new Promise((resolve) => this.socket.write(bytes, () => resolve()));
  }

  /** Sends a request and reads its response; like curl, stops sending if the response comes early. */
  async exchange(request) {
    const bytes = Buffer.from(request);
    let answered = false;
    const upload = async () => {
      for (let at = 0; at < bytes.length && !answered && !this.ending; at += WRITE_PIECE) {
        await this.write(bytes.subarray(at, at + WRITE_PIECE));
      }
    };
    upload();
    try {
      return await this.readResponse({ bodiless: bytes.toString('latin1', 0, 5) === 'HEAD ' });
    } finally {
      answered = true;
    }
  }

  /** The next response, passing over 1xx ones unless `interim`. `bodiless` is for HEAD. */
  async readResponse({ interim = false, bodiless = false } = {}) {
    let response;
    do response = await this.readHead();
    while (response.status < 200 && !interim);
    const { status, headers } = response;
    if (!bodiless && status >= 200 && status !== 204 && status !== 304) response.body = await this.#readBody(headers);
    return response;
  }

  /** The next response without its body, which is left for `readChunk`. */
  async readHead() {
    const statusLine = await this.#readLine();
    const status = statusLine.match(/^HTTP\/1\.[01] (\d{3}) /)?.[1];
    assert(status, `not a status line: ${statusLine}`);
    const lines = [];
    for (let line; (line = await this.#readLine()) !== ''; ) {
      const field = line.match(/^([\w!#$%&'*+.^`|~-]+):[ \t]*(.*?)[ \t]*$/);
      assert(field, `not a header line: ${line}`);
      lines.push([field[1].toLowerCase(), field[2]]);
    }
    return new Response(Number(status), lines);
  }

  /** The next chunk of a chunked body, or null at its end. */
  async readChunk() {
    const line = await this.#readLine();
    assert.match(line, /^[0-9a-f]+(;|$)/i);
    const size = parseInt(line, 16);
    if (size === 0) {
      while ((await this.#readLine()) !== '');
      return null;
    }
    const chunk = await this.#readBytes(size);
    assert.equal(await this.#readLine(), '', 'a chunk is longer than its size says');
    return chunk;
  }

  /** Waits for the other side to close; returns what it sent meanwhile. */
  async readToEnd() {
    while (!this.ending) await this.#nextEvent();
    return this.#take(this.#end - this.#start);
  }

  halfClose() {
    this.socket.end();
  }

  close() {
    this.socket.destroy();
  }

  reset() {
    if (!this.socket.destroyed) this.socket.resetAndDestroy();
  }

  async #readBody(headers) {
    const length = headers['content-length'];
    if (headers['transfer-encoding']?.toLowerCase() === 'chunked') {
      assert.equal(length, undefined, 'a chunked response has a Content-Length');
      const chunks = [];
      for (let chunk; (chunk = await this.readChunk()); ) chunks.push(chunk);
      return Buffer.concat(chunks);
    }
    if (length === undefined) return this.readToEnd();
    assert.match(length, /^\d+$/);
    return this.#readBytes(Number(length));
  }

  async #readLine() {
    let length;
    while ((length = this.#unread().indexOf('\r\n')) < 0) await this.#moreInput();
    return this.#take(length + 2).toString('latin1', 0, length);
  }

  async #readBytes(count) {
    while (this.#end - this.#start < count) await this.#moreInput();
    return this.#take(count);
  }

  #moreInput() {
    if (!this.ending) return this.#nextEvent();
    const unread = this.#unread().toString('latin1', 0, 200);
    throw new Error(`the connection ended (${this.ending}) before a whole response; unread: ${JSON.stringify(unread)}`);
  }

  #nextEvent() {
    return within('input on a connection', new Promise((resolve) => (this.#wake = resolve)));
  }

  #unread() {
    return this.#buffer.subarray(this.#start, this.#end);
  }

  #take(count) {
    return this.#buffer.subarray(this.#start, (this.#start += count));
  }

  #append(bytes) {
    if (this.#end + bytes.length > this.#buffer.length) {
      const unread = this.#unread();
      this.#buffer = Buffer.allocUnsafe(2 * (unread.length + bytes.length));
      this.#start = 0;
      this.#end = unread.copy(this.#buffer);
    }
    this.#end += bytes.copy(this.#buffer, this.#end);
    this.#wake();
  }

  #finish(reason) {
    this.ending ??= reason;
    this.#wake();
  }
}
