// Subgraphs that break their protocol, or go quiet. Each case must end the stream with an error that names the cause.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import net from 'node:net';
import test from 'node:test';
import { defer, freePort, startGraph } from '../lib/index.js';
import { subscribe } from './client.js';

const frame = (opcode, payload) => Buffer.concat([Buffer.from([0x80 | opcode, Buffer.byteLength(payload)]), Buffer.from(payload)]);
const text = (message) => frame(1, typeof message === 'string' ? message : JSON.stringify(message));
const ACK = text({ type: 'connection_ack' });
const JOINED = Buffer.concat([text({ type: 'welcome' }), text({ type: 'confirm_subscription' })]);
const STREAM = 'HTTP/1.1 200 OK\r\ncontent-type: text/event-stream; charset=utf-8\r\n';
const answer = (status, body) => Buffer.concat([Buffer.from(`HTTP/1.1 ${status} X\r\nconnection: close\r\ncontent-length: ${body.length}\r\n\r\n`), Buffer.from(body)]);

const upgraded = (more = '') => (head) => {
  const accept = createHash('sha1').update(`${/^sec-websocket-key: (.*)\r$/m.exec(head)?.[1]}258EAFA5-E914-47DA-95CA-C5AB0DC85B11`).digest('base64');
  return `HTTP/1.1 101 X\r\nupgrade: websocket\r\nconnection: upgrade\r\nsec-websocket-accept: ${accept}\r\n${more}\r\n`;
};
const UPGRADED = upgraded();
// Half an emoji, and a byte of Latin-1.
const broken = (template) => Buffer.from(template.replace('?', '\\ud83d caf\xe9'), 'latin1');
const REPAIRED = '\ufffd caf\ufffd';
const BROKEN_ERRORS = '{"errors":[{"message":"?"}]}';
const END = Symbol('end');

/** By subgraph: what it sends once it has read a request's head, the events that come of it, and the last message. */
const CASES = {
  socket: [
    [['SSH-2.0\r\n\r\n'], /not valid HTTP/],
    [[answer(200, '{}')], /handshake with status 200/],
    [[UPGRADED('')], /handshake is not valid/],
    [[upgraded('sec-websocket-protocol: graphql-ws\r\n')], /does not speak graphql-transport-ws/],
    [[UPGRADED, frame(8, Buffer.concat([Buffer.from([0x11, 0x33]), Buffer.from('For"bidden')]))], /code 4403: For"bidden/],
    [[UPGRADED, ACK, text('{"type":')], /not a JSON object/],
    [[UPGRADED, ACK, frame(3, '')], /cannot be read/],
    [[UPGRADED, ACK, Buffer.from([0x81, 127, 0, 0, 0, 1, 0, 0, 0, 0])], /larger than 4096 bytes/],
    [[UPGRADED, ACK, text({ type: 'error', payload: [{ message: 'No' }] })], /^No$/],
    [[UPGRADED, ACK, text({ type: 'error', payload: [] })], /refused the subscription/],
    [[UPGRADED, ACK, ACK, text({ type: 'novel' }), text({ type: 'next', payload: { data: { socket: 1 } } }), END], /closed the connection/, 1],
    [[UPGRADED, ACK, text({ type: 'next' }), text({ type: 'next', payload: { data: { socket: 'one' } } }), END], /closed the connection/, null, null],
  ],
  sse: [
    [[answer(502, '<html>')], /status 502, is no event stream/],
    [[answer(400, '{"errors":[{"message":"No"}]}')], /^No$/],
    [['HTTP/1.0 400 X\r\n\r\n{"errors":[{"message":"No"}]}', END], /^No$/],
    [[answer(400, 'x'.repeat(5000))], /larger than 4096 bytes/],
    [[`${STREAM}content-encoding: gzip\r\n\r\n`], /compressed/],
    [[`${STREAM}\r\ndata: ${'x'.repeat(5000)}`], /larger than 4096 bytes/],
    [[`${STREAM}\r\nevent: error\ndata: {"errors":[{"message":"No"}]}\n\n`], /^No$/],
    [[`${STREAM}transfer-encoding: chunked\r\n\r\n0\r\n\r\n`], /without a "complete"/],
    [[`HTTP/1.1 103 X\r\n\r\n${STREAM}\r\n\ufeffdata:{"data":\r\ndata: {"sse":1}}\r\r:\n\nevent: other\ndata: 2\n\n`, END], /closed the connection/, 1],
  ],
  cable: [
    [[answer(404, 'Page not found')], /handshake with status 404/],
    [[UPGRADED, text({ type: 'disconnect', reason: 'unauthorized' })], /reason "unauthorized"/],
    [[UPGRADED, text({ type: 'welcome' }), text({ type: 'reject_subscription' })], /refused the subscription/],
    [[UPGRADED, JOINED, text({ message: [] })], /no \{result, more\}/],
  ],
  callback: [
    [[answer(500, 'oops')], /status 500/],
    [[answer(200, broken(BROKEN_ERRORS))], RegExp(REPAIRED)],
    [[answer(200, '{"data":null}')], /heartbeats have stopped/],
  ],
  brokenSocket: [
    [[UPGRADED, ACK, frame(1, broken('{"type":"next","payload":{"data":{"brokenSocket":"?"}}}')), END], /closed the connection/, REPAIRED],
    [[UPGRADED, ACK, frame(1, broken('{"type":"error","payload":[{"message":"?"}]}'))], RegExp(REPAIRED)],
  ],
  brokenCable: [[[UPGRADED, JOINED, frame(1, broken('{"message":{"result":{"data":{"brokenCable":"?"}},"more":true}}')), END], /closed the connection/, REPAIRED]],
  brokenStream: [
    [[`${STREAM}\r\n`, broken(`event: error\ndata: ${BROKEN_ERRORS}\n\n`)], RegExp(REPAIRED)],
    [[answer(400, broken(BROKEN_ERRORS))], RegExp(REPAIRED)],
    [[`${STREAM}\r\n`, broken('data: {"data":{"brokenStream":"?"}}\n\n'), END], /closed the connection/, REPAIRED],
  ],
  quietSocket: [[[UPGRADED, ACK], /stopped answering pings/]],
  quietStream: [[[`${STREAM}\r\n`], /gone silent/]],
  hanging: [[[], /within 50 ms/]],
  // As when `execute` raises. On a busy machine, the time runs out at an earlier step.
  quietChannel: [[[UPGRADED, JOINED, text({ type: 'ping' })], /within 50 ms/]],
};

async function startScripted(t, name) {
  const subgraph = { sdl: `type Query { ${name}: Int } type Subscription { ${name}: ${name.startsWith('broken') ? 'String' : 'Int'} }`, script: [] };
  const sockets = new Set();
  const server = net.createServer((socket) => {
    sockets.add(socket.on('error', () => {}));
    socket.once('data', (head) => {
      for (const step of subgraph.script) {
        if (step === END) socket.end();
        else socket.write(typeof step === 'function' ? step(String(head)) : step);
      }
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(t, () => (server.close(), sockets.forEach((socket) => socket.destroy())));
  return Object.assign(subgraph, { url: `http://127.0.0.1:${server.address().port}/graphql` });
}

test('faulty subgraphs', async (t) => {
  const subgraphs = {};
  for (const name of Object.keys(CASES)) subgraphs[name] = await startScripted(t, name);
  const port = await freePort(t);
  const passthrough = {
    sse: { protocol: 'sse' },
    cable: { protocol: 'actioncable' },
    brokenCable: { protocol: 'actioncable' },
    brokenStream: { protocol: 'sse' },
    quietChannel: { protocol: 'actioncable' },
    quietSocket: { heartbeat_interval: '20ms' },
    quietStream: { protocol: 'sse', heartbeat_interval: '20ms' },
  };
  const callback = { public_url: `http://127.0.0.1:${port}/callback`, heartbeat_interval: '20ms', subgraphs: ['callback'] };
  const config = {
    include_subgraph_errors: { all: true },
    limits: { max_subgraph_response_bytes: 4096 },
    traffic_shaping: { subgraphs: { hanging: { timeout: '50ms' }, quietChannel: { timeout: '50ms' } } },
    subscription: { mode: { passthrough: { subgraphs: passthrough }, callback } },
  };
  const { router } = await startGraph(t, subgraphs, { config, listen: `127.0.0.1:${port}` });

  for (const [name, cases] of Object.entries(CASES)) {
    for (const [index, [script, last, ...values]] of cases.entries()) {
      await t.test(`${name} ${index}: ${last.source}`, async (t) => {
        subgraphs[name].script = script;
        const events = await (await subscribe(t, router, `subscription { ${name} }`)).rest();
        assert.match(events.pop().errors[0].message, last);
        assert.deepEqual(events.map(({ data }) => data?.[name] ?? null), values);
      });
    }
  }
});
