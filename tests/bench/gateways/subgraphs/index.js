// The subgraphs as the gateways see them: the replay server in front of the origin.
import { join } from 'node:path';
import { exchangeJson, freePort, HOST, waitUntilReady } from '../loopback.js';
import { nativeProgram } from '../native.js';
import { startProcess } from '../processes.js';
import { composeGraph } from './compose.js';
import { startOrigin } from './origin.js';

export async function startSubgraphs(graph, { delay, cores }, directory) {
  const origin = await startOrigin(graph);
  const port = await freePort();
  const replay = startProcess([nativeProgram('replay'), String(port), String(origin.port), String(delay)], {
    core: cores.load,
    logFile: join(directory, 'replay.log'),
  });
  const counters = () => exchangeJson(port, '/counters');
  await waitUntilReady(replay, counters);

  return {
    ...composeGraph(graph, `http://${HOST}:${port}`, directory),
    subgraphPort: port,
    counters,
    async stop() {
      await replay.stop();
      origin.stop();
    },
  };
}
