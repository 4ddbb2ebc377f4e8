// The plan as a picture: a box for each fetch, and on each line what the later fetch takes from the earlier.
import { cn } from '@graphiql/react';
import { useMemo } from 'react';
import { colourOf, count, formatTime, sum } from './format.js';
import { layOut } from './layout.js';

const boxOf = ({ x, y, width, height }) => ({ left: x - width / 2, top: y, width, height });

function timeOf({ requests, lookups, wasSkipped }) {
  if (requests.length === 0 && lookups.length > 0) return 'cached';
  if (requests.length === 0) return wasSkipped ? 'not sent' : '';
  return formatTime(requests.reduce((end, { start_us, duration_us }) => Math.max(end, start_us + duration_us), 0) - requests[0].start_us);
}

function remarksOn({ requests, reasons, deferred, rescues }) {
  const sent = sum(requests, ({ entities }) => entities?.sent ?? 0);
  const paths = [...new Set(reasons.map(({ path }) => path?.replace(/^.*\./, '…') ?? 'the root'))].join(', ');
  return [deferred && 'deferred', rescues && `rescues ${rescues}`, `${sent > 0 ? `${count(sent, 'entity', 'entities')} ` : ''}at ${paths}`];
}

function Box({ node, selected, select }) {
  const { fetch } = node;
  const errors = sum(fetch.requests, ({ error_count }) => error_count);
  const selections = new Set(fetch.reasons.map(({ type, fields }) => `${type} { ${fields.map(({ name }) => name).join(' ')} }`));
  const remarks = remarksOn(fetch).filter(Boolean).join(' · ');
  return (
    <button
      type="button"
      className={cn('box', { critical: fetch.isCritical, skipped: fetch.wasSkipped, failed: errors > 0 })}
      style={{ ...boxOf(node), ...colourOf(fetch.subgraph) }}
      title={[fetch.subgraph, ...selections, remarks].join('\n')}
      aria-pressed={selected === fetch.id}
      onClick={() => select(fetch.id)}
    >
      <span className="title">
        <span className="number">{fetch.id}</span>
        <b className="subgraph">{fetch.subgraph}</b>
        <span className="time">{timeOf(fetch)}</span>
      </span>
      <code>{[...selections].join(' ')}</code>
      <small>{errors > 0 && <span className="error">{count(errors, 'error')} · </span>}{remarks}</small>
    </button>
  );
}

/** The edges between neighbours on the critical path. */
function criticalEdges(fetches, edges) {
  const path = fetches.filter(({ isCritical }) => isCritical);
  return new Set(edges.filter(({ from, to }) => from.isCritical && path[path.indexOf(from) + 1] === to));
}

export function Picture({ fetches, selected, select }) {
  const { width, height, nodes, edges } = useMemo(() => layOut(fetches), [fetches]);
  const critical = criticalEdges(fetches, edges);
  return (
    <div className="picture" role="group" aria-label="Plan">
      <div style={{ width, height }}>
        <svg width={width} height={height} aria-hidden="true">
          {edges.map((edge, index) => <path key={index} d={edge.path} className={cn({ critical: critical.has(edge) })} />)}
        </svg>
        {edges.map(({ lines, label }, index) => lines.length > 0 && (
          <div key={index} className="label" style={boxOf(label)} title={lines.join('\n')}>{lines.join('\n')}</div>
        ))}
        {nodes.map((node) => <Box key={node.fetch.id} node={node} selected={selected} select={select} />)}
      </div>
    </div>
  );
}
