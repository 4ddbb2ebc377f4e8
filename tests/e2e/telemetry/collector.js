// A mock OTLP collector, with a decoder of its own for the Protocol Buffers that it is sent.
import assert from 'node:assert/strict';
import { eventually, faults, startSubgraph } from '../lib/index.js';
import { utf8 } from '../lib/json.js';

const text = (bytes) => utf8.decode(bytes);
const hex = (bytes) => bytes.toString('hex');
const many = (type) => ({ repeated: type });

// Messages of opentelemetry/proto, by field number. A field that is not listed is a failure.
const VALUE = { 1: ['value', text], 2: ['value', Boolean], 3: ['value', Number] };
const ATTRIBUTES = many({ 1: ['key', text], 2: ['any', VALUE] });
const SPAN = {
  1: ['traceId', hex], 2: ['spanId', hex], 3: ['traceState', text], 4: ['parentId', hex], 5: ['name', text],
  6: ['kind', Number], 7: ['start', (bytes) => bytes.readBigUInt64LE()], 8: ['end', (bytes) => bytes.readBigUInt64LE()],
  9: ['attributes', ATTRIBUTES], 15: ['status', { 3: ['code', Number] }],
};
const SCOPE_SPANS = { 1: ['scope', { 1: ['name', text], 2: ['version', text] }], 2: ['spans', many(SPAN)] };
const REQUEST = { 1: ['resourceSpans', { 1: ['resource', { 1: ['attributes', ATTRIBUTES] }], 2: ['scopeSpans', SCOPE_SPANS] }] };

function decode(bytes, type) {
  if (typeof type === 'function') return type(bytes);
  let at = 0;
  const take = (length) => {
    assert.ok(at + length <= bytes.length, 'a field runs past its message');
    return bytes.subarray(at, (at += length));
  };
  const varint = () => {
    const [byte] = take(1);
    return byte < 128 ? byte : byte - 128 + 128 * varint();
  };
  const readers = { 0: varint, 1: () => take(8), 2: () => take(varint()) };
  const message = {};
  while (at < bytes.length) {
    const tag = varint();
    const [name, fieldType] = type[tag >> 3];
    const value = decode(readers[tag & 7](), fieldType.repeated ?? fieldType);
    message[name] = fieldType.repeated ? [...(message[name] ?? []), value] : value;
  }
  return message;
}

function byKey(attributes = []) {
  const object = Object.fromEntries(attributes.map(({ key, any }) => [key, any.value]));
  assert.equal(Object.keys(object).length, attributes.length, 'a key comes twice');
  return object;
}

/** `{ resource, spans }` of one request to the collector. */
export function decodeBatch({ body }) {
  const { resource, scopeSpans } = decode(body, REQUEST).resourceSpans;
  return { resource: byKey(resource.attributes), spans: scopeSpans.spans.map((span) => ({ ...span, attributes: byKey(span.attributes) })) };
}

export const accept = faults.reply('', 200, { 'content-type': 'application/x-protobuf' });

/** A mock subgraph that accepts spans, with `spans()`, `waitForTrace(id)` and `otlp(batchProcessor)` for a config. */
export async function startCollector(t, options) {
  const collector = await startSubgraph(t, { sdl: 'type Query { unused: ID }', ...options });
  collector.behave(accept);
  const spans = () => collector.requests.flatMap((request) => decodeBatch(request).spans);
  return Object.assign(collector, {
    spans,
    /** The trace's spans in the order of their start, once the request's own, which ends last, is there. */
    async waitForTrace(id) {
      const own = () => spans().filter(({ traceId }) => traceId === id);
      await eventually(`the spans of ${id}`, () => own().some(({ kind }) => kind === 2));
      return own().sort((a, b) => Number(a.start - b.start));
    },
    otlp: (batchProcessor) => ({
      enabled: true,
      protocol: 'http',
      endpoint: `127.0.0.1:${collector.port}`,
      batch_processor: { scheduled_delay: '10ms', ...batchProcessor },
    }),
  });
}
