// One bare socket server for all subgraphs. A request that holds "fault:NAME" gets that fault.
import { once } from 'node:events';
import { createServer } from 'node:net';
import { defer } from '../e2e/lib/index.js';
import { execute } from './graph.js';

const message = (body, status = 200) => `HTTP/1.1 ${status} -\r\ncontent-type: application/json\r\ncontent-length: ${Buffer.byteLength(body)}\r\n\r\n${body}`;

export const FAULTS = {
  reset: (socket) => socket.resetAndDestroy(),
  close: (socket) => socket.end(),
  html: (socket) => socket.write(message(`<html>${'Oops '.repeat(4000)}</html>`, 500)),
  'not-http': (socket) => socket.write('220 mail.invalid ESMTP\r\n\r\n'),
  'half-body': (socket) => socket.end(message('{"data":{"_entities":[{},{},{}]}}').slice(0, -9)),
  'half-json': (socket) => socket.write(message('{"data":{"_entities":[{"reviews":[')),
  errors: (socket) => socket.write(message('{"data":null,"errors":[{"message":"no","path":["_entities"]}]}')),
};

function answer(socket, head, body, mutations) {
  if (head.startsWith('POST /silent')) return;
  const fault = head.startsWith('POST /reviews') && body.match(/"fault:([\w-]+)/)?.[1];
  if (fault) return void FAULTS[fault](socket);
  const request = JSON.parse(body);
  if (request.query.startsWith('mutation')) mutations.push(body.match(/renamed (\d+)/)[1]);
  socket.write(message(JSON.stringify({ data: execute(request) })));
}

/** Gives the server's origin, and the list to which it adds the number of each mutation that it runs. */
export async function startSubgraphs(t) {
  const mutations = [];
  const server = createServer({ noDelay: true }, (socket) => {
    let input = Buffer.alloc(0);
    socket.on('error', () => {}).on('data', (bytes) => {
      input = input.length ? Buffer.concat([input, bytes]) : bytes;
      const start = input.indexOf('\r\n\r\n') + 4;
      if (start < 4) return;
      const head = input.toString('latin1', 0, start);
      const end = start + Number(head.match(/content-length: *(\d+)/i)[1]);
      if (input.length < end) return;
      answer(socket, head, input.toString('utf8', start, end), mutations);
      input = input.subarray(end);
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(t, () => server.close());
  return { origin: `http://127.0.0.1:${server.address().port}`, mutations };
}
