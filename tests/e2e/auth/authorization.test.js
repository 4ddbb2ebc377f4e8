import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import test from 'node:test';
import { as, officeConfig, startOffice } from './office.js';
import { compose, faults, runRouter, startRouter, startSubgraph, tempFile } from '../lib/index.js';
import { byHash, withHash } from '../lib/persisted.js';
import { countInLog, hangUp, metric, replace } from '../process/versions.js';
import { lastCode, subscribe } from '../subscriptions/client.js';
import { post, startPosts } from '../subscriptions/graph.js';

const denial = (path) => ({
  message: 'Unauthorized field or type',
  path: path.split('.').map((step) => (/^\d/.test(step) ? Number(step) : step)),
  extensions: { code: 'UNAUTHORIZED_FIELD_OR_TYPE' },
});
const denials = (paths) => paths.split(' ').map(denial);
const both = (user) => ({ users: [user, user] });

test('authorization directives', async (t) => {
  const { router, people, desks } = await startOffice(t);
  const composed = readFileSync(router.files.supergraph, 'utf8');
  const sent = () => [...people.requests, ...desks.requests].map(({ query }) => query).join('\n');
  async function check(query, claims, data, paths) {
    for (const subgraph of [people, desks]) subgraph.reset();
    const response = await router.post({ query }, claims && as(claims));
    assert.deepEqual([response.status, response.json], [200, { data, ...(paths && { errors: denials(paths) }) }]);
    return response;
  }
  function configure(directives, { supergraph, ...more } = {}) {
    replace(router.files.config, JSON.stringify(officeConfig(directives, more)));
    if (supergraph) replace(router.files.supergraph, supergraph);
    return hangUp(router);
  }

  await t.test('a denied field is null, and is not fetched', async () => {
    await check('{ open x: me { name } }', null, { open: 'open', x: null }, 'x');
    assert.equal(people.requests.length, 1);
    assert.doesNotMatch(sent(), /me|name/);
    await check('{ open x: me { name } }', {}, { open: 'open', x: { name: 'secret me' } });
    await check('{ me { name } }', null, { me: null }, 'me');
    assert.equal(sent(), '');
    await check('{ users { ...F } } fragment F on User { name: phone }', null, both({ name: null }), 'users.0.name users.1.name');
    assert.equal(desks.requests.length, 0);
    await check('{ open me @skip(if: true) { name } }', null, { open: 'open' });
    assert.equal(await metric(router, 'router_denied_operations_total'), 3);
    assert.equal(await metric(router, 'apollo_router_operations_authorization_total{authorization_filtered="true",authorization_needs_authenticated="true",authorization_needs_requires_scopes="false"'), 3);
    await router.waitForLog(/caller may not see.*"first_path":"\[\\"x\\"\]"/);
  });

  await t.test('its null propagates', async () => {
    await check('{ users { name id } }', null, both(null), 'users.0.id users.1.id');
    await check('{ open strict }', null, null, 'strict');
  });

  await t.test('scopes and policies, with one cached operation for all callers', async () => {
    const cases = {
      email: ['secret mail', [{ scope: 'hr mail' }, { scope: ' x  admin' }, { scope: ['mail', 'hr'] }],
        [null, {}, { scope: 'mail' }, { scope: 'Admin admins' }, { scope: 'mail,hr' }, { scope: ['mail hr'] }, { scope: { admin: true } }, { scp: 'admin' }]],
      salary: ['secret pay', [{ roles: 'finance' }, { roles: ['x', 'admin'] }],
        [null, { roles: 'not admin' }, { roles: [['admin']] }, { roles: [] }, { scope: 'payroll' }]],
      grade: ['secret_high', [{ scope: 'hr' }], [null, { scope: 'admin' }]],
      token: ['secret token', [{}], [null]],
      unreachable: [undefined, [], [{ scope: 'undefined admin', roles: ['undefined', 'admin'] }]],
    };
    for (const [field, [value, allowed, denied]] of Object.entries(cases)) {
      for (const claims of [...allowed, ...denied, ...allowed]) {
        if (allowed.includes(claims)) await check(`{ users { f: ${field} } }`, claims, both({ f: value }));
        else await check(`{ users { f: ${field} } }`, claims, both({ f: null }), 'users.0.f users.1.f');
      }
    }
    assert.match(router.log, /Nobody has the policy \\"undefined\\"/);
  });

  await t.test("a type's rules guard the fields that return it, and its own", async () => {
    await check('{ safe { __typename } }', {}, { safe: null }, 'safe');
    await check('{ safe { content } }', { scope: 'admin' }, { safe: { content: 'secret gold' } });
    await check('{ search { ... on Memo { x: title } ... on Safe { x: content } } }', {}, { search: [{ x: 'lunch' }, { x: null }] }, 'search.1.x');
    assert.doesNotMatch(sent(), /content/);
  });

  await t.test('an interface reveals nothing of an implementation, and does not close its siblings', async () => {
    await check('{ documents { title } }', null, { documents: [{ title: null }, { title: null }] }, 'documents.0.title documents.1.title');
    await check('{ documents { ... on Memo { title } ... on Contract { title } } }', null, { documents: [{ title: 'lunch' }, { title: null }] }, 'documents.1.title');
    await check('{ documents { ... on Memo { shelf } } }', {}, { documents: [{ shelf: null }, {}] }, 'documents.0.shelf');
    assert.equal(desks.requests.length, 0);
    await check('{ documents { ... on Memo { shelf } } }', { scope: 'archive' }, { documents: [{ shelf: 'secret shelf' }, {}] });
  });

  await t.test('a protected key is used, but is in neither the data nor an error', async () => {
    await check('{ users { id: desk } }', null, { users: [{ id: 'desk of Ada' }, { id: 'desk of Bob' }] });
    people.behaveOnce(faults.reply({ data: { users: [null] }, errors: [{ message: 'secret-Ada', path: ['users', 0, 'id'], extensions: { id: 'secret-Ada' } }] }));
    assert.deepEqual(await router.query('{ users { desk } }'), { data: { users: [null] }, errors: [{ message: 'Subgraph errors redacted', path: ['users', 0] }] });
    people.behaveOnce(faults.reply({ data: { users: [{ name: 'Ada', email: 'secret mail' }] } }));
    assert.deepEqual((await router.query('{ users { name email } }')).data, { users: [{ name: 'Ada', email: null }] });
  });

  await t.test('a denied mutation or subscription is never sent', async () => {
    const mutation = 'mutation { a: note(text: "a") fire b: note(text: "b") }';
    await check(mutation, { org: { level: 8 } }, { a: 'a', fire: null, b: 'b' }, 'fire');
    assert.doesNotMatch(sent(), /fire/);
    await check(mutation, { org: { level: 9 } }, { a: 'a', fire: 'secret fired', b: 'b' });
    await check('mutation { close note(text: "b") }', null, null, 'close');
    assert.equal(sent(), '');
    await check('mutation { a: note(text: "a") close b: note(text: "b") }', null, null, 'close');
    assert.deepEqual(sent().match(/note|close/g), ['note']);

    people.reset();
    const { text } = await router.post({ query: 'subscription { gossip }' }, { accept: 'text/event-stream' });
    assert.ok(text.includes(JSON.stringify({ data: null, errors: denials('gossip') })), text);
    assert.equal(sent(), '');
  });

  await t.test('a deferred fragment is guarded too', async () => {
    const request = { query: '{ users { name ... @defer { desk phone } } }' };
    const accept = 'multipart/mixed;deferSpec=20220824';
    assert.match((await router.post(request, { accept, ...as({}) })).text, /"hasNext":true[^]*secret phone/);
    const { text } = await router.post(request, { accept });
    assert.match(text, /"hasNext":true[^]*"desk":"desk of Ada","phone":null/);
    assert.ok(text.includes(JSON.stringify(denial('users.1.phone'))) && !text.includes('secret'), text);
  });

  await t.test('so is an operation that another caller has persisted, and one in a batch', async () => {
    const query = '{ me { name } }';
    const hidden = { data: { me: null }, errors: denials('me') };
    assert.equal((await router.post(withHash(query), as({}))).json.data.me.name, 'secret me');
    assert.deepEqual((await router.post(byHash(query))).json, hidden);
    assert.deepEqual((await router.post([{ query }, { query: '{ open }' }])).json, [hidden, { data: { open: 'open' } }]);
  });

  await t.test('introspection shows the fields, but not the directives', async () => {
    const data = await router.data('{ __type(name: "Safe") { fields { name } } __schema { directives { name } types { name } } }');
    assert.deepEqual(data.__type, { fields: [{ name: 'content' }] });
    assert.doesNotMatch(JSON.stringify(data), /signedIn|scope|policy/i);
  });

  await t.test('validation errors can be redacted', async () => {
    assert.deepEqual(await router.query('{ users { emial } safe }'), { errors: [{ message: 'invalid query', extensions: { code: 'UNKNOWN_ERROR' } }] });
    assert.equal((await router.query('{')).errors[0].extensions.code, 'GRAPHQL_PARSING_FAILED');
  });

  await t.test('shared caches may not keep what depends on the caller', async () => {
    assert.equal((await check('{ open }', {}, { open: 'open' })).headers['cache-control'], 'public, max-age=9, s-maxage=99');
    assert.equal((await check('{ strict }', {}, { strict: 'secret' })).headers['cache-control'], 'private, max-age=9');
    await configure({}, { authorization: { require_authentication: true } });
    assert.equal((await check('{ open }', {}, { open: 'open' })).headers['cache-control'], 'private, max-age=9');
  });

  await t.test('router plan shows the plan of a caller who may see everything', async () => {
    const { status, stdout } = await runRouter(['plan', '-s', router.files.supergraph, tempFile('q.graphql', '{ me { phone } }')]);
    assert.deepEqual([status, /phone/.test(stdout)], [0, true]);
  });

  const QUERY = '{ me { phone } users { email } documents { title } open }';
  const PATHS = 'me users.@.email documents.@.title';
  const FILTERED = { me: null, ...both({ email: null }), documents: [{ title: null }, { title: null }], open: 'open' };

  await t.test('reject_unauthorized runs nothing', async () => {
    await configure({ reject_unauthorized: true });
    await check(QUERY, null, null, PATHS);
    assert.equal(sent(), '');
    const denied = await router.get(`/graphql?query=${encodeURIComponent(QUERY)}`, { 'apollo-require-preflight': '1' });
    assert.deepEqual([denied.json.data, denied.headers['cache-control']], [null, 'private']);
    await check('mutation { note(text: "a") fire }', {}, null, 'fire');
    assert.equal(sent(), '');
    await check('{ users { desk } me @include(if: false) { name } }', null, { users: [{ desk: 'desk of Ada' }, { desk: 'desk of Bob' }] });
  });

  await t.test('dry_run serves everything, and says what it would deny', async () => {
    await configure({ dry_run: true, reject_unauthorized: true });
    await check('{ me { name token } users { email } }', null, { me: { name: 'secret me', token: null }, ...both({ email: 'secret mail' }) }, 'me users.@.email');
    await check('{ users { email } }', { scope: 'admin' }, both({ email: 'secret mail' }));
    assert.match(router.log, /served to everyone, because authorization.directives.dry_run/);
  });

  await t.test('errors can go to the extensions, or nowhere', async () => {
    await configure({ errors: { response: 'extensions' } });
    assert.deepEqual(await router.query(QUERY), { data: FILTERED, extensions: { authorizationErrors: denials(PATHS) } });
    await configure({ errors: { response: 'disabled', log: false } });
    const logged = countInLog(router, 'caller may not see');
    await check(QUERY, null, FILTERED);
    await configure({ enabled: false });
    assert.equal(countInLog(router, 'caller may not see'), logged);
    await check('{ strict }', null, { strict: 'secret' });
  });

  await t.test("an implementation's rule holds where the interface does not repeat it", async () => {
    await configure({}, { supergraph: composed.replace(/(interface Document[^}]*title: String[^\n]*)@signedIn/, '$1') });
    await check('{ documents { title } }', null, { documents: [{ title: 'lunch' }, { title: null }] }, 'documents.1.title');
  });

  await t.test("a reload's warm programs follow the new rules", async () => {
    const supergraph = composed
      .replace(/open: String/, '$& @signedIn')
      .replace(/(interface Document[^}]*title: String[^\n]*)@signedIn/, '$1@requiresScopes(scopes: [["legal"]])');
    await configure({}, { supergraph, jwt: { scope_claim: 'scp' } });
    await check('{ open }', null, { open: null }, 'open');
    await check('{ strict }', null, null, 'strict');
    await check('{ safe { content } }', { scope: 'admin' }, { safe: null }, 'safe');
    // This rule is the interface's own, so it holds for every implementation, however that is reached.
    await check('{ search { ... on Memo { title } } }', {}, { search: [{ title: null }, {}] }, 'search.0.title');
    await check('{ search { ... on Memo { title } } }', { scp: ['legal'] }, { search: [{ title: 'lunch' }, {}] });
  });
});

test('a field that is computed from a protected one is protected', async (t) => {
  const user = { __typename: 'User', id: 'u', name: 'Ada', salary: 1000, boss: { id: 'b', name: 'Bob', salary: 2000 }, asset: { __typename: 'Car', worth: 7 }, vault: { size: 3 } };
  const shared = 'type Vault @shareable { size: Int } interface Asset { worth: Int } type Car implements Asset @shareable { worth: Int } type Pen implements Asset @shareable { worth: Int }';
  const people = await startSubgraph(t, {
    sdl: `${shared}
      type Query { u: User  payees: [Payee] }
      interface Payee @key(fields: "id") { id: ID! salary: Int }
      type User implements Payee @key(fields: "id") { id: ID! name: String salary: Int boss: User asset: Asset vault: Vault }
      type Firm implements Payee @key(fields: "id") { id: ID! salary: Int }`,
    resolvers: { Query: { u: () => user, payees: () => [user, { __typename: 'Firm', id: 'f', salary: 5 }] } },
  });
  const computed = { tax: 'salary', gap: 'boss { salary }', wealth: 'asset { worth }', cars: 'asset { ... on Car { worth } }', room: 'vault { size }' };
  const open = { greeting: 'name boss { name }', pens: 'asset { ... on Pen { worth } }' };
  const ones = (names) => Object.fromEntries(names.map((name) => [name, () => 1]));
  const taxes = await startSubgraph(t, {
    sdl: `${shared}
      type User @key(fields: "id") @context(name: "owner") {
        id: ID! name: String @external salary: Int @external boss: User @external asset: Asset @external vault: Vault @external slip: Slip
        ${Object.entries({ ...computed, ...open }).map(([name, fields]) => `${name}: Int @requires(fields: "${fields}")`).join(' ')}
      }
      type Slip @key(fields: "id") { id: ID! net(gross: Int @fromContext(field: "$owner { salary }")): Int }`,
    resolvers: { User: { ...ones(Object.keys({ ...computed, ...open })), slip: () => ({ id: 's' }) }, Slip: ones(['net']) },
  });
  const audits = await startSubgraph(t, { sdl: 'type User @key(fields: "id") { id: ID! tax: Int @external audit: Int @requires(fields: "tax") }', resolvers: { User: ones(['audit']) } });
  const banks = await startSubgraph(t, { sdl: 'type Payee @key(fields: "id") @interfaceObject { id: ID! salary: Int @external fee: Int @requires(fields: "salary") }', resolvers: { Payee: ones(['fee']) } });
  // Recent composers refuse these rules, so they are added afterwards.
  const supergraph = compose({ people, taxes, audits, banks })
    .replace(/(type User[^]*? {2}salary: Int)/, '$1 @authenticated')
    .replace(/(type Car[^]*? {2}worth: Int)/, '$1 @authenticated')
    .replace('type Vault', '$& @authenticated');
  const router = await startRouter(t, { supergraph, config: officeConfig() });

  for (const name of [...Object.keys(computed), 'audit', 'fee']) {
    assert.deepEqual(await router.query(`{ u { ${name} } }`), { data: { u: { [name]: null } }, errors: denials(`u.${name}`) });
    assert.deepEqual(await router.data(`{ u { ${name} } }`, undefined, as({})), { u: { [name]: 1 } });
  }
  assert.deepEqual(await router.data('{ u { greeting pens } }'), { u: { greeting: 1, pens: 1 } });
  assert.deepEqual(await router.query('{ u { slip { net } } }'), { data: { u: { slip: { net: null } } }, errors: denials('u.slip.net') });
  assert.deepEqual(await router.query('{ payees { fee } }'), { data: { payees: [{ fee: null }, { fee: 1 }] }, errors: denials('payees.0.fee') });
});

test('subscribers who share an upstream get only what each may see', async (t) => {
  const { posts, supergraph } = await startPosts(t);
  const guarded = supergraph.replace(/^ {2}name\(.*/m, '$& @authenticated');
  const router = await startRouter(t, { supergraph: guarded, config: { ...officeConfig(), subscription: { deduplication: { all: { ignore_auth_context: true } } } } });
  const query = 'subscription { posted { title author { seenBy name } } }';
  const [known, anonymous] = [await subscribe(t, router, query, { headers: as({}) }), await subscribe(t, router, query)];
  await posts.waitForSubscriptions(1);
  posts.publish({ posted: post(1) });
  const event = (name) => ({ posted: { title: 'Title 1', author: { seenBy: null, name } } });
  assert.deepEqual(await known.next(), { data: event('User 1') });
  assert.deepEqual(await anonymous.next(), { data: event(null), errors: denials('posted.author.name') });

  replace(router.files.supergraph, guarded.replace(/^ {2}title: String/m, '$& @authenticated'));
  await hangUp(router);
  assert.equal(await lastCode(anonymous), 'SUBSCRIPTION_SCHEMA_RELOAD');
});
