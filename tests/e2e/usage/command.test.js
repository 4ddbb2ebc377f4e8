// `router usage`, and `router check --usage`.
import assert from 'node:assert/strict';
import test from 'node:test';
import { compose, holdPort, runRouter, startRouter, startSubgraph, tempFile } from '../lib/index.js';
import { CONFIG, DESK, SDL, from, reportOf, usageUrl } from './desk.js';

const withoutTimes = (text) => text.replace(/\d{4}-[\dT:.-]+Z/g, 'TIME');
const saved = (report) => tempFile('usage.json', JSON.stringify(report));

test('the reports of two sidecars', async (t) => {
  const { url } = await startSubgraph(t, DESK);
  const supergraphOf = (sdl) => compose({ desk: { sdl, url } });
  const one = await startRouter(t, { supergraph: supergraphOf(SDL), config: CONFIG });
  const two = await startRouter(t, { supergraph: supergraphOf(SDL.replace('count: Int', 'count: Int, fresh: Int')), config: CONFIG });
  const empty = saved(await reportOf(two));
  for (const router of [one, two]) await router.data('query Show { ticket(id: 1) { subject } }', {}, from('web', '2'));
  await two.data('query Old { ticket { subject } search(in: [OPEN]) { id } node { ... on Queue { size } } }', {}, from('ios'));
  const urls = await Promise.all([one, two].map(usageUrl));
  const merged = await runRouter(['usage', '--format', 'json', urls[0], urls[1].replace('/usage', '')]);
  const file = tempFile('usage.json', `\ufeff${merged.stdout.replaceAll('\n', '\r\n')}`);
  const { port, release } = await holdPort(t);
  await release();
  const dead = `http://user:hunter2@127.0.0.1:${port}/usage`;

  await t.test('merge into who uses what is deprecated, and what nobody uses', async () => {
    const { status, stdout, stderr } = await runRouter(['usage', ...urls]);
    assert.deepEqual([status, stderr], [0, '']);
    assert.match(stdout, /^Usage: 3 requests in .*\n {2}http:\S+: 1 request in .*\n {2}http:\S+: 2 requests in [^]*serve different supergraphs/);
    const body = `

Busiest operations:
  Show: 2 requests, last seen TIME
  Old: 1 request, last seen TIME

Busiest clients:
  web 2: 2 requests, last seen TIME
  ios: 1 request, last seen TIME

Likely N+1: none.

Deprecated, and in use:
  Ticket.subject (Use title.): 3 requests, last seen TIME
    Show of web 2: 2 requests, last seen TIME
    Old of ios: 1 request, last seen TIME

Unused in that time:
  Filter.owner
  Filter.page
  Filter.text
  Node.id
  Query.count
  Query.fresh (in only 1 of 2 schemas)
  Query.idle
  Query.search.filter
  Queue.id
  State.CLOSED
  State.WAITING
  Subscription.opened
  Ticket.fax (deprecated)
  Ticket.title
`;
    for (const text of [stdout, (await runRouter(['usage', file])).stdout]) assert.equal(withoutTimes(text.slice(text.indexOf('\n\n'))), body);
  });

  await t.test('a router that is named twice counts once, and short windows are pointed out', async () => {
    const twice = await runRouter(['usage', file, urls[1]]);
    assert.match(twice.stdout, /^Usage: 3 requests/);
    assert.match(twice.stderr, /is left out/);
    const report = await reportOf(one);
    Object.assign(report.sources[0], { instance: 'other', overflowed: true, window: { ...report.window, start: '2001-01-01T00:00:00.000Z' } });
    report.of('Ticket.subject').requests += 5;
    const { stdout } = await runRouter(['usage', urls[0], saved(report)]);
    assert.match(stdout, /The windows differ: the shortest covers only \d+ (second|minute)[^]*overflowed[^]*names were not kept: 5 requests/);
  });

  await t.test('one that cannot be read fails the command, and marks the report', async () => {
    const { status, stdout, stderr } = await runRouter(['usage', urls[0], dead]);
    assert.equal(status, 1);
    assert.match(stdout, /: NOT READ\. [^]*INCOMPLETE[^]*Unused, as far as is known/);
    assert.match(stderr, new RegExp(`127.0.0.1:${port}`));
    assert.doesNotMatch(stdout + stderr, /hunter2/);
    for (const [text, message] of [
      ['{', /usage\.json:1:/],
      ['{"map": {}}', /not a usage report/],
      [merged.stdout.replace('"Ticket.subject","requests":3', '"Ticket.subject"'), /usage\.json:\d+:1: .*"requests" must be a count/],
    ]) {
      const failed = await runRouter(['usage', tempFile('usage.json', text)]);
      assert.deepEqual([failed.status, failed.stdout], [1, '']);
      assert.match(failed.stderr, message);
    }
    assert.equal((await runRouter(['usage'])).status, 2);
  });

  const changed = (before, after) => tempFile('new.graphql', supergraphOf(SDL.replace(before, after)));
  const check = (next, ...rest) => runRouter(['check', '-s', next, '--against', one.files.supergraph, ...rest]);

  await t.test('a breaking change fails the check only if the report has it in use', async () => {
    await Promise.all([
      ['title: String,', '', null],
      ['WAITING', '', null],
      [', page: Int', '', null],
      ['subject: String', 'subject: Int', /Ticket\.subject changed its type.*\n {2}Used by Show of web 2\n {2}Used by Old of ios\n/],
      ['OPEN', '', /State\.OPEN was removed\.\n {2}Used by Old of ios\n/],
      ['ticket(id: ID)', 'ticket(id: ID, site: ID!)', /Query\.ticket\.site was added, and is required\.\n {2}Used by/],
      ['Queue implements Node', 'Queue', /Node can no longer be a Queue\.\n {2}Used by Old/],
    ].map(async ([before, after, failure]) => {
      const { status, stdout } = await check(changed(before, after), '--usage', file);
      assert.equal(status, failure ? 1 : 0, stdout);
      assert.match(stdout, failure ?? /^Usage: 3 requests[^]*No operation uses it\.\n[^]*OK: no breaking change in use/);
    }));
  });

  await t.test('without an earlier supergraph, the check finds what is missing', async () => {
    const alone = (next) => runRouter(['check', '-s', next, '--usage', urls[0], '--usage', urls[1], '--format', 'json']);
    const [kept, lost] = await Promise.all([alone(changed('WAITING', '')), alone(changed('OPEN', ''))]);
    assert.deepEqual([kept.status, lost.status, JSON.parse(lost.stdout).failing], [0, 1, 1]);
  });

  await t.test('a report that cannot vouch for a field does not pass', async () => {
    const partial = tempFile('usage.json', (await runRouter(['usage', '--format', 'json', file, dead])).stdout);
    const next = changed('WAITING', '');
    for (const [report, message] of [[partial, /is incomplete/], [empty, /has no requests/]]) {
      const { status, stderr } = await check(next, '--usage', report);
      assert.equal(status, 1);
      assert.match(stderr, message);
    }
    const older = await runRouter(['check', '-s', one.files.supergraph, '--against', two.files.supergraph, '--usage', urls[0]]);
    assert.equal(older.status, 1);
    assert.match(older.stdout, /Query\.fresh was removed\.\n.*schemas lack it/);
  });

  await t.test("clients' names stay text in the terminal", async () => {
    const text = merged.stdout.replaceAll('"ios"', JSON.stringify('\u001b[2J\u009b\u202e\n%s'));
    const hostile = tempFile('usage.json', text);
    for (const { stdout } of [await runRouter(['usage', hostile]), await check(changed('OPEN', ''), '--usage', hostile)]) {
      assert(stdout.includes('Old of \\u001b[2J\\u009b\\u202e\\n%s'), stdout);
      assert.match(stdout, /^[\n -~]*$/);
    }
  });
});
