// The numbered steps of docs/perl.md and docs/ruby.md, as printed but for their ports, on a PATH that has no Node.js.
// With FEDERATION=apollo-federation, where that gem is installed, Ruby takes the gem in place of the demo's file.
import assert from 'node:assert/strict';
import { appendFileSync, cpSync, mkdirSync, readdirSync, symlinkSync } from 'node:fs';
import { resolve } from 'node:path';
import test from 'node:test';
import { Client } from '../lib/client.js';
import { Connection, defer, holdPort, ROOT, tempPath } from '../lib/index.js';
import { Child } from '../lib/process.js';
import { BINARY } from '../lib/router.js';
import { readProjectFile, run } from '../shipping/tools.js';

const HOST = '127.0.0.1';
const HAS_GEM = Boolean(process.env.FEDERATION);
const ANSWER = { data: { products: [{ name: 'Mill', inStock: 15 }, { name: 'Cup', inStock: null }, { name: 'Pot', inStock: 7 }] } };

function blocksOf(page, heading) {
  const sections = readProjectFile(`docs/${page}.md`).split(/^## /m).filter((section) => heading.test(section));
  assert(sections.length > 0);
  return [...sections.join('').matchAll(/^```(\w+)\n([^]*?)^```/gm)].map(([, language, text]) => ({ language, text }));
}

function pathWithoutNode() {
  const folder = tempPath('bin');
  mkdirSync(folder);
  for (const name of readdirSync('/usr/bin').filter((program) => !/^(node|npm|npx|router)/.test(program))) symlinkSync(`/usr/bin/${name}`, `${folder}/${name}`);
  symlinkSync(resolve(BINARY), `${folder}/router`);
  return folder;
}

const isOpen = (port) => Connection.open({ host: HOST, port }).then((connection) => (connection.close(), true), () => false);

test('the guides take two applications to a running graph', async (t) => {
  const held = { 4000: await holdPort(t), 4001: await holdPort(t), 4002: await holdPort(t) };
  const inherited = Object.entries(process.env).filter(([name]) => !/^(MAKE|MFLAGS$|PREFIX$|DESTDIR$)|_proxy$/i.test(name));
  const env = { FEDERATION: `${ROOT}/configs/demo/products/federation`, ...Object.fromEntries(inherited), PATH: pathWithoutNode(), KITS: `${ROOT}/configs/kits` };

  /** Writes the files and runs the commands in `cwd`, and gives the last command's process. */
  async function follow(context, cwd, blocks) {
    let child;
    for (const { language, text } of blocks) {
      if (language !== 'sh') appendFileSync(`${cwd}/${language === 'ruby' ? 'guide.rb' : text.match(/^# (\S+)/)[1]}`, text);
      for (const command of language === 'sh' ? text.trim().split(/(?<!\\)\n/) : []) {
        const server = held[command.match(/:(400\d)\b.* &$/)?.[1]];
        await server?.release();
        const moved = command.replace(/(?<=:)400\d/g, (port) => held[port].port).replace(/ &$/, '');
        const started = (child = new Child(['bash', '-c', moved], { cwd, env }));
        defer(context, () => (started.killGroup(), started.waitForExit()));
        if (server) await child.waitUntil('an open port', () => isOpen(server.port));
        else assert.equal((await child.waitForExit()).status, 0, `${command}\n${child.log}`);
      }
    }
    return child;
  }

  const [perlFolder, rubyFolder] = ['inventory', 'products'].map((name) => {
    const folder = tempPath(name);
    cpSync(`${ROOT}/tests/e2e/kits/${name}`, folder, { recursive: true });
    return folder;
  });
  const [perl, ruby] = await Promise.all([
    follow(t, perlFolder, blocksOf('perl', /^[123]\./)),
    follow(t, rubyFolder, [...blocksOf('ruby', HAS_GEM ? /^1\./ : /^Without the gem/), ...blocksOf('ruby', /^2\./)]),
  ]);

  await t.test('both pages end with the same commands, which get an answer from both', async (t) => {
    const last = blocksOf('perl', /^4\./);
    assert.deepEqual(blocksOf('ruby', /^3\./), last);
    assert.deepEqual(JSON.parse((await follow(t, perlFolder, last)).stdout), ANSWER);
  });

  for (const [language, server, port, field, values] of [['Perl', perl, 4002, 'inStock', [7, null, 15, 7]], ['Ruby', ruby, 4001, 'name', ['Pot', null, 'Mill', 'Pot']]]) {
    await t.test(`${language} finds a list of entities, in order, by one SQL query`, async () => {
      const client = Object.assign(new Client(), { address: { host: HOST, port: held[port].port } });
      const representations = ['3', 'none', '1', '3'].map((upc) => ({ __typename: 'Product', upc }));
      const { _entities } = await client.data(`query ($representations: [_Any!]!) { _entities(representations: $representations) { ... on Product { ${field} } } }`, { representations });
      assert.deepEqual(_entities.map((entity) => entity && entity[field]), values);
      await server.waitForLog(/^SQL: SELECT .* IN \(.*,.*,.*,?.*\)/m);
      assert.doesNotMatch(server.log, /^SQL: SELECT .*upc"? (=|IN \([^,]*\))/m);
    });
  }
});

test('DocumentCache parses and validates a text once, within its bound', () => {
  const echo = 'query ($n: Int!) { echo(n: $n) }';
  const long = `{ echo(n: 5) } # ${'.'.repeat(60)}`;
  const cases = [
    [[echo, { n: 1 }], '1 parsed validated'],
    [[echo, { n: 2 }], '2'],
    [[echo, { n: 'x' }], 'refused'],
    [['{ nope }'], 'refused parsed validated'],
    [['{ nope }'], 'refused parsed validated'],
    [['{'], 'refused parsed'],
    [[null], 'refused'],
    [['{ secret }', {}, true], '42 parsed validated'],
    [['{ secret }', {}, false], 'refused parsed validated'],
    [[long], '5 parsed validated'],
    [[long], '5 parsed validated'],
    [[echo, { n: 3 }], '3'],
    [['{ other: echo(n: 6) }'], '6 parsed validated'],
    [['{ secret }', {}, true], '42'],
    [[echo, { n: 4 }], '4 parsed validated'],
  ];
  const output = run(['ruby', `${ROOT}/tests/e2e/kits/documents.rb`, JSON.stringify(cases.map(([request]) => request))]);
  assert.deepEqual(output.trimEnd().split('\n'), cases.map(([, outcome]) => outcome));
});
