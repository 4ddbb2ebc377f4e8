// From rounds to medians, flags and ratios.

const MIN_SHARE_OF_FIRST = 0.99;
const MAX_MISS_SHARE = 0.05;

function quantile(numbers, share) {
  const sorted = [...numbers].sort((a, b) => a - b);
  const position = (sorted.length - 1) * share;
  return (sorted[Math.floor(position)] + sorted[Math.ceil(position)]) / 2;
}

export const median = (numbers) => quantile(numbers, 0.5);

// The machine's speed drifts within seconds, so only figures of the same round are divided.
const pairedRatio = (a, b, key) => median(a.rounds.map((round, index) => round[key] / b.rounds[index][key]));

// Reasons why the figures must not be compared.
function findFlags({ first, rounds }, medians, isShared) {
  const flags = [];
  if (first.fetches === 0) flags.push('skipped work: the first request reached no subgraph');
  if (isShared && medians.fetches > first.fetches / 2) flags.push('little was shared');
  for (const counter of isShared ? [] : ['fetches', 'representations']) {
    const lowest = Math.min(...rounds.map((round) => round[counter]));
    if (lowest < first[counter] * MIN_SHARE_OF_FIRST) {
      flags.push(`skipped work: ${lowest.toFixed(2)} ${counter} per request under load, ${first[counter]} alone`);
    }
  }
  if (medians.fetchMisses > medians.fetches * MAX_MISS_SHARE) {
    flags.push('the replay server missed its memo too often; the subgraphs held the gateway back');
  }
  return flags;
}

function withMedians(record, isShared) {
  if (record.failure) return record;
  const column = (key) => record.rounds.map((round) => round[key]);
  const medians = Object.fromEntries(Object.keys(record.first).map((key) => [key, median(column(key))]));
  const cpuSpread = (quantile(column('cpuUs'), 0.75) - quantile(column('cpuUs'), 0.25)) / 2 / medians.cpuUs;
  return { ...record, ...medians, cpuSpread, flags: findFlags(record, medians, isShared) };
}

const counts = (gateway) => gateway?.flags?.length === 0;

// A specialised gateway is only a limit for the router while it does the same work.
function compareWork(limit, router) {
  if (limit.firstResponse !== router.firstResponse) limit.flags.push("its response is not the router's, byte for byte");
  for (const counter of ['fetches', 'representations', 'fetchBytesOut', 'fetchBytesIn']) {
    const [its, routers] = [limit.first[counter], router.first[counter]];
    if (its !== routers) limit.flags.push(`${counter} is ${its}, but ${routers} for the router`);
  }
}

export const peersOf = (gateways) => Object.values(gateways).filter((gateway) => gateway.peer && counts(gateway));
export const fastestPeer = (gateways) => peersOf(gateways).sort((a, b) => a.cpuUs - b.cpuUs)[0];

// Gives the gateways by name. `speedup` is against the fastest peer, and `share` is of the specialised gateway's speed.
export function summarise(records, isShared) {
  const gateways = Object.fromEntries(records.map((record) => [record.name, withMedians(record, isShared)]));
  const { router, limit } = gateways;
  const peer = fastestPeer(gateways);
  if (counts(router) && counts(limit)) compareWork(limit, router);
  for (const gateway of Object.values(gateways).filter(counts)) {
    if (peer) gateway.speedup = pairedRatio(peer, gateway, 'cpuUs');
    if (counts(limit)) gateway.share = pairedRatio(limit, gateway, 'cpuUs');
  }
  return gateways;
}

export const isSound = (workload) => Object.values(workload.gateways).every(counts);
