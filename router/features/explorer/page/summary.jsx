// One line on how the run went, and a bar that divides the critical path between the subgraphs.
import { Fragment } from 'react';
import { colourOf, count, formatTime, sum } from './format.js';
import { errorsOf } from './report.js';
import { hasOnlyErrors } from './requests.js';

const MAX_NAMES = 3;

/** `[subgraph, microseconds]` on the critical path, the largest first. */
function sharesOf(fetches) {
  const shares = new Map();
  for (const { subgraph, criticalTime } of fetches.filter(({ isCritical }) => isCritical)) shares.set(subgraph, (shares.get(subgraph) ?? 0) + criticalTime);
  return [...shares].sort(([, a], [, b]) => b - a);
}

function Subgraphs({ fetches }) {
  const names = [...new Set(fetches.map(({ subgraph }) => subgraph))];
  return (
    <>
      {names.slice(0, MAX_NAMES).map((name, index) => (
        <Fragment key={name}>{index > 0 && (index === names.length - 1 ? ' and ' : ', ')}<b className="subgraph" style={colourOf(name)}>{name}</b></Fragment>
      ))}
      {names.length > MAX_NAMES && ` and ${names.length - MAX_NAMES} more`}
    </>
  );
}

/** What went wrong comes before what was slow. */
function Verdict({ trace, report: { fetches, errors }, shares, ownTime }) {
  const blame = (test, text) => fetches.some(test) && <><Subgraphs fetches={fetches.filter(test)} /> <span className="error">{text}</span></>;
  const trouble = blame(({ hasFailed }) => hasFailed, 'failed') || (errors.length > 0 && (
    blame(({ violations }) => violations.length > 0, 'sent a value that breaks the schema')
    || blame(({ errorCount }) => errorCount > 0, 'answered with errors')
    || <span className="error">{errors[0].message}</span>
  ));
  if (trouble) return trouble;
  if (shares.length === 0) return fetches.some(({ lookups }) => lookups.length > 0) ? 'The cache answered this' : 'No subgraph was asked';
  const [[subgraph, time]] = shares;
  return <>{time >= ownTime ? <Subgraphs fetches={[{ subgraph }]} /> : 'The router'} took {Math.round((100 * Math.max(time, ownTime)) / trace.duration_us)}% of the time</>;
}

function Timed({ trace, report }) {
  const { fetches, errors } = report;
  const shares = sharesOf(fetches);
  const ownTime = Math.max(0, trace.duration_us - sum(shares, ([, time]) => time));
  const retries = sum(fetches, (fetch) => fetch.retries);
  const blocked = fetches.filter(({ unsent }) => unsent?.label === 'blocked').length;
  const nPlusOnes = fetches.filter(({ nPlusOne }) => nPlusOne).length;
  return (
    <>
      <strong className="total">{formatTime(trace.duration_us)}</strong>
      <span className="verdict" role="status">
        <Verdict trace={trace} report={report} shares={shares} ownTime={ownTime} />
        <small>
          {count(trace.requests.length, 'request')}
          {retries > 0 && <> · <span className="warning">{count(retries, 'retry', 'retries')}</span></>}
          {blocked > 0 && ` · ${count(blocked, 'fetch', 'fetches')} blocked`}
          {errors.length > 0 && <> · <span className="error">{count(errors.length, 'error')} in the response</span></>}
          {nPlusOnes > 0 && <> · <span className="warning">likely N+1 in {count(nPlusOnes, 'fetch', 'fetches')}</span></>}
        </small>
      </span>
      <div className="shares">
        <div className="share-bar">
          {shares.map(([name, time]) => <i key={name} title={`${name} ${formatTime(time)}`} style={{ ...colourOf(name), flexGrow: time }} />)}
          <i className="own" title={`router ${formatTime(ownTime)}`} style={{ flexGrow: ownTime }} />
        </div>
        <ul aria-label="Time on the critical path">
          {shares.map(([name, time]) => <li key={name} style={colourOf(name)}>{name} {formatTime(time)}</li>)}
          <li className="own">router {formatTime(ownTime)}</li>
        </ul>
      </div>
    </>
  );
}

/** Most protocols have no message that accepts a subscription, so only an event shows that it is open. */
function describeSubscription({ state, events, response, plan }) {
  if (state === 'stopped') return 'The subscription has ended, because you stopped it.';
  if (state === 'running' && events > 0) return 'The subscription is open.';
  if (state === 'running') return <>Waiting for the first event{plan?.fetches.length > 0 && <> from <Subgraphs fetches={plan.fetches.slice(0, 1)} /></>}…</>;
  return hasOnlyErrors(response) ? 'The subscription has ended with an error:' : 'The subscription has ended.';
}

function describe({ state, kind, response, plan }, status) {
  if (state === 'running') return response ? 'Waiting for the deferred parts…' : 'Waiting for the response…';
  if (state === 'stopped') return kind === 'mutation' ? 'You stopped waiting. The mutation may still have been carried out.' : 'You stopped the request.';
  if (plan) return `Dry run: the plan has ${count(plan.fetches.length, 'fetch', 'fetches')}, and nothing was sent.`;
  return status.plans ? 'There is no plan to show.' : describeIdle(status);
}

function describeIdle({ plans, introspection }) {
  const text = plans ? 'Run an operation to see its plan, and where its time goes.' : 'Plans and timings are shown only when the router runs with --dev.';
  return introspection === false ? `${text} For examples, docs and completion, set supergraph.introspection.` : text;
}

export function Summary({ run, report, status }) {
  if (!run) return <span className="verdict hint">{describeIdle(status)}</span>;
  if (run.trace) return <Timed trace={run.trace} report={report} />;
  const isSubscription = run.kind === 'subscription';
  const [error] = errorsOf(run.response);
  return (
    <>
      {isSubscription && <strong className="total">{count(run.events, 'event')}</strong>}
      <span className="verdict" role="status">
        {isSubscription ? describeSubscription(run) : describe(run, status)}
        {error && <> <span className="error">{error.message}</span></>}
        {isSubscription && run.plan?.fetches.length > 1 && <small>Fetch 1 brings the events, and the others are sent for each event that needs them.</small>}
      </span>
    </>
  );
}
