// What clients may send, what subgraphs then get, and what is refused.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { readdirSync, rmdirSync } from 'node:fs';
import test from 'node:test';
import { authentication, bearer, createKey, keySetFile } from '../auth/tokens.js';
import { chunked, eventually, postRequest, sleep, startGraph, startShop } from '../lib/index.js';
import { PROMETHEUS, scrape } from '../telemetry/metrics.js';
import {
  AFTER, BOUNDARY, END, STORE, before, beginUpload, codeOf, field, file, fileHead, form, formRequest, join, single, startUploads, summaryOf,
} from './forms.js';

const MAX_FILE = 400_000;
const CANNOT = 'FILE_UPLOADS_OPERATION_CANNOT_STREAM';
const TOO_LARGE = 'FILE_UPLOADS_LIMITS_MAX_FILE_SIZE_EXCEEDED';
const TOO_MANY = 'FILE_UPLOADS_LIMITS_MAX_FILES_EXCEEDED';
const NO_STORAGE = 'FILE_UPLOADS_STORAGE_UNAVAILABLE';
const ONE = { query: STORE, variables: { file: null } };
const MAP = { f: ['variables.file'] };
const TWO = { query: 'mutation($a: Upload!, $b: Upload!) { count store(file: $a) { summary } attach(file: $b) }', variables: { a: null, b: null } };
const TWO_MAP = { a: ['variables.a'], b: ['variables.b'] };
const stored = (...args) => ({ data: { store: { summary: summaryOf(...args) } } });
const withHead = (...lines) => form(ONE, MAP, `--${BOUNDARY}\r\n${lines.join('\r\n')}\r\n\r\nx\r\n`);

const ACCEPTED = {
  async 'a subgraph gets a form of known length, and the next fetch is plain JSON'({ send, subgraphs: { files, notes } }) {
    const bytes = randomBytes(MAX_FILE);
    const response = await send(single(bytes, 'mutation($file: Upload!) { store(file: $file) { summary note } }', 'Zoë; 1.png', 'image/png'));
    assert.deepEqual(response.json, { data: { store: { summary: summaryOf(bytes, 'Zoë; 1.png', 'image/png'), note: 'noted' } } });
    const [{ headers, body, operations, map }] = files.requests;
    assert.deepEqual([operations.variables, map], [{ file: null }, { 0: ['variables.file'] }]);
    assert.deepEqual([headers['content-length'], headers['apollo-require-preflight']], [`${body.length}`, 'true']);
    assert.equal(notes.requests[0].headers['content-type'], 'application/json');
  },

  async 'each subgraph gets its own files, in whatever order they came'({ send, subgraphs: { files, notes } }) {
    const response = await send(form(TWO, TWO_MAP, file('b', 'for notes'), file('unnamed', 'dropped'), file('a', 'for files')));
    assert.deepEqual(response.json.data, { count: 1, store: { summary: summaryOf('for files') }, attach: summaryOf('for notes') });
    assert.doesNotMatch(files.requests[0].text, /for notes|dropped/);
    assert.doesNotMatch(notes.requests.at(-1).text, /for files|dropped/);
  },

  async 'one file serves several fetches, of entities and deferred ones too'({ send }) {
    const query = 'mutation($file: Upload!) { store(file: $file) { summary compare(other: $file) } attach(file: $file) }';
    const summary = summaryOf('shared');
    assert.deepEqual((await send(single('shared', query))).json.data, { store: { summary, compare: summary }, attach: summary });
    const deferring = 'mutation($file: Upload!) { store(file: $file) { id ... @defer { compare(other: $file) } } }';
    const { text } = await send(single('shared', deferring), { accept: 'multipart/mixed;deferSpec=20220824' });
    assert.match(text, new RegExp(`"incremental".*"compare":"${summary}"`));
  },

  async 'files lie in lists and objects, also in literal ones, and one may have several paths'({ send }) {
    const map = { x: ['variables.in.photos.3', 'variables.in.photos.0'], y: ['variables.in.photos.2'] };
    const nested = { query: 'mutation($in: Album!) { album(input: $in) }', variables: { in: { title: 'T', photos: [null, null, null, null] } } };
    assert.deepEqual((await send(form(nested, map, file('x', 'x'), file('y', '')))).json.data.album, ['T', summaryOf('x'), null, summaryOf(''), summaryOf('x')]);
    const literal = 'mutation($file: Upload!) { album(input: { title: "L", photos: [null, $file] }) }';
    assert.deepEqual((await send(single('z', literal))).json.data.album, ['L', null, summaryOf('z')]);
  },

  async 'the members of a batch share the files'({ send }) {
    const map = { a: ['0.variables.file', '2.variables.file'], b: ['1.variables.file'] };
    const { json } = await send(form([ONE, ONE, ONE, { query: '{ nope }' }], map, file('a', 'a'), file('b', 'b')));
    assert.deepEqual(json.slice(0, 3), [stored('a'), stored('b'), stored('a')]);
    assert.equal(json[3].errors[0].extensions.code, 'GRAPHQL_VALIDATION_FAILED');
  },

  async 'queries with files are neither shared nor cached'({ send, subgraphs: { files }, behaviours }) {
    files.behave(async (exchange) => {
      await files.waitForRequests(2);
      await behaviours.files({ ...exchange, send: (value) => exchange.send(value, 200, { 'cache-control': 'public, max-age=60' }) });
    });
    const inspect = async (text) => (await send(single(text, 'query($file: Upload!) { inspect(file: $file) }'))).json.data.inspect;
    assert.deepEqual(await Promise.all([inspect('a'), inspect('b')]), [summaryOf('a'), summaryOf('b')]);
    assert.equal(await inspect('c'), summaryOf('c'));
  },

  async 'a form may have no files, a preamble, an epilogue and a quoted boundary'({ send }) {
    const body = join('preamble\r\n', form({ query: '{ hello }' }, {}), 'epilogue');
    assert.deepEqual((await send(body, { 'content-type': `Multipart/Form-Data; charset=utf-8; boundary="${BOUNDARY}"` })).json, { data: { hello: 'hi' } });
  },

  async 'content that nearly holds the boundary is kept, in chunks of any size, and the connection goes on'({ router }) {
    const bytes = `\r\n--${BOUNDARY.slice(0, -1)}\r\n\r\n--\r`;
    const connection = await router.connect();
    const requests = [1, 7, 5000].map((size) => formRequest(chunked(single(bytes), size), { 'transfer-encoding': 'chunked' }));
    connection.write(join(...requests, formRequest(single(bytes)), postRequest({ query: '{ hello }' })));
    for (let i = 0; i < 4; i++) assert.deepEqual((await connection.readResponse()).json, stored(bytes));
    assert.deepEqual((await connection.readResponse()).json.data, { hello: 'hi' });
  },

  async 'a client that asks is invited to send'({ router }) {
    const connection = await router.connect();
    connection.write(formRequest('', { expect: '100-continue', 'content-length': single('x').length }));
    assert.equal((await connection.readHead()).status, 100);
    connection.write(single('x'));
    connection.halfClose();
    assert.deepEqual((await connection.readResponse()).json, stored('x'));
  },

  async 'a part without a file name or a type gets them'({ send }) {
    assert.deepEqual((await send(withHead('content-disposition: form-data; name=f'))).json, stored('x', 'blob', 'application/octet-stream'));
  },
};

const REFUSED = [
  ['no boundary', single('x'), 400, CANNOT, /boundary/, { 'content-type': 'multipart/form-data' }],
  ['a compressed form', single('x'), 415, 'INVALID_CONTENT_ENCODING_HEADER', /Encoding/, { 'content-encoding': 'gzip' }],
  ['no parts', END, 400, CANNOT, /first part/],
  ['the map first', join(field('map', MAP), field('operations', ONE), END), 400, CANNOT, /first part/],
  ['no map', join(field('operations', ONE), END), 200, CANNOT, /second part/],
  ['a file before the map', join(field('operations', ONE), file('f', 'x'), field('map', MAP), END), 200, CANNOT, /second part/],
  ['operations that are not JSON', form('{', MAP), 400, CANNOT, /"operations" at byte 1/],
  ['operations that are too large', form({ ...ONE, padding: 'x'.repeat(20_000) }, MAP), 413, CANNOT, /http_max_request_bytes/],
  ['a map that is not JSON', form(ONE, ''), 200, CANNOT, /"map" at byte 0/],
  ['a map that is too large', form(ONE, { ['f'.repeat(11_000)]: MAP.f }), 200, CANNOT, /larger than 10240/],
  ...[[], { f: 'variables.file' }, { f: [] }, { f: [0] }].map((map) => [`the map ${JSON.stringify(map)}`, form(ONE, map), 200, CANNOT, /list of paths/]),
  ...['query', 'variables', 'variables.', 'variables.file.', 'variables.other', 'variables.file.0', '0.variables.file'].map((path) =>
    [`the path ${path}`, form(ONE, { f: [path] }, file('f', 'x')), 200, CANNOT, /leads to no value/]),
  ['two files for one value', form(ONE, { f: MAP.f, g: MAP.f }), 200, CANNOT, /same value/],
  ['too many files in the map', form(ONE, { a: MAP.f, b: MAP.f, c: MAP.f, d: MAP.f }), 200, TOO_MANY, /has 4 files/],
  ['too many parts', form(ONE, MAP, ...['f', 'g', 'h', 'i'].map((name) => file(name, 'x'))), 200, TOO_MANY, /more than 3/],
  ['a last file that is too large', form(TWO, TWO_MAP, file('a', 'x'), file('b', Buffer.alloc(MAX_FILE + 1))), 200, TOO_LARGE, /"b" is larger than 400000/],
  ['the same, for a client that wants statuses', single(Buffer.alloc(MAX_FILE + 1)), 400, TOO_LARGE, /max_file_size/, { accept: 'application/graphql-response+json' }],
  ['more than the spool could ever hold', form(TWO, TWO_MAP, file('a', Buffer.alloc(MAX_FILE)), file('b', Buffer.alloc(MAX_FILE))), 413, TOO_LARGE, /spool.max_size/],
  ['a missing file', form(TWO, TWO_MAP, file('a', 'x')), 200, 'FILE_UPLOADS_FILE_MISSING', /"b"/],
  ['a file twice', form(ONE, MAP, file('f', 'x'), file('f', 'y')), 400, CANNOT, /two parts/],
  ['no last boundary', join(before(), 'x'), 400, CANNOT, /last boundary/],
  ['a broken chunk', join(chunked(before(), 5000).subarray(0, -5), 'zz\r\n'), 400, CANNOT, /not valid HTTP/, { 'transfer-encoding': 'chunked' }],
  ['a long preamble', join('x'.repeat(30_000), '\r\n', single('x')), 413, CANNOT, /max_overhead_size/],
  ['a long epilogue', join(single('x'), 'x'.repeat(30_000)), 413, CANNOT, /max_overhead_size/],
  ['a long part that the map lacks', form(ONE, MAP, file('f', 'x'), file('g', Buffer.alloc(30_000))), 413, CANNOT, /max_overhead_size/],
  ['a long file name', join(before(STORE, 'x'.repeat(9000)), AFTER), 400, CANNOT, /too large/],
  ['a line feed in a file name', join(before(STORE, 'a\nX: y'), AFTER), 400, CANNOT, /malformed header/],
  ['a part with two names', withHead('Content-Disposition: form-data; name="f"; name="g"'), 400, CANNOT, /one name/],
  ['an encoded part', withHead('Content-Disposition: form-data; name="f"', 'Content-Transfer-Encoding: base64'), 400, CANNOT, /Transfer-Encoding/],
  ['text after a boundary', form(ONE, MAP, fileHead('f').replace('\r\n', 'x\r\n'), '\r\n'), 400, CANNOT, /other text/],
];

test('forms', async (t) => {
  const key = createKey('ES256');
  const graph = await startUploads(t, {
    limits: { max_files: 3, max_file_size: MAX_FILE, max_overhead_size: 20_000 },
    spool: { max_size: 600_000 },
    config: {
      limits: { http_max_request_bytes: 20_000 },
      batching: { enabled: true, mode: 'batch_http_link' },
      authentication: authentication({ url: keySetFile(key) }),
      response_cache: { enabled: true, subgraph: { all: { enabled: true } } },
      traffic_shaping: { all: { deduplicate_query: true } },
      telemetry: { exporters: PROMETHEUS },
    },
  });
  const { router, subgraphs, send, directory, awaitSpoolFiles } = graph;
  const each = (name, check) => t.test(name, async () => {
    graph.reset();
    await check(graph);
    await awaitSpoolFiles(0);
  });
  const assertNothingRan = () => assert.deepEqual([subgraphs.files.requests, subgraphs.notes.requests], [[], []]);

  for (const [name, check] of Object.entries(ACCEPTED)) await each(name, check);

  for (const [name, body, status, code, message, headers] of REFUSED) {
    await each(`refuses ${name}`, async () => {
      const response = await send(body, headers);
      assert.deepEqual(codeOf(response), [status, code]);
      assert.match(response.json.errors[0].message, message);
      assertNothingRan();
    });
  }

  await each('no member of a batch runs if a file is too large', async () => {
    const response = await send(form([{ query: 'mutation { count }' }, ONE], { f: ['1.variables.file'] }, file('f', Buffer.alloc(MAX_FILE + 1))));
    assert.deepEqual(response.json.map(({ errors }) => errors[0].extensions.code), [TOO_LARGE, TOO_LARGE]);
    assertNothingRan();
  });

  await each('a forged form is refused before its body is asked for', async () => {
    const connection = await router.connect();
    connection.write(formRequest('', { 'apollo-require-preflight': null, expect: '100-continue', 'content-length': 500 }));
    assert.deepEqual(codeOf(await connection.readResponse({ interim: true })), [400, 'CSRF_ERROR']);
  });

  await each('a request that would be refused anyway does not wait for its files', async () => {
    const guarded = 'mutation($file: Upload!) { guarded(file: $file) }';
    for (const [headers, query, expected] of [
      [bearer('bad'), STORE, [401, 'AUTH_ERROR']],
      [{}, 'mutation { nope }', [200, 'GRAPHQL_VALIDATION_FAILED']],
      [{}, guarded, [200, 'UNAUTHORIZED_FIELD_OR_TYPE']],
    ]) {
      const response = await (await beginUpload(router, 1000, headers, query)).readResponse();
      assert.deepEqual([...codeOf(response), response.headers.connection], [...expected, 'close']);
    }
    assert.deepEqual((await send(single('x', guarded), bearer(key.sign({ sub: 'a' })))).json.data, { guarded: summaryOf('x') });
  });

  await each('uploads share the quota, have no name on disk, and leave nothing when their client goes', async () => {
    const slow = await beginUpload(router, MAX_FILE);
    slow.write(Buffer.alloc(MAX_FILE));
    const spooled = async () => (await scrape(router)).get('router_upload_spool_bytes');
    await eventually('the spool to fill', async () => (await spooled()) > 200_000);
    await awaitSpoolFiles(1);
    assert.deepEqual(readdirSync(directory), []);
    const refused = await send(single(Buffer.alloc(MAX_FILE)));
    assert.deepEqual([...codeOf(refused), refused.headers['retry-after']], [503, NO_STORAGE, '1']);
    slow.reset();
    await eventually('the spool to empty', async () => (await spooled()) === 0);
    assertNothingRan();
    assert.deepEqual((await send(single(Buffer.alloc(MAX_FILE)))).json, stored(Buffer.alloc(MAX_FILE)));
    const metrics = await scrape(router);
    for (const [size, files] of [['false', 'false'], ['true', 'false'], ['false', 'true']]) {
      const labels = { result: 'failure', file_uploads_limits_max_file_size_exceeded: size, file_uploads_limits_max_files_exceeded: files };
      assert.ok(metrics.get('apollo_router_operations_file_uploads_total', labels) > 0, JSON.stringify(labels));
    }
  });

  await each('a client that stops halfway runs nothing', async () => {
    const connection = await beginUpload(router, 1000);
    connection.halfClose();
    assert.deepEqual(codeOf(await connection.readResponse()), [400, CANNOT]);
    assertNothingRan();
  });

  await each('a directory that cannot be written fails only uploads', async () => {
    rmdirSync(directory);
    assert.deepEqual(codeOf(await send(single('x'))), [503, NO_STORAGE]);
    await router.waitForLog(/An upload cannot be written.*No such file/);
    assertNothingRan();
    assert.deepEqual(await router.data('{ hello }'), { hello: 'hi' });
  });
});

test('an upload is timed by its progress', { concurrency: true }, async (t) => {
  const TIMEOUT_MS = 1000;
  const { router, spoolFiles } = await startUploads(t, {
    config: { server: { http: { body_read_timeout: `${TIMEOUT_MS}ms` } }, traffic_shaping: { router: { timeout: `${TIMEOUT_MS}ms` } } },
  });
  const drip = async (connection, piece, count) => {
    for (let i = 0; i < count; i++) await sleep(TIMEOUT_MS / 20, connection.write(piece));
  };
  await Promise.all([
    t.test('one that goes on outlasts every time-out, and is not kept in memory', async () => {
      const connection = await beginUpload(router, 30_000);
      await drip(connection, 'x'.repeat(1000), 30);
      await eventually('a spool file', () => spoolFiles() > 0);
      connection.write(AFTER);
      assert.deepEqual((await connection.readResponse()).json, stored('x'.repeat(30_000)));
    }),
    t.test('a trickle does not', async () => {
      const connection = await beginUpload(router, 30);
      await drip(connection, 'x', 30);
      connection.write(AFTER);
      assert.deepEqual(codeOf(await connection.readResponse()), [408, 'REQUEST_TIMEOUT']);
    }),
    t.test('nor do operations that stall', async () => {
      const connection = await router.connect();
      connection.write(formRequest(field('operations', ONE), { 'content-length': 5000 }));
      assert.deepEqual(codeOf(await connection.readResponse()), [408, 'REQUEST_TIMEOUT']);
    }),
  ]);
});

test('a subscription takes no files', async (t) => {
  const ticks = { sdl: 'type Query { count: Int } type Subscription { tick: Int }' };
  const { router } = await startGraph(t, { ticks }, { config: { preview_file_uploads: { enabled: true } } });
  const response = await router.exchange(formRequest(form({ query: 'subscription { tick }' }, {}), { accept: 'text/event-stream' }));
  assert.match(response.text, new RegExp(CANNOT));
});

test('rate limits come before the files, and the operations may have a time-out of their own', async (t) => {
  const { router, send } = await startUploads(t, {
    limits: { operation_body_timeout: '300ms' },
    config: { traffic_shaping: { router: { global_rate_limit: { capacity: 1, interval: '1h' } } } },
  });
  assert.deepEqual((await send(single('x'))).json, stored('x'));
  assert.deepEqual(codeOf(await (await beginUpload(router, 1000)).readResponse()), [503, 'REQUEST_RATE_LIMITED']);
  assert.deepEqual(codeOf(await send('', { 'content-length': 5000 })), [504, 'GATEWAY_TIMEOUT']);
});

test('forms are refused unless uploads are on', async (t) => {
  const { router } = await startShop(t, { config: { preview_file_uploads: { enabled: true, protocols: { multipart: { enabled: false } } } } });
  assert.deepEqual(codeOf(await router.exchange(formRequest(single('x')))), [415, 'INVALID_CONTENT_TYPE_HEADER']);
});
