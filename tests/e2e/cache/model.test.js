// Random operations, callers, writes, faults and reloads at two routers that share a Redis. Every answer must be one that a router
// without a cache could have given, within the bounds of docs/caching.md. SEEDS=1-50 runs those seeds, and ROUNDS sets their length.
//
// Each router has a *floor* for each thing: the oldest version that it may still serve.
import assert from 'node:assert/strict';
import test from 'node:test';
import { authentication, bearer, createKey, keySetFile } from '../auth/tokens.js';
import { compose, sleep, startRedis, startRouter, startSubgraph } from '../lib/index.js';
import { reconfigure } from '../limits/tools.js';
import { metric } from '../process/versions.js';
import { cacheConfig, PUBLIC, RAILS } from './catalog.js';
import { awaitCutOff, awaitHeard, invalidate, SIDECAR, startLink } from './sidecars.js';
import { createWorld, idOf, isPossible, LAST_ID, print, selectProduct, userOf } from './world.js';

const [FIRST_SEED, LAST_SEED = FIRST_SEED] = (process.env.SEEDS ?? '1-2').split('-').map(Number);
const ROUNDS = Number(process.env.ROUNDS ?? 15);
const SHORT_MS = 60; // the ticker's lifetime, and any entry's while its router is cut off
const REFUSED = 'mallory';
// The claims of each user's token, which is not forwarded. Two issuers have given out one subject, and two users have none.
const USERS = { ada: { sub: '1', scope: 'staff' }, bob: { sub: '1', iss: 'elsewhere' }, cy: { sub: '2' }, di: {}, ed: {} };
const key = createKey('HS256');
const TOKENS = Object.fromEntries(Object.entries(USERS).map(([user, claims]) => [user, bearer(key.sign(claims))]));
const AUTHENTICATION = authentication({ url: keySetFile(key) });
const tagOf = (id) => `product-${id}`;
const productOf = (id, ...names) => ({ key: 'product', name: 'product', args: { id }, below: names.map((name) => ({ key: name, name })) });
const SERIES = {
  hits: 'router_response_cache_lookups_total{subgraph_name="stock",type="Product",result="hit"}',
  fromRedis: 'router_response_cache_redis_reads_total{subgraph_name="stock",result="hit"}',
  merged: 'router_merge_fetches_total{subgraph_name="stock"}',
  deduplicated: 'router_subgraph_deduplicated_requests_total{subgraph_name="stock"}',
  sharedExecutions: 'router_deduplicated_operations_total',
};

function createRandom(seed) {
  let state = seed;
  const below = (count) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor(((Math.imul(state ^ (state >>> 15), 0x2c1b3c6d) >>> 0) / 2 ** 32) * count);
  };
  return { below, pick: (items) => items[below(items.length)], chance: (percent) => below(100) < percent };
}

class Model {
  world = createWorld();
  /** `{ router, link, floors, caches }` of each. */
  sidecars = [];
  faultPercent = 0;
  onQueryRun;
  tokens = 0;
  answers = 0;
  counts = Object.fromEntries(Object.keys(SERIES).map((name) => [name, 0]));
  history = [];

  constructor(t, seed) {
    this.t = t;
    this.random = createRandom(seed);
    // Subgraphs draw in the order in which requests happen to come, which must not change what clients do.
    this.luck = createRandom(~seed);
    this.revalidates = seed % 2 === 0;
    // Otherwise `stock` has @cacheTag, as `products` always does.
    this.sendsTags = seed % 4 < 2;
    this.operations = Array.from({ length: 10 }, () => selectProduct(this.random));
  }

  config({ link, caches }) {
    const { pick, chance } = this.random;
    const rules = {
      Product: { ...PUBLIC, ttl: chance(85) ? '5m' : '6m' },
      'Product.mine': { scope: 'private' },
      'Query.product': PUBLIC, 'Query.products': PUBLIC, 'Query.search': PUBLIC,
      'Query.picks': chance(85) ? PUBLIC : { ttl: '5m' },
      'Query.ticker': { ttl: `${SHORT_MS}ms`, scope: 'public' },
      'Mutation.bumpAll': { evicts: ['Product'] },
    };
    const stale = this.revalidates && { stale_while_revalidate: '1m', stale_if_error: '1m' };
    return cacheConfig({
      rules,
      all: { ...SIDECAR.all, ...stale, ...(chance(60) && { private_id: { claim: 'sub' } }), redis: { urls: [link.url], invalidate_timeout: '30s' } },
      cache: { ...SIDECAR.cache, enabled: caches, ttl_without_redis: `${SHORT_MS}ms`, memory: { max_size: pick(['64mb', '64mb', '48kb']) } },
      headers: { all: { request: [{ propagate: { matching: '^(cookie|accept-language|x-request-id)$' } }], response: [{ propagate: { named: 'x-for' } }] } },
      traffic_shaping: { all: { deduplicate_query: chance(70), merge_entity_fetches: chance(80), max_connections: pick([1, 2, 50]) } },
      authentication: AUTHENTICATION,
      ...SIDECAR.more,
    });
  }

  /** By position, for the last list of entities, or else for the root. */
  static tagsFor({ query, variables }) {
    if (!query.includes('_entities')) return { apolloCacheTags: ['picks'] };
    const [, last] = Object.entries(variables).findLast(([name]) => name.startsWith('representations'));
    return { apolloEntityCacheTags: last.map(({ id }) => [tagOf(id)]) };
  }

  /** As Rails would: it may take its time before and after its work, and it escapes ampersands. */
  async answer({ request, execute, send, socket }, sendsTags) {
    const { pick, chance } = this.luck;
    const headers = { ...RAILS, 'x-for': request.headers.cookie };
    if (request.headers.cookie === REFUSED) return send({ errors: [{ message: 'Log in.' }] }, 401, headers);
    if (/\bme\b/.test(request.query)) headers['cache-control'] = 'private, max-age=300';
    if (request.query.includes('greeting')) headers.vary = 'Accept-Language';
    const fault = chance(this.faultPercent) && pick(['refuse', 'fail', 'close', 'error']);
    if (fault === 'refuse') return send('busy', 503, headers);
    if (chance(20)) await sleep(pick([1, 4]));
    const result = { ...(await execute()), extensions: sendsTags ? Model.tagsFor(request) : undefined };
    if (!request.query.startsWith('mutation')) await this.onQueryRun?.();
    if (chance(30)) await sleep(pick([2, 8, 20]));
    if (fault === 'close') return socket.destroy();
    if (fault === 'fail') return send('<html>', 500, headers);
    send(fault ? { data: null, errors: [{ message: 'Broken.' }] } : JSON.stringify(result).replaceAll('&', '\\u0026'), 200, headers);
  }

  async start() {
    this.redis = await startRedis(this.t);
    for (let i = 0; i < 2; i++) this.sidecars.push({ name: 'AB'[i], link: await startLink(this.t, this.redis), floors: {}, caches: true });
    const subgraphs = {};
    for (const [name, definition] of Object.entries(this.world.definitions)) {
      subgraphs[name] = await startSubgraph(this.t, definition);
      subgraphs[name].behave((exchange) => this.answer(exchange, this.sendsTags && name === 'stock'));
    }
    const graphs = this.sendsTags ? 'PRODUCTS' : 'PRODUCTS, STOCK';
    const tag = `@join__directive(graphs: [${graphs}], name: "federation__cacheTag", args: {format: "${tagOf('{$key.id}')}"})`;
    this.supergraph = compose(subgraphs).replace(/^type Product\b/m, (text) => `${text} ${tag}`);
    await Promise.all(this.sidecars.map((sidecar) => this.startRouter(sidecar)));
  }

  async startRouter(sidecar) {
    sidecar.router = await startRouter(this.t, { supergraph: this.supergraph, config: this.config(sidecar) });
  }

  async count(router) {
    for (const [name, series] of Object.entries(SERIES)) this.counts[name] += await metric(router, series);
  }

  raise({ floors }, versions) {
    for (const [thing, version] of versions) floors[thing] = Math.max(floors[thing] ?? 0, version);
  }

  // Clients

  someId() {
    return idOf(1 + this.random.below(this.random.pick([3, 5, 17])));
  }

  /** Gives a caller's headers. Those that `like` has are kept, but for the token and the request id. */
  someCaller(like) {
    const { pick, chance } = this.random;
    const cookie = like?.cookie ?? (chance(8) ? REFUSED : `${pick(Object.keys(USERS))}.${pick([1, 1, 2])}`);
    const language = like?.['accept-language'] ?? pick(['en', 'en', 'fr']);
    return { cookie, ...(chance(75) && TOKENS[userOf({ cookie })]), 'accept-language': language, 'x-request-id': `r${this.tokens++}` };
  }

  async send(sidecar, keyword, selection, caller, floors) {
    const mayFail = caller.cookie === REFUSED || this.faultPercent > 0;
    const query = `${keyword} ${print(selection)}`;
    const { json, headers } = await sidecar.router.post({ query }, caller);
    this.answers++;
    const { versions } = this.world;
    const allowed = (thing) => Array.from({ length: 1 + versions[thing] - (floors[thing] ?? 0) }, (_, i) => versions[thing] - i);
    const report = () => [
      ...this.history.slice(-12), `${sidecar.name} ${JSON.stringify(caller)} ${query}`, JSON.stringify(json),
      `floors ${JSON.stringify(floors)}`, `versions ${JSON.stringify({ ...versions })}`,
    ].join('\n');
    const hasFailed = Boolean(json.errors?.some(({ extensions }) => extensions?.code !== 'UNAUTHORIZED_FIELD_OR_TYPE'));
    if (hasFailed && !mayFail) assert.fail(`an error without a cause\n${report()}`);
    if (caller.cookie !== REFUSED && JSON.stringify(json).includes('Log in.')) assert.fail(`another's refusal\n${report()}`);
    if ((headers['x-for'] ?? caller.cookie) !== caller.cookie) assert.fail(`another's header\n${report()}`);
    const isPersonal = /"(mine |cost\||margin\|)/.test(JSON.stringify(json.data ?? null)) || selection.some(({ name }) => name === 'me');
    if (sidecar.caches && !sidecar.isReloading && !headers['cache-control']) assert.fail(`no Cache-Control\n${report()}`);
    const isKept = !/no-store/.test(headers['cache-control'] ?? 'no-store');
    if (isKept && isPersonal && !/private/.test(headers['cache-control'])) assert.fail(`a personal response for all\n${report()}`);
    if (isKept && /"greeting /.test(JSON.stringify(json.data)) && !/accept-language/i.test(headers.vary)) assert.fail(`no Vary\n${report()}`);
    const claims = caller.authorization && USERS[userOf(caller)];
    if (!(hasFailed && !json.data) && !isPossible(selection, json.data, { allowed, caller, claims, mayFail: hasFailed })) {
      assert.fail(`an impossible answer\n${report()}`);
    }
    return json;
  }

  /** This and the next two draw what they need at once, and give a function that acts. */
  query(sidecar, given) {
    const { pick, below, chance } = this.random;
    const selection = Array.from({ length: chance(25) ? 2 : 1 }, (_, i) => {
      const name = given ?? pick(['product', 'product', 'product', 'search', 'products', 'picks', 'picks', 'me', 'ticker']);
      const field = { key: `r${i}`, name };
      if (name === 'product' || name === 'search') field.args = { id: chance(15) ? idOf(18 + below(3)) : this.someId() };
      if (name === 'picks') field.args = { ids: [this.someId(), this.someId()] };
      if (name === 'search') field.on = 'Product';
      if (name !== 'me' && name !== 'ticker') field.below = chance(90) ? pick(this.operations) : selectProduct(this.random);
      return field;
    });
    const first = this.someCaller();
    const callers = [first, ...Array.from({ length: pick([0, 0, 2]) }, () => this.someCaller(chance(60) ? first : undefined))];
    const ask = (caller) => this.send(sidecar, 'query', selection, caller, { ...sidecar.floors });
    return () => Promise.all(callers.map(ask));
  }

  mutation(sidecar, given) {
    const { pick, chance } = this.random;
    const mayAdd = this.world.ids().length < LAST_ID;
    const name = given ?? pick(['bump', 'bump', 'bump', 'restock', 'restock', 'bumpIn', 'bumpAny', chance(30) ? 'bumpAll' : 'bump', mayAdd ? 'add' : 'bump']);
    const token = this.tokens++;
    const field = { key: 'm', name, args: { token }, below: name === 'bumpAll' ? undefined : pick(this.operations) };
    if (name !== 'add' && name !== 'bumpAll') field.args.id = this.someId();
    if (name === 'bumpAny') field.on = 'Product';
    if (name === 'bumpIn') field.below = [chance(50) ? { key: 'ok', name: 'ok' } : { key: 'product', name: 'product', below: field.below }];
    const caller = this.someCaller();
    return async () => {
      const json = await this.send(sidecar, 'mutation', [field], caller, { ...this.world.versions });
      const shown = [...JSON.stringify(json).matchAll(/\|([^|"]+)\|(\d+)"/g)].map(([, id, version]) => [id, Number(version)]);
      const versions = [...(this.world.commits.get(token) ?? []), ...shown];
      this.history.push(`${sidecar.name} ${print([field])} ${JSON.stringify(versions)}`);
      this.raise(sidecar, versions);
    };
  }

  /** A write that no router sees, and then an invalidation. */
  invalidation(sidecar, id = this.someId(), isByTag = this.random.chance(30)) {
    const inBoth = (item) => ['products', 'stock'].map((subgraph) => ({ subgraph, ...item }));
    const byTag = [tagOf(id), 'picks'].map((tag) => ({ kind: 'cache_tag', subgraphs: ['products', 'stock'], cache_tag: tag }));
    const items = isByTag ? byTag : inBoth(this.random.pick([{ kind: 'entity', type: 'Product', key: { id } }, { kind: 'type', type: 'Product' }, { kind: 'subgraph' }]));
    return async () => {
      const version = ++this.world.versions[id];
      await invalidate(sidecar.router, items);
      this.history.push(`${sidecar.name} invalidates ${items[0].kind} for ${id} at ${version}`);
      this.raise(sidecar, [[id, version]]);
    };
  }

  /** Several clients at once, each of which does a few things in turn. */
  async traffic(meanwhile) {
    const { pick, chance } = this.random;
    const clients = Array.from({ length: 5 }, () => {
      const sidecar = pick(this.sidecars);
      const reading = this.query(sidecar);
      const writing = chance(30) && sidecar.caches && !meanwhile ? this.invalidation(sidecar) : this.mutation(sidecar);
      return chance(30) ? [reading, writing, reading, this.query(sidecar)] : [reading, this.query(pick(this.sidecars)), reading];
    });
    const results = await Promise.allSettled([meanwhile?.(), ...clients.map(async (actions) => {
      for (const act of actions) await act();
    })]);
    for (const { reason } of results) if (reason) throw reason;
  }

  // What happens to the routers

  async reload(sidecar, caches) {
    sidecar.caches = caches;
    const config = this.config(sidecar);
    sidecar.isReloading = true;
    await this.traffic(() => reconfigure(sidecar.router, config));
    sidecar.isReloading = false;
  }

  /** With Redis up, each must follow the other's writes. */
  async settle() {
    const [a, b] = this.sidecars;
    for (const [from, to] of [[a, b], [b, a]]) await awaitHeard(from.router, to.link);
    this.raise(a, Object.entries(b.floors).filter(([thing]) => thing !== 'ticker'));
    this.raise(b, Object.entries(a.floors).filter(([thing]) => thing !== 'ticker'));
    this.history.push('settled');
  }

  events = {
    quiet: () => this.traffic(),
    faults: async () => {
      this.faultPercent = 20;
      await this.traffic();
      this.faultPercent = 0;
    },
    /** Answers that were worked out before a write arrive after it, unless that has to wait for their connections. An equal query begins in between. */
    overtake: async (sidecar) => {
      const [read, write] = [this.query(sidecar), this.mutation(this.random.pick(this.sidecars), 'bumpAll')];
      await this.mutation(sidecar, 'bumpAll')();
      let writing, rereading;
      this.onQueryRun = () => Promise.race([(writing ??= write().then(() => ((rereading = read()).catch(() => {}), sleep(3)))), sleep(100)]);
      await read();
      this.onQueryRun = undefined;
      await writing;
      await rereading;
      await this.settle();
      await Promise.all([read(), this.traffic()]);
    },
    /** Many misses at once, at slow subgraphs, so that fetches are merged and shared. */
    crowd: async (sidecar) => {
      await this.mutation(sidecar, 'bumpAll')();
      const readings = Array.from({ length: 10 }, () => this.query(sidecar, 'picks'));
      this.onQueryRun = () => sleep(10);
      await this.traffic(() => Promise.all(readings.map((read) => read())));
      this.onQueryRun = undefined;
    },
    /** Every user, with a token, reads what is private or guarded, at each router. */
    everyone: async () => {
      const selection = [productOf(this.someId(), 'mine', 'cost', 'margin'), { key: 'me', name: 'me' }];
      await Promise.all(this.sidecars.map(async (sidecar) => {
        for (const user of Object.keys(USERS)) {
          await this.send(sidecar, 'query', selection, { ...this.someCaller({ cookie: `${user}.1` }), ...TOKENS[user] }, { ...sidecar.floors });
        }
      }));
    },
    tags: async (sidecar) => {
      const [id, caller] = [this.someId(), this.someCaller({ cookie: 'ada.1' })];
      const read = () => this.send(sidecar, 'query', [productOf(id, 'name', 'greeting')], caller, { ...sidecar.floors });
      await read();
      await this.invalidation(sidecar, id, true)();
      await read();
    },
    reload: (sidecar) => this.reload(sidecar, true),
    switchOff: async (sidecar) => {
      await this.reload(sidecar, false);
      await this.reload(sidecar, true);
    },
    expire: async () => {
      const version = ++this.world.versions.ticker;
      await sleep(SHORT_MS + 5);
      if (!this.revalidates) for (const sidecar of this.sidecars) this.raise(sidecar, [['ticker', version]]);
      await this.traffic();
    },
    cutOff: async (sidecar) => {
      await this.traffic(() => sleep(5).then(sidecar.link.cut));
      await awaitCutOff(sidecar.router);
      await this.traffic();
      const other = this.sidecars.find((each) => each !== sidecar);
      const readings = [this.query(sidecar), this.query(sidecar)];
      await Promise.all(readings.map((read) => read()));
      await this.mutation(other, 'bumpAll')();
      await sleep(SHORT_MS + 5);
      this.raise(sidecar, Object.entries(other.floors));
      await Promise.all(readings.map((read) => read()));
      await this.traffic(sidecar.link.mend);
    },
    flush: () => this.traffic(() => sleep(5).then(() => this.redis.call('FLUSHALL'))),
    rollBack: async () => {
      this.redis.call('SAVE');
      await this.traffic();
      await this.traffic(() => this.redis.stop().then(() => this.redis.start()));
    },
    restart: async (sidecar) => {
      await this.settle();
      await this.count(sidecar.router);
      await sidecar.router.stop();
      await this.startRouter(sidecar);
      await this.traffic();
    },
  };

  async run() {
    const { pick, below, chance } = this.random;
    const deck = [];
    for (let round = 0; round < ROUNDS; round++) {
      if (deck.length === 0) deck.push(...Object.keys(this.events), 'faults', 'overtake');
      const [event] = deck.splice(below(deck.length), 1);
      const sidecar = pick(this.sidecars);
      this.history.push(`round ${round}: ${event} at ${sidecar.name}`);
      await this.events[event](sidecar);
      if (chance(60) || ['rollBack', 'flush', 'cutOff'].includes(event)) await this.settle();
    }
  }
}

for (let seed = FIRST_SEED; seed <= LAST_SEED; seed++) {
  test(`seed ${seed}`, async (t) => {
    const model = new Model(t, seed);
    await model.start();
    await model.run();
    for (const { router } of model.sidecars) await model.count(router);
    t.diagnostic(`${model.answers} answers; ${JSON.stringify(model.counts)}`);
    assert(model.counts.hits > 0, 'the cache took no part');
  });
}
