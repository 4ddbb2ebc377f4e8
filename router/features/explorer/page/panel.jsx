// The panel below the editor: a summary, the plan as a picture, and the run as a waterfall.
import { useMemo, useState } from 'react';
import { Picture } from './picture.jsx';
import { Summary } from './summary.jsx';
import { Waterfall } from './waterfall.jsx';

const [MIN_SHARE, MAX_SHARE, KEY_STEP] = [0.06, 0.9, 0.05];

/** The plan's fetches, each with its `requests`. */
function joinFetches({ plan, trace }) {
  const fetches = plan.fetches.map((fetch) => ({ ...fetch, requests: [] }));
  for (const request of trace?.requests ?? []) fetches[request.fetch - 1].requests.push(request);
  return fetches.map((fetch) => ({
    ...fetch,
    isCritical: fetch.requests.some(({ critical }) => critical),
    lookups: (trace?.cache ?? []).filter((lookup) => lookup.fetch === fetch.id),
    wasSkipped: Boolean(trace) && fetch.requests.length === 0,
  }));
}

function Run({ run }) {
  const { plan, trace } = run;
  const fetches = useMemo(() => joinFetches({ plan, trace }), [plan, trace]);
  const [selected, setSelected] = useState();
  const shared = { fetches, selected, select: (id) => setSelected(id === selected ? undefined : id) };
  return (
    <>
      <Summary run={run} />
      {fetches.length > 0 && (
        <div className="views">
          <Picture {...shared} />
          <Waterfall {...shared} trace={trace} />
        </div>
      )}
    </>
  );
}

function Divider({ share, setShare }) {
  const resize = (wanted) => setShare(Math.min(MAX_SHARE, Math.max(MIN_SHARE, wanted)));
  return (
    <div
      className="divider"
      role="separator"
      aria-label="Height of the plan"
      aria-valuenow={Math.round(100 * share)}
      tabIndex={0}
      onPointerDown={(event) => event.currentTarget.setPointerCapture(event.pointerId)}
      onPointerMove={(event) => event.currentTarget.hasPointerCapture(event.pointerId) && resize(1 - event.clientY / innerHeight)}
      onKeyDown={({ key }) => resize(share + ({ ArrowUp: KEY_STEP, ArrowDown: -KEY_STEP }[key] ?? 0))}
    />
  );
}

function hintFor(run) {
  if (!run) return 'Run an operation to see its plan, and where its time goes.';
  return run.state === 'running' ? 'Waiting for the response…' : 'There is no plan: the operation was refused, or stopped before its end.';
}

export function Panel({ run, showsPlans, hasIntrospection }) {
  const [share, setShare] = useState(0.5);
  if (!showsPlans) {
    return (
      <section className="graphiql-container panel notice">
        Plans and timings are shown only when the router runs with --dev.
        {!hasIntrospection && ' For the schema’s docs and completion, set supergraph.introspection.'}
      </section>
    );
  }
  return (
    <section className="graphiql-container panel" aria-label="Plan and run" style={{ height: `${100 * share}%` }}>
      <Divider share={share} setShare={setShare} />
      {run?.plan ? <Run run={run} /> : <p className="hint">{hintFor(run)}</p>}
    </section>
  );
}
