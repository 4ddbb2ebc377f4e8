// What a file or a subgraph says reaches the terminal as text, and never as a command to it.
import assert from 'node:assert/strict';
import test from 'node:test';
import { SHOP, compose, faults, runRouter, startSubgraph, tempFile } from '../lib/index.js';

const HOSTILE = 'a\u001b[2J\u009b\u202eb';
const ESCAPED = 'a\\u001b[2J\\u009b\\u202eb';
const BLANKED = 'a [2J  b';

test('reports on standard error hold no control characters', async (t) => {
  const accounts = await startSubgraph(t, SHOP.accounts);
  const schema = compose({ accounts });
  const supergraph = ['--supergraph', tempFile('supergraph.graphql', schema)];
  const json = JSON.stringify(HOSTILE);
  accounts.behave(faults.reply(`{"errors":[{"message":${json}}]}`));

  const cases = {
    'a message': [['plan', ...supergraph, '--variables', `{${json}:1,${json}:2}`, tempFile('good.graphql', '{ me { name } }')],
      `Duplicate key "${ESCAPED}"`],
    'an excerpt': [['check', ...supergraph, tempFile('bad.graphql', `{ nope } # ${HOSTILE}`)], `{ nope } # ${BLANKED}\n    ^`],
    "a file's name": [['check', ...supergraph, tempFile(`${HOSTILE}.graphql`, '{ nope }')], `${ESCAPED}.graphql:1:3: `],
    'a warning': [['check', ...supergraph, '--config', tempFile('router.yaml', `override_subgraph_url: { "${ESCAPED}": "http://127.0.0.1" }`)],
      ESCAPED],
    "an operation's ID": [['compile', ...supergraph, '-o', '-', '--manifest', tempFile('manifest.json', `{${json}:"{ nope }"}`)],
      `operation "${ESCAPED}"`],
    "a subgraph's error": [['compose', '--subgraph', `accounts=${accounts.url}`], `It answered: ${BLANKED}`],
  };
  for (const [name, [args, expected]] of Object.entries(cases)) {
    await t.test(name, async () => {
      const { stderr } = await runRouter(args);
      assert.doesNotMatch(stderr.replaceAll('\n', ''), /[\p{Cc}\u202e]/u);
      assert(stderr.includes(expected), stderr);
    });
  }
});
