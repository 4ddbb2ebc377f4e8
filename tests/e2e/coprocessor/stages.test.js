// What each stage is sent, and what comes of its reply, over every client protocol.
import assert from 'node:assert/strict';
import test from 'node:test';
import { Socket } from '../inbound/socket.js';
import { eventually, faults, SHOP, startRouter, startShop, startSubgraph } from '../lib/index.js';
import { allParts } from '../lib/parts.js';
import { postRequest } from '../lib/request.js';
import { hangUp, metric, METRICS, replace } from '../process/versions.js';
import { lastCode, subscribe } from '../subscriptions/client.js';
import { post, posted, POSTED, startPosts } from '../subscriptions/graph.js';
import { formRequest, single, startUploads, summaryOf } from '../uploads/forms.js';
import { EVERYTHING, setting, startCoprocessor } from './mock.js';

const ME = '{ me { name } }';
const ADA = { data: { me: { name: 'Ada' } } };
const ECHO = 'query E($t: String, $more: Boolean! = false) { echo(text: $t) me @include(if: $more) { name } }';
const STAGES = ['RouterRequest', 'SupergraphRequest', 'ExecutionRequest', 'SubgraphRequest', 'SubgraphResponse', 'ExecutionResponse', 'SupergraphResponse', 'RouterResponse'];
const FAILED = { errors: [{ message: 'internal server error', extensions: { code: 'INTERNAL_SERVER_ERROR' } }] };
const NO = { errors: [{ message: 'No', extensions: { code: 'NO' } }] };
const codeOf = ({ errors }) => errors?.[0].extensions.code;

test('every stage, with several workers', async (t) => {
  const coprocessor = await startCoprocessor(t);
  const config = {
    telemetry: { exporters: { ...METRICS.telemetry.exporters, tracing: { propagation: { baggage: true } } } },
    coprocessor: { url: coprocessor.url, timeout: '20s', ...EVERYTHING },
    batching: { enabled: true },
    include_subgraph_errors: { all: true },
    headers: { all: { request: [{ insert: { name: 'x-tenant', from_context: 'tenant' } }], response: [{ propagate: { named: 'x-said' } }] } },
  };
  const { router, supergraph, subgraphs: { accounts } } = await startShop(t, { config });
  const stages = () => coprocessor.calls().map(({ stage }) => stage);
  const scenario = (name, run) => t.test(name, async (context) => {
    accounts.reset();
    coprocessor.on();
    await run(context);
  });

  await scenario('is called in order, with what it asks for', async () => {
    const body = ' {"query": "query Mine { me { name } }", "variables": {"v": 1}}\n';
    const traceparent = `00-${'a'.repeat(32)}-${'b'.repeat(16)}-01`;
    const response = await router.post(body, { 'X-Two': ['1', '2'], traceparent, baggage: 'a=1, b c' }, '/graphql?a=1');
    assert.deepEqual([response.status, response.json], [200, ADA]);
    assert.deepEqual(stages(), STAGES);
    const calls = coprocessor.calls();
    const [raw, operation, execution, fetch, answer, , payload, bytes] = calls;
    assert.equal(new Set(calls.map(({ id }) => id)).size, 1);
    assert.deepEqual(calls.map(({ control }) => control), STAGES.map((stage) => (stage.endsWith('Request') ? 'continue' : undefined)));
    assert.deepEqual([raw.body, raw.path, raw.method, raw.headers['x-two'], raw.sdl], [body, '/graphql?a=1', 'POST', ['1', '2'], supergraph]);
    assert.deepEqual(operation.body, JSON.parse(body));
    for (const { context } of calls.slice(1)) assert.deepEqual(context.entries, { 'apollo::supergraph::operation_name': 'Mine', 'apollo::supergraph::operation_kind': 'query' });
    assert.match(JSON.stringify(execution.queryPlan), /accounts/);
    assert.deepEqual([fetch.serviceName, fetch.uri, fetch.body, fetch.subgraphRequestId], ['accounts', accounts.url, JSON.parse(accounts.requests[0].text), answer.subgraphRequestId]);
    assert.deepEqual([answer.statusCode, answer.body, payload.body, payload.hasNext, bytes.body], [200, ADA, ADA, undefined, response.text]);
    assert.deepEqual(bytes.headers['content-type'], [response.headers['content-type']]);
    assert.equal(coprocessor.requests[0].headers.traceparent, traceparent);
    assert.deepEqual(coprocessor.requests.map(({ headers }) => headers.baggage), STAGES.map(() => 'a=1'));
    assert.equal(await metric(router, 'apollo_router_operations_coprocessor_total{coprocessor_stage="RouterRequest",coprocessor_succeeded="true"'), 1);
  });
  await scenario('RouterRequest may make a request of any body, which is checked like any', async () => {
    coprocessor.on({ RouterRequest: ({ body }) => ({ body: JSON.stringify({ query: body }) }) });
    assert.deepEqual((await router.post(ME)).json, ADA);
    assert.equal(codeOf((await router.post('{ nope }')).json), 'GRAPHQL_VALIDATION_FAILED');
    coprocessor.on();
    const { status, json } = await router.post(ME);
    assert.deepEqual([status, codeOf(json), stages()], [400, 'INVALID_GRAPHQL_REQUEST', ['RouterRequest', 'RouterResponse']]);
  });
  await scenario('later stages change variables, but not the query', async () => {
    for (const stage of ['SupergraphRequest', 'ExecutionRequest']) {
      coprocessor.on({ [stage]: () => ({ body: { query: '{ nope }', variables: { t: stage, more: true } } }) });
      assert.deepEqual(await router.data(ECHO, { t: 'mine' }), { echo: stage, ...ADA.data });
      assert.deepEqual(stages(), STAGES);
      coprocessor.on({ [stage]: () => ({ body: { variables: { t: [1] } } }) });
      assert.equal(codeOf(await router.query(ECHO)), 'VALIDATION_INVALID_TYPE_VARIABLE');
    }
  });
  await scenario("SubgraphRequest changes a fetch's headers, body and URL", async (context) => {
    const other = await startSubgraph(context, SHOP.accounts);
    for (let i = 0; i < 3; i++) {
      coprocessor.on({
        RouterRequest: setting({ tenant: 'acme' }),
        SubgraphRequest: ({ headers, body }) => ({ uri: `${other.url}?${i % 2}`, headers: { ...headers, 'X-New': ['1'], 'content-length': ['1'] }, body: { ...body, variables: { t: 'changed' } } }),
      });
      assert.deepEqual(await router.data(ECHO, { t: 'mine' }), { echo: 'changed' });
    }
    assert.deepEqual(other.requests.map(({ target, headers }) => [target, headers['x-tenant'], headers['x-new']]), ['0', '1', '0'].map((query) => [`/graphql?${query}`, 'acme', '1']));
    assert.equal(accounts.requests.length, 0);
  });
  await scenario('response stages change the body, the headers and the status', async () => {
    const rename = (suffix) => (call) => void (call.body.data.me.name += suffix);
    coprocessor.on({
      SubgraphResponse: (call) => void (rename('1')(call), (call.headers['x-said'] = ['s'])),
      ExecutionResponse: rename('2'),
      SupergraphResponse: (call) => void (rename('3')(call), (call.headers['set-cookie'] = ['a=1', 'b=2']), (call.control = { break: 418 })),
      RouterResponse: (call) => void Object.assign(call, { body: call.body.replace('3', '34'), headers: { ...call.headers, 'x-last': [String(call.statusCode)] } }),
    });
    const { status, headers, json } = await router.post({ query: ME });
    assert.deepEqual([status, json.data.me.name, headers['x-said'], headers['set-cookie'], headers['x-last']], [418, 'Ada1234', 's', 'a=1, b=2', '418']);
    const batch = await router.post([{ query: ME }, { query: ME }]);
    assert.deepEqual([batch.status, batch.json[1].data.me.name, batch.headers['set-cookie'], batch.headers['x-last']], [418, 'Ada123', 'a=1, b=2', '418']);
    coprocessor.on({ SupergraphResponse: () => ({ control: { break: 418 } }), RouterResponse: () => ({ control: 'continue' }) });
    assert.equal((await router.post({ query: ME })).status, 200);
    coprocessor.on({ RouterResponse: () => ({ control: { break: 204 } }) });
    const connection = await router.connect();
    for (let i = 0; i < 2; i++) assert.equal((await connection.exchange(postRequest({ query: ME }))).status, 204);
  });
  await scenario('a body that comes back in another order is left as it was', async () => {
    coprocessor.on({ SupergraphResponse: ({ body: { data: { me: { id, name } } } }) => ({ body: { data: { me: { name, id } } } }) });
    assert.equal((await router.post({ query: '{ me { id name } }' })).text, '{"data":{"me":{"id":"1","name":"Ada"}}}');
  });
  await scenario("a subgraph's changed answer must fit the schema", async () => {
    coprocessor.on({ SubgraphResponse: () => ({ body: { data: { me: { name: { a: 1 }, unasked: 1 } } } }) });
    const { data, errors } = await router.query(ME);
    assert.deepEqual([data, errors.length], [{ me: { name: null } }, 1]);
    accounts.behaveOnce(faults.reply('<html>', 502));
    coprocessor.on({ SubgraphResponse: ({ statusCode, body }) => ({ control: 'continue', body: { data: { me: { name: `${statusCode} ${codeOf(body)}` } } } }) });
    assert.deepEqual(await router.data(ME), { me: { name: '502 SUBREQUEST_MALFORMED_RESPONSE' } });
  });
  await scenario('an answer that the router would mend is shown mended', async () => {
    coprocessor.on({ SubgraphResponse: ({ body }) => ({ body: { data: { me: { name: `Saw ${body.data.me.name}` } } } }) });
    accounts.behaveOnce(faults.reply('\ufeff{"data":{"me":{"name":"a\\ud83d"}}}'));
    assert.deepEqual(await router.data(ME), { me: { name: 'Saw a\ufffd' } });
  });
  await scenario('the context is merged by key, and only a response stage deletes', async () => {
    coprocessor.on({ RouterRequest: setting({ a: 1, b: [2] }), SupergraphRequest: setting({ a: 'one' }), SubgraphResponse: setting({ b: [2], c: null }) });
    await router.data(ME);
    const own = (stage) => Object.entries(coprocessor.calls(stage)[0].context.entries).filter(([key]) => key.length === 1).sort();
    assert.deepEqual([own('ExecutionRequest'), own('RouterResponse')], [[['a', 'one'], ['b', [2]]], [['b', [2]], ['c', null]]]);
  });
  await scenario('a break answers, and skips the stages within', async () => {
    for (const [index, stage] of STAGES.slice(0, 3).entries()) {
      coprocessor.on({ [stage]: () => ({ control: { break: 401 }, headers: { 'www-authenticate': ['Key'], connection: ['x'] }, body: index === 0 ? JSON.stringify(NO) : NO }) });
      const { status, json, headers } = await router.post({ query: ME });
      assert.deepEqual([status, json, headers['www-authenticate']], [401, NO, 'Key']);
      assert.deepEqual(stages(), [...STAGES.slice(0, index + 1), ...STAGES.slice(8 - index)]);
    }
    for (const [stage, body, code] of [['RouterRequest', 'Go "away"', 'ERROR'], ['SupergraphRequest', { errors: 1 }, 'EXTERNAL_DESERIALIZATION_ERROR'], ['SubgraphRequest', 'Down', 'ERROR']]) {
      coprocessor.on({ [stage]: () => ({ control: { break: 403 }, body }) });
      assert.equal(codeOf(await router.query(ME)), code);
    }
    for (const stage of ['SupergraphRequest', 'SubgraphRequest']) {
      coprocessor.on({ [stage]: () => ({ control: { break: 200 }, body: { data: { me: { name: 'Kept' } } } }) });
      assert.deepEqual(await router.data(ME), { me: { name: 'Kept' } });
    }
    assert.equal(accounts.requests.length, 0);
  });
  await scenario('a bad reply fails closed at every stage', async () => {
    const replies = [{ version: 2 }, { stage: 'Other' }, { control: { break: 99 } }, { headers: { a: ['1\r\nb: 2'] } }, { headers: { 'a b': ['1'] } }, { context: { entries: [] } }, { body: 7 }];
    for (const stage of STAGES) {
      for (const reply of replies) {
        coprocessor.on({ [stage]: () => reply });
        const { status, json } = await router.post({ query: ME });
        if (stage.startsWith('Subgraph')) assert.deepEqual([status, json.data, codeOf(json)], [200, { me: null }, 'SUBREQUEST_HTTP_ERROR'], JSON.stringify([stage, reply]));
        else assert.deepEqual([status, json], [500, FAILED], JSON.stringify([stage, reply]));
      }
    }
    accounts.reset();
    coprocessor.on({ SubgraphRequest: () => ({ uri: 'not a URL' }) });
    assert.equal(codeOf(await router.query(ME)), 'SUBREQUEST_HTTP_ERROR');
    coprocessor.on({ RouterRequest: () => ({ control: undefined }) });
    assert.deepEqual(await router.query(ME), FAILED);
    for (const fault of [faults.reply('<html>', 502), faults.close, faults.reply('')]) {
      coprocessor.behaveOnce(fault);
      assert.deepEqual(await router.query(ME), FAILED);
    }
    assert.equal(accounts.requests.length, 0);
    await router.waitForLog(/coprocessor failed.*RouterRequest.*version/);
  });
  await scenario('a client may leave during any call', async () => {
    for (const stage of STAGES) {
      coprocessor.on({ [stage]: () => new Promise(() => {}) });
      const connection = await router.connect();
      connection.write(postRequest({ query: ME }));
      await eventually(stage, () => coprocessor.calls(stage).length > 0);
      connection.reset();
      await eventually('its end', async () => (await metric(router, 'http_server_active_requests')) === 0);
    }
  });
  await scenario('each deferred part is a call', async () => {
    const query = '{ me { name ... @defer { reviews { id } } } }';
    coprocessor.on({ SupergraphResponse: (call) => void Object.assign(call.body, { extensions: { next: call.hasNext }, hasNext: false }) });
    const parts = await allParts(router, { query });
    assert.deepEqual(parts.map(({ hasNext, extensions }) => [hasNext, extensions.next]), [[true, true], [false, false]]);
    assert.equal(parts[1].incremental[0].data.reviews.length, 2);
    assert.deepEqual(coprocessor.calls('SupergraphResponse').map(({ statusCode }) => statusCode), [200, undefined]);
    assert.match(coprocessor.calls('RouterResponse')[0].body, /^\r\n--graphql/);
    coprocessor.on({ ExecutionResponse: ({ hasNext }) => (hasNext ? undefined : { version: 2 }) });
    assert.deepEqual((await allParts(router, { query })).map((part) => [part.hasNext, codeOf(part)]), [[true, undefined], [false, 'INTERNAL_ERROR']]);
  });
  await scenario('so is each operation on a WebSocket', async (context) => {
    const socket = await Socket.ready(context, router);
    coprocessor.on({ RouterResponse: ({ body }) => ({ body: body.replace('Ada', 'Eve') }) });
    assert.deepEqual([await socket.data(ME), stages()], [{ me: { name: 'Eve' } }, STAGES]);
    coprocessor.on({ RouterRequest: () => ({ control: { break: 401 }, body: JSON.stringify(NO) }) });
    socket.subscribe('1', ME);
    assert.deepEqual(await socket.next(), { id: '1', type: 'error', payload: NO.errors });
  });
});

test('only what the config asks for is sent, and only when its condition holds', async (t) => {
  const coprocessor = await startCoprocessor(t);
  const stages = {
    router: { request: { condition: { exists: { request_header: 'x-slow' } } }, response: {} },
    supergraph: {
      request: { context: { selective: ['apollo::supergraph::operation_kind'] } },
      response: { body: { errors: true }, context: 'deprecated', condition: { eq: [{ response_errors: '$[*].extensions.code' }, 'NO'] } },
    },
    subgraph: { all: { response: { status_code: true, condition: { all: [{ eq: [{ subgraph_name: true }, 'reviews'] }, { eq: [{ subgraph_on_graphql_error: true }, true] }] } } } },
  };
  const config = { include_subgraph_errors: { all: true }, coprocessor: { url: coprocessor.url, response_validation: false, ...stages } };
  const { router, subgraphs: { reviews } } = await startShop(t, { config: { ...config, coprocessor: { ...config.coprocessor, timeout: '20s' } } });
  const sent = () => coprocessor.calls().map((call) => Object.fromEntries(Object.entries(call).filter(([key]) => !['id', 'version', 'control'].includes(key))));
  const BOTH = 'query A { me { name } reviews { id } }';
  const operation = { stage: 'SupergraphRequest', context: { entries: { 'apollo::supergraph::operation_kind': 'query' } } };
  await router.data(BOTH);
  assert.deepEqual(sent(), [operation]);

  reviews.behave(faults.reply({ data: { reviews: null }, ...NO }));
  coprocessor.on({ SupergraphResponse: () => ({ body: { data: null, errors: [{ message: 'Masked' }] } }) });
  assert.deepEqual(await router.query(BOTH), { data: { ...ADA.data, reviews: null }, errors: [{ message: 'Masked' }] });
  const [, answer, payload] = sent();
  assert.deepEqual([answer, Object.keys(payload.body), payload.context.entries], [{ stage: 'SubgraphResponse', statusCode: 200 }, ['errors'], { operation_name: 'A', operation_kind: 'query' }]);
  coprocessor.on({ SupergraphResponse: () => ({ body: { errors: 'unreadable' } }) });
  assert.equal(codeOf(await router.query(BOTH)), 'NO');

  replace(router.files.config, JSON.stringify({ ...config, coprocessor: { ...config.coprocessor, timeout: '20ms' } }));
  await hangUp(router);
  coprocessor.on({ RouterRequest: () => new Promise(() => {}) });
  assert.deepEqual(await router.query(ME, {}, { 'x-slow': '1' }), FAILED);
  await router.waitForLog(/coprocessor.timeout/);
});

test('an upload keeps its file when its operation is changed at each stage', async (t) => {
  const coprocessor = await startCoprocessor(t);
  const { router } = await startUploads(t, { config: { coprocessor: { url: coprocessor.url, timeout: '20s', ...EVERYTHING } } });
  const extend = ({ stage, body }) => ({ body: { ...body, variables: { ...body.variables, [stage]: 1 } } });
  coprocessor.on({ RouterRequest: ({ body }) => ({ body: ` ${body}` }), SupergraphRequest: extend, ExecutionRequest: extend, SubgraphRequest: extend });
  assert.deepEqual((await router.exchange(formRequest(single('bytes')))).json, { data: { store: { summary: summaryOf('bytes') } } });
  assert.deepEqual(coprocessor.calls().map(({ stage }) => stage), STAGES);
});

test('subscriptions', async (t) => {
  const coprocessor = await startCoprocessor(t);
  const { posts, users, supergraph } = await startPosts(t);
  const stages = structuredClone(EVERYTHING);
  stages.subgraph.all.request.condition = { exists: { supergraph_request_header: 'x-user' } };
  const config = { coprocessor: { url: coprocessor.url, timeout: '20s', ...stages }, subscription: { deduplication: { all: { enabled: true } } } };
  const router = await startRouter(t, { supergraph, config: {} });

  await t.test('one that began without the coprocessor ends', async () => {
    const stream = await subscribe(t, router, POSTED);
    replace(router.files.config, JSON.stringify(config));
    await hangUp(router);
    assert.equal(await lastCode(stream), 'SUBSCRIPTION_CONFIG_RELOAD');
    await posts.waitForSubscriptions(0);
  });
  await t.test('a break at the subgraph keeps one from opening', async () => {
    coprocessor.on({ SubgraphRequest: () => ({ control: { break: 403 }, body: NO }) });
    const stream = await subscribe(t, router, POSTED, { headers: { 'x-user': 'eve' } });
    assert.deepEqual([stream.status, await stream.next(), posts.subscriptionsOpened], [403, NO, 1]);
  });
  await t.test("each event and each of its fetches has its own client's context, also after a reload", async () => {
    coprocessor.on({
      RouterRequest: ({ headers }) => ({ context: { entries: { user: headers['x-user'][0], 'apollo.subscription.custom_connection_params': { token: 't' } } } }),
      SubgraphRequest: ({ serviceName, context }) => ({ headers: { 'x-viewer': [serviceName === 'users' ? context.entries.user : 'router'] } }),
      SupergraphResponse({ body, context: { entries } }) {
        if (body.data?.posted.id === 3) return { version: 2 };
        const count = (entries.count ?? 0) + (body.data ? 1 : 0);
        return { body: { ...body, extensions: { count, kind: entries['apollo::supergraph::operation_kind'] } }, context: { entries: { ...entries, count } } };
      },
    });
    const query = 'subscription { posted { id author { seenBy } } }';
    const stream = await subscribe(t, router, query, { headers: { 'x-user': 'ada' } });
    const socket = await Socket.ready(t, router, { headers: { 'x-user': 'bob' } });
    socket.subscribe('1', query);
    await eventually('both', () => coprocessor.calls('RouterResponse').length >= 2);
    const [upstream] = await posts.waitForSubscriptions(1);
    assert.deepEqual([upstream.headers['x-viewer'], upstream.connectionParams], ['router', { token: 't' }]);
    const event = (id, seenBy) => ({ data: { posted: { id, author: { seenBy } } }, extensions: { count: id, kind: 'subscription' } });
    for (const id of [1, 2]) {
      posts.publish({ posted: post(id) });
      assert.deepEqual([await stream.next(), (await socket.next()).payload], [event(id, 'ada'), event(id, 'bob')]);
      if (id === 1) await hangUp(router);
    }
    assert.equal(users.requests.length, 4);
    posts.publish({ posted: post(3) });
    assert.deepEqual([await lastCode(stream), (await socket.next()).payload[0].extensions.code], ['INTERNAL_ERROR', 'INTERNAL_ERROR']);
    await posts.waitForSubscriptions(0);
  });
  await t.test('events keep their order behind a slow call', async () => {
    coprocessor.on();
    const stream = await subscribe(t, router, POSTED);
    await posts.waitForSubscriptions(1);
    for (const id of [1, 2, 3, 4]) posts.publish({ posted: post(id) });
    posts.subscriptions[0].complete();
    assert.deepEqual(await stream.rest(), [1, 2, 3, 4].map(posted));
  });
});
