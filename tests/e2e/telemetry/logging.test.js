import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { closeSync, constants, openSync } from 'node:fs';
import { Socket } from 'node:net';
import test from 'node:test';
import { text } from 'node:stream/consumers';
import { SHOP, compose, defer, faults, holdPort, httpRequest, runRouter, startRouter, startSubgraph, tempFile, tempPath } from '../lib/index.js';
import { hangUp, replace } from '../process/versions.js';
import { PROMETHEUS, scrape } from './metrics.js';

const parseLines = (log) => log.trimEnd().split('\n').map((line) => JSON.parse(line));
const requestsIn = (log) => parseLines(log).filter(({ message }) => message === 'Request');

test('the log, with several workers', async (suite) => {
  const [accounts, reviews] = [await startSubgraph(suite, SHOP.accounts), await startSubgraph(suite, SHOP.reviews)];
  const supergraph = compose({ accounts, reviews });

  await suite.test('has no line for a request until a reload asks for it', async (t) => {
    const router = await startRouter(t, { supergraph, config: { telemetry: { exporters: PROMETHEUS } } });
    await router.data('{ me { name } }');
    assert.equal((await scrape(router)).get('router_log_lines_dropped_total'), 0);
    replace(router.files.config, JSON.stringify({ telemetry: { exporters: PROMETHEUS, access_log: true } }));
    await hangUp(router);
    await router.data('query After { me { name } }');
    await router.stop();
    assert.deepEqual(requestsIn(router.log).map((line) => line.operation_name), ['After']);
  });

  await suite.test('the access log has a line for each request, and none of its values', async (t) => {
    const router = await startRouter(t, { supergraph, config: { telemetry: { access_log: true } }, args: ['--log', 'trace'] });
    const traceId = 'ab'.repeat(16);
    const secrets = { authorization: 'Bearer s3cret', cookie: 's3cret', 'user-agent': 's3cret', 'content-type': 'application/json' };
    const echo = 'query Echo($t: String) { echo(text: $t) }';
    const sizes = [];
    const note = async (response) => sizes.push((await response).body.length);

    await note(router.post({ query: 'query Mine { me { reviews { id } } }' }, { ...secrets, traceparent: `00-${traceId}-${'1'.repeat(16)}-01` }));
    await note(router.get(`/?query=${encodeURIComponent(echo)}&variables={"t":"s3cret"}&token=s3cret`, secrets));
    accounts.behaveOnce(faults.reply({ errors: [{ message: 's3cret' }] }));
    await note(router.post({ query: 'mutation { rename(id: 1, name: "s3cret") { id } }' }));
    await note(router.post({ query: echo, variables: { t: ['s3cret'] } }));
    await note(router.post({ query: echo, operationName: 's3cret"}\n{"level":"ERROR' }));
    await note(router.exchange(httpRequest('s3cret', '/graphql')));
    await router.get('/health');
    await router.get('/s3cret');
    await router.stop();

    assert.doesNotMatch(router.log, /s3cret/);
    const line = (method, path, status, result, fetches, more) => ({ method, path, status, result, fetches, ...more, response_bytes: sizes.shift() });
    const lines = requestsIn(router.log).map(({ timestamp, level, message, duration_us: duration, request_id: id, client_ip: ip, subgraph_us: times, errors, error_codes: codes, ...fields }) => {
      assert.ok(Date.parse(timestamp) && level === 'INFO' && message && Number.isInteger(duration));
      return fields;
    });
    assert.deepEqual(lines, [
      line('POST', '/graphql', 200, 'ok', 2, { operation_type: 'query', operation_name: 'Mine', trace_id: traceId }),
      line('GET', '/', 200, 'ok', 1, { operation_type: 'query', operation_name: 'Echo' }),
      line('POST', '/graphql', 200, 'errors', 1, { operation_type: 'mutation' }),
      line('POST', '/graphql', 200, 'refused', 0, { operation_type: 'query', operation_name: 'Echo' }),
      line('POST', '/graphql', 200, 'refused', 0),
      line('_OTHER', '/graphql', 405, 'refused', 0),
    ]);
  });

  /** A router whose standard output is a pipe that nobody reads, after `count` requests that log 1 KiB each. */
  async function startStalled(t, count) {
    const [pipe, socket] = [tempPath('stdout'), tempPath('router.sock')];
    execFileSync('mkfifo', [pipe]);
    const fd = openSync(pipe, constants.O_RDONLY | constants.O_NONBLOCK);
    const path = `/${'x'.repeat(1000)}`;
    const config = { supergraph: { path }, telemetry: { access_log: true, exporters: { metrics: { prometheus: { enabled: true, listen: socket } } } } };
    const wrapper = ['sh', '-c', 'exec "$@" >"$0"', pipe];
    const router = await startRouter(t, { supergraph, config, wrapper, listen: socket, address: { path: socket } });
    await Promise.all([await router.connect(), await router.connect()].map(async (connection) => {
      for (let i = 0; i < count / 2; i++) assert.equal((await connection.exchange(httpRequest('PUT', path))).status, 405);
    }));
    const dropped = Number(/^router_log_lines_dropped_total (\d+)/m.exec((await router.get('/metrics')).text)[1]);
    return { router, fd, path, dropped };
  }

  await suite.test('a stalled reader stalls no request, and is told how many lines it lost', async (t) => {
    const { router, fd, path, dropped } = await startStalled(t, 2000);
    assert.ok(dropped > 0);
    accounts.behaveOnce(faults.reply('<html>'));
    await router.post({ query: '{ me { name } }' }, {}, path);

    const [log] = await Promise.all([text(new Socket({ fd, writable: false })), router.stop()]);
    const lines = parseLines(log);
    const reported = lines.filter(({ message }) => message.startsWith('Log lines were dropped')).reduce((sum, line) => sum + line.lines, 0);
    const shutdowns = lines.filter(({ message }) => message === 'Shutting down').length;
    assert.equal(requestsIn(log).length + shutdowns + reported, 2002);
    assert.match(log, /not a GraphQL response/, 'a warning has room of its own');
  });

  await suite.test('what is queued at exit reaches a reader who returns', async (t) => {
    const { router, fd, dropped } = await startStalled(t, 400);
    const [, log] = await Promise.all([router.stop(), text(new Socket({ fd, writable: false }))]);
    assert.deepEqual([dropped, requestsIn(log).length], [0, 400]);
    assert.match(log, /Shutting down/);
  });

  await suite.test('a reader who never returns holds up no exit', async (t) => {
    const { router, fd } = await startStalled(t, 200);
    defer(t, () => closeSync(fd));
    await router.stop();
  });

  await suite.test('an error at the start comes after the warnings before it', async (t) => {
    const { port } = await holdPort(t);
    const config = { homepage: { enabled: true }, tls: { subgraph: { all: { insecure_skip_verify: true } } }, override_subgraph_url: { reviews: 'https://127.0.0.1:1' } };
    const args = ['-s', tempFile('super.graphql', supergraph), '-c', tempFile('router.yaml', JSON.stringify(config)), '--listen', `127.0.0.1:${port}`];
    const { status, stdout } = await runRouter(args, { wrapper: ['sh', '-c', 'exec "$@" 2>&1', 'sh'] });
    assert.equal(status, 1);
    assert.match(stdout, /^.*has no effect.*\n.*is not verified.*\nrouter: .*in use.*\n$/);
  });
});
