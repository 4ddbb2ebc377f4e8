// The least client that will do: a subscription over server-sent events.
import { on, once } from 'node:events';
import http from 'node:http';
import { createInterface } from 'node:readline';
import { defer,  within } from '../lib/index.js';

export const COMPLETE = Symbol('complete');

/**
 * Gives `{ status, response, next(), rest(), close() }` once the stream is open. `next` gives an event, or COMPLETE; `rest` gives all that
 * come before COMPLETE. Nothing is read before the first of them is called. A refusal is the one event.
 */
export async function subscribe(t, router, query, { variables, headers, ...more } = {}) {
  const request = http.request(router.url, {
    method: 'POST',
    agent: false,
    headers: { 'content-type': 'application/json', accept: 'text/event-stream, application/json', ...headers },
  });
  const close = () => request.destroy();
  defer(t, close);
  const [response] = await within('a response', once(request.end(JSON.stringify({ query, variables, ...more })), 'response'));
  response.on('error', () => {});

  let lines;
  async function read() {
    lines ??= on(createInterface({ input: response }).on('error', () => {}), 'line');
    for (;;) {
      const [line] = (await lines.next()).value;
      if (line === 'event: complete') return COMPLETE;
      if (/^(data: )?\{/.test(line)) return JSON.parse(line.slice(line.indexOf('{')));
    }
  }
  const next = () => within('an event', read());
  async function rest() {
    const events = [];
    for (let event; (event = await next()) !== COMPLETE; ) events.push(event);
    return events;
  }
  return { status: response.statusCode, response, next, rest, close };
}

/** The code of the error that ends the stream, which must be all that is left of it. */
export async function lastCode(stream) {
  const events = await stream.rest();
  if (events.length !== 1 || 'data' in events[0]) throw new Error(`expected only an error, got ${JSON.stringify(events)}`);
  return events[0].errors[0].extensions?.code;
}
