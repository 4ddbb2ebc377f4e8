// Apollo Router's `telemetry.instrumentation.events` and `.spans`, and its formats of the log.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import test from 'node:test';
import { authentication, bearer, createKey, keySetFile } from '../auth/tokens.js';
import { SHOP, compose, faults, runRouter, startRouter, startSubgraph, tempFile } from '../lib/index.js';
import { hangUp, replace } from '../process/versions.js';
import { subscribe } from '../subscriptions/client.js';
import { POSTED, post, posted, startPosts } from '../subscriptions/graph.js';
import { startCollector } from './collector.js';
import { linesAfter, linesOf, pick } from './lines.js';

const JOIN = '{ me { reviews { body } } }';
const ECHO = 'query Echo($t: String) { a: echo(text: $t) b: echo(text: "s3cret") # s3cret\n}';
const MASKED = '***MASKED***';
const FAILURE = { data: null, errors: [{ message: 'No', extensions: { code: 'A' } }, { message: 'Never', extensions: { code: 'B' } }] };
const COPIES = [{ propagate: { named: 'x-api-key', rename: 'x-key' } }, { insert: { name: 'x-session', from_cookie: 'sid', prefix: 'Token ' } }];

const when = (name) => ({ eq: [{ request_header: 'x-test' }, name] });
const event = (name, on, attributes, condition = when(name)) => ({ [name]: { message: `It is ${name}`, level: 'info', on, attributes, condition } });
const attributesOf = ({ timestamp, level, message, kind, trace_id: traceId, ...attributes }) => attributes;
const traceparent = (id) => ({ traceparent: `00-${id}-${'1'.repeat(16)}-01` });

test('instrumentation', async (suite) => {
  const [accounts, reviews] = [await startSubgraph(suite, SHOP.accounts), await startSubgraph(suite, SHOP.reviews)];
  const supergraph = compose({ accounts, reviews });

  await suite.test('events', async (t) => {
    const key = createKey('HS256');
    const standard = { request: { level: 'info', condition: when('standard') }, response: { level: 'warn', condition: when('standard') }, error: 'error' };
    const events = {
      router: {
        ...standard,
        ...event('http', 'response', {
          'http.request.method': true, 'http.response.status_code': { alias: 'status' }, 'http.response.body.size': true, 'http.request.body.size': false,
          'url.path': true, 'url.scheme': true, 'network.protocol.version': true, 'network.type': true, 'server.address': true, 'server.port': true,
          'client.name': true, 'error.type': true, 'dd.trace_id': true,
          reason: { response_status: 'reason' }, type: { response_header: 'content-type' }, name: { operation_name: 'string' },
          failed: { on_graphql_error: true }, codes: { response_errors_field: '$.extensions.code' }, count: { response_errors_count: '$[*]' },
          word: 'plain', number: { static: 7 }, home: { env: 'REGION' }, missing: { request_header: 'x-none', default: 'none' },
          unmet: { static: 'x', condition: { gt: [{ response_status: 'code' }, 299] } },
        }),
        ...event('filters', 'response', {
          equal: { response_errors: "$[?(@.extensions.code == 'B')].message" }, other: { response_errors: '$[?@.message!="No"].extensions.code' },
          having: { response_errors_count: '$[?(@.extensions.code)]' }, lacking: { response_errors_count: '$[?(@.nope)]' },
          number: { response_errors: '$[?(@.extensions.n == 1.0)].message' }, flag: { response_errors: '$[?(@.extensions.n == true)].message' },
        }),
        ...event('times', 'response', { overhead: { router_overhead: true }, duration: { request_duration: 'nanoseconds' }, active: { active_subgraph_requests: 'count' } }),
        ...event('secrets', 'request', {
          hidden: { request_header: 'authorization' }, shown: { request_header: 'x-api-key', redact: 'allow' },
          own: { request_header: 'x-own' }, forced: { request_header: 'x-test', redact: 'mask' }, early: { response_status: 'code' },
        }),
        ...event('late', 'response', { claims: { response_context: 'apollo::authentication::jwt_claims' }, name: { operation_name: 'string' } }),
        quiet: { message: 'Quiet', level: 'debug', on: 'request' },
      },
      supergraph: {
        ...standard,
        ...event('operation', 'response', {
          'graphql.operation.name': true, 'graphql.operation.type': true, hash: { operation_name: 'hash' }, t: { query_variable: 't' },
          aliases: { query: 'aliases' }, depth: { query: 'depth' }, a: { response_data: '$.a' }, bag: { baggage: 'tenant' },
        }),
        ...event('parts', 'event_response', { first: { is_primary_response: true }, failed: { on_graphql_error: true } }),
      },
      subgraph: {
        ...standard,
        ...event('fetch', 'response', {
          'subgraph.name': true, 'subgraph.graphql.operation.type': true, 'http.request.resend_count': true, status: { subgraph_response_status: 'code' },
          sent: { subgraph_request_body_size: true }, query: { subgraph_query: 'string' }, t: { subgraph_query_variable: 't' },
          code: { subgraph_response_errors: '$[1].extensions.code' }, failed: { subgraph_on_graphql_error: true }, name: { supergraph_operation_name: 'string' },
        }),
      },
    };
    const config = {
      telemetry: { instrumentation: { events } },
      authentication: authentication({ url: keySetFile(key) }),
      batching: { enabled: true },
      include_subgraph_errors: { all: true },
      headers: { all: { request: { operations: [{ propagate: { matching: 'authorization|x-own' } }, ...COPIES], masking: { sensitive_headers: ['x-own'] } } } },
      traffic_shaping: { all: { retry: { max_attempts: 2, backoff: '1ms' } } },
    };
    const router = await startRouter(t, { supergraph, config, env: { REGION: 'north' } });
    const token = bearer(key.sign({ sub: 'ada' }));
    async function raised(name, body, headers, count) {
      const lines = await linesAfter(router, () => router.post(body, { 'x-test': name, ...headers }), ({ kind }) => kind === name, count);
      assert.deepEqual(pick(lines[0], 'level', 'message'), { level: 'INFO', message: `It is ${name}` });
      return lines.map(attributesOf);
    }

    await t.test('the standard ones show no token, variable or literal', async () => {
      const headers = { ...token, 'X-Own': 's3cret', Cookie: 'sid=s3cret-id; a=b', 'x-api-key': 's3cret-key', 'x-test': 'standard' };
      accounts.behaveOnce(faults.edit(({ data }) => ({ data: Object.fromEntries(Object.keys(data).map((key) => [key, 'x'])) }), 200, { 'content-type': 'application/json', 'set-cookie': 's3cret' }));
      const lines = await linesAfter(router, () => router.post({ query: ECHO, variables: { t: 's3cret' } }, headers, '/graphql?s3cret'), ({ kind }) => kind, 6);
      assert.deepEqual(lines.map(({ kind, level }) => `${level} ${kind}`), ['INFO router.request', 'INFO supergraph.request', 'INFO subgraph.request', 'WARN subgraph.response', 'WARN supergraph.response', 'WARN router.response']);
      assert.deepEqual(pick(JSON.parse(lines[0]['http.request.headers']), 'authorization', 'x-own', 'cookie', 'x-test'), { authorization: MASKED, 'x-own': MASKED, cookie: MASKED, 'x-test': 'standard' });
      assert.deepEqual(JSON.parse(lines[1]['http.request.body']), { query: 'query Echo($t: String) { a: echo(text: $t) b: echo(text: "") }', variables: { t: MASKED } });
      assert.deepEqual([lines[2]['subgraph.name'], JSON.parse(lines[2]['http.request.headers']).authorization], ['accounts', MASKED]);
      assert.deepEqual(pick(JSON.parse(lines[2]['http.request.headers']), 'x-key', 'x-session'), { 'x-key': MASKED, 'x-session': MASKED });
      assert.match(JSON.parse(lines[2]['http.request.body']).query, /echo/);
      for (const line of lines.slice(3)) assert.deepEqual([line['http.response.status'], Object.values(JSON.parse(line['http.response.body']).data)], [200, ['x', 'x']]);
      assert.equal(new Set(lines.map((line) => line.trace_id.length === 32 && line.trace_id)).size, 1);
      assert.ok(!router.log.includes('s3cret') && !router.log.includes(token.authorization.slice(-20)));
    });
    await t.test('an error is a failure, and not a GraphQL error', async () => {
      accounts.behaveOnce(faults.reply(FAILURE), faults.reply('<html>'));
      const lines = await linesAfter(router, async () => [await router.post({ query: JOIN }), await router.post({ query: JOIN })], ({ level }) => level === 'ERROR');
      assert.deepEqual(lines.map((line) => pick(line, 'kind', 'subgraph.name', 'error')), [{ kind: 'subgraph.error', 'subgraph.name': 'accounts', error: 'the answer is not a GraphQL response' }]);
    });
    await t.test("the router's selectors", async () => {
      accounts.behaveOnce(faults.reply(FAILURE));
      const headers = { host: 'shop.test:8443', 'apollographql-client-name': 'web', ...traceparent(`${'0'.repeat(30)}ff`) };
      const [{ 'http.response.body.size': size, type, ...rest }] = await raised('http', { query: `query Mine ${JOIN}` }, headers);
      assert.ok(size > 50 && type.includes('json'));
      assert.deepEqual(rest, {
        'http.request.method': 'POST', status: 200, 'url.path': '/graphql', 'url.scheme': 'http', 'network.protocol.version': '1.1', 'network.type': 'ipv4',
        'server.address': 'shop.test', 'server.port': 8443, 'client.name': 'web', 'dd.trace_id': '255', reason: 'OK', name: 'Mine',
        failed: true, codes: '["A","B"]', count: 2, word: 'plain', number: 7, home: 'north', missing: 'none',
      });
      const [refused] = await raised('http', '{');
      assert.deepEqual(pick(refused, 'status', 'error.type', 'codes', 'unmet'), { status: 400, 'error.type': 'Bad Request', codes: '["INVALID_GRAPHQL_REQUEST"]', unmet: 'x' });
      const [{ overhead, duration, active }] = await raised('times', { query: JOIN });
      assert.ok(overhead > 0 && overhead * 1e9 < duration && active === 0);
    });
    await t.test('a path may have a filter', async () => {
      const errors = [['No', 'A', '1'], ['Never', 'B', true], ['Not now', undefined, 1]].map(([message, code, n]) => ({ message, extensions: { code, n } }));
      accounts.behaveOnce(faults.reply({ data: null, errors }));
      assert.deepEqual(await raised('filters', { query: JOIN }), [{ equal: 'Never', other: 'B', having: 2, lacking: 0, number: 'Not now', flag: 'Never' }]);
    });
    await t.test('headers are masked, unless the selector says otherwise', async () => {
      assert.deepEqual(await raised('secrets', { query: JOIN }, { ...token, 'x-api-key': 'k', 'x-own': 'o' }), [{ hidden: MASKED, shown: 'k', own: MASKED, forced: MASKED }]);
    });
    await t.test("the supergraph's, also for each part", async () => {
      assert.deepEqual(await raised('operation', { query: ECHO, variables: { t: 'hi' } }, { baggage: 'a=b,tenant=Zo%C3%AB' }), [{
        'graphql.operation.name': 'Echo', 'graphql.operation.type': 'query', hash: createHash('sha256').update('Echo').digest('hex'), t: 'hi', aliases: 2, depth: 1, a: 'hi', bag: 'Zoë',
      }]);
      reviews.behaveOnce(faults.reply(FAILURE));
      const parts = await raised('parts', { query: '{ me { id ... @defer { reviews { id } } } }' }, { accept: 'multipart/mixed;deferSpec=20220824' }, 2);
      assert.deepEqual(parts, [{ first: true, failed: false }, { first: false, failed: true }]);
    });
    await t.test("a subgraph's", async () => {
      accounts.behaveOnce(faults.reply('', 503), faults.reply(FAILURE));
      const [attributes] = await raised('fetch', { query: ECHO, variables: { t: 'hi' } });
      const { body } = accounts.requests.at(-1);
      assert.deepEqual(attributes, {
        'subgraph.name': 'accounts', 'subgraph.graphql.operation.type': 'query', 'http.request.resend_count': 1, status: 200,
        sent: body.length, query: JSON.parse(body).query, t: 'hi', code: 'B', failed: true, name: 'Echo',
      });
    });
    await t.test('a response that outlives its requests and its config', async () => {
      const [release, count] = [accounts.hold(), accounts.requests.length];
      const raising = raised('late', [{ query: `query Member ${JOIN}` }], token);
      await accounts.waitForRequests(count + 1);
      replace(router.files.config, '{}');
      await hangUp(router);
      release();
      const [{ claims, name }] = await raising;
      assert.deepEqual([JSON.parse(claims).sub, name], ['ada', 'Member']);
      assert.doesNotMatch(router.log, /Quiet/);
    });
  });

  await suite.test("a subscription's events, across a reload", async (t) => {
    const { posts, supergraph: graph } = await startPosts(t);
    const config = (name) => ({ telemetry: { instrumentation: { spans: { router: { attributes: { tenant: { request_header: 'x-tenant' } } } }, events: {
      supergraph: event(name, 'event_response', { id: { response_data: '$.posted.id' }, topic: { query_variable: 'topic' } }, { eq: [{ operation_kind: 'string' }, 'subscription'] }),
      router: event('opened', 'response', { 'http.response.status_code': true }, true),
    } } } });
    const router = await startRouter(t, { supergraph: graph, config: config('before') });
    const stream = await subscribe(t, router, POSTED, { variables: { topic: 'news' }, headers: { 'x-tenant': 'acme' } });
    await posts.waitForSubscriptions(1);
    async function publish(id) {
      posts.publish({ posted: post(id) });
      assert.deepEqual(await stream.next(), posted(id));
    }
    await publish(1);
    replace(router.files.config, JSON.stringify(config('after')));
    await hangUp(router);
    await publish(2);
    await router.stop();
    assert.deepEqual(linesOf(router).filter(({ kind }) => kind).map((line) => [line.kind, line.id]), [['opened', undefined], ['before', 1], ['after', 2], ['after', undefined]], 'the last is the error of the shutdown');
    const { topic, spans: [{ tenant }] } = linesOf(router).find(({ id }) => id === 2);
    assert.deepEqual([topic, tenant], ['news', 'acme']);
  });

  await suite.test('spans, and JSON with options', async (t) => {
    const collector = await startCollector(t);
    const failed = { eq: [{ on_graphql_error: true }, true] };
    const spans = {
      router: { attributes: {
        'url.path': false, 'http.response.status_code': { alias: 'status' }, tenant: { request_header: 'x-tenant' }, token: { request_header: 'authorization' },
        'otel.name': { static: 'graphql_router', condition: failed }, 'otel.status_code': { static: 'ok', condition: { exists: { request_header: 'x-fine' } } },
        'otel.status_description': { response_errors: '$[0].message' },
      } },
      supergraph: { attributes: { 'graphql.operation.name': true, 'otel.status_code': { static: 'ERROR', condition: failed } } },
      subgraph: { attributes: { 'otel.name': { subgraph_name: true }, tenant: 'inner' } },
    };
    const json = { display_trace_id: 'uuid', display_current_span: true, display_thread_name: true, display_timestamp: false, span_attributes: ['tenant'], expand_json_string_values: true };
    const logging = { common: { service_name: 'gateway', resource: { 'a"b': 'c' } }, stdout: { format: { json } } };
    const events = { subgraph: event('fetched', 'response', { errors: { subgraph_response_errors: '$' } }) };
    const telemetry = { access_log: true, instrumentation: { spans, events }, exporters: { logging, tracing: { otlp: collector.otlp() } } };
    const router = await startRouter(t, { supergraph, config: { telemetry, include_subgraph_errors: { all: true } } });
    async function traceOf(id, headers) {
      await router.post({ query: 'query Me { me { id } }' }, { ...traceparent(id), ...headers }, '/graphql?s3cret');
      return Object.fromEntries((await collector.waitForTrace(id)).map((span) => [span.name, span]));
    }

    await t.test('attributes are added, renamed and dropped', async () => {
      const trace = await traceOf('1'.repeat(32), { 'x-tenant': 'acme', 'x-fine': '1', authorization: 's3cret' });
      const { attributes, status } = trace['query Me'];
      assert.deepEqual(pick(attributes, 'url.path', 'url.query', 'url.scheme', 'http.route', 'http.response.status_code', 'status', 'tenant', 'token', 'otel.status_code'),
        { 'url.scheme': 'http', 'http.route': '/graphql', status: 200, tenant: 'acme', token: MASKED });
      assert.deepEqual([status.code, trace.supergraph.attributes, trace.supergraph.status?.code ?? 0], [1, { 'graphql.operation.name': 'Me' }, 0]);
      assert.deepEqual(pick(trace.accounts.attributes, 'subgraph.name', 'tenant'), { 'subgraph.name': 'accounts', tenant: 'inner' });
    });
    await t.test('conditions choose names and statuses, and an event is on its span and in the log', async () => {
      accounts.behaveOnce(faults.reply(FAILURE));
      let trace;
      const wanted = ({ trace_id: id }) => id === '22222222-2222-2222-2222-222222222222';
      const [line, access] = await linesAfter(router, async () => (trace = await traceOf('2'.repeat(32), { 'x-test': 'fetched', 'x-tenant': 'acme' })), wanted, 2);
      assert.deepEqual([trace.graphql_router.status, trace.supergraph.status.code], [{ code: 2, message: 'No' }, 2]);
      assert.deepEqual(trace.accounts.events.map(({ name, attributes }) => [name, attributes.kind]), [['It is fetched', 'fetched']]);

      assert.deepEqual([line.errors, line.tenant, line.span_id, line.span.name], [FAILURE.errors, 'inner', trace.accounts.spanId, 'subgraph']);
      assert.deepEqual(line.spans.map(({ name, tenant }) => [name, tenant]), [['router', 'acme'], ['supergraph', undefined], ['subgraph', 'inner']]);
      assert.deepEqual([access.message, access.tenant, access.span_id], ['Request', 'acme', trace.graphql_router.spanId]);
    });
    await t.test('every line has the resource', () => {
      for (const line of linesOf(router)) {
        assert.deepEqual([line.timestamp, line.target, line.resource['service.name'], line.resource['a"b']], [undefined, 'router', 'gateway', 'c']);
        assert.match(line.thread_name, /./);
      }
    });
    await t.test('a new format waits for a restart', async () => {
      replace(router.files.config, JSON.stringify({ telemetry: { exporters: { ...telemetry.exporters, logging: { stdout: { format: 'text' } } } } }));
      await linesAfter(router, () => router.child.signal('SIGHUP'), ({ message }) => /logging has changed/.test(message));
    });
  });

  await suite.test('text with options, and a limit on lines', async (t) => {
    const text = { ansi_escape_codes: true, display_timestamp: false, display_service_name: true };
    const logging = { stdout: { format: { text }, rate_limit: { enabled: true, capacity: 2, interval: '1h' } } };
    const events = { router: { ...event('a', 'request', { who: 'Ada L' }, true), ...event('b', 'request', {}, true) } };
    const config = { telemetry: { access_log: true, instrumentation: { events }, exporters: { logging } } };
    const router = await startRouter(t, { supergraph, config, env: { OTEL_SERVICE_NAME: 'edge' } });
    for (let i = 0; i < 4; i++) await router.data('{ __typename }');
    await router.stop();
    const lines = (word) => router.log.split('\n').filter((line) => line.includes(word));
    assert.deepEqual(lines('It is a'), Array(2).fill('\x1b[32mINFO\x1b[0m  It is a kind=a who="Ada L" service.name=edge'));
    assert.deepEqual([lines('It is b').length, lines(' Request ').length], [2, 4]);
  });

  await suite.test('what is left out warns by name, and so does what is wrong', async () => {
    const validate = (telemetry) => runRouter(['config', 'validate', tempFile('router.yaml', JSON.stringify({ telemetry }, null, 1))]);
    const attributes = { 'network.local.port': true, a: { studio_operation_id: true }, b: { response_errors: '$[?(@.a > 1)]' }, c: { subgraph_name: true }, d: { context_id: false } };
    const { status, stdout, stderr } = await validate({
      instrumentation: { spans: { mode: 'deprecated', router: { attributes }, http_client: { attributes } }, events: { connector: { request: 'info' } } },
      exporters: { logging: { stdout: { format: { json: { display_filename: true, display_line_number: false } } } } },
    });
    assert.equal(status, 0, stderr);
    const warnings = `${stdout}${stderr}`.split('\n').filter((line) => line.includes('telemetry.'));
    const named = ['mode: deprecated', 'network.local.port', 'studio_operation_id', 'filters', 'subgraph_name', 'http_client', 'connector', 'display_filename'];
    assert.deepEqual(warnings.map((line) => named.find((name) => line.includes(name))), named);

    const router = { a: { on: 'request', level: 'info' }, b: { message: 'M', on: 'never', level: 'info' }, request: 'loud', ...event('c', 'request', { 'q"': 'x' }), ...event('d', 'request', { e: { trace_id: 'roman' } }) };
    const faulty = await validate({ instrumentation: { events: { router } } });
    assert.equal(faulty.status, 0);
    for (const cause of [/router\.a needs "message"/, /on must be one of request\|/, /must be one of off\|/, /cannot name an attribute/, /must be hexadecimal or/]) assert.match(faulty.stderr, cause);
  });
});
