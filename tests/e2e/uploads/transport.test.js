// Files on every way in and on every way out, in memory that does not grow with them.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import http2 from 'node:http2';
import https from 'node:https';
import { Readable } from 'node:stream';
import { json } from 'node:stream/consumers';
import test from 'node:test';
import { defer, eventually, faults, sleep, tempPath } from '../lib/index.js';
import { reconfigure } from '../limits/tools.js';
import { secretOf, signerOf } from '../sigv4/aws.js';
import { createAuthority, createCertificate } from '../subgraph/certificates.js';
import { AFTER, HEADERS, before, beginUpload, formRequest, single, startUploads, summaryOf, uploadSettings } from './forms.js';

const authority = createAuthority('test');
const identity = createCertificate(authority);
const limits = { max_file_size: '2gb' };
const BYTES = randomBytes(1_500_001);
const STORED = { data: { store: { summary: summaryOf(BYTES) } } };
const secure = (create) => ({ scheme: 'https', createServer: (handler) => create(identity, handler) });
const settings = (files, more) => ({
  preview_file_uploads: uploadSettings(limits),
  tls: { subgraph: { all: { certificate_authorities: authority.cert } } },
  traffic_shaping: { subgraphs: { files } },
  ...more,
});

/** Each sends a stream as a form, and gives the parsed response. */
const overHttp1 = (module) => async (router, body) => {
  const request = module.request({ ...router.address, path: '/graphql', method: 'POST', headers: HEADERS, ca: authority.cert, agent: false });
  body.pipe(request);
  return json((await once(request, 'response'))[0]);
};
const overHttp2 = (session, body) => json(body.pipe(session.request({ ':method': 'POST', ':path': '/graphql', ...HEADERS })));
function connectHttp2(t, router, scheme = 'http') {
  const session = http2.connect(`${scheme}://127.0.0.1:${router.port}`, { ca: authority.cert });
  defer(t, () => session.destroy());
  return session;
}

const WAYS_OUT = {
  'a unix socket': [() => ({ address: { path: tempPath('subgraph.sock') } }), [{}, { max_connections: 1 }, { http_client: 'curl' }]],
  'cleartext HTTP/2': [() => ({ createServer: http2.createServer }), [{ experimental_http2: 'http2only' }]],
  'HTTP/1.1 over TLS': [() => secure(https.createServer), [{}, { http_client: 'curl' }]],
  'HTTP/2 over TLS': [() => secure(http2.createSecureServer), [{}, { http_client: 'curl' }]],
};

for (const [name, [server, shapings]] of Object.entries(WAYS_OUT)) {
  test(`to a subgraph on ${name}`, async (t) => {
    const { router, send, subgraphs } = await startUploads(t, { server: server(), config: settings(shapings[0]), workers: 1 });
    for (const shaping of shapings) {
      if (shaping !== shapings[0]) await reconfigure(router, settings(shaping));
      assert.deepEqual((await send(single(BYTES))).json, STORED, JSON.stringify(shaping));
      assert.deepEqual(await router.data('{ hello }'), { hello: 'hi' });
    }
    assert.equal(subgraphs.files.requests.length, 2 * shapings.length);
  });
}

test('from clients with TLS, and to a subgraph that wants a signature', async (t) => {
  const hardcoded = { region: 'eu-west-1', service_name: 'lambda', access_key_id: 'AKIA1', secret_access_key: secretOf('AKIA1') };
  const config = settings({ compression: 'gzip' }, {
    tls: { supergraph: { certificate: identity.cert, key: identity.key, certificate_chain: authority.cert } },
    authentication: { subgraph: { all: { aws_sig_v4: { hardcoded } } } },
  });
  const { router, subgraphs } = await startUploads(t, { config });
  const body = () => Readable.from([single(BYTES)]);
  const session = connectHttp2(t, router, 'https');
  assert.deepEqual(await Promise.all([overHttp1(https)(router, body()), overHttp2(session, body()), overHttp2(session, body())]), [STORED, STORED, STORED]);
  assert.deepEqual(subgraphs.files.requests.map(signerOf), Array(3).fill('AKIA1 eu-west-1 lambda'));
});

test('when things change under an upload', async (t) => {
  const config = { traffic_shaping: { all: { compression: 'gzip', restart_grace: '30s', retry: { max_attempts: 3 } } } };
  const graph = await startUploads(t, { limits, config, server: { address: { path: tempPath('subgraph.sock') } } });
  const { router, send, subgraphs: { files }, awaitSpoolFiles } = graph;

  await t.test('it waits for a subgraph that restarts, and is not compressed', async () => {
    await files.close();
    const answer = send(single(BYTES));
    await awaitSpoolFiles(1);
    await sleep(100);
    await files.listen();
    assert.deepEqual((await answer).json, STORED);
  });

  await t.test('it is not sent twice, even for a query', async () => {
    graph.reset();
    files.behaveOnce(faults.reply('down', 503));
    assert.ok((await send(single('x', 'query($file: Upload!) { inspect(file: $file) }'))).json.errors);
    assert.equal(files.requests.length, 1);
  });

  await t.test('an HTTP/2 stream that is reset leaves nothing, and does not hold up the others', async (t) => {
    const session = connectHttp2(t, router);
    const stream = session.request({ ':method': 'POST', ':path': '/graphql', ...HEADERS }).on('error', () => {});
    await awaitSpoolFiles(0);
    stream.write(Buffer.concat([before(), BYTES]));
    await awaitSpoolFiles(1);
    assert.deepEqual(await overHttp2(session, Readable.from([single(BYTES)])), STORED);
    stream.destroy();
    await awaitSpoolFiles(0);
  });

  await t.test('it ends as it began, after a reload that turns uploads off and a shutdown', async () => {
    const [begun, unready] = [await beginUpload(router, BYTES.length), await router.connect()];
    begun.write(BYTES);
    unready.write(formRequest('', { expect: '100-continue', 'content-length': single('x').length }));
    await Promise.all([awaitSpoolFiles(1), unready.readHead()]);
    await reconfigure(router, { supergraph: { introspection: true } });
    await eventually('every worker to switch', async () => (await Promise.all([send(single('x')), send(single('x'))])).every(({ status }) => status === 415));
    unready.write(single('x'));
    assert.equal((await unready.readResponse()).status, 503);
    router.child.signal('SIGTERM');
    await router.waitForLog(/shutting down/i);
    begun.write(AFTER);
    assert.deepEqual((await begun.readResponse()).json, STORED);
    router.dropConnections();
    await router.child.waitForExit();
  });
});

test('files of four times the memory budget pass, and a subgraph that reads slowly is timed by its progress', async (t) => {
  const PIECE = Buffer.alloc(1 << 20);
  const PIECES = 64;
  const TIMEOUT_MS = 1000;
  let pauses = 0;
  const count = async (request, response) => {
    let length = 0;
    for await (const chunk of request) {
      if ((length + chunk.length) >> 21 > length >> 21 && pauses-- > 0) await sleep(TIMEOUT_MS / 10);
      length += chunk.length;
    }
    response.setHeader('content-type', 'application/json').end(JSON.stringify({ data: { store: { summary: `${length >> 20}` } } }));
  };
  const timeout = `${TIMEOUT_MS}ms`;
  const config = { limits: { max_memory: '16mib' }, traffic_shaping: { router: { timeout }, all: { timeout } } };
  const { router } = await startUploads(t, { limits, config, workers: 1, server: { createServer: () => http.createServer(count) } });
  const body = () => Readable.from([before(), ...Array(PIECES).fill(PIECE), Buffer.from(AFTER)]);
  const expected = { data: { store: { summary: `${PIECES}` } } };
  assert.deepEqual(await overHttp2(connectHttp2(t, router), body()), expected);
  pauses = 13;
  assert.deepEqual(await overHttp1(http)(router, body()), expected);
});
