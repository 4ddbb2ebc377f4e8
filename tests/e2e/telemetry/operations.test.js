// What the access log and the log of slow operations say of an operation, with several workers.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import http2 from 'node:http2';
import test from 'node:test';
import { authentication, bearer, createKey, keySetFile } from '../auth/tokens.js';
import { Socket } from '../inbound/socket.js';
import { SHOP, compose, faults, postRequest, sleep, startRouter, startSubgraph } from '../lib/index.js';
import { hangUp, replace } from '../process/versions.js';
import { UUID, linesAfter, linesOf, pick } from './lines.js';

const JOIN = '{ me { reviews { body } } }';
const failWith = (...codes) => faults.reply({ data: null, errors: codes.map((code) => ({ message: 's3cret', extensions: { code } })) });
const isSlow = ({ message }) => message === 'An operation was slow';

test('logs of operations', async (suite) => {
  const [accounts, reviews] = [await startSubgraph(suite, SHOP.accounts), await startSubgraph(suite, SHOP.reviews)];
  const supergraph = compose({ accounts, reviews });
  /** Keeps the subgraph's next answers back for at least `ms` from the arrival of a request. */
  async function delay(subgraph, ms, act) {
    const [release, count] = [subgraph.hold(), subgraph.requests.length];
    const acting = act();
    await subgraph.waitForRequests(count + 1);
    await sleep(ms + 2);
    release();
    return acting;
  }

  await suite.test('the access log', async (t) => {
    const config = {
      telemetry: { access_log: true },
      batching: { enabled: true },
      authentication: authentication({ url: keySetFile(createKey('HS256')) }),
      include_subgraph_errors: { subgraphs: { reviews: true } },
      refuse: [{ when: { exists: { request_header: 'x-banned' } }, status: 403, code: 'BANNED', message: 'Not you.' }],
    };
    const router = await startRouter(t, { supergraph, config });
    let asked = 0;
    async function lineOf(act) {
      const id = `id-${++asked}`;
      return (await linesAfter(router, () => act({ 'x-request-id': id }), (line) => line.request_id === id))[0];
    }
    const lineFor = (body, headers) => lineOf((id) => router.post(body, { ...id, ...headers }));

    await t.test('names the client, and makes up an id', async () => {
      const [line] = await linesAfter(router, () => router.data(JOIN, {}, { 'apollographql-client-name': 'ïOS "app"', 'apollographql-client-version': '1.2' }), ({ client_version: version }) => version);
      assert.match(line.request_id, UUID);
      assert.deepEqual([line.client_ip, line.client_version], ['127.0.0.1', '1.2']);
      assert.match(line.client_name, /OS "app"$/);
      assert.equal((await lineFor({ query: JOIN }, { 'graphql-client-name': 'w'.repeat(500) })).client_name, 'w'.repeat(128));
    });
    await t.test('divides the time between subgraphs', async () => {
      const line = await delay(reviews, 20, () => lineFor({ query: JOIN }));
      assert.deepEqual(Object.keys(line.subgraph_us), ['accounts', 'reviews']);
      assert.ok(line.subgraph_us.reviews >= 20000 && line.subgraph_us.accounts + line.subgraph_us.reviews <= line.duration_us, JSON.stringify(line));
    });
    await t.test('says why a request was refused, and what it was called', async () => {
      const cases = [
        [{ query: 'query Typo { nope(a: "s3cret") }' }, {}, 'Typo', 'GRAPHQL_VALIDATION_FAILED'],
        [{ query: 'fragment F on User { a(b: {c: "}"}) }\n# query No\nmutation Cut { me { "s3cret' }, {}, 'Cut', 'GRAPHQL_PARSING_FAILED'],
        [{ query: '{ s3cret }' }, {}, undefined, 'GRAPHQL_VALIDATION_FAILED'],
        [{ query: 'query Vars($t: String) { echo(text: $t) }', variables: { t: ['s3cret'] } }, {}, 'Vars', 'VALIDATION_INVALID_TYPE_VARIABLE'],
        [{ operationName: 'Hashed', extensions: { persistedQuery: { version: 1, sha256Hash: 'a'.repeat(64) } } }, {}, 'Hashed', 'PERSISTED_QUERY_NOT_FOUND'],
        [{ query: `query Banned ${JOIN}` }, { 'x-banned': '1' }, 'Banned', 'BANNED', /^Not you\.$/],
        [{ query: `query A ${JOIN} query B ${JOIN}`, operationName: 'B' }, bearer('s3cret'), 'B', 'AUTH_ERROR', /token/],
        ['{', {}, undefined, 'INVALID_GRAPHQL_REQUEST'],
        [[{ query: 1 }], {}, undefined, 'INVALID_GRAPHQL_REQUEST'],
        [{ query: JOIN }, { accept: 'image/png' }, undefined, 'INVALID_ACCEPT_HEADER'],
        [{ query: `query Picky ${JOIN}` }, { accept: 'image/png' }, 'Picky', 'INVALID_ACCEPT_HEADER'],
        [{ query: `query Typed ${JOIN}` }, { 'content-type': 'text/xml' }, 'Typed', 'INVALID_CONTENT_TYPE_HEADER'],
      ];
      for (const [body, headers, name, code, reason = /^$/] of cases) {
        const line = await lineFor(body, headers);
        assert.deepEqual([line.result, line.operation_name, line.error_codes], ['refused', name, [code]], JSON.stringify(body));
        assert.match(line.reason ?? '', reason);
      }
    });
    await t.test('names a GET that may be forged', async () => {
      const line = await lineOf((id) => router.get(`/graphql?query=${encodeURIComponent('query Forged { echo(text: "s3cret") }')}`, id));
      assert.deepEqual([line.operation_name, line.error_codes], ['Forged', ['CSRF_ERROR']]);
    });
    await t.test('has a request whose body is too large, in either version of HTTP', async () => {
      const headers = { 'content-length': 1e8, 'graphql-client-name': 'bulk' };
      const session = http2.connect(new URL(router.url).origin);
      const overHttp2 = (id) => once(session.request({ ':method': 'POST', ':path': '/graphql', ...headers, ...id }).on('error', () => {}), 'response');
      for (const line of [await lineFor('', headers), await lineOf(overHttp2)]) {
        assert.deepEqual([line.status, line.result, line.client_name, line.client_ip, line.errors, line.error_codes], [413, 'refused', 'bulk', '127.0.0.1', 1, ['INVALID_GRAPHQL_REQUEST']]);
        assert.match(line.reason, /http_max_request_bytes/);
      }
      session.destroy();
    });
    await t.test("has subgraphs' codes, redacted or not, within bounds", async () => {
      const errorsOf = async (query, headers) => pick(await lineFor({ query }, headers), 'errors', 'error_codes');
      accounts.behaveOnce(failWith('FORBIDDEN'));
      assert.deepEqual(await errorsOf('{ me { id } }'), { errors: 1, error_codes: ['FORBIDDEN'] });
      const many = Array.from({ length: 20 }, (_, i) => `C${i}`);
      reviews.behaveOnce(failWith('L'.repeat(65), null, 404, 'É"', ...many));
      assert.deepEqual(await errorsOf('{ reviews { id } }'), { errors: 24, error_codes: ['404', 'É"', ...many.slice(0, 6)] });
      reviews.behaveOnce(faults.reply('<html>'));
      const deferred = await errorsOf('{ me { id ... @defer { reviews { id } } } }', { accept: 'multipart/mixed;deferSpec=20220824' });
      assert.deepEqual(deferred.error_codes, ['SUBREQUEST_MALFORMED_RESPONSE']);
      assert.deepEqual(await errorsOf(JOIN), {});
    });
    await t.test('has operations on a WebSocket', async () => {
      const line = await lineOf(async (headers) => (await Socket.ready(t, router, { headers: { ...headers, 'graphql-client-name': 'live' } })).subscribe('1', 'query Live { nope }'));
      assert.deepEqual([line.client_name, line.operation_name, line.error_codes], ['live', 'Live', ['GRAPHQL_VALIDATION_FAILED']]);
    });
    await t.test("reads the client's name from the header that the config names", async () => {
      replace(router.files.config, JSON.stringify({ telemetry: { access_log: true, apollo: { client_name_header: 'x-app' } } }));
      await hangUp(router);
      assert.equal((await lineFor({ query: JOIN }, { 'x-app': 'mine', 'apollographql-client-name': 'other' })).client_name, 'mine');
    });
    await router.stop();
    assert.doesNotMatch(router.log, /s3cret/);
  });

  await suite.test('slow operations', async (t) => {
    const shaping = { subgraphs: { reviews: { max_connections: 1, retry: { max_attempts: 2, backoff: '20ms' } } } };
    const config = (over, more) => ({ telemetry: { slow_operations: { over } }, batching: { enabled: true }, traffic_shaping: { ...shaping, ...more } });
    const router = await startRouter(t, { supergraph, config: config('1h') });
    const reload = (...args) => (replace(router.files.config, JSON.stringify(config(...args))), hangUp(router));
    const named = (name) => (line) => isSlow(line) && line.operation_name === name;
    const lineOf = async (name, act) => (await linesAfter(router, act, named(name)))[0];
    const pathOf = (line) => line.critical_path.map(({ subgraph }) => subgraph);

    await router.data(`query Quick ${JOIN}`);
    await reload('15ms');
    await t.test('the path has the fetches that were waited for, and the rest is the router', async () => {
      const query = 'query Page { me { name } reviews { author { name } } echo(text: "s3cret") }';
      const line = await lineOf('Page', () => delay(reviews, 20, async () => {
        const count = accounts.requests.length;
        await Promise.all([router.data(query, {}, { 'graphql-client-name': 'web', 'x-request-id': 'r1' }), accounts.waitForRequests(count + 1)]);
      }));
      assert.deepEqual(pick(line, 'level', 'operation_type', 'client_name', 'request_id', 'fetches'), { level: 'WARN', operation_type: 'query', client_name: 'web', request_id: 'r1', fetches: 3 });
      assert.deepEqual(pathOf(line), ['reviews', 'accounts']);
      const [first, second] = line.critical_path;
      assert.ok(first.duration_us >= 20000 && second.start_us >= first.start_us + first.duration_us);
      assert.deepEqual([second.entities, second.status, line.router_us], [2, 200, line.duration_us - first.duration_us - second.duration_us]);
      assert.deepEqual(linesOf(router).filter(named('Quick')), []);
    });
    await t.test('with retries', async () => {
      reviews.behaveOnce(faults.reply('', 503));
      const { critical_path: [, retried] } = await lineOf('Again', () => router.data(`query Again ${JOIN}`));
      assert.ok(retried.retries === 1 && retried.retried_us >= 19000, JSON.stringify(retried));
    });
    await t.test("with queueing, and for each of a batch's members", async () => {
      const batch = [{ query: 'query One { reviews { id } }' }, { query: 'query Two { reviews { body } }' }];
      const [two] = await linesAfter(router, () => delay(reviews, 30, () => router.post(batch)), named('Two'));
      const [one] = linesOf(router).filter(named('One'));
      assert.ok(Math.max(...[one, two].map((line) => line.critical_path[0].queued_us ?? 0)) >= 25000, JSON.stringify([one, two]));
    });
    await t.test('on a WebSocket', async () => {
      const socket = await Socket.ready(t, router);
      assert.deepEqual(pathOf(await lineOf('Live', () => delay(reviews, 20, () => socket.data(`query Live ${JOIN}`)))), ['accounts', 'reviews']);
    });
    await t.test('when the client has given up', async () => {
      accounts.behaveOnce(faults.hang);
      const line = await lineOf('Left', async () => {
        const [socket, count] = [await Socket.ready(t, router), accounts.requests.length];
        socket.subscribe('1', `query Left ${JOIN}`);
        await accounts.waitForRequests(count + 1);
        await sleep(20);
        socket.send({ type: 'complete', id: '1' });
      });
      assert.deepEqual([line.cancelled, line.critical_path[0].error_type], [true, 'cancelled']);
    });
    await t.test('a request that times out is also an error', async () => {
      await reload('15ms', { router: { timeout: '30ms' } });
      accounts.behaveOnce(faults.hang);
      const lines = await linesAfter(router, () => router.post({ query: `query Late ${JOIN}` }), (line) => line.operation_name === 'Late', 2);
      assert.deepEqual(pick(lines[0], 'level', 'message', 'timeout_ms'), { level: 'ERROR', message: 'A request timed out', timeout_ms: 30 });
      assert.equal(lines[1].critical_path[0].error_type, 'timeout');
    });
    await t.test('at most ten lines a second', async () => {
      await reload('0s');
      const connection = await router.connect();
      const start = Date.now();
      for (let i = 0; i < 100; i++) await connection.exchange(postRequest({ query: 'query Flood { __typename }' }));
      await router.stop();
      assert.ok(linesOf(router).filter(named('Flood')).length <= 10 * (Math.ceil((Date.now() - start) / 1000) + 1));
      assert.doesNotMatch(router.log, /s3cret/);
    });
  });
});
