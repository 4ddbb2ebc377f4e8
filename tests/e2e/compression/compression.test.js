// Compressed responses and request bodies, with two workers.
import assert from 'node:assert/strict';
import test from 'node:test';
import { brotliCompressSync, constants, deflateSync, gunzipSync, gzipSync } from 'node:zlib';
import { assertEcho, assertRefusal, echoBody, echoRequest, startEcho } from '../lib/echo.js';
import { postRequest, startRouter } from '../lib/index.js';
import { openSession, post } from '../inbound/http2.js';
import { curl } from '../inbound/tools.js';

const LONG = Array.from({ length: 30_000 }, (_, n) => `é${n * 7919}`).join();
const answerTo = (text) => JSON.stringify({ data: { echo: text } });

/** One frame that holds the text as it is, which Node.js 18 cannot make. */
function storeAsZstd(text) {
  const bytes = Buffer.from(text);
  return Buffer.concat([Buffer.from([0x28, 0xb5, 0x2f, 0xfd, 0x20, bytes.length, (bytes.length << 3) | 1, bytes.length >> 5, 0]), bytes]);
}

const brotli = (text) => brotliCompressSync(text, { params: { [constants.BROTLI_PARAM_QUALITY]: 4, [constants.BROTLI_PARAM_LGWIN]: 24 } });

test('compression', async (t) => {
  const config = { server: { http: { compression: { enabled: true, min_size: 100 } } }, limits: { http_max_request_bytes: 500_000 }, batching: { enabled: true, mode: 'batch_http_link' } };
  const { router, front, supergraph } = await startEcho(t, { config });
  const GZIP = { 'accept-encoding': 'gzip' };

  await t.test('gzip, again and again, over both versions of HTTP', async () => {
    const [connection, session] = [await router.connect(), await openSession(t, router)];
    for (const text of [LONG, 'a'.repeat(200), LONG]) {
      for (const { headers, body } of [await connection.exchange(echoRequest(text, GZIP)), await post(session, echoBody(text), GZIP)]) {
        assert.deepEqual([headers['content-encoding'], headers.vary, Number(headers['content-length'])], ['gzip', 'accept-encoding', body.length]);
        assert.equal(gunzipSync(body).toString(), answerTo(text));
        assert(body.length < text.length * 0.7);
      }
    }
  });
  await t.test('zstd, for curl', async () => {
    for (const text of [LONG, 'a'.repeat(200), LONG]) {
      const response = await curl(router.url, ['--compressed'], echoBody(text));
      assertEcho(response, text);
      assert.match(response.headers, /content-encoding: zstd/);
    }
  });
  await t.test('large answers side by side, whole, in a batch and in deferred parts', async () => {
    const session = await openSession(t, router);
    const query = '{ blob(length: 400000) item { ... @defer { detail(length: 700000) } } }';
    const [one, batch] = [JSON.stringify({ query }), JSON.stringify([{ query }, { query }])];
    for (const [body, accept] of [[one, 'application/json'], [batch, 'application/json'], [one, 'multipart/mixed;deferSpec=20220824']]) {
      const [plain, ...compressed] = await Promise.all([
        post(session, body, { accept }),
        post(session, body, { accept, ...GZIP }),
        post(session, body, { accept, ...GZIP }),
        router.exchange(postRequest(body, { accept, ...GZIP })),
      ]);
      assert(plain.body.length > 1_100_000);
      for (const response of compressed) assert(gunzipSync(response.body).equals(plain.body));
    }
  });
  await t.test('only from the minimum size on, and only if asked, but always with Vary', async () => {
    const sized = (bytes) => 'a'.repeat(bytes - answerTo('').length);
    for (const [text, accepted, coding] of [[sized(100), GZIP, 'gzip'], [sized(99), GZIP], [LONG, {}], [LONG, { 'accept-encoding': 'gzip;q=0, br' }]]) {
      const { headers } = await router.exchange(echoRequest(text, accepted));
      assert.deepEqual([headers['content-encoding'], headers.vary], [coding, 'accept-encoding']);
    }
  });

  const plain = await startRouter(t, { supergraph, config: { limits: config.limits } });
  await t.test('not by default', async () => {
    const response = await plain.exchange(echoRequest(LONG, GZIP));
    assertEcho(response, LONG);
    assert.equal(response.headers.vary, undefined);
  });

  const send = (coding, bytes) => plain.exchange(postRequest(bytes, { 'content-encoding': coding }));
  await t.test('reads compressed requests', async () => {
    for (const [coding, compress] of Object.entries({ gzip: gzipSync, GZIP: gzipSync, deflate: deflateSync, br: brotli, zstd: storeAsZstd, identity: Buffer.from })) {
      assertEcho(await send(coding, compress(echoBody())));
    }
    assertEcho(await send('gzip', gzipSync(echoBody('').padEnd(500_000))), '');
    assertEcho(await send('br', brotli(echoBody(LONG).padEnd(470_000))), LONG);
    assertEcho(await send('br', brotli(echoBody('').padEnd(500_000))), '');
  });
  await t.test('refuses those that are too large, damaged or of another coding', async () => {
    front.reset();
    assertRefusal(await send('gzip', gzipSync(echoBody('').padEnd(500_001))), 413, 'INVALID_GRAPHQL_REQUEST', /decompresses to more than 500000 bytes/);
    for (const length of [500_001, 20_000_000]) assertRefusal(await send('br', brotli(' '.repeat(length))), 413, 'INVALID_GRAPHQL_REQUEST');
    for (const bytes of [brotli(echoBody()).subarray(0, -1), Buffer.concat([brotli(echoBody()), Buffer.from('x')]), '']) {
      assertRefusal(await send('br', bytes), 400, 'INVALID_GRAPHQL_REQUEST', /not valid br/);
    }
    for (const bytes of [gzipSync(echoBody()).subarray(0, -1), echoBody(), '']) {
      for (const coding of ['gzip', 'zstd']) assertRefusal(await send(coding, bytes), 400, 'INVALID_GRAPHQL_REQUEST', /not valid (gzip|zstd)/);
    }
    assertRefusal(await send('gzip, gzip', gzipSync(gzipSync(echoBody()))), 415, 'INVALID_CONTENT_ENCODING_HEADER');
    assert.deepEqual(front.requests, []);
  });
});
