// The run as a waterfall: a bar for each request, and below a fetch's bars why it was needed and what failed.
import { cn } from '@graphiql/react';
import { useEffect, useRef } from 'react';
import { colourOf, count, formatBytes, formatTime } from './format.js';
import { Reasons, Waits } from './reasons.jsx';

const [MAX_BARS_OF_A_FETCH, MAX_VIOLATIONS, FEW_FETCHES] = [20, 5, 4];

const percent = (time, trace) => `${(100 * time) / trace.duration_us}%`;

/** Round times, at most four, that leave room for their text. */
function ticksOf({ duration_us }) {
  const power = 10 ** Math.floor(Math.log10(Math.max(duration_us, 50) / 4));
  const step = power * [1, 2, 5, 10].find((factor) => duration_us / (factor * power) <= 4);
  return Array.from({ length: Math.ceil((0.82 * duration_us) / step) }, (_, index) => index * step);
}

function Heading({ trace }) {
  return (
    <div className="line heading">
      <span><i className="legend" /> critical path</span>
      <span className="track">
        {ticksOf(trace).map((time) => <span key={time} className="tick" style={{ left: percent(time, trace) }}>{time === 0 ? '0' : formatTime(time)}</span>)}
      </span>
      <span>Time</span>
      <span title="Before and after de-duplication">Entities</span>
      <span className="bytes" title="Of the request and of the response">Sent, received</span>
    </div>
  );
}

function Measures({ request, trace, isWrong }) {
  const { start_us, duration_us, critical, entities, request_bytes, response_bytes, error_count } = request;
  return (
    <>
      <span className="track" title={`From ${formatTime(start_us)} to ${formatTime(start_us + duration_us)}${critical ? ', on the critical path' : ''}`}>
        <i className={cn('bar', { critical, failed: error_count > 0 || isWrong })} style={{ left: percent(start_us, trace), width: percent(duration_us, trace) }} />
        {trace.first_part_us > 0 && <i className="first-part" style={{ left: percent(trace.first_part_us, trace) }} />}
      </span>
      <span className={cn({ strong: critical })}>{formatTime(duration_us)}</span>
      <span className="entities" title={entities && `${count(entities.needed, 'object')}, of which ${entities.sent} distinct`}>
        {entities ? `${entities.needed} → ${entities.sent}` : '–'}
      </span>
      <span className="bytes">{formatBytes(request_bytes)}, {response_bytes === undefined ? '–' : formatBytes(response_bytes)}</span>
    </>
  );
}

function Errors({ status, errors, total }) {
  return (
    <ul className="errors">
      {status !== undefined && status !== 200 && <li>Status {status}</li>}
      {errors.map(({ message, path }, index) => <li key={index}>{message} {path && <code>{path.join('.')}</code>}</li>)}
      {total > errors.length && <li>And {total - errors.length} more.</li>}
    </ul>
  );
}

function Attempts({ request: { retries, rewritten } }) {
  return (
    <>
      {retries > 0 && <p className="note warning">{count(retries, 'retry', 'retries')}: the bar covers all {retries + 1} attempts, and the waits between them.</p>}
      {rewritten && <p className="note warning">Retried in another form, since the subgraph failed on something that the router had added or combined.</p>}
    </>
  );
}

function Finding({ finding: { type, us_per_entity, samples } }) {
  return (
    <p className="note warning">
      Likely N+1: over {count(samples, 'request')}, each {type} added about {formatTime(us_per_entity)}. The subgraph may be loading them one by one.
    </p>
  );
}

function Lookup({ hits, stale_hits, misses, not_stored_because }) {
  return (
    <p className="note cache">
      Cache: {count(hits + stale_hits, 'hit')}{stale_hits > 0 && ` (${stale_hits} stale)`}, {count(misses, 'miss', 'misses')}.
      {not_stored_because && ` Not stored: ${not_stored_because}.`}
    </p>
  );
}

/** What the router spared the subgraph. */
function Savings({ request: { merged_fetches, deduplicated, reused_entities } }) {
  const notes = [
    merged_fetches && `Merged: one request carried this and ${merged_fetches - 1} more.`,
    deduplicated && 'Deduplicated: an equal request was in flight.',
    reused_entities && `Entities that an earlier answer had, and that were not sent: ${reused_entities}.`,
  ].filter(Boolean);
  return notes.length > 0 && <p className="note">{notes.join(' ')}</p>;
}

/** Trouble always shows, and the reasons in a small plan or for the selected fetch. */
function Fetch({ fetch, fetches, trace, link }) {
  const element = useRef();
  const isOpen = link.selected === fetch.id;
  const isFirst = useRef(true);
  useEffect(() => {
    if (isOpen) element.current.scrollIntoView({ block: isFirst.current && fetches.length > FEW_FETCHES ? 'center' : 'nearest' });
    isFirst.current = false;
  }, [isOpen, fetches.length]);
  const requests = fetch.requests.filter(({ critical, error_count }, index) => index < MAX_BARS_OF_A_FETCH || critical || error_count > 0);
  const hidden = fetch.requests.length - requests.length;
  const name = (
    <span className="title" title={fetch.subgraph}>
      <span className="number">{fetch.id}</span>
      <b className="subgraph">{fetch.subgraph}</b>
      {(fetch.deferred || fetch.rescues) && <small>{fetch.rescues ? 'fallback' : 'deferred'}</small>}
    </span>
  );
  return (
    <article ref={element} className={cn('fetch', { open: isOpen, hovered: link.hovered === fetch.id })} style={colourOf(fetch.subgraph)}>
      <button type="button" aria-expanded={isOpen} {...link.propsFor(fetch)}>
        {requests.length === 0 && <span className="line">{name}<span className={cn('unsent', { error: fetch.unsent?.label === 'blocked' })}>{fetch.unsent?.text}</span></span>}
        {requests.map((request, index) => (
          <span key={index} className="line">{index === 0 ? name : <span />}<Measures request={request} trace={trace} isWrong={fetch.violations.length > 0} /></span>
        ))}
      </button>
      {hidden > 0 && <p className="note">And {count(hidden, 'more request')}.</p>}
      {requests.map(({ status, errors, error_count }, index) => error_count > 0 && <Errors key={index} status={status} errors={errors} total={error_count} />)}
      {fetch.violations.length > 0 && <Errors errors={fetch.violations.slice(0, MAX_VIOLATIONS)} total={fetch.violations.length} />}
      {requests.map((request, index) => <Attempts key={index} request={request} />)}
      {fetch.nPlusOne && <Finding finding={fetch.nPlusOne} />}
      {(isOpen || fetches.length <= FEW_FETCHES) && (
        <>
          <Reasons fetch={fetch} fetches={fetches} />
          <Waits fetch={fetch} />
          {fetch.lookups.map((lookup, index) => <Lookup key={index} {...lookup} />)}
          {requests.map((request, index) => <Savings key={index} request={request} />)}
        </>
      )}
      {isOpen && (
        <details>
          <summary>The operation for this subgraph</summary>
          <pre>{Object.entries(fetch.variables).map(([variable, value]) => `# $${variable} = ${value}\n`)}{fetch.operation}</pre>
        </details>
      )}
    </article>
  );
}

export function Waterfall({ report: { fetches, unusedFallbacks }, trace, link }) {
  return (
    <div className="waterfall" role="group" aria-label="Run">
      {trace && <Heading trace={trace} />}
      {fetches.map((fetch) => <Fetch key={fetch.id} fetch={fetch} fetches={fetches} trace={trace} link={link} />)}
      {unusedFallbacks.map(({ id, rescues }) => <p key={id} className="footnote">Fetch {id} is a fallback for fetch {rescues}, and was not used.</p>)}
      {trace?.reused_entities > 0 && <p className="footnote">Entities taken from earlier answers of this query: {trace.reused_entities}.</p>}
      {trace?.first_part_us > 0 && <p className="footnote"><i className="first-part" /> The first part of the response left at {formatTime(trace.first_part_us)}.</p>}
    </div>
  );
}
