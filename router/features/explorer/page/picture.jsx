// The plan as a picture: a box for each fetch, and on each line what the later fetch takes from the earlier.
import { cn } from '@graphiql/react';
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from 'react';
import { colourOf, count, formatTime, sum } from './format.js';
import { layOut } from './layout.js';

const [MAX_SCALE, READABLE_SCALE, ZOOM_STEP, WHEEL_STEP] = [2, 0.8, 1.3, 1.004];

function timeOf({ requests, unsent }) {
  if (requests.length === 0) return unsent?.label;
  return formatTime(requests.reduce((end, { start_us, duration_us }) => Math.max(end, start_us + duration_us), 0) - requests[0].start_us);
}

function remarksOn({ requests, reasons, deferred, rescues, retries }) {
  const sent = sum(requests, ({ entities }) => entities?.sent ?? 0);
  const paths = [...new Set(reasons.map(({ path }) => path?.replace(/^.*\./, '…') ?? 'the root'))].join(', ');
  return [
    retries > 0 && count(retries, 'retry', 'retries'),
    deferred && 'deferred',
    rescues && `fallback for ${rescues}`,
    `${sent > 0 ? `${count(sent, 'entity', 'entities')} ` : ''}at ${paths}`,
  ];
}

function Box({ node: { fetch, box }, isDetailed, isFaded, link }) {
  const selections = new Set(fetch.reasons.map(({ type, fields }) => `${type} { ${fields.map(({ name }) => name).join(' ')} }`));
  const remarks = remarksOn(fetch).filter(Boolean).join(' · ');
  const trouble = fetch.errorCount > 0 && (fetch.hasFailed ? 'failed' : count(fetch.errorCount, 'error'));
  return (
    <button
      type="button"
      className={cn('box', { critical: fetch.isCritical, skipped: fetch.unsent, failed: trouble, faded: isFaded, hovered: link.hovered === fetch.id })}
      style={{ ...box, ...colourOf(fetch.subgraph) }}
      title={[fetch.subgraph, timeOf(fetch), trouble, ...selections, remarks].filter(Boolean).join('\n')}
      aria-pressed={link.selected === fetch.id}
      {...link.propsFor(fetch)}
    >
      <span className="title">
        <span className="number">{fetch.id}</span>
        <b className="subgraph">{fetch.subgraph}</b>
        {isDetailed && <span className="time">{timeOf(fetch)}</span>}
      </span>
      {isDetailed && <code>{[...selections].join(' ')}</code>}
      {isDetailed && <small>{trouble && <span className="error">{trouble} · </span>}{remarks}</small>}
      {fetch.nPlusOne && <span className="badge">N+1</span>}
    </button>
  );
}

function Drawing({ layout: { width, height, nodes, edges, isDetailed }, scale, link }) {
  const [pointed, point] = useState();
  const path = nodes.map(({ fetch }) => fetch).filter(({ isCritical }) => isCritical);
  const focus = link.hovered ?? link.selected;
  const lit = edges.includes(pointed) ? [pointed] : edges.filter(({ from, to }) => from.id === focus || to.id === focus);
  const isFollowing = Boolean(link.hovered) || edges.includes(pointed);
  const classesOf = (edge) => ({
    critical: edge.from.isCritical && path[path.indexOf(edge.from) + 1] === edge.to,
    lit: lit.includes(edge),
    faded: isFollowing && !lit.includes(edge),
  });
  return (
    <div style={{ width, height, transform: `scale(${scale})` }}>
      <svg width={width} height={height} aria-hidden="true">
        {edges.map((edge, index) => (
          <g key={index} className={cn('edge', classesOf(edge))} style={colourOf(edge.from.subgraph)} onPointerEnter={() => point(edge)} onPointerLeave={() => point()}>
            <title>{`Fetch ${edge.to.id} (${edge.to.subgraph}) waits for fetch ${edge.from.id} (${edge.from.subgraph})`}</title>
            <path d={edge.path} className="reach" />
            <path d={edge.path} />
          </g>
        ))}
      </svg>
      {edges.map((edge, index) => edge.lines.length > 0 && (
        <div key={index} className={cn('label', classesOf(edge))} style={{ ...edge.label, ...colourOf(edge.from.subgraph) }} title={edge.lines.join('\n')}>{edge.lines.join('\n')}</div>
      ))}
      {nodes.map((node) => {
        const isFaded = isFollowing && node.fetch.id !== link.hovered && !lit.some(({ from, to }) => from === node.fetch || to === node.fetch);
        return <Box key={node.fetch.id} node={node} isDetailed={isDetailed} isFaded={isFaded} link={link} />;
      })}
    </div>
  );
}

function useSize(element) {
  const [size, setSize] = useState();
  useLayoutEffect(() => {
    const { current } = element;
    const measure = () => setSize({ width: current.offsetWidth, height: current.offsetHeight });
    const observer = new ResizeObserver(measure);
    observer.observe(current);
    measure();
    return () => observer.disconnect();
  }, [element]);
  return size;
}

/** It opens whole: with details if they can be read at that size, and otherwise with small boxes, in the direction that fits best. */
export function Picture({ fetches, link }) {
  const [pane, canvas, anchor] = [useRef(), useRef(), useRef()];
  const size = useSize(pane);
  const [detailed, ...small] = useMemo(() => [{ isDetailed: true }, {}, { isSideways: true }].map((manner) => layOut(fetches, manner)), [fetches]);
  const [wantsDetails, setWantsDetails] = useState();
  const [zoom, setZoom] = useState(); // unset while it fits the pane
  const fitOf = ({ width, height }) => (size ? Math.min(1, (size.width - 1) / width, (size.height - 1) / height) : 1);
  const layout = (wantsDetails ?? fitOf(detailed) >= READABLE_SCALE) ? detailed : small.sort((a, b) => fitOf(b) - fitOf(a))[0];
  const scale = zoom ?? fitOf(layout);

  /** Keeps the point under the pointer, or else the middle, in its place. */
  const zoomBy = (factor, event) => {
    const [frame, drawn] = [pane, canvas].map(({ current }) => current.getBoundingClientRect());
    const { clientX = frame.x + frame.width / 2, clientY = frame.y + frame.height / 2 } = event ?? {};
    anchor.current = { clientX, clientY, x: (clientX - drawn.x) / scale, y: (clientY - drawn.y) / scale };
    setZoom(Math.min(MAX_SCALE, Math.max(fitOf(layout) / 2, scale * factor)));
  };
  useLayoutEffect(() => {
    if (!anchor.current) return;
    const { clientX, clientY, x, y } = anchor.current;
    const drawn = canvas.current.getBoundingClientRect();
    pane.current.scrollBy(drawn.x + x * scale - clientX, drawn.y + y * scale - clientY);
    anchor.current = undefined;
  });
  // React's own listener could not keep the browser from zooming the whole page.
  useEffect(() => {
    const { current } = pane;
    const onWheel = (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      zoomBy(WHEEL_STEP ** -event.deltaY, event);
    };
    current.addEventListener('wheel', onWheel, { passive: false });
    return () => current.removeEventListener('wheel', onWheel);
  });
  useEffect(() => {
    pane.current.querySelector('[aria-pressed="true"]')?.scrollIntoView({ block: 'nearest', inline: 'nearest' });
  }, [pane, link.selected, layout]);

  const toggleDetails = () => {
    setWantsDetails(!layout.isDetailed);
    setZoom(!layout.isDetailed && fitOf(detailed) < READABLE_SCALE ? READABLE_SCALE : undefined);
  };
  return (
    <div className="picture" role="group" aria-label="Plan">
      <div
        ref={pane}
        className={cn('pane', { zoomed: zoom })}
        onPointerDown={(event) => event.target.closest('.box') || event.currentTarget.setPointerCapture(event.pointerId)}
        onPointerMove={({ currentTarget, pointerId, movementX, movementY }) => currentTarget.hasPointerCapture(pointerId) && currentTarget.scrollBy(-movementX, -movementY)}
      >
        <div ref={canvas} className="canvas" style={{ width: layout.width * scale, height: layout.height * scale }}>
          <Drawing layout={layout} scale={scale} link={link} />
        </div>
      </div>
      <div className="buttons" role="toolbar" aria-label="Zoom">
        <button type="button" aria-label="Zoom in" title="Zoom in (Ctrl and the wheel)" onClick={() => zoomBy(ZOOM_STEP)}>+</button>
        <button type="button" aria-label="Zoom out" title="Zoom out" onClick={() => zoomBy(1 / ZOOM_STEP)}>−</button>
        <button type="button" aria-pressed={!zoom} title="Show the whole plan" onClick={() => setZoom()}>Fit</button>
        <button type="button" aria-pressed={Boolean(layout.isDetailed)} title="Show fields, times and keys" onClick={toggleDetails}>Details</button>
        {fetches.length > 1 && <small>Point at a fetch or a line to follow it.</small>}
      </div>
    </div>
  );
}
